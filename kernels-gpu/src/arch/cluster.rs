//! Distributed shared memory: what the blocks of a cluster write to each other.

#[cfg(target_os = "cuda")]
use core::arch::asm;

#[cfg(all(feature = "simulator", not(target_os = "cuda")))]
use super::simulated_hopper as simulated;
use super::{Barrier, Shared};
use crate::scalar::Scalar;

impl<T: Scalar> Shared<T> {
    /// Has TMA start to copy `len` bytes from `source` to this place in the cluster's block number `rank`. They report to
    /// that block's `barrier`.
    ///
    /// # Safety
    /// That must be another block. The bytes must be whole vectors on both sides, and in bounds.
    /// The source must be settled and fenced, and stay as it is until the barrier's phase ends.
    /// Nothing may be using the target, and that phase must come to expect the bytes.
    pub unsafe fn copy_in(self, rank: u32, source: Self, len: u32, barrier: Barrier) {
        backend! {
            gpu: asm!("{{ .reg .b32 target, barrier; \
                       mapa.shared::cluster.u32 target, {1}, {0}; mapa.shared::cluster.u32 barrier, {4}, {0}; \
                       cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes [target], [{2}], {3}, [barrier]; }}",
                in(reg32) rank, in(reg32) self.address(), in(reg32) source.address(), in(reg32) len,
                in(reg32) barrier.0.address(), options(nostack)),
            simulator: simulated::copy_remote(rank, self.address(), source.address(), len, barrier.0.address()),
        }
    }

    /// Writes a value of 4 or 8 bytes to this place in the cluster's block number `rank`.
    ///
    /// # Safety
    /// The pointer must be aligned and in bounds. [`sync_cluster_memory`] must come before, and part the store
    /// from every other access to the place.
    pub unsafe fn store_in(self, rank: u32, value: T) {
        const { assert!(size_of::<T>() >= 4) }
        let [bits, rest] = value.to_raw().0;
        if size_of::<T>() > 8 {
            self.cast::<i64>().store_bits_in(rank, bits);
            return self.cast::<i64>().offset(1).store_bits_in(rank, rest);
        }
        self.store_bits_in(rank, bits);
    }

    /// # Safety
    /// The same, for a type of 4 or 8 bytes.
    unsafe fn store_bits_in(self, rank: u32, bits: u64) {
        #[cfg(target_os = "cuda")]
        macro_rules! store {
            ($type:literal, $($value:tt)*) => {
                asm!(concat!("{{ .reg .b32 remote; \
                        mapa.shared::cluster.u32 remote, {}, {}; st.shared::cluster.", $type, " [remote], {}; }}"),
                    in(reg32) self.address(), in(reg32) rank, $($value)*,
                    options(nostack))
            };
        }
        backend! {
            gpu: if size_of::<T>() == 4 { store!("b32", in(reg32) bits as u32) } else { store!("b64", in(reg64) bits) },
            simulator: {
                simulated::store_remote(rank, self.address(), &bits.to_le_bytes()[..size_of::<T>().min(8)]);
            },
        }
    }
}

/// The first half of a barrier for the whole cluster. It releases this thread's writes to its own block, and the `mbarrier`s that it has
/// made to all.
///
/// # Safety
/// Every thread of the cluster must call this and [`wait_for_cluster`] in turn, and whole warps together.
#[cfg_attr(not(target_os = "cuda"), track_caller)]
pub unsafe fn arrive_at_cluster() {
    backend! {
        gpu: asm!("fence.acq_rel.cta;", "fence.mbarrier_init.release.cluster;", "barrier.cluster.arrive.relaxed.aligned;",
            options(nostack)),
        simulator: simulated::arrive_at_cluster(),
    }
}

/// The second half, which waits until all have arrived.
///
/// # Safety
/// As for [`arrive_at_cluster`].
pub unsafe fn wait_for_cluster() {
    backend! {
        gpu: asm!("barrier.cluster.wait.acquire.aligned;", options(nostack)),
        simulator: simulated::wait_for_cluster(),
    }
}

/// Waits for all blocks of the cluster, and makes their earlier writes visible to each other.
///
/// # Safety
/// Every thread of the cluster must reach this same call.
#[cfg_attr(not(target_os = "cuda"), track_caller)]
pub unsafe fn sync_cluster_memory() {
    backend! {
        gpu: asm!("barrier.cluster.arrive.release.aligned;", "barrier.cluster.wait.acquire.aligned;",
            options(nostack)),
        simulator: simulated::sync_cluster(),
    }
}
