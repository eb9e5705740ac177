"""Calls in the CUDA graphs of PyTorch and CuPy.

They run in a process apart from JAX, whose thread that polls its streams spoils a capture.
"""

import gc
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor

import ferrokern as fk
import numpy as np
import pytest
from conftest import on_gpu

RNG = np.random.default_rng(0)


@pytest.fixture(scope="module")
def apart():
    on_gpu("torch")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        yield lambda function, *arguments: process.submit(function, *arguments).result()


class Torch:
    def __init__(self):
        import torch

        self.torch, self.graph = torch, torch.cuda.CUDAGraph()
        self.array, self.replay = lambda x: torch.tensor(x, device="cuda"), self.graph.replay

    def capture(self, work):
        with self.torch.cuda.graph(self.graph):
            return work()


class Cupy:
    def __init__(self):
        import cupy

        self.array, self.stream = cupy.array, cupy.cuda.Stream(non_blocking=True)
        self.synchronize = cupy.cuda.Device().synchronize

    def capture(self, work):
        self.synchronize()
        with self.stream:
            self.stream.begin_capture()
            results = work()
            self.graph = self.stream.end_capture()
        return results

    def replay(self):
        self.synchronize()
        self.graph.launch(self.stream)
        self.synchronize()


def definite(batch, n):
    a = RNG.standard_normal((batch, n, n))
    return a @ a.mT / n + np.eye(n)


def capture_every_operation(library, batch, n):
    library, constant = library(), RNG.standard_normal(n)
    a, b = library.array(definite(batch, n)), library.array(definite(batch, n))
    x, rows = library.array(RNG.standard_normal((batch, n * n))), np.arange(batch) % 2
    kept = [fk.LU(b), fk.KronmultPlan([a, b], x, output_index=rows), fk.to_device(constant)]

    def work():
        lu, plan, own = kept
        return [
            *(fk.sum(a), fk.max(a, (0, 2)), fk.add(a, constant), fk.add(a, own), fk.matmul(a, b)),
            *(function(a, check=False) for function in (fk.inv, fk.cholesky, fk.pinv)),
            *(function(a, b, check=False) for function in (fk.solve, fk.lstsq)),
            fk.newton_inverse(a, max_steps=30, check=False),
            *(*fk.slogdet(a), *fk.qr(a, check=False), *fk.eigh(a, check=False)),
            *(*fk.svd(a, check=False), fk.Cholesky(a, check=False).solve(b), lu.solve(a)),
            *(fk.kronmult([a, b], x, output_index=rows), plan([a, b], x)),
            fk.kronsolve([a, b], x, check=False),
        ]

    results = library.capture(work)
    for is_last in [False, True]:
        fk.copyto(a, definite(batch, n))
        expected = [*map(fk.to_numpy, work())]
        if is_last:
            kept.clear()
            gc.collect()
            fk.synchronize()
            _poison = [fk.full(size, np.nan) for size in (n, batch * n, batch * n * n) * 4]
        library.replay()
        for place, (found, wanted) in enumerate(zip(results, expected, strict=True)):
            np.testing.assert_array_equal(fk.to_numpy(found), wanted, err_msg=f"result {place}")


@pytest.mark.parametrize("library", [Torch, Cupy])
@pytest.mark.parametrize("shape", [(2000, 5), (3, 150)])
def test_a_replay_gives_the_bits_of_the_calls(apart, library, shape):
    apart(capture_every_operation, library, *shape)


def capture_what_waits(library):
    library = library()
    a, index = library.array(np.eye(2)), library.array(np.zeros(2, "int64"))
    lu = fk.LU(a)

    def work():
        doubled = fk.add(a, a)
        for waits in [fk.inv, fk.LU, fk.qr, fk.to_numpy, fk.to_device, lambda _: lu.rcond()]:
            with pytest.raises(ValueError, match="cannot be part of a graph"):
                waits(a)
        with pytest.raises(ValueError, match="cannot be part of a graph"):
            fk.kronmult([a], a, output_index=index)
        return fk.multiply(doubled, doubled)

    result = library.capture(work)
    fk.copyto(a, 3)
    library.replay()
    assert result.tolist() == [[36, 36]] * 2


@pytest.mark.parametrize("library", [Torch, Cupy])
def test_a_call_that_waits_says_so_and_leaves_the_capture_whole(apart, library):
    apart(capture_what_waits, library)


def capture_on_a_stream_in_use():
    import torch

    x, graph = torch.ones(8, device="cuda"), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        fk.add(x, x, out=x)
        graph.capture_begin()
        fk.multiply(x, 3, out=x)
        time.sleep(0.2)
        graph.capture_end()
        graph.replay()
        assert x.tolist() == [6] * 8


def test_a_capture_may_follow_a_call_on_its_stream(apart):
    apart(capture_on_a_stream_in_use)


def capture_large_scratch_many_times():
    import torch

    a = torch.eye(512, device="cuda").expand(1024, -1, -1)
    for _ in range(100):
        Torch().capture(lambda: fk.det(a))
    free, total = torch.cuda.mem_get_info()
    assert free > total / 2


def test_a_graphs_memory_goes_with_it(apart):
    apart(capture_large_scratch_many_times)


def compile_to_graphs():
    import test_torch
    from torch._dynamo.utils import counters

    test_torch.compare_compiled(mode="reduce-overhead")
    assert not counters["inductor"]["cudagraph_skips"]


def test_pytorchs_compiler_replays_every_operator(apart):
    apart(compile_to_graphs)
