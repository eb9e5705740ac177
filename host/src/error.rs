//! Errors.

use std::fmt::Display;

/// The result of a call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. Its message names the operation and the cause.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
    driver_code: Option<u32>,
}

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Shapes, indices, options or devices that do not fit the operation. Nothing was changed.
    InvalidArgument,
    /// The operation has no kernel for this element type.
    Unsupported,
    /// A matrix is singular, singular to working precision or not finite, or its iteration did not converge, and the
    /// call has no report to say so in.
    Singular,
    /// The NVIDIA driver is not installed.
    NoDriver,
    /// The driver sees no card at all.
    NoDevice,
    /// The card or its driver is too old, or has no memory pools.
    UnsupportedDevice,
    /// The device, or the host, has too little free memory.
    OutOfMemory,
    /// The device failed.
    Device,
}

impl Error {
    /// What kind of failure it is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The driver's own `CUresult`, if the driver reported the failure.
    pub fn driver_code(&self) -> Option<u32> {
        self.driver_code
    }

    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), driver_code: None }
    }

    pub(crate) fn invalid(operation: &str, cause: impl Display) -> Self {
        Self::new(ErrorKind::InvalidArgument, format!("{operation}: {cause}"))
    }

    pub(crate) fn unsupported(operation: &str, types: impl Display) -> Self {
        Self::new(ErrorKind::Unsupported, format!("{operation}: there is no kernel for {types}"))
    }

    pub(crate) fn followed_by(self, more: impl Display) -> Self {
        Self { message: format!("{}. {more}", self.message), ..self }
    }

    pub(crate) fn with_driver_code(self, code: u32) -> Self {
        Self { driver_code: Some(code), ..self }
    }
}

/// Returns an [`ErrorKind::InvalidArgument`] of the operation unless the condition holds.
macro_rules! require {
    ($condition:expr, $operation:expr, $($cause:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Error::invalid($operation, format_args!($($cause)+)));
        }
    };
}

pub(crate) use require;

/// `vec![value; len]`, but an error instead of an abort if the host has no room.
pub(crate) fn host_vec<T: Clone>(operation: &str, value: T, len: usize) -> Result<Vec<T>> {
    let mut values = Vec::new();
    let no_room = |_| {
        Error::new(
            ErrorKind::OutOfMemory,
            format!(
                "{operation}: the host has no room for {len} values of {} bytes",
                size_of::<T>()
            ),
        )
    };
    values.try_reserve_exact(len).map_err(no_room)?;
    values.resize(len, value);
    Ok(values)
}
