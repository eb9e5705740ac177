//! Lays one pass out on the chip: its steps, its teams and its shared memory.
//!
//! Threads of a warp take neighbouring fibres, and must find them in different banks. Where a tile
//! has an inner axis, fibres are neighbours along it, and the tile keeps its order throughout.
//! Where it has none, each step reads the slowest axes and writes them back as the fastest, in rows
//! of odd pitch. After the last step the axes are in their first order again.

use std::fmt::{self, Display};

use arrayvec::ArrayVec;
use ferrokern_kernels::arch::WARP_SIZE;
use ferrokern_kernels::index::Divisor;
use ferrokern_kernels::kernel::Variant;
use ferrokern_kernels::kronmult::{
    Copies, MAX_FACTORS, PassParams, PassSpec, Placement, RowMap, RunningSum, Step, Teams, Tiles,
};
use ferrokern_kernels::scalar::VECTOR_BYTES;

use super::cost;
use crate::device::{Card, SECTOR_BYTES};
use crate::kronmult::model::H100;
use crate::kronmult::problem::FactorShape;
use crate::kronmult::schedule::{MOST_ELEMENTS, Task};

#[derive(Clone)]
pub struct Tiling {
    pub variant: &'static Variant<PassParams>,
    pub threads: u32,
    pub shared_bytes: u32,
    /// How many blocks a multiprocessor holds.
    pub resident: u32,
    pub teams: Teams,
    pub tiles: Tiles,
    /// The rows of a tile before the pass and after it.
    pub rows: [u32; 2],
    pub steps: ArrayVec<Step, MAX_FACTORS>,
    pub result: RowMap,
    /// Whether a contiguous tile suits [`Fetch::Shifted`](ferrokern_kernels::kronmult::Fetch).
    pub may_shift: bool,
}

/// Small, because it takes several blocks on a multiprocessor to overlap fetches with arithmetic.
const BLOCK_THREADS: u32 = 128;
/// A thread adds the results of a block's teams one after another, so more of them only make it wait.
const MOST_SUMMED: usize = 16;
/// On an H100, shorter tiles move no slower element by element than shifted.
const LEAST_SHIFTED: u32 = 1024;
/// Bytes in a row of all banks, and in a line of the caches.
const LINE_BYTES: u32 = 128;

/// The best tiling and the cycles it takes, if any candidate can do the task.
pub fn best(card: &Card, task: &Task) -> Option<(f64, Tiling)> {
    if task.factors.len() > MAX_FACTORS || !task.factors.iter().all(FactorShape::is_dense) {
        return None;
    }
    task.tile_rows()?;
    let sides = task.factors.iter().map(|factor| factor.rows.max(factor.columns) as u32);
    let largest = sides.max().unwrap_or(1);
    let holds = |spec: &PassSpec| spec.dtype == task.dtype && spec.size >= largest;
    let specs = card.candidates::<PassParams>().map(|variant| variant.spec);
    // A much larger kernel never wins, and is not worth laying out.
    let most = specs.filter(holds).map(|spec| spec.size).min()?.max(2 * largest.max(2));
    card.cheapest(|variant: &Variant<PassParams>| {
        if !holds(&variant.spec) || variant.spec.size > most {
            return None;
        }
        let widths = [4, 8, 16, 32, 64, 128, 256].into_iter().filter(|&width| width < task.inner);
        let widths = widths.chain((task.inner <= 256).then_some(task.inner));

        let tilings = widths.filter_map(|width| lay_out(card, task, variant, width as u32));
        let with_cycles = |tiling: Tiling| {
            let cycles = cost::cycles(card, &H100, task, &tiling);
            (cycles * card.scatter((variant.name, tiling.tiles.width)), tiling)
        };
        tilings.map(with_cycles).min_by(|a, b| a.0.total_cmp(&b.0))
    })
}

fn lay_out(
    card: &Card,
    task: &Task,
    variant: &'static Variant<PassParams>,
    width: u32,
) -> Option<Tiling> {
    let (spec, element) = (&variant.spec, task.dtype.size() as u32);
    let rows = [|f: &FactorShape| f.columns, |f: &FactorShape| f.rows]
        .map(|side| task.factors.iter().map(side).product::<usize>() as u32);
    let (mut steps, result, buffer_len) = steps(task.factors, spec, rows[0], width);

    let computers = steps
        .iter()
        .map(|step| step.fibres.div_ceil(if step.paired { spec.planes } else { spec.lines }));
    let movers = (SECTOR_BYTES / element).min((rows[0].max(rows[1]) * width).div_ceil(2));
    let mut team_size = computers.fold(movers, u32::max).next_multiple_of(width);
    if team_size < WARP_SIZE && width.is_power_of_two() {
        team_size = team_size.next_power_of_two();
    }
    if team_size > variant.threads || buffer_len as usize > MOST_ELEMENTS {
        return None;
    }

    // Teams in one warp must start in the banks where their neighbours leave off.
    let (banks, lanes) = (LINE_BYTES / element, VECTOR_BYTES as u32 / element);
    let skew = (team_size % banks).next_multiple_of(lanes);
    let is_long = task.inner == 1 && rows[0] >= LEAST_SHIFTED;
    let may_shift = is_long && !rows[0].is_multiple_of(lanes);
    let room = if may_shift { buffer_len.max(rows[0] + lanes - 1) } else { buffer_len };
    let pitch = room.saturating_sub(skew).next_multiple_of(banks) + skew;
    // An odd number of vectors keeps the teams' copies of a factor in different banks.
    let factor_pitch = ((spec.size * spec.factor_pitch() / lanes) | 1) * lanes;
    let common = task.factors.iter().filter(|factor| factor.is_common).count() as u32;
    let team_bytes = (pitch + (task.factors.len() as u32 - common) * factor_pitch) * element;
    let fitting = card.shared_bytes.checked_sub(common * factor_pitch * element)? / team_bytes;

    let across = task.inner.div_ceil(width as usize);
    let units = if task.sums {
        task.items.min(MOST_SUMMED)
    } else {
        task.items.saturating_mul(task.outer * across)
    };
    let most = (fitting as usize).min(units) as u32;
    let mut teams = fill_block(team_size, variant.threads, most)?;
    // If one round does it all, a single block on each multiprocessor leaves the fewest partial sums.
    let all_at_once =
        task.items.saturating_mul(task.outer * across).div_ceil(card.multiprocessors as usize);
    if task.sums && all_at_once <= most.min(variant.threads / team_size) as usize {
        teams = teams.max(all_at_once as u32);
    }

    let mut end = teams * pitch;
    let places = steps
        .iter_mut()
        .flat_map(|step| step.factors.iter_mut().take(1 + usize::from(step.paired)));
    for (place, factor) in places.zip(task.factors) {
        *place = Copies { first: end, pitch: if factor.is_common { 0 } else { factor_pitch } };
        end += if factor.is_common { factor_pitch } else { teams * factor_pitch };
    }
    let (threads, shared_bytes) = ((teams * team_size).next_multiple_of(WARP_SIZE), end * element);
    Some(Tiling {
        variant,
        threads,
        shared_bytes,
        resident: (variant.threads / threads).min(card.blocks_fitting(shared_bytes)),
        teams: Teams { size: Divisor::new(team_size), count: teams, pitch },
        tiles: Tiles {
            count: (task.outer * across) as u64,
            inner: task.inner as u64,
            across: across as u64,
            width: Divisor::new(width),
        },
        rows,
        steps,
        result,
        may_shift,
    })
}

