//! Five operations on normal values and on threes, each bit-exact.

use ferrokern::{Binary, Operand};
use rand::RngExt;
use rand_distr::StandardNormal;

use super::{Checker, Work, exactly};
use crate::Result;

pub fn check(checker: &mut Checker) -> Result<()> {
    let mut normal =
        || (0..100 * 200).map(|_| checker.rng.sample(StandardNormal)).collect::<Vec<f64>>();
    let (a, b) = (normal(), normal());
    check_operations(checker, "100x200 normal", [100, 200], &a, &b)?;
    check_operations(checker, "16x16 threes", [16, 16], &[3.0; 256], &[3.0; 256])
}

fn check_operations(
    checker: &mut Checker,
    data: &str,
    shape: [usize; 2],
    a: &[f64],
    b: &[f64],
) -> Result<()> {
    let (left, right) = (checker.device.upload(a, shape)?, checker.device.upload(b, shape)?);
    type Exact = fn(f64, f64) -> f64;
    let cases: [(&str, Binary, Operand<f64>, Exact); 5] = [
        ("a + b", Binary::Add, right.view().into(), |a, b| a + b),
        ("a * b", Binary::Mul, right.view().into(), |a, b| a * b),
        ("a + 5.3", Binary::Add, 5.3.into(), |a, _| a + 5.3),
        ("a * 6", Binary::Mul, 6.0.into(), |a, _| a * 6.0),
        ("max(a, 0)", Binary::Max, 0.0.into(), |a, _| a.max(0.0)),
    ];
    for (name, operation, operand, exact) in cases {
        let mut out = checker.device.full(f64::NAN, shape)?;
        operation.run(&left, operand, out.view_mut())?;
        let (result, arrays) =
            (out.to_vec()?, if let Operand::Scalar(_) = operand { 2 } else { 3 });
        let timing = checker.time(Work::Bytes(arrays * size_of_val(a)), || {
            operation.run(&left, operand, out.view_mut())
        })?;
        let expected = exactly(a.iter().zip(b).map(|(&a, &b)| exact(a, b)));
        checker.record(&format!("{name} f64 {data}"), &result, &expected, timing)?;
    }
    Ok(())
}
