//! Complex LU, Cholesky, triangular solves and Newton's iteration.

use ferrokern::reference::{self, Checked, Expected, Wide, widen};
use ferrokern::{
    Cholesky, Complex, Convergence, Device, Inverse, Lu, Newton, Regularity, Solve,
    TriangularSolve, internals,
};
use rand::rngs::SmallRng;

use super::batches::{Matrix, NAN, assert_small, split};
use super::{Operand, Tested};
use crate::matrices::Kind;
use crate::support::*;

fn make<T: Tested>(kind: Kind, rng: &mut SmallRng, n: usize) -> Matrix {
    match kind {
        Kind::Random | Kind::NearUnderflow | Kind::NearOverflow => {
            Matrix::random(rng, [n, n], kind.scale::<T::Real>())
        }
        _ => {
            let real = widen(&kind.make::<T::Real>(rng, n));
            Matrix::turned(rng, [n, n], &real, false)
        }
    }
    .rounded::<T>()
}

fn sides<T: Tested>(
    device: &Device,
    rng: &mut SmallRng,
    kinds: &[Kind],
    shape: [usize; 2],
) -> Operand<T> {
    let members = kinds.iter().map(|kind| Matrix::random(rng, shape, kind.scale::<T::Real>()));
    let members: Vec<_> = members.collect();
    Operand::stack(device, rng, &members)
}

fn solve_residual<T: Tested>(a: &Matrix, b: &Matrix, x: &Matrix) -> f64 {
    reference::solve_residual::<T::Real>(2 * a.shape[0], &a.real(), &b.real(), &x.real())
}

fn inverse_residual<T: Tested>(a: &Matrix, x: &Matrix) -> f64 {
    reference::inverse_residual::<T::Real>(2 * a.shape[0], &a.real(), &x.real())
}

/// That of L·U against P·A, and the determinant's phase and logarithm as the factors give them.
fn judge_factors<T: Tested>(a: &Matrix, factors: &Matrix, pivots: &[i32]) -> (f64, Wide, f64) {
    let (n, mut phase, mut logarithm) = (pivots.len(), Wide::ONE, 0.0);
    let mut order: Vec<_> = (0..n).collect();
    for (step, &pivot) in pivots.iter().enumerate() {
        order.swap(step, pivot as usize - 1);
        let diagonal = factors.at(step, step) * if pivot as usize == step + 1 { 1.0 } else { -1.0 };
        (phase, logarithm) =
            (phase * diagonal.unscale(diagonal.norm()), logarithm + diagonal.norm().ln());
    }
    let l = factors.map(|row, k, entry| if k < row { entry } else { f64::from(k == row).into() });
    let u = factors.map(|k, column, entry| if k <= column { entry } else { Wide::ZERO });
    assert!(l.values.iter().all(|entry| entry.norm() < 1.4143), "the pivots are not the greatest");
    let permuted = a.map(|row, column, _| a.at(order[row], column)).real();
    let ones = vec![1.0; 2 * n];
    (
        reference::product_residual::<T::Real>([2 * n; 2], &permuted, &l.real(), &ones, &u.real()),
        phase,
        logarithm,
    )
}

fn row_norm(matrix: &Matrix) -> f64 {
    let rows = matrix.values.chunks(matrix.shape[1]);
    rows.map(|row| row.iter().map(|entry| entry.norm()).sum()).fold(0.0, f64::max)
}

