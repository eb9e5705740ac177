//! A user's own kernels.

mod fused;

use std::fmt;

use ferrokern_device::{Exported, Kernel};
use ferrokern_kernels::kernel::Variant;
pub use fused::{FusedMap, FusedReduce};

use crate::device::Grid;
use crate::error::require;
use crate::memo::Memo;
use crate::{Device, Result};

/// Your own kernels: the PTX that `ferrokern-build` made of a crate that uses [`ferrokern_device`].
///
/// One module serves every device. A GPU compiles it at its first use, and the simulator runs the kernels' source.
///
/// ```no_run
/// # ferrokern_device::fuse! { map Square(x: f32) -> f32 { x * x } }
/// # macro_rules! include_str { ($path:expr) => { "" } }
/// # let device = ferrokern::Device::simulator();
/// static KERNELS: ferrokern::Module =
///     ferrokern::Module::new(include_str!(concat!(env!("OUT_DIR"), "/kernels.ptx")));
///
/// let x = device.upload(&[1.0, 2.0], [2])?;
/// assert_eq!(KERNELS.map(Square {}).compute([x.view()])?.to_vec()?, [1.0, 4.0]);
/// # Ok::<(), ferrokern::Error>(())
/// ```
pub struct Module {
    ptx: &'static str,
    /// Whether it has the kernel of a name and a fingerprint.
    has: Memo<(&'static str, u32), bool>,
}

impl Module {
    /// The module with this text.
    pub const fn new(ptx: &'static str) -> Self {
        Self { ptx, has: Memo::new() }
    }

    /// Queues `blocks` blocks of the kernel `K` on the device's stream. Each has [`K::THREADS`](Kernel::THREADS)
    /// threads, and `shared_bytes` of shared memory. There is no limit on the number of blocks.
    ///
    /// # Safety
    /// The launch must keep the kernel's own contract. The memory that `params` names must be live now, and be
    /// that of arrays of this `device`, or else stay live until the kernel ends. In a [`Graph`](crate::Graph), the
    /// arrays' addresses must have been taken during the capture.
    pub unsafe fn launch<K: Kernel + Exported<Kernel = K>>(
        &self,
        device: &Device,
        blocks: u64,
        shared_bytes: u32,
        params: &K::Params,
    ) -> Result<()> {
        const { assert!(0 < K::THREADS && K::THREADS <= 1024, "a block has 1 to 1024 threads") };
        let (variant, most) = (self.variant::<K>()?, device.card().shared_bytes);
        require!(
            shared_bytes <= most,
            K::NAME,
            "it asks for {shared_bytes} bytes of shared memory, and a block can have {most}"
        );
        // SAFETY: the caller's contract.
        unsafe { device.launch(&variant, Grid::full(&variant, blocks, shared_bytes), params) }
    }

    fn variant<E: Exported>(&self) -> Result<Variant<<E::Kernel as Kernel>::Params>> {
        let has = self.has.get((E::NAME, E::FINGERPRINT), |(name, fingerprint)| {
            self.ptx.contains(&format!("// {name} has fingerprint {fingerprint}\n"))
        });
        require!(has, E::NAME, "the module was not built from this kernel as it is now");
        Ok(Variant { module: Some(self.ptx), ..Variant::of::<E::Kernel>(E::NAME) })
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Module of {} bytes", self.ptx.len())
    }
}
