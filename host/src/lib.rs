//! Dense linear algebra for NVIDIA GPUs, with every kernel written in Rust.
//!
//! ```
//! use ferrokern::{Device, Gemm};
//!
//! let device = Device::simulator(); // or Device::open(0)?
//! let a = device.upload::<f64>(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0], [2, 3])?;
//! let mut c = a.matmul(a.view().t())?; // the short form allocates its result
//! Gemm::new().alpha(2.0).beta(1.0).run(a.view(), a.view().t(), c.view_mut())?;
//! assert_eq!(c.to_vec()?, [42.0, 96.0, 96.0, 231.0]);
//! assert_eq!(c.max()?, 231.0);
//! # Ok::<(), ferrokern::Error>(())
//! ```
//!
//! | family | full form | short forms |
//! |---|---|---|
//! | reduce | [`Reduce`], [`Dot`] | [`sum`](Strided::sum), [`argmax`](Strided::argmax), [`norm`](Strided::norm), [`dot`](Strided::dot), … |
//! | elementwise | [`Binary`], [`Unary`], [`Axpby`] | [`add`](Strided::add), [`exp`](Strided::exp), [`cast`](Strided::cast), … |
//! | GEMM | [`Gemm`], [`Gram`] | [`matmul`](Strided::matmul), [`gram`](Strided::gram) |
//! | inverse | [`Inverse`], [`Solve`], [`Lu`], [`Newton`] | [`inverse`](Strided::inverse), [`solve`](Strided::solve), [`lu`](Strided::lu) |
//! | Cholesky | [`Cholesky`], [`TriangularSolve`] | [`cholesky`](Strided::cholesky), [`solve_lower`](Strided::solve_lower) |
//! | decompositions | [`Qr`], [`Eigh`], [`Svd`], [`LeastSquares`] | [`qr`](Strided::qr), [`eigh`](Strided::eigh), [`svd`](Strided::svd), [`lstsq`](Strided::lstsq), … |
//! | polar factors and roots | [`Orthogonalize`], [`NewtonSchulz`], [`InverseSqrt`] | [`orthogonalize`](Strided::orthogonalize), [`inverse_sqrt`](Strided::inverse_sqrt) |
//! | kronmult | [`Kronmult`], [`KronmultPlan`], [`Kronsolve`] | [`kronmult`](Strided::kronmult), [`kronsolve`](Strided::kronsolve) |
//! | your own kernels | [`Module`], [`FusedMap`], [`FusedReduce`] | |
//!
//! Calls are queued on the device's stream, and wait only to hand a value to the host. The same
//! call on the same card gives the same bits every time.

/// Has the tests compile and run the examples in the manual.
#[cfg(doctest)]
#[doc = concat!(include_str!("../../README.md"), include_str!("../../docs/library.md"), include_str!("../../docs/reduce.md"), include_str!("../../docs/elementwise.md"), include_str!("../../docs/gemm.md"), include_str!("../../docs/inverse.md"), include_str!("../../docs/cholesky.md"), include_str!("../../docs/decompositions.md"), include_str!("../../docs/kronmult.md"), include_str!("../../docs/complex.md"), include_str!("../../docs/polar.md"), include_str!("../../docs/streams.md"))]
struct Manual;

mod array;
mod complex;
mod cost;
mod device;
#[doc(hidden)]
pub mod dynamic;
mod element;
mod elementwise;
mod error;
mod gemm;
#[doc(hidden)]
pub mod internals;
mod kronmult;
mod linalg;
mod memo;
mod module;
pub mod reduce;
#[cfg(feature = "reference")]
#[doc(hidden)]
pub mod reference;

pub use array::{Array, Strided, View, ViewMut, storage};
pub use device::{Device, DeviceChoice, DeviceInfo, Event, Graph, PageLocked};
pub use element::{AnyFloat, Arithmetic, Element, Field, Float, Number};
pub use elementwise::{Axpby, Binary, Operand, Unary};
pub use error::{Error, ErrorKind, Result};
pub use gemm::{Gemm, Multiplicand, Multiply, Precision, Stores};
pub use half::{bf16, f16};
pub use kronmult::{Kronmult, KronmultPlan};
pub use linalg::{
    Cholesky, Condition, ConditionReport, Convergence, Eigenpairs, Eigh, Gram, Inverse,
    InverseSqrt, Kronsolve, LeastSquares, LogDeterminant, Lu, Newton, NewtonOutcome, NewtonReport,
    NewtonSchulz, Orthogonalize, Qr, Regularity, SingularTriplets, Solve, Svd, TriangularSolve,
};
pub use module::{FusedMap, FusedReduce, Module};
pub use num_complex::Complex;
#[doc(inline)]
pub use reduce::{Dot, Reduce};
