//! `ferrokern._native`: operations on DLPack capsules. The package around it turns arrays into those.

mod arithmetic;
mod call;
mod device;
mod dlpack;
mod error;
mod fast_path;
mod gate;
mod inverse;
mod kronmult;
mod orthogonal;
mod pending;
mod polar;
mod types;
mod xla;

#[pyo3::pymodule(name = "_native")]
mod native {
    #[pymodule_export]
    use crate::arithmetic::{axpby, binary, copy, matmul, part, reduce, reduce_axes, unary};
    #[pymodule_export]
    use crate::call::Prepared;
    #[pymodule_export]
    use crate::device::{Device, OwnArray, gpu_count};
    #[pymodule_export]
    use crate::fast_path::{FastPath, call_by_fast_path, call_on_arrays};
    #[pymodule_export]
    use crate::gate::{close_gate, open_gate};
    #[pymodule_export]
    use crate::inverse::{
        CholeskyFactors, Factors, Kept, cholesky, inverse, newton, solve, solve_triangular,
    };
    #[pymodule_export]
    use crate::kronmult::{KronmultPlan, kronmult};
    #[pymodule_export]
    use crate::orthogonal::{KronFactors, QrFactors, eigh, least_squares, svd};
    #[pymodule_export]
    use crate::pending::{release_all, release_finished, set_holding};
    #[pymodule_export]
    use crate::polar::{gram, iterate, newton_schulz};
    #[pymodule_export]
    use crate::types::{cast, types};
    #[pymodule_export]
    use crate::xla::xla_handlers;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
