//! Matrix instructions (`mma.sync` and `ldmatrix`).

#[cfg(target_os = "cuda")]
use core::arch::asm;
use core::marker::PhantomData;

#[cfg(all(feature = "simulator", not(target_os = "cuda")))]
use super::simulated;
use super::{Shared, Target};
use crate::scalar::{Dtype, Number, Raw, Scalar, Vector, Widen};

/// A warp's product of a 16 × 4 matrix of words with a 4 × 8 one. A word is one element, or several
/// narrow ones that follow each other along k.
///
/// Lane 4g + t holds words (g, t) and (g + 8, t) of A, word (t, g) of B, and columns 2t and 2t + 1
/// of rows g and g + 8 of the accumulators.
pub trait Mma {
    /// An element of A.
    type A: Widen<Sum = Self::Sum>;
    /// An element of B.
    type B: Widen<Sum = Self::Sum>;
    /// What one register of A or B holds.
    type Word: Scalar;
    /// An element of the result.
    type Sum: Number + Widen<Sum = Self::Sum>;
    /// Where the instruction exists.
    const TARGET: Target;

    /// `sum` plus the product of two words: the instruction's meaning, for the simulator.
    fn step(a: Self::Word, b: Self::Word, sum: Self::Sum) -> Self::Sum;

    /// Adds A·B to `accumulators`.
    ///
    /// # Safety
    /// Every lane of the warp must reach this same call.
    unsafe fn multiply_add(
        a: [Self::Word; 2],
        b: Self::Word,
        accumulators: &mut [[Self::Sum; 2]; 2],
    );

    /// The same for two steps along k, which may be one instruction.
    ///
    /// # Safety
    /// As for one.
    unsafe fn multiply_add_twice(
        a: [[Self::Word; 2]; 2],
        b: [Self::Word; 2],
        accumulators: &mut [[Self::Sum; 2]; 2],
    ) {
        (0..2).for_each(|step| Self::multiply_add(a[step], b[step], accumulators));
    }
}

/// f64 as two `m8n8k4`, which run at half the rate of [`F64Sm90`] on Hopper.
pub struct F64Sm80;

impl F64Sm80 {
    /// One of the two: the upper eight rows of A and of the accumulators.
    ///
    /// # Safety
    /// Every lane of the warp must reach this same call.
    pub unsafe fn multiply_add_half(a: f64, b: f64, accumulators: &mut [f64; 2]) {
        backend! {
            gpu: asm!("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 \
                       {{{0}, {1}}}, {{{2}}}, {{{3}}}, {{{0}, {1}}};",
                inout(reg64) accumulators[0], inout(reg64) accumulators[1], in(reg64) a, in(reg64) b,
                options(nomem, nostack)),
            simulator: {
                let mut both = [*accumulators; 2];
                simulate([a; 2], b, &mut both, Self::step);
                *accumulators = both[0];
            },
        }
    }
}

impl Mma for F64Sm80 {
    type A = f64;
    type B = f64;
    type Word = f64;
    type Sum = f64;
    const TARGET: Target = Target::Sm80;

    #[inline]
    fn step(a: f64, b: f64, sum: f64) -> f64 {
        Number::mul_add(a, b, sum)
    }

    unsafe fn multiply_add(a: [f64; 2], b: f64, accumulators: &mut [[f64; 2]; 2]) {
        backend! {
            gpu: for half in 0..2 {
                Self::multiply_add_half(a[half], b, &mut accumulators[half]);
            },
            simulator: simulate(a, b, accumulators, Self::step),
        }
    }
}

/// f64 as one `m16n8k4`, or two steps as one `m16n8k8`.
pub struct F64Sm90;

impl Mma for F64Sm90 {
    type A = f64;
    type B = f64;
    type Word = f64;
    type Sum = f64;
    const TARGET: Target = Target::Sm90;

    #[inline]
    fn step(a: f64, b: f64, sum: f64) -> f64 {
        Number::mul_add(a, b, sum)
    }

    unsafe fn multiply_add(a: [f64; 2], b: f64, accumulators: &mut [[f64; 2]; 2]) {
        backend! {
            gpu: asm!("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 \
                       {{{0}, {1}, {2}, {3}}}, {{{4}, {5}}}, {{{6}}}, {{{0}, {1}, {2}, {3}}};",
                inout(reg64) accumulators[0][0], inout(reg64) accumulators[0][1],
                inout(reg64) accumulators[1][0], inout(reg64) accumulators[1][1],
                in(reg64) a[0], in(reg64) a[1], in(reg64) b, options(nomem, nostack)),
            simulator: {
                simulated::require_architecture(90);
                simulate(a, b, accumulators, Self::step);
            },
        }
    }

