//! Kernels pad their factors with zeros, which must never meet an infinity.

use ferrokern::reference::{self, Checked};
use ferrokern::{Array, Device, Float, Kronmult, internals};

use crate::support::{self, device};

/// All operands are ones, but for each in turn that is infinite. Returns the description of the plan.
fn keeps_infinities<T: Float + Checked>(
    device: &Device,
    shapes: &[[usize; 2]],
    items: usize,
    sums: bool,
) -> String {
    let [rows, columns] = [0, 1].map(|axis| shapes.iter().map(|shape| shape[axis]).product());
    let mut description = String::new();
    for infinite in 0..=shapes.len() {
        let value = |operand| T::narrow(if operand == infinite { f64::INFINITY } else { 1.0 });
        let factors: Vec<_> =
            (0..).zip(shapes).map(|(at, &shape)| device.full(value(at), shape).unwrap()).collect();
        let factors: Vec<_> = factors.iter().map(Array::view).collect();
        let x = device.full(value(shapes.len()), [items, columns]).unwrap();
        let mut y = device.zeros::<T>(&[items, rows][usize::from(sums)..]).unwrap();
        let mut plan = Kronmult::new().plan(&factors, x.view(), y.view()).unwrap();
        plan.run(&factors, x.view(), y.view_mut()).unwrap();
        assert_eq!(reference::widen(&y.to_vec().unwrap()), vec![f64::INFINITY; y.len()]);
        description = internals::describe_plan(&plan);
    }
    description
}

#[test]
fn padding_does_not_turn_an_infinity_into_nan() {
    let device = device();
    let factors = [device.full(f64::INFINITY, [3, 3]).unwrap(), device.full(1.0, [2, 2]).unwrap()];
    let y =
        device.full(1.0, [6]).unwrap().kronmult(&factors.each_ref().map(|factor| factor.view()));
    assert_eq!(y.unwrap().to_vec().unwrap(), [f64::INFINITY; 6]);
}

#[test]
fn nor_does_it_on_the_tensor_cores() {
    support::for_each_variant(&["kronmult_mma_16", "kronmult_mma_24_f64"], |device, name| {
        let check =
            if name.ends_with("f32") { keeps_infinities::<f32> } else { keeps_infinities::<f64> };
        check(device, &[[9, 5], [3, 11]], 4, false);
    });
}

#[test]
fn nor_with_a_factor_held_in_registers() {
    support::for_each_variant(&["kronmult_mma_24_low_f32"], |device, _| {
        keeps_infinities::<f32>(device, &[[18, 17], [21, 22]], 2, false);
    });
}

#[test]
fn nor_in_a_sum_in_registers() {
    support::for_each_variant(&["kronmult_sum_12", "kronmult_sum_bands"], |device, name| {
        let check =
            if name.ends_with("f32") { keeps_infinities::<f32> } else { keeps_infinities::<f64> };
        let plan = check(device, &[[9, 5], [3, 11], [2, 3]], 4, true);
        assert!(plan.contains(name), "{plan}");
    });
}

#[test]
fn nor_in_a_cluster() {
    support::for_each_variant(&["kronmult_cluster_6_f64"], |device, _| {
        keeps_infinities::<f64>(device, &[[6, 6]; 6], 2, false);
    });
}

#[test]
fn nor_in_planes_or_assembled_factors() {
    support::for_each_variant(&["kronmult_planes_56_f64"], |device, _| {
        keeps_infinities::<f64>(device, &[[19, 21], [18, 51]], 2, false);
    });
    support::for_each_variant(&["kronmult_assembled_16_f64"], |device, _| {
        keeps_infinities::<f64>(device, &[[9, 5], [3, 11]], 2, true);
    });
    support::for_each_variant(&["kronmult_assembled_4_f64"], |device, _| {
        keeps_infinities::<f64>(device, &[[3, 2], [2, 3], [3, 3], [4, 2]], 2, true);
    });
}
