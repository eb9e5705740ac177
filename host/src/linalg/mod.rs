//! Batched linear algebra: factors, solutions and inverses.

mod cholesky;
mod factorization;
mod launch;
mod lu;
mod newton;
mod shapes;
mod status;
mod triangular;

pub use cholesky::Cholesky;
pub use lu::{Inverse, LogDeterminant, Lu, Solve};
pub use newton::{Convergence, Newton, NewtonOutcome, NewtonReport};
pub(crate) use shapes::solution_shape;
pub use status::{Condition, ConditionReport, Regularity};
pub use triangular::TriangularSolve;
