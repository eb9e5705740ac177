//! Saves the results of a batch, some of whose members may have failed.

use std::path::Path;

use ferrokern::dynamic::{DynArray, Elements, Report, Value, Verdict};
use ferrokern::{Complex, Regularity};

use crate::{Failure, Result, note, npy};

/// Writes `x`, whose members have `core_rank` axes, and names those that failed. One that is not
/// finite has failed too. `reported_as` gives a member's index in the report.
pub fn save(
    path: &Path,
    (x, report): (DynArray, impl Report),
    core_rank: usize,
    reported_as: impl Fn(usize) -> usize,
) -> Result<()> {
    let mut elements = x.download()?;
    // A file of a few bytes can hold any number of empty members, so those are not listed.
    if x.bytes() == 0 {
        return npy::save_elements(path, &elements, x.shape());
    }
    let (of, reports): (_, Vec<_>) = (elements.of, report.each()?.collect());
    let nan = Value::Complex(Complex::new(f64::NAN, f64::NAN)).to_bits(of).to_le_bytes();
    let member_bytes = of.bytes * x.shape().iter().rev().take(core_rank).product::<usize>();
    let mut failures = 0;
    for (index, bytes) in elements.bytes.to_mut().chunks_exact_mut(member_bytes).enumerate() {
        let member = reports[reported_as(index)];
        let result = Elements { of, bytes: (&*bytes).into() };
        match member.verdict {
            Verdict::Good
            | Verdict::Irregular(Regularity::NearlySingular | Regularity::Unstable) => {
                if !result.values().all(Value::is_finite) {
                    let fault = format_args!("has a result that is not finite in {of}");
                    note(format_args!("member {index} {fault} (written as computed)"));
                } else if member.verdict != Verdict::Good {
                    note(format_args!("member {index} {member} (written as computed)"));
                } else {
                    continue;
                }
            }
            _ => {
                note(format_args!("member {index} {member} (written as NaN)"));
                bytes
                    .chunks_exact_mut(of.bytes)
                    .for_each(|to| to.copy_from_slice(&nan[..of.bytes]));
            }
        }
        failures += 1;
    }
    npy::save_elements(path, &elements, x.shape())?;
    match (failures, x.bytes() / member_bytes) {
        (0, _) => Ok(()),
        (_, members) => Err(Failure::Numerical(format!("{failures} of {members} members failed"))),
    }
}

/// The row-major index in `own` of the member that is broadcast to this `index` in `batch`.
pub fn before_broadcast(mut index: usize, batch: &[usize], own: &[usize]) -> usize {
    let (mut found, mut stride) = (0, 1);
    for (&extent, &own) in batch.iter().rev().zip(own.iter().rev()) {
        found += index % extent % own * stride;
        (index, stride) = (index / extent, stride * own);
    }
    found
}
