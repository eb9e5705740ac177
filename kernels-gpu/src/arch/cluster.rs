//! Distributed shared memory: what the blocks of a cluster write to each other.

#[cfg(target_os = "cuda")]
use core::arch::asm;

use super::Shared;
#[cfg(all(feature = "simulator", not(target_os = "cuda")))]
use super::simulated_hopper as simulated;
use crate::scalar::Scalar;

impl<T: Scalar> Shared<T> {
    /// Writes a value of 4 or 8 bytes to this place in the cluster's block number `rank`.
    ///
    /// # Safety
    /// The pointer must be aligned and in bounds. [`sync_cluster_memory`] must come before, and part the store
    /// from every other access to the place.
    pub unsafe fn store_in(self, rank: u32, value: T) {
        const { assert!(matches!(size_of::<T>(), 4 | 8)) }
        let [bits, _] = value.to_raw().0;
        backend! {
            gpu: if size_of::<T>() == 4 {
                asm!("{{ .reg .b32 remote; mapa.shared::cluster.u32 remote, {}, {}; \
                      st.shared::cluster.b32 [remote], {}; }}",
                    in(reg32) self.address(), in(reg32) rank, in(reg32) bits as u32, options(nostack));
            } else {
                asm!("{{ .reg .b32 remote; mapa.shared::cluster.u32 remote, {}, {}; \
                      st.shared::cluster.b64 [remote], {}; }}",
                    in(reg32) self.address(), in(reg32) rank, in(reg64) bits, options(nostack));
            },
            simulator: simulated::store_remote(rank, self.address(), &bits.to_le_bytes()[..size_of::<T>()]),
        }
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
