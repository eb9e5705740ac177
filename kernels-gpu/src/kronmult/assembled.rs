//! The whole product for vectors of up to 16 × 16 whose items share outputs, with a warp for each item and no shared memory.
//!
//! A vector is a matrix X here, and its result is L·X·Rᵀ. Each *side*, L or R, is one factor, or the Kronecker product of two
//! of up to 4 × 4, which the lanes *assemble* in the layout of the tensor cores' A operand. X comes from global memory as
//! the B operand. L·X is then laid out as the B operand of R·(L·X)ᵀ, which is added to the sum in registers.

use core::marker::PhantomData;
use core::ops::Range;

use cust_derive::DeviceCopyCore as DeviceCopy;

use super::{Batch, Groups};
use crate::arch::{
    F64Sm90, Global, Mma, Shared, Target, WARP_SIZE, ballot, lane_index, launch_dependents, opaque,
    shuffle, sync_block, uniform_warp_index,
};
use crate::gemm::Matrices;
use crate::index::array_of;
use crate::kernel::{Kernel, Params};
use crate::scalar::{Dtype, Raw, Real};

/// The most rows and columns of a side.
const SIDE: u32 = 16;
const WARPS: u32 = 16;

/// Launch with the spec's shared memory and full blocks: one for each split if all items share one output, and else a warp for each.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct AssembledParams {
    /// The input.
    pub x: Batch,
    /// The output, which becomes α·(the sum of its items' results) + β·y.
    pub y: Batch,
    /// α.
    pub alpha: Raw,
    /// β. If it is zero, y is not read.
    pub beta: Raw,
    /// Which items, into which outputs. Each split is a range of its own.
    pub groups: Groups,
    /// The factors of L, and of R. A side of one factor has it first.
    pub factors: [[Matrices; 2]; 2],
    /// Their rows and columns, which are 1 for a factor that a side lacks.
    pub shapes: [[[u32; 2]; 2]; 2],
}

/// What a planner knows of such a kernel.
#[derive(Clone, Copy, Debug)]
pub struct AssembledSpec {
    /// The element type.
    pub dtype: Dtype,
    /// Factors in a side.
    pub factors: usize,
    /// The most rows and columns that each may have.
    pub size: u32,
    /// Shared memory for a block, in which its warps add up their sums.
    pub shared_bytes: u32,
}

impl Params for AssembledParams {
    type Spec = AssembledSpec;
}

/// The product with this many `FACTORS` in each side.
pub struct Assembled<T, const FACTORS: usize>(PhantomData<T>);

/// For each half of L's rows, a lane's rows g and g + 8 of R, and its rows 2t and 2t + 1 of that half.
type Sums = [[[f64; 2]; 2]; 2];

impl<T: Real, const FACTORS: usize> Kernel for Assembled<T, FACTORS> {
    type Params = AssembledParams;
    const SPEC: AssembledSpec = AssembledSpec {
        dtype: T::DTYPE,
        factors: FACTORS,
        size: if FACTORS == 1 { SIDE } else { SIDE.isqrt() },
        shared_bytes: WARPS * SIDE * SIDE * size_of::<f64>() as u32,
    };
    const THREADS: u32 = WARPS * WARP_SIZE;
    const TARGET: Target = Target::Sm90;
    const WIDENS_TO_F64: bool = size_of::<T>() < size_of::<f64>();

    unsafe fn run(params: &AssembledParams, block: u64) {
        let (groups, warp) = (&params.groups, uniform_warp_index());
        launch_dependents();
        let has_one_output = params.y.items.table == 0;
        let (split, skipped, leap) = match has_one_output {
            true => (block, warp, WARPS),
            false => (block * u64::from(WARPS) + u64::from(warp), 0, 1),
        };
        let [mut start, last] = groups.items_of(split);
        while start < last {
            let output = groups.output(&params.y, T::from_raw(params.beta), split, start);
            let mut sums = Self::sum(params, start + u64::from(skipped)..output.end, leap);
            if has_one_output {
                sums = Self::add_warps(sums, warp);
            }
            if skipped == 0 {
                Self::update(params, sums, (output.vector, output.stride), output.beta);
            }
            start = output.end;
        }
    }
}

/// What a lane loads of a side, for its rows g and g + 8 and for column t of each step.
#[derive(Clone, Copy)]
struct Entries<T> {
    first: [[T; 2]; 4],
    second: [T; 2],
}

/// What a lane loads of an item: X by half of its columns and by step, and the two sides.
type Operands<T> = ([[T; 4]; 2], [Entries<T>; 2]);

