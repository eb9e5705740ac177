//! The costs that [GEMM's model](super::cost) adds up.

macro_rules! model {
    ($($(#[$doc:meta])* $name:ident = $value:literal;)*) => {
        /// Cycles, unless they say otherwise.
        pub struct Model {
            $($(#[$doc])* pub $name: f64,)*
        }

        /// As `ferrokern-bench --fit` gives them. A cost also absorbs what the model leaves out, so it
        /// is no measurement of the card.
        pub const H100: Model = Model { $($name: $value,)* };

        /// The name and the value of each of GEMM's costs.
        pub const COSTS: &[(&str, f64)] = &[$((stringify!($name), $value)),*];

        impl Model {
            /// The model with these values, in the order of [`COSTS`].
            pub fn new(values: &[f64; COSTS.len()]) -> Self {
                let [$($name),*] = *values;
                Self { $($name),* }
            }
        }
    };
}

model! {
    /// How many times longer than at its peak memory takes over a read.
    reading = 0.923;
    /// The same for a write.
    writing = 0.928;
    /// The share of its size that C takes besides, if it is written in pieces that straddle sectors.
    ragged_writing = 1.43;
    /// A launch for a split-K reduction.
    reduction = 5520.0;
    /// Each split that it adds.
    reduction_split = 8.31;
    /// How many times longer than memory at its peak it takes over the partial products.
    partials = 1.75;
    /// An element of C that it writes to a row that is not contiguous.
    reduction_scattered = 3.77;
    /// A launch that realigns both operands.
    realignment = 6280.0;
    /// How many times longer than memory at its peak it takes over their bytes.
    realigning = 1.8;
    /// A launch that repacks an operand in any other way.
    repacking = 8440.0;
    /// How many times longer than memory at its peak it takes over its bytes.
    turning = 2.79;
    /// A byte on its way from L2 to a multiprocessor.
    l2_byte = 0.0268;

    /// A launch of `cp.async` pipelines, before and after memory is busy.
    pipeline_start = 3440.0;
    /// One of its blocks, apart from its loop.
    pipeline_block = 2420.0;
    /// The wait for a stage, if no other is in flight.
    pipeline_stage = 1850.0;
    /// How many times longer its arithmetic takes than its rate says.
    pipeline_rate = 0.929;
    /// The same if it has K slices, whose rate is that of a block alone.
    sliced_rate = 0.693;
    /// How many times longer a block of four warps takes if it is alone.
    pipeline_alone = 0.745;
    /// The same for one of eight.
    large_alone = 0.715;
    /// The bytes that a piece of a line wastes if it straddles a cache line.
    straddled_line = 33.0;
    /// Those that it wastes besides if it straddles a sector.
    straddled_sector = 17.5;
    /// What it takes besides, for each element that it fetches singly.
    fetched_element = 0.0391;
    /// The same at run-time strides.
    strided_element = 0.262;
    /// An element of C that it writes in a run.
    stored_element = 0.279;
    /// One that it writes singly.
    ragged_element = 0.808;
    /// One in a row that is not contiguous.
    scattered_element = 0.529;
    /// What a block takes of a multiprocessor, apart from its loop and its elements.
    pipeline_setup = 419.0;

    /// A launch of teams with no pipeline, before and after memory is busy.
    tiny_start = 1580.0;
    /// A round of a team.
    tiny_round = 4050.0;
    /// What its block takes of a multiprocessor in that round, besides the arithmetic.
    tiny_block = 382.0;
    /// An element of its frames, if that is narrower than a word.
    tiny_narrow = 0.0392;

    /// A launch of blocks that gather their operands, before and after memory is busy.
    gathered_start = 950.0;
    /// One of its blocks, apart from its stages.
    gathered_block = 511.0;
    /// The wait for a stage.
    gathered_stage = 3130.0;
    /// What a block takes of a multiprocessor, apart from its elements.
    gathered_setup = 1190.0;
    /// An element of a stage.
    gathered_element = 0.169;
    /// What one takes besides if it exists.
    gathered_load = 0.0167;
    /// An element of C.
    gathered_store = 0.025;

    /// A persistent launch, before and after memory is busy.
    persistent_start = 3960.0;
    /// One of its blocks, apart from its jobs.
    persistent_block = 693.0;
    /// The same if it is in a cluster.
    cluster = 1080.0;
    /// How many times longer its arithmetic takes than its rate says.
    persistent_rate = 0.983;
    /// The same for `wgmma`.
    wgmma_rate = 0.689;
    /// The least for one of its stages.
    persistent_stage = 19.8;
    /// What that grows by for each byte of the stage, since fewer are then in flight.
    stage_byte = 0.0175;
    /// A byte that TMA fetches.
    tma_byte = 0.0127;
    /// What one takes besides if it does not exist.
    missing_byte = 0.0383;
    /// The bytes that a line of a box wastes if it straddles a cache line.
    tma_straddled_line = 92.0;
    /// Those that it wastes besides if it straddles a sector.
    tma_straddled_sector = 228.0;
    /// An operand of a stage that comes by words.
    word_stage = 165.0;
    /// A byte of it.
    word_byte = 0.0416;
    /// A job, apart from its stages and its elements.
    persistent_job = 790.0;
    /// A byte of C that leaves by TMA.
    staged_byte = 0.0281;
    /// One that is staged, but must leave by plain stores of words.
    plain_byte = 0.125;
    /// An element that must leave by itself.
    plain_element = 0.455;
    /// The same in a wide tile.
    staged_element = 0.258;
    /// One whose row is not contiguous.
    staged_scattered = 2.97;
    /// A byte that leaves straight from the registers, in a run.
    unstaged_byte = 0.0385;
    /// One that leaves in a single element.
    ragged_byte = 0.29;

    /// A launch of flexible blocks, before and after memory is busy.
    flexible_start = 1490.0;
    /// The share of the first blocks' first fetches that nothing hides.
    first_fetch = 1.16;
    /// The share of the first blocks' work that nothing hides, since they are all in step.
    first_work = 0.0575;
    /// One of its blocks, apart from its instructions.
    flexible_block = 2970.0;
    /// The wait for a stage, if no other is in flight.
    flexible_stage = 1890.0;
    /// An instruction of a warp that is alone.
    lone_instruction = 3.53;
    /// A wavefront of shared memory that such a warp waits for.
    lone_wavefront = 1.23;
    /// An instruction among many.
    instruction = 0.248;
    /// The instructions of a warp, apart from its loops.
    per_warp = 10.5;
    /// Those for each stage.
    per_stage = 417.0;
    /// Those for each task.
    per_task = 249.0;
    /// Those for each accumulator.
    per_sum = 14.0;
    /// Those for each vector that a thread fetches.
    per_fetch = 20.0;
    /// Those for each that it stores.
    per_store = 48.8;
    /// Those for each word of a fragment.
    per_word = 7.69;
    /// Those for each load of such a word.
    per_load = 0.091;
    /// Those that a word takes besides if it is widened.
    per_widening = 0.0196;
    /// Those that it takes besides in a last step, which may pass the end of k.
    per_last_load = 7.82;
    /// Those for a task of one thread.
    per_thread_task = 519.0;
    /// Those for each of its steps.
    per_thread_step = 0.523;
    /// Those for each multiply-add of a thread.
    per_multiply = 1.91;
    /// A wavefront of shared memory.
    wavefront = 1.05;
    /// How many times longer than at their peak the tensor cores take in f64.
    f64_rate = 1.73;
    /// The conversion of a word to f64.
    widening = 0.584;
    /// How many times longer than at their peak they take in 16 or 8 bits.
    packed_rate = 2.29;
    /// The bytes that a segment wastes on its way from L2.
    segment_bytes = 45.1;
    /// Those that it wastes besides if other blocks fetch it too.
    contended_bytes = 107.0;
    /// The bytes that one of C wastes of memory.
    written_segment_bytes = 49.0;
    /// The bytes that one of A or B wastes of it.
    read_segment_bytes = 1.74;
}
