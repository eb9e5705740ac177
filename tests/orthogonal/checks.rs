//! Runs each decomposition and checks its residuals, on given, random or forced cases.

use ferrokern::reference::{self, Checked, SCALED_RESIDUAL, widen};
use ferrokern::{ConditionReport, Device, Eigh, Float, LeastSquares, Svd};
use rand::RngExt;
use rand::rngs::SmallRng;

use crate::matrices::{identity, masked, transposed};
use crate::spectra::Family;
use crate::support::*;

/// A batch with a member of each of some families.
struct Batch<'a, T: Checked> {
    device: &'a Device,
    families: &'a [Family],
    shape: [usize; 2],
    rng: rand::rngs::SmallRng,
    a: Placed<T>,
}

impl<'a, T: Float + Checked> Batch<'a, T> {
    fn new(
        device: &'a Device,
        families: &'a [Family],
        shape @ [m, n]: [usize; 2],
        is_symmetric: bool,
    ) -> Self {
        let mut rng = rng((1000 * m + n) as u64);
        let member = |family: &Family| match family.make(&mut rng, shape, is_symmetric) {
            whole if is_symmetric => {
                masked(n, &whole, T::narrow(f64::NAN), |row, column| column <= row)
            }
            whole => whole,
        };
        let values = families.iter().flat_map(member).collect();
        let a = Placed::new(device, values, &[families.len(), m, n], Placing::any(&mut rng));
        Self { device, families, shape, rng, a }
    }

    fn output(&mut self, member: &[usize]) -> Placed<T> {
        let shape = [&[self.families.len()], member].concat();
        Placed::poisoned(self.device, &shape, Placing::any(&mut self.rng))
    }

    /// Random columns, each at its member's scale.
    fn sides(&mut self, columns: usize) -> Placed<T> {
        let (shape, rng) = ([self.families.len(), self.shape[0], columns], &mut self.rng);
        let member = |family: &Family| {
            let scale = family.scale::<T>();
            random::<f64>(rng, shape[1] * columns)
                .into_iter()
                .map(move |noise| T::narrow(noise * scale))
        };
        let values = self.families.iter().flat_map(member).collect();
        Placed::new(self.device, values, &shape, Placing::any(rng))
    }

    /// Holds each member to the scaled `residuals` of its A and its part of the `results`.
    fn judge<const N: usize>(
        &self,
        report: &ConditionReport,
        results: [&Placed<T>; N],
        residuals: impl Fn(usize, &[f64], [&[f64]; N]) -> Vec<f64>,
    ) {
        assert_eq!(report.failures().unwrap(), [0; 0], "{:?}", self.shape);
        let (a, results) = (self.a.wide(), results.map(|result| widen(&result.read())));
        for (index, family) in self.families.iter().enumerate() {
            let range = |all: &[f64]| {
                index * all.len() / self.families.len()
                    ..(index + 1) * all.len() / self.families.len()
            };
            let found =
                residuals(index, &a[range(&a)], results.each_ref().map(|all| &all[range(all)]));
            assert_close(
                &found,
                &vec![SCALED_RESIDUAL; found.len()],
                (family, self.shape, T::ROUNDOFF),
            );
        }
    }
}

fn bits<T: Checked>(placed: &Placed<T>) -> Vec<u64> {
    widen(&placed.read()).into_iter().map(f64::to_bits).collect()
}

fn first_columns(matrix: &[f64], width: usize, count: usize) -> Vec<f64> {
    matrix.chunks(width.max(1)).flat_map(|row| row[..count].to_vec()).collect()
}

pub fn check_qr<T: Float + Checked>(
    device: &Device,
    families: &[Family],
    shape @ [m, n]: [usize; 2],
) {
    let mut batch = Batch::<T>::new(device, families, shape, false);
    let (qr, k, b) = (batch.a.view().qr().unwrap(), [m.min(n), m][n % 2], batch.sides(1 + m % 4));
    let [mut q, mut r, mut whole] = [[m, k], [k, n], [m, m]].map(|shape| batch.output(&shape));
    let [mut forth, mut back] = [(); 2].map(|()| batch.output(&[m, 1 + m % 4]));
    qr.q_into(q.view_mut()).unwrap();
    qr.q_into(whole.view_mut()).unwrap();
    qr.r_into(r.view_mut()).unwrap();
    qr.apply_into(b.view(), forth.view_mut()).unwrap();
    qr.apply_adjoint_into(b.view(), back.view_mut()).unwrap();
    let results = [&q, &r, &whole, &b, &forth, &back];
    batch.judge(qr.report(), results, |_, a, [q, r, whole, b, forth, back]| {
        assert!((0..k * n).all(|at| at / n <= at % n || r[at] == 0.0));
        let (ones, tall) = (vec![1.0; m], [m, 1 + m % 4]);
        vec![
            reference::product_residual::<T>(shape, a, q, &ones[..k], r),
            reference::orthogonality::<T>([m, k], q),
            reference::orthogonality::<T>([m, m], whole),
            reference::product_residual::<T>(tall, forth, whole, &ones, b),
            reference::product_residual::<T>(tall, b, whole, &ones, back),
        ]
    });
}

