//! Copies of whole boxes between global and shared memory, by the Tensor Memory Accelerator (TMA).

#[cfg(target_os = "cuda")]
use core::arch::asm;

use cust_derive::DeviceCopyCore as DeviceCopy;

#[cfg(all(feature = "simulator", not(target_os = "cuda")))]
use super::simulated_hopper as simulated;
use super::{Barrier, Shared};

/// Bytes in a line of a swizzled box.
pub const SWIZZLE_BYTES: u32 = 128;

/// Where the swizzle puts a byte of a box, which must start on a multiple of 1024: the vectors of
/// a line are shuffled by its number, so that those of a column fall in different banks.
pub const fn swizzle(offset: u32) -> u32 {
    offset ^ (offset >> 3 & 0x70)
}

/// A device's own description of a stack of matrices, and of the box that one copy moves.
#[derive(Clone, Copy, Debug, Default, DeviceCopy)]
#[repr(C, align(64))]
pub struct TensorMap(pub [u64; 16]);

/// A [`TensorMap`] where the launch put it, which is where TMA reads it.
#[derive(Clone, Copy)]
pub struct Tma {
    address: u64,
}

impl Tma {
    /// The map that lies `offset` bytes into the kernel's `params`.
    ///
    /// # Safety
    /// These must be the kernel's own parameters, with a map there.
    pub unsafe fn in_params<P>(params: &P, offset: usize) -> Self {
        let start: u64 = backend! {
            gpu: {
                // Taking the address would make NVVM copy them, so `build-ptx` fills in their name.
                let start;
                _ = params;
                asm!("mov.u64 {0}, FERROKERN_PARAMS; cvta.param.u64 {0}, {0};",
                    out(reg64) start, options(pure, nomem, nostack));
                start
            },
            simulator: core::ptr::from_ref(params).expose_provenance() as u64,
        };
        Self { address: start + offset as u64 }
    }

    /// Asks for the map to be brought into TMA's cache.
    pub fn prefetch(self) {
        #[cfg(target_os = "cuda")]
        // SAFETY: only a hint.
        unsafe {
            asm!("prefetch.tensormap [{}];", in(reg64) self.address, options(nomem, nostack));
        }
    }

    /// Starts to copy the box at `corner` to `target`, with zeros for what lies outside. With
    /// `to_pair` it goes to the same place in both blocks of the cluster, and reports in each.
    ///
    /// # Safety
    /// Nothing may be using the target, and the barrier's phase must expect the box's bytes.
    pub unsafe fn load(
        self,
        corner: [u32; 3],
        target: Shared<u8>,
        barrier: Barrier,
        to_pair: bool,
    ) {
        #[cfg(target_os = "cuda")]
        macro_rules! load {
            ($mode:literal, $mask:literal) => {
                asm!(concat!("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes",
                        $mode, " [{}], [{}, {{{}, {}, {}}}], [{}]", $mask, ";"),
                    in(reg32) target.address(), in(reg64) self.address, in(reg32) corner[0],
                    in(reg32) corner[1], in(reg32) corner[2], in(reg32) barrier.0.address(),
                    options(nostack))
            };
        }
        backend! {
            gpu: if to_pair { load!(".multicast::cluster", ", 3") } else { load!("", "") },
            simulator: {
                simulated::load_box(&self.simulated(), corner, target.address(), barrier.0.address(), to_pair);
            },
        }
    }

    /// Starts to copy a box from `source` to `corner`, and drops the vectors that lie outside.
    ///
    /// # Safety
    /// Each thread that wrote the box must have called [`fence_proxy_async`] before a barrier.
    /// The box must stay as it is until this thread has [waited](wait_for_stores).
    pub unsafe fn store(self, corner: [u32; 3], source: Shared<u8>) {
        backend! {
            gpu: asm!("cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [{}, {{{}, {}, {}}}], [{}];",
                "cp.async.bulk.commit_group;",
                in(reg64) self.address, in(reg32) corner[0], in(reg32) corner[1], in(reg32) corner[2],
                in(reg32) source.address(), options(nostack)),
            simulator: simulated::store_box(&self.simulated(), corner, source.address()),
        }
    }

    /// # Safety
    /// The map must be one that the simulator's device made.
    #[cfg(all(feature = "simulator", not(target_os = "cuda")))]
    unsafe fn simulated(self) -> simulated::TensorLayout {
        simulated::TensorLayout::from_words(*core::ptr::with_exposed_provenance(
            self.address as usize,
        ))
    }
}

/// Orders this thread's reads and writes of shared memory before what TMA and `wgmma` do later.
pub fn fence_proxy_async() {
    backend! {
        // SAFETY: only orders accesses.
        gpu: unsafe { asm!("fence.proxy.async.shared::cta;", options(nostack)) },
        simulator: simulated::fence_proxy_async(),
    }
}

/// Waits until this thread's stores have read their boxes, except for the newest `PENDING`.
pub fn wait_for_stores<const PENDING: u32>() {
    backend! {
        // SAFETY: only waits.
        gpu: unsafe { asm!("cp.async.bulk.wait_group.read {};", const PENDING, options(nostack)) },
        simulator: simulated::wait_for_stores(PENDING),
    }
}

/// Waits until this thread's stores have been written, and not only read.
pub fn complete_stores() {
    backend! {
        // SAFETY: only waits.
        gpu: unsafe { asm!("cp.async.bulk.wait_group 0;", options(nostack)) },
        simulator: simulated::wait_for_stores(0),
    }
}
