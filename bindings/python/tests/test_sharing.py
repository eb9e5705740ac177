"""Arrays of other libraries: no copies, stream order, lifetimes and threads."""

import multiprocessing
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import ferrokern as fk
import numpy as np
import pytest

BUSY_CYCLES = 200_000_000
PER_THREAD_STREAM = 2


class Foreign:
    """An array of a library that Ferrokern knows only by DLPack, and an old version at that."""

    def __init__(self, values):
        self.array = fk.to_device(values)
        self.shape, self.dtype, self.capsules = values.shape, values.dtype, []
        self.__dlpack_device__ = self.array.__dlpack_device__

    def __dlpack_device__(self): ...

    def __dlpack__(self, stream=None):
        self.capsules.append(self.array.__dlpack__(stream=stream))
        return self.capsules[-1]


def test_any_dlpack_array_is_used_in_place_and_let_go():
    x = Foreign(np.arange(4.0))
    fk.multiply(x, 2, out=x)
    assert fk.to_numpy(x.array).tolist() == [0, 2, 4, 6]
    free = sys.getrefcount([object()][0]) + 1
    deadline = time.monotonic() + 10
    while sys.getrefcount(x.capsules[0]) > free:
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_other_threads_run_during_a_call():
    ticks, a = [], np.ones((300, 300) if fk.device().name == "simulator" else (4000, 4000))
    worker = threading.Thread(target=fk.inv, args=[fk.to_device(a + np.eye(len(a)))])
    worker.start()
    while worker.is_alive():
        ticks.append(time.sleep(0.001))
    assert len(ticks) > 5


def test_running_out_of_memory():
    column = fk.to_device(np.ones((1 << 21, 1)))
    with pytest.raises(MemoryError, match="bytes"):
        fk.add(column, np.ones(1 << 21))
    assert fk.to_numpy(fk.sum(column)) == 1 << 21


def test_two_ranks_agree_with_one(tmp_path):
    pytest.importorskip("mpi4py")
    if not (mpiexec := shutil.which("mpiexec", path=Path(sys.executable).parent)):
        pytest.skip("needs the mpich package")
    example = Path(__file__).parent.parent / "examples/sharded_kronmult.py"
    for ranks in "12":
        launcher = [mpiexec, "-n", ranks]
        command = [*launcher, sys.executable, example, tmp_path / f"{ranks}.npy"]
        assert subprocess.check_output(command, text=True, timeout=120).startswith(f"{ranks} ranks")
    one, two = np.load(tmp_path / "1.npy"), np.load(tmp_path / "2.npy")
    assert one.all()
    np.testing.assert_allclose(two, one, rtol=0, atol=1e-11)


def test_torch_strides_and_overlap(torch):
    x = torch.randn(300, 300, device="cuda")
    expected = x + x.T
    fk.add(x, x.T, out=x)
    assert torch.equal(x, expected)
    expected[1:] = -expected[:-1]
    fk.negative(x[:-1], out=x[1:])
    assert torch.equal(x, expected)
    with pytest.raises(ValueError, match="overlap itself"):
        fk.add(x, 1, out=x[0].expand(300, 300))
    with pytest.raises(BufferError, match="detach"):
        fk.sum(x.clone().requires_grad_())
    with torch.no_grad():
        assert torch.equal(fk.negative(torch.nn.Parameter(x)), -x)
    with pytest.raises(BufferError, match="resolve_neg"):
        fk.sum(torch.complex(x, x).conj().imag)

    brain = x.bfloat16()
    assert torch.equal(fk.multiply(brain, brain), brain * brain)
    torch.testing.assert_close(fk.matmul(brain, brain.T), brain @ brain.T, rtol=0.01, atol=0.1)
    assert fk.sum(x.cpu()) == fk.sum(x).item()


def test_torch_work_is_in_the_order_of_a_busy_stream(torch):
    a, b = torch.eye(4, device="cuda"), torch.zeros(4, device="cuda")
    lu, plan = fk.LU(2 * a), fk.KronmultPlan([a], b)
    with torch.cuda.stream(side := torch.cuda.Stream()):
        for value in [1, 3]:
            torch.cuda._sleep(BUSY_CYCLES)
            b.fill_(value)
            results = [fk.add(b, 1), lu.solve(b), plan([a], b), fk.add(b, np.float32(2))]
            b.fill_(0)
            assert [result[0].item() for result in results] == [
                value + 1,
                value / 2,
                value,
                value + 2,
            ]
    side.synchronize()


