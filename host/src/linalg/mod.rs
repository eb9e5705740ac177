//! Batched linear algebra: factors, solutions, inverses and decompositions.

mod cholesky;
mod factorization;
mod gram;
mod kronsolve;
mod launch;
mod lu;
mod newton;
mod orthogonal;
mod shapes;
mod status;
mod triangular;

pub use cholesky::Cholesky;
pub use gram::Gram;
pub use kronsolve::Kronsolve;
pub use lu::{Inverse, LogDeterminant, Lu, Solve};
pub(crate) use newton::check_tolerance;
pub use newton::{
    Convergence, InverseSqrt, Newton, NewtonOutcome, NewtonReport, NewtonSchulz, Orthogonalize,
};
pub use orthogonal::{Eigenpairs, Eigh, LeastSquares, Qr, SingularTriplets, Svd};
pub(crate) use shapes::{
    image_shape, joined, least_squares_shape, rectangular, solution_shape, square,
};
pub use status::{Condition, ConditionReport, Regularity};
pub use triangular::TriangularSolve;
