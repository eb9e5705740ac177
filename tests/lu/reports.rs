//! The conditions and the verdicts that an elimination reports.

use ferrokern::reference::Checked;
use ferrokern::{Device, ErrorKind, Float, Inverse, Lu, Regularity, Solve};

use crate::matrices::{Kind, identity};
use crate::support::*;

#[test]
fn a_norm_that_underflows_spoils_no_condition() {
    let device = device();
    for n in [2, 12, 40] {
        let a = device.upload(&identity::<f64>(n), [n, n]).unwrap().mul(5e-324).unwrap();
        for lu in [Lu::new(a.view()), Lu::without_condition(a.view())] {
            assert!(lu.unwrap().report().failures().unwrap().is_empty(), "n = {n}");
        }
    }
}

/// LAPACK's test of `gecon` allows a factor of 30 between the estimate and the condition of the inverse.
#[test]
fn the_estimate_holds_where_scales_differ_and_one_row_leads() {
    let (device, n, rng) = (device(), 131, &mut rng(5));
    let mut members = Vec::new();
    for row in [0, 17, 64, 130] {
        let mut one_row = identity::<f64>(n);
        one_row[row * n..][..n].copy_from_slice(&random(rng, n));
        let scales: Vec<f64> =
            random(rng, 2 * n).into_iter().map(|power: f64| 1e2f64.powf(power)).collect();
        let scaled = random::<f64>(rng, n * n).into_iter().enumerate();
        members.extend(one_row);
        members.extend(scaled.map(|(at, entry)| entry * scales[at / n] * scales[n + at % n]));
    }
    let a = device.upload(&members, [8, n, n]).unwrap();
    let measured = Inverse::new().run(a.view(), device.zeros([8, n, n]).unwrap().view_mut());
    let estimated = a.lu().unwrap().report().members().unwrap();
    for (estimate, exact) in estimated.iter().zip(measured.unwrap().members().unwrap()) {
        assert!((0.99..5.0).contains(&(estimate.reciprocal / exact.reciprocal)), "{estimate:?}");
    }
}

#[test]
fn a_condition_that_overflows_is_not_regular() {
    let device = device();
    for (n, scale) in [(128, 1.0), (129, 1.0), (140, 1.0), (140, 1e-30), (200, 1e30)] {
        let entry =
            |at: usize| scale * [0.0, 1.0, -1.0f32][((at % n).cmp(&(at / n)) as i32 + 1) as usize];
        let a = device.upload(&(0..n * n).map(entry).collect::<Vec<_>>(), [n, n]).unwrap();
        let member = a.lu().unwrap().report().members().unwrap()[0];
        assert!(
            member.regularity == Regularity::NearlySingular && member.reciprocal < 1e-36,
            "n = {n}: {member:?}"
        );
    }
}

#[test]
fn growth_that_spoils_a_result_is_reported() {
    fn check<T: Float + Checked>(device: &Device, n: usize, order: usize, expected: Regularity) {
        // Wilkinson's matrix of that order, then the identity.
        let entry = |at: usize| match (at / n, at % n) {
            (row, column) if row == column || (row < order && column == order - 1) => 1.0,
            (row, column) if column < row && row < order => -1.0,
            _ => 0.0,
        };
        let a: Vec<T> = (0..n * n).map(entry).map(T::narrow).collect();
        let (a, b) =
            (device.upload(&a, [n, n]).unwrap(), device.full(T::narrow(0.1), [n]).unwrap());
        let (mut inverse, mut x) = (device.zeros([n, n]).unwrap(), device.zeros([n]).unwrap());
        let inverted = Inverse::new().run(a.view(), inverse.view_mut()).unwrap();
        let solved = Solve::new().run(a.view(), b.view(), x.view_mut()).unwrap();
        let (lu, bare) = (a.lu().unwrap(), Lu::without_condition(a.view()).unwrap());
        for report in [&inverted, &solved, lu.report(), bare.report()] {
            let member = report.members().unwrap()[0];
            assert!(member.regularity == expected && member.reciprocal > 0.0, "{n}: {member:?}");
        }
        for result in [inverse, x, lu.solve(&b).unwrap(), lu.determinant().unwrap()] {
            assert!(result.sum().unwrap().widen().is_finite());
        }
    }
    let device = device();
    for (n, order) in
        [(24, 24), (32, 30), (48, 40), (56, 56), (64, 64), (96, 60), (128, 64), (140, 64)]
    {
        check::<f64>(&device, n, order, Regularity::Unstable);
        check::<f32>(&device, n, order, Regularity::Unstable);
    }
    check::<f32>(&device, 16, 16, Regularity::Unstable);
    check::<f64>(&device, 16, 16, Regularity::Regular);
    check::<f32>(&device, 140, 8, Regularity::Regular);
}