fn check_lu<T: Tested>(device: &Device, n: usize, columns: usize, kinds: &[Kind]) {
    let (rng, len) = (&mut rng(n as u64), kinds.len());
    let members: Vec<_> = kinds.iter().map(|&kind| make::<T>(kind, rng, n)).collect();
    let (a, b) =
        (Operand::<T>::stack(device, rng, &members), sides::<T>(device, rng, kinds, [n, columns]));
    let mut outputs = [n, n, columns, columns, columns, columns]
        .map(|width| Operand::<T>::poisoned(device, rng, &[len, n, width]));
    let [inverse, from_lu, x, x_from_lu, of_transpose, of_adjoint] = &mut outputs;
    let inverted = Inverse::new().run(a.view(), inverse.view_mut()).unwrap().members().unwrap();
    let solved = Solve::new().run(a.view(), b.view(), x.view_mut()).unwrap().members().unwrap();
    let lu = Lu::without_condition(a.view()).unwrap();
    lu.inverse_into(from_lu.view_mut()).unwrap();
    lu.solve_into(b.view(), x_from_lu.view_mut()).unwrap();
    lu.solve_transposed_into(b.view(), of_transpose.view_mut()).unwrap();
    lu.solve_adjoint_into(b.view(), of_adjoint.view_mut()).unwrap();

    let (b, outputs) = (b.members(), outputs.map(|output| output.members()));
    let factors = split(lu.factors().shape(), &lu.factors().to_vec().unwrap());
    let (pivots, both) = (lu.pivots().to_vec().unwrap(), lu.log_determinant().unwrap());
    let (signs, logarithms) = (both.sign.to_vec().unwrap(), both.logarithm.to_vec().unwrap());
    for (index, (a, b)) in members.iter().zip(&b).enumerate() {
        let [inverse, from_lu, x, x_from_lu, of_transpose, of_adjoint] =
            outputs.each_ref().map(|all| &all[index]);
        let (case, reciprocal) = ((kinds[index], n, columns), inverted[index].reciprocal);
        let (of_factors, phase, logarithm) =
            judge_factors::<T>(a, &factors[index], &pivots[index * n..][..n]);
        let residuals = [
            of_factors,
            inverse_residual::<T>(a, inverse),
            inverse_residual::<T>(a, from_lu),
            solve_residual::<T>(a, b, x),
            solve_residual::<T>(a, b, x_from_lu),
            solve_residual::<T>(&a.transpose(), b, of_transpose),
            solve_residual::<T>(&a.adjoint(), b, of_adjoint),
            (signs[index].wide() - phase).norm() / T::Real::ROUNDOFF / (n + 1) as f64,
            (logarithms[index].widen() - logarithm).abs()
                / T::Real::ROUNDOFF
                / ((n * n + 1) as f64 + logarithm.abs()),
        ];
        assert_small(&residuals, case);
        let value = if n == 0 { 1.0 } else { 1.0 / (row_norm(a) * row_norm(inverse)) };
        assert_close(&[reciprocal], &[Expected { value, allowed: 1e-4 * value }], case);
        let overestimate = solved[index].reciprocal / reciprocal;
        assert!(
            reciprocal < T::Real::ROUNDOFF || (0.9..8.0).contains(&overestimate),
            "{case:?}: {overestimate}"
        );
    }
}

fn make_definite<T: Tested>(kind: Kind, rng: &mut SmallRng, n: usize) -> Matrix {
    if kind == Kind::Random {
        let root = Matrix::random(rng, [n, n + 2], 1.0);
        return root.times(&root.adjoint()).mirrored().rounded::<T>();
    }
    let real = widen(&kind.make_definite::<T::Real>(rng, n));
    Matrix::turned(rng, [n, n], &real, true).mirrored().rounded::<T>()
}

