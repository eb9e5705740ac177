//! Reduces one value from each thread.

use crate::arch::{Shared, WARP_SIZE, lane_index, sync_block, warp_index};
use crate::operator::Monoid;
use crate::scalar::Scalar;
use crate::warp;

/// Combines the values of `threads` threads in a fixed order, and gives every thread the result.
/// It passes one block barrier.
///
/// # Safety
/// Every thread of the block must reach this same call. `scratch` must have room for a value per
/// warp, with a barrier since its last use.
pub unsafe fn reduce<T: Scalar, Op: Monoid<T>>(value: T, threads: u32, scratch: Shared<T>) -> T {
    let of_warp = warp::reduce::<T, Op>(value, WARP_SIZE);
    if lane_index() == 0 {
        scratch.offset(warp_index()).store(of_warp);
    }
    sync_block();
    let mut total = scratch.load();
    for warp in 1..threads / WARP_SIZE {
        total = Op::apply(total, scratch.offset(warp).load());
    }
    total
}
