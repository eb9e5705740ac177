//! One Newton step in a launch, for members that do not fit on chip or are too few to fill the card.
//!
//! A strip of columns of X needs no other strip's residual: R = I − A·X, then X ← X + X·R. So a block keeps its strip
//! of X, and then of R, in shared memory, and R never reaches global memory. A warp has 16 rows of the strip. No other
//! warp needs its rows of A and of X, so those stream from L2 straight into its registers. The products are taken in f64.
//!
//! Any other instruction holds up the tensor cores. So the matrices are column-major, and a lane has two neighbouring rows:
//! one load is then an operand as it stands.
//!
//! A step writes the next X before the last is judged. So a member that has stopped gets its last X back in the step after.

use core::marker::PhantomData;

use cust_derive::DeviceCopyCore as DeviceCopy;

use super::strips::{STEP, STRIP, hidden_zero};
use super::{Iterates, Progress, Verdict};
use crate::arch::{
    F64Sm90, Global, Shared, Target, WARP_SIZE, grid_dependency_wait, lane_index,
    launch_dependents, opaque, sync_block, sync_warp, uniform_warp_index,
};
use crate::block::Team;
use crate::index::{WideDivisor, array_of};
use crate::kernel::{Kernel, Params};
use crate::matrix::Matrix;
use crate::operator::Add;
use crate::scalar::{Dtype, Number, Pair, Real, Run};
use crate::warp::{self, Accumulator, Major, MmaTile, Panel, Tile};

const WARP: Team = Team::of(WARP_SIZE);

/// ‖R‖², ‖A‖² and ‖X‖² over a warp's tile.
pub type Squares = [f64; 3];

/// Launch with a block for each strip of each member, and the threads and the shared memory of the spec.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct StepParams {
    /// A and X, with the next X in the place of the residuals. Their columns must be contiguous and start on pairs, less
    /// than 2³² bytes apart, and one of odd length must be followed by a zero.
    pub iterates: Iterates,
    /// Strips in a member.
    pub strips: WideDivisor,
    /// Steps taken so far. After the last there is no next X.
    pub step: u32,
    /// Whether an earlier step has been judged. Otherwise the reports are not read.
    pub has_reports: bool,
    /// Room for each warp's [`Squares`], or zero if this step is not to be judged.
    pub squares: u64,
}

/// What a planner knows of such a kernel.
#[derive(Clone, Copy, Debug)]
pub struct StepSpec {
    /// The element type.
    pub dtype: Dtype,
    /// Columns in a strip.
    pub width: u32,
}

impl StepSpec {
    /// The warps of a block, for order `n`.
    pub const fn warps(n: u32) -> u32 {
        n.div_ceil(STRIP)
    }

    /// Its shared memory.
    pub const fn shared_bytes(&self, n: u32) -> u32 {
        Self::warps(n) * STRIP * Panel::<f64>::pitch_for(self.width) * size_of::<f64>() as u32
    }
}

impl Params for StepParams {
    type Spec = StepSpec;
}

/// The step with strips of 8 × `ACROSS` columns, the operands of `AHEAD` instructions on their way to a warp, and registers for `WARPS` on a multiprocessor.
pub struct Step<T, const ACROSS: usize, const AHEAD: usize, const WARPS: u32>(PhantomData<T>);

type Sums<const ACROSS: usize> = MmaTile<F64Sm90, 1, ACROSS>;

