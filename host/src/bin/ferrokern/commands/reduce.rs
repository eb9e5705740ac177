//! `ferrokern reduce`.

use std::path::PathBuf;

use ferrokern::reduce::{Max, Min, Product, Reduction, Sum};
use ferrokern::{Array, Device, Number};

use crate::npy::{self, Dtype, Kind, Npy, Stored};
use crate::{Result, print};

#[derive(clap::Args)]
pub struct Reduce {
    operation: Operation,
    #[arg(value_name = "X.npy")]
    input: PathBuf,
    /// Reduce along this axis alone; a negative one counts from the last
    #[arg(long, value_name = "K", allow_negative_numbers = true)]
    axis: Option<isize>,
    /// Write the result here instead of printing it
    #[arg(short, long, value_name = "OUT.npy")]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Operation {
    Sum,
    #[value(alias = "prod")]
    Product,
    Min,
    Max,
}

impl Reduce {
    pub fn run(&self, device: &Device) -> Result<()> {
        let x = Npy::open(&self.input)?;
        with_carrier!(x.dtype, self.choose(device, &x))
    }

    fn choose<T: Number + Stored>(&self, device: &Device, x: &Npy) -> Result<()>
    where
        Sum: Reduction<T, Output: Stored>,
        Product: Reduction<T, Output: Stored>,
        Min: Reduction<T, Output: Stored>,
        Max: Reduction<T, Output: Stored>,
    {
        let widened = match x.dtype.kind {
            Kind::Float => x.dtype,
            Kind::Unsigned => Dtype::U64,
            Kind::Bool | Kind::Signed => Dtype::I64,
        };
        if let Operation::Min | Operation::Max = self.operation {
            x.require_exact_in(x.dtype.carrier())?;
        }
        match self.operation {
            Operation::Sum => self.reduce::<T, _>(ferrokern::Reduce::sum(), device, x, widened),
            Operation::Product => {
                self.reduce::<T, _>(ferrokern::Reduce::product(), device, x, widened)
            }
            Operation::Min => self.reduce::<T, _>(ferrokern::Reduce::min(), device, x, x.dtype),
            Operation::Max => self.reduce::<T, _>(ferrokern::Reduce::max(), device, x, x.dtype),
        }
    }

    fn reduce<T: Number + Stored, Op: Reduction<T, Output: Stored>>(
        &self,
        mut reduce: ferrokern::Reduce<Op>,
        device: &Device,
        x: &Npy,
        dtype: Dtype,
    ) -> Result<()> {
        let mut shape = Vec::new();
        if let Some(axis) = self.axis {
            let rank = x.shape.len() as isize;
            if !(-rank..rank).contains(&axis) {
                return Err(x.refusal(format_args!("shape {:?} has no axis {axis}", x.shape)));
            }
            let axis = axis.rem_euclid(rank) as usize;
            shape = [&x.shape[..axis], &x.shape[axis + 1..]].concat();
            reduce = reduce.axis(axis);
        }
        let (x, mut result): (Array<T>, _) = (x.upload(device)?, device.zeros(&shape)?);
        reduce.run(x.view(), result.view_mut())?;
        if let Some(path) = &self.output {
            return npy::save(path, &result, dtype);
        }
        let texts: Vec<String> =
            result.to_vec()?.into_iter().map(|value| value.to_value().text(dtype)).collect();
        texts
            .chunks(shape.last().map_or(1, |&len| len.max(1)))
            .try_for_each(|row| print(row.join(" ")))
    }
}
