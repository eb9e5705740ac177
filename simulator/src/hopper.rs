//! The instructions that came with sm_90: `mbarrier`s, tensor copies, clusters, and the rules of
//! `wgmma` instructions. Each panics if it is called outside a kernel.

use std::ops::Range;
use std::panic::Location;

use crate::FaultKind;
use crate::cluster::{Barrier, BulkStore, Cluster, Stop, suspend, with_cluster};
use crate::thread::{check_alignment, execute, require_architecture};
pub use crate::tma::{TensorLayout, swizzle};

impl TensorLayout {
    fn check_place(&self, offset: u32) -> Result<(), FaultKind> {
        check_alignment(offset.into(), if self.is_swizzled { 1024 } else { 128 })
    }
}

impl Cluster<'_> {
    fn barrier(&mut self, rank: usize, offset: u32) -> Result<&mut Barrier, FaultKind> {
        let unknown = FaultKind::Barrier { offset, misuse: "was not initialised" };
        self.barriers.get_mut(&(rank, offset)).ok_or(unknown)
    }

    /// Ends the barrier's phase if all that it waits for has come. Only then do its copies land.
    fn settle(&mut self, rank: usize, offset: u32) -> Result<(), FaultKind> {
        let barrier = self.barrier(rank, offset)?;
        let bytes: usize = barrier.copies.iter().map(|(_, bytes)| bytes.len()).sum();
        if barrier.arrivals == barrier.count && bytes == barrier.expected_bytes {
            (barrier.arrivals, barrier.expected_bytes, barrier.phase) = (0, 0, barrier.phase ^ 1);
            let thread_copies = std::mem::take(&mut barrier.thread_copies);
            let copies = std::mem::take(&mut barrier.copies);
            for (sender, offset, copy) in std::mem::take(&mut barrier.sources) {
                if !self.shared[sender].bytes()[offset as usize..].starts_with(&copies[copy].1) {
                    return Err(FaultKind::CopyInFlight { offset });
                }
            }
            for (target, bytes) in copies {
                self.shared[rank].land_bulk_copy(target, &bytes)?;
            }
            for copy in thread_copies {
                let bytes = &mut [0; 16][..copy.len];
                copy.bring(self.card, bytes)?;
                self.shared[rank].land_reported_copy(copy.target, bytes)?;
            }
        }
        Ok(())
    }

    fn start_store(&mut self, store: BulkStore) -> Result<(), FaultKind> {
        self.shared[self.place.0].read_in_bulk(self.place.1, store.source, store.len)?;
        self.threads[self.running].stores.push_back(store);
        Ok(())
    }

    /// Fails if a `wgmma` of block `rank` may still read any of the `targets`.
    fn check_unread(
        &self,
        rank: usize,
        targets: impl Iterator<Item = Range<u32>> + Clone,
    ) -> Result<(), FaultKind> {
        let size = self.grid.threads as usize;
        let warps = self.threads[rank * size..][..size].iter().step_by(crate::WARP_SIZE);
        for read in warps.flat_map(|leader| leader.products.iter().flatten()) {
            let overlaps = |target: &Range<u32>| read.start < target.end && target.start < read.end;
            if let Some(target) = targets.clone().find(overlaps) {
                return Err(FaultKind::ProductInFlight { offset: target.start });
            }
        }
        Ok(())
    }
}

/// Waits for every block of the cluster.
#[track_caller]
pub fn sync_cluster() {
    require_architecture(90);
    suspend(Stop::ClusterBarrier(Location::caller()));
}

/// The first half of such a barrier. All threads meet here, but this one sees what others did before only once it has waited.
#[track_caller]
pub fn arrive_at_cluster() {
    let earlier = with_cluster(|cluster| cluster.shared[cluster.place.0].last_block_barrier());
    sync_cluster();
    with_cluster(|cluster| {
        cluster.shared[cluster.place.0].hold_back(cluster.place.1, Some(earlier))
    });
}

/// The second half.
pub fn wait_for_cluster() {
    with_cluster(|cluster| cluster.shared[cluster.place.0].hold_back(cluster.place.1, None));
}

