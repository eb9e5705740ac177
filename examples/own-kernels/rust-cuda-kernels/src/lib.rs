//! Kernels in rust-cuda's style, which plain `cust` launches.

#![cfg_attr(target_os = "cuda", no_std)]
#![allow(improper_ctypes_definitions, unexpected_cfgs, clippy::missing_safety_doc)]

use core::mem::MaybeUninit;
use core::sync::atomic::Ordering;

use cuda_std::atomic::AtomicF32;
use cuda_std::{address_space, kernel, shared, shared_array, thread};

#[kernel]
pub unsafe fn add(a: &[f32], b: &[f32], sum: *mut f32) {
    let index = thread::index_1d() as usize;
    if index < a.len() {
        *sum.add(index) = a[index] + b[index];
    }
}

/// The error function, from a `no_std` dependency.
#[kernel]
pub unsafe fn erf_of(x: &[f64], y: *mut f64) {
    let index = thread::index_1d() as usize;
    if let Some(&x) = x.get(index) {
        *y.add(index) = libm::erf(x);
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Shape {
    rows: u32,
    columns: u32,
}

/// Launch with a block of 16 × 16 threads for each tile.
#[kernel]
pub unsafe fn transpose(matrix: &[f32], shape: Shape, out: *mut f32) {
    #[address_space(shared)]
    static mut TILE: [[MaybeUninit<f32>; 17]; 16] = [[MaybeUninit::uninit(); 17]; 16];

    let (own, corner) = (thread::thread_idx(), thread::block_idx() * 16);
    let (row, column) = (corner.y + own.y, corner.x + own.x);
    if row < shape.rows && column < shape.columns {
        let value = matrix[(row * shape.columns + column) as usize];
        TILE[own.y as usize][own.x as usize] = MaybeUninit::new(value);
    }
    thread::sync_threads();
    let (row, column) = (corner.y + own.x, corner.x + own.y);
    if row < shape.rows && column < shape.columns {
        let value = TILE[own.x as usize][own.y as usize].assume_init();
        *out.add((column * shape.rows + row) as usize) = value;
    }
}

/// Launch with blocks of 64 threads.
#[kernel]
pub unsafe fn add_up(x: &[f32], total: &AtomicF32) {
    let (sums, own) = (shared_array![f32; 64], thread::thread_idx_x() as usize);
    *sums.add(own) = x.get(thread::index_1d() as usize).copied().unwrap_or(0.0);
    for half in [32, 16, 8, 4, 2, 1] {
        thread::sync_threads();
        if own < half {
            *sums.add(own) += *sums.add(own + half);
        }
    }
    if own == 0 {
        total.fetch_add(*sums, Ordering::Relaxed);
    }
}

/// The host sets it.
#[address_space(constant)]
#[no_mangle]
pub static SCALE: i32 = 0;

/// Launch with one block, and a thread and 4 bytes of shared memory for each element.
#[kernel]
pub unsafe fn reverse_and_scale(x: *mut i32) {
    let (staged, own) = (shared::dynamic_shared_mem::<i32>(), thread::thread_idx_x() as usize);
    *staged.add(own) = *x.add(own);
    thread::sync_threads();
    let scale = (&raw const SCALE).read_volatile();
    *x.add(own) = scale * *staged.add(thread::block_dim_x() as usize - 1 - own);
}
