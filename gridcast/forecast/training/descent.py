"""PyTorch's optimizers, called as functions. Their classes import its compiler, which takes two seconds."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam
from torch.optim.adamax import adamax
from torch.optim.sgd import sgd

ADAM: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8}
MOMENTUM: dict[str, Any] = {"momentum": 0.9, "dampening": 0, "nesterov": False, "maximize": False}


class Descent:
    def __init__(self, weights: Iterable[Tensor], method: str, weight_decay: float = 0.0) -> None:
        self.weights, self.method, self.decay = list(weights), method, weight_decay
        self.moments = [(torch.zeros_like(w), torch.zeros_like(w), w.new_zeros(())) for w in self.weights]
        """For each weight, the running mean and size of its gradient, and the count of its steps."""

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Follow the weights' gradients, and clear them."""
        rows = [
            (w, w.grad, *own) for w, own in zip(self.weights, self.moments, strict=True) if w.grad is not None
        ]
        weights, gradients, means, sizes, steps = map(list, zip(*rows, strict=True))
        shared: dict[str, Any] = {"lr": rate, "weight_decay": self.decay}
        if self.method == "adamax":
            adamax(weights, gradients, means, sizes, steps, foreach=True, **ADAM, **shared)
        elif self.method in ("adam", "adamw"):
            shared |= {"decoupled_weight_decay": self.method == "adamw", "amsgrad": False, "maximize": False}
            adam(weights, gradients, means, sizes, [], steps, fused=True, **ADAM, **shared)
        else:
            sgd(weights, gradients, means, foreach=True, **MOMENTUM, **shared)
        for weight in weights:
            weight.grad = None
