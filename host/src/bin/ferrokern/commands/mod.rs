//! The commands on `.npy` files. Each asks a rule of the run-time layer for its types, uploads its
//! operands, runs an operation of that layer, and writes NumPy's type of the result.

mod cholesky;
mod gemm;
mod info;
mod inverse;
mod kronmult;
mod kronsolve;
mod map;
mod members;
mod orthogonal;
mod polar;
mod reduce;
mod solve;

use std::path::Path;

pub use cholesky::Cholesky;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use ferrokern::Device;
use ferrokern::dynamic::{Argument, Dtype, Input, NumpyType, Rule, Types, Value};
pub use gemm::Gemm;
pub use info::describe;
pub use inverse::Inverse;
pub use kronmult::Kronmult;
pub use kronsolve::Kronsolve;
pub use map::Map;
pub use orthogonal::{Eigh, Lstsq, Pinv, Qr, Svd};
pub use polar::{Gram, InverseSqrt, Orthogonalize};
pub use reduce::Reduce;
pub use solve::Solve;

use crate::npy::Npy;
use crate::{Failure, Result};

#[derive(Clone, Copy, clap::Args)]
struct Precision {
    /// Round the inputs to bfloat16, which NumPy lacks, and give the result as float32
    #[arg(long)]
    bfloat16: bool,
}

impl Precision {
    fn open(self, path: &Path) -> Result<Npy> {
        let array = Npy::open(path)?;
        if self.bfloat16 { array.cast(NumpyType::BF16) } else { Ok(array) }
    }
}

fn open_if_given(path: Option<impl AsRef<Path>>) -> Result<Option<Npy>> {
    path.map(|path| Npy::open(path.as_ref())).transpose()
}

/// The arrays in some files, and the type of what is solved from them.
fn upload_for_solving(device: &Device, paths: &[&Path]) -> Result<(Vec<Input>, Dtype)> {
    let arrays = paths.iter().map(|path| Npy::open(path)).collect::<Result<Vec<_>>>()?;
    let types = types_of(Rule::Solve, &arrays, &[])?;
    Ok((upload(device, &arrays, &types)?, types.written))
}

/// The types of a call on these arrays and numbers. The numbers must fit them.
fn types_of<'a>(
    rule: Rule,
    arrays: impl IntoIterator<Item = &'a Npy>,
    numbers: &[Value],
) -> Result<Types> {
    let arrays = arrays.into_iter().map(|array| Argument::Array(array.dtype()));
    let arguments: Vec<_> = arrays.chain(numbers.iter().map(|&number| number.into())).collect();
    let types = rule.types(&arguments)?;
    let work = types.work.filter(|_| types.must_not_wrap).map(NumpyType::from);
    for bounds in [types.operands].into_iter().chain(work) {
        numbers.iter().try_for_each(|&number| require_fit(number, bounds))?;
    }
    Ok(types)
}

fn require_fit(number: Value, dtype: NumpyType) -> Result<()> {
    (number.fits(dtype).then_some(()))
        .ok_or_else(|| Failure::input(format_args!("{number} is out of bounds for {dtype}")))
}

/// A number that fits the operands' type, as the device holds it: uint64 wraps in `i64`.
fn carried(number: Value, types: &Types) -> Value {
    if types.operands.is_float() {
        number
    } else {
        number.cast(types.operands).cast(NumpyType::I64)
    }
}

fn upload<'a>(
    device: &Device,
    arrays: impl IntoIterator<Item = &'a Npy>,
    types: &Types,
) -> Result<Vec<Input>> {
    arrays.into_iter().map(|array| Ok(array.upload(device, types)?.into())).collect()
}

/// A parser of an operation's name. Each choice has its name and any aliases in the first part.
fn one_of<T: Clone + Send + Sync + 'static>(
    choices: impl IntoIterator<Item = (PossibleValue, T)>,
) -> impl TypedValueParser<Value = T> {
    let choices: Vec<_> = choices.into_iter().collect();
    let names = PossibleValuesParser::new(choices.iter().map(|(name, _)| name.clone()));
    names.try_map(move |given| {
        let found = choices.iter().find(|(name, _)| name.matches(&given, false));
        found.map(|(_, choice)| choice.clone()).ok_or("there is no such operation")
    })
}
