//! Tensor maps: what TMA copies, and where it puts that in shared memory.

use std::ops::Range;

/// A stack of matrices in global memory, and the box that one copy moves.
#[derive(Clone, Copy, Debug)]
pub struct TensorLayout {
    /// The first element.
    pub address: u64,
    /// Bytes in an element.
    pub element_bytes: u32,
    /// Elements in a line, lines in a matrix, and matrices.
    pub extents: [u64; 3],
    /// Bytes from one line to the next, and from one matrix to the next.
    pub strides: [u64; 2],
    /// Elements in a line of the box, and its lines.
    pub box_extents: [u32; 2],
    /// Whether the box has the 128-byte swizzle in shared memory.
    pub is_swizzled: bool,
}

impl TensorLayout {
    /// Whether the driver would encode it.
    pub fn is_valid(&self) -> bool {
        let line = self.line_bytes();
        [self.address, line.into()].iter().chain(&self.strides).all(|bytes| bytes % 16 == 0)
            && self.strides.iter().all(|&stride| stride < 1 << 40)
            && self.extents.iter().all(|extent| (1..=1 << 32).contains(extent))
            && self.box_extents.iter().all(|extent| (1..=256).contains(extent))
            && (!self.is_swizzled || line == 128)
    }

    /// It as the 128 bytes of a tensor map.
    pub fn to_words(self) -> [u64; 16] {
        let ([x, y, z], [line, matrix], [along, lines]) =
            (self.extents, self.strides, self.box_extents.map(u64::from));
        let (size, swizzle) = (self.element_bytes.into(), self.is_swizzled.into());
        [self.address, size, x, y, z, line, matrix, along, lines, swizzle, 0, 0, 0, 0, 0, 0]
    }

    /// The inverse of [`Self::to_words`].
    pub fn from_words(words: [u64; 16]) -> Self {
        let [address, size, x, y, z, line, matrix, along, lines, swizzle, ..] = words;
        Self {
            address,
            element_bytes: size as u32,
            extents: [x, y, z],
            strides: [line, matrix],
            box_extents: [along as u32, lines as u32],
            is_swizzled: swizzle != 0,
        }
    }

    pub(crate) fn line_bytes(&self) -> u32 {
        self.box_extents[0] * self.element_bytes
    }

    pub(crate) fn box_bytes(&self) -> usize {
        (self.line_bytes() * self.box_extents[1]) as usize
    }

    /// For each piece of the box at `corner` that lies in the tensor, its address and its bytes in
    /// the box.
    pub(crate) fn pieces(&self, corner: [u32; 3]) -> impl Iterator<Item = (u64, Range<usize>)> {
        let ([x, y, z], size) = (corner.map(u64::from), u64::from(self.element_bytes));
        (0..self.box_bytes() as u32).step_by(16).filter_map(move |offset| {
            let along = x * size + u64::from(offset % self.line_bytes());
            let line = y + u64::from(offset / self.line_bytes());
            let len = (self.extents[0] * size).saturating_sub(along).min(16) as usize;
            let start = if self.is_swizzled { swizzle(offset) } else { offset } as usize;
            let address = self.address + along + line * self.strides[0] + z * self.strides[1];
            (len > 0 && line < self.extents[1] && z < self.extents[2])
                .then_some((address, start..start + len))
        })
    }
}

/// Where the 128-byte swizzle puts a byte of shared memory.
#[inline]
pub fn swizzle(offset: u32) -> u32 {
    offset ^ (offset >> 3 & 0x70)
}
