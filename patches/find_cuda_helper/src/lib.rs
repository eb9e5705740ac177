//! Stands in for the crate that cust's build script uses to find and link a CUDA toolkit.

/// Links nothing: Ferrokern defines the driver symbols it uses and opens the driver at run time.
pub fn include_cuda() {}
