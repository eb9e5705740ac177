//! Kronecker products, beside one batched cuBLAS GEMM for each factor.

use anyhow::{Result, bail};
use ferrokern::internals::{self, Overrides};
use ferrokern::reference::{Checked, Expected, Kronecker, Matrix};
use ferrokern::{Array, Device, Float, Kronmult, View, ViewMut};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng, seq::SliceRandom};

use crate::cublas::Product;
use crate::data::{Random, check, samples};
use crate::timer::Call;
use crate::{Bench, Row, Work, numbers};

const TABLE_FACTORS: usize = 256;
const TABLE_INPUTS: usize = 4096;
const ITEMS_PER_OUTPUT: usize = 64;

/// The planner offers other plans without end.
pub const MOST_PLANS: usize = 100;

/// Factors larger than this are bound by arithmetic.
const SMALL: usize = 16;

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    /// Own factors, added into one y.
    Shared,
    /// Own factors, added into an own y.
    Distinct,
    /// One set of factors, and y overwritten.
    Common,
    /// Factors, inputs and outputs picked at random from tables.
    Indexed,
}

/// For each d and n, a batch whose vectors and factors take about 256 MB.
pub fn size_sweep() -> Vec<String> {
    let case = |d: u32, n: usize| {
        let batch = (32_000_000 / (n.pow(d) + d as usize * n * n)).max(1);
        format!("kronmult/f64/d{d}n{n}/b{batch}/distinct")
    };
    (1..=6).flat_map(|d| (2..=10).map(move |n| case(d, n))).collect()
}

/// `dDnN` or `dDnROWSxCOLUMNS`, `bBATCH`, and the mode. That of `plan` times the planning of an indexed product.
pub fn measure<T: Float + Checked>(
    bench: &Bench,
    shape: &str,
    batch: &str,
    mode: &str,
) -> Result<Row> {
    let times_planning = mode == "plan";
    let mode = match mode {
        "shared" => Mode::Shared,
        "distinct" => Mode::Distinct,
        "common" => Mode::Common,
        "indexed" | "plan" => Mode::Indexed,
        _ => bail!("no such case"),
    };
    let case = match (&numbers(shape)[..], &numbers(batch)[..]) {
        (&[d, m @ n], &[batch]) | (&[d, m, n], &[batch]) => {
            Case::<T>::new(bench, mode, d, [m, n], batch)?
        }
        _ => bail!("no such case"),
    };
    let (factors, x) = (case.factors()?, case.x.view()?);
    let (mut y, mut peer_y) = (case.y.view()?.to_array()?, case.y.view()?.to_array()?);

    let indices =
        if mode == Mode::Indexed { case.upload_indices(&bench.device)? } else { Vec::new() };
    let mut call = Kronmult::new().beta(T::narrow(case.beta()));
    if let [factors @ .., inputs, outputs] = &indices[..] {
        call = call.input_index_on_device(inputs.view()).output_index_on_device(outputs.view());
        for (factor, rows) in factors.iter().enumerate() {
            call = call.factor_index_on_device(factor, rows.view());
        }
    }
    let mut plan = (mode == Mode::Indexed).then(|| call.plan(&factors, x, y.view())).transpose()?;

    let mut ours = |y: &mut Array<T>| match &mut plan {
        Some(plan) => plan.run(&factors, x, y.view_mut()),
        None => call.run(&factors, x, y.view_mut()),
    };
    let cublas = bench.cublas.as_ref().filter(|_| mode != Mode::Indexed);
    let (products, _scratch) =
        if cublas.is_some() { case.as_gemms(&factors, &peer_y)? } else { Default::default() };
    let mut peer =
        cublas.map(|cublas| || products.iter().try_for_each(|product| cublas.gemm(product)));

    let mut timed = || match times_planning {
        true => Ok(call.plan(&factors, x, y.view()).map(drop)?),
        false => Ok(ours(&mut y)?),
    };
    let mut calls: Vec<Call> = vec![&mut timed];
    calls.extend(peer.as_mut().map(|call| call as Call));
    let times = bench.timer.medians(&mut calls)?;

    // The timed runs have piled up in y, so the check is of one more from the start.
    y.copy_from(case.y.view()?)?;
    peer_y.copy_from(case.y.view()?)?;
    ours(&mut y)?;
    peer.map_or(Ok(()), |peer| peer())?;
    for output in samples(case.output_count()) {
        let (stretch, expected) = case.expected(&factors, output)?;
        for (name, y) in &[("Ferrokern", &y), ("cuBLAS", &peer_y)][..times.len()] {
            check(
                name,
                y.view().reshape([y.len()])?.slice(0, stretch..stretch + expected.len())?,
                &expected,
            )?;
        }
    }
    if mode != Mode::Indexed {
        bench.timed_plans.replace(time_plans(bench, &call, (&factors, x), y.view_mut())?);
    }
    let work = if times_planning {
        Work::Bytes(indices.len() * case.batch * size_of::<i64>())
    } else {
        case.work()?
    };
    Ok(Row {
        microseconds: times[0],
        work,
        peer: times.get(1).map(|&time| ("cuBLAS per factor", time)),
    })
}

