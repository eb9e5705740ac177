//! A batch of products as addresses and strides, and its launch.

use std::ops::Range;

use ferrokern_kernels::block::ColumnSums;
use ferrokern_kernels::gemm::{
    Fetch, FlexibleParams, GemmParams, Guard, Matrices, Partition, RealignParams, Realignment,
    SplitKParams, TileScheduler,
};
use ferrokern_kernels::index::{Axes, Items, LowerTiles, Strides, Tiles, WideDivisor};
use ferrokern_kernels::scalar::{Dtype, Raw, VECTOR_BYTES};
use ferrokern_kernels::warp::Major;

use super::OPERATION;
use super::flexible::Layout;
use super::plan::{GemmPlan, Kernel, plan};
use super::stack::Stack;
use crate::device::{Buffer, Grid};
use crate::{Device, Error, Result};

/// TMA's coordinates are `i32`, and a tile may reach past the end.
const MOST_TENSOR_EXTENT: u64 = 1 << 30;

/// C = α·A·B + β·C for each matrix of each item. See [`GemmParams`] for the fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Product {
    pub dtypes: [Dtype; 3],
    pub a: Matrices,
    pub b_transposed: Matrices,
    pub c: Matrices,
    /// m, n and k.
    pub sizes: [u64; 3],
    pub items: u64,
    pub batch: Axes<3>,
    pub alpha: Raw,
    pub beta: Raw,
    pub conjugates: [bool; 2],
    pub form: Form,
    /// Whether it is computed, which only a [`Form::Guarded`] or [`Form::Limbs`] may leave to the device.
    pub guard: Guard,
    /// Whether k may be split and operands repacked, which needs a single item with no table.
    pub may_use_scratch: bool,
}

/// What a product asks of its kernel. All but the first need a warp-specialised one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Form {
    Plain,
    /// It stands for a complex product, whose B is read as it lies and has this contiguous axis.
    ComplexB(Major),
    /// A and B are `f32` operands, each element as this many limbs.
    Limbs(u32),
    /// It is plain, but for its guard.
    Guarded,
    /// C is square, and only its tiles on and below the diagonal are wanted.
    Lower,
}

impl Product {
    /// # Safety
    /// Every matrix must lie in live memory, and those of C apart from all others.
    pub unsafe fn launch(self, device: &Device) -> Result<()> {
        if super::complex::is_expanded(&self, device) {
            // SAFETY: the caller's contract.
            return unsafe { super::complex::launch(&self, device) };
        }
        // SAFETY: the caller's contract.
        unsafe { self.launch_by(device, self.plan(device)?) }
    }

    /// # Safety
    /// As for [`Self::launch`], with one of its plans, perhaps cut short of its last jobs.
    pub(super) unsafe fn launch_by(self, device: &Device, plan: GemmPlan) -> Result<()> {
        let mut product = if plan.is_transposed { self.transposed() } else { self };
        let (mut repacked, mut realignments) = ([None, None], [Realignment::default(); 2]);
        for (side, fetch) in plan.repacks.into_iter().enumerate() {
            let Some(fetch) = fetch else { continue };
            // SAFETY: the caller's contract.
            let (buffer, matrices, batch) =
                unsafe { product.operand(side).repack(device, fetch, &mut realignments[side]) }?;
            *[&mut product.a, &mut product.b_transposed][side] = matrices;
            (repacked[side], product.batch) = (Some(buffer), batch);
        }
        if let blocks @ 1.. = realignments[0].blocks() + realignments[1].blocks() {
            let variant = device.card().variant(OPERATION, Dtype::U8, ())?;
            let launches_product = match plan.kernel {
                Kernel::Covering(variant) => variant.blocks_per_sm == 1,
                _ => true,
            };
            let params = RealignParams { copies: realignments, launches_product };
            let grid = Grid::full(variant, blocks.into(), 0);
            // SAFETY: the caller's contract, and the buffers were made for the copies.
            unsafe { device.launch(variant, grid, &params) }?;
        }
        let partials = (plan.splits > 1).then(|| {
            let len = plan.splits * product.matrices() * product.sizes[0] * product.sizes[1];
            Buffer::new(device, len as usize * product.sum_dtype().size())
        });
        let partials = partials.transpose()?;
        // SAFETY: the caller's contract, the operands now suit the plan, and the partial products fill their buffer exactly.
        unsafe {
            product.multiply_and_reduce(device, &plan, partials.as_ref().map_or(0, Buffer::address))
        }
    }

