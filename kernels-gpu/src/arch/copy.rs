//! Copies from global to shared memory that bypass the registers (`cp.async`).

#[cfg(target_os = "cuda")]
use core::arch::asm;

#[cfg(all(feature = "simulator", not(target_os = "cuda")))]
use super::simulated;
use super::{Global, Shared};

/// Only 16-byte copies may skip L1 (`.cg`); narrower ones share its lines (`.ca`).
#[cfg(target_os = "cuda")]
macro_rules! cp_async {
    ($T:ty, $before:literal, $operands:literal, $($values:tt)*) => {
        if size_of::<$T>() == 16 {
            asm!(concat!($before, "cp.async.cg.shared.global.L2::128B ", $operands), $($values)*)
        } else {
            asm!(concat!($before, "cp.async.ca.shared.global.L2::128B ", $operands), $($values)*)
        }
    };
}

/// Starts to copy a `T` of 4, 8 or 16 bytes.
///
/// # Safety
/// Both pointers must be in bounds and aligned to the size of `T`. Nothing may touch the target
/// until this thread has waited for the copy.
pub unsafe fn copy_async<T: Copy>(target: Shared<T>, source: Global<T>) {
    let (target, source) = (target.address(), source.address());
    backend! {
        gpu: cp_async!(T, "", "[{}], [{}], {};",
            in(reg32) target, in(reg64) source, const size_of::<T>(), options(nostack)),
        simulator: simulated::copy_async(target, source, size_of::<T>(), size_of::<T>()),
    }
}

/// Like [`copy_async`], but reads only the first `bytes` and fills the rest of the target with zeros.
///
/// # Safety
/// As for [`copy_async`], except that only the bytes read need be in bounds.
pub unsafe fn copy_async_prefix<T: Copy>(target: Shared<T>, source: Global<T>, bytes: u32) {
    let (target, source) = (target.address(), source.address());
    backend! {
        gpu: cp_async!(T, "", "[{}], [{}], {}, {};",
            in(reg32) target, in(reg64) source, const size_of::<T>(), in(reg32) bytes,
            options(nostack)),
        simulator: simulated::copy_async(target, source, size_of::<T>(), bytes as usize),
    }
}

/// Like [`copy_async`], but fills the target with zeros unless the source `exists`.
///
/// # Safety
/// As for [`copy_async`], except that a source that does not exist need not be in bounds.
pub unsafe fn copy_async_or_zero<T: Copy>(target: Shared<T>, source: Global<T>, exists: bool) {
    let (target, source) = (target.address(), source.address());
    backend! {
        gpu: cp_async!(T, "{{ .reg .pred p; setp.eq.u32 p, {}, 0; ", "[{}], [{}], {}, p; }}",
            in(reg32) u32::from(exists), in(reg32) target, in(reg64) source, const size_of::<T>(),
            options(nostack)),
        simulator: {
            simulated::copy_async(target, source, size_of::<T>(), size_of::<T>() * usize::from(exists));
        },
    }
}

/// Does [`copy_async`], or [`copy_async_prefix`] if there is a `prefix`, under a predicate. A branch
/// would keep the instructions around it from being scheduled together.
///
/// # Safety
/// As for those, if the copy `is_wanted`.
pub unsafe fn copy_async_if<T: Copy>(
    is_wanted: bool,
    target: Shared<T>,
    source: Global<T>,
    prefix: Option<u32>,
) {
    let (target, source) = (target.address(), source.address());
    backend! {
        gpu: match prefix {
            None => cp_async!(T, "{{ .reg .pred p; setp.ne.u32 p, {}, 0; @p ", "[{}], [{}], {}; }}",
                in(reg32) u32::from(is_wanted), in(reg32) target, in(reg64) source,
                const size_of::<T>(), options(nostack)),
            Some(bytes) => cp_async!(T, "{{ .reg .pred p; setp.ne.u32 p, {}, 0; @p ", "[{}], [{}], {}, {}; }}",
                in(reg32) u32::from(is_wanted), in(reg32) target, in(reg64) source,
                const size_of::<T>(), in(reg32) bytes, options(nostack)),
        },
        simulator: if is_wanted {
            let bytes = prefix.map_or(size_of::<T>(), |bytes| bytes as usize);
            simulated::copy_async(target, source, size_of::<T>(), bytes);
        },
    }
}

/// Makes a group of the copies that this thread has started since the last call.
pub fn commit_copies() {
    backend! {
        // SAFETY: touches no memory.
        gpu: unsafe { asm!("cp.async.commit_group;", options(nostack)) },
        simulator: simulated::commit_copies(),
    }
}

/// Waits for this thread's groups of copies, except for the newest `pending`, at most 3.
pub fn wait_for_copies(pending: u32) {
    backend! {
        // SAFETY: only waits. The count must be a literal in PTX.
        gpu: unsafe {
            match pending {
                0 => asm!("cp.async.wait_group 0;", options(nostack)),
                1 => asm!("cp.async.wait_group 1;", options(nostack)),
                2 => asm!("cp.async.wait_group 2;", options(nostack)),
                _ => asm!("cp.async.wait_group 3;", options(nostack)),
            }
        },
        simulator: simulated::wait_for_copies(pending.min(3)),
    }
}
