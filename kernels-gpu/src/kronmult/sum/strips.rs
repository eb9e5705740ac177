//! The second factor on the tensor cores and the first by FMA, for orders whose sums a single warp can hold.
//!
//! A warp has some *strips* of eight columns of the inner axis, and takes a *turn* for each i of each item of its split:
//!
//! 1. The tensor cores apply the second factor along j, with the columns as the B operand.
//! 2. That result, times each entry of the first factor's column i, is added to the sums.
//!
//! Each lane fetches the very elements that it will use, some turns ahead, so the warps never meet.

use core::marker::PhantomData;

use super::{SumLayout, SumPassParams, SumPassSpec};
use crate::arch::{
    Eviction, F64Sm90, Global, Mma, Shared, Target, WARP_SIZE, commit_copies, computed_here,
    copy_async_or_zero, grid_dependency_wait, lane_index, opaque, sync_warp, uniform_warp_index,
    wait_for_copies,
};
use crate::gemm::Matrices;
use crate::index::array_of;
use crate::kernel::Kernel;
use crate::scalar::{Real, Vector};

/// Columns in a strip.
const STRIP: u32 = 8;
const WARPS: u32 = 4;
/// Turns that a warp has room for.
const STAGES: u32 = 8;
/// The most of the first factor's rows and of the second's columns, in fours.
const MOST_STEPS: usize = 4;

/// The pass for factors up to `SIZE` × `SIZE`, with `STRIPS` for a warp and at most this many registers in a thread.
pub struct SumInStrips<T, const SIZE: usize, const STRIPS: usize, const REGISTERS: u32>(
    PhantomData<T>,
);

/// For a strip and each row of the first factor, a lane's rows g and g + 8 of the second, and its columns 2t and 2t + 1.
type Sums<T, const SIZE: usize> = [[[T; 2]; 2]; SIZE];

impl<T: Real, const SIZE: usize, const STRIPS: usize, const REGISTERS: u32> Kernel
    for SumInStrips<T, SIZE, STRIPS, REGISTERS>
{
    type Params = SumPassParams;
    const SPEC: SumPassSpec = SumPassSpec {
        dtype: T::DTYPE,
        size: SIZE as u32,
        layout: SumLayout::Strips(STRIPS as u32),
        width: WARPS * Self::COLUMNS,
        shared_bytes: WARPS * STAGES * Self::STAGE * size_of::<T>() as u32,
    };
    const THREADS: u32 = WARPS * WARP_SIZE;
    const BLOCKS_PER_SM: u32 = 512 / REGISTERS;
    const TARGET: Target = Target::Sm90;
    const DEPENDENT_LAUNCH: bool = true;
    const WIDENS_TO_F64: bool = size_of::<T>() < size_of::<f64>();

    unsafe fn run(params: &SumPassParams, block: u64) {
        const { assert!(SIZE.is_multiple_of(T::LANES) && Self::STEPS <= MOST_STEPS) }
        grid_dependency_wait();
        let ((split, tile), warp) = (params.tiles.div_rem(block), uniform_warp_index());
        let left = tile * u64::from(Self::SPEC.width) + u64::from(warp * Self::COLUMNS);
        if left >= params.inner {
            return;
        }
        let columns = (params.inner - left).min(Self::COLUMNS.into()) as u32;
        let [first, end] = params.groups.items_of(split);
        let memory = Shared::<T>::START.offset(warp * STAGES * Self::STAGE).in_register();
        let mut ring = Ring::<T, SIZE, STRIPS>::new(params, memory, [first, end], (left, columns));
        for _ in 0..opaque(STAGES - 1) {
            ring.fetch_next(params);
        }

        let (mut sums, mut used) = ([[[[T::ZERO; 2]; 2]; SIZE]; STRIPS], 0);
        for item in first..end {
            let second = Self::second_factor(params, item);
            for _ in 0..opaque(params.shapes[0][1]) {
                wait_for_copies(STAGES - 2);
                sync_warp();
                ring.fetch_next(params);
                Self::take_turn(&mut sums, &second, memory.offset(used * Self::STAGE));
                used = (used + 1) % STAGES;
            }
        }
        // A thread must not end with copies in flight.
        wait_for_copies(0);
        for strip in 0..STRIPS {
            let before = strip as u32 * STRIP;
            let own = (left + u64::from(before), columns.saturating_sub(before));
            Self::write(params, split, own, sums[strip]);
        }
    }
}

