//! What can go wrong in a kernel.

/// Why a launch ended early: nearly always a bug in the kernel, with the thread that met it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("block {block}, thread {thread}: {kind}")]
pub struct Fault {
    /// The block that was running.
    pub block: u32,
    /// The thread within that block.
    pub thread: u32,
    /// What it did.
    pub kind: FaultKind,
}

/// The kinds of [`Fault`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it")]
pub enum FaultKind {
    #[error("{len} bytes at {address:#x} lie outside every buffer")]
    OutsideBuffer { address: u64, len: usize },
    #[error("{len} bytes at offset {offset} lie outside the {size} bytes of shared memory")]
    OutsideShared { offset: u32, len: usize, size: usize },
    #[error("the address {address:#x} is not aligned to {alignment} bytes")]
    Misaligned { address: u64, alignment: usize },
    #[error("race on shared memory at offset {offset}: no barrier since another thread's {other}")]
    Race { offset: u32, other: &'static str },
    #[error("shared memory at offset {offset} is the target of a copy that was not waited for")]
    CopyInFlight { offset: u32 },
    #[error("not every thread reaches the barrier or warp instruction at {place}")]
    Divergence { place: String },
    #[error("the instruction needs sm_{needed}, and the card is sm_{found}")]
    Architecture { needed: u32, found: u32 },
    #[error("a block of {threads} threads is not a whole number of warps from 1 to 32")]
    BlockSize { threads: u32 },
    #[error("clusters of {cluster} do not make a launch of {blocks} blocks")]
    ClusterSize { cluster: u32, blocks: u32 },
    #[error("no thread can ever end the wait at {place}")]
    Deadlock { place: String },
    #[error("the wait for the counter at {address:#x} needs a block that has not started")]
    WaitsForLaterBlock { address: u64 },
    #[error("the mbarrier at offset {offset} {misuse}")]
    Barrier { offset: u32, misuse: &'static str },
    #[error("shared memory at offset {offset} is overwritten while a `wgmma` reads it")]
    ProductInFlight { offset: u32 },
    #[error("TMA overwrites shared memory at offset {offset} with no fence since a read")]
    Unfenced { offset: u32 },
    #[error(
        "a `wgmma` or TMA reads shared memory at offset {offset} with no fence since a `cp.async`"
    )]
    UnfencedCopy { offset: u32 },
    #[error("TMA copies from shared memory to offset {offset} of the same block")]
    CopyToOwnBlock { offset: u32 },
    #[error("the kernel panicked")]
    Panic,
    #[error("the host has no room for the stacks of a block's threads")]
    OutOfMemory,
    #[error("the launch was interrupted")]
    Interrupted,
}
