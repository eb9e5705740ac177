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
    reading = 0.89;
    /// The same for a write.
    writing = 1.01;
    /// The share of its size that C takes besides, if it is written in pieces that straddle sectors.
    ragged_writing = 1.23;
    /// A launch for a split-K reduction.
    reduction = 5160.0;
    /// Each split that it adds.
    reduction_split = 7.9;
    /// How many times longer than memory at its peak it takes over the partial products.
    partials = 1.55;
    /// An element of C that it writes to a row that is not contiguous.
    reduction_scattered = 3.81;
    /// A launch that realigns both operands.
    realignment = 6320.0;
    /// How many times longer than memory at its peak it takes over their bytes.
    realigning = 2.02;
    /// A launch that repacks an operand in any other way.
    repacking = 9240.0;
    /// How many times longer than memory at its peak it takes over its bytes.
    turning = 2.37;
    /// A byte on its way from L2 to a multiprocessor.
    l2_byte = 0.0299;

    /// A launch of `cp.async` pipelines, before and after memory is busy.
    pipeline_start = 3420.0;
    /// One of its blocks, apart from its loop.
    pipeline_block = 2620.0;
    /// The wait for a stage, if no other is in flight.
    pipeline_stage = 2040.0;
    /// How many times longer its arithmetic takes than its rate says.
    pipeline_rate = 0.947;
    /// The same if it has K slices, whose rate is that of a block alone.
    sliced_rate = 0.714;
    /// How many times longer a block of four warps takes if it is alone.
    pipeline_alone = 0.776;
    /// The same for one of eight.
    large_alone = 0.825;
    /// The bytes that a piece of a line wastes if it straddles a cache line.
    straddled_line = 22.7;
    /// Those that it wastes besides if it straddles a sector.
    straddled_sector = 18.2;
    /// What it takes besides, for each element that it fetches singly.
    fetched_element = 0.0305;
    /// The same at run-time strides.
    strided_element = 0.273;
    /// An element of C that it writes in a run.
    stored_element = 0.277;
    /// One that it writes singly.
    ragged_element = 0.811;
    /// One in a row that is not contiguous.
    scattered_element = 0.516;
    /// What a block takes of a multiprocessor, apart from its loop and its elements.
    pipeline_setup = 370.0;

    /// A launch of teams with no pipeline, before and after memory is busy.
    tiny_start = 1680.0;
    /// A round of a team.
    tiny_round = 4520.0;
    /// What its block takes of a multiprocessor in that round, besides the arithmetic.
    tiny_block = 365.0;
    /// An element of its frames, if that is narrower than a word.
    tiny_narrow = 0.0238;

    /// A launch of blocks that gather their operands, before and after memory is busy.
    gathered_start = 742.0;
    /// One of its blocks, apart from its stages.
    gathered_block = 362.0;
    /// The wait for a stage.
    gathered_stage = 3110.0;
    /// What a block takes of a multiprocessor, apart from its elements.
    gathered_setup = 1320.0;
    /// An element of a stage.
    gathered_element = 0.163;
    /// What one takes besides if it exists.
    gathered_load = 0.0211;
    /// An element of C.
    gathered_store = 0.0234;

    /// A persistent launch, before and after memory is busy.
    persistent_start = 3300.0;
    /// One of its blocks, apart from its jobs.
    persistent_block = 1310.0;
    /// The same if it is in a cluster.
    cluster = 2690.0;
    /// How many times longer its arithmetic takes than its rate says.
    persistent_rate = 1.03;
    /// The same for `wgmma`.
    wgmma_rate = 0.73;
    /// The least for one of its stages.
    persistent_stage = 250.0;
    /// What that grows by for each byte of the stage, since fewer are then in flight.
    stage_byte = 0.008;
    /// A byte that TMA fetches.
    tma_byte = 0.0136;
    /// What one takes besides if it does not exist.
    missing_byte = 0.0337;
    /// The bytes that a line of a box wastes if it straddles a cache line.
    tma_straddled_line = 117.0;
    /// Those that it wastes besides if it straddles a sector.
    tma_straddled_sector = 97.5;
    /// An operand of a stage that comes by words.
    word_stage = 100.0;
    /// A byte of it.
    word_byte = 0.025;
    /// A job, apart from its stages and its elements.
    persistent_job = 195.0;
    /// A byte of C that leaves by TMA.
    staged_byte = 0.0325;
    /// One that is staged, but must leave by plain stores of words.
    plain_byte = 0.05;
    /// An element that must leave by itself.
    plain_element = 0.18;
    /// The same in a wide tile.
    staged_element = 0.322;
    /// One whose row is not contiguous.
    staged_scattered = 3.31;
    /// A byte that leaves straight from the registers, in a run.
    unstaged_byte = 0.0507;
    /// One that leaves in a single element.
    ragged_byte = 0.175;

    /// A launch of flexible blocks, before and after memory is busy.
    flexible_start = 1320.0;
    /// The share of the first blocks' first fetches that nothing hides.
    first_fetch = 1.09;
    /// The share of the first blocks' work that nothing hides, since they are all in step.
    first_work = 0.0943;
    /// One of its blocks, apart from its instructions.
    flexible_block = 3270.0;
    /// The wait for a stage, if no other is in flight.
    flexible_stage = 2280.0;
    /// An instruction of a warp that is alone.
    lone_instruction = 3.23;
    /// A wavefront of shared memory that such a warp waits for.
    lone_wavefront = 1.5;
    /// An instruction among many.
    instruction = 0.237;
    /// The instructions of a warp, apart from its loops.
    per_warp = 12.2;
    /// Those for each stage.
    per_stage = 441.0;
    /// Those for each task.
    per_task = 294.0;
    /// Those for each accumulator.
    per_sum = 14.8;
    /// Those for each vector that a thread fetches.
    per_fetch = 22.8;
    /// Those for each that it stores.
    per_store = 45.9;
    /// Those for each word of a fragment.
    per_word = 8.17;
    /// Those for each load of such a word.
    per_load = 0.258;
    /// Those that a word takes besides if it is widened.
    per_widening = 0.0197;
    /// Those that it takes besides in a last step, which may pass the end of k.
    per_last_load = 7.57;
    /// Those for a task of one thread.
    per_thread_task = 548.0;
    /// Those for each of its steps.
    per_thread_step = 0.75;
    /// Those for each multiply-add of a thread.
    per_multiply = 2.03;
    /// A wavefront of shared memory.
    wavefront = 1.1;
    /// How many times longer than at their peak the tensor cores take in f64.
    f64_rate = 1.72;
    /// The conversion of a word to f64.
    widening = 0.621;
    /// How many times longer than at their peak they take in 16 or 8 bits.
    packed_rate = 2.42;
    /// The bytes that a segment wastes on its way from L2.
    segment_bytes = 46.6;
    /// Those that it wastes besides if other blocks fetch it too.
    contended_bytes = 103.0;
    /// The bytes that one of C wastes of memory.
    written_segment_bytes = 41.1;
    /// The bytes that one of A or B wastes of it.
    read_segment_bytes = 1.55;
}
