//! Two factors of up to 64 × 64 on the tensor cores, for axes with no other after them: Y = L·X·Rᵀ for each *plane* X.
//!
//! A warp has a band of the rows of L. It reads X straight from global memory as the B operand, a *strip* of rows at a time, and
//! holds its band of L·X in registers. Those are laid out as the B operand of the transposed product R·(L·X)ᵀ, whose results go
//! straight to Y. So shared memory holds only the factors, and the warps meet only to replace them.

use core::marker::PhantomData;

use cust_derive::DeviceCopyCore as DeviceCopy;

use super::Vectors;
use crate::arch::{
    F64Sm90, Global, Shared, Target, WARP_SIZE, computed_here, elect_one, lane_index, opaque,
    sync_block, uniform_warp_index,
};
use crate::gemm::Matrices;
use crate::index::{WideDivisor, array_of};
use crate::kernel::{Kernel, Params};
use crate::scalar::{Dtype, Raw, Real, Run, Vector};

/// The rows and columns of a factor that one instruction takes. A lane has a vector of it for each of the instruction's two steps.
const FRAGMENT: [u32; 2] = [16, 8];
const FRAGMENT_VECTORS: u32 = 2 * WARP_SIZE;

/// Launch with full blocks, no more than there are jobs, and the spec's shared memory.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct PlanesParams {
    /// The input.
    pub x: Vectors,
    /// The output, which becomes α·(the result) + β·y.
    pub y: Vectors,
    /// α.
    pub alpha: Raw,
    /// β. If it is zero, y is not read.
    pub beta: Raw,
    /// L and R.
    pub factors: [Matrices; 2],
    /// Their rows and columns.
    pub shapes: [[u32; 2]; 2],
    /// The first item.
    pub first: u64,
    /// Planes in a vector.
    pub planes: WideDivisor,
    /// How many planes in a row have the same factors: those of an item, or all.
    pub span: u64,
    /// The most planes in a *job*, which lies within a span.
    pub depth: u32,
    /// Jobs in a span.
    pub jobs_per_span: WideDivisor,
    /// Jobs in all. The blocks take them in turn.
    pub jobs: u64,
    /// Blocks in the launch.
    pub blocks: u32,
    /// Whether the jobs go from the last to the first.
    pub runs_backwards: bool,
}

/// What a planner knows of such a kernel.
#[derive(Clone, Copy, Debug)]
pub struct PlanesSpec {
    /// The element type.
    pub dtype: Dtype,
    /// The most columns that a factor may have. Those of R must round up to it, in eights. Rows may go on to a multiple of 16.
    pub size: u32,
    /// Rows of L in a warp's band.
    pub band: u32,
    /// Planes that a block works on at once.
    pub planes: u32,
    /// Shared memory for a block.
    pub shared_bytes: u32,
}

impl Params for PlanesParams {
    type Spec = PlanesSpec;
}

/// The pass for factors of up to 8·`ACROSS` columns, in bands of 16·`DOWN` rows.
pub struct Planes<T, const DOWN: usize, const ACROSS: usize, const REGISTERS: u32>(PhantomData<T>);

/// A warp's band of L·X. Lane 4g + t has the columns 2t and 2t + 1 of the rows g and g + 8 of each tile.
type Band<const DOWN: usize, const ACROSS: usize> = [[[[f64; 2]; 2]; ACROSS]; DOWN];

/// Fragments along a strip, and its rows.
const DEEP: usize = 2;
const STRIP: u32 = DEEP as u32 * FRAGMENT[1];

