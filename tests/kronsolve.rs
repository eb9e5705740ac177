//! Kronecker systems, against the assembled matrices.

use ferrokern::reference::{self, Checked, Expected, SCALED_RESIDUAL, widen};
use ferrokern::{ErrorKind, Float, Kronsolve, Regularity, View};
use rand::rngs::SmallRng;

use crate::matrices::transposed;
use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum System {
    General,
    Symmetric,
    Sum,
}

/// K + shift·I, for factors of these orders.
fn assemble(system: System, orders: &[usize], factors: &[&[f64]], shift: f64) -> Vec<f64> {
    let len: usize = orders.iter().product();
    let entry = |at: usize| {
        let (mut row, mut column, mut product, mut sum, mut identity) =
            (at / len, at % len, 1.0, 0.0, 1.0);
        for (&n, factor) in orders.iter().zip(factors).rev() {
            let (own, on_diagonal) =
                (factor[row % n * n + column % n], f64::from(row % n == column % n));
            (product, sum) = (product * own, sum * on_diagonal + identity * own);
            (identity, row, column) = (identity * on_diagonal, row / n, column / n);
        }
        shift * identity + if system == System::Sum { sum } else { product }
    };
    (0..len * len).map(entry).collect()
}

/// The last factor has a member for each of two items, and each of those has three vectors.
fn check<T: Float + Checked>(system: System, orders: &[usize], shift: f64) {
    let (device, rng, len) =
        (device(), &mut rng(orders.len() as u64), orders.iter().product::<usize>());
    let mut factor = |n: usize| {
        let noise = random::<f64>(rng, n * n);
        let mirror = if system == System::General { noise.clone() } else { transposed(n, &noise) };
        let diagonal =
            |at: usize| f64::from(at.is_multiple_of(n + 1)) * if at == 0 { -4.0 } else { 4.0 };
        Vec::from_iter(
            (0..n * n).map(|at| T::narrow((noise[at] + mirror[at]) / n as f64 + diagonal(at))),
        )
    };
    let mut values: Vec<_> = orders.iter().map(|&n| factor(n)).collect();
    values[orders.len() - 1].extend(factor(orders[orders.len() - 1]));
    let place = |(values, &n): (&Vec<T>, &usize)| {
        Placed::new(&device, values.clone(), &[values.len() / (n * n), n, n], Placing::any(rng))
    };
    let factors: Vec<_> = values.iter().zip(orders).map(place).collect();
    let views: Vec<View<T>> = factors.iter().map(Placed::view).collect();
    let solver = match system {
        System::General => Kronsolve::new(&views),
        System::Symmetric => Kronsolve::symmetric(&views),
        System::Sum => Kronsolve::symmetric_sum(&views),
    };
    let (solver, x) =
        (solver.unwrap(), Placed::<T>::random(&device, rng, &[3, 1, len], Placing::Misaligned));
    let mut y = Placed::poisoned(&device, &[3, 2, len], Placing::any(rng));
    let report = solver.solve_into(x.view(), T::narrow(shift), y.view_mut()).unwrap();
    assert_eq!(report.failures().unwrap(), [0; 0]);
    let determinants = solver.log_determinant(T::narrow(shift)).unwrap();
    let [signs, logarithms] =
        [determinants.sign, determinants.logarithm].map(|all| all.to_vec().unwrap());

    let (wide, x, y) =
        (Vec::from_iter(factors.iter().map(Placed::wide)), x.wide(), widen(&y.read()));
    for (item, member) in report.members().unwrap().into_iter().enumerate() {
        let own = wide.iter().zip(orders).map(|(all, n)| &all[item * n * n % all.len()..][..n * n]);
        let (matrix, case) =
            (assemble(system, orders, &Vec::from_iter(own), shift), (system, orders, shift));
        for (x, y) in x.chunks(len).zip(y.chunks(len).skip(item).step_by(2)) {
            assert_close(
                &[reference::solve_residual::<T>(len, &matrix, x, y)],
                &[SCALED_RESIDUAL],
                case,
            );
        }
        let (_, sign, value) = reference::pivots_and_determinant(len, &matrix);
        let allowed = 30.0 * T::ROUNDOFF * (len as f64 / member.reciprocal + value.abs());
        assert_close(
            &[signs[item], logarithms[item]],
            &[Expected::exactly(sign), Expected { value, allowed }],
            case,
        );
    }
}

pub fn check_at_random(_: &ferrokern::Device, rng: &mut SmallRng) {
    let orders = Vec::from_iter((0..extent(rng, 3)).map(|_| extent(rng, 7)));
    let (system, shift) =
        one_of(rng, &[(System::General, 0.0), (System::Symmetric, 0.25), (System::Sum, 30.0)]);
    one_of(rng, &[check::<f32>, check::<f64>])(system, &orders, shift);
}

