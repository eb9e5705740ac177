//! The instructions that came with sm_90: `mbarrier`s, tensor copies, clusters, and the rules of
//! `wgmma` instructions. Each panics if it is called outside a kernel.

use std::ops::Range;
use std::panic::Location;

use crate::FaultKind;
use crate::cluster::{Cluster, Stop, suspend, with_cluster};
use crate::thread::{check_alignment, execute, require_architecture};

/// A stack of matrices in global memory, and the box that one copy moves.
#[derive(Clone, Copy, Debug)]
pub struct TensorLayout {
    /// The first element.
    pub address: u64,
    /// Bytes in an element.
    pub element_bytes: u32,
    /// Elements in a line, lines in a matrix, and matrices.
    pub extents: [u64; 3],
    /// Bytes from one line to the next, and from one matrix to the next.
    pub strides: [u64; 2],
    /// Elements in a line of the box, and its lines.
    pub box_extents: [u32; 2],
    /// Whether the box has the 128-byte swizzle in shared memory.
    pub is_swizzled: bool,
}

impl TensorLayout {
    /// Whether the driver would encode it.
    pub fn is_valid(&self) -> bool {
        let line = self.line_bytes();
        [self.address, line.into()].iter().chain(&self.strides).all(|bytes| bytes % 16 == 0)
            && self.strides.iter().all(|&stride| stride < 1 << 40)
            && self.extents.iter().all(|extent| (1..=1 << 32).contains(extent))
            && self.box_extents.iter().all(|extent| (1..=256).contains(extent))
            && (!self.is_swizzled || line == 128)
    }

    /// It as the 128 bytes of a tensor map.
    pub fn to_words(self) -> [u64; 16] {
        let ([x, y, z], [line, matrix], [along, lines]) =
            (self.extents, self.strides, self.box_extents.map(u64::from));
        let (size, swizzle) = (self.element_bytes.into(), self.is_swizzled.into());
        [self.address, size, x, y, z, line, matrix, along, lines, swizzle, 0, 0, 0, 0, 0, 0]
    }

    /// The inverse of [`Self::to_words`].
    pub fn from_words(words: [u64; 16]) -> Self {
        let [address, size, x, y, z, line, matrix, along, lines, swizzle, ..] = words;
        Self {
            address,
            element_bytes: size as u32,
            extents: [x, y, z],
            strides: [line, matrix],
            box_extents: [along as u32, lines as u32],
            is_swizzled: swizzle != 0,
        }
    }

    fn line_bytes(&self) -> u32 {
        self.box_extents[0] * self.element_bytes
    }

    fn box_bytes(&self) -> usize {
        (self.line_bytes() * self.box_extents[1]) as usize
    }

    /// For each piece of the box at `corner` that lies in the tensor, its address and its bytes in
    /// the box.
    fn pieces(&self, corner: [u32; 3]) -> impl Iterator<Item = (u64, Range<usize>)> {
        let ([x, y, z], size) = (corner.map(u64::from), u64::from(self.element_bytes));
        (0..self.box_bytes() as u32).step_by(16).filter_map(move |offset| {
            let along = x * size + u64::from(offset % self.line_bytes());
            let line = y + u64::from(offset / self.line_bytes());
            let len = (self.extents[0] * size).saturating_sub(along).min(16) as usize;
            let start = if self.is_swizzled { swizzle(offset) } else { offset } as usize;
            let address = self.address + along + line * self.strides[0] + z * self.strides[1];
            (len > 0 && line < self.extents[1] && z < self.extents[2])
                .then_some((address, start..start + len))
        })
    }

    fn check_place(&self, offset: u32) -> Result<(), FaultKind> {
        check_alignment(offset.into(), if self.is_swizzled { 1024 } else { 128 })
    }
}

/// Where the 128-byte swizzle puts a byte of shared memory.
#[inline]
pub fn swizzle(offset: u32) -> u32 {
    offset ^ (offset >> 3 & 0x70)
}

pub(crate) struct Barrier {
    count: u32,
    arrivals: u32,
    expected_bytes: usize,
    /// Where each copy that reports here goes, and what it brings.
    copies: Vec<(u32, Vec<u8>)>,
    phase: u32,
}

/// A copy to global memory that has not been waited for.
pub(crate) struct TensorStore {
    tensor: TensorLayout,
    corner: [u32; 3],
    source: u32,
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
            for (target, bytes) in std::mem::take(&mut barrier.copies) {
                self.shared[rank].land_bulk_copy(target, &bytes)?;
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

/// Orders earlier reads of shared memory before later copies into it.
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
        let barrier =
            Barrier { count, arrivals: 0, expected_bytes: 0, copies: Vec::new(), phase: 0 };
        cluster.barriers.insert((rank, offset), barrier);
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
        let (own, size) = (cluster.place.0, cluster.grid.threads as usize);
        for rank in if to_all { 0..cluster.shared.len() } else { own..own + 1 } {
            let threads = &cluster.threads[rank * size..][..size];
            let mut in_use = threads.iter().flat_map(|thread| thread.products.iter().flatten());
            if in_use.any(|read| read.start < target + bytes.len() as u32 && target < read.end) {
                return Err(FaultKind::ProductInFlight { offset: target });
            }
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
        cluster.shared[cluster.place.0].read_in_bulk(
            cluster.place.1,
            source,
            tensor.box_bytes(),
        )?;
        let store = TensorStore { tensor: *tensor, corner, source };
        cluster.threads[cluster.running].stores.push_back(store);
        Ok(())
    });
}

/// Carries out this thread's stores of boxes, except for the newest `pending`.
pub fn wait_for_stores(pending: u32) {
    execute(|cluster| {
        let stores = &mut cluster.threads[cluster.running].stores;
        for TensorStore { tensor, corner, source } in
            stores.drain(..stores.len().saturating_sub(pending as usize))
        {
            let (rank, thread) = cluster.place;
            let bytes = cluster.shared[rank].read_in_bulk(thread, source, tensor.box_bytes())?;
            for (address, range) in tensor.pieces(corner) {
                cluster.card.bytes(address, 16)?.copy_from_slice(&bytes[range.start..][..16]);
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
    require_architecture(90);
    execute(|cluster| {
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
