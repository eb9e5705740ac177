//! The instructions of a simulated thread. Each panics if it is called outside a kernel.

use std::panic::Location;

use crate::cluster::{Cluster, Mailbox, PendingCopy, Stop, suspend, with_cluster};
use crate::{FaultKind, WARP_SIZE};

/// This thread's index in its block.
pub fn index() -> u32 {
    with_cluster(|cluster| cluster.place.1 as u32)
}

/// Threads in this block.
pub fn block_size() -> u32 {
    with_cluster(|cluster| cluster.grid.threads)
}

/// This block's index in the launch.
pub fn block_index() -> u32 {
    with_cluster(|cluster| cluster.first_block + cluster.place.0 as u32)
}

/// Waits for the whole block, and orders its shared memory.
#[track_caller]
pub fn sync_block() {
    suspend(Stop::BlockBarrier(Location::caller()));
}

/// Waits for the whole warp, and orders its shared memory.
#[track_caller]
pub fn sync_warp() {
    suspend(Stop::WarpBarrier(Location::caller()));
}

/// Faults on a card older than `needed`.
pub fn require_architecture(needed: u32) {
    execute(|cluster| match cluster.card.architecture {
        found if found < needed => Err(FaultKind::Architecture { needed, found }),
        _ => Ok(()),
    });
}

/// Posts `value`, waits for the warp, and shows `gather` what every lane posted. Shuffles and
/// matrix instructions are built on this.
///
/// # Safety
/// Every lane must post the same type, and `gather` must execute no instruction of this module.
#[track_caller]
pub unsafe fn exchange<T: Copy, R>(
    value: T,
    gather: impl FnOnce(&[T; WARP_SIZE], usize) -> R,
) -> R {
    const {
        assert!(size_of::<[T; WARP_SIZE]>() <= size_of::<Mailbox>());
        assert!(align_of::<T>() <= align_of::<Mailbox>());
    }
    let mailbox = with_cluster(|cluster| {
        let slots = cluster.mailboxes[cluster.open_mailbox].0.as_mut_ptr().cast::<T>();
        // SAFETY: the mailbox has room for a `T` per lane, as asserted above.
        unsafe { slots.add(cluster.running % WARP_SIZE).write(value) };
        cluster.open_mailbox
    });
    suspend(Stop::Exchange(Location::caller()));
    with_cluster(|cluster| {
        // SAFETY: every lane has posted a `T`, or the scheduler would not have resumed this one.
        let posted = unsafe { &*cluster.mailboxes[mailbox].0.as_ptr().cast() };
        gather(posted, cluster.running % WARP_SIZE)
    })
}

/// Reads global memory.
///
/// # Safety
/// Every bit pattern must be a valid `T`.
pub unsafe fn load_global<T: Copy>(address: u64) -> T {
    // SAFETY: the bytes were checked to lie in a buffer; the caller vouches for their meaning.
    unsafe {
        readable_global(address, size_of::<T>(), align_of::<T>()).cast::<T>().read_unaligned()
    }
}

/// Writes global memory.
///
/// # Safety
/// `T` must have no padding.
pub unsafe fn store_global<T: Copy>(address: u64, value: T) {
    let bytes = global_bytes(address, size_of::<T>(), align_of::<T>());
    // SAFETY: the bytes were checked to lie in a buffer, and all stay initialised.
    unsafe { bytes.cast::<T>().write_unaligned(value) }
}

/// Adds one to the counter at `address`, and returns what it held before.
pub fn count(address: u64) -> u32 {
    // SAFETY: a `u32` has no padding, and takes every bit pattern.
    unsafe {
        let before = load_global::<u32>(address);
        store_global(address, before.wrapping_add(1));
        before
    }
}

/// Waits until other blocks have brought the counter at `address` to `count`. Those that started earlier
/// have ended by now, as on a card with room for one block. So to wait at all is a fault.
pub fn wait_for_count(address: u64, count: u32) {
    // SAFETY: every bit pattern is a `u32`.
    if unsafe { load_global::<u32>(address) } < count {
        halt(FaultKind::WaitsForLaterBlock { address });
    }
}

