//! Reductions and elementwise operations, which are measured against the copy rate.

use anyhow::{Result, bail, ensure};
use ferrokern::reference::{self, Checked, Expected};
use ferrokern::{Binary, Number, Reduce, View};

use crate::data::{PERIOD, Random, check, samples};
use crate::{Bench, Row, Work, numbers};

/// Elements between the rows of a padded matrix.
const PADDING: usize = 64;

/// `LEN`, or `ROWSxCOLUMNS` and then `axisK`, or `transposed` or `padded` for all elements.
pub fn reduce<T: Number<Total = T> + Checked>(
    bench: &Bench,
    operation: &str,
    case: &[&str],
) -> Result<Row> {
    let (shape, axis) = match (case.first().map(|shape| numbers(shape)), case.get(1)) {
        (Some(shape), None) if shape.len() == 1 => (vec![1, shape[0]], 1),
        (Some(shape), Some(&"axis0")) if shape.len() == 2 => (shape, 0),
        (Some(shape), Some(&"axis1")) if shape.len() == 2 => (shape, 1),
        (Some(shape), Some(&twist @ ("transposed" | "padded"))) if shape.len() == 2 => {
            return sum_of_view::<T>(bench, operation, [shape[0], shape[1]], twist == "padded");
        }
        _ => bail!("no such case"),
    };
    // Half of the factors are the reciprocals of the others, which keeps a product of 2²⁸ of them in
    // range. They lie far apart: products of about 1 fall just beside ties, and their rounding drifts.
    let (mut factors, mut drawn) = (Vec::new(), 0..);
    let data = Random::<T>::mapped(&bench.device, &shape, |value| match operation {
        "product" if drawn.next() < Some(PERIOD / 2) => *factors.push_mut(1.0 + value * 0.03),
        "product" => factors.pop().map_or(1.0, f64::recip),
        // Small enough for their sum to fit an f16.
        _ if size_of::<T>() == 2 => value.abs() / 4096.0,
        _ => value.abs(),
    })?;
    let (x, mut out) = (data.view()?, bench.device.zeros::<T>([shape[1 - axis]])?);
    let mut indices = bench.device.zeros::<i64>(out.shape())?;
    let times = bench.timer.medians(&mut [&mut || {
        Ok(match operation {
            "argmax" => Reduce::argmax().axis(axis).run(x, indices.view_mut()),
            "sum" => Reduce::sum().axis(axis).run(x, out.view_mut()),
            "product" => Reduce::product().axis(axis).run(x, out.view_mut()),
            "max" => Reduce::max().axis(axis).run(x, out.view_mut()),
            _ => bail!("no such case"),
        }?)
    }])?;

    for line in samples(out.len()) {
        // A whole array is so many periods and a rest.
        let (repeats, rest) = match out.len() {
            1 => (
                x.len() / data.period.len(),
                reference::widen(&data.period[..x.len() % data.period.len()]),
            ),
            _ => (0, data.values(x.select(1 - axis, line)?)),
        };
        let period = reference::widen(if repeats > 0 { &data.period[..] } else { &[] });
        let greatest = period.iter().chain(&rest).copied().fold(0.0, f64::max);
        if operation == "argmax" {
            let first =
                period.iter().chain(&rest).position(|&value| value == greatest).unwrap_or(0);
            check(
                "Ferrokern",
                indices.view().select(0, line)?,
                &[Expected::exactly(first as f64)],
            )?;
            continue;
        }
        let (value, roundings) = match operation {
            "sum" => {
                (reference::sum(&period).value * repeats as f64 + reference::sum(&rest).value, 64.0)
            }
            "product" => (
                reference::product(&period).value.powi(repeats as i32)
                    * reference::product(&rest).value,
                (x.len() as f64).sqrt() * 64.0,
            ),
            _ => (greatest, 0.0),
        };
        check(
            "Ferrokern",
            out.view().select(0, line)?,
            &[Expected { value, allowed: roundings * T::ROUNDOFF.min(f32::ROUNDOFF) * value }
                .rounded_to::<T>()],
        )?;
    }
    Ok(Row {
        microseconds: times[0],
        work: Work::Bytes((x.len() + out.len()) * size_of::<T>()),
        peer: None,
    })
}

