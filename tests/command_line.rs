//! The binary, as a user runs it. `against_numpy.py` goes through the file commands in breadth.

use crate::folder::{Folder, npy_bytes};

#[test]
fn verify_passes_and_reports_in_json() {
    for family in ["reduce", "elementwise", "kronmult", "orthogonal"] {
        let report: serde_json::Value =
            serde_json::from_str(&Folder::new().succeed(&format!("verify --only {family} --json")))
                .unwrap();
        let checks = report["checks"].as_array().unwrap();
        assert!(report["device"].is_string() && checks.len() >= 5);
        for check in checks {
            assert!(
                check["family"] == family && check["passed"] == true && check["case"].is_string()
            );
            assert!(check["error"].as_f64().unwrap() <= check["allowed"].as_f64().unwrap());
        }
    }
}

#[test]
fn verify_fails_with_status_1_when_a_result_is_wrong() {
    for family in ["reduce", "elementwise"] {
        let outcome = Folder::new().run(&format!("--only {family} --spoil-results"));
        assert_eq!(outcome.status, 1);
        assert!(
            outcome.stdout.contains("FAILED") && outcome.stdout.contains("\n0 of "),
            "{}",
            outcome.stdout
        );
    }
}

#[test]
fn the_simulator_says_that_it_is_no_gpu() {
    let folder = Folder::new();
    assert!(folder.succeed("--device sim --only reduce").contains("No GPU was used"));
    assert!(folder.succeed("--device sim info").contains("no GPU"));
    assert_eq!(
        folder.succeed("--device auto info").contains("simulator"),
        ferrokern::Device::count().is_err()
    );
}

#[test]
fn a_closed_pipe_is_no_failure() {
    let folder = Folder::new();
    folder.save("a.npy", "(2,)", &[1.0, 2.0]);
    for arguments in ["info", "reduce sum a.npy", "--only elementwise", "--only elementwise --json"]
    {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = folder.command("", arguments);
        let status = command.stdout(writer.try_clone().unwrap()).stderr(writer).status().unwrap();
        assert_eq!(status.code(), Some(0), "{arguments}");
    }
}

#[test]
fn a_gpu_that_cannot_be_opened_is_status_3() {
    Folder::new().fail("--device gpu:999 info", 3, "error: ");
    Folder::new().fail("--device cpu info", 2, "auto, gpu, gpu:N or sim");
}

#[test]
fn each_command_computes() {
    let folder = Folder::new();
    folder.save("a.npy", "(2, 2)", &[1.0, 2.0, 3.0, 4.0]);
    folder.save("x.npy", "(2, 4)", &[1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0]);
    folder.write("i.npy", &npy_bytes("|u1", "(2,)", &[2, 0]));
    assert_eq!(folder.succeed("reduce sum a.npy"), "10.0\n");
    assert_eq!(folder.succeed("reduce max a.npy --axis -1"), "2.0 4.0\n");
    for (arguments, shape, values) in [
        ("map add a.npy -1.5", &[2, 2][..], &[-0.5, 0.5, 1.5, 2.5][..]),
        (
            "gemm a.npy a.npy --transpose-b --alpha 2 --beta -1 --c a.npy",
            &[2, 2],
            &[9.0, 20.0, 19.0, 46.0],
        ),
        ("kronmult x.npy -f a.npy -f a.npy", &[2, 4], &[1.0, 3.0, 3.0, 9.0, 4.0, 8.0, 8.0, 16.0]),
        ("kronmult x.npy -f a.npy -f a.npy --sum", &[4], &[5.0, 11.0, 11.0, 25.0]),
        (
            "kronmult x.npy -f a.npy -f a.npy --output-index i.npy",
            &[3, 4],
            &[4.0, 8.0, 8.0, 16.0, 0.0, 0.0, 0.0, 0.0, 1.0, 3.0, 3.0, 9.0],
        ),
    ] {
        folder.succeed(&format!("{arguments} -o out.npy"));
        assert_eq!(folder.load("out.npy"), (shape.to_vec(), values.to_vec()), "{arguments}");
    }
}

#[test]
fn a_decomposition_writes_each_result_to_its_own_file() {
    let folder = Folder::new();
    folder.save("a.npy", "(2, 2)", &[3.0, 0.0, 0.0, -4.0]);
    for (arguments, values) in [
        ("qr a.npy --q v.npy", [1.0, 0.0, 0.0, 1.0]),
        ("eigh a.npy --vectors v.npy", [0.0, 1.0, 1.0, 0.0]),
        ("svd a.npy --vt v.npy", [0.0, -1.0, 1.0, 0.0]),
    ] {
        folder.succeed(&format!("{arguments} -o out.npy"));
        folder.fail(&format!("{arguments} -o ./v.npy"), 2, "named for two results");
        assert_eq!(folder.load("v.npy"), (vec![2, 2], values.to_vec()), "{arguments}");
    }
    folder.save("a.npy", "(2, 1, 1)", &[1.0, f64::NAN]);
    folder.fail("svd a.npy -o out.npy", 1, "member 1 is not finite");
}

