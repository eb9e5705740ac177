//! Why a command failed, and the exit status that says so.

use std::fmt::Display;
use std::process::ExitCode;

use ferrokern::ErrorKind;

pub type Result<T> = std::result::Result<T, Failure>;

/// The status when the device fails, or it or the host runs out of memory.
pub const MACHINE_FAILED: u8 = 3;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("{0}")]
    Numerical(String),
    #[error("{0}")]
    Input(String),
    #[error(transparent)]
    Library(#[from] ferrokern::Error),
    /// Any failure to open a device, a wrong index included.
    #[error(transparent)]
    Open(ferrokern::Error),
}

impl Failure {
    pub fn input(message: impl Display) -> Self {
        Self::Input(message.to_string())
    }

    pub fn exit_code(&self) -> ExitCode {
        ExitCode::from(match self {
            Self::Numerical(_) => 1,
            Self::Library(error) if error.kind() == ErrorKind::Singular => 1,
            Self::Input(_) => 2,
            Self::Library(error)
                if matches!(error.kind(), ErrorKind::InvalidArgument | ErrorKind::Unsupported) =>
            {
                2
            }
            Self::Library(_) | Self::Open(_) => MACHINE_FAILED,
        })
    }
}
