"""A sharded kronmult on several ranks, each of which runs this file."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import ferrokern as fk
import numpy as np
import pytest
from ferrokern.distributed import ShardedKronmultPlan, shard


def check(group, rank, make):
    rng = np.random.default_rng(0)
    # With one item, some ranks have none.
    for items in [1, 23]:
        a, b, x = (rng.standard_normal(shape) for shape in [(items, 3, 2), (2, 4), (items, 8)])
        rows, own = rng.integers(0, 5, items), shard(group, items)
        products = np.einsum("kij,lm,kjm->kil", a, b, x.reshape(-1, 2, 4)).reshape(-1, 6)
        operands = [make(a[own]), make(b)], make(x[own])
        found = ShardedKronmultPlan(group, *operands)(*operands)
        np.testing.assert_allclose(fk.to_numpy(found), products.sum(0))

        expected = np.full((rows.max() + 1, 6), 3.0)
        np.add.at(expected, rows, 2 * products)
        plan = ShardedKronmultPlan(group, *operands, output_index=rows[own])
        out = make(np.ones_like(expected))
        assert plan(*operands, out=out, alpha=2, beta=3) is out
        np.testing.assert_allclose(fk.to_numpy(out), expected)

    with pytest.raises(ValueError if rank == 1 else RuntimeError, match="row 9"):
        ShardedKronmultPlan(
            group, *operands, output_index=rows[own] * 0 + 9 * (rank == 1), outputs=5
        )
    with pytest.raises(ValueError, match="ranks differ"):
        ShardedKronmultPlan(group, *operands, output_index=rows[own], outputs=5 + rank)
    if rank == 1:
        with pytest.raises(ValueError, match="the plan is for"):
            plan(operands[0][:1], operands[1])
    else:
        assert np.isnan(fk.to_numpy(plan(*operands))).all()


@pytest.mark.parametrize("ranks", ["2", "3"])
def test_over_mpi(ranks):
    pytest.importorskip("mpi4py")
    if not (mpiexec := shutil.which("mpiexec", path=Path(sys.executable).parent)):
        pytest.skip("needs the mpich package")
    command = [mpiexec, "-n", ranks, sys.executable, "-m", "mpi4py", __file__]
    subprocess.run(command, check=True, timeout=120)


@pytest.mark.parametrize("ranks", [2, 3])
def test_over_torch_distributed(ranks, tmp_path):
    pytest.importorskip("torch")
    command, environment = [sys.executable, __file__], os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    processes = [
        subprocess.Popen([*command, tmp_path / "store", str(ranks), str(rank)], env=environment)
        for rank in range(ranks)
    ]
    try:
        assert [process.wait(120) for process in processes] == [0] * ranks
    finally:
        for process in processes:
            process.kill()


def test_what_is_no_group():
    with pytest.raises(TypeError, match="group of mpi4py"):
        shard(None, 3)


if __name__ == "__main__" and len(sys.argv) == 1:
    from mpi4py import MPI

    for make in [np.array, fk.to_device]:
        check(MPI.COMM_WORLD, MPI.COMM_WORLD.rank, make)
elif __name__ == "__main__":
    import torch

    store, ranks, rank = sys.argv[1], *map(int, sys.argv[2:])
    torch.distributed.init_process_group("gloo", f"file://{store}", world_size=ranks, rank=rank)
    on_gpu = [] if fk.device().name == "simulator" else [lambda x: torch.tensor(x, device="cuda")]
    for make in [np.array, fk.to_device, *on_gpu]:
        check(torch.distributed.group.WORLD, rank, make)
    torch.distributed.destroy_process_group()