    unsafe fn multiply_add_twice(a: [[f64; 2]; 2], b: [f64; 2], accumulators: &mut [[f64; 2]; 2]) {
        backend! {
            gpu: asm!("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 \
                       {{{0}, {1}, {2}, {3}}}, {{{4}, {5}, {6}, {7}}}, {{{8}, {9}}}, {{{0}, {1}, {2}, {3}}};",
                inout(reg64) accumulators[0][0], inout(reg64) accumulators[0][1],
                inout(reg64) accumulators[1][0], inout(reg64) accumulators[1][1],
                in(reg64) a[0][0], in(reg64) a[0][1], in(reg64) a[1][0], in(reg64) a[1][1],
                in(reg64) b[0], in(reg64) b[1], options(nomem, nostack)),
            simulator: (0..2).for_each(|step| Self::multiply_add(a[step], b[step], accumulators)),
        }
    }
}

/// An instruction whose words and accumulators all have 32 bits.
#[cfg(target_os = "cuda")]
macro_rules! mma {
    ($shape:literal, $types:literal, $a:ident, $b:ident, $accumulators:ident) => {
        asm!(concat!("mma.sync.aligned.", $shape, ".row.col.", $types,
                " {{{0}, {1}, {2}, {3}}}, {{{4}, {5}}}, {{{6}}}, {{{0}, {1}, {2}, {3}}};"),
            inout(reg32) $accumulators[0][0], inout(reg32) $accumulators[0][1],
            inout(reg32) $accumulators[1][0], inout(reg32) $accumulators[1][1],
            in(reg32) $a[0], in(reg32) $a[1], in(reg32) $b, options(nomem, nostack))
    };
}

/// `i8` or `u8` on either side as `m16n8k16`, with accumulators that wrap in `i32`.
pub struct Int8<A, B>(PhantomData<(A, B)>);

impl<A: Widen<Sum = i32>, B: Widen<Sum = i32>> Mma for Int8<A, B> {
    type A = A;
    type B = B;
    type Word = i32;
    type Sum = i32;
    const TARGET: Target = Target::Sm80;

    #[inline]
    fn step(a: i32, b: i32, sum: i32) -> i32 {
        packed_step::<A, B>(a, b, sum)
    }

    unsafe fn multiply_add(a: [i32; 2], b: i32, accumulators: &mut [[i32; 2]; 2]) {
        const { assert!(matches!((A::DTYPE, B::DTYPE), (Dtype::I8 | Dtype::U8, Dtype::I8 | Dtype::U8))) }
        backend! {
            gpu: match (A::DTYPE, B::DTYPE) {
                (Dtype::I8, Dtype::I8) => mma!("m16n8k16", "s32.s8.s8.s32", a, b, accumulators),
                (Dtype::I8, _) => mma!("m16n8k16", "s32.s8.u8.s32", a, b, accumulators),
                (_, Dtype::I8) => mma!("m16n8k16", "s32.u8.s8.s32", a, b, accumulators),
                _ => mma!("m16n8k16", "s32.u8.u8.s32", a, b, accumulators),
            },
            simulator: simulate(a, b, accumulators, Self::step),
        }
    }
}

/// `f16` or `bf16` as `m16n8k8`, or two steps as `m16n8k16`, with accumulators in `f32`.
pub struct Half<T>(PhantomData<T>);

impl<T: Widen<Sum = f32>> Mma for Half<T> {
    type A = T;
    type B = T;
    type Word = i32;
    type Sum = f32;
    const TARGET: Target = Target::Sm80;

    #[inline]
    fn step(a: i32, b: i32, sum: f32) -> f32 {
        packed_step::<T, T>(a, b, sum)
    }

    unsafe fn multiply_add(a: [i32; 2], b: i32, accumulators: &mut [[f32; 2]; 2]) {
        const { assert!(matches!(T::DTYPE, Dtype::F16 | Dtype::Bf16)) }
        backend! {
            gpu: match T::DTYPE {
                Dtype::F16 => mma!("m16n8k8", "f32.f16.f16.f32", a, b, accumulators),
                _ => mma!("m16n8k8", "f32.bf16.bf16.f32", a, b, accumulators),
            },
            simulator: simulate(a, b, accumulators, Self::step),
        }
    }