pub fn check_eigh<T: Float + Checked>(device: &Device, families: &[Family], [n, _]: [usize; 2]) {
    let mut batch = Batch::<T>::new(device, families, [n, n], true);
    let (mut values, mut alone, mut z) =
        (batch.output(&[n]), batch.output(&[n]), batch.output(&[n, n]));
    let report = Eigh::new().run(batch.a.view(), values.view_mut(), z.view_mut()).unwrap();
    _ = Eigh::new().run_values(batch.a.view(), alone.view_mut()).unwrap();
    assert_eq!(bits(&alone), bits(&values));
    batch.judge(&report, [&values, &z], |_, lower, [values, z]| {
        assert!(values.is_sorted());
        let a: Vec<f64> =
            (0..n * n).map(|at| lower[(at / n).max(at % n) * n + (at / n).min(at % n)]).collect();
        vec![
            reference::product_residual::<T>([n, n], &a, z, values, &transposed(n, z)),
            reference::orthogonality::<T>([n, n], z),
        ]
    });
}

pub fn check_svd<T: Float + Checked>(
    device: &Device,
    families: &[Family],
    shape @ [m, n]: [usize; 2],
) {
    let (mut batch, k) = (Batch::<T>::new(device, families, shape, false), m.min(n));
    let [of_u, of_v] = if (m + n) % 3 == 0 { [k, k] } else { shape };
    let (mut u, mut vt) = (batch.output(&[m, of_u]), batch.output(&[of_v, n]));
    let (mut values, mut alone) = (batch.output(&[k]), batch.output(&[k]));
    let report =
        Svd::new().run(batch.a.view(), u.view_mut(), values.view_mut(), vt.view_mut()).unwrap();
    _ = Svd::new().run_values(batch.a.view(), alone.view_mut()).unwrap();
    batch.judge(&report, [&u, &values, &vt, &alone], |_, a, [u, values, vt, alone]| {
        assert!(
            values.iter().rev().is_sorted() && values.iter().all(|value| value.is_sign_positive())
        );
        let v: Vec<f64> = (0..n * of_v).map(|at| vt[at % of_v * n + at / of_v]).collect();
        let reduced = first_columns(u, of_u, k);
        vec![
            reference::product_residual::<T>(shape, a, &reduced, values, vt),
            reference::product_residual::<T>(shape, a, &reduced, alone, vt),
            reference::orthogonality::<T>([m, of_u], u),
            reference::orthogonality::<T>([n, of_v], &v),
        ]
    });
}

pub fn check_least_squares<T: Float + Checked>(
    device: &Device,
    families: &[Family],
    shape @ [m, _]: [usize; 2],
) {
    check_systems::<T>(device, families, shape, [1, 3, 9][m % 3]);
}

