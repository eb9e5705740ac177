//! Cuts rustc's IR into one module per kernel, in the dialect that NVVM reads.
//!
//! Internal symbols are renamed in order of use, and rustc's metadata is dropped. So a kernel's module,
//! and its PTX, change only when its own code does, and not with the folder it is built in.

use std::collections::HashMap;
use std::fmt::Write;
use std::sync::LazyLock;

use anyhow::{Context, Result};
use regex::{Captures, Regex};

use super::unroll;

/// What NVVM requires of every module. `!1` and `!2` are the loop hints that [`unroll`] refers to.
const PREAMBLE: &str = r#"target datalayout = "e-p:64:64:64-p3:32:32:32-i1:8:8-i8:8:8-i16:16:16-i32:32:32-i64:64:64-i128:128:128-f32:32:32-f64:64:64-f128:128:128-v16:16:16-v32:32:32-v64:64:64-v128:128:128-n16:32:64-a:8:8"
target triple = "nvptx64-nvidia-cuda"
!nvvmir.version = !{!0}
!0 = !{i32 2, i32 0}
!1 = !{!"llvm.loop.unroll.full"}
!2 = !{!"llvm.loop.unroll.runtime.disable"}
attributes #0 = { alwaysinline convergent nounwind }
attributes #1 = { convergent nounwind }
"#;

/// Metadata numbers from here on belong to the module's own nodes.
const FIRST_METADATA: usize = 3;

macro_rules! patterns {
    ($($name:ident = $pattern:literal;)*) => {$(
        static $name: LazyLock<Regex> = LazyLock::new(|| Regex::new($pattern).expect("a valid pattern"));
    )*};
}

patterns! {
    SYMBOL = r#"@(?:"[^"]*"|[-a-zA-Z$._0-9]+)"#;
    NAMED_TYPE = r#"%"[^"]*"|%[A-Z][a-zA-Z0-9_.]*"#;
    ATTRIBUTE_GROUP = r" #[0-9]+";
    ATTACHMENT = r"(?:,? ![a-z_.]+ ![0-9]+)+$";
    BY_REFERENCE = r"\(ptr [^%]*align ([0-9]+)[^%]*dereferenceable\(([0-9]+)\)[^%]*";
}

/// The top-level items of an IR file, by symbol.
pub struct Module<'a> {
    items: HashMap<&'a str, &'a str>,
    types: HashMap<&'a str, &'a str>,
}

impl<'a> Module<'a> {
    pub fn parse(text: &'a str) -> Result<Self> {
        let (mut items, mut types, mut rest) = (HashMap::new(), HashMap::new(), text);
        while !rest.is_empty() {
            let end = if rest.starts_with("define ") { "\n}\n" } else { "\n" };
            let (item, after) =
                rest.split_at(rest.find(end).map_or(rest.len(), |at| at + end.len()));
            if ["define ", "declare ", "@"].iter().any(|start| item.starts_with(start)) {
                items.insert(SYMBOL.find(item).context("an item has no name")?.as_str(), item);
            } else if let Some((name, _)) = item.split_once(" = type ") {
                types.insert(name, item);
            }
            rest = after;
        }
        Ok(Self { items, types })
    }

