//! How the kernels that have a thread for each row of a panel are chosen and launched.

use ferrokern_kernels::arch::WARP_SIZE;
use ferrokern_kernels::kernel::{Listed, Variant};
use ferrokern_kernels::linalg::lu::PanelSpec;

use crate::device::{Card, Grid};
use crate::{Device, Field, Result};

/// A variant, with blocks of the size that a number of rows takes.
pub struct PanelKernel<P: Listed> {
    variant: &'static Variant<P>,
    threads: u32,
    shared_bytes: u32,
}

impl<P: Listed<Spec = PanelSpec>> PanelKernel<P> {
    /// The smallest candidate of the `card` that holds this many `rows`.
    pub fn holding<T: Field>(card: &Card, rows: usize) -> Option<Self> {
        let rows = u32::try_from(rows).ok()?;
        let fitted = |variant: &'static Variant<P>| {
            let threads = rows.div_ceil(variant.cluster * WARP_SIZE) * WARP_SIZE;
            let PanelSpec { dtype, shared_bytes, row_bytes, .. } = variant.spec;
            let shared_bytes = shared_bytes + threads.min(variant.threads) * row_bytes;
            let fits = dtype == T::DTYPE
                && threads <= variant.threads
                && shared_bytes <= card.shared_bytes;
            fits.then_some(Self { variant, threads, shared_bytes })
        };
        let key = |&Self { variant, .. }: &Self| {
            (variant.cluster * variant.threads, -(variant.target as i32))
        };
        card.candidates().filter_map(fitted).min_by_key(key)
    }

    /// The same, but of all variants if a forced one is of no use.
    pub fn choose<T: Field>(card: &Card, rows: usize) -> Option<Self> {
        card.search(|card| Self::holding::<T>(card, rows))
    }

    /// Columns in its panels.
    pub fn width(&self) -> usize {
        self.variant.spec.width as usize
    }

    /// Queues it for this many `members`.
    ///
    /// # Safety
    /// As for [`Device::launch`], with as many rows as it was chosen for.
    pub unsafe fn launch(&self, device: &Device, members: u64, params: &P) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe { self.launch_beside(device, members, 0, params) }
    }

    /// The same, with at least so many `other_blocks` after those of the panels.
    ///
    /// # Safety
    /// As for [`Self::launch`].
    pub unsafe fn launch_beside(
        &self,
        device: &Device,
        members: u64,
        other_blocks: u64,
        params: &P,
    ) -> Result<()> {
        let Self { variant, threads, shared_bytes } = *self;
        let cluster = u64::from(variant.cluster);
        let blocks = members * cluster + other_blocks.next_multiple_of(cluster);
        let grid = Grid { blocks, threads, shared_bytes };
        // SAFETY: the caller's contract.
        unsafe { device.launch(variant, grid, params) }
    }
}
