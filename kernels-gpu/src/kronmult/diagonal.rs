//! Applies diagonal factors, which scale each element by an entry of each.

use core::marker::PhantomData;

use cust_derive::DeviceCopyCore as DeviceCopy;

use super::MAX_FACTORS;
use crate::arch::thread_index;
use crate::index::{Items, WideDivisor, array_of};
use crate::kernel::{Kernel, Params};
use crate::scalar::{Dtype, Number, Raw};

/// Elements that a thread has in flight.
const UNROLL: usize = 4;

/// A vector for each item.
#[derive(Clone, Copy, Debug, Default, DeviceCopy)]
#[repr(C)]
pub struct Batch {
    /// Where each starts.
    pub items: Items,
    /// Elements from one of its elements to the next.
    pub stride: i64,
}

/// One diagonal factor.
#[derive(Clone, Copy, Debug, Default, DeviceCopy)]
#[repr(C)]
pub struct Diagonal {
    /// Its entries.
    pub entries: Batch,
    /// How many they are.
    pub order: WideDivisor,
    /// The joint length of the axes after its own.
    pub inner: WideDivisor,
}

/// Launch with full blocks, one for every [`Self::BLOCK_LEN`] elements of all items.
#[derive(Clone, Copy, Debug, Default, DeviceCopy)]
#[repr(C)]
pub struct ScaleParams {
    /// The input.
    pub x: Batch,
    /// The output, which no two items share. It becomes α·(the scaled x) + β·y.
    pub y: Batch,
    /// α.
    pub alpha: Raw,
    /// β. If it is zero, y is not read.
    pub beta: Raw,
    /// The first item.
    pub first: u64,
    /// Elements in a vector.
    pub len: WideDivisor,
    /// Elements in all.
    pub total: u64,
    /// How many of the factors are in use.
    pub count: u32,
    /// The factors.
    pub factors: [Diagonal; MAX_FACTORS],
}

impl ScaleParams {
    /// Elements for a block.
    pub const BLOCK_LEN: u64 = 1024;
}

impl Params for ScaleParams {
    type Spec = Dtype;
}

/// The scaling of vectors of `T`.
pub struct Scale<T>(PhantomData<T>);

impl<T: Number> Kernel for Scale<T> {
    type Params = ScaleParams;
    const SPEC: Dtype = T::DTYPE;
    const THREADS: u32 = ScaleParams::BLOCK_LEN as u32 / UNROLL as u32;
    const BLOCKS_PER_SM: u32 = if T::DTYPE.is_complex() { 2 } else { 3 };

    unsafe fn run(params: &ScaleParams, block: u64) {
        let index = |turn: usize| {
            block * ScaleParams::BLOCK_LEN + u64::from(turn as u32 * Self::THREADS + thread_index())
        };
        // In place of an element that does not exist, the last is read again.
        let places: [_; UNROLL] =
            array_of(|turn| params.len.div_rem(index(turn).min(params.total - 1)));
        let at = |of: &Batch, turn: usize, element: u64| {
            of.items.locate::<T>(params.first + places[turn].0).offset(element as i64 * of.stride)
        };
        let mut values: [T; UNROLL] = array_of(|turn| at(&params.x, turn, places[turn].1).load());
        for factor in 0..params.count {
            let factor = &params.factors[(factor as usize).min(MAX_FACTORS - 1)];
            for turn in 0..UNROLL {
                let entry = factor.order.div_rem(factor.inner.div_rem(places[turn].1).0).1;
                values[turn] = values[turn].times(at(&factor.entries, turn, entry).load());
            }
        }
        let (alpha, beta) = (T::from_raw(params.alpha), T::from_raw(params.beta));
        for turn in 0..UNROLL {
            if index(turn) < params.total {
                let (target, new) =
                    (at(&params.y, turn, places[turn].1), values[turn].times(alpha));
                target.store(if beta == T::ZERO { new } else { target.load().mul_add(beta, new) });
            }
        }
    }
}
