"""A batched kronmult, sharded over the ranks of an MPI job with a GPU for each.

    mpiexec -n 2 python sharded_kronmult.py [RESULT.npy]

Each rank takes a share of the items, and items of several ranks add into the same outputs.
"""

import sys

import ferrokern as fk
import numpy as np
from ferrokern.distributed import ShardedKronmultPlan, shard
from mpi4py import MPI

ITEMS, OUTPUTS, DIMENSIONS, N = 1001, 16, 3, 4


def main() -> None:
    world = MPI.COMM_WORLD
    rank_on_node = world.Split_type(MPI.COMM_TYPE_SHARED).Get_rank()
    if gpus := fk.gpu_count():
        fk.set_device(f"gpu:{rank_on_node % gpus}")

    # Every rank draws the same problem.
    rng, own = np.random.default_rng(0), shard(world, ITEMS)
    factors = [fk.to_device(a[own]) for a in rng.standard_normal((DIMENSIONS, ITEMS, N, N))]
    x = fk.to_device(rng.standard_normal((ITEMS, N**DIMENSIONS))[own])
    plan = ShardedKronmultPlan(world, factors, x, output_index=rng.integers(0, OUTPUTS, ITEMS)[own])

    y = fk.to_numpy(plan(factors, x))
    if world.rank == 0:
        print(f"{world.size} ranks on {fk.device().name}: the norm of y is {fk.norm(y):.12f}")
        if len(sys.argv) > 1:
            np.save(sys.argv[1], y)


if __name__ == "__main__":
    main()