#[test]
fn each_kind_of_system() {
    for orders in [&[5][..], &[3, 4], &[2, 1, 7], &[3, 3, 3, 2]] {
        for (system, shift) in [
            (System::General, 0.0),
            (System::Symmetric, 0.0),
            (System::Symmetric, -0.5),
            (System::Sum, 30.0),
        ] {
            check::<f64>(system, orders, shift);
            check::<f32>(system, orders, shift);
        }
    }
}

#[test]
fn a_member_that_fails_is_named_and_spoils_no_other() {
    use Regularity::*;
    let device = device();
    let members = [
        [2.0, 0.0, 0.0, 4.0],
        [0.0; 4],
        [1.0, 1.0, 0.0, 1.0],
        [f64::INFINITY; 4],
        [1.0, 0.0, 0.0, 1e-17],
    ];
    let (a, b) = (
        device.upload(members.as_flattened(), [5, 2, 2]).unwrap(),
        device.full(0.5, [1, 1]).unwrap(),
    );
    let (factors, x) = ([a.view(), b.view()], device.full(1.0, [2]).unwrap());
    for (solver, verdicts) in [
        (Kronsolve::new(&factors), [Regular, Singular, Regular, NotFinite, NearlySingular]),
        (
            Kronsolve::symmetric(&factors),
            [Regular, Singular, NotSymmetric, NotSymmetric, NearlySingular],
        ),
    ] {
        let solver = solver.unwrap();
        let found = solver.report(0.0).unwrap().members().unwrap();
        assert_eq!(Vec::from_iter(found.iter().map(|member| member.regularity)), verdicts);
        let y = solver.solve(&x, 0.0).unwrap().to_vec().unwrap();
        assert_eq!(y[..2], [1.0, 0.5]);
        for (y, verdict) in y.chunks(2).zip(verdicts) {
            assert_eq!(
                y.iter().all(|value| value.is_nan()),
                !matches!(verdict, Regular | NearlySingular)
            );
        }
        assert_eq!(solver.log_determinant(0.0).unwrap().sign.to_vec().unwrap()[..2], [1.0, 0.0]);
    }
    assert_eq!(x.kronsolve(&factors).unwrap_err().kind(), ErrorKind::Singular);
}

#[test]
fn empty_systems_and_wrong_arguments() {
    let device = device();
    let [a, none, no_batch] =
        [&[2, 2][..], &[0, 0], &[0, 2, 2]].map(|shape| device.full(1.0, shape).unwrap());
    let [x, empty] = [4, 0].map(|len| device.full(1.0, [len]).unwrap());
    for solver in [Kronsolve::new, Kronsolve::symmetric] {
        let of_nothing = solver(&[a.view(), none.view()]).unwrap();
        assert_eq!(of_nothing.solve(&empty, 0.0).unwrap().shape(), [0]);
        assert_eq!(of_nothing.log_determinant(0.0).unwrap().sign.to_vec().unwrap(), [1.0]);
        assert_eq!(
            solver(&[a.view(), no_batch.view()]).unwrap().solve(&x, 0.0).unwrap().shape(),
            [0, 4]
        );
        assert_refused(solver(&[]), &["no factors"]);
        assert_refused(solver(&[x.view()]), &["not a square"]);
        assert_refused(solver(&[a.view()]).unwrap().solve(&x, 0.0), &["length 2", "[4]"]);
    }
    assert_refused(Kronsolve::new(&[a.view(); 2]).unwrap().solve(&x, 1.0), &["shift", "symmetric"]);
}

#[test]
fn factors_of_far_apart_scales_lose_nothing() {
    fn check<T: Float + Checked>(large: f64) {
        let device = device();
        let [large, small] =
            [large, 1.0 / large].map(|size| device.full(T::narrow(size), [1, 1]).unwrap());
        let x = small.view().reshape([1]).unwrap();
        let value = x.to_vec().unwrap()[0].widen();
        for factors in [[&small, &small, &large, &large], [&large, &large, &small, &small]] {
            let factors = factors.map(|factor| factor.view());
            let shifted = Kronsolve::symmetric(&factors).unwrap().solve(x, T::narrow(1.0)).unwrap();
            let found = [x.kronsolve(&factors).unwrap(), shifted].map(|y| y.to_vec().unwrap()[0]);
            let near = |value: f64| Expected { value, allowed: 20.0 * T::ROUNDOFF * value };
            assert_close(&found, &[near(value), near(value / 2.0)], value);
        }
    }
    check::<f32>(1e30);
    check::<f64>(1e300);
}

