//! Stands in for the crate that cust's build scripts use to find and link a CUDA toolkit.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

/// In place of the toolkit's stub of the driver, it links functions that open the driver at their first call.
///
/// They are made from the declarations of `cust_raw`, so they are needed in that crate's build alone.
pub fn include_cuda() {
    println!("cargo::rerun-if-changed=build.rs");
    if env::var_os("CARGO_PKG_NAME").is_none_or(|name| name != "cust_raw") {
        return;
    }
    let variable = |name| env::var_os(name).unwrap_or_else(|| panic!("cargo sets {name}"));
    let out = PathBuf::from(variable("OUT_DIR"));
    let declarations = fs::read_to_string("src/cuda.rs").expect("cust_raw has src/cuda.rs");
    let forwards = declarations.replace("\nextern \"C\" {", "\nforward! {");
    fs::write(out.join("forwards.rs"), forwards).expect("OUT_DIR can be written");
    fs::write(out.join("loader.rs"), include_str!("loader.rs")).expect("OUT_DIR can be written");

    // An rlib is an archive, and this one uses nothing of Rust's own libraries.
    let status = Command::new(variable("RUSTC"))
        .args(["loader.rs", "--edition=2021", "--crate-type=rlib", "--cap-lints=allow", "-O"])
        .args(["-Cpanic=abort", "-Cembed-bitcode=no", "-o", "libcuda_loader.a", "--target"])
        .arg(variable("TARGET"))
        .current_dir(&out)
        .status();
    assert!(status.is_ok_and(|status| status.success()), "rustc cannot build the driver's loader");
    println!("cargo::rustc-link-search=native={}", out.display());
    println!("cargo::rustc-link-lib=static:-bundle=cuda_loader");
    println!("cargo::rustc-link-lib=dl");
}
