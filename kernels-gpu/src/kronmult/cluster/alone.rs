//! The same pass for an odd order whose vectors fit one block, which needs no other.
//!
//! TMA brings a whole vector into shared memory. There a thread applies a pair of factors to a plane at a time, by multiply-adds:
//! the tensor cores would spend most of their time on padding. The last pair adds to the output, which stays in registers.

use core::marker::PhantomData;

use super::pair::{COPY_LEN, entries, fetch_factor};
use super::{ClusterPassParams, ClusterPassSpec, with_stride};
use crate::arch::{
    Barrier, Eviction, Global, Shared, Target, WARP_SIZE, commit_copies, copy_async,
    fence_proxy_async, lane_index, launch_dependents, opaque, sync_block, thread_index,
    uniform_warp_index, wait_for_copies,
};
use crate::index::array_of;
use crate::kernel::Kernel;
use crate::kronmult::Output;
use crate::scalar::{Real, Vector};

const THREADS: u32 = 256;

/// The pass for factors of `N` × `N`, with up to `TURNS` planes for a thread.
pub struct BlockPass<T, const N: usize, const TURNS: usize>(PhantomData<T>);

type Plane<T, const N: usize> = [[T; N]; N];

impl<T: Real, const N: usize, const TURNS: usize> Kernel for BlockPass<T, N, TURNS> {
    type Params = ClusterPassParams;
    const SPEC: ClusterPassSpec = ClusterPassSpec {
        dtype: T::DTYPE,
        size: N as u32,
        rows: Self::SIDE,
        shared_bytes: (Self::BUFFER + T::LANES as u32 + Self::LEN) * size_of::<T>() as u32,
    };
    const THREADS: u32 = THREADS;
    const BLOCKS_PER_SM: u32 = (size_of::<f64>() / size_of::<T>()) as u32;
    const TARGET: Target = Target::Sm90;

    unsafe fn run(params: &ClusterPassParams, block: u64) {
        const { assert!(N % 2 == 1 && Self::PLANES.div_ceil(THREADS) == TURNS as u32) }
        let (groups, memory) = (&params.groups, Shared::<T>::START.in_register());
        let first = groups.first + block * groups.split_stride;
        let (count, mut done) = ((groups.end - first).min(groups.split_stride) as u32, 0);
        let item = |done: u32| first + u64::from(done);
        let output =
            |done: u32| groups.output(&params.y, T::from_raw(params.beta), block, item(done));
        launch_dependents();
        if thread_index() == 0 {
            Self::ARRIVAL.init(1);
            fence_proxy_async();
        }
        sync_block();
        let mut buffer = Self::fetch(params, first, memory);
        while done < count {
            let (start, old @ Output { beta, end, .. }) = (done, output(done));
            let (end, mut sums) = ((end - first) as u32, [[[T::ZERO; N]; N]; TURNS]);
            if beta != T::ZERO {
                Self::for_each_sum(old, &mut sums, |sum, at| *sum = at.load());
                if beta != T::ONE {
                    sums =
                        array_of(|turn| array_of(|i| array_of(|j| sums[turn][i][j].times(beta))));
                }
            }
            while done < end {
                Self::wait(params, memory, done % 2);
                done = opaque(done + 1);
                Self::apply_in_place(memory.offset(Self::COPIES + 4 * COPY_LEN), buffer, 1);
                if done < count && thread_index() == 0 && params.x.stride == 1 {
                    params.x.items.locate::<T>(item(done)).prefetch_run(Self::LEN);
                }
                Self::apply_in_place(
                    memory.offset(Self::COPIES + 2 * COPY_LEN),
                    buffer,
                    Self::SIDE,
                );
                for turn in 0..TURNS {
                    let plane = opaque(thread_index()) + turn as u32 * THREADS;
                    if plane < Self::PLANES {
                        let copies = memory.offset(Self::COPIES);
                        let halfway = Self::apply_first(copies, buffer.offset(plane), Self::PLANES);
                        for j in 0..N {
                            let column = Self::apply_second(
                                copies,
                                &halfway,
                                j,
                                array_of(|i| sums[turn][i][j]),
                            );
                            (0..N).for_each(|i| sums[turn][i][j] = column[i]);
                        }
                    }
                }
                fence_proxy_async();
                sync_block();
                if done < count {
                    buffer = Self::fetch(params, item(done), memory);
                }
            }
            // It is found anew, so as to take no registers meanwhile.
            Self::for_each_sum(output(opaque(start)), &mut sums, |sum, at| at.store(*sum));
        }
    }
}

impl<T: Real, const N: usize, const TURNS: usize> BlockPass<T, N, TURNS> {
    const SIDE: u32 = (N * N) as u32;
    const PLANES: u32 = Self::SIDE.pow(2);
    const LEN: u32 = Self::SIDE.pow(3);

    /// The barrier that x reports to. The copies of the factors follow it, and then the buffer.
    const ARRIVAL: Barrier = Barrier(Shared::START);
    const COPIES: u32 = T::LANES as u32;
    const BUFFER: u32 = Self::COPIES + 6 * COPY_LEN;

