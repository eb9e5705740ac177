//! The costs that [GEMM's model](super::cost) adds up.

use crate::cost::model;

model! {
    /// How many times longer than at its peak memory takes over a read.
    reading = 0.847;
    /// The same for a write.
    writing = 0.915;
    /// The share of its size that C takes besides, if it is written in pieces that straddle sectors.
    ragged_writing = 1.33;
    /// A launch for a split-K reduction.
    reduction = 4360.0;
    /// Each split that it adds.
    reduction_split = 10.2;
    /// How many times longer than memory at its peak it takes over the partial products.
    partials = 1.46;
    /// An element of C that it writes to a row that is not contiguous.
    reduction_scattered = 6.18;
    /// A launch that realigns both operands.
    realignment = 6050.0;
    /// Each operand that it realigns.
    realigned_operand = 708.0;
    /// How many times longer than memory at its peak it takes over their bytes.
    realigning = 1.8;
    /// A launch that repacks an operand in any other way.
    repacking = 10_000.0;
    /// How many times longer than memory at its peak it takes over its bytes.
    turning = 2.56;
    /// A byte on its way from L2 to a multiprocessor.
    l2_byte = 0.0131;

    /// A launch of `cp.async` pipelines, before and after memory is busy.
    pipeline_start = 2130.0;
    /// One of its blocks, apart from its loop.
    pipeline_block = 2210.0;
    /// The wait for a stage, if no other is in flight.
    pipeline_stage = 1660.0;
    /// How many times longer its arithmetic takes than its rate says.
    pipeline_rate = 0.985;
    /// The same if it has K slices, whose rate is that of a block alone.
    sliced_rate = 0.629;
    /// The same if it widens to f64.
    widened_rate = 0.823;
    /// How many times longer a block of four warps takes if it is alone.
    pipeline_alone = 0.939;
    /// The same for one of eight.
    large_alone = 0.702;
    /// The bytes that a piece of a line wastes if it straddles a cache line.
    straddled_line = 231.0;
    /// Those that it wastes besides if it straddles a sector.
    straddled_sector = 110.0;
    /// What it takes besides, for each element that it fetches singly.
    fetched_element = 0.0114;
    /// The same beside the tensor cores.
    unaligned_element = 0.0158;
    /// The same at run-time strides.
    strided_element = 0.311;
    /// An element of C that it writes in a run.
    stored_element = 0.158;
    /// One that it writes singly.
    ragged_element = 1.25;
    /// One in a row that is not contiguous.
    scattered_element = 0.47;
    /// An element that it would write in a run of four, but writes singly.
    ragged_run_element = 0.593;
    /// The same in a row that is not contiguous.
    scattered_run_element = 1.12;
    /// An element that its K slices add up.
    sliced_element = 0.141;
    /// What a block takes of a multiprocessor, apart from its loop and its elements.
    pipeline_setup = 955.0;
    /// The bytes of memory that a piece of a line wastes if it straddles a cache line.
    pipeline_reading = 71.4;
    /// The share of the shorter of its work and memory that a block alone does not hide.
    pipeline_unhidden = 0.228;

    /// A launch of teams with no pipeline, before and after memory is busy.
    tiny_start = 2300.0;
    /// A round of a team.
    tiny_round = 4940.0;
    /// What its block takes of a multiprocessor in that round, besides the arithmetic.
    tiny_block = 77.1;
    /// An element of its frames, if that is narrower than a word.
    tiny_narrow = 0.0682;
    /// How many times longer its arithmetic takes than its rate says.
    tiny_rate = 1.08;
    /// An element of C.
    tiny_element = 0.408;
    /// One in a row that is not contiguous.
    tiny_scattered = 0.69;
    /// The share of the shorter of its work and memory that is not hidden.
    tiny_unhidden = 0.104;

    /// A launch of blocks that gather their operands, before and after memory is busy.
    gathered_start = 730.0;
    /// One of its blocks, apart from its stages.
    gathered_block = 329.0;
    /// The wait for a stage.
    gathered_stage = 3280.0;
    /// What a block takes of a multiprocessor, apart from its elements.
    gathered_setup = 687.0;
    /// An element of a stage.
    gathered_element = 0.167;
    /// What one takes besides if it exists.
    gathered_load = 0.0117;
    /// The same if its lines lie across k.
    gathered_across = 0.292;
    /// An element of C.
    gathered_store = 0.139;

    /// A persistent launch, before and after memory is busy.
    persistent_start = 821.0;
    /// One of its blocks, apart from its jobs.
    persistent_block = 2860.0;
    /// What it takes besides with a second warpgroup of consumers.
    wide_block = 236.0;
    /// The same if an operand comes by words.
    word_block = 354.0;
    /// The same if it is in a cluster.
    cluster = 378.0;
    /// How many times longer its arithmetic takes than its rate says.
    persistent_rate = 0.987;
    /// The same for `wgmma`.
    wgmma_rate = 0.746;
    /// The least for one of its stages.
    persistent_stage = 9.66;
    /// What that grows by for each byte of the stage, since fewer are then in flight.
    stage_byte = 0.0153;
    /// A byte that TMA fetches.
    tma_byte = 0.0126;
    /// What it takes besides if every multiprocessor is at work.
    crowded_byte = 0.00602;
    /// A byte of a box that is not swizzled.
    padded_byte = 0.0261;
    /// What one takes besides if it does not exist.
    missing_byte = 0.0357;
    /// The bytes that a line of a box wastes if it straddles a cache line.
    tma_straddled_line = 54.3;
    /// Those that it wastes besides if it straddles a sector.
    tma_straddled_sector = 170.0;
    /// An operand of a stage that comes by words.
    word_stage = 40.1;
    /// A byte of it.
    word_byte = 0.0493;
    /// A job, apart from its stages and its elements.
    persistent_job = 248.0;
    /// The share of a stage that is left if two blocks are on a multiprocessor.
    paired_stage = 1.0;
    /// The same for the rest of a job.
    paired_ending = 0.935;
    /// A byte of C that leaves by TMA.
    staged_byte = 0.0354;
    /// One that is staged, but must leave by plain stores of words.
    plain_byte = 0.12;
    /// An element that must leave by itself.
    plain_element = 0.468;
    /// The same in a wide tile.
    staged_element = 0.256;
    /// One whose row is not contiguous.
    staged_scattered = 3.59;
    /// A byte that leaves straight from the registers, in a run.
    unstaged_byte = 0.0306;
    /// One that leaves in a single element.
    ragged_byte = 0.306;
    /// An element that leaves them for a row that is not contiguous.
    unstaged_scattered = 0.671;
    /// The bytes of memory that a line of a box wastes if it straddles a cache line.
    tma_reading = 13.5;
    /// The same if an operand comes by words.
    word_reading = 18.9;
    /// The share of the shorter of its work and memory that is not hidden.
    persistent_unhidden = 0.218;
    /// The same for `wgmma`.
    wgmma_unhidden = 0.0273;

    /// A launch of flexible blocks, before and after memory is busy.
    flexible_start = 787.0;
    /// The share of the first blocks' first fetches that nothing hides.
    first_fetch = 1.62;
    /// The share of the first blocks' work that nothing hides, since they are all in step.
    first_work = 0.184;
    /// One of its blocks, apart from its instructions.
    flexible_block = 918.0;
    /// The wait for a stage, if no other is in flight.
    flexible_stage = 1130.0;
    /// The share of its work that a block alone takes besides, since it fetches, multiplies and stores in turn.
    flexible_phases = 0.384;
    /// The share of the shorter of its work and memory that a block alone does not hide.
    flexible_unhidden = 0.222;
    /// An instruction of a warp that is alone.
    lone_instruction = 6.76;
    /// A wavefront of shared memory that such a warp waits for.
    lone_wavefront = 0.444;
    /// An instruction among many.
    instruction = 0.333;
    /// The instructions of a warp, apart from its loops.
    per_warp = 2.97;
    /// Those for each stage.
    per_stage = 339.0;
    /// Those for each task.
    per_task = 134.0;
    /// Those for each of its steps.
    per_step = 1.2;
    /// The same if several elements make a word.
    per_narrow_step = 6.08;
    /// Those for each accumulator.
    per_sum = 7.72;
    /// Those for each vector that a thread fetches.
    per_fetch = 18.2;
    /// Those for each that it stores.
    per_store = 26.5;
    /// Those for the ends of a segment of C that is not whole vectors, if its elements are bytes.
    per_ragged_segment = 96.9;
    /// Those for each word of a fragment.
    per_word = 2.97;
    /// Those for each load of such a word.
    per_load = 0.0375;
    /// Those that a word takes besides if it is widened.
    per_widening = 0.0189;
    /// Those that it takes besides in a last step, which may pass the end of k.
    per_last_load = 2.4;
    /// Those for a task of one thread.
    per_thread_task = 268.0;
    /// Those for each of its steps.
    per_thread_step = 0.379;
    /// Those for each multiply-add of a thread.
    per_multiply = 1.03;
    /// A wavefront of shared memory.
    wavefront = 1.05;
    /// How many times longer than at their peak the tensor cores take in f64.
    f64_rate = 1.42;
    /// The conversion of a word to f64.
    widening = 0.538;
    /// How many times longer than at their peak they take in 16 or 8 bits.
    packed_rate = 2.58;
    /// The bytes that a segment wastes on its way from L2.
    segment_bytes = 145.0;
    /// Those that it wastes besides if other blocks fetch it too.
    contended_bytes = 113.0;
    /// The bytes that one of C wastes of memory.
    written_segment_bytes = 32.6;
    /// The bytes that one of A or B wastes of it.
    read_segment_bytes = 4.7;
}
