//! The blocks that run at one time: all that their threads can reach.

use std::cell::Cell;
use std::collections::{HashMap, VecDeque};
use std::ops::Range;
use std::panic::{AssertUnwindSafe, Location, catch_unwind};
use std::ptr;

use corosensei::Yielder;

use crate::WARP_SIZE;
use crate::card::Simulator;
use crate::fault::FaultKind;
use crate::shared::SharedMemory;

/// The shape of a launch.
#[derive(Clone, Copy, Debug)]
pub struct Grid {
    /// Blocks in the launch.
    pub blocks: u32,
    /// Threads in each block: a multiple of [`WARP_SIZE`], up to 1024.
    pub threads: u32,
    /// Shared memory for each block.
    pub shared_bytes: u32,
    /// Blocks that run together and can reach each other: up to 16, which must divide the launch.
    pub cluster: u32,
}

/// Where a thread hands control back.
#[derive(Clone, Copy, PartialEq)]
pub enum Stop {
    BlockBarrier(&'static Location<'static>),
    ClusterBarrier(&'static Location<'static>),
    /// The warp lets others run, perhaps because it waits for an `mbarrier`.
    Yield(&'static Location<'static>),
    WarpBarrier(&'static Location<'static>),
    /// A shuffle or a matrix instruction: it joins the lanes but orders no memory.
    Exchange(&'static Location<'static>),
    /// The thread alone stops for a moment, so that the launch can be interrupted.
    Pause,
    Fault,
    Exit,
}

/// Room for what the lanes of a warp hand each other in one instruction.
#[derive(Clone, Copy)]
#[repr(align(16))]
pub struct Mailbox(pub [u8; 32 * WARP_SIZE]);

/// An asynchronous copy of `valid` bytes, followed by zeros up to `len`.
pub struct PendingCopy {
    pub group: u64,
    pub target: u32,
    pub source: u64,
    pub valid: usize,
    pub len: usize,
}

impl PendingCopy {
    /// Fills `target` with what it brings.
    pub fn bring(&self, card: &mut Simulator, target: &mut [u8]) -> Result<(), FaultKind> {
        target.fill(0);
        if self.valid > 0 {
            target[..self.valid].copy_from_slice(card.bytes(self.source, self.valid)?);
        }
        Ok(())
    }
}

/// An `mbarrier`.
#[derive(Default)]
pub struct Barrier {
    pub count: u32,
    pub arrivals: u32,
    pub expected_bytes: usize,
    /// Where each copy that reports here goes, and what it brings.
    pub copies: Vec<(u32, Vec<u8>)>,
    /// The copies of threads that have arrived once those are done.
    pub thread_copies: Vec<PendingCopy>,
    /// For each copy from shared memory, its block and its source, and its place among the `copies`.
    pub sources: Vec<(usize, u32, usize)>,
    pub phase: u32,
}

/// A copy to global memory that has not been waited for.
pub struct BulkStore {
    pub source: u32,
    pub len: usize,
    /// Where each piece goes, and its bytes among those.
    pub pieces: Vec<(u64, Range<usize>)>,
}

pub struct ThreadState {
    pub yielder: *const Yielder<(), Stop>,
    pub copies: VecDeque<PendingCopy>,
    pub committed_groups: u64,
    pub stores: VecDeque<BulkStore>,
    /// What each unfinished group of `wgmma` instructions reads. The last is not yet committed.
    pub products: VecDeque<Vec<Range<u32>>>,
}

/// All that a running thread can reach.
pub struct Cluster<'a> {
    pub card: &'a mut Simulator,
    pub grid: Grid,
    pub first_block: u32,
    pub shared: Vec<SharedMemory>,
    /// By the rank of their block and their offset.
    pub barriers: HashMap<(usize, u32), Barrier>,
    /// Whether a thread has got past a wait since the scheduler last looked.
    pub has_progressed: bool,
    /// Those of all its blocks, one block after the other.
    pub threads: Vec<ThreadState>,
    pub running: usize,
    /// The rank of the running thread's block, and its index there.
    pub place: (usize, usize),
    /// Two, used in turn: a lane may post its next value while others still read the last.
    pub mailboxes: [Mailbox; 2],
    pub open_mailbox: usize,
    pub fault: Option<FaultKind>,
    pub kernel: &'a dyn Fn(),
}

thread_local! {
    static RUNNING: Cell<*mut ()> = const { Cell::new(ptr::null_mut()) };
}

/// Lends the running cluster to `action`, which must neither suspend nor call this again.
#[inline]
pub fn with_cluster<R>(action: impl FnOnce(&mut Cluster) -> R) -> R {
    let cluster = RUNNING.get().cast::<Cluster>();
    assert!(!cluster.is_null(), "a GPU instruction was called outside a simulated kernel");
    // SAFETY: `running` borrows the cluster while the pointer is set, so it is reached only through
    // here. One coroutine runs at a time and no action spans a switch, so the borrow is unique.
    action(unsafe { &mut *cluster })
}

/// Hands control to the scheduler until the other threads have caught up.
#[inline]
pub fn suspend(stop: Stop) {
    let yielder = with_cluster(|cluster| cluster.threads[cluster.running].yielder);
    // SAFETY: the running thread stored the address of its yielder, which outlives its kernel.
    unsafe { &*yielder }.suspend(stop);
}

impl<'a> Cluster<'a> {
    pub fn new(
        card: &'a mut Simulator,
        grid: Grid,
        first_block: u32,
        kernel: &'a dyn Fn(),
    ) -> Self {
        let idle = || ThreadState {
            yielder: ptr::null(),
            copies: VecDeque::new(),
            committed_groups: 0,
            stores: VecDeque::new(),
            products: VecDeque::new(),
        };
        Self {
            card,
            grid,
            first_block,
            shared: (0..grid.cluster)
                .map(|_| SharedMemory::new(grid.shared_bytes as usize))
                .collect(),
            barriers: HashMap::new(),
            has_progressed: false,
            place: (0, 0),
            threads: (0..grid.cluster * grid.threads).map(|_| idle()).collect(),
            running: 0,
            mailboxes: [Mailbox([0; _]); 2],
            open_mailbox: 0,
            fault: None,
            kernel,
        }
    }

    /// Lets `threads` reach it through [`with_cluster`], and catches their panic.
    pub fn running<R>(&mut self, threads: impl FnOnce() -> R) -> std::thread::Result<R> {
        RUNNING.set(ptr::from_mut(self).cast());
        let outcome = catch_unwind(AssertUnwindSafe(threads));
        RUNNING.set(ptr::null_mut());
        outcome
    }
}
