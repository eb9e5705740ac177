//! QR, eigh, the SVD and least squares.

mod checks;

use ferrokern::internals::Datasheet;
use ferrokern::reference::{self, Expected, SCALED_RESIDUAL};
use ferrokern::{Eigh, ErrorKind, LeastSquares, Regularity, Svd, internals};
use proptest::prelude::*;

pub use self::checks::{check_at_random, check_variant};
use self::checks::{
    check_eigh, check_families, check_least_squares, check_qr, check_svd, check_systems, checks,
};
use crate::cards::H100;
use crate::matrices::identity;
use crate::spectra::Family;
use crate::support::*;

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
