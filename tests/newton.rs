//! Newton's iteration.

use ferrokern::reference::{self, Checked, widen};
use ferrokern::{Array, Convergence, Device, Float, Newton, Regularity, internals};
use rand::RngExt;
use rand::rngs::SmallRng;

use crate::matrices::identity;
use crate::support::*;

/// Matrices near the identity, from which the iteration converges.
fn near_identity<T: Checked>(batch: usize, n: usize) -> Vec<T> {
    let noise = random::<f64>(&mut rng(1), batch * n * n);
    let entry = |(index, noise): (usize, f64)| {
        f64::from((index % (n * n)).is_multiple_of(n + 1)) + 0.5 * noise / (n as f64).sqrt()
    };
    noise.into_iter().enumerate().map(entry).map(T::narrow).collect()
}

/// Inverts two matrices, and checks the results and the residuals that are reported.
fn check<T: Float + Checked>(device: &Device, n: usize, is_cold: bool) {
    check_within::<T>(device, n, is_cold, 0.0);
}

/// The same, if a result may also be off by this many `residuals` times the norm of its row.
fn check_within<T: Float + Checked>(device: &Device, n: usize, is_cold: bool, residuals: f64) {
    let rng = &mut rng(n as u64);
    let a = Placed::<T>::new(device, near_identity(2, n), &[2, n, n], Placing::any(rng));
    let start = Placed::<T>::new(device, identity(n), &[n, n], Placing::any(rng));
    let mut x = Placed::poisoned(device, &[2, n, n], Placing::any(rng));
    let newton = if is_cold { Newton::new() } else { Newton::new().start(start.view()).steps(7) };
    let members = newton.run(a.view(), x.view_mut()).unwrap().members().unwrap();

    assert_eq!(members.len(), 2);
    for ((a, x), member) in a.wide().chunks(n * n).zip(x.read().chunks(n * n)).zip(members) {
        assert_eq!(member.convergence, Convergence::Converged, "n = {n}: {member:?}");
        assert!(if is_cold { member.steps < 20 } else { member.steps == 7 }, "{member:?}");
        let mut inverse = reference::inverse::<T>(n, a);
        for row in inverse.chunks_mut(n) {
            let norm = row.iter().map(|entry| entry.value.powi(2)).sum::<f64>().sqrt();
            row.iter_mut().for_each(|entry| entry.allowed += residuals * member.residual * norm);
        }
        assert_close(x, &inverse, n);
        assert_close(&[member.residual], &[reference::residual::<T>(n, a, &widen(x))], n);
    }
    assert_eq!(a.read(), a.values);
}

/// On ragged orders.
pub fn check_variant(device: &Device, name: &str) {
    let size: Option<usize> = name.split('_').find_map(|part| part.parse().ok());
    if name.contains("pick") {
        return if name.contains("f32") {
            check_fallback::<f32>(device)
        } else {
            check_fallback::<f64>(device)
        };
    }
    if name.contains("remeasure") || name.contains("confirm") {
        let check = if name.contains("f32") { check_doubts::<f32> } else { check_doubts::<f64> };
        return check(device, 131);
    }
    if name.contains("step") {
        let check = if name.contains("f32") { check_steps::<f32> } else { check_steps::<f64> };
        return check(device, size.unwrap_or(16));
    }
    if let Some(size) = size {
        let check = if name.contains("f32") { check_doubts::<f32> } else { check_doubts::<f64> };
        check(device, (size - 1).max(2));
        // The last columns may lie in a rim.
        if !size.is_multiple_of(8) {
            check(device, size);
        }
    }
    for n in size.map_or(vec![131], |size| vec![size.min(3), size.saturating_sub(5).max(1), size]) {
        let check = if name.contains("f32") { check::<f32> } else { check::<f64> };
        check(device, n, name.contains("cold") || n == 3);
    }
}

