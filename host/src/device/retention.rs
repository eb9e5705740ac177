//! Keeps the memory that graphs use, for as long as they can run.
//!
//! A capture notes an address in each buffer that it uses. Such a buffer is not freed when it is dropped, but once its last
//! graph has ended and its own stream has got past the drop. Scratch memory that a capture has dropped serves it again.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use super::backend::{Mark, Stream};
use super::capture::Route;
use super::cuda_graph::CaptureStatus;
use super::{DEFAULT_STREAM, Device, lock};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum GraphId {
    Own(u64),
    /// The driver's id of the capture.
    Foreign(u64),
}

#[derive(Default)]
pub struct Retention {
    /// Whether the ledger has any graph or buffer.
    is_active: AtomicBool,
    ledger: Mutex<Ledger>,
    /// Graphs that can no longer be launched, each with the end of its last run.
    ended: Arc<Mutex<Vec<(GraphId, Mark)>>>,
}

#[derive(Default)]
struct Ledger {
    graphs: BTreeMap<GraphId, Scratch>,
    uses: BTreeSet<(u64, GraphId)>,
    /// Buffers that only graphs use, by their addresses.
    dropped: BTreeMap<u64, (usize, LastUse)>,
    /// Those that no graph uses any more.
    leaving: Vec<(u64, LastUse)>,
    /// Memory that arrays borrow, and that so cannot be kept.
    borrowed: Vec<Range<u64>>,
}

/// What a capture has allocated.
#[derive(Default)]
struct Scratch {
    sizes: BTreeMap<u64, usize>,
    /// Those that it has dropped again, by stream and size.
    spare: BTreeSet<(Stream, usize, u64)>,
}

/// The last use of a buffer outside any graph.
enum LastUse {
    Before(Mark),
    /// It is on the default stream, which could not be marked yet.
    Unmarked,
}

/// A graph's hold on its memory, which ends when this is dropped. That makes no call to the driver.
pub struct Lease {
    graph: GraphId,
    /// The end of its last run, if that may be still to come.
    pub last_run: Mark,
    ended: Arc<Mutex<Vec<(GraphId, Mark)>>>,
}

impl Drop for Lease {
    fn drop(&mut self) {
        lock(&self.ended).push((self.graph, std::mem::replace(&mut self.last_run, Mark::Passed)));
    }
}

impl Ledger {
    fn users(&self, address: u64, bytes: usize) -> impl Iterator<Item = GraphId> {
        let first = |address| (address, GraphId::Own(0));
        self.uses.range(first(address)..first(address + bytes as u64)).map(|&(_, graph)| graph)
    }

    fn end(&mut self, graph: GraphId) {
        self.graphs.remove(&graph);
        self.uses.retain(|&(_, user)| user != graph);
        for (address, (bytes, last_use)) in std::mem::take(&mut self.dropped) {
            if self.users(address, bytes).next().is_some() {
                self.dropped.insert(address, (bytes, last_use));
            } else {
                self.leaving.push((address, last_use));
            }
        }
    }
}

impl Retention {
    pub fn is_active(&self) -> bool {
        self.is_active.load(SeqCst)
    }

    /// The lease of a graph, unless it has one.
    pub fn begin(&self, graph: GraphId) -> Option<Lease> {
        let mut ledger = lock(&self.ledger);
        (!ledger.graphs.contains_key(&graph)).then(|| {
            ledger.graphs.insert(graph, Scratch::default());
            self.is_active.store(true, SeqCst);
            Lease { graph, last_run: Mark::Passed, ended: Arc::clone(&self.ended) }
        })
    }

    /// Says that a graph uses the memory around an `address`. Tells whether that can be kept.
    pub fn note(&self, graph: GraphId, address: u64) -> bool {
        let mut ledger = lock(&self.ledger);
        ledger.uses.insert((address, graph));
        !ledger.borrowed.iter().any(|range| range.contains(&address))
    }

    /// Says that an `outer` graph uses all that an `inner` one does.
    pub fn note_all(&self, outer: GraphId, inner: GraphId) {
        let uses = &mut lock(&self.ledger).uses;
        let of_inner = uses.iter().filter(|of| of.1 == inner).map(|&(address, _)| (address, outer));
        uses.extend(of_inner.collect::<Vec<_>>());
    }

    /// Says that a graph has allocated scratch memory.
    pub fn note_scratch(&self, graph: GraphId, address: u64, bytes: usize) {
        let mut ledger = lock(&self.ledger);
        ledger.uses.insert((address, graph));
        ledger.graphs.entry(graph).or_default().sizes.insert(address, bytes);
    }

