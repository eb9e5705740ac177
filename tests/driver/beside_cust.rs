//! A program's own calls through cust, beside Ferrokern's.

use std::process::Command;

use cust::error::CudaError;
use cust::memory::DeviceBuffer;
use cust::stream::{Stream, StreamFlags};
use ferrokern::Device;

use super::FAKE;

/// Runs this test again with the driver playing `part`, and returns what that traced. The second run calls `test`.
fn with_driver(part: &str, test: impl FnOnce()) -> Option<Vec<String>> {
    if std::env::var_os("FAKE_DRIVER").is_some() {
        test();
        return None;
    }
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", std::thread::current().name().unwrap()]);
    let output = command.env("LD_LIBRARY_PATH", &*FAKE).env("FAKE_DRIVER", part).output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success() && text.contains("1 passed"), "{text}");
    Some(text.lines().filter_map(|line| Some(line.split_once("driver: ")?.1.into())).collect())
}

#[test]
fn cust_sees_the_drivers_own_codes() {
    with_driver("803", || {
        // SAFETY: it takes only flags.
        assert_eq!(unsafe { cust::sys::cuInit(0) } as u32, 803);
        assert_eq!(Device::count().unwrap_err().driver_code(), Some(803));
        assert_eq!(cust::context::CurrentContext::get_device(), Err(CudaError::NotFound));
    });
}

#[test]
fn a_borrowed_buffer_is_ordered_against_the_default_stream_both_ways() {
    let trace = with_driver("trace", || {
        let (device, other) = (Device::open(0).unwrap(), Device::open(1).unwrap());
        // SAFETY: nothing reads it.
        let mut buffer = unsafe { DeviceBuffer::<f32>::uninitialized(6) }.unwrap();
        device.borrow_cust_mut(&mut buffer, [2, 3]).unwrap().view_mut().fill(1.0).unwrap();
        for (device, len, words) in [
            (&device, 7, "6 values do not fill shape [7]"),
            (&other, 6, "the buffer is on GPU 0"),
            (&Device::simulator(), 6, "the simulator cannot work with cust"),
        ] {
            let error = device.borrow_cust(&buffer, [len]).unwrap_err();
            assert_eq!(error.to_string(), format!("borrow_cust: {words}"));
        }
    });
    if let Some(trace) = trace {
        assert_eq!(trace[..4], ["record on 1", "hold back 10", "record on 10", "hold back 1"]);
    }
}

#[test]
fn a_stream_lives_until_the_work_of_its_last_array_is_over() {
    let trace = with_driver("trace", || {
        let stream = Stream::new(StreamFlags::DEFAULT, None).unwrap();
        let device = Device::open(0).unwrap().with_cust_stream(stream).unwrap();
        let array = device.zeros::<f32>([4]).unwrap();
        drop(device);
        array.device().synchronize().unwrap();
    });
    if let Some(trace) = trace {
        assert_eq!(
            trace,
            ["wait for 20", "wait for 20", "destroy 20", "wait for 10", "destroy 10"]
        );
    }
}

#[test]
fn a_graph_refuses_a_borrowed_buffer() {
    with_driver("", || {
        let device = Device::open(0).unwrap();
        // SAFETY: nothing reads it.
        let mut buffer = unsafe { DeviceBuffer::<f32>::uninitialized(6) }.unwrap();
        let mut array = device.borrow_cust_mut(&mut buffer, [6]).unwrap();
        let error = ferrokern::Graph::capture(&device, || array.fill(1.0)).unwrap_err();
        assert_eq!(error.to_string(), "capture: a graph cannot keep a borrowed buffer alive");
    });
}

#[test]
fn a_stream_that_another_library_captures_gets_nothing_but_launches() {
    let trace = with_driver("capturing", || {
        let stream = Stream::new(StreamFlags::DEFAULT, None).unwrap();
        let device = Device::open(0).unwrap();
        // SAFETY: the stream outlives it.
        let captured = unsafe { device.with_stream(stream.as_inner().cast()) };
        let x = captured.upload(&[1.0f32], [1]).unwrap().add(1.0).unwrap();
        assert!(x.sum().unwrap_err().to_string().contains("cannot be part of a graph"));
        assert!(captured.synchronize().is_err() && captured.record_event().is_err());
    });
    if let Some(trace) = trace {
        let on_captured = Vec::from_iter(trace.iter().filter(|line| line.ends_with(" 20")));
        assert_eq!(on_captured, ["launch on 20", "launch on 20", "destroy 20"]);
    }
}

#[test]
fn a_few_small_buffers_serve_again_on_a_stream_that_lasts() {
    let trace = with_driver("capturing", || {
        let device = Device::open(0).unwrap();
        let passing = device.new_stream().unwrap();
        for (device, len) in [(&device, 4), (&device, 1 << 20), (&passing, 4)] {
            (0..3).for_each(|_| drop(device.zeros::<f32>([len]).unwrap()));
        }
        (5..105).for_each(|len| drop(device.zeros::<f32>([len]).unwrap()));
        device.record_event().unwrap();
    });
    if let Some(trace) = trace {
        let count = |lines: &[String], action| lines.iter().filter(|line| *line == action).count();
        let open = &trace[..trace.iter().position(|line| line == "record on 10").unwrap()];
        assert_eq!([count(&trace, "allocate on 10"), count(&trace, "free on 10")], [104; 2]);
        assert_eq!(count(open, "free on 10"), 104 - 16);
        assert_eq!([count(open, "allocate on 11"), count(open, "free on 11")], [3; 2]);
    }
}
