//! The costs that the models of all kinds of pass add up.

use crate::cost::model;

model! {
    /// The start of a launch on the tensor cores.
    start = 2020.0;
    /// The share of a block's life that the card is not full at the end.
    tail = 0.324;
    /// A launch that joins partial sums.
    join = 5820.0;
    /// How many times longer than memory at its peak it takes over them.
    partials = 2.18;
    /// The same for what a pass reads.
    memory = 0.894;
    /// The same for what it writes.
    write_memory = 1.36;
    /// The same if it reads that first.
    update_memory = 2.43;
    /// The share of the shorter of work and memory that a block alone does not hide.
    unhidden = 0.414;
    /// The sectors that a row of a tile wastes.
    straddling = 1.62;

    /// How many times longer than at their peak the tensor cores take.
    tensor = 1.38;
    /// An instruction among many.
    instruction = 0.176;
    /// A wavefront of shared memory.
    wavefront = 0.0964;
    /// How many times more wavefronts an access to a fibre takes than one to a factor.
    conflicts = 18.6;
    /// The wavefronts of a plane of a pair of steps.
    plane_wavefronts = 44.8;
    /// A conversion between f32 and f64.
    conversion = 1.91;

    /// The instructions of a task, apart from what follows.
    per_task = 13.0;
    /// Those for every 16 of its fibres.
    per_fibre = 23.1;
    /// Those for every 16 × 8 of its results.
    per_result = 20.3;
    /// Those for each turn of its loop.
    per_turn = 8.22;
    /// Those for each load in that loop.
    per_load = 0.0431;
    /// Those for each plane of a pair of steps.
    per_plane = 35.4;
    /// Those of a warp for each job.
    per_job = 443.0;
    /// Those for each side of it that moves by a walk.
    per_side = 118.0;
    /// Those for each of its steps.
    per_step = 179.0;
    /// Those that start a walk.
    per_walk = 127.0;
    /// Those for each turn of one that fetches.
    per_fetch = 1.09;
    /// Those for each turn of one that updates.
    per_update = 99.6;
    /// Those that fetch a fragment.
    per_fragment = 46.1;
    /// Those for each wavefront of a running sum.
    per_addition = 0.147;

    /// What a warp that is alone takes for each cycle of the tensor cores at their peak.
    lone_tensor = 0.136;
    /// What it takes for an instruction of a step.
    lone_instruction = 7.67;
    /// What it takes besides for a turn of a task's loop.
    lone_turn = 5.95;
    /// What it takes for any other instruction.
    lone_move = 1.42;
    /// The wait for a tile.
    fetch_latency = 376.0;
    /// What that grows by for each cache line.
    arrival = 5.61;
    /// What it grows by for each line of the last result that leaves by TMA.
    departure = 4.27;
    /// What it grows by for each run.
    run = 20.8;
    /// The wait for the factors of a new item.
    refetch_latency = 2540.0;
    /// The wait in each turn of an update.
    update_latency = 1030.0;
    /// The same if it only writes.
    write_latency = 257.0;
    /// A block, apart from its jobs.
    block = 36.1;

    /// What a launch of two passes takes besides.
    fused = 795.0;
    /// Its [tail](Self::tail), of the blocks of each pass.
    fused_tail = 0.795;
    /// The wait for a ticket.
    ticket = 6730.0;
    /// The bytes of a ring, for each multiprocessor, of which L2 keeps half.
    kept = 213_000.0;

    /// The start and the tail of a pass with the sum in registers.
    sum_start = 3060.0;
    /// How many times longer than at its peak memory takes.
    sum_memory = 1.03;
    /// What a turn takes of its multiprocessor, apart from its strips.
    sum_fetch = 12.0;
    /// What a strip takes of it, for each step on the tensor cores.
    sum_step = 4.0;
    /// The same for each byte of a lane's sums.
    sum_byte = 0.0644;
    /// The wait of a warp for a turn.
    sum_turn = 460.0;
    /// Its wait for an item's factor.
    sum_item = 541.0;
    /// Its wait for the first turn and for the output.
    sum_block = 4070.0;

    /// The launch that stacks the factors for a GEMM through all items, and the gap after it.
    stacking = 10_300.0;
    /// How many times longer that GEMM takes than its own model says.
    contraction = 1.25;

    /// The start and the tail of a launch of clusters.
    cluster_start = 9000.0;
    /// How many times longer than at its peak memory takes.
    cluster_memory = 1.1;
    /// The barriers of an item.
    cluster_round = 1500.0;
    /// A cube, to a warp that is alone.
    cluster_turn = 1000.0;
    /// A plane of a cube, among many.
    cluster_plane = 6.0;
    /// What that grows by for each byte of a row of the first factor.
    cluster_combination = 0.85;
    /// A byte of y that a block writes.
    cluster_write = 0.09;
    /// The same if it reads that first.
    cluster_update = 0.17;

    /// The start and the tail of a launch for short vectors.
    short_start = 2520.0;
    /// A launch that joins partial sums.
    short_join = 8450.0;
    /// How many times longer than at its peak memory takes.
    short_memory = 0.805;
    /// An instruction among many.
    short_instruction = 0.221;
    /// One of a warp that is alone.
    short_lone = 4.46;
    /// The wait for a bundle.
    short_block = 3350.0;
    /// A wavefront of shared memory in a step.
    short_wavefront = 0.675;
    /// One in a fetch.
    short_copy = 8.52;
    /// The instructions of a warp for each bundle.
    short_per_warp = 9.17;
    /// Those for each step.
    short_per_step = 153.0;
    /// Those for each turn of a fetch.
    short_per_fetch = 36.9;
    /// Those for each turn of a step.
    short_per_turn = 52.8;
    /// Those for each column of the factor in such a turn.
    short_per_term = 30.8;

    /// The start and the tail of a launch of register tiles.
    fma_start = 6150.0;
    /// A launch that joins partial sums.
    fma_join = 14_900.0;
    /// How many times longer than at its peak memory takes over the vectors that a pass reads.
    fma_memory = 0.621;
    /// The same for those that it writes.
    fma_write_memory = 1.23;
    /// The same if it reads them first.
    fma_update_memory = 2.38;
    /// The same for the factors.
    fma_factor_memory = 0.983;
    /// The same for the outputs of a sum, which the teams of a block read and write once between them.
    fma_sum_memory = 0.135;
    /// The sectors that a row of a tile wastes.
    fma_straddling = 0.931;
    /// The share of the shorter of arithmetic and memory that a block alone does not hide.
    fma_unhidden = 0.546;
    /// The share of the arithmetic that nothing hides.
    fma_exposed = 0.119;
    /// The wait of a block for a round.
    fma_block = 198.0;
    /// What that grows by for each step.
    fma_step = 28.4;
    /// The same for each instruction of a thread.
    fma_lone = 4.48;
    /// An instruction of a thread, among many.
    fma_instruction = 0.00898;
    /// The instructions of a thread for each tile.
    fma_per_tile = 478.0;
    /// Those for each step.
    fma_per_step = 96.8;
    /// Those for each byte that it holds in a step.
    fma_per_held = 0.537;
    /// Those for each word of a factor that it loads.
    fma_per_load = 0.0451;
    /// Those that move an element of a tile.
    fma_per_move = 9.04;
    /// Those that fetch an element of a factor.
    fma_per_fetch = 18.8;
}
