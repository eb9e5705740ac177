//! What a kernel is, and how the host sees one.

use cust_core::DeviceCopy;

use crate::arch::{self, Target};

/// The parameter struct that a group of kernels takes. Addresses and scalars in it are untyped, so
/// that one struct serves every element type.
pub trait Params: DeviceCopy + 'static {
    /// What tells the kernels of the group apart: all that a planner needs to know of each.
    type Spec: Copy + 'static;
}

/// A parameter struct whose kernels are in the variant list.
pub trait Listed: Params {
    /// Every kernel that takes this struct.
    fn variants() -> &'static [Variant<Self>];
}

/// An algorithm with all its types and sizes chosen.
pub trait Kernel {
    /// What it is launched with.
    type Params: Params;
    /// How it differs from the others that take the same parameters.
    const SPEC: <Self::Params as Params>::Spec;
    /// The most threads that a block may have.
    const THREADS: u32;
    /// How many such blocks must fit on a multiprocessor. This caps the registers of a thread.
    const BLOCKS_PER_SM: u32;
    /// Blocks that run together and can reach each other's shared memory.
    const CLUSTER: u32 = 1;
    /// The cards that run it.
    const TARGET: Target = Target::Sm80;
    /// Whether it uses programmatic dependent launch, and so may start while the kernel before it ends.
    /// It must then call [`arch::grid_dependency_wait`] before it touches anything that one writes.
    const DEPENDENT_LAUNCH: bool = false;
    /// Whether it does the arithmetic of narrower floats in f64, which only pays where that is fast.
    const WIDENS_TO_F64: bool = false;

    /// One thread's share of block number `block`.
    ///
    /// # Safety
    /// The launch must keep the contract that the parameter struct states.
    unsafe fn run(params: &Self::Params, block: u64);
}

/// An entry of the variant list.
pub struct Variant<P: Params> {
    /// The name of its entry point and of its PTX module.
    pub name: &'static str,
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
    pub(crate) const fn of<K: Kernel<Params = P>>(name: &'static str) -> Self {
        Self {
            name,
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
