//! GEQR2 with the member in registers. A few lanes share each column, and take its rows in turn.
//!
//! Registers cannot be indexed, so they are rotated by one whenever every lane has given up a row: the multiply-add that
//! updates an entry also moves it. The step's own row is always in register 0. The lanes whose column becomes the
//! reflector post it, and then leave it alone. A thread may have several columns, which share the loads of the reflector
//! and the work of making it.
//!
//! The first column is posted from the workspace, so a system with one right-hand side needs no more threads than its matrix.

use core::marker::PhantomData;
use core::ops::Range;

use super::group::{Group, Vector};
use super::home::{Home, Scope};
use super::householder::{Products, Reflector, Reflectors};
use super::transfer::{greatest_key, scale_for, size_of_key};
use super::triangularize::Triangular;
use super::workspace::{Address, Workspace};
use crate::arch::{Shared, WARP_SIZE, ballot, in_register, lane_index, opaque, shuffle};
use crate::index::array_of;
use crate::operator::{Add, Max};
use crate::scalar::{self, Field, Number, Run, Scalar};
use crate::warp;

/// A group on chip of up to `GROUP` threads, of which `LANES` share a column. Each holds `ROWS` entries of each of its `COLUMNS`,
/// and has at most this many `REGISTERS`.
#[derive(Clone, Copy)]
pub struct RegisterColumns<
    const LANES: u32,
    const ROWS: usize,
    const COLUMNS: usize,
    const GROUP: u32,
    const REGISTERS: u32,
>;

impl<
    const LANES: u32,
    const ROWS: usize,
    const COLUMNS: usize,
    const GROUP: u32,
    const REGISTERS: u32,
> Home for RegisterColumns<LANES, ROWS, COLUMNS, GROUP, REGISTERS>
{
    type Address = Shared<u8>;
    const SCOPE: Scope = if GROUP > WARP_SIZE { Scope::Block } else { Scope::Warp };
    const LANES: u32 = LANES;
    const THREADS: u32 = if GROUP > WARP_SIZE { GROUP } else { 128 };
    const BLOCKS_PER_SM: u32 = (1 << 16) / REGISTERS / Self::THREADS;
    const HELD: Option<[u32; 2]> = Some([LANES * ROWS as u32, COLUMNS as u32]);

    fn start(_: &Workspace) -> Shared<u8> {
        Shared::START
    }

    unsafe fn triangularize<T: Field>(group: Group<'_, Self>, form: Triangular<T, Self>) {
        let Reflectors { matrix, rows, count, .. } = form.reflectors;
        let lane = group.rank() % LANES;
        let own: [u32; COLUMNS] =
            array_of(|turn| 1 + (group.rank() + turn as u32 * group.threads()) / LANES);
        let height = |turn: usize| if own[turn] < form.columns { rows } else { 0 };
        let mut held: [Entries<T, Self, ROWS>; COLUMNS] = array_of(|turn| {
            let mut y = Entries::load(matrix.column(own[turn]), lane, height(turn));
            let greatest = y.normalize();
            if height(turn) > 0 && lane == 0 {
                form.greatest.set(own[turn], greatest);
            }
            y
        });
        Entries::<T, Self, ROWS>::post_first(group, form);

        // The steps that change each column, and those of which this thread takes note. The last column is at work in all.
        let ends: [u32; COLUMNS] =
            array_of(|turn| in_register(if height(turn) > 0 { own[turn] } else { 0 }));
        let has_last = (0..COLUMNS).any(|turn| own[turn] + 1 == form.columns.max(2));
        let noted = in_register(if has_last & (lane == 0) { count } else { 0 });
        let end = in_register((0..COLUMNS).fold(noted, |end, turn| end.max(ends[turn])));
        let (mut x, mut step) = (Entries::<T, Self, ROWS>::ZERO, 0);
        while step < count {
            group.sync();
            // Shuffles need the whole warp.
            let is_busy = if LANES > 1 { ballot(step < end) != 0 } else { step < end };
            if is_busy {
                // A reflector may be posted while the last is still being read, so two vectors take turns.
                let posted =
                    |step: u32| group.vector::<T>(4 + step % 2).skip(lane * T::LANES as u32);
                let head_lane = step % LANES;
                let len = (rows - step + head_lane).div_ceil(LANES);
                let products = x.fetch_and_multiply((posted(step), len), [lane, head_lane], &held);
                let alpha = match LANES {
                    1 => x.0[0],
                    _ => group.vector::<T>(4 + step % 2).get(head_lane * T::LANES as u32),
                };
                let (reflector, beta) = Reflector::new(alpha, products[0]);
                if step < noted {
                    form.reflectors.set(step, reflector);
                    form.betas.set(step, beta);
                }
                // For a single column, the reflector's registers are worth more than its loads.
                let of_x = |first: usize| match COLUMNS {
                    1 => Entries::<T, Self, ROWS>::read(posted(step), first, lane <= head_lane),
                    _ => scalar::Vector::from_fn(|at| x.0[first + at]),
                };
                for turn in 0..COLUMNS {
                    if step < ends[turn] {
                        let (head, factor) = reflector.adjoint().image(products[turn]);
                        if lane == 0 {
                            matrix.column(own[turn]).set(step, head);
                        }
                        held[turn].add((of_x, factor), len, head_lane == LANES - 1);
                        if step + 1 == ends[turn] {
                            held[turn].post(posted(step + 1), len);
                        }
                    }
                }
            }
            step = opaque(step + 1);
        }

        for turn in 0..COLUMNS {
            held[turn].store(matrix.column(own[turn]), lane, own[turn].min(count)..height(turn));
        }
        group.sync();
    }
}

