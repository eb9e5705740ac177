//! Runs one block: a coroutine per thread, resumed in random order from barrier to barrier.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, Location, catch_unwind};
use std::ptr;

use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, CoroutineResult, Yielder};
use rand::{RngExt, seq::SliceRandom};

use crate::shared::SharedMemory;
use crate::{Fault, FaultKind, Grid, Simulator, WARP_SIZE};

const STACK_BYTES: usize = 256 << 10;

/// Where a thread hands control back.
#[derive(Clone, Copy, PartialEq)]
pub enum Stop {
    BlockBarrier(&'static Location<'static>),
    WarpBarrier(&'static Location<'static>),
    /// A shuffle or a matrix instruction: it joins the lanes but orders no memory.
    Exchange(&'static Location<'static>),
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
}

/// All that a running thread can reach.
pub struct Block<'a> {
    pub card: &'a mut Simulator,
    pub grid: Grid,
    pub index: u32,
    pub shared: SharedMemory,
    pub threads: Vec<ThreadState>,
    pub running: usize,
    /// Two, used in turn: a lane may post its next value while others still read the last.
    pub mailboxes: [Mailbox; 2],
    pub open_mailbox: usize,
    pub fault: Option<FaultKind>,
    kernel: &'a dyn Fn(),
}

type Thread = Coroutine<(), Stop, Stop, DefaultStack>;

thread_local! {
    static RUNNING: Cell<*mut ()> = const { Cell::new(ptr::null_mut()) };
    static SPARE_STACKS: RefCell<Vec<DefaultStack>> = const { RefCell::new(Vec::new()) };
}

/// Lends the running block to `action`, which must neither suspend nor call this again.
#[inline]
pub fn with_block<R>(action: impl FnOnce(&mut Block) -> R) -> R {
    let block = RUNNING.get().cast::<Block>();
    assert!(!block.is_null(), "a GPU instruction was called outside a simulated kernel");
    // SAFETY: `run` keeps the block alive while the pointer is set and reaches it only through
    // here. One coroutine runs at a time and no action spans a switch, so the borrow is unique.
    action(unsafe { &mut *block })
}

/// Hands control to the scheduler until the other threads have caught up.
#[inline]
pub fn suspend(stop: Stop) {
    let yielder = with_block(|block| block.threads[block.running].yielder);
    // SAFETY: the running thread stored the address of its yielder, which outlives its kernel.
    unsafe { &*yielder }.suspend(stop);
}

pub fn run(card: &mut Simulator, grid: Grid, index: u32, kernel: &dyn Fn()) -> Result<(), Fault> {
    let idle =
        || ThreadState { yielder: ptr::null(), copies: VecDeque::new(), committed_groups: 0 };
    let mut block = Block {
        card,
        grid,
        index,
        shared: SharedMemory::new(grid.shared_bytes as usize),
        threads: (0..grid.threads).map(|_| idle()).collect(),
        running: 0,
        mailboxes: [Mailbox([0; _]); 2],
        open_mailbox: 0,
        fault: None,
        kernel,
    };
    let mut threads: Vec<Thread> = (0..grid.threads).map(|_| spawn()).collect();
    RUNNING.set((&raw mut block).cast());
    let outcome = catch_unwind(AssertUnwindSafe(|| schedule(&mut threads)));
    // Threads that a fault cut short unwind as they drop; the others leave their stacks for reuse.
    let finished = threads.into_iter().filter(Thread::done).map(Thread::into_stack);
    SPARE_STACKS.with_borrow_mut(|stacks| stacks.extend(finished));
    RUNNING.set(ptr::null_mut());
    outcome.unwrap_or(Err(FaultKind::Panic)).map_err(|kind| Fault {
        block: index,
        thread: block.running as u32,
        kind,
    })
}

fn spawn() -> Thread {
    let stack = SPARE_STACKS.with_borrow_mut(Vec::pop).unwrap_or_else(|| {
        DefaultStack::new(STACK_BYTES).expect("the host has no memory left for a thread's stack")
    });
    Coroutine::with_stack(stack, |yielder, ()| {
        let kernel = with_block(|block| {
            block.threads[block.running].yielder = yielder;
            // SAFETY: the kernel outlives `run`, and so every thread of the block.
            unsafe { std::mem::transmute::<&dyn Fn(), &'static dyn Fn()>(block.kernel) }
        });
        kernel();
        Stop::Exit
    })
}

fn schedule(threads: &mut [Thread]) -> Result<(), FaultKind> {
    let mut warps: Vec<usize> = (0..threads.len() / WARP_SIZE).collect();
    loop {
        with_block(|block| warps.shuffle(&mut block.card.order));
        let stop = common_stop(warps.iter().map(|&warp| run_warp(threads, warp)))?;
        if stop == Stop::Exit {
            return Ok(());
        }
        with_block(|block| block.shared.pass_block_barrier());
    }
}

/// Runs a warp to its next block barrier or to its end.
fn run_warp(threads: &mut [Thread], warp: usize) -> Result<Stop, FaultKind> {
    loop {
        // An odd step from any start visits every lane, and costs less than a shuffle.
        let draw = with_block(|block| block.card.order.random::<u16>()) as usize;
        let lanes = (0..WARP_SIZE).map(|turn| (draw + turn * ((draw >> 8) | 1)) % WARP_SIZE);
        match common_stop(lanes.map(|lane| resume(threads, warp * WARP_SIZE + lane)))? {
            Stop::WarpBarrier(_) => with_block(|block| block.shared.pass_warp_barrier(warp)),
            Stop::Exchange(_) => with_block(|block| block.open_mailbox ^= 1),
            stop => return Ok(stop),
        }
    }
}

fn resume(threads: &mut [Thread], thread: usize) -> Result<Stop, FaultKind> {
    with_block(|block| block.running = thread);
    let (CoroutineResult::Yield(stop) | CoroutineResult::Return(stop)) = threads[thread].resume(());
    with_block(|block| block.fault.take()).map_or(Ok(stop), Err)
}

/// The one place where all of `stops` ended up.
fn common_stop(stops: impl Iterator<Item = Result<Stop, FaultKind>>) -> Result<Stop, FaultKind> {
    let mut common = None;
    for stop in stops {
        let stop = stop?;
        let first = *common.get_or_insert(stop);
        if !same_place(first, stop) {
            let place = place(first).or(place(stop)).map(Location::to_string).unwrap_or_default();
            return Err(FaultKind::Divergence { place });
        }
    }
    Ok(common.unwrap_or(Stop::Exit))
}

/// Compares addresses first: comparing file names at every instruction would be slow.
fn same_place(a: Stop, b: Stop) -> bool {
    place(a).zip(place(b)).is_some_and(|(a, b)| ptr::eq(a, b)) || a == b
}

fn place(stop: Stop) -> Option<&'static Location<'static>> {
    match stop {
        Stop::BlockBarrier(place) | Stop::WarpBarrier(place) | Stop::Exchange(place) => Some(place),
        Stop::Fault | Stop::Exit => None,
    }
}