    /// Scratch memory that the graph has dropped, if some is large enough and not twice that.
    pub fn reuse(&self, graph: GraphId, stream: Stream, bytes: usize) -> Option<u64> {
        let Ledger { graphs, dropped, .. } = &mut *lock(&self.ledger);
        let spare = &mut graphs.get_mut(&graph)?.spare;
        let found =
            *spare.range((stream, bytes, 0)..(stream, bytes.saturating_mul(2), 0)).next()?;
        spare.remove(&found);
        dropped.remove(&found.2).map(|_| found.2)
    }

    #[cfg(feature = "cust")]
    pub fn set_borrowed(&self, memory: Range<u64>, is_borrowed: bool) {
        let borrowed = &mut lock(&self.ledger).borrowed;
        match borrowed.iter().position(|known| *known == memory) {
            Some(place) if !is_borrowed => drop(borrowed.swap_remove(place)),
            _ => borrowed.extend(is_borrowed.then_some(memory)),
        }
    }

    /// All buffers that it holds, for a device that is being closed.
    pub fn take_all(&mut self) -> Vec<u64> {
        lock(&self.ended).clear();
        let Ledger { dropped, leaving, .. } = std::mem::take(&mut *lock(&self.ledger));
        dropped.into_keys().chain(leaving.into_iter().map(|(address, _)| address)).collect()
    }
}

impl Device {
    /// Takes over a buffer that is dropped, if it cannot be freed now, and tells whether it has.
    pub(super) fn retains(&self, route: Route, address: u64, bytes: usize) -> bool {
        let retention = &self.state.retention;
        let is_unusable =
            route.stream == DEFAULT_STREAM && !matches!(self.capture_status(), CaptureStatus::None);
        if !is_unusable && !retention.is_active() {
            return false;
        }
        let mut ledger = lock(&retention.ledger);
        // A captured stream can free nothing.
        let foreign = route.graph.filter(|graph| matches!(graph, GraphId::Foreign(_)));
        ledger.uses.extend(foreign.map(|graph| (address, graph)));
        if ledger.users(address, bytes).next().is_none() {
            ledger.leaving.extend(is_unusable.then_some((address, LastUse::Unmarked)));
            retention.is_active.fetch_or(is_unusable, SeqCst);
            return is_unusable;
        }
        let is_its_alone = ledger.users(address, bytes).all(|user| Some(user) == route.graph);
        if let Some(graph) = route.graph.filter(|_| is_its_alone)
            && let Some(Scratch { sizes, spare }) = ledger.graphs.get_mut(&graph)
        {
            spare.extend(sizes.get(&address).map(|&size| (route.stream, size, address)));
        }
        // In a capture, the end of the graph comes later.
        let last_use = match route.graph {
            _ if is_unusable => LastUse::Unmarked,
            Some(_) if is_its_alone => LastUse::Before(Mark::Passed),
            _ => LastUse::Before(self.mark(false).unwrap_or(Mark::Passed)),
        };
        ledger.dropped.insert(address, (bytes, last_use));
        true
    }

    /// Frees what no graph and no stream needs any more.
    pub(super) fn release_retained(&self) {
        let (retention, backend) = (&self.state.retention, self.backend());
        if !retention.is_active() {
            return;
        }
        let Ok(side) = backend.side_stream() else { return };
        let (mut ledger, ended) =
            (lock(&retention.ledger), std::mem::take(&mut *lock(&retention.ended)));
        for (graph, last_run) in ended {
            if backend.is_reached(&last_run) {
                backend.recycle(last_run);
                ledger.end(graph);
            } else {
                lock(&retention.ended).push((graph, last_run));
            }
        }
        for (address, last_use) in std::mem::take(&mut ledger.leaving) {
            match last_use {
                LastUse::Before(mark) if backend.is_reached(&mark) => {
                    backend.recycle(mark);
                    backend.free(side, address);
                }
                LastUse::Unmarked => {
                    let mark = Self { stream: DEFAULT_STREAM, ..self.clone() }.mark(false);
                    ledger.leaving.push((address, mark.map_or(LastUse::Unmarked, LastUse::Before)));
                }
                pending => ledger.leaving.push((address, pending)),
            }
        }
        retention.is_active.store(!ledger.graphs.is_empty() || !ledger.leaving.is_empty(), SeqCst);
    }
}
