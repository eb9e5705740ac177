//! Sum, min and max of 10,000 values, and the product of 20.

use ferrokern::reference::{self, Expected, widen};
use ferrokern::{Array, Result as Outcome};

use super::{Checker, Work, exactly};
use crate::Result;

pub fn check(checker: &mut Checker) -> Result<()> {
    let (values, factors): (Vec<f32>, Vec<f32>) =
        (checker.uniform(10_000, 0.0..1.0), checker.uniform(20, 1.01..2.01));
    let (x, few) = (
        checker.device.upload(&values, [values.len()])?,
        checker.device.upload(&factors, [factors.len()])?,
    );
    let extreme = |start, pick: fn(f64, f64) -> f64| {
        Expected::exactly(widen(&values).into_iter().fold(start, pick))
    };

    type Reduction = fn(&Array<f32>) -> Outcome<f32>;
    let cases: [(&str, Reduction, _, _); 4] = [
        ("sum", Array::sum, &x, reference::sum(&values)),
        ("min", Array::min, &x, extreme(f64::INFINITY, f64::min)),
        ("max", Array::max, &x, extreme(f64::NEG_INFINITY, f64::max)),
        ("product", Array::product, &few, reference::product(&factors)),
    ];
    for (name, reduce, array, expected) in cases {
        let result = reduce(array)?;
        let timing = checker
            .time(Work::Bytes(array.len() * size_of::<f32>()), || reduce(array).map(drop))?;
        checker.record(&format!("{name} f32 {}", array.len()), &[result], &[expected], timing)?;
    }
    checker.record("input unchanged", &x.to_vec()?, &exactly(widen(&values)), None)
}
