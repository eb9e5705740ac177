//! The costs that [GEMM's model](super::cost) adds up.

use crate::cost::model;

model! {
    /// How many times longer than at its peak memory takes over a read.
    reading = 0.814;
    /// The same for a write.
    writing = 0.931;
    /// The share of its size that C takes besides, if it is written in pieces that straddle sectors.
    ragged_writing = 1.34;
    /// A launch for a split-K reduction.
    reduction = 5010.0;
    /// Each split that it adds.
    reduction_split = 10.0;
    /// How many times longer than memory at its peak it takes over the partial products.
    partials = 1.24;
    /// An element of C that it writes to a row that is not contiguous.
    reduction_scattered = 7.57;
    /// A launch that realigns both operands.
    realignment = 6570.0;
    /// Each operand that it realigns.
    realigned_operand = 842.0;
    /// How many times longer than memory at its peak it takes over their bytes.
    realigning = 1.95;
    /// A launch that repacks an operand in any other way.
    repacking = 10_800.0;
    /// How many times longer than memory at its peak it takes over its bytes.
    turning = 2.78;
    /// A byte on its way from L2 to a multiprocessor.
    l2_byte = 0.02;

    /// A launch of `cp.async` pipelines, before and after memory is busy.
    pipeline_start = 3040.0;
    /// One of its blocks, apart from its loop.
    pipeline_block = 2030.0;
    /// The wait for a stage, if no other is in flight.
    pipeline_stage = 1710.0;
    /// How many times longer its arithmetic takes than its rate says.
    pipeline_rate = 0.968;
    /// The same if it has K slices, whose rate is that of a block alone.
    sliced_rate = 0.614;
    /// The same if it widens to f64.
    widened_rate = 0.804;
    /// How many times longer a block of four warps takes if it is alone.
    pipeline_alone = 0.856;
    /// The same for one of eight.
    large_alone = 0.71;
    /// The bytes that a piece of a line wastes if it straddles a cache line.
    straddled_line = 106.0;
    /// Those that it wastes besides if it straddles a sector.
    straddled_sector = 48.1;
    /// What it takes besides, for each element that it fetches singly.
    fetched_element = 0.0203;
    /// The same beside the tensor cores.
    unaligned_element = 0.0179;
    /// The same at run-time strides.
    strided_element = 0.326;
    /// An element of C that it writes in a run.
    stored_element = 0.231;
    /// One that it writes singly.
    ragged_element = 1.25;
    /// One in a row that is not contiguous.
    scattered_element = 0.552;
    /// An element that it would write in a run of four, but writes singly.
    ragged_run_element = 0.674;
    /// The same in a row that is not contiguous.
    scattered_run_element = 1.19;
    /// An element that its K slices add up.
    sliced_element = 0.224;
    /// What a block takes of a multiprocessor, apart from its loop and its elements.
    pipeline_setup = 928.0;
    /// The bytes of memory that a piece of a line wastes if it straddles a cache line.
    pipeline_reading = 51.0;
    /// The share of the shorter of its work and memory that a block alone does not hide.
    pipeline_unhidden = 0.193;

    /// A launch of teams with no pipeline, before and after memory is busy.
    tiny_start = 2690.0;
    /// A round of a team.
    tiny_round = 5270.0;
    /// What its block takes of a multiprocessor in that round, besides the arithmetic.
    tiny_block = 114.0;
    /// An element of its frames, if that is narrower than a word.
    tiny_narrow = 0.0567;
    /// How many times longer its arithmetic takes than its rate says.
    tiny_rate = 1.12;
    /// An element of C.
    tiny_element = 0.364;
    /// One in a row that is not contiguous.
    tiny_scattered = 0.668;
    /// The share of the shorter of its work and memory that is not hidden.
    tiny_unhidden = 0.0851;

    /// A launch of blocks that gather their operands, before and after memory is busy.
    gathered_start = 1040.0;
    /// One of its blocks, apart from its stages.
    gathered_block = 314.0;
    /// The wait for a stage.
    gathered_stage = 3220.0;
    /// What a block takes of a multiprocessor, apart from its elements.
    gathered_setup = 694.0;
    /// An element of a stage.
    gathered_element = 0.172;
    /// What one takes besides if it exists.
    gathered_load = 0.0118;
    /// The same if its lines lie across k.
    gathered_across = 0.132;
    /// An element of C.
    gathered_store = 0.177;

    /// A persistent launch, before and after memory is busy.
    persistent_start = 1190.0;
    /// One of its blocks, apart from its jobs.
    persistent_block = 4000.0;
    /// What it takes besides with a second warpgroup of consumers.
    second_warpgroup = 144.0;
    /// The same if it is in a cluster.
    cluster = 507.0;
    /// How many times longer its arithmetic takes than its rate says.
    persistent_rate = 0.974;
    /// The same for `wgmma`.
    wgmma_rate = 0.646;
    /// The least for one of its stages.
    persistent_stage = 9.15;
    /// What that grows by for each byte of the stage, since fewer are then in flight.
    stage_byte = 0.0181;
    /// A byte that TMA fetches.
    tma_byte = 0.0114;
    /// What it takes besides if every multiprocessor is at work.
    crowded_byte = 0.00324;
    /// A byte of a box that is not swizzled.
    padded_byte = 0.0424;
    /// What one takes besides if it does not exist.
    missing_byte = 0.0256;
    /// The bytes that a line of a box wastes if it straddles a cache line.
    tma_straddled_line = 79.0;
    /// Those that it wastes besides if it straddles a sector.
    tma_straddled_sector = 213.0;
    /// An operand of a stage that comes by words.
    word_stage = 67.5;
    /// A byte of it.
    word_byte = 0.0493;
    /// A job, apart from its stages and its elements.
    persistent_job = 366.0;
    /// The share of a stage that is left if two blocks are on a multiprocessor.
    paired_stage = 0.954;
    /// The same for the rest of a job.
    paired_ending = 0.846;
    /// A byte of C that leaves by TMA.
    staged_byte = 0.0424;
    /// One that is staged, but must leave by plain stores of words.
    plain_byte = 0.117;
    /// An element that must leave by itself.
    plain_element = 0.462;
    /// The same in a wide tile.
    staged_element = 0.282;
    /// One whose row is not contiguous.
    staged_scattered = 3.67;
    /// A byte that leaves straight from the registers, in a run.
    unstaged_byte = 0.0433;
    /// One that leaves in a single element.
    ragged_byte = 0.303;
    /// An element that leaves them for a row that is not contiguous.
    unstaged_scattered = 0.683;
    /// The bytes of memory that a line of a box wastes if it straddles a cache line.
    tma_reading = 11.0;
    /// The same if an operand comes by words.
    word_reading = 21.5;
    /// The share of the shorter of its work and memory that is not hidden.
    persistent_unhidden = 0.225;
    /// The same for `wgmma`.
    wgmma_unhidden = 0.039;

    /// A launch of flexible blocks, before and after memory is busy.
    flexible_start = 1210.0;
    /// The share of the first blocks' first fetches that nothing hides.
    first_fetch = 1.14;
    /// The share of the first blocks' work that nothing hides, since they are all in step.
    first_work = 0.203;
    /// One of its blocks, apart from its instructions.
    flexible_block = 1260.0;
    /// The wait for a stage, if no other is in flight.
    flexible_stage = 1150.0;
    /// The share of its work that a block alone takes besides, since it fetches, multiplies and stores in turn.
    flexible_phases = 0.365;
    /// The share of the shorter of its work and memory that a block alone does not hide.
    flexible_unhidden = 0.283;
    /// An instruction of a warp that is alone.
    lone_instruction = 6.25;
    /// A wavefront of shared memory that such a warp waits for.
    lone_wavefront = 0.435;
    /// An instruction among many.
    instruction = 0.319;
    /// The instructions of a warp, apart from its loops.
    per_warp = 3.1;
    /// Those for each stage.
    per_stage = 340.0;
    /// Those for each task.
    per_task = 159.0;
    /// Those for each of its steps.
    per_step = 1.36;
    /// The same if several elements make a word.
    per_narrow_step = 9.92;
    /// Those for each accumulator.
    per_sum = 6.12;
    /// Those for each vector that a thread fetches.
    per_fetch = 17.3;
    /// Those for each that it stores.
    per_store = 37.3;
    /// Those for the ends of a segment of C that is not whole vectors, if its elements are bytes.
    per_ragged_segment = 56.1;
    /// Those for each word of a fragment.
    per_word = 3.29;
    /// Those for each load of such a word.
    per_load = 0.0419;
    /// Those that a word takes besides if it is widened.
    per_widening = 0.0177;
    /// Those that it takes besides in a last step, which may pass the end of k.
    per_last_load = 3.8;
    /// Those for a task of one thread.
    per_thread_task = 276.0;
    /// Those for each of its steps.
    per_thread_step = 0.378;
    /// Those for each multiply-add of a thread.
    per_multiply = 1.19;
    /// A wavefront of shared memory.
    wavefront = 0.98;
    /// How many times longer than at their peak the tensor cores take in f64.
    f64_rate = 1.43;
    /// The conversion of a word to f64.
    widening = 0.541;
    /// How many times longer than at their peak they take in 16 or 8 bits.
    packed_rate = 2.51;
    /// The bytes that a segment wastes on its way from L2.
    segment_bytes = 176.0;
    /// Those that it wastes besides if other blocks fetch it too.
    contended_bytes = 151.0;
    /// The bytes that one of C wastes of memory.
    written_segment_bytes = 32.0;
    /// The bytes that one of A or B wastes of it.
    read_segment_bytes = 3.03;
}
