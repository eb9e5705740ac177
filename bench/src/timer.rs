//! Event timings from a cold cache.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use cudarc::driver::sys as cuda;
use ferrokern::{Array, Device, Reduce, internals};

/// Ten times an H100's L2. Reading it evicts everything, and leaves no dirty lines for the timed
/// call to write back. The call is queued meanwhile, so the GPU does not wait for the host.
const FLUSH_BYTES: usize = 512 << 20;

const LEAST_ROUNDS: usize = 7;
const TIME_PER_CASE: Duration = Duration::from_millis(200);

/// Queues one call.
pub type Call<'a> = &'a mut dyn FnMut() -> Result<()>;

pub struct Timer {
    device: Device,
    filler: Array<f32>,
    sink: RefCell<Array<f32>>,
    most_rounds: usize,
}

impl Timer {
    pub fn new(device: &Device, most_rounds: usize) -> Result<Self> {
        let (filler, sink) =
            (device.full(1.0, [FLUSH_BYTES / size_of::<f32>()])?, device.zeros([])?);
        Ok(Self { device: device.clone(), filler, sink: sink.into(), most_rounds })
    }

    /// The median time of each call, in microseconds. The calls take turns, after one untimed round.
    pub fn medians(&self, calls: &mut [Call]) -> Result<Vec<f64>> {
        self.medians_after(|| Ok(()), calls)
    }

    /// The same, with an untimed call to `prepare` before each round.
    pub fn medians_after(
        &self,
        prepare: impl Fn() -> Result<()>,
        calls: &mut [Call],
    ) -> Result<Vec<f64>> {
        prepare()?;
        calls.iter_mut().try_for_each(|call| self.once(*call).map(drop))?;
        let (mut times, start) = (vec![Vec::new(); calls.len()], Instant::now());
        for round in 0..self.most_rounds {
            if round >= LEAST_ROUNDS && start.elapsed() > TIME_PER_CASE {
                break;
            }
            prepare()?;
            for (call, times) in calls.iter_mut().zip(&mut times) {
                times.push(self.once(*call)?);
            }
        }
        let median = |mut times: Vec<Duration>| {
            times.sort();
            times[times.len() / 2].as_secs_f64() * 1e6
        };
        Ok(times.into_iter().map(median).collect())
    }

    /// The median of three times of a call, or its first if that is over `hopeless` microseconds.
    pub fn quickly(&self, call: Call, hopeless: f64) -> Result<f64> {
        let mut once = || anyhow::Ok(self.once(call)?.as_secs_f64() * 1e6);
        let first = once()?;
        if first > hopeless {
            return Ok(first);
        }
        let (second, third) = (once()?, once()?);
        Ok(first.clamp(second.min(third), second.max(third)))
    }

    /// The rate of the driver's own copy of 1 GiB, bytes read plus written.
    pub fn copy_gbps(&self) -> Result<f64> {
        const BYTES: usize = 1 << 30;
        let source = crate::data::Random::<f32>::new(&self.device, &[BYTES / size_of::<f32>()])?;
        let (from, to) = (source.view()?.address(), self.device.zeros::<u8>([BYTES])?);
        let stream = stream(&self.device)?;
        let mut copy = || {
            // SAFETY: both buffers are live and this long.
            Ok(unsafe { cuda::cuMemcpyDtoDAsync_v2(to.address(), from, BYTES, stream) }.result()?)
        };
        Ok(2.0 * BYTES as f64 / self.medians(&mut [&mut copy])?[0] / 1e3)
    }

    pub fn launch_microseconds(&self) -> Result<f64> {
        Ok(self.medians(&mut [&mut || Ok(internals::launch_empty(&self.device)?)])?[0])
    }

    fn once(&self, call: Call) -> Result<Duration> {
        Reduce::sum().run(self.filler.view(), self.sink.borrow_mut().view_mut())?;
        let mut outcome = Ok(());
        let time = internals::time(&self.device, || {
            outcome = call();
            Ok(())
        })?;
        outcome.and(time.context("the simulator has no clock"))
    }
}

pub fn stream(device: &Device) -> Result<cuda::CUstream> {
    Ok(device.raw_stream().context("the simulator has no stream")?.cast())
}