    unsafe fn multiply_add_twice(a: [[i32; 2]; 2], b: [i32; 2], accumulators: &mut [[f32; 2]; 2]) {
        #[cfg(target_os = "cuda")]
        macro_rules! mma_k16 {
            ($types:literal) => {
                asm!(concat!("mma.sync.aligned.m16n8k16.row.col.", $types,
                        " {{{0}, {1}, {2}, {3}}}, {{{4}, {5}, {6}, {7}}}, {{{8}, {9}}}, {{{0}, {1}, {2}, {3}}};"),
                    inout(reg32) accumulators[0][0], inout(reg32) accumulators[0][1],
                    inout(reg32) accumulators[1][0], inout(reg32) accumulators[1][1],
                    in(reg32) a[0][0], in(reg32) a[0][1], in(reg32) a[1][0], in(reg32) a[1][1],
                    in(reg32) b[0], in(reg32) b[1], options(nomem, nostack))
            };
        }
        backend! {
            gpu: match T::DTYPE {
                Dtype::F16 => mma_k16!("f32.f16.f16.f32"),
                _ => mma_k16!("f32.bf16.bf16.f32"),
            },
            simulator: (0..2).for_each(|step| Self::multiply_add(a[step], b[step], accumulators)),
        }
    }
}

/// `ldmatrix`: reads four 8 × 8 matrices of 16-bit elements, where lane 8j + r points at `row` r of number j.
/// Lane 4g + t gets word t of row g of each, or if it `transposes`, of column g.
///
/// # Safety
/// Every lane of the warp must reach this same call, with a row that it may load.
pub unsafe fn ldmatrix(row: Shared<Vector<i32>>, transposes: bool) -> [i32; 4] {
    backend! {
        gpu: {
            let mut words = [0; 4];
            macro_rules! ldmatrix {
                ($modifier:literal) => {
                    asm!(concat!("ldmatrix.sync.aligned.m8n8.x4", $modifier, ".shared.b16 {{{}, {}, {}, {}}}, [{}];"),
                        out(reg32) words[0], out(reg32) words[1], out(reg32) words[2], out(reg32) words[3],
                        in(reg32) row.address(), options(nostack))
                };
            }
            if transposes { ldmatrix!(".trans") } else { ldmatrix!("") }
            words
        },
        simulator: simulated::exchange(row.load(), |rows, lane| {
            let (g, t) = (lane / 4, lane % 4);
            let of_column = |row: usize| rows[row][g / 2] >> (g % 2 * 16) & 0xffff;
            [0, 8, 16, 24].map(|first| match transposes {
                true => of_column(first + 2 * t) | of_column(first + 2 * t + 1) << 16,
                false => rows[first + g][t],
            })
        }),
    }
}

/// `sum` plus the products of the elements of two words.
#[inline]
fn packed_step<A: Widen, B: Widen<Sum = A::Sum>>(a: i32, b: i32, sum: A::Sum) -> A::Sum {
    (0..u32::BITS).step_by(8 * size_of::<A>()).fold(sum, |sum, shift| {
        let [a, b] = [a, b].map(|word| Raw::new((word >> shift) as u64));
        let (a, b) = (A::from_raw(a), B::from_raw(b));
        a.widen().mul_add(b.widen(), sum)
    })
}

/// Gathers the warp's fragments and applies `step(a, b, sum)` along k.
///
/// # Safety
/// Every lane of the warp must reach this same call.
#[cfg(all(feature = "simulator", not(target_os = "cuda")))]
unsafe fn simulate<W: Copy, S: Copy>(
    a: [W; 2],
    b: W,
    accumulators: &mut [[S; 2]; 2],
    step: impl Fn(W, W, S) -> S,
) {
    simulated::exchange((a, b), |lanes, lane| {
        let (g, t) = (lane / 4, lane % 4);
        for (half, row) in accumulators.iter_mut().enumerate() {
            for (column, sum) in (2 * t..).zip(row) {
                for k in 0..4 {
                    *sum = step(lanes[4 * g + k].0[half], lanes[4 * column + k].1, *sum);
                }
            }
        }
    });
}
