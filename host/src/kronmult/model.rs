//! The costs that the models of all kinds of pass add up.

use crate::cost::model;

model! {
    /// The start of a launch on the tensor cores.
    start = 1930.0;
    /// The share of a block's life that the card is not full at the end.
    tail = 0.361;
    /// A launch that joins partial sums.
    join = 5000.0;
    /// How many times longer than memory at its peak it takes over them.
    partials = 2.14;
    /// The same for what a pass reads.
    memory = 0.865;
    /// The same for what it writes.
    write_memory = 1.39;
    /// The same if it reads that first.
    update_memory = 2.73;
    /// The share of the shorter of work and memory that a block alone does not hide.
    unhidden = 0.419;
    /// The sectors that a row of a tile wastes.
    straddling = 1.37;

    /// How many times longer than at their peak the tensor cores take.
    tensor = 1.4;
    /// An instruction among many.
    instruction = 0.164;
    /// A wavefront of shared memory.
    wavefront = 0.0977;
    /// How many times more wavefronts an access to a fibre takes than one to a factor.
    conflicts = 19.4;
    /// The wavefronts of a plane of a pair of steps.
    plane_wavefronts = 44.8;
    /// A conversion between f32 and f64.
    conversion = 1.94;

    /// The instructions of a task, apart from what follows.
    per_task = 13.2;
    /// Those for every 16 of its fibres.
    per_fibre = 24.2;
    /// Those for every 16 × 8 of its results.
    per_result = 24.6;
    /// Those of them that it spares if its factor is held.
    spared_result = 6.0;
    /// Those for each turn of its loop.
    per_turn = 7.58;
    /// Those for each load in that loop.
    per_load = 0.043;
    /// Those for each plane of a pair of steps.
    per_plane = 35.5;
    /// Those of a warp for each job.
    per_job = 428.0;
    /// Those for each side of it that moves by a walk.
    per_side = 102.0;
    /// Those for each of its steps.
    per_step = 186.0;
    /// Those that start a walk.
    per_walk = 140.0;
    /// Those for each turn of one that fetches.
    per_fetch = 1.1;
    /// Those for each turn of one that updates.
    per_update = 85.0;
    /// Those that fetch a fragment.
    per_fragment = 47.9;
    /// Those for each wavefront of a running sum.
    per_addition = 0.146;

    /// What a warp that is alone takes for each cycle of the tensor cores at their peak.
    lone_tensor = 0.137;
    /// What it takes for an instruction of a step.
    lone_instruction = 6.99;
    /// What it takes besides for a turn of a task's loop.
    lone_turn = 5.88;
    /// What it takes for any other instruction.
    lone_move = 1.57;
    /// The wait for a tile.
    fetch_latency = 388.0;
    /// What that grows by for each cache line.
    arrival = 4.89;
    /// What it grows by for each line of the last result that leaves by TMA.
    departure = 4.44;
    /// What it grows by for each run.
    run = 24.4;
    /// The wait for the factors of a new item.
    refetch_latency = 2600.0;
    /// The wait in each turn of an update.
    update_latency = 961.0;
    /// The same if it only writes.
    write_latency = 240.0;
    /// A block, apart from its jobs.
    block = 36.2;

    /// What a launch of two passes takes besides.
    fused = 804.0;
    /// Its [tail](Self::tail), of the blocks of each pass.
    fused_tail = 0.704;
    /// The wait for a ticket.
    ticket = 8190.0;
    /// The bytes of a ring, for each multiprocessor, of which L2 keeps half.
    kept = 211_000.0;

    /// The start and the tail of a pass with the sum in strips.
    sum_start = 2940.0;
    /// How many times longer than at its peak memory takes.
    sum_memory = 0.864;
    /// What a turn takes of its multiprocessor, apart from its strips.
    sum_fetch = 12.3;
    /// What a strip takes of it, for each step on the tensor cores.
    sum_step = 4.34;
    /// The same for each byte of a lane's sums.
    sum_byte = 0.0746;
    /// The wait of a warp for a turn.
    sum_turn = 486.0;
    /// Its wait for an item's factor.
    sum_item = 507.0;
    /// Its wait for the first turn and for the output.
    sum_block = 4050.0;

    /// The start and the tail of a pass with the sum in bands.
    bands_start = 2400.0;
    /// How many times longer than at its peak memory takes.
    bands_memory = 0.615;
    /// The same for what it reads and then writes.
    bands_update_memory = 1.96;
    /// The sectors that a row of a tile wastes.
    bands_straddling = 0.29;
    /// An instruction on the tensor cores.
    bands_step = 4.57;
    /// What a turn of a warp takes besides.
    bands_turn = 10.9;
    /// The fetch of an element in each lane.
    bands_fetch = 1.94;
    /// Its update.
    bands_update = 7.64;
    /// The wait of a block for a turn.
    bands_wait = 356.0;
    /// Its wait for the first turn and for the output.
    bands_block = 4110.0;

    /// The launch that stacks the factors for a GEMM through all items, and the gap after it.
    stacking = 18_500.0;
    /// How many times longer that GEMM takes than its own model says.
    contraction = 1.1;

    /// The start and the tail of a launch of clusters.
    cluster_start = 5860.0;
    /// How many times longer than at its peak memory takes.
    cluster_memory = 1.24;
    /// A round, apart from its lines.
    cluster_round = 697.0;
    /// A line of a stage, along its last axis.
    cluster_line = 3.28;
    /// What that grows by for each of its bytes.
    cluster_byte = 0.0534;
    /// A byte of a vector that a block takes alone.
    block_byte = 0.116;
    /// A byte of y that a block writes.
    cluster_write = 0.104;
    /// The same if it reads that first.
    cluster_update = 0.153;

    /// The start and the tail of a pass over planes.
    planes_start = 5490.0;
    /// How many times longer than at its peak memory takes.
    planes_memory = 1.3;
    /// The same for what it reads and then writes.
    planes_update_memory = 2.3;
    /// An element of a band in every warp of a block, for each term of its two products.
    planes_step = 0.0793;
    /// What it takes besides.
    planes_element = 0.508;
    /// The wait of a warp for a plane.
    planes_turn = 508.0;
    /// The wait for the factors.
    planes_copy = 4040.0;
    /// What that grows by for each entry of one.
    planes_entry = 0.326;

    /// The start, the tail and the join of a launch that gives each item to a warp.
    assembled_start = 13_400.0;
    /// How many times longer than at its peak memory takes.
    assembled_memory = 1.03;
    /// An item in each warp.
    assembled_turn = 1840.0;
    /// The same with two factors in a side.
    assembled_paired_turn = 1820.0;

    /// The start and the tail of a launch for short vectors.
    short_start = 2560.0;
    /// A launch that joins partial sums.
    short_join = 8450.0;
    /// How many times longer than at its peak memory takes.
    short_memory = 0.82;
    /// An instruction among many.
    short_instruction = 0.218;
    /// One of a warp that is alone.
    short_lone = 4.47;
    /// The wait for a bundle.
    short_block = 3320.0;
    /// A wavefront of shared memory in a step.
    short_wavefront = 0.685;
    /// One in a fetch.
    short_copy = 7.9;
    /// The instructions of a warp for each bundle.
    short_per_warp = 9.14;
    /// Those for each step.
    short_per_step = 139.0;
    /// Those for each turn of a fetch.
    short_per_fetch = 35.2;
    /// Those for each turn of a step.
    short_per_turn = 51.6;
    /// Those for each column of the factor in such a turn.
    short_per_term = 36.0;

    /// The start and the tail of a launch of register tiles.
    fma_start = 7210.0;
    /// A launch that joins partial sums.
    fma_join = 8590.0;
    /// How many times longer than at its peak memory takes over the vectors that a pass reads.
    fma_memory = 0.671;
    /// The same for those that it writes.
    fma_write_memory = 0.909;
    /// The same if it reads them first.
    fma_update_memory = 2.12;
    /// The same for the factors.
    fma_factor_memory = 0.739;
    /// The same for the outputs of a sum, which the teams of a block read and write once between them.
    fma_sum_memory = 0.127;
    /// The sectors that a row of a tile wastes.
    fma_straddling = 1.73;
    /// The share of the shorter of arithmetic and memory that a block alone does not hide.
    fma_unhidden = 0.935;
    /// The share of the arithmetic that nothing hides.
    fma_exposed = 0.101;
    /// The wait of a block for a round.
    fma_block = 197.0;
    /// What that grows by for each step.
    fma_step = 28.3;
    /// The same for each instruction of a thread.
    fma_lone = 4.04;
    /// An instruction of a thread, among many.
    fma_instruction = 0.00938;
    /// The instructions of a thread for each tile.
    fma_per_tile = 531.0;
    /// Those for each step.
    fma_per_step = 96.6;
    /// Those for each byte that it holds in a step.
    fma_per_held = 0.528;
    /// Those for each word of a factor that it loads.
    fma_per_load = 0.0447;
    /// Those that move an element of a tile.
    fma_per_move = 9.02;
    /// Those that fetch an element of a factor.
    fma_per_fetch = 18.8;
}
