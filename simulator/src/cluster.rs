//! The blocks that run at one time, with a coroutine for each of their threads.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, VecDeque};
use std::ops::Range;
use std::panic::{AssertUnwindSafe, Location, catch_unwind};
use std::ptr;

use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, Yielder};

use crate::hopper::{Barrier, TensorStore};
use crate::schedule::schedule;
use crate::shared::SharedMemory;
use crate::{Fault, FaultKind, Grid, Simulator, WARP_SIZE};

const STACK_BYTES: usize = 256 << 10;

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

pub struct ThreadState {
    yielder: *const Yielder<(), Stop>,
    pub copies: VecDeque<PendingCopy>,
    pub committed_groups: u64,
    pub stores: VecDeque<TensorStore>,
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
    kernel: &'a dyn Fn(),
}

pub type Thread = Coroutine<(), Stop, Stop, DefaultStack>;

thread_local! {
    static RUNNING: Cell<*mut ()> = const { Cell::new(ptr::null_mut()) };
    static SPARE_STACKS: RefCell<Vec<DefaultStack>> = const { RefCell::new(Vec::new()) };
}

/// Lends the running cluster to `action`, which must neither suspend nor call this again.
#[inline]
pub fn with_cluster<R>(action: impl FnOnce(&mut Cluster) -> R) -> R {
    let cluster = RUNNING.get().cast::<Cluster>();
    assert!(!cluster.is_null(), "a GPU instruction was called outside a simulated kernel");
    // SAFETY: `run` keeps the cluster alive while the pointer is set and reaches it only through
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

pub fn run(
    card: &mut Simulator,
    grid: Grid,
    first_block: u32,
    kernel: &dyn Fn(),
) -> Result<(), Fault> {
    let idle = || ThreadState {
        yielder: ptr::null(),
        copies: VecDeque::new(),
        committed_groups: 0,
        stores: VecDeque::new(),
        products: VecDeque::new(),
    };
    let mut cluster = Cluster {
        card,
        grid,
        first_block,
        shared: (0..grid.cluster).map(|_| SharedMemory::new(grid.shared_bytes as usize)).collect(),
        barriers: HashMap::new(),
        has_progressed: false,
        place: (0, 0),
        threads: (0..grid.cluster * grid.threads).map(|_| idle()).collect(),
        running: 0,
        mailboxes: [Mailbox([0; _]); 2],
        open_mailbox: 0,
        fault: None,
        kernel,
    };
    let threads: Option<Vec<Thread>> = (0..grid.cluster * grid.threads).map(|_| spawn()).collect();
    let mut threads =
        threads.ok_or(Fault { block: first_block, thread: 0, kind: FaultKind::OutOfMemory })?;
    RUNNING.set((&raw mut cluster).cast());
    let outcome = catch_unwind(AssertUnwindSafe(|| schedule(&mut threads)));
    RUNNING.set(ptr::null_mut());
    // Threads that a fault cut short unwind as they drop; the others leave their stacks for reuse.
    let finished = threads.into_iter().filter(Thread::done).map(Thread::into_stack);
    SPARE_STACKS.with_borrow_mut(|stacks| stacks.extend(finished));
    outcome.unwrap_or(Err(FaultKind::Panic)).map_err(|kind| Fault {
        block: first_block + cluster.place.0 as u32,
        thread: cluster.place.1 as u32,
        kind,
    })
}

fn spawn() -> Option<Thread> {
    let stack =
        SPARE_STACKS.with_borrow_mut(Vec::pop).or_else(|| DefaultStack::new(STACK_BYTES).ok())?;
    Some(Coroutine::with_stack(stack, |yielder, ()| {
        let kernel = with_cluster(|cluster| {
            cluster.threads[cluster.running].yielder = yielder;
            // SAFETY: the kernel outlives `run`, and so every thread of the cluster.
            unsafe { std::mem::transmute::<&dyn Fn(), &'static dyn Fn()>(cluster.kernel) }
        });
        kernel();
        Stop::Exit
    }))
}