impl<T: Real, const ACROSS: usize, const AHEAD: usize, const WARPS: u32> Kernel
    for Step<T, ACROSS, AHEAD, WARPS>
{
    type Params = StepParams;
    const SPEC: StepSpec = StepSpec { dtype: T::DTYPE, width: Sums::<ACROSS>::COLUMNS };
    const THREADS: u32 = WARPS * WARP_SIZE;
    const TARGET: Target = Target::Sm90;
    const DEPENDENT_LAUNCH: bool = true;
    const WIDENS_TO_F64: bool = size_of::<T>() < size_of::<f64>();

    unsafe fn run(params: &StepParams, block: u64) {
        let (iterates, warp) = (&params.iterates, uniform_warp_index());
        // Steps go backwards and forwards in turn, so that each starts on what the last left in L2.
        let last = iterates.matrices.len * params.strips.get() - 1;
        let block = if params.step.is_multiple_of(2) { last - block } else { block };
        let ((member, strip), n) = (params.strips.div_rem(block), iterates.matrices.rows as u32);
        let [a, x] = iterates.matrices.member::<T>(member);
        let next = Matrix { corner: iterates.residual(member, 0), ..x };
        let own = Place { n, top: warp * STRIP, left: strip as u32 * Self::SPEC.width };
        grid_dependency_wait();
        launch_dependents();
        if params.has_reports {
            let Progress { verdict, steps, .. } = iterates.report(member).load();
            if verdict != Verdict::Running {
                if steps + 1 == params.step {
                    own.store::<T, ACROSS>(x, own.load(next));
                }
                return;
            }
        }
        let measure = |which: i64, mut tile: Sums<ACROSS>| {
            let mut share = 0.0;
            tile.for_each_sum(|_, _, entry| share = Number::mul_add(*entry, *entry, share));
            let index = block * u64::from(StepSpec::warps(n)) + u64::from(warp);
            let squares = Global::<Squares>::new(params.squares).offset(index as i64);
            let sum = warp::reduce::<_, Add>(share, WARP_SIZE);
            if lane_index() == 0 {
                squares.cast().offset(which).store(sum);
            }
        };
        if params.squares != 0 {
            measure(1, own.load(a));
            measure(2, own.load(x));
        }

        let mut identity = Sums::<ACROSS>::zero();
        identity.for_each_sum(|row, column, entry| {
            *entry = if own.row(row) == own.left + column { 1.0 } else { 0.0 };
        });
        let mut negated = own.load::<T, ACROSS>(x);
        negated.for_each_sum(|_, _, entry| *entry = -*entry);
        let mut residual = Self::multiply(own, a, negated, identity);
        if own.row(lane_index() / 4 + 8) >= n {
            residual
                .for_each_sum(|row, _, entry| *entry = if own.row(row) < n { *entry } else { 0.0 });
        }
        if params.squares != 0 {
            measure(0, residual);
        }
        if params.step < iterates.stopping.steps {
            sync_block();
            let mut sums = Self::multiply(own, x, residual, Sums::zero());
            sums.add(&own.load(x));
            own.store(next, sums);
        }
    }
}

impl<T: Real, const ACROSS: usize, const AHEAD: usize, const WARPS: u32>
    Step<T, ACROSS, AHEAD, WARPS>
{
    /// Adds to this warp's `sums` the product of a `matrix` with a strip of which it brings its own `tile`.
    /// Rows that do not exist get sums that mean nothing.
    ///
    /// # Safety
    /// The whole block must reach this same call, with a barrier since the last.
    unsafe fn multiply(
        own: Place,
        matrix: Matrix<T>,
        mut tile: Sums<ACROSS>,
        mut sums: Sums<ACROSS>,
    ) -> Sums<ACROSS> {
        let (n, row) = (own.n, opaque(own.top) + lane_index() / 4 * 2);
        // Indices are clamped to the last row and column. The strip has zeros to meet a column that is repeated so.
        let columns = matrix.transposed().pitched().right_of(row.min((n - 1) / 2 * 2));
        // ptxas gives all loads one scoreboard. A false dependency on an `earlier` load puts the wait for that before these are issued.
        let zero = hidden_zero(n) as u32;
        let load = |first: u32, earlier: T| -> [Pair<T>; AHEAD] {
            let own = opaque((first + lane_index() % 4) | (earlier.leading_word() as u32 & zero));
            let pairs =
                array_of(|turn| columns.at((own + turn as u32 * STEP).min(n - 1), 0).cast().load());
            // This keeps the loads from sinking to their use.
            sync_warp();
            pairs
        };
        let mut even = load(0, T::ZERO);

        let pitch = Panel::<f64>::pitch_for(Self::SPEC.width);
        let strip = Panel { origin: Shared::START.in_register(), major: Major::Mn, pitch };
        tile.for_each_run(|row, column, run| strip.at(column, own.row(row)).cast().store(*run));
        sync_block();

        let (mut first, round) = (0, AHEAD as u32 * STEP);
        let mut take = |first: u32, operands: [Pair<T>; AHEAD]| {
            let strip = strip.skip(0, first);
            for turn in 0..AHEAD {
                // The strip has zeros up to a multiple of 16.
                if turn > 0 && turn % 2 == 0 && first + turn as u32 * STEP >= n {
                    break;
                }
                let right = Sums::load_b(strip.skip(0, turn as u32 * STEP));
                sums.multiply_add(&([array_of(|half| operands[turn][half].into())], right));
            }
        };
        // Two sets of registers take turns, since a copy from one to the other would cost as much as the loads.
        loop {
            let odd = load(first + round, even[0][0]);
            take(first, even);
            if first + round >= n {
                break;
            }
            even = load(first + 2 * round, odd[0][0]);
            take(first + round, odd);
            first = opaque(first + 2 * round);
            if first >= n {
                break;
            }
        }
        sums
    }
}

