//! What your own kernels are written with. `ferrokern-build` compiles them, and `ferrokern::Module` launches
//! them on Ferrokern's arrays: on a GPU, or on the simulator, which checks every access.
//!
//! | to write | use |
//! |---|---|
//! | a function of each element, or a reduction of one, with no `unsafe` | [`fuse!`] |
//! | anything else | [`Kernel`] and [`export!`] |
//!
//! Every function is inlined, and every loop with constant bounds is unrolled. So small arrays live in
//! registers, if loops go over them by index. A panic is a trap on the GPU.

#![no_std]

mod fused;
pub mod math;

pub use ferrokern_kernels::kernel::{Exported, Kernel, Params};
pub use fused::{MapFunction, ReduceFunction};
pub use half::{bf16, f16};

/// The hardware. The simulator sees only what goes through these.
pub mod arch {
    pub use ferrokern_kernels::arch::{
        Global, Shared, WARP_SIZE, ballot, commit_copies, copy_async, lane_index, shuffle,
        shuffle_xor, sync_block, sync_warp, thread_index, wait_for_copies, warp_index,
    };
}

/// What one warp does together.
pub mod warp {
    pub use ferrokern_kernels::warp::reduce;
}

/// What one block does together.
pub mod block {
    pub use ferrokern_kernels::block::{for_each_index, reduce};
}

/// What [`warp::reduce`] and [`block::reduce`] combine `f32`, `f64`, `i32` or `i64` by.
pub mod operator {
    pub use ferrokern_kernels::operator::{Add, Max, Min, Mul};
}

/// What the macros expand to. Not part of the supported API.
#[doc(hidden)]
pub mod internals {
    pub use ferrokern_kernels::elementwise::{Function, MapOp};
    pub use ferrokern_kernels::entry_point;
    pub use ferrokern_kernels::kernel::{enter_exported, fingerprint};

    pub use crate::fused::{MOST_INPUTS, ResultOf, kernels, number};
}

/// Gives each of your [`Kernel`]s an entry point of some name, so that it can be launched.
///
/// ```
/// use ferrokern_device::arch::{Global, thread_index};
/// use ferrokern_device::{Kernel, export};
///
/// /// Numbers 32 elements for each block.
/// pub struct Iota;
///
/// impl Kernel for Iota {
///     type Params = Global<i64>;
///     const THREADS: u32 = 32;
///
///     unsafe fn run(out: &Global<i64>, block: u64) {
///         let index = 32 * block as i64 + i64::from(thread_index());
///         unsafe { out.offset(index).store(index) };
///     }
/// }
///
/// export!(iota = Iota);
/// ```
#[macro_export]
macro_rules! export {
    ($($name:ident = $kernel:ty),+ $(,)?) => {$(
        $crate::export_as!($name, $kernel, $kernel, stringify!($kernel));
    )+};
}

#[doc(hidden)]
#[macro_export]
macro_rules! export_as {
    ($name:ident, $type:ty, $kernel:ty, $declaration:expr) => {
        // SAFETY: the entry point follows.
        unsafe impl $crate::Exported for $type {
            type Kernel = $kernel;
            const NAME: &'static str = stringify!($name);
            const FINGERPRINT: u32 = $crate::internals::fingerprint::<$kernel>($declaration);
        }

        $crate::internals::entry_point!(
            stringify!($name),
            $kernel,
            $crate::internals::enter_exported::<$type>
        );
    };
}
