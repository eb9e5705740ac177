//! Two factors of up to 64 × 64 on the tensor cores, for axes with no other after them: Y = L·X·Rᵀ for each *plane* X.
//!
//! A warp has a *band* of the rows of L, takes X as the B operand, and holds its band of L·X in registers. Those are laid out as the B
//! operand of the transposed product R·(L·X)ᵀ, whose results go straight to Y. So nothing returns to shared memory between the two.
//!
//! The first product goes through X in *strips* of rows, and each is replaced at once by that of the next plane. Memory is then busy
//! with reads during the first product, and with writes during the second.

use core::marker::PhantomData;

use cust_derive::DeviceCopyCore as DeviceCopy;

use super::Vectors;
use crate::arch::{
    F64Sm90, Global, Mma, Shared, Target, WARP_SIZE, commit_copies, computed_here,
    copy_async_or_zero, elect_one, in_register, lane_index, opaque, sync_block, sync_warps,
    uniform_warp_index, wait_for_copies,
};
use crate::gemm::Matrices;
use crate::index::{NarrowDivisor, array_of};
use crate::kernel::{Kernel, Params};
use crate::scalar::{Dtype, Raw, Real, Run, Vector};

const WARPS: u32 = 8;

/// The rows and columns of a factor that one instruction takes. A lane has a vector of it for each of the instruction's two steps.
const FRAGMENT: [u32; 2] = [16, 8];
const FRAGMENT_VECTORS: u32 = 2 * WARP_SIZE;

/// Launch with full blocks, no more than there are jobs, and the spec's shared memory.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct PlanesParams {
    /// The input.
    pub x: Vectors,
    /// The output, which becomes α·(the result) + β·y.
    pub y: Vectors,
    /// α.
    pub alpha: Raw,
    /// β. If it is zero, y is not read.
    pub beta: Raw,
    /// L and R.
    pub factors: [Matrices; 2],
    /// Their rows and columns.
    pub shapes: [[u32; 2]; 2],
    /// The first item.
    pub first: u64,
    /// Planes in a vector. Those of all items are fewer than 2³¹.
    pub planes: NarrowDivisor,
    /// How many planes in a row have the same factors: those of an item, or all.
    pub span: u32,
    /// The turns of a *job*, which lies within a span. In each, a block takes as many planes as its spec says, or those that are left.
    pub turns: NarrowDivisor,
    /// Jobs in a span.
    pub jobs_per_span: NarrowDivisor,
    /// Jobs in all. They are dealt out to the blocks.
    pub jobs: u32,
    /// Blocks in the launch.
    pub blocks: u32,
    /// Whether the jobs go from the last to the first.
    pub runs_backwards: bool,
}

/// What a planner knows of such a kernel.
#[derive(Clone, Copy, Debug)]
pub struct PlanesSpec {
    /// The element type.
    pub dtype: Dtype,
    /// The most columns that a factor may have. Those of R must round up to it, in eights. Rows may go on to a multiple of 16.
    pub size: u32,
    /// Rows of L in a warp's band.
    pub band: u32,
    /// Planes that a block works on at once.
    pub planes: u32,
    /// Shared memory for a block.
    pub shared_bytes: u32,
}

impl Params for PlanesParams {
    type Spec = PlanesSpec;
}

/// The pass for factors of up to 8·`ACROSS` columns, in bands of 16·`DOWN` rows.
pub struct Planes<T, const DOWN: usize, const ACROSS: usize>(PhantomData<T>);

/// A warp's band of L·X. Lane 4g + t has the columns 2t and 2t + 1 of the rows g and g + 8 of each tile.
type Band<const DOWN: usize, const ACROSS: usize> = [[[[f64; 2]; 2]; ACROSS]; DOWN];

/// Rows in a strip.
const STRIP: u32 = 2 * FRAGMENT[1];

impl<T: Real, const DOWN: usize, const ACROSS: usize> Kernel for Planes<T, DOWN, ACROSS> {
    type Params = PlanesParams;
    const SPEC: PlanesSpec = PlanesSpec {
        dtype: T::DTYPE,
        size: Self::SIZE,
        band: DOWN as u32 * FRAGMENT[0],
        planes: WARPS / Self::BANDS,
        shared_bytes: 2 * Self::FACTOR_VECTORS * size_of::<Vector<f64>>() as u32
            + WARPS / Self::BANDS * Self::BUFFER_LEN * size_of::<T>() as u32,
    };
    const THREADS: u32 = WARPS * WARP_SIZE;
    const TARGET: Target = Target::Sm90;
    const WIDENS_TO_F64: bool = size_of::<T>() < size_of::<f64>();

