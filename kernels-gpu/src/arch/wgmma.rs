//! Hopper's asynchronous matrix instruction (`wgmma`), in which four warps multiply operands that
//! stay in shared memory.

#[cfg(target_os = "cuda")]
use core::arch::asm;

#[cfg(all(feature = "simulator", not(target_os = "cuda")))]
use super::simulated_hopper as simulated;
use super::{Mma, SWIZZLE_BYTES, Shared};
use crate::scalar::{Dtype, Scalar};

/// Rows of the result: 16 in each warp, which holds them as it would those of an [`Mma`].
pub const WARPGROUP_ROWS: u32 = 64;

/// How far one instruction goes along k.
pub const WARPGROUP_STEP_BYTES: u32 = 32;

/// Eight swizzled lines.
const ATOM_BYTES: u32 = 8 * SWIZZLE_BYTES;

/// An operand in swizzled lines. If those run along k, they follow each other. If they run along the
/// outer axis, which only 16-bit types allow, each stretch of that axis is a box of its own.
#[derive(Clone, Copy)]
pub struct Descriptor {
    /// Where its stage starts.
    pub stage: Shared<u8>,
    /// Bytes from there to where element (0, 0) would lie with no swizzle: a multiple of 16.
    pub offset: u32,
    /// Bytes from one such box to the next.
    pub box_bytes: u32,
}

impl Descriptor {
    #[cfg(target_os = "cuda")]
    fn bits(self) -> u64 {
        const SWIZZLE_128: u32 = 1 << 30;
        // A stage's instructions share this shift and mask, which would take longer than a narrow one does.
        let stage = (self.stage.address() & 0x3ffff) >> 4;
        let low = stage + (self.offset >> 4) + (self.box_bytes >> 4 << 16);
        u64::from(ATOM_BYTES >> 4 | SWIZZLE_128) << 32 | u64::from(low)
    }
}

/// Which operands have their lines along the outer axis.
pub trait Transposes {
    /// Whether A has.
    const A_IS_MN_MAJOR: bool;
    /// Whether B has.
    const B_IS_MN_MAJOR: bool;
    /// Whether the product is added to the accumulators, and does not replace them.
    const ACCUMULATES: bool = true;
}

/// The layout `L`, for a product that replaces the accumulators.
pub struct Replacing<L>(core::marker::PhantomData<L>);

impl<L: Transposes> Transposes for Replacing<L> {
    const A_IS_MN_MAJOR: bool = L::A_IS_MN_MAJOR;
    const B_IS_MN_MAJOR: bool = L::B_IS_MN_MAJOR;
    const ACCUMULATES: bool = false;
}

/// One instruction on the listed tiles of accumulators, and a last one.
#[cfg(target_os = "cuda")]
macro_rules! wgmma {
    ($accumulators:ident, $a:ident, $b:ident, $width:literal: $($tile:literal)*; $last:literal) => {{
        macro_rules! typed {
            ($types:literal, $tail:literal, $transposes:tt) => {
                wgmma!(@emit $accumulators, $a, $b, $width, $types, $tail, $transposes, $($tile)*; $last)
            };
        }
        match const { (M::A::DTYPE, M::B::DTYPE) } {
            (Dtype::F16, _) => typed!("k16.f32.f16.f16", ", 1, 1, {}, {}", [A_IS_MN_MAJOR, B_IS_MN_MAJOR]),
            (Dtype::Bf16, _) => typed!("k16.f32.bf16.bf16", ", 1, 1, {}, {}", [A_IS_MN_MAJOR, B_IS_MN_MAJOR]),
            (Dtype::I8, Dtype::I8) => typed!("k32.s32.s8.s8", "", []),
            (Dtype::I8, _) => typed!("k32.s32.s8.u8", "", []),
            (_, Dtype::I8) => typed!("k32.s32.u8.s8", "", []),
            _ => typed!("k32.s32.u8.u8", "", []),
        }
    }};
    (@emit $accumulators:ident, $a:ident, $b:ident, $width:literal, $types:literal, $tail:literal,
        [$($transpose:ident),*], $($tile:literal)*; $last:literal) => {
        asm!(concat!("wgmma.mma_async.sync.aligned.m64n",
                $width, $types, " {{", $(wgmma!(@slots $tile),)* "{}, {}, {}, {}}}, {}, {}, {}", $tail, ";"),
            $(inout(reg32) $accumulators[$tile][0], inout(reg32) $accumulators[$tile][1],
                inout(reg32) $accumulators[$tile][2], inout(reg32) $accumulators[$tile][3],)*
            inout(reg32) $accumulators[$last][0], inout(reg32) $accumulators[$last][1],
            inout(reg32) $accumulators[$last][2], inout(reg32) $accumulators[$last][3],
            in(reg64) $a.bits(), in(reg64) $b.bits(), const L::ACCUMULATES as u32, $(const L::$transpose as u32,)*
            options(nostack))
    };
    (@slots $tile:literal) => { "{}, {}, {}, {}, " };
}

