//! cuBLAS's `getrfBatched`, `getriBatched` and `getrsBatched`, on column-major copies.

use std::cell::RefCell;

use anyhow::Result;
use cudarc::cublas::sys as blas;
use ferrokern::{Array, Float, View};

use crate::cublas::Cublas;

/// A batch, and the table of pointers to its members that the routines take.
struct Members<T> {
    values: RefCell<Array<T>>,
    table: Array<i64>,
}

impl<T: Float> Members<T> {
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
pub struct Batched<'a, T: Float> {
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
    ($T:ty, $single:ident, $double:ident, $($argument:expr),*) => {
        // SAFETY: the arguments describe live arrays of this type.
        Ok(unsafe {
            if size_of::<$T>() == 4 { blas::$single($($argument),*) } else { blas::$double($($argument),*) }
        }
        .result()?)
    };
}

impl<'a, T: Float> Batched<'a, T> {
    /// `a` is batch × n × n, and `b` is batch × n × 1.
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
            cublasSgetrfBatched,
            cublasDgetrfBatched,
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
            cublasSgetriBatched,
            cublasDgetriBatched,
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
