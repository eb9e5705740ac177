//! The kernels' const parameters by name, which Rust has no syntax for. Each kernel says what its own mean.

macro_rules! gemv {
    ($a:ty, $b:ty, lanes $lanes:literal) => { Gemv<$a, $b, $lanes> };
}

macro_rules! tiny {
    ($a:ty, $b:ty, down $down:literal, rows $rows:literal, columns $columns:literal) => { Tiny<$a, $b, $down, $rows, $columns> };
}

macro_rules! packed {
    ($m:ty, tiles $tiles:literal) => { Packed<$m, $tiles> };
}

macro_rules! wgmma {
    ($m:ty, $l:ty, groups $groups:literal, tiles $tiles:literal, cluster $cluster:literal) => { WarpSpecialized<Wgmma<$m, $l, $groups, $tiles, $cluster>> };
}

macro_rules! gathered {
    ($m:ty, down $down:literal, tiles ($rows:literal, $columns:literal), depth $depth:literal) => { Gathered<OneStage<$m, $down, $rows, $columns, $depth>, { 4 * $rows * $columns }> };
}

macro_rules! warp_task {
    ($t:ty, $m:ty, down $down:literal, across $across:literal, registers $registers:literal) => { Flexible<WarpTask<$t, $m, $down, $across>, $registers> };
}

macro_rules! thread_task {
    ($t:ty, registers $registers:literal) => { Flexible<ThreadTask<$t>, $registers> };
}

macro_rules! realign {
    (launches_dependents $launches_dependents:literal) => { Realign<$launches_dependents> };
}

macro_rules! own_rows {
    ($t:ty, size $size:literal, rows $rows:literal) => { Newton<OwnRows<$t, $size, $rows>> };
}

macro_rules! patches {
    ($t:ty, down $down:literal, rows $rows:literal, columns $columns:literal) => { Newton<Patches<$t, $down, $rows, $columns>> };
}

macro_rules! strips {
    ($t:ty, $m:ty, tiles $tiles:literal, chunk $chunk:literal, parts $parts:literal) => { Newton<Strips<$t, f64, $m, $tiles, $chunk, $parts, 0>> };
    ($t:ty, $m:ty, tiles $tiles:literal, chunk $chunk:literal, a in $a:ty) => { Newton<Strips<$t, $a, $m, $tiles, $chunk, 1, 0>> };
    ($t:ty, $m:ty, tiles $tiles:literal, rim $rim:literal) => { Newton<Strips<$t, f64, $m, $tiles, $tiles, 1, $rim>> };
}

macro_rules! in_memory {
    ($job:ty, $t:ty, threads $threads:literal) => { Decompose<$job, $t, InMemory<1, $threads>> };
}

macro_rules! step {
    ($t:ty, across $across:literal, ahead $ahead:literal, warps $warps:literal) => { Step<$t, $across, $ahead, $warps> };
}

macro_rules! polar_mma {
    ($m:ty, down $down:literal, across $across:literal) => { Polar<MmaTile<$m, $down, $across>> };
}

macro_rules! polar_half {
    ($t:ty, down $down:literal, across $across:literal) => { Polar<HalfTile<$t, $down, $across>> };
}

macro_rules! polar_fma {
    ($t:ty, down $down:literal) => { Polar<FmaTile<$t, $down, 1>> };
}

macro_rules! eliminate {
    ($p:ty, $t:ty, rows $rows:literal, columns $columns:literal, slabs $slabs:literal) => { Eliminate<$p, $t, $rows, $columns, $slabs> };
}

macro_rules! panel {
    ($t:ty, width $width:literal, threads $threads:literal, cluster $cluster:literal) => { FactorPanel<$t, $width, $threads, $cluster> };
}

macro_rules! look_ahead {
    ($update:ty, cluster $cluster:literal) => { LookAhead<$update, $cluster> };
}

macro_rules! trsv {
    ($t:ty, size $size:literal) => { Trsv<$t, $size> };
}

macro_rules! by_panels {
    ($kernel:ident, $t:ty, size $size:literal, width $width:literal) => { $kernel<$t, $size, $width> };
}

macro_rules! in_thread {
    ($kernel:ident, $t:ty, size $size:literal) => { $kernel<$t, $size> };
    ($kernel:ident, $job:ty, $t:ty, size $size:literal) => { $kernel<$job, $t, $size> };
}

macro_rules! in_registers {
    ($job:ty, $t:ty, lanes $lanes:literal, rows $rows:literal, columns $columns:literal, group $group:literal, registers $registers:literal) => {
        Decompose<$job, $t, RegisterColumns<$lanes, $rows, $columns, $group, $registers>>
    };
}

macro_rules! tiny_full_rank {
    ($t:ty, size $size:literal) => { TinyFullRank<$t, $size, { 2 * $size }, { $size + 1 }> };
}

macro_rules! pass {
    ($t:ty, size $size:literal, planes $planes:literal, lines $lines:literal, threads $threads:literal) => { Pass<$t, $size, $planes, $lines, $threads> };
}

macro_rules! mma_pass {
    ($t:ty, down $down:literal, across $across:literal, registers $registers:literal) => { MmaPass<$t, $down, $across, $registers, false> };
    ($t:ty, down $down:literal, across $across:literal, registers $registers:literal, holds) => { MmaPass<$t, $down, $across, $registers, true> };
}

macro_rules! sum_in_bands {
    ($t:ty, across $across:literal, width $width:literal, blocks $blocks:literal, holds $holds:literal) => { SumInBands<$t, $across, $width, $blocks, $holds> };
}

macro_rules! sum_in_strips {
    ($t:ty, size $size:literal, strips $strips:literal, registers $registers:literal) => { SumInStrips<$t, $size, $strips, $registers> };
}

macro_rules! cluster_pass {
    ($t:ty, size $size:literal, cluster $cluster:literal, rows $rows:literal, producers_start $start:literal) => {
        ClusterPass<$t, $size, $cluster, $rows, $start>
    };
}

macro_rules! block_pass {
    ($t:ty, size $size:literal, turns $turns:literal) => { BlockPass<$t, $size, $turns> };
}

macro_rules! planes {
    ($t:ty, down $down:literal, across $across:literal) => { Planes<$t, $down, $across> };
}

macro_rules! assembled {
    ($t:ty, factors $factors:literal) => { Assembled<$t, $factors> };
}

macro_rules! split_k {
    ($t:ty, dependent_launch $dependent_launch:literal) => { SplitKReduction<$t, $dependent_launch> };
}

macro_rules! join {
    ($t:ty, dependent_launch $dependent_launch:literal) => { Join<$t, $dependent_launch> };
}

macro_rules! symmetrize {
    ($t:ty, dependent_launch $dependent_launch:literal) => { Symmetrize<$t, $dependent_launch> };
}

macro_rules! tiled {
    ($params:ty, $update:ty, rows $rows:literal) => { Tiled<$params, $update, $rows> };
}
