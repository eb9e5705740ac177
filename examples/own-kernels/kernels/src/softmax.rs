//! The softmax of each row of a matrix.

use bytemuck::{Pod, Zeroable};
use ferrokern_device::arch::{Global, Shared, sync_block, thread_index};
use ferrokern_device::operator::{Add, Max};
use ferrokern_device::{Kernel, block, export, math};

/// Dense rows of `len`. Launch with a block for each, and 4 bytes of shared memory for each warp.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Rows {
    pub first: Global<f32>,
    pub len: i64,
}

pub struct Softmax;

impl Kernel for Softmax {
    type Params = Rows;
    const THREADS: u32 = 128;

    unsafe fn run(rows: &Rows, block: u64) {
        let row = rows.first.offset(block as i64 * rows.len);
        let own = (i64::from(thread_index())..rows.len).step_by(Self::THREADS as usize);
        let own = own.map(|column| row.offset(column));
        // SAFETY: each element has one thread, and all threads reach each reduction.
        unsafe {
            let max = own.clone().fold(f32::MIN, |max, x| max.max(x.load()));
            let max = block::reduce::<f32, Max>(max, Self::THREADS, Shared::START);
            let sum = own.clone().map(|x| math::exp(x.load() - max)).sum();
            sync_block(); // The second reduction overwrites what the first has to read.
            let sum = block::reduce::<f32, Add>(sum, Self::THREADS, Shared::START);
            own.for_each(|x| x.store(math::exp(x.load() - max) / sum));
        }
    }
}

export!(softmax = Softmax);
