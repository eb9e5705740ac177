//! Cuts modules of kernels out of rustc's IR, in the dialect that NVVM reads.
//!
//! Internal symbols are renamed in order of use, and rustc's metadata is dropped. So a kernel's module,
//! and its PTX, change only when its own code does, and not with the folder it is built in.

use std::collections::HashMap;
use std::fmt::Write;

use anyhow::{Context, Result, ensure};
use regex::Captures;

use crate::unroll;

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

/// What `entry_point!` marks an implementation of `Kernel` with.
const KERNEL_SECTION: &str = r#" section "ferrokern""#;

/// The variable that `cuda_std` declares for dynamic shared memory.
const DYNAMIC_SHARED: &str = "@_Zcuda_std_dyn_shared";

const SHARED_SPACE: &str = "addrspace(3)";

macro_rules! patterns {
    ($($name:ident = $pattern:literal;)*) => {$(
        static $name: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| regex::Regex::new($pattern).expect("a valid pattern"));
    )*};
}

pub(crate) use patterns;

patterns! {
    // Strings are matched only to be passed over.
    SYMBOL = r#"@(?:"[^"]*"|[-a-zA-Z$._0-9]+)| c"[^"]*""#;
    NAMED_TYPE = r#"%"[^"]*"|%[A-Z][a-zA-Z0-9_.]*"#;
    ATTRIBUTE_GROUP = r" #[0-9]+";
    ATTACHMENT = r"(?:,? ![a-z_.]+ ![0-9]+)+$";
    BY_REFERENCE = r"\(ptr [^%]*align ([0-9]+)[^%]*dereferenceable\(([0-9]+)\)[^%]*";
    REMAINDER = r"= frem (float|double) ([^,]+), (.+)";
    PLACED = r#"^(\S+ = (?:\w+ )*?)((?:global|constant) .*), section "(addrspace\([0-9]\))"(.*)"#;
}

/// The top-level items of an IR file, by symbol.
pub struct Module<'a> {
    items: HashMap<&'a str, &'a str>,
    types: HashMap<&'a str, &'a str>,
}

impl<'a> Module<'a> {
    /// Splits the text that rustc emitted.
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

    /// A module with these kernels and all that they reach.
    pub fn extract(&self, kernels: &[&str]) -> Result<String> {
        let (mut reached, mut text, mut loops) =
            (Vec::<String>::new(), String::new(), FIRST_METADATA);
        // What a `Kernel` reaches goes first, since only its loops are unrolled. NVVM decides on the others.
        for unrolls in [true, false] {
            let mut next = reached.len();
            let entries = kernels.iter().map(|kernel| format!("@{kernel}"));
            reached
                .extend(entries.filter(|entry| is_kernel(self.items[entry.as_str()]) == unrolls));
            while let Some(symbol) = reached.get(next) {
                let item = adapt(self.items[symbol.as_str()], unrolls.then_some(&mut loops))?;
                text += &SYMBOL.replace_all(&item, |found: &Captures| {
                    let defines = found.get_match().start() == 0;
                    self.refer_to(&found[0], defines, &mut reached)
                });
                next += 1;
            }
        }
        for float in ["float", "double"] {
            let function = remainder_of(float);
            if text.contains(&format!("{function}("))
                && !reached.iter().any(|known| known == function)
            {
                _ = writeln!(text, "declare {float} {function}({float}, {float})");
            }
        }
        for node in FIRST_METADATA..loops {
            _ = writeln!(text, "!{node} = distinct !{{!{node}, !1, !2}}");
        }
        Ok([PREAMBLE, &self.types_in(&text), &text].concat())
    }