    unsafe fn run(params: &PlanesParams, block: u64) {
        let (memory, warp) = (Shared::<Vector<f64>>::START.in_register(), uniform_warp_index());
        let (own, band) = (warp / Self::BANDS, warp % Self::BANDS);
        let buffer =
            memory.offset(2 * Self::FACTOR_VECTORS).cast::<T>().offset(own * Self::BUFFER_LEN);
        let x_of = |turn: u32| {
            params
                .plane(block, turn, own, Self::SPEC.planes)
                .map(|plane| params.locate(&params.x, plane))
        };
        let (first, mut top) = (x_of(0), 0);
        while top < params.shapes[0][1] {
            Self::fetch_strip(params, (first, buffer), top, band);
            top = opaque(top + STRIP);
        }
        // All else is found anew from the turn, so as to take no registers from the products.
        let mut turn = 0;
        while let Some([span, _, done]) = params.job(block, turn) {
            if turn == 0 || (done == 0 && params.jobs > params.jobs_per_span.get()) {
                sync_block();
                Self::copy_factors(params, params.first + u64::from(span), memory);
                sync_block();
            }
            let (next, left) =
                (x_of(turn + 1), memory.offset(band * (DOWN * ACROSS) as u32 * FRAGMENT_VECTORS));
            wait_for_copies(0);
            sync_warps(own, Self::BANDS);
            // A warp with no plane takes this product too, on whatever it holds.
            let halfway = Self::multiply_left(params, left, buffer, |top| {
                sync_warps(own, Self::BANDS);
                Self::fetch_strip(params, (next, buffer), top, band);
            });
            let plane = params.plane(block, opaque(turn), own, Self::SPEC.planes);
            turn = opaque(turn + 1);
            if let Some(plane) = plane.filter(|_| band * Self::SPEC.band < params.shapes[0][0]) {
                let y = params.locate(&params.y, plane);
                Self::multiply_right(
                    params,
                    memory.offset(Self::FACTOR_VECTORS),
                    halfway,
                    (y, band),
                );
            }
        }
    }
}

impl PlanesParams {
    /// If a `block` has this `turn`: the span of its job, which of that span's jobs it is, and its turns before this.
    fn job(&self, block: u64, turn: u32) -> Option<[u32; 3]> {
        let (round, done) = self.turns.div_rem(turn);
        let job = round * self.blocks + block as u32;
        let later = self.jobs.checked_sub(job + 1)?;
        let (span, within) =
            self.jobs_per_span.div_rem(if self.runs_backwards { later } else { job });
        Some([span, within, done])
    }

    /// The plane with this `index` among the `count` of a `block`'s `turn`, if it exists.
    fn plane(&self, block: u64, turn: u32, index: u32, count: u32) -> Option<u32> {
        let [span, within, done] = self.job(block, turn)?;
        let plane = (within * self.turns.get() + done) * count + index;
        (plane < self.span).then_some(span * self.span + plane)
    }

    /// # Safety
    /// The `plane` must exist.
    unsafe fn locate<T: Copy>(&self, vectors: &Vectors, plane: u32) -> Global<T> {
        let (item, within) = self.planes.div_rem(plane);
        vectors
            .items
            .locate(self.first + u64::from(item))
            .offset(i64::from(within) * vectors.strides[0])
    }
}

impl<T: Real, const DOWN: usize, const ACROSS: usize> Planes<T, DOWN, ACROSS> {
    const SIZE: u32 = ACROSS as u32 * FRAGMENT[1];
    const BANDS: u32 = Self::SIZE.div_ceil(DOWN as u32 * FRAGMENT[0]);
    /// A factor's fragments lie row by row.
    const FRAGMENTS: u32 = Self::BANDS * (DOWN * ACROSS) as u32;
    const FACTOR_VECTORS: u32 = Self::FRAGMENTS * FRAGMENT_VECTORS;
    /// A buffer for each plane follows the factors. This pitch spreads every other row over the banks.
    const PITCH: u32 = Self::SIZE + T::LANES as u32;
    const BUFFER_LEN: u32 = Self::SIZE * Self::PITCH;