fn check_cholesky<T: Tested>(device: &Device, n: usize, columns: usize, kinds: &[Kind]) {
    let (rng, len) = (&mut rng(n as u64), kinds.len());
    let members: Vec<_> = kinds.iter().map(|&kind| make_definite::<T>(kind, rng, n)).collect();
    let a =
        Operand::<T>::stack(device, rng, &Vec::from_iter(members.iter().map(Matrix::lower_half)));
    let b = sides::<T>(device, rng, kinds, [n, columns]);
    let mut outputs =
        [n, n, columns, columns].map(|width| Operand::<T>::poisoned(device, rng, &[len, n, width]));
    let [l, inverse, x, from_factor] = &mut outputs;
    let factored = Cholesky::factor_into(a.view(), l.view_mut()).unwrap();
    let solved =
        Solve::new().positive_definite(true).run(a.view(), b.view(), x.view_mut()).unwrap();
    let cholesky = a.view().cholesky().unwrap();
    cholesky.solve_into(b.view(), from_factor.view_mut()).unwrap();
    cholesky.inverse_into(inverse.view_mut()).unwrap();
    for report in [&factored, &solved, cholesky.report()] {
        assert_eq!(report.failures().unwrap(), [0; 0], "{kinds:?}, n = {n}");
    }

    let (b, outputs) = (b.members(), outputs.map(|output| output.members()));
    let logarithms = widen(&cholesky.log_determinant().unwrap().to_vec().unwrap());
    for (index, (a, b)) in members.iter().zip(&b).enumerate() {
        let [l, inverse, x, from_factor] = outputs.each_ref().map(|all| &all[index]);
        assert!(
            (0..n).all(|k| l.at(k, k).im == 0.0 && (0..k).all(|row| l.at(row, k) == Wide::ZERO))
        );
        let logarithm: f64 = (0..n).map(|k| 2.0 * l.at(k, k).re.ln()).sum();
        let residuals = [
            reference::cholesky_residual::<T::Real>(2 * n, &a.real(), &l.real()),
            solve_residual::<T>(a, b, x),
            solve_residual::<T>(a, b, from_factor),
            inverse_residual::<T>(a, inverse),
            (logarithms[index] - logarithm).abs()
                / T::Real::ROUNDOFF
                / ((n * n + 1) as f64 + logarithm.abs()),
        ];
        assert_small(&residuals, (kinds[index], n, columns));
    }
}

/// The bits of the `form` tell whether the triangle is lower, has a unit diagonal, and is conjugated.
fn check_triangular<T: Tested>(device: &Device, [len, n, columns]: [usize; 3], form: usize) {
    let (rng, [is_lower, is_unit, is_conjugated]) =
        (&mut rng(n as u64), [1, 2, 4].map(|bit| form & bit != 0));
    let is_read = |row, column| if row == column { !is_unit } else { (column < row) == is_lower };
    let triangle = |_| {
        Matrix::random(rng, [n, n], 0.3).map(|row, column, entry| match is_read(row, column) {
            true if row == column => entry + entry / entry.norm(),
            true => entry,
            false => NAN,
        })
    };
    let stored: Vec<_> = (0..len).map(triangle).collect();
    let (a, b) = (
        Operand::<T>::stack(device, rng, &stored),
        sides::<T>(device, rng, &vec![Kind::Random; len], [n, columns]),
    );
    let mut x = Operand::<T>::poisoned(device, rng, &[len, n, columns]);
    let solver = if is_lower { TriangularSolve::lower() } else { TriangularSolve::upper() };
    let report = solver.unit_diagonal(is_unit).conjugate(is_conjugated).run(
        a.view(),
        b.view(),
        x.view_mut(),
    );
    assert_eq!(report.unwrap().failures().unwrap(), [0; 0]);
    for ((a, b), x) in a.members().iter().zip(b.members()).zip(x.members()) {
        let a = a.map(|row, column, entry| match is_read(row, column) {
            true if is_conjugated => entry.conj(),
            true => entry,
            false => f64::from(row == column).into(),
        });
        assert_small(&[solve_residual::<T>(&a, &b, &x)], (n, columns, form));
    }
}