/// Strips up to this `width`: one, several, and a wide one beside a narrow one. Also members that stop at different steps.
fn check_steps<T: Float + Checked>(device: &Device, width: usize) {
    for n in [1, 18, 59, 2 * width - 11] {
        check::<T>(device, n, n == 18);
    }
    check_doubts::<T>(device, 23);
    // So tight a tolerance is in doubt, and has the residual measured again in the place of the packed A.
    let exact = device.upload(&identity::<T>(24), [24, 24]).unwrap();
    let newton = Newton::new().start(exact.view()).tolerance(T::ROUNDOFF);
    let report = newton.run(exact.view(), device.zeros([24, 24]).unwrap().view_mut()).unwrap();
    assert!(report.failures().unwrap().is_empty());
    let n = 21;
    let members = [near_identity::<T>(1, n), identity(n), vec![T::narrow(f64::INFINITY); n * n]];
    let a = device.upload(&members.concat(), [3, n, n]).unwrap();
    let start = device.upload(&identity::<T>(n), [n, n]).unwrap();
    let mut x = Placed::poisoned(device, a.shape(), Placing::Transposed);
    let newton = Newton::new().start(start.view()).tolerance(0.01);
    let outcomes = newton.run(a.view(), x.view_mut()).unwrap().members().unwrap();
    let x = x.read();
    assert!(outcomes[0].steps > 1 && (1e-5..=0.01).contains(&outcomes[0].residual), "{outcomes:?}");
    let residual = reference::residual::<T>(n, &widen(&members[0]), &widen(&x[..n * n]));
    assert_close(&[outcomes[0].residual], &[residual], n);
    assert_eq!((outcomes[1].steps, outcomes[2].convergence), (0, Convergence::Diverged));
    assert_eq!(x[n * n..], [identity::<T>(n), identity(n)].concat());
}

/// The identity, with `corner` as its last two rows and columns.
fn bordered<T: Checked>(n: usize, corner: [f64; 4]) -> Vec<T> {
    let mut matrix = identity::<T>(n);
    for (index, value) in corner.into_iter().enumerate() {
        matrix[(n - 2 + index / 2) * n + n - 2 + index % 2] = T::narrow(value);
    }
    matrix
}

/// Judges two starts whose residuals round to zero: a singular matrix's, and an exact inverse.
fn check_doubts<T: Float + Checked>(device: &Device, n: usize) {
    let huge = 2.0 / T::ROUNDOFF;
    // In the first, the 1 of the identity is rounded off a sum that passes through `huge`.
    let pairs = [
        ([1.0, 1.0, 1.0, 1.0], [huge, huge, -huge, -huge]),
        ([1.0, huge, 0.0, 1.0], [1.0, -huge, 0.0, 1.0]),
    ];
    let upload = |corners: [[f64; 4]; 2]| {
        device.upload(&corners.map(|corner| bordered::<T>(n, corner)).concat(), [2, n, n]).unwrap()
    };
    let (a, start) = (upload(pairs.map(|pair| pair.0)), upload(pairs.map(|pair| pair.1)));
    let mut x = device.zeros([2, n, n]).unwrap();
    let newton = Newton::new().start(start.view()).steps(0);
    let members = newton.run(a.view(), x.view_mut()).unwrap().members().unwrap();
    assert!(members[0].convergence != Convergence::Converged && members[0].residual >= 1.0);
    assert_eq!((members[1].convergence, members[1].residual), (Convergence::Converged, 0.0));
}

fn check_singular_matrices<T: Float + Checked>(device: &Device, n: usize, rows: &[[i32; 4]]) {
    let corner = |[p, q, r, s]: [i32; 4]| [p * r, p * s, q * r, q * s].map(f64::from);
    let members: Vec<T> = rows.iter().flat_map(|&row| bordered(n, corner(row))).collect();
    let a = device.upload(&members, [rows.len(), n, n]).unwrap();
    let mut x = device.zeros(a.shape()).unwrap();
    let options = [Newton::new(), Newton::new().tolerance(1e-12), Newton::new().tolerance(5.0)];
    for newton in options {
        let failures = newton.run(a.view(), x.view_mut()).unwrap().failures().unwrap();
        assert_eq!(failures.len(), rows.len(), "n = {n}: {newton:?}");
    }
}

pub fn check_at_random(device: &Device, rng: &mut SmallRng) {
    let check = one_of(rng, &[check_within::<f32>, check_within::<f64>]);
    let (n, is_cold) = (extent(rng, 340), rng.random());
    // A member may stop a step short of the rounding floor, and X is then A⁻¹·(I − R).
    check(device, n, is_cold, f64::from(is_cold));
}

#[test]
fn no_singular_matrix_converges() {
    let (device, values) = (device(), [-3, -1, 1, 2, 5]);
    let rows: Vec<_> =
        (0..625).map(|at| [1, 5, 25, 125].map(|unit| values[at / unit % 5])).collect();
    for (n, rows) in [(2, &rows[..]), (4, &rows[..200]), (7, &rows[..40]), (17, &rows[25..31])] {
        check_singular_matrices::<f64>(&device, n, rows);
        check_singular_matrices::<f32>(&device, n, rows);
    }
}

