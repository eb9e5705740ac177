//! The driver's graphs: those that other libraries capture, and Ferrokern's own.

use std::ffi::c_void;
use std::ptr::null_mut;

use super::backend::{Backend, Stream};
use super::driver::{self, BesideCaptures};
use super::gpu::Gpu;
use super::launch::Recorded;
use super::status::Status;
use crate::Result;

/// Whether another library is capturing a stream.
#[derive(Clone, Copy)]
pub enum CaptureStatus {
    None,
    /// It is, with this id, into this graph.
    Active(u64, driver::CUgraph),
    /// Its capture has failed, or it is the default stream while a blocking one captures. Nothing can be queued on it.
    Unusable,
}

/// A graph that is ready to be launched. Its context must be current when it is dropped.
pub struct Executable(driver::CUgraphExec);

// SAFETY: one thread at a time may use a graph, and a launch takes `&mut`.
unsafe impl Send for Executable {}
// SAFETY: as above.
unsafe impl Sync for Executable {}

impl Gpu {
    /// A failure is left for the stream's next call to report.
    pub(super) fn capture_status(&self, stream: Stream) -> CaptureStatus {
        let (_bound, mut id, mut graph) = (self.bind(), 0, null_mut());
        let mut status = driver::CU_STREAM_CAPTURE_STATUS_NONE;
        // SAFETY: the stream is live, and each pointer is null or to a live value.
        let outcome = unsafe {
            driver::cuStreamGetCaptureInfo_v2(
                stream as _,
                &mut status,
                &mut id,
                &mut graph,
                null_mut(),
                null_mut(),
            )
        };
        match (outcome, status) {
            (Status::STREAM_CAPTURE_IMPLICIT, _) => CaptureStatus::Unusable,
            (Status::SUCCESS, driver::CU_STREAM_CAPTURE_STATUS_ACTIVE) => {
                CaptureStatus::Active(id, graph)
            }
            (Status::SUCCESS, 1..) => CaptureStatus::Unusable,
            _ => CaptureStatus::None,
        }
    }

    /// Has a `value` dropped, on a thread of the driver's, once a `graph` that is being captured and all that is made of
    /// it are gone and have run. Its `Drop` must not call the driver.
    pub(super) fn attach<T: Send + 'static>(&self, graph: driver::CUgraph, value: T) -> Result<()> {
        /// # Safety
        /// Only the driver may call it, once.
        unsafe extern "C" fn destroy<T>(value: *mut c_void) {
            // SAFETY: it was boxed below.
            drop(unsafe { Box::<T>::from_raw(value.cast()) });
        }
        let (_bound, _relaxed, mut object) = (self.bind()?, BesideCaptures::new(), null_mut());
        let (value, flags) =
            (Box::into_raw(Box::new(value)), driver::CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
        // SAFETY: the destructor suits the value, and the one reference goes to a live graph.
        unsafe {
            driver::cuUserObjectCreate(&mut object, value.cast(), destroy::<T>, 1, flags)
                .doing("tie memory to a graph")?;
            driver::cuGraphRetainUserObject(graph, object, 1, driver::CU_GRAPH_USER_OBJECT_MOVE)
                .doing("tie memory to a graph")
        }
    }

    /// A graph of these launches, one after another. It is captured on a stream that no other thread knows.
    pub(super) fn instantiate(&self, launches: &[Recorded]) -> Result<Executable> {
        let (_bound, _relaxed, stream) = (self.bind()?, BesideCaptures::new(), self.new_stream()?);
        let (mut graph, mut executable) = (null_mut(), null_mut());
        // SAFETY: the stream is live, and nothing that it captures runs here.
        let outcome = unsafe {
            let mode = driver::CU_STREAM_CAPTURE_MODE_RELAXED;
            let queued = (driver::cuStreamBeginCapture_v2(stream as _, mode)
                .doing("begin a graph"))
            .and_then(|()| launches.iter().try_for_each(|one| self.launch(stream, one.launch())));
            queued
                .and(driver::cuStreamEndCapture(stream as _, &mut graph).doing("end a graph"))
                .and_then(|()| {
                    driver::cuGraphInstantiateWithFlags(&mut executable, graph, 0)
                        .doing("instantiate a graph")
                })
        };
        if !graph.is_null() {
            // SAFETY: it is this function's own, and the executable graph does not need it.
            unsafe { driver::cuGraphDestroy(graph) };
        }
        self.destroy_stream(stream);
        outcome.map(|()| Executable(executable))
    }

    /// # Safety
    /// The memory that its launches use must be live.
    pub(super) unsafe fn launch_graph(&self, stream: Stream, graph: &mut Executable) -> Result<()> {
        let (_bound, _relaxed) = (self.bind()?, BesideCaptures::new());
        // SAFETY: the caller's contract.
        unsafe { driver::cuGraphLaunch(graph.0, stream as _) }.doing("launch a graph")
    }
}

impl Drop for Executable {
    fn drop(&mut self) {
        let _relaxed = BesideCaptures::new();
        // SAFETY: the handle is this value's own, and the driver lets its launches end.
        unsafe { driver::cuGraphExecDestroy(self.0) };
    }
}
