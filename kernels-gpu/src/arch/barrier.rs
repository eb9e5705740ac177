//! Hopper's ways for warps and blocks to meet: `mbarrier`s and clusters.

#[cfg(target_os = "cuda")]
use core::arch::asm;

use super::Shared;
#[cfg(all(feature = "simulator", not(target_os = "cuda")))]
use super::simulated_hopper as simulated;

/// A barrier in shared memory. A phase ends when it has had its count of arrivals, and all the bytes
/// that they announced. Arriving does not wait, and waiting does not arrive.
#[derive(Clone, Copy)]
pub struct Barrier(pub Shared<u64>);

impl Barrier {
    /// Sets the count.
    ///
    /// # Safety
    /// One thread must call this. Before any use must come [`sync_cluster`], or for a barrier of one warp a
    /// [proxy fence](super::fence_proxy_async) and that warp's barrier.
    pub unsafe fn init(self, count: u32) {
        backend! {
            gpu: asm!("mbarrier.init.shared::cta.b64 [{}], {};",
                in(reg32) self.0.address(), in(reg32) count, options(nostack)),
            simulator: simulated::init_barrier(self.0.address(), count),
        }
    }

    /// Arrives, and announces `bytes` of copies.
    ///
    /// # Safety
    /// The phase must still lack an arrival.
    pub unsafe fn arrive_expecting(self, bytes: u32) {
        backend! {
            gpu: asm!("mbarrier.arrive.expect_tx.shared::cta.b64 _, [{}], {};",
                in(reg32) self.0.address(), in(reg32) bytes, options(nostack)),
            simulator: simulated::arrive(self.0.address(), None, bytes),
        }
    }

    /// Arrives once this thread's `cp.async` copies are done, and does not wait for that.
    ///
    /// # Safety
    /// The phase must still lack an arrival.
    pub unsafe fn arrive_after_copies(self) {
        backend! {
            gpu: asm!("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [{}];",
                in(reg32) self.0.address(), options(nostack)),
            simulator: simulated::arrive_after_copies(self.0.address()),
        }
    }

    /// Arrives at the barrier in the same place of the cluster's block number `rank`.
    ///
    /// # Safety
    /// The phase must still lack an arrival, and that block must still be running.
    pub unsafe fn arrive_in(self, rank: u32) {
        backend! {
            gpu: asm!("{{ .reg .b32 remote; mapa.shared::cluster.u32 remote, {}, {}; \
                       mbarrier.arrive.shared::cluster.b64 _, [remote]; }}",
                in(reg32) self.0.address(), in(reg32) rank, options(nostack)),
            simulator: simulated::arrive(self.0.address(), Some(rank), 0),
        }
    }

    /// Waits until the phase of this `parity` is over. A new barrier counts as past phase 1.
    ///
    /// # Safety
    /// Every lane of the warp must reach this same call.
    #[cfg_attr(not(target_os = "cuda"), track_caller)]
    pub unsafe fn wait(self, parity: u32) {
        backend! {
            gpu: {
                #[allow(named_asm_labels, reason = "the braces make the label local")]
                {
                    asm!("{{ .reg .pred over; AGAIN: \
                          mbarrier.try_wait.parity.shared::cta.b64 over, [{}], {}; @!over bra AGAIN; }}",
                        in(reg32) self.0.address(), in(reg32) parity, options(nostack));
                }
            },
            simulator: simulated::wait(self.0.address(), parity),
        }
    }
}

/// Waits for all blocks of a `cluster` of this constant size, and shows them and TMA the barriers made so far.
///
/// # Safety
/// Every thread of the cluster must reach this same call.
#[cfg_attr(not(target_os = "cuda"), track_caller)]
pub unsafe fn sync_cluster(cluster: u32) {
    backend! {
        gpu: {
            asm!("fence.mbarrier_init.release.cluster;", options(nostack));
            if cluster > 1 {
                asm!("barrier.cluster.arrive.relaxed.aligned;", "barrier.cluster.wait.aligned;", options(nostack));
            }
            asm!("bar.sync 0;", options(nostack));
        },
        simulator: {
            _ = cluster;
            simulated::sync_cluster();
        },
    }
}

/// Gives back this warpgroup's registers above `COUNT` a thread.
///
/// # Safety
/// Every thread of the warpgroup must reach this same call.
pub unsafe fn setmaxnreg_dec<const COUNT: u32>() {
    backend! {
        gpu: asm!("setmaxnreg.dec.sync.aligned.u32 {};", const COUNT, options(nomem, nostack)),
        simulator: (),
    }
}

/// Waits until this warpgroup can have `COUNT` registers a thread.
///
/// # Safety
/// Every thread of the warpgroup must reach this same call, and others must release as many.
pub unsafe fn setmaxnreg_inc<const COUNT: u32>() {
    backend! {
        gpu: asm!("setmaxnreg.inc.sync.aligned.u32 {};", const COUNT, options(nomem, nostack)),
        simulator: (),
    }
}
