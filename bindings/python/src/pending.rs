//! Keeps arrays alive until the work that uses them is over.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use ferrokern::Event;
use ferrokern::dynamic::raw;
use pyo3::prelude::*;

use crate::error::raise;
use crate::gate::detached;

/// A caller that runs ahead of the GPU waits once this much is held, or a loop over temporaries would
/// fill the card.
const MOST_BYTES: usize = 1 << 30;

/// It never waits for the last few calls, so the GPU always has work.
const LEAST_CALLS: usize = 3;

/// A marker for each call would cost a good part of one, so small calls that follow each other on a
/// stream share one, up to these limits.
const MOST_JOINED_OWNERS: usize = 128;
const MOST_JOINED_BYTES: usize = 16 << 20;

thread_local! {
    static HOLDS: Cell<bool> = const { Cell::new(true) };
}

/// One call, or a few small ones.
struct Held {
    device: ferrokern::Device,
    /// Only then can its marker be left for later, and its handle not come to name another stream.
    stream_lasts: bool,
    marker: Option<Arc<Event>>,
    bytes: usize,
    owners: Vec<Py<PyAny>>,
}

impl Held {
    fn marker(&mut self) -> ferrokern::Result<Arc<Event>> {
        let marker =
            self.marker.take().map_or_else(|| self.device.record_event().map(Arc::new), Ok)?;
        Ok(self.marker.insert(marker).clone())
    }
}

struct Pending {
    calls: VecDeque<Held>,
    bytes: usize,
}

/// Dropping an owner can run any Python code, so that never happens under this lock.
fn pending() -> MutexGuard<'static, Pending> {
    static PENDING: Mutex<Pending> = Mutex::new(Pending { calls: VecDeque::new(), bytes: 0 });
    PENDING.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Takes `owners`, whose arrays have `bytes`, until what is queued on the device's stream is over.
pub fn hold(
    py: Python<'_>,
    (device, stream_lasts): (&ferrokern::Device, bool),
    owners: &mut Vec<Py<PyAny>>,
    bytes: usize,
) -> PyResult<()> {
    if !HOLDS.get() {
        return Ok(());
    }
    let may_wait = stream_lasts && bytes <= MOST_JOINED_BYTES;
    let marker =
        (!may_wait).then(|| device.record_event().map(Arc::new)).transpose().map_err(raise)?;
    {
        let mut pending = pending();
        pending.bytes += bytes;
        if let Some(last) = pending.calls.back_mut() {
            if last.stream_lasts
                && raw::share_stream(&last.device, device)
                && last.owners.len() + owners.len() <= MOST_JOINED_OWNERS
                && last.bytes + bytes <= MOST_JOINED_BYTES
            {
                (last.marker, last.bytes) = (marker, last.bytes + bytes);
                last.owners.append(owners);
                return Ok(());
            }
            // If this fails, it is tried again where that can be reported.
            _ = last.marker();
        }
        let (device, owners) = (device.clone(), std::mem::take(owners));
        pending.calls.push_back(Held { device, stream_lasts, marker, bytes, owners });
    }
    release_finished();
    release_while(py, |pending| pending.bytes > MOST_BYTES && pending.calls.len() > LEAST_CALLS)
}

/// Sets whether this thread's calls hold their arrays. An operator of PyTorch's must not, since a compiled graph
/// accounts for every tensor. Its callers keep to PyTorch's own rules for streams.
#[pyfunction]
pub fn set_holding(holds: bool) {
    HOLDS.set(holds);
}

/// Lets go of the arrays whose work is over.
#[pyfunction]
pub fn release_finished() {
    while let Some(finished) = take_finished() {
        drop(finished);
    }
}

/// Waits for all work, and lets go of its arrays.
#[pyfunction]
pub fn release_all(py: Python<'_>) -> PyResult<()> {
    release_while(py, |_| true)
}

fn take_finished() -> Option<Held> {
    let mut pending = pending();
    let is_over = |held: &mut Held| held.marker().is_ok_and(|marker| marker.is_reached());
    let finished = pending.calls.pop_front_if(is_over)?;
    pending.bytes -= finished.bytes;
    Some(finished)
}

fn release_while(py: Python<'_>, must_wait: impl Fn(&Pending) -> bool) -> PyResult<()> {
    let oldest = || {
        Some(pending()).filter(|pending| must_wait(pending))?.calls.front_mut().map(Held::marker)
    };
    while let Some(marker) = oldest() {
        let outcome = detached(py, || marker?.wait());
        release_finished();
        outcome?;
    }
    Ok(())
}
