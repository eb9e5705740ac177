//! Complex QR, eigh, the SVD and least squares.

use ferrokern::reference::{self, Wide, widen};
use ferrokern::{Complex, Device, Eigh, LeastSquares, Svd};
use rand::rngs::SmallRng;

use super::batches::{Matrix, assert_small};
use super::{Operand, Tested};
use crate::spectra::Family;
use crate::support::*;

fn make<T: Tested>(
    families: &[Family],
    rng: &mut SmallRng,
    shape: [usize; 2],
    is_hermitian: bool,
) -> Vec<Matrix> {
    let member = |family: &Family| {
        let matrix = match family {
            Family::Random | Family::NearUnderflow | Family::NearOverflow => {
                Matrix::random(rng, shape, family.scale::<T::Real>())
            }
            _ => {
                let real = widen(&family.make::<T::Real>(rng, shape, is_hermitian));
                Matrix::turned(rng, shape, &real, is_hermitian)
            }
        };
        if is_hermitian { matrix.mirrored() } else { matrix }.rounded::<T>()
    };
    families.iter().map(member).collect()
}

fn sides<T: Tested>(
    device: &Device,
    families: &[Family],
    rng: &mut SmallRng,
    shape: [usize; 2],
) -> Operand<T> {
    let members =
        Vec::from_iter(families.iter().map(|of| Matrix::random(rng, shape, of.scale::<T::Real>())));
    Operand::stack(device, rng, &members)
}

/// That of A against L·D·R, where D is the identity if there is no `diagonal`.
fn product_residual<T: Tested>(
    a: &Matrix,
    left: &Matrix,
    diagonal: Option<&[f64]>,
    right: &Matrix,
) -> f64 {
    let diagonal =
        Vec::from_iter((0..2 * left.shape[1]).map(|k| diagonal.map_or(1.0, |of| of[k / 2])));
    reference::product_residual::<T::Real>(
        a.real_shape(),
        &a.real(),
        &left.real(),
        &diagonal,
        &right.real(),
    )
}

fn orthogonality<T: Tested>(q: &Matrix) -> f64 {
    reference::orthogonality::<T::Real>(q.real_shape(), &q.real())
}

fn check_qr<T: Tested>(device: &Device, families: &[Family], shape @ [m, n]: [usize; 2]) {
    let (rng, len, k) = (&mut rng(m as u64), families.len(), m.min(n));
    let members = make::<T>(families, rng, shape, false);
    let qr = Operand::<T>::stack(device, rng, &members).view().qr().unwrap();
    let b = sides::<T>(device, families, rng, [m, 2]);
    let mut outputs = [[m, k], [k, n], [m, m], [m, 2], [m, 2]]
        .map(|[rows, columns]| Operand::<T>::poisoned(device, rng, &[len, rows, columns]));
    let [q, r, whole, forth, back] = &mut outputs;
    qr.q_into(q.view_mut()).unwrap();
    qr.r_into(r.view_mut()).unwrap();
    qr.q_into(whole.view_mut()).unwrap();
    qr.apply_into(b.view(), forth.view_mut()).unwrap();
    qr.apply_adjoint_into(b.view(), back.view_mut()).unwrap();
    assert_eq!(qr.report().failures().unwrap(), [0; 0]);
    let (b, outputs) = (b.members(), outputs.map(|output| output.members()));
    for (index, (a, b)) in members.iter().zip(&b).enumerate() {
        let [q, r, whole, forth, back] = outputs.each_ref().map(|all| &all[index]);
        assert!(
            (0..k).all(|row| r.at(row, row).im == 0.0
                && (0..row).all(|left| r.at(row, left) == Wide::ZERO))
        );
        let residuals = [
            product_residual::<T>(a, q, None, r),
            orthogonality::<T>(whole),
            product_residual::<T>(forth, whole, None, b),
            product_residual::<T>(b, whole, None, back),
        ];
        assert_small(&residuals, (families[index], shape));
    }
}

fn check_eigh<T: Tested>(device: &Device, families: &[Family], [n, _]: [usize; 2]) {
    let (rng, len) = (&mut rng(n as u64), families.len());
    let members = make::<T>(families, rng, [n, n], true);
    let a =
        Operand::<T>::stack(device, rng, &Vec::from_iter(members.iter().map(Matrix::lower_half)));
    let mut values = Placed::<T::Real>::poisoned(device, &[len, n], Placing::any(rng));
    let mut z = Operand::<T>::poisoned(device, rng, &[len, n, n]);
    let report = Eigh::new().run(a.view(), values.view_mut(), z.view_mut()).unwrap();
    assert_eq!(report.failures().unwrap(), [0; 0]);
    let values = widen(&values.read());
    assert_eq!(values, widen(&a.view().eigvalsh().unwrap().to_vec().unwrap()));
    for (index, (a, z)) in members.iter().zip(z.members()).enumerate() {
        let values = &values[index * n..][..n];
        assert!(values.is_sorted());
        let residuals =
            [product_residual::<T>(a, &z, Some(values), &z.adjoint()), orthogonality::<T>(&z)];
        assert_small(&residuals, (families[index], n));
    }
}

