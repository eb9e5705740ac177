//! Elementwise operations.

use ferrokern::reference::{Checked, Expected};
use ferrokern::{Axpby, Binary, Device, ErrorKind, Number, Unary, bf16, f16, internals};
use proptest::prelude::*;
use rand::RngExt;
use rand::rngs::SmallRng;

use crate::support::*;

/// One run with a ragged end, rows of whole vectors, long rows that are not, short rows, a
/// transposed input, and any strides.
const CASES: [(&[usize], [Placing; 3]); 6] = [
    (&[37, 131], [Placing::Dense; 3]),
    (&[9, 48], [Placing::Padded, Placing::Dense, Placing::Padded]),
    (&[3, 1201], [Placing::Misaligned, Placing::Padded, Placing::Dense]),
    (&[67, 3], [Placing::Padded, Placing::Dense, Placing::Dense]),
    (&[66, 35], [Placing::Transposed, Placing::Dense, Placing::Dense]),
    (&[17, 31], [Placing::Misaligned, Placing::Scattered, Placing::Transposed]),
];

type Case<'a> = (&'a [usize], [Placing; 3]);

/// The exact result, rounded. Going through f64 changes no bit for these operations.
fn rounded<T: Checked>(value: f64) -> f64 {
    T::narrow(value).widen()
}

fn check_binary<T: Number + Checked>(device: &Device, name: &str, case @ (shape, placings): Case) {
    let (operation, exact): (_, fn(f64, f64) -> f64) = match name {
        "add" => (Binary::Add, |a, b| a + b),
        "sub" => (Binary::Sub, |a, b| a - b),
        "mul" => (Binary::Mul, |a, b| a * b),
        "div" if T::ROUNDOFF == 0.0 => {
            (Binary::Div, |a, b| if b == 0.0 { 0.0 } else { (a / b).floor() })
        }
        "div" => (Binary::Div, |a, b| a / b),
        "min" => (Binary::Min, f64::min),
        "max" => (Binary::Max, f64::max),
        _ => panic!("{name} has no test"),
    };
    let (rng, result) = (&mut rng(1), |a, b| rounded::<T>(exact(a, b)));
    let [a, b] = [0, 1].map(|side| Placed::<T>::random(device, rng, shape, placings[side]));
    let mut out = Placed::poisoned(device, shape, placings[2]);
    operation.run(a.view(), b.view(), out.view_mut()).unwrap();
    let expected: Vec<_> =
        a.wide().into_iter().zip(b.wide()).map(|(a, b)| Expected::exactly(result(a, b))).collect();
    assert_close(&out.read(), &expected, (name, case));

    let scalar = T::narrow(5.3);
    operation.run(scalar, b.view(), out.view_mut()).unwrap();
    operation.run_in_place(out.view_mut(), scalar).unwrap();
    let twice = |b| Expected::exactly(result(result(scalar.widen(), b), scalar.widen()));
    assert_close(&out.read(), &b.wide().into_iter().map(twice).collect::<Vec<_>>(), (name, case));
}

type Exact = fn(f64) -> f64;

/// The operation, what it computes, and the ulps that the manual allows it in f32 and f64.
fn unary(name: &str) -> Option<(Unary, Exact, f64)> {
    Some(match name {
        "neg" => (Unary::Neg, |x| -x, 0.0),
        "abs" => (Unary::Abs, f64::abs, 0.0),
        "sqrt" => (Unary::Sqrt, f64::sqrt, 0.0),
        "exp" => (Unary::Exp, f64::exp, 2.0),
        "log" => (Unary::Log, f64::ln, 1.0),
        "tanh" => (Unary::Tanh, f64::tanh, 2.0),
        "sin" => (Unary::Sin, f64::sin, 2.0),
        "cos" => (Unary::Cos, f64::cos, 2.0),
        _ => return None,
    })
}

fn check_unary<T: Number + Checked>(device: &Device, name: &str, case @ (shape, placings): Case) {
    let (operation, exact, ulps) = unary(name).unwrap();
    let spread = |value: &T| T::narrow(value.widen().powi(3) * 10.0);
    let values = random(&mut rng(2), shape.iter().product()).iter().map(spread).collect();
    let mut x = Placed::new(device, values, shape, placings[0]);
    let expect = |x: f64| {
        let value = rounded::<T>(exact(x));
        let ulp = (2.0 * T::ROUNDOFF * value.abs().log2().floor().exp2()).max(2.0 * T::UNDERFLOW);
        let ulps = if size_of::<T>() == 2 { ulps.min(1.0) } else { ulps };
        Expected { value, allowed: if value.is_finite() { ulps * ulp } else { 0.0 } }
    };
    let expected: Vec<_> = x.wide().into_iter().map(expect).collect();
    let mut out = Placed::poisoned(device, shape, placings[2]);
    operation.run(x.view(), out.view_mut()).unwrap();
    assert_close(&out.read(), &expected, (name, case));
    operation.run_in_place(x.view_mut()).unwrap();
    assert_close(&x.read(), &expected, (name, case));
}

