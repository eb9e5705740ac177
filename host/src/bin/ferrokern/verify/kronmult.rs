//! Yₖ += (A₁ ⊗ … ⊗ A_d)·Xₖ with each item's own column-major factors, into one Y and into many.

use ferrokern::Kronmult;
use ferrokern::reference::{Kronecker, Matrix};

use super::{Checker, Work, transposed};
use crate::Result;

/// Above this many elements in X, the CPU checks a part of the result only.
const MOST_CHECKED_WHOLE: usize = 1 << 20;

pub fn check(checker: &mut Checker) -> Result<()> {
    for d in 1..=6 {
        for n in 1..=4 {
            for batch in [1, 16, 128] {
                Case::new(d, n, batch).check(checker)?;
            }
        }
    }
    if !checker.device.info().is_simulator {
        (4..=8).try_for_each(|n| Case::new(6, n, 256).check(checker))?;
    }
    Ok(())
}

struct Case {
    d: usize,
    n: usize,
    batch: usize,
    len: usize,
    /// Indexed by item, factor, column and row.
    factors: Vec<f64>,
    x: Vec<f64>,
}

impl Case {
    fn new(d: usize, n: usize, batch: usize) -> Self {
        let (len, per_item) = (n.pow(d as u32), d * n * n);
        let entry = |index: usize| {
            (1 + index % per_item + index / per_item * batch) as f64 / (per_item * batch) as f64
        };
        let x = (1..=len * batch).map(|index| index as f64 / (len * batch) as f64).collect();
        Self { d, n, batch, len, factors: (0..per_item * batch).map(entry).collect(), x }
    }

    fn check(&self, checker: &mut Checker) -> Result<()> {
        let (&Self { d, n, batch, len, .. }, device) = (self, checker.device);
        let (stored, x) = (
            device.upload(&self.factors, [batch, d, n, n])?,
            device.upload(&self.x, [batch, len])?,
        );
        let factors = (0..d)
            .map(|factor| stored.view().select(1, factor).map(|view| view.t()))
            .collect::<ferrokern::Result<Vec<_>>>()?;
        let is_whole = self.x.len() <= MOST_CHECKED_WHOLE;

        for is_shared in [true, false] {
            let mut y = if is_shared {
                device.full(1.0, [len])?
            } else {
                device.full(1.0, [batch, len])?
            };
            let mut plan = Kronmult::new().beta(1.0).plan(&factors, x.view(), y.view())?;
            plan.run(&factors, x.view(), y.view_mut())?;

            let (mut result, mut expected) = (Vec::new(), Vec::new());
            let outputs = y.view().reshape([y.len() / len, len])?;
            for output in
                (0..outputs.shape()[0]).filter(|output| is_whole || output % (batch - 1) == 0)
            {
                let items = if is_shared { 0..batch } else { output..output + 1 };
                let first_rows = if is_shared && !is_whole { 1 } else { n };
                let checked = len / n.pow(d.min(2) as u32) * first_rows.pow(d.min(2) as u32);
                let mut sum = Kronecker::new(1.0, &vec![1.0; checked]);
                items.for_each(|item| self.add_item(&mut sum, item, first_rows));
                result.extend(outputs.select(0, output)?.slice(0, ..checked)?.to_vec()?);
                expected.extend(sum.expected::<f64>());
            }
            let timing = checker.time(Work::Operations(2 * batch * d * n * len), || {
                plan.run(&factors, x.view(), y.view_mut())
            })?;
            let (outputs, extent) = (
                if is_shared { "shared" } else { "distinct" },
                if is_whole { "" } else { " (sampled)" },
            );
            checker.record(
                &format!("f64 d={d} n={n} batch={batch} {outputs}{extent}"),
                &result,
                &expected,
                timing,
            )?;
        }
        Ok(())
    }

    /// Adds the start of an item's result: what the `first_rows` of its two leading factors give.
    fn add_item(&self, sum: &mut Kronecker, item: usize, first_rows: usize) {
        let &Self { d, n, len, .. } = self;
        let stored = self.factors[item * d * n * n..].chunks(n * n).take(d);
        let row_major: Vec<_> = stored.map(|factor| transposed(factor, [n, n])).collect();
        let factors: Vec<_> = (0..d)
            .map(|factor| Matrix {
                values: &row_major[factor],
                shape: [if factor < 2 { first_rows } else { n }, n],
            })
            .collect();
        sum.add(1.0, &factors, &self.x[item * len..][..len]);
    }
}
