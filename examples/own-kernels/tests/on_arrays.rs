//! The kernels that run on Ferrokern's arrays: on the simulator, or with `FERROKERN_DEVICE=gpu` on a GPU.

use ferrokern::{Array, Device, DeviceChoice, Element, ErrorKind, Module, Reduce, View, f16};
use ferrokern_device::arch::Global;
use kernels::*;
use own_kernels::{KERNELS, softmax};

/// Rows that are whole vectors, that are not, and that are longer than a block's share.
const SHAPES: [[usize; 2]; 6] = [[1, 1], [0, 3], [7, 5], [40, 64], [3, 2051], [130, 9]];

fn device() -> Device {
    match std::env::var_os("FERROKERN_DEVICE") {
        Some(_) => DeviceChoice::from_env().unwrap().open().unwrap(),
        None => Device::simulator(),
    }
}

/// Four arrays of scattered values from 0 to 1, each with room for any of [`placed`].
fn arrays<T: Element>(device: &Device, shape: [usize; 2], from: fn(f64) -> T) -> [Array<T>; 4] {
    let len = (shape[0] + 1) * (2 * shape[1] + 1);
    [1, 2, 3, 4].map(|seed| {
        let value =
            |index: usize| from(((index + 9) * (index + seed * 977) % 1009) as f64 / 1009.0);
        device.upload(&(0..len).map(value).collect::<Vec<_>>(), [len]).unwrap()
    })
}

const PLACINGS: usize = 6;

/// A view of this shape: dense, misaligned, transposed, sparse, reversed or broadcast.
fn placed<T: Element>(
    array: &Array<T>,
    [rows, columns]: [usize; 2],
    placing: usize,
) -> View<'_, T> {
    let from = |first: usize, shape: [usize; 2]| {
        array.view().slice(0, first..first + shape[0] * shape[1])?.reshape(shape)
    };
    match placing % PLACINGS {
        0 => from(0, [rows, columns]),
        1 => from(1, [rows, columns]),
        2 => from(0, [columns, rows]).map(View::t),
        3 => from(0, [rows, 2 * columns]).and_then(|view| view.step_by(1, 2)),
        4 => from(0, [rows, columns]).and_then(|view| view.step_by(1, -1)),
        _ => from(0, [1, columns]).and_then(|view| view.broadcast([rows, columns])),
    }
    .unwrap()
}

/// Visits every shape, with the inputs all placed alike and all otherwise, and gives their elements too.
fn for_each_case<T: Element, const N: usize>(
    from: fn(f64) -> T,
    visit: impl Fn([View<T>; N], Vec<[T; N]>),
) {
    let device = device();
    for shape in SHAPES {
        let arrays = arrays(&device, shape, from);
        for (first, step) in (0..PLACINGS).flat_map(|first| [(first, 0), (first, 1)]) {
            let views =
                std::array::from_fn(|side| placed(&arrays[side], shape, first + side * step));
            let values = views.map(|view: View<T>| view.to_vec().unwrap());
            let elements = (0..shape[0] * shape[1]).map(|at| values.each_ref().map(|of| of[at]));
            visit(views, elements.collect());
        }
    }
}

/// A function's values on the host, as an array like `like`.
fn expected<T: Element, U: Element, const N: usize>(
    like: View<T>,
    elements: Vec<[T; N]>,
    function: impl Fn([T; N]) -> U,
) -> Array<U> {
    let values: Vec<U> = elements.into_iter().map(function).collect();
    like.device().upload(&values, like.shape()).unwrap()
}

#[track_caller]
fn assert_close(values: Vec<f32>, expected: Vec<f32>) {
    assert_eq!(values.len(), expected.len());
    for (value, expected) in values.into_iter().zip(expected) {
        assert!((value - expected).abs() <= 1e-5 * expected.abs(), "{value} for {expected}");
    }
}

#[test]
fn a_map_of_one_input() {
    for_each_case(
        |x| x as f32,
        |[x], elements| {
            let mut out = x.device().full(f32::NAN, [x.shape()[1], x.shape()[0]]).unwrap();
            KERNELS.map(Gate { shift: 0.25 }).run([x], out.view_mut().t()).unwrap();
            let values = elements.iter().map(|[x]| (x * x + 0.25).tanh() * x);
            assert_close(out.view().t().to_vec().unwrap(), values.collect());
        },
    );
}

#[test]
fn a_map_of_three_inputs_to_another_type() {
    for_each_case(f16::from_f64, |inputs, elements| {
        let values = elements.iter().map(|three| three.map(f16::to_f32));
        let values: Vec<f32> = values.map(|[x, y, share]| x + share * (y - x)).collect();
        assert_eq!(KERNELS.map(Lerp {}).compute(inputs).unwrap().to_vec().unwrap(), values);
    });
}

#[test]
fn a_map_of_four_inputs_and_three_scalars_in_place() {
    let adam @ Adam { rate, decay, epsilon } = Adam { rate: 0.1, decay: 0.9, epsilon: 1e-8 };
    for_each_case(
        |x| x,
        |[w, g, m, v], elements| {
            let mut w = w.to_array().unwrap();
            KERNELS.map(adam).run_in_place(w.view_mut(), [g, m, v]).unwrap();
            let step =
                |[w, g, m, v]: [f64; 4]| w - rate * decay.mul_add(m - g, g) / (v.sqrt() + epsilon);
            assert_eq!(w.to_vec().unwrap(), elements.into_iter().map(step).collect::<Vec<_>>());
        },
    );
}

