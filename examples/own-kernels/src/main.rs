//! Runs a kernel of each style, and on a GPU times the fused one.

use std::error::Error;
use std::time::Instant;

use cust::prelude::{CopyDestination, SliceExt, Stream, StreamFlags, launch};
use ferrokern::{Device, DeviceChoice};
use kernels::{Distance, Gate};
use own_kernels::{KERNELS, RUST_CUDA_PTX, softmax};

fn main() -> Result<(), Box<dyn Error>> {
    let device = DeviceChoice::from_env()?.open()?;
    let x = device.upload(&[0.0, 0.5, 1.0, 1.5], [2, 2])?;
    let mut y = KERNELS.map(Gate { shift: 1.0 }).compute([x.view().t()])?;
    let distances = KERNELS.reduce(Distance {}).axis(1).compute([x.view(), y.view()])?;
    softmax(&mut y)?;
    println!("distances {:?}, softmax {:?}", distances.to_vec()?, y.to_vec()?);

    if !device.info().is_simulator {
        beside_cust(&device)?;
        time_gate(&device)?;
    }
    Ok(())
}

fn beside_cust(device: &Device) -> Result<(), Box<dyn Error>> {
    let _context = cust::quick_init()?;
    let module = cust::module::Module::from_ptx(RUST_CUDA_PTX, &[])?;
    let stream = Stream::new(StreamFlags::DEFAULT, None)?;
    let (a, mut sum) = ([1.0f32, 2.0].as_dbuf()?, [0.0f32; 2].as_dbuf()?);
    let (input, len, output) = (a.as_device_ptr(), a.len(), sum.as_device_ptr());
    // SAFETY: all three have `len` elements.
    unsafe { launch!(module.add<<<1, 32, 0, stream>>>(input, len, input, len, output)) }?;

    let mut array = device.borrow_cust_mut(&mut sum, [2])?;
    KERNELS.map(Gate { shift: 1.0 }).run_in_place(array.view_mut(), [])?;
    drop(array);
    let mut values = [0.0; 2];
    sum.copy_to(&mut values)?;
    println!("gate of a sum {values:?}");
    Ok(())
}

fn time_gate(device: &Device) -> ferrokern::Result<()> {
    const CALLS: u32 = 100;
    let (x, mut y) = (device.full(0.5f32, [1 << 26])?, device.zeros([1 << 26])?);
    let microseconds = |call: &mut dyn FnMut() -> ferrokern::Result<()>| {
        call().and_then(|()| device.synchronize())?;
        let start = Instant::now();
        (0..CALLS).try_for_each(|_| call()).and_then(|()| device.synchronize())?;
        Ok::<_, ferrokern::Error>(1e6 * (start.elapsed() / CALLS).as_secs_f64())
    };
    let gate = KERNELS.map(Gate { shift: 1.0 });
    let fused = microseconds(&mut || gate.run([x.view()], y.view_mut()))?;
    let copy = microseconds(&mut || y.copy_from(&x))?;
    println!("2²⁶ f32 on {}: fused {fused:.0} µs, a copy {copy:.0} µs", device.info().name);
    Ok(())
}