impl<T: Real, const DOWN: usize, const ACROSS: usize, const REGISTERS: u32> Kernel
    for Planes<T, DOWN, ACROSS, REGISTERS>
{
    type Params = PlanesParams;
    const SPEC: PlanesSpec = PlanesSpec {
        dtype: T::DTYPE,
        size: Self::SIZE,
        band: DOWN as u32 * FRAGMENT[0],
        planes: Self::WARPS / Self::BANDS,
        shared_bytes: 2 * Self::FACTOR_VECTORS * size_of::<Vector<f64>>() as u32,
    };
    const THREADS: u32 = Self::WARPS * WARP_SIZE;
    const TARGET: Target = Target::Sm90;
    const WIDENS_TO_F64: bool = size_of::<T>() < size_of::<f64>();

    unsafe fn run(params: &PlanesParams, block: u64) {
        let (memory, warp) = (Shared::<Vector<f64>>::START.in_register(), uniform_warp_index());
        let (own, band) = (warp / Self::BANDS, warp % Self::BANDS);
        let (mut job, mut held) = (block, u64::MAX);
        while job < params.jobs {
            let (span, first, count) = params.job(job);
            if span != held {
                sync_block();
                Self::copy_factors(params, params.first + span, memory);
                sync_block();
                held = span;
            }
            job += u64::from(params.blocks);
            let mut index = if band * Self::SPEC.band < params.shapes[0][0] { own } else { count };
            while index < count {
                let plane = first + u64::from(index);
                index = opaque(index + Self::SPEC.planes);
                let left = memory.offset(band * (DOWN * ACROSS) as u32 * FRAGMENT_VECTORS);
                let (x, columns) = (params.locate(&params.x, plane), params.shapes[1][1]);
                // Memory is busy with reads during the first product, and with writes during the second. L2 would drop what came much sooner.
                let ahead = 2 * STRIP * columns;
                let halfway = Self::multiply_left(params, left, x, |top| {
                    Self::prefetch(&params.x, (x, band), top * columns + ahead, STRIP * columns);
                });
                let y = params.locate(&params.y, plane);
                Self::multiply_right(
                    params,
                    memory.offset(Self::FACTOR_VECTORS),
                    halfway,
                    (y, band),
                    || {
                        let next = if index < count {
                            Some(first + u64::from(index))
                        } else {
                            params.plane_of(job, own)
                        };
                        if let Some(next) = next {
                            Self::prefetch(
                                &params.x,
                                (params.locate(&params.x, next), band),
                                0,
                                ahead,
                            );
                        }
                    },
                );
            }
        }
    }
}

impl PlanesParams {
    /// The span of a `job`, its first plane, and how many it has.
    fn job(&self, job: u64) -> (u64, u64, u32) {
        let job = if self.runs_backwards { self.jobs - 1 - job } else { job };
        let (span, within) = self.jobs_per_span.div_rem(job);
        let before = within * u64::from(self.depth);
        (span, span * self.span + before, (self.span - before).min(self.depth.into()) as u32)
    }

    /// The plane with this `index` in a `job`, if both exist.
    fn plane_of(&self, job: u64, index: u32) -> Option<u64> {
        let (_, first, count) = (job < self.jobs).then(|| self.job(job))?;
        (index < count).then_some(first + u64::from(index))
    }

    /// # Safety
    /// The `plane` must exist.
    unsafe fn locate<T: Copy>(&self, vectors: &Vectors, plane: u64) -> Global<T> {
        let (item, within) = self.planes.div_rem(plane);
        vectors.items.locate(self.first + item).offset(within as i64 * vectors.strides[0])
    }
}

