//! `ferrokern gemm`.

use std::path::PathBuf;

use ferrokern::{Device, Multiply, Number, Stores, bf16, f16};

use super::{open_if_given, promoted, require_fit, with_numbers};
use crate::npy::{self, Dtype, Kind, Npy, Stored, Value};
use crate::{Result, note};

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
    /// Say on standard error which kernel computes the product
    #[arg(long)]
    explain: bool,
}

struct Operands {
    a: Npy,
    b: Npy,
    c: Option<Npy>,
    /// α and β.
    scales: [Value; 2],
    /// The type of the result.
    dtype: Dtype,
}

impl Gemm {
    pub fn run(&self, device: &Device) -> Result<()> {
        let (a, b, c) = (Npy::open(&self.a)?, Npy::open(&self.b)?, open_if_given(self.c.as_ref())?);
        let scales = [
            self.alpha.unwrap_or(Value::Integer(1)),
            self.beta.unwrap_or(Value::Integer(c.is_some().into())),
        ];
        let given = self.alpha.into_iter().chain(self.beta);
        let mut dtype = with_numbers(promoted(&a, c.iter().chain([&b])), given.clone());
        if self.precision.bfloat16 {
            dtype = Dtype::F32;
        } else if [a.dtype, b.dtype].iter().all(|of| [Dtype::I8, Dtype::U8].contains(of))
            && dtype.kind != Kind::Float
        {
            dtype = dtype.promote(Dtype::I32);
        }
        given.into_iter().try_for_each(|number| require_fit(number, dtype))?;
        let operands = &Operands { a, b, c, scales, dtype };
        match (dtype.carrier(), operands.a.dtype, operands.b.dtype) {
            _ if self.precision.bfloat16 => self.compute::<bf16, bf16, _>(device, operands),
            (Dtype::F32, Dtype::F16, Dtype::F16) => self.compute::<f16, f16, _>(device, operands),
            (Dtype::F32, ..) => self.compute::<f32, f32, _>(device, operands),
            (Dtype::F64, ..) => self.compute::<f64, f64, _>(device, operands),
            (Dtype::I32, Dtype::I8, Dtype::I8) => self.compute::<i8, i8, _>(device, operands),
            (Dtype::I32, Dtype::I8, Dtype::U8) => self.compute::<i8, u8, _>(device, operands),
            (Dtype::I32, Dtype::U8, Dtype::I8) => self.compute::<u8, i8, _>(device, operands),
            (Dtype::I32, Dtype::U8, Dtype::U8) => self.compute::<u8, u8, _>(device, operands),
            (Dtype::I32, ..) => self.compute::<i32, i32, _>(device, operands),
            _ => self.compute::<i64, i64, _>(device, operands),
        }
    }

    fn compute<A, B, S>(&self, device: &Device, operands: &Operands) -> Result<()>
    where
        A: Stored + Multiply<B, Sum = S>,
        B: Stored,
        S: Stored + Number + Stores<A>,
    {
        let (a, b) = (operands.a.upload::<A>(device)?, operands.b.upload::<B>(device)?);
        let a = if self.transpose_a { a.view().t() } else { a.view() };
        let b = if self.transpose_b { b.view().t() } else { b.view() };
        let mut c =
            device.zeros::<S>(ferrokern::internals::product_shape(a.shape(), b.shape())?)?;
        if let Some(c0) = &operands.c {
            let uploaded = c0.upload::<S>(device)?;
            let misfit = |_| {
                c0.refusal(format_args!(
                    "shape {:?} does not fit the product's {:?}",
                    c0.shape,
                    c.shape()
                ))
            };
            let spread = uploaded.view().broadcast(c.shape()).map_err(misfit)?;
            c.copy_from(spread)?;
        }
        let [alpha, beta] = operands.scales.map(S::from_value);
        let gemm = ferrokern::Gemm::new().alpha(alpha).beta(beta);
        if self.explain {
            note(gemm.explain(a, b, c.view())?);
        }
        gemm.run(a, b, c.view_mut())?;
        npy::save(&self.output, &c, operands.dtype)
    }
}
