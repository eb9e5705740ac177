//! The committed Python functions are what the table of operations generates.

use std::fmt::Write;
use std::path::Path;
use std::{env, fs};

use ferrokern::dynamic::{BinaryOp, Section, UnaryOp};

const HEAD: &str = r#""""Elementwise functions.

Generated from kernels-gpu/src/operations.rs by `FERROKERN_BLESS=1 cargo test --workspace`.
"""

from ._elementwise import binary, unary
from ._operands import Array

__all__ = [
"#;

fn generate() -> String {
    let unary = UnaryOp::ALL.iter().map(|op| (op.entry(), "unary", "x", ""));
    // NumPy has two divisions, which are written by hand.
    let binary = BinaryOp::ALL.iter().filter(|&&op| op != BinaryOp::Div);
    let binary = binary.map(|op| (op.entry(), "binary", "a, b", " Either may be a number."));
    let (mut names, mut functions) = (String::new(), String::new());
    for (entry, section, operands, more) in unary.chain(binary) {
        let (name, doc, parameters) = (entry.numpy, entry.doc, operands.replace(',', ": Array,"));
        writeln!(names, r#"    "{name}","#).unwrap();
        writeln!(
            functions,
            r#"

def {name}({parameters}: Array, *, out: Array | None = None) -> Array:
    """{doc}{more}"""
    return {section}("{name}", {operands}, out)"#
        )
        .unwrap();
    }
    format!("{HEAD}{names}]\n{functions}")
}

#[test]
fn the_python_functions_are_current() {
    let path =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("../bindings/python/ferrokern/_functions.py");
    if env::var_os("FERROKERN_BLESS").is_some() {
        fs::write(&path, generate()).unwrap();
    }
    assert!(
        fs::read_to_string(path).unwrap() == generate(),
        "run this test with FERROKERN_BLESS=1 to rewrite the functions"
    );
}
