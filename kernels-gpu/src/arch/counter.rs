//! Counters in global memory, by which the blocks of one launch order their work.

#[cfg(target_os = "cuda")]
use core::arch::asm;

use super::Global;
#[cfg(all(feature = "simulator", not(target_os = "cuda")))]
use super::simulated;

/// A counter that only grows while its launch runs.
#[derive(Clone, Copy)]
pub struct Counter(pub Global<u32>);

impl Counter {
    /// Adds one, and returns what it held before. It orders no other memory.
    ///
    /// # Safety
    /// The counter must be live.
    pub unsafe fn take_ticket(self) -> u32 {
        backend! {
            gpu: {
                let ticket;
                asm!("atom.relaxed.gpu.global.add.u32 {}, [{}], 1;",
                    out(reg32) ticket, in(reg64) self.0.address(), options(nostack));
                ticket
            },
            simulator: simulated::count(self.0.address()),
        }
    }

    /// Adds one, and releases what the block wrote before its last barrier.
    ///
    /// # Safety
    /// The counter must be live.
    pub unsafe fn signal(self) {
        backend! {
            gpu: asm!("red.release.gpu.global.add.u32 [{}], 1;", in(reg64) self.0.address(), options(nostack)),
            simulator: _ = simulated::count(self.0.address()),
        }
    }

    /// Waits for `count` signals, and acquires what they released.
    ///
    /// # Safety
    /// The counter must be live. Only blocks that have already started may be waited for: no other
    /// is sure to get a place on the card.
    pub unsafe fn wait_for(self, count: u32) {
        backend! {
            gpu: loop {
                let found: u32;
                asm!("ld.acquire.gpu.global.u32 {}, [{}];",
                    out(reg32) found, in(reg64) self.0.address(), options(nostack));
                if found >= count {
                    break;
                }
                asm!("nanosleep.u32 100;", options(nomem, nostack));
            },
            simulator: simulated::wait_for_count(self.0.address(), count),
        }
    }
}