fn check_axpby<T: Number + Checked>(device: &Device, case @ (shape, placings): Case) {
    let (rng, [a, b]) = (&mut rng(3), [2.7, -1.3].map(T::narrow));
    let [x, mut y] = [0, 1].map(|side| Placed::<T>::random(device, rng, shape, placings[side]));
    let working = if size_of::<T>() == 2 { rounded::<f32> } else { rounded::<T> };
    let sum = |(x, y)| {
        Expected::exactly(rounded::<T>(working(working(a.widen() * x) + working(b.widen() * y))))
    };
    let expected: Vec<_> = x.wide().into_iter().zip(y.wide()).map(sum).collect();
    let mut out = Placed::poisoned(device, shape, placings[2]);
    Axpby::new(a, b).run(x.view(), y.view(), out.view_mut()).unwrap();
    assert_close(&out.read(), &expected, case);
    Axpby::new(a, b).run_in_place(x.view(), y.view_mut()).unwrap();
    assert_close(&y.read(), &expected, case);
}

fn check_cast<T: Number + Checked, U: Number + Checked>(
    device: &Device,
    case @ (shape, placings): Case,
) {
    // Values that f32 holds, so that the reference rounds once.
    let spread = |value: &T| T::narrow(rounded::<f32>(value.widen() * 99.0));
    let values = random(&mut rng(4), shape.iter().product()).iter().map(spread).collect();
    let (x, mut out) = (
        Placed::new(device, values, shape, placings[0]),
        Placed::<U>::poisoned(device, shape, placings[2]),
    );
    out.view_mut().cast_from(x.view()).unwrap();
    let expected: Vec<_> =
        x.wide().into_iter().map(|value| Expected::exactly(rounded::<U>(value))).collect();
    assert_close(&out.read(), &expected, case);
}

fn check_copy<T: Checked>(device: &Device, (shape, [from, _, to]): Case) {
    let source = Placed::<T>::random(device, &mut rng(5), shape, from);
    let mut target = Placed::poisoned(device, shape, to);
    target.view_mut().copy_from(source.view()).unwrap();
    assert_eq!(target.read(), source.values);
    target.view_mut().fill(T::narrow(3.0)).unwrap();
    assert_eq!(target.read(), vec![T::narrow(3.0); source.values.len()]);
}

/// On any strides.
pub fn check_variant(device: &Device, name: &str) {
    let turned: Case = (&[70, 131], [Placing::Transposed, Placing::Dense, Placing::Misaligned]);
    let words: Vec<_> = name.split('_').skip(1).collect();
    for case in CASES.into_iter().chain((words[0] == "copy").then_some(turned)) {
        match words[..] {
            ["copy", .., "u8"] => check_copy::<i8>(device, case),
            ["copy", .., dtype] => with_number!(dtype, T => check_copy::<T>(device, case)),
            ["cast", from, to] => {
                with_number!(from, T => with_number!(to, U => check_cast::<T, U>(device, case)))
            }
            ["axpby", dtype] => with_number!(dtype, T => check_axpby::<T>(device, case)),
            [name, dtype] if unary(name).is_some() => {
                with_number!(dtype, T => check_unary::<T>(device, name, case))
            }
            [name, dtype] => with_number!(dtype, T => check_binary::<T>(device, name, case)),
            _ => panic!("{name} has no test"),
        }
    }
}

