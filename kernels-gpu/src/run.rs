//! Neighbouring elements that move in one access.

use core::ops::{Deref, DerefMut};

use crate::scalar::Scalar;

/// Elements that are aligned to their joint size.
pub trait Run<T: Scalar>: Copy + DerefMut<Target = [T]> {
    /// How many there are.
    const LEN: usize = size_of::<Self>() / size_of::<T>();

    /// All zeros.
    fn zero() -> Self;

    /// The run with `element(lane)` in each lane.
    fn from_fn(element: impl Fn(usize) -> T) -> Self {
        let mut run = Self::zero();
        for lane in 0..Self::LEN {
            run[lane] = element(lane);
        }
        run
    }
}

/// The longest run.
#[derive(Clone, Copy)]
#[repr(C, align(16))]
pub struct Vector<T: Scalar>(T::Lanes);

impl<T: Scalar> Vector<T> {
    pub(crate) const fn new(lanes: T::Lanes) -> Self {
        Self(lanes)
    }
}

impl<T: Scalar> Run<T> for Vector<T> {
    fn zero() -> Self {
        T::ZERO.splat()
    }
}

/// A run of two.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Pair<T: Scalar>([T; 2], [T::PairAlignment; 0]);

impl<T: Scalar> Run<T> for Pair<T> {
    fn zero() -> Self {
        Self([T::ZERO; 2], [])
    }
}

/// A run of one.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Single<T>([T; 1]);

impl<T: Scalar> Run<T> for Single<T> {
    fn zero() -> Self {
        Self([T::ZERO])
    }
}

macro_rules! slices {
    ($($run:ident),*) => {$(
        impl<T: Scalar> Deref for $run<T> {
            type Target = [T];

            fn deref(&self) -> &[T] {
                self.0.as_ref()
            }
        }

        impl<T: Scalar> DerefMut for $run<T> {
            fn deref_mut(&mut self) -> &mut [T] {
                self.0.as_mut()
            }
        }
    )*};
}

slices!(Vector, Pair, Single);
