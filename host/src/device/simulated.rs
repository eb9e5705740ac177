//! The simulator as a backend.
//!
//! With one stream, work runs at once. From the second on, each stream keeps its commands until something waits for
//! them, and only those run then. So work that lacks a wait finds its input unwritten, or its buffer freed.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Mutex, MutexGuard, TryLockError};

use ferrokern_kernels::arch::TensorMap;
use ferrokern_simulator::{FaultKind, Simulator, hopper};

use super::backend::{Backend, Mark, Stream};
use super::launch::{Launch, OnSimulator, Recorded};
use super::{Card, Datasheet, DeviceInfo, Grid, TensorLayout, interrupt, lock};
use crate::{Error, ErrorKind, Result};

/// A slice of an H100, so small that small problems already take the paths that fill a card.
pub const DEFAULT_CARD: Datasheet = Datasheet {
    name: "simulator",
    architecture: 90,
    multiprocessors: 4,
    megahertz: 1980,
    gigabytes_per_second: 102,
    f64_slowdown: 2,
};

/// The stream whose work always runs at once.
const SIDE_STREAM: Stream = Stream::MAX;

/// A stream runs its oldest command when it holds more, as a GPU's queue also has an end.
const MOST_COMMANDS: usize = 1024;

pub struct Simulated {
    machine: Mutex<Machine>,
    /// Buffers to free once the simulator is idle. As on a GPU, a drop does not wait for a kernel.
    freed: Mutex<Vec<(Stream, u64)>>,
    /// Whether there is a second stream.
    defers: AtomicBool,
    shared_bytes: u32,
}

struct Machine {
    simulator: Simulator,
    /// None while there is only the first.
    streams: Vec<Queue>,
    /// The first failure of a deferred command, which the next wait reports.
    failure: Option<Error>,
}

#[derive(Default)]
struct Queue {
    commands: VecDeque<Command>,
    /// How many have left it.
    started: u64,
}

enum Command {
    Launch(Recorded),
    Free(u64),
    /// Until a stream has run this many commands.
    Wait(Stream, u64),
    Read(u64, HostBytes),
    Write(u64, HostBytes),
}

struct HostBytes(*mut [u8]);

// SAFETY: their owner leaves them alone until the copy is over.
unsafe impl Send for HostBytes {}

impl Simulated {
    pub fn new(sheet: &Datasheet, seed: u64) -> (Self, DeviceInfo, Card) {
        let architecture = sheet.architecture;
        let shared_bytes = match architecture {
            80 | 87 => 163 << 10,
            90..120 => 227 << 10,
            _ => 99 << 10,
        };
        let info = DeviceInfo {
            name: "simulator".into(),
            is_simulator: true,
            compute_capability: (architecture / 10, architecture % 10),
            multiprocessors: sheet.multiprocessors,
            memory_bytes: None,
            cuda_version: None,
        };
        let simulator =
            Simulator::new(architecture, seed).interrupted_by(interrupt::is_interrupted);
        let machine = Machine { simulator, streams: Vec::new(), failure: None }.into();
        (
            Self { machine, freed: Mutex::default(), defers: false.into(), shared_bytes },
            info,
            Card::new(sheet, shared_bytes),
        )
    }

    /// Waits until no other thread is using the simulator.
    fn idle(&self) -> Result<MutexGuard<'_, Machine>> {
        let is_busy = || matches!(self.machine.try_lock(), Err(TryLockError::WouldBlock));
        if interrupt::is_nested() && is_busy() {
            return Err(Error::invalid(
                "simulator",
                "a signal handler cannot use it during a call",
            ));
        }
        interrupt::poll_until(|| !is_busy())?;
        let mut machine = lock(&self.machine);
        self.queue_frees(&mut machine);
        Ok(machine)
    }

    /// The machine, if any work can be deferred. Otherwise nothing need wait for another thread's kernel.
    fn deferring(&self) -> Result<Option<MutexGuard<'_, Machine>>> {
        self.defers.load(SeqCst).then(|| self.idle()).transpose()
    }

    fn queue_frees(&self, machine: &mut Machine) {
        let freed = std::mem::take(&mut *lock(&self.freed));
        freed
            .into_iter()
            .for_each(|(stream, address)| _ = machine.queue(stream, Command::Free(address)));
    }
}