pub fn check_at_random(device: &Device, rng: &mut SmallRng) {
    let rows = extent(rng, 30_000);
    let shape = [extent(rng, 3), rows, extent(rng, 60_000 / rows)];
    let case = (&shape[..], [(); 3].map(|()| Placing::Seeded(rng.random())));
    let [from, to] = [(); 2].map(|()| one_of(rng, &["f64", "f32", "f16", "bf16", "i32", "i64"]));
    with_number!(from, T => {
        check_binary::<T>(device, one_of(rng, &["add", "sub", "mul", "div", "min", "max"]), case);
        check_axpby::<T>(device, case);
        check_copy::<T>(device, case);
        with_number!(to, U => check_cast::<T, U>(device, case));
    });
    let name = one_of(rng, &["neg", "abs", "sqrt", "exp", "log", "tanh", "sin", "cos"]);
    // The host's own `tanh` can be off by two ulps of f64.
    let checks = [check_unary::<f64>, check_unary::<f32>, check_unary::<f16>];
    one_of(rng, &checks[usize::from(name == "tanh")..])(device, name, case);
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn any_shape_strides_and_offset(shape in shapes(), seeds: [u64; 3]) {
        let (device, case) = (device(), (&shape[..], seeds.map(Placing::Seeded)));
        check_binary::<f32>(&device, "sub", case);
        check_cast::<f16, i64>(&device, case);
        check_copy::<f64>(&device, case);
    }

    #[test]
    fn any_axes_broadcast(shape in shapes(), kept: [u8; 2]) {
        let (device, rng) = (device(), &mut rng(6));
        let [a, b] = kept.map(|kept| {
            let own: Vec<_> = (0..shape.len()).map(|axis| if kept >> axis & 1 == 1 { shape[axis] } else { 1 }).collect();
            Placed::<i32>::random(&device, rng, &own, Placing::Padded)
        });
        let mut out = Placed::poisoned(&device, &shape, Placing::Padded);
        Binary::Sub.run(a.view(), b.view(), out.view_mut()).unwrap();
        let (a, b) = (a.broadcast_values(&shape), b.broadcast_values(&shape));
        assert_eq!(out.read(), a.iter().zip(b).map(|(a, b)| a - b).collect::<Vec<_>>());
    }
}

/// Transposes a dense array and back. Returns whether the first copy went by boxes.
fn check_transpose<T: Checked>(device: &Device, shape: &[usize]) -> bool {
    let x = Placed::<T>::random(device, &mut rng(7), shape, Placing::Dense);
    internals::take_launches(device);
    let turned = x.view().t().to_array().unwrap();
    let launches = internals::take_launches(device);
    assert_eq!(turned.view().t().to_vec().unwrap(), x.values, "{shape:?}");
    launches.keys().any(|name| name.contains("copy_boxes"))
}

#[test]
fn transposed_copies_of_every_shape() {
    let device = device();
    for shape in [&[2, 9001][..], &[9001, 3], &[64, 300], &[257, 129], &[700, 5, 7], &[3, 70, 90]] {
        let case = (shape, [Placing::Transposed, Placing::Dense, Placing::Dense]);
        check_copy::<f16>(&device, case);
        check_copy::<f64>(&device, case);
        check_transpose::<f32>(&device, shape);
    }
}

#[test]
fn long_misaligned_lines_of_narrow_elements_go_by_boxes() {
    let device = device();
    assert!(check_transpose::<i8>(&device, &[257, 301]));
    assert!(check_transpose::<f16>(&device, &[257, 301]));
    assert!(check_transpose::<f32>(&device, &[301, 258]));
    assert!(!check_transpose::<f16>(&device, &[257, 304]));
    assert!(!check_transpose::<f64>(&device, &[257, 301]));
}

#[test]
fn both_sides_broadcast() {
    let device = device();
    let column = device.upload(&[10, 20], [2, 1]).unwrap();
    let row = device.upload(&[1, 2, 3, 4], [4]).unwrap();
    let sum = column.add(&row).unwrap();
    assert_eq!(
        (sum.shape(), sum.to_vec().unwrap()),
        (&[2, 4][..], vec![11, 12, 13, 14, 21, 22, 23, 24])
    );
    assert_refused(sum.view().t().sub(&row), &["sub", "[4, 2]", "[4]"]);
}

#[test]
fn edge_values_of_floats() {
    let device = device();
    let a = device.upload(&[f32::NAN, 1.0, f32::MIN_POSITIVE], [3]).unwrap();
    let b = device.upload(&[1.0, f32::NAN, 0.5], [3]).unwrap();
    for result in [a.minimum(&b), a.maximum(&b)] {
        assert!(result.unwrap().to_vec().unwrap()[..2].iter().all(|value| value.is_nan()));
    }
    assert_eq!(a.mul(&b).unwrap().to_vec().unwrap()[2], f32::MIN_POSITIVE / 2.0);

    let x = device.upload(&[0.0, -0.0, f64::INFINITY, f64::NEG_INFINITY], [4]).unwrap();
    let text =
        |operation: Unary| format!("{:?}", operation.compute(x.view()).unwrap().to_vec().unwrap());
    assert_eq!(text(Unary::Neg), "[-0.0, 0.0, -inf, inf]");
    assert_eq!(text(Unary::Abs), "[0.0, 0.0, inf, inf]");
    assert_eq!(text(Unary::Sqrt), "[0.0, -0.0, inf, NaN]");
    assert_eq!(text(Unary::Exp), "[1.0, 1.0, inf, 0.0]");
    assert_eq!(text(Unary::Log), "[-inf, -inf, inf, NaN]");
    assert_eq!(text(Unary::Tanh), "[0.0, -0.0, 1.0, -1.0]");
    assert_eq!(text(Unary::Sin), "[0.0, -0.0, NaN, NaN]");
    assert_eq!(text(Unary::Cos), "[1.0, 1.0, NaN, NaN]");
    let of_nan = device.upload(&[-f64::NAN], [1]).unwrap().abs().unwrap().to_vec().unwrap()[0];
    assert!(of_nan.is_nan() && of_nan.is_sign_positive());
    let huge = device.upload(&[1e22, -3e300], [2]).unwrap();
    let close = |x: f64| Expected { value: x.sin(), allowed: 2.0 * f64::EPSILON };
    assert_close(&huge.sin().unwrap().to_vec().unwrap(), &[1e22, -3e300].map(close), "huge angles");

    let mut y = device.full(f32::NAN, [1]).unwrap();
    Axpby::new(2.0, 0.0).run_in_place(b.view().slice(0, ..1).unwrap(), y.view_mut()).unwrap();
    assert_eq!(y.to_vec().unwrap(), [2.0]);
}

