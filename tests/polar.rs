//! Gram matrices, polar factors and inverse roots.

use ferrokern::internals::{self, Datasheet, Overrides};
use ferrokern::reference::{self, Checked, Expected, SCALED_RESIDUAL, widen};
use ferrokern::{
    AnyFloat, Convergence, Device, ErrorKind, Float, Gram, InverseSqrt, NewtonSchulz,
    Orthogonalize, bf16, f16,
};
use proptest::prelude::*;
use rand::RngExt;
use rand::rngs::SmallRng;

use crate::cards::H100;
use crate::support::*;

/// The transpose of a matrix with these rows and columns.
fn transposed(matrix: &[f64], [m, n]: [usize; 2]) -> Vec<f64> {
    (0..m * n).map(|at| matrix[at % m * n + at / m]).collect()
}

/// A·Bᵀ.
fn times_transposed(a: &[f64], b: &[f64], k: usize) -> Vec<f64> {
    let dot = |left: &[f64], right: &[f64]| left.iter().zip(right).map(|(x, y)| x * y).sum::<f64>();
    a.chunks(k).flat_map(|left| b.chunks(k).map(move |right| dot(left, right))).collect()
}

fn distance(a: &[f64], b: &[f64]) -> f64 {
    // One long sum would lose more digits than the kernels may.
    let squares = Vec::from_iter(a.iter().zip(b).map(|(x, y)| (x - y).powi(2)));
    squares.chunks(128).map(|part| part.iter().sum::<f64>()).sum::<f64>().sqrt()
}

/// Random matrices and a poisoned output for them, in any layouts.
fn operands<T: Checked>(device: &Device, shapes: [[usize; 3]; 2], seed: u64) -> [Placed<T>; 2] {
    let rng = &mut rng(seed);
    // The seeds of each variant's first shape give rows that move by vectors.
    let placings =
        [(); 2].map(|()| if matches!(seed, 0 | 3) { Placing::Padded } else { Placing::any(rng) });
    [
        Placed::random(device, rng, &shapes[0], placings[0]),
        Placed::poisoned(device, &shapes[1], placings[1]),
    ]
}

fn check_gram<T: AnyFloat<Sum: Checked> + Checked>(
    device: &Device,
    [batch, m, k]: [usize; 3],
    seed: u64,
) {
    let [a, mut c] = operands::<T>(device, [[batch, m, k], [batch, m, m]], seed);
    let beta = (seed % 2) as f64;
    if beta != 0.0 {
        c.view_mut().fill(T::narrow(0.5)).unwrap();
    }
    Gram::new().alpha(-2.0).beta(beta).run(a.view(), c.view_mut()).unwrap();
    let (values, found) = (a.wide(), c.read());
    for member in 0..batch {
        let (a, c) = (&values[member * m * k..][..m * k], &found[member * m * m..][..m * m]);
        let [alpha, beta] = [-2.0, beta].map(<T::Sum as Checked>::narrow);
        let expected = reference::gemm([m, m, k], alpha, a, a, beta, &vec![0.5; m * m]);
        assert_close(
            c,
            &Vec::from_iter(expected.into_iter().map(Expected::rounded_to::<T>)),
            (m, k, seed),
        );
        assert_eq!(widen(c), transposed(&widen(c), [m, m]));
    }
}

