//! What stands at the foot of a reduction's tree.

use core::marker::PhantomData;

use super::Reduction;
use crate::elementwise::Function;

/// How the elements of up to `N` inputs that meet at one index become what a [`Reduction`] lifts.
pub trait Leaves<T, const N: usize> {
    /// How many arrays are read.
    const INPUTS: usize;
    /// What the launch passes on.
    type Scalars: Copy + 'static;
    /// The type that is reduced.
    type Leaf;

    /// The leaf of these elements.
    fn leaf(elements: [T; N], scalars: &Self::Scalars) -> [Self::Leaf; 2];
}

/// The elements themselves, of as many arrays as `R` reads.
pub struct Elements<R>(PhantomData<R>);

impl<T, R: Reduction<T>> Leaves<T, 2> for Elements<R> {
    const INPUTS: usize = R::INPUTS;
    type Scalars = ();
    type Leaf = T;

    fn leaf(elements: [T; 2], (): &()) -> [T; 2] {
        elements
    }
}

/// The values of a function, whose fields are its scalars.
pub struct Mapped<F>(PhantomData<F>);

impl<T, F: Function<T, N, F> + Copy + 'static, const N: usize> Leaves<T, N> for Mapped<F> {
    const INPUTS: usize = F::INPUTS;
    type Scalars = F;
    type Leaf = F::Output;

    fn leaf(elements: [T; N], function: &F) -> [F::Output; 2] {
        [F::apply(elements, function); 2]
    }
}
