//! The committed header is what the source generates.

use std::path::Path;
use std::{env, fs};

use ferrokern::dynamic::{BinaryOp, ReduceOp, Section, UnaryOp};

/// The constants of a section of the table of operations, which have this C type.
fn constants<Op: Section>(c_type: &str) -> String {
    let constants = Op::ALL.iter().map(|operation| {
        let entry = operation.entry();
        let name = entry.method.to_uppercase();
        format!("\n// {}\n#define FERROKERN_{name} {}", entry.doc.replace('`', ""), entry.code)
    });
    format!("\n// The values of a `{c_type}`.\n{}", constants.collect::<String>())
}

#[test]
fn the_header_is_current() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut config = cbindgen::Config::from_file(folder.join("cbindgen.toml")).unwrap();
    let sections = [
        constants::<ReduceOp>("ferrokern_reduction"),
        constants::<UnaryOp>("ferrokern_unary_operation"),
        constants::<BinaryOp>("ferrokern_binary_operation"),
    ];
    config.after_includes = Some(sections.join("\n"));
    let bindings = cbindgen::Builder::new()
        .with_config(config)
        .with_src(folder.join("src/lib.rs"))
        .generate()
        .unwrap();
    let (mut generated, header) = (Vec::new(), folder.join("include/ferrokern.h"));
    bindings.write(&mut generated);
    if env::var_os("FERROKERN_BLESS").is_some() {
        fs::write(&header, &generated).unwrap();
    }
    assert!(
        fs::read(header).unwrap() == generated,
        "run this test with FERROKERN_BLESS=1 to rewrite the header"
    );
}
