//! The batched LAPACK routines of cuBLAS and cuSOLVER, on column-major copies.

mod decomposer;

use std::cell::RefCell;

use anyhow::{Result, ensure};
use cudarc::cublas::sys as blas;
use cudarc::cusolver::sys as solver;
pub use decomposer::Decomposer;
use ferrokern::reference::Checked;
use ferrokern::{Array, Device, Field, Float, View};

use crate::cublas::Cublas;
use crate::timer::{Call, Timer};

/// A handle on Ferrokern's stream. It lives until the process ends.
pub struct Cusolver(solver::cusolverDnHandle_t);

impl Cusolver {
    pub fn new(device: &Device) -> Result<Self> {
        let (mut handle, stream) = (std::ptr::null_mut(), crate::timer::stream(device)?);
        // SAFETY: the stream is live, and its context is current.
        unsafe {
            ensure!(solver::is_culib_present(), "cuSOLVER was not found: pass --no-peer");
            solver::cusolverDnCreate(&mut handle).result()?;
            solver::cusolverDnSetStream(handle, stream.cast()).result()?;
        }
        Ok(Self(handle))
    }
}

/// A batch, and the table of pointers to its members that the routines take.
struct Members<T> {
    values: RefCell<Array<T>>,
    table: Array<i64>,
}

impl<T: Field> Members<T> {
    fn new(view: View<'_, T>) -> Result<Self> {
        let values = view.t().to_array()?;
        let (batch, bytes) = (values.shape()[0], values.strides()[0] as usize * size_of::<T>());
        let table: Vec<_> =
            (0..batch).map(|index| (values.address() as usize + index * bytes) as i64).collect();
        Ok(Self { table: view.device().upload(&table, [batch])?, values: values.into() })
    }

    fn read(&self) -> Result<Array<T>> {
        Ok(self.values.borrow().view().t().to_array()?)
    }
}

/// The systems A·X = B. The routines work in place, so each run needs a [`Self::restore`].
pub struct Batched<'a, T: Field> {
    cublas: &'a Cublas,
    originals: [View<'a, T>; 2],
    a: Members<T>,
    b: Members<T>,
    inverses: Members<T>,
    pivots: Array<i32>,
    statuses: Array<i32>,
}

/// Calls the routine for `T`, with the addresses of arrays as pointers.
macro_rules! routine {
    ($T:ty, [$single:ident, $double:ident, $c64:ident, $c128:ident], $($argument:expr),*) => {
        match size_of::<$T>() == size_of::<<$T>::Real>() {
            true => routine!($T, $single, $double, $($argument),*),
            false => routine!(<$T>::Real, $c64, $c128, $($argument),*),
        }
    };
    ($T:ty, $single:ident, $double:ident, $($argument:expr),*) => {
        // SAFETY: the arguments describe live arrays of this type.
        Ok(unsafe {
            if size_of::<$T>() == 4 { blas::$single($($argument),*) } else { blas::$double($($argument),*) }
        }
        .result()?)
    };
}

impl<'a, T: Field> Batched<'a, T> {
    /// `a` is a batch of matrices, and `b` has as many rows.
    pub fn new(cublas: &'a Cublas, a: View<'a, T>, b: View<'a, T>) -> Result<Self> {
        Ok(Self {
            cublas,
            originals: [a, b],
            a: Members::new(a)?,
            b: Members::new(b)?,
            inverses: Members::new(a)?,
            pivots: a.device().zeros(&a.shape()[..2])?,
            statuses: a.device().zeros(&a.shape()[..1])?,
        })
    }

    pub fn restore(&self) -> Result<()> {
        for (copy, original) in [&self.a, &self.b].into_iter().zip(self.originals) {
            copy.values.borrow_mut().copy_from(original.t())?;
        }
        Ok(())
    }

    pub fn factor(&self) -> Result<()> {
        let (handle, [batch, n], [a, pivots, statuses]) = self.arguments();
        routine!(
            T,
            [cublasSgetrfBatched, cublasDgetrfBatched, cublasCgetrfBatched, cublasZgetrfBatched],
            handle,
            n,
            a as _,
            n,
            pivots as _,
            statuses as _,
            batch
        )
    }

