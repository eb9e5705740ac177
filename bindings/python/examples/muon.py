"""The Muon optimiser with `orthogonalize` in its step, beside PyTorch's plain loop."""

from collections.abc import Callable
from typing import Any

import ferrokern as fk
import torch

STEPS, (A, B, C) = 5, (3.4445, -4.7750, 2.0315)
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def by_pytorch(gradient: Any) -> Any:
    is_tall = gradient.shape[0] > gradient.shape[1]
    x = gradient.mT if is_tall else gradient
    x = x / x.norm()
    for _ in range(STEPS):
        gram = x @ x.mT
        x = A * x + (B * gram + C * gram @ gram) @ x
    return x.mT if is_tall else x


def by_ferrokern(gradient: Any) -> Any:
    return torch.as_tensor(fk.orthogonalize(gradient, steps=STEPS, coefficients=(A, B, C)))


def train(orthogonalize: Callable[[Any], Any]) -> list[float]:
    """The losses of a small network that learns a linear map."""
    torch.manual_seed(0)
    weights = [
        (0.1 * torch.randn(shape)).to(DEVICE).requires_grad_() for shape in [(24, 48), (48, 8)]
    ]
    inputs, momenta, losses = torch.randn(256, 24).to(DEVICE), [*map(torch.zeros_like, weights)], []
    # NumPy, which carries tensors on the CPU, has no bfloat16.
    dtype = torch.bfloat16 if DEVICE == "cuda" else torch.float32
    for _ in range(20):
        loss = ((inputs @ weights[0]).relu() @ weights[1] - inputs[:, :8]).square().mean()
        gradients = torch.autograd.grad(loss, weights)
        with torch.no_grad():
            for weight, gradient, momentum in zip(weights, gradients, momenta, strict=True):
                momentum.lerp_(gradient, 0.05)
                weight -= 0.05 * orthogonalize(gradient.lerp(momentum, 0.95).to(dtype))
        losses.append(loss.item())
    return losses


def main() -> None:
    ours, plain = train(by_ferrokern), train(by_pytorch)
    torch.testing.assert_close(ours, plain, rtol=0.03, atol=0)
    print(f"The loss falls from {ours[0]:.3f} to {ours[-1]:.3f}, or plainly to {plain[-1]:.3f}.")


if __name__ == "__main__":
    main()