/// Inverts a matrix from a start or from none, beside a singular one if that `falls_back`.
fn check_newton<T: Tested>(device: &Device, n: usize, is_cold: bool, falls_back: bool) {
    let (rng, turn) = (&mut rng(n as u64), Wide::new(0.6, 0.8));
    let noise = Matrix::random(rng, [n, n], 0.3 / (n as f64).sqrt());
    let regular =
        noise.map(|row, column, entry| entry + turn * f64::from(row == column)).rounded::<T>();
    let members = [regular.clone(), regular.map(|_, _, _| Wide::ZERO)];
    let a = Operand::<T>::stack(device, rng, &members[..1 + usize::from(falls_back)]);
    let start =
        Operand::<T>::stack(device, rng, &[Matrix::identity(n).map(|_, _, one| one / turn)]);
    let mut x = Operand::<T>::poisoned(device, rng, &a.shape);
    let newton = if is_cold { Newton::new() } else { Newton::new().start(start.view()).steps(7) };
    let outcomes =
        newton.fall_back(falls_back).run(a.view(), x.view_mut()).unwrap().members().unwrap();
    assert_eq!(outcomes[0].convergence, Convergence::Converged, "n = {n}: {outcomes:?}");
    assert!(
        outcomes[1..].iter().all(|one| one.fallback.unwrap().regularity == Regularity::Singular)
    );
    let x = &x.members()[0];
    assert_small(&[inverse_residual::<T>(&regular, x)], n);
    let Expected { value, allowed } =
        reference::residual::<T::Real>(2 * n, &regular.real(), &x.real());
    assert_close(&[outcomes[0].residual * 2f64.sqrt()], &[Expected { value, allowed }], n);
}

/// Judges two starts whose residuals round to zero: a singular matrix's, and an exact inverse.
fn check_doubts<T: Tested>(device: &Device, n: usize) {
    let (rng, huge) = (&mut rng(0), 2.0 / T::Real::ROUNDOFF);
    let bordered = |corner: [f64; 4], phase: Wide| {
        Matrix::identity(n).map(|row, column, entry| {
            if row.min(column) < n - 2 {
                entry
            } else {
                phase * corner[2 * (row + 2 - n) + column + 2 - n]
            }
        })
    };
    let a = [[1.0; 4], [1.0, huge, 0.0, 1.0]].map(|corner| bordered(corner, Wide::I));
    let start = [[huge, huge, -huge, -huge], [1.0, -huge, 0.0, 1.0]]
        .map(|corner| bordered(corner, -Wide::I));
    let [a, start] = [a, start].map(|members| Operand::<T>::stack(device, rng, &members));
    let mut x = device.zeros([2, n, n]).unwrap();
    let newton = Newton::new().start(start.view()).steps(0);
    let members = newton.run(a.view(), x.view_mut()).unwrap().members().unwrap();
    assert!(members[0].convergence != Convergence::Converged && members[0].residual >= 1.0);
    assert_eq!((members[1].convergence, members[1].residual), (Convergence::Converged, 0.0));
}

/// On ragged orders.
pub fn check_variant<T: Tested>(device: &Device, words: &[&str], size: Option<usize>) {
    let size = size.filter(|&size| size <= 128);
    let (n, len) = size.map_or((101, 1), |size| (size - 1, if size <= 16 { 35 } else { 2 }));
    let kinds = vec![Kind::Random; len];
    match *words {
        ["lu", "trsm", _] => check_lu::<T>(device, 37, 17, &kinds),
        ["lu", ..] => check_lu::<T>(device, n, 2, &kinds),
        ["cholesky", ..] => check_cholesky::<T>(device, n, 2, &kinds),
        ["triangular", ..] => {
            for (columns, form) in [(2, 1), (n + 4, 4), (5, 7), (1, 2)] {
                check_triangular::<T>(device, [len, n, columns], form);
            }
        }
        [_, "pick", _] => check_newton::<T>(device, 5, true, true),
        _ => {
            let n = size.map_or(67, |_| n);
            check_doubts::<T>(device, n);
            check_newton::<T>(device, n, words[1] == "cold" || n < 9, false);
        }
    }
}

