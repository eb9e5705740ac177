//! Elementwise operations.

use ferrokern::reference::{Checked, Expected};
use ferrokern::{Binary, Device, ErrorKind, Number};

use crate::support::*;

/// Dense, and long enough for whole chunks and a ragged end.
const SHAPE: [usize; 2] = [37, 131];

fn check_operation<T: Number + Checked>(device: &Device, name: &str) {
    // Rounding an f32 result through f64 changes no bit for these operations.
    let (operation, exact): (_, fn(f64, f64) -> f64) = match name {
        "add" => (Binary::Add, |a, b| a + b),
        "sub" => (Binary::Sub, |a, b| a - b),
        "mul" => (Binary::Mul, |a, b| a * b),
        "div" => (Binary::Div, |a, b| a / b),
        "min" => (Binary::Min, f64::min),
        _ => (Binary::Max, f64::max),
    };
    let expect = |a: &T, b: &T| Expected::exactly(T::narrow(exact(a.widen(), b.widen())).widen());
    let rng = &mut rng(1);
    for placings in [
        [Placing::Dense; 3],
        [(); 3].map(|()| Placing::any(rng)),
        [Placing::Misaligned, Placing::Scattered, Placing::Transposed],
    ] {
        let [a, b] = [0, 1].map(|side| Placed::<T>::random(device, rng, &SHAPE, placings[side]));
        let mut out = Placed::poisoned(device, &SHAPE, placings[2]);
        operation.run(a.view(), b.view(), out.view_mut()).unwrap();
        let expected: Vec<_> = a.values.iter().zip(&b.values).map(|(a, b)| expect(a, b)).collect();
        assert_close(&out.read(), &expected, (name, placings));

        let scalar = T::narrow(5.3);
        operation.run(scalar, b.view(), out.view_mut()).unwrap();
        operation.run_in_place(out.view_mut(), scalar).unwrap();
        let twice = |b| expect(&T::narrow(expect(&scalar, b).value), &scalar);
        assert_close(
            &out.read(),
            &b.values.iter().map(twice).collect::<Vec<_>>(),
            (name, placings),
        );
    }
}

fn check_copy<T: Checked>(device: &Device) {
    for (from, to) in Placing::ALL
        .into_iter()
        .zip(Placing::ALL.into_iter().rev())
        .chain([(Placing::Dense, Placing::Dense)])
    {
        let source = Placed::<T>::random(device, &mut rng(2), &SHAPE, from);
        let mut target = Placed::poisoned(device, &SHAPE, to);
        target.view_mut().copy_from(source.view()).unwrap();
        assert_eq!(target.read(), source.values);
        target.view_mut().fill(T::narrow(3.0)).unwrap();
        assert_eq!(target.read(), vec![T::narrow(3.0); source.values.len()]);
    }
}

#[test]
fn every_variant_is_bit_exact_on_any_strides() {
    for_each_variant(&["map_"], |device, name| match name.split('_').collect::<Vec<_>>()[1..] {
        ["copy", .., "u8"] => check_copy::<i8>(device),
        ["copy", .., "f16"] => check_copy::<ferrokern::bf16>(device),
        ["copy", .., "i32"] => check_copy::<f32>(device),
        ["copy", .., "i64"] => check_copy::<f64>(device),
        [operation, "f32"] => check_operation::<f32>(device, operation),
        [operation, "f64"] => check_operation::<f64>(device, operation),
        [operation, "i32"] => check_operation::<i32>(device, operation),
        [operation, "i64"] => check_operation::<i64>(device, operation),
        _ => panic!("{name} has no test"),
    });
}

#[test]
fn both_sides_broadcast() {
    let device = device();
    let column = device.upload(&[10, 20], [2, 1]).unwrap();
    let row = device.upload(&[1, 2, 3], [3]).unwrap();
    let sum = column.add(&row).unwrap();
    assert_eq!((sum.shape(), sum.to_vec().unwrap()), (&[2, 3][..], vec![11, 12, 13, 21, 22, 23]));
    assert_refused(sum.view().t().sub(&row), &["sub", "[3, 2]", "[3]"]);
}

#[test]
fn edge_values() {
    let device = device();
    let a = device.upload(&[f32::NAN, 1.0, f32::MIN_POSITIVE], [3]).unwrap();
    let b = device.upload(&[1.0, f32::NAN, 0.5], [3]).unwrap();
    for result in [a.minimum(&b), a.maximum(&b)] {
        assert!(result.unwrap().to_vec().unwrap()[..2].iter().all(|value| value.is_nan()));
    }
    assert_eq!(a.mul(&b).unwrap().to_vec().unwrap()[2], f32::MIN_POSITIVE / 2.0);
    let greatest = device.full(i32::MAX, [1]).unwrap();
    assert_eq!(greatest.add(1).unwrap().to_vec().unwrap(), [i32::MIN]);
    assert_eq!(greatest.div(2).unwrap_err().kind(), ErrorKind::Unsupported);
}