/// Compares a fused reduction with the library's own of the function's `values`, over each axis and over all.
macro_rules! assert_reduces {
    ($function:expr, $inputs:expr, $reduce:expr, $values:expr) => {
        let (fused, values) = (KERNELS.reduce($function), $values);
        for (fused, plain) in
            [(fused, $reduce), (fused.axis(0), $reduce.axis(0)), (fused.axis(1), $reduce.axis(1))]
        {
            // As text, so that NaN is equal to itself.
            let text = |result: ferrokern::Result<Array<_>>| {
                format!(
                    "{:?}",
                    result.map(|array| array.to_vec().unwrap()).map_err(|error| error.kind())
                )
            };
            assert_eq!(text(fused.compute($inputs)), text(plain.compute(values.view())));
        }
    };
}

#[test]
fn reductions_have_the_bits_of_the_librarys_own() {
    for_each_case(
        |x| x as f32,
        |inputs, elements| {
            let squares = expected(inputs[0], elements, |[x, y]| (x - y) * (x - y));
            assert_reduces!(Distance {}, inputs, Reduce::sum(), squares);
        },
    );
    for_each_case(
        |x| x,
        |inputs, elements| {
            let errors = expected(inputs[0], elements, |[x, y, weight]| (x - y).abs() * weight);
            assert_reduces!(WeightedError {}, inputs, Reduce::mean(), errors);
        },
    );
    for_each_case(f16::from_f64, |inputs, elements| {
        let above = expected(inputs[0], elements, |[x]| i32::from(x.to_f32() > 0.3));
        assert_reduces!(CountAbove { limit: 0.3 }, inputs, Reduce::sum(), above);
    });
    for_each_case(
        |x| (30.0 * x) as i32,
        |inputs, elements| {
            let gaps = expected(inputs[0], elements, |[a, b, c, d]| (a * b - c * d).abs());
            assert_reduces!(Worst {}, inputs, Reduce::argmax(), gaps);
        },
    );
}

#[test]
fn a_norm_does_not_overflow_on_the_way() {
    let x = device().full(80.0, [100]).unwrap();
    let norm = KERNELS.reduce(ExpNorm {}).compute([x.view()]).unwrap();
    assert_close(norm.to_vec().unwrap(), vec![10.0 * 80f32.exp()]);
}

#[test]
fn inputs_broadcast_together_or_are_refused() {
    let device = device();
    let (row, column) = (device.full(1.0, [3]).unwrap(), device.full(3.0, [2, 1]).unwrap());
    let distance = KERNELS.reduce(Distance {});
    assert_eq!(distance.compute([row.view(), column.view()]).unwrap().to_vec().unwrap(), [24.0]);

    let elsewhere = Device::simulator().full(1.0, [3]).unwrap();
    for (other, words) in [(column.view().t(), "[1, 2]"), (elsewhere.view(), "different devices")] {
        let error = distance.compute([row.view(), other]).unwrap_err().to_string();
        assert!(error.starts_with("Distance: ") && error.contains(words), "{error}");
    }
}

#[test]
fn the_softmax_of_each_row() {
    let device = device();
    for shape in SHAPES {
        let [array, ..] = arrays(&device, shape, |x| 100.0 + 9.0 * x as f32);
        let mut x = placed(&array, shape, 0).to_array().unwrap();
        let powers: Vec<f64> = x.to_vec().unwrap().iter().map(|&x| f64::from(x).exp()).collect();
        let shares = powers.chunks(shape[1]).flat_map(|row| {
            let sum: f64 = row.iter().sum();
            row.iter().map(move |power| (power / sum) as f32)
        });
        softmax(&mut x).unwrap();
        assert_close(x.to_vec().unwrap(), shares.collect());
    }
}

#[test]
fn a_launch_that_cannot_work_is_refused() {
    let device = device();
    let x = device.zeros::<f32>([4]).unwrap();
    let rows = Rows { first: Global::new(x.address()), len: 4 };
    // SAFETY: the row is live.
    let error = unsafe { KERNELS.launch::<Softmax>(&device, 1, 1 << 20, &rows) }.unwrap_err();
    assert!(error.to_string().contains("1048576 bytes of shared memory"), "{error}");

    let stale = Module::new("// Gate has fingerprint 1\n");
    let error = stale.map(Gate { shift: 0.0 }).compute([x.view()]).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidArgument);
    assert_eq!(error.to_string(), "Gate: the module was not built from this kernel as it is now");
}

#[test]
fn the_simulator_reports_an_access_outside_an_array() {
    let device = Device::simulator();
    let x = device.zeros::<f32>([4]).unwrap();
    let rows = Rows { first: Global::new(x.address()), len: 5 };
    // SAFETY: the simulator stops the access.
    let error = unsafe { KERNELS.launch::<Softmax>(&device, 1, 16, &rows) }.unwrap_err();
    assert!(error.to_string().contains("found a fault in softmax"), "{error}");
}
