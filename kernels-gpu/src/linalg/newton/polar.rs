//! Newton–Schulz steps toward the polar factor of a wide X, all in one launch, by one team.
//!
//! X is scaled to a Frobenius norm of 1. A step is G = X·Xᵀ, then X ← (a·I + b·G + c·G²)·X. An iteration to convergence
//! has R = I − G in G's place, and is judged by it.
//!
//! Each warp owns whole columns of every product, so X is updated in place. A tile that needs its operands to lie one way
//! also gets Xᵀ. Everything is padded with zeros.

use core::marker::PhantomData;

use cust_derive::DeviceCopyCore as DeviceCopy;

use super::{Progress, Stopping, Verdict};
use crate::arch::{Global, Shared, Target, WARP_SIZE, sync_warp};
use crate::block::Team;
use crate::index::{Divisor, array_of};
use crate::kernel::{Kernel, Params};
use crate::linalg::Batches;
use crate::matrix::Matrix;
use crate::operator::{Add, Max};
use crate::scalar::{Dtype, Real, Run, Single, Vector, Widen};
use crate::warp::{Major, Panel, Tile};

/// Steps that can have their own coefficients. Later ones repeat the last.
pub const MOST_POLYNOMIALS: usize = 16;

/// Elements or vectors that a thread has in flight.
const BURST: usize = 8;

/// Launch with a team for each member, and the spec's shared memory.
#[derive(Clone, Copy, Debug, DeviceCopy)]
#[repr(C)]
pub struct PolarParams {
    /// X and the result, with no more rows than columns.
    pub matrices: Batches<2>,
    /// Their columns, padded to whole tiles.
    pub columns: Divisor,
    /// Whether the elements of a column lie nearer than those of a row, in each.
    pub by_columns: [bool; 2],
    /// When to stop. Only an iteration that stops early is judged, which 16-bit types cannot be.
    pub stopping: Stopping,
    /// Room for a [`Progress`] for each member of such an iteration.
    pub reports: u64,
    /// The a, b and c of each step.
    pub coefficients: [[f64; 3]; MOST_POLYNOMIALS],
}

/// What a planner knows of such a kernel.
#[derive(Clone, Copy, Debug)]
pub struct PolarSpec {
    /// The element type.
    pub dtype: Dtype,
    /// The most rows, and the columns of a warp's tile.
    pub tile: [u32; 2],
    /// The threads for a member.
    pub team: Team,
    /// Elements after each line.
    padding: u32,
    keeps_transpose: bool,
}

impl PolarSpec {
    /// The elements of X, of Xᵀ and of G, for these padded `columns`.
    const fn lens(&self, columns: u32) -> [u32; 3] {
        let (rows, padding) = (self.tile[0], self.padding);
        let transposed = if self.keeps_transpose { columns * (rows + padding) } else { 0 };
        [rows * (columns + padding), transposed, rows * (rows + padding)]
    }

    /// Shared memory for a member.
    pub const fn bytes(&self, columns: u32) -> u32 {
        let [x, transposed, gram] = self.lens(columns);
        (x + transposed + gram) * self.dtype.size() as u32
    }
}

impl Params for PolarParams {
    type Spec = PolarSpec;
}

/// The iteration with tiles `W`.
pub struct Polar<W>(PhantomData<W>);

/// A member's matrices in shared memory, each by rows.
struct Workspace<W: Tile> {
    x: Panel<W::A>,
    transposed: Panel<W::A>,
    gram: Panel<W::A>,
    /// The padded columns of X.
    columns: u32,
    /// The first of this warp's.
    own: u32,
}

impl<T: Widen<Sum = S>, S: Real, W: Tile<A = T, B = T, Sum = S>> Kernel for Polar<W> {
    type Params = PolarParams;
    const SPEC: PolarSpec = PolarSpec {
        dtype: T::DTYPE,
        tile: [W::ROWS, W::COLUMNS],
        team: Team::of(W::ROWS / W::COLUMNS * WARP_SIZE),
        padding: Panel::<T>::pitch_for(0),
        keeps_transpose: W::PANEL_MAJOR.is_some(),
    };
    const THREADS: u32 = Self::SPEC.team.block_threads();
    const BLOCKS_PER_SM: u32 = Self::SPEC.team.blocks_per_sm(match size_of::<T>() {
        2 => 128,
        _ => 80 + 3 * size_of::<W>() as u32 / 8,
    });
    const TARGET: Target = W::TARGET;