impl<T: Real, const SIZE: usize, const STRIPS: usize, const REGISTERS: u32>
    SumInStrips<T, SIZE, STRIPS, REGISTERS>
{
    const STEPS: usize = Ring::<T, SIZE, STRIPS>::STEPS;
    const COLUMNS: u32 = STRIPS as u32 * STRIP;
    const STAGE: u32 = Ring::<T, SIZE, STRIPS>::STAGE;
    /// With no more than eight rows in the second factor, a lane's lower row never exists.
    const HALVES: usize = SIZE.div_ceil(8);

    /// That of an `item`, as the A operand of each step, padded with zeros.
    ///
    /// # Safety
    /// The item must exist.
    unsafe fn second_factor(params: &SumPassParams, item: u64) -> [[f64; 2]; MOST_STEPS] {
        let (Matrices { items, strides }, [rows, columns]) = (params.factors[1], params.shapes[1]);
        let (corner, lane) = (items.locate::<T>(item), opaque(lane_index()));
        array_of(|step| {
            array_of(|half| {
                let (row, column) = (lane / 4 + 8 * half as u32, lane % 4 + 4 * step as u32);
                let is_held = step < Self::STEPS && half < Self::HALVES;
                match is_held && (row < rows) & (column < columns) {
                    true => corner.offset(strides.at(row.into(), column.into())).load().into(),
                    false => 0.0,
                }
            })
        })
    }

    /// # Safety
    /// Every lane must reach this same call, with the `stage` settled.
    unsafe fn take_turn(
        sums: &mut [Sums<T, SIZE>; STRIPS],
        second: &[[f64; 2]; MOST_STEPS],
        stage: Shared<T>,
    ) {
        let mut halfway = [[[0.0; 2]; 2]; STRIPS];
        for slot in 0..Self::STEPS * STRIPS {
            let element = stage.offset(slot as u32 * WARP_SIZE + lane_index()).load();
            F64Sm90::multiply_add(
                second[slot / STRIPS],
                element.into(),
                &mut halfway[slot % STRIPS],
            );
        }
        let column = stage.offset(Self::STAGE - SIZE as u32).cast::<Vector<T>>();
        for vector in 0..SIZE / T::LANES {
            let entries = column.offset(vector as u32).load();
            for index in 0..STRIPS * Self::HALVES * 2 {
                let (strip, half, pair) =
                    (index / 2 / Self::HALVES, index / 2 % Self::HALVES, index % 2);
                for lane in 0..T::LANES {
                    let sum = &mut sums[strip][vector * T::LANES + lane][half][pair];
                    *sum = entries[lane].mul_add(T::nearest(halfway[strip][half][pair]), *sum);
                }
            }
        }
    }

    /// Puts the `sums` in the output or in the `split`'s partial sum, from column `left` on.
    ///
    /// # Safety
    /// That many `columns` must exist, and be this warp's alone.
    unsafe fn write(
        params: &SumPassParams,
        split: u64,
        (left, columns): (u64, u32),
        sums: Sums<T, SIZE>,
    ) {
        /// Rows of the first factor whose loads are in flight together.
        const TOGETHER: usize = 4;

        let [[rows, _], [rows_within, _]] = &params.shapes;
        let (vector, stride, beta) = params.destination::<T>(split);
        let (g, t, pitch) = (lane_index() / 4, lane_index() % 4, params.inner as i64 * stride);
        let mut corner =
            vector.offset(i64::from(g) * pitch + (left + u64::from(2 * t)) as i64 * stride);
        let leap = computed_here(i64::from(*rows_within) * pitch);
        for top in (0..SIZE.div_ceil(TOGETHER)).map(|group| group * TOGETHER) {
            let place = |index: usize| {
                let (row, half, pair) = (index / 4, index / 2 % 2, index % 2);
                let exists = half < Self::HALVES
                    && top + row < SIZE
                    && (((top + row) as u32) < *rows)
                        & (g + 8 * (half as u32) < *rows_within)
                        & (2 * t + (pair as u32) < columns);
                let offset = row as i64 * leap + 8 * half as i64 * pitch + pair as i64 * stride;
                (corner.offset(offset), exists)
            };
            let olds: [T; 4 * TOGETHER] = array_of(|index| match place(index) {
                (at, exists) if exists & (beta != T::ZERO) => at.load(),
                _ => T::ZERO,
            });
            for index in 0..4 * TOGETHER.min(SIZE - top) {
                let sum = sums[top + index / 4][index / 2 % 2][index % 2];
                if let (at, true) = place(index) {
                    at.store(olds[index].mul_add(beta, sum.times(T::from_raw(params.alpha))));
                }
            }
            corner = corner.offset(TOGETHER as i64 * leap).computed_here();
        }
    }
}

