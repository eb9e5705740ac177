//! Ends the command with a message and its own status, instead of an abort, when the host has no
//! memory left.

use std::alloc::{GlobalAlloc, Layout, System};

use crate::failure::MACHINE_FAILED;

#[global_allocator]
static ALLOCATOR: Exiting = Exiting;

struct Exiting;

// SAFETY: it passes each call on to the system's allocator.
unsafe impl GlobalAlloc for Exiting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's contract.
        or_exit(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        // SAFETY: the caller's contract.
        or_exit(unsafe { System.realloc(block, layout, bytes) }, bytes)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's contract.
        unsafe { System.dealloc(block, layout) }
    }
}

fn or_exit(block: *mut u8, bytes: usize) -> *mut u8 {
    if block.is_null() {
        // Standard error has no buffer, so this allocates nothing.
        crate::note(format_args!("error: out of memory: the host has no room for {bytes} bytes"));
        std::process::exit(MACHINE_FAILED.into());
    }
    block
}