/// Where a warp's tile lies in matrices of order `n`.
#[derive(Clone, Copy)]
struct Place {
    n: u32,
    top: u32,
    left: u32,
}

impl Place {
    /// The row of the matrices for a `row` of the instruction.
    fn row(self, row: u32) -> u32 {
        self.top + row % 8 * 2 + row / 8
    }

    /// Visits this lane's pairs of a `tile` that exist, with their places in a `matrix` and whether both rows do.
    fn for_each_pair<T: Real, const ACROSS: usize>(
        self,
        (matrix, tile): (Matrix<T>, &mut Sums<ACROSS>),
        visit: impl Fn(Global<Pair<T>>, bool, [&mut f64; 2]),
    ) {
        // Hidden, or the addresses and tests of one visit would be kept for the next.
        let (row, left) =
            (opaque(self.top) + lane_index() / 4 * 2, opaque(self.left) + lane_index() % 4 * 2);
        let columns = matrix.transposed().pitched().right_of(row);
        for index in 0..2 * ACROSS {
            let column = left + (index / 2 * 8 + index % 2) as u32;
            let [upper, lower] = &mut tile.registers()[index / 2];
            if row < self.n && column < self.n {
                let entries = [&mut upper[index % 2], &mut lower[index % 2]];
                visit(columns.at(column, 0).cast(), row + 1 < self.n, entries);
            }
        }
    }

    /// # Safety
    /// The matrix must lie as [`StepParams`] says.
    unsafe fn load<T: Real, const ACROSS: usize>(self, matrix: Matrix<T>) -> Sums<ACROSS> {
        let mut tile = Sums::zero();
        self.for_each_pair((matrix, &mut tile), |at, _, [upper, lower]| {
            let pair = at.load();
            (*upper, *lower) = (pair[0].into(), pair[1].into());
        });
        tile
    }

    /// # Safety
    /// The same, and no other warp may be using the tile.
    unsafe fn store<T: Real, const ACROSS: usize>(self, matrix: Matrix<T>, mut tile: Sums<ACROSS>) {
        self.for_each_pair((matrix, &mut tile), |at, has_both, [upper, lower]| {
            // An infinity in a column would turn the zero after it into NaN.
            let entries = [*upper, if has_both { *lower } else { 0.0 }];
            at.store(Run::from_fn(|lane| T::nearest(entries[lane])));
        });
    }
}

/// Launch after a [`Step`] that had these parameters, with a warp for each member.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct JudgeStepParams(pub StepParams);

impl Params for JudgeStepParams {
    type Spec = Dtype;
}

/// Judges each member of `T` by its warps' [`Squares`].
pub struct JudgeStep<T>(PhantomData<T>);

impl<T: Real> Kernel for JudgeStep<T> {
    type Params = JudgeStepParams;
    const SPEC: Dtype = T::DTYPE;
    const THREADS: u32 = WARP.block_threads();
    const BLOCKS_PER_SM: u32 = 8;
    const TARGET: Target = Target::Sm90;
    const DEPENDENT_LAUNCH: bool = true;

    unsafe fn run(JudgeStepParams(params): &JudgeStepParams, block: u64) {
        let Iterates { ref matrices, ref stopping, .. } = params.iterates;
        grid_dependency_wait();
        launch_dependents();
        let Some((member, _)) = WARP.member(block, matrices.len) else { return };
        let report = params.iterates.report(member);
        let last = if params.has_reports { report.load() } else { Progress::START };
        if last.verdict != Verdict::Running {
            return;
        }
        let tiles = params.strips.get() * u64::from(StepSpec::warps(matrices.rows as u32));
        let (mut sums, mut tile) = ([0.0; 3], u64::from(lane_index()));
        while tile < tiles {
            let squares = Global::<Squares>::new(params.squares)
                .offset((member * tiles + tile) as i64)
                .load();
            (sums, tile) =
                (array_of(|which| sums[which] + squares[which]), tile + u64::from(WARP_SIZE));
        }
        let [of_r, of_a, of_x] = array_of(|which| WARP.reduce::<_, Add>(sums[which]));
        let mut progress =
            Progress::judge(stopping, matrices.rows, params.step, last.residual, T::nearest(of_r));
        if progress.is_doubtful::<T, _>(stopping, matrices.rows, [of_a, of_x]) {
            progress.verdict = Verdict::Unconfirmed;
        }
        if lane_index() == 0 {
            report.store(progress);
        }
    }
}
