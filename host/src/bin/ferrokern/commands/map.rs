//! `ferrokern map`.

use std::path::{Path, PathBuf};

use ferrokern::{Array, Axpby, Binary, Device, Number, Unary, f16};

use super::{Precision, require_fit, with_numbers};
use crate::npy::{self, Dtype, Kind, Npy, Stored, Value};
use crate::{Failure, Result};

#[derive(clap::Args)]
pub struct Map {
    operation: Operation,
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
    to: Option<Dtype>,
    #[command(flatten)]
    precision: Precision,
    /// Where the result goes
    #[arg(short, long, value_name = "OUT.npy")]
    output: PathBuf,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Operation {
    Add,
    Sub,
    Mul,
    Div,
    FloorDiv,
    Min,
    Max,
    Axpby,
    Fill,
    Neg,
    Abs,
    Sqrt,
    Exp,
    Log,
    Tanh,
    Copy,
    Cast,
}

impl Operation {
    fn takes_two(self) -> bool {
        use Operation::*;
        matches!(self, Add | Sub | Mul | Div | FloorDiv | Min | Max | Axpby | Fill)
    }
}

enum Second {
    Array(Npy),
    Number(Value),
}

impl Map {
    pub fn run(&self, device: &Device) -> Result<()> {
        self.check_usage()?;
        let (a, b) = (Npy::open(&self.a)?, self.b.as_deref().map(Second::read).transpose()?);
        let dtype = self.precision.applied_to(self.working_type(&a, b.as_ref())?);
        // Wrapping arithmetic gives the same bits in either sign, but comparing and dividing do not.
        if dtype == Dtype::U64
            && matches!(
                self.operation,
                Operation::Min | Operation::Max | Operation::FloorDiv | Operation::Abs
            )
        {
            a.require_exact_in(Dtype::I64)?;
            b.iter().try_for_each(|b| b.require_exact_in(Dtype::I64))?;
        }
        self.numbers(b.as_ref()).try_for_each(|number| require_fit(number, dtype))?;
        with_carrier!(self.precision, dtype, self.compute(device, &a, b.as_ref(), dtype))
    }

    fn check_usage(&self) -> Result<()> {
        let cause = match self.operation {
            operation if operation.takes_two() && self.b.is_none() => {
                "this operation needs B.npy or a number"
            }
            operation if !operation.takes_two() && self.b.is_some() => {
                "this operation takes a single array"
            }
            operation if operation != Operation::Axpby && self.alpha.or(self.beta).is_some() => {
                "--alpha and --beta belong to axpby"
            }
            operation if operation != Operation::Cast && self.to.is_some() => {
                "--to belongs to cast"
            }
            Operation::FloorDiv if self.precision.bfloat16 => "floor-div takes integers",
            _ => return Ok(()),
        };
        Err(Failure::input(cause))
    }

    fn numbers(&self, b: Option<&Second>) -> impl Iterator<Item = Value> {
        let b = if let Some(Second::Number(value)) = b { Some(*value) } else { None };
        [b, self.alpha, self.beta].into_iter().flatten()
    }

    /// The type that NumPy works in, which is that of the result unless it is cast.
    fn working_type(&self, a: &Npy, b: Option<&Second>) -> Result<Dtype> {
        let arrays =
            if let Some(Second::Array(b)) = b { a.dtype.promote(b.dtype) } else { a.dtype };
        let dtype = with_numbers(arrays, self.numbers(b));
        Ok(match (self.operation, dtype.kind) {
            (Operation::Sub | Operation::Neg, Kind::Bool) => {
                return Err(Failure::input("booleans cannot be subtracted or negated"));
            }
            (Operation::FloorDiv, Kind::Bool | Kind::Float) => {
                return Err(Failure::input("floor-div takes integers"));
            }
            (Operation::Div, _) => dtype.floating(),
            (Operation::Sqrt | Operation::Exp | Operation::Log | Operation::Tanh, _) => {
                dtype.promote(Dtype::F16)
            }
            (Operation::Fill, _) => a.dtype,
            // No kernel reads uint64, so it is converted on its way to the device.
            (Operation::Cast, _) if dtype == Dtype::U64 => {
                self.to.filter(|to| to.kind == Kind::Float).unwrap_or(dtype)
            }
            _ => dtype,
        })
    }

    fn compute<T: Number + Stored>(
        &self,
        device: &Device,
        a: &Npy,
        b: Option<&Second>,
        dtype: Dtype,
    ) -> Result<()> {
        let number =
            |value: Option<Value>| T::from_value(value.unwrap_or(Value::Integer(1)).cast(dtype));
        let mut a = a.upload::<T>(device)?;
        let b = match b {
            Some(Second::Array(b)) if dtype.kind == Kind::Bool => {
                b.upload_as(device, |value| value.cast(dtype))?
            }
            Some(Second::Array(b)) => b.upload(device)?,
            Some(Second::Number(value)) => device.full(number(Some(*value)), [])?,
            None => device.zeros([0])?,
        };
        let (binary, unary) = (
            |operation: Binary| operation.compute(a.view(), &b),
            |operation: Unary| operation.compute(a.view()),
        );
        let result = match self.operation {
            Operation::Add => binary(Binary::Add),
            Operation::Sub => binary(Binary::Sub),
            Operation::Mul => binary(Binary::Mul),
            Operation::Div | Operation::FloorDiv => binary(Binary::Div),
            Operation::Min => binary(Binary::Min),
            Operation::Max => binary(Binary::Max),
            Operation::Axpby => {
                Axpby::new(number(self.alpha), number(self.beta)).compute(a.view(), b.view())
            }
            Operation::Fill => a.copy_from(&b).map(|()| a),
            Operation::Neg => unary(Unary::Neg),
            Operation::Abs => unary(Unary::Abs),
            Operation::Sqrt => unary(Unary::Sqrt),
            Operation::Exp => unary(Unary::Exp),
            Operation::Log => unary(Unary::Log),
            Operation::Tanh => unary(Unary::Tanh),
            Operation::Copy => Ok(a),
            Operation::Cast => return self.save_cast(&a, self.to.unwrap_or(dtype)),
        };
        npy::save(&self.output, &result?, dtype)
    }

    fn save_cast<T: Number + Stored>(&self, a: &Array<T>, to: Dtype) -> Result<()> {
        match to {
            Dtype::F16 => npy::save(&self.output, &a.cast::<f16>()?, to),
            Dtype::F32 => npy::save(&self.output, &a.cast::<f32>()?, to),
            Dtype::F64 => npy::save(&self.output, &a.cast::<f64>()?, to),
            Dtype::I32 => npy::save(&self.output, &a.cast::<i32>()?, to),
            Dtype::I64 => npy::save(&self.output, &a.cast::<i64>()?, to),
            // The other types have no kernel, and are converted on their way to the file.
            _ => {
                let values = a.to_vec()?.into_iter().map(|value| value.to_value().saturated(to));
                npy::save_values(&self.output, values, a.shape(), to)
            }
        }
    }
}

impl Second {
    fn read(argument: &Path) -> Result<Self> {
        match argument.to_str().and_then(|text| text.parse().ok()) {
            Some(number) => Ok(Self::Number(number)),
            None => Npy::open(argument).map(Self::Array),
        }
    }

    fn require_exact_in(&self, dtype: Dtype) -> Result<()> {
        match self {
            Self::Array(array) => array.require_exact_in(dtype),
            Self::Number(value) => require_fit(*value, dtype),
        }
    }
}
