//! Saves the results of a batch, some of whose members may have failed.

use std::path::Path;

use ferrokern::{Array, Condition, Float, Regularity};

use crate::npy::{self, Dtype, Stored, Value};
use crate::{Failure, Result, note};

/// What is wrong with a member.
#[derive(Clone)]
pub struct Fault {
    /// It follows "member 3".
    pub description: String,
    /// Whether the result is written as computed, instead of as NaN.
    pub is_kept: bool,
}

impl Fault {
    pub fn of(Condition { regularity, reciprocal, .. }: Condition) -> Option<Self> {
        let is_kept = matches!(regularity, Regularity::NearlySingular | Regularity::Unstable);
        let description = if regularity == Regularity::NearlySingular {
            format!("is {regularity}: its reciprocal condition is {reciprocal:.1e}")
        } else {
            format!("is {regularity}")
        };
        (regularity != Regularity::Regular).then_some(Self { description, is_kept })
    }
}

/// Writes `x`, which has a member for each of `faults`, and names those that failed. A member that
/// is not finite as a `dtype` has failed too.
pub fn save<T: Float + Stored>(
    path: &Path,
    mut x: Array<T>,
    dtype: Dtype,
    faults: Vec<Option<Fault>>,
) -> Result<()> {
    let (values, members) = (x.to_vec()?, faults.len());
    let len = values.len() / members.max(1);
    let is_finite = |value: &T| value.to_value().cast(dtype).to_f64().is_finite();
    let mut failures = 0;
    for (index, fault) in faults.into_iter().enumerate() {
        let fault = match fault {
            Some(fault) if !fault.is_kept => fault,
            _ if !values[index * len..][..len].iter().all(is_finite) => Fault {
                description: format!("has a result that is not finite in {dtype}"),
                is_kept: true,
            },
            Some(fault) => fault,
            None => continue,
        };
        let written = if fault.is_kept { "as computed" } else { "as NaN" };
        note(format_args!("member {index} {} (written {written})", fault.description));
        if !fault.is_kept {
            let mut member = x.view_mut().reshape([members, len])?.select(0, index)?;
            member.fill(T::from_value(Value::Float(f64::NAN)))?;
        }
        failures += 1;
    }
    npy::save(path, &x, dtype)?;
    match failures {
        0 => Ok(()),
        _ => Err(Failure::Numerical(format!("{failures} of {members} members failed"))),
    }
}
