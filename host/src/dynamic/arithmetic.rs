//! Elementwise operations, reductions and matrix products.

use arrayvec::ArrayVec;
use ferrokern_kernels::elementwise::MapOp;

use super::operation::{arrays, common_shape, common_type, exactly};
use super::output::Output;
use super::{BinaryOp, Dtype, DynArray, Input, Operation, ReduceOp, Shape, UnaryOp, Value};
use crate::array::Untyped;
use crate::elementwise::{self, Source};
use crate::error::require;
use crate::gemm::{self, Product};
use crate::{Error, Precision, Result, reduce};

impl Operation for UnaryOp {
    type Report = ();

    fn shape(&self, inputs: &[Input]) -> Result<Shape> {
        common_shape(MapOp::Unary(*self).name(), inputs)
    }

    fn run(&self, inputs: &[Input], out: &DynArray) -> Result<()> {
        map(MapOp::Unary(*self), 1, inputs, out)
    }
}

impl Operation for BinaryOp {
    type Report = ();

    fn shape(&self, inputs: &[Input]) -> Result<Shape> {
        common_shape(MapOp::Binary(*self).name(), inputs)
    }

    fn run(&self, inputs: &[Input], out: &DynArray) -> Result<()> {
        map(MapOp::Binary(*self), 2, inputs, out)
    }
}

/// Scalars take the type of the arrays, or else of the output.
fn map(op: MapOp, arity: usize, inputs: &[Input], out: &DynArray) -> Result<()> {
    let name = op.name();
    require!(inputs.len() == arity, name, "expected {arity} operands");
    let dtype = common_type(name, inputs, out.dtype())?;
    let mut sources = ArrayVec::<_, 2>::new();
    for input in inputs {
        sources.push(match input {
            Input::Array(array) => Source::Array(array.untyped()),
            Input::Scalar(value) => Source::Scalar(value.raw(name, dtype)?),
        });
    }
    let result = if op == MapOp::Unary(UnaryOp::Abs) { dtype.real() } else { dtype };
    // SAFETY: the inputs are live and of this type, and `write` vouches for the output.
    Output::elementwise(name, inputs, out)
        .write(result, |out| unsafe { elementwise::map(op, &sources, out) })
}

/// Copies an array or a scalar, broadcast and converted.
#[derive(Clone, Copy, Debug)]
pub struct Assign;

impl Operation for Assign {
    type Report = ();

    fn shape(&self, inputs: &[Input]) -> Result<Shape> {
        common_shape("copy", inputs)
    }

    fn run(&self, inputs: &[Input], out: &DynArray) -> Result<()> {
        // SAFETY: the input is live, and `write` vouches for the output.
        Output::elementwise("copy", inputs, out).write(out.dtype(), |out| unsafe {
            match inputs {
                [Input::Scalar(value)] => elementwise::fill(value.raw("fill", out.dtype)?, out),
                _ => elementwise::convert(exactly::<1>("copy", inputs)?[0].untyped(), out),
            }
        })
    }
}

/// Copies the real part of an array, or the imaginary one.
#[derive(Clone, Copy, Debug)]
pub struct Part {
    /// Whether it is the latter.
    pub is_imaginary: bool,
}

impl Operation for Part {
    type Report = ();

    fn shape(&self, inputs: &[Input]) -> Result<Shape> {
        Assign.shape(inputs)
    }

    fn run(&self, inputs: &[Input], out: &DynArray) -> Result<()> {
        let part = match exactly("copy", inputs)? {
            [z] if z.dtype().is_complex() => {
                z.parts()[usize::from(self.is_imaginary)].clone().into()
            }
            [x] if self.is_imaginary => {
                x.untyped().layout.broadcast("copy", out.shape())?;
                Input::Scalar(Value::Integer(0))
            }
            [x] => x.clone().into(),
        };
        Assign.run(&[part], out)
    }
}

/// See [`crate::Axpby`]. It holds a and b, and takes x and y.
#[derive(Clone, Copy, Debug)]
pub struct Axpby(pub [Value; 2]);

impl Operation for Axpby {
    type Report = ();

    fn shape(&self, inputs: &[Input]) -> Result<Shape> {
        common_shape(MapOp::Axpby.name(), inputs)
    }

    fn run(&self, inputs: &[Input], out: &DynArray) -> Result<()> {
        let name = MapOp::Axpby.name();
        let (arrays, dtype) = (exactly(name, inputs)?, common_type(name, inputs, out.dtype())?);
        let coefficients = [self.0[0].raw(name, dtype)?, self.0[1].raw(name, dtype)?];
        // SAFETY: the inputs are live and of this type, and `write` vouches for the output.
        Output::elementwise(name, inputs, out).write(dtype, |out| unsafe {
            elementwise::axpby(coefficients, arrays.map(DynArray::untyped), out)
        })
    }
}

/// See [`crate::Reduce`]. The sum of two arrays is their [dot product](crate::Dot), and their norm is that with the first
/// conjugated.
#[derive(Clone, Copy, Debug)]
pub struct Reduce {
    /// Which reduction.
    pub op: ReduceOp,
    /// The axis to reduce, or else all.
    pub axis: Option<usize>,
    /// Whether the result has the reduced axes, with length 1.
    pub keeps_axes: bool,
}

impl Reduce {
    fn is_reduced(&self, axis: usize) -> bool {
        self.axis.is_none_or(|reduced| reduced == axis)
    }
}

impl Operation for Reduce {
    type Report = ();

