use ferrokern_build::{CudaBuilder, CudaBuilderError};

fn main() -> Result<(), CudaBuilderError> {
    let out = std::path::PathBuf::from(std::env::var_os("OUT_DIR").expect("cargo sets it"));
    CudaBuilder::new("kernels").copy_to(out.join("kernels.ptx")).build()?;
    CudaBuilder::new("rust-cuda-kernels").copy_to(out.join("rust_cuda.ptx")).build()?;
    Ok(())
}