fn check_steps<T: AnyFloat + Checked>(device: &Device, shape @ [_, m, n]: [usize; 3], seed: u64) {
    let [x, mut out] = operands::<T>(device, [shape; 2], seed);
    let coefficients = [NewtonSchulz::MUON, [1.5, -0.75, 0.25]];
    let steps = seed as u32 % 4;
    NewtonSchulz::new(steps).coefficients(&coefficients).run(x.view(), out.view_mut()).unwrap();
    for (x, found) in x.wide().chunks(m * n).zip(widen(&out.read()).chunks(m * n)) {
        let norm = |matrix: &[f64]| distance(matrix, &vec![0.0; m * n]);
        let mut x = Vec::from_iter(x.iter().map(|value| value / norm(x)));
        for step in 0..steps as usize {
            let ([a, b, c], gram) = (coefficients[step.min(1)], times_transposed(&x, &x, n));
            let once = times_transposed(&gram, &transposed(&x, [m, n]), m);
            let twice = times_transposed(&gram, &transposed(&once, [m, n]), m);
            x = (0..m * n).map(|at| a * x[at] + b * once[at] + c * twice[at]).collect();
        }
        // The terms of Muon's polynomial are ten times its value near 1.
        let allowed = 20.0 * f64::from(1 + steps) * T::ROUNDOFF * norm(&x);
        assert!(
            distance(found, &x) <= allowed,
            "{shape:?}, seed {seed}: {}",
            distance(found, &x) / allowed
        );
    }
}

/// U is the polar factor of a tall A if its columns are orthonormal, and Uᵀ·A is symmetric and positive definite.
fn check_polar<T: Float + Checked>(device: &Device, shape @ [_, m, n]: [usize; 3], seed: u64) {
    let [x, mut out] = operands::<T>(device, [shape; 2], seed);
    let report = Orthogonalize::new().run(x.view(), out.view_mut()).unwrap();
    assert!(report.failures().unwrap().is_empty(), "{shape:?}: {:?}", report.members());
    let (long, short) = (m.max(n), m.min(n));
    let wide = |matrix: &[f64]| if m > n { transposed(matrix, [m, n]) } else { matrix.to_vec() };
    for (a, u) in x.wide().chunks(m * n).zip(widen(&out.read()).chunks(m * n)) {
        let (a, u) = (wide(a), wide(u));
        let h = times_transposed(&u, &a, long);
        let skew = distance(&h, &transposed(&h, [short; 2])) / distance(&h, &vec![0.0; h.len()]);
        let orthogonality =
            reference::orthogonality::<T>([long, short], &transposed(&u, [short, long]));
        assert!(
            orthogonality.max(skew / long as f64 / T::ROUNDOFF) < SCALED_RESIDUAL.allowed,
            "{shape:?}"
        );
        let factor = device.upload(&h, [short; 2]).unwrap().cholesky().unwrap();
        assert!(factor.report().failures().unwrap().is_empty(), "{shape:?}");
    }
}

fn check_root<T: Float + Checked>(device: &Device, [batch, n]: [usize; 2], seed: u64) {
    let [mut a, mut z] = operands::<T>(device, [[batch, n, n]; 2], seed);
    let tall =
        device.upload(&random::<T>(&mut rng(seed), batch * n * (2 * n + 3)), [batch, n, 2 * n + 3]);
    let definite = tall.unwrap().gram().unwrap().to_vec().unwrap();
    let lower =
        |(at, &value): (usize, &T)| if at % n <= at / n % n { value } else { T::narrow(f64::NAN) };
    a.view_mut().upload_from(&Vec::from_iter(definite.iter().enumerate().map(lower))).unwrap();
    let members = InverseSqrt::new().run(a.view(), z.view_mut()).unwrap().members().unwrap();
    let identity = Vec::from_iter((0..n * n).map(|at| f64::from(at % (n + 1) == 0)));
    for ((a, z), member) in
        widen(&definite).chunks(n * n).zip(widen(&z.read()).chunks(n * n)).zip(members)
    {
        let residual = distance(&times_transposed(&times_transposed(z, a, n), z, n), &identity);
        let allowed = 100.0 * n as f64 * T::ROUNDOFF;
        assert!(
            member.convergence == Convergence::Converged && residual.max(member.residual) < allowed,
            "{member:?}"
        );
        assert!(*z == transposed(z, [n, n]) && z[0] > 0.0);
    }
}

