//! What the consumer warps of a [`WarpSpecialized`](super::WarpSpecialized) block do with a stage.

use core::marker::PhantomData;

use super::{Layout, WarpSpecializedParams};
use crate::arch::{
    Descriptor, Mma, SWIZZLE_BYTES, Shared, Transposes, WARPGROUP_ROWS, WARPGROUP_STEP_BYTES,
    computed_here, opaque, wgmma_async, wgmma_commit, wgmma_fence, wgmma_wait,
};
use crate::scalar::{Scalar, Widen};
use crate::warp::{Accumulator, Major, MmaTile, Panel, Tile};

/// The `wgmma` instructions along the k of a stage.
pub(super) const WGMMA_STEPS: u32 = SWIZZLE_BYTES / WARPGROUP_STEP_BYTES;

/// How an operand's part of a stage is cut into TMA's boxes.
#[derive(Clone, Copy, Debug)]
pub struct BoxShape {
    /// The axis that lines run along.
    pub major: Major,
    /// Elements in a line, and lines.
    pub extents: [u32; 2],
    /// Whether the lines are swizzled.
    pub is_swizzled: bool,
    /// Boxes, which follow each other along the outer axis.
    pub(super) count: u32,
    /// How far each goes along that axis.
    pub(super) outer: u32,
    /// Bytes in each.
    pub(super) bytes: u32,
}

impl BoxShape {
    pub(super) const fn new<T>(
        major: Major,
        extents: [u32; 2],
        is_swizzled: bool,
        count: u32,
        outer: u32,
    ) -> Self {
        Self {
            major,
            extents,
            is_swizzled,
            count,
            outer,
            bytes: extents[0] * extents[1] * size_of::<T>() as u32,
        }
    }

    /// The lines of a box that the end of an operand cuts short, if that gets a tensor map of its own. TMA takes longer over a line
    /// of zeros than over one that exists. The operand has these extents along the outer axis and k.
    pub const fn edge_lines(&self, [outer, k]: [u64; 2]) -> Option<u32> {
        let whole = self.extents[1] as u64;
        let lines = self.lines([(outer % whole) as u32, (k % whole) as u32]);
        if lines > 0 && lines < self.extents[1] { Some(lines) } else { None }
    }

    /// Whether that map serves for a box from whose corner on this much exists.
    pub(super) const fn is_edge(&self, [outer, depth]: [u32; 2]) -> bool {
        self.is_swizzled
            && (if matches!(self.major, Major::K) { outer } else { depth }) < self.extents[1]
    }

    /// The lines that such a box brings. Along k those are whole steps.
    const fn lines(&self, exists @ [outer, depth]: [u32; 2]) -> u32 {
        match self.major {
            _ if !self.is_edge(exists) => self.extents[1],
            Major::K => outer,
            Major::Mn => depth.next_multiple_of(self.extents[1] / WGMMA_STEPS),
        }
    }

    /// The bytes that all boxes bring, for a stage from whose corner on this much exists.
    pub(super) const fn fetched_bytes(&self, exists @ [outer, _]: [u32; 2]) -> u32 {
        match (self.is_swizzled, self.major) {
            (false, _) => self.total_bytes(),
            (true, Major::K) => outer * SWIZZLE_BYTES,
            (true, Major::Mn) => outer.div_ceil(self.outer) * self.lines(exists) * SWIZZLE_BYTES,
        }
    }

    /// How much of the outer axis is fetched, of a tile in which this much `exists`.
    pub const fn fetched(&self, exists: u32) -> u32 {
        match (self.is_swizzled, self.major) {
            (false, _) => self.count * self.outer,
            (true, Major::K) => exists,
            (true, Major::Mn) => exists.next_multiple_of(self.outer),
        }
    }

    pub(super) const fn total_bytes(&self) -> u32 {
        self.count * self.bytes
    }
}

/// A way to multiply the tiles that TMA brings.
pub trait Consumer {
    /// An element of A.
    type A: Widen;
    /// An element of B.
    type B: Widen;
    /// What each thread holds.
    type Accumulator: Accumulator<Sum = <Self::A as Widen>::Sum>;

    /// Warps that multiply: one warpgroup or two.
    const WARPS: u32;
    /// The m, n and k of a block's stage.
    const TILE: [u32; 3];
    /// The boxes of A and of B.
    const BOXES: [BoxShape; 2];
    /// Blocks above each other that share the loads of B.
    const CLUSTER: u32;
    /// Whether [`Self::multiply`] returns while it still reads its stage. It has then finished with
    /// the one before.
    const IS_ASYNCHRONOUS: bool;
    /// Whether the accumulators leave through shared memory, for which a warp must have 16 whole rows of them.
    const STAGES_RESULT: bool;
    /// See [`GemmSpec::rate`](super::GemmSpec::rate).
    const RATE: u32;
    /// See [`Kernel::WIDENS_TO_F64`](crate::kernel::Kernel::WIDENS_TO_F64).
    const WIDENS_TO_F64: bool = false;
    /// See [`WarpSpecializedSpec::is_complex`](super::WarpSpecializedSpec::is_complex).
    const IS_COMPLEX: bool = false;
    /// The [limbs](super::limbs) of an element of the operands, or one if they are plain. Three go to [`Self::multiply_three`].
    const LIMBS: u32 = 1;
    /// Whether a last stage that k does not fill goes to [`Self::multiply_part`]. If it does not, and the boxes are swizzled,
    /// k must be whole stages.
    const CUTS_LAST_STAGE: bool = false;

