//! The plans of the kernels whose tile is chosen at run time.

use arrayvec::ArrayVec;
use ferrokern_kernels::arch::WARP_SIZE;
use ferrokern_kernels::block::{BoxCopy, BoxSource, Spacing};
use ferrokern_kernels::gemm::{FEW_JOBS, FlexibleParams, FlexibleSpec, Geometry};
use ferrokern_kernels::index::Divisor;
use ferrokern_kernels::kernel::Variant;
use ferrokern_kernels::scalar::{Dtype, VECTOR_BYTES};

use super::Product;
use super::plan::{GemmPlan, Kernel};
use crate::device::Card;

/// The kernel counts along k, and through a batch, in 32 bits.
const MOST_EXTENT: u64 = 1 << 30;

/// Stages go along k in multiples of this, which is whole vectors and whole steps of every type.
const DEPTH_GRAIN: u32 = 16;

/// A block that has all of k takes up to this many rounds of tasks.
const MOST_ROUNDS: u32 = 4;

/// A [`Geometry`], and the block that it needs.
#[derive(Clone, Copy)]
pub struct Layout {
    pub geometry: Geometry,
    pub threads: u32,
    pub shared_bytes: u32,
    /// How many such blocks fit on a multiprocessor.
    pub resident: u32,
    /// How many times longer than without bank conflicts a warp's loads of A and of B take.
    pub conflicts: [u8; 2],
}

/// What does not depend on the tile: how A, Bᵀ or C lies in memory.
#[derive(Clone, Copy)]
struct Operand {
    size: u32,
    is_result: bool,
    /// Rows and columns.
    extents: [u64; 2],
    lies_by_rows: bool,
    /// Bytes from one line to the next, and from one matrix of a group to the next.
    strides: [u64; 2],
    /// Whether the first of its matrices starts on a vector, and those of other items and axes too.
    is_aligned: bool,
    lines: Spacing,
    /// See [`Layout::conflicts`], for lines that are dense and that are padded.
    conflicts: [u8; 2],
}

struct Planner<'a> {
    card: &'a Card,
    product: &'a Product,
    variant: &'static Variant<FlexibleParams>,
    /// A, Bᵀ, C, and the partial products of a split.
    operands: [Operand; 4],
}

