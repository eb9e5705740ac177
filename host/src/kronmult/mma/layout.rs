//! How a tile lies in shared memory, and how the lanes of a warp find different banks in it.

use std::ops::Range;

use arrayvec::ArrayVec;
use ferrokern_kernels::index::Divisor;
use ferrokern_kernels::kronmult::RowMap;
use ferrokern_kernels::kronmult::mma::{MmaPassSpec, Places, TILE_RANK};
use ferrokern_kernels::scalar::VECTOR_BYTES;

use crate::kronmult::problem::FactorShape;

/// Bytes in a row of all banks.
const BANK_BYTES: u32 = 128;

/// The tasks of a step whose bank conflicts stand for all.
const SAMPLES: u32 = 4;

/// What it costs to move a tile by elements in place of vectors, in accesses to each element.
const WITHOUT_VECTORS: f64 = 0.5;

/// What it costs besides to move one by a walk in place of runs.
const WITHOUT_RUNS: f64 = 1.5;

/// TMA takes longer over shorter runs than the threads would.
const LEAST_RUN_BYTES: u32 = 1024;

#[derive(Clone, Copy)]
pub struct Axis {
    /// Its length before the pass and after it.
    pub extents: [u32; 2],
    pub stride: u32,
    /// Which of the stage's factors acts on it, if any does.
    pub factor: Option<usize>,
}

impl Axis {
    fn room(&self) -> u32 {
        self.extents[0].max(self.extents[1])
    }
}

/// An extent and a stride for each axis, the slowest first.
pub type Extents = ArrayVec<(u32, u32), TILE_RANK>;

#[derive(Clone)]
pub struct Layout {
    /// The slowest first. A depth or a width of one is no axis.
    pub axes: ArrayVec<Axis, TILE_RANK>,
    /// The axes that have a factor, in the order of their steps.
    pub steps: ArrayVec<usize, TILE_RANK>,
    /// The most columns of factors whose steps are taken in pairs, if any are. They must have more than half as many.
    pub pairs: Option<u32>,
    /// Whether the first axis is a depth.
    pub has_depth: bool,
}

impl Layout {
    /// With strides that avoid the worst conflicts, unless it has too many axes.
    pub fn new(
        factors: &[FactorShape],
        [depth, width]: [u32; 2],
        pairs: Option<u32>,
    ) -> Option<Self> {
        let idle =
            |len: u32| (len > 1).then_some(Axis { extents: [len; 2], stride: 0, factor: None });
        let own = factors.iter().enumerate().map(|(index, factor)| Axis {
            extents: [factor.columns as u32, factor.rows as u32],
            stride: 0,
            factor: factor.is_dense().then_some(index),
        });
        let mut axes = ArrayVec::<_, TILE_RANK>::new();
        for axis in idle(depth).into_iter().chain(own).chain(idle(width)) {
            axes.try_push(axis).ok()?;
        }
        let mut steps: ArrayVec<_, TILE_RANK> =
            (0..axes.len()).rev().filter(|&axis| axes[axis].factor.is_some()).collect();
        // Shrinking first leaves fewer fibres to the other steps.
        let growth =
            |axis: usize| f64::from(axes[axis].extents[1]) / f64::from(axes[axis].extents[0]);
        steps.sort_by(|&a, &b| growth(a).total_cmp(&growth(b)));
        let mut layout = Self { axes, steps, pairs, has_depth: depth > 1 };
        layout.pad_from(layout.axes.len() - 1, 1);
        Some(layout)
    }

    /// Gives an `axis` this `stride`, and each slower one the least that is no multiple of eight.
    fn pad_from(&mut self, axis: usize, mut stride: u32) {
        for axis in self.axes[..=axis].iter_mut().rev() {
            axis.stride = stride;
            stride *= axis.room();
            stride += if stride.is_multiple_of(8) { 4 } else { 0 };
        }
    }

    /// Elements that it takes.
    pub fn len(&self) -> u32 {
        self.axes[0].room() * self.axes[0].stride
    }

    /// Its axes before the pass, for a `side` of 0, or after it.
    pub fn extents(&self, side: usize) -> Extents {
        self.axes.iter().map(|axis| (axis.extents[side], axis.stride)).collect()
    }

