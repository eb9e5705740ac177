//! Elementwise operations, with broadcasting.

mod axpby;
mod binary;
mod copy;
mod launch;
mod tiles;
mod unary;

pub use axpby::Axpby;
pub(crate) use axpby::axpby;
pub use binary::Binary;
pub(crate) use copy::{convert, copy, fill, require_whole};
pub(crate) use launch::{Map, Source, map};
pub use unary::Unary;

use crate::storage::Storage;
use crate::{Element, Strided, View};

/// One side of a [`Binary`] operation. Views, references to arrays and scalars convert to it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Operand<'a, T: Element> {
    /// An array, which is broadcast to the output's shape.
    Array(View<'a, T>),
    /// The same value everywhere.
    Scalar(T),
}

impl<T: Element> From<T> for Operand<'_, T> {
    fn from(value: T) -> Self {
        Self::Scalar(value)
    }
}

impl<'a, T: Element> From<View<'a, T>> for Operand<'a, T> {
    fn from(view: View<'a, T>) -> Self {
        Self::Array(view)
    }
}

impl<'a, T: Element, S: Storage> From<&'a Strided<T, S>> for Operand<'a, T> {
    fn from(array: &'a Strided<T, S>) -> Self {
        Self::Array(array.view())
    }
}

impl<T: Element> Operand<'_, T> {
    fn untyped(&self) -> Source<'_> {
        match self {
            Self::Array(view) => Source::Array(view.untyped()),
            Self::Scalar(value) => Source::Scalar(value.raw()),
        }
    }

    fn shape(&self) -> &[usize] {
        match self {
            Self::Array(view) => view.shape(),
            Self::Scalar(_) => &[],
        }
    }
}
