"""On a GPU, times a training step beside plain PyTorch, and small calls beside their graph.

The model is a batch of Gaussian processes, and the loss is their marginal likelihood.
"""

from collections.abc import Callable
from typing import Any

import ferrokern as fk
import ferrokern.torch
import torch
from against_pytorch import wall_microseconds


def loss(linalg: Any, scales: Any, points: Any, targets: Any) -> Any:
    distances = (points[:, :, None] - points[:, None, :]).square()
    noise = 0.1 * torch.eye(points.shape[-1], device=points.device)
    factor = linalg.cholesky((-scales.exp() * distances).exp() + noise)
    whitened = linalg.solve_triangular(factor, targets, upper=False)
    return whitened.square().sum() / 2 + factor.diagonal(dim1=-2, dim2=-1).log().sum()


def time_step(batch: int, n: int) -> None:
    scales = torch.zeros(batch, 1, 1, dtype=torch.float64, device="cuda", requires_grad=True)
    points, targets = torch.randn(2, batch, n, dtype=torch.float64, device="cuda")

    def step(function: Callable[..., Any], linalg: Any) -> Callable[[], Any]:
        return lambda: torch.autograd.grad(
            function(linalg, scales, points, targets[..., None]), scales
        )

    compiled = torch.compile(loss, fullgraph=True, dynamic=False, mode="reduce-overhead")
    steps = [
        step(function, on)
        for function in (loss, compiled)
        for on in (ferrokern.torch, torch.linalg)
    ]
    for other in steps[1:]:
        torch.testing.assert_close(steps[0](), other())
    print(f"| {batch} of {n} points |", *(f"{wall_microseconds(one):.0f} |" for one in steps))


def time_small_calls() -> None:
    a = torch.randn(100, 8, 8, dtype=torch.float64, device="cuda")

    def calls() -> Any:
        x = a
        for _ in range(5):
            x = fk.matmul(fk.inv(x, check=False), a)
        return x

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        calls()
    direct, replayed = wall_microseconds(calls), wall_microseconds(graph.replay)
    print(f"Ten small calls take {direct:.0f} µs, and their graph {replayed:.0f} µs.")


def main() -> None:
    print(torch.cuda.get_device_name(), "with PyTorch", torch.__version__)
    time_small_calls()
    print("| processes | Ferrokern µs | PyTorch µs | compiled: Ferrokern µs | PyTorch µs |")
    for batch, n in [(96, 50), (10_000, 32)]:
        time_step(batch, n)


if __name__ == "__main__":
    main()