    /// The names of the entry points, in order.
    pub fn kernels(&self) -> Vec<&'a str> {
        let entries = self.items.iter().filter(|(_, item)| is_entry(item));
        let mut names: Vec<_> = entries.map(|(symbol, _)| &symbol[1..]).collect();
        names.sort_unstable();
        names
    }

    /// A module with one kernel and all that it reaches.
    pub fn extract(&self, kernel: &str) -> String {
        let mut reached = vec![format!("@{kernel}")];
        let (mut text, mut loops, mut next) = (String::new(), FIRST_METADATA, 0);
        while let Some(symbol) = reached.get(next) {
            let item = adapt(self.items[symbol.as_str()], &mut loops);
            text += &SYMBOL.replace_all(&item, |found: &Captures| {
                let symbol = &found[0];
                let Some(item) = self.items.get(symbol) else { return symbol.to_owned() };
                let index = reached.iter().position(|known| known == symbol).unwrap_or_else(|| {
                    reached.push(symbol.to_owned());
                    reached.len() - 1
                });
                let is_external = index == 0 || item.starts_with("declare ");
                if is_external { symbol.to_owned() } else { format!("@internal{index}") }
            });
            next += 1;
        }
        for node in FIRST_METADATA..loops {
            _ = writeln!(text, "!{node} = distinct !{{!{node}, !1, !2}}");
        }
        [PREAMBLE, &self.types_in(&text), &text].concat()
    }

    /// The definitions of the named types that `text` uses, each after those it needs.
    fn types_in(&self, text: &str) -> String {
        fn visit<'a>(types: &HashMap<&'a str, &'a str>, text: &str, found: &mut Vec<&'a str>) {
            for definition in NAMED_TYPE.find_iter(text).filter_map(|name| types.get(name.as_str()))
            {
                if !found.contains(definition) {
                    visit(
                        types,
                        definition.split_once(" = type ").map_or("", |(_, body)| body),
                        found,
                    );
                    found.push(definition);
                }
            }
        }
        let mut found = Vec::new();
        visit(&self.types, text, &mut found);
        found.concat()
    }
}

fn is_entry(item: &str) -> bool {
    item.starts_with("define ")
        && item.lines().next().is_some_and(|line| line.contains("ptx_kernel"))
}

/// Rewrites one item. Its attributes become: always inline, and convergent, so that the optimiser
/// never moves a barrier or a warp instruction under a new condition.
fn adapt(item: &str, next_metadata: &mut usize) -> String {
    let mut lines: Vec<String> = Vec::new();
    for line in item.lines().filter(|line| !line.trim_start().starts_with(';')) {
        let line = ATTACHMENT.replace(line, "");
        let line = ATTRIBUTE_GROUP.replace_all(&line, "");
        lines.push(match line.strip_suffix(" {") {
            // The parameter struct goes by value, and is read where the launch put it.
            Some(head) if is_entry(head) => {
                format!("{} #1 {{", BY_REFERENCE.replace(head, "(ptr byval([$2 x i8]) align $1 "))
            }
            Some(head) if head.starts_with("define ") => format!("{head} #0 {{"),
            _ if line.contains(" asm sideeffect ") => format!("{line} #1"),
            _ if line.starts_with("declare ") && !line.contains("@llvm.") => format!("{line} #1"),
            _ => line.into_owned(),
        });
    }
    unroll::mark_loops(&mut lines, next_metadata);
    lines.join("\n") + "\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    const IR: &str = "\
define ptx_kernel void @first(ptr align 8 captures(address, provenance) dereferenceable(24) %p, i64 %b) #3 {
start:
  call void @helper_HASH() #7, !srcloc !5
  ret void
}
define ptx_kernel void @second(ptr align 8 dereferenceable(8) %p, i64 %b) #3 {
start:
  ret void
}
define internal void @helper_HASH() #4 {
start:
  ret void
}
";

    #[test]
    fn a_kernel_gets_what_it_reaches_and_no_more() {
        let module = Module::parse(IR).unwrap();
        assert_eq!(module.kernels(), ["first", "second"]);
        let first = module.extract("first");
        assert!(first.contains("@first(ptr byval([24 x i8]) align 8 %p, i64 %b) #1 {"));
        assert!(first.contains("define internal void @internal1() #0 {"));
        assert!(!first.contains("@second") && !module.extract("second").contains("@internal"));
    }

    #[test]
    fn symbol_hashes_and_metadata_numbers_leave_no_trace() {
        let rebuilt = IR.replace("HASH", "OTHER").replace("!5", "!9").replace("#7", "#8");
        let extract = |ir| Module::parse(ir).unwrap().extract("first");
        assert_eq!(extract(IR), extract(&rebuilt));
    }
}
