//! QR, eigh, the SVD and least squares.

use ferrokern::internals::Datasheet;
use ferrokern::reference::{self, Checked, Expected, SCALED_RESIDUAL, widen};
use ferrokern::{
    ConditionReport, Device, Eigh, ErrorKind, Float, LeastSquares, Regularity, Svd, internals,
};
use proptest::prelude::*;
use rand::RngExt;
use rand::rngs::SmallRng;

use crate::cards::H100;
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

fn check_qr<T: Float + Checked>(device: &Device, families: &[Family], shape @ [m, n]: [usize; 2]) {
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

fn check_eigh<T: Float + Checked>(device: &Device, families: &[Family], [n, _]: [usize; 2]) {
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

fn check_svd<T: Float + Checked>(device: &Device, families: &[Family], shape @ [m, n]: [usize; 2]) {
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

fn check_least_squares<T: Float + Checked>(
    device: &Device,
    families: &[Family],
    shape @ [m, _]: [usize; 2],
) {
    check_systems::<T>(device, families, shape, [1, 3, 9][m % 3]);
}

/// Least squares with this many `columns` in B.
fn check_systems<T: Float + Checked>(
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
fn checks(name: &str) -> [Check; 2] {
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

fn check_families(name: &str) {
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

#[test]
fn qr_of_each_family() {
    check_families("qr");
}

#[test]
fn eigh_of_each_family() {
    check_families("eigh");
}

#[test]
fn svd_of_each_family() {
    check_families("svd");
}

#[test]
fn least_squares_of_each_family() {
    check_families("lstsq");
}

/// The last steps leave each of a column's lanes with a different number of rows.
#[test]
fn members_that_fill_the_registers_of_a_block() {
    check_qr::<f64>(&device(), &[Family::Random], [127, 129]);
    check_qr::<f64>(&device(), &[Family::Geometric], [95, 94]);
    check_systems::<f32>(&device(), &[Family::Random], [133, 128], 1);
}

/// Kahan's matrix is its own R, and nothing on its diagonal is small.
#[test]
fn a_lack_of_rank_that_the_diagonal_hides_is_found() {
    let (device, n) = (device(), 48);
    let kahan = |cosine: f64| {
        let entry = move |row: usize, column: usize| {
            let unscaled = if column > row { -cosine } else { f64::from(column == row) };
            unscaled * (1.0 - cosine * cosine).sqrt().powi(row as i32)
        };
        (0..n * n).map(move |at| entry(at / n, at % n))
    };
    let a =
        device.upload(&Vec::from_iter([0.05, 0.3].into_iter().flat_map(kahan)), [2, n, n]).unwrap();
    let least = a
        .svd()
        .unwrap()
        .values
        .to_vec()
        .unwrap()
        .chunks(n)
        .map(|of| of[n - 1] / of[0])
        .collect::<Vec<_>>();
    assert!(least[0] > 1e-2 && least[1] < 1e-5, "{least:?}");
    let (b, mut x) = (device.full(1.0, [n]).unwrap(), device.zeros([2, n]).unwrap());
    let report = LeastSquares::new().cutoff(1e-4).run(a.view(), b.view(), x.view_mut()).unwrap();
    assert_eq!(
        Vec::from_iter(report.members().unwrap().iter().map(|of| of.rank)),
        [Some(n), Some(n - 1)]
    );
}

#[test]
fn eigh_by_divide_and_conquer() {
    check_eigh::<f32>(&device(), &Family::ALL, [98; 2]);
    check_eigh::<f64>(&device(), &Family::ALL, [128; 2]);
    check_eigh::<f64>(&device(), &[Family::Random], [131; 2]);

    let mut values = identity::<f64>(100).repeat(2);
    values[9900] = f64::NAN;
    let a = device().upload(&values, [2, 100, 100]).unwrap();
    let (mut w, mut z) = (a.device().zeros([2, 100]).unwrap(), a.to_array().unwrap());
    let report = Eigh::new().run(a.view(), w.view_mut(), z.view_mut()).unwrap();
    assert_eq!(report.failures().unwrap(), [0]);
    assert_nan_in_first_half([w, z]);
}

#[test]
fn svd_by_divide_and_conquer() {
    check_svd::<f32>(&device(), &Family::ALL, [99, 98]);
    check_svd::<f64>(
        &device(),
        &[Family::Random, Family::Deficient, Family::Geometric],
        [100, 131],
    );

    let mut values = identity::<f64>(97).repeat(2);
    values[90] = f64::INFINITY;
    let a = device().upload(&values, [2, 97, 97]).unwrap();
    let ([mut u, mut vt], mut s) =
        ([(); 2].map(|()| a.to_array().unwrap()), a.device().zeros([2, 97]).unwrap());
    let report = Svd::new().run(a.view(), u.view_mut(), s.view_mut(), vt.view_mut()).unwrap();
    assert_eq!(report.failures().unwrap(), [0]);
    assert_nan_in_first_half([u, s, vt]);
}

#[test]
fn large_systems_are_made_triangular_by_panels() {
    check_least_squares::<f64>(&device(), &[Family::Random], [172, 171]);
}

fn assert_nan_in_first_half(results: impl IntoIterator<Item = ferrokern::Array<f64>>) {
    for result in results {
        let values = result.to_vec().unwrap();
        assert!(
            values.iter().enumerate().all(|(at, value)| value.is_nan() == (at < values.len() / 2))
        );
    }
}

#[test]
fn qr_by_panels() {
    let (device, families) = (
        device(),
        [Family::Random, Family::Deficient, Family::NearUnderflow, Family::NearOverflow],
    );
    check_qr::<f64>(&device, &families, [201, 150]);
    check_qr::<f32>(&device, &[Family::Ones], [67, 901]);

    let mut values = random::<f64>(&mut rng(0), 2 * 70 * 420);
    values[419] = f64::INFINITY;
    let qr = device.upload(&values, [2, 70, 420]).unwrap().qr().unwrap();
    assert_eq!(qr.report().failures().unwrap(), [0]);
    assert_nan_in_first_half(
        [qr.q(), qr.r(), qr.apply(&device.full(1.0, [70]).unwrap())].map(Result::unwrap),
    );
}

#[test]
fn very_tall_systems_are_cut_into_parts() {
    let (device, m) = (device(), 6001);
    let mut values = random::<f64>(&mut rng(0), 2 * m * 4);
    values[4 * m..].chunks_mut(4).for_each(|row| row[3] = row[0]);
    let (a, b) = (device.upload(&values, [2, m, 4]).unwrap(), random::<f64>(&mut rng(1), m));
    let mut x = Placed::poisoned(&device, &[2, 4], Placing::Scattered);
    let report =
        LeastSquares::new().run(a.view(), device.upload(&b, [m]).unwrap().view(), x.view_mut());
    assert_eq!(
        Vec::from_iter(report.unwrap().members().unwrap().iter().map(|of| of.rank)),
        [Some(4), Some(3)]
    );
    assert!(internals::take_launches(&device).contains_key("orthogonal_qr_block_f64"));
    let x = x.read();
    let residual =
        |(a, x)| m as f64 * reference::least_squares_residual::<f64>([m, 4, 1], a, &b, x);
    assert_close(
        &Vec::from_iter(values.chunks(4 * m).zip(x.chunks(4)).map(residual)),
        &[SCALED_RESIDUAL; 2],
        m,
    );
    assert!((x[4] - x[7]).abs() < 1e-15);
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

/// So many members that their groups have fewer threads than they have columns.
#[test]
fn a_members_bits_depend_neither_on_its_batch_nor_on_its_neighbours() {
    let (device, batch) = match device() {
        own if own.info().is_simulator => {
            (internals::posing_as(&Datasheet { multiprocessors: 1, ..H100 }), 300)
        }
        own => (own, 50_000),
    };
    let mut values = random::<f64>(&mut rng(0), batch * 25);
    values[25..50].fill(1.0);
    let a = device.upload(&values, [batch, 5, 5]).unwrap();
    let results = |a: ferrokern::View<f64>| {
        let all = [a.eigh().unwrap().vectors, a.svd().unwrap().u, a.lstsq(a).unwrap()];
        all.map(|result| result.to_vec().unwrap()[..25].to_vec())
    };
    assert_eq!(results(a.view()), results(a.view().select(0, 0).unwrap()));
}

proptest! {
    #![proptest_config(seeded(12))]

    #[test]
    fn any_shape_and_batch(m in 0..24usize, n in 0..24usize, batch in 1..40usize) {
        for name in ["qr", "eigh", "svd", "lstsq"] {
            checks(name)[1](&device(), &vec![Family::Random; batch], [m, n]);
        }
    }
}

#[test]
fn members_take_turns_in_scarce_scratch() {
    let overrides = |variant| internals::Overrides {
        variant: Some(variant),
        scratch_bytes: Some(8000),
        ..Default::default()
    };
    check_svd::<f64>(
        &internals::with_overrides(&device(), overrides("orthogonal_svd_memory_f64")),
        &Family::ALL,
        [5, 4],
    );
}

#[test]
fn a_member_that_is_not_finite_is_named_and_spoils_no_other() {
    let device = device();
    for (n, bad) in [(3, f64::NAN), (3, f64::INFINITY), (3, f64::MAX), (34, f64::NAN)] {
        let mut values = random::<f64>(&mut rng(0), 3 * n * n);
        let clean = device.upload(&values, [3, n, n]).unwrap();
        // The norm of this column overflows, if nothing else does.
        (0..n).for_each(|row| values[n * n + row * n] = bad);
        let results = |a: ferrokern::View<f64>| {
            let [mut w, mut s] = [(); 2].map(|()| device.zeros([3, n]).unwrap());
            let [mut z, mut u, mut vt, mut x] = [(); 4].map(|()| device.zeros([3, n, n]).unwrap());
            let qr = a.qr().unwrap();
            let reports = [
                qr.report().members(),
                Eigh::new().run(a, w.view_mut(), z.view_mut()).unwrap().members(),
                Svd::new().run(a, u.view_mut(), s.view_mut(), vt.view_mut()).unwrap().members(),
                LeastSquares::new()
                    .run(clean.view().mul(1e-3).unwrap().view(), a, x.view_mut())
                    .unwrap()
                    .members(),
            ];
            let arrays = [qr.q().unwrap(), qr.r().unwrap(), w, z, u, s, vt, x];
            (
                reports
                    .map(|all| all.unwrap().iter().map(|one| one.regularity).collect::<Vec<_>>()),
                arrays,
            )
        };
        let a = device.upload(&values, [3, n, n]).unwrap();
        let ((verdicts, spoilt), (_, expected)) = (results(a.view()), results(clean.view()));
        assert_eq!(
            verdicts,
            [[Regularity::Regular, Regularity::NotFinite, Regularity::Regular]; 4]
        );
        for (spoilt, expected) in spoilt.iter().zip(&expected) {
            let member = |all: &ferrokern::Array<f64>, index| {
                all.view().select(0, index).unwrap().to_vec().unwrap()
            };
            assert!([0, 2].iter().all(|&index| member(spoilt, index) == member(expected, index)));
            assert!(bad.is_finite() || member(spoilt, 1).iter().all(|value| value.is_nan()));
        }
        assert_eq!(a.eigh().unwrap_err().kind(), ErrorKind::Singular);
    }
}

#[test]
fn inputs_that_broke_other_libraries() {
    let (device, near) = (device(), |value| Expected { value, allowed: 1e-14 });
    let a = device.upload(&Vec::from_iter((1..10).map(f64::from)), [3, 3]).unwrap();
    let projection =
        [5.0, 2.0, -1.0, 2.0, 2.0, 2.0, -1.0, 2.0, 5.0].map(|sixths| near(sixths / 6.0));
    assert_close(&a.lstsq(&a).unwrap().to_vec().unwrap(), &projection, "lstsq");

    let one = device.upload(&[2.0, 1.0, 1.0, 1.0, 2.0, 1.0, 1.0, 1.0, 2.0], [3, 3]).unwrap();
    let batch = if device.info().is_simulator { 400 } else { 40_000 };
    let pairs = one.view().broadcast([batch, 3, 3]).unwrap().eigh().unwrap();
    assert_close(&pairs.values.to_vec().unwrap(), &[1.0, 1.0, 4.0].map(near).repeat(batch), "eigh");
    let errors = pairs
        .vectors
        .to_vec()
        .unwrap()
        .chunks(9)
        .map(|z| reference::orthogonality::<f64>([3, 3], z))
        .collect::<Vec<_>>();
    assert_close(&errors, &vec![SCALED_RESIDUAL; batch], "eigenvectors");
}

#[test]
fn columns_and_subnormals_keep_their_own_scales() {
    let (device, least) = (device(), f32::from_bits(1));
    let a = device.upload::<f32>(&[3e30, 0.0, 4e30, 0.0, 0.0, 3e-30, 0.0, 4e-30], [4, 2]).unwrap();
    let near = |value: f64| Expected { value, allowed: 1e-6 * value.abs() };
    let r = a.qr().unwrap().r().unwrap().abs().unwrap();
    assert_close(&r.to_vec().unwrap(), &[5e30, 0.0, 0.0, 5e-30].map(near), "R");

    let tiny = device.upload(&[2.0, 1.0, 1.0, 2.0].map(|entry| entry * least), [2, 2]).unwrap();
    assert_eq!(tiny.eigvalsh().unwrap().to_vec().unwrap(), [least, 3.0 * least]);
    assert_eq!(tiny.svdvals().unwrap().to_vec().unwrap(), [3.0 * least, least]);
    let x = tiny.lstsq(&device.upload(&[3.0 * least; 2], [2]).unwrap()).unwrap();
    assert_close(&x.to_vec().unwrap(), &[1.0; 2].map(near), "X");
}

#[test]
fn batches_broadcast_and_a_vector_is_one_column() {
    let device = device();
    let a = device.upload::<f64>(&[2.0, 0.0, 0.0, 0.0, 4.0, 0.0], [2, 3, 1]).unwrap();
    let b = device.upload(&[2.0, 8.0, 5.0], [3]).unwrap();
    let x = a.lstsq(&b).unwrap();
    assert_eq!((x.shape(), x.to_vec().unwrap()), (&[2, 1][..], vec![1.0, 2.0]));
    let y = a.qr().unwrap().apply_adjoint(&b).unwrap();
    assert_eq!(
        (y.shape(), y.to_vec().unwrap()),
        (&[2, 3][..], vec![2.0, 8.0, 5.0, -8.0, -2.0, 5.0])
    );
    let many = b.view().reshape([3, 1]).unwrap().broadcast([5, 1, 3, 4]).unwrap();
    assert_eq!(a.lstsq(many).unwrap().shape(), [5, 2, 1, 4]);
}

#[test]
fn wrong_shapes_are_refused() {
    let device = device();
    let (a, vector) = (device.zeros::<f64>([3, 2]).unwrap(), device.zeros::<f64>([2]).unwrap());
    let (mut wrong, mut values) = (device.zeros([4, 4]).unwrap(), device.zeros([2]).unwrap());
    assert_refused(vector.qr(), &["qr", "not a matrix"]);
    assert_refused(vector.pinv(), &["pinv", "not a matrix"]);
    assert_refused(a.eigh(), &["eigh", "not a square"]);
    assert_refused(a.lstsq(&vector), &["lstsq", "rows differ"]);
    assert_refused(a.qr().unwrap().apply(&vector), &["qr", "rows differ"]);
    assert_refused(a.qr().unwrap().q_into(wrong.view_mut()), &["Q has shape [3, 3]", "[4, 4]"]);
    assert_refused(a.qr().unwrap().r_into(wrong.view_mut()), &["R has shape [2, 2]", "[4, 4]"]);
    let mut u = a.to_array().unwrap();
    assert_refused(
        Svd::new().run(a.view(), u.view_mut(), values.view_mut(), wrong.view_mut()),
        &["Vᵀ has shape"],
    );
    assert_refused(
        LeastSquares::new().cutoff(f64::NAN).run_pseudo_inverse(a.view(), u.view_mut().t()),
        &["cutoff"],
    );
}

#[test]
fn a_value_that_overflows_spoils_no_other_and_no_vector() {
    let device = device();
    for n in [2, 3, 4, 5, 8] {
        let a = device.full(2e38f32, [n, n]).unwrap();
        let [mut eigenvalues, mut singular] = [(); 2].map(|()| device.zeros([n]).unwrap());
        let [mut z, mut u, mut vt] = [(); 3].map(|()| device.zeros([n, n]).unwrap());
        let reports = [
            Eigh::new().run(a.view(), eigenvalues.view_mut(), z.view_mut()),
            Svd::new().run(a.view(), u.view_mut(), singular.view_mut(), vt.view_mut()),
        ];
        for (report, values) in reports.into_iter().zip([eigenvalues, singular]) {
            assert_eq!(report.unwrap().members().unwrap()[0].regularity, Regularity::NotFinite);
            let finite = values.to_vec().unwrap().into_iter().filter(|value| value.is_finite());
            assert_eq!((finite.count(), values.max().unwrap()), (n - 1, f32::INFINITY), "{n}");
        }
        for vectors in [z, u, vt] {
            assert!((vectors.norm().unwrap().powi(2) - n as f32).abs() < 1e-4, "{n}");
        }
    }
}