pub fn check_variant(device: &Device, name: &str) {
    let (words, dtype) = (Vec::from_iter(name.split('_')), name.rsplit('_').next().unwrap());
    for seed in 0..4 {
        match (words[1], words[1].parse::<usize>()) {
            (_, Ok(size)) => {
                let shape = [
                    [5, size, size + 16],
                    [2, size + 3, size - 1],
                    [1, 3, 40],
                    [6, size / 2, size / 2],
                ][seed as usize];
                with_number!(dtype, T => check_steps::<T>(device, shape, 3 * seed + 3), among f64, f32, f16, bf16);
                if matches!(dtype, "f64" | "f32") {
                    with_number!(dtype, T => check_polar::<T>(device, shape, seed), among f64, f32);
                }
            }
            ("symmetrize", _) => with_number!(dtype, T => {
                check_gram::<T>(device, [2, 61 + 35 * seed as usize, 5], seed);
                check_steps::<T>(device, [1, 129, 130 + seed as usize], seed / 2);
            }, among f64, f32, f16, bf16),
            _ => {
                with_number!(dtype, T => check_root::<T>(device, [3, 1 + 5 * seed as usize], seed), among f64, f32)
            }
        }
    }
}

pub fn check_at_random(device: &Device, rng: &mut SmallRng) {
    let ([m, batch], seed) = (order_and_batch(rng, 200), rng.random_range(0..1000));
    let (dtype, n) = (one_of(rng, &["f64", "f32", "f16", "bf16"]), extent(rng, 3 * m));
    with_number!(dtype, T => {
        check_gram::<T>(device, [batch, m, n], seed);
        check_steps::<T>(device, [batch, m, n], seed);
    }, among f64, f32, f16, bf16);
    // A matrix that is far from square is well conditioned.
    let (short, long) = (m.div_ceil(2), m + 8);
    let shape = one_of(rng, &[[batch, short, long], [batch, long, short]]);
    one_of(rng, &[check_polar::<f32>, check_polar::<f64>])(device, shape, seed);
    one_of(rng, &[check_root::<f32>, check_root::<f64>])(device, [batch, short], seed);
}

proptest! {
    #![proptest_config(seeded(30))]

    #[test]
    fn any_shape_and_layout(shape in [1..4usize, 1..24usize, 1..24usize], seed: u64) {
        let device = device();
        check_gram::<f64>(&device, shape, seed);
        check_gram::<f16>(&device, shape, seed);
        check_steps::<bf16>(&device, shape, seed);
        check_polar::<f64>(&device, shape, seed);
        check_root::<f32>(&device, [shape[0], shape[1]], seed);
    }
}

#[test]
fn a_large_gram_matrix_takes_a_triangle_of_each_square_tile() {
    let with = |variant| {
        internals::with_overrides(
            &device(),
            Overrides { variant: Some(variant), ..Overrides::default() },
        )
    };
    check_gram::<f64>(&with("gemm_f64_streamed_NT"), [1, 390, 34], 0);
    check_gram::<f32>(&with("gemm_f32_streamed_widened_NT"), [2, 260, 20], 1);
    check_gram::<bf16>(&with("gemm_bf16_streamed_256_NT"), [1, 790, 72], 2);
    check_gram::<f16>(&with("gemm_f16_streamed_low_64_TN"), [1, 300, 200], 3);
    check_gram::<bf16>(&device(), [1, 513, 300], 4);
}

#[test]
fn members_that_do_not_fit_on_chip() {
    check_polar::<f64>(&device(), [2, 70, 81], 0);
    check_polar::<f32>(&device(), [1, 3000, 3], 1);
    check_steps::<bf16>(&device(), [2, 140, 131], 3);
    check_root::<f64>(&device(), [1, 70], 2);
}

#[test]
fn a_long_member_takes_its_steps_in_pairs() {
    check_steps::<bf16>(&device(), [2, 130, 263], 3);
    check_steps::<f16>(&device(), [1, 270, 129], 2);
    check_steps::<f64>(&device(), [2, 66, 140], 7);
}