def test_a_tensor_outlives_its_last_reference(torch):
    x = torch.ones(1 << 20, device="cuda")
    fk.sum(x).item()
    with torch.cuda.stream(side := torch.cuda.Stream()):
        torch.cuda._sleep(BUSY_CYCLES)
        total = fk.sum(x)
    del x
    reused = [torch.zeros(1 << 20, device="cuda") for _ in range(4)]
    assert not side.query()
    side.synchronize()
    assert total.item() == 1 << 20 and not reused[0].any()


def test_an_exported_array_outlives_the_work_of_its_consumer(torch):
    for _ in range(2):
        x = torch.from_dlpack(fk.to_device(np.ones(1000)))
        torch.cuda._sleep(BUSY_CYCLES)
        doubled = 2 * x
        del x
        reused = fk.to_device(np.zeros(1000))
        assert doubled.sum().item() == 2000 and not fk.to_numpy(reused).any()


def call_then_capture(on_host):
    import torch

    x, graph = torch.ones(8, device="cuda"), torch.cuda.CUDAGraph()
    x.mul_(1)  # Loads the kernel before the capture.
    fk.add(x, np.ones(8, np.float32) if on_host else x, out=x)
    with torch.cuda.stream(torch.cuda.Stream()):
        graph.capture_begin()
        x.mul_(3)
        time.sleep(0.2)
        graph.capture_end()
    graph.replay()
    return x.tolist()


@pytest.mark.parametrize("on_host", [False, True])
def test_a_graph_can_be_captured_right_after_a_call(torch, on_host):
    # Apart from JAX, whose thread that polls its streams spoils a capture, and is spoilt by it.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as own_process:
        assert own_process.submit(call_then_capture, on_host).result() == [6] * 8


def test_a_foreign_stream_may_be_destroyed_after_a_call(torch, cupy):
    x, done = torch.ones(3, 8, device="cuda"), [torch.cuda.Event() for _ in range(3)]
    torch.cuda.synchronize()
    # The last stream may get the handle of one that is still busy.
    for row, cycles, event in zip(x, [1, BUSY_CYCLES, 1], done, strict=True):
        foreign = cupy.cuda.Stream(non_blocking=True)
        with torch.cuda.stream(torch.cuda.ExternalStream(foreign.ptr)):
            torch.cuda._sleep(cycles)
            event.record()
            fk.add(row, row, out=row)
        del foreign
    fk.synchronize()
    assert all(event.query() for event in done) and x.tolist() == [[2] * 8] * 3


def test_each_thread_has_its_own_per_thread_stream(torch):
    (x, y), done = torch.ones(2, 8, device="cuda"), torch.cuda.Event()

    def double(array, cycles, event):
        with torch.cuda.stream(torch.cuda.ExternalStream(PER_THREAD_STREAM)):
            torch.cuda._sleep(cycles)
            event.record()
            fk.add(array, array, out=array)

    double(x, 1, done)
    fk.synchronize()
    double(x, 5 * BUSY_CYCLES, done)
    worker = threading.Thread(target=double, args=[y, 1, torch.cuda.Event()])
    worker.start()
    worker.join()
    fk.synchronize()
    assert done.query() and (x[0].item(), y[0].item()) == (4, 2)


def test_a_loop_over_temporaries_does_not_fill_the_card(torch):
    x = torch.zeros(1 << 27, device="cuda")
    torch.cuda.reset_peak_memory_stats()
    for _ in range(300):
        x = fk.add(x, 1)
    for _ in range(300):
        fk.sum((x + 1)[:10])
    assert x[-1].item() == 300 and torch.cuda.max_memory_allocated() < 8 * x.nbytes


def test_libraries_mix_in_stream_order(torch, cupy, jax):
    with torch.cuda.stream(torch.cuda.Stream()), cupy.cuda.Stream(non_blocking=True):
        for value in [1, 2]:
            x = torch.zeros(8, dtype=torch.float64, device="cuda")
            torch.cuda._sleep(BUSY_CYCLES)
            x.fill_(value)
            assert fk.add(cupy.ones(8), x).get().tolist() == [value + 1] * 8
            torch.cuda._sleep(BUSY_CYCLES)
            x.fill_(2 * value)
            assert fk.add(jax.numpy.ones(8), x).tolist() == [2 * value + 1] * 8