#[test]
fn a_member_that_meets_a_tolerance_meets_it_in_exact_arithmetic() {
    let (device, len, tolerance) = (device(), 400, 1e-4);
    let rows = (0..len).map(|index| 100.0 + 7.0 * index as f32);
    let a: Vec<f32> = rows.flat_map(|entry| [1.0, entry, 3.0, 3.0 * entry + 0.7]).collect();
    let (matrices, mut x) =
        (device.upload(&a, [len, 2, 2]).unwrap(), device.zeros([len, 2, 2]).unwrap());
    let report = Newton::new().tolerance(tolerance).run(matrices.view(), x.view_mut()).unwrap();
    let (a, x, failures) = (widen(&a), widen(&x.to_vec().unwrap()), report.failures().unwrap());
    assert!((1..len).contains(&failures.len()));
    for member in (0..len).filter(|member| !failures.contains(member)) {
        let exact = reference::residual::<f32>(2, &a[4 * member..][..4], &x[4 * member..][..4]);
        assert!(exact.value <= tolerance, "member {member}: {exact:?}");
    }
}

fn check_fallback<T: Float + Checked>(device: &Device) {
    let (n, shape) = (9, [2, 2, 9, 9]);
    let near = near_identity::<T>(1, n);
    let negated: Vec<T> = near.iter().map(|value| T::narrow(-value.widen())).collect();
    let members = [near.clone(), negated, vec![T::default(); n * n], near];
    let a = Placed::new(device, members.concat(), &shape, Placing::Transposed);
    let start = device.upload(&identity::<T>(n), [n, n]).unwrap();
    let mut x = Placed::poisoned(device, &shape, Placing::Scattered);
    let newton = Newton::new().start(start.view()).max_steps(9).fall_back(true);
    let report = newton.run(a.view(), x.view_mut()).unwrap();

    let (outcomes, x) = (report.members().unwrap(), x.read());
    let fallbacks: Vec<_> =
        outcomes.iter().map(|one| one.fallback.map(|of| of.regularity)).collect();
    assert_eq!(fallbacks, [None, Some(Regularity::Regular), Some(Regularity::Singular), None]);
    assert_eq!(report.failures().unwrap(), [2]);
    assert_eq!(outcomes[1].convergence, Convergence::Diverged);
    for index in [0, 1, 3] {
        let (a, x) = (widen(&members[index]), &x[index * n * n..][..n * n]);
        assert_close(x, &reference::inverse::<T>(n, &a), index);
        assert_close(
            &[outcomes[index].residual],
            &[reference::residual::<T>(n, &a, &widen(x))],
            index,
        );
    }
}

/// In one launch, a step that started before the last had ended would give other bits than it does in a call of its own.
fn check_steps_in_one_launch<T: Float + Checked>(device: &Device, [batch, n]: [usize; 2]) {
    const STEPS: u32 = 4;
    let a = device.upload(&near_identity::<T>(batch, n), [batch, n, n]).unwrap();
    let advance = |start: &Array<T>, steps| {
        let mut x = Placed::poisoned(device, a.shape(), Placing::Dense);
        let newton = Newton::new().start(start.view()).steps(steps);
        let report = newton.run(a.view(), x.view_mut()).unwrap();
        let residuals: Vec<_> = report.members().unwrap().iter().map(|of| of.residual).collect();
        (device.upload(&x.read(), a.shape()).unwrap(), residuals)
    };
    let start = device.upload(&identity::<T>(n), [n, n]).unwrap();
    let (x, residuals) = advance(&start, STEPS);
    let one_by_one = (1..STEPS).fold(advance(&start, 1), |(x, _), _| advance(&x, 1));
    assert!(x.to_vec().unwrap() == one_by_one.0.to_vec().unwrap(), "{batch} of order {n}");
    assert!(residuals == one_by_one.1 && residuals.iter().all(|&residual| residual < 1e-3));
}

#[test]
fn steps_in_one_launch_wait_for_each_other() {
    for_each_variant(&["newton_step_"], |device, name| {
        // A GPU gets fewer tasks than it has places, about as many, and far more.
        let sizes: &[_] =
            if device.info().is_simulator { &[[3, 27]] } else { &[[3, 141], [41, 115], [500, 75]] };
        let check = if name.contains("f32") {
            check_steps_in_one_launch::<f32>
        } else {
            check_steps_in_one_launch::<f64>
        };
        sizes.iter().for_each(|&sizes| check(device, sizes));
    });
}

#[test]
fn a_card_with_little_shared_memory() {
    let device = internals::simulator(86, 1).unwrap();
    check::<f64>(&device, 50, false);
    assert!(internals::take_launches(&device).contains_key("newton_56_f64_F64Sm80"));
    check::<f64>(&device, 70, false);
}