    /// Copies L and α·R of an `item`, padded with zeros. Lane 4g + t has the columns 2t and 2t + 1 of the rows g and g + 8 of a fragment.
    ///
    /// # Safety
    /// Every thread must call this. The item must exist, and nothing may be using the `memory`.
    unsafe fn copy_factors(params: &PlanesParams, item: u64, memory: Shared<Vector<f64>>) {
        let (lane, warp) = (opaque(lane_index()), uniform_warp_index());
        // Warps take the two factors and the two steps side by side, so that all loads are in flight together.
        let (factor, step, first) = (warp % 2, warp / 2 % 2, warp / 4);
        let (Matrices { items, strides }, [rows, columns]) =
            (&params.factors[factor as usize], params.shapes[factor as usize]);
        let (corner, scale) = (
            items.locate::<T>(item),
            if factor == 0 { 1.0 } else { T::from_raw(params.alpha).into() },
        );
        for down in 0..(Self::BANDS * DOWN as u32).div_ceil(WARPS / 4) {
            let down = first + down * WARPS / 4;
            let (row, column) = (down * FRAGMENT[0] + lane / 4, lane % 4 * 2 + step);
            let entry = |across: usize, half: usize| {
                let (row, column) = (row + 8 * half as u32, column + across as u32 * FRAGMENT[1]);
                let exists = (row < rows) & (column < columns);
                (
                    if exists {
                        corner.offset(strides.at(row.into(), column.into())).load()
                    } else {
                        T::ZERO
                    },
                    exists,
                )
            };
            let entries: [[_; 2]; ACROSS] = array_of(|across| array_of(|half| entry(across, half)));
            for across in 0..ACROSS {
                let fragment = down * ACROSS as u32 + across as u32;
                let scaled = Vector::from_fn(|half| {
                    if let (entry, true) = entries[across][half] {
                        scale * entry.into()
                    } else {
                        0.0
                    }
                });
                if fragment < Self::FRAGMENTS {
                    memory
                        .offset(
                            (factor * Self::FRAGMENTS + fragment) * FRAGMENT_VECTORS
                                + step * WARP_SIZE
                                + lane,
                        )
                        .store(scaled);
                }
            }
        }
    }

    /// # Safety
    /// The `fragments` must be settled, and start with this lane's vector of the first.
    unsafe fn fragment(fragments: Shared<Vector<f64>>, index: usize) -> [[f64; 2]; 2] {
        array_of(|step| {
            let entries =
                fragments.offset(index as u32 * FRAGMENT_VECTORS + step as u32 * WARP_SIZE).load();
            [entries[0], entries[1]]
        })
    }

    /// Starts to copy the strip of a plane `x`, if there is one, from row `top` on to its `buffer`. It is padded with zeros. Each `band` takes a share.
    ///
    /// # Safety
    /// Every lane must call this. The plane must be live, and nothing may be using the strip's place.
    unsafe fn fetch_strip(
        params: &PlanesParams,
        (x, buffer): (Option<Global<T>>, Shared<T>),
        top: u32,
        band: u32,
    ) {
        let Some(x) = x else { return };
        let (columns, stride) = (params.shapes[1][1], params.x.strides[1]);
        let first = top + band * (STRIP / Self::BANDS);
        if (stride == 1) & columns.is_multiple_of(T::LANES as u32) & x.is_aligned_for::<Vector<T>>()
        {
            Self::fetch_rows::<Vector<T>>(params, (x, 1), buffer, first);
        } else {
            Self::fetch_rows::<T>(params, (x, computed_here(stride)), buffer, first);
        }
        commit_copies();
    }

    /// The same for a warp's rows from the `first` on, in units of `U`.
    ///
    /// # Safety
    /// As for that, and the rows must consist of aligned units.
    unsafe fn fetch_rows<U: Copy>(
        params: &PlanesParams,
        (x, stride): (Global<T>, i64),
        buffer: Shared<T>,
        first: u32,
    ) {
        let ([[_, rows], [_, columns]], unit) =
            (params.shapes, (size_of::<U>() / size_of::<T>()) as u32);
        // Several short rows lie side by side in the warp.
        let lanes = (Self::SIZE / unit).next_power_of_two().min(WARP_SIZE);
        let (lane, abreast) = (opaque(lane_index()), WARP_SIZE / lanes);
        let (row, column) = (first + lane / lanes, lane % lanes * unit);
        let mut source = x.offset(i64::from(row * columns + column) * stride);
        let (target, leap) =
            (buffer.offset(row * Self::PITCH + column), i64::from(abreast * columns) * stride);
        for turn in 0..STRIP / Self::BANDS / abreast {
            for pass in 0..Self::SIZE.div_ceil(lanes * unit) {
                let (down, across) = (turn * abreast, pass * lanes * unit);
                let has_row = Self::SIZE.is_multiple_of(STRIP) || row + down < Self::SIZE;
                if has_row & (across + lanes * unit <= Self::SIZE || column + across < Self::SIZE) {
                    let exists =
                        down < if column + across < columns { rows.saturating_sub(row) } else { 0 };
                    let source = source.offset(i64::from(across) * stride).cast::<U>();
                    copy_async_or_zero(
                        target.offset(down * Self::PITCH + across).cast(),
                        source,
                        exists,
                    );
                }
            }
            source = source.offset(leap).computed_here();
        }
    }

