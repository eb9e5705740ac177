//! What a build says when it fails. All but the first need NVIDIA's compiler, and so a network the first time.

use std::fs;
use std::path::Path;

use ferrokern_build::CudaBuilder;
use tempfile::TempDir;

const MANIFEST: &str = r#"
[package]
name = "kernels"
edition = "2021"

[dependencies]
cuda_std = "0.2.2"
"#;

const GOOD: &str = "#[kernel] pub unsafe fn good(x: *mut u32) { *x = thread::index(); }";

/// The PTX of a crate with these items, or the error's message.
fn build(manifest: &str, items: &str) -> Result<String, String> {
    let folder = TempDir::new().unwrap();
    let source = format!("#![no_std]\n#![allow(warnings)]\nuse cuda_std::*;\n{items}");
    let name = format!("[lib]\nname = {:?}\n", std::thread::current().name().unwrap());
    fs::create_dir(folder.path().join("src")).unwrap();
    fs::write(folder.path().join("Cargo.toml"), [manifest, &name].concat()).unwrap();
    fs::write(folder.path().join("src/lib.rs"), source).unwrap();
    let copy = folder.path().join("new/kernels.ptx");
    // One folder for all, so that `core` is compiled once.
    let work = Path::new(env!("CARGO_TARGET_TMPDIR")).join("ferrokern-build");
    let outcome = CudaBuilder::new(&folder).copy_to(&copy).work_dir(work).build();
    outcome.map(|_| fs::read_to_string(copy).unwrap()).map_err(|error| error.to_string())
}

#[track_caller]
fn assert_fails(items: &str, words: &[&str]) {
    let error = build(MANIFEST, &format!("{GOOD}\n{items}")).unwrap_err();
    assert!(words.iter().all(|word| error.contains(word)), "{error}");
}

#[test]
fn a_folder_that_is_no_kernel_crate() {
    let error = CudaBuilder::new("nowhere").build().unwrap_err().to_string();
    assert!(error.starts_with("cannot build the kernels in nowhere: it has no Cargo.toml"));
    let error = build("[package]\nname = 'plain'\nedition = '2021'\n", "").unwrap_err();
    assert!(error.contains("must depend on ferrokern-device"), "{error}");
}

#[test]
#[ignore = "needs NVIDIA's compiler"]
fn a_crate_without_kernels() {
    assert!(build(MANIFEST, GOOD).unwrap().contains(".entry good("));
    assert!(build(MANIFEST, "").unwrap_err().contains("there is none"));
}

#[test]
#[ignore = "needs NVIDIA's compiler"]
fn each_tool_that_refuses_a_kernel_names_it() {
    assert_fails(
        "#[kernel] pub unsafe fn wide(x: *mut u128) { *x = (*x as f64).sqrt() as u128; }",
        &["kernel `wide`", "NVVM fails"],
    );
    assert_fails(
        "#[kernel] pub unsafe fn counts() { misc::profiler_counter(1); }",
        &["kernel `counts`", "ptxas refuses"],
    );
    assert_fails(
        r#"extern "C" { fn rand() -> i32; } #[kernel] pub unsafe fn draws(x: *mut i32) { *x = rand(); }"#,
        &["kernel `draws`", "`rand`, which does not exist"],
    );
}

#[test]
#[ignore = "needs NVIDIA's compiler"]
fn what_would_give_a_wrong_answer_is_refused() {
    assert_fails(
        "#[address_space(shared)] static mut SUM: u32 = 0; #[kernel] pub unsafe fn adds() { SUM += 1; }",
        &["kernel `adds`", "cannot have a first value"],
    );
    // `launch!` would pass it as two parameters.
    assert_fails(
        "type Row<'a> = &'a [f32]; #[kernel] pub unsafe fn hidden(row: Row<'static>) {}",
        &["rustc cannot compile"],
    );
}

#[test]
#[ignore = "needs NVIDIA's compiler"]
fn what_cuda_std_and_core_leave_undefined_is_supplied() {
    let items = "#[kernel] pub unsafe fn all(a: &[u8], b: &[u8], x: *mut f32) {
        thread::system_fence();
        *x %= (warp::lane_id() + thread::warp_size() + u32::from(a == b)) as f32;
    }";
    let ptx = build(MANIFEST, items).unwrap();
    assert!(ptx.contains("membar.sys") && ptx.contains("%laneid"), "{ptx}");
}