#[test]
fn a_decomposition_that_cannot_write_one_result_replaces_none() {
    let folder = Folder::new();
    folder.save("a.npy", "(2, 2)", &[3.0, 0.0, 0.0, -4.0]);
    folder.save("old.npy", "(1,)", &[7.0]);
    for arguments in [
        "qr a.npy --q old.npy -o missing/r.npy",
        "eigh a.npy --vectors old.npy -o missing/w.npy",
        "svd a.npy --u old.npy --vt missing/vt.npy -o s.npy",
        "svd a.npy --vt old.npy -o missing/s.npy",
    ] {
        folder.fail(arguments, 2, "cannot write missing/");
        assert_eq!(folder.load("old.npy"), (vec![1], vec![7.0]), "{arguments}");
    }
    // A member that fails holds back no file.
    folder.save("a.npy", "(2, 1, 1)", &[2.0, f64::NAN]);
    folder.fail("eigh a.npy --vectors old.npy -o w.npy", 1, "member 1 is not finite");
    assert_eq!(folder.load("old.npy").0, [2, 1, 1]);
}

#[test]
fn a_member_that_fails_is_named_and_written_as_nan() {
    let folder = Folder::new();
    folder.save("a.npy", "(2, 2, 2)", &[1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 1.0]);
    folder.fail("inverse a.npy --method newton -o x.npy", 1, "member 0 did not converge");
    let (_, x) = folder.load("x.npy");
    assert!(x[..4].iter().all(|value| value.is_nan()) && x[4..] == [1.0, 0.0, 0.0, 1.0], "{x:?}");
    folder.fail("inverse a.npy --method newton --fall-back -o x.npy", 1, "member 0 is singular");
    folder.fail("inverse a.npy -o x.npy", 1, "member 0 is singular");
    let (_, x) = folder.load("x.npy");
    assert!(x[..4].iter().all(|value| value.is_nan()) && x[4..] == [1.0, 0.0, 0.0, 1.0], "{x:?}");

    folder.save("b.npy", "(2, 1, 2, 1)", &[1.0, 2.0, 3.0, 4.0]);
    folder.fail("solve a.npy b.npy -o x.npy", 1, "member 2 is singular");
    let (shape, x) = folder.load("x.npy");
    assert!(shape == [2, 2, 2, 1] && x[4].is_nan() && x[6..] == [3.0, 4.0], "{x:?}");
}

#[test]
fn a_member_that_is_nearly_singular_is_named_and_kept() {
    let folder = Folder::new();
    folder.save("a.npy", "(2, 2)", &[1.0, 0.0, 0.0, 1e-20]);
    folder.fail(
        "inverse a.npy -o x.npy",
        1,
        "working precision: its reciprocal condition is 1.0e-20",
    );
    assert_eq!(folder.load("x.npy").1, [1.0, 0.0, 0.0, 1e20]);
}

#[test]
fn bad_input_is_status_2_and_leaves_the_output_alone() {
    let folder = Folder::new();
    folder.save("a.npy", "(2, 3)", &[0.0; 6]);
    folder.save("out.npy", "()", &[7.0]);
    folder.write("bad.npy", &npy_bytes("<i8", "(1, 1)", &(1i64 << 53 | 1).to_le_bytes()));
    folder.fail("kronmult bad.npy -f bad.npy -o out.npy", 2, "inexact");
    folder.write("bad.npy", &npy_bytes("<i4", "(1, 1)", &[9, 0, 0, 0]));
    folder.fail("gemm bad.npy bad.npy --alpha 4294967297 -o out.npy", 2, "out of bounds for int32");
    folder.fail("map floor-div bad.npy 2 --bfloat16 -o out.npy", 2, "takes integers");
    folder.fail("map fill bad.npy 2.5 -o out.npy", 2, "out of bounds for int32");
    folder.fail("gemm a.npy a.npy -o out.npy", 2, "[2, 3] and [2, 3]");
    folder.fail("inverse a.npy --method newton -o out.npy", 2, "square");
    folder.fail("inverse a.npy --steps 3 -o out.npy", 2, "--method newton");
    folder.fail("solve a.npy a.npy -o out.npy", 2, "square");
    folder.fail("kronmult a.npy -f a.npy --identity 0=1 --diagonal 0 -o out.npy", 2, "twice");
    folder.fail("kronmult a.npy -f a.npy --output-index a.npy -o out.npy", 2, "integers");
    folder.fail("reduce sum a.npy --axis 2 -o out.npy", 2, "no axis 2");
    folder.fail("reduce sum missing.npy -o out.npy", 2, "missing.npy");
    folder.fail("reduce sum a.npy -o nowhere/out.npy", 2, "cannot write nowhere/out.npy");
    assert_eq!(folder.load("out.npy"), (vec![], vec![7.0]));
    assert_eq!(folder.file_count(), 3);
}

#[test]
fn a_member_with_element_growth_is_named_and_kept() {
    let (folder, n) = (Folder::new(), 64);
    let entry = |at: usize| {
        if at % n == n - 1 {
            1.0
        } else {
            f64::from((at % n).cmp(&(at / n)) as i8).min(0.0) + f64::from(at % n == at / n)
        }
    };
    folder.save("a.npy", "(64, 64)", &(0..n * n).map(entry).collect::<Vec<_>>());
    folder.fail("inverse a.npy -o x.npy", 1, "member 0 is spoilt by element growth");
    assert!(folder.load("x.npy").1.iter().all(|value| value.is_finite()));
}
