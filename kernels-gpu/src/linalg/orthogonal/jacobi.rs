//! [`Eigh`] and the [`Svd`] of a tiny, real, square member in the registers of one thread, by cyclic Jacobi rotations.
//!
//! The SVD is Kogbetliantz's, which rotates from both sides. So U and V are products of rotations, and orthonormal at any rank.

use core::marker::PhantomData;

use super::rotation::Rotation;
use super::transfer::{greatest_key, scale_for, size_of_key, unit_of};
use super::{Eigh, Svd, TinyParams};
use crate::arch::opaque;
use crate::index::array_of;
use crate::kernel::Kernel;
use crate::linalg::TeamSpec;
use crate::linalg::per_lane::{Lane, THREAD};
use crate::linalg::roots::underflow_guard;
use crate::linalg::status::decomposed;
use crate::matrix::Matrix;
use crate::scalar::Real;

/// Convergence is quadratic, and seldom takes more than six.
const MOST_SWEEPS: u32 = 30;

/// The job `J` for an order of exactly `N`.
pub struct Jacobi<J, T, const N: usize>(PhantomData<(J, T)>);

impl<T: Real, const N: usize> Kernel for Jacobi<Eigh, T, N> {
    type Params = TinyParams<Eigh>;
    const SPEC: TeamSpec = Lane::spec::<T>(N);
    const THREADS: u32 = THREAD.block_threads();
    const BLOCKS_PER_SM: u32 = THREAD.blocks_per_sm(48 + size_of::<[[T; N]; N]>() as u32 / 2);

    unsafe fn run(TinyParams(job): &TinyParams<Eigh>, block: u64) {
        let Some(lane) = Lane::new(Self::SPEC, block, job.matrices.len) else { return };
        let [a, values, vectors] = job.matrices.member::<T>(lane.member);
        let (mut a, greatest) =
            normalized::<T, N>(lane.read((a, [N as u32; 2]), |row, column| column <= row));
        let mut z = identity();
        let has_converged = sweep::<N>(greatest.is_finite(), |p, q| {
            let (diagonal, off) = ([a[p][p], a[q][q]], a[q][p]);
            if is_negligible(diagonal, off) {
                return false;
            }
            let rotation;
            (rotation, [a[p][p], a[q][q]]) = diagonalizing(diagonal, off);
            a[q][p] = T::ZERO;
            for k in 0..N {
                if k != p && k != q {
                    let ((i, j), (l, m)) = ((p.max(k), p.min(k)), (q.max(k), q.min(k)));
                    (a[i][j], a[l][m]) = rotation.apply(a[i][j], a[l][m]);
                }
            }
            rotate(&mut z, (p, q), rotation);
            true
        });
        let spectrum = Spectrum::new(array_of(|k| a[k][k]), false, (greatest, has_converged));
        spectrum.write(lane, job.statuses, values);
        if job.has_vectors {
            spectrum.write_in_order::<N>(lane, vectors, z);
        }
    }
}

impl<T: Real, const N: usize> Kernel for Jacobi<Svd, T, N> {
    type Params = TinyParams<Svd>;
    const SPEC: TeamSpec = Lane::spec::<T>(N);
    const THREADS: u32 = THREAD.block_threads();
    const BLOCKS_PER_SM: u32 = THREAD.blocks_per_sm(56 + size_of::<[[T; N]; N]>() as u32 * 7 / 8);

    unsafe fn run(TinyParams(job): &TinyParams<Svd>, block: u64) {
        let Some(lane) = Lane::new(Self::SPEC, block, job.matrices.len) else { return };
        let [a, values, left_vectors, right_vectors] = job.matrices.member::<T>(lane.member);
        let (mut a, greatest) = normalized::<T, N>(lane.read((a, [N as u32; 2]), |_, _| true));
        let (mut u, mut v) = (identity::<T, N>(), identity::<T, N>());
        let has_converged = sweep::<N>(greatest.is_finite(), |p, q| {
            let (above, below) = (a[p][q], a[q][p]);
            if is_negligible([a[p][p], a[q][q]], above.absolute().plus(below.absolute())) {
                return false;
            }
            let (symmetrizing, _) = Rotation::zeroing(a[p][p].plus(a[q][q]), below.minus(above));
            let ((first, _), (off, last)) =
                (symmetrizing.apply(a[p][p], below), symmetrizing.apply(above, a[q][q]));
            let right;
            (right, [a[p][p], a[q][q]]) = diagonalizing([first, last], off);
            (a[p][q], a[q][p]) = (T::ZERO, T::ZERO);
            let left = symmetrizing.then(right);
            for k in 0..N {
                if k != p && k != q {
                    (a[p][k], a[q][k]) = left.apply(a[p][k], a[q][k]);
                    (a[k][p], a[k][q]) = right.apply(a[k][p], a[k][q]);
                }
            }
            rotate(&mut u, (p, q), left);
            rotate(&mut v, (p, q), right);
            true
        });
        let spectrum =
            Spectrum::new(array_of(|k| a[k][k].absolute()), true, (greatest, has_converged));
        spectrum.write(lane, job.statuses, values);
        if job.has_vectors {
            let signed = |k: usize, entry: T| if a[k][k] < T::ZERO { -entry } else { entry };
            spectrum.write_in_order::<N>(lane, left_vectors, u);
            spectrum.write_in_order::<N>(
                lane,
                right_vectors,
                array_of(|k| array_of(|row| signed(k, v[k][row]))),
            );
        }
    }
}

