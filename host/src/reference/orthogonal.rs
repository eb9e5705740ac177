//! The scaled residuals by which LAPACK's tests judge orthogonal decompositions and least squares.

use twofloat::TwoFloat;

use super::Checked;
use super::lu::{difference, norm, ratio};

/// ‖I − Qᵀ·Q‖₁ / (m·u) for an m × k Q, as `ort01` has it. u is the unit roundoff.
pub fn orthogonality<T: Checked>([m, k]: [usize; 2], q: &[f64]) -> f64 {
    let error = norm([k, k], |row, column| {
        difference(f64::from(row == column), (0..m).map(|at| (q[at * k + row], q[at * k + column])))
    });
    error / m.max(1) as f64 / T::ROUNDOFF
}

/// ‖A − L·D·R‖₁ / (max(m, n)·‖A‖₁·u) for an m × n A and a `diagonal` D, as `bdt01` has it. L has a column for each
/// element of that, and R a row.
pub fn product_residual<T: Checked>(
    [m, n]: [usize; 2],
    a: &[f64],
    left: &[f64],
    diagonal: &[f64],
    right: &[f64],
) -> f64 {
    let k = diagonal.len();
    let error = norm([m, n], |row, column| {
        let term = |at: usize| {
            TwoFloat::new_mul(left[row * k + at], right[at * n + column]) * diagonal[at]
        };
        (0..k).fold(TwoFloat::from(a[row * n + column]), |rest, at| rest - term(at)).hi()
    });
    ratio(error, norm([m, n], |row, column| a[row * n + column]))
        / m.max(n).max(1) as f64
        / T::ROUNDOFF
}

/// ‖Aᵀ·(B − A·X)‖₁ / (‖A‖₁·(‖B‖₁ + ‖A‖₁·‖X‖₁)·max(m, n, k)·u) for k columns: how far the residual is from orthogonal to
/// A's range. It is that of `qrt17`, with room for a large X.
pub fn least_squares_residual<T: Checked>(
    [m, n, k]: [usize; 3],
    a: &[f64],
    b: &[f64],
    x: &[f64],
) -> f64 {
    let size = |[rows, columns]: [usize; 2], of: &[f64]| {
        norm([rows, columns], |row, at| of[row * columns + at])
    };
    let of_a = size([m, n], a);
    let rest =
        |at: usize| difference(b[at], (0..n).map(|j| (a[at / k * n + j], x[j * k + at % k])));
    let rest: Vec<f64> = (0..m * k).map(rest).collect();
    let error = norm([n, k], |row, column| {
        difference(0.0, (0..m).map(|at| (ratio(a[at * n + row], of_a), rest[at * k + column])))
    });
    ratio(error, size([m, k], b) + of_a * size([n, k], x))
        / m.max(n).max(k).max(1) as f64
        / T::ROUNDOFF
}

#[cfg(test)]
mod tests {
    use super::super::SCALED_RESIDUAL;
    use super::*;

    #[test]
    fn exact_results_leave_nothing_and_slightly_wrong_ones_fail() {
        for (one, passes) in [(1.0, true), (1.0 + 1e-12, false), (f64::NAN, false)] {
            let residuals = [
                orthogonality::<f64>([3, 2], &[0.0, one, 0.0, 0.0, -1.0, 0.0]),
                product_residual::<f64>([2, 1], &[6.0, 12.0], &[one, 2.0], &[2.0], &[3.0]),
                least_squares_residual::<f64>([2, 1, 1], &[1.0, 1.0], &[0.0, 2.0], &[one]),
            ];
            assert_eq!(residuals.map(|residual| residual <= SCALED_RESIDUAL.allowed), [passes; 3]);
        }
    }
}
