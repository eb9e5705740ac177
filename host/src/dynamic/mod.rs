//! The run-time layer, on which the command, C and Python are built. It is not part of the supported API.
//!
//! A [`DynArray`] has its type as a value. An [`Operation`] knows the shape of its result, and keeps
//! its output apart from its inputs, which the borrow checker does for Rust callers. Its inputs must
//! already have a type with kernels: a [`Rule`] says which, for NumPy's types.

mod arithmetic;
mod array;
mod elements;
mod factors;
mod kronmult;
mod kronsolve;
mod linalg;
mod member;
mod numpy;
mod operation;
mod orthogonal;
mod output;
mod polar;
pub mod raw;
mod rules;
mod tables;
mod value;

pub use crate::kronmult::{FactorKind, Structure};
pub use arithmetic::{Assign, Axpby, Gemm, Part, Reduce, ReduceAxes};
pub use array::{Description, DynArray};
pub use elements::Elements;
pub use factors::{CholeskyFactors, Factors, Kept, LuFactors};
pub use ferrokern_kernels::operations::{BinaryOp, Entry, ReduceOp, Section, UnaryOp};
pub use ferrokern_kernels::scalar::Dtype;
pub use kronmult::{Kronmult, KronmultPlan, LastKronmult, Routing, Rows};
pub use kronsolve::{KronFactors, KronSystem};
pub use linalg::{Cholesky, Inverse, Newton, Solve, Transposition};
pub use member::{Member, Report, Verdict};
pub use numpy::{Kind, NumpyType};
pub use operation::{Input, Operation};
pub use orthogonal::{Decomposed, Eigh, LeastSquares, QrFactors, Svd};
pub use polar::{Gram, Iteration, NewtonSchulz};
pub use rules::{Argument, Rule, Types};
pub use tables::{PointerTables, TablePlan};
pub use value::Value;

pub use crate::array::layout::Shape;
