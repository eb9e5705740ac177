//! What a kernel is, and how the host sees one.

use cust_core::DeviceCopy;

use crate::arch::{self, Target};

/// The parameter struct of a kernel. Anything that is `bytemuck::Pod` is one.
///
/// Ferrokern's own have untyped addresses and scalars, so that one serves a group of kernels.
pub trait Params: Copy + 'static {
    /// What tells the kernels of the group apart: all that a planner needs to know of each.
    #[doc(hidden)]
    type Spec: Copy + 'static;
    /// The spec of a kernel that no planner chooses.
    #[doc(hidden)]
    const UNPLANNED: Option<Self::Spec> = None;
}

impl<P: bytemuck::Pod> Params for P {
    type Spec = ();
    const UNPLANNED: Option<()> = Some(());
}

/// A parameter struct whose kernels are in the variant list.
pub trait Listed: Params + DeviceCopy {
    /// Every kernel that takes this struct.
    fn variants() -> &'static [Variant<Self>];
}

/// An algorithm with all its types and sizes chosen.
pub trait Kernel {
    /// What it is launched with.
    type Params: Params;
    /// How it differs from the others that take the same parameters.
    #[doc(hidden)]
    const SPEC: <Self::Params as Params>::Spec =
        <Self::Params as Params>::UNPLANNED.expect("a listed kernel states its `SPEC`");
    /// Threads in a block, at most 1024. A planner may launch its own kernels with fewer.
    const THREADS: u32;
    /// How many such blocks must fit on a multiprocessor. This caps the registers of a thread.
    const BLOCKS_PER_SM: u32 = 1;
    /// Blocks that run together and can reach each other's shared memory.
    #[doc(hidden)]
    const CLUSTER: u32 = 1;
    /// The cards that run it.
    #[doc(hidden)]
    const TARGET: Target = Target::Sm80;
    /// Whether it uses programmatic dependent launch, and so may start while the kernel before it ends.
    /// It must then call [`arch::grid_dependency_wait`] before it touches anything that one writes.
    #[doc(hidden)]
    const DEPENDENT_LAUNCH: bool = false;
    /// Whether it does the arithmetic of narrower floats in f64, which only pays where that is fast.
    #[doc(hidden)]
    const WIDENS_TO_F64: bool = false;

    /// One thread's share of block number `block`.
    ///
    /// # Safety
    /// The launch must keep the contract that the parameter struct states.
    unsafe fn run(params: &Self::Params, block: u64);
}

/// A type that stands for an entry point of a user's crate. `export!` and `fuse!` implement it.
///
/// # Safety
/// The entry point of that name must run that kernel.
pub unsafe trait Exported {
    /// What runs.
    type Kernel: Kernel;
    /// The name of the entry point.
    const NAME: &'static str;
    /// A hash of its declaration, by which the host notices PTX that was built from another.
    #[doc(hidden)]
    const FINGERPRINT: u32;
}

/// See [`Exported::FINGERPRINT`]. The hash is FNV-1a.
pub const fn fingerprint<K: Kernel>(declaration: &str) -> u32 {
    const fn mix(mut hash: u32, mut bytes: &[u8]) -> u32 {
        while let [byte, rest @ ..] = bytes {
            (hash, bytes) = ((hash ^ *byte as u32).wrapping_mul(0x0100_0193), rest);
        }
        hash
    }
    let hash = mix(mix(0x811c_9dc5, env!("CARGO_PKG_VERSION").as_bytes()), declaration.as_bytes());
    mix(mix(hash, &size_of::<K::Params>().to_le_bytes()), &K::THREADS.to_le_bytes())
}

/// An entry of the variant list.
pub struct Variant<P: Params> {
    /// The name of its entry point and of its PTX module.
    pub name: &'static str,
    /// The PTX, if it is a user's and not in the packs.
    pub module: Option<&'static str>,
    /// See [`Kernel::SPEC`].
    pub spec: P::Spec,
    /// See [`Kernel::THREADS`].
    pub threads: u32,
    /// See [`Kernel::BLOCKS_PER_SM`].
    pub blocks_per_sm: u32,
    /// See [`Kernel::CLUSTER`].
    pub cluster: u32,
    /// See [`Kernel::TARGET`].
    pub target: Target,
    /// See [`Kernel::DEPENDENT_LAUNCH`].
    pub dependent_launch: bool,
    /// See [`Kernel::WIDENS_TO_F64`].
    pub widens_to_f64: bool,
    /// The entry point, compiled for the simulator.
    #[cfg(feature = "simulator")]
    pub entry: unsafe fn(&P, u64),
}

impl<P: Params> Variant<P> {
    /// The kernel `K`, under this name.
    pub const fn of<K: Kernel<Params = P>>(name: &'static str) -> Self {
        Self {
            name,
            module: None,
            spec: K::SPEC,
            threads: K::THREADS,
            blocks_per_sm: K::BLOCKS_PER_SM,
            cluster: K::CLUSTER,
            target: K::TARGET,
            dependent_launch: K::DEPENDENT_LAUNCH,
            widens_to_f64: K::WIDENS_TO_F64,
            #[cfg(feature = "simulator")]
            entry: enter::<K>,
        }
    }
}

/// The body of every entry point. A grid too large for one launch is split, hence `first_block`.
///
/// # Safety
/// As for [`Kernel::run`].
pub unsafe fn enter<K: Kernel>(params: &K::Params, first_block: u64) {
    arch::declare_launch_bounds::<K>();
    K::run(params, first_block + u64::from(arch::block_index()));
}

/// The body of a user's entry point.
///
/// # Safety
/// As for [`Kernel::run`].
pub unsafe fn enter_exported<E: Exported>(
    params: &<E::Kernel as Kernel>::Params,
    first_block: u64,
) {
    arch::declare_fingerprint::<E>();
    enter::<E::Kernel>(params, first_block);
}

/// Defines an entry point on the GPU. The section tells `ferrokern-build` that it is a [`Kernel`]'s, and the
/// crate that calls this needs no feature for its ABI.
#[macro_export]
#[cfg_attr(target_os = "cuda", allow_internal_unstable(abi_ptx))]
macro_rules! entry_point {
    ($name:expr, $kernel:ty, $body:expr) => {
        #[cfg(target_os = "cuda")]
        const _: () = {
            /// # Safety
            /// As for `Kernel::run`.
            #[unsafe(export_name = $name)]
            #[unsafe(link_section = "ferrokern")]
            unsafe extern "ptx-kernel" fn entry(
                params: &<$kernel as $crate::kernel::Kernel>::Params,
                first_block: u64,
            ) {
                // SAFETY: the launch's contract.
                unsafe { $body(params, first_block) };
            }
        };
    };
}
