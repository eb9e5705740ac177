//! One call of each kind, on a batch of any size: what the tests of faults and scale repeat.

use ferrokern::{
    Array, Complex, Device, Gemm, Kronmult, Newton, NewtonSchulz, Precision, Reduce, Result, Unary,
};

use crate::support::{random, rng};

pub struct Workload {
    /// A batch of well-conditioned matrices of order n.
    a: Array<f64>,
    /// A vector of n² for each.
    x: Array<f64>,
    /// A row for each, of far fewer.
    rows: Vec<usize>,
}

pub type Job = fn(&Workload) -> Result<Array<f64>>;

/// Among them is every kind of sum that several blocks share, whose order could vary.
pub const JOBS: [(&str, Job); 23] = [
    ("sum", |work| Reduce::sum().compute(work.x.view())),
    ("norms of columns", |work| Reduce::norm().axis(0).compute(work.x.view())),
    ("tanh", |work| Unary::Tanh.compute(work.x.view())),
    ("batched product", |work| work.a.matmul(&work.a)),
    ("long product", |work| {
        let n = work.a.shape()[1];
        let rows = work.x.view().reshape([work.x.len() / n, n])?;
        rows.t().matmul(rows)
    }),
    ("inverse", |work| work.a.inverse()),
    ("solve", |work| work.a.solve(work.a.view().t())),
    ("cholesky", |work| work.a.cholesky()?.solve(work.a.view().t())),
    ("triangular solve", |work| work.a.solve_upper(work.a.view().t())),
    ("qr", |work| work.a.qr()?.q()),
    ("least squares", |work| work.a.lstsq(work.a.view().slice(2, ..1)?)),
    ("eigh", |work| Ok(work.a.eigh()?.vectors)),
    ("svd", |work| Ok(work.a.svd()?.u)),
    ("newton", |work| {
        let mut x = work.a.device().zeros(work.a.shape())?;
        _ = Newton::new().run(work.a.view(), x.view_mut())?;
        Ok(x)
    }),
    ("gram", |work| work.a.gram()),
    ("orthogonalize", |work| work.a.orthogonalize()),
    ("newton-schulz", |work| {
        let mut x = work.a.device().zeros(work.a.shape())?;
        NewtonSchulz::new(2).run(work.a.view(), x.view_mut()).map(|()| x)
    }),
    ("inverse root", |work| work.a.inverse_sqrt()),
    ("split product", |work| {
        let (a, mut c) = (work.a.cast::<f32>()?, work.a.device().zeros::<f32>(work.a.shape())?);
        Gemm::new().precision(Precision::Split).run(a.view(), a.view(), c.view_mut())?;
        c.cast()
    }),
    ("complex solve", |work| {
        let a = work.a.cast::<Complex<f64>>()?.mul(Complex::new(0.6, 0.8))?;
        a.solve(&a.matmul(&a)?)?.view().imag().to_array()
    }),
    ("kronsolve", |work| work.x.kronsolve(&[work.a.view(), work.a.view()])),
    ("summed kronmult", |work| work.kronmult(Kronmult::new(), &work.x.shape()[1..])),
    ("indexed kronmult", |work| {
        work.kronmult(Kronmult::new().output_index(&work.rows), work.x.shape())
    }),
];

impl Workload {
    pub fn new(device: &Device, seed: u64, batch: usize, n: usize) -> Self {
        let x: Vec<f64> = random(&mut rng(seed), batch * n * n);
        let on_diagonal = |place: usize| (place % (n * n)).is_multiple_of(n + 1);
        let weighted = |(place, x)| x + if on_diagonal(place) { n as f64 + 1.0 } else { 0.0 };
        let a: Vec<f64> = x.iter().enumerate().map(weighted).collect();
        Self {
            a: device.upload(&a, [batch, n, n]).unwrap(),
            x: device.upload(&x, [batch, n * n]).unwrap(),
            rows: (0..batch).map(|item| item % batch.isqrt()).collect(),
        }
    }

    /// Gives it the values of another of its shapes.
    pub fn copy_from(&mut self, other: &Self) {
        self.a.copy_from(&other.a).and_then(|()| self.x.copy_from(&other.x)).unwrap();
    }

    /// The bits of every job's result. All are queued before the first is read.
    pub fn bits(&self) -> Vec<Vec<u64>> {
        let results = JOBS.map(|(_, job)| job(self).unwrap());
        results
            .iter()
            .map(|result| bytemuck::cast_slice(&result.to_vec().unwrap()).to_vec())
            .collect()
    }

    fn kronmult(&self, options: Kronmult<f64>, shape: &[usize]) -> Result<Array<f64>> {
        let mut y = self.x.device().zeros(shape)?;
        options.run(&[self.a.view(), self.a.view()], self.x.view(), y.view_mut())?;
        Ok(y)
    }
}
