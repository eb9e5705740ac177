//! The vendor's orthogonal decompositions: the batched routine where there is one, and for one matrix the plain one.

use std::ptr::null_mut;

use anyhow::{Result, ensure};
use cudarc::cublas::sys as blas;
use cudarc::cusolver::sys as solver;
use ferrokern::reference::{Checked, widen};
use ferrokern::{Array, Float};

use super::{Batched, Cusolver, Members};

/// The largest order that `gesvdjBatched` takes.
const MOST_BATCHED_SVD: usize = 32;

/// `syevBatched` fails on more members than this, so a larger batch takes several calls.
const MOST_BATCHED_EIGH: usize = 65_535;

#[derive(Clone, Copy, PartialEq)]
enum Routine {
    GeqrfBatched,
    Geqrf,
    GelsBatched,
    SyevBatched(solver::cusolverDnParams_t),
    GesvdjBatched(solver::gesvdjInfo_t),
    Gesvdj(solver::gesvdjInfo_t),
}

/// A routine with its workspaces, for some systems. Its options live until the process ends.
pub struct Decomposer<'a, T: Float> {
    routine: Routine,
    systems: &'a Batched<'a, T>,
    cusolver: &'a Cusolver,
    /// τ, or the eigenvalues or singular values.
    values: Members<T>,
    right_vectors: Array<T>,
    workspace: Array<T>,
    host_bytes: usize,
}

/// Calls the routine for `T`, with addresses and sizes converted to its own types.
macro_rules! call {
    ($library:ident::{$single:ident, $double:ident}($($argument:expr),*)) => {
        match size_of::<T>() {
            4 => $library::$single($($argument as _),*),
            _ => $library::$double($($argument as _),*),
        }
        .result()?
    };
}

impl<'a, T: Float + Checked> Decomposer<'a, T> {
    /// `None` if no routine takes such a batch.
    pub fn new(
        job: &str,
        systems: &'a Batched<'a, T>,
        cusolver: &'a Cusolver,
    ) -> Result<Option<Self>> {
        let (a, mut options, mut jacobi) = (systems.originals[0], null_mut(), null_mut());
        let (device, batch, n) = (a.device(), a.shape()[0], a.shape()[2]);
        // SAFETY: both only write their handle.
        unsafe {
            solver::cusolverDnCreateParams(&mut options).result()?;
            solver::cusolverDnCreateGesvdjInfo(&mut jacobi).result()?;
        }
        let routine = match job {
            "qr" if batch == 1 => Routine::Geqrf,
            "qr" => Routine::GeqrfBatched,
            "lstsq" => Routine::GelsBatched,
            "eigh" => Routine::SyevBatched(options),
            _ if n <= MOST_BATCHED_SVD => Routine::GesvdjBatched(jacobi),
            _ if batch == 1 => Routine::Gesvdj(jacobi),
            _ => return Ok(None),
        };
        let mut own = Self {
            routine,
            systems,
            cusolver,
            values: Members::new(device.zeros([batch, n, 1])?.view())?,
            right_vectors: device.zeros([batch, n, n])?,
            workspace: device.zeros([1])?,
            host_bytes: 0,
        };
        let (len, host_bytes) = own.workspace_sizes()?;
        (own.workspace, own.host_bytes) = (device.zeros([len + 1])?, host_bytes);
        Ok(Some(own))
    }

