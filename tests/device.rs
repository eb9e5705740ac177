//! Devices, memory and launches.

use ferrokern::internals::{self, Overrides};
use ferrokern::{Device, ErrorKind, View, ViewMut};

use crate::support::{assert_refused, device, gpu, in_own_process};
use crate::workload::{JOBS, Workload};

#[test]
fn a_card_before_ampere_is_refused() {
    let error = internals::simulator(75, 0).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::UnsupportedDevice);
    assert!(error.to_string().contains("sm_75") && error.to_string().contains("sm_80"), "{error}");
}

#[test]
fn running_out_of_memory_names_the_size_and_spoils_nothing() {
    let device = device();
    let error = device.zeros::<u8>([1 << 45]).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::OutOfMemory);
    assert!(error.to_string().contains("35184372088832 bytes"), "{error}");
    assert_eq!(device.full(2.0, [3]).unwrap().sum().unwrap(), 6.0);
}

#[test]
fn memory_may_run_out_at_any_point_of_any_operation() {
    // The memory in use is the whole process's.
    in_own_process(&[], || {
        let device = device();
        let in_use =
            || device.synchronize().and_then(|()| internals::memory_in_use(&device)).unwrap();
        for n in if device.info().is_simulator { &[3][..] } else { &[3, 40, 150, 530] } {
            let work = Workload::new(&device, 0, 2, *n);
            let bits = work.bits();
            for (name, job) in JOBS {
                let (before, first) = (in_use(), internals::allocations(&device).0);
                drop(job(&work).unwrap());
                let count = internals::allocations(&device).0 - first;
                for further in (0..count).step_by(1 + count as usize / 25) {
                    internals::limit_allocations(&device, Some(further));
                    let error = job(&work).unwrap_err();
                    internals::limit_allocations(&device, None);
                    assert_eq!(
                        (error.kind(), in_use()),
                        (ErrorKind::OutOfMemory, before),
                        "{name}: {error}"
                    );
                }
            }
            assert!(work.bits() == bits);
        }
    });
}

#[test]
fn every_operation_takes_an_empty_batch() {
    let work = Workload::new(&device(), 0, 0, 3);
    for (name, job) in JOBS {
        let result = job(&work).unwrap_or_else(|error| panic!("{name}: {error}"));
        assert!(result.to_vec().unwrap().iter().all(|&sum| sum == 0.0), "{name}");
    }
}

#[test]
fn arrays_of_two_devices_do_not_mix() {
    let [a, b] = [device(), Device::simulator()].map(|device| device.full(1.0, [2, 2]).unwrap());
    assert_refused(a.add(&b), &["different devices"]);
    assert_refused(a.matmul(&b), &["different devices"]);
    assert_refused(a.kronmult(&[b.view()]), &["different devices"]);
    assert_refused(a.dot(&b), &["different devices"]);
    assert_refused(a.solve(&b), &["different devices"]);
}

#[test]
fn foreign_memory_is_borrowed_on_a_foreign_stream() {
    let (owner, device) = (device(), device());
    let mut memory = owner.upload(&[1.0, 2.0, 3.0, 4.0], [4]).unwrap();
    // The simulator's devices share no memory.
    let device = if device.info().is_simulator { &owner } else { &device };
    // SAFETY: both views lie in `memory`, apart, and all work on it is in the owner's stream.
    unsafe {
        let guest = device.with_stream(owner.raw_stream().unwrap_or_default());
        let view = |address, strides| View::<f64>::from_raw_parts(&guest, address, &[2], strides);
        let address = memory.view_mut().address();
        let mut front = ViewMut::from_raw_parts(&guest, address, &[2], &[1]).unwrap();
        front.copy_from(view(address + 24, &[-1]).unwrap()).unwrap();
        assert_eq!(memory.to_vec().unwrap(), [4.0, 3.0, 3.0, 4.0]);

        assert_refused(view(address + 1, &[1]), &["aligned"]);
        assert_refused(view(address, &[isize::MAX]), &["overflow"]);
        assert_refused(ViewMut::<f64>::from_raw_parts(&guest, address, &[2], &[0]), &["overlap"]);
        if !device.info().is_simulator {
            assert_refused(front.add(&device.zeros([2]).unwrap()), &["different streams"]);
        }
    }
}

