//! The 2-norm, which overflows or underflows only if its result does.

use super::reductions::{Reduction, Summand};
use crate::arch::sqrt;
use crate::cast::Cast;
use crate::complex::Complex;
use crate::index::array_of;
use crate::operations::ReduceOp;
use crate::scalar::{Real, Widen, power_of_two};

/// The norm of a type whose squares are all well within the range of `f64`.
pub struct Norm;

impl<T: Summand> Reduction<T> for Norm {
    const OP: ReduceOp = ReduceOp::Norm;
    const WIDENS_TO_F64: bool = T::DTYPE.is_float();
    type Partial = f64;
    type Output = T::Measure;
    const IDENTITY: f64 = 0.0;

    fn lift([element, _]: [T; 2], _: u64) -> f64 {
        let wide: f64 = element.cast();
        wide * wide
    }

    fn join(left: f64, right: f64) -> f64 {
        left + right
    }

    fn finish(squares: f64, _: u64) -> T::Measure {
        sqrt(squares).cast()
    }
}

/// The norm in a float's own arithmetic, by Blue's method: small, medium and large elements have a sum
/// each, in which their squares are scaled into range.
pub struct ScaledNorm;

/// Where the medium elements begin and end, and the scales of the small and the large.
///
/// They are LAPACK's, but for the end in `f32`: its 2⁵² would let 2²⁴ medium squares overflow.
fn limits<W: Real>() -> [W; 4] {
    let exponents = if size_of::<W>() == 4 { [-63, 31, 75, -76] } else { [-511, 486, 537, -538] };
    array_of(|index| W::nearest(power_of_two(exponents[index])))
}

impl<W: Real, T: Widen<Sum = W>> Reduction<T> for ScaledNorm {
    const OP: ReduceOp = ReduceOp::Norm;
    type Partial = [W; 3];
    type Output = T;
    const IDENTITY: [W; 3] = [W::ZERO; 3];

    fn lift([element, _]: [T; 2], _: u64) -> [W; 3] {
        let ([least, greatest, up, down], element) = (limits::<W>(), element.widen());
        let (is_small, is_large) = (element.absolute() < least, element.absolute() > greatest);
        let scaled = element.times(if is_small {
            up
        } else if is_large {
            down
        } else {
            W::ONE
        });
        let belongs = [is_small, !is_small & !is_large, is_large];
        array_of(|class| if belongs[class] { scaled.times(scaled) } else { W::ZERO })
    }

    fn join(left: [W; 3], right: [W; 3]) -> [W; 3] {
        array_of(|class| left[class].plus(right[class]))
    }

    fn finish([small, medium, large]: [W; 3], _: u64) -> T {
        let [.., up, down] = limits::<W>();
        let (squares, unscale) = if large > W::ZERO {
            (large.plus(medium.times(down).times(down)), W::ONE / down)
        } else if medium != W::ZERO {
            (medium.plus(small / up / up), W::ONE)
        } else {
            (small, W::ONE / up)
        };
        T::narrow(squares.sqrt().times(unscale))
    }
}

/// The same for complex numbers, whose two parts count as elements.
pub struct ComplexNorm;

impl<R: Real + Widen<Sum = R>> Reduction<Complex<R>> for ComplexNorm {
    const OP: ReduceOp = ReduceOp::Norm;
    type Partial = [R; 3];
    type Output = R;
    const IDENTITY: [R; 3] = [R::ZERO; 3];

    fn lift([z, _]: [Complex<R>; 2], index: u64) -> [R; 3] {
        Self::join(ScaledNorm::lift([z.re; 2], index), ScaledNorm::lift([z.im; 2], index))
    }

    fn join(left: [R; 3], right: [R; 3]) -> [R; 3] {
        <ScaledNorm as Reduction<R>>::join(left, right)
    }

    fn finish(sums: [R; 3], len: u64) -> R {
        <ScaledNorm as Reduction<R>>::finish(sums, len)
    }
}
