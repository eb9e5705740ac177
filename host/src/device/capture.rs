//! Whether a call is being captured in a graph, and what it may then do.
//!
//! | capture | begun by | launches | known from |
//! |---|---|---|---|
//! | own | [`Graph::capture`](super::Graph::capture) | run, and are recorded too | the thread's [`Scope`] |
//! | foreign | another library, on a stream that it lends | are only recorded, by the driver | the driver |
//!
//! In both, memory is allocated at once and then [retained](super::retention), so a graph holds nothing but kernels.

use std::cell::RefCell;
use std::sync::Arc;

use super::backend::Stream;
use super::cuda_graph::CaptureStatus;
use super::launch::{Launch, Recorded};
use super::retention::GraphId;
use super::{DEFAULT_STREAM, Device};
use crate::error::require;
use crate::{Error, Result};

thread_local! {
    static SCOPE: RefCell<Option<Scope>> = const { RefCell::new(None) };
}

/// A stretch of one thread's calls that belong to a graph.
pub struct Scope {
    /// The stream that is captured. In a foreign capture it takes the work of all the device's streams.
    device: Device,
    graph: GraphId,
    /// Those of an own capture.
    pub launches: Vec<Recorded>,
    /// Whether it has used memory that cannot be retained.
    pub uses_borrowed: bool,
}

/// Where a call's work goes.
#[derive(Clone, Copy)]
pub struct Route {
    pub stream: Stream,
    pub graph: Option<GraphId>,
}

/// Ends the scope, even by a panic.
struct EndScope;

impl Drop for EndScope {
    fn drop(&mut self) {
        drop(SCOPE.take());
    }
}

/// Visits the thread's scope, if it has one. A thread that is ending has none.
fn with_scope<R>(visit: impl FnOnce(&mut Scope) -> Option<R>) -> Option<R> {
    SCOPE.try_with(|scope| scope.borrow_mut().as_mut().and_then(visit)).ok().flatten()
}

impl Scope {
    fn route_of(&self, device: &Device) -> Option<Route> {
        let takes =
            matches!(self.graph, GraphId::Foreign(_)) || device.stream == self.device.stream;
        (takes && Arc::ptr_eq(&self.device.state, &device.state))
            .then_some(Route { stream: self.device.stream, graph: Some(self.graph) })
    }
}

impl Device {
    /// Runs `work` as part of a `graph`.
    pub(super) fn in_scope<R>(
        &self,
        graph: GraphId,
        work: impl FnOnce() -> R,
    ) -> Result<(R, Scope)> {
        let refusal = || Error::invalid("capture", "this thread is capturing a graph already");
        with_scope(|_| Some(refusal())).map_or(Ok(()), Err)?;
        let _guard = EndScope;
        SCOPE.set(Some(Scope {
            device: self.clone(),
            graph,
            launches: Vec::new(),
            uses_borrowed: false,
        }));
        let outcome = work();
        Ok((outcome, SCOPE.take().ok_or_else(refusal)?))
    }

    /// Runs `work`. If another library is capturing this stream, all that it queues on the device goes here, and
    /// the buffers that it uses are retained for that graph.
    pub(crate) fn joining_capture<R>(&self, work: impl FnOnce() -> Result<R>) -> Result<R> {
        match self.scoped_route().map_or_else(|| self.foreign_graph(), |_| Ok(None))? {
            Some(graph) => self.in_scope(graph, work)?.0,
            None => work(),
        }
    }

    pub(super) fn route(&self) -> Result<Route> {
        let unscoped = || Ok(Route { stream: self.stream, graph: self.foreign_graph()? });
        self.scoped_route().map_or_else(unscoped, Ok)
    }

    /// The stream for a `launch`, which an own capture records.
    pub(super) fn route_launch(&self, launch: Launch) -> Result<Stream> {
        let route = |scope: &mut Scope| match (scope.route_of(self), scope.graph) {
            (Some(route), GraphId::Foreign(_)) => Some(Ok(route.stream)),
            (Some(route), GraphId::Own(_)) => {
                scope.launches.push(launch.record());
                Some(Ok(route.stream))
            }
            (None, GraphId::Foreign(_)) => None,
            (None, GraphId::Own(_)) => Some(Err(on_another_stream())),
        };
        with_scope(route).unwrap_or(Ok(self.stream))
    }

    /// Fails if the thread is capturing, and so would miss work on a stream that is not captured.
    pub(super) fn require_no_scope(&self) -> Result<()> {
        with_scope(|_| Some(on_another_stream())).map_or(Ok(()), Err)
    }

    /// Says that work is about to use the buffer around an `address`, which a graph must then keep.
    #[inline]
    pub(crate) fn note_use(&self, address: u64) {
        if self.state.retention.is_active() {
            self.note_use_in_scope(address);
        }
    }

    fn note_use_in_scope(&self, address: u64) {
        with_scope(|scope| {
            scope.route_of(self)?;
            scope.uses_borrowed |= !self.state.retention.note(scope.graph, address);
            Some(())
        });
    }

    /// Whether its work is going into a graph.
    pub(crate) fn is_captured(&self) -> bool {
        self.scoped_route().is_some() || self.is_captured_by_another()
    }

    pub(crate) fn is_captured_by_another(&self) -> bool {
        self.stream != DEFAULT_STREAM && !matches!(self.capture_status(), CaptureStatus::None)
    }

    /// Fails, and spoils no capture, unless the host may wait for this stream. `what` is the thing that would.
    pub(crate) fn require_no_capture(&self, what: &str) -> Result<()> {
        require!(self.scoped_route().is_none(), "capture", "{}", refusal(what));
        self.require_no_foreign_capture(what).and_then(|()| self.submit_deferred())
    }

    pub(super) fn require_no_foreign_capture(&self, what: &str) -> Result<()> {
        require!(
            matches!(self.capture_status(), CaptureStatus::None),
            "capture",
            "{}",
            refusal(what)
        );
        Ok(())
    }

    /// Waits for the stream, if it can. If it is captured, the graph is ordered after its earlier work anyway.
    pub(super) fn wait_unless_captured(&self) -> Result<()> {
        match self.capture_status() {
            CaptureStatus::None => self.backend().synchronize(self.stream),
            _ => Ok(()),
        }
    }

    pub(super) fn capture_status(&self) -> CaptureStatus {
        self.gpu().map_or(CaptureStatus::None, |gpu| gpu.capture_status(self.stream))
    }

    fn scoped_route(&self) -> Option<Route> {
        with_scope(|scope| scope.route_of(self))
    }

    /// The graph that another library is capturing this stream into, which is known to the retention from now on.
    fn foreign_graph(&self) -> Result<Option<GraphId>> {
        let Some(gpu) = self.gpu().filter(|_| self.stream != DEFAULT_STREAM) else {
            return Ok(None);
        };
        let CaptureStatus::Active(id, graph) = gpu.capture_status(self.stream) else {
            return Ok(None);
        };
        let id = GraphId::Foreign(id);
        self.state.retention.begin(id).map_or(Ok(()), |lease| gpu.attach(graph, lease))?;
        Ok(Some(id))
    }
}

fn refusal(what: &str) -> String {
    format!("{what} cannot be part of a graph: make it before the capture or after it")
}

fn on_another_stream() -> Error {
    Error::invalid("capture", "a graph takes the work of a single stream")
}
