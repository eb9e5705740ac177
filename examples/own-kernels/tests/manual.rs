//! The manual quotes this example.

#[test]
fn every_block_of_code_in_the_manual_is_part_of_a_file_here() {
    let files = [
        include_str!("../build.rs"),
        include_str!("../src/lib.rs"),
        include_str!("../src/main.rs"),
        include_str!("../kernels/src/fused.rs"),
        include_str!("../kernels/src/softmax.rs"),
        include_str!("../rust-cuda-kernels/src/lib.rs"),
    ];
    let blocks = include_str!("../../../docs/own-kernels.md").split("```rust\n").skip(1);
    let blocks: Vec<_> = blocks.filter_map(|rest| rest.split("```").next()).collect();
    assert!(!blocks.is_empty());
    for block in blocks {
        assert!(files.iter().any(|file| file.contains(block)), "{block}");
    }
}