/// Visits the plans of `variant`, of which a square task has none for the transposed product.
pub fn for_each_plan(
    card: &Card,
    product: &Product,
    (variant, is_transposed): (&'static Variant<FlexibleParams>, bool),
    visit: &mut impl FnMut(GemmPlan),
) {
    let spec = &variant.spec;
    let is_legal = product.has_types(spec.dtypes)
        && !(is_transposed && spec.task[0] == spec.task[1])
        && (1..=MOST_EXTENT).contains(&product.sizes[2])
        && product.matrices() <= MOST_EXTENT;
    let Some(operands) = is_legal.then(|| operands(product, spec)).flatten() else { return };
    let planner = Planner { card, product, variant, operands };
    let most_tasks = variant.threads / spec.task_threads;
    let [downs, acrosses] = [0, 1].map(|side| tasks_to_try(product.sizes[side], spec.task[side]));
    for (&down, &across) in downs.iter().flat_map(|down| acrosses.iter().map(move |of| (down, of)))
    {
        let tile = [down * spec.task[0], across * spec.task[1]];
        let covers = [0, 1].map(|side| u64::from(tile[side]) >= product.sizes[side]);
        // A long thin tile fetches more than a square one, unless its length saves a fetch.
        let is_thin = (0..2).any(|side| {
            tile[side] > 2 * tile[1 - side]
                && !covers[1 - side]
                && !(covers[side] && product.sizes[2] < 64)
        });
        // Threads only beat the tensor cores on whole small matrices.
        let is_cut = spec.task_threads == 1 && covers != [true; 2];
        if is_thin || is_cut || down * across > MOST_ROUNDS * most_tasks {
            continue;
        }
        let may_group = covers == [true; 2] && product.items == 1 && product.batch.rank == 1;
        let mut last = 0;
        for warps in [0, 2, 4, 8, 16, 32, 64] {
            let wanted = warps * WARP_SIZE / spec.task_threads / (down * across);
            let group = u64::from(wanted).clamp(1, if may_group { product.matrices() } else { 1 });
            if std::mem::replace(&mut last, group) != group {
                planner.with_tile([down, across], group as u32, visit);
            }
        }
    }
}

/// How many tasks of `len` to try along a tile: those that cut the `extent` evenly.
fn tasks_to_try(extent: u64, len: u32) -> ArrayVec<u32, 10> {
    let (tasks, mut found) = (extent.div_ceil(len.into()), ArrayVec::new());
    for most in [1, 2, 3, 4, 5, 6, 8, 12, 20, 80] {
        let even = tasks.div_ceil(tasks.div_ceil(most)) as u32;
        if found.last() != Some(&even) {
            found.push(even);
        }
    }
    found
}

fn operands(product: &Product, spec: &FlexibleSpec) -> Option<[Operand; 4]> {
    let partials = product.into_partials(0);
    let describe = |product: &Product, side: usize| {
        let stack = product.operand(side);
        let (size, items) = (stack.dtype.size() as u64, stack.matrices.items);
        let (lies_by_rows, line) = stack.lines()?;
        let others = product.batch.iter().map(|(_, strides)| strides[side]).chain([items.stride]);
        let others = others.map(|stride| u64::try_from(stride).ok().map(|stride| stride * size));
        let others: ArrayVec<_, 9> = others.collect::<Option<_>>()?;
        let is_aligned = others[1..]
            .iter()
            .chain([&items.address])
            .all(|bytes| bytes % VECTOR_BYTES as u64 == 0);
        let (lines, conflicts) = spacing(spec, (side, stack.dtype), lies_by_rows, line * size);
        (items.table == 0).then_some(Operand {
            size: size as u32,
            is_result: side == 2,
            extents: stack.extents,
            lies_by_rows,
            strides: [line * size, others[0]],
            is_aligned,
            lines,
            conflicts,
        })
    };
    let mut split = describe(&partials, 2)?;
    split.is_aligned = (partials.operand(2).bytes() as u64).is_multiple_of(VECTOR_BYTES as u64);
    Some([describe(product, 0)?, describe(product, 1)?, describe(product, 2)?, split])
}

/// How to space lines that are `stride` bytes apart, and their [conflicts](Operand::conflicts).
fn spacing(
    spec: &FlexibleSpec,
    (side, dtype): (usize, Dtype),
    by_rows: bool,
    stride: u64,
) -> (Spacing, [u8; 2]) {
    let (size, vector) = (dtype.size() as u32, VECTOR_BYTES as u32);
    if spec.task_threads == 1 {
        let collides = stride.is_multiple_of(64);
        return (if collides { Spacing::Padded(vector) } else { Spacing::Dense }, [1, 1]);
    }
    // A lane's element is one of eight along the outer axis, and one of four along k or along C's rows.
    let apart = if side == 2 { 2 } else { 4u32.div_ceil(size) };
    let conflicts = |pitch: u32| {
        bank_conflicts(size, |lane| {
            let (outer, inner) = (lane / 4, lane % 4 * apart);
            let (line, along) = if by_rows { (outer, inner) } else { (inner, outer) };
            line * pitch + along * size
        })
    };
    let unit = if size == 8 || (size == 4 && by_rows == (side == 2)) { 2 * vector } else { vector };
    let skew = (stride as u32).wrapping_add(vector / 2) % vector;
    let [dense, padded] =
        [stride.min(128 + stride % 128) as u32, 128 + unit + skew - vector / 2].map(conflicts);
    // Short lines would mostly be padding.
    let is_dense = dense <= padded.max(2) || stride < 48;
    (if is_dense { Spacing::Dense } else { Spacing::Padded(unit) }, [dense, padded])
}

/// How many times longer than at best a warp takes to load elements of `size` from these offsets.
fn bank_conflicts(size: u32, offset_of_lane: impl Fn(u32) -> u32) -> u8 {
    let (mut words, width) = (ArrayVec::<u32, 32>::new(), size.max(4));
    let (mut banks, count) = ([0u8; 32], 128 >> width.ilog2());
    for word in (0..count).map(|lane| offset_of_lane(lane) >> width.ilog2()) {
        if !words.contains(&word) {
            words.push(word);
            banks[(word & (count - 1)) as usize] += 1;
        }
    }
    banks.into_iter().fold(1, u8::max)
}

impl Planner<'_> {
    fn with_tile(&self, tasks: [u32; 2], group: u32, visit: &mut impl FnMut(GemmPlan)) {
        let (spec, product) = (&self.variant.spec, self.product);
        let tile = [tasks[0] * spec.task[0], tasks[1] * spec.task[1], 0];
        let tiles = product.tiles(tile);
        let unsplit = product.matrices().div_ceil(group.into()) * tiles[0] * tiles[1];
        let all_threads =
            (group * tasks[0] * tasks[1] * spec.task_threads).next_multiple_of(WARP_SIZE);
        let resident = self.resident(all_threads.min(self.variant.threads), 0).min(2);
        let per_round = self.card.multiprocessors.into();
        for (splits, split_depth) in product.splits(unsplit, per_round, resident, DEPTH_GRAIN) {
            let (depth, jobs) = (split_depth.min(product.sizes[2]) as u32, unsplit * splits);
            let mut try_stage = |threads: u32, stage_depth: u32, ahead: u32| {
                let tile = [tile[0], tile[1], stage_depth];
                let shape = Shape { tile, tasks, group, threads, ahead, is_split: splits > 1 };
                if let Some(layout) = self.lay_out(shape, depth).filter(|_| jobs <= FEW_JOBS) {
                    let (kernel, repacks) = (Kernel::Flexible(self.variant, layout), [None; 2]);
                    let (is_transposed, split_depth) = (false, depth.into());
                    visit(GemmPlan {
                        kernel,
                        is_transposed,
                        repacks,
                        tile,
                        tiles,
                        splits,
                        split_depth,
                        jobs,
                        launches_dependents: false,
                    });
                }
            };
            // With few tasks, further warps still help to fetch and to store.
            let one_round = [all_threads, 128, 256].into_iter().enumerate();
            let one_round = one_round.filter(|&(which, threads)| {
                which == 0 || (all_threads + 1..4 * all_threads).contains(&threads)
            });
            for (_, threads) in one_round.filter(|&(_, threads)| threads <= self.variant.threads) {
                try_stage(threads, depth, 1);
                let stage_depths = [16, 32, 64, 128, 256].into_iter().filter(|&stage| {
                    2 * stage < depth && (64..=256).contains(&(stage * self.operands[0].size))
                });
                stage_depths.for_each(|stage| {
                    [1, 2].into_iter().for_each(|ahead| try_stage(threads, stage, ahead))
                });
            }
            for most in [128, 256].into_iter().filter(|&most| most < all_threads) {
                let rounds = all_threads.div_ceil(most);
                if rounds <= MOST_ROUNDS {
                    try_stage(all_threads.div_ceil(rounds).next_multiple_of(WARP_SIZE), depth, 1);
                }
            }
        }
    }

    fn resident(&self, threads: u32, shared_bytes: u32) -> u32 {
        let by_registers = self.variant.threads * self.variant.blocks_per_sm / threads;
        by_registers.min(self.card.blocks_fitting(shared_bytes)).min(32)
    }

    /// The layout of jobs that go this `depth` along k, if they fit.
    fn lay_out(&self, shape: Shape, depth: u32) -> Option<Layout> {
        let Shape {
            tile: tile @ [rows, columns, stage_depth], tasks, group, threads, ahead, ..
        } = shape;
        let (spec, stages) = (&self.variant.spec, depth.div_ceil(stage_depth));
        let operands = [0, 1, 2 + usize::from(shape.is_split)].map(|side| &self.operands[side]);
        let is_common = [0, 1].map(|side| operands[side].strides[1] == 0);
        let extents = [[rows, stage_depth], [columns, stage_depth], [rows, columns]];
        let extents = [0, 1, 2].map(|side| {
            let [rows, columns] =
                [0, 1].map(|axis| operands[side].extents[axis].min(extents[side][axis].into()));
            [rows, columns, if side < 2 && is_common[side] { 1 } else { group.into() }]
        });
        let bytes =
            |side: usize| extents[side].iter().product::<u64>() * u64::from(operands[side].size);
        let ring = u64::from(stages.min(ahead + 1));
        if (ring * (bytes(0) + bytes(1))).max(bytes(2)) > self.card.shared_bytes.into()
            || ahead >= stages.max(2)
        {
            return None;
        }
        let [a, b, c] = [0, 1, 2].map(|side| operands[side].lay_out(extents[side], spec));
        let boxes = [a?, b?, c?];
        // A task reads on along a line by its own length, or a word.
        let room = |side: usize| {
            let more =
                if operands[side].lies_by_rows { 1 } else { spec.task[side] * operands[side].size };
            (boxes[side].bytes + more).next_multiple_of(VECTOR_BYTES as u32)
        };
        let stage = [room(0), room(0) + room(1)];
        let ring_bytes = ring as u32 * stage[1];
        let rounds = (group * tasks[0] * tasks[1] * spec.task_threads).div_ceil(threads);
        let result = if rounds > 1 { ring_bytes } else { 0 };
        let shared_bytes = ring_bytes.max(result + boxes[2].bytes);
        let geometry = Geometry {
            tile,
            group,
            tasks: tasks.map(Divisor::new),
            rounds,
            boxes,
            lies_by_rows: operands.map(|operand| operand.lies_by_rows),
            is_common,
            ahead,
            stage,
            result,
        };
        let conflicts = [0, 1].map(|side| {
            let (operand, [line, matrix]) = (operands[side], boxes[side].pitches);
            if spec.task_threads > 1 {
                return operand.conflicts[usize::from(u64::from(line) != operand.strides[0])];
            }
            let apart = spec.task[side] * if operand.lies_by_rows { line } else { operand.size };
            bank_conflicts(operand.size, |lane| {
                let (rest, across) = geometry.tasks[1].div_rem(lane);
                let (member, down) = geometry.tasks[0].div_rem(rest);
                member.min(extents[side][2] as u32 - 1) * matrix + [down, across][side] * apart
            })
        });
        let resident = self.resident(threads, shared_bytes);
        (shared_bytes <= self.card.shared_bytes).then_some(Layout {
            geometry,
            threads,
            shared_bytes,
            resident,
            conflicts,
        })
    }
}

