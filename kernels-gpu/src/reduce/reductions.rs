//! What each reduction computes, with NumPy's meaning.

use core::marker::PhantomData;

use crate::cast::Cast;
use crate::complex::{Complex, c64, c128};
use crate::operations::ReduceOp;
use crate::operator::{Add, Max, Min, Monoid, Mul};
use crate::scalar::{Number, Ordered, Real, Scalar, Widen};
use crate::warp::Shuffled;

/// A reduction of elements of `T`.
pub trait Reduction<T> {
    /// How the host asks for it.
    const OP: ReduceOp;
    /// How many arrays it reads: 1, or 2 if it reduces their products.
    const INPUTS: usize = 1;
    /// See [`Kernel::WIDENS_TO_F64`](crate::kernel::Kernel::WIDENS_TO_F64).
    const WIDENS_TO_F64: bool = false;
    /// What is known of a stretch of elements. It goes to memory, so it may have no padding.
    type Partial: Shuffled;
    /// The type of the result.
    type Output: Scalar;
    /// What is known of no elements.
    const IDENTITY: Self::Partial;

    /// What is known of the element at `index` of each input.
    fn lift(elements: [T; 2], index: u64) -> Self::Partial;
    /// What is known of two stretches, of which `left` comes first.
    fn join(left: Self::Partial, right: Self::Partial) -> Self::Partial;
    /// The result for `len` elements.
    fn finish(whole: Self::Partial, len: u64) -> Self::Output;

    /// What is known of a run, where `leaf` gives the elements of each turn.
    ///
    /// Any key gives the same tree, with some branches swapped. So the join must commute, unless
    /// this is overridden.
    fn join_run(run: RunShape, leaf: impl Fn(usize) -> [T; 2]) -> Self::Partial {
        tree::<T, Self>(run.len, |turn| {
            let partial = Self::lift(leaf(turn), run.first | u64::from(run.place(turn)));
            if run.has(turn) { partial } else { Self::IDENTITY }
        })
    }
}

/// A run of elements, which one thread joins.
#[derive(Clone, Copy)]
pub struct RunShape {
    /// Its places: a constant power of two.
    pub len: usize,
    /// How many of them have elements, unless all are known to.
    pub exists: Option<u32>,
    /// The index of its first element.
    pub first: u64,
    /// The thread visits its places in the order of `turn ^ key`.
    pub key: u32,
}

impl RunShape {
    /// The place that is visited at this turn.
    pub fn place(self, turn: usize) -> u32 {
        turn as u32 ^ self.key
    }

    fn has(self, turn: usize) -> bool {
        self.exists.is_none_or(|exists| self.place(turn) < exists)
    }
}

/// The most places in a run.
pub const LONGEST_RUN: usize = 32;

/// The join of `len` leaves, a power of two.
pub fn tree<T, R: Reduction<T> + ?Sized>(
    len: usize,
    leaf: impl Fn(usize) -> R::Partial,
) -> R::Partial {
    // The left halves that wait for their right, one on each level.
    let mut waiting = [R::IDENTITY; LONGEST_RUN.ilog2() as usize + 1];
    for place in 0..len {
        let (mut partial, levels) = (leaf(place), place.trailing_ones() as usize);
        for level in 0..waiting.len() {
            if level < levels {
                partial = R::join(waiting[level], partial);
            } else if level == levels {
                waiting[level] = partial;
            }
        }
    }
    waiting[len.ilog2() as usize]
}

/// The types that the arithmetic of a reduction works in.
pub trait Summand: Widen<Sum: Cast> + Cast {
    /// What sums and products are taken in.
    type Accumulator: Number + Cast;
    /// What they are given as.
    type Total: Cast;
    /// What a mean is taken in.
    type Fraction: Number + Cast;
    /// What means and norms are given as.
    type Measure: Cast;

    /// The mean of `len` elements with this `sum`.
    fn mean(sum: Self::Fraction, len: u64) -> Self::Measure {
        ((sum.cast::<f64>() + 0.0) / len as f64).cast()
    }
}

macro_rules! summands {
    ($($($type:ty),+ => $accumulator:ty, $total:ty, $fraction:ty, $measure:ty;)*) => {$($(
        impl Summand for $type {
            type Accumulator = $accumulator;
            type Total = $total;
            type Fraction = $fraction;
            type Measure = $measure;
        }
    )+)*};
}

summands! {
    f64, f32 => Self, Self, Self, Self;
    half::f16, half::bf16 => f32, Self, f32, Self;
    i32, i64 => i64, i64, f64, f64;
}

macro_rules! complex_summands {
    ($($type:ty: $real:ty),*) => {$(
        impl Summand for $type {
            type Accumulator = Self;
            type Total = Self;
            type Fraction = Self;
            type Measure = Self;

            fn mean(sum: Self, len: u64) -> Self {
                Self::new(<$real>::mean(sum.re, len), <$real>::mean(sum.im, len))
            }
        }
    )*};
}

complex_summands!(c64: f32, c128: f64);

/// The sum, the product, the least or the greatest, for an `Op` of [`Add`], [`Mul`], [`Min`] or [`Max`].
pub struct Fold<Op>(PhantomData<Op>);

