//! Operations on two arrays, or on an array and a scalar.

use super::Operand;
use super::launch::map;
use crate::array::layout::broadcast_together;
use crate::storage::Storage;
use crate::{Array, Number, Result, Strided, View, ViewMut};

macro_rules! binary {
    ($($(#[$doc:meta])* $variant:ident, $name:ident;)*) => {
        /// An operation on two arrays, or on an array and a scalar.
        ///
        /// Floats give the IEEE result, bit for bit. Integers wrap.
        ///
        /// ```
        /// # let device = ferrokern::Device::simulator();
        /// use ferrokern::Binary;
        ///
        /// let row = device.upload(&[1.0, 2.0], [2])?;
        /// let mut out = device.zeros([2, 2])?;
        /// Binary::Sub.run(10.0, &row, out.view_mut())?;
        /// Binary::Mul.run_in_place(out.view_mut(), 2.0)?;
        /// assert_eq!(out.to_vec()?, [18.0, 16.0, 18.0, 16.0]);
        /// # Ok::<(), ferrokern::Error>(())
        /// ```
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Binary {
            $($(#[$doc])* $variant,)*
        }

        impl Binary {
            fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => stringify!($name),)*
                }
            }
        }

        /// The short forms of [`Binary`], with this array as a. Each allocates its result.
        impl<T: Number, S: Storage> Strided<T, S> {
            $($(#[$doc])*
            pub fn $name<'a>(&self, b: impl Into<Operand<'a, T>>) -> Result<Array<T>> {
                Binary::$variant.compute(self.view(), b)
            })*
        }
    };
}

binary! {
    /// a + b.
    Add, add;
    /// a − b.
    Sub, sub;
    /// a × b.
    Mul, mul;
    /// a ÷ b. Integers round down and give 0 for b = 0, like NumPy's `floor_divide`.
    Div, div;
    /// The lesser, or NaN if either is NaN. −0 is below +0.
    Min, minimum;
    /// The greater, or NaN if either is NaN. −0 is below +0.
    Max, maximum;
}

impl Binary {
    /// out = a ∘ b, with both broadcast to the output's shape.
    pub fn run<'a, T: Number>(
        self,
        a: impl Into<Operand<'a, T>>,
        b: impl Into<Operand<'a, T>>,
        out: ViewMut<'_, T>,
    ) -> Result<()> {
        map(self.name(), &[a.into(), b.into()], &out)
    }

    /// a = a ∘ b.
    pub fn run_in_place<'a, T: Number>(
        self,
        a: ViewMut<'_, T>,
        b: impl Into<Operand<'a, T>>,
    ) -> Result<()> {
        map(self.name(), &[a.view().into(), b.into()], &a)
    }

    /// a ∘ b in a new array, with both broadcast together.
    pub fn compute<'a, T: Number>(
        self,
        a: View<'_, T>,
        b: impl Into<Operand<'a, T>>,
    ) -> Result<Array<T>> {
        let b = b.into();
        let shape = broadcast_together(self.name(), a.shape(), b.shape())?;
        Array::written_by(a.device(), self.name(), &shape, |out| self.run(a, b, out))
    }
}