#[test]
fn residuals_of_each_kind() {
    for n in [0, 1, 2, 3, 4, 5, 8, 9, 12, 16, 17, 24, 32, 33, 50] {
        let columns = [1, 3, 5, 17][n % 4];
        check_lu::<Complex<f32>>(&device(), n, columns, &Kind::ALL);
        check_lu::<Wide>(&device(), n, columns, &Kind::ALL);
        check_cholesky::<Complex<f32>>(&device(), n, columns, &Kind::ALL);
        check_cholesky::<Wide>(&device(), n, columns, &Kind::ALL);
    }
}

#[test]
fn residuals_of_large_matrices() {
    let kinds = [Kind::Random, Kind::IllConditioned];
    check_lu::<Complex<f32>>(&device(), 97, 3, &kinds);
    check_lu::<Wide>(&device(), 131, 1, &kinds);
    check_cholesky::<Complex<f32>>(&device(), 133, 2, &kinds[..1]);
    check_cholesky::<Wide>(&device(), 135, 17, &kinds[..1]);
    check_cholesky::<Wide>(&internals::simulator(86, 1).unwrap(), 120, 1, &kinds[..1]);
    check_lu::<Wide>(&internals::simulator(86, 1).unwrap(), 90, 1, &kinds[..1]);
}

#[test]
fn triangles_in_every_form() {
    for (form, n) in (0..8).flat_map(|form| [0, 1, 4, 13, 33, 70].map(|n| (form, n))) {
        let check = if (form + n) % 2 == 0 {
            check_triangular::<Wide>
        } else {
            check_triangular::<Complex<f32>>
        };
        check(&device(), [2, n, [1, 2, 3, 19][(n + form) % 4]], form);
    }
}

#[test]
fn a_known_inverse_and_determinant() {
    let (one, i) = (Wide::ONE, Wide::I);
    let a = device().upload(&[one + i, i, i, one + i], [2, 2]).unwrap();
    let (off, found) = (Wide::new(-0.4, -0.2), a.inverse().unwrap().to_vec().unwrap());
    assert!(
        found
            .iter()
            .zip([one + off, off, off, one + off])
            .all(|(found, z)| (found - z).norm() < 1e-15)
    );
    assert!(
        (a.lu().unwrap().determinant().unwrap().to_vec().unwrap()[0] - (one + 2.0 * i)).norm()
            < 1e-15
    );
}

#[test]
fn a_bad_member_is_named_and_spoils_no_other() {
    use Regularity::*;
    for n in [3, 20, 100] {
        let (device, rng) = (device(), &mut rng(0));
        let good = make_definite::<Wide>(Kind::Random, rng, n);
        let last = |map: &dyn Fn(usize, Wide) -> Wide| {
            good.map(|row, column, entry| if row == n - 1 { map(column, entry) } else { entry })
        };
        let repeated = good.map(|_, _, _| Wide::new(0.8909, -0.3177));
        let flawed =
            last(&|column, entry| if column == 0 { Wide::new(entry.re, f64::NAN) } else { entry });
        let a = Operand::<Wide>::stack(&device, rng, &[repeated, flawed, good.clone()]);
        let mut x = Operand::<Wide>::poisoned(&device, rng, &[3, n, n]);
        let verdicts = |report: ferrokern::ConditionReport| {
            Vec::from_iter(report.members().unwrap().iter().map(|one| one.regularity))
        };
        assert_eq!(
            verdicts(Inverse::new().run(a.view(), x.view_mut()).unwrap()),
            [Singular, NotFinite, Regular]
        );
        let found = x.members();
        assert!(found[..2].iter().flat_map(|x| &x.values).all(|z| z.re.is_nan() && z.im.is_nan()));
        assert_small(&[inverse_residual::<Wide>(&good, &found[2])], n);
        let definite = verdicts(Cholesky::factor_into(a.view(), x.view_mut()).unwrap());
        assert_eq!(definite, [NotPositiveDefinite, NotPositiveDefinite, Regular]);
    }
}
