//! The job of [`Cholesky`](super::cholesky::Cholesky) for a member in the registers of one thread. The method is
//! right-looking, and unrolled.

use core::marker::PhantomData;

use super::TeamSpec;
use super::cholesky::CholeskyParams;
use super::diagonal::Finding;
use super::per_lane::{Lane, THREAD};
use super::roots::root_and_reciprocal;
use super::status::has_result;
use super::triangular::{Triangle, substitute_alone};
use crate::index::array_of;
use crate::kernel::Kernel;
use crate::scalar::Field;

/// POTRF for orders up to `N`.
pub struct TinyCholesky<T, const N: usize>(PhantomData<T>);

impl<T: Field, const N: usize> Kernel for TinyCholesky<T, N> {
    type Params = CholeskyParams;
    const SPEC: TeamSpec = Lane::spec::<T>(N);
    const THREADS: u32 = THREAD.block_threads();
    const BLOCKS_PER_SM: u32 = THREAD.blocks_per_sm(56 + size_of::<[[T; N]; N]>() as u32 / 4);

    unsafe fn run(CholeskyParams { matrices, columns, statuses }: &CholeskyParams, block: u64) {
        let Some(lane) = Lane::new(Self::SPEC, block, matrices.len) else { return };
        let ([a, b, x], n) = (matrices.member::<T>(lane.member), matrices.rows as u32);
        let (l, finding) = Self::factor(lane.read((a, [n, n]), |row, column| column <= row), n);
        let status = finding.status_of(THREAD);
        if *statuses != 0 {
            lane.report(*statuses, status);
        }
        if *columns == 0 {
            let frame = lane.frame::<T, N, N>();
            frame.set(|row, column| if column <= row { l[row][column] } else { T::ZERO });
            if !has_result(status) && *statuses != 0 {
                frame.set(|_, _| T::nan());
            }
            frame.write(x, [n, n]);
        }
        for column in 0..*columns {
            let values: [T; N] =
                array_of(
                    |row| if (row as u32) < n { b.at(row as u32, column).load() } else { T::ZERO },
                );
            let values = substitute_alone(n, Triangle::LOWER, |row, k| l[row][k], values);
            let values =
                substitute_alone(n, Triangle::UPPER, |row, k| l[k][row].conjugate(), values);
            let solution = if has_result(status) { values } else { [T::nan(); N] };
            lane.write_column((x.skip(0u32, column), n), solution);
        }
    }
}

impl<T: Field, const N: usize> TinyCholesky<T, N> {
    /// The rows of L, of which only the lower triangle counts.
    fn factor(a: [[T; N]; N], n: u32) -> ([[T; N]; N], Finding<T::Real>) {
        let (mut l, mut finding) = (a, Finding::NONE);
        for k in 0..N {
            if (k as u32) < n {
                let (root, scale) = root_and_reciprocal(l[k][k].real());
                finding = finding.or(Finding::of_cholesky(root, a[k][k].real(), k as u32));
                let column: [T; N] = array_of(|row| l[row][k].scaled(scale));
                for index in 0..N * N {
                    let (row, later) = (index / N, index % N);
                    if k < later && later <= row {
                        l[row][later] =
                            (-column[later].conjugate()).mul_add(column[row], l[row][later]);
                    } else if k == later && k < row {
                        l[row][k] = column[row];
                    }
                }
                l[k][k] = T::from_real(root);
            }
        }
        (l, finding)
    }
}
