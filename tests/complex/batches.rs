//! Batches of complex matrices for the factorisations, which are judged as real ones of twice the order.

use std::fmt::Debug;

use ferrokern::Device;
use ferrokern::reference::{SCALED_RESIDUAL, Wide, embedded};
use rand::RngExt;
use rand::rngs::SmallRng;

use super::{Operand, Tested};
use crate::support::{assert_close, random};

pub const NAN: Wide = Wide::new(f64::NAN, f64::NAN);

/// A dense row-major matrix.
#[derive(Clone, Debug, PartialEq)]
pub struct Matrix {
    pub shape: [usize; 2],
    pub values: Vec<Wide>,
}

impl Matrix {
    pub fn from_fn(shape @ [m, n]: [usize; 2], entry: impl Fn(usize, usize) -> Wide) -> Self {
        Self { shape, values: (0..m * n).map(|at| entry(at / n, at % n)).collect() }
    }

    pub fn identity(n: usize) -> Self {
        Self::from_fn([n, n], |row, column| f64::from(row == column).into())
    }

    pub fn random(rng: &mut SmallRng, shape @ [m, n]: [usize; 2], scale: f64) -> Self {
        let parts = random::<f64>(rng, 2 * m * n);
        Self { shape, values: parts.chunks(2).map(|of| Wide::new(of[0], of[1]) * scale).collect() }
    }

    /// A real matrix whose rows and columns are turned by random phases, which keeps its singular values. If it is to stay
    /// Hermitian, it keeps its eigenvalues too.
    pub fn turned(rng: &mut SmallRng, shape: [usize; 2], real: &[f64], is_hermitian: bool) -> Self {
        let [rows, columns] = shape
            .map(|len| Vec::from_iter((0..len).map(|_| Wide::cis(rng.random_range(0.0..6.3)))));
        Self::from_fn(shape, |row, column| match real[row * shape[1] + column] {
            entry if !is_hermitian => rows[row] * columns[column] * entry,
            entry if row == column => entry.into(),
            entry => rows[row] * rows[column].conj() * entry,
        })
    }

    pub fn at(&self, row: usize, column: usize) -> Wide {
        self.values[row * self.shape[1] + column]
    }

    pub fn map(&self, map: impl Fn(usize, usize, Wide) -> Wide) -> Self {
        Self::from_fn(self.shape, |row, column| map(row, column, self.at(row, column)))
    }

    pub fn transpose(&self) -> Self {
        Self::from_fn([self.shape[1], self.shape[0]], |row, column| self.at(column, row))
    }

    pub fn adjoint(&self) -> Self {
        self.transpose().map(|_, _, entry| entry.conj())
    }

    pub fn times(&self, other: &Self) -> Self {
        Self::from_fn([self.shape[0], other.shape[1]], |row, column| {
            (0..self.shape[1]).map(|k| self.at(row, k) * other.at(k, column)).sum()
        })
    }

    /// The Hermitian matrix that has this one's lower triangle, and the real part of its diagonal.
    pub fn mirrored(&self) -> Self {
        self.map(|row, column, entry| match row.cmp(&column) {
            std::cmp::Ordering::Less => self.at(column, row).conj(),
            std::cmp::Ordering::Equal => entry.re.into(),
            std::cmp::Ordering::Greater => entry,
        })
    }

    /// A Hermitian matrix with what should have no bearing spoilt.
    pub fn lower_half(&self) -> Self {
        self.map(|row, column, entry| match row.cmp(&column) {
            std::cmp::Ordering::Less => NAN,
            std::cmp::Ordering::Equal => Wide::new(entry.re, entry.re),
            std::cmp::Ordering::Greater => entry,
        })
    }

    pub fn rounded<T: Tested>(&self) -> Self {
        self.map(|_, _, entry| T::narrow(entry).wide())
    }

    pub fn real(&self) -> Vec<f64> {
        embedded(self.shape[1], &self.values)
    }

    pub fn real_shape(&self) -> [usize; 2] {
        self.shape.map(|side| 2 * side)
    }
}

impl<T: Tested> Operand<T> {
    pub fn stack(device: &Device, rng: &mut SmallRng, members: &[Matrix]) -> Self {
        let shape = [members.len(), members[0].shape[0], members[0].shape[1]];
        Self::new(device, rng, &shape, members.iter().flat_map(|member| member.values.clone()))
    }

    /// What each member holds now.
    pub fn members(&self) -> Vec<Matrix> {
        split(&self.shape, &self.read())
    }
}

pub fn split<T: Tested>(shape: &[usize], values: &[T]) -> Vec<Matrix> {
    let &[len, m, n] = shape else { panic!("{shape:?} is no batch of matrices") };
    let member = |index: usize| {
        Matrix::from_fn([m, n], |row, column| values[(index * m + row) * n + column].wide())
    };
    (0..len).map(member).collect()
}

#[track_caller]
pub fn assert_small(residuals: &[f64], case: impl Debug) {
    assert_close(residuals, &vec![SCALED_RESIDUAL; residuals.len()], case);
}