#[test]
fn a_bad_member_is_named_and_spoils_no_other() {
    let device = device();
    for n in [3, 7, 66, 130] {
        let mut singular = identity::<f64>(n);
        singular[n * n - 1] = 0.0;
        let tripled = identity::<f64>(n).iter().map(|one| 3.0 * one).collect();
        let a = [singular, identity(n), vec![f64::NAN; n * n], tripled].concat();
        let (a, start) =
            (device.upload(&a, [4, n, n]).unwrap(), device.upload(&identity(n), [n, n]).unwrap());
        let mut x = device.zeros([4, n, n]).unwrap();
        let report =
            Newton::new().start(start.view()).max_steps(9).run(a.view(), x.view_mut()).unwrap();

        let verdicts: Vec<_> = report
            .members()
            .unwrap()
            .iter()
            .map(|member| (member.convergence, member.steps))
            .collect();
        use Convergence::*;
        assert_eq!(verdicts, [(NotConverged, 9), (Converged, 0), (Diverged, 0), (Diverged, 6)]);
        assert_eq!(report.failures().unwrap(), [0, 2, 3]);
        assert_eq!(x.view().select(0, 1).unwrap().to_vec().unwrap(), identity::<f64>(n));
    }
}

#[test]
fn a_tolerance_stops_a_member_or_proves_out_of_reach() {
    let device = device();
    let a = device.upload(&near_identity::<f32>(1, 9), [9, 9]).unwrap();
    let outcome = |newton: Newton<f32>| {
        newton.run(a.view(), device.zeros([9, 9]).unwrap().view_mut()).unwrap().members().unwrap()
            [0]
    };
    let (loose, floor, strict) = (
        outcome(Newton::new().tolerance(0.1)),
        outcome(Newton::new()),
        outcome(Newton::new().tolerance(1e-12)),
    );
    assert!(
        loose.convergence == Convergence::Converged
            && loose.residual <= 0.1
            && loose.steps < floor.steps
    );
    assert!(strict.convergence == Convergence::NotConverged && strict.steps <= floor.steps + 1);
}

#[test]
fn a_huge_residual_that_vanishes_is_no_divergence() {
    let device = device();
    let [a, start, mut x] =
        [1e8f32, 0.0, 0.0].map(|corner| device.upload(&[1.0, corner, 0.0, 1.0], [2, 2]).unwrap());
    let report = Newton::new().start(start.view()).run(a.view(), x.view_mut()).unwrap();
    assert_eq!((report.failures().unwrap(), x.to_vec().unwrap()[1]), (vec![], -1e8));
}

#[test]
fn the_cold_start_survives_extreme_scales() {
    let device = device();
    for scale in [1e-30, 1e30] {
        let a: Vec<f32> = near_identity::<f32>(1, 5).iter().map(|value| value * scale).collect();
        let mut x = device.zeros([5, 5]).unwrap();
        let report =
            Newton::new().run(device.upload(&a, [5, 5]).unwrap().view(), x.view_mut()).unwrap();
        assert_eq!(report.failures().unwrap(), [0; 0]);
        assert_close(&x.to_vec().unwrap(), &reference::inverse::<f32>(5, &widen(&a)), scale);
    }
}

#[test]
fn empty_batches_and_bad_arguments() {
    let device = device();
    let zeros = |shape: &[usize]| device.zeros::<f64>(shape).unwrap();
    let run = |newton: Newton<f64>, a: &[usize], x: &[usize]| {
        newton.run(zeros(a).view(), zeros(x).view_mut())
    };
    assert_eq!(run(Newton::new(), &[0, 4, 4], &[0, 4, 4]).unwrap().members().unwrap(), []);
    assert_eq!(
        run(Newton::new(), &[2, 0, 0], &[2, 0, 0]).unwrap().members().unwrap()[1].convergence,
        Convergence::Converged
    );
    assert_refused(run(Newton::new(), &[2, 3], &[2, 3]), &["newton", "square"]);
    assert_refused(run(Newton::new(), &[3, 3], &[2, 3, 3]), &["[2, 3, 3]"]);
    assert_refused(run(Newton::new().start(zeros(&[1, 3]).view()), &[3, 3], &[3, 3]), &["start"]);
    assert_refused(run(Newton::new().tolerance(f64::NAN), &[3, 3], &[3, 3]), &["tolerance"]);
}

#[test]
fn a_start_that_is_already_an_inverse_needs_no_step() {
    let device = device();
    let (a, start) =
        (device.full(3.0, [1, 1]).unwrap(), device.full(0.333_333_333_333, [1, 1]).unwrap());
    let mut x = device.zeros([1, 1]).unwrap();
    let report = Newton::new().start(start.view()).steps(0).run(a.view(), x.view_mut()).unwrap();
    assert_eq!(
        (report.failures().unwrap(), x.to_vec().unwrap()),
        (vec![], start.to_vec().unwrap())
    );
}
