//! Matrix instructions (`mma.sync`).

#[cfg(target_os = "cuda")]
use core::arch::asm;
use core::marker::PhantomData;

use super::Target;
#[cfg(all(feature = "simulator", not(target_os = "cuda")))]
use super::{FloatInstructions, simulated};
use crate::scalar::{Dtype, Number, Scalar};

/// A warp's product of a 16 × 4 matrix of words with a 4 × 8 one. A word is one element, or several
/// narrow ones that follow each other along k.
///
/// Lane 4g + t holds words (g, t) and (g + 8, t) of A, word (t, g) of B, and columns 2t and 2t + 1
/// of rows g and g + 8 of the sums.
pub trait Mma {
    /// An element of A.
    type A: Scalar;
    /// An element of B.
    type B: Scalar;
    /// What one register of A or B holds.
    type Word: Scalar;
    /// An element of the result.
    type Sum: Number;
    /// Where the instruction exists.
    const TARGET: Target;

    /// Adds A·B to `sums`.
    ///
    /// # Safety
    /// Every lane of the warp must reach this same call.
    unsafe fn multiply_add(a: [Self::Word; 2], b: Self::Word, sums: &mut [[Self::Sum; 2]; 2]);
}

/// f64 as two `m8n8k4`, which run at half the rate of [`F64Sm90`] on Hopper.
pub struct F64Sm80;

impl Mma for F64Sm80 {
    type A = f64;
    type B = f64;
    type Word = f64;
    type Sum = f64;
    const TARGET: Target = Target::Sm80;

    unsafe fn multiply_add(a: [f64; 2], b: f64, sums: &mut [[f64; 2]; 2]) {
        backend! {
            gpu: for half in 0..2 {
                asm!("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 \
                      {{{0}, {1}}}, {{{2}}}, {{{3}}}, {{{0}, {1}}};",
                    inout(reg64) sums[half][0], inout(reg64) sums[half][1],
                    in(reg64) a[half], in(reg64) b,
                    options(nomem, nostack));
            },
            simulator: simulate(a, b, sums, f64::fma),
        }
    }
}

/// f64 as one `m16n8k4`.
pub struct F64Sm90;

impl Mma for F64Sm90 {
    type A = f64;
    type B = f64;
    type Word = f64;
    type Sum = f64;
    const TARGET: Target = Target::Sm90a;

    unsafe fn multiply_add(a: [f64; 2], b: f64, sums: &mut [[f64; 2]; 2]) {
        backend! {
            gpu: asm!("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 \
                       {{{0}, {1}, {2}, {3}}}, {{{4}, {5}}}, {{{6}}}, {{{0}, {1}, {2}, {3}}};",
                inout(reg64) sums[0][0], inout(reg64) sums[0][1],
                inout(reg64) sums[1][0], inout(reg64) sums[1][1],
                in(reg64) a[0], in(reg64) a[1], in(reg64) b, options(nomem, nostack)),
            simulator: {
                simulated::require_architecture(90);
                simulate(a, b, sums, f64::fma);
            },
        }
    }
}

/// `i8` or `u8` on either side as `m16n8k16`, with sums that wrap in `i32`.
pub struct Int8<A, B>(PhantomData<(A, B)>);

impl<A: Scalar + Into<i32>, B: Scalar + Into<i32>> Mma for Int8<A, B> {
    type A = A;
    type B = B;
    type Word = i32;
    type Sum = i32;
    const TARGET: Target = Target::Sm80;

    unsafe fn multiply_add(a: [i32; 2], b: i32, sums: &mut [[i32; 2]; 2]) {
        #[cfg(target_os = "cuda")]
        macro_rules! mma {
            ($types:literal) => {
                asm!(concat!("mma.sync.aligned.m16n8k16.row.col.s32.", $types, ".s32 ",
                        "{{{0}, {1}, {2}, {3}}}, {{{4}, {5}}}, {{{6}}}, {{{0}, {1}, {2}, {3}}};"),
                    inout(reg32) sums[0][0], inout(reg32) sums[0][1],
                    inout(reg32) sums[1][0], inout(reg32) sums[1][1],
                    in(reg32) a[0], in(reg32) a[1], in(reg32) b, options(nomem, nostack))
            };
        }
        const { assert!(matches!((A::DTYPE, B::DTYPE), (Dtype::I8 | Dtype::U8, Dtype::I8 | Dtype::U8))) }
        backend! {
            gpu: match (A::DTYPE, B::DTYPE) {
                (Dtype::I8, Dtype::I8) => mma!("s8.s8"),
                (Dtype::I8, _) => mma!("s8.u8"),
                (_, Dtype::I8) => mma!("u8.s8"),
                _ => mma!("u8.u8"),
            },
            simulator: simulate(a, b, sums, |a, b, sum| {
                let pairs = a.to_le_bytes().into_iter().zip(b.to_le_bytes());
                pairs.fold(sum, |sum, (a, b)| {
                    sum.wrapping_add(A::from_raw(a.into()).into() * B::from_raw(b.into()).into())
                })
            }),
        }
    }
}

/// Gathers the warp's fragments and applies `step(a, b, sum)` along k.
///
/// # Safety
/// Every lane of the warp must reach this same call.
#[cfg(all(feature = "simulator", not(target_os = "cuda")))]
unsafe fn simulate<W: Copy, S: Copy>(
    a: [W; 2],
    b: W,
    sums: &mut [[S; 2]; 2],
    step: impl Fn(W, W, S) -> S,
) {
    simulated::exchange((a, b), |lanes, lane| {
        let (g, t) = (lane / 4, lane % 4);
        for (half, row) in sums.iter_mut().enumerate() {
            for (column, sum) in (2 * t..).zip(row) {
                for k in 0..4 {
                    *sum = step(lanes[4 * g + k].0[half], lanes[4 * column + k].1, *sum);
                }
            }
        }
    });
}
