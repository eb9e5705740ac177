//! Saves the results of a batch, some of whose members may have failed.

use std::collections::HashMap;
use std::path::Path;

use ferrokern::dynamic::{DynArray, NumpyType, Report, Value, Verdict};
use ferrokern::{Complex, Regularity};

use crate::npy::{self, Staged};
use crate::{Failure, Result, note};

/// Writes `x`, whose members have `core_rank` axes, and names those that failed. One that is not
/// finite has failed too. `reported_as` gives a member's index in the report.
pub fn save(
    path: &Path,
    outcome: (DynArray, impl Report),
    core_rank: usize,
    reported_as: impl Fn(usize) -> usize,
) -> Result<()> {
    save_beside(Vec::new(), path, outcome, core_rank, reported_as)
}

/// The same, for a result that belongs with `others`. No file is replaced until all are written.
pub fn save_beside(
    others: Vec<Staged>,
    path: &Path,
    (x, report): (DynArray, impl Report),
    core_rank: usize,
    reported_as: impl Fn(usize) -> usize,
) -> Result<()> {
    let of = NumpyType::from(x.dtype());
    let commit = |own| others.into_iter().chain([own]).try_for_each(Staged::commit);
    // A file of a few bytes can hold any number of empty members, so those are not listed.
    if x.bytes() == 0 {
        return commit(npy::stage(path, &x, of)?);
    }
    let (len, bad): (usize, HashMap<_, _>) =
        (x.shape().iter().rev().take(core_rank).product(), report.bad()?.into_iter().collect());
    let mut is_finite = vec![true; x.bytes() / of.bytes / len];
    for piece in npy::download(&x)? {
        let (first, elements) = piece?;
        for (index, _) in (first..).zip(elements.values()).filter(|(_, value)| !value.is_finite()) {
            is_finite[index / len] = false;
        }
    }

    let (mut failures, mut is_void) = (0, vec![false; is_finite.len()]);
    for (index, is_finite) in is_finite.into_iter().enumerate() {
        match bad.get(&reported_as(index)) {
            Some(member) if !has_result(member.verdict) => {
                note(format_args!("member {index} {member} (written as NaN)"));
                is_void[index] = true;
            }
            _ if !is_finite => note(format_args!(
                "member {index} has a result that is not finite in {of} (written as computed)"
            )),
            Some(member) => note(format_args!("member {index} {member} (written as computed)")),
            None => continue,
        }
        failures += 1;
    }
    let nan = Value::Complex(Complex::new(f64::NAN, f64::NAN)).to_bits(of).to_le_bytes();
    let pieces = npy::download(&x)?.map(|piece| {
        let (first, mut elements) = piece?;
        let all = (first..).zip(elements.bytes.to_mut().chunks_exact_mut(of.bytes));
        all.filter(|(index, _)| is_void[index / len])
            .for_each(|(_, to)| to.copy_from_slice(&nan[..of.bytes]));
        Ok(elements)
    });
    commit(npy::stage_pieces(path, (of, x.shape()), pieces)?)?;
    match (failures, is_void.len()) {
        (0, _) => Ok(()),
        (_, members) => Err(Failure::Numerical(format!("{failures} of {members} members failed"))),
    }
}

fn has_result(verdict: Verdict) -> bool {
    matches!(verdict, Verdict::Irregular(Regularity::NearlySingular | Regularity::Unstable))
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
