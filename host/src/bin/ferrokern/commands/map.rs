//! `ferrokern map`.

use std::path::{Path, PathBuf};

use ferrokern::{Device, Number, Operand};

use crate::npy::{self, Dtype, Kind, Npy, Stored, Value};
use crate::{Failure, Result};

#[derive(clap::Args)]
pub struct Map {
    operation: Operation,
    #[arg(value_name = "A.npy")]
    a: PathBuf,
    /// An array that broadcasts with A, or a number
    #[arg(value_name = "B.npy|NUMBER", allow_hyphen_values = true)]
    b: PathBuf,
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
    Min,
    Max,
}

enum Second {
    Array(Npy),
    Number(Value),
}

impl Map {
    pub fn run(&self, device: &Device) -> Result<()> {
        let (a, b) = (Npy::open(&self.a)?, Second::read(&self.b)?);
        // A number is weak, as in NumPy 2: it takes the array's type unless it is of a higher kind.
        let mut dtype = match (&b, a.dtype.kind) {
            (Second::Array(b), _) => a.dtype.promote(b.dtype),
            (Second::Number(Value::Float(_)), _) => a.dtype.floating(),
            (Second::Number(_), Kind::Bool) => Dtype::I64,
            (Second::Number(_), _) => a.dtype,
        };
        match self.operation {
            Operation::Div => dtype = dtype.floating(),
            Operation::Sub if dtype.kind == Kind::Bool => {
                return Err(Failure::input("booleans cannot be subtracted"));
            }
            // Wrapping arithmetic gives the same bits in either sign, but comparing does not.
            Operation::Min | Operation::Max if dtype == Dtype::U64 => {
                a.require_exact_in(Dtype::I64)?;
                b.require_exact_in(Dtype::I64)?;
            }
            _ => {}
        }
        if let (Second::Number(_), false) = (&b, dtype.kind == Kind::Float) {
            b.require_exact_in(dtype)?;
        }
        with_carrier!(dtype, self.compute(device, &a, &b, dtype))
    }

    fn compute<T: Number + Stored>(
        &self,
        device: &Device,
        a: &Npy,
        b: &Second,
        dtype: Dtype,
    ) -> Result<()> {
        let a = a.upload::<T>(device)?;
        let array;
        let b: Operand<T> = match b {
            Second::Array(b) => {
                array = b.upload(device)?;
                array.view().into()
            }
            Second::Number(value) => T::from_value(value.cast(dtype)).into(),
        };
        let result = match self.operation {
            Operation::Add => a.add(b),
            Operation::Sub => a.sub(b),
            Operation::Mul => a.mul(b),
            Operation::Div => a.div(b),
            Operation::Min => a.minimum(b),
            Operation::Max => a.maximum(b),
        };
        npy::save(&self.output, &result?, dtype)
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
            Self::Number(value) if value.cast(dtype) == *value => Ok(()),
            Self::Number(value) => {
                Err(Failure::input(format_args!("{value} is out of bounds for {dtype}")))
            }
        }
    }
}
