//! Plans and queues an elementwise kernel.

use ferrokern_kernels::elementwise::{Input, MapOp, MapParams, MapSpec};
use ferrokern_kernels::index::Axes;
use ferrokern_kernels::scalar::{Dtype, Raw, VECTOR_BYTES};

use crate::array::Untyped;
use crate::array::layout::{Layout, merge_axes_as_stored};
use crate::device::Grid;
use crate::{Device, Result};

/// An [`Operand`](super::Operand) of any type.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    Array(Untyped<'a>),
    Scalar(Raw),
}

/// An elementwise operation as addresses and strides.
pub struct Map {
    pub spec: MapSpec,
    pub inputs: [Input; 2],
    pub coefficients: [Raw; 2],
    pub output: u64,
    /// The strides of the inputs and of the output, in the order in which the output lies in memory.
    pub axes: Axes<3>,
}

/// Queues a function of one input or two, which have the type of the output.
///
/// # Safety
/// As for [`Map::launch`].
pub unsafe fn map(op: MapOp, inputs: &[Source], out: Untyped) -> Result<()> {
    // SAFETY: the caller's contract.
    unsafe { Map::new(MapSpec { dtypes: [out.dtype; 2], op }, inputs, out)?.launch(out.device) }
}

impl Map {
    /// Checks the devices and the shapes of the operands.
    pub fn new(spec: MapSpec, sources: &[Source], out: Untyped) -> Result<Self> {
        let name = spec.op.name();
        let (mut inputs, mut layouts) = ([Input::default(); 2], [out.layout.repeating_one(); 2]);
        for (side, source) in sources.iter().enumerate() {
            match source {
                Source::Scalar(value) => inputs[side].value = *value,
                Source::Array(array) => {
                    out.device.check_same(name, [array.device])?;
                    inputs[side].address = array.address;
                    layouts[side] = array.layout.broadcast(name, out.shape())?;
                }
            }
        }
        Ok(Self::of_layouts(spec, inputs, layouts, (out.address, &out.layout)))
    }

    pub fn of_layouts(
        spec: MapSpec,
        inputs: [Input; 2],
        [a, b]: [Layout; 2],
        (output, layout): (u64, &Layout),
    ) -> Self {
        Self {
            spec,
            inputs,
            coefficients: [Raw::ZERO; 2],
            output,
            axes: merge_axes_as_stored(layout, [&a, &b, layout]),
        }
    }

    /// # Safety
    /// The arrays must lie in live memory. The output may be an input, but may overlap neither them
    /// nor itself in any other way.
    pub unsafe fn launch(&self, device: &Device) -> Result<()> {
        let Self { spec, inputs, coefficients, output, axes } = *self;
        let variant = device.card().variant(spec.op.name(), spec.dtypes[0], spec)?;
        let params = MapParams {
            output,
            inputs,
            coefficients,
            len: axes.count(),
            by_vectors: self.moves_by_vectors(),
            axes,
        };
        let blocks = params.len.div_ceil(u64::from(variant.threads) * spec.per_thread() as u64);
        // SAFETY: the caller's contract.
        unsafe { device.launch(variant, Grid::full(variant, blocks, 0), &params) }
    }

    pub fn moves_by_vectors(&self) -> bool {
        let ([input, output], axes) = (self.spec.dtypes, &self.axes);
        let arrays = [
            (self.inputs[0].address, input),
            (self.inputs[1].address, input),
            (self.output, output),
        ];
        let suits = |(array, (address, dtype)): (usize, (u64, Dtype))| {
            let lanes = (VECTOR_BYTES / dtype.size()) as i64;
            let is_aligned = address.is_multiple_of(VECTOR_BYTES as u64)
                && axes.iter().skip(1).all(|(_, strides)| strides[array] % lanes == 0);
            axes.strides[0][array] == 0 || (axes.strides[0][array] == 1 && is_aligned)
        };
        let rows_are_whole = axes.extents[0].get().is_multiple_of(self.spec.per_thread() as u64);
        (axes.rank == 1 || rows_are_whole) && arrays.into_iter().enumerate().all(suits)
    }
}