/// The factors of L or R, and how their indices map to the instruction's.
#[derive(Clone, Copy)]
struct Side<'a, const FACTORS: usize> {
    factors: &'a [Matrices; 2],
    shapes: [[u32; 2]; 2],
}

impl<'a, const FACTORS: usize> Side<'a, FACTORS> {
    fn both(params: &'a AssembledParams) -> [Self; 2] {
        array_of(|side| Self { factors: &params.factors[side], shapes: params.shapes[side] })
    }

    /// Its rows, or with `axis` 1 its columns.
    fn len(self, axis: usize) -> u32 {
        self.shapes[0][axis] * self.shapes[1][axis]
    }

    /// The index along an `axis` that these `digits` stand for, and whether it exists. They index the two factors, or count fours and ones.
    fn index(self, axis: usize, digits: [u32; 2]) -> (u32, bool) {
        let radix = if FACTORS == 1 { 4 } else { self.shapes[1][axis] };
        let index = digits[0] * radix + digits[1];
        (index, (digits[1] < radix) & (index < self.len(axis)))
    }

    /// The digits of the instruction's `row`. With two factors, this order has a lane load the fewest entries.
    fn row_digits(row: u32) -> [u32; 2] {
        if FACTORS == 1 { [row / 4, row % 4] } else { [row % 4, row / 4] }
    }

    /// Whether this lane's column of a `step` exists.
    fn has(self, step: usize) -> bool {
        self.index(1, [step as u32, lane_index() % 4]).1
    }

    /// # Safety
    /// The factors at these `corners` must be live.
    unsafe fn load<T: Real>(self, corners: [Global<T>; FACTORS]) -> Entries<T> {
        let (g, t) = (lane_index() / 4, lane_index() % 4);
        // What does not exist repeats what does.
        let place = |at: usize, row: u32, column: u32| {
            let [row, column] =
                [row.min(self.shapes[at][0] - 1), column.min(self.shapes[at][1] - 1)];
            corners[at]
                .offset(self.factors[at].strides.at(row.into(), column.into()))
                .computed_here()
        };
        let stride = self.factors[0].strides.column;
        if FACTORS == 1 {
            let starts: [_; 2] = array_of(|half| place(0, g + 8 * half as u32, t));
            let entry =
                |step: usize, half: usize| starts[half].offset(4 * step as i64 * stride).load();
            let first = array_of(|step| {
                array_of(|half| if self.has(step) { entry(step, half) } else { T::ZERO })
            });
            return Entries { first, second: [T::ONE; 2] };
        }
        let (start, last) = (place(0, g % 4, 0), self.shapes[0][1] - 1);
        Entries {
            first: array_of(|step| {
                [start.offset(i64::from(last.min(step as u32)) * stride).load(); 2]
            }),
            second: array_of(|half| place(FACTORS - 1, g / 4 + 2 * half as u32, t).load()),
        }
    }

    /// The A operand of each step, with zeros for the columns that do not exist.
    fn assemble<T: Real>(self, Entries { first, second }: Entries<T>) -> [[f64; 2]; 4] {
        array_of(|step| {
            array_of(|half| match (FACTORS, self.has(step)) {
                (1, _) => first[step][half].into(),
                (_, true) => first[step][0].into() * second[half].into(),
                _ => 0.0,
            })
        })
    }
}

impl<T: Real, const FACTORS: usize> Assembled<T, FACTORS> {
    /// The sum over some `items`, which lie a `leap` apart.
    ///
    /// # Safety
    /// Every lane must reach this same call, and the items must exist.
    unsafe fn sum(params: &AssembledParams, items: Range<u64>, leap: u32) -> Sums {
        let (mut sums, mut first) = ([[[0.0; 2]; 2]; 2], items.start);
        while first < items.end {
            // Each lane finds the operands of one item, so that the warp waits for the tables only once.
            let own = first + u64::from(lane_index() * leap);
            let (count, own) = (ballot(own < items.end).count_ones(), own.min(items.end - 1));
            let x = params.x.items.locate::<T>(own);
            let factors: [[Global<T>; FACTORS]; 2] =
                array_of(|side| array_of(|at| params.factors[side][at].items.locate(own)));
            let none = Entries { first: [[T::ZERO; 2]; 4], second: [T::ZERO; 2] };
            let (mut lane, mut operands) = (0, ([[T::ZERO; 4]; 2], [none; 2]));
            // An item is loaded in one turn and used in the next. Else ptxas would wait for some loads before it starts others.
            loop {
                if lane > 0 {
                    Self::add_item(params, operands, &mut sums);
                }
                if lane == count {
                    break;
                }
                let its = |own: Global<T>| Global::new(shuffle(own.address() as i64, lane) as u64);
                operands = Self::load(
                    params,
                    its(x),
                    array_of(|side| array_of(|at| its(factors[side][at]))),
                );
                lane = opaque(lane + 1);
            }
            first += u64::from(WARP_SIZE * leap);
        }
        sums
    }