    unsafe fn run(params: &PolarParams, block: u64) {
        let (team, stopping, [m, n]) = (Self::SPEC.team, &params.stopping, params.matrices.shape());
        let Some((member, _)) = team.member(block, params.matrices.len) else { return };
        let workspace = Workspace::<W>::new(params.columns.get());
        let [x, result] = params.matrices.member::<T>(member);
        let by_vectors =
            |of: Matrix<T>| n.is_multiple_of(T::LANES as u32) && of.has_rows_of_vectors();
        let greatest = if by_vectors(x) {
            Self::fetch::<Vector<T>>(params, x, &workspace)
        } else {
            Self::fetch::<Single<T>>(params, x, &workspace)
        };
        team.sync();
        workspace.normalize(team.reduce::<_, Max>(greatest));

        let is_judged = size_of::<T>() == size_of::<S>() && stopping.early;
        let (mut progress, mut step) = (Progress::START, 0);
        while is_judged || step < stopping.steps {
            let rows = workspace.operand(Major::K);
            let mut gram = Workspace::<W>::product(rows, rows.skip(workspace.own, 0), n);
            if is_judged {
                let mut squares = S::ZERO;
                gram.for_each_sum(|row, column, sum| {
                    let is_diagonal = row == workspace.own + column && row < m;
                    *sum = if is_diagonal { S::ONE } else { S::ZERO }.minus(*sum);
                    squares = sum.add_square(squares);
                });
                let squares = team.reduce::<_, Add>(squares);
                progress = Progress::judge(stopping, m.into(), step, progress.residual, squares);
                if progress.verdict != Verdict::Running {
                    break;
                }
            }
            let coefficients = &params.coefficients[(step as usize).min(MOST_POLYNOMIALS - 1)];
            workspace.update(gram, array_of(|power| S::nearest(coefficients[power])), m);
            step += 1;
        }

        if by_vectors(result) {
            Self::store::<Vector<T>>(params, result, &workspace);
        } else {
            Self::store::<Single<T>>(params, result, &workspace);
        }
        if is_judged && team.rank() == 0 {
            Global::new(params.reports).offset(member as i64).store(progress);
        }
    }
}

impl<T: Widen<Sum = S>, S: Real, W: Tile<A = T, B = T, Sum = S>> Polar<W> {
    /// Brings this thread's runs of X into shared memory, and gives their greatest magnitude.
    ///
    /// # Safety
    /// The rows of X must be whole, aligned runs.
    unsafe fn fetch<R: Run<T>>(params: &PolarParams, x: Matrix<T>, workspace: &Workspace<W>) -> S {
        let ([m, n], mut greatest) = (params.matrices.shape(), S::ZERO);
        Self::for_each_burst::<R>(params, 0, |places| {
            let load = |(row, column): (u32, u32)| {
                if row < m && column < n { x.at(row, column).cast().load() } else { R::zero() }
            };
            let runs: [R; BURST] = array_of(|at| load(places[at]));
            for at in 0..BURST {
                if R::LEN == 1 || places[at].0 < W::ROWS {
                    workspace.x.at(places[at].0, places[at].1).cast().store(runs[at]);
                }
                for lane in 0..R::LEN {
                    greatest = greatest.greatest(runs[at][lane].widen().absolute());
                }
            }
        });
        greatest
    }

    /// # Safety
    /// The same for the `result`, with a barrier since X was written.
    unsafe fn store<R: Run<T>>(params: &PolarParams, result: Matrix<T>, workspace: &Workspace<W>) {
        let [m, n] = params.matrices.shape();
        Self::for_each_burst::<R>(params, 1, |places| {
            for at in 0..BURST {
                let (row, column) = places[at];
                if row < m && column < n {
                    result
                        .at(row, column)
                        .cast::<R>()
                        .store(workspace.x.at(row, column).cast().load());
                }
            }
        });
    }

    /// Visits this thread's runs in the padded X, with the team side by side in the memory of one of the matrices.
    /// The last vectors may lie below X.
    fn for_each_burst<R: Run<T>>(
        params: &PolarParams,
        matrix: usize,
        mut visit: impl FnMut([(u32, u32); BURST]),
    ) {
        const { assert!((W::COLUMNS * W::COLUMNS).is_multiple_of(BURST as u32 * WARP_SIZE)) }
        let (team, len) = (Self::SPEC.team, R::LEN as u32);
        let (step, mut first) = (team.size() * len, team.rank() * len);
        while first < W::ROWS * params.columns.get() {
            visit(array_of(|at| match first + at as u32 * step {
                index if len == 1 && params.by_columns[matrix] => {
                    (index % W::ROWS, index / W::ROWS)
                }
                index => params.columns.div_rem(index),
            }));
            first += BURST as u32 * step;
        }
    }
}

impl<T: Widen<Sum = S>, S: Real, W: Tile<A = T, B = T, Sum = S>> Workspace<W> {
    const SPEC: PolarSpec = Polar::<W>::SPEC;

