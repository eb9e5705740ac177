//! What TMA is told of an array.

use std::ffi::c_void;

use ferrokern_kernels::arch::TensorMap;

use super::driver::cuTensorMapEncodeTiled;
use crate::Result;

/// A stack of matrices, and the box that one copy moves. Addresses and strides are multiples of 16.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TensorLayout {
    pub address: u64,
    pub element_bytes: u32,
    /// Elements in a line, lines in a matrix, and matrices.
    pub extents: [u64; 3],
    /// Bytes from one line to the next, and from one matrix to the next.
    pub strides: [u64; 2],
    /// Elements in a line of the box, and its lines.
    pub box_extents: [u32; 2],
    pub is_swizzled: bool,
}

const NO_INTERLEAVE: u32 = 0;
const SWIZZLE_128_BYTES: u32 = 3;
const PROMOTE_128_BYTES: u32 = 2;
const PROMOTE_256_BYTES: u32 = 3;
const FILL_WITH_ZEROS: u32 = 0;

impl TensorLayout {
    /// The driver's form. Needs the context.
    pub(super) fn encode(&self) -> Result<TensorMap> {
        // Copies only move bits, so the unsigned integer of the same size stands for any type.
        let dtype = if self.element_bytes == 8 { 4 } else { self.element_bytes.ilog2() };
        let (mut map, [along, lines]) = (TensorMap::default(), self.box_extents);
        // A miss then also brings the next stage's line. Lines that straddle would bring too much.
        let is_aligned = (self.address | self.strides[0]).is_multiple_of(128);
        let promotion = if is_aligned { PROMOTE_256_BYTES } else { PROMOTE_128_BYTES };
        // SAFETY: each array has as many entries as three axes need. The address is not read.
        let status = unsafe {
            cuTensorMapEncodeTiled(
                &mut map,
                dtype,
                3,
                self.address as *mut c_void,
                self.extents.as_ptr(),
                self.strides.as_ptr(),
                [along, lines, 1].as_ptr(),
                [1; 3].as_ptr(),
                NO_INTERLEAVE,
                if self.is_swizzled { SWIZZLE_128_BYTES } else { 0 },
                promotion,
                FILL_WITH_ZEROS,
            )
        };
        status.doing(format_args!("describe {self:?} to TMA")).map(|()| map)
    }
}