macro_rules! folds {
    ($($operator:ty, $op:ident: $partial:ty => $output:ty;)*) => {$(
        impl<T: Summand> Reduction<T> for Fold<$operator>
        where
            $operator: Monoid<$partial>,
        {
            const OP: ReduceOp = ReduceOp::$op;
            type Partial = $partial;
            type Output = $output;
            const IDENTITY: $partial = <$operator>::IDENTITY;

            fn lift([element, _]: [T; 2], _: u64) -> $partial {
                element.cast()
            }

            fn join(left: $partial, right: $partial) -> $partial {
                // A complex 1 would turn an infinity into NaN, wherever a layout happens to pad with it.
                let is_one = |partial: $partial| T::DTYPE.is_complex() && matches!(ReduceOp::$op, ReduceOp::Product) && partial == Number::ONE;
                if is_one(right) {
                    left
                } else if is_one(left) {
                    right
                } else {
                    <$operator as crate::operator::Operator<_>>::apply(left, right)
                }
            }

            // Whether a sum of −0 met the identity on its way must not show.
            fn finish(whole: $partial, _: u64) -> $output {
                <Self as Reduction<T>>::join(<$operator>::IDENTITY, whole).cast()
            }
        }
    )*};
}

folds! {
    Add, Sum: T::Accumulator => T::Total;
    Mul, Product: T::Accumulator => T::Total;
    Min, Min: T::Sum => T;
    Max, Max: T::Sum => T;
}

/// The sum over the number of elements.
pub struct Mean;

impl<T: Summand> Reduction<T> for Mean {
    const OP: ReduceOp = ReduceOp::Mean;
    type Partial = T::Fraction;
    type Output = T::Measure;
    const IDENTITY: T::Fraction = Scalar::ZERO;

    fn lift([element, _]: [T; 2], _: u64) -> T::Fraction {
        element.cast()
    }

    fn join(left: T::Fraction, right: T::Fraction) -> T::Fraction {
        left.plus(right)
    }

    fn finish(sum: T::Fraction, len: u64) -> T::Measure {
        T::mean(sum, len)
    }
}

/// The sum of the products of two inputs.
pub struct Dot;

impl<T: Summand> Reduction<T> for Dot {
    const OP: ReduceOp = ReduceOp::Sum;
    const INPUTS: usize = 2;
    type Partial = T::Accumulator;
    type Output = T::Total;
    const IDENTITY: T::Accumulator = Scalar::ZERO;

    fn lift([x, y]: [T; 2], _: u64) -> T::Accumulator {
        x.cast::<T::Accumulator>().times(y.cast())
    }

    fn join(left: T::Accumulator, right: T::Accumulator) -> T::Accumulator {
        left.plus(right)
    }

    fn finish(sum: T::Accumulator, _: u64) -> T::Total {
        sum.plus(Scalar::ZERO).cast()
    }
}

/// The same, with the first conjugated. It is the norm's inner product, and so has its [`ReduceOp`].
pub struct InnerProduct;

impl<R: Real> Reduction<Complex<R>> for InnerProduct
where
    Complex<R>: Number,
{
    const OP: ReduceOp = ReduceOp::Norm;
    const INPUTS: usize = 2;
    type Partial = Complex<R>;
    type Output = Complex<R>;
    const IDENTITY: Complex<R> = Scalar::ZERO;

    fn lift([x, y]: [Complex<R>; 2], _: u64) -> Complex<R> {
        x.conjugate().times(y)
    }

    fn join(left: Complex<R>, right: Complex<R>) -> Complex<R> {
        left.plus(right)
    }

    fn finish(sum: Complex<R>, _: u64) -> Complex<R> {
        sum.plus(Scalar::ZERO)
    }
}

/// The index of the first NaN, or else of the first extreme element.
pub struct Arg<const IS_MAX: bool>;

/// The index of the least element.
pub type ArgMin = Arg<false>;

/// The index of the greatest element.
pub type ArgMax = Arg<true>;

/// An element and its index, packed so that no padding is stored with them.
#[derive(Clone, Copy)]
#[repr(C, packed(4))]
pub struct Found<T> {
    value: T,
    index: i64,
}

impl<T: Scalar> Shuffled for Found<T> {
    unsafe fn shuffle_xor(self, mask: u32) -> Self {
        Self { value: { self.value }.shuffle_xor(mask), index: { self.index }.shuffle_xor(mask) }
    }
}

impl<T: Widen<Sum: Ordered>, const IS_MAX: bool> Reduction<T> for Arg<IS_MAX> {
    const OP: ReduceOp = if IS_MAX { ReduceOp::ArgMax } else { ReduceOp::ArgMin };
    type Partial = Found<T::Sum>;
    type Output = i64;
    // It only ever stands on the right, where it loses a tie.
    const IDENTITY: Self::Partial =
        Found { value: if IS_MAX { Ordered::LOWEST } else { Ordered::HIGHEST }, index: 0 };

    fn lift([element, _]: [T; 2], index: u64) -> Self::Partial {
        Found { value: element.widen(), index: index as i64 }
    }

    fn join(left: Self::Partial, right: Self::Partial) -> Self::Partial {
        let (first, second) = (left.value, right.value);
        let holds = if IS_MAX { first >= second } else { first <= second };
        if holds | first.is_nan() { left } else { right }
    }

    fn finish(whole: Self::Partial, _: u64) -> i64 {
        whole.index
    }

    // Finding the extreme first, and then its place, takes half the instructions of a tree.
    fn join_run(run: RunShape, leaf: impl Fn(usize) -> [T; 2]) -> Self::Partial {
        let worst = <Self as Reduction<T>>::IDENTITY.value;
        let (mut values, mut value) = ([worst; LONGEST_RUN], worst);
        for turn in 0..run.len {
            let element = leaf(turn)[0].widen();
            values[turn] = if run.has(turn) { element } else { worst };
            value = if IS_MAX { value.greatest(values[turn]) } else { value.least(values[turn]) };
        }
        let mut place = LONGEST_RUN as u32;
        for turn in 0..run.len {
            if (values[turn] == value) | values[turn].is_nan() {
                place = place.min(run.place(turn));
            }
        }
        Found { value, index: (run.first | u64::from(place)) as i64 }
    }
}