    fn new(columns: u32) -> Self {
        let (team, [x, transposed, _]) = (Self::SPEC.team, Self::SPEC.lens(columns));
        let start: Shared<T> = team.memory(Self::SPEC.bytes(columns));
        let by_rows = |offset, len| Panel {
            origin: start.offset(offset),
            major: Major::K,
            pitch: Panel::<T>::pitch_for(len),
        };
        Self {
            x: by_rows(0, columns),
            transposed: by_rows(x, W::ROWS),
            gram: by_rows(x + transposed, W::ROWS),
            columns,
            own: team.rank() / WARP_SIZE * W::COLUMNS,
        }
    }

    /// X as an operand, whose k is the axis that would be contiguous with this `major`.
    fn operand(&self, major: Major) -> Panel<T> {
        match W::PANEL_MAJOR {
            Some(needed) if needed != major => Panel { major: needed, ..self.transposed },
            _ => Panel { major, ..self.x },
        }
    }

    /// # Safety
    /// Every lane must reach this same call, and the panels must be settled.
    unsafe fn product(a: Panel<T>, b: Panel<T>, depth: u32) -> W {
        let (mut sums, mut done) = (W::zero(), 0);
        while done < depth {
            sums.multiply_add(&W::load(a.skip(0, done), b.skip(0, done)));
            done += W::STEP;
        }
        sums
    }

    /// Visits the first column of each of this warp's tiles of X.
    fn for_each_tile(&self, mut visit: impl FnMut(u32)) {
        let mut first = self.own;
        while first < self.columns {
            visit(first);
            first += W::ROWS;
        }
    }

    /// Divides X by its norm, by way of its `greatest` magnitude so that no square overflows. Zero stays zero.
    ///
    /// # Safety
    /// The whole team must reach this same call, with a barrier since X was written.
    unsafe fn normalize(&self, greatest: S) {
        let inverse_root =
            |square: S| if square == S::ZERO { S::ZERO } else { S::ONE.over(square.sqrt()) };
        let (half_way, mut squares) = (inverse_root(greatest), S::ZERO);
        self.for_each_tile(|first| {
            Self::read(self.x, first).for_each_sum(|_, _, value| {
                squares = value.times(half_way).times(half_way).add_square(squares);
            });
        });
        let rest = half_way.times(inverse_root(Self::SPEC.team.reduce::<_, Add>(squares)));
        self.for_each_tile(|first| {
            let mut tile = Self::read(self.x, first);
            tile.for_each_sum(|_, _, value| *value = value.times(half_way).times(rest));
            self.write_x(first, tile);
        });
        Self::SPEC.team.sync();
    }

    /// The rest of a step, from this warp's columns of G.
    ///
    /// # Safety
    /// The whole team must reach this same call, with a barrier since G was read.
    unsafe fn update(&self, gram: W, [a, b, c]: [S; 3], m: u32) {
        let team = Self::SPEC.team;
        // Both G and the polynomial are symmetric, so either lies both ways.
        let square = Panel { major: W::PANEL_MAJOR.unwrap_or(Major::K), ..self.gram };
        Self::write(self.gram, self.own, gram);
        team.sync();
        let mut polynomial = Self::product(square, square.skip(self.own, 0), m);
        polynomial.for_each_run(|row, column, run| {
            let old: W::Run<T> = self.gram.at(row, self.own + column).cast().load();
            for lane in 0..run.len() {
                let shift = if row == self.own + column + lane as u32 { a } else { S::ZERO };
                run[lane] = run[lane].mul_add(c, old[lane].widen().mul_add(b, shift));
            }
        });
        team.sync();
        Self::write(self.gram, self.own, polynomial);
        team.sync();
        self.for_each_tile(|first| {
            let tile = Self::product(square, self.operand(Major::Mn).skip(first, 0), m);
            sync_warp();
            self.write_x(first, tile);
        });
        team.sync();
    }

    /// # Safety
    /// The tile must be settled.
    unsafe fn read(panel: Panel<T>, first: u32) -> W {
        let mut tile = W::zero();
        tile.for_each_run(|row, column, run| {
            let stored: W::Run<T> = panel.at(row, first + column).cast().load();
            *run = Run::from_fn(|lane| stored[lane].widen());
        });
        tile
    }

    /// # Safety
    /// No other thread may be using the tile.
    unsafe fn write(panel: Panel<T>, first: u32, mut tile: W) {
        tile.for_each_run(|row, column, run| {
            panel
                .at(row, first + column)
                .cast()
                .store(W::Run::<T>::from_fn(|lane| T::narrow(run[lane])));
        });
    }

    /// # Safety
    /// As for [`Self::write`], in X and in Xᵀ.
    unsafe fn write_x(&self, first: u32, mut tile: W) {
        Self::write(self.x, first, tile);
        if Self::SPEC.keeps_transpose {
            tile.for_each_sum(|row, column, sum| {
                self.transposed.at(first + column, row).store(T::narrow(*sum))
            });
        }
    }
}
