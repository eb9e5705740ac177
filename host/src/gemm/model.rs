//! The costs that [GEMM's model](super::cost) adds up.

use crate::cost::model;

model! {
    /// How many times longer than at its peak memory takes over a read.
    reading = 0.967;
    /// The same for a write.
    writing = 0.93;
    /// The share of its size that C takes besides, if it is written in pieces that straddle sectors.
    ragged_writing = 0.969;
    /// A launch for a split-K reduction.
    reduction = 5330.0;
    /// Each split that it adds.
    reduction_split = 3.07;
    /// How many times longer than memory at its peak it takes over the partial products.
    partials = 1.63;
    /// An element of C that it writes to a row that is not contiguous.
    reduction_scattered = 4.53;
    /// A launch that realigns both operands.
    realignment = 6290.0;
    /// How many times longer than memory at its peak it takes over their bytes.
    realigning = 1.87;
    /// A launch that repacks an operand in any other way.
    repacking = 9130.0;
    /// How many times longer than memory at its peak it takes over its bytes.
    turning = 2.69;
    /// A byte on its way from L2 to a multiprocessor.
    l2_byte = 0.0278;

    /// A launch of `cp.async` pipelines, before and after memory is busy.
    pipeline_start = 2910.0;
    /// One of its blocks, apart from its loop.
    pipeline_block = 2390.0;
    /// The wait for a stage, if no other is in flight.
    pipeline_stage = 1930.0;
    /// How many times longer its arithmetic takes than its rate says.
    pipeline_rate = 0.924;
    /// The same if it has K slices, whose rate is that of a block alone.
    sliced_rate = 0.723;
    /// How many times longer a block of four warps takes if it is alone.
    pipeline_alone = 0.819;
    /// The same for one of eight.
    large_alone = 0.842;
    /// The bytes that a piece of a line wastes if it straddles a cache line.
    straddled_line = 42.5;
    /// Those that it wastes besides if it straddles a sector.
    straddled_sector = 9.78;
    /// What it takes besides, for each element that it fetches singly.
    fetched_element = 0.0329;
    /// The same at run-time strides.
    strided_element = 0.311;
    /// An element of C that it writes in a run.
    stored_element = 0.327;
    /// One that it writes singly.
    ragged_element = 0.894;
    /// One in a row that is not contiguous.
    scattered_element = 0.639;
    /// What a block takes of a multiprocessor, apart from its loop and its elements.
    pipeline_setup = 690.0;

    /// A launch of teams with no pipeline, before and after memory is busy.
    tiny_start = 3050.0;
    /// A round of a team.
    tiny_round = 5260.0;
    /// What its block takes of a multiprocessor in that round, besides the arithmetic.
    tiny_block = 147.0;
    /// An element of its frames, if that is narrower than a word.
    tiny_narrow = 0.0985;

    /// A launch of blocks that gather their operands, before and after memory is busy.
    gathered_start = 643.0;
    /// One of its blocks, apart from its stages.
    gathered_block = 280.0;
    /// The wait for a stage.
    gathered_stage = 2920.0;
    /// What a block takes of a multiprocessor, apart from its elements.
    gathered_setup = 1470.0;
    /// An element of a stage.
    gathered_element = 0.141;
    /// What one takes besides if it exists.
    gathered_load = 0.025;
    /// An element of C.
    gathered_store = 0.128;

    /// A persistent launch, before and after memory is busy.
    persistent_start = 3910.0;
    /// One of its blocks, apart from its jobs.
    persistent_block = 799.0;
    /// The same if it is in a cluster.
    cluster = 1130.0;
    /// How many times longer its arithmetic takes than its rate says.
    persistent_rate = 0.993;
    /// The same for `wgmma`.
    wgmma_rate = 0.635;
    /// The least for one of its stages.
    persistent_stage = 10.2;
    /// What that grows by for each byte of the stage, since fewer are then in flight.
    stage_byte = 0.0202;
    /// A byte that TMA fetches.
    tma_byte = 0.0142;
    /// What one takes besides if it does not exist.
    missing_byte = 0.0368;
    /// The bytes that a line of a box wastes if it straddles a cache line.
    tma_straddled_line = 62.0;
    /// Those that it wastes besides if it straddles a sector.
    tma_straddled_sector = 216.0;
    /// An operand of a stage that comes by words.
    word_stage = 42.4;
    /// A byte of it.
    word_byte = 0.0491;
    /// A job, apart from its stages and its elements.
    persistent_job = 733.0;
    /// A byte of C that leaves by TMA.
    staged_byte = 0.0274;
    /// One that is staged, but must leave by plain stores of words.
    plain_byte = 0.113;
    /// An element that must leave by itself.
    plain_element = 0.471;
    /// The same in a wide tile.
    staged_element = 0.307;
    /// One whose row is not contiguous.
    staged_scattered = 3.17;
    /// A byte that leaves straight from the registers, in a run.
    unstaged_byte = 0.0526;
    /// One that leaves in a single element.
    ragged_byte = 0.33;

    /// A launch of flexible blocks, before and after memory is busy.
    flexible_start = 519.0;
    /// The share of the first blocks' first fetches that nothing hides.
    first_fetch = 1.21;
    /// The share of the first blocks' work that nothing hides, since they are all in step.
    first_work = 0.131;
    /// One of its blocks, apart from its instructions.
    flexible_block = 2640.0;
    /// The wait for a stage, if no other is in flight.
    flexible_stage = 1370.0;
    /// An instruction of a warp that is alone.
    lone_instruction = 3.86;
    /// A wavefront of shared memory that such a warp waits for.
    lone_wavefront = 1.18;
    /// An instruction among many.
    instruction = 0.254;
    /// The instructions of a warp, apart from its loops.
    per_warp = 5.29;
    /// Those for each stage.
    per_stage = 492.0;
    /// Those for each task.
    per_task = 180.0;
    /// Those for each accumulator.
    per_sum = 8.5;
    /// Those for each vector that a thread fetches.
    per_fetch = 10.6;
    /// Those for each that it stores.
    per_store = 69.7;
    /// Those for each word of a fragment.
    per_word = 7.21;
    /// Those for each load of such a word.
    per_load = 0.0768;
    /// Those that a word takes besides if it is widened.
    per_widening = 0.0171;
    /// Those that it takes besides in a last step, which may pass the end of k.
    per_last_load = 7.84;
    /// Those for a task of one thread.
    per_thread_task = 489.0;
    /// Those for each of its steps.
    per_thread_step = 0.398;
    /// Those for each multiply-add of a thread.
    per_multiply = 1.71;
    /// A wavefront of shared memory.
    wavefront = 1.14;
    /// How many times longer than at their peak the tensor cores take in f64.
    f64_rate = 1.68;
    /// The conversion of a word to f64.
    widening = 0.565;
    /// How many times longer than at their peak they take in 16 or 8 bits.
    packed_rate = 2.84;
    /// The bytes that a segment wastes on its way from L2.
    segment_bytes = 86.0;
    /// Those that it wastes besides if other blocks fetch it too.
    contended_bytes = 173.0;
    /// The bytes that one of C wastes of memory.
    written_segment_bytes = 31.9;
    /// The bytes that one of A or B wastes of it.
    read_segment_bytes = 2.64;
}