/// The description and the time of the chosen plan, and of other good ones.
fn time_plans<T: Float>(
    bench: &Bench,
    call: &Kronmult<T>,
    (factors, x): (&[View<'_, T>], View<'_, T>),
    y: ViewMut<'_, T>,
) -> Result<Vec<(String, f64)>> {
    let (mut plans, mut best) = (Vec::<(String, f64)>::new(), f64::INFINITY);
    for plan_rank in 0..bench.plans.min(MOST_PLANS) {
        // A product is planned for the device of its y.
        let device =
            internals::with_overrides(&bench.device, Overrides { plan_rank, ..bench.overrides });
        // SAFETY: it is y itself, which is borrowed exclusively, on the same stream.
        let mut y =
            unsafe { ViewMut::from_raw_parts(&device, y.address(), y.shape(), y.strides()) }?;
        let mut plan = call.plan(factors, x, y.view())?;
        let description = internals::describe_plan(&plan);
        if plans.iter().all(|(known, _)| *known != description) {
            let mut call = || Ok(plan.run(factors, x, y.view_mut())?);
            let time = bench.timer.quickly(&mut call, 1.5 * best + 5.0)?;
            best = best.min(time);
            plans.push((description, time));
        }
    }
    Ok(plans)
}

/// The peer's products, and the scratch arrays that they refer to.
type Gemms<T> = (Vec<Product<T>>, Vec<Array<T>>);

struct Case<T: Checked> {
    mode: Mode,
    d: usize,
    shape: [usize; 2],
    batch: usize,
    /// Column-major, with an item's factors side by side.
    matrices: Random<T>,
    x: Random<T>,
    y: Random<T>,
    /// For each factor, then for x and y, each item's row.
    factor_rows: Vec<Vec<usize>>,
    inputs: Vec<usize>,
    outputs: Vec<usize>,
}

impl<T: Float + Checked> Case<T> {
    fn new(bench: &Bench, mode: Mode, d: usize, [m, n]: [usize; 2], batch: usize) -> Result<Self> {
        let (rng, lens) = (&mut SmallRng::seed_from_u64(1), [m, n].map(|side| side.pow(d as u32)));
        let mut rows = |table: usize| -> Vec<usize> {
            if mode == Mode::Indexed {
                (0..batch).map(|_| rng.random_range(0..table)).collect()
            } else {
                (0..batch).collect()
            }
        };
        let (factor_rows, inputs) =
            ((0..d).map(|_| rows(TABLE_FACTORS)).collect(), rows(TABLE_INPUTS));
        let (matrices, x_rows, per_output) = match mode {
            Mode::Shared => (vec![batch, d, n, m], batch, batch),
            Mode::Distinct => (vec![batch, d, n, m], batch, 1),
            Mode::Common => (vec![d, n, m], batch, 1),
            Mode::Indexed => (vec![TABLE_FACTORS, n, m], TABLE_INPUTS, ITEMS_PER_OUTPUT),
        };
        let mut outputs: Vec<usize> = (0..batch).map(|item| item / per_output).collect();
        if mode == Mode::Indexed {
            outputs.shuffle(rng);
        }
        let y = if mode == Mode::Shared {
            vec![lens[0]]
        } else {
            vec![batch.div_ceil(per_output), lens[0]]
        };
        let random = |shape: &[usize]| Random::new(&bench.device, shape);
        let (matrices, x, y) = (random(&matrices)?, random(&[x_rows, lens[1]])?, random(&y)?);
        Ok(Self { mode, d, shape: [m, n], batch, matrices, x, y, factor_rows, inputs, outputs })
    }

    /// Those of the factors, of x and of y.
    fn upload_indices(&self, device: &Device) -> Result<Vec<Array<i64>>> {
        let upload = |rows: &Vec<usize>| {
            Ok(device
                .upload(&rows.iter().map(|&row| row as i64).collect::<Vec<_>>(), [rows.len()])?)
        };
        self.factor_rows.iter().chain([&self.inputs, &self.outputs]).map(upload).collect()
    }

    fn beta(&self) -> f64 {
        f64::from(self.mode != Mode::Common)
    }

    fn output_count(&self) -> usize {
        self.outputs.iter().max().map_or(0, |last| last + 1)
    }

    fn factors(&self) -> Result<Vec<View<'_, T>>> {
        let all = self.matrices.view()?.t();
        let factor = |index| {
            if self.mode == Mode::Indexed {
                Ok(all)
            } else {
                all.select(all.shape().len() - 3, index)
            }
        };
        Ok((0..self.d).map(factor).collect::<Result<_, _>>()?)
    }

    fn work(&self) -> Result<Work> {
        let [m, n] = self.shape;
        if self.mode == Mode::Indexed || n > SMALL {
            let per_item: usize = (1..=self.d as u32)
                .map(|done| 2 * m.pow(done) * n.pow(self.d as u32 + 1 - done))
                .sum();
            return Ok(Work::Operations(self.batch * per_item));
        }
        let y_sweeps = if self.mode == Mode::Common { 1 } else { 2 };
        Ok(Work::Bytes(
            (self.matrices.view()?.len() + self.x.view()?.len() + y_sweeps * self.y.view()?.len())
                * size_of::<T>(),
        ))
    }

    /// Each product applies the factor of the fastest axis and makes that axis the slowest. A shared
    /// output takes one more, with a row of ones.
    fn as_gemms(&self, factors: &[View<'_, T>], y: &Array<T>) -> Result<Gemms<T>> {
        let (batch, [m, n], device) = (self.batch, self.shape, y.device());
        let room = batch * m.max(n).pow(self.d as u32);
        let scratch = vec![
            device.zeros([room])?,
            device.zeros([room])?,
            device.full(T::narrow(1.0), [1, 1, batch])?,
        ];
        let (mut products, mut input) = (Vec::new(), self.x.view()?);
        for (done, factor) in factors.iter().rev().enumerate() {
            let rest = input.len() / batch / n;
            let is_final = done + 1 == self.d && self.mode != Mode::Shared;
            let output = if is_final {
                y.view()
            } else {
                scratch[done % 2].view().slice(0, ..batch * m * rest)?
            };
            let (factor, beta) =
                (factor.broadcast([batch, m, n])?, if is_final { self.beta() } else { 0.0 });
            products.push(Product::new(
                1.0,
                factor,
                input.reshape([batch, rest, n])?.t(),
                beta,
                output.reshape([batch, m, rest])?,
            ));
            input = output;
        }
        if self.mode == Mode::Shared {
            products.push(Product::new(
                1.0,
                scratch[2].view(),
                input.reshape([1, batch, y.len()])?,
                1.0,
                y.view().reshape([1, 1, y.len()])?,
            ));
        }
        Ok((products, scratch))
    }

    /// A stretch of one output, and where it starts in y. Of a sum over the whole batch it is the
    /// last few elements, which the last row of each leading factor gives.
    fn expected(&self, factors: &[View<'_, T>], output: usize) -> Result<(usize, Vec<Expected>)> {
        let ([m, n], y) = (self.shape, self.y.view()?);
        let rows =
            |factor: usize| if self.mode == Mode::Shared && factor + 1 < self.d { 1 } else { m };
        let len: usize = (0..self.d).map(rows).product();
        let start = (output + 1) * m.pow(self.d as u32) - len;
        let mut sum = Kronecker::new(
            self.beta(),
            &self.y.values(y.reshape([y.len()])?.slice(0, start..start + len)?),
        );
        for item in (0..self.batch).filter(|&item| self.outputs[item] == output) {
            let mut values = Vec::new();
            for (index, factor) in factors.iter().enumerate() {
                let own = if self.mode == Mode::Common {
                    *factor
                } else {
                    factor.select(0, self.factor_rows[index][item])?
                };
                values.push(self.matrices.values(own.slice(0, m - rows(index)..)?));
            }
            let matrices: Vec<_> = values
                .iter()
                .map(|values| Matrix { values, shape: [values.len() / n, n] })
                .collect();
            sum.add(1.0, &matrices, &self.x.values(self.x.view()?.select(0, self.inputs[item])?));
        }
        Ok((start, sum.expected::<T>()))
    }
}
