//! A kernel that does nothing, by which the bench measures the cost of a launch.

use cust_derive::DeviceCopyCore as DeviceCopy;

use crate::arch::WARP_SIZE;
use crate::kernel::{Kernel, Params};

/// Any launch will do. The field is there because PTX has no parameters of size zero.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct EmptyParams(pub u64);

impl Params for EmptyParams {
    type Spec = ();
}

/// The kernel.
pub struct Empty;

impl Kernel for Empty {
    type Params = EmptyParams;
    const SPEC: () = ();
    const THREADS: u32 = WARP_SIZE;
    const BLOCKS_PER_SM: u32 = 1;

    unsafe fn run(_: &EmptyParams, _: u64) {}
}
