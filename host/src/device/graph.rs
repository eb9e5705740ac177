//! A sequence of calls that is captured once and launched many times.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::Device;
use super::cuda_graph::Executable;
use super::launch::Recorded;
use super::retention::{GraphId, Lease};
use crate::Result;
use crate::error::require;

const OPERATION: &str = "capture";

/// The kernels of some calls, as a CUDA graph. Launching it takes the host about as long as one call does.
///
/// Each launch works on the same arrays, with the values that they hold by then. The graph keeps their memory alive, and
/// that of its scratch, so they may be dropped at any time.
///
/// ```
/// # let device = ferrokern::Device::simulator();
/// let mut x = device.upload(&[1.0, 2.0], [2])?;
/// let (mut graph, y) = ferrokern::Graph::capture(&device, || x.mul(&x)?.add(1.0))?;
/// assert_eq!(y.to_vec()?, [2.0, 5.0]);
///
/// x.upload_from(&[3.0, 4.0])?;
/// graph.launch()?;
/// assert_eq!(y.to_vec()?, [10.0, 17.0]);
/// # Ok::<(), ferrokern::Error>(())
/// ```
pub struct Graph {
    id: GraphId,
    launches: Vec<Recorded>,
    /// The simulator has none.
    executable: Option<Executable>,
    /// It is only taken by `drop`.
    lease: Option<Lease>,
    device: Device,
}

impl Graph {
    /// Runs `work` once, and captures what this thread queues on the device meanwhile. Returns what the work returned.
    ///
    /// A call that waits for the device, or that uses another stream, fails without harm to the capture. Values that are
    /// uploaded, and all scalars, become constants of the graph. Buffers that are borrowed from cust are refused.
    pub fn capture<R>(device: &Device, work: impl FnOnce() -> Result<R>) -> Result<(Self, R)> {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        device.require_no_capture("another capture")?;
        let id = GraphId::Own(COUNT.fetch_add(1, Relaxed));
        let lease = device.state.retention.begin(id);
        let mut graph =
            Self { id, launches: Vec::new(), executable: None, lease, device: device.clone() };
        let (outcome, scope) = device.in_scope(id, work)?;
        let result = outcome?;
        require!(!scope.uses_borrowed, OPERATION, "a graph cannot keep a borrowed buffer alive");
        graph.launches = scope.launches;
        graph.executable = device.gpu().map(|gpu| gpu.instantiate(&graph.launches)).transpose()?;
        Ok((graph, result))
    }

    /// Queues the work again, on the stream that it was captured from. In another capture it becomes part of that.
    pub fn launch(&mut self) -> Result<()> {
        let (device, route) = (&self.device, self.device.route()?);
        if let (Some(gpu), Some(executable), None) =
            (device.gpu(), &mut self.executable, route.graph)
        {
            device.require_no_scope()?;
            // SAFETY: the lease keeps its memory.
            return unsafe { gpu.launch_graph(route.stream, executable) };
        }
        route.graph.inspect(|&outer| device.state.retention.note_all(outer, self.id));
        // SAFETY: each kept the contract when it was captured, and the leases keep its memory.
        self.launches.iter().try_for_each(|recorded| unsafe { device.submit(recorded.launch()) })
    }

    /// How many kernels it launches.
    pub fn kernels(&self) -> usize {
        self.launches.len()
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        let _bound = self.device.gpu().map(|gpu| gpu.bind());
        self.executable = None;
        match (self.lease.take(), self.device.mark(false)) {
            (Some(mut lease), Ok(mark)) => lease.last_run = mark,
            // Without the end of its last run, its memory can only go with the device.
            (lease, _) => std::mem::forget(lease),
        }
        self.device.release_retained();
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Graph of {} kernels on {:?}", self.kernels(), self.device)
    }
}