#[test]
fn the_last_wave_of_a_triangle_goes_apart() {
    for (multiprocessors, shape) in [(11, [1, 1150, 128]), (18, [7, 250, 400])] {
        let device = internals::posing_as(&Datasheet { multiprocessors, ..H100 });
        check_gram::<f64>(&device, shape, 3);
        let launches = internals::take_launches(&device);
        let products = launches.iter().filter(|(name, _)| name.starts_with("gemm_f64"));
        assert_eq!(products.map(|(_, count)| count).sum::<u64>(), 2, "{shape:?}: {launches:?}");
    }
}

#[test]
fn a_bad_member_is_named_and_spoils_no_other() {
    let device = device();
    for n in [2, 65] {
        let diagonals = [
            [1e-300, 3e-300],
            [1.0, 0.0],
            [f64::NAN, 1.0],
            [0.0, 0.0],
            [1e300, 1e290],
            [1.0, -1.0],
        ];
        let mut a = device.zeros([diagonals.len(), n, n]).unwrap();
        let entries = diagonals.iter().flat_map(|pair| (0..n).map(|at| pair[at % 2]));
        a.view_mut().diagonal().unwrap().upload_from(&Vec::from_iter(entries)).unwrap();
        let mut out = a.try_clone().unwrap();
        let report = Orthogonalize::new().max_steps(45).run(a.view(), out.view_mut()).unwrap();
        assert_eq!(report.failures().unwrap(), [1, 2, 3]);
        for good in [0, 4] {
            assert!(
                out.view()
                    .select(0, good)
                    .unwrap()
                    .sub(&device.eye([n, n]).unwrap())
                    .unwrap()
                    .norm()
                    .unwrap()
                    < 1e-13
            );
        }
        NewtonSchulz::new(1).run(a.view(), out.view_mut()).unwrap();
        let norm = |member| out.view().select(0, member).unwrap().norm().unwrap();
        assert!(norm(2).is_nan() && norm(3) == 0.0 && norm(0) > 0.5);
        if n == 2 {
            assert_eq!(
                InverseSqrt::new().run(a.view(), out.view_mut()).unwrap().failures().unwrap(),
                [1, 2, 3, 5]
            );
            assert_eq!(a.inverse_sqrt().unwrap_err().kind(), ErrorKind::Singular);
        }
    }
}

#[test]
fn no_singular_matrix_has_an_inverse_root() {
    let vectors =
        Vec::from_iter((1..12).flat_map(|x| (1..12).flat_map(move |y| [x as f32, y as f32])));
    let a = device().upload(&vectors, [121, 2, 1]).unwrap().gram().unwrap();
    let report = InverseSqrt::new()
        .tolerance(0.5)
        .max_steps(40)
        .run(a.view(), a.try_clone().unwrap().view_mut());
    assert_eq!(report.unwrap().failures().unwrap().len(), 121);
}

#[test]
fn empty_batches_and_refusals() {
    let device = device();
    for shape in [[0, 3, 3], [2, 0, 0]] {
        let a = device.zeros::<f32>(shape).unwrap();
        assert!(
            [a.gram(), a.orthogonalize(), a.inverse_sqrt()].iter().all(|result| result
                .as_ref()
                .unwrap()
                .shape()
                == shape)
        );
    }
    assert_eq!(device.zeros::<f64>([1, 0]).unwrap().gram().unwrap().to_vec().unwrap(), [0.0]);
    let (x, mut out) = (device.eye::<f64>([2, 3]).unwrap(), device.zeros([2, 3]).unwrap());
    assert_refused(x.inverse_sqrt(), &["inverse_sqrt", "[2, 3]", "square"]);
    assert_refused(Gram::new().run(x.view(), out.view_mut()), &["gram", "[2, 2]", "[2, 3]"]);
    assert_refused(Orthogonalize::new().run(x.t(), out.view_mut()), &["orthogonalize", "[3, 2]"]);
    assert_refused(
        Orthogonalize::new().tolerance(-1.0).run(x.view(), out.view_mut()),
        &["tolerance"],
    );
    assert_refused(
        NewtonSchulz::new(1).coefficients(&[]).run(x.view(), out.view_mut()),
        &["no coefficients"],
    );
}