    /// What stands for a symbol in a module, which has now `reached` it.
    fn refer_to(&self, symbol: &str, defines: bool, reached: &mut Vec<String>) -> String {
        let Some(item) = self.items.get(symbol) else { return symbol.to_owned() };
        let index = reached.iter().position(|known| known == symbol).unwrap_or_else(|| {
            reached.push(symbol.to_owned());
            reached.len() - 1
        });
        // The host finds kernels and `#[no_mangle]` statics by name.
        let is_external = match item.strip_prefix(symbol) {
            Some(variable) => {
                !variable.starts_with(" = private") && !variable.starts_with(" = internal")
            }
            None => item.starts_with("declare ") || is_entry(item),
        };
        let name = if is_external { symbol.to_owned() } else { format!("@internal{index}") };
        match address_space(item).filter(|_| !defines) {
            // Rust has only generic pointers.
            Some(space) => format!("addrspacecast (ptr {space} {name} to ptr)"),
            None => name,
        }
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

fn head(item: &str) -> &str {
    item.lines().next().unwrap_or_default()
}

fn is_entry(item: &str) -> bool {
    item.starts_with("define ") && head(item).contains("ptx_kernel")
}

fn is_kernel(item: &str) -> bool {
    head(item).contains(KERNEL_SECTION)
}

/// Where `#[address_space]` has put a variable.
fn address_space(item: &str) -> Option<&str> {
    if item.starts_with(DYNAMIC_SHARED) {
        return Some(SHARED_SPACE);
    }
    Some(PLACED.captures(item.starts_with('@').then_some(item)?)?.get(3)?.as_str())
}

/// Rewrites one item, and has its loops unrolled if there are numbers for their metadata.
fn adapt(item: &str, next_metadata: Option<&mut usize>) -> Result<String> {
    if item.starts_with('@') {
        return adapt_variable(&ATTACHMENT.replace(head(item), ""));
    }
    let mut lines = adapt_function(item);
    if let Some(next_metadata) = next_metadata {
        unroll::mark_loops(&mut lines, next_metadata);
    }
    Ok(lines.join("\n") + "\n")
}

fn adapt_variable(line: &str) -> Result<String> {
    if line.starts_with(DYNAMIC_SHARED) {
        return Ok(format!(
            "{DYNAMIC_SHARED} = external {SHARED_SPACE} global [0 x i8], align 16\n"
        ));
    }
    let Some(placed) = PLACED.captures(line) else { return Ok(format!("{line}\n")) };
    let (_, [linkage, value, space, alignment]) = placed.extract();
    ensure!(
        space != SHARED_SPACE || value.ends_with(" undef"),
        "shared memory cannot have a first value: declare it as `MaybeUninit`"
    );
    // The host may write to it, so its first value must not be folded into the code.
    let is_written = space != SHARED_SPACE && linkage.ends_with("= ");
    let written = if is_written { "externally_initialized " } else { "" };
    let value = if is_written { value.replacen("constant ", "global ", 1) } else { value.into() };
    Ok(format!("{linkage}{space} {written}{value}{alignment}\n"))
}

/// Its attributes become: always inline, and convergent, so that the optimiser never moves a barrier or a
/// warp instruction under a new condition.
fn adapt_function(item: &str) -> Vec<String> {
    let lines = item.lines().filter(|line| !line.trim_start().starts_with(';'));
    let adapt_line = |line| {
        let line = ATTACHMENT.replace(line, "");
        let line = ATTRIBUTE_GROUP.replace_all(&line, "");
        match line.strip_suffix(" {") {
            // The parameter struct goes by value, and is read where the launch put it.
            Some(head) if is_kernel(head) => {
                let head = BY_REFERENCE.replace(head, "(ptr byval([$2 x i8]) align $1 ");
                format!("{} #1 {{", head.replace(KERNEL_SECTION, ""))
            }
            Some(head) if is_entry(head) => format!("{head} #1 {{"),
            Some(head) if head.starts_with("define ") => format!("{head} #0 {{"),
            _ if line.contains(" asm sideeffect ") => format!("{line} #1"),
            _ if line.starts_with("declare ") && !line.contains("@llvm.") => format!("{line} #1"),
            _ => REMAINDER.replace(&line, call_remainder).into_owned(),
        }
    };
    lines.map(adapt_line).collect()
}

/// libdevice's `fmod`. NVVM's own `%` is wrong once the quotient has to be rounded.
fn remainder_of(float: &str) -> &'static str {
    if float == "float" { "@__nv_fmodf" } else { "@__nv_fmod" }
}

fn call_remainder(instruction: &Captures) -> String {
    let (_, [float, a, b]) = instruction.extract();
    format!("= call {float} {}({float} {a}, {float} {b})", remainder_of(float))
}

#[cfg(test)]
mod tests {
    use super::*;

    const IR: &str = "\
define ptx_kernel void @first(ptr align 8 captures(address, provenance) dereferenceable(24) %p, i64 %b) #3 section \"ferrokern\" {
start:
  call void @helper_HASH() #7, !srcloc !5
  ret void
}
define ptx_kernel void @second(ptr align 8 dereferenceable(8) %p, i64 %b) #3 {
start:
  store ptr @TEXT, ptr @TILE
  %r = frem float %x, 2.0
  ret void
}
@TILE = internal global [8 x i8] undef, section \"addrspace(3)\", align 8
@TEXT = constant [9 x i8] c\"@first #1\", align 1
define internal void @helper_HASH() #4 {
start:
  ret void
}
";

    #[test]
    fn a_kernel_gets_what_it_reaches_and_no_more() {
        let module = Module::parse(IR).unwrap();
        assert_eq!(module.kernels(), ["first", "second"]);
        let first = module.extract(&["first"]).unwrap();
        assert!(first.contains("@first(ptr byval([24 x i8]) align 8 %p, i64 %b) #1 {"));
        assert!(first.contains("define internal void @internal1() #0 {"));
        assert!(!first.contains("@second") && !first.contains("@TEXT"));
    }

    #[test]
    fn a_plain_kernel_keeps_its_references_and_its_data_and_gets_shared_memory() {
        let second = Module::parse(IR).unwrap().extract(&["second"]).unwrap();
        assert!(second.contains("@second(ptr align 8 dereferenceable(8) %p, i64 %b) #1 {"));
        assert!(second.contains(r#"@TEXT = constant [9 x i8] c"@first #1", align 1"#));
        assert!(
            second.contains("@internal2 = internal addrspace(3) global [8 x i8] undef, align 8")
        );
        assert!(second.contains("ptr addrspacecast (ptr addrspace(3) @internal2 to ptr)"));
        assert!(second.contains("%r = call float @__nv_fmodf(float %x, float 2.0)"));
        assert!(second.contains("declare float @__nv_fmodf(float, float)"));
    }

    #[test]
    fn symbol_hashes_and_metadata_numbers_leave_no_trace() {
        let rebuilt = IR.replace("HASH", "OTHER").replace("!5", "!9").replace("#7", "#8");
        let extract = |ir| Module::parse(ir).unwrap().extract(&["first"]).unwrap();
        assert_eq!(extract(IR), extract(&rebuilt));
    }
}