impl Machine {
    fn queue(&mut self, stream: Stream, command: Command) -> Result<()> {
        let Some(queue) = self.streams.get_mut(stream) else { return self.run(command) };
        queue.commands.push_back(command);
        self.run_until(stream, self.end_of(stream).saturating_sub(MOST_COMMANDS as u64));
        Ok(())
    }

    fn end_of(&self, stream: Stream) -> u64 {
        self.streams.get(stream).map_or(0, |queue| queue.started + queue.commands.len() as u64)
    }

    fn run_until(&mut self, stream: Stream, end: u64) {
        while let Some(queue) = self.streams.get_mut(stream).filter(|queue| queue.started < end)
            && let Some(command) = queue.commands.pop_front()
        {
            queue.started += 1;
            let failure = self.run(command).err();
            self.failure = self.failure.take().or(failure);
        }
    }

    fn finish(&mut self, stream: Stream) -> Result<()> {
        self.run_until(stream, self.end_of(stream));
        self.failure.take().map_or(Ok(()), Err)
    }

    fn run(&mut self, command: Command) -> Result<()> {
        // SAFETY: each command has kept the contract of the method that queued it.
        unsafe {
            match command {
                Command::Launch(recorded) => self.launch(recorded.launch())?,
                Command::Free(address) => self.simulator.free(address),
                Command::Wait(stream, end) => self.run_until(stream, end),
                Command::Read(address, HostBytes(target)) => {
                    (*target).copy_from_slice(self.bytes("a download", address, target.len())?);
                }
                Command::Write(address, HostBytes(source)) => {
                    self.bytes("an upload", address, source.len())?.copy_from_slice(&*source);
                }
            }
        }
        Ok(())
    }

    fn bytes(&mut self, place: &str, address: u64, len: usize) -> Result<&mut [u8]> {
        self.simulator.bytes(address, len).map_err(|kind| fault(place, kind))
    }

    /// # Safety
    /// As for [`super::Device::launch`].
    unsafe fn launch(&mut self, launch: Launch) -> Result<()> {
        let Launch { kernel: (name, _), grid: Grid { blocks, threads, shared_bytes }, .. } = launch;
        let OnSimulator { cluster, entry, .. } = launch.on_simulator;
        let grid =
            ferrokern_simulator::Grid { blocks: blocks as u32, threads, shared_bytes, cluster };
        // SAFETY: the caller's contract.
        let kernel = || unsafe { entry(launch.params(), launch.first_block) };
        self.simulator.launch(grid, &kernel).map_err(|cause| match cause.kind {
            FaultKind::Interrupted => interrupt::interrupted(),
            FaultKind::OutOfMemory => Error::new(
                ErrorKind::OutOfMemory,
                format!("the simulator is out of memory in {name}: {}", cause.kind),
            ),
            _ => fault(name, cause),
        })
    }
}

impl Backend for Simulated {
    fn new_stream(&self) -> Result<Stream> {
        let streams = &mut self.idle()?.streams;
        self.defers.store(true, SeqCst);
        streams.resize_with(streams.len().max(1) + 1, Queue::default);
        Ok(streams.len() - 1)
    }

    fn destroy_stream(&self, stream: Stream) {
        if let Ok(mut machine) = self.idle() {
            let end = machine.end_of(stream);
            machine.run_until(stream, end);
        }
    }

    fn side_stream(&self) -> Result<Stream> {
        Ok(SIDE_STREAM)
    }

    fn allocate(&self, _: Stream, bytes: usize) -> Result<u64> {
        let message = || format!("the simulator cannot allocate {bytes} bytes");
        let address = self.idle()?.simulator.allocate(bytes);
        address.ok_or_else(|| Error::new(ErrorKind::OutOfMemory, message()))
    }

