//! How the kernels that hold a member in shared memory are chosen and launched.

use ferrokern_kernels::arch::WARP_SIZE;
use ferrokern_kernels::kernel::{Listed, Variant};
use ferrokern_kernels::linalg::lu::{TiledLayout, TiledSpec};

use crate::device::{Card, Grid};
use crate::{Device, Field, Result};

/// A variant, with the blocks for a batch.
pub struct TiledKernel<P: Listed> {
    variant: &'static Variant<P>,
    pub layout: TiledLayout,
    grid: Grid,
}

impl<P: Listed<Spec = TiledSpec>> TiledKernel<P> {
    /// The smallest that holds `members` of order `n`, with some right-hand `columns`, unless a rival is faster.
    ///
    /// A kernel that holds them in registers takes fewer instructions for a member, but in a longer chain. So if there is such a
    /// rival, this one only takes a batch that the card holds at once, and only from the `least_order` on.
    pub fn choose<T: Field>(
        card: &Card,
        [n, columns, members]: [u64; 3],
        has_rival: bool,
        least_order: u64,
    ) -> Option<Self> {
        let variant = card.least_candidate::<P, _>(|spec| {
            (spec.dtype == T::DTYPE && n <= spec.size.into()).then_some(spec.size)
        })?;
        let (layout, shared_bytes) = TiledLayout::new(&variant.spec, n as u32, columns as u32);
        let most = variant.threads / WARP_SIZE;
        let resident_warps = most * variant.blocks_per_sm;
        let fitting = card.blocks_fitting(shared_bytes).min(resident_warps);
        let wanted = members.div_ceil(card.multiprocessors.into());
        // One warp of a block eliminates the panels, so more blocks beat larger ones. More warps take the registers that are left.
        let warps = resident_warps.checked_div(wanted.min(fitting.into()) as u32)?.min(most);
        let grid = Grid { blocks: members, threads: warps * WARP_SIZE, shared_bytes };
        let wins = !has_rival || (n >= least_order && wanted <= fitting.into());
        (wins || card.forces::<P>()).then_some(Self { variant, layout, grid })
    }

    /// Queues it.
    ///
    /// # Safety
    /// As for [`Device::launch`], with the batch that it was chosen for.
    pub unsafe fn launch(&self, device: &Device, params: &P) -> Result<()> {
        // SAFETY: the caller's contract.
        unsafe { device.launch(self.variant, self.grid, params) }
    }
}