/// A warp's stages, and the next turn to fetch. A stage has each lane's element of each step and strip, then the first factor's column.
struct Ring<T, const SIZE: usize, const STRIPS: usize> {
    memory: Shared<T>,
    /// The stage to fill.
    stage: u32,
    /// This lane's element of the first step and strip.
    source: Global<T>,
    /// For each strip, the rows that exist from its own on.
    rows: [u32; STRIPS],
    /// The turn's item, and the end of the split.
    items: [u64; 2],
    /// Its column of the first factor, and this lane's entry of that.
    column: u32,
    entry: Global<T>,
}

impl<T: Real, const SIZE: usize, const STRIPS: usize> Ring<T, SIZE, STRIPS> {
    const STEPS: usize = SIZE.div_ceil(4);
    const STAGE: u32 = (Self::STEPS * STRIPS) as u32 * WARP_SIZE + SIZE as u32;

    /// # Safety
    /// The first of the `items` must exist.
    unsafe fn new(
        params: &SumPassParams,
        memory: Shared<T>,
        items: [u64; 2],
        (left, columns): (u64, u32),
    ) -> Self {
        let (g, t) = (lane_index() / 4, lane_index() % 4);
        let own = i64::from(t) * params.pitch + (left + u64::from(g)) as i64;
        let rows = array_of(|strip| {
            opaque(if g + strip as u32 * STRIP < columns {
                params.shapes[1][1].saturating_sub(t)
            } else {
                0
            })
        });
        let (source, entry) =
            (params.x.at_row(items[0]).offset(own), Self::first_entry(params, items[0]));
        Self { memory, stage: 0, source, rows, items, column: 0, entry }
    }

    /// # Safety
    /// The `item` must exist.
    unsafe fn first_entry(params: &SumPassParams, item: u64) -> Global<T> {
        let Matrices { items, strides } = params.factors[0];
        items.locate(item).offset(i64::from(lane_index()) * strides.row)
    }

    /// Starts the copies of the next turn, if there is one, as a group.
    ///
    /// # Safety
    /// Every lane must call this, with a barrier since the stage was read.
    unsafe fn fetch_next(&mut self, params: &SumPassParams) {
        let ([item, end], [[rows, columns], [_, depth]]) = (self.items, params.shapes);
        if item < end {
            let target = self.memory.offset(self.stage * Self::STAGE + lane_index());
            for slot in 0..Self::STEPS * STRIPS {
                let (row, strip) = (4 * (slot / STRIPS) as u32, slot % STRIPS);
                let source = self
                    .source
                    .offset(i64::from(row) * params.pitch)
                    .offset((strip as u32 * STRIP).into());
                Eviction::new(true).copy_async_or_zero(
                    target.offset(slot as u32 * WARP_SIZE),
                    source,
                    row < self.rows[strip],
                );
            }
            if lane_index() < SIZE as u32 {
                let target = target.offset(Self::STAGE - SIZE as u32);
                copy_async_or_zero(target, self.entry, lane_index() < rows);
            }
            self.source = self.source.offset(i64::from(depth) * params.pitch);
            self.entry = self.entry.offset(params.factors[0].strides.column);
            (self.stage, self.column) = ((self.stage + 1) % STAGES, self.column + 1);
            if self.column == columns {
                (self.items[0], self.column) = (item + 1, 0);
                self.entry = Self::first_entry(params, (item + 1).min(end - 1));
            }
        }
        commit_copies();
    }
}