/// A lane's part of a column. Where a method takes a `len`, the entries from there on are zeros.
#[derive(Clone, Copy)]
struct Entries<T, H, const ROWS: usize>([T; ROWS], PhantomData<H>);

impl<T: Field, H: Home, const ROWS: usize> Entries<T, H, ROWS> {
    const ZERO: Self = Self([T::ZERO; ROWS], PhantomData);

    /// # Safety
    /// The `column` must have this `height`, and be settled.
    unsafe fn load(column: Vector<T, H>, lane: u32, height: u32) -> Self {
        let (own, len) = (column.skip(lane), height.saturating_sub(lane));
        let entry = |row: u32| if row < len { own.get(row) } else { T::ZERO };
        Self(array_of(|index| entry(index as u32 * H::LANES)), PhantomData)
    }

    /// Writes the `rows` that the steps have left.
    ///
    /// # Safety
    /// The `column` must have them.
    unsafe fn store(&self, column: Vector<T, H>, lane: u32, rows: Range<u32>) {
        let first = rows.start / H::LANES * H::LANES + lane;
        let (own, len) = (column.skip(first), opaque(rows.end.saturating_sub(first)));
        for index in 0..ROWS {
            let row = index as u32 * H::LANES;
            if (row < len) & (index > 0 || first >= rows.start) {
                own.set(row, self.0[index]);
            }
        }
    }

    /// Scales the column, and returns the greatest magnitude that it had.
    ///
    /// # Safety
    /// Every lane must reach this same call.
    unsafe fn normalize(&mut self) -> T::Real {
        let key = greatest_key(ROWS, |index| self.0[index]);
        let greatest: T::Real = size_of_key(warp::reduce::<_, Max>(key, H::LANES));
        self.0 = array_of(|index| self.0[index].scaled(scale_for(greatest)));
        greatest
    }

    /// Where an entry is posted: the lanes' vectors lie side by side.
    fn place(lane: u32, index: u32) -> u32 {
        let width = T::LANES as u32;
        (index / width * H::LANES + lane) * width + index % width
    }

    /// # Safety
    /// Nothing may be using this lane's `posted` entries.
    unsafe fn post(&self, posted: Vector<T, H>, len: u32) {
        Self::for_each_vector(len, |first| {
            let vector = scalar::Vector::from_fn(|at| self.0[first + at]);
            posted.at(Self::place(0, first as u32)).write(vector);
        });
    }