    /// Where a warp's accumulators start in the tile.
    fn corner(warp: u32) -> (u32, u32);

    /// The bytes that this lane skips at the start of A and of B, in every stage that goes to [`Self::multiply`].
    ///
    /// # Safety
    /// Every lane of the warp must reach this same call.
    unsafe fn lane_offsets(_warp: u32) -> [u32; 2] {
        [0; 2]
    }

    /// Adds the product of a stage, which holds A and B, to `accumulators`.
    ///
    /// # Safety
    /// All its warps must reach this same call, with a stage that has arrived.
    unsafe fn multiply(accumulators: &mut Self::Accumulator, warp: u32, stage: [Shared<u8>; 2]);

    /// The same for the steps that cover the first `depth` of a stage.
    ///
    /// # Safety
    /// As for [`Self::multiply`].
    unsafe fn multiply_part(
        _accumulators: &mut Self::Accumulator,
        _warp: u32,
        _stage: [Shared<u8>; 2],
        _depth: u32,
    ) {
    }

    /// The same for three stages at once. It has `release` give each up when it is done with it.
    ///
    /// # Safety
    /// As for [`Self::multiply`].
    unsafe fn multiply_three(
        _accumulators: &mut Self::Accumulator,
        _warp: u32,
        _stages: [[Shared<u8>; 2]; 3],
        _release: impl Fn(usize),
    ) {
    }

    /// Waits until `accumulators` are complete, in a launch with these parameters.
    ///
    /// # Safety
    /// All its warps must reach this same call.
    unsafe fn finish(_sums: &mut Self::Accumulator, _params: &WarpSpecializedParams) {}
}

const fn major(of_layout: Option<Major>) -> Major {
    of_layout.expect("TMA needs a contiguous axis")
}

/// Tiles `W` that load their fragments into registers, `DOWN` warps above each other.
pub struct InRegisters<W, L, const DOWN: u32, const DEPTH: u32, const RATE: u32>(
    PhantomData<(W, L)>,
);

impl<W: Tile, L: Layout, const DOWN: u32, const DEPTH: u32, const RATE: u32>
    InRegisters<W, L, DOWN, DEPTH, RATE>
{
    /// Steps that are unrolled: more would outgrow the instruction cache.
    const ROUND: u32 = 8;

    /// One box, whose lines run on into the padding of a [`Panel`] if the tile needs that.
    const fn one_box(major: Major, outer: u32) -> BoxShape {
        let (len, lines) = if matches!(major, Major::K) { (DEPTH, outer) } else { (outer, DEPTH) };
        let pitch = if W::STEP == 1 { len } else { Panel::<W::A>::pitch_for(len) };
        BoxShape::new::<W::A>(major, [pitch, lines], false, 1, outer)
    }

    fn panel<T: Scalar>(side: usize, start: Shared<u8>) -> Panel<T> {
        let BoxShape { major, extents: [pitch, _], .. } = Self::BOXES[side];
        Panel { origin: start.cast(), major, pitch }
    }
}

impl<W: Tile, L: Layout, const DOWN: u32, const DEPTH: u32, const RATE: u32> Consumer
    for InRegisters<W, L, DOWN, DEPTH, RATE>
{
    type A = W::A;
    type B = W::B;
    type Accumulator = W;

    const WARPS: u32 = 8;
    const TILE: [u32; 3] = [DOWN * W::ROWS, Self::WARPS / DOWN * W::COLUMNS, DEPTH];
    const BOXES: [BoxShape; 2] =
        [Self::one_box(major(L::A), Self::TILE[0]), Self::one_box(major(L::B), Self::TILE[1])];
    const CLUSTER: u32 = 1;
    const IS_ASYNCHRONOUS: bool = false;
    const STAGES_RESULT: bool = false;
    const RATE: u32 = RATE;
    const WIDENS_TO_F64: bool = W::WIDENS_TO_F64;

    fn corner(warp: u32) -> (u32, u32) {
        (warp % DOWN * W::ROWS, warp / DOWN * W::COLUMNS)
    }

    unsafe fn multiply(accumulators: &mut W, warp: u32, [a, b]: [Shared<u8>; 2]) {
        let (row, column) = Self::corner(warp);
        let (a, b) = (Self::panel(0, a).skip(row, 0), Self::panel(1, b).skip(column, 0));
        let load = |step: u32| W::load(a.skip(0, step * W::STEP), b.skip(0, step * W::STEP));
        // ptxas 13.0 lets a loop's first `mma` overtake its last, if that is the only one of a step.
        const { assert!(W::ROWS * W::COLUMNS > 16 * 8) }
        let steps = DEPTH / W::STEP;
        let (rounds, mut fragments) = (steps / Self::ROUND, load(0));
        for round in 0..if rounds > 1 { opaque(rounds) } else { 1 } {
            for step in 1..=Self::ROUND {
                let ahead = round * Self::ROUND + step;
                let next = load(if step < Self::ROUND { ahead } else { ahead % steps });
                accumulators.multiply_add(&fragments);
                fragments = next;
            }
        }
    }
}