    /// The steps that are taken together: one, or a pair.
    pub fn sweeps(&self) -> impl Iterator<Item = Range<usize>> {
        let suits = |step: usize| {
            let columns = self.steps.get(step).map(|&axis| self.axes[axis].extents[0]);
            columns
                .zip(self.pairs)
                .is_some_and(|(columns, most)| (most / 2 + 1..=most).contains(&columns))
        };
        let from = move |first: usize| {
            let is_pair = suits(first) && suits(first + 1);
            (first < self.steps.len()).then(|| first..first + 1 + usize::from(is_pair))
        };
        std::iter::successors(from(0), move |last| from(last.end))
    }

    /// The axes that the fibres of a `sweep` are counted along.
    pub fn fibres(&self, sweep: &Range<usize>) -> Extents {
        let others = self
            .axes
            .iter()
            .enumerate()
            .filter(|(index, _)| !self.steps[sweep.clone()].contains(index));
        let is_done = |index: usize| self.steps[..sweep.start].contains(&index);
        others
            .map(|(index, axis)| (axis.extents[usize::from(is_done(index))], axis.stride))
            .collect()
    }

    /// The tasks of a `sweep`.
    pub fn tasks(&self, spec: &MmaPassSpec, sweep: &Range<usize>) -> u32 {
        count(&self.fibres(sweep)).div_ceil(if sweep.len() == 2 {
            spec.planes
        } else {
            spec.fibres
        })
    }

    /// Whether every line along the slowest axis is made of whole vectors of this many `lanes`.
    pub fn has_vectors(&self, side: usize, lanes: u32) -> bool {
        let (extents, mut len) = (self.extents(side), 1);
        let mut slower = extents[1..].iter().rev().peekable();
        while let Some((extent, _)) = slower.next_if(|&&(_, stride)| stride == len) {
            len *= extent;
        }
        let strides = slower.chain(&extents[..1]).map(|&(_, stride)| stride);
        strides.chain([len]).all(|elements| elements.is_multiple_of(lanes))
    }

    /// The length of its [runs](ferrokern_kernels::kronmult::mma::Runs) before the pass or after it, and the axes that they lie along, if
    /// they suit TMA. A depth is never part of a run, and its stride is left to the caller to check.
    pub fn runs(&self, side: usize, lanes: u32) -> Option<(u32, Extents)> {
        let (mut slower, mut len) = (self.extents(side), 1);
        let within_depth = usize::from(self.has_depth);
        while slower.len() > within_depth && slower[slower.len() - 1].1 == len {
            len *= slower.pop()?.0;
        }
        let mut dense = len;
        for &(extent, stride) in slower[within_depth..].iter().rev() {
            (stride % lanes == dense % lanes).then_some(())?;
            dense *= extent;
        }
        (len / lanes * VECTOR_BYTES as u32 >= LEAST_RUN_BYTES).then_some((len, slower))
    }

    /// Whether it has such runs for vectors that are dense.
    pub fn has_runs(&self, side: usize, lanes: u32) -> bool {
        let extents = self.extents(side);
        self.runs(side, lanes).is_some()
            && (!self.has_depth || extents[0].1 % lanes == count(&extents[1..]) % lanes)
    }

    /// Tries other strides, from the fastest axis on, for fewer conflicts in no more than this `room`. It spares the runs of the sides that are
    /// `in_runs`.
    pub fn avoid_bank_conflicts(&mut self, spec: &MmaPassSpec, room: u32, in_runs: [bool; 2]) {
        let lanes = (VECTOR_BYTES / spec.dtype.size()) as u32;
        let accesses = |layout: &Self| {
            let steps = layout.sweeps().map(|sweep| match sweep.len() {
                1 => 2.0 * layout.row_weights(spec, sweep.start).0,
                _ => layout.pair_conflicts(spec, sweep.start),
            });
            let moving = |side: usize| {
                let walking = if layout.has_vectors(side, lanes) { 0.0 } else { WITHOUT_VECTORS };
                match in_runs[side] {
                    true if layout.has_runs(side, lanes) => 0.0,
                    true => walking + WITHOUT_RUNS,
                    false => walking,
                }
            };
            steps.sum::<f64>() + moving(0) + moving(1)
        };
        let mut least = accesses(self);
        for axis in (0..self.axes.len() - 1).rev() {
            let dense = self.axes[axis + 1].stride * self.axes[axis + 1].room();
            for stride in dense..dense + 16 {
                let mut other = self.clone();
                other.pad_from(axis, stride);
                if other.len() <= room
                    && let found = accesses(&other)
                    && found < least
                {
                    (least, *self) = (found, other);
                }
            }
        }
    }

