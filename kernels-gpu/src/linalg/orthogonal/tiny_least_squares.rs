//! [`FullRank`] for a tiny system with one right-hand side, in the registers of one thread.
//!
//! A is padded with zeros, as for [`TinyQr`](super::TinyQr). The unknowns that this adds come out as zeros.

use core::marker::PhantomData;

use super::tiny_columns::{annihilate, greatest_of, normalize};
use super::transfer::{scale_for, times_ratio};
use super::{FullRank, LeastSquares, TinyParams};
use crate::index::array_of;
use crate::kernel::Kernel;
use crate::linalg::TeamSpec;
use crate::linalg::per_lane::{Lane, THREAD};
use crate::linalg::status::{decomposed, of_rank};
use crate::scalar::{Field, Number, Ordered, Scalar};

/// GELS for up to `N` unknowns, and twice as many `ROWS`. With B there are `COLUMNS`.
pub struct TinyFullRank<T, const N: usize, const ROWS: usize, const COLUMNS: usize>(PhantomData<T>);

impl<T: Field, const N: usize, const ROWS: usize, const COLUMNS: usize> Kernel
    for TinyFullRank<T, N, ROWS, COLUMNS>
{
    type Params = TinyParams<FullRank>;
    const SPEC: TeamSpec = Lane::spec_for_rows::<T>(ROWS, N);
    const THREADS: u32 = THREAD.block_threads();
    const BLOCKS_PER_SM: u32 =
        THREAD.blocks_per_sm(56 + size_of::<[[T; ROWS]; COLUMNS]>() as u32 / 5);

    unsafe fn run(TinyParams(job): &TinyParams<FullRank>, block: u64) {
        let LeastSquares { ref matrices, statuses, .. } = job.problem;
        let Some(lane) = Lane::new(Self::SPEC, block, matrices.len) else { return };
        let ([rows, n], [a, b, x]) = (matrices.shape(), matrices.member::<T>(lane.member));
        b.corner.prefetch();
        let a = lane.frame::<T, ROWS, N>().read(a, [rows, n]);
        let b = lane.frame::<T, ROWS, 1>().read(b, [rows, 1]);
        let mut r: [[T; ROWS]; COLUMNS] =
            array_of(|column| array_of(|row| if column < N { a[row][column] } else { b[row][0] }));
        let greatest = normalize(&mut r);
        for step in 0..N {
            annihilate(&mut r, step);
        }

        let (mut unknowns, mut bounds): ([T; N], _) = (array_of(|k| r[N][k]), [T::Real::ONE; N]);
        for k in (0..N).rev() {
            let inverse =
                if (k as u32) < n { T::Real::ONE / r[k][k].real() } else { T::Real::ZERO };
            (unknowns[k], bounds[k]) =
                (unknowns[k].scaled(inverse), bounds[k].times(inverse.absolute()));
            for row in 0..N {
                if row < k {
                    unknowns[row] = (-r[k][row]).mul_add(unknowns[k], unknowns[row]);
                    bounds[row] = r[k][row].rough_magnitude().mul_add(bounds[k], bounds[row]);
                }
            }
        }

        let of_a = greatest_of::<T::Real, N>(array_of(|k| greatest[k]));
        let sums = greatest_of::<T::Real, N>(array_of(|k| {
            if (k as u32) < n {
                bounds[k].times(scale_for(greatest[k]).times(of_a))
            } else {
                T::Real::ZERO
            }
        }));
        let solution: [T; N] = array_of(|k| {
            times_ratio(unknowns[k], [scale_for(greatest[k]), scale_for(greatest[N])])
        });
        let status = decomposed(
            greatest_of(solution).is_finite(),
            job.is_clear::<T>(job.bound_by_rows::<T>(sums)),
        );
        lane.report(statuses, of_rank(status, n));
        lane.write_column((x, n), solution);
    }
}
