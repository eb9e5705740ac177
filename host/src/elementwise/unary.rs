//! Operations on one array.

use ferrokern_kernels::elementwise::MapOp;
use ferrokern_kernels::operations::UnaryOp;

use super::launch::{Source, map};
use crate::storage::Storage;
use crate::{Arithmetic, Array, Result, Strided, View, ViewMut};

macro_rules! unary {
    (unary {$(
        #[$doc:meta]
        $variant:ident = $code:literal, name $_name:ident, method $name:ident, numpy $_numpy:ident,
        types $_types:tt;
    )*} $($_others:tt)*) => {
        /// An operation on each element of an array.
        ///
        /// ```
        /// # let device = ferrokern::Device::simulator();
        /// let mut x = device.upload::<f32>(&[-4.0, 9.0], [2])?.abs()?;
        /// ferrokern::Unary::Sqrt.run_in_place(x.view_mut())?;
        /// assert_eq!(x.to_vec()?, [2.0, 3.0]);
        /// # Ok::<(), ferrokern::Error>(())
        /// ```
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Unary {
            $(#[$doc] $variant,)*
        }

        impl Unary {
            fn op(self) -> MapOp {
                MapOp::Unary(match self {
                    $(Self::$variant => UnaryOp::$variant,)*
                })
            }
        }

        /// The short forms of [`Unary`]. Each allocates its result.
        impl<T: Arithmetic, S: Storage> Strided<T, S> {
            $(#[$doc]
            pub fn $name(&self) -> Result<Array<T>> {
                Unary::$variant.compute(self.view())
            })*
        }
    };
}

ferrokern_kernels::operations!(unary);

impl Unary {
    /// out = f(x), with x broadcast to the output's shape.
    pub fn run<T: Arithmetic>(self, x: View<'_, T>, out: ViewMut<'_, T>) -> Result<()> {
        // SAFETY: both are live views, and `out` is borrowed exclusively.
        unsafe { map(self.op(), &[Source::Array(x.untyped())], out.untyped()) }
    }

    /// x = f(x).
    pub fn run_in_place<T: Arithmetic>(self, x: ViewMut<'_, T>) -> Result<()> {
        // SAFETY: it is a live view, and is borrowed exclusively.
        unsafe { map(self.op(), &[Source::Array(x.untyped())], x.untyped()) }
    }

    /// f(x), in a new array.
    pub fn compute<T: Arithmetic>(self, x: View<'_, T>) -> Result<Array<T>> {
        Array::written_by(x.device(), self.op().name(), x.shape(), |out| self.run(x, out))
    }
}
