//! Several streams, events, copies that do not wait, and preloading.

use ferrokern::dynamic::{DynArray, LuFactors, Operation, Transposition};
use ferrokern::{Device, ErrorKind, View, internals};

use crate::support::{assert_refused, device, gpu};
use crate::workload::Workload;

#[test]
fn the_simulator_shows_a_missing_wait() {
    let device = Device::simulator();
    let producer = device.new_stream().unwrap();
    let ones = producer.full(1.0, [3]).unwrap();
    // SAFETY: none for the first sum, on purpose.
    let lent = unsafe { View::<f64>::from_raw_parts(&device, ones.address(), &[3], &[1]) }.unwrap();
    assert!(lent.sum().unwrap().is_nan());
    device.wait_for(&producer.record_event().unwrap()).unwrap();
    assert_eq!(lent.sum().unwrap(), 3.0);

    // Nor does the producer's free wait for a consumer by itself.
    let late = lent.add(1.0).unwrap();
    drop(ones);
    producer.synchronize().unwrap();
    assert_eq!(late.to_vec().unwrap_err().kind(), ErrorKind::Device);
}

#[test]
fn work_that_is_deferred_gives_the_same_bits() {
    let [plain, deferred] = [device(), device().new_stream().unwrap()];
    assert_eq!(Workload::new(&plain, 0, 30, 6).bits(), Workload::new(&deferred, 0, 30, 6).bits());
}

#[test]
fn an_array_passes_from_stream_to_stream() {
    let device = device();
    let [first, second] = [(); 2].map(|()| device.new_stream().unwrap());
    let (x, y) = (first.full(2.0, [1 << 16]).unwrap(), second.full(3.0, [1]).unwrap());
    assert_refused(x.mul(&y), &["different streams"]);
    let product = x.into_stream(&second).unwrap().mul(&y).unwrap();
    drop(first);
    assert_eq!(product.into_stream(&device).unwrap().min().unwrap(), 6.0);
    assert_refused(y.into_stream(&Device::simulator()), &["another device"]);
}

#[test]
fn factors_serve_another_stream_in_its_order() {
    let home = device();
    let caller = home.new_stream().unwrap();
    let array = |value: f64| DynArray::from(caller.full(value, [1, 1]).unwrap());
    let factors = LuFactors::new(&home, &[array(4.0).into()]).unwrap();
    let x = array(f64::NAN);
    factors.solve(Transposition::None).run(&[array(2.0).into()], &x).unwrap();
    drop(factors);
    assert_eq!(*x.download().unwrap().bytes, 0.5f64.to_le_bytes());
}

#[test]
fn page_locked_copies_keep_their_order_across_streams_and_strides() {
    let device = device();
    let (other, mut values) = (device.new_stream().unwrap(), device.page_locked::<i32>(6).unwrap());
    assert_eq!(values.as_slice().unwrap(), [0; 6]);
    values.as_mut_slice().unwrap().copy_from_slice(&[1, 2, 3, 4, 5, 6]);
    let (mut a, mut b) = (device.zeros([3, 2]).unwrap(), other.zeros([6]).unwrap());
    a.view_mut().t().queue_upload(&mut values).unwrap();
    a.view().step_by(0, -1).unwrap().queue_download(&mut values).unwrap();
    b.queue_upload(&mut values).unwrap();
    values.as_mut_slice().unwrap().fill(-1);
    assert!(values.is_ready());
    assert_eq!(b.to_vec().unwrap(), [3, 6, 2, 5, 1, 4]);

    // Its memory must outlive the copy.
    b.queue_download(&mut values).unwrap();
    drop(values);
    assert_refused(b.queue_download(&mut device.page_locked(5).unwrap()), &["5 values", "[6]"]);
    assert!(device.page_locked::<f64>(usize::MAX).is_err());
}

#[test]
fn preloading_runs_nothing_and_takes_no_memory() {
    let device = device();
    let factor = |dry: &Device| dry.zeros::<f64>([1 << 30, 40, 40])?.lu().map(drop);
    device.preload(factor).unwrap();
    assert_eq!(internals::allocations(&device), (0, 0));
    assert!(internals::take_launches(&device).is_empty());
    assert_refused(device.preload(|dry| dry.zeros::<f32>([1])?.sum().map(drop)), &["nothing runs"]);
}

#[test]
#[ignore = "needs a GPU"]
fn an_upload_does_not_wait_and_events_tell_the_time() {
    let device = gpu();
    let (a, values) = (device.full(1.0, [8192, 8192]).unwrap(), vec![1.0; 1 << 18]);
    let mut target = device.upload(&values, [values.len()]).unwrap();
    target.upload_from(&values).and_then(|()| a.matmul(&a)?.max()).unwrap();

    let overtake = |_| {
        let start = device.record_timed_event().unwrap();
        (0..20).for_each(|_| drop(a.matmul(&a).unwrap()));
        let end = device.record_timed_event().unwrap();
        target.upload_from(&values).unwrap();
        let is_ahead = !end.is_reached();
        assert!(end.elapsed_since(&start).unwrap().unwrap().as_millis() > 100);
        is_ahead
    };
    // Another test can hold this thread up in the driver until the GPU is idle.
    assert!((0..30).any(overtake));
    let [untimed, timed] = [device.record_event(), device.record_timed_event()].map(Result::unwrap);
    assert_refused(timed.elapsed_since(&untimed), &["not timed"]);
}
