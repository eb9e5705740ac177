//! Files that are damaged, too large, or cannot be written. `against_numpy.py` reads every sound kind.

use std::os::unix::fs::MetadataExt;

use proptest::prelude::*;

use crate::folder::{Folder, npy_bytes};
use crate::support::seeded;

/// 1 GiB of address space. A GPU's driver reserves more, so these run on the simulator.
const MEMORY_CAP: &str = "ulimit -v 1048576";

#[test]
fn a_damaged_file_is_refused_before_memory_is_taken() {
    let folder = Folder::new();
    folder.save("a.npy", "(2, 3)", &[0.0; 6]);
    folder.save("out.npy", "()", &[7.0]);
    let nested = format!("{}1{}", "(".repeat(500), ",)".repeat(500));
    for (bytes, cause) in [
        (Vec::new(), "empty"),
        (b"1,2,3\n".to_vec(), "not a .npy file"),
        (b"PK\x03\x04rest".to_vec(), ".npz"),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff".to_vec(), "over the limit"),
        (b"\x93NUMPY\x01\x00\x76\x00{'de".to_vec(), "truncated"),
        (npy_bytes("<c32", "(1,)", &[0; 32]), "complex"),
        (npy_bytes("|O", "(1,)", &[0; 8]), "objects"),
        (npy_bytes("<f8", "(1000000000000,)", &[0; 8]), "truncated"),
        (npy_bytes("<f8", "(4294967296, 4294967296)", &[]), "overflows"),
        (npy_bytes("<f8", "(200000000,)", &[0; 8]), "truncated"),
        (npy_bytes("<f8", "(-1,)", &[]), "malformed"),
        (npy_bytes("<f8", &nested, &[]), "header"),
    ] {
        folder.write("bad.npy", &bytes);
        folder.fail_after(MEMORY_CAP, "--device sim reduce sum bad.npy", 2, cause);
        folder.fail("map mul a.npy bad.npy -o out.npy", 2, cause);
    }
    assert_eq!((folder.load("out.npy"), folder.file_count()), ((vec![], vec![7.0]), 3));
}

#[test]
fn a_sound_file_that_does_not_fit_in_memory_is_an_error() {
    let folder = Folder::new();
    for (descr, bytes, reduction) in
        [("<f8", 8u64 << 28, "sum long.npy"), ("|u1", 1 << 28, "dot long.npy long.npy")]
    {
        folder.write("long.npy", &npy_bytes(descr, &format!("({},)", 1 << 28), &[]));
        let setup = format!("truncate --size=+{bytes} long.npy; {MEMORY_CAP}");
        folder.fail_after(&setup, &format!("--device sim reduce {reduction}"), 3, "out of memory");
    }
}

#[test]
fn no_limit_on_memory_makes_the_simulator_panic() {
    let folder = Folder::new();
    folder.save("a.npy", "(2, 2)", &[2.0, 0.0, 0.0, 4.0]);
    let limits = (20..200).step_by(10).map(|mebibytes| format!("ulimit -v {}", mebibytes << 10));
    // Below some limit the binary cannot even be loaded.
    let limits = limits
        .filter(|limit| folder.command(limit, "--version").output().unwrap().status.success());
    let statuses = limits.map(|limit| {
        let outcome = folder.run_after(&limit, "--device sim inverse a.npy -o x.npy");
        let is_told = outcome.status == 3 && outcome.stderr.contains("out of memory");
        assert!(outcome.status == 0 || is_told, "{}", outcome.stderr);
        outcome.status
    });
    assert!(statuses.filter(|&status| status == 3).count() > 0);
}

#[test]
fn headers_are_read_as_numpy_reads_them() {
    let folder = Folder::new();
    for (descr, shape) in
        [("=f8", "(2L,)"), ("f8", "(1L, 2L)"), ("float64", "(2,)"), ("<d", "(2,)")]
    {
        folder.write("a.npy", &npy_bytes(descr, shape, bytemuck::cast_slice(&[1.0, 2.0])));
        assert_eq!(folder.succeed("reduce sum a.npy"), "3.0\n");
    }
}

#[test]
fn a_dash_or_a_link_to_a_descriptor_is_written_through() {
    let folder = Folder::new();
    folder.save("a.npy", "(2,)", &[1.0, 2.0]);
    // The caller holds the file by `held.npy` too, which a rename would leave empty.
    let setup = "ln -sf /proc/self/fd/1 one; ln -sf /proc/self/fd/3 three; : >out.npy; ln -f out.npy held.npy";
    for output in ["- >out.npy", "one >out.npy", "one >out.npy", "three 3>out.npy"] {
        let outcome = folder.run_after(setup, &format!("map neg - <a.npy -o {output}"));
        assert_eq!(outcome.status, 0, "{}", outcome.stderr);
        assert_eq!(folder.load("held.npy").1, [-1.0, -2.0], "{output}");
        assert!(folder.path("one").is_symlink() && folder.file_count() == 5);
    }
    let both = folder.run_after("cat a.npy a.npy >both.npy", "reduce dot - - <both.npy");
    assert_eq!(both.stdout, "5.0\n");
    folder.fail("reduce sum - </dev/null", 2, "standard input: it is empty");
}