fn check_svd<T: Tested>(device: &Device, families: &[Family], shape @ [m, n]: [usize; 2]) {
    let (rng, len, k) = (&mut rng(m as u64), families.len(), m.min(n));
    let members = make::<T>(families, rng, shape, false);
    let (a, [of_u, of_v]) =
        (Operand::<T>::stack(device, rng, &members), if (m + n) % 3 == 0 { [k, k] } else { shape });
    let mut values = Placed::<T::Real>::poisoned(device, &[len, k], Placing::any(rng));
    let [mut u, mut vh] =
        [[len, m, of_u], [len, of_v, n]].map(|shape| Operand::<T>::poisoned(device, rng, &shape));
    let report = Svd::new().run(a.view(), u.view_mut(), values.view_mut(), vh.view_mut()).unwrap();
    assert_eq!(report.failures().unwrap(), [0; 0]);
    let values = widen(&values.read());
    for (index, (u, vh)) in u.members().iter().zip(vh.members()).enumerate() {
        let (values, reduced) =
            (&values[index * k..][..k], Matrix::from_fn([m, k], |row, at| u.at(row, at)));
        assert!(
            values.iter().rev().is_sorted() && values.iter().all(|value| value.is_sign_positive())
        );
        let residuals = [
            product_residual::<T>(&members[index], &reduced, Some(values), &vh),
            orthogonality::<T>(u),
            orthogonality::<T>(&vh.adjoint()),
        ];
        assert_small(&residuals, (families[index], shape));
    }
}

fn check_least_squares<T: Tested>(
    device: &Device,
    families: &[Family],
    shape @ [m, n]: [usize; 2],
) {
    let (rng, len, k, columns) = (&mut rng(m as u64), families.len(), m.min(n), [1, 3, 9][m % 3]);
    let members = make::<T>(families, rng, shape, false);
    let (a, b) = (
        Operand::<T>::stack(device, rng, &members),
        sides::<T>(device, families, rng, [m, columns]),
    );
    let [mut x, mut inverse] =
        [columns, m].map(|width| Operand::<T>::poisoned(device, rng, &[len, n, width]));
    // Above the rounding of the members that are deficient.
    let solver = LeastSquares::new()
        .cutoff(16.0 * m.max(n) as f64 * <T::Real as reference::Checked>::ROUNDOFF);
    let reports = solver.run(a.view(), b.view(), x.view_mut()).unwrap().members().unwrap();
    _ = solver.run_pseudo_inverse(a.view(), inverse.view_mut()).unwrap();
    let residual = |a: &Matrix, b: &Matrix, x: &Matrix| {
        let sizes = [a.shape[0], a.shape[1], b.shape[1]].map(|side| 2 * side);
        reference::least_squares_residual::<T::Real>(sizes, &a.real(), &b.real(), &x.real())
    };
    let [b, x, inverse] = [b, x, inverse].map(|operand| operand.members());
    for (index, a) in members.iter().enumerate() {
        let mut residuals = vec![residual(a, &b[index], &x[index])];
        let known = match families[index] {
            Family::Zero => Some(0),
            Family::Ones => Some(k.min(1)),
            Family::Deficient => Some(k.div_ceil(2)),
            Family::Clustered | Family::Repeated => Some(k),
            _ => None,
        };
        if known.is_some() {
            assert_eq!(reports[index].rank, known, "{:?}, {shape:?}", families[index]);
            // The solution of least norm is its own projection on the range of Aᴴ.
            let projection = inverse[index].times(a).adjoint();
            residuals.extend([
                residual(a, &Matrix::identity(m), &inverse[index]),
                product_residual::<T>(&x[index], &projection, None, &x[index]) / m.max(1) as f64,
            ]);
        }
        assert_small(&residuals, (families[index], shape));
    }
}

/// With more columns than the group takes at once, or with as many rows as its registers hold and with fewer.
pub fn check_variant<T: Tested>(device: &Device, words: &[&str], size: Option<usize>) {
    let check = match words[1] {
        "divide" => return check_eigh::<T>(device, &[Family::Random], [67; 2]),
        "bidiagonal" => return check_svd::<T>(device, &[Family::Random], [97, 98]),
        "eigh" => check_eigh::<T>,
        "svd" => check_svd::<T>,
        "lstsq" | "full" => check_least_squares::<T>,
        _ => check_qr::<T>,
    };
    let shapes =
        size.map_or([[7, 9], [37, 34]], |rows| [[rows, rows.min(23)], [rows - 1, rows / 2]]);
    shapes.into_iter().for_each(|shape| check(device, &[Family::Random, Family::Deficient], shape));
}

type Check = fn(&Device, &[Family], [usize; 2]);

fn check_families(checks: [Check; 2]) {
    let squares = [0, 1, 2, 3, 4, 8, 17].map(|n| [n, n]);
    for shape in squares.into_iter().chain([
        [0, 3],
        [3, 0],
        [1, 6],
        [7, 1],
        [2, 5],
        [6, 3],
        [9, 20],
        [35, 11],
    ]) {
        checks.iter().for_each(|check| check(&device(), &Family::ALL, shape));
    }
}

#[test]
fn qr_of_each_family() {
    check_families([check_qr::<Complex<f32>>, check_qr::<Wide>]);
}

#[test]
fn eigh_of_each_family() {
    check_families([check_eigh::<Complex<f32>>, check_eigh::<Wide>]);
}

#[test]
fn svd_of_each_family() {
    check_families([check_svd::<Complex<f32>>, check_svd::<Wide>]);
}

#[test]
fn least_squares_of_each_family() {
    check_families([check_least_squares::<Complex<f32>>, check_least_squares::<Wide>]);
}

#[test]
fn large_members() {
    let (device, families) = (device(), [Family::Random, Family::Deficient]);
    check_qr::<Wide>(&device, &families, [130, 115]);
    check_eigh::<Complex<f32>>(&device, &[Family::Clustered, Family::Ones], [70; 2]);
    check_svd::<Wide>(&device, &families[1..], [100, 97]);
    check_least_squares::<Wide>(&device, &families[..1], [123, 120]);
}