/// Reads shared memory.
///
/// # Safety
/// Every bit pattern must be a valid `T`.
pub unsafe fn load_shared<T: Copy>(offset: u32) -> T {
    let bytes = readable_shared(offset, size_of::<T>(), align_of::<T>());
    // SAFETY: the bytes were checked to lie in shared memory; the caller vouches for their meaning.
    unsafe { bytes.cast::<T>().read_unaligned() }
}

/// Writes shared memory. Races are tracked by the 4-byte word, so threads may not share one.
///
/// # Safety
/// `T` must have no padding.
pub unsafe fn store_shared<T: Copy>(offset: u32, value: T) {
    let bytes = writable_shared(offset, size_of::<T>(), align_of::<T>());
    // SAFETY: the bytes were checked to lie in shared memory, and all stay initialised.
    unsafe { bytes.cast::<T>().write_unaligned(value) }
}

/// Starts to fill `len` bytes of shared memory with `valid` bytes from `source`, then zeros.
pub fn copy_async(target: u32, source: u64, len: usize, valid: usize) {
    execute(|cluster| {
        check_alignment(target.into(), len)?;
        check_alignment(source, len)?;
        cluster.shared[cluster.place.0].start_copy(cluster.place.1, target, len)?;
        let thread = &mut cluster.threads[cluster.running];
        let group = thread.committed_groups;
        thread.copies.push_back(PendingCopy { group, target, source, valid, len });
        Ok(())
    });
}

/// Closes the group of copies that this thread has started since the last call.
pub fn commit_copies() {
    with_cluster(|cluster| cluster.threads[cluster.running].committed_groups += 1);
}

/// Lands this thread's committed copies, except for the newest `pending` groups.
pub fn wait_for_copies(pending: u32) {
    execute(|cluster| {
        let thread = &mut cluster.threads[cluster.running];
        let due = thread.committed_groups.saturating_sub(pending.into());
        while let Some(copy) = thread.copies.pop_front_if(|copy| copy.group < due) {
            let target = cluster.shared[cluster.place.0].land_copy(
                cluster.place.1,
                copy.target,
                copy.len,
            )?;
            copy.bring(cluster.card, target)?;
        }
        Ok(())
    });
}

// These are not generic, so that a kernel's thousands of accesses compile to calls.

fn readable_global(address: u64, len: usize, alignment: usize) -> *const u8 {
    count_load();
    global_bytes(address, len, alignment)
}

fn readable_shared(offset: u32, len: usize, alignment: usize) -> *const u8 {
    count_load();
    execute(|cluster| {
        check_alignment(offset.into(), alignment)?;
        Ok(cluster.shared[cluster.place.0].read(cluster.place.1, offset, len)?.as_ptr())
    })
}

fn writable_shared(offset: u32, len: usize, alignment: usize) -> *mut u8 {
    execute(|cluster| {
        check_alignment(offset.into(), alignment)?;
        Ok(cluster.shared[cluster.place.0].write(cluster.place.1, offset, len)?.as_mut_ptr())
    })
}

/// A kernel may run for long without a barrier, but not without loads.
fn count_load() {
    let loads = with_cluster(|cluster| {
        cluster.card.loads = cluster.card.loads.wrapping_add(1);
        cluster.card.loads
    });
    if loads == 0 {
        suspend(Stop::Pause);
    }
}

fn global_bytes(address: u64, len: usize, alignment: usize) -> *mut u8 {
    execute(|cluster| {
        check_alignment(address, alignment)?;
        Ok(cluster.card.memory.bytes(address, len)?.as_mut_ptr())
    })
}

#[inline]
pub(crate) fn check_alignment(address: u64, alignment: usize) -> Result<(), FaultKind> {
    if address & (alignment as u64 - 1) == 0 {
        Ok(())
    } else {
        Err(FaultKind::Misaligned { address, alignment })
    }
}

/// Runs one instruction. If it faults, the thread never runs again.
#[inline]
pub(crate) fn execute<R>(instruction: impl FnOnce(&mut Cluster) -> Result<R, FaultKind>) -> R {
    with_cluster(instruction).unwrap_or_else(|kind| halt(kind))
}

#[cold]
fn halt(kind: FaultKind) -> ! {
    with_cluster(|cluster| cluster.fault = Some(kind));
    suspend(Stop::Fault);
    unreachable!("a thread was resumed after its fault")
}