#[test]
fn an_inverse_that_overflows_is_balanced_or_reported() {
    let device = device();
    let [tiny, huge] =
        [1e-310, 1e300].map(|size| device.eye::<f64>([2, 2]).unwrap().mul(size).unwrap());
    let y = device.full(1.0, [4]).unwrap().kronsolve(&[tiny.view(), huge.view()]).unwrap();
    let value = 1.0 / (1e-310 * 1e300);
    assert_close(&y.to_vec().unwrap(), &[Expected { value, allowed: 1e-15 * value }; 4], value);
    for factors in [&[tiny.view()][..], &[tiny.view(); 2]] {
        assert_eq!(Kronsolve::new(factors).unwrap().report(0.0).unwrap().failures().unwrap(), [0]);
    }
}

#[test]
fn a_determinant_holds_where_the_product_leaves_the_range() {
    fn check<T: Float + Checked>(size: f64, shift: f64) {
        let (size, shift) = (T::narrow(size), T::narrow(shift));
        let a = device().eye::<T>([2, 2]).unwrap().mul(size).unwrap();
        let (factors, of_product) = ([a.view(); 3], 3.0 * size.widen().ln());
        for (solver, shift) in [
            (Kronsolve::new(&factors), T::default()),
            (Kronsolve::symmetric(&factors), T::default()),
            (Kronsolve::symmetric(&factors), shift),
        ] {
            let found = solver.unwrap().log_determinant(shift).unwrap();
            let of_shift = shift.widen().ln();
            let value =
                8.0 * (of_product.max(of_shift) + (-(of_product - of_shift).abs()).exp().ln_1p());
            let near = Expected { value, allowed: 20.0 * T::ROUNDOFF * value.abs() };
            let found = [found.sign, found.logarithm].map(|one| one.to_vec().unwrap()[0]);
            assert_close(&found, &[Expected::exactly(1.0), near], (size, shift));
        }
    }
    for (size, shift) in [(1e-20, 1e-30), (1e-14, 1e-42), (1e13, 1e38), (1e30, 1e-30)] {
        check::<f32>(size, shift);
    }
    for (size, shift) in [(1e-310, 1.0), (1e-107, 1e-320), (1e103, 1.7e308), (1e300, 1e300)] {
        check::<f64>(size, shift);
    }
}

#[test]
fn a_determinant_keeps_the_least_eigenvalues_and_the_shift() {
    let device = device();
    // With the shift, K's eigenvalues are these powers of ten.
    for (diagonal, shift, powers) in [
        ([1e150, 0.0], 1e-20, [300, -20, -20, -20]),
        ([1e200, 0.0], 1.0, [400, 0, 0, 0]),
        ([1.0, 1e-200], 0.0, [0, -200, -200, -400]),
    ] {
        let a = device.upload(&[diagonal[0], 0.0, 0.0, diagonal[1]], [2, 2]).unwrap();
        let solver = Kronsolve::symmetric(&[a.view(); 2]).unwrap();
        let found = solver.log_determinant(shift).unwrap();
        let value = f64::from(powers.iter().sum::<i32>()) * std::f64::consts::LN_10;
        let found = [found.sign, found.logarithm].map(|one| one.to_vec().unwrap()[0]);
        assert_close(&found, &[Expected::exactly(1.0), Expected { value, allowed: 1e-11 }], shift);
        assert_refused(solver.report(f64::NAN), &["shift", "not finite"]);
    }
}

#[test]
fn no_verdict_is_hidden_by_cancellation_or_by_another_factor() {
    let device = device();
    let verdict = |solver: ferrokern::Result<Kronsolve<f32>>| {
        solver.unwrap().report(0.0).unwrap().members().unwrap()[0].regularity
    };
    let upload = |entries: &[f32], n: usize| device.upload(entries, [n, n]).unwrap();
    let a = upload(&[100_002.0, 1.0, 3.0, 1.0, 99_996.0, 2.0, 3.0, 2.0, 100_007.0], 3);
    let opposite = a.view().step_by(0, -1).unwrap().step_by(1, -1).unwrap().neg().unwrap();
    assert_ne!(
        verdict(Kronsolve::symmetric_sum(&[a.view(), opposite.view()])),
        Regularity::Regular
    );

    let odd_nan = upload(&[1.0, f32::from_bits(0x7fff_ffff), 0.0, 1.0], 2);
    assert_eq!(verdict(Kronsolve::symmetric(&[odd_nan.view()])), Regularity::NotSymmetric);

    let entry = |at: usize| {
        if at.is_multiple_of(41) || at % 40 == 39 { 1.0 } else { -f32::from(at % 40 < at / 40) }
    };
    let (growing, zero) = (upload(&Vec::from_iter((0..1600).map(entry)), 40), upload(&[0.0], 1));
    assert_eq!(verdict(Kronsolve::new(&[growing.view(), a.view()])), Regularity::Unstable);
    assert_eq!(verdict(Kronsolve::new(&[growing.view(), zero.view()])), Regularity::Singular);
}