    /// # Safety
    /// As for [`Self::launch`], with a plan from [`Self::plan_within`], and room for its `partials` that starts on a vector.
    pub unsafe fn launch_within(
        self,
        device: &Device,
        plan: &GemmPlan,
        partials: u64,
    ) -> Result<()> {
        let product = if plan.is_transposed { self.transposed() } else { self };
        // SAFETY: the caller's contract.
        unsafe { product.multiply_and_reduce(device, plan, partials) }
    }

    /// A single product to plan with, whose A, Bᵀ and C have these `strides` and no addresses yet.
    pub fn placeholder(dtypes: [Dtype; 3], sizes: [u64; 3], strides: [Strides; 3]) -> Self {
        let [a, b_transposed, c] =
            strides.map(|strides| Matrices { items: Items::default(), strides });
        Self {
            dtypes,
            a,
            b_transposed,
            c,
            sizes,
            items: 1,
            batch: Axes::new([]),
            alpha: Raw::ZERO,
            beta: Raw::ZERO,
            conjugates: [false; 2],
            form: Form::Plain,
            guard: Guard::default(),
            may_use_scratch: true,
        }
    }

    /// The same with A or B conjugated.
    pub fn conjugating(self, conjugates: [bool; 2]) -> Self {
        Self { conjugates, ..self }
    }

    pub(super) fn plan(&self, device: &Device) -> Result<GemmPlan> {
        let [a, b, c] = self.dtypes;
        plan(device.card(), self)
            .ok_or_else(|| Error::unsupported(OPERATION, format_args!("{a} × {b} into {c}")))
    }

    /// It without what a plan may not depend on: α, β, conjugation, its guard, and of an address all but its alignment.
    pub(super) fn outline(mut self) -> Self {
        for Matrices { items, .. } in [&mut self.a, &mut self.b_transposed, &mut self.c] {
            (items.address, items.table) =
                (items.address % VECTOR_BYTES as u64, items.table.min(1));
        }
        Self {
            alpha: Raw::ZERO,
            beta: Raw::ZERO,
            conjugates: [false; 2],
            guard: Guard::default(),
            ..self
        }
    }

    /// Cᵀ = Bᵀ·Aᵀ.
    pub(super) fn transposed(mut self) -> Self {
        (self.a, self.b_transposed) = (self.b_transposed, self.a);
        self.c.strides = self.c.strides.transposed();
        self.dtypes.swap(0, 1);
        self.sizes.swap(0, 1);
        self.conjugates.swap(0, 1);
        self.batch.strides.iter_mut().for_each(|strides| strides.swap(0, 1));
        self
    }

    /// The product for a `range` of C's rows, columns or matrices, for an `axis` of 0, 1 or 2. The last needs a batch of one axis.
    pub(super) fn part(mut self, axis: usize, range: Range<u64>) -> Self {
        let (c, len) = (self.c.strides, range.end - range.start);
        // A line of such a B serves two columns.
        let columns_of_line = if self.form == Form::ComplexB(Major::K) { 2 } else { 1 };
        let strides = [
            [self.a.strides.row, 0, c.row],
            [0, self.b_transposed.strides.row / columns_of_line, c.column],
            self.batch.strides[0],
        ][axis];
        for (side, operand) in
            [&mut self.a, &mut self.b_transposed, &mut self.c].into_iter().enumerate()
        {
            let bytes = range.start as i64 * strides[side] * self.dtypes[side].size() as i64;
            operand.items.address = operand.items.address.wrapping_add_signed(bytes);
        }
        match axis {
            2 => self.batch.extents[0] = WideDivisor::new(len),
            _ => self.sizes[axis] = len,
        }
        self
    }

