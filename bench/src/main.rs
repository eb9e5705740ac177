//! Times Ferrokern beside cuBLAS. docs/performance.md gives the method.

mod chart;
mod complex;
mod cublas;
mod data;
mod direct;
mod draw;
mod fit;
mod gemm;
mod kronmult;
mod lapack;
mod linalg;
mod memory_bound;
mod newton;
mod orthogonal;
mod polar;
mod results;
mod summary;
mod timer;

use std::cell::RefCell;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;
use cudarc::driver::sys as cuda;
use ferrokern::internals::{self, Overrides};
use ferrokern::{Complex, Device, bf16, f16};
use indicatif::{ProgressBar, ProgressStyle};

use cublas::Cublas;
use results::{Results, Timing};
use timer::Timer;

const CASES: &str = include_str!("cases.txt");

/// Times Ferrokern beside cuBLAS on a GPU, and checks every result
#[derive(Parser)]
struct Arguments {
    /// Run only the cases that contain one of these. A full name that is not listed is run too
    filters: Vec<String>,
    /// Also write the results to this file
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Also draw the speed-ups, as SVG
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
    /// Measure nothing, and draw the results in this file
    #[arg(long, value_name = "JSON", requires = "chart", conflicts_with = "json")]
    from: Option<PathBuf>,
    /// Print the names of the cases and stop
    #[arg(long)]
    list: bool,
    /// Take the cases from a sweep of kronmult over n = 2…10 and d = 1…6 instead
    #[arg(long)]
    kronmult_sizes: bool,
    /// Draw the cases at random instead. The filters are then families: gemm, batched, inverse, kronmult, memory or orthogonal
    #[arg(long, value_name = "SEED")]
    draw: Option<u64>,
    /// How many to draw of each family
    #[arg(long, default_value_t = 100, requires = "draw")]
    count: usize,
    /// Also time every legal plan of each GEMM, or the N that the planner thinks cheapest, and up to N good plans of each kronmult
    #[arg(long, value_name = "N", num_args = 0..=1, default_missing_value = "1000000", require_equals = true)]
    plans: Option<usize>,
    /// Measure nothing, and fit the cost models to the plans in these files
    #[arg(long, value_name = "JSON", num_args = 1.., exclusive = true)]
    fit: Vec<PathBuf>,
    /// The most times to repeat a case
    #[arg(long, default_value_t = 41, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// Use this kernel variant wherever it is legal
    #[arg(long)]
    variant: Option<String>,
    /// Print the plan of each GEMM
    #[arg(long)]
    explain: bool,
    /// Leave cuBLAS out
    #[arg(long)]
    no_peer: bool,
    /// The commit to name in the JSON file [default: what git says]
    #[arg(long)]
    commit: Option<String>,
    /// The index of the GPU
    #[arg(long, default_value_t = 0)]
    gpu: usize,
}

/// What every case works with.
struct Bench {
    device: Device,
    timer: Timer,
    cublas: Option<Cublas>,
    explains: bool,
    overrides: Overrides,
    /// How many plans of a GEMM to time.
    plans: usize,
    /// Those of the last case, as [`Timing::plans`] has them.
    timed_plans: RefCell<Vec<(String, f64)>>,
}

/// What a case did in one call.
enum Work {
    Bytes(usize),
    Operations(usize),
}