#[test]
fn an_empty_foreign_view_may_have_any_address() {
    let device = device();
    for address in [0, 1] {
        // SAFETY: they have no elements.
        let empty = |shape: [usize; 2]| unsafe {
            View::<f32>::from_raw_parts(&device, address, &shape, &[0, 1]).unwrap()
        };
        let product = empty([4, 0]).matmul(empty([0, 4])).unwrap();
        assert_eq!(product.to_vec().unwrap(), [0.0; 16]);
    }
}

#[test]
fn a_kernel_fault_is_an_error_and_nothing_panics() {
    in_own_process(&[], || {
        let device = device();
        let (work, spare) = (Workload::new(&device, 0, 4, 3), device.full(1.0, [2, 2]).unwrap());
        let factors = spare.lu().unwrap();
        // SAFETY: none, on purpose. Nothing is mapped there, so the kernel faults.
        let stray = unsafe { View::<f64>::from_raw_parts(&device, 4096, &[100], &[1]) }.unwrap();
        let error = stray.sum().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Device, "{error}");
        if !device.info().is_simulator {
            assert!(error.to_string().contains("restart the process"), "{error}");
            for (name, job) in JOBS {
                assert_eq!(job(&work).unwrap_err().driver_code(), error.driver_code(), "{name}");
            }
            assert!(device.synchronize().is_err() && factors.report().failures().is_err());
        }
    });
}

#[test]
fn threads_share_a_device() {
    let device = device();
    std::thread::scope(|scope| {
        for thread in 1..=4 {
            let device = &device;
            scope.spawn(move || {
                let sum = device.full(thread, [40_000]).unwrap().mul(2i64).unwrap().sum().unwrap();
                assert_eq!(sum, 80_000 * thread);
            });
        }
    });
}

#[test]
fn a_grid_too_large_for_one_launch_is_split() {
    let device = internals::with_overrides(
        &device(),
        Overrides { blocks_per_launch: Some(2), ..Overrides::default() },
    );
    let values: Vec<i64> = (0..100_000).collect();
    let doubled = device.upload(&values, [values.len()]).unwrap().mul(2).unwrap();
    assert_eq!(doubled.sum().unwrap(), 99_999 * 100_000);
    assert!(internals::take_launches(&device)["reduce_sum_i64"] > 1);
}

#[test]
#[ignore = "needs a GPU"]
fn a_wrong_gpu_index_is_named() {
    gpu();
    assert_refused(Device::open(999), &["GPU 999"]);
}

#[test]
#[ignore = "needs a GPU"]
fn offsets_pass_two_to_the_31() {
    let (device, len) = (gpu(), (1usize << 31) + 4096);
    let mut x = device.full(1i32, [len]).unwrap();
    x.view_mut().slice(0, len - 3..).unwrap().fill(5).unwrap();
    assert_eq!(x.sum().unwrap(), len as i64 + 12);
    assert_eq!(x.add(1).unwrap().max().unwrap(), 6);
    let ends = x.view().reshape([len / 4, 4]).unwrap().step_by(0, (len / 4 - 1) as isize).unwrap();
    assert_eq!(ends.matmul(ends.t()).unwrap().to_vec().unwrap(), [4, 16, 16, 76]);
}

#[test]
#[cfg(feature = "cust")]
#[ignore = "needs a GPU"]
fn work_on_a_buffer_of_custs_is_ordered_with_its_own() {
    use cust::prelude::*;

    let (_context, len) = (cust::quick_init().unwrap(), 1 << 24);
    let own = ferrokern::Device::open(0).unwrap();
    let stream = Stream::new(StreamFlags::DEFAULT, None).unwrap();
    for device in [own.with_cust_stream(stream).unwrap(), own] {
        let mut buffer = vec![1.0f32; len].as_slice().as_dbuf().unwrap();
        let mut array = device.borrow_cust_mut(&mut buffer, [len]).unwrap();
        for _ in 0..100 {
            ferrokern::Binary::Add.run_in_place(array.view_mut(), 1.0).unwrap();
        }
        drop(array);
        assert!(buffer.as_host_vec().unwrap().iter().all(|&value| value == 101.0));
    }
}