/// `GROUPS` warpgroups above each other, each with 64 × 8·`TILES` accumulators of the types of `M`.
pub struct Wgmma<M, L, const GROUPS: u32, const TILES: usize, const CLUSTER: u32>(
    PhantomData<(M, L)>,
);

impl<M: Mma, L: Layout, const GROUPS: u32, const TILES: usize, const CLUSTER: u32>
    Wgmma<M, L, GROUPS, TILES, CLUSTER>
{
    /// Elements in a swizzled line.
    const LINE: u32 = SWIZZLE_BYTES / size_of::<M::A>() as u32;

    const fn boxes(major: Major, outer: u32, sharers: u32) -> BoxShape {
        let each = if matches!(major, Major::K) { outer / sharers } else { Self::LINE };
        BoxShape::new::<M::A>(major, [Self::LINE, each], true, outer / each, each)
    }

    /// Step `step` of an operand, from index `outer` on.
    pub(super) fn descriptor(side: usize, stage: Shared<u8>, outer: u32, step: u32) -> Descriptor {
        let BoxShape { major, bytes, .. } = Self::BOXES[side];
        let along = if major == Major::K { 1 } else { Self::LINE };
        let offset = outer * SWIZZLE_BYTES + step * WARPGROUP_STEP_BYTES * along;
        Descriptor { stage, offset, box_bytes: if major == Major::K { 16 } else { bytes } }
    }
}

impl<M: Mma, L: Layout, const GROUPS: u32, const TILES: usize, const CLUSTER: u32> Consumer
    for Wgmma<M, L, GROUPS, TILES, CLUSTER>
{
    type A = M::A;
    type B = M::B;
    type Accumulator = MmaTile<M, 1, TILES>;

    const WARPS: u32 = 4 * GROUPS;
    const TILE: [u32; 3] = [GROUPS * WARPGROUP_ROWS, 8 * TILES as u32, Self::LINE];
    const BOXES: [BoxShape; 2] = [
        Self::boxes(major(L::A), Self::TILE[0], 1),
        Self::boxes(major(L::B), Self::TILE[1], CLUSTER),
    ];
    const CLUSTER: u32 = CLUSTER;
    const IS_ASYNCHRONOUS: bool = true;
    const STAGES_RESULT: bool = true;
    const CUTS_LAST_STAGE: bool = true;
    // A wider instruction reads less of shared memory for each sum. Fitted to bf16 on an H100.
    const RATE: u32 =
        (3000 * TILES as u32 / (TILES as u32 + 4) + 100 * CLUSTER) / size_of::<M::A>() as u32;

    fn corner(warp: u32) -> (u32, u32) {
        (warp * WARPGROUP_ROWS / 4, 0)
    }

    unsafe fn multiply(accumulators: &mut Self::Accumulator, warp: u32, [a, b]: [Shared<u8>; 2]) {
        wgmma_fence();
        for step in 0..WGMMA_STEPS {
            let (a, b) = (
                Self::descriptor(0, a, warp / 4 * WARPGROUP_ROWS, step),
                Self::descriptor(1, b, 0, step),
            );
            wgmma_async::<M, Self, TILES>(a, b, accumulators.registers());
        }
        wgmma_commit();
        wgmma_wait::<1>();
    }

    unsafe fn multiply_part(
        accumulators: &mut Self::Accumulator,
        warp: u32,
        [a, b]: [Shared<u8>; 2],
        depth: u32,
    ) {
        wgmma_fence();
        let mut step = 0;
        loop {
            let (a, b) = (
                Self::descriptor(0, a, warp / 4 * WARPGROUP_ROWS, step),
                Self::descriptor(1, b, 0, step),
            );
            wgmma_async::<M, Self, TILES>(a, b, accumulators.registers());
            step = opaque(step + 1);
            if step * (Self::LINE / WGMMA_STEPS) >= depth {
                break;
            }
        }
        wgmma_commit();
        wgmma_wait::<1>();
    }

    unsafe fn finish(accumulators: &mut Self::Accumulator, _: &WarpSpecializedParams) {
        wgmma_wait::<0>();
        accumulators.for_each_sum(|_, _, sum| *sum = computed_here(*sum));
    }
}

impl<M, L: Layout, const GROUPS: u32, const TILES: usize, const CLUSTER: u32> Transposes
    for Wgmma<M, L, GROUPS, TILES, CLUSTER>
{
    const A_IS_MN_MAJOR: bool = matches!(L::A, Some(Major::Mn));
    const B_IS_MN_MAJOR: bool = matches!(L::B, Some(Major::Mn));
}
