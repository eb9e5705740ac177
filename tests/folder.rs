//! Runs the binary on files in a temporary folder.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

pub struct Outcome {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

/// A folder to run the binary in.
pub struct Folder(TempDir);

/// Beside this executable if both were gathered by `cargo xtask dist`, else where cargo built it.
fn binary() -> PathBuf {
    let beside = std::env::current_exe().unwrap().with_file_name("ferrokern");
    if beside.is_file() { beside } else { env!("CARGO_BIN_EXE_ferrokern").into() }
}

pub fn npy_bytes(descr: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': {shape}, }}\n");
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data]
        .concat()
}

impl Folder {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: &[u8]) {
        fs::write(self.path(name), bytes).unwrap();
    }

    pub fn file_count(&self) -> usize {
        fs::read_dir(self.0.path()).unwrap().count()
    }

    pub fn save(&self, name: &str, shape: &str, values: &[f64]) {
        self.write(name, &npy_bytes("<f8", shape, bytemuck::cast_slice(values)));
    }

    pub fn load(&self, name: &str) -> (Vec<u64>, Vec<f64>) {
        let file = npyz::NpyFile::new(fs::File::open(self.path(name)).unwrap()).unwrap();
        (file.shape().to_vec(), file.into_vec().unwrap())
    }

    /// The binary, after a shell has run `setup`.
    pub fn command(&self, setup: &str, arguments: &str) -> Command {
        let device = std::env::var("FERROKERN_DEVICE").ok().filter(|name| name.starts_with("gpu"));
        let mut command = Command::new("sh");
        command.args(["-c", &format!("{setup}\nexec \"$0\" {arguments}")]).arg(binary());
        command
            .current_dir(self.0.path())
            .env("FERROKERN_DEVICE", device.as_deref().unwrap_or("sim"));
        command
    }

    pub fn run(&self, arguments: &str) -> Outcome {
        self.run_after("", arguments)
    }

    pub fn run_after(&self, setup: &str, arguments: &str) -> Outcome {
        let output = self.command(setup, arguments).output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
        Outcome { status: output.status.code().expect("a signal ended it"), stdout, stderr }
    }

    #[track_caller]
    pub fn succeed(&self, arguments: &str) -> String {
        let outcome = self.run(arguments);
        assert_eq!(outcome.status, 0, "{arguments}: {}", outcome.stderr);
        outcome.stdout
    }

    #[track_caller]
    pub fn fail(&self, arguments: &str, status: i32, cause: &str) {
        self.fail_after("", arguments, status, cause);
    }

    #[track_caller]
    pub fn fail_after(&self, setup: &str, arguments: &str, status: i32, cause: &str) {
        let outcome = self.run_after(setup, arguments);
        assert_eq!(outcome.status, status, "{arguments}: {}", outcome.stderr);
        assert!(outcome.stderr.contains(cause), "{arguments}: {}", outcome.stderr);
    }
}