/// The sum of a matrix that is padded, or else transposed. It must have the bits of its copy's.
fn sum_of_view<T: Number<Total = T> + Checked>(
    bench: &Bench,
    operation: &str,
    [rows, columns]: [usize; 2],
    is_padded: bool,
) -> Result<Row> {
    ensure!(operation == "sum", "no such case");
    let stored = if is_padded { [rows, columns + PADDING] } else { [columns, rows] };
    let data = Random::<T>::mapped(&bench.device, &stored, |value| value / 4096.0)?;
    let x = if is_padded { data.view()?.slice(1, ..columns)? } else { data.view()?.t() };
    let mut out = bench.device.zeros::<T>([])?;
    let times = bench.timer.medians(&mut [&mut || Ok(Reduce::sum().run(x, out.view_mut())?)])?;
    check("Ferrokern", out.view(), &[Expected::exactly(x.to_array()?.sum()?.widen())])?;
    Ok(Row { microseconds: times[0], work: Work::Bytes(x.len() * size_of::<T>()), peer: None })
}

/// `LEN` or `ROWSxCOLUMNS`, then perhaps `misaligned`, `broadcast-row` or `transposed`.
pub fn map<T: Number + Checked>(bench: &Bench, operation: &str, case: &[&str]) -> Result<Row> {
    let shape = match case.first().map(|shape| numbers(shape)).as_deref() {
        Some(&[len]) => [1, len],
        Some(&[rows, columns]) => [rows, columns],
        _ => bail!("no such case"),
    };
    let (len, twist) = (shape[0] * shape[1], case.get(1).copied());
    let data =
        [Random::<T>::new(&bench.device, &[len + 1])?, Random::new(&bench.device, &[len + 1])?];
    let first = usize::from(twist == Some("misaligned"));
    let operand = |side: usize| -> Result<View<'_, T>> {
        Ok(data[side].view()?.slice(0, first..first + len)?.reshape(shape)?)
    };
    let a = if twist == Some("transposed") { operand(0)?.t() } else { operand(0)? };
    let b = if twist == Some("broadcast-row") {
        operand(1)?.select(0, 0)?.broadcast(shape)?
    } else {
        operand(1)?.reshape(a.shape())?
    };
    let (arrays, exact): (usize, fn(f64, f64) -> f64) = match operation {
        "add" => (if twist == Some("broadcast-row") { 2 } else { 3 }, |a, b| a + b),
        "max-scalar" => (2, |a, _| a.max(0.0)),
        "copy" => (2, |a, _| a),
        _ => bail!("no such case"),
    };

    let mut out = bench.device.zeros::<T>(a.shape())?;
    let times = bench.timer.medians(&mut [&mut || {
        Ok(match operation {
            "add" => Binary::Add.run(a, b, out.view_mut()),
            "max-scalar" => Binary::Max.run(a, T::default(), out.view_mut()),
            _ => out.copy_from(a),
        }?)
    }])?;

    // A few of the short lines, which together reach both ends of the long ones.
    let axis = usize::from(a.shape()[1] >= a.shape()[0]);
    for line in samples(a.shape()[axis]) {
        let (a, b) = (data[0].values(a.select(axis, line)?), data[1].values(b.select(axis, line)?));
        let expected: Vec<_> = a
            .into_iter()
            .zip(b)
            .map(|(a, b)| Expected::exactly(T::narrow(exact(a, b)).widen()))
            .collect();
        check("Ferrokern", out.view().select(axis, line)?, &expected)?;
    }
    Ok(Row { microseconds: times[0], work: Work::Bytes(arrays * len * size_of::<T>()), peer: None })
}
