//! Inverses and their residuals.

use twofloat::TwoFloat;

use super::{Checked, Expected, gemm};

/// The inverse of a regular matrix of order `n`, by elimination with partial pivoting. An inverse X
/// that is right in `T` may be off by a multiple of the unit roundoff times |X|·|A|·|X|.
pub fn inverse<T: Checked>(n: usize, a: &[f64]) -> Vec<Expected> {
    let identity = |row: usize| (0..n).map(move |column| f64::from(row == column));
    let mut rows: Vec<Vec<TwoFloat>> = (0..n)
        .map(|row| {
            a[row * n..][..n].iter().copied().chain(identity(row)).map(TwoFloat::from).collect()
        })
        .collect();
    for step in 0..n {
        let size = |row: &usize| rows[*row][step].hi().abs();
        let pivot = (step..n).max_by(|a, b| size(a).total_cmp(&size(b))).unwrap_or(step);
        rows.swap(step, pivot);
        let scaled: Vec<TwoFloat> =
            rows[step].iter().map(|value| value / rows[step][step]).collect();
        for row in &mut rows {
            let factor = row[step];
            row.iter_mut()
                .zip(&scaled)
                .skip(step)
                .for_each(|(value, scaled)| *value -= factor * scaled);
        }
        rows[step] = scaled;
    }
    let x: Vec<f64> = rows.iter().flat_map(|row| row[n..].iter().map(TwoFloat::hi)).collect();

    let magnitudes = |matrix: &[f64]| matrix.iter().map(|value| value.abs()).collect::<Vec<_>>();
    let sensitivity = multiply(n, &magnitudes(&x), &multiply(n, &magnitudes(a), &magnitudes(&x)));
    let roundings = 2.0 + 4.0 * (n as f64).sqrt();
    let expected = |(&value, sensitivity): (&f64, f64)| Expected {
        value,
        allowed: roundings * T::ROUNDOFF * sensitivity,
    };
    x.iter().zip(sensitivity).map(expected).collect()
}

/// ‖I − A·X‖ in the Frobenius norm, and how far off it may be if it is computed in `T`.
pub fn residual<T: Checked>(n: usize, a: &[f64], x: &[f64]) -> Expected {
    let transposed: Vec<f64> = (0..n * n).map(|index| x[index % n * n + index / n]).collect();
    let one = T::narrow(1.0);
    let entries = gemm([n; 3], T::narrow(-1.0), a, &transposed, one, &identity(n));
    let norm = |part: fn(&Expected) -> f64| {
        entries.iter().map(|entry| part(entry).powi(2)).sum::<f64>().sqrt()
    };
    let value = norm(|entry| entry.value);
    Expected { value, allowed: norm(|entry| entry.allowed) + (n * n) as f64 * T::ROUNDOFF * value }
}

/// Whether `steps` exact Newton steps from `start` make the residual vanish, or `None` if it is
/// then neither tiny nor huge. Each step squares I − A·X.
pub fn newton_converges(n: usize, a: &[f64], start: &[f64], steps: u32) -> Option<bool> {
    let mut r: Vec<f64> =
        identity(n).iter().zip(multiply(n, a, start)).map(|(one, ax)| one - ax).collect();
    for _ in 0..steps {
        r = multiply(n, &r, &r);
        match r.iter().map(|value| value.abs()).sum::<f64>() {
            ..1e-30 => return Some(true),
            1e30.. => return Some(false),
            _ => {}
        }
    }
    None
}

fn identity(n: usize) -> Vec<f64> {
    (0..n * n).map(|index| f64::from(index % (n + 1) == 0)).collect()
}

fn multiply(n: usize, a: &[f64], b: &[f64]) -> Vec<f64> {
    let element = |index: usize| (0..n).map(|k| a[index / n * n + k] * b[k * n + index % n]).sum();
    (0..n * n).map(element).collect()
}