/// Starts to add A·B to `accumulators`. The types are those of `M`, and
/// there are 8, 16, 24 or 32 `TILES` of eight columns.
///
/// # Safety
/// Every thread of the warpgroup must reach this same call, after [`wgmma_fence`]. The operands
/// must stay as they are, and the accumulators unread, until it has been [waited](wgmma_wait) for.
pub unsafe fn wgmma_async<M: Mma, L: Transposes, const TILES: usize>(
    a: Descriptor,
    b: Descriptor,
    accumulators: &mut [[[M::Sum; 2]; 2]; TILES],
) {
    const { assert!(matches!(TILES, 8 | 16 | 24 | 32) && size_of::<M::Sum>() == 4) }
    const {
        assert!(
            matches!(M::A::DTYPE, Dtype::F16 | Dtype::Bf16)
                || !(L::A_IS_MN_MAJOR || L::B_IS_MN_MAJOR)
        )
    }
    backend! {
        gpu: {
            let words = core::slice::from_raw_parts_mut(accumulators.as_mut_ptr().cast::<[f32; 4]>(), TILES);
            match TILES {
                8 => wgmma!(words, a, b, "64": 0 1 2 3 4 5 6; 7),
                16 => wgmma!(words, a, b, "128": 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14; 15),
                24 => wgmma!(words, a, b, "192": 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15
                    16 17 18 19 20 21 22; 23),
                _ => wgmma!(words, a, b, "256": 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15
                    16 17 18 19 20 21 22 23 24 25 26 27 28 29 30; 31),
            }
        },
        simulator: {
            if !L::ACCUMULATES {
                *accumulators = [[[M::Sum::ZERO; 2]; 2]; TILES];
            }
            simulate::<M, TILES>([(a, L::A_IS_MN_MAJOR), (b, L::B_IS_MN_MAJOR)], accumulators)
        },
    }
}

/// Orders this warp's earlier use of its accumulators before the products that follow.
///
/// # Safety
/// Every thread of the warpgroup must reach this same call.
pub unsafe fn wgmma_fence() {
    #[cfg(target_os = "cuda")]
    asm!("wgmma.fence.sync.aligned;", options(nostack));
}

/// Makes a group of the products that were started since the last call.
///
/// # Safety
/// Every thread of the warpgroup must reach this same call.
pub unsafe fn wgmma_commit() {
    backend! {
        gpu: asm!("wgmma.commit_group.sync.aligned;", options(nostack)),
        simulator: simulated::wgmma_commit(),
    }
}

/// Waits for the groups of products, except for the newest `PENDING`. After the last, pass the accumulators
/// through [`computed_here`](super::computed_here): the compiler does not know that they change.
///
/// # Safety
/// Every thread of the warpgroup must reach this same call.
pub unsafe fn wgmma_wait<const PENDING: u32>() {
    backend! {
        gpu: asm!("wgmma.wait_group.sync.aligned {};", const PENDING, options(nostack)),
        simulator: simulated::wgmma_wait(PENDING),
    }
}

/// Each thread reads the rows and columns that its own accumulators need.
#[cfg(all(feature = "simulator", not(target_os = "cuda")))]
fn simulate<M: Mma, const TILES: usize>(
    operands: [(Descriptor, bool); 2],
    accumulators: &mut [[[M::Sum; 2]; 2]; TILES],
) {
    let (size, thread) = (size_of::<M::A>() as u32, super::thread_index() % 128);
    let (depth, line) = (WARPGROUP_STEP_BYTES / size, SWIZZLE_BYTES / size);
    let place = |side: usize, outer: u32, k: u32| {
        let (descriptor, is_mn_major) = operands[side];
        descriptor.stage.address()
            + descriptor.offset
            + if is_mn_major {
                outer / line * descriptor.box_bytes + k * SWIZZLE_BYTES + outer % line * size
            } else {
                outer * SWIZZLE_BYTES + k * size
            }
    };
    let extent = |side, outer: u32| {
        place(side, 0, 0) / ATOM_BYTES * ATOM_BYTES
            ..place(side, outer - 1, depth - 1).next_multiple_of(ATOM_BYTES)
    };
    let multiply = |memory: &[u8]| {
        let words = |side, outer| -> [M::Word; 8] {
            let byte = |index: u32| {
                memory
                    [(simulated::swizzle(place(side, outer, index / size)) + index % size) as usize]
            };
            let word =
                |word: usize| u32::from_le_bytes([0, 1, 2, 3].map(|at| byte(4 * word as u32 + at)));
            core::array::from_fn(|index| {
                Scalar::from_raw(crate::scalar::Raw::new(word(index).into()))
            })
        };
        let rows = [0, 8].map(|half| words(0, thread / 32 * 16 + thread % 32 / 4 + half));
        for column in 0..2 * TILES {
            let right = words(1, (column / 2 * 8 + column % 2) as u32 + thread % 4 * 2);
            for (half, left) in rows.iter().enumerate() {
                let sum = &mut accumulators[column / 2][half][column % 2];
                *sum = left.iter().zip(right).fold(*sum, |sum, (&a, b)| M::step(a, b, sum));
            }
        }
    };
    let extents = [extent(0, WARPGROUP_ROWS), extent(1, 8 * TILES as u32)];
    // SAFETY: `multiply` only computes.
    unsafe { simulated::wgmma_async(extents, multiply) };
}
