"""The sparse-group elastic net on one tensor: l1·‖W‖₁ + group·Σⱼ‖Wⱼ‖₂ + (l2/2)·‖W‖².

Wⱼ is a row: the weights that leave one input.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.linalg import vector_norm

TINY = 1e-30


@dataclass(frozen=True)
class Penalty:
    l1: float = 0.0
    group: float = 0.0
    l2: float = 0.0

    def __add__(self, other: "Penalty") -> "Penalty":
        return Penalty(self.l1 + other.l1, self.group + other.group, self.l2 + other.l2)

    def times(self, sparse: float, smooth: float) -> "Penalty":
        return Penalty(self.l1 * sparse, self.group * sparse, self.l2 * smooth)

    def rescaled(self, unit: float, loss_unit: float) -> "Penalty":
        """The same penalty on W′ = W/unit, for a loss that is divided by `loss_unit`."""
        factor = unit / loss_unit
        return Penalty(self.l1 * factor, self.group * factor, self.l2 * unit * factor)


def soft_threshold_(weights: Tensor, amount: Tensor) -> Tensor:
    """Move each weight towards zero by `amount`, and stop at exactly zero."""
    return weights.sub_(weights.clamp(-amount, amount))


def shrink_groups_(weights: Tensor, amount: Tensor, dim: int | tuple[int, ...] = -1) -> Tensor:
    """Shorten each vector along `dim` by `amount`, and stop at exactly zero."""
    norms = vector_norm(weights, dim=dim, keepdim=True).clamp_min_(TINY)
    return weights.mul_((1 - amount / norms).clamp_min_(0))


class Penalties:
    """One Penalty for each model of a batch, on tensors of shape [models, rows, columns]."""

    def __init__(
        self, penalties: Sequence[Penalty], device: torch.device, by_row: Tensor | None = None
    ) -> None:
        """`by_row`, [models, rows, 1], is a factor on each row's penalty."""
        table = torch.tensor([(each.l1, each.group, each.l2) for each in penalties], device=device)
        table = table.T.contiguous()[..., None, None]
        self.l1, self.group, self.l2 = table if by_row is None else table * by_row
        self.has_l1 = any(each.l1 for each in penalties)
        self.has_group = any(each.group for each in penalties)
        self.has_l2 = any(each.l2 for each in penalties)

    def value(self, weights: Tensor) -> Tensor:
        lengths = vector_norm(weights, dim=-1, keepdim=True)
        total: Tensor = self.l1 * weights.abs().sum(-1, keepdim=True) + lengths * (
            self.group + self.l2 / 2 * lengths
        )
        return total.sum((1, 2))

    def gradient(self, weights: Tensor) -> Tensor:
        """The subgradient that is 0 at 0."""
        lengths = vector_norm(weights, dim=-1, keepdim=True).clamp_min(TINY)
        slope: Tensor = self.l1 * weights.sign() + self.group * (weights / lengths) + self.l2 * weights
        return slope

    def prox_(self, weights: Tensor, step: Tensor) -> None:
        """The proximal step of the l1 and group terms, for a step size that is the same along a row."""
        if self.has_l1:
            soft_threshold_(weights, step * self.l1)
        if self.has_group:
            shrink_groups_(weights, step * self.group)
