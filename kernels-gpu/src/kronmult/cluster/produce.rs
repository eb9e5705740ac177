//! The producers: they load the rows of x, and apply the last four factors to them.

use super::pair::{Dealing, Lines, Pair, STRIP, own_planes};
use super::{ClusterPass, ClusterPassParams, ROUNDS_BEFORE_SENDING, Split, with_stride};
use crate::arch::{Global, Shared, opaque, wait_for_cluster};
use crate::index::array_of;
use crate::scalar::Real;

/// One of a lane's two planes in a stage. If it does not exist, the last stands in for it.
#[derive(Clone, Copy)]
struct Plane {
    row: u32,
    /// Its index in the row.
    index: u32,
    exists: bool,
}

impl<T: Real, const N: usize, const CLUSTER: u32, const ROWS: u32, const PRODUCERS_START: bool>
    ClusterPass<T, N, CLUSTER, ROWS, PRODUCERS_START>
{
    /// # Safety
    /// Every lane of every producer must call this, with the index of its `warp`.
    pub(super) unsafe fn produce(params: &ClusterPassParams, split: Split, warp: u32) {
        let planes: [Plane; 2] = array_of(|half| {
            let (plane, all) = (warp * STRIP + own_planes()[half], ROWS * Self::SIDE);
            let is_whole = all.is_multiple_of(STRIP);
            let own = opaque(if is_whole { plane } else { plane.min(all - 1) });
            Plane {
                row: own / Self::SIDE,
                index: own % Self::SIDE,
                exists: is_whole || plane < all,
            }
        });
        let none = [[[T::ZERO; 2]; 2]; N];
        let (mut round, mut lines) = (0u32, none);
        while round < split.rounds + ROUNDS_BEFORE_SENDING {
            if Self::producers_start(params) {
                Self::start_round::<true>(params, split, round, warp);
            }
            Self::prefetch_x::<true>(params, split, round, warp);
            // The second pair goes first, which gives the loads time to arrive.
            if Self::has_stage(split, round.wrapping_sub(2)) {
                let places = Self::places(Self::stage(split, round - 2), planes, [Self::PITCH, 1]);
                let halfway = Self::gather(Dealing::IN_TURN, |half, element| {
                    places[half].offset(element).load()
                });
                Self::apply(
                    Self::copies(split, 1, round),
                    (halfway, Dealing::IN_TURN),
                    (places, planes),
                    1,
                );
            }
            if Self::has_stage(split, round.wrapping_sub(1)) {
                let places = Self::places(Self::stage(split, round - 1), planes, [1, Self::PITCH]);
                Self::apply(
                    Self::copies(split, 0, round),
                    (lines, Dealing::global::<N>()),
                    (places, planes),
                    Self::PITCH,
                );
            }
            Self::end_round();
            lines = none;
            if Self::has_stage(split, round) {
                let (item, stage) = Self::stage_of(split, round);
                let x = params.x.items.locate(item);
                lines =
                    with_stride(params.x.stride, |stride| Self::load((x, stride), stage, planes));
            }
            wait_for_cluster();
            round = opaque(round + 1);
        }
    }

    /// This lane's `planes` along axes 2 and 3, in a `stage` of the vector `x`. The last row stands in for any beyond it.
    ///
    /// # Safety
    /// The vector, of that stride, must be live.
    unsafe fn load((x, stride): (Global<T>, i64), stage: u32, planes: [Plane; 2]) -> [Lines<T>; N] {
        let starts: [_; 2] = array_of(|half| {
            let row = (stage * ROWS + planes[half].row).min(Self::SIDE - 1);
            let line = row * Self::SIDE + Dealing::global::<N>().own(0);
            x.offset(i64::from(line * Self::SIDE + planes[half].index) * stride)
        });
        Self::gather(Dealing::global::<N>(), |half, element| {
            starts[half].offset(i64::from(element * Self::SIDE) * stride).load()
        })
    }

    /// This lane's share of a strip. `load` takes one of its planes, and how far an element lies beyond its first.
    fn gather(dealing: Dealing, load: impl Fn(usize, u32) -> T) -> [Lines<T>; N] {
        array_of(|line| {
            array_of(|half| {
                array_of(|turn| {
                    if dealing.has::<N>(turn) {
                        load(half, (line * N) as u32 + turn as u32 * dealing.per_turn)
                    } else {
                        T::ZERO
                    }
                })
            })
        })
    }

    /// Applies the pair in these `copies` to a `strip`, and stores the results with this `stride`.
    ///
    /// # Safety
    /// Every lane must reach this same call, with the copies settled. The `places` of the `planes` that exist must be its alone.
    unsafe fn apply(
        copies: Shared<T>,
        (strip, dealing): ([Lines<T>; N], Dealing),
        (places, planes): ([Shared<T>; 2], [Plane; 2]),
        stride: u32,
    ) {
        Pair::new(copies, [dealing, Dealing::IN_TURN]).apply(strip, |line, results| {
            for slot in 0..4 {
                let (half, turn) = (slot / 2, slot % 2);
                if planes[half].exists & Dealing::IN_TURN.has::<N>(turn) {
                    places[half]
                        .offset((line * N + 4 * turn) as u32 * stride)
                        .store(results[half][turn]);
                }
            }
        });
    }

    /// This lane's first element of each of its `planes` in a `stage`. The `strides` are those of the planes and of their elements.
    fn places(stage: Shared<T>, planes: [Plane; 2], strides: [u32; 2]) -> [Shared<T>; 2] {
        array_of(|half| {
            let Plane { row, index, .. } = planes[half];
            stage.offset(
                row * Self::ROW_LEN + index * strides[0] + Dealing::IN_TURN.own(0) * strides[1],
            )
        })
    }
}
