//! The commands on `.npy` files. Each works out NumPy's result type, computes in a type that has
//! kernels and holds it, and writes the result type.

/// Calls a method that is generic over the element type, with the type that kernels work in for a dtype.
macro_rules! with_carrier {
    ($precision:expr, $dtype:expr, $receiver:ident.$function:ident($($argument:expr),*)) => {
        match $dtype.carrier() {
            _ if $precision.bfloat16 => $receiver.$function::<ferrokern::bf16>($($argument),*),
            _ if $dtype == Dtype::F16 => $receiver.$function::<ferrokern::f16>($($argument),*),
            Dtype::F32 => $receiver.$function::<f32>($($argument),*),
            Dtype::F64 => $receiver.$function::<f64>($($argument),*),
            Dtype::I32 => $receiver.$function::<i32>($($argument),*),
            _ => $receiver.$function::<i64>($($argument),*),
        }
    };
}

mod gemm;
mod info;
mod inverse;
mod kronmult;
mod map;
mod members;
mod reduce;
mod solve;

use std::path::Path;

pub use gemm::Gemm;
pub use info::describe;
pub use inverse::Inverse;
pub use kronmult::Kronmult;
pub use map::Map;
pub use reduce::Reduce;
pub use solve::Solve;

use crate::npy::{Dtype, Kind, Npy, Value};
use crate::{Failure, Result};

#[derive(Clone, Copy, clap::Args)]
struct Precision {
    /// Round the inputs to bfloat16, which NumPy lacks, and give the result as float32
    #[arg(long)]
    bfloat16: bool,
}

impl Precision {
    fn applied_to(self, dtype: Dtype) -> Dtype {
        if self.bfloat16 { Dtype::F32 } else { dtype }
    }
}

fn open_if_given(path: Option<impl AsRef<Path>>) -> Result<Option<Npy>> {
    path.map(|path| Npy::open(path.as_ref())).transpose()
}

/// The type that NumPy gives a result of all these arrays.
fn promoted<'a>(first: &Npy, others: impl IntoIterator<Item = &'a Npy>) -> Dtype {
    others.into_iter().fold(first.dtype, |dtype, other| dtype.promote(other.dtype))
}

/// Numbers are weak, as in NumPy 2: they take the arrays' type unless they are of a higher kind.
fn with_numbers(arrays: Dtype, numbers: impl Iterator<Item = Value>) -> Dtype {
    numbers.fold(arrays, |dtype, number| match (number, dtype.kind) {
        (Value::Float(_), _) => dtype.floating(),
        (_, Kind::Bool) => Dtype::I64,
        _ => dtype,
    })
}

/// A number may be rounded to a float, but must be a value of any other type.
fn require_fit(number: Value, dtype: Dtype) -> Result<()> {
    let fits = match (number, number.cast(dtype)) {
        (_, Value::Float(_)) => true,
        (Value::Float(value), cast) => cast.to_f64() == value,
        (_, cast) => cast == number,
    };
    fits.then_some(())
        .ok_or_else(|| Failure::input(format_args!("{number} is out of bounds for {dtype}")))
}
