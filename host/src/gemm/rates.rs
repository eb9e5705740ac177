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
    reading = 0.931;
    /// The same for a write.
    writing = 1.07;
    /// The share of its size that C takes besides, if it is written in pieces that straddle sectors.
    ragged_writing = 1.18;
    /// A launch for a split-K reduction.
    reduction = 5210.0;
    /// The same for its partial products, which are written to L2 and read back.
    partials = 1.67;
    /// An element of C that it writes to a row that is not contiguous.
    reduction_scattered = 3.82;
    /// A launch that realigns both operands.
    realignment = 6480.0;
    /// The same for their bytes, which are read and written.
    realigning = 2.1;
    /// A launch that repacks an operand in any other way.
    repacking = 9540.0;
    /// The same for its bytes.
    turning = 2.44;
    /// A byte on its way from L2 to a multiprocessor.
    l2_byte = 0.0301;

    /// A launch of `cp.async` pipelines, before and after memory is busy.
    pipeline_start = 3810.0;
    /// One of its blocks, apart from its loop.
    pipeline_block = 2510.0;
    /// The wait for a stage, if no other is in flight.
    pipeline_stage = 2090.0;
    /// How many times longer its arithmetic takes than its rate says.
    pipeline_rate = 0.964;
    /// The same if it has K slices, whose rate is that of a block alone.
    sliced_rate = 0.73;
    /// How many times longer a block of four warps takes if it is alone.
    pipeline_alone = 0.798;
    /// The same for one of eight.
    large_alone = 0.845;
    /// The bytes that a piece of a line wastes if it straddles a cache line.
    straddled_line = 24.9;
    /// Those that it wastes besides if it straddles a sector.
    straddled_sector = 20.8;
    /// What it takes besides, for each element that it fetches singly.
    fetched_element = 0.0331;
    /// The same at run-time strides.
    strided_element = 0.28;
    /// An element of C that it writes in a run.
    stored_element = 0.293;
    /// One that it writes singly.
    ragged_element = 0.869;
    /// One in a row that is not contiguous.
    scattered_element = 0.554;
    /// What a block takes of a multiprocessor, apart from its loop and its elements.
    pipeline_setup = 400.0;

    /// A launch of teams with no pipeline, before and after memory is busy.
    tiny_start = 2100.0;
    /// A round of a team.
    tiny_round = 4970.0;
    /// What its block takes of a multiprocessor in that round, besides the arithmetic.
    tiny_block = 319.0;
    /// An element of its frames, if that is narrower than a word.
    tiny_narrow = 0.0287;

    /// A launch of blocks that gather their operands, before and after memory is busy.
    gathered_start = 978.0;
    /// One of its blocks, apart from its stages.
    gathered_block = 392.0;
    /// The wait for a stage.
    gathered_stage = 3220.0;
    /// What a block takes of a multiprocessor, apart from its elements.
    gathered_setup = 1360.0;
    /// An element of a stage.
    gathered_element = 0.167;
    /// What one takes besides if it exists.
    gathered_load = 0.0238;
    /// An element of C.
    gathered_store = 0.0266;

    /// A persistent launch, before and after memory is busy.
    persistent_start = 3610.0;
    /// One of its blocks, apart from its jobs.
    persistent_block = 1410.0;
    /// The same if it is in a cluster.
    cluster = 2780.0;
    /// How many times longer its arithmetic takes than its rate says.
    persistent_rate = 1.04;
    /// The same for `wgmma`.
    wgmma_rate = 0.753;
    /// The least for one of its stages.
    persistent_stage = 501.0;
    /// A byte that TMA fetches.
    tma_byte = 0.0138;
    /// What one takes besides if it does not exist.
    missing_byte = 0.0354;
    /// The bytes that a line of a box wastes if it straddles a cache line.
    tma_straddled_line = 120.0;
    /// Those that it wastes besides if it straddles a sector.
    tma_straddled_sector = 109.0;
    /// A job, apart from its stages and its elements.
    persistent_job = 184.0;
    /// A byte of C that leaves by TMA.
    staged_byte = 0.033;
    /// An element that is staged, but must leave by plain stores.
    plain_element = 0.18;
    /// The same in a wide tile.
    staged_element = 0.334;
    /// One whose row is not contiguous.
    staged_scattered = 3.39;
    /// A byte that leaves straight from the registers, in a run.
    unstaged_byte = 0.0545;
    /// One that leaves in a single element.
    ragged_byte = 0.184;

    /// A launch of flexible blocks, before and after memory is busy.
    flexible_start = 1560.0;
    /// The share of the first blocks' first fetches that nothing hides.
    first_fetch = 1.06;
    /// The share of the first blocks' work that nothing hides, since they are all in step.
    first_work = 0.11;
    /// One of its blocks, apart from its instructions.
    flexible_block = 3470.0;
    /// The wait for a stage, if no other is in flight.
    flexible_stage = 2360.0;
    /// An instruction of a warp that is alone.
    lone_instruction = 3.4;
    /// A wavefront of shared memory that such a warp waits for.
    lone_wavefront = 1.54;
    /// An instruction among many.
    instruction = 0.252;
    /// The instructions of a warp, apart from its loops.
    per_warp = 12.9;
    /// Those for each stage.
    per_stage = 424.0;
    /// Those for each task.
    per_task = 283.0;
    /// Those for each accumulator.
    per_sum = 14.1;
    /// Those for each vector that a thread fetches.
    per_fetch = 21.8;
    /// Those for each that it stores.
    per_store = 44.2;
    /// Those for each word of a fragment.
    per_word = 7.89;
    /// Those for each load of such a word.
    per_load = 0.359;
    /// Those that a word takes besides if it is widened.
    per_widening = 0.0221;
    /// Those that it takes besides in a last step, which may pass the end of k.
    per_last_load = 7.3;
    /// Those for a task of one thread.
    per_thread_task = 516.0;
    /// Those for each of its steps.
    per_thread_step = 0.832;
    /// Those for each multiply-add of a thread.
    per_multiply = 2.02;
    /// A wavefront of shared memory.
    wavefront = 1.13;
    /// How many times longer than at their peak the tensor cores take in f64.
    f64_rate = 1.77;
    /// The conversion of a word to f64.
    widening = 0.646;
    /// How many times longer than at their peak they take in 16 or 8 bits.
    packed_rate = 2.34;
    /// The bytes that a segment wastes on its way from L2.
    segment_bytes = 52.6;
    /// Those that it wastes besides if other blocks fetch it too.
    contended_bytes = 108.0;
    /// The bytes that one of C wastes of memory.
    written_segment_bytes = 38.5;
    /// The bytes that one of A or B wastes of it.
    read_segment_bytes = 1.71;
}
