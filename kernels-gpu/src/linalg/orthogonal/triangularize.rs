//! GEQR2: makes a member upper triangular, in its workspace or with a column in the registers of each thread.
//!
//! Registers cannot be indexed, so each step rotates them by one: the multiply-add that updates an entry also moves it.
//! The step's own row is always in register 0. The thread whose column becomes the reflector posts it, and then rests.
//! The first column is posted from the workspace, so a system with one right-hand side needs no more threads than unknowns.

use super::group::{Group, Vector};
use super::home::Home;
use super::householder::{Products, Reflector, Reflectors};
use super::transfer::{scale_for, size_key, size_of_key};
use super::workspace::Address;
use crate::arch::opaque;
use crate::index::array_of;
use crate::scalar::{self, Field, Run, Scalar};

/// How many vectors of the workspace it takes.
pub const VECTORS: u32 = 6;

/// The first matrix of a workspace, with each column scaled by itself: R above the diagonal, and reflectors below.
#[derive(Clone, Copy)]
pub struct Triangular<T: Field, H: Home> {
    pub reflectors: Reflectors<T, H>,
    /// The diagonal of R.
    pub betas: Vector<T::Real, H>,
    /// The greatest magnitude in each column before it was scaled.
    pub greatest: Vector<T::Real, H>,
    columns: u32,
}

impl<T: Field, H: Home> Triangular<T, H> {
    /// Takes `count` steps on a matrix of this shape.
    ///
    /// # Safety
    /// The whole group must reach this same call, with the matrix settled.
    pub unsafe fn new(group: Group<'_, H>, [rows, columns]: [u32; 2], count: u32) -> Self {
        let [greatest, betas] = [0, 1].map(|index| group.vector::<T>(index).holding());
        let scalars = [group.vector(2), group.vector(3)];
        let reflectors = Reflectors { matrix: group.matrix(0), rows, count, scalars };
        let form = Self { reflectors, betas, greatest, columns };
        H::triangularize(group, form);
        form
    }

    /// # Safety
    /// As for [`Self::new`].
    pub(super) unsafe fn in_place(self, group: Group<'_, H>) {
        let Self { reflectors, betas, greatest, columns } = self;
        group.normalize((reflectors.matrix, [reflectors.rows, columns]), greatest, true);
        for step in 0..reflectors.count {
            reflectors.annihilate((group, H::LANES), (step, columns), betas);
        }
    }

    /// # Safety
    /// The same, with a thread for each column after the first. The matrix may have no more than `ROWS`, and the vectors no fewer.
    pub(super) unsafe fn in_registers<const ROWS: usize>(self, group: Group<'_, H>) {
        let Reflectors { matrix, rows, count, .. } = self.reflectors;
        let (own, exists) = (group.rank() + 1, group.rank() + 1 < self.columns);
        let (column, height) = (matrix.column(own), if exists { rows } else { 0 });
        let mut y: [T; ROWS] =
            array_of(|row| if (row as u32) < height { column.get(row as u32) } else { T::ZERO });
        let greatest: T::Real =
            size_of_key((0..ROWS).fold(0, |key, row| key.max(size_key(y[row]))));
        y = array_of(|row| y[row].scaled(scale_for(greatest)));
        if exists {
            self.greatest.set(own, greatest);
        }

        self.post_first::<ROWS>(group);

        let mut step = 0;
        while step < count {
            // A reflector may be posted while the last is still being read, so two vectors take turns.
            let (posted, len) = (group.vector::<T>(4 + step % 2), rows - step);
            if own == step {
                for_each_vector::<T, ROWS>(len, |first| {
                    posted.at(first as u32).write(scalar::Vector::from_fn(|lane| y[first + lane]));
                });
            }
            group.sync();
            let (takes_note, is_reflected) = (own == step.max(1), exists & (own > step));
            if takes_note | is_reflected {
                let products = products_with::<T, H, ROWS>(posted, len, &y);
                let (reflector, beta) = Reflector::new(posted.get(0), products);
                let (head, factor) = reflector.adjoint().image(products);
                if takes_note {
                    self.reflectors.set(step, reflector);
                    self.betas.set(step, beta);
                }
                if is_reflected {
                    column.set(step, head);
                    add_and_rotate::<T, H, ROWS>((posted, factor), len, &mut y);
                }
            }
            step = opaque(step + 1);
        }

        let top = own.min(count);
        for row in 0..ROWS {
            if top + (row as u32) < height {
                column.set(top + row as u32, y[row]);
            }
        }
        group.sync();
    }

    /// Scales the first column, and posts it.
    ///
    /// # Safety
    /// As for [`Self::in_registers`].
    unsafe fn post_first<const ROWS: usize>(self, group: Group<'_, H>) {
        let (column, rows) = (self.reflectors.matrix.column(0), self.reflectors.rows);
        let greatest = group.common().greatest(rows, |row| column.get(row));
        group.sync();
        if group.is_leader() {
            self.greatest.set(0, greatest);
        }
        group.for_each(ROWS as u32, |row| {
            let mut entry = T::ZERO;
            if row < rows {
                entry = column.get(row).scaled(scale_for(greatest));
                column.set(row, entry);
            }
            group.vector::<T>(4).set(row, entry);
        });
    }
}

/// Those of a `posted` column and `y`, which have `len` rows left.
///
/// # Safety
/// The column must be settled.
unsafe fn products_with<T: Field, H: Home, const ROWS: usize>(
    posted: Vector<T, H>,
    len: u32,
    y: &[T; ROWS],
) -> Products<T> {
    let mut sums = [[T::ZERO; 2]; 2];
    for_each_vector::<T, ROWS>(len, |first| {
        let x = posted.at(first as u32).read::<scalar::Vector<T>>();
        for lane in usize::from(first == 0)..T::LANES {
            let (x, [dot, squares]) = (x[lane], sums[lane % 2]);
            sums[lane % 2] =
                [x.conjugate().mul_add(y[first + lane], dot), x.conjugate().mul_add(x, squares)];
        }
    });
    Products { head: y[0], tails: array_of(|of| sums[0][of].plus(sums[1][of])) }
}

/// Adds a multiple of that column to `y`, and drops its first row.
///
/// # Safety
/// As for [`products_with`].
unsafe fn add_and_rotate<T: Field, H: Home, const ROWS: usize>(
    (posted, factor): (Vector<T, H>, T),
    len: u32,
    y: &mut [T; ROWS],
) {
    for_each_vector::<T, ROWS>(len, |first| {
        let x = posted.at(first as u32).read::<scalar::Vector<T>>();
        for lane in usize::from(first == 0)..T::LANES {
            y[first + lane - 1] = x[lane].mul_add(factor, y[first + lane]);
        }
        // The next vector overwrites this, unless it rests.
        y[first + T::LANES - 1] = T::ZERO;
    });
}

/// Visits the first row of each vector of a column, as far as the first `len` rows need.
fn for_each_vector<T: Scalar, const ROWS: usize>(len: u32, mut visit: impl FnMut(usize)) {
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
