//! Applies factors to a tile in shared memory.
//!
//! A thread streams its fibres in through the first factor, and holds the results in registers.
//! After a barrier it streams them out, through the second factor if there is one. The whole tile
//! is in registers at the barrier, so a step can change its shape and layout in place.

use super::{Copies, Step};
use crate::arch::{Shared, sync_block};
use crate::index::array_of;
use crate::scalar::{Number, Vector};

/// A thread's part in the steps on a tile, for factors of at most `N` × `N`.
pub(super) struct Stepper<T, const N: usize> {
    pub buffer: Shared<T>,
    /// Where in the buffer the input starts.
    pub shift: u32,
    pub team: u32,
    /// This thread's index in its team. Those left over after the last team count as its own, beyond any fibre.
    pub rank: u32,
    pub team_size: u32,
}

impl<T: Number, const N: usize> Stepper<T, N> {
    /// Elements in a row of a factor's copy.
    const PITCH: u32 = N.next_multiple_of(T::LANES) as u32;

    /// Applies two factors to `PLANES` fibres in each thread.
    ///
    /// # Safety
    /// Every thread of the block must reach this same call, with the buffer and the factors settled.
    pub unsafe fn pair<const PLANES: usize, const EXACT: bool>(&self, step: &Step) {
        let ((rows_a, columns_a), (rows_b, columns_b)) =
            (Self::shape::<EXACT>(step, 0), Self::shape::<EXACT>(step, 1));
        let mut held = [[[T::ZERO; N]; N]; PLANES];
        // An exact step leaves few threads idle, and a way around it would have to clear the registers first.
        if EXACT || self.has_work(step) {
            let ([stride_a, stride_b], planes) = (step.from.strides, self.inputs::<PLANES>(step));
            for j in 0..columns_a {
                let column = self.factor_row(step.factors[0], j);
                for turn in 0..PLANES {
                    let (held, plane) = (&mut held[turn], planes[turn]);
                    for k in 0..N {
                        let at = plane.offset(j * stride_a + k as u32 * stride_b);
                        // A column of padding stays zero, even if the factor holds an infinity.
                        if (k as u32) < columns_b {
                            let x = at.load();
                            for i in 0..N {
                                held[i][k] = column[i].mul_add(x, held[i][k]);
                            }
                        }
                    }
                }
            }
        }
        sync_block();
        if self.has_work(step) {
            let ([stride_a, stride_b], planes) = (step.to.strides, self.outputs::<PLANES>(step));
            for j in 0..rows_b {
                let row = self.factor_row(step.factors[1], j);
                for turn in 0..PLANES {
                    let (held, (plane, exists)) = (&held[turn], planes[turn]);
                    for i in 0..N {
                        // A complex product is not fused, and takes half as many instructions again.
                        let first = match T::DTYPE.is_complex() {
                            true => row[0].mul_add(held[i][0], T::ZERO),
                            false => row[0].times(held[i][0]),
                        };
                        let y = (1..N).fold(first, |y, k| row[k].mul_add(held[i][k], y));
                        if exists && (i as u32) < rows_a {
                            plane.offset(i as u32 * stride_a + j * stride_b).store(y);
                        }
                    }
                }
            }
        }
    }

    /// Applies one factor to `LINES` fibres in each thread.
    ///
    /// # Safety
    /// As for [`Self::pair`].
    pub unsafe fn single<const LINES: usize, const EXACT: bool>(&self, step: &Step) {
        let (rows, columns) = Self::shape::<EXACT>(step, 0);
        let mut held = [[T::ZERO; N]; LINES];
        if self.has_work(step) {
            let lines = self.inputs::<LINES>(step);
            for j in 0..columns {
                let column = self.factor_row(step.factors[0], j);
                for turn in 0..LINES {
                    let (held, line) = (&mut held[turn], lines[turn]);
                    let x = line.offset(j * step.from.strides[0]).load();
                    for i in 0..N {
                        held[i] = column[i].mul_add(x, held[i]);
                    }
                }
            }
        }
        sync_block();
        if self.has_work(step) {
            let lines = self.outputs::<LINES>(step);
            for turn in 0..LINES {
                let (held, (mut line, exists)) = (&held[turn], lines[turn]);
                for i in 0..N {
                    if exists && (i as u32) < rows {
                        line.store(held[i]);
                    }
                    line = line.offset(step.to.strides[0]);
                }
            }
        }
    }

    /// An exact shape is a constant, which unrolls the loops and drops the guards.
    fn shape<const EXACT: bool>(step: &Step, factor: usize) -> (u32, u32) {
        if EXACT { (N as u32, N as u32) } else { (step.shapes[factor][0], step.shapes[factor][1]) }
    }

    fn has_work(&self, step: &Step) -> bool {
        self.rank < step.fibres
    }

    /// This thread's fibres. In place of one that does not exist it reads the last, to no effect.
    fn inputs<const COUNT: usize>(&self, step: &Step) -> [Shared<T>; COUNT] {
        array_of(|turn| {
            let fibre = (self.rank + turn as u32 * self.team_size).min(step.fibres - 1);
            self.buffer.offset(self.shift + step.from.fibres.place(fibre))
        })
    }

    /// Where this thread's fibres go, and whether each exists.
    fn outputs<const COUNT: usize>(&self, step: &Step) -> [(Shared<T>, bool); COUNT] {
        array_of(|turn| {
            let fibre = self.rank + turn as u32 * self.team_size;
            (self.buffer.offset(step.to.fibres.place(fibre)), turn == 0 || fibre < step.fibres)
        })
    }

    /// # Safety
    /// The team's copy must be settled, and `row` below `N`.
    unsafe fn factor_row(&self, factor: Copies, row: u32) -> [T; N] {
        let mut values = [T::ZERO; N];
        let vectors = factor.of::<T>(self.team).offset(row * Self::PITCH).cast::<Vector<T>>();
        for index in 0..N.div_ceil(T::LANES) {
            let vector = vectors.offset(index as u32).load();
            for lane in 0..T::LANES {
                if index * T::LANES + lane < N {
                    values[index * T::LANES + lane] = vector[lane];
                }
            }
        }
        values
    }
}
