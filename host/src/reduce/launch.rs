//! Checks a reduction, and queues its launches.

use std::array;

use ferrokern_kernels::index::Axes;
use ferrokern_kernels::kernel::{Listed, Variant};
use ferrokern_kernels::operations::{ReduceOp, Section};
use ferrokern_kernels::reduce::{
    ReduceBoxesParams, ReduceParams, ReduceSpec, SHORT_RUN, Schedule, Source,
};
use ferrokern_kernels::scalar::{Dtype, VECTOR_BYTES};

use super::boxes::{self, BoxPlan};
use super::plan::{Lines, plan};
use crate::array::layout::{Layout, merge_axes, merge_axes_as_stored};
use crate::array::{Untyped, common_shape};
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

/// The reduction of two arrays that conjugates the first.
pub fn inner_product(dtype: Dtype) -> ReduceOp {
    if dtype.is_complex() { ReduceOp::Norm } else { ReduceOp::Sum }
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
    let (device, operation, x) = (out.device, name(op, inputs.len()), inputs[0]);
    let Some(params) = describe((op, operation), axis, inputs, (), out)? else { return Ok(()) };
    let wanted = (op, inputs.len(), [x.dtype, out.dtype]);
    let fits = |spec: &ReduceSpec| ((spec.op, spec.inputs, spec.dtypes) == wanted).then_some(0);
    let kernels = device.card().search(|card| {
        let direct = card.least_candidate::<ReduceParams, _>(fits);
        let by_boxes = || {
            let variant = card.least_candidate::<ReduceBoxesParams, _>(fits)?;
            let plan = boxes::plan(&variant.spec, &params)?;
            // Only a kernel with the same arithmetic can join the parts of another.
            let joining = ReduceParams::variants().iter().find(|own| own.spec == variant.spec)?;
            Some((joining, Some((variant, plan))))
        };
        let tries_boxes = direct.is_none() || boxes::pay(&params, x.dtype.size());
        tries_boxes.then(by_boxes).flatten().or(direct.map(|direct| (direct, None)))
    });
    let (direct, by_boxes) = kernels.ok_or_else(|| Error::unsupported(operation, x.dtype))?;

    // SAFETY: the caller's contract.
    unsafe {
        match by_boxes {
            Some((variant, plan)) => launch_boxes(device, (variant, direct), plan, params),
            None => launch_direct(device, direct, params),
        }
    }
}

/// Checks the operands, of which there are at most `N`. Unless the output is empty, it gives their part of the parameters.
pub fn describe<const N: usize, const ARRAYS: usize, S>(
    (op, operation): (ReduceOp, &str),
    axis: Option<usize>,
    inputs: &[Untyped],
    scalars: S,
    out: Untyped,
) -> Result<Option<ReduceParams<N, ARRAYS, S>>> {
    out.device.check_same(operation, inputs.iter().map(|input| input.device))?;
    let shape = common_shape(operation, inputs)?;
    let mut parts = [split(operation, &inputs[0].layout.broadcast(operation, &shape)?, axis)?; N];
    for (part, input) in parts.iter_mut().zip(inputs).skip(1) {
        *part = split(operation, &input.layout.broadcast(operation, &shape)?, axis)?;
    }
    let [lines, line] = &parts[0];
    let picks = matches!(op, ReduceOp::Min | ReduceOp::Max | ReduceOp::ArgMin | ReduceOp::ArgMax);
    require!(
        line.len() > 0 || !picks,
        operation,
        "there are no elements to choose from in shape {shape:?}"
    );
    require!(
        out.shape() == lines.shape(),
        operation,
        "shape {shape:?} reduces to {:?}, but the output has shape {:?}",
        lines.shape(),
        out.shape()
    );
    let all_lines =
        array::from_fn(|array| parts.get(array).map_or(&out.layout, |[lines, _]| lines));
    Ok((!out.is_empty()).then(|| ReduceParams {
        source: Source::Axes,
        inputs: array::from_fn(|side| inputs.get(side).unwrap_or(&inputs[0]).address),
        output: out.address,
        line_count: out.layout.len() as u64,
        len: line.len() as u64,
        total_len: line.len() as u64,
        row_len: 0,
        lines: merge_axes_as_stored(lines, all_lines),
        elements: merge_axes(parts.each_ref().map(|[_, line]| line)),
        is_partial: false,
        is_flat: false,
        schedule: Schedule::default(),
        parts: 0,
        scalars,
    }))
}

/// Queues a reduction that loads straight into registers.
///
/// # Safety
/// As for [`launch`].
pub unsafe fn launch_direct<const N: usize, const ARRAYS: usize, S: Copy + 'static>(
    device: &Device,
    variant: &Variant<ReduceParams<N, ARRAYS, S>>,
    params: ReduceParams<N, ARRAYS, S>,
) -> Result<()> {
    let elements = &params.elements;
    let is_long = elements.extents[0].get() >= variant.spec.long_run.into()
        || (elements.rank == 1 && params.len > SHORT_RUN as u64);
    let [along, across] = [0, 1].map(|axis| elements.strides[axis][0].unsigned_abs());
    let params =
        ReduceParams { source: if is_long { Source::Stride } else { Source::Axes }, ..params };
    // SAFETY: the caller's contract.
    unsafe {
        if is_long && params.line_count == 1 && (1..along).contains(&across) {
            launch_by_rows(device, variant, params)
        } else {
            launch(device, variant, params)
        }
    }
}

