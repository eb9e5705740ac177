//! Reductions, elementwise operations and products. The inputs of each must have one type.

use ferrokern::{
    Axpby, Binary, Device, Dot, Element, Gemm, Multiply, Number, Reduce, Result, Stores, Unary,
    bf16, f16,
};

use crate::output::Output;
use crate::{Dtype, FromValue, Tensor, Value};

/// The reductions of one array.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "named after the operations")]
pub enum Reduction {
    Sum,
    Product,
    Min,
    Max,
    ArgMin,
    ArgMax,
    Mean,
    Norm,
}

/// See [`Reduce`].
pub fn reduce(
    device: &Device,
    reduction: Reduction,
    axis: Option<usize>,
    x: &Tensor,
    out: &Tensor,
) -> Result<()> {
    const NAME: &str = "reduce";
    let output = Output::new(NAME, device, [x], out);
    with_type!(NAME, x.dtype(), T: Number => {
        let x = x.view::<T>(NAME, device)?;
        macro_rules! run {
            ($reduce:expr) => {
                output.write(|out| axis.map_or($reduce, |axis| $reduce.axis(axis)).run(x, out))
            };
        }
        match reduction {
            Reduction::Sum => run!(Reduce::sum()),
            Reduction::Product => run!(Reduce::product()),
            Reduction::Min => run!(Reduce::min()),
            Reduction::Max => run!(Reduce::max()),
            Reduction::ArgMin => run!(Reduce::argmin()),
            Reduction::ArgMax => run!(Reduce::argmax()),
            Reduction::Mean => run!(Reduce::mean()),
            Reduction::Norm => run!(Reduce::norm()),
        }
    })
}

/// See [`Dot`].
pub fn dot(device: &Device, axis: Option<usize>, [x, y]: [&Tensor; 2], out: &Tensor) -> Result<()> {
    const NAME: &str = "dot";
    let (output, dot) = (
        Output::new(NAME, device, [x, y], out),
        axis.map_or(Dot::new(), |axis| Dot::new().axis(axis)),
    );
    with_type!(NAME, x.dtype(), T: Number => output.write(|out| dot.run::<T>(x.view(NAME, device)?, y.view(NAME, device)?, out)))
}

/// One side of a [`binary`] operation.
#[derive(Clone, Debug)]
pub enum Operand {
    /// An array.
    Array(Tensor),
    /// The same value everywhere.
    Scalar(Value),
}

impl Operand {
    /// The array, unless it is a scalar.
    pub fn array(&self) -> Option<&Tensor> {
        if let Self::Array(tensor) = self { Some(tensor) } else { None }
    }

    fn typed<'a, T: FromValue>(
        &self,
        operation: &str,
        device: &'a Device,
    ) -> Result<ferrokern::Operand<'a, T>> {
        match self {
            Self::Array(tensor) => tensor.view(operation, device).map(Into::into),
            Self::Scalar(value) => value.to::<T>(operation).map(Into::into),
        }
    }
}

const MAP: &str = "elementwise";

/// See [`Binary`]. Two scalars take the type of the output.
pub fn binary(device: &Device, binary: Binary, [a, b]: [&Operand; 2], out: &Tensor) -> Result<()> {
    let output =
        Output::elementwise(MAP, device, [a, b].into_iter().filter_map(Operand::array), out);
    with_type!(MAP, a.array().or(b.array()).unwrap_or(out).dtype(), T: Number => {
        output.write::<T, _>(|out| binary.run(a.typed(MAP, device)?, b.typed(MAP, device)?, out))
    })
}

/// See [`Unary`].
pub fn unary(device: &Device, unary: Unary, x: &Tensor, out: &Tensor) -> Result<()> {
    let output = Output::elementwise(MAP, device, [x], out);
    with_type!(MAP, x.dtype(), T: Number => output.write::<T, _>(|out| unary.run(x.view(MAP, device)?, out)))
}

/// See [`Axpby`].
pub fn axpby(
    device: &Device,
    [a, b]: [Value; 2],
    [x, y]: [&Tensor; 2],
    out: &Tensor,
) -> Result<()> {
    let output = Output::elementwise(MAP, device, [x, y], out);
    with_type!(MAP, x.dtype(), T: Number => {
        let axpby = Axpby::<T>::new(a.to(MAP)?, b.to(MAP)?);
        output.write(|out| axpby.run(x.view(MAP, device)?, y.view(MAP, device)?, out))
    })
}

/// Sets every element of `out`.
pub fn fill(device: &Device, value: Value, out: &Tensor) -> Result<()> {
    const NAME: &str = "fill";
    let output = Output::new(NAME, device, [], out);
    if out.dtype().size() == 1 {
        return with_type!(NAME, out.dtype(), T: Byte => output.write::<T, _>(|mut out| out.fill(value.to(NAME)?)));
    }
    with_type!(NAME, out.dtype(), T: Number => output.write::<T, _>(|mut out| out.fill(value.to(NAME)?)))
}

const GEMM: &str = "gemm";

/// See [`Gemm`]. `i8` and `u8` may be mixed.
pub fn gemm(
    device: &Device,
    scales @ [_, beta]: [Value; 2],
    inputs @ [a, b]: [&Tensor; 2],
    c: &Tensor,
) -> Result<()> {
    let output = Output::new(GEMM, device, inputs, c).read_if(!beta.is_zero());
    match (a.dtype(), c.dtype()) {
        (Dtype::F16, Dtype::F16) => multiply::<f16, f16, f16>(scales, inputs, output),
        (Dtype::F16, _) => multiply::<f16, f16, f32>(scales, inputs, output),
        (Dtype::Bf16, Dtype::Bf16) => multiply::<bf16, bf16, bf16>(scales, inputs, output),
        (Dtype::Bf16, _) => multiply::<bf16, bf16, f32>(scales, inputs, output),
        (Dtype::I8 | Dtype::U8, _) => with_type!(GEMM, a.dtype(), A: Byte => {
            with_type!(GEMM, b.dtype(), B: Byte => multiply::<A, B, i32>(scales, inputs, output))
        }),
        (dtype, _) => {
            with_type!(GEMM, dtype, T: [F64 f64, F32 f32, I64 i64, I32 i32] => multiply::<T, T, T>(scales, inputs, output))
        }
    }
}

fn multiply<A, B, C>([alpha, beta]: [Value; 2], [a, b]: [&Tensor; 2], output: Output) -> Result<()>
where
    A: Multiply<B, Sum: Number + FromValue>,
    B: Element,
    C: Stores<A>,
{
    let (gemm, device) = (Gemm::new().alpha(alpha.to(GEMM)?).beta(beta.to(GEMM)?), output.device);
    output.write::<C, _>(|c| gemm.run::<A, B, C>(a.view(GEMM, device)?, b.view(GEMM, device)?, c))
}
