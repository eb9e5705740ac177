//! The run-time layer, where the tests of the command, C and Python cannot see it.

use ferrokern::dynamic::{
    BinaryOp, Dtype, DynArray, Input, LastKronmult, LuFactors, Operation, Transposition, Value,
};
use ferrokern::{Device, internals};

use crate::support::{assert_refused, device, gpu};

fn diagonal(device: &Device) -> [Input; 1] {
    [DynArray::from(device.upload(&[-2.0, 0.0, 0.0, 3.0], [2, 2]).unwrap()).into()]
}

fn values(array: &DynArray) -> Vec<f64> {
    array.download().unwrap().values().map(Value::to_f64).collect()
}

#[test]
fn a_log_determinant_takes_one_pass_over_the_factors() {
    let device = device();
    let factors = LuFactors::new(&device, &diagonal(&device)).unwrap();
    let (sign, kept) = factors.log_determinant().compute(&device, &[], Dtype::F64).unwrap();
    let (logarithm, ()) = kept.compute(&device, &[], Dtype::F64).unwrap();
    assert_eq!(values(&sign), [-1.0]);
    assert!((values(&logarithm)[0] - 6f64.ln()).abs() < 1e-15);
    assert_eq!(internals::take_launches(&device)["lu_determinant_f64"], 1);
}

#[test]
fn the_last_kronmult_serves_only_its_like_and_keeps_no_memory() {
    let (devices, last) = ([device(), Device::simulator()], LastKronmult::default());
    let calls = [(0, 2, 2), (0, 2, 2), (0, 3, 2), (1, 3, 2), (0, 2, 3), (0, 2, 3), (0, 7, 6)];
    for (turn, (device, n, count)) in calls.into_iter().enumerate() {
        let (device, dtype) = (&devices[device], if turn == 5 { Dtype::F32 } else { Dtype::F64 });
        let before = internals::memory_in_use(device).unwrap();
        {
            let full = |shape: &[usize]| {
                DynArray::from(device.full(1.0, shape).unwrap()).cast(dtype).unwrap().into()
            };
            let len = usize::pow(n, count);
            let inputs: Vec<Input> =
                (0..count).map(|_| full(&[n, n])).chain([full(&[len])]).collect();
            let (y, ()) =
                last.scaled(Value::Float(turn as f64)).compute(device, &inputs, dtype).unwrap();
            assert!(values(&y) == vec![(turn * len) as f64; len], "call {turn}");
        }
        device.synchronize().unwrap();
        assert_eq!(internals::memory_in_use(device).unwrap(), before);
    }
}

#[test]
fn arrays_of_two_devices_do_not_mix() {
    let (one, other) = (device(), Device::simulator());
    let inputs = [diagonal(&one), diagonal(&other)].concat();
    assert_refused(BinaryOp::Add.compute(&one, &inputs, Dtype::F64), &["different devices"]);
    let factors = LuFactors::new(&one, &inputs[..1]).unwrap();
    assert_refused(
        factors.solve(Transposition::None).compute(&one, &inputs[1..], Dtype::F64),
        &["different devices"],
    );
    assert_refused(factors.inverse().compute(&other, &[], Dtype::F64), &["different devices"]);
}

#[test]
#[ignore = "needs a GPU"]
fn factors_serve_any_stream_but_arrays_only_their_own() {
    let home = gpu();
    // SAFETY: the default stream is never destroyed, and the download ends the work on it.
    let guest = unsafe { home.with_stream(std::ptr::null_mut()) };
    let (at_home, away) = (diagonal(&home), diagonal(&guest));
    let both = [at_home.clone(), away.clone()].concat();
    assert_refused(BinaryOp::Add.compute(&home, &both, Dtype::F64), &["different streams"]);
    let factors = LuFactors::new(&home, &away).unwrap();
    assert_refused(
        factors.solve(Transposition::None).compute(&guest, &at_home, Dtype::F64),
        &["different streams"],
    );
    let (x, ()) = factors.solve(Transposition::None).compute(&guest, &away, Dtype::F64).unwrap();
    assert_eq!(values(&x), [1.0, 0.0, 0.0, 1.0]);
}
