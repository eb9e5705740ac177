//! A launch without the type of its parameters, which can be kept for later.

use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::sync::Arc;

use ferrokern_kernels::kernel::{Params, Variant};

/// The shape of a launch.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Grid {
    pub blocks: u64,
    pub threads: u32,
    pub shared_bytes: u32,
}

impl Grid {
    /// Blocks with as many threads as `variant` allows.
    pub fn full<P: Params>(variant: &Variant<P>, blocks: u64, shared_bytes: u32) -> Self {
        Self { blocks, threads: variant.threads, shared_bytes }
    }
}

/// A kernel's name, and its module if that is a user's.
pub type KernelId = (&'static str, Option<&'static str>);

#[derive(Clone, Copy)]
pub struct Launch<'a> {
    pub kernel: KernelId,
    pub grid: Grid,
    /// The index of its first block in a grid that is too large for one launch.
    pub first_block: u64,
    pub dependent_launch: bool,
    #[cfg(feature = "simulator")]
    pub on_simulator: OnSimulator,
    params: *const [MaybeUninit<u8>],
    borrow: PhantomData<&'a ()>,
}

/// What only the simulator needs to know of a [`Variant`].
#[cfg(feature = "simulator")]
#[derive(Clone, Copy)]
pub struct OnSimulator {
    pub most_threads: u32,
    pub cluster: u32,
    pub entry: unsafe fn(*const (), u64),
}

/// A [`Launch`] with its own copy of the parameters.
#[derive(Clone)]
pub struct Recorded {
    launch: Launch<'static>,
    _params: Arc<[MaybeUninit<Chunk>]>,
}

// SAFETY: parameters are plain data, which nothing writes.
unsafe impl Send for Recorded {}
// SAFETY: as above.
unsafe impl Sync for Recorded {}

#[derive(Clone, Copy)]
#[repr(C, align(128))]
struct Chunk([u8; 128]);

impl<'a> Launch<'a> {
    pub fn new<P: Params>(variant: &Variant<P>, grid: Grid, params: &'a P) -> Self {
        const { assert!(align_of::<P>() <= align_of::<Chunk>(), "the parameters are over-aligned") }
        Self {
            kernel: (variant.name, variant.module),
            grid,
            first_block: 0,
            dependent_launch: variant.dependent_launch,
            #[cfg(feature = "simulator")]
            on_simulator: OnSimulator {
                most_threads: variant.threads,
                cluster: variant.cluster,
                // SAFETY: a reference and a thin pointer are passed alike, and it only gets `params`.
                entry: unsafe {
                    std::mem::transmute::<unsafe fn(&P, u64), unsafe fn(*const (), u64)>(
                        variant.entry,
                    )
                },
            },
            params: std::ptr::slice_from_raw_parts(
                std::ptr::from_ref(params).cast(),
                size_of::<P>(),
            ),
            borrow: PhantomData,
        }
    }

    /// At most `blocks` of its blocks, from `first_block` on.
    pub fn part(self, first_block: u64, blocks: u64) -> Self {
        let blocks = blocks.min(self.grid.blocks - first_block);
        Self { grid: Grid { blocks, ..self.grid }, first_block, ..self }
    }

    pub fn params(&self) -> *const () {
        self.params.cast()
    }

    pub fn record(self) -> Recorded {
        let bytes = self.params.len();
        let mut copy = vec![MaybeUninit::<Chunk>::uninit(); bytes.div_ceil(size_of::<Chunk>())];
        // SAFETY: both have that many bytes.
        unsafe {
            copy.as_mut_ptr().cast::<u8>().copy_from_nonoverlapping(self.params.cast(), bytes)
        };
        let copy: Arc<[_]> = copy.into();
        let params = std::ptr::slice_from_raw_parts(copy.as_ptr().cast(), bytes);
        let Self { kernel, grid, first_block, dependent_launch, .. } = self;
        let launch = Launch {
            kernel,
            grid,
            first_block,
            dependent_launch,
            #[cfg(feature = "simulator")]
            on_simulator: self.on_simulator,
            params,
            borrow: PhantomData,
        };
        Recorded { launch, _params: copy }
    }
}

impl Recorded {
    pub fn launch(&self) -> Launch<'_> {
        self.launch
    }
}