    pub fn name(&self) -> &'static str {
        if matches!(self.routine, Routine::GeqrfBatched | Routine::GelsBatched) {
            "cuBLAS"
        } else {
            "cuSOLVER"
        }
    }

    pub fn run(&self) -> Result<()> {
        let ([batch, m, n], [a, w, u, v]) = self.arguments();
        let (Batched { cublas, a: matrices, b: sides, statuses, .. }, handle) =
            (self.systems, self.cusolver.0);
        let (work, len, statuses) =
            (self.workspace.address(), self.workspace.len(), statuses.address());
        let (table, mut on_host, mut refusal) =
            (matrices.table.address(), vec![0u8; self.host_bytes], 0i32);
        // SAFETY: the arguments describe live arrays of this type, and workspaces of the sizes that were asked for.
        unsafe {
            match self.routine {
                Routine::GeqrfBatched => call!(blas::{cublasSgeqrfBatched, cublasDgeqrfBatched}(
                    cublas.handle(), m, n, table, m, self.values.table.address(), &raw mut refusal, batch
                )),
                Routine::Geqrf => call!(solver::{cusolverDnSgeqrf, cusolverDnDgeqrf}(
                    handle, m, n, a, m, w, work, len, statuses
                )),
                Routine::GelsBatched => call!(blas::{cublasSgelsBatched, cublasDgelsBatched}(
                    cublas.handle(), blas::cublasOperation_t::CUBLAS_OP_N, m, n, 1, table, m, sides.table.address(), m,
                    &raw mut refusal, statuses, batch
                )),
                Routine::SyevBatched(options) => {
                    for first in (0..batch).step_by(eigh_part(batch)) {
                        let at = |address: u64, bytes: usize| address + (first * bytes) as u64;
                        let (a, w) = (at(a, n * n * size_of::<T>()), at(w, n * size_of::<T>()));
                        call!(solver::{cusolverDnXsyevBatched, cusolverDnXsyevBatched}(
                            handle, options, VECTORS, LOWER, n, Self::TYPE, a, n, Self::TYPE, w, Self::TYPE, work,
                            len * size_of::<T>(), on_host.as_mut_ptr(), on_host.len(), at(statuses, size_of::<i32>()),
                            eigh_part(batch).min(batch - first)
                        ));
                    }
                }
                Routine::GesvdjBatched(options) => {
                    call!(solver::{cusolverDnSgesvdjBatched, cusolverDnDgesvdjBatched}(
                        handle, VECTORS, n, n, a, n, w, u, n, v, n, work, len, statuses, options, batch
                    ))
                }
                Routine::Gesvdj(options) => call!(solver::{cusolverDnSgesvdj, cusolverDnDgesvdj}(
                    handle, VECTORS, 0, n, n, a, n, w, u, n, v, n, work, len, statuses, options
                )),
            }
        }
        ensure!(refusal == 0, "cuBLAS refuses argument {}", -refusal);
        Ok(())
    }

    /// The diagonal of a member's R, its solution, or its eigenvalues or singular values.
    pub fn result(&self, member: usize) -> Result<Vec<f64>> {
        let ([.., n], systems) = (self.arguments().0, self.systems);
        let (source, step) = match self.routine {
            Routine::GeqrfBatched | Routine::Geqrf => (&systems.a, n + 1),
            Routine::GelsBatched => (&systems.b, 1),
            _ => (&self.values, 1),
        };
        let all = widen(&source.values.borrow().view().select(0, member)?.to_vec()?);
        Ok(all.into_iter().step_by(step).take(n).collect())
    }

    const TYPE: solver::cudaDataType = match size_of::<T>() {
        4 => solver::cudaDataType::CUDA_R_32F,
        _ => solver::cudaDataType::CUDA_R_64F,
    };

    /// Elements on the device, and bytes on the host.
    fn workspace_sizes(&self) -> Result<(usize, usize)> {
        let (([batch, m, n], [a, w, u, v]), handle) = (self.arguments(), self.cusolver.0);
        let (mut len, mut bytes, mut host_bytes) = (0i32, 0usize, 0usize);
        // SAFETY: the arguments describe live arrays of this type.
        unsafe {
            match self.routine {
                Routine::GeqrfBatched | Routine::GelsBatched => {}
                Routine::Geqrf => {
                    call!(solver::{cusolverDnSgeqrf_bufferSize, cusolverDnDgeqrf_bufferSize}(
                        handle, m, n, a, m, &raw mut len
                    ))
                }
                Routine::SyevBatched(options) => call!(
                    solver::{cusolverDnXsyevBatched_bufferSize, cusolverDnXsyevBatched_bufferSize}(
                        handle, options, VECTORS, LOWER, n, Self::TYPE, a, n, Self::TYPE, w, Self::TYPE,
                        &raw mut bytes, &raw mut host_bytes, eigh_part(batch)
                    )
                ),
                Routine::GesvdjBatched(options) => call!(
                    solver::{cusolverDnSgesvdjBatched_bufferSize, cusolverDnDgesvdjBatched_bufferSize}(
                        handle, VECTORS, n, n, a, n, w, u, n, v, n, &raw mut len, options, batch
                    )
                ),
                Routine::Gesvdj(options) => {
                    call!(solver::{cusolverDnSgesvdj_bufferSize, cusolverDnDgesvdj_bufferSize}(
                        handle, VECTORS, 0, n, n, a, n, w, u, n, v, n, &raw mut len, options
                    ))
                }
            }
        }
        Ok((len as usize + bytes.div_ceil(size_of::<T>()), host_bytes))
    }

    /// The batch, the rows and the columns; and the addresses of A, of the values, of U and of V.
    fn arguments(&self) -> ([usize; 3], [u64; 4]) {
        let address = |members: &Members<T>| members.values.borrow().address();
        let [a, w, u] = [&self.systems.a, &self.values, &self.systems.inverses].map(address);
        (
            [0, 1, 2].map(|axis| self.systems.originals[0].shape()[axis]),
            [a, w, u, self.right_vectors.address()],
        )
    }
}

/// The members that one call takes of a `batch`.
fn eigh_part(batch: usize) -> usize {
    batch.div_ceil(batch.div_ceil(MOST_BATCHED_EIGH))
}

const VECTORS: solver::cusolverEigMode_t = solver::cusolverEigMode_t::CUSOLVER_EIG_MODE_VECTOR;
const LOWER: solver::cublasFillMode_t = solver::cublasFillMode_t::CUBLAS_FILL_MODE_LOWER;