/// # Safety
/// As for [`launch`], and the plan must be for `whole`.
unsafe fn launch_boxes(
    device: &Device,
    (variant, joining): (&Variant<ReduceBoxesParams>, &Variant<ReduceParams>),
    BoxPlan { params, parts, blocks, shared_bytes }: BoxPlan,
    whole: ReduceParams,
) -> Result<()> {
    let grid = Grid::full(variant, blocks, shared_bytes);
    // SAFETY: the caller's contract, and the partial results are as many as the boxes write.
    unsafe {
        match parts {
            1 => device.launch(variant, grid, &params),
            _ => in_parts(device, joining, whole, parts, |output| {
                device.launch(variant, grid, &ReduceBoxesParams { output, ..params })
            }),
        }
    }
}

/// Reduces all of an array whose rows lie closer than the elements of one, as a transposed matrix's do.
///
/// # Safety
/// As for [`launch`], with one line of long runs.
unsafe fn launch_by_rows<const N: usize, const ARRAYS: usize, S: Copy + 'static>(
    device: &Device,
    variant: &Variant<ReduceParams<N, ARRAYS, S>>,
    whole: ReduceParams<N, ARRAYS, S>,
) -> Result<()> {
    let (spec, row_len) = (&variant.spec, whole.elements.extents[0].get());
    let (count, run) = (whole.len / row_len, u64::from(spec.long_run));
    let lines = Lines {
        count,
        runs: row_len.div_ceil(run),
        element_bytes: spec.dtypes[0].size() as u32,
        partial_bytes: spec.partial_bytes,
        are_columns: true,
        // Longer parts would start at different places in neighbouring rows.
        most_along: row_len.trailing_zeros().saturating_sub(run.ilog2()),
    };
    let plan = plan(device.card(), lines);
    let rows = ReduceParams {
        schedule: plan.schedule,
        parts: plan.parts,
        line_count: count,
        lines: Axes::new([(count, [0; ARRAYS])]),
        row_len,
        ..whole
    };
    let parts = whole.len.div_ceil(run << plan.schedule.along);
    // SAFETY: the caller's contract, and each part starts in one row.
    unsafe {
        in_parts(device, variant, whole, parts, |output| {
            device.launch(variant, plan.grid(), &ReduceParams { output, ..rows })
        })
    }
}

/// Fills in the schedule and the parts of a launch, and queues it with those that join its parts.
///
/// # Safety
/// `params` must describe live inputs, and an output that lies apart from them.
unsafe fn launch<const N: usize, const ARRAYS: usize, S: Copy + 'static>(
    device: &Device,
    variant: &Variant<ReduceParams<N, ARRAYS, S>>,
    params: ReduceParams<N, ARRAYS, S>,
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
        most_along: u32::MAX,
    };
    let plan = plan(device.card(), lines);
    let is_in_vectors = |side: usize| {
        params.elements.strides[0][side] == 1
            && params.inputs[side].is_multiple_of(VECTOR_BYTES as u64)
    };
    let is_flat = params.source == Source::Stride
        && count == 1
        && params.elements.rank == 1
        && (0..spec.inputs).all(is_in_vectors);
    let planned = ReduceParams { is_flat, schedule: plan.schedule, parts: plan.parts, ..params };
    // SAFETY: the caller's contract, and the partial results are as many as the plan writes.
    unsafe {
        match plan.parts {
            1 => device.launch(variant, plan.grid(), &planned),
            parts => in_parts(device, variant, params, parts, |output| {
                let partial = ReduceParams { is_partial: true, output, ..planned };
                device.launch(variant, plan.grid(), &partial)
            }),
        }
    }
}

/// Has `write` queue this many partial results for each line, at an address, and joins them.
///
/// # Safety
/// As for [`launch`], and `write` must write them all.
unsafe fn in_parts<const N: usize, const ARRAYS: usize, S: Copy + 'static>(
    device: &Device,
    variant: &Variant<ReduceParams<N, ARRAYS, S>>,
    whole: ReduceParams<N, ARRAYS, S>,
    parts: u64,
    write: impl FnOnce(u64) -> Result<()>,
) -> Result<()> {
    let bytes = (parts * whole.line_count) as usize * variant.spec.partial_bytes as usize;
    let partials = Buffer::new(device, bytes)?;
    write(partials.address())?;
    let inputs = [partials.address(); N];
    // SAFETY: the caller's contract.
    unsafe {
        launch(
            device,
            variant,
            ReduceParams { source: Source::Partials, inputs, len: parts, ..whole },
        )
    }
}