    fn shape(&self, inputs: &[Input]) -> Result<Shape> {
        let shape = common_shape(reduce::name(self.op, inputs.len()), inputs)?;
        Ok(reduced_shape(&shape, |axis| self.is_reduced(axis), self.keeps_axes))
    }

    fn run(&self, inputs: &[Input], out: &DynArray) -> Result<()> {
        let name = reduce::name(self.op, inputs.len());
        let terms: ArrayVec<_, 2> = arrays(inputs).take(2).map(DynArray::untyped).collect();
        require!(terms.len() == inputs.len().max(1), name, "expected one array or two");
        let dtype = common_type(name, inputs, out.dtype())?;
        let is_inner = self.op == ReduceOp::Norm && terms.len() == 2;
        let op = if is_inner { reduce::inner_product(dtype) } else { self.op };
        let result = reduce::result_type(op, terms.len(), dtype)
            .ok_or_else(|| Error::unsupported(name, dtype))?;
        let squeezed = self.keeps_axes.then(|| out.squeezed(|axis| self.is_reduced(axis)));
        // SAFETY: the inputs are live and of one type, and `write` vouches for the output.
        Output::new(name, inputs, squeezed.as_ref().unwrap_or(out))
            .write(result, |out| unsafe { reduce::reduce(op, self.axis, &terms, out) })
    }
}

/// A [`Reduce`] of one array over several axes at once, whose elements meet in row-major order.
#[derive(Clone, Debug)]
pub struct ReduceAxes {
    /// Which reduction.
    pub op: ReduceOp,
    /// The axes to reduce.
    pub axes: Vec<usize>,
    /// Whether the result has them, with length 1.
    pub keeps_axes: bool,
}

impl Operation for ReduceAxes {
    type Report = ();

    fn shape(&self, inputs: &[Input]) -> Result<Shape> {
        let [x] = exactly(reduce::name(self.op, 1), inputs)?;
        Ok(reduced_shape(x.shape(), |axis| self.axes.contains(&axis), self.keeps_axes))
    }

    fn run(&self, inputs: &[Input], out: &DynArray) -> Result<()> {
        let [x] = exactly(reduce::name(self.op, 1), inputs)?;
        let lines = x.merged(&self.axes)?;
        let reduce = Reduce { op: self.op, axis: Some(lines.shape().len() - 1), keeps_axes: false };
        reduce.run(
            &[lines.into()],
            &out.squeezed(|axis| self.keeps_axes && self.axes.contains(&axis)),
        )
    }
}

fn reduced_shape(shape: &[usize], is_reduced: impl Fn(usize) -> bool, keeps_axes: bool) -> Shape {
    let extent =
        |(axis, &extent)| if is_reduced(axis) { keeps_axes.then_some(1) } else { Some(extent) };
    shape.iter().enumerate().filter_map(extent).collect()
}

/// See [`crate::Gemm`]. It takes A and B.
#[derive(Clone, Copy, Debug)]
pub struct Gemm {
    /// α and β.
    pub scales: [Value; 2],
    /// Whether A and B are conjugated.
    pub conjugates: [bool; 2],
    /// How a product of `f32` is computed.
    pub precision: Precision,
}

impl Gemm {
    const NAME: &str = "gemm";

    /// With this α and β, and no conjugation.
    pub fn new(scales: [Value; 2]) -> Self {
        Self { scales, conjugates: [false; 2], precision: Precision::Plain }
    }

    /// See [`crate::Gemm::explain`].
    pub fn explain(&self, inputs: &[Input], out: &DynArray) -> Result<String> {
        let [_, dtype] = Self::types(inputs, out.dtype())?;
        self.precision
            .explain(self.describe(inputs, Untyped { dtype, ..out.untyped() })?, out.device())
    }

    /// The type of the sums, and that of the C which a kernel writes for an output of `held`.
    fn types(inputs: &[Input], held: Dtype) -> Result<[Dtype; 2]> {
        let [a, b] = exactly(Self::NAME, inputs)?.map(|array| array.dtype());
        let [sum, narrow] = gemm::product_types(a, b)
            .ok_or_else(|| Error::unsupported(Self::NAME, format_args!("{a} with {b}")))?;
        Ok([sum, if held == narrow { narrow } else { sum }])
    }

    fn describe(&self, inputs: &[Input], c: Untyped) -> Result<Option<Product>> {
        let ([a, b], [sum, _]) = (exactly(Self::NAME, inputs)?, Self::types(inputs, c.dtype)?);
        let scales = [self.scales[0].raw(Self::NAME, sum)?, self.scales[1].raw(Self::NAME, sum)?];
        let product = gemm::describe(sum, scales, [a.untyped(), b.untyped(), c])?;
        Ok(product.map(|product| product.conjugating(self.conjugates)))
    }
}

impl Operation for Gemm {
    type Report = ();

    fn shape(&self, inputs: &[Input]) -> Result<Shape> {
        let [a, b] = exactly(Self::NAME, inputs)?;
        Ok(gemm::product_shape(a.shape(), b.shape())?.0)
    }

    fn run(&self, inputs: &[Input], out: &DynArray) -> Result<()> {
        let [_, dtype] = Self::types(inputs, out.dtype())?;
        Output::new(Self::NAME, inputs, out).read_if(!self.scales[1].is_zero()).write(dtype, |c| {
            // SAFETY: A and B are live, and `write` vouches for C.
            self.describe(inputs, c)?
                .map_or(Ok(()), |product| unsafe { self.precision.launch(product, c.device) })
        })
    }
}