struct Row {
    microseconds: f64,
    work: Work,
    /// The peer's name and time.
    peer: Option<(&'static str, f64)>,
}

fn main() -> ExitCode {
    let outcome = run(&Arguments::parse());
    outcome
        .inspect_err(|error| eprintln!("error: {error:#}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn run(arguments: &Arguments) -> Result<()> {
    if !arguments.fit.is_empty() {
        return fit::print(&arguments.fit);
    }
    let cases = select(arguments);
    ensure!(!cases.is_empty(), "there are no such cases");
    if arguments.list {
        println!("{}", cases.join("\n"));
        return Ok(());
    }
    let results = match &arguments.from {
        Some(path) => Results::load(path)?,
        None => measure_all(arguments, &cases)?,
    };
    if arguments.draw.is_some() {
        summary::print_families(&results);
    }
    summary::print_choices(&results);
    if let Some(path) = &arguments.json {
        results.save(path)?;
    }
    if let Some(path) = &arguments.chart {
        results::save(path, &chart::draw(&results)?)?;
    }
    let failures = if arguments.from.is_some() { 0 } else { cases.len() - results.rows.len() };
    ensure!(failures == 0, "{failures} of {} cases failed", cases.len());
    Ok(())
}

/// Prints each case as it ends. One that fails gets no row in the results.
fn measure_all(arguments: &Arguments, cases: &[String]) -> Result<Results> {
    let bench = Bench::open(arguments)?;
    let (copy_gbps, launch_us) = (bench.timer.copy_gbps()?, bench.timer.launch_microseconds()?);
    let name = &bench.device.info().name;
    println!("{name}: copy {copy_gbps:.0} GB/s, launch {launch_us:.1} µs");
    println!("{:<48}{:>10}{:>16}{:>10}{:>9}  peer", "case", "µs", "rate", "peer µs", "speed-up");

    let progress = ProgressBar::new(cases.len() as u64)
        .with_style(ProgressStyle::with_template("{bar:30} {pos}/{len} {msg}")?);
    let mut rows = Vec::new();
    for case in cases {
        progress.set_message(case.clone());
        match bench.measure(case) {
            Ok(row) => {
                progress.suspend(|| println!("{case:<48}{}", row.columns(copy_gbps)));
                let (peer, peer_us) = row.peer.map(|(name, us)| (name.into(), us)).unzip();
                let (case, plans) = (case.clone(), bench.timed_plans.take());
                let timing =
                    rows.push_mut(Timing { case, us: row.microseconds, peer, peer_us, plans });
                if let Some(((best, us), excess)) = timing.best().zip(timing.excess()) {
                    let (count, excess) = (timing.plans.len(), 100.0 * excess);
                    progress.suspend(|| {
                        println!("  {excess:.0}% over the best of {count}, {us:.1} µs: {best}")
                    });
                }
            }
            Err(error) => progress.suspend(|| println!("{case:<48}FAILED: {error:#}")),
        }
        progress.inc(1);
    }
    progress.finish_and_clear();
    let commit = arguments.commit.clone().or_else(current_commit);
    Ok(Results { device: name.clone(), commit, copy_gbps, launch_us, rows })
}

fn select(arguments: &Arguments) -> Vec<String> {
    if let Some(seed) = arguments.draw {
        return draw::cases(seed, arguments.count, &arguments.filters);
    }
    let listed = if arguments.kronmult_sizes {
        kronmult::size_sweep()
    } else {
        CASES.lines().map(String::from).collect()
    };
    let matching = |filter: &String| {
        let found: Vec<_> = listed.iter().filter(|case| case.contains(filter)).cloned().collect();
        if found.is_empty() { vec![filter.clone()] } else { found }
    };
    if arguments.filters.is_empty() {
        listed
    } else {
        arguments.filters.iter().flat_map(matching).collect()
    }
}

fn current_commit() -> Option<String> {
    let output = std::process::Command::new("git").args(["rev-parse", "HEAD"]).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

impl Bench {
    fn open(arguments: &Arguments) -> Result<Self> {
        let device = Device::open(arguments.gpu).context("the bench needs a GPU")?;
        // cuBLAS and the driver's own copy work in the thread's context.
        let mut context = std::ptr::null_mut();
        // SAFETY: the stream is live, and so is its context for as long as the device.
        unsafe {
            cuda::cuStreamGetCtx(timer::stream(&device)?, &mut context).result()?;
            cuda::cuCtxSetCurrent(context).result()?;
        }
        let known = |name: &String| {
            internals::variants(&device)
                .into_iter()
                .find(|known| known == name)
                .with_context(|| format!("this card has no variant {name}"))
        };
        let variant = arguments.variant.as_ref().map(known).transpose()?;
        let overrides = Overrides { variant, ..Overrides::default() };
        let device = internals::with_overrides(&device, overrides);
        if arguments.plans.is_some() {
            for family in ["gemm_", "kronmult_", "map_copy"] {
                internals::compile(&device, family);
            }
        }
        Ok(Self {
            cublas: (!arguments.no_peer).then(|| Cublas::new(&device)).transpose()?,
            timer: Timer::new(&device, arguments.rounds.into())?,
            device,
            explains: arguments.explain,
            overrides,
            plans: arguments.plans.unwrap_or(0),
            timed_plans: RefCell::default(),
        })
    }

    fn measure(&self, case: &str) -> Result<Row> {
        match case.split('/').collect::<Vec<_>>()[..] {
            [family, "c64", ref rest @ ..] | [family, "direct", "c64", ref rest @ ..] => {
                complex::measure::<Complex<f32>>(self, family, rest)
            }
            [family, "c128", ref rest @ ..] | [family, "direct", "c128", ref rest @ ..] => {
                complex::measure::<Complex<f64>>(self, family, rest)
            }
            ["reduce", operation, "f32", ref rest @ ..] => {
                memory_bound::reduce::<f32>(self, operation, rest)
            }
            ["reduce", operation, "f64", ref rest @ ..] => {
                memory_bound::reduce::<f64>(self, operation, rest)
            }
            ["reduce", operation, "f16", ref rest @ ..] => {
                memory_bound::reduce::<f16>(self, operation, rest)
            }
            ["elementwise", operation, "f16", ref rest @ ..] => {
                memory_bound::map::<f16>(self, operation, rest)
            }
            ["elementwise", operation, "f32", ref rest @ ..] => {
                memory_bound::map::<f32>(self, operation, rest)
            }
            ["elementwise", operation, "f64", ref rest @ ..] => {
                memory_bound::map::<f64>(self, operation, rest)
            }
            ["gemm", "bf16", sizes, "gram"] => polar::measure_gram(self, sizes),
            ["inverse", "orthogonalize5", "bf16", sizes, batch] => {
                polar::measure_steps(self, sizes, batch)
            }
            ["gemm", "f64", ref rest @ ..] => gemm::measure::<f64, f64>(self, rest),
            ["gemm", "f32", ref rest @ ..] => gemm::measure::<f32, f32>(self, rest),
            ["gemm", "f16", ref rest @ ..] => gemm::measure::<f16, f32>(self, rest),
            ["gemm", "bf16", ref rest @ ..] => gemm::measure::<bf16, f32>(self, rest),
            ["gemm", "i8", ref rest @ ..] => gemm::measure::<i8, i32>(self, rest),
            ["inverse", "newton20", "f64", n, batch] => newton::measure::<f64>(self, n, batch),
            ["inverse", "newton20", "f32", n, batch] => newton::measure::<f32>(self, n, batch),
            ["inverse", "newton-early", "f64", n, batch] => {
                newton::measure_early::<f64>(self, n, batch)
            }
            ["inverse", "newton-early", "f32", n, batch] => {
                newton::measure_early::<f32>(self, n, batch)
            }
            ["inverse", job, "f64", n, batch] => direct::measure::<f64>(self, job, n, batch),
            ["inverse", job, "f32", n, batch] => direct::measure::<f32>(self, job, n, batch),
            ["linalg", job @ ("qr" | "lstsq" | "eigh" | "svd"), dtype, n, batch] => match dtype {
                "f64" => orthogonal::measure::<f64>(self, job, n, batch),
                "f32" => orthogonal::measure::<f32>(self, job, n, batch),
                _ => bail!("no such case"),
            },
            ["linalg", job, "f64", n, batch] => linalg::measure::<f64>(self, job, n, batch),
            ["linalg", job, "f32", n, batch] => linalg::measure::<f32>(self, job, n, batch),
            ["kronmult", "f64", shape, batch, mode] => {
                kronmult::measure::<f64>(self, shape, batch, mode)
            }
            ["kronmult", "f32", shape, batch, mode] => {
                kronmult::measure::<f32>(self, shape, batch, mode)
            }
            _ => bail!("no such case"),
        }
    }
}

impl Row {
    fn columns(&self, copy_gbps: f64) -> String {
        let time = self.microseconds;
        let rate = match self.work {
            Work::Bytes(bytes) => format!("{:.3} of copy", bytes as f64 / time / 1e3 / copy_gbps),
            Work::Operations(count) => format!("{:.1} TFLOP/s", count as f64 / time / 1e6),
        };
        let peer =
            self.peer.map(|(name, peer)| format!("{peer:>10.1}{:>9.2}  {name}", peer / time));
        format!("{time:>10.1}{rate:>16}{}", peer.unwrap_or_default())
    }
}

/// The numbers in a part of a case's name: 3, 8 and 6 in `d3n8x6`.
fn numbers(text: &str) -> Vec<usize> {
    text.split(|letter: char| !letter.is_ascii_digit())
        .filter_map(|digits| digits.parse().ok())
        .collect()
}

/// The only number in a part of a case's name.
fn number(text: &str) -> Result<usize> {
    let [number] = numbers(text)[..] else { bail!("no such case") };
    Ok(number)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn filters_pick_listed_cases_or_name_new_ones() {
        let arguments = Arguments::parse_from(["bench", "d6n8/b256", "gemm/f32/9x9x9/nn"]);
        let expected = [
            "kronmult/f64/d6n8/b256/shared",
            "kronmult/f64/d6n8/b256/distinct",
            "kronmult/f32/d6n8/b256/distinct",
            "gemm/f32/9x9x9/nn",
        ];
        assert_eq!(select(&arguments), expected);
    }
}
