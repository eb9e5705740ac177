//! Resumes warps and lanes in random order, from barrier to barrier.

use std::panic::Location;
use std::ptr;

use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, CoroutineResult};
use rand::{RngExt, seq::SliceRandom};

use crate::cluster::{Stop, with_cluster};
use crate::{FaultKind, WARP_SIZE};

pub type Thread = Coroutine<(), Stop, Stop, DefaultStack>;

pub fn schedule(threads: &mut [Thread]) -> Result<(), FaultKind> {
    let per_block = with_cluster(|cluster| cluster.grid.threads) as usize / WARP_SIZE;
    let mut order: Vec<usize> = (0..threads.len() / WARP_SIZE).collect();
    // `None` for a warp that is free to run.
    let mut stops: Vec<Option<Stop>> = vec![None; order.len()];
    loop {
        with_cluster(|cluster| order.shuffle(&mut cluster.card.order));
        let mut has_progressed = false;
        for &warp in &order {
            if matches!(stops[warp], None | Some(Stop::Yield(_))) {
                has_progressed |= stops[warp].is_none();
                stops[warp] = Some(run_warp(threads, warp)?);
            }
        }
        has_progressed |= with_cluster(|cluster| std::mem::take(&mut cluster.has_progressed));
        let waiting = stops.iter().flatten().find(|stop| matches!(stop, Stop::Yield(_)));
        if let Some(&waiting) = waiting {
            if has_progressed {
                continue;
            }
            let place = place(waiting).map(Location::to_string).unwrap_or_default();
            return Err(FaultKind::Deadlock { place });
        }
        if !pass_barriers(&mut stops, per_block)? {
            return Ok(());
        }
    }
}

/// Frees the warps that have all met at a barrier. Returns false if they have all ended instead.
fn pass_barriers(stops: &mut [Option<Stop>], per_block: usize) -> Result<bool, FaultKind> {
    let common = |stops: &[Option<Stop>]| common_stop(stops.iter().flatten().copied().map(Ok));
    let mut has_passed = false;
    for (rank, block) in stops.chunks_mut(per_block).enumerate() {
        if let Stop::BlockBarrier(_) = common(block)? {
            with_cluster(|cluster| cluster.shared[rank].pass_block_barrier());
            block.fill(None);
            has_passed = true;
        }
    }
    if !has_passed && common(stops)? != Stop::Exit {
        with_cluster(|cluster| cluster.shared.iter_mut().for_each(|of| of.pass_cluster_barrier()));
        stops.fill(None);
        has_passed = true;
    }
    Ok(has_passed)
}

/// Runs a warp until it must wait for others, or to its end.
fn run_warp(threads: &mut [Thread], warp: usize) -> Result<Stop, FaultKind> {
    loop {
        // An odd step from any start visits every lane, and costs less than a shuffle.
        let draw = with_cluster(|cluster| cluster.card.order.random::<u16>()) as usize;
        let lanes = (0..WARP_SIZE).map(|turn| (draw + turn * ((draw >> 8) | 1)) % WARP_SIZE);
        match common_stop(lanes.map(|lane| resume(threads, warp * WARP_SIZE + lane)))? {
            Stop::WarpBarrier(_) => with_cluster(|cluster| {
                let (rank, thread) = cluster.place;
                cluster.shared[rank].pass_warp_barrier(thread / WARP_SIZE);
            }),
            Stop::Exchange(_) => with_cluster(|cluster| cluster.open_mailbox ^= 1),
            stop => return Ok(stop),
        }
    }
}

fn resume(threads: &mut [Thread], thread: usize) -> Result<Stop, FaultKind> {
    with_cluster(|cluster| {
        let size = cluster.grid.threads as usize;
        // The test saves a division in nearly every launch.
        let rank = if thread < size { 0 } else { thread / size };
        (cluster.running, cluster.place) = (thread, (rank, thread - rank * size));
    });
    loop {
        let (CoroutineResult::Yield(stop) | CoroutineResult::Return(stop)) =
            threads[thread].resume(());
        if !matches!(stop, Stop::Pause) {
            return with_cluster(|cluster| cluster.fault.take()).map_or(Ok(stop), Err);
        }
        if with_cluster(|cluster| cluster.card.is_interrupted)() {
            return Err(FaultKind::Interrupted);
        }
    }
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
        Stop::BlockBarrier(place)
        | Stop::ClusterBarrier(place)
        | Stop::Yield(place)
        | Stop::WarpBarrier(place)
        | Stop::Exchange(place) => Some(place),
        Stop::Pause | Stop::Fault | Stop::Exit => None,
    }
}
