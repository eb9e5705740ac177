//! Operations on two arrays, or on an array and a scalar.

use ferrokern_kernels::elementwise::MapOp;
use ferrokern_kernels::operations::BinaryOp;

use super::Operand;
use super::launch::{Source, map};
use crate::array::layout::broadcast_together;
use crate::storage::Storage;
use crate::{Arithmetic, Array, Result, Strided, View, ViewMut};

macro_rules! binary {
    (unary $_unary:tt binary {$(
        #[$doc:meta]
        $variant:ident = $code:literal, name $_name:ident, method $name:ident, numpy $_numpy:ident,
        types $_types:tt;
    )*} $($_others:tt)*) => {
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
            $(#[$doc] $variant,)*
        }

        impl Binary {
            fn op(self) -> MapOp {
                MapOp::Binary(match self {
                    $(Self::$variant => BinaryOp::$variant,)*
                })
            }
        }

        /// The short forms of [`Binary`], with this array as a. Each allocates its result.
        impl<T: Arithmetic, S: Storage> Strided<T, S> {
            $(#[$doc]
            pub fn $name<'a>(&self, b: impl Into<Operand<'a, T>>) -> Result<Array<T>> {
                Binary::$variant.compute(self.view(), b)
            })*
        }
    };
}

ferrokern_kernels::operations!(binary);

impl Binary {
    /// out = a ∘ b, with both broadcast to the output's shape.
    pub fn run<'a, T: Arithmetic>(
        self,
        a: impl Into<Operand<'a, T>>,
        b: impl Into<Operand<'a, T>>,
        out: ViewMut<'_, T>,
    ) -> Result<()> {
        // SAFETY: all are live views, and `out` is borrowed exclusively.
        unsafe { map(self.op(), &[a.into().untyped(), b.into().untyped()], out.untyped()) }
    }

    /// a = a ∘ b.
    pub fn run_in_place<'a, T: Arithmetic>(
        self,
        a: ViewMut<'_, T>,
        b: impl Into<Operand<'a, T>>,
    ) -> Result<()> {
        // SAFETY: both are live views, and `a` is borrowed exclusively.
        unsafe { map(self.op(), &[Source::Array(a.untyped()), b.into().untyped()], a.untyped()) }
    }

    /// a ∘ b in a new array, with both broadcast together.
    pub fn compute<'a, T: Arithmetic>(
        self,
        a: View<'_, T>,
        b: impl Into<Operand<'a, T>>,
    ) -> Result<Array<T>> {
        let b = b.into();
        let shape = broadcast_together(self.op().name(), a.shape(), b.shape())?;
        Array::written_by(a.device(), self.op().name(), &shape, |out| self.run(a, b, out))
    }
}
