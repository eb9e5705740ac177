//! How a member gets into a workspace and is scaled there, and how its results get out.

use super::group::{Group, Share, Vector, Work};
use super::home::{Home, Phase};
use super::workspace::Address;
use crate::arch::{Global, commit_copies, opaque, wait_for_copies};
use crate::matrix::Matrix;
use crate::operator::{Add, Max};
use crate::scalar::{Field, Number, Raw, Real, Scalar, inverse_power_of_two};

/// Elements that a thread moves together.
const TURNS: u32 = 8;

/// The power of two that brings a matrix or a column near 1, given its greatest magnitude.
pub fn scale_for<R: Real>(greatest: R) -> R {
    // With this floor its inverse is normal too.
    inverse_power_of_two(greatest.greatest(R::LEAST_NORMAL), 0)
}

/// A key that orders numbers by the leading words of their greatest parts, with NaN above all. It compares faster than an `f64`.
pub fn size_key<T: Field>(value: T) -> i32 {
    let key = |part: T::Real| part.leading_word() & i32::MAX;
    value.imaginary().map_or(key(value.real()), |part| key(part).max(key(value.real())))
}

/// The greatest key among a constant `count` of values.
pub fn greatest_key<T: Field>(count: usize, value: impl Fn(usize) -> T) -> i32 {
    (0..count).fold(0, |key, index| key.max(size_key(value(index))))
}

/// The greatest magnitude that has this `key`.
pub fn size_of_key<R: Real>(key: i32) -> R {
    R::from_raw(Raw::new(((key as u64 + 1) << R::TRAILING_BITS) - 1))
}

impl Share {
    /// A close bound on the parts of `count` values, which is not finite if one of them is not.
    ///
    /// # Safety
    /// As for [`Self::reduce`].
    pub unsafe fn greatest<T: Field>(self, count: u32, value: impl Fn(u32) -> T) -> T::Real {
        // With no values the key is the least integer, of which this leaves zero.
        size_of_key(self.fold::<_, Max>(0..count, |index| size_key(value(index))) & i32::MAX)
    }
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
        self.deal(source, shape, |row, column, at| {
            if wanted(row, column) {
                target.column(column).at(row).fetch(at);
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
    /// it is to be `by_columns`. It returns the greatest of all, which is not finite if any entry is not.
    ///
    /// # Safety
    /// The whole group must reach this same call, with a settled matrix of this shape.
    pub(super) unsafe fn normalize<T: Field>(
        self,
        (matrix, [rows, columns]): (Work<T, H>, [u32; 2]),
        greatest: Vector<T::Real, H>,
        by_columns: bool,
    ) -> T::Real {
        let columns_in = |phase| if self.takes(phase) { columns } else { 0 };
        self.for_each_column(H::LANES, 0..columns_in(Phase::Measure), |own| {
            let column = matrix.column(own.column);
            let found = own.greatest(rows, |row| column.get(row));
            if own.leads() {
                greatest.set(own.column, found);
            }
        });
        self.sync();
        let columns = columns_in(Phase::Scale);
        let of_all = self.common().greatest(columns, |column| greatest.get(column));
        self.for_each_column(H::LANES, 0..columns, |own| {
            let size = if by_columns && own.exists { greatest.get(own.column) } else { of_all };
            let (column, scale) = (matrix.column(own.column), scale_for(size));
            own.walk(
                0..rows,
                |row| [column.get(row)],
                |row, [entry]| {
                    column.set(row, entry.scaled(scale));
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

    /// Writes the `entry` of each row and column of a result, or NaN if there is none. One that is not finite spoils the
    /// status.
    ///
    /// # Safety
    /// The `target` must have this `shape`, and be this group's alone.
    pub(super) unsafe fn deliver<T: Field>(
        self,
        delivery: Delivery,
        (target, shape): (Matrix<T>, [u32; 2]),
        entry: impl Fn(u32, u32) -> T,
    ) {
        if !self.is_own {
            return;
        }
        if !delivery.has_result {
            return self
                .for_each_element(shape, |row, column| target.at(row, column).store(T::nan()));
        }
        let mut zero_or_nan = T::ZERO;
        self.deal(target, shape, |row, column, at| {
            let value = entry(row, column);
            at.store(value);
            zero_or_nan = value.mul_add(T::ZERO, zero_or_nan);
        });
        if delivery.status.address() != 0 && zero_or_nan != T::ZERO {
            delivery.status.store(f64::NAN);
        }
    }

    /// Notes the indices of `n` finite values in ascending `order` of their `key`s.
    ///
    /// # Safety
    /// The whole group must reach this same call, with the values settled.
    pub(super) unsafe fn sort<R: Real>(
        self,
        n: u32,
        key: impl Fn(u32) -> R,
        order: Vector<i32, H>,
    ) {
        self.for_each_column(H::LANES, 0..n, |own| {
            let value = if own.exists { key(own.column) } else { R::ZERO };
            let place = own.fold::<_, Add>(0..n, |other| {
                let others = key(other);
                i32::from((others < value) | ((others == value) & (other < own.column)))
            });
            if own.leads() {
                order.set(place as u32, own.column as i32);
            }
        });
        self.sync();
    }

    /// Deals out the elements of a `matrix`, side by side along its axis with the shorter stride.
    fn deal<T: Scalar>(
        self,
        matrix: Matrix<T>,
        [rows, columns]: [u32; 2],
        mut visit: impl FnMut(u32, u32, Global<T>),
    ) {
        if rows == 1 || (columns > 1 && matrix.strides.column.abs() < matrix.strides.row.abs()) {
            self.deal_down(matrix.transposed(), [columns, rows], |column, row, at| {
                visit(row, column, at)
            });
        } else {
            self.deal_down(matrix, [rows, columns], visit);
        }
    }

    fn deal_down<T: Scalar>(
        self,
        matrix: Matrix<T>,
        [rows, columns]: [u32; 2],
        mut visit: impl FnMut(u32, u32, Global<T>),
    ) {
        self.for_each_row(rows, |row, first, step| {
            let (mut column, mut rest) = (first, matrix.skip(row, first));
            // With the member in registers, these moves are a good share of the work.
            while H::HELD.is_some() && column + (TURNS - 1) * step < columns {
                for turn in 0..TURNS {
                    visit(row, column + turn * step, rest.corner);
                    rest = rest.skip(0u32, step);
                }
                column = opaque(column + TURNS * step);
            }
            while column < columns {
                visit(row, column, rest.corner);
                (column, rest) = (opaque(column + step), rest.skip(0u32, step));
            }
        });
    }
}

/// What undoes the scale that was taken for a `greatest` magnitude.
pub fn unit_of<R: Real>(greatest: R) -> R {
    inverse_power_of_two(scale_for(greatest), 0)
}

/// `value` times the ratio of two powers of two, which may itself be out of range.
pub fn times_ratio<T: Field>(value: T, [above, below]: [T::Real; 2]) -> T {
    match above / below {
        ratio if ratio.is_finite() && ratio != T::Real::ZERO => value.scaled(ratio),
        _ => value.map_parts(|part| part.times(above) / below),
    }
}