    /// Starts to copy the factors and the vector of an `item`, and returns where that will be: as far into the buffer as it
    /// starts into 16 bytes, since TMA moves only whole ones.
    ///
    /// # Safety
    /// Every thread must reach this same call. The item must exist, and nothing may be using the `memory`.
    unsafe fn fetch(params: &ClusterPassParams, item: u64, memory: Shared<T>) -> Shared<T> {
        let (x, lanes, warp) =
            (params.x.items.locate::<T>(item), T::LANES as u32, uniform_warp_index());
        let shift = x.address() as u32 / size_of::<T>() as u32 % lanes;
        let (buffer, head) = (memory.offset(Self::BUFFER + shift), (lanes - shift) % lanes);
        let body = if params.x.stride == 1 { (Self::LEN - head) / lanes * lanes } else { 0 };
        if thread_index() == 0 {
            let bytes = body / lanes * size_of::<Vector<T>>() as u32;
            if bytes > 0 {
                let source = x.offset(head.into()).cast();
                Eviction::new(true).load_bytes(
                    buffer.offset(head).cast(),
                    source,
                    bytes,
                    Self::ARRIVAL,
                );
            }
            Self::ARRIVAL.arrive_expecting(bytes);
        }
        let mut single = opaque(thread_index());
        while single < Self::LEN - body {
            let index = if single < head { single } else { single + body };
            copy_async(buffer.offset(index), x.offset(i64::from(index) * params.x.stride));
            single = opaque(single + THREADS);
        }
        if warp < 6 {
            let copy = memory.offset(Self::COPIES + warp * COPY_LEN);
            fetch_factor::<T, N>(params, (item, warp), (copy, warp % 2 == 1));
        }
        commit_copies();
        buffer
    }

    /// Waits for a fetch of this `parity`, and multiplies the first factor by α.
    ///
    /// # Safety
    /// Every thread must reach this same call.
    unsafe fn wait(params: &ClusterPassParams, memory: Shared<T>, parity: u32) {
        wait_for_copies(0);
        if uniform_warp_index() == 0 {
            for turn in 0..COPY_LEN / WARP_SIZE {
                let own = memory.offset(Self::COPIES + turn * WARP_SIZE + lane_index());
                own.store(own.load().times(T::from_raw(params.alpha)));
            }
            Self::ARRIVAL.wait(parity);
        }
        sync_block();
    }

    /// Applies the pair in these `copies` to the `buffer`, in whose planes the elements have this `stride`.
    ///
    /// # Safety
    /// Every thread must reach this same call, with both settled.
    unsafe fn apply_in_place(copies: Shared<T>, buffer: Shared<T>, stride: u32) {
        let mut plane = opaque(thread_index());
        while plane < Self::PLANES {
            let corner = buffer.offset(plane / stride * stride * Self::SIDE + plane % stride);
            let halfway = Self::apply_first(copies, corner, stride);
            for j in 0..N {
                let column = Self::apply_second(copies, &halfway, j, [T::ZERO; N]);
                (0..N).for_each(|i| corner.offset((i * N + j) as u32 * stride).store(column[i]));
            }
            plane = opaque(plane + THREADS);
        }
        sync_block();
    }

    /// The first factor of the pair in these `copies`, times the plane at this `corner`.
    ///
    /// # Safety
    /// Both must be settled.
    unsafe fn apply_first(copies: Shared<T>, corner: Shared<T>, stride: u32) -> Plane<T, N> {
        let mut product = [[T::ZERO; N]; N];
        for k in 0..N {
            let column: [T; N] = entries(copies, k as u32);
            for j in 0..N {
                let element = corner.offset((k * N + j) as u32 * stride).load();
                (0..N).for_each(|i| product[i][j] = column[i].mul_add(element, product[i][j]));
            }
        }
        product
    }

    /// `sums` plus column `j` of the `halfway` result times the transpose of the second factor.
    ///
    /// # Safety
    /// The `copies` must be settled.
    unsafe fn apply_second(
        copies: Shared<T>,
        halfway: &Plane<T, N>,
        j: usize,
        sums: [T; N],
    ) -> [T; N] {
        let row: [T; N] = entries(copies.offset(COPY_LEN), j as u32);
        array_of(|i| (0..N).fold(sums[i], |sum, k| row[k].mul_add(halfway[i][k], sum)))
    }

    /// Visits each of this thread's `sums` that exists, with its place in the `output`.
    fn for_each_sum(
        output: Output<T>,
        sums: &mut [Plane<T, N>; TURNS],
        visit: impl Fn(&mut T, Global<T>),
    ) {
        with_stride(output.stride, |stride| {
            for turn in 0..TURNS {
                let plane = opaque(thread_index()) + turn as u32 * THREADS;
                let corner = output.vector.offset(i64::from(plane) * stride);
                if plane < Self::PLANES {
                    for index in 0..N * N {
                        let at = corner.offset(index as i64 * i64::from(Self::PLANES) * stride);
                        visit(&mut sums[turn][index / N][index % N], at);
                    }
                }
            }
        });
    }
}
