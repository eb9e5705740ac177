//! A user's functions of elements, with the library's broadcasting and strides.

use ferrokern_device::{MapFunction, ReduceFunction};

use super::Module;
use crate::array::layout::Layout;
use crate::array::{Untyped, common_shape};
use crate::elementwise::{Map, Source};
use crate::reduce::{describe, launch_direct, split};
use crate::{Array, Element, Result, View, ViewMut};

impl Module {
    /// A `map` of [`fuse!`](ferrokern_device::fuse), with its scalars.
    pub fn map<F>(&self, function: F) -> FusedMap<'_, F> {
        FusedMap { module: self, function }
    }

    /// A reduction of [`fuse!`](ferrokern_device::fuse), with its scalars.
    pub fn reduce<F>(&self, function: F) -> FusedReduce<'_, F> {
        FusedReduce { module: self, function, axis: None }
    }
}

/// Your own function of each element, in one pass over memory. [`Module::map`] makes one.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct FusedMap<'a, F> {
    module: &'a Module,
    function: F,
}

impl<F> FusedMap<'_, F> {
    /// Writes the function of the inputs, which are broadcast to the output's shape.
    pub fn run<const N: usize>(
        &self,
        inputs: [View<'_, F::Input>; N],
        out: ViewMut<'_, F::Output>,
    ) -> Result<()>
    where
        F: MapFunction<N, Input: Element, Output: Element>,
    {
        self.launch(inputs.each_ref().map(View::untyped), &out)
    }

    /// Replaces the first input by the function of it and the `others`.
    pub fn run_in_place<T: Element, const N: usize, const OTHERS: usize>(
        &self,
        first: ViewMut<'_, T>,
        others: [View<'_, T>; OTHERS],
    ) -> Result<()>
    where
        F: MapFunction<N, Input = T, Output = T>,
    {
        const { assert!(OTHERS + 1 == N, "the function takes another number of inputs") };
        let input =
            |side: usize| if side == 0 { first.untyped() } else { others[side - 1].untyped() };
        self.launch(std::array::from_fn(input), &first)
    }

    /// The function of the inputs in a new array, with all broadcast together.
    pub fn compute<const N: usize>(
        &self,
        inputs: [View<'_, F::Input>; N],
    ) -> Result<Array<F::Output>>
    where
        F: MapFunction<N, Input: Element, Output: Element>,
    {
        let shape = common_shape(F::NAME, &inputs.each_ref().map(View::untyped))?;
        Array::written_by(inputs[0].device(), F::NAME, &shape, |out| self.run(inputs, out))
    }

    fn launch<const N: usize>(
        &self,
        inputs: [Untyped; N],
        out: &ViewMut<'_, F::Output>,
    ) -> Result<()>
    where
        F: MapFunction<N, Output: Element>,
    {
        let (variant, sources) = (self.module.variant::<F>()?, inputs.map(Source::Array));
        let map = Map::with_scalars(variant.spec, &sources, self.function, out.untyped())?;
        // SAFETY: all are live views of the function's types, and `out` is borrowed exclusively or is the first.
        unsafe { map.launch_variant(out.device(), &variant) }
    }
}

/// A reduction of your own function of each element, in one pass over memory. [`Module::reduce`] makes one.
///
/// The inputs are broadcast together. The result stays on the device, and has the bits that a [`Reduce`](crate::Reduce)
/// of the function's values would have, unless it is a norm.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct FusedReduce<'a, F> {
    module: &'a Module,
    function: F,
    axis: Option<usize>,
}

impl<F> FusedReduce<'_, F> {
    /// Reduces along this axis of the broadcast shape alone, instead of over all elements.
    pub fn axis(self, axis: usize) -> Self {
        Self { axis: Some(axis), ..self }
    }

    /// Reduces into `out`, which has the shape of the inputs without the reduced axes.
    pub fn run<const N: usize>(
        &self,
        inputs: [View<'_, F::Input>; N],
        out: ViewMut<'_, F::Output>,
    ) -> Result<()>
    where
        F: ReduceFunction<N, Input: Element, Output: Element>,
    {
        let (variant, inputs) = (self.module.variant::<F>()?, inputs.each_ref().map(View::untyped));
        let operation = (variant.spec.op, F::NAME);
        match describe(operation, self.axis, &inputs, self.function, out.untyped())? {
            // SAFETY: all are live views of the function's types, and `out` is borrowed exclusively.
            Some(params) => unsafe { launch_direct(out.device(), &variant, params) },
            None => Ok(()),
        }
    }

    /// Reduces into a new array, without waiting for it.
    pub fn compute<const N: usize>(
        &self,
        inputs: [View<'_, F::Input>; N],
    ) -> Result<Array<F::Output>>
    where
        F: ReduceFunction<N, Input: Element, Output: Element>,
    {
        let shape = common_shape(F::NAME, &inputs.each_ref().map(View::untyped))?;
        let [lines, _] = split(F::NAME, &Layout::row_major(F::NAME, &shape)?, self.axis)?;
        Array::written_by(inputs[0].device(), F::NAME, lines.shape(), |out| self.run(inputs, out))
    }
}