/// Writes to the shared memory of the cluster's block number `rank`.
pub fn store_remote(rank: u32, offset: u32, bytes: &[u8]) {
    require_architecture(90);
    execute(|cluster| {
        check_alignment(offset.into(), bytes.len())?;
        cluster.shared[rank as usize].write_remotely(offset, bytes.len())?.copy_from_slice(bytes);
        Ok(())
    });
}

/// Starts to copy `len` bytes, which are whole vectors, from `source` to `target` in the cluster's block number `rank`. They
/// report to that block's barrier at `barrier`, and the source must not change before its phase ends.
pub fn copy_remote(rank: u32, target: u32, source: u32, len: u32, barrier: u32) {
    require_architecture(90);
    execute(|cluster| {
        check_alignment((target | source | len).into(), 16)?;
        let ((own, thread), rank) = (cluster.place, rank as usize);
        if rank == own {
            return Err(FaultKind::CopyToOwnBlock { offset: target });
        }
        let bytes = cluster.shared[own].read_in_bulk(thread, source, len as usize)?.to_vec();
        cluster.shared[rank].start_bulk_copy(target, bytes.len())?;
        let barrier = cluster.barrier(rank, barrier)?;
        barrier.sources.push((own, source, barrier.copies.len()));
        barrier.copies.push((target, bytes));
        Ok(())
    });
}

/// Orders what threads did to shared memory before what TMA and `wgmma` do later.
pub fn fence_proxy_async() {
    with_cluster(|cluster| cluster.shared[cluster.place.0].pass_proxy_fence());
}

/// Makes the 8 bytes at `offset` a barrier whose phases take `count` arrivals.
pub fn init_barrier(offset: u32, count: u32) {
    require_architecture(90);
    execute(|cluster| {
        let (rank, thread) = cluster.place;
        check_alignment(offset.into(), 8)?;
        cluster.shared[rank].write(thread, offset, 8)?;
        cluster.barriers.insert((rank, offset), Barrier { count, ..Barrier::default() });
        Ok(())
    });
}

/// Arrives at a barrier of block `rank`, or else of this one, and has it wait for `bytes` of copies.
pub fn arrive(offset: u32, rank: Option<u32>, bytes: u32) {
    execute(|cluster| {
        let rank = rank.map_or(cluster.place.0, |rank| rank as usize);
        cluster.settle(rank, offset)?;
        let barrier = cluster.barrier(rank, offset)?;
        if barrier.arrivals == barrier.count {
            return Err(FaultKind::Barrier { offset, misuse: "has more arrivals than its count" });
        }
        barrier.arrivals += 1;
        barrier.expected_bytes += bytes as usize;
        Ok(())
    });
}

/// Arrives at a barrier of this block once this thread's copies are done. They land when its phase ends.
pub fn arrive_after_copies(offset: u32) {
    arrive(offset, None, 0);
    execute(|cluster| {
        let (rank, copies) =
            (cluster.place.0, std::mem::take(&mut cluster.threads[cluster.running].copies));
        let targets = copies.iter().map(|copy| copy.target..copy.target + copy.len as u32);
        cluster.check_unread(rank, targets)?;
        cluster.barrier(rank, offset)?.thread_copies.extend(copies);
        Ok(())
    });
}

/// Waits, with the whole warp, until the barrier's phase of this `parity` is over.
#[track_caller]
pub fn wait(offset: u32, parity: u32) {
    loop {
        suspend(Stop::Yield(Location::caller()));
        let is_over = execute(|cluster| {
            cluster.settle(cluster.place.0, offset)?;
            let is_over = cluster.barrier(cluster.place.0, offset)?.phase != parity;
            cluster.has_progressed |= is_over;
            Ok(is_over)
        });
        if is_over {
            return;
        }
    }
}

/// Starts to copy the box at `corner` to `target`, in this block or in all of the cluster's. Each
/// reports to its own barrier at `barrier`. What lies outside the tensor is zero.
pub fn load_box(tensor: &TensorLayout, corner: [u32; 3], target: u32, barrier: u32, to_all: bool) {
    execute(|cluster| {
        tensor.check_place(target)?;
        let mut bytes = vec![0; tensor.box_bytes()];
        for (address, range) in tensor.pieces(corner) {
            bytes[range.clone()].copy_from_slice(cluster.card.bytes(address, range.len())?);
        }
        let own = cluster.place.0;
        for rank in if to_all { 0..cluster.shared.len() } else { own..own + 1 } {
            cluster.check_unread(rank, std::iter::once(target..target + bytes.len() as u32))?;
            cluster.shared[rank].start_bulk_copy(target, bytes.len())?;
            cluster.barrier(rank, barrier)?.copies.push((target, bytes.clone()));
        }
        Ok(())
    });
}

