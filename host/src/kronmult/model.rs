//! The costs that the models of the three kinds of pass add up.

use crate::cost::model;

model! {
    /// The start of a launch on the tensor cores.
    start = 1820.0;
    /// The share of a block's life that the card is not full at the end.
    tail = 0.307;
    /// A launch that joins partial sums.
    join = 6440.0;
    /// How many times longer than memory at its peak it takes over them.
    partials = 2.02;
    /// The same for what a pass reads.
    memory = 0.953;
    /// The same for what it writes.
    write_memory = 1.22;
    /// The same if it reads that first.
    update_memory = 2.55;
    /// The share of the shorter of work and memory that a block alone does not hide.
    unhidden = 0.2;
    /// The sectors that a row of a tile wastes.
    straddling = 1.58;

    /// How many times longer than at their peak the tensor cores take.
    tensor = 1.4;
    /// An instruction among many.
    instruction = 0.181;
    /// A wavefront of shared memory.
    wavefront = 0.114;
    /// How many times more wavefronts an access to a fibre takes than one to a factor.
    conflicts = 14.5;
    /// The wavefronts of a plane of a pair of steps.
    plane_wavefronts = 74.4;
    /// A conversion between f32 and f64.
    conversion = 1.31;

    /// The instructions of a task, apart from what follows.
    per_task = 20.3;
    /// Those for every 16 of its fibres.
    per_fibre = 18.8;
    /// Those for every 16 × 8 of its results.
    per_result = 16.8;
    /// Those for each turn of its loop.
    per_turn = 10.6;
    /// Those for each load in that loop.
    per_load = 0.0643;
    /// Those for each plane of a pair of steps.
    per_plane = 35.0;
    /// Those of a warp for each job.
    per_job = 639.0;
    /// Those for each of its steps.
    per_step = 124.0;
    /// Those that start a walk.
    per_walk = 134.0;
    /// Those for each turn of one that fetches.
    per_fetch = 1.53;
    /// Those for each turn of one that updates.
    per_update = 135.0;
    /// Those that fetch a fragment.
    per_fragment = 29.3;
    /// Those for each wavefront of a running sum.
    per_addition = 0.185;

    /// What a warp that is alone takes for each cycle of the tensor cores at their peak.
    lone_tensor = 0.2;
    /// What it takes for an instruction of a step.
    lone_instruction = 6.97;
    /// What it takes besides for a turn of a task's loop.
    lone_turn = 7.65;
    /// What it takes for any other instruction.
    lone_move = 1.35;
    /// The wait for a tile.
    fetch_latency = 423.0;
    /// What that grows by for each cache line.
    arrival = 10.3;
    /// The wait for the factors of a new item.
    refetch_latency = 1130.0;
    /// The wait in each turn of an update.
    update_latency = 1010.0;
    /// The same if it only writes.
    write_latency = 253.0;
    /// A block, apart from its jobs.
    block = 57.6;

    /// What a launch of two passes takes besides.
    fused = 2350.0;
    /// Its [tail](Self::tail), of the blocks of each pass.
    fused_tail = 0.67;
    /// The wait for a ticket.
    ticket = 5590.0;
    /// The bytes of a ring, for each multiprocessor, of which L2 keeps half.
    kept = 200_000.0;


    /// The start and the tail of a launch for short vectors.
    short_start = 4020.0;
    /// A launch that joins partial sums.
    short_join = 6960.0;
    /// How many times longer than at its peak memory takes.
    short_memory = 1.01;
    /// An instruction among many.
    short_instruction = 0.238;
    /// One of a warp that is alone.
    short_lone = 5.18;
    /// The wait for a bundle.
    short_block = 1870.0;
    /// A wavefront of shared memory in a step.
    short_wavefront = 0.9;
    /// One in a fetch.
    short_copy = 5.31;
    /// The instructions of a warp for each bundle.
    short_per_warp = 12.9;
    /// Those for each step.
    short_per_step = 147.0;
    /// Those for each turn of a fetch.
    short_per_fetch = 48.7;
    /// Those for each turn of a step.
    short_per_turn = 49.2;
    /// Those for each column of the factor in such a turn.
    short_per_term = 22.4;

    /// The start and the tail of a launch of register tiles.
    fma_start = 6050.0;
    /// A launch that joins partial sums.
    fma_join = 12_600.0;
    /// How many times longer than at its peak memory takes over the vectors that a pass reads.
    fma_memory = 0.662;
    /// The same for those that it writes.
    fma_write_memory = 0.854;
    /// The same if it reads them first.
    fma_update_memory = 2.18;
    /// The same for the factors.
    fma_factor_memory = 0.875;
    /// The same for the outputs of a sum, which the teams of a block read and write once between them.
    fma_sum_memory = 0.173;
    /// The sectors that a row of a tile wastes.
    fma_straddling = 1.18;
    /// The share of the shorter of arithmetic and memory that a block alone does not hide.
    fma_unhidden = 0.602;
    /// The share of the arithmetic that nothing hides.
    fma_exposed = 0.248;
    /// The wait of a block for a round.
    fma_block = 365.0;
    /// What that grows by for each step.
    fma_step = 24.4;
    /// The same for each instruction of a thread.
    fma_lone = 4.93;
    /// An instruction of a thread, among many.
    fma_instruction = 0.00868;
    /// The instructions of a thread for each tile.
    fma_per_tile = 488.0;
    /// Those for each step.
    fma_per_step = 58.4;
    /// Those for each byte that it holds in a step.
    fma_per_held = 0.317;
    /// Those for each word of a factor that it loads.
    fma_per_load = 0.0815;
    /// Those that move an element of a tile.
    fma_per_move = 10.9;
    /// Those that fetch an element of a factor.
    fma_per_fetch = 16.7;
}
