"""One gradient step, as pretraining and adaptation to a site both take it."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor

from gridcast.forecast.pretraining.days import GRAPH_DAYS, Batch
from gridcast.forecast.pretraining.features import Features, encode
from gridcast.forecast.pretraining.network import LEVELS, DayGraphNetwork

HAS_BFLOAT16 = torch.cpu._is_avx512_bf16_supported()
LARGEST_GRADIENT = 0.5
SETTLING_DAYS = 2
"""A window's first days with readings are not scored, as nothing is forecast from less."""


class Learner:
    """Muon (Jordan et al., 2024) for the hidden matrices, and Adam for the rest.

    Both are written out: PyTorch's classes import its compiler, which takes longer than an adaptation.
    """

    def __init__(self, network: DayGraphNetwork, weight_decay: float, momentum: float = 0.9) -> None:
        self.network, self.weight_decay, self.momentum = network, weight_decay, momentum
        self.parameters = dict(network.named_parameters())
        self.means = {name: torch.zeros_like(each) for name, each in self.parameters.items()}
        self.squares = {name: torch.zeros_like(each) for name, each in self.parameters.items()}
        self.steps = 0
        self.matrices: dict[torch.Size, list[str]] = {}
        for name, each in self.parameters.items():
            if name.endswith("weight"):
                self.matrices.setdefault(each.shape, []).append(name)

    def step(self, batch: Batch, learning_rate: float) -> float:
        """Learn from a batch, and return its loss."""
        features = encode(batch)
        with torch.autocast("cpu", torch.bfloat16, enabled=HAS_BFLOAT16):
            quantiles = self.network(features)
        loss = pinball_loss(quantiles, features, batch)
        gradients = torch.autograd.grad(loss, list(self.parameters.values()), materialize_grads=True)
        self._descend(dict(zip(self.parameters, gradients, strict=True)), learning_rate)
        return loss.item()

    def state(self) -> dict[str, Tensor]:
        """Return the weights, the optimizer's running means and the count of steps."""
        groups: dict[str, Mapping[str, Tensor]]
        groups = {"weights": self.parameters, "means": self.means, "squares": self.squares}
        tensors = {f"{group}/{name}": each[name].detach() for group, each in groups.items() for name in each}
        return {**tensors, "steps": torch.tensor(self.steps)}

    def restore(self, state: dict[str, Tensor]) -> None:
        for name, tensor in self.state().items():
            tensor.copy_(state[name])
        self.steps = int(state["steps"])

    @torch.no_grad()
    def _descend(self, gradients: dict[str, Tensor], learning_rate: float) -> None:
        self.steps += 1
        size = float(torch.cat([each.flatten() for each in gradients.values()]).norm())
        if not math.isfinite(size):
            return
        for name, gradient in gradients.items():
            gradients[name] = gradient * min(1, LARGEST_GRADIENT / (size + 1e-12))
            self.means[name].lerp_(gradients[name], 1 - self.momentum)
        for names in self.matrices.values():
            ahead = torch.stack([gradients.pop(name).lerp(self.means[name], self.momentum) for name in names])
            for name, update in zip(names, _orthogonalised(ahead), strict=True):
                self.parameters[name].mul_(1 - learning_rate * self.weight_decay).sub_(
                    update, alpha=learning_rate
                )
        unbiased = math.sqrt(1 - 0.98**self.steps) / (1 - self.momentum**self.steps)
        for name, gradient in gradients.items():
            root = self.squares[name].lerp_(gradient * gradient, 0.02).sqrt() + 1e-8
            self.parameters[name].addcdiv_(self.means[name], root, value=-learning_rate * unbiased)


def _orthogonalised(matrices: Tensor) -> Tensor:
    """Bring each matrix's singular values near one by Newton-Schulz steps, and give it the size of Adam's."""
    rows, columns = matrices.shape[1:]
    wide = matrices if rows <= columns else matrices.mT
    wide = (wide / (wide.norm(dim=(1, 2), keepdim=True) + 1e-12)).to(torch.bfloat16 if HAS_BFLOAT16 else None)
    for _ in range(5):
        gram = wide @ wide.mT
        wide = torch.baddbmm(
            wide, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), wide, beta=3.4445
        )
    return (wide if rows <= columns else wide.mT).float() * 0.2 * math.sqrt(max(rows, columns))


def pinball_loss(quantiles: Tensor, features: Features, batch: Batch) -> Tensor:
    """Return the mean pinball loss, with each window's errors in units of its own typical error."""
    actual = batch.actual[:, -GRAPH_DAYS:] / features.level
    days_seen = batch.load.isfinite().any(-1).cumsum(1)[:, -GRAPH_DAYS - 1 : -1, None]
    scored = actual.isfinite() & (days_seen >= SETTLING_DAYS)
    residual = (actual - features.base).nan_to_num() * scored
    typical = residual.abs().sum((1, 2), keepdim=True) / scored.sum((1, 2), keepdim=True).clamp(1)
    weights = scored * 2 * features.scale / (features.scale + typical)
    errors = residual / features.scale - quantiles
    losses = (errors * torch.tensor(LEVELS).view(-1, 1, 1, 1) + (-errors).relu()).mean(0)
    return (losses * weights).sum() / scored.sum().clamp(1)