    pub fn invert(&self) -> Result<()> {
        let (handle, [batch, n], [a, pivots, statuses]) = self.arguments();
        let inverses = self.inverses.table.address();
        routine!(
            T,
            [cublasSgetriBatched, cublasDgetriBatched, cublasCgetriBatched, cublasZgetriBatched],
            handle,
            n,
            a as _,
            n,
            pivots as _,
            inverses as _,
            n,
            statuses as _,
            batch
        )
    }

    pub fn factors(&self) -> Result<(Array<T>, View<'_, i32>)> {
        Ok((self.a.read()?, self.pivots.view()))
    }

    pub fn solutions(&self) -> Result<Array<T>> {
        self.b.read()
    }

    pub fn inverses(&self) -> Result<Array<T>> {
        self.inverses.read()
    }

    fn arguments(&self) -> (blas::cublasHandle_t, [i32; 2], [u64; 3]) {
        let sizes = [0, 1].map(|axis| self.pivots.shape()[axis] as i32);
        (
            self.cublas.handle(),
            sizes,
            [self.a.table.address(), self.pivots.address(), self.statuses.address()],
        )
    }
}

/// The median times of `ours`, and of a `job` of the peer if there is one. Its operands are restored outside its time.
pub fn time_beside<T: Field>(
    timer: &Timer,
    ours: Call,
    peer: Option<&Batched<'_, T>>,
    job: impl Fn(&Batched<'_, T>) -> Result<()>,
) -> Result<Vec<f64>> {
    let mut theirs = peer.map(|peer| || job(peer));
    let mut calls: Vec<Call> = vec![ours];
    calls.extend(theirs.as_mut().map(|call| call as Call));
    timer.medians_after(|| peer.into_iter().try_for_each(Batched::restore), &mut calls)
}

impl<T: Float + Checked> Batched<'_, T> {
    pub fn solve(&self) -> Result<()> {
        let (handle, [batch, n], [a, pivots, _]) = self.arguments();
        let (b, plain, status) =
            (self.b.table.address(), blas::cublasOperation_t::CUBLAS_OP_N, &mut 0);
        routine!(
            T,
            cublasSgetrsBatched,
            cublasDgetrsBatched,
            handle,
            plain,
            n,
            1,
            a as _,
            n,
            pivots as _,
            b as _,
            n,
            status,
            batch
        )
    }

    /// Replaces B by L⁻¹·B, for the lower triangle of A.
    pub fn solve_lower(&self) -> Result<()> {
        let (handle, [batch, n], [a, ..]) = self.arguments();
        let (b, columns, one) =
            (self.b.table.address(), self.originals[1].shape()[2] as i32, T::narrow(1.0));
        routine!(
            T,
            cublasStrsmBatched,
            cublasDtrsmBatched,
            handle,
            blas::cublasSideMode_t::CUBLAS_SIDE_LEFT,
            blas::cublasFillMode_t::CUBLAS_FILL_MODE_LOWER,
            blas::cublasOperation_t::CUBLAS_OP_N,
            blas::cublasDiagType_t::CUBLAS_DIAG_NON_UNIT,
            n,
            columns,
            (&raw const one).cast(),
            a as _,
            n,
            b as _,
            n,
            batch
        )
    }

    /// Replaces the lower triangle of A by Cholesky's factor.
    pub fn cholesky(&self, Cusolver(handle): &Cusolver) -> Result<()> {
        let (_, [batch, n], [a, _, statuses]) = self.arguments();
        let lower = solver::cublasFillMode_t::CUBLAS_FILL_MODE_LOWER;
        // SAFETY: the arguments describe live arrays of this type.
        let status = unsafe {
            match size_of::<T>() {
                4 => solver::cusolverDnSpotrfBatched(
                    *handle,
                    lower,
                    n,
                    a as _,
                    n,
                    statuses as _,
                    batch,
                ),
                _ => solver::cusolverDnDpotrfBatched(
                    *handle,
                    lower,
                    n,
                    a as _,
                    n,
                    statuses as _,
                    batch,
                ),
            }
        };
        Ok(status.result()?)
    }
}
