//! A last stage for items that all add into one output: a single GEMM, whose k runs through the items.
//!
//! ```text
//!  y  =  [ A₀ A₁ A₂ … ] · [ T₀ ]      Aᵢ: the first factor of item i
//!                         [ T₁ ]      Tᵢ: its vector after the other factors, with a row for each column of Aᵢ
//!                         [ …  ]
//! ```
//!
//! The sum then stays in registers, and T is read at the speed of memory.

use ferrokern_kernels::gemm::Matrices;
use ferrokern_kernels::index::{Items, Strides};
use ferrokern_kernels::scalar::Dtype;

use super::OPERATION;
use super::model::Model;
use super::schedule::{ALIGNMENT_BYTES, Task};
use super::stage::Launch;
use crate::array::Untyped;
use crate::array::layout::Layout;
use crate::device::Card;
use crate::elementwise::convert;
use crate::gemm::Product;
use crate::{Error, Result};

/// The sizes of such a product.
#[derive(Clone, Copy)]
pub struct Contraction {
    dtype: Dtype,
    /// The rows and columns of a factor.
    shape: [usize; 2],
    /// Elements in a row of a T.
    inner: usize,
}

impl Contraction {
    /// That for a `task` with no outer axis, if there is one.
    pub fn new(task: &Task) -> Option<Self> {
        let (&Task { dtype, inner, is_regular, .. }, &[factor]) = (task, task.factors) else {
            return None;
        };
        // The factors must take no more scratch memory than the vectors.
        let suits = factor.is_dense() && factor.rows <= inner && is_regular && !dtype.is_complex();
        suits.then_some(Self { dtype, shape: [factor.rows, factor.columns], inner })
    }

    /// The elements that the factors of this many `items` take side by side.
    pub fn stacked_len(&self, items: usize) -> usize {
        self.shape[0] * self.pitch(items)
    }

    /// The cycles that it takes for this many `items` whose Ts have this `padding` after each row, and how many splits of k that is.
    pub fn cost(
        &self,
        card: &Card,
        model: &Model,
        [items, padding]: [usize; 2],
    ) -> Option<(f64, usize)> {
        let (card, product) = (&unranked(card), self.product(items, padding));
        let plan = product.plan_within(card, u64::MAX)?;
        let copying = card.memory_cycles((2 * self.stacked_len(items) * self.dtype.size()) as f64);
        let cycles = model.stacking + copying + model.contraction * plan.cycles(card, &product);
        Some((cycles, plan.splits as usize))
    }

    /// # Safety
    /// As for [`Launch::queue`], with an x in scratch memory.
    pub unsafe fn queue(&self, launch: &Launch) -> Result<()> {
        let (Self { dtype, shape: [rows, columns], inner }, device) = (*self, launch.device);
        let no_plan = || Error::unsupported(OPERATION, "these factors on this card");
        let (summation, items) = (launch.summation.ok_or_else(no_plan)?, launch.items.len());
        let from_first = |items: Items| items.skip(launch.items.start as u64, dtype.size()).address;
        let factors = |address: u64, strides: [i64; 3]| {
            let axes =
                [rows, items, columns].into_iter().zip(strides.map(|stride| stride as isize));
            Untyped { device, dtype, address, layout: Layout::from_axes(axes) }
        };
        let Matrices { items: own, strides } = launch.factors[0];
        let given = factors(from_first(own), [strides.row, own.stride, strides.column]);
        let stacked = factors(summation.stacked, [self.pitch(items) as i64, columns as i64, 1]);

        let (mut product, y) = (self.product(items, launch.x.padding), launch.y.vectors);
        product.a.items.address = summation.stacked;
        product.b_transposed.items.address = from_first(launch.x.vectors.items);
        product.c.items.address = y.items.address;
        product.c.strides = Strides { row: inner as i64 * y.stride, column: y.stride };
        (product.alpha, product.beta) = (launch.alpha, launch.beta_of_sum());
        let plan = product.plan_within(&unranked(device.card()), summation.splits as u64);
        // SAFETY: the caller's contract, and the summation has room for the factors and for that many partial products.
        unsafe {
            convert(given, stacked)?;
            product.launch_within(device, &plan.ok_or_else(no_plan)?, summation.partials)
        }
    }

    fn pitch(&self, items: usize) -> usize {
        (self.shape[1] * items).next_multiple_of(ALIGNMENT_BYTES / self.dtype.size())
    }

    /// The product into a dense y, with no addresses yet.
    fn product(&self, items: usize, padding: usize) -> Product {
        let strides = [[self.pitch(items), 1], [1, self.inner + padding], [self.inner, 1]]
            .map(|[row, column]| Strides { row: row as i64, column: column as i64 });
        let sizes = [self.shape[0], self.inner, self.shape[1] * items].map(|size| size as u64);
        Product::placeholder([self.dtype; 3], sizes, strides)
    }
}

/// A rank asks for another plan of the kronmult, not of its GEMM.
fn unranked(card: &Card) -> Card {
    Card { plan_rank: 0, ..*card }
}