/// How many teams, up to `most`, make the block of about [`BLOCK_THREADS`] with the fewest idle.
fn fill_block(team_size: u32, limit: u32, most: u32) -> Option<u32> {
    let teams_in = |threads: u32| (threads.min(limit) / team_size).max(1).min(most);
    let busy_share = |teams: &u32| {
        let threads = (teams * team_size).next_multiple_of(WARP_SIZE);
        limit / threads.max(1) * teams * team_size
    };
    let choices = [BLOCK_THREADS - WARP_SIZE, BLOCK_THREADS].map(teams_in);
    choices.into_iter().filter(|&teams| teams > 0).max_by_key(busy_share)
}

/// The steps for a tile of `rows` × `width`, where they leave the result, and the room they need.
fn steps(
    factors: &[FactorShape],
    spec: &PassSpec,
    rows: u32,
    width: u32,
) -> (ArrayVec<Step, MAX_FACTORS>, RowMap, u32) {
    let gapped = |len, gap| RowMap { len: Divisor::new(len), gap };
    let (mut steps, mut layout) = (ArrayVec::new(), gapped(1, 0));
    let (mut len, mut done) = (rows * width, 1);
    let mut room = len;
    for group in factors.chunks(if spec.planes > 0 { 2 } else { 1 }) {
        let shape = |index: usize| {
            group.get(index).map_or([1, 1], |factor| [factor.rows as u32, factor.columns as u32])
        };
        let shapes @ [[rows_a, columns_a], [rows_b, columns_b]] = [shape(0), shape(1)];
        let (taken, made) = (columns_a * columns_b, rows_a * rows_b);
        let fibres = len / taken;
        let (from, to);
        if width == 1 {
            let stride = layout.place(fibres);
            from = Placement { fibres: layout, strides: [columns_b * stride, stride] };
            to = Placement { fibres: gapped(1, (made | 1) - 1), strides: [rows_b, 1] };
            layout = gapped(made, (made | 1) - made);
        } else {
            let inner = fibres / done;
            let in_order = |both: u32, second: u32| Placement {
                fibres: gapped(inner, (both - 1) * inner),
                strides: [second * inner, inner],
            };
            (from, to) = (in_order(taken, columns_b), in_order(made, rows_b));
        }
        (len, done) = (fibres * made, done * made);
        room = room.max(layout.place(len));
        let exact = shapes[..group.len()].iter().all(|&shape| shape == [spec.size; 2]);
        steps.push(Step {
            from,
            to,
            fibres,
            shapes,
            paired: group.len() == 2,
            exact,
            ..Step::default()
        });
    }
    (steps, layout, room)
}

impl Tiling {
    /// As much of a running sum as fits in the shared memory that the resident blocks leave over.
    /// Less than half a tile is not worth having.
    pub fn running_sum(&self, card: &Card) -> RunningSum {
        let element = self.variant.spec.dtype.size() as u32;
        let (first, lanes) = (self.shared_bytes / element, VECTOR_BYTES as u32 / element);
        let room = (card.shared_bytes_for(self.resident) / element - first) / lanes * lanes;
        let (row, tile) = (self.result.len.get(), self.rows[1] * self.tiles.width.get());
        let len = tile.min(room / (row + self.result.gap) * row);
        if 2 * len < tile {
            return RunningSum::default();
        }
        RunningSum { first, len, vectors: (self.result.place(len - 1) + 1).div_ceil(lanes) }
    }

    /// Into how many splits a summing pass divides `items`: as many as run at once.
    pub fn splits(&self, card: &Card, items: usize) -> usize {
        let at_once = (card.multiprocessors * self.resident) as usize;
        (at_once / self.tiles.count as usize).clamp(1, items.div_ceil(self.teams.count as usize))
    }
}

impl Display for Tiling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (teams, size) = (self.teams.count, self.teams.size.get());
        write!(
            f,
            "{}, {teams} teams of {size}, width {}",
            self.variant.name,
            self.tiles.width.get()
        )
    }
}