    fn free(&self, stream: Stream, address: u64) {
        lock(&self.freed).push((stream, address));
        if let Ok(mut machine) = self.machine.try_lock() {
            self.queue_frees(&mut machine);
        }
    }

    fn memory_in_use(&self) -> Result<u64> {
        self.synchronize_all_streams()?;
        Ok(self.idle()?.simulator.memory_in_use() as u64)
    }

    unsafe fn launch(&self, stream: Stream, launch: Launch) -> Result<()> {
        let Launch { kernel: (name, _), grid, on_simulator, .. } = launch;
        if grid.threads > on_simulator.most_threads || grid.shared_bytes > self.shared_bytes {
            return Err(fault(name, format_args!("{grid:?} exceeds the limits of a block")));
        }
        self.idle()?.queue(stream, Command::Launch(launch.record()))
    }

    unsafe fn queue_read(&self, stream: Stream, address: u64, target: *mut [u8]) -> Result<()> {
        self.idle()?.queue(stream, Command::Read(address, HostBytes(target)))
    }

    unsafe fn queue_write(&self, stream: Stream, address: u64, source: *const [u8]) -> Result<()> {
        self.idle()?.queue(stream, Command::Write(address, HostBytes(source.cast_mut())))
    }

    unsafe fn read(&self, stream: Stream, address: u64, bytes: &mut [u8]) -> Result<()> {
        let mut machine = self.idle()?;
        machine.finish(stream).and_then(|()| machine.run(Command::Read(address, HostBytes(bytes))))
    }

    unsafe fn write(&self, stream: Stream, address: u64, bytes: &[u8]) -> Result<()> {
        let (mut machine, source) = (self.idle()?, HostBytes(std::ptr::from_ref(bytes).cast_mut()));
        machine.finish(stream).and_then(|()| machine.run(Command::Write(address, source)))
    }

    /// The simulator's map simply holds the description.
    fn tensor_map(&self, tensor: &TensorLayout) -> Result<TensorMap> {
        let TensorLayout { address, element_bytes, extents, strides, box_extents, is_swizzled } =
            *tensor;
        let tensor = hopper::TensorLayout {
            address,
            element_bytes,
            extents,
            strides,
            box_extents,
            is_swizzled,
        };
        if !tensor.is_valid() {
            return Err(fault("a tensor map", format_args!("the driver would refuse {tensor:?}")));
        }
        Ok(TensorMap(tensor.to_words()))
    }

    fn synchronize(&self, stream: Stream) -> Result<()> {
        self.deferring()?.map_or(Ok(()), |mut machine| machine.finish(stream))
    }

    fn synchronize_all_streams(&self) -> Result<()> {
        let Some(mut machine) = self.deferring()? else { return Ok(()) };
        (0..machine.streams.len()).try_for_each(|stream| machine.finish(stream))
    }

    fn mark(&self, stream: Stream, _: bool) -> Result<Mark> {
        Ok(self
            .deferring()?
            .map_or(Mark::Passed, |machine| Mark::Simulated(stream, machine.end_of(stream))))
    }

    fn hold_back(&self, stream: Stream, mark: &Mark) -> Result<()> {
        let &Mark::Simulated(other, end) = mark else { return Ok(()) };
        self.idle()?.queue(stream, Command::Wait(other, end))
    }

    /// A caller that asks may ask until the answer is yes, so the work runs now.
    fn is_reached(&self, mark: &Mark) -> bool {
        let &Mark::Simulated(stream, end) = mark else { return true };
        self.idle().map(|mut machine| machine.run_until(stream, end)).is_ok()
    }

    fn wait(&self, mark: &Mark) -> Result<()> {
        let &Mark::Simulated(stream, end) = mark else { return Ok(()) };
        let mut machine = self.idle()?;
        machine.run_until(stream, end);
        machine.failure.take().map_or(Ok(()), Err)
    }
}

fn fault(place: &str, cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Device, format!("the simulator found a fault in {place}: {cause}"))
}
