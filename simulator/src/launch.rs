//! Runs a launch, one cluster after another, with a coroutine for each thread.

use std::cell::RefCell;

use corosensei::Coroutine;
use corosensei::stack::DefaultStack;
use rand::seq::SliceRandom;

use crate::WARP_SIZE;
use crate::card::Simulator;
use crate::cluster::{Cluster, Grid, Stop, with_cluster};
use crate::fault::{Fault, FaultKind};
use crate::schedule::{Thread, schedule};

const STACK_BYTES: usize = 256 << 10;

thread_local! {
    static SPARE_STACKS: RefCell<Vec<DefaultStack>> = const { RefCell::new(Vec::new()) };
}

impl Simulator {
    /// Runs `kernel` once for every thread of `grid`, and stops at the first fault.
    pub fn launch(&mut self, grid: Grid, kernel: &dyn Fn()) -> Result<(), Fault> {
        if !(1..=1024).contains(&grid.threads) || !grid.threads.is_multiple_of(WARP_SIZE as u32) {
            let kind = FaultKind::BlockSize { threads: grid.threads };
            return Err(Fault { block: 0, thread: 0, kind });
        }
        if !(1..=16).contains(&grid.cluster) || !grid.blocks.is_multiple_of(grid.cluster) {
            let kind = FaultKind::ClusterSize { cluster: grid.cluster, blocks: grid.blocks };
            return Err(Fault { block: 0, thread: 0, kind });
        }
        let mut blocks: Vec<u32> = (0..grid.blocks).step_by(grid.cluster as usize).collect();
        blocks.shuffle(&mut self.order);
        blocks.into_iter().try_for_each(|first| run(self, grid, first, kernel))
    }
}

fn run(card: &mut Simulator, grid: Grid, first_block: u32, kernel: &dyn Fn()) -> Result<(), Fault> {
    let mut cluster = Cluster::new(card, grid, first_block, kernel);
    let threads: Option<Vec<Thread>> = (0..grid.cluster * grid.threads).map(|_| spawn()).collect();
    let mut threads =
        threads.ok_or(Fault { block: first_block, thread: 0, kind: FaultKind::OutOfMemory })?;
    let outcome = cluster.running(|| schedule(&mut threads));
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
