//! The kinds of group, and where their workspaces lie.

use cust_derive::DeviceCopyCore as DeviceCopy;

use super::group::Group;
use super::triangularize::Triangular;
use super::workspace::{Address, Workspace};
use crate::arch::{Global, Shared, WARP_SIZE};
use crate::scalar::Field;

/// How far a group reaches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// A power of two of a warp's lanes, with a workspace in shared memory. The groups of a warp move in step.
    Warp,
    /// A block, with one in shared memory.
    Block,
    /// A block or a cluster, with one in global memory.
    Memory,
    /// Any number of blocks, with one in global memory. Their only barrier is the end of a launch, so each [`Phase`] takes one.
    Card,
}

/// The work between two barriers, in a job that reduces its members to a band.
#[derive(Clone, Copy, Debug, PartialEq, Eq, DeviceCopy)]
#[repr(C)]
pub enum Phase {
    /// The copy to the workspace.
    Fetch,
    /// The upper half of a symmetric matrix.
    Mirror,
    /// The greatest magnitudes.
    Measure,
    /// The scaling by them.
    Scale,
    /// Each step of the reduction has two halves, which are numbered through.
    Half(u32),
    /// The results.
    Deliver,
}

impl Phase {
    /// Those of a reduction with this many `steps`, in order.
    pub fn all(steps: u32) -> impl Iterator<Item = Self> {
        let opening = [Self::Fetch, Self::Mirror, Self::Measure, Self::Scale];
        opening.into_iter().chain((0..2 * steps).map(Self::Half)).chain([Self::Deliver])
    }
}

/// A kind of group, and where its workspace lies.
pub trait Home: Copy {
    /// A place in the workspace.
    type Address: Address;
    /// How far it reaches.
    const SCOPE: Scope;
    /// Threads that share a column.
    const LANES: u32;
    /// The most threads in a block.
    const THREADS: u32 = 512;
    /// How many of those a multiprocessor must hold.
    const BLOCKS_PER_SM: u32 = 512 / Self::THREADS;
    /// If the member is held in registers: the most rows that it may have, and the columns of each thread.
    const HELD: Option<[u32; 2]> = None;
    /// Blocks in a group.
    const CLUSTER: u32 = 1;

    /// Where the workspaces of a block start, or those of all.
    fn start(workspace: &Workspace) -> Self::Address;

    /// Fills a triangular `form`.
    ///
    /// # Safety
    /// The whole group must reach this same call, with the matrix settled.
    unsafe fn triangularize<T: Field>(group: Group<'_, Self>, form: Triangular<T, Self>) {
        form.in_place(group);
    }
}

/// See [`Scope::Warp`].
#[derive(Clone, Copy)]
pub struct WithinWarp;

impl Home for WithinWarp {
    type Address = Shared<u8>;
    const SCOPE: Scope = Scope::Warp;
    const LANES: u32 = 1;
    const THREADS: u32 = 128;

    fn start(_: &Workspace) -> Shared<u8> {
        Shared::START
    }
}

/// See [`Scope::Block`].
#[derive(Clone, Copy)]
pub struct OnChip;

impl Home for OnChip {
    type Address = Shared<u8>;
    const SCOPE: Scope = Scope::Block;
    // With more, shuffles and the wait for a single thread cost more than the warps hide.
    const LANES: u32 = 2;

    fn start(_: &Workspace) -> Shared<u8> {
        Shared::START
    }
}

/// See [`Scope::Memory`]. Its warps wait for L2, so it gains from as many `THREADS` as the job's registers allow.
#[derive(Clone, Copy)]
pub struct InMemory<const CLUSTER: u32, const THREADS: u32 = 512>;

impl<const CLUSTER: u32, const THREADS: u32> Home for InMemory<CLUSTER, THREADS> {
    type Address = Global<u8>;
    const SCOPE: Scope = Scope::Memory;
    const LANES: u32 = WARP_SIZE;
    const THREADS: u32 = THREADS;
    const BLOCKS_PER_SM: u32 = 1;
    const CLUSTER: u32 = CLUSTER;

    fn start(workspace: &Workspace) -> Global<u8> {
        Global::new(workspace.address)
    }
}

/// See [`Scope::Card`].
#[derive(Clone, Copy)]
pub struct Spread;

impl Home for Spread {
    type Address = Global<u8>;
    const SCOPE: Scope = Scope::Card;
    const LANES: u32 = WARP_SIZE;

    fn start(workspace: &Workspace) -> Global<u8> {
        Global::new(workspace.address)
    }
}
