//! `ferrokern gemm`.

use std::path::PathBuf;

use ferrokern::dynamic::{self, Assign, DynArray, Input, NumpyType, Operation, Rule, Value};
use ferrokern::{Device, Precision};

use super::{carried, open_if_given, types_of};
use crate::{Failure, Result, note, npy};

#[derive(clap::Args)]
pub struct Gemm {
    #[arg(value_name = "A.npy")]
    a: PathBuf,
    #[arg(value_name = "B.npy")]
    b: PathBuf,
    /// Where the result goes
    #[arg(short, long, value_name = "C.npy")]
    output: PathBuf,
    /// Transpose the matrices of A
    #[arg(long)]
    transpose_a: bool,
    /// Transpose the matrices of B
    #[arg(long)]
    transpose_b: bool,
    /// Take the complex conjugate of A
    #[arg(long)]
    conjugate_a: bool,
    /// Take the complex conjugate of B
    #[arg(long)]
    conjugate_b: bool,
    /// The factor of the product [default: 1]
    #[arg(long, value_name = "V", allow_hyphen_values = true)]
    alpha: Option<Value>,
    /// The factor of C0 [default: 1]
    #[arg(long, value_name = "V", requires = "c", allow_hyphen_values = true)]
    beta: Option<Value>,
    /// A matrix to add, which is broadcast to the product's shape
    #[arg(long, value_name = "C0.npy")]
    c: Option<PathBuf>,
    #[command(flatten)]
    precision: super::Precision,
    /// How a product of float32 is computed
    #[arg(long = "precision", value_name = "HOW", default_value = "plain")]
    method: Method,
    /// Say on standard error which kernel computes the product
    #[arg(long)]
    explain: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Method {
    /// With products in float32, or wider
    Plain,
    /// From a few products of 16-bit floats where that is faster, with the same bound on the error
    Split,
}

impl Gemm {
    pub fn run(&self, device: &Device) -> Result<()> {
        let (a, b) = (self.precision.open(&self.a)?, self.precision.open(&self.b)?);
        let mut c0 = open_if_given(self.c.as_ref())?;
        let given: Vec<_> = self.alpha.into_iter().chain(self.beta).collect();
        if self.precision.bfloat16 {
            if given.iter().any(|scale| matches!(scale, Value::Complex(_))) {
                return Err(Failure::input("--bfloat16 is real, and takes no complex factor"));
            }
            c0 = c0.map(|c0| c0.cast(NumpyType::F32)).transpose()?;
        }
        let mut types = types_of(Rule::Matmul, [&a].into_iter().chain(&c0).chain([&b]), &given)?;
        if self.precision.bfloat16 {
            // The sums are written as they are, and not rounded to bfloat16.
            (types.result, types.written) = (NumpyType::F32, dynamic::Dtype::F32);
        }

        let mut inputs = Vec::<Input>::new();
        for (operand, is_transposed) in [(a, self.transpose_a), (b, self.transpose_b)] {
            let array = operand.upload(device, &types)?;
            inputs.push(if is_transposed { array.transposed() } else { array }.into());
        }
        let scales = [
            self.alpha.unwrap_or(Value::Integer(1)),
            self.beta.unwrap_or(Value::Integer(c0.is_some().into())),
        ];
        let gemm = dynamic::Gemm {
            scales: scales.map(|scale| carried(scale, &types)),
            conjugates: [self.conjugate_a, self.conjugate_b],
            precision: match self.method {
                Method::Plain => Precision::Plain,
                Method::Split => Precision::Split,
            },
        };
        let c = DynArray::new(device, types.written, &gemm.shape(&inputs)?)?;
        if let Some(c0) = c0 {
            let (own, wanted) = (&c0.shape, c.shape());
            Assign.run(&[c0.upload_as(device, types.written)?.into()], &c).map_err(|error| {
                match error.kind() {
                    ferrokern::ErrorKind::InvalidArgument => c0.refusal(format_args!(
                        "shape {own:?} does not fit the product's {wanted:?}"
                    )),
                    _ => error.into(),
                }
            })?;
        }
        if self.explain {
            note(gemm.explain(&inputs, &c)?);
        }
        gemm.run(&inputs, &c)?;
        npy::save(&self.output, &c, types.result)
    }
}
