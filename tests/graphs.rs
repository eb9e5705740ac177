//! Calls that are captured once and launched again.

use ferrokern::{Array, Binary, Convergence, Graph, Inverse, Newton, internals};

use crate::support::{assert_refused, device};
use crate::workload::{JOBS, Workload};

fn bits(array: &Array<f64>) -> Vec<u64> {
    bytemuck::cast_slice(&array.to_vec().unwrap()).to_vec()
}

#[test]
fn a_launch_gives_the_bits_of_the_call_on_the_new_values() {
    let device = device();
    for (batch, n) in [(40, 5), (2, 70)] {
        let [mut work, first, second] =
            [0, 0, 1].map(|seed| Workload::new(&device, seed, batch, n));
        let mut captured = 0;
        for (name, job) in JOBS {
            work.copy_from(&first);
            let (mut graph, result) = match Graph::capture(&device, || job(&work)) {
                Ok(both) => both,
                // The short forms that check their members.
                waits => {
                    assert_refused(waits, &["hands a value to the host"]);
                    continue;
                }
            };
            assert_eq!(bits(&result), bits(&job(&first).unwrap()), "{name}");
            work.copy_from(&second);
            graph.launch().unwrap();
            assert_eq!(bits(&result), bits(&job(&second).unwrap()), "{name}");
            captured += 1;
        }
        assert_eq!(captured, 13);
    }
}

#[test]
fn large_members_are_captured_with_their_reports() {
    let (device, n) = (device(), 130);
    let mut a = device.eye::<f64>([n, n]).unwrap();
    let [mut direct, mut iterated] = [(); 2].map(|()| device.zeros([n, n]).unwrap());
    let (mut graph, (conditions, outcomes)) = Graph::capture(&device, || {
        let newton = Newton::new().max_steps(3).run(a.view(), iterated.view_mut())?;
        Ok((Inverse::new().run(a.view(), direct.view_mut())?, newton))
    })
    .unwrap();
    assert!(conditions.failures().unwrap().is_empty());
    assert_eq!(outcomes.members().unwrap()[0].steps, 0);
    assert_eq!([&direct, &iterated].map(bits), [&a, &a].map(bits));

    a.view_mut().select(0, 7).unwrap().fill(0.0).unwrap();
    graph.launch().unwrap();
    assert_eq!(conditions.failures().unwrap(), [0]);
    assert_eq!(outcomes.members().unwrap()[0].convergence, Convergence::NotConverged);
}

#[test]
fn a_graph_keeps_its_arrays_and_no_others() {
    let (device, len) = (device(), 1 << 16);
    let in_use = || {
        device.synchronize().unwrap();
        (internals::memory_in_use(&device).unwrap() as f64 / (8 * len) as f64).round() as usize
    };
    let [x, unrelated] = [2.0, 7.0].map(|value| device.full(value, [len]).unwrap());
    let (mut total, tail) =
        (device.zeros::<f64>([len - 1]).unwrap(), x.view().slice(0, 1..).unwrap());
    let (mut graph, ()) = Graph::capture(&device, || {
        // One temporary array serves all turns.
        (0..5).try_for_each(|_| Binary::Add.run_in_place(total.view_mut(), &tail.mul(tail)?))
    })
    .unwrap();
    drop((x, unrelated));
    assert_eq!((graph.kernels(), in_use()), (10, 3));

    let others = [(); 3].map(|()| device.full(f64::NAN, [len]).unwrap());
    graph.launch().unwrap();
    assert_eq!((total.min().unwrap(), total.max().unwrap()), (40.0, 40.0));
    drop((graph, others, total));
    assert_eq!(in_use(), 0);
}

#[test]
fn what_a_graph_cannot_do_is_refused_and_leaves_it_whole() {
    let device = device();
    let (other, mut locked) = (device.new_stream().unwrap(), device.page_locked(2).unwrap());
    let (mut x, event) = (device.upload(&[1.0, 2.0], [2]).unwrap(), other.record_event().unwrap());
    let (mut graph, y) = Graph::capture(&device, || {
        let y = x.mul(10.0)?;
        assert_refused(y.sum(), &["capture", "hands a value to the host"]);
        assert_refused(y.to_vec(), &["hands a value to the host"]);
        assert_refused(y.queue_download(&mut locked), &["page-locked"]);
        assert_refused(device.synchronize(), &["a wait for the device"]);
        assert_refused(device.wait_for(&event), &["an event"]);
        assert_refused(other.zeros::<f64>([1]), &["single stream"]);
        assert_refused(Graph::capture(&device, || Ok(())), &["another capture"]);
        y.add(1.0)
    })
    .unwrap();
    x.upload_from(&[3.0, 4.0]).unwrap();
    graph.launch().unwrap();
    assert_eq!(y.to_vec().unwrap(), [31.0, 41.0]);
}

#[test]
fn each_launch_starts_from_what_was_uploaded_and_graphs_nest() {
    let device = device();
    let mut count = device.zeros::<i32>([1]).unwrap();
    let (mut inner, ()) = Graph::capture(&device, || {
        let mut step = device.upload(&[1], [1])?;
        Binary::Add.run_in_place(step.view_mut(), 1)?;
        Binary::Add.run_in_place(count.view_mut(), &step)
    })
    .unwrap();
    let (mut outer, ()) = Graph::capture(&device, || inner.launch().and(inner.launch())).unwrap();
    drop(inner);
    outer.launch().unwrap();
    assert_eq!(count.to_vec().unwrap(), [10]);
}

#[test]
fn another_threads_work_is_not_captured() {
    let device = device();
    let mut count = device.zeros::<i32>([1]).unwrap();
    let (mut graph, seen) = Graph::capture(&device, || {
        let add = || Binary::Add.run_in_place(count.view_mut(), 1).and_then(|()| count.sum());
        std::thread::scope(|scope| scope.spawn(add).join().unwrap())
    })
    .unwrap();
    graph.launch().unwrap();
    assert_eq!((graph.kernels(), seen, count.sum().unwrap()), (0, 1, 1));
}