#[test]
fn edge_values_of_integers() {
    let device = device();
    let x = device.upload(&[i32::MAX, i32::MIN, -7], [3]).unwrap();
    assert_eq!(x.add(1).unwrap().to_vec().unwrap(), [i32::MIN, i32::MIN + 1, -6]);
    assert_eq!(x.abs().unwrap().to_vec().unwrap(), [i32::MAX, i32::MIN, 7]);
    assert_eq!(x.div(-1).unwrap().to_vec().unwrap(), [-i32::MAX, i32::MIN, 7]);
    assert_eq!(x.div(2).unwrap().to_vec().unwrap()[2], -4);
    assert_eq!(x.div(0).unwrap().to_vec().unwrap(), [0; 3]);
    assert_eq!(x.exp().unwrap_err().kind(), ErrorKind::Unsupported);
}

#[test]
fn casts_round_once_and_saturate() {
    fn cast<T: Number, U: Number>(values: &[T]) -> Vec<U> {
        device().upload(values, [values.len()]).unwrap().cast().unwrap().to_vec().unwrap()
    }
    // Just above a tie, by less than the next wider type can see.
    let tie = 1.0 + 2f64.powi(-11);
    assert_eq!(
        cast::<_, f16>(&[tie, tie + 1e-12, 1e5, 3e-8])
            .iter()
            .map(|half| half.to_bits())
            .collect::<Vec<_>>(),
        [0x3c00, 0x3c01, 0x7c00, 1]
    );
    let (tie, above) = ((1i64 << 62) + (1 << 54), 2f32.powi(62) + 2f32.powi(55));
    assert_eq!(
        cast::<_, bf16>(&[tie, tie + 1, -tie - 1]),
        [2f32.powi(62), above, -above].map(bf16::from_f32)
    );
    assert_eq!(cast::<_, f32>(&[(1i64 << 62) + (1 << 38) + 1]), [2f32.powi(62) + 2f32.powi(39)]);

    assert_eq!(
        cast::<_, i32>(&[-1.9f32, 1e30, f32::NEG_INFINITY, f32::NAN]),
        [-1, i32::MAX, i32::MIN, 0]
    );
    assert_eq!(cast::<_, i64>(&[1e300, f64::NAN]), [i64::MAX, 0]);
    assert_eq!(cast::<_, i32>(&[(1i64 << 32) + 5]), [5]);
}

#[test]
fn negative_zero_is_below_zero() {
    for dtype in ["f64", "f32", "f16", "bf16"] {
        with_number!(dtype, T => {
            let zeros = [0.0, -0.0].map(T::narrow);
            let x = device().upload(&zeros, [2]).unwrap();
            let is_negative = |zero: &T| zero.widen().is_sign_negative();
            let reversed = x.view().step_by(0, -1).unwrap();
            assert!(x.minimum(reversed).unwrap().to_vec().unwrap().iter().all(is_negative));
            assert!(!x.maximum(reversed).unwrap().to_vec().unwrap().iter().any(is_negative));
            for order in [x.view(), reversed] {
                let long = order.broadcast([5000, 2]).unwrap().to_array().unwrap();
                for x in [order, long.view()] {
                    assert!(is_negative(&x.min().unwrap()) && !is_negative(&x.max().unwrap()));
                }
            }
        }, among f64, f32, f16, bf16);
    }
}

/// Each such line takes far more of a box than its elements do.
#[test]
fn short_lines_with_gaps_are_transposed() {
    let device = ferrokern::internals::simulator(86, 1).unwrap();
    for shape in [[2, 9000], [3, 12_000], [9, 4000]] {
        let placings = [Placing::Transposed, Placing::Dense, Placing::Dense];
        check_copy::<f16>(&device, (&shape, placings));
        check_copy::<i8>(&device, (&shape, placings));
    }
}
