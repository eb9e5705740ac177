//! Reductions.

use ferrokern::reduce::{Max, Min, Product, Reduction, Sum};
use ferrokern::reference::{self, Checked, Expected};
use ferrokern::{Device, Number, Reduce};

use crate::support::*;

fn check_variant<T: Number + Checked>(device: &Device, operation: &str)
where
    Sum: Reduction<T, Output: Checked>,
    Product: Reduction<T, Output: Checked>,
    Min: Reduction<T, Output = T>,
    Max: Reduction<T, Output = T>,
{
    let rng = &mut rng(1);
    for (len, placing) in [1, 31, 4097, 70_001].into_iter().zip([
        Placing::Dense,
        Placing::Scattered,
        Placing::Misaligned,
        Placing::Dense,
    ]) {
        let mut values = random::<T>(rng, len);
        if operation == "product" {
            // Near ±1, so that the product neither vanishes nor overflows.
            values = values
                .iter()
                .map(|v| T::narrow(1f64.copysign(v.widen()) * (1.0 + v.widen().abs() / 1e3)))
                .collect();
        }
        let x = Placed::new(device, values, &[len], placing);
        let extreme = |pick: fn(f64, f64) -> f64| {
            Expected::exactly(x.wide().into_iter().reduce(pick).unwrap())
        };
        let (result, expected) = match operation {
            "sum" => (x.view().sum().unwrap().widen(), reference::sum(&x.values)),
            "product" => (x.view().product().unwrap().widen(), reference::product(&x.values)),
            "min" => (x.view().min().unwrap().widen(), extreme(f64::min)),
            _ => (x.view().max().unwrap().widen(), extreme(f64::max)),
        };
        assert_close(&[result], &[expected], (operation, len));
        assert_eq!(x.read(), x.values);
    }
}

#[test]
fn every_variant_on_ragged_lengths() {
    for_each_variant(&["reduce_"], |device, name| match name.split('_').collect::<Vec<_>>()[1..] {
        [operation, "f32"] => check_variant::<f32>(device, operation),
        [operation, "f64"] => check_variant::<f64>(device, operation),
        [operation, "i32"] => check_variant::<i32>(device, operation),
        [operation, "i64"] => check_variant::<i64>(device, operation),
        _ => panic!("{name} has no test"),
    });
}

#[test]
fn along_each_axis() {
    let (device, rng) = (device(), &mut rng(2));
    for [rows, columns] in [[7, 13], [3, 20_000]] {
        let x = Placed::<f64>::random(&device, rng, &[rows, columns], Placing::Padded);
        let expected: Vec<_> = x.values.chunks(columns).map(reference::sum).collect();
        for (view, axis) in [(x.view(), 1), (x.view().t(), 0)] {
            let mut sums = Placed::poisoned(&device, &[rows], Placing::Scattered);
            Reduce::sum().axis(axis).run(view, sums.view_mut()).unwrap();
            assert_close(&sums.read(), &expected, (rows, columns, axis));
        }
    }
}

#[test]
fn the_bits_do_not_depend_on_where_the_array_lies() {
    let (device, values) = (device(), random::<f32>(&mut rng(3), 60_000));
    let sum = |shape: &[usize], placing| {
        Placed::new(&device, values.clone(), shape, placing).view().sum().unwrap().to_bits()
    };
    for placing in Placing::ALL {
        assert_eq!(sum(&[60_000], placing), sum(&[60_000], Placing::Dense), "{placing:?}");
        assert_eq!(sum(&[200, 300], placing), sum(&[60_000], Placing::Dense), "{placing:?}");
    }
}

#[test]
fn nan_and_infinity_follow_numpy() {
    let device = device();
    for place in [0, 777, 39_999] {
        let mut values = vec![1.0f32; 40_000];
        values[place] = f32::NAN;
        let x = device.upload(&values, [values.len()]).unwrap();
        assert!(
            x.min().unwrap().is_nan() && x.max().unwrap().is_nan() && x.sum().unwrap().is_nan()
        );
    }
    assert_eq!(device.full(f64::INFINITY, [10]).unwrap().min().unwrap(), f64::INFINITY);
    assert_eq!(device.full(f32::from_bits(1), [3]).unwrap().sum().unwrap(), f32::from_bits(3));
}

#[test]
fn integers_sum_in_i64() {
    assert_eq!(device().full(i32::MAX, [5]).unwrap().sum().unwrap(), 5 * i64::from(i32::MAX));
}

#[test]
fn no_elements_give_the_identity_or_an_error() {
    let device = device();
    let empty = device.zeros::<f64>([0, 3]).unwrap();
    assert_eq!((empty.sum().unwrap(), empty.product().unwrap()), (0.0, 1.0));
    assert_refused(empty.min(), &["min", "no elements"]);
    let mut out = device.full(f64::NAN, [3]).unwrap();
    Reduce::sum().axis(0).run(empty.view(), out.view_mut()).unwrap();
    assert_eq!(out.to_vec().unwrap(), [0.0; 3]);
    assert_refused(Reduce::max().axis(0).run(empty.view(), out.view_mut()), &["max"]);
    assert_refused(Reduce::sum().axis(1).run(empty.view(), out.view_mut()), &["[0, 3]", "[3]"]);
    assert_refused(Reduce::sum().axis(2).run(empty.view(), out.view_mut()), &["no axis 2"]);
}
