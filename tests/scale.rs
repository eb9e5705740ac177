//! Many threads, many calls, long batches and far offsets.

use std::time::{Duration, Instant};

use ferrokern::{
    Array, Binary, Device, Gemm, Gram, Inverse, InverseSqrt, Kronmult, LeastSquares, Newton,
    Orthogonalize, Solve, View, ViewMut, bf16, internals,
};

use crate::support::{device, gpu, in_own_process};
use crate::workload::{JOBS, Workload};

/// The simulator takes the same paths with far less.
fn sized<T>(device: &Device, on_gpu: T, on_simulator: T) -> T {
    if device.info().is_simulator { on_simulator } else { on_gpu }
}

#[test]
fn sixteen_threads_on_two_streams_get_the_results_of_one() {
    let (first, second) = (device(), device());
    let streams = [&first, &second];
    let (batch, rounds) = sized(&first, (3000, 20), (9, 1));
    let work = |thread: usize| Workload::new(streams[thread % 2], thread as u64, batch, 6);
    let alone: Vec<_> = (0..32).map(|thread| work(thread).bits()).collect();
    std::thread::scope(|scope| {
        for (thread, alone) in alone.iter().enumerate() {
            scope.spawn(move || (0..rounds).for_each(|_| assert!(work(thread).bits() == *alone)));
        }
    });
}

#[test]
fn a_hundred_runs_give_the_same_bits() {
    let device = device();
    // The simulator's threads run in a new order at each launch.
    for &(batch, n) in sized(&device, &[(20_000, 4), (300, 20), (3, 140)][..], &[(40, 2)]) {
        let work = Workload::new(&device, 0, batch, n);
        let first = work.bits();
        (1..100).for_each(|run| assert!(work.bits() == first, "run {run} of order {n}"));
    }
}

#[test]
fn mixed_calls_leak_no_memory() {
    fn resident_kib() -> usize {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let line = status.lines().find(|line| line.starts_with("RssAnon:")).unwrap();
        line.split_whitespace().nth(1).unwrap().parse().unwrap()
    }

    in_own_process(&[], || {
        let device = device();
        let (work, calls) = (Workload::new(&device, 0, 4, 2), sized(&device, 100_000, 2000));
        let in_use_after = |calls| {
            JOBS.iter().cycle().take(calls).for_each(|(_, job)| drop(job(&work).unwrap()));
            device.synchronize().unwrap();
            (internals::memory_in_use(&device).unwrap(), resident_kib())
        };
        let (before, after) = (in_use_after(calls / 10), in_use_after(calls));
        assert!(before.0 > 0 && after.0 == before.0, "{before:?}, then {after:?}");
        assert!(after.1 < before.1 + 512, "{before:?}, then {after:?}");
    });
}

#[test]
#[ignore = "needs a GPU"]
fn ten_times_the_batch_costs_about_ten_times_as_much() {
    let device = gpu();
    let sizes = [20_000, 200_000].map(|batch| Workload::new(&device, 0, batch, 8));
    for (name, job) in JOBS {
        let cost = |work: &Workload| {
            let (before, start) = (internals::allocations(&device).1, Instant::now());
            job(work).and_then(|_| device.synchronize()).unwrap();
            (start.elapsed(), internals::allocations(&device).1 - before)
        };
        // The least of many, since other tests share the card.
        let [small, large] =
            sizes.each_ref().map(|work| (0..30).map(|_| cost(work)).min().unwrap());
        assert!(
            large.0 <= 13 * small.0 && large.1 <= 11 * small.1,
            "{name}: {small:?}, then {large:?}"
        );
    }
}

/// The two 2 × 2 matrices at the ends of a long array.
fn ends(view: View<f32>) -> View<f32> {
    let members = view.shape()[0];
    view.step_by(0, members as isize - 1).unwrap()
}

