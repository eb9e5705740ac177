//! How a member gets into a workspace and is scaled there, and how its results get out.

use super::group::{Group, Vector, Work};
use super::home::Home;
use super::least_normal;
use super::workspace::Address;
use crate::arch::{Global, commit_copies, wait_for_copies};
use crate::linalg::reciprocal::inverse_power_of_two;
use crate::matrix::Matrix;
use crate::operator::{Add, Max};
use crate::scalar::{Field, Real, Scalar};

/// The power of two that brings a matrix or a column near 1, given its greatest magnitude.
pub fn scale_for<R: Real>(greatest: R) -> R {
    // With this floor its inverse is normal too.
    inverse_power_of_two(greatest.greatest(least_normal()), 0)
}

/// Where a member's results go through.
#[derive(Clone, Copy)]
pub struct Delivery {
    /// Its [status](crate::linalg::status), unless the address is zero.
    status: Global<f64>,
    pub has_result: bool,
}

impl Delivery {
    pub const UNREPORTED: Self = Self { status: Global::new(0), has_result: true };
}

impl<H: Home> Group<'_, H> {
    /// Starts to copy the elements of `source` that are `wanted`.
    ///
    /// # Safety
    /// Both must have this `shape`, and nothing may use the `target` until after the next [`Self::fetch`].
    pub(super) unsafe fn start_fetch<T: Field>(
        self,
        (source, target): (Matrix<T>, Work<T, H>),
        shape: [u32; 2],
        wanted: impl Fn(u32, u32) -> bool,
    ) {
        self.deal(source, shape, |row, column| {
            if wanted(row, column) {
                target.column(column).at(row).fetch(source.at(row, column));
            }
        });
    }

    /// The same, and waits for the group's copies.
    ///
    /// # Safety
    /// As for that, and the whole group must reach this same call.
    pub(super) unsafe fn fetch<T: Field>(
        self,
        matrices: (Matrix<T>, Work<T, H>),
        shape: [u32; 2],
        wanted: impl Fn(u32, u32) -> bool,
    ) {
        self.start_fetch(matrices, shape, wanted);
        commit_copies();
        wait_for_copies(0);
        self.sync();
    }

    /// Sets a `matrix` of this `shape` to ones in its diagonal, which starts `below` rows down, and zeros elsewhere.
    ///
    /// # Safety
    /// Nothing may be using it.
    pub(super) unsafe fn set_identity<T: Field>(
        self,
        matrix: Work<T, H>,
        shape: [u32; 2],
        below: u32,
    ) {
        self.for_each_element(shape, |row, column| {
            matrix.column(column).set(row, if row == column + below { T::ONE } else { T::ZERO });
        });
    }

    /// Sets the first row and column of a square `matrix` to those of the identity.
    ///
    /// # Safety
    /// Nothing may be using them.
    pub(super) unsafe fn set_border<T: Field>(self, matrix: Work<T, H>, n: u32) {
        self.for_each(n, |k| {
            let value = if k == 0 { T::ONE } else { T::ZERO };
            matrix.row(0).set(k, value);
            matrix.column(0).set(k, value);
        });
    }

    /// Notes the `greatest` magnitude in each column, and scales the `matrix`: each column by [its own](scale_for) if
    /// it is to be `by_columns`. It returns the greatest of all, which is NaN if any entry is.
    ///
    /// # Safety
    /// The whole group must reach this same call, with a settled matrix of this shape.
    pub(super) unsafe fn normalize<T: Field>(
        self,
        (matrix, [rows, columns]): (Work<T, H>, [u32; 2]),
        greatest: Vector<T::Real, H>,
        by_columns: bool,
    ) -> T::Real {
        self.for_each_column(H::LANES, 0..columns, |own| {
            let column = matrix.column(own.column);
            let found = own.fold::<_, Max>(0..rows, |row| column.get(row).magnitude());
            if own.leads() {
                greatest.set(own.column, found);
            }
        });
        self.sync();
        let of_all = self.common().fold::<_, Max>(0..columns, |column| greatest.get(column));
        self.for_each_column(H::LANES, 0..columns, |own| {
            let size = if by_columns && own.exists { greatest.get(own.column) } else { of_all };
            let (column, scale) = (matrix.column(own.column), T::from_real(scale_for(size)));
            own.walk(
                0..rows,
                |row| [column.get(row)],
                |row, [entry]| {
                    column.set(row, entry.times(scale));
                },
            );
        });
        self.sync();
        of_all
    }

    /// Reports the `status` of a `member`, which has a result if that is positive.
    ///
    /// # Safety
    /// The whole group must reach this same call, and agree on the status. There must be room for it.
    pub(super) unsafe fn report(self, (statuses, member): (u64, u64), status: f64) -> Delivery {
        let place = Global::new(statuses).offset(member as i64);
        if self.is_own && self.is_leader() {
            place.store(status);
        }
        self.sync();
        Delivery { status: place, has_result: status > 0.0 }
    }

    /// Writes a result, or NaN if there is none. For each row and column, `entry` gives a value and the column that it
    /// goes to. One that is not finite spoils the status.
    ///
    /// # Safety
    /// The `target` must have this `shape`, and be this group's alone.
    pub(super) unsafe fn deliver<T: Field>(
        self,
        delivery: Delivery,
        (target, shape): (Matrix<T>, [u32; 2]),
        entry: impl Fn(u32, u32) -> (T, u32),
    ) {
        if !self.is_own {
            return;
        }
        self.deal(target, shape, |row, column| {
            if !delivery.has_result {
                return target.at(row, column).store(T::nan());
            }
            let (value, column) = entry(row, column);
            target.at(row, column).store(value);
            if delivery.status.address() != 0 && !value.magnitude().is_finite() {
                delivery.status.store(f64::NAN);
            }
        });
    }

    /// Notes the place that each of `n` finite values has in ascending order of their `key`s.
    ///
    /// # Safety
    /// The whole group must reach this same call, with the values settled.
    pub(super) unsafe fn sort<R: Real>(
        self,
        n: u32,
        key: impl Fn(u32) -> R,
        places: Vector<i32, H>,
    ) {
        self.for_each_column(H::LANES, 0..n, |own| {
            let value = if own.exists { key(own.column) } else { R::ZERO };
            let place = own.fold::<_, Add>(0..n, |other| {
                let others = key(other);
                i32::from((others < value) | ((others == value) & (other < own.column)))
            });
            if own.leads() {
                places.set(own.column, place);
            }
        });
        self.sync();
    }

    /// Deals out the elements of a `matrix`, side by side along its axis with the shorter stride.
    fn deal<T>(self, matrix: Matrix<T>, [rows, columns]: [u32; 2], visit: impl Fn(u32, u32)) {
        let by_rows = columns > 1 && matrix.strides.column.abs() < matrix.strides.row.abs();
        self.for_each_element(
            if by_rows { [columns, rows] } else { [rows, columns] },
            |near, far| {
                let [row, column] = if by_rows { [far, near] } else { [near, far] };
                visit(row, column);
            },
        );
    }
}

/// `value` without the scale that was taken for a `greatest` magnitude.
pub fn unscaled<T: Field>(value: T, greatest: T::Real) -> T {
    value.times(T::from_real(inverse_power_of_two(scale_for(greatest), 0)))
}

/// `value` times the ratio of two powers of two, which may itself be out of range.
pub fn times_ratio<T: Field>(value: T, [above, below]: [T::Real; 2]) -> T {
    match above / below {
        ratio if ratio.is_finite() && ratio != T::Real::ZERO => value.times(T::from_real(ratio)),
        _ => value.times(T::from_real(above)) / T::from_real(below),
    }
}