/// Starts to copy a box from `source` to `corner`. As on an H100, it drops only whole vectors: one
/// that reaches past the end of a line is written.
pub fn store_box(tensor: &TensorLayout, corner: [u32; 3], source: u32) {
    execute(|cluster| {
        tensor.check_place(source)?;
        let vectors =
            tensor.pieces(corner).map(|(address, range)| (address, range.start..range.start + 16));
        cluster.start_store(BulkStore {
            source,
            len: tensor.box_bytes(),
            pieces: vectors.collect(),
        })
    });
}

/// Starts to copy `len` bytes, which are whole vectors, from `source` to `target`. They report to the barrier at `barrier`.
pub fn load_bytes(target: u32, source: u64, len: u32, barrier: u32) {
    require_architecture(90);
    execute(|cluster| {
        check_alignment(source | u64::from(target | len), 16)?;
        let (rank, bytes) = (cluster.place.0, cluster.card.bytes(source, len as usize)?.to_vec());
        cluster.shared[rank].start_bulk_copy(target, bytes.len())?;
        cluster.barrier(rank, barrier)?.copies.push((target, bytes));
        Ok(())
    });
}

/// Starts to copy `len` bytes, which are whole vectors, from `source` to `target`.
pub fn store_bytes(target: u64, source: u32, len: u32) {
    require_architecture(90);
    execute(|cluster| {
        check_alignment(target | u64::from(source | len), 16)?;
        let len = len as usize;
        cluster.start_store(BulkStore { source, len, pieces: vec![(target, 0..len)] })
    });
}

/// Carries out this thread's stores of boxes and of bytes, except for the newest `pending`.
pub fn wait_for_stores(pending: u32) {
    execute(|cluster| {
        let stores = &mut cluster.threads[cluster.running].stores;
        for BulkStore { source, len, pieces } in
            stores.drain(..stores.len().saturating_sub(pending as usize))
        {
            let (rank, thread) = cluster.place;
            let bytes = cluster.shared[rank].read_in_bulk(thread, source, len)?;
            for (address, range) in pieces {
                cluster.card.bytes(address, range.len())?.copy_from_slice(&bytes[range]);
            }
        }
        Ok(())
    });
}

/// Starts a `wgmma`, which reads the `operands` until it is waited for. `multiply` gets
/// all of shared memory.
///
/// # Safety
/// `multiply` must execute no instruction.
pub unsafe fn wgmma_async(operands: [Range<u32>; 2], multiply: impl FnOnce(&[u8])) {
    execute(|cluster| {
        // It belongs to sm_90a, which no later card runs.
        if cluster.card.architecture != 90 {
            return Err(FaultKind::Architecture { needed: 90, found: cluster.card.architecture });
        }
        let ((rank, thread), groups) =
            (cluster.place, &mut cluster.threads[cluster.running].products);
        // The first lane answers for its warp.
        if thread.is_multiple_of(crate::WARP_SIZE) {
            for operand in &operands {
                cluster.shared[rank].read_in_bulk(thread, operand.start, operand.len())?;
            }
            let open = groups.pop_back().unwrap_or_default();
            groups.push_back([open, operands.to_vec()].concat());
        }
        multiply(cluster.shared[rank].bytes());
        Ok(())
    });
}

/// Closes the group of products that this warp has started since the last call.
pub fn wgmma_commit() {
    with_cluster(|cluster| cluster.threads[cluster.running].products.push_back(Vec::new()));
}

/// Ends this warp's committed products, except for the newest `pending` groups.
pub fn wgmma_wait(pending: u32) {
    with_cluster(|cluster| {
        let groups = &mut cluster.threads[cluster.running].products;
        groups.drain(..groups.len().saturating_sub(pending as usize + 1));
    });
}
