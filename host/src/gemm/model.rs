//! The costs that [GEMM's model](super::cost) adds up.

use crate::cost::model;

model! {
    /// How many times longer than at its peak memory takes over a read.
    reading = 0.841;
    /// The same for a write.
    writing = 0.929;
    /// The share of its size that C takes besides, if it is written in pieces that straddle sectors.
    ragged_writing = 1.34;
    /// A launch for a split-K reduction.
    reduction = 4300.0;
    /// Each split that it adds.
    reduction_split = 12.9;
    /// How many times longer than memory at its peak it takes over the partial products.
    partials = 1.44;
    /// An element of C that it writes to a row that is not contiguous.
    reduction_scattered = 6.23;
    /// A launch that realigns both operands.
    realignment = 6050.0;
    /// Each operand that it realigns.
    realigned_operand = 659.0;
    /// How many times longer than memory at its peak it takes over their bytes.
    realigning = 1.82;
    /// A launch that repacks an operand in any other way.
    repacking = 10_000.0;
    /// How many times longer than memory at its peak it takes over its bytes.
    turning = 2.59;
    /// A byte on its way from L2 to a multiprocessor.
    l2_byte = 0.00936;

    /// A launch of `cp.async` pipelines, before and after memory is busy.
    pipeline_start = 2120.0;
    /// One of its blocks, apart from its loop.
    pipeline_block = 2160.0;
    /// The wait for a stage, if no other is in flight.
    pipeline_stage = 1660.0;
    /// How many times longer its arithmetic takes than its rate says.
    pipeline_rate = 0.978;
    /// The same if it has K slices, whose rate is that of a block alone.
    sliced_rate = 0.633;
    /// The same if it widens to f64.
    widened_rate = 0.825;
    /// How many times longer a block of four warps takes if it is alone.
    pipeline_alone = 0.931;
    /// The same for one of eight.
    large_alone = 0.685;
    /// The bytes that a piece of a line wastes if it straddles a cache line.
    straddled_line = 340.0;
    /// Those that it wastes besides if it straddles a sector.
    straddled_sector = 216.0;
    /// What it takes besides, for each element that it fetches singly.
    fetched_element = 0.00775;
    /// The same beside the tensor cores.
    unaligned_element = 0.016;
    /// The same at run-time strides.
    strided_element = 0.312;
    /// An element of C that it writes in a run.
    stored_element = 0.147;
    /// One that it writes singly.
    ragged_element = 1.21;
    /// One in a row that is not contiguous.
    scattered_element = 0.46;
    /// An element that it would write in a run of four, but writes singly.
    ragged_run_element = 0.583;
    /// The same in a row that is not contiguous.
    scattered_run_element = 1.12;
    /// An element that its K slices add up.
    sliced_element = 0.11;
    /// What a block takes of a multiprocessor, apart from its loop and its elements.
    pipeline_setup = 991.0;
    /// The bytes of memory that a piece of a line wastes if it straddles a cache line.
    pipeline_reading = 71.7;
    /// The share of the shorter of its work and memory that a block alone does not hide.
    pipeline_unhidden = 0.25;

    /// A launch of teams with no pipeline, before and after memory is busy.
    tiny_start = 2320.0;
    /// A round of a team.
    tiny_round = 4920.0;
    /// What its block takes of a multiprocessor in that round, besides the arithmetic.
    tiny_block = 58.7;
    /// An element of its frames, if that is narrower than a word.
    tiny_narrow = 0.0758;
    /// How many times longer its arithmetic takes than its rate says.
    tiny_rate = 1.07;
    /// An element of C.
    tiny_element = 0.422;
    /// One in a row that is not contiguous.
    tiny_scattered = 0.705;
    /// The share of the shorter of its work and memory that is not hidden.
    tiny_unhidden = 0.116;

    /// A launch of blocks that gather their operands, before and after memory is busy.
    gathered_start = 830.0;
    /// One of its blocks, apart from its stages.
    gathered_block = 340.0;
    /// The wait for a stage.
    gathered_stage = 3240.0;
    /// What a block takes of a multiprocessor, apart from its elements.
    gathered_setup = 668.0;
    /// An element of a stage.
    gathered_element = 0.166;
    /// What one takes besides if it exists.
    gathered_load = 0.012;
    /// The same if its lines lie across k.
    gathered_across = 0.305;
    /// An element of C.
    gathered_store = 0.13;

    /// A persistent launch, before and after memory is busy.
    persistent_start = 606.0;
    /// One of its blocks, apart from its jobs.
    persistent_block = 3150.0;
    /// What it takes besides with a second warpgroup of consumers.
    wide_block = 309.0;
    /// The same if an operand comes by words.
    word_block = 239.0;
    /// The same if it is in a cluster.
    cluster = 320.0;
    /// How many times longer its arithmetic takes than its rate says.
    persistent_rate = 0.972;
    /// The same for `wgmma`.
    wgmma_rate = 0.767;
    /// The least for one of its stages.
    persistent_stage = 10.2;
    /// What that grows by for each byte of the stage, since fewer are then in flight.
    stage_byte = 0.0141;
    /// A byte that TMA fetches.
    tma_byte = 0.0119;
    /// What it takes besides if every multiprocessor is at work.
    crowded_byte = 0.00751;
    /// A byte of a box that is not swizzled.
    padded_byte = 0.0215;
    /// What one takes besides if it does not exist.
    missing_byte = 0.0375;
    /// The bytes that a line of a box wastes if it straddles a cache line.
    tma_straddled_line = 47.9;
    /// Those that it wastes besides if it straddles a sector.
    tma_straddled_sector = 167.0;
    /// An operand of a stage that comes by words.
    word_stage = 29.5;
    /// A byte of it.
    word_byte = 0.0508;
    /// A job, apart from its stages and its elements.
    persistent_job = 255.0;
    /// The share of a stage that is left if two blocks are on a multiprocessor.
    paired_stage = 1.01;
    /// The same for the rest of a job.
    paired_ending = 0.93;
    /// A byte of C that leaves by TMA.
    staged_byte = 0.0337;
    /// One that is staged, but must leave by plain stores.
    plain_byte = 0.0323;
    /// A row of a tile that leaves so, for the single elements at its ends.
    plain_row = 12.9;
    /// What a block takes besides if it has such stores, whose code is not prefetched.
    plain_block = 256.0;
    /// The share of its size that C takes besides, if such stores write rows that straddle sectors.
    plain_writing = 0.542;
    /// A staged element whose row is not contiguous.
    staged_scattered = 3.58;
    /// A byte that leaves straight from the registers, in a run.
    unstaged_byte = 0.0306;
    /// One that leaves in a single element.
    ragged_byte = 0.311;
    /// An element that leaves them for a row that is not contiguous.
    unstaged_scattered = 0.669;
    /// The bytes of memory that a line of a box wastes if it straddles a cache line.
    tma_reading = 15.8;
    /// The same if an operand comes by words.
    word_reading = 17.1;
    /// The share of the shorter of its work and memory that is not hidden.
    persistent_unhidden = 0.228;
    /// The same for `wgmma`.
    wgmma_unhidden = 0.0217;

    /// A launch of flexible blocks, before and after memory is busy.
    flexible_start = 843.0;
    /// The share of the first blocks' first fetches that nothing hides.
    first_fetch = 2.38;
    /// The share of the first blocks' work that nothing hides, since they are all in step.
    first_work = 0.174;
    /// One of its blocks, apart from its instructions.
    flexible_block = 844.0;
    /// The wait for a stage, if no other is in flight.
    flexible_stage = 1110.0;
    /// The share of its work that a block alone takes besides, since it fetches, multiplies and stores in turn.
    flexible_phases = 0.398;
    /// The share of the shorter of its work and memory that a block alone does not hide.
    flexible_unhidden = 0.214;
    /// An instruction of a warp that is alone.
    lone_instruction = 7.22;
    /// A wavefront of shared memory that such a warp waits for.
    lone_wavefront = 0.447;
    /// An instruction among many.
    instruction = 0.352;
    /// The instructions of a warp, apart from its loops.
    per_warp = 2.89;
    /// Those for each stage.
    per_stage = 321.0;
    /// Those for each task.
    per_task = 129.0;
    /// Those for each of its steps.
    per_step = 1.05;
    /// The same if several elements make a word.
    per_narrow_step = 5.25;
    /// Those for each accumulator.
    per_sum = 7.35;
    /// Those for each vector that a thread fetches.
    per_fetch = 17.0;
    /// Those for each that it stores.
    per_store = 24.7;
    /// Those for the ends of a segment of C that is not whole vectors, if its elements are bytes.
    per_ragged_segment = 99.5;
    /// Those for each word of a fragment.
    per_word = 2.75;
    /// Those for each load of such a word.
    per_load = 0.034;
    /// Those that a word takes besides if it is widened.
    per_widening = 0.0201;
    /// Those that it takes besides in a last step, which may pass the end of k.
    per_last_load = 2.05;
    /// Those for a task of one thread.
    per_thread_task = 252.0;
    /// Those for each of its steps.
    per_thread_step = 0.379;
    /// Those for each multiply-add of a thread.
    per_multiply = 0.967;
    /// A wavefront of shared memory.
    wavefront = 1.05;
    /// How many times longer than at their peak the tensor cores take in f64.
    f64_rate = 1.41;
    /// The conversion of a word to f64.
    widening = 0.536;
    /// How many times longer than at their peak they take in 16 or 8 bits.
    packed_rate = 2.66;
    /// The bytes that a segment wastes on its way from L2.
    segment_bytes = 133.0;
    /// Those that it wastes besides if other blocks fetch it too.
    contended_bytes = 101.0;
    /// The bytes that one of C wastes of memory.
    written_segment_bytes = 30.1;
    /// The bytes that one of A or B wastes of it.
    read_segment_bytes = 8.23;
}
