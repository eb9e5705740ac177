"""A batched kronmult whose items are sharded over the ranks of a job.

A group is a communicator of mpi4py's, or a process group of `torch.distributed`. Each rank chooses
its own device. This has been tested with several ranks on one GPU, and not on several GPUs.
"""

import math
import sys
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from ._dtypes import rule_of
from ._elementwise import copyto, to_numpy
from ._kronmult import Factor, Index, KronmultPlan, factor_rows, operands_of
from ._operands import Array

__all__ = ["ShardedKronmultPlan", "shard"]


def shard(group: Any, items: int) -> slice:
    """This rank's even share of so many items."""
    ranks = _ranks_of(group)
    return slice(items * ranks.rank // ranks.size, items * (ranks.rank + 1) // ranks.size)


class ShardedKronmultPlan:
    """A `KronmultPlan` for this rank's items, whose outputs are summed over all ranks.

    All items add into one vector, or with `output_index` into the rows of a table of `outputs`,
    which by default ends with the last row that any rank names. Every rank must make the plan and
    call it, even with no items. If one cannot make it, all raise.
    """

    def __init__(
        self,
        group: Any,
        factors: Sequence[Factor],
        x: Array,
        *,
        kronecker_sum: bool = False,
        factor_index: Sequence[Index | None] = (),
        input_index: Index | None = None,
        output_index: Index | None = None,
        outputs: int | None = None,
    ) -> None:
        self._ranks = _ranks_of(group)
        self._device = x.device if _is_tensor(x) else "cpu"

        def describe() -> tuple[Any, int]:
            dtype = rule_of("kronmult")(*(array.dtype for array in operands_of(factors, x))).result
            kind = dtype, math.prod(map(factor_rows, factors)), output_index is None, outputs
            rows = np.empty(0) if output_index is None else to_numpy(output_index)
            return kind, int(rows.max(initial=0)) + 1 if rows.size else 0

        def plan() -> None:
            self._plan = KronmultPlan(
                factors,
                x,
                sum=output_index is None,
                kronecker_sum=kronecker_sum,
                factor_index=factor_index,
                input_index=input_index,
                output_index=output_index,
                out=SimpleNamespace(shape=self._shape),
            )

        kinds, rows = zip(*self._on_all(describe), strict=True)
        if len(set(kinds)) > 1:
            raise ValueError(f"kronmult: the ranks differ in their outputs' type or shape: {kinds}")
        self._dtype, length, sums, _ = kinds[0]
        self._shape = (length,) if sums else (max(rows) if outputs is None else outputs, length)
        self._on_all(plan)

    def __call__(
        self,
        factors: Sequence[Factor],
        x: Array,
        *,
        out: Array | None = None,
        alpha: complex = 1,
        beta: complex = 0,
    ) -> Array:
        """alpha times the sum over all ranks, plus beta times the first rank's `out`.

        Every rank gets it. A rank that fails raises, and the others then get NaN.
        """
        try:
            if out is not None and str(out.dtype).removeprefix("torch.") != self._dtype:
                raise TypeError(f"kronmult: `out` must hold {self._dtype}, not {out.dtype}")
            own = beta if out is None or self._ranks.rank == 0 else 0
            y = self._plan(factors, x, out=out, alpha=alpha, beta=own)
        except Exception:
            self._ranks.add_nan(self._shape, self._dtype, self._device)
            raise
        self._ranks.add_up(y)
        return y

    def _on_all(self, function: Any) -> list[Any]:
        """What it returns on each rank. If it raises on any, so does this on all."""
        try:
            own = function()
        except Exception as error:
            self._ranks.gather((f"{type(error).__name__}: {error}", None))
            raise
        gathered = self._ranks.gather((None, own))
        for rank, (failure, _) in enumerate(gathered):
            if failure:
                raise RuntimeError(f"kronmult: rank {rank} failed with {failure}")
        return [returned for _, returned in gathered]


class _Mpi:
    """Sums pass through the host, so MPI need not know CUDA."""

    def __init__(self, group: Any) -> None:
        self.group, self.rank, self.size = group, int(group.rank), int(group.size)

    def gather(self, own: Any) -> list[Any]:
        return list(self.group.allgather(own))

    def add_up(self, y: Array) -> None:
        values = np.ascontiguousarray(to_numpy(y))
        self.group.Allreduce(sys.modules["mpi4py.MPI"].IN_PLACE, values)
        _write(y, values)

    def add_nan(self, shape: Sequence[int], dtype: str, _: Any) -> None:
        self.add_up(np.full(shape, np.nan, dtype))


class _Torch:
    """Tensors are summed where they lie, and other arrays on the host."""

    def __init__(self, group: Any) -> None:
        self.torch: Any = sys.modules["torch"]
        self.group, self.rank, self.size = group, int(group.rank()), int(group.size())

    def gather(self, own: Any) -> list[Any]:
        gathered = [None] * self.size
        self.torch.distributed.all_gather_object(gathered, own, self.group)
        return gathered

    def add_up(self, y: Array) -> None:
        values = (y if _is_tensor(y) else self.torch.from_numpy(np.array(to_numpy(y)))).contiguous()
        self.torch.distributed.all_reduce(values, group=self.group)
        _write(y, values)

    def add_nan(self, shape: Sequence[int], dtype: str, device: Any) -> None:
        self.add_up(
            self.torch.full(shape, math.nan, dtype=getattr(self.torch, dtype), device=device)
        )


def _ranks_of(group: Any) -> _Mpi | _Torch:
    if hasattr(group, "Allreduce"):
        return _Mpi(group)
    if hasattr(group, "allreduce"):
        return _Torch(group)
    raise TypeError(f"expected a group of mpi4py's or of torch.distributed, not {group!r}")


def _is_tensor(array: Any) -> bool:
    return "torch" in sys.modules and bool(sys.modules["torch"].is_tensor(array))


def _write(y: Array, values: Array) -> None:
    if values is not y:
        (np.copyto if isinstance(y, np.ndarray) else copyto)(y, values)