    /// # Safety
    /// The vector `x`, and the factors at these `corners`, must be live.
    unsafe fn load(
        params: &AssembledParams,
        x: Global<T>,
        corners: [[Global<T>; FACTORS]; 2],
    ) -> Operands<T> {
        let ([left, right], g, t) =
            (Side::<FACTORS>::both(params), lane_index() / 4, lane_index() % 4);
        let at = |row: u32, column: u32| i64::from(row * right.len(1) + column) * params.x.stride;
        // The columns of X are in the order that makes those of L·X the steps of R.
        let elements: [[T; 4]; 2] = array_of(|half| {
            let column = right.index(1, [2 * half as u32 + g % 2, g / 2]).0.min(right.len(1) - 1);
            let start = x.offset(at(t, column)).computed_here();
            array_of(|step| match left.has(step) {
                true => start.offset(at(left.index(1, [step as u32, 0]).0, 0)).load(),
                false => T::ZERO,
            })
        });
        (elements, [left.load(corners[0]), right.load(corners[1])])
    }

    /// # Safety
    /// Every lane must reach this same call.
    unsafe fn add_item(
        params: &AssembledParams,
        (elements, entries): Operands<T>,
        sums: &mut Sums,
    ) {
        let [left, right] = Side::<FACTORS>::both(params);
        let [l, r] = [left.assemble(entries[0]), right.assemble(entries[1])];
        let mut halfway = [[[0.0; 2]; 2]; 2];
        for slot in 0..4 {
            let (step, half) = (slot / 2 * 2, slot % 2);
            let b = array_of(|pair| elements[half][step + pair].into());
            F64Sm90::multiply_add_twice([l[step], l[step + 1]], b, &mut halfway[half]);
        }
        for slot in 0..4 {
            let (step, half) = (slot / 2 * 2, slot % 2);
            // Padding is zero on both sides, so it never meets an infinity.
            let b =
                array_of(
                    |pair| if right.has(step + pair) { halfway[step / 2][half][pair] } else { 0.0 },
                );
            F64Sm90::multiply_add_twice([r[step], r[step + 1]], b, &mut sums[half]);
        }
    }

    /// The total of all warps' `sums`, in the first of them.
    ///
    /// # Safety
    /// Every thread must reach this same call, once.
    unsafe fn add_warps(mut sums: Sums, warp: u32) -> Sums {
        let place = |warp: u32, slot: usize| {
            Shared::<f64>::START.offset((8 * warp + slot as u32) * WARP_SIZE + opaque(lane_index()))
        };
        for slot in 0..8 {
            place(warp, slot).store(sums[slot / 4][slot / 2 % 2][slot % 2]);
        }
        sync_block();
        for other in 1..opaque(if warp == 0 { WARPS } else { 0 }) {
            for slot in 0..8 {
                sums[slot / 4][slot / 2 % 2][slot % 2] += place(other, slot).load();
            }
        }
        sums
    }

    /// # Safety
    /// The vector `y`, of that stride, must be live and this warp's alone.
    unsafe fn update(params: &AssembledParams, sums: Sums, (y, stride): (Global<T>, i64), beta: T) {
        let ([left, right], lane) = (Side::<FACTORS>::both(params), opaque(lane_index()));
        let place = |slot: usize| {
            let rows = [
                slot as u32 / 4 * 8 + lane % 4 * 2 + slot as u32 % 2,
                lane / 4 + slot as u32 / 2 % 2 * 8,
            ];
            let (row, is_row) = left.index(0, Side::<FACTORS>::row_digits(rows[0]));
            let (column, is_column) = right.index(0, Side::<FACTORS>::row_digits(rows[1]));
            (y.offset(i64::from(row * right.len(0) + column) * stride), is_row & is_column)
        };
        let olds: [T; 8] = array_of(|slot| match place(slot) {
            (at, true) if beta != T::ZERO => at.load(),
            _ => T::ZERO,
        });
        for slot in 0..8 {
            let sum = T::nearest(sums[slot / 4][slot / 2 % 2][slot % 2]);
            if let (at, true) = place(slot) {
                at.store(olds[slot].mul_add(beta, sum.times(T::from_raw(params.alpha))));
            }
        }
    }
}
