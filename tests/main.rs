//! The test suite, through the public API and the binary.
//!
//! It runs on the simulator, or on a GPU with `FERROKERN_DEVICE=gpu`. The tests that need a GPU are
//! ignored unless `--include-ignored` is given as well.

mod arrays;
mod cards;
mod cholesky;
mod command_line;
mod complex;
mod device;
mod dynamic;
mod elementwise;
mod folder;
mod gemm;
mod graphs;
mod kronmult;
mod kronsolve;
mod lu;
mod matrices;
mod newton;
mod npy;
mod orthogonal;
mod per_lane;
mod polar;
mod python_functions;
mod reduce;
mod scale;
mod soak;
mod spectra;
mod split;
mod streams;
mod support;
mod triangular;
mod variants;
mod workload;
