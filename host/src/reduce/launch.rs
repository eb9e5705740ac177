//! Checks a reduction, and queues its launches.

use ferrokern_kernels::kernel::{Listed, Variant};
use ferrokern_kernels::operations::{ReduceOp, Section};
use ferrokern_kernels::reduce::{ReduceParams, ReduceSpec, SHORT_RUN, Schedule, Source};
use ferrokern_kernels::scalar::Dtype;

use super::plan::{Lines, plan};
use crate::array::Untyped;
use crate::array::layout::{Layout, broadcast_together, merge_axes, merge_axes_as_stored};
use crate::device::{Buffer, Grid};
use crate::error::require;
use crate::{Device, Error, Result};

/// The lines of an array, and the elements of each.
pub fn split(operation: &str, layout: &Layout, axis: Option<usize>) -> Result<[Layout; 2]> {
    let Some(axis) = axis else { return Ok([Layout::from_axes([]), *layout]) };
    let line = layout.axis(operation, axis)?;
    Ok([layout.splice(axis, []), Layout::from_axes([line])])
}

/// The type of the result for `inputs` arrays of `dtype`, if there is a kernel for them.
pub fn result_type(op: ReduceOp, inputs: usize, dtype: Dtype) -> Option<Dtype> {
    let mut specs = ReduceParams::variants().iter().map(|variant| variant.spec);
    let spec = specs.find(|spec| (spec.op, spec.inputs, spec.dtypes[0]) == (op, inputs, dtype));
    spec.map(|spec| spec.dtypes[1])
}

/// What messages call the reduction of this many arrays.
pub fn name(op: ReduceOp, inputs: usize) -> &'static str {
    if inputs == 1 { op.entry().method } else { "dot" }
}

/// Queues the reduction of one array, or of the products of two, which are broadcast together.
///
/// # Safety
/// The arrays must lie in live memory, and the output apart from the inputs and from itself. The
/// inputs must have one type.
pub unsafe fn reduce(
    op: ReduceOp,
    axis: Option<usize>,
    inputs: &[Untyped],
    out: Untyped,
) -> Result<()> {
    let (device, operation) = (out.device, name(op, inputs.len()));
    let (mut x, mut y) = (inputs[0], inputs[inputs.len() - 1]);
    device.check_same(operation, [x.device, y.device])?;
    if inputs.len() > 1 {
        let shape = broadcast_together(operation, x.shape(), y.shape())?;
        (x, y) = (x.broadcast(operation, &shape)?, y.broadcast(operation, &shape)?);
    }
    let ([x_lines, x_line], [y_lines, y_line]) =
        (split(operation, &x.layout, axis)?, split(operation, &y.layout, axis)?);
    let picks = matches!(op, ReduceOp::Min | ReduceOp::Max | ReduceOp::ArgMin | ReduceOp::ArgMax);
    require!(
        x_line.len() > 0 || !picks,
        operation,
        "there are no elements to choose from in shape {:?}",
        x.shape()
    );
    require!(
        out.shape() == x_lines.shape(),
        operation,
        "shape {:?} reduces to {:?}, but the output has shape {:?}",
        x.shape(),
        x_lines.shape(),
        out.shape()
    );
    if out.is_empty() {
        return Ok(());
    }
    let wanted = (op, inputs.len(), [x.dtype, out.dtype]);
    let variant =
        device.card().find(|spec: &ReduceSpec| (spec.op, spec.inputs, spec.dtypes) == wanted);
    let variant = variant.ok_or_else(|| Error::unsupported(operation, x.dtype))?;

    let (len, elements) = (x_line.len() as u64, merge_axes([&x_line, &y_line]));
    let is_long = elements.rank == 1 && len > SHORT_RUN as u64;
    let params = ReduceParams {
        source: if is_long { Source::Stride } else { Source::Axes },
        inputs: [x.address, y.address],
        output: out.address,
        line_count: out.layout.len() as u64,
        len,
        total_len: len,
        lines: merge_axes_as_stored(&x_lines, [&x_lines, &y_lines, &out.layout]),
        elements,
        is_partial: false,
        schedule: Schedule::default(),
        parts: 0,
    };
    // SAFETY: the caller's contract.
    unsafe { launch(device, variant, params) }
}

/// Fills in the schedule and the parts of a launch, and queues it with those that join its parts.
///
/// # Safety
/// `params` must describe live inputs, and an output that lies apart from them.
unsafe fn launch(
    device: &Device,
    variant: &Variant<ReduceParams>,
    params: ReduceParams,
) -> Result<()> {
    let (spec, count) = (&variant.spec, params.line_count);
    let [between, within] =
        [params.lines.strides[0][0], params.elements.strides[0][0]].map(i64::unsigned_abs);
    let is_join = params.source == Source::Partials;
    let run = if params.source == Source::Stride { spec.long_run.into() } else { SHORT_RUN as u64 };
    let lines = Lines {
        count,
        runs: params.len.div_ceil(run),
        element_bytes: if is_join { spec.partial_bytes } else { spec.dtypes[0].size() as u32 },
        partial_bytes: spec.partial_bytes,
        are_columns: is_join || (1..within).contains(&between),
    };
    let plan = plan(device.card(), lines);
    let grid = Grid {
        blocks: plan.blocks,
        threads: plan.schedule.threads,
        shared_bytes: plan.shared_bytes,
    };
    let planned = ReduceParams { schedule: plan.schedule, parts: plan.parts, ..params };
    if plan.parts == 1 {
        // SAFETY: the caller's contract.
        return unsafe { device.launch(variant, grid, &planned) };
    }

    let partials =
        Buffer::new(device, (plan.parts * count) as usize * spec.partial_bytes as usize)?;
    let address = partials.address();
    // SAFETY: the caller's contract, and the first launch fills the buffer that the others read.
    unsafe {
        device.launch(
            variant,
            grid,
            &ReduceParams { is_partial: true, output: address, ..planned },
        )?;
        let join = ReduceParams {
            source: Source::Partials,
            inputs: [address, 0],
            len: plan.parts,
            ..params
        };
        launch(device, variant, join)
    }
}