#[test]
fn a_bad_member_is_named_and_spoils_no_other() {
    use Regularity::*;
    let device = device();
    for n in [3, 20, 70, 130] {
        let with_last = |value| [&identity::<f64>(n)[..n * n - 1], &[value]].concat();
        let mut dependent = Kind::Random.make::<f64>(&mut rng(3), n);
        for column in 0..n {
            dependent[column] = 0.3 * dependent[n + column] - 1.7 * dependent[2 * n + column];
        }
        let (members, expected): (Vec<_>, Vec<_>) = [
            (with_last(0.0), Singular),
            (identity(n), Regular),
            (vec![0.8909; n * n], Singular),
            (vec![f64::NAN; n * n], NotFinite),
            (with_last(f64::INFINITY), NotFinite),
            (with_last(1e-20), NearlySingular),
            (dependent, NearlySingular),
            (vec![0.0; n * n], Singular),
        ]
        .into_iter()
        .unzip();
        let a = device.upload(&members.concat(), [8, n, n]).unwrap();
        let (b, lu) = (device.full(1.0, [n]).unwrap(), a.lu().unwrap());
        let (mut inverses, mut x) =
            (device.zeros([8, n, n]).unwrap(), device.zeros([8, n]).unwrap());
        let inverted = Inverse::new().run(a.view(), inverses.view_mut()).unwrap();
        let solved = Solve::new().run(a.view(), b.view(), x.view_mut()).unwrap();
        // The pivots alone only bound the condition, which may leave the dependent rows in doubt.
        let bare = Lu::without_condition(a.view()).unwrap().report().members().unwrap();
        assert!(bare[6].reciprocal < 1e-12, "n = {n}: {:?}", bare[6]);
        assert!(
            [0, 1, 2, 3, 4, 5, 7].iter().all(|&index| bare[index].regularity == expected[index])
        );
        for report in [&inverted, &solved, lu.report()] {
            let found: Vec<_> =
                report.members().unwrap().iter().map(|one| one.regularity).collect();
            assert_eq!(found, expected, "n = {n}");
            assert_eq!(report.failures().unwrap(), [0, 2, 3, 4, 5, 6, 7]);
        }

        let results = [inverses, lu.inverse().unwrap(), x, lu.solve(&b).unwrap()];
        for (result, of_identity) in
            results.iter().zip([identity(n), vec![1.0; n]].iter().flat_map(|one| [one; 2]))
        {
            let member = |index| result.view().select(0, index).unwrap().to_vec().unwrap();
            assert_eq!(&member(1), of_identity);
            assert_eq!(member(5).last(), Some(&1e20));
            assert!([0, 2, 3, 4, 7].into_iter().flat_map(member).all(f64::is_nan), "n = {n}");
        }
        let constant = lu.factors().select(0, 2).unwrap().to_vec().unwrap();
        assert!(constant.iter().all(|value| value.is_finite()));
        let determinants = lu.determinant().unwrap().to_vec().unwrap();
        assert!(determinants[..3] == [0.0, 1.0, 0.0] && determinants[3].is_nan());
        let split = lu.log_determinant().unwrap();
        let first = |array: &ferrokern::Array<f64>| array.to_vec().unwrap()[0];
        assert_eq!((first(&split.sign), first(&split.logarithm)), (0.0, f64::NEG_INFINITY));
    }
}

#[test]
fn an_inverse_that_overflows_is_reported() {
    let device = device();
    for n in [2, 130] {
        let tiny = device.upload(&identity::<f32>(n), [n, n]).unwrap().mul(1e-40).unwrap();
        let error = tiny.inverse().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Singular);
        assert!(error.to_string().contains("member 0 is not finite"), "{error}");
        let ones = tiny.solve(tiny.view().select(1, 0).unwrap()).unwrap();
        assert_eq!(ones.to_vec().unwrap(), identity::<f32>(n)[..n]);
    }
}

#[test]
fn each_kind_of_failure_is_found_in_a_batch_that_is_screened_on_the_device() {
    let (device, len) = (device(), 3000);
    let good = [2.0, 1.0, 1.0, 2.0];
    for odd in [good, [0.0; 4], [f64::NAN; 4], [1.0, 1.0, 1.0, 1.0 + f64::EPSILON]] {
        let members = [good.repeat(len - 2), odd.to_vec(), good.to_vec()].concat();
        let (a, mut x) =
            (device.upload(&members, [len, 2, 2]).unwrap(), device.zeros([len, 2, 2]).unwrap());
        let expected = if odd == good { vec![] } else { vec![len - 2] };
        assert_eq!(
            Inverse::new().run(a.view(), x.view_mut()).unwrap().failures().unwrap(),
            expected
        );
        assert_eq!(a.cholesky().unwrap().report().failures().unwrap(), expected);
        let newton = ferrokern::Newton::new().max_steps(12).run(a.view(), x.view_mut()).unwrap();
        assert_eq!(newton.failures().unwrap(), expected);
    }
}