impl<T: Real, const DOWN: usize, const ACROSS: usize, const REGISTERS: u32>
    Planes<T, DOWN, ACROSS, REGISTERS>
{
    const WARPS: u32 = 4 * (512 / REGISTERS);
    const SIZE: u32 = ACROSS as u32 * FRAGMENT[1];
    const BANDS: u32 = Self::SIZE.div_ceil(DOWN as u32 * FRAGMENT[0]);
    /// A factor's fragments lie row by row.
    const FRAGMENTS: u32 = Self::BANDS * (DOWN * ACROSS) as u32;
    const FACTOR_VECTORS: u32 = Self::FRAGMENTS * FRAGMENT_VECTORS;

    /// Copies L and α·R of an `item`, padded with zeros. Lane 4g + t has the columns 2t and 2t + 1 of the rows g and g + 8 of a fragment.
    ///
    /// # Safety
    /// Every thread must call this. The item must exist, and nothing may be using the `memory`.
    unsafe fn copy_factors(params: &PlanesParams, item: u64, memory: Shared<Vector<f64>>) {
        let (lane, warp) = (opaque(lane_index()), uniform_warp_index());
        for factor in 0..opaque(2) {
            let (Matrices { items, strides }, [rows, columns]) =
                (&params.factors[factor.min(1) as usize], params.shapes[factor.min(1) as usize]);
            let scale: f64 = if factor == 0 { 1.0 } else { T::from_raw(params.alpha).into() };
            let (corner, step) = (items.locate::<T>(item), warp % 2);
            for turn in 0..(2 * Self::FRAGMENTS).div_ceil(Self::WARPS) {
                let fragment = warp / 2 + turn * Self::WARPS / 2;
                let column = fragment % ACROSS as u32 * FRAGMENT[1] + lane % 4 * 2 + step;
                let entries = Vector::<f64>::from_fn(|half| {
                    let row = fragment / ACROSS as u32 * FRAGMENT[0] + lane / 4 + 8 * half as u32;
                    match (row < rows) & (column < columns) {
                        true => {
                            scale
                                * corner.offset(strides.at(row.into(), column.into())).load().into()
                        }
                        false => 0.0,
                    }
                });
                if fragment < Self::FRAGMENTS {
                    let place =
                        (factor * Self::FRAGMENTS + fragment) * FRAGMENT_VECTORS + step * WARP_SIZE;
                    memory.offset(place + lane).store(entries);
                }
            }
        }
    }

    /// # Safety
    /// The `fragments` must be settled, and start with this lane's vector of the first.
    unsafe fn fragment(fragments: Shared<Vector<f64>>, index: usize) -> [[f64; 2]; 2] {
        array_of(|step| {
            let entries =
                fragments.offset(index as u32 * FRAGMENT_VECTORS + step as u32 * WARP_SIZE).load();
            [entries[0], entries[1]]
        })
    }

    /// Has the warp with the first `band` bring what a `plane` of these `vectors` has of `len` elements from `start` on into L2, if
    /// it is contiguous.
    ///
    /// # Safety
    /// Every lane must reach this same call, and the plane must be live.
    unsafe fn prefetch(vectors: &Vectors, (plane, band): (Global<T>, u32), start: u32, len: u32) {
        if band == 0 && vectors.strides[1] == 1 && start < vectors.rows && elect_one() {
            plane.offset(start.into()).prefetch_run(len.min(vectors.rows - start));
        }
    }

    /// The band of L whose `fragments` these are, times the plane `x`. It calls `at_strip` with the first row of each.
    ///
    /// # Safety
    /// Every lane must reach this same call, with the fragments settled and the plane live.
    unsafe fn multiply_left(
        params: &PlanesParams,
        fragments: Shared<Vector<f64>>,
        x: Global<T>,
        at_strip: impl Fn(u32),
    ) -> Band<DOWN, ACROSS> {
        let ([[_, rows], [_, columns]], lane) = (params.shapes, opaque(lane_index()));
        let (g, t, mut band) = (lane / 4, lane % 4, [[[[0.0; 2]; 2]; ACROSS]; DOWN]);
        let mut top = 0;
        while top < rows {
            let load = |stride: i64, is_checked: bool| -> [[[T; 2]; ACROSS]; DEEP] {
                let row = |deep: usize, step: usize| {
                    top + deep as u32 * FRAGMENT[1] + 2 * t + step as u32
                };
                let starts: [[_; 2]; DEEP] = array_of(|deep| {
                    array_of(|step| {
                        x.offset(i64::from(row(deep, step) * columns + g) * stride).computed_here()
                    })
                });
                let element = |deep: usize, across: usize, step: usize| {
                    let left = across as u32 * FRAGMENT[1];
                    match !is_checked
                        || (row(deep, step) < rows) & (across + 1 < ACROSS || left + g < columns)
                    {
                        true => starts[deep][step].offset(i64::from(left) * stride).load(),
                        false => T::ZERO,
                    }
                };
                array_of(|deep| array_of(|across| array_of(|step| element(deep, across, step))))
            };
            at_strip(top);
            // Columns that do not exist may come from the next row, since their results are dropped.
            let strip = match params.x.strides[1] == 1
                && (top + STRIP - 1) * columns + Self::SIZE <= params.x.rows
            {
                true => load(1, false),
                false => load(computed_here(params.x.strides[1]), true),
            };
            let own = fragments.offset(top / FRAGMENT[1] * FRAGMENT_VECTORS + lane);
            for deep in 0..DEEP {
                if deep == 0 || top + deep as u32 * FRAGMENT[1] < rows {
                    for down in 0..DOWN {
                        let a = Self::fragment(own, down * ACROSS + deep);
                        for across in 0..ACROSS {
                            let b = array_of(|step| strip[deep][across][step].into());
                            F64Sm90::multiply_add_twice(a, b, &mut band[down][across]);
                        }
                    }
                }
            }
            top = opaque(top + STRIP);
        }
        // Padding is zero on both sides of the next product, so it never meets an infinity.
        for slot in 0..4 * DOWN {
            if Self::SIZE - FRAGMENT[1] + 2 * t + slot as u32 % 2 >= columns {
                band[slot / 4][ACROSS - 1][slot / 2 % 2][slot % 2] = 0.0;
            }
        }
        band
    }

    /// Updates a `band` of the plane `y` with the `halfway` result times the transpose of the factor in these `fragments`.
    ///
    /// # Safety
    /// Every lane must reach this same call, with the fragments settled. The band must be live, and this warp's alone.
    unsafe fn multiply_right(
        params: &PlanesParams,
        fragments: Shared<Vector<f64>>,
        halfway: Band<DOWN, ACROSS>,
        (y, band): (Global<T>, u32),
        near_the_end: impl Fn(),
    ) {
        let ([[rows, _], [columns, _]], beta) = (params.shapes, T::from_raw(params.beta));
        if beta != T::ZERO {
            Self::prefetch(&params.y, (y, band), 0, params.y.rows);
        }
        let mut left = 0;
        while left < columns {
            if left + FRAGMENT[0] >= columns {
                near_the_end();
            }
            let lane = opaque(lane_index());
            let own =
                fragments.offset(left / FRAGMENT[0] * ACROSS as u32 * FRAGMENT_VECTORS + lane);
            // For each 8 rows of the band, the rows 2t and 2t + 1 of the columns g and g + 8.
            let mut results = [[[[0.0; 2]; 2]; 2]; DOWN];
            for across in 0..ACROSS {
                let a = Self::fragment(own, across);
                for slot in 0..2 * DOWN {
                    let (down, half) = (slot / 2, slot % 2);
                    F64Sm90::multiply_add_twice(
                        a,
                        halfway[down][across][half],
                        &mut results[down][half],
                    );
                }
            }

            let (row, column) = (band * Self::SPEC.band + lane % 4 * 2, left + lane / 4);
            let stride = computed_here(params.y.strides[1]);
            let (corner, pitch) =
                (y.offset(i64::from(row * columns + column) * stride), i64::from(columns) * stride);
            // As counts, these take two registers and no predicate for each element.
            let counts: [u32; 2] = array_of(|half| {
                if column + 8 * (half as u32) < columns { rows.saturating_sub(row) } else { 0 }
            });
            for down in 0..DOWN {
                let place = |slot: usize| {
                    let (below, half) =
                        ((16 * down + slot / 4 * 8 + slot % 2) as u32, slot / 2 % 2);
                    (
                        corner.offset(i64::from(below) * pitch).offset(8 * half as i64 * stride),
                        below < counts[half],
                    )
                };
                let mut news: [T; 8] =
                    array_of(|slot| T::nearest(results[down][slot / 4][slot / 2 % 2][slot % 2]));
                if beta != T::ZERO {
                    let olds: [T; 8] =
                        array_of(
                            |slot| if let (at, true) = place(slot) { at.load() } else { T::ZERO },
                        );
                    news = array_of(|slot| olds[slot].mul_add(beta, news[slot]));
                }
                for slot in 0..8 {
                    if let (at, true) = place(slot) {
                        at.store(news[slot]);
                    }
                }
            }
            left = opaque(left + FRAGMENT[0]);
        }
    }
}