    /// The band of L whose `fragments` these are, times the plane in the `buffer`. After each strip it calls `release` with its first row.
    ///
    /// # Safety
    /// Every lane must reach this same call, with both settled.
    unsafe fn multiply_left(
        params: &PlanesParams,
        fragments: Shared<Vector<f64>>,
        buffer: Shared<T>,
        release: impl Fn(u32),
    ) -> Band<DOWN, ACROSS> {
        let ([[_, rows], [_, columns]], lane) = (params.shapes, opaque(lane_index()));
        let (g, t, mut band) = (lane / 4, lane % 4, [[[[0.0; 2]; 2]; ACROSS]; DOWN]);
        let mut top = 0;
        while top < rows {
            let own = fragments.offset(top / FRAGMENT[1] * FRAGMENT_VECTORS + lane);
            let strip = buffer.offset((top + 2 * t) * Self::PITCH + g);
            for half in 0..2 {
                if half == 0 || top + FRAGMENT[1] < rows {
                    let a: [_; DOWN] = array_of(|down| Self::fragment(own, down * ACROSS + half));
                    for across in 0..ACROSS {
                        let element = |step: usize| {
                            (8 * half + step) as u32 * Self::PITCH + 8 * across as u32
                        };
                        let b = array_of(|step| strip.offset(element(step)).load().into());
                        for down in 0..DOWN {
                            F64Sm90::multiply_add_twice(a[down], b, &mut band[down][across]);
                        }
                    }
                }
            }
            release(top);
            top = opaque(top + STRIP);
        }
        // Padding is zero on both sides of the next product, so it never meets an infinity.
        for slot in 0..4 * DOWN {
            if Self::SIZE - FRAGMENT[1] + 2 * t + slot as u32 % 2 >= columns {
                band[slot / 4][ACROSS - 1][slot / 2 % 2][slot % 2] = 0.0;
            }
        }
        band
    }

    /// Updates a `band` of the plane `y` with the `halfway` result times the transpose of the factor in these `fragments`.
    ///
    /// # Safety
    /// Every lane must reach this same call, with the fragments settled. The band must be live, and this warp's alone.
    unsafe fn multiply_right(
        params: &PlanesParams,
        fragments: Shared<Vector<f64>>,
        halfway: Band<DOWN, ACROSS>,
        (y, band): (Global<T>, u32),
    ) {
        let ([[rows, _], [columns, _]], beta) = (params.shapes, T::from_raw(params.beta));
        if beta != T::ZERO && band == 0 && params.y.strides[1] == 1 && elect_one() {
            y.prefetch_run(params.y.rows);
        }
        let (mut left, lane) = (0, in_register(lane_index()));
        while left < columns {
            let lane = opaque(lane);
            let own =
                fragments.offset(left / FRAGMENT[0] * ACROSS as u32 * FRAGMENT_VECTORS + lane);
            // For each 8 rows of the band, the rows 2t and 2t + 1 of the columns g and g + 8.
            let mut results = [[[[0.0; 2]; 2]; 2]; DOWN];
            for across in 0..ACROSS {
                let a = Self::fragment(own, across);
                for slot in 0..2 * DOWN {
                    let (down, half) = (slot / 2, slot % 2);
                    F64Sm90::multiply_add_twice(
                        a,
                        halfway[down][across][half],
                        &mut results[down][half],
                    );
                }
            }

            let (row, column) = (band * Self::SPEC.band + lane % 4 * 2, left + lane / 4);
            let stride = computed_here(params.y.strides[1]);
            let (corner, pitch) =
                (y.offset(i64::from(row * columns + column) * stride), i64::from(columns) * stride);
            // As counts, these take two registers and no predicate for each element.
            let counts: [u32; 2] = array_of(|half| {
                if column + 8 * (half as u32) < columns { rows.saturating_sub(row) } else { 0 }
            });
            let mut start = corner;
            for eighth in 0..2 * DOWN {
                let place = |slot: usize| {
                    let (half, below) = (slot / 2, slot % 2);
                    (
                        start.offset(below as i64 * pitch + 8 * half as i64 * stride),
                        ((8 * eighth + below) as u32) < counts[half],
                    )
                };
                let mut news: [T; 4] = array_of(|slot| {
                    T::nearest(results[eighth / 2][eighth % 2][slot / 2][slot % 2])
                });
                if beta != T::ZERO {
                    let olds: [T; 4] =
                        array_of(
                            |slot| if let (at, true) = place(slot) { at.load() } else { T::ZERO },
                        );
                    news = array_of(|slot| olds[slot].mul_add(beta, news[slot]));
                }
                for slot in 0..4 {
                    if let (at, true) = place(slot) {
                        at.store(news[slot]);
                    }
                }
                start = start.offset(8 * pitch).computed_here();
            }
            left = opaque(left + FRAGMENT[0]);
        }
    }
}
