//! The kernels in rust-cuda's style. The simulator cannot run them, so without a GPU only their PTX is checked.

use std::error::Error;

use cust::memory::DeviceCopy;
use cust::prelude::*;
use own_kernels::RUST_CUDA_PTX;

type Outcome = Result<(), Box<dyn Error>>;

fn entry(name: &str) -> &'static str {
    let mut entries = RUST_CUDA_PTX.split(".entry ");
    entries.find(|entry| entry.starts_with(&format!("{name}("))).unwrap()
}

fn on_gpu(test: impl FnOnce(&Module, &Stream) -> Outcome) -> Outcome {
    let _context = cust::quick_init()?;
    test(&Module::from_ptx(RUST_CUDA_PTX, &[])?, &Stream::new(StreamFlags::DEFAULT, None)?)
}

#[test]
fn a_slice_is_a_pointer_and_a_length_and_a_struct_is_its_bytes() {
    let types = |name| -> Vec<&str> {
        let parameters = entry(name).lines().filter(|line| line.starts_with(".param"));
        parameters.map(|line| if line.contains("[8]") { "8 bytes" } else { &line[7..11] }).collect()
    };
    assert_eq!(types("add"), [".u64"; 5]);
    assert_eq!(types("transpose"), [".u64", ".u64", "8 bytes", ".u64"]);
    assert_eq!(types("add_up"), [".u64"; 3]);
}

#[test]
fn each_variable_is_in_its_address_space() {
    for kernel in ["transpose", "add_up", "reverse_and_scale"] {
        let has = |instruction| entry(kernel).contains(instruction);
        assert!(has("st.shared") && has("bar.sync") && has("ld.shared"), "{}", entry(kernel));
    }
    assert!(entry("transpose").contains("%ctaid.y") && entry("transpose").contains("%tid.y"));
    assert!(RUST_CUDA_PTX.lines().any(|line| line.contains(".const") && line.contains("SCALE[4]")));
}

#[test]
#[ignore = "needs a GPU"]
fn slices() -> Outcome {
    let values: Vec<f32> = (0..1000).map(|index| index as f32).collect();
    on_gpu(|module, stream| {
        let (a, sum) = (values.as_slice().as_dbuf()?, [f32::NAN; 1000].as_dbuf()?);
        let (a, len, out) = (a.as_device_ptr(), a.len(), sum.as_device_ptr());
        // SAFETY: all have `len` elements.
        unsafe { launch!(module.add<<<8, 128, 0, stream>>>(a, len, a, len, out)) }?;
        assert_eq!(sum.as_host_vec()?, values.iter().map(|x| x + x).collect::<Vec<_>>());
        Ok(())
    })
}

#[test]
#[ignore = "needs a GPU"]
fn a_dependency() -> Outcome {
    let values = [-7.0, -1.1, 0.0, 0.3, 2.0, 4.5];
    on_gpu(|module, stream| {
        let (x, y) = (values.as_dbuf()?, [f64::NAN; 6].as_dbuf()?);
        // SAFETY: both have as many elements.
        unsafe {
            launch!(module.erf_of<<<1, 32, 0, stream>>>(x.as_device_ptr(), x.len(), y.as_device_ptr()))
        }?;
        assert_eq!(y.as_host_vec()?, values.map(libm::erf));
        Ok(())
    })
}

#[test]
#[ignore = "needs a GPU"]
fn shared_memory_on_a_grid_of_two_axes() -> Outcome {
    #[derive(Clone, Copy, DeviceCopy)]
    #[repr(C)]
    struct Shape(u32, u32);

    let values: Vec<f32> = (0..20 * 37).map(|index| index as f32).collect();
    on_gpu(|module, stream| {
        let (matrix, out) = (values.as_slice().as_dbuf()?, [f32::NAN; 20 * 37].as_dbuf()?);
        let (from, len, to) = (matrix.as_device_ptr(), matrix.len(), out.as_device_ptr());
        // SAFETY: both have that shape.
        unsafe {
            launch!(module.transpose<<<(3, 2), (16, 16), 0, stream>>>(from, len, Shape(20, 37), to))
        }?;
        let transposed: Vec<f32> = (0..len).map(|at| values[at % 20 * 37 + at / 20]).collect();
        assert_eq!(out.as_host_vec()?, transposed);
        Ok(())
    })
}

#[test]
#[ignore = "needs a GPU"]
fn a_shared_array_and_an_atomic() -> Outcome {
    on_gpu(|module, stream| {
        let (x, total) = ([0.5f32; 200].as_dbuf()?, [1.0f32].as_dbuf()?);
        let (from, to) = (x.as_device_ptr(), total.as_device_ptr());
        // SAFETY: the blocks have 64 threads.
        unsafe { launch!(module.add_up<<<4, 64, 0, stream>>>(from, x.len(), to)) }?;
        assert_eq!(total.as_host_vec()?, [101.0]);
        Ok(())
    })
}

#[test]
#[ignore = "needs a GPU"]
fn dynamic_shared_and_constant_memory() -> Outcome {
    on_gpu(|module, stream| {
        module.get_global::<i32>(c"SCALE")?.copy_from(&10)?;
        let x = [1, 2, 3].as_dbuf()?;
        // SAFETY: there is a thread and a word of shared memory for each element.
        unsafe { launch!(module.reverse_and_scale<<<1, 3, 12, stream>>>(x.as_device_ptr())) }?;
        assert_eq!(x.as_host_vec()?, [30, 20, 10]);
        Ok(())
    })
}
