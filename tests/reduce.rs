//! Reductions.

use ferrokern::reference::{self, Checked, Expected, widen};
use ferrokern::{Device, Dot, Number, Reduce, View, bf16, f16};
use proptest::prelude::*;
use rand::RngExt;
use rand::rngs::SmallRng;

use crate::support::*;

/// The lines that a reduction of row-major `values` takes, in the order of its results.
fn lines<T: Copy>(values: &[T], shape: &[usize], axis: Option<usize>) -> Vec<Vec<T>> {
    let Some(axis) = axis else { return vec![values.to_vec()] };
    let [outer, inner]: [usize; 2] =
        [&shape[..axis], &shape[axis + 1..]].map(|axes| axes.iter().product());
    let at =
        |line: usize, index| values[(line / inner * shape[axis] + index) * inner + line % inner];
    (0..outer * inner).map(|line| (0..shape[axis]).map(|index| at(line, index)).collect()).collect()
}

/// The results of `operation`, written into a poisoned output.
fn run<T: Number<Total: Checked, Measure: Checked> + Checked>(
    operation: &str,
    axis: Option<usize>,
    [x, y]: [View<'_, T>; 2],
) -> Vec<f64> {
    let mut shape = vec![1];
    shape.extend(
        axis.iter().flat_map(|&axis| [&x.shape()[..axis], &x.shape()[axis + 1..]].concat()),
    );
    macro_rules! run {
        ($reduce:expr, $($input:ident),+) => {{
            let mut out = Placed::poisoned(x.device(), &shape, Placing::Scattered);
            let reduce = axis.map_or($reduce, |axis| $reduce.axis(axis));
            reduce.run($($input),+, out.view_mut().select(0, 0).unwrap()).unwrap();
            widen(&out.read())
        }};
    }
    match operation {
        "sum" => run!(Reduce::sum(), x),
        "product" => run!(Reduce::product(), x),
        "min" => run!(Reduce::min(), x),
        "max" => run!(Reduce::max(), x),
        "argmin" => run!(Reduce::argmin(), x),
        "argmax" => run!(Reduce::argmax(), x),
        "mean" => run!(Reduce::mean(), x),
        "norm" => run!(Reduce::norm(), x),
        "dot" => run!(Dot::new(), x, y),
        _ => panic!("{operation} has no test"),
    }
}

fn expected<T: Number<Measure: Checked> + Checked>(
    operation: &str,
    x: &[f64],
    y: &[f64],
) -> Expected {
    let working = T::Measure::ROUNDOFF.min(f32::ROUNDOFF);
    let pairwise = |terms: Vec<f64>| Expected {
        value: reference::sum(&terms).value,
        allowed: f64::from(terms.len().ilog2() + 3)
            * working
            * terms.iter().map(|term| term.abs()).sum::<f64>(),
    };
    let products = |y: &[f64]| pairwise(x.iter().zip(y).map(|(x, y)| x * y).collect());
    let (least, greatest) =
        (x.iter().copied().fold(x[0], f64::min), x.iter().copied().fold(x[0], f64::max));
    let first =
        |extreme| Expected::exactly(x.iter().position(|&value| value == extreme).unwrap() as f64);
    let rounded = match operation {
        "min" => return Expected::exactly(least),
        "max" => return Expected::exactly(greatest),
        "argmin" => return first(least),
        "argmax" => return first(greatest),
        "sum" => pairwise(x.to_vec()),
        "dot" => products(y),
        "mean" => pairwise(x.iter().map(|value| value / x.len() as f64).collect()),
        "norm" => {
            let Expected { value, allowed } = products(x);
            Expected { value: value.sqrt(), allowed: allowed / value.sqrt().max(1e-300) }
        }
        _ => {
            let value = reference::product(x).value;
            Expected { value, allowed: x.len() as f64 * working * value.abs() }
        }
    };
    rounded.rounded_to::<T::Measure>()
}

fn check<T: Number<Total: Checked, Measure: Checked> + Checked>(
    device: &Device,
    operation: &str,
    (shape, axis, placing): (&[usize], Option<usize>, Placing),
) {
    let rng = &mut rng(shape.iter().sum::<usize>() as u64);
    let mut values = random::<T>(rng, shape.iter().product());
    if operation == "product" {
        // Near ±1, so that the product neither vanishes nor overflows.
        let near_one = |value: f64| {
            1f64.copysign(value) * (1.0 + value.abs().min(1.0) / 1e2).powf(value.signum())
        };
        let factor =
            |value: f64| if T::ROUNDOFF == 0.0 { 1f64.copysign(value) } else { near_one(value) };
        values = values.iter().map(|value| T::narrow(factor(value.widen()))).collect();
    }
    let (x, y) = (
        Placed::new(device, values, shape, placing),
        Placed::<T>::random(device, rng, shape, placing),
    );
    let pairs = lines(&x.wide(), shape, axis).into_iter().zip(lines(&y.wide(), shape, axis));
    let expected: Vec<_> = pairs.map(|(x, y)| expected::<T>(operation, &x, &y)).collect();
    assert_close(
        &run(operation, axis, [x.view(), y.view()]),
        &expected,
        (operation, shape, axis, placing),
    );
    assert_eq!(x.read(), x.values);
}

/// On every schedule.
pub fn check_variant(device: &Device, name: &str) {
    use Placing::*;
    let [_, operation, .., dtype] = name.split('_').collect::<Vec<_>>()[..] else {
        panic!("{name} has no test")
    };
    for case in [
        (&[1][..], None, Dense),
        (&[4097], None, Misaligned),
        (&[37, 301], None, Padded),
        (&[301, 48], Some(1), Dense),
        (&[97, 3], Some(1), Dense),
        (&[3, 3001], Some(1), Padded),
        (&[1100, 37], Some(0), Padded),
        (&[2, 45, 3], Some(1), Scattered),
    ] {
        with_number!(dtype, T => check::<T>(device, operation, case));
    }
}

/// The sum that every schedule must give, bit for bit.
fn pairwise(values: &[f32]) -> f32 {
    match values {
        [] => 0.0,
        [value] => *value,
        _ => {
            let (left, right) = values.split_at(values.len().next_power_of_two() / 2);
            pairwise(left) + pairwise(right)
        }
    }
}

fn assert_pairwise(device: &Device, shape: &[usize], axis: Option<usize>, placing: Placing) {
    let x = Placed::<f32>::random(device, &mut rng(3), shape, placing);
    let expected: Vec<_> =
        lines(&x.values, shape, axis).iter().map(|line| f64::from(pairwise(line))).collect();
    assert_eq!(run("sum", axis, [x.view(); 2]), expected, "{shape:?} {axis:?} {placing:?}");
}

pub fn check_at_random(device: &Device, rng: &mut SmallRng) {
    let rows = extent(rng, 30_000);
    let shape = [extent(rng, 3), rows, extent(rng, 100_000 / rows)];
    let (axis, placing) =
        (one_of(rng, &[None, Some(0), Some(1), Some(2)]), Placing::Seeded(rng.random()));
    let operation = one_of(rng, &["sum", "min", "max", "argmin", "argmax", "mean", "dot", "norm"]);
    let dtype = one_of(rng, &["f64", "f32", "f16", "bf16", "i32", "i64"]);
    with_number!(dtype, T => check::<T>(device, operation, (&shape, axis, placing)));
}

#[test]
fn the_bits_do_not_depend_on_where_the_array_lies() {
    let device = device();
    for placing in Placing::ALL {
        assert_pairwise(&device, &[300_001], None, placing);
        for axis in [None, Some(0), Some(1)] {
            for shape in [[2100, 33], [19, 1024], [7, 9001]] {
                assert_pairwise(&device, &shape, axis, placing);
            }
        }
    }
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn any_shape_strides_and_offset(shape in shapes(), seed: u64, axis in 0..9usize) {
        let axis = (axis < 8).then_some(axis % shape.len());
        let (device, placing) = (device(), Placing::Seeded(seed));
        assert_pairwise(&device, &shape, axis, placing);
        if !shape.contains(&0) {
            check::<i32>(&device, "argmax", (&shape, axis, placing));
            check::<f16>(&device, "dot", (&shape, axis, placing));
        }
    }
}

#[test]
fn nan_infinity_and_ties_follow_numpy() {
    let device = device();
    for place in [0, 777, 39_998] {
        let mut values = vec![1.0f32; 40_000];
        (values[place], values[39_999]) = (f32::NAN, f32::NAN);
        let x = device.upload(&values, [values.len()]).unwrap();
        assert!(
            [x.min(), x.max(), x.sum(), x.mean(), x.norm()]
                .into_iter()
                .all(|result| result.unwrap().is_nan())
        );
        assert_eq!([x.argmin().unwrap(), x.argmax().unwrap()], [place as i64; 2]);
    }
    let infinities = device.full(f64::INFINITY, [10]).unwrap();
    assert_eq!((infinities.min().unwrap(), infinities.argmin().unwrap()), (f64::INFINITY, 0));
    assert_eq!(device.upload::<i32>(&[3, 3], [2]).unwrap().argmax().unwrap(), 0);
    assert_eq!(device.full(f32::from_bits(1), [3]).unwrap().sum().unwrap(), f32::from_bits(3));
}

#[test]
fn narrow_types_sum_in_wider_ones() {
    let device = device();
    assert_eq!(device.full(f16::ONE, [4096]).unwrap().sum().unwrap(), f16::from_f32(4096.0));
    assert_eq!(device.full(bf16::ONE, [1024]).unwrap().sum().unwrap(), bf16::from_f32(1024.0));
    assert_eq!(device.full(f16::MAX, [100]).unwrap().mean().unwrap(), f16::MAX);
    let greatest = device.full(i32::MAX, [2]).unwrap();
    assert_eq!(greatest.sum().unwrap(), 2 * i64::from(i32::MAX));
    assert_eq!(greatest.dot(&greatest).unwrap(), 2 * i64::from(i32::MAX).pow(2));
    assert_eq!(
        device.upload::<i32>(&[1 << 30, -3, 1 << 10], [3]).unwrap().product().unwrap(),
        -3 << 40
    );
    assert_eq!(device.full(i64::MAX, [4]).unwrap().mean().unwrap(), i64::MAX as f64);
}

#[test]
fn a_norm_overflows_only_if_its_result_does() {
    let device = device();
    let norm = |values: &[f64]| device.upload(values, [values.len()]).unwrap().norm().unwrap();
    for exponent in [-1074, -1000, -513, -512, 0, 484, 485, 1020] {
        let scale = 2f64.powi(exponent / 2) * 2f64.powi(exponent - exponent / 2);
        assert_eq!(norm(&[3.0 * scale, 0.0, -4.0 * scale]), 5.0 * scale, "2^{exponent}");
    }
    assert_eq!(norm(&[1e-300, 1.0, 1e300]), 1e300);
    assert_eq!([norm(&[f64::MAX; 2]), norm(&[1.0, f64::NEG_INFINITY])], [f64::INFINITY; 2]);
    assert!(norm(&[1e300, f64::NAN]).is_nan() && norm(&[1e-300, f64::NAN]).is_nan());
    for scale in [f32::from_bits(1), 2f32.powi(125)] {
        assert_eq!(
            device.upload(&[3.0 * scale, 4.0 * scale], [2]).unwrap().norm().unwrap(),
            5.0 * scale
        );
    }
}

#[test]
fn a_dot_broadcasts() {
    let device = device();
    let (matrix, vector) = (
        device.upload::<i64>(&[1, 2, 3, 4], [2, 2]).unwrap(),
        device.upload(&[10, 1], [2]).unwrap(),
    );
    assert_eq!(
        Dot::new().axis(1).compute(vector.view(), matrix.view()).unwrap().to_vec().unwrap(),
        [12, 34]
    );
    assert_refused(matrix.dot(&device.zeros([3]).unwrap()), &["dot", "[2, 2]", "[3]"]);
}

#[test]
fn no_elements_give_the_identity_or_an_error() {
    let device = device();
    let empty = device.zeros::<f64>([0, 3]).unwrap();
    assert_eq!(
        [empty.sum(), empty.product(), empty.norm(), empty.dot(&empty)].map(Result::unwrap),
        [0.0, 1.0, 0.0, 0.0]
    );
    assert!(empty.mean().unwrap().is_nan());
    assert_refused(empty.min(), &["min", "no elements"]);
    assert_refused(empty.argmax(), &["argmax", "no elements"]);
    assert_eq!(Reduce::max().axis(1).compute(empty.view()).unwrap().shape(), [0]);
    let mut out = device.full(f64::NAN, [3]).unwrap();
    Reduce::sum().axis(0).run(empty.view(), out.view_mut()).unwrap();
    assert_eq!(out.to_vec().unwrap(), [0.0; 3]);
    assert_refused(Reduce::max().axis(0).run(empty.view(), out.view_mut()), &["max"]);
    assert_refused(Reduce::sum().axis(1).run(empty.view(), out.view_mut()), &["[0, 3]", "[3]"]);
    assert_refused(Reduce::sum().axis(2).run(empty.view(), out.view_mut()), &["no axis 2"]);
}

#[test]
#[ignore = "needs a GPU"]
fn a_sum_of_two_to_the_28_is_good_to_a_millionth() {
    let (device, period) = (gpu(), 1 << 20);
    let values: Vec<f32> =
        random::<f32>(&mut rng(4), period).iter().map(|value| value.abs()).collect();
    let once = device.upload(&values, [period]).unwrap();
    // Each repetition has its own scale, so that their errors are not all the same.
    let scales: Vec<f32> = (0..256).map(|row| 1.0 + row as f32 / 256.0).collect();
    let x = once.mul(&device.upload(&scales, [256, 1]).unwrap()).unwrap();
    let exact: f64 = scales
        .iter()
        .map(|scale| values.iter().map(|value| f64::from(value * scale)).sum::<f64>())
        .sum();
    assert!((f64::from(x.sum().unwrap()) / exact - 1.0).abs() < 1e-6);
}

#[test]
#[ignore = "needs a GPU"]
fn more_than_two_to_the_32_elements() {
    let (device, len) = (gpu(), (1usize << 32) + 4096);
    let mut x = device.full(bf16::ONE, [len]).unwrap();
    x.view_mut().slice(0, len - 3..).unwrap().fill(bf16::from_f32(-5.0)).unwrap();
    assert_eq!(x.argmin().unwrap(), len as i64 - 3);
    assert_eq!(x.view().step_by(0, -1).unwrap().argmax().unwrap(), 3);

    ferrokern::Unary::Neg.run_in_place(x.view_mut().slice(0, 1..).unwrap()).unwrap();
    let x = x.cast::<i32>().unwrap().reshape([len / 64, 64]).unwrap();
    assert_eq!(x.sum().unwrap(), 2 + 18 - len as i64);
    let [columns, rows] = [0, 1].map(|axis| Reduce::sum().axis(axis).compute(x.view()).unwrap());
    assert_eq!(columns.to_vec().unwrap()[63], 6 - len as i64 / 64);
    assert_eq!((rows.argmax().unwrap(), rows.max().unwrap()), (len as i64 / 64 - 1, -46));
}

/// Each such line takes far more of a box than its elements do.
#[test]
fn short_lines_with_gaps() {
    let device = ferrokern::internals::simulator(86, 1).unwrap();
    for shape in [[2, 13_000], [13_000, 2], [13_000, 5]] {
        for placing in [Placing::Padded, Placing::Misaligned, Placing::Transposed] {
            for axis in [None, Some(0), Some(1)] {
                check::<f16>(&device, "argmax", (&shape, axis, placing));
            }
            assert_pairwise(&device, &shape, None, placing);
        }
    }
}
