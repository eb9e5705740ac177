//! `ferrokern solve`.

use std::path::PathBuf;

use ferrokern::{Device, Float, internals};

use super::members::{self, Fault};

use crate::Result;
use crate::npy::{Dtype, Npy, Stored};

#[derive(clap::Args)]
pub struct Solve {
    /// A square matrix, or a batch of them
    #[arg(value_name = "A.npy")]
    a: PathBuf,
    /// One vector, or a matrix of right-hand sides, or a batch of such matrices
    #[arg(value_name = "B.npy")]
    b: PathBuf,
    /// Where the result goes. A member that fails is written as NaN
    #[arg(short, long, value_name = "X.npy")]
    output: PathBuf,
}

impl Solve {
    pub fn run(&self, device: &Device) -> Result<()> {
        let (a, b) = (Npy::open(&self.a)?, Npy::open(&self.b)?);
        let dtype = a.dtype.floating().promote(b.dtype.floating());
        match dtype.carrier() {
            Dtype::F32 => self.solve::<f32>(device, &a, &b, dtype),
            _ => self.solve::<f64>(device, &a, &b, dtype),
        }
    }

    fn solve<T: Float + Stored>(
        &self,
        device: &Device,
        a: &Npy,
        b: &Npy,
        dtype: Dtype,
    ) -> Result<()> {
        let (a, b) = (a.upload::<T>(device)?, b.upload::<T>(device)?);
        let mut x = device.zeros(internals::solution_shape(a.shape(), b.shape())?)?;
        let report = ferrokern::Solve::new().run(a.view(), b.view(), x.view_mut())?;
        if x.is_empty() {
            return members::save(&self.output, x, dtype, Vec::new());
        }

        // One member of A serves several of X where it is broadcast.
        let of_a: Vec<_> = report.members()?.into_iter().map(Fault::of).collect();
        let indices: Vec<i64> = (0..of_a.len() as i64).collect();
        let indices = device.upload(&indices, &a.shape()[..a.shape().len() - 2])?;
        let batch = &x.shape()[..x.shape().len() - b.shape().len().min(2)];
        let indices = indices.view().broadcast(batch)?.to_vec()?;
        let faults = indices.into_iter().map(|index| of_a[index as usize].clone()).collect();
        members::save(&self.output, x, dtype, faults)
    }
}
