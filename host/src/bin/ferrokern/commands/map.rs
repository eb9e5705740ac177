//! `ferrokern map`.

use std::ops::Range;
use std::path::PathBuf;

use clap::builder::TypedValueParser;
use ferrokern::Device;
use ferrokern::dynamic::{
    self, Assign, Axpby, BinaryOp, DynArray, Input, NumpyType, Operation, Rule, Section, UnaryOp,
    Value,
};

use super::{Precision, carried, one_of, require_fit, types_of, upload};
use crate::npy::{self, Npy};
use crate::{Failure, Result};

#[derive(clap::Args)]
pub struct Map {
    #[arg(value_parser = functions())]
    operation: Function,
    #[arg(value_name = "A.npy")]
    a: PathBuf,
    /// For add to fill: an array that broadcasts with A, or a number
    #[arg(value_name = "B.npy|NUMBER", allow_hyphen_values = true)]
    b: Option<PathBuf>,
    /// For axpby: the factor of A [default: 1]
    #[arg(long, value_name = "V", allow_hyphen_values = true)]
    alpha: Option<Value>,
    /// For axpby: the factor of B [default: 1]
    #[arg(long, value_name = "V", allow_hyphen_values = true)]
    beta: Option<Value>,
    /// For cast: NumPy's name of the type
    #[arg(long, value_name = "TYPE", required_if_eq("operation", "cast"))]
    to: Option<NumpyType>,
    #[command(flatten)]
    precision: Precision,
    /// Where the result goes
    #[arg(short, long, value_name = "OUT.npy")]
    output: PathBuf,
}

#[derive(Clone, Copy, PartialEq)]
enum Function {
    Binary(BinaryOp),
    FloorDiv,
    Axpby,
    Fill,
    Unary(UnaryOp),
    Part { is_imaginary: bool },
    Copy,
    Cast,
}

fn functions() -> impl TypedValueParser<Value = Function> {
    use Function::*;
    let of_two = BinaryOp::ALL.iter().map(|&op| (op.entry().name, Binary(op)));
    let of_two = of_two.chain([("floor-div", FloorDiv), ("axpby", Axpby), ("fill", Fill)]);
    let of_one = UnaryOp::ALL.iter().map(|&op| (op.entry().name, Unary(op)));
    let of_one = of_one
        .chain([("real", Part { is_imaginary: false }), ("imag", Part { is_imaginary: true })]);
    let of_one = of_one.chain([("copy", Copy), ("cast", Cast)]);
    one_of(of_two.chain(of_one).map(|(name, function)| (name.into(), function)))
}

impl Map {
    pub fn run(&self, device: &Device) -> Result<()> {
        self.check_usage()?;
        let a = self.precision.open(&self.a)?;
        let number: Option<Value> = self.b.as_ref().and_then(|b| b.to_str()?.parse().ok());
        let b = self.b.as_ref().filter(|_| number.is_none());
        let b = b.map(|path| self.precision.open(path)).transpose()?;
        let streams = |of: &Npy| of.shape == a.shape && of.streams_to(&self.output);
        if !(streams(&a) && b.iter().all(streams)) {
            let (result, dtype) = self.compute(device, &a, b, number)?;
            return npy::save(&self.output, &result, dtype);
        }
        // With nothing to broadcast, not even the device needs more than a piece.
        let compute = |range: Range<usize>| {
            let b = b.as_ref().map(|b| b.part(range.clone())).transpose()?;
            self.compute(device, &a.part(range)?, b, number)
        };
        let (_, dtype) = compute(0..0)?;
        let pieces = npy::pieces(a.len()).map(|range| Ok(compute(range)?.0.download()?));
        npy::stage_pieces(&self.output, (dtype, &a.shape), pieces)?.commit()
    }

    /// The result, and NumPy's type of it.
    fn compute(
        &self,
        device: &Device,
        a: &Npy,
        b: Option<Npy>,
        number: Option<Value>,
    ) -> Result<(DynArray, NumpyType)> {
        let rule = match self.operation {
            Function::Unary(op) => Rule::Unary(op),
            Function::Binary(op) => Rule::Binary(op),
            Function::Part { .. } => Rule::Part,
            Function::FloorDiv => Rule::FloorDivide,
            Function::Axpby | Function::Copy => Rule::Common,
            Function::Cast => Rule::Cast(self.to.unwrap_or(a.dtype())),
            Function::Fill => return Self::fill(device, a, b, number),
        };
        let numbers: Vec<_> = [number, self.alpha, self.beta].into_iter().flatten().collect();
        let arrays = || [a].into_iter().chain(&b);
        let types = types_of(rule, arrays(), &numbers)?;
        let mut inputs = upload(device, arrays(), &types)?;
        let carried = |number: Option<Value>| carried(number.unwrap_or(Value::Integer(1)), &types);
        if number.is_some() {
            let scalar = [Input::Scalar(carried(number))];
            inputs.push(Assign.compute(device, &scalar, types.written)?.0.into());
        }

        let written = types.written;
        let (result, ()) = match self.operation {
            Function::Unary(op) => op.compute(device, &inputs, written),
            Function::Binary(op) => op.compute(device, &inputs, written),
            Function::Part { is_imaginary } => {
                dynamic::Part { is_imaginary }.compute(device, &inputs, written)
            }
            Function::FloorDiv => BinaryOp::Div.compute(device, &inputs, written),
            Function::Axpby => {
                Axpby([self.alpha, self.beta].map(carried)).compute(device, &inputs, written)
            }
            // A type with no kernel is converted on its way to the file.
            _ if types.result != written.into() => {
                Assign.compute(device, &inputs, types.work.unwrap_or(written))
            }
            _ => Assign.compute(device, &inputs, written),
        }?;
        Ok((result, types.result))
    }

    fn check_usage(&self) -> Result<()> {
        let takes_one = matches!(
            self.operation,
            Function::Unary(_) | Function::Part { .. } | Function::Copy | Function::Cast
        );
        let cause = match self.operation {
            _ if !takes_one && self.b.is_none() => "this operation needs B.npy or a number",
            _ if takes_one && self.b.is_some() => "this operation takes a single array",
            other if other != Function::Axpby && self.alpha.or(self.beta).is_some() => {
                "--alpha and --beta belong to axpby"
            }
            other if other != Function::Cast && self.to.is_some() => "--to belongs to cast",
            _ => return Ok(()),
        };
        Err(Failure::input(cause))
    }

    /// An array of the shape and the type of `a`, from `b` or else the `number`.
    fn fill(
        device: &Device,
        a: &Npy,
        b: Option<Npy>,
        number: Option<Value>,
    ) -> Result<(DynArray, NumpyType)> {
        let types = types_of(Rule::Common, [a], &[])?;
        let source = match (b, number.unwrap_or(Value::Integer(0))) {
            (Some(b), _) if a.dtype() == NumpyType::BOOL => {
                b.cast(NumpyType::BOOL)?.upload(device, &types)?.into()
            }
            (Some(b), _) => b.upload(device, &types)?.into(),
            (None, number) => {
                require_fit(number, types.operands)?;
                Input::Scalar(carried(number, &types))
            }
        };
        let result = DynArray::new(device, types.written, &a.shape)?;
        Assign.run(&[source], &result)?;
        Ok((result, types.result))
    }
}
