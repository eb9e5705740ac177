//! Accesses that tell L2 which lines it can spare.

#[cfg(target_os = "cuda")]
use core::arch::asm;
#[cfg(target_os = "cuda")]
use core::mem::transmute_copy;

#[cfg(all(feature = "simulator", not(target_os = "cuda")))]
use super::simulated_hopper as simulated;
use super::{Barrier, Global, Shared};

/// An eviction policy. It changes no result.
#[derive(Clone, Copy)]
pub struct Eviction(#[cfg(target_os = "cuda")] u64);

impl Eviction {
    /// Lines that are `streamed` will not be used again, and are the first to be evicted.
    pub fn new(is_streamed: bool) -> Self {
        #[cfg(target_os = "cuda")]
        {
            let (first, normal): (u64, u64);
            // SAFETY: only makes two constants.
            unsafe {
                asm!("createpolicy.fractional.L2::evict_first.b64 {}, 1.0;",
                    "createpolicy.fractional.L2::evict_normal.b64 {}, 1.0;",
                    out(reg64) first, out(reg64) normal, options(pure, nomem, nostack));
            }
            Self(if is_streamed { first } else { normal })
        }
        #[cfg(not(target_os = "cuda"))]
        {
            _ = is_streamed;
            Self()
        }
    }

    /// [`copy_async_if`](super::copy_async_if), with this policy.
    ///
    /// # Safety
    /// As for that.
    pub unsafe fn copy_async_if<T: Copy>(
        self,
        is_wanted: bool,
        target: Shared<T>,
        source: Global<T>,
    ) {
        #[cfg(target_os = "cuda")]
        macro_rules! copy {
            ($level:literal) => {
                asm!(concat!("{{ .reg .pred p; setp.ne.u32 p, {}, 0; @p cp.async.", $level,
                        ".shared.global.L2::cache_hint.L2::128B [{}], [{}], {}, {}; }}"),
                    in(reg32) u32::from(is_wanted), in(reg32) target.address(), in(reg64) source.address(),
                    const size_of::<T>(), in(reg64) self.0, options(nostack))
            };
        }
        backend! {
            gpu: if size_of::<T>() == 16 { copy!("cg") } else { copy!("ca") },
            simulator: super::copy_async_if(is_wanted, target, source, None),
        }
    }

    /// [`copy_async_or_zero`](super::copy_async_or_zero) of 4 or 8 bytes, with this policy.
    ///
    /// # Safety
    /// As for that.
    pub unsafe fn copy_async_or_zero<T: Copy>(
        self,
        target: Shared<T>,
        source: Global<T>,
        exists: bool,
    ) {
        const { assert!(matches!(size_of::<T>(), 4 | 8)) }
        backend! {
            gpu: asm!("{{ .reg .pred p; setp.eq.u32 p, {}, 0; cp.async.ca.shared.global.L2::cache_hint.L2::128B [{}], [{}], {}, p, {}; }}",
                in(reg32) u32::from(exists), in(reg32) target.address(), in(reg64) source.address(),
                const size_of::<T>(), in(reg64) self.0, options(nostack)),
            simulator: super::copy_async_or_zero(target, source, exists),
        }
    }

    /// Has TMA start to copy `len` bytes, with this policy. They report to the `barrier`.
    ///
    /// # Safety
    /// They must be whole vectors on both sides, and in bounds. Nothing may be using the target, and the barrier's phase must
    /// come to expect them.
    pub unsafe fn load_bytes(
        self,
        target: Shared<u8>,
        source: Global<u8>,
        len: u32,
        barrier: Barrier,
    ) {
        backend! {
            gpu: asm!("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint [{}], [{}], {}, [{}], {};",
                in(reg32) target.address(), in(reg64) source.address(), in(reg32) len,
                in(reg32) barrier.0.address(), in(reg64) self.0, options(nostack)),
            simulator: simulated::load_bytes(target.address(), source.address(), len, barrier.0.address()),
        }
    }

    /// The same in the other direction.
    ///
    /// # Safety
    /// They must be whole vectors on both sides, and in bounds. The rest is as for [`Tma::store`](super::Tma::store).
    pub unsafe fn store_bytes(self, target: Global<u8>, source: Shared<u8>, len: u32) {
        backend! {
            gpu: asm!("cp.async.bulk.global.shared::cta.bulk_group.L2::cache_hint [{}], [{}], {}, {};",
                "cp.async.bulk.commit_group;",
                in(reg64) target.address(), in(reg32) source.address(), in(reg32) len, in(reg64) self.0,
                options(nostack)),
            simulator: simulated::store_bytes(target.address(), source.address(), len),
        }
    }

    /// [`Global::store`] of 4, 8 or 16 bytes, with this policy and under a predicate.
    ///
    /// # Safety
    /// As for that, if it `is_wanted`.
    pub unsafe fn store_if<T: Copy>(self, is_wanted: bool, target: Global<T>, value: T) {
        const { assert!(matches!(size_of::<T>(), 4 | 8 | 16)) }
        #[cfg(target_os = "cuda")]
        macro_rules! store {
            ($value:literal, $($registers:tt)*) => {
                asm!(concat!("{{ .reg .pred p; setp.ne.u32 p, {}, 0; @p st.global.L2::cache_hint.", $value, ", {}; }}"),
                    in(reg32) u32::from(is_wanted), in(reg64) target.address(), $($registers)*,
                    in(reg64) self.0, options(nostack))
            };
        }
        backend! {
            gpu: match size_of::<T>() {
                4 => store!("b32 [{}], {}", in(reg32) transmute_copy::<T, u32>(&value)),
                8 => store!("b64 [{}], {}", in(reg64) transmute_copy::<T, u64>(&value)),
                _ => {
                    let [low, high] = transmute_copy::<T, [u64; 2]>(&value);
                    store!("v2.b64 [{}], {{{}, {}}}", in(reg64) low, in(reg64) high)
                }
            },
            simulator: if is_wanted { target.store(value) },
        }
    }
}
