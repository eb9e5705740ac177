//! A product whose types and sizes are set once, and which is then dispatched on host arrays.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use ferrokern::dynamic::{Dtype, DynArray, Gemm, Operation, Value};

use super::{device, download, reported, sizes, upload};
use crate::arguments::{given, take_back};
use crate::status::Failure;

struct Instance {
    dtypes: [Dtype; 3],
    /// m, n and k, once they are set.
    sizes: Option<[usize; 3]>,
    /// Whether A and B are stored with k as their first axis.
    swapped: [bool; 2],
}

/// An instance for these types of A, B and C, or null if there is no kernel for them.
#[unsafe(no_mangle)]
pub extern "C" fn get_instance(a: c_int, b: c_int, c: c_int) -> *mut c_void {
    let byte = |code| if code == 3 { Dtype::I8 } else { Dtype::U8 };
    let dtypes = match (a, b, c) {
        (1, 1, 1) => [Dtype::F32; 3],
        (5, 5, 5) => [Dtype::I32; 3],
        (3 | 7, 3 | 7, 5) => [byte(a), byte(b), Dtype::I32],
        _ => return null_mut(),
    };
    Box::into_raw(Box::new(Instance { dtypes, sizes: None, swapped: [false; 2] })).cast()
}

/// Sets the sizes. A is stored m × k and B is stored n × k, unless a flag swaps that operand's axes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn instance_init(
    instance: *mut c_void,
    trans_a: bool,
    trans_b: bool,
    m: c_int,
    n: c_int,
    k: c_int,
) -> c_int {
    reported("instance_init", || {
        let instance = unsafe { instance.cast::<Instance>().as_mut() }
            .ok_or_else(|| Failure::invalid("`instance` is null"))?;
        instance.sizes = None;
        device()?;
        (instance.sizes, instance.swapped) = (Some(sizes([m, n, k])?), [trans_a, trans_b]);
        Ok(())
    })
}

/// C = α·A·Bᵀ + β·C. For integers, α and β must be whole.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn instance_dispatch(
    instance: *mut c_void,
    alpha: f32,
    beta: f32,
    a: *const c_void,
    b: *const c_void,
    c: *mut c_void,
) -> c_int {
    reported("instance_dispatch", || unsafe {
        let &Instance { dtypes, sizes, swapped } = given("instance", instance.cast())?;
        let [m, n, k] = sizes.ok_or_else(|| Failure::invalid("instance_init has not succeeded"))?;
        let stored = |side: usize, outer| if swapped[side] { [k, outer] } else { [outer, k] };
        let (a, b) =
            (upload("a", a, dtypes[0], stored(0, m))?, upload("b", b, dtypes[1], stored(1, n))?);
        let out = if beta == 0.0 {
            DynArray::new(device()?, dtypes[2], &[m, n])?
        } else {
            upload("c", c, dtypes[2], [m, n])?
        };
        let left = if swapped[0] { a.transposed() } else { a };
        let right = if swapped[1] { b } else { b.transposed() };
        let gemm = Gemm::new([alpha, beta].map(|scale| Value::Float(scale.into())));
        gemm.run(&[left.into(), right.into()], &out)?;
        download(&out, c)
    })
}

/// Frees an instance. Null is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn instance_free(instance: *mut c_void) {
    unsafe { take_back(instance.cast::<Instance>()) }
}
