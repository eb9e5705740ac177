//! `ferrokern verify`: the reference workloads, checked against the CPU.

mod complex;
mod elementwise;
mod gemm;
mod inverse;
mod kronmult;
mod orthogonal;
mod reduce;

use std::time::Duration;

use clap::ValueEnum;
use ferrokern::Device;
use ferrokern::dynamic::raw;
use ferrokern::reference::{Checked, Deviation, Expected};
use indicatif::ProgressBar;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use serde_json::json;

use crate::{Failure, Result, print};

#[derive(clap::Args, Default, PartialEq)]
pub struct Verify {
    /// Check this family alone
    #[arg(long, value_name = "FAMILY")]
    only: Option<Family>,
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
    /// Spoil one element of every result, to show that the checks can fail
    #[arg(long, hide = true)]
    spoil_results: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Family {
    Reduce,
    Elementwise,
    Gemm,
    Inverse,
    Kronmult,
    Orthogonal,
    Complex,
}

/// What one call does, for its rate.
#[derive(Clone, Copy)]
enum Work {
    Bytes(usize),
    Operations(usize),
}

/// How long a call took on a GPU, and what it did.
type Timing = Option<(Duration, Work)>;

/// Runs a family's cases and keeps their verdicts.
struct Checker<'a> {
    device: &'a Device,
    options: &'a Verify,
    family: String,
    rng: ChaCha8Rng,
    progress: ProgressBar,
    checks: Vec<serde_json::Value>,
}

impl Verify {
    pub fn run(&self, device: &Device) -> Result<()> {
        let info = device.info();
        if !self.json {
            let timings = if info.is_simulator {
                String::new()
            } else {
                format!("{:>11}{:>15}", "time", "rate")
            };
            print(format_args!(
                "{:<12}{:<50}{:>10}{:>10}  verdict{timings}",
                "family", "case", "error", "allowed"
            ))?;
        }
        let progress = ProgressBar::new_spinner();
        let mut checks = Vec::new();
        for &family in Family::value_variants()
            .iter()
            .filter(|&&family| self.only.is_none_or(|only| only == family))
        {
            // Each family has the same data with or without the others.
            let (name, rng) =
                (format!("{family:?}").to_lowercase(), ChaCha8Rng::seed_from_u64(family as u64));
            progress.set_message(name.clone());
            let mut checker = Checker {
                device,
                options: self,
                family: name,
                rng,
                progress: progress.clone(),
                checks,
            };
            match family {
                Family::Reduce => reduce::check(&mut checker),
                Family::Elementwise => elementwise::check(&mut checker),
                Family::Gemm => gemm::check(&mut checker),
                Family::Inverse => inverse::check(&mut checker),
                Family::Kronmult => kronmult::check(&mut checker),
                Family::Orthogonal => orthogonal::check(&mut checker),
                Family::Complex => complex::check(&mut checker),
            }?;
            checks = checker.checks;
        }
        progress.finish_and_clear();

        let (total, failed) =
            (checks.len(), checks.iter().filter(|check| check["passed"] == false).count());
        if self.json {
            print(format_args!("{:#}", json!({"device": info.name, "checks": checks})))?;
        } else {
            let place =
                if info.is_simulator { "the CPU simulator. No GPU was used" } else { &info.name };
            print(format_args!("\n{} of {total} checks passed on {place}.", total - failed))?;
        }
        if failed == 0 {
            Ok(())
        } else {
            Err(Failure::Numerical(format!("{failed} of {total} checks failed")))
        }
    }
}

impl Checker<'_> {
    fn uniform<T: Checked>(&mut self, len: usize, range: std::ops::Range<f64>) -> Vec<T> {
        (0..len).map(|_| T::narrow(self.rng.random_range(range.clone()))).collect()
    }

    /// On a GPU, the time of a call that has run before, so that its kernels are loaded.
    fn time(&self, work: Work, mut call: impl FnMut() -> ferrokern::Result<()>) -> Result<Timing> {
        if self.device.info().is_simulator {
            return Ok(None);
        }
        let times = (0..3)
            .map(|_| raw::time(self.device, &mut call))
            .collect::<ferrokern::Result<Vec<_>>>()?;
        Ok(times.into_iter().flatten().min().map(|time| (time, work)))
    }

    /// Judges a result, and reports it.
    fn record<T: Checked>(
        &mut self,
        case: &str,
        result: &[T],
        expected: &[Expected],
        timing: Timing,
    ) -> Result<()> {
        let mut result = result.to_vec();
        if let (true, Some(last)) = (self.options.spoil_results, result.last_mut()) {
            *last = T::narrow(last.widen() + 1.0 + last.widen().abs() / 100.0);
        }
        let worst = Deviation::of(&result, expected);
        let (Deviation { error, allowed, .. }, passed) = (worst, worst.passes());
        // JSON has no infinity.
        self.checks.push(json!({"family": self.family, "case": case, "error": error.min(f64::MAX), "allowed": allowed, "passed": passed}));
        self.progress.tick();
        if self.options.json {
            return Ok(());
        }
        let speed = timing.map(|(time, work)| {
            let (count, unit) = match work {
                Work::Bytes(bytes) => (bytes, "GB/s"),
                Work::Operations(operations) => (operations, "GFLOP/s"),
            };
            format!(
                "{:>8.1} µs{:>15}",
                time.as_secs_f64() * 1e6,
                format!("{:.1} {unit}", count as f64 / time.as_secs_f64() / 1e9)
            )
        });
        let (family, verdict) = (&self.family, if passed { "ok" } else { "FAILED" });
        let line = format!(
            "{family:<12}{case:<50}{error:>10.1e}{allowed:>10.1e}  {verdict:<7}{}",
            speed.unwrap_or_default()
        );
        self.progress.suspend(|| print(line.trim_end()))
    }
}

fn exactly(values: impl IntoIterator<Item = f64>) -> Vec<Expected> {
    values.into_iter().map(Expected::exactly).collect()
}

fn transposed<T: Copy>(matrix: &[T], [rows, columns]: [usize; 2]) -> Vec<T> {
    (0..rows * columns).map(|index| matrix[index % rows * columns + index / rows]).collect()
}