    /// How many times longer than without conflicts the load of a pair of steps takes, plus its store.
    fn pair_conflicts(&self, spec: &MmaPassSpec, first: usize) -> f64 {
        let [a, b] = [first, first + 1].map(|step| self.axes[self.steps[step]]);
        let access = |lines: Axis, side: usize, along: Axis| {
            let starts =
                (0..lines.extents[side].min(banks(spec) / 4)).map(|line| line * lines.stride);
            wavefronts(spec, starts, along.stride)
        };
        access(b, 0, a) + access(a, 1, b)
    }

    /// The best [weights](ferrokern_kernels::kronmult::mma::MmaStep::row_weights) of a `step`, after how many
    /// times longer than without conflicts its accesses then take.
    pub fn row_weights(&self, spec: &MmaPassSpec, step: usize) -> (f64, [u32; 5]) {
        let (fibres, stride) = (self.fibres(&(step..step + 1)), self.axes[self.steps[step]].stride);
        let (places, count) = (places(&fibres), count(&fibres));
        let tasks = count.div_ceil(spec.fibres);
        let starts: ArrayVec<ArrayVec<u32, 32>, { SAMPLES as usize }> = (0..SAMPLES.min(tasks))
            .map(|sample| sample * tasks / SAMPLES.min(tasks) * spec.fibres)
            .map(|first| {
                (first..count).take(spec.fibres as usize).map(|at| places.of(at)).collect()
            })
            .collect();
        let conflicts = |together: u32| {
            let of_lanes = |starts: &[u32], rest: u32| {
                let own = (0..).zip(starts).filter(|(fibre, _)| fibre & !together == rest);
                wavefronts(spec, own.map(|(_, &start)| start), stride)
            };
            let rests = [0, (spec.fibres - 1) & !together];
            let all = starts.iter().flat_map(|starts| rests.map(|rest| of_lanes(starts, rest)));
            all.sum::<f64>() / (rests.len() * starts.len()) as f64
        };
        let choices = (0..spec.fibres).filter(|bits| 4 << bits.count_ones() == banks(spec));
        let best = choices.map(|bits| (conflicts(bits), bits)).min_by(|a, b| a.0.total_cmp(&b.0));
        let (conflicts, together) = best.unwrap_or((1.0, 0));
        let mut weights = [1, 2, 4, 8, 16];
        weights.sort_by_key(|weight| weight & together == 0);
        (conflicts, weights)
    }
}

/// Elements in a row of all banks, and so the lanes that share a wavefront.
fn banks(spec: &MmaPassSpec) -> u32 {
    BANK_BYTES / spec.dtype.size() as u32
}

/// The wavefronts of lanes that take four elements, `stride` apart, from each of `starts`.
fn wavefronts(spec: &MmaPassSpec, starts: impl Iterator<Item = u32>, stride: u32) -> f64 {
    let mut hits = [0u8; 32];
    for place in starts.flat_map(|start| [0, 1, 2, 3].map(|k| start + k * stride)) {
        hits[(place % banks(spec)) as usize] += 1;
    }
    f64::from(hits.into_iter().fold(1, u8::max))
}

/// How many elements these axes have.
pub fn count(axes: &[(u32, u32)]) -> u32 {
    axes.iter().map(|&(extent, _)| extent).product()
}

/// The places along all but one of a tile's axes.
pub fn places(axes: &[(u32, u32)]) -> Places {
    let mut axes = axes.iter().rev().filter(|&&(extent, _)| extent > 1);
    let (mut len, stride) = axes.next().copied().unwrap_or((1, 1));
    let (mut places, mut reach) = (Places { stride, ..Places::default() }, len * stride);
    let mut gaps = places.gaps.iter_mut();
    for &(extent, stride) in axes {
        if stride > reach
            && let Some(gap) = gaps.next()
        {
            *gap = RowMap { len: Divisor::new(len), gap: stride - reach };
        }
        (len, reach) = (len * extent, extent * stride);
    }
    places
}