/// A `matrix` [brought near 1](scale_for), and its greatest magnitude.
fn normalized<T: Real, const N: usize>(matrix: [[T; N]; N]) -> ([[T; N]; N], T) {
    let key = greatest_key(N * N, |index| matrix[index / N][index % N]);
    let greatest = size_of_key(key);
    (array_of(|row| array_of(|column| matrix[row][column].times(scale_for(greatest)))), greatest)
}

fn identity<T: Real, const N: usize>() -> [[T; N]; N] {
    array_of(|row| array_of(|column| if row == column { T::ONE } else { T::ZERO }))
}

/// Has each pair p < q `annihilate`d, until that finds nothing to do for any. Tells whether it came to that.
fn sweep<const N: usize>(
    is_finite: bool,
    mut annihilate: impl FnMut(usize, usize) -> bool,
) -> bool {
    let (mut sweeps, mut has_rotated) = (0, is_finite);
    while has_rotated && sweeps < MOST_SWEEPS {
        (sweeps, has_rotated) = (opaque(sweeps + 1), false);
        for index in 0..N * N {
            if index / N < index % N {
                has_rotated |= annihilate(index / N, index % N);
            }
        }
    }
    !has_rotated
}

/// The test is relative to the `diagonal`, so a small block keeps its own digits.
fn is_negligible<T: Real>([first, last]: [T; 2], off: T) -> bool {
    let noise = first.times(T::EPSILON).times(last.times(T::EPSILON)).absolute();
    off.times(off) <= noise.plus(underflow_guard())
}

/// The least rotation that makes a symmetric 2 × 2 matrix diagonal, and that diagonal.
fn diagonalizing<T: Real>([first, last]: [T; 2], off: T) -> (Rotation<T>, [T; 2]) {
    let (gap, twice) = (first.minus(last), off.plus(off));
    let (_, spread) = Rotation::zeroing(gap.absolute(), twice);
    let (rotation, _) =
        Rotation::zeroing(gap.absolute().plus(spread), if gap < T::ZERO { -twice } else { twice });
    let shift = rotation.sine.times(rotation.cosine.near_reciprocal()).times(off);
    (rotation, [first.plus(shift), last.minus(shift)])
}

fn rotate<T: Real, const N: usize>(
    vectors: &mut [[T; N]; N],
    (p, q): (usize, usize),
    by: Rotation<T>,
) {
    for row in 0..N {
        (vectors[p][row], vectors[q][row]) = by.apply(vectors[p][row], vectors[q][row]);
    }
}

/// A member's values at its own scale, and where each belongs.
struct Spectrum<T, const N: usize> {
    values: [T; N],
    places: [u32; N],
    status: f64,
    /// It has one even if a value overflows.
    has_result: bool,
}

impl<T: Real, const N: usize> Spectrum<T, N> {
    fn new(scaled: [T; N], descends: bool, (greatest, has_converged): (T, bool)) -> Self {
        let values: [T; N] = array_of(|k| scaled[k].times(unit_of(greatest)));
        let is_finite = (0..N).fold(greatest.is_finite(), |all, k| all & values[k].is_finite());
        let keys: [T; N] = array_of(|k| if descends { -scaled[k] } else { scaled[k] });
        let is_before =
            |j: usize, k: usize| if j < k { keys[j] <= keys[k] } else { keys[j] < keys[k] };
        let places = array_of(|k| (0..N).fold(0, |place, j| place + u32::from(is_before(j, k))));
        let has_result = greatest.is_finite() && has_converged;
        Self { values, places, status: decomposed(is_finite, has_converged), has_result }
    }

    /// # Safety
    /// As for [`Lane::report`] and [`Self::write_in_order`].
    unsafe fn write(&self, lane: Lane, statuses: u64, column: Matrix<T>) {
        lane.report(statuses, self.status);
        self.write_in_order(lane, column.transposed(), array_of(|k| [self.values[k]]));
    }

    /// Makes the `vectors` the columns of a `matrix`, or fills it with NaN if there is no result.
    ///
    /// # Safety
    /// As for [`Lane::write_column`], with a matrix of this shape.
    unsafe fn write_in_order<const ROWS: usize>(
        &self,
        lane: Lane,
        matrix: Matrix<T>,
        vectors: [[T; ROWS]; N],
    ) {
        let frame = lane.frame::<T, ROWS, N>();
        if self.has_result {
            for index in 0..N * ROWS {
                let (k, row) = (index / ROWS, index % ROWS);
                frame.at(row as u32, self.places[k]).store(vectors[k][row]);
            }
        } else {
            frame.set(|_, _| T::nan());
        }
        frame.write(matrix, [ROWS as u32, N as u32]);
    }
}