/// Least squares with this many `columns` in B.
pub fn check_systems<T: Float + Checked>(
    device: &Device,
    families: &[Family],
    shape @ [m, n]: [usize; 2],
    columns: usize,
) {
    let (mut batch, k) = (Batch::<T>::new(device, families, shape, false), m.min(n));
    let (b, mut x, mut inverse) =
        (batch.sides(columns), batch.output(&[n, columns]), batch.output(&[n, m]));
    // Above the rounding of the members that are deficient.
    let solver = LeastSquares::new().cutoff(8.0 * m.max(n) as f64 * T::ROUNDOFF);
    let report = solver.run(batch.a.view(), b.view(), x.view_mut()).unwrap();
    let inverted =
        solver.run_pseudo_inverse(batch.a.view(), inverse.view_mut()).unwrap().members().unwrap();
    let (members, basis) = (report.members().unwrap(), batch.a.view().svd().unwrap().vt);
    batch.judge(&report, [&b, &x, &inverse], |index, a, [b, x, inverse]| {
        let (family, rank) = (families[index], members[index].rank.unwrap());
        let known = match family {
            Family::Zero => 0,
            Family::Ones => k.min(1),
            Family::Deficient => k.div_ceil(2),
            Family::Clustered | Family::Repeated => k,
            _ => return vec![reference::least_squares_residual::<T>([m, n, columns], a, b, x)],
        };
        assert_eq!((rank, inverted[index].rank), (known, Some(known)), "{family:?}, {shape:?}");
        // The least norm has no part outside the span of the leading right singular vectors.
        let vt = widen(&basis.view().select(0, index).unwrap().to_vec().unwrap());
        let v: Vec<f64> = (0..n * rank).map(|at| vt[at % rank * n + at / rank]).collect();
        let along = |at: usize| {
            (0..n).map(|j| vt[at / columns * n + j] * x[j * columns + at % columns]).sum()
        };
        let parts: Vec<f64> = (0..rank * columns).map(along).collect();
        vec![
            reference::least_squares_residual::<T>([m, n, columns], a, b, x),
            reference::least_squares_residual::<T>([m, n, m], a, &identity(m), inverse),
            reference::product_residual::<T>([n, columns], x, &v, &vec![1.0; rank], &parts)
                / m.max(1) as f64,
        ]
    });
}

type Check = fn(&Device, &[Family], [usize; 2]);

/// The check of the kernels with this word in their names, in f32 and in f64.
pub fn checks(name: &str) -> [Check; 2] {
    match name {
        _ if ["eigh", "divide", "merge"].iter().any(|job| name.contains(job)) => {
            [check_eigh::<f32>, check_eigh::<f64>]
        }
        _ if name.contains("svd") || name.contains("bidiagonal") => {
            [check_svd::<f32>, check_svd::<f64>]
        }
        _ if name.contains("lstsq") || name.contains("full_rank") => {
            [check_least_squares::<f32>, check_least_squares::<f64>]
        }
        _ => [check_qr::<f32>, check_qr::<f64>],
    }
}

pub fn check_families(name: &str) {
    let (device, squares) = (device(), [0, 1, 2, 3, 4, 5, 8, 9, 16, 21, 33].map(|n| [n, n]));
    let others =
        [[0, 3], [3, 0], [1, 6], [7, 1], [2, 5], [10, 2], [6, 3], [13, 20], [35, 11], [19, 40]];
    for shape in squares.into_iter().chain(others) {
        checks(name).iter().for_each(|check| check(&device, &Family::ALL, shape));
    }
}

pub fn check_at_random(device: &Device, rng: &mut SmallRng) {
    let [n, batch] = order_and_batch(rng, 130);
    let shape = if rng.random() { [n, n] } else { [extent(rng, 2 * n), n] };
    let families = Vec::from_iter((0..batch.min(100)).map(|_| one_of(rng, &Family::ALL)));
    let checks = checks(one_of(rng, &["qr", "eigh", "svd", "lstsq"]));
    one_of(rng, &checks)(device, &families, shape);
}

/// With more columns than the group takes at once, or with as many rows as its registers hold and with fewer.
pub fn check_variant(device: &Device, name: &str) {
    let check = checks(name)[usize::from(name.ends_with("f64"))];
    if name.contains("divide") || name.contains("merge") {
        return check(device, &[Family::Deficient], [67; 2]);
    }
    if name.contains("bidiagonal") {
        return check(device, &[Family::Deficient], [97, 101]);
    }
    let size = name.split('_').find_map(|part| part.parse::<usize>().ok());
    if let Some(n) = size.filter(|_| name.contains("full_rank_thread")) {
        let check = if name.ends_with("f64") { check_systems::<f64> } else { check_systems::<f32> };
        let shapes = [[2 * n, n], [n, n], [2 * n - 1, n - 1]];
        return shapes.into_iter().for_each(|shape| check(device, &Family::ALL, shape, 1));
    }
    let shapes = match size {
        Some(rows) if name.contains("block") => [[rows, 41], [rows - 9, 33]],
        Some(rows) => [[rows, rows.min(23)], [rows - 1, (rows + 2).min(20) / 2]],
        None => [[34, 37], [37, 34]],
    };
    check(device, &[Family::Random, Family::Deficient, Family::Zero], [7, 5]);
    shapes.into_iter().for_each(|shape| check(device, &[Family::Random, Family::Deficient], shape));
}
