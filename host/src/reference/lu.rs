//! LAPACK's pivots, and the scaled residuals by which its tests judge factors, solutions and inverses.

use twofloat::TwoFloat;

use super::{Checked, Expected};

/// What LAPACK's tests allow a scaled residual to be.
pub const SCALED_RESIDUAL: Expected = Expected { value: 0.0, allowed: 30.0 };

/// The pivots that `getrf` would choose with no rounding, counted from 1, and the determinant's
/// sign and logarithm.
pub fn pivots_and_determinant(n: usize, a: &[f64]) -> (Vec<i32>, f64, f64) {
    let widen = |row: &[f64]| row.iter().copied().map(TwoFloat::from).collect::<Vec<_>>();
    let mut rows: Vec<_> = a.chunks(n.max(1)).map(widen).collect();
    let (mut pivots, mut sign, mut logarithm) = (Vec::new(), 1.0, 0.0);
    for step in 0..n {
        let size = |row: usize| rows[row][step].hi().abs();
        let pivot =
            (step..n).fold(step, |best, row| if size(row) > size(best) { row } else { best });
        rows.swap(step, pivot);
        pivots.push(pivot as i32 + 1);
        let (top, diagonal) = (rows[step].clone(), rows[step][step]);
        sign *= diagonal.hi().signum() * if pivot == step { 1.0 } else { -1.0 };
        logarithm += diagonal.hi().abs().ln();
        for row in rows[step + 1..].iter_mut().filter(|_| diagonal != 0.0) {
            let factor = row[step] / diagonal;
            row.iter_mut().zip(&top).skip(step).for_each(|(value, top)| *value -= factor * top);
        }
    }
    (pivots, sign, logarithm)
}

/// ‖L·U − P·A‖₁ / (n·‖A‖₁·u), as `get01` has it. u is the unit roundoff.
pub fn factor_residual<T: Checked>(n: usize, a: &[f64], factors: &[f64], pivots: &[i32]) -> f64 {
    last_columns_residual::<T>([n, n], a, factors, pivots)
}

/// The same over the last `width` columns, which every entry of L bears on.
pub fn last_columns_residual<T: Checked>(
    [n, width]: [usize; 2],
    a: &[f64],
    factors: &[f64],
    pivots: &[i32],
) -> f64 {
    let mut order: Vec<usize> = (0..n).collect();
    for (step, &pivot) in pivots.iter().enumerate() {
        if !(step + 1..=n).contains(&(pivot as usize)) {
            return f64::INFINITY;
        }
        order.swap(step, pivot as usize - 1);
    }
    let l = |row, k| if k == row { 1.0 } else { factors[row * n + k] };
    let error = norm([n, width], |row, column| {
        let column = column + n - width;
        let terms = (0..=row.min(column)).map(|k| (l(row, k), factors[k * n + column]));
        difference(a[order[row] * n + column], terms)
    });
    ratio(error, norm([n, n], |row, column| a[row * n + column])) / n.max(1) as f64 / T::ROUNDOFF
}

/// ‖L·Lᵀ − A‖₁ / (n·‖A‖₁·u), as `pot01` has it. Both matrices count whole.
pub fn cholesky_residual<T: Checked>(n: usize, a: &[f64], l: &[f64]) -> f64 {
    let error = norm([n, n], |row, column| {
        difference(a[row * n + column], (0..n).map(|k| (l[row * n + k], l[column * n + k])))
    });
    ratio(error, norm([n, n], |row, column| a[row * n + column])) / n.max(1) as f64 / T::ROUNDOFF
}

/// The greatest ‖b − A·x‖₁ / (‖A‖₁·‖x‖₁·u) over the columns, as `get02` has it.
pub fn solve_residual<T: Checked>(n: usize, a: &[f64], b: &[f64], x: &[f64]) -> f64 {
    let (columns, of_a) = (b.len() / n.max(1), norm([n, n], |row, column| a[row * n + column]));
    greatest((0..columns).map(|column| {
        let unknown = |row: usize| x[row * columns + column];
        let error = norm([n, 1], |row, _| {
            difference(b[row * columns + column], (0..n).map(|k| (a[row * n + k], unknown(k))))
        });
        ratio(ratio(error, of_a), norm([n, 1], |row, _| unknown(row))) / T::ROUNDOFF
    }))
}

/// ‖I − X·A‖₁ / (n·‖A‖₁·‖X‖₁·u), as `get03` has it. Swap the matrices for the other side's.
pub fn inverse_residual<T: Checked>(n: usize, a: &[f64], x: &[f64]) -> f64 {
    let error = norm([n, n], |row, column| {
        difference(f64::from(row == column), (0..n).map(|k| (x[row * n + k], a[k * n + column])))
    });
    let [of_a, of_x] = [a, x].map(|matrix| norm([n, n], |row, column| matrix[row * n + column]));
    ratio(error, of_a * of_x) / n.max(1) as f64 / T::ROUNDOFF
}

/// `value` minus a sum of products.
pub(super) fn difference(value: f64, terms: impl Iterator<Item = (f64, f64)>) -> f64 {
    terms.fold(TwoFloat::from(value), |rest, (a, b)| rest - TwoFloat::new_mul(a, b)).hi()
}

pub(super) fn norm([rows, columns]: [usize; 2], entry: impl Fn(usize, usize) -> f64) -> f64 {
    // By rows, as the matrices lie.
    let mut sums = vec![0.0; columns];
    for row in 0..rows {
        sums.iter_mut().enumerate().for_each(|(column, sum)| *sum += entry(row, column).abs());
    }
    greatest(sums.into_iter())
}

/// NaN if any value is.
fn greatest(values: impl Iterator<Item = f64>) -> f64 {
    values.fold(
        0.0,
        |greatest, value| if value > greatest || value.is_nan() { value } else { greatest },
    )
}

pub(super) fn ratio(error: f64, scale: f64) -> f64 {
    if error == 0.0 { 0.0 } else { error / scale }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exact_results_leave_nothing_and_slightly_wrong_ones_fail() {
        let (a, off) = ([1.0, 3.0, 2.0, 4.0], 1.0 + 1e-12);
        assert_eq!(pivots_and_determinant(2, &a), (vec![2, 2], -1.0, 2f64.ln()));
        for (scale, passes) in [(1.0, true), (off, false), (f64::NAN, false)] {
            let residuals = [
                factor_residual::<f64>(2, &a, &[2.0, 4.0, 0.5 * scale, 1.0], &[2, 2]),
                solve_residual::<f64>(2, &a, &[4.0, 6.0], &[1.0, scale]),
                inverse_residual::<f64>(2, &a, &[-2.0 * scale, 1.5, 1.0, -0.5]),
                cholesky_residual::<f64>(2, &[4.0, 2.0, 2.0, 5.0], &[2.0, 0.0, scale, 2.0]),
            ];
            assert_eq!(residuals.map(|residual| residual <= SCALED_RESIDUAL.allowed), [passes; 4]);
        }
    }
}
