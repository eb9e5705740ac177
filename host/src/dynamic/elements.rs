//! Dense elements on the host.

use std::borrow::Cow;

use super::{NumpyType, Value};
use crate::Result;
use crate::elementwise::require_whole;
use crate::error::host_vec;

/// Little-endian elements of one type.
#[derive(Clone, Debug)]
pub struct Elements<'a> {
    /// Their type.
    pub of: NumpyType,
    /// One after another.
    pub bytes: Cow<'a, [u8]>,
}

impl Elements<'_> {
    /// Each of them.
    pub fn values(&self) -> impl ExactSizeIterator<Item = Value> {
        self.bytes.chunks_exact(self.of.bytes).map(|bytes| {
            let bits = bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u128::from(byte));
            Value::from_bits(self.of, bits)
        })
    }

    /// The same in another type, as [`Value::to_bits`] converts them.
    pub fn cast(&self, to: NumpyType) -> Result<Elements<'_>> {
        if to == self.of {
            return Ok(Elements { of: to, bytes: Cow::Borrowed(&self.bytes) });
        }
        require_whole([self.of.is_complex(), to.is_complex()], to)?;
        let mut bytes = host_vec("cast", 0, self.values().len().saturating_mul(to.bytes))?;
        for (element, value) in bytes.chunks_exact_mut(to.bytes).zip(self.values()) {
            element.iter_mut().zip(value.to_bits(to).to_le_bytes()).for_each(|(to, of)| *to = of);
        }
        Ok(Elements { of: to, bytes: bytes.into() })
    }
}