    /// The vector of this lane's `posted` entries from the `first` on. With several lanes, a row that `is_spent` is zero.
    ///
    /// # Safety
    /// They must be settled.
    unsafe fn read(posted: Vector<T, H>, first: usize, is_spent: bool) -> scalar::Vector<T> {
        let mut vector = posted.at(Self::place(0, first as u32)).read::<scalar::Vector<T>>();
        if H::LANES > 1 && first == 0 && is_spent {
            vector[0] = T::ZERO;
        }
        vector
    }

    /// Scales the first column, and posts it.
    ///
    /// # Safety
    /// The whole group must reach this same call, with the matrix settled.
    unsafe fn post_first(group: Group<'_, H>, form: Triangular<T, H>) {
        let (column, rows) = (form.reflectors.matrix.column(0), form.reflectors.rows);
        let greatest = group.common().greatest(rows, |row| column.get(row));
        group.sync();
        if group.is_leader() {
            form.greatest.set(0, greatest);
        }
        group.for_each(H::LANES * ROWS as u32, |row| {
            let mut entry = T::ZERO;
            if row < rows {
                entry = column.get(row).scaled(scale_for(greatest));
                column.set(row, entry);
            }
            group.vector::<T>(4).set(Self::place(row % H::LANES, row / H::LANES), entry);
        });
    }

    /// Becomes the `posted` column, and returns its products with the `held` ones.
    ///
    /// # Safety
    /// The posted column must be settled. With several lanes, every one of the warp must reach this same call.
    unsafe fn fetch_and_multiply<const COLUMNS: usize>(
        &mut self,
        (posted, len): (Vector<T, H>, u32),
        [lane, head_lane]: [u32; 2],
        held: &[Self; COLUMNS],
    ) -> [Products<T>; COLUMNS] {
        let (mut dots, mut squares) = ([[T::ZERO; 2]; COLUMNS], [T::Real::ZERO; 2]);
        Self::for_each_vector(len, |first| {
            let vector = Self::read(posted, first, lane <= head_lane);
            for at in 0..T::LANES {
                let (index, x) = (first + at, vector[at]);
                self.0[index] = x;
                if index > 0 || H::LANES > 1 {
                    squares[index % 2] = x.add_square(squares[index % 2]);
                    for turn in 0..COLUMNS {
                        let dot = &mut dots[turn][index % 2];
                        *dot = x.conjugate().mul_add(held[turn].0[index], *dot);
                    }
                }
            }
        });
        let squares = T::from_real(warp::reduce::<_, Add>(squares[0].plus(squares[1]), H::LANES));
        array_of(|turn| {
            let (first, dot) = (held[turn].0[0], dots[turn][0].plus(dots[turn][1]));
            let head =
                if H::LANES > 1 { shuffle(first, lane_index() - lane + head_lane) } else { first };
            Products { head, tails: [warp::reduce::<_, Add>(dot, H::LANES), squares] }
        })
    }

    /// Adds a multiple of `x`, and drops the first entry if it `rotates`.
    fn add(
        &mut self,
        (x, factor): (impl Fn(usize) -> scalar::Vector<T>, T),
        len: u32,
        rotates: bool,
    ) {
        let y = &mut self.0;
        if !rotates {
            return Self::for_each_vector(len, |first| {
                let x = x(first);
                for at in 0..T::LANES {
                    y[first + at] = x[at].mul_add(factor, y[first + at]);
                }
            });
        }
        Self::for_each_vector(len, |first| {
            let x = x(first);
            for at in usize::from(first == 0)..T::LANES {
                y[first + at - 1] = x[at].mul_add(factor, y[first + at]);
            }
            // The next vector overwrites this, unless it rests.
            y[first + T::LANES - 1] = T::ZERO;
        });
    }

    /// Visits the first entry of each vector, as far as the first `len` entries need.
    fn for_each_vector(len: u32, mut visit: impl FnMut(usize)) {
        // Each group of registers that can rest takes a branch.
        let together = if ROWS <= 16 { 4 } else { 8 };
        for vector in 0..ROWS / T::LANES {
            let first = vector * T::LANES;
            if first > 0 && first.is_multiple_of(together) && first as u32 >= len {
                break;
            }
            visit(first);
        }
    }
}