#[test]
fn links_and_modes_survive_a_write() {
    let folder = Folder::new();
    folder.save("a.npy", "(2,)", &[1.0, 2.0]);
    let write = |setup, name| folder.run_after(setup, &format!("map neg a.npy -o {name}"));
    assert_eq!(write("mkdir in; ln -s ../new.npy in/link", "in/link").status, 0);
    assert!(folder.path("in/link").is_symlink() && folder.load("new.npy").1 == [-1.0, -2.0]);

    assert_eq!(write("chmod 666 new.npy; umask 077", "in/link").status, 0);
    assert_eq!(folder.path("new.npy").metadata().unwrap().mode() & 0o777, 0o666);

    for (setup, name) in [("chmod 444 a.npy", "a.npy"), ("ln -s loop loop", "loop")] {
        let outcome = write(setup, name);
        assert!(outcome.status == 2 && outcome.stderr.contains("cannot write"), "{name}");
    }
    assert!(folder.load("a.npy").1 == [1.0, 2.0] && folder.path("loop").is_symlink());
}

#[test]
fn a_signal_during_a_write_leaves_no_file() {
    let folder = Folder::new();
    folder.save("a.npy", "(2000,)", &[1.0; 2000]);
    let mut command =
        folder.command("ulimit -c 0; ulimit -f 8", "--device sim map neg a.npy -o out.npy");
    assert_eq!((command.status().unwrap().code(), folder.file_count()), (None, 1));
}

#[test]
fn a_write_that_fails_midway_leaves_the_old_file() {
    let folder = Folder::new();
    folder.save("a.npy", "(2000,)", &[1.0; 2000]);
    folder.save("out.npy", "()", &[7.0]);
    let full_disk = "trap '' XFSZ; ulimit -f 8";
    folder.fail_after(
        full_disk,
        "--device sim map neg a.npy -o out.npy",
        2,
        "cannot write out.npy",
    );
    assert_eq!((folder.load("out.npy"), folder.file_count()), ((vec![], vec![7.0]), 2));
}

/// What a stretch of a header is replaced by.
fn splices() -> impl Strategy<Value = Vec<u8>> {
    let words =
        "(|)|,|'|{|-|9|0|1e9|99999999999999999999|True|None|<f0|<f3|>i9|U|V8|M8[s]|\\|\u{e9}";
    let words: Vec<_> = words.split('|').map(Vec::from).collect();
    prop_oneof![proptest::sample::select(words), proptest::collection::vec(any::<u8>(), 0..3)]
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn no_change_to_a_header_panics(
        descr in proptest::sample::select(&["<f8", ">i2", "|b1", "<f2"][..]),
        edits in proptest::collection::vec((6..66usize, 0..4usize, splices()), 1..3),
        mends_length: bool,
    ) {
        let mut bytes = npy_bytes(descr, "(2, 3)", &[]);
        for (start, len, splice) in edits {
            bytes.splice(start..(start + len).min(bytes.len()), splice);
        }
        if mends_length {
            let len = bytes.len() as u16 - 10;
            bytes[8..10].copy_from_slice(&len.to_le_bytes());
        }
        let folder = Folder::new();
        folder.write("a.npy", &[&bytes[..], &[0; 480]].concat());
        let outcome = folder.run_after(MEMORY_CAP, "--device sim reduce sum a.npy");
        let is_refused = outcome.status == 2 && outcome.stderr.starts_with("error: a.npy: ");
        prop_assert!(outcome.status == 0 || is_refused, "{}", outcome.stderr);
    }
}

#[test]
fn a_long_file_passes_through_in_pieces() {
    let (folder, len) = (Folder::new(), 300_003);
    let values = Vec::from_iter((0..len).map(f64::from));
    folder.save("a.npy", &format!("({len}, 1, 1)"), &values);
    folder.succeed("map add a.npy a.npy -o twice.npy");
    assert!(folder.load("twice.npy").1.into_iter().eq(values.iter().map(|value| 2.0 * value)));
    folder.fail("inverse a.npy -o a.npy", 1, "member 0 is singular");
    let inverses = folder.load("a.npy").1;
    assert!(inverses[0].is_nan() && (1..len as usize).all(|at| inverses[at] == 1.0 / values[at]));
}

#[test]
fn bytes_are_reduced_in_less_memory_than_their_wider_type_would_take() {
    let (folder, len) = (Folder::new(), 1 << 25);
    folder.write("a.npy", &npy_bytes("|u1", &format!("({len},)"), &vec![3; len]));
    let outcome =
        folder.run_after(&format!("ulimit -v {}", 4 * len / 1024), "--device sim reduce sum a.npy");
    assert_eq!(outcome.stdout, format!("{}\n", 3 * len), "{}", outcome.stderr);
}

#[test]
fn two_results_cannot_meet_through_a_link() {
    let folder = Folder::new();
    folder.save("a.npy", "(1, 1)", &[2.0]);
    folder.fail_after("ln -s s.npy link", "svd a.npy --u link -o s.npy", 2, "two results");
    folder.fail_after("ln -s loop loop", "svd a.npy --u loop -o s.npy", 2, "symbolic links");
}
