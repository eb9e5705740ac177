//! QR of matrices that do not fit on chip: a kernel factors each panel, and GEMM applies its reflectors together.
//!
//! With the reflectors as the columns of V and their τ in a diagonal D, they take C to C − V·Y. Each row of Y needs those of
//! the reflectors before it, so (I + D·G)·Y = D·Vᴴ·C, where G is one strict triangle of Vᴴ·V. That is the compact WY form,
//! with a substitution in place of its triangular factor.

use std::ops::Range;

use ferrokern_kernels::linalg::orthogonal;
use ferrokern_kernels::linalg::triangular::Triangle;

use super::plan::launch;
use super::{as_column, report_flaws};
use crate::complex::with_conjugates;
use crate::linalg::launch::batches;
use crate::linalg::shapes::{joined, rectangular};
use crate::linalg::triangular::{self, clear, part, subtract_product};
use crate::{Array, Binary, ConditionReport, Field, Gemm, Result, View, ViewMut};

const OPERATION: &str = "qr";

/// Columns in a panel.
const WIDTH: usize = 32;

/// Whether QR factors of the shape of `a` go by panels.
pub fn is_blocked<T: Field>(a: View<'_, T>) -> bool {
    let (_, [m, n], _) = a.layout().matrices();
    m.min(n) > 2 * WIDTH && m * n * size_of::<T>() > a.device().card().shared_bytes as usize
}

/// The reflectors of a batch that is not empty, as [`crate::Qr`] holds them.
pub struct Panels<'a, T: Field> {
    pub packed: View<'a, T>,
    pub taus: View<'a, T>,
}

impl<T: Field> Panels<'_, T> {
    /// Makes them the factors of `a`, and writes the `report`.
    ///
    /// # Safety
    /// Both arrays must be free to be written, with the columns of the first contiguous and following each other.
    pub unsafe fn factor(&self, a: View<'_, T>, report: &mut ConditionReport) -> Result<()> {
        let (batch, [m, n]) = rectangular(OPERATION, a.shape())?;
        // SAFETY: the caller's contract, and a panel does not overlap the columns after it.
        unsafe {
            self.packed.assume_exclusive().copy_from(a)?;
            for columns in self.ranges() {
                let (panel, taus) = self.panel(&columns)?;
                let job = orthogonal::Qr {
                    matrices: batches([panel, panel, taus]),
                    statuses: report.address(),
                };
                launch::<T, _>(a.device(), OPERATION, job)?;
                let rest = part(self.packed, &(columns.start..m), &(columns.end..n))?;
                self.reflect(&columns, report, rest.assume_exclusive(), true)?;
            }
            // No panel has seen the entries of R beside it.
            report_flaws(self.packed.t(), report)?;
            clear(as_column(self.taus)?.assume_exclusive().t(), (report, batch), false)
        }
    }

    /// Sets `x` to Q·`b` or Qᴴ·`b`. With no `b` it takes the identity. The factors' batch broadcasts to that of both.
    pub fn multiply(
        &self,
        report: &ConditionReport,
        b: Option<View<'_, impl Field>>,
        mut x: ViewMut<'_, T>,
        is_adjoint: bool,
    ) -> Result<()> {
        let (_, [m, width], _) = x.layout().matrices();
        match b {
            Some(b) => x.cast_from(b)?,
            None => x.view_mut().fill_identity()?,
        }
        let mut ranges: Vec<_> = self.ranges().collect();
        if !is_adjoint {
            ranges.reverse();
        }
        for columns in ranges {
            // Going backwards, the earlier columns of the identity have only zeros in these rows.
            let first = if b.is_none() { columns.start.min(width) } else { 0 };
            let rest = part(x.view(), &(columns.start..m), &(first..width))?;
            // SAFETY: it is part of X, which is borrowed exclusively.
            self.reflect(&columns, report, unsafe { rest.assume_exclusive() }, is_adjoint)?;
        }
        Ok(())
    }

    /// Multiplies `c`, which starts at the first row of a panel's `columns`, by its reflectors or by their adjoint.
    fn reflect(
        &self,
        columns: &Range<usize>,
        report: &ConditionReport,
        c: ViewMut<'_, T>,
        is_adjoint: bool,
    ) -> Result<()> {
        if c.is_empty() {
            return Ok(());
        }
        let (panel, taus) = self.panel(columns)?;
        let ((batch, [_, width]), mut v) =
            (rectangular(OPERATION, panel.shape())?, panel.to_array()?);
        clear(v.view_mut().slice(batch.len(), ..width)?, (report, batch), true)?;
        v.view_mut().diagonal()?.fill(T::UNITY)?;

        let (mut gram, mut y) =
            (adjoint_times(v.view(), v.view())?, adjoint_times(v.view(), c.view())?);
        let mut scale = |taus: View<'_, T>| {
            Binary::Mul.run_in_place(gram.view_mut(), taus)?;
            Binary::Mul.run_in_place(y.view_mut(), taus)
        };
        if is_adjoint { with_conjugates(taus, scale) } else { scale(taus) }?;
        let grams =
            gram.view().broadcast(joined(rectangular(OPERATION, y.shape())?.0, [width; 2]))?;
        triangular::solve(
            grams,
            Triangle { is_lower: is_adjoint, is_unit: true },
            None,
            y.view_mut(),
            None,
        )?;
        subtract_product(v.view(), y.view(), c)
    }

    fn ranges(&self) -> impl Iterator<Item = Range<usize>> {
        let count = self.taus.shape()[self.taus.shape().len() - 1];
        (0..count).step_by(WIDTH).map(move |first| first..count.min(first + WIDTH))
    }

    /// Some `columns` from the diagonal down, and their τ as one column.
    fn panel(&self, columns: &Range<usize>) -> Result<(View<'_, T>, View<'_, T>)> {
        let (_, [m, _], _) = self.packed.layout().matrices();
        Ok((
            part(self.packed, &(columns.start..m), columns)?,
            part(as_column(self.taus)?, columns, &(0..1))?,
        ))
    }
}

/// Vᴴ·C, for a V whose batch broadcasts to that of C.
fn adjoint_times<T: Field>(v: View<'_, T>, c: View<'_, T>) -> Result<Array<T>> {
    let ((_, [_, rows]), (batch, [_, columns])) =
        (rectangular(OPERATION, v.shape())?, rectangular(OPERATION, c.shape())?);
    Array::written_by(c.device(), OPERATION, &joined(batch, [rows, columns]), |product| {
        Gemm::new().conjugate_a(true).run(v.t(), c, product)
    })
}