    /// A, Bᵀ or C, for a `side` of 0, 1 or 2.
    pub(super) fn operand(&self, side: usize) -> Stack<'_> {
        let [m, n, k] = self.sizes;
        let of_b = match self.form {
            Form::ComplexB(Major::K) => [n / 2, k],
            Form::ComplexB(Major::Mn) => [n, k / 2],
            _ => [n, k],
        };
        let (matrices, extents) =
            [(self.a, [m, k]), (self.b_transposed, of_b), (self.c, [m, n])][side];
        Stack { dtype: self.dtypes[side], matrices, extents, batch: &self.batch, side }
    }

    pub(super) fn sum_dtype(&self) -> Dtype {
        match self.dtypes[2] {
            Dtype::F16 | Dtype::Bf16 => Dtype::F32,
            dtype => dtype,
        }
    }

    pub(super) fn matrices(&self) -> u64 {
        self.items * self.batch.count()
    }

    /// Whether a kernel with these types of A, B and the accumulators computes it.
    pub(super) fn has_types(&self, dtypes: [Dtype; 3]) -> bool {
        let [a, b, c] = self.dtypes;
        dtypes == [a, b, self.sum_dtype()] && (c == a || c == dtypes[2])
    }

    /// Whether TMA can write C. It would write all of a vector that a row ends in.
    pub(super) fn may_stage_result(&self) -> bool {
        (self.sizes[1] as usize * self.dtypes[2].size()).is_multiple_of(VECTOR_BYTES)
            && self.operand(2).suits(Fetch::Vectors(Major::K))
    }

    /// Whether each operand is a stack of matrices that TMA can index.
    pub(super) fn is_one_stack(&self) -> bool {
        let mut extents = self.sizes.into_iter().chain([self.matrices()]);
        self.items == 1
            && self.batch.rank == 1
            && [self.a, self.b_transposed, self.c].iter().all(|operand| operand.items.table == 0)
            && extents.all(|extent| (1..=MOST_TENSOR_EXTENT).contains(&extent))
    }

    /// # Safety
    /// As for [`Self::launch`], and the operands must suit the plan. If that splits k, there must be room for the `partials`.
    unsafe fn multiply_and_reduce(
        &self,
        device: &Device,
        plan: &GemmPlan,
        partials: u64,
    ) -> Result<()> {
        if plan.splits == 1 {
            // SAFETY: the caller's contract.
            return unsafe { self.multiply(device, plan) };
        }
        let ([m, n, _], sum) = (self.sizes, self.sum_dtype());
        let len = self.matrices() * m * n;
        let reduction = device.card().variant(OPERATION, self.dtypes[2], self.dtypes[2])?;
        let params = SplitKParams {
            partials,
            splits: plan.splits,
            sums: ColumnSums::new(plan.splits, len, len),
            c: self.c.items.address,
            c_axes: self.c_axes(),
            alpha: self.alpha,
            beta: self.beta,
            guard: self.guard,
        };
        let grid = Grid::full(reduction, params.sums.strips(), ColumnSums::shared_bytes(sum));
        // SAFETY: the caller's contract.
        unsafe {
            self.into_partials(partials).multiply(device, plan)?;
            device.launch(reduction, grid, &params)
        }
    }

    /// # Safety
    /// As for [`Self::multiply_and_reduce`], with a dense copy of C for each split.
    unsafe fn multiply(&self, device: &Device, plan: &GemmPlan) -> Result<()> {
        let group = match plan.kernel {
            Kernel::Flexible(_, layout) => layout.geometry.group,
            _ => 1,
        };
        let Self { a, b_transposed, c, batch, alpha, beta, sizes: [m, n, k], .. } =
            self.as_items(group);
        let GemmPlan { tiles, splits, split_depth, jobs, .. } = *plan;
        let triangle = (self.form == Form::Lower).then_some(LowerTiles { order: tiles[0] as u32 });
        let (job, matrices) =
            ([plan.tile[0].into(), plan.tile[1].into(), split_depth], batch.count());
        let partition = Partition { sizes: self.sizes, job, matrices, triangle };
        let params = GemmParams {
            scheduler: TileScheduler::new(partition, jobs),
            is_stack: matrices == 1 && [a, b_transposed, c].iter().all(|of| of.items.table == 0),
            launches_dependents: splits > 1 || plan.launches_dependents,
            a,
            b_transposed,
            c,
            m,
            n,
            k,
            tiles: Tiles::new(triangle.map_or(tiles, LowerTiles::folded)),
            jobs,
            matrices_per_item: WideDivisor::new(matrices),
            batch,
            splits: WideDivisor::new(splits),
            split_depth,
            split_stride: (self.matrices() * m * n) as i64,
            alpha,
            beta,
            narrows: self.dtypes[2] != self.sum_dtype(),
            conjugates: self.conjugates,
        };
        match plan.kernel {
            Kernel::Flexible(variant, Layout { geometry, threads, shared_bytes, .. }) => {
                let spans = [0, 1].map(|side| self.operand(side).span(self.items));
                let matrices = self.matrices() as u32;
                let params = FlexibleParams { geometry, spans, matrices, product: params };
                // SAFETY: the caller's contract, and the geometry was made for these strides.
                unsafe {
                    device.launch(variant, Grid { blocks: jobs, threads, shared_bytes }, &params)
                }
            }
            Kernel::Covering(variant) => {
                let spec = &variant.spec;
                let grid = Grid::full(
                    variant,
                    jobs.div_ceil(spec.jobs_per_block.into()),
                    spec.shared_bytes,
                );
                // SAFETY: the caller's contract.
                unsafe { device.launch(variant, grid, &params) }
            }
            Kernel::WarpSpecialized(variant) => {
                // SAFETY: the caller's contract.
                unsafe { self.launch_persistent(device, variant, params, triangle) }
            }
        }
    }

    /// The plain product A·B, written densely at `address`.
    pub(super) fn into_partials(mut self, address: u64) -> Self {
        let [m, n, _] = self.sizes.map(|size| size as i64);
        self.c = Matrices {
            items: Items { address, ..Items::default() },
            strides: Strides { row: n, column: 1 },
        };
        let mut stride = m * n;
        for (strides, extent) in self.batch.strides.iter_mut().zip(self.batch.extents) {
            strides[2] = stride;
            stride *= extent.get() as i64;
        }
        self.dtypes[2] = self.sum_dtype();
        Self { alpha: Raw::one(self.dtypes[2]), beta: Raw::ZERO, ..self }
    }

    /// The same product with each `group` of matrices as an item, if those have one stride.
    fn as_items(mut self, group: u32) -> Self {
        let operands = [&mut self.a, &mut self.b_transposed, &mut self.c];
        if self.items == 1 && self.batch.rank == 1 && operands.iter().all(|of| of.items.table == 0)
        {
            for (operand, stride) in operands.into_iter().zip(self.batch.strides[0]) {
                operand.items.stride = stride * i64::from(group);
            }
            (self.items, self.batch) = (self.batch.count().div_ceil(group.into()), Axes::new([]));
        }
        self
    }

    /// All elements of C, in the order of the partial products.
    fn c_axes(&self) -> Axes<1> {
        let Strides { row, column } = self.c.strides;
        let batch = self.batch.iter().map(|(extent, [.., stride])| (extent, [stride]));
        let [m, n, _] = self.sizes;
        // Rows that follow each other are one axis, which spares a division for each element.
        let (along, down) = if row == n as i64 * column { (m * n, 1) } else { (n, m) };
        let rows = (down > 1).then_some((down, [row]));
        let all = [(along, [column])].into_iter().chain(rows);
        Axes::new(all.chain(batch.filter(|&(extent, _)| extent > 1)))
    }
}
