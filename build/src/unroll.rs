//! Stands in for `#pragma unroll`, which Rust lacks.
//!
//! Every loop is marked for full unrolling. LLVM obeys where the bounds turn out to be constant, and
//! leaves the other loops alone.

use std::collections::{HashMap, HashSet};

/// Gives each loop in a function's lines a metadata node, numbered from `next_node` on.
pub fn mark_loops(lines: &mut [String], next_node: &mut usize) {
    let mut nodes = HashMap::new();
    for (line, header) in back_edges(lines) {
        let node = *nodes.entry(header).or_insert_with(|| {
            *next_node += 1;
            *next_node - 1
        });
        lines[line] += &format!(", !llvm.loop !{node}");
    }
}

#[derive(Default)]
struct Block<'a> {
    successors: Vec<&'a str>,
    last_line: usize,
}

/// The last line of each block that jumps back to a loop's header, with that header.
fn back_edges(lines: &[String]) -> Vec<(usize, String)> {
    let (mut blocks, mut entry, mut current) = (HashMap::<&str, Block>::new(), None, None);
    for (index, line) in lines.iter().enumerate().skip(1) {
        if !line.starts_with(' ') {
            current = line.split(" ;").next().and_then(|label| label.trim_end().strip_suffix(':'));
            entry = entry.or(current);
        } else if let Some(label) = current {
            let block = blocks.entry(label).or_default();
            block.successors.extend(
                line.split("label %")
                    .skip(1)
                    .map(|target| target.trim_end_matches([',', '[', ' '])),
            );
            block.last_line = index;
        }
    }
    let mut edges = Vec::new();
    if let Some(entry) = entry {
        search(&blocks, entry, &mut Vec::new(), &mut HashSet::new(), &mut edges);
    }
    edges
}

fn search<'a>(
    blocks: &HashMap<&'a str, Block<'a>>,
    label: &'a str,
    path: &mut Vec<&'a str>,
    seen: &mut HashSet<&'a str>,
    edges: &mut Vec<(usize, String)>,
) {
    let Some(block) = blocks.get(label).filter(|_| seen.insert(label)) else { return };
    path.push(label);
    if let Some(header) = block.successors.iter().find(|successor| path.contains(successor)) {
        edges.push((block.last_line, header.to_string()));
    }
    for successor in &block.successors {
        search(blocks, successor, path, seen, edges);
    }
    path.pop();
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_jump_back_to_a_header_is_marked() {
        let function = "define void @f() {\nstart:\n  br label %head\n\nbody:  ; preds = %head\n  \
                        br label %head\n\nhead:\n  br i1 %more, label %body, label %exit\n\n\
                        exit:\n  ret void\n}";
        let mut lines: Vec<String> = function.lines().map(String::from).collect();
        let mut next_node = 7;
        super::mark_loops(&mut lines, &mut next_node);
        let marked: Vec<_> = (0..lines.len()).filter(|&line| lines[line].ends_with("!7")).collect();
        assert_eq!((marked, next_node), (vec![5], 8));
    }
}