#[test]
#[ignore = "needs a GPU"]
fn every_family_reaches_past_two_to_the_31() {
    let (device, members) = (gpu(), (1usize << 29) + 1000);
    let [usual, last] = [[2.0, 0.0, 0.0, 4.0], [1.0, 1.0, 0.0, 0.5f32]];
    let mut a: Array<f32> = device
        .upload(&usual, [2, 2])
        .unwrap()
        .view()
        .broadcast([members, 2, 2])
        .unwrap()
        .to_array()
        .unwrap();
    a.view_mut()
        .select(0, members - 1)
        .unwrap()
        .copy_from(&device.upload(&last, [2, 2]).unwrap())
        .unwrap();
    assert_eq!(
        a.view().select(2, 1).unwrap().select(1, 0).unwrap().argmax().unwrap(),
        members as i64 - 1
    );

    let mut out = device.zeros::<f32>([members, 2, 2]).unwrap();
    let mut check = |expected: [f32; 8], call: &dyn Fn(View<f32>, ViewMut<f32>)| {
        out.fill(f32::NAN).unwrap();
        call(a.view(), out.view_mut());
        assert!(!out.max().unwrap().is_nan());
        let found = ends(out.view()).to_vec().unwrap();
        assert!(
            found.iter().zip(expected).all(|(found, expected)| (found - expected).abs() < 1e-5),
            "{found:?}"
        );
    };
    let inverses = [0.5, 0.0, 0.0, 0.25, 1.0, -2.0, 0.0, 2.0];
    check([4.0, 0.0, 0.0, 8.0, 2.0, 2.0, 0.0, 1.0], &|a, out| Binary::Add.run(a, a, out).unwrap());
    check([4.0, 0.0, 0.0, 16.0, 1.0, 1.5, 0.0, 0.25], &|a, out| {
        Gemm::new().run(a, a, out).unwrap()
    });
    check(inverses, &|a, out| drop(Inverse::new().run(a, out).unwrap()));
    check(inverses, &|a, out| drop(Newton::new().steps(12).run(a, out).unwrap()));
    check([1.0, 0.0, 0.0, 1.0, 1.0, 0.0, 0.0, 1.0], &|a, out| {
        drop(Solve::new().run(a, a, out).unwrap())
    });
    check([8.0, 0.0, 0.0, 64.0, 2.5, 0.75, 0.25, 0.125], &|a, out| {
        let (x, y) = (a.reshape([members, 4]).unwrap(), out.reshape([members, 4]).unwrap());
        Kronmult::new().run(&[a, a], x, y).unwrap();
    });
    check([4.0, 0.0, 0.0, 16.0, 2.0, 0.5, 0.5, 0.25], &|a, out| Gram::new().run(a, out).unwrap());
    let (cosine, sine) = (1.5 / 3.25f32.sqrt(), 1.0 / 3.25f32.sqrt());
    check([1.0, 0.0, 0.0, 1.0, cosine, sine, -sine, cosine], &|a, out| {
        drop(Orthogonalize::new().run(a, out).unwrap())
    });
    let (root, half_root) = (2f32.sqrt(), 0.5f32.sqrt());
    check([root, 0.0, 0.0, 2.0, 1.0, 0.0, 0.0, half_root], &|a, mut out| {
        out.copy_from(a.cholesky().unwrap().factor()).unwrap()
    });
    check([half_root, 0.0, 0.0, 0.5, 1.0, 0.0, 0.0, root], &|a, mut out| {
        // Its five padded copies of all members would not fit in 80 GiB, so it takes the two ends.
        out.fill(0.0).unwrap();
        let apart = members as isize - 1;
        drop(InverseSqrt::new().run(ends(a), out.step_by(0, apart).unwrap()).unwrap())
    });
    check([2.0, 0.0, 0.0, 4.0, 1.0, 1.0, 0.0, 0.5], &|a, mut out| {
        out.copy_from(&a.qr().unwrap().r().unwrap().abs().unwrap()).unwrap()
    });
    let identities = [1.0, 0.0, 0.0, 1.0, 1.0, 0.0, 0.0, 1.0];
    check(identities, &|a, mut out| out.copy_from(&a.solve_upper(a).unwrap()).unwrap());
    check(identities, &|a, out| drop(LeastSquares::new().run(a, a, out).unwrap()));
    let twice = |values: Array<f32>, mut out: ViewMut<f32>| {
        out.copy_from(values.view().reshape([members, 1, 2]).unwrap()).unwrap()
    };
    check([2.0, 4.0, 2.0, 4.0, 0.5, 1.0, 0.5, 1.0], &|a, out| twice(a.eigh().unwrap().values, out));
    let [first, second] = [1.0, -1.0].map(|sign| (3.25f32.sqrt() + sign * 1.25f32.sqrt()) / 2.0);
    check([4.0, 2.0, 4.0, 2.0, first, second, first, second], &|a, out| {
        twice(a.svdvals().unwrap(), out)
    });
}

#[test]
#[ignore = "needs a GPU"]
fn a_first_call_takes_under_two_seconds() {
    in_own_process(&[("CUDA_CACHE_DISABLE", "1")], || {
        let _keeps_the_context = gpu();
        let check = |case: String, device: &Device, call: &dyn Fn()| {
            let start = Instant::now();
            call();
            device.synchronize().unwrap();
            println!("{case}: {:.2?}", start.elapsed());
            assert!(start.elapsed() < Duration::from_secs(2));
        };
        // Each device compiles its kernels anew.
        for (batch, n) in [(1000, 8), (100, 50), (10, 128), (1, 2501)] {
            for (name, job) in JOBS {
                let device = gpu();
                let work = Workload::new(&device, 0, batch, n);
                check(format!("{name} of order {n}"), &device, &|| drop(job(&work).unwrap()));
            }
        }
        let a = gpu().upload(&vec![bf16::ONE; 3001 * 3001], [3001, 3001]).unwrap();
        check("repacked bf16 product".into(), a.device(), &|| drop(a.matmul(&a).unwrap()));
    });
}
