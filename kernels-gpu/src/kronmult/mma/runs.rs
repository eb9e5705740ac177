//! Moves a tile as a few long runs, by TMA, which takes no instruction for each element.
//!
//! TMA moves only whole vectors. So the tile lies as far into its buffer as it starts into a vector of x, and the first and last
//! elements of a run go singly. The block's first warp does all of this, with a run in each lane.

use super::walk::Tile;
use super::{Phase, Runs};
use crate::arch::{
    Barrier, Eviction, Global, Shared, WARP_SIZE, copy_async_if, fence_proxy_async, lane_index,
    opaque, sync_warp, uniform_warp_index, wait_for_stores,
};
use crate::scalar::{Scalar, Vector};

/// The elements that `place` lies into a vector.
fn shift_of<T: Scalar>(place: Global<T>) -> u32 {
    place.address() as u32 / size_of::<T>() as u32 % T::LANES as u32
}

impl Phase {
    /// The barrier that runs report to, if x comes so.
    fn barrier(&self) -> Barrier {
        Barrier(Shared::<u8>::START.offset(self.barrier).cast())
    }

    /// # Safety
    /// Every thread must call this, before the first fetch.
    pub(super) unsafe fn prepare_runs(&self) {
        if self.runs[0].len > 0 && uniform_warp_index() == 0 && lane_index() == 0 {
            self.barrier().init(WARP_SIZE);
        }
    }

    /// Has the first warp wait for the runs of a fetch. Those have each `parity` in turn.
    ///
    /// # Safety
    /// Every thread must reach this same call.
    pub(super) unsafe fn wait_for_runs(&self, parity: u32) {
        if self.runs[0].len > 0 && uniform_warp_index() == 0 {
            self.barrier().wait(parity);
        }
    }
}

impl Tile<'_> {
    /// Starts to copy it from `vector` into `buffer`, and returns how far into that it starts.
    ///
    /// # Safety
    /// Every thread must reach this same call. The vector must be live and suit the runs. Nothing but stores of runs may be using
    /// the buffer.
    pub unsafe fn fetch_runs<T: Scalar>(&self, vector: Global<T>, buffer: Shared<T>) -> u32 {
        let (phase, runs) = (self.phase, &self.phase.runs[0]);
        let corner = vector.offset(self.corner[0] as i64 * runs.stride);
        let shift = shift_of(corner);
        if uniform_warp_index() == 0 {
            wait_for_stores::<0>();
            fence_proxy_async();
            sync_warp();
            let (eviction, mut bytes) = (Eviction::new(phase.is_streamed[0]), 0);
            let whole = |source: Global<T>, target: Shared<T>, len| {
                eviction.load_bytes(target.cast(), source.cast(), len, phase.barrier());
                bytes += len;
            };
            let single = |exists, source, target| copy_async_if(exists, target, source, None);
            self.for_each_run(runs, (corner, buffer.offset(shift)), whole, single);
            phase.barrier().arrive_expecting(bytes);
        }
        shift
    }

    /// Starts to copy it from `buffer` to `vector`, unless the two start differently within a vector. Tells whether it did.
    ///
    /// # Safety
    /// Every thread must reach this same call. The vector must be live and suit the runs, with this tile the block's alone. The
    /// buffer must be settled and fenced, and stay as it is until the first warp has waited for its stores.
    pub unsafe fn store_runs<T: Scalar>(&self, vector: Global<T>, buffer: Shared<T>) -> bool {
        let runs = &self.phase.runs[1];
        let corner = vector.offset(self.corner[0] as i64 * runs.stride);
        let suits = shift_of(corner) * size_of::<T>() as u32 == buffer.within::<Vector<T>>().1;
        if suits && uniform_warp_index() == 0 {
            let eviction = Eviction::new(self.phase.is_streamed[1]);
            let whole = |target: Global<T>, source: Shared<T>, len| {
                eviction.store_bytes(target.cast(), source.cast(), len);
            };
            let single = |exists, target: Global<T>, source: Shared<T>| {
                if exists {
                    target.store(source.load());
                }
            };
            self.for_each_run(runs, (corner, buffer), whole, single);
        }
        suits
    }

    /// Deals the runs out to a warp. It visits the `whole` vectors of each with their bytes, and each `single` element that may be left.
    fn for_each_run<T: Scalar>(
        &self,
        runs: &Runs,
        (corner, buffer): (Global<T>, Shared<T>),
        mut whole: impl FnMut(Global<T>, Shared<T>, u32),
        single: impl Fn(bool, Global<T>, Shared<T>),
    ) {
        let (lanes, mut run) = (T::LANES as u32, opaque(lane_index()));
        while run < self.depth * runs.count.get() {
            let (outer, within) = runs.count.div_rem(run);
            let global =
                corner.offset(i64::from(outer) * runs.stride + i64::from(within * runs.len));
            let shared = buffer.offset(runs.places.of(run));
            let start = (lanes - shift_of(global)) % lanes;
            let end = start + (runs.len - start) / lanes * lanes;
            whole(
                global.offset(start.into()),
                shared.offset(start),
                (end - start) * size_of::<T>() as u32,
            );
            for at in 0..lanes - 1 {
                single(at < start, global.offset(at.into()), shared.offset(at));
                single(
                    end + at < runs.len,
                    global.offset((end + at).into()),
                    shared.offset(end + at),
                );
            }
            run = opaque(run + WARP_SIZE);
        }
    }
}