/// What a plan chooses.
#[derive(Clone, Copy)]
struct Shape {
    tile: [u32; 3],
    tasks: [u32; 2],
    group: u32,
    threads: u32,
    ahead: u32,
    is_split: bool,
}

impl Operand {
    /// The layout of boxes of this many rows, columns and matrices.
    fn lay_out(&self, [rows, columns, matrices]: [u64; 3], spec: &FlexibleSpec) -> Option<BoxCopy> {
        let turned = |[rows, columns]: [u64; 2]| {
            if self.lies_by_rows { [columns, rows] } else { [rows, columns] }
        };
        let ([len, lines], whole) = (turned([rows, columns]), turned(self.extents));
        let bytes = len * u64::from(self.size);
        let is_step = |bytes: u64| bytes.is_multiple_of(VECTOR_BYTES as u64);
        let source = BoxSource {
            extents: [bytes as u32, lines as u32, matrices as u32],
            strides: self.strides,
            starts_on_vector: self.is_aligned
                && (len == whole[0] || is_step(bytes))
                && (lines == whole[1] || is_step(lines * self.strides[0]))
                && is_step(matrices * self.strides[1]),
        };
        // The ends of a padded line would be stored element by element, which costs more than any bank conflict.
        let is_ragged = self.is_result && len == whole[0] && !is_step(self.strides[0]);
        // The lanes of a warp of thread tasks are in different matrices.
        let collides =
            spec.task_threads == 1 && self.strides[1].is_multiple_of(2 * VECTOR_BYTES as u64);
        BoxCopy::new(
            source,
            [
                if is_ragged { Spacing::Dense } else { self.lines },
                if collides { Spacing::Padded(VECTOR_BYTES as u32) } else { Spacing::Dense },
            ],
        )
    }
}
