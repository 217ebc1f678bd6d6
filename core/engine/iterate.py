"""Linear models on their working sets, part of the way to their optimum: what the solvers in torch share."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.linalg import vector_norm

from .penalty import TINY, shrink_groups_, soft_threshold_
from .restricted import BARRED, NOISE, Restricted

ROUNDING = 2e-7  # of a float32


class Batch:
    """Tensors are [training sets, problems, …]. A set leaves the batch once its problems are solved."""

    def __init__(self, parts: Sequence[Restricted]) -> None:
        def stack(tensors: list[Tensor]) -> Tensor:
            return tensors[0][None] if len(tensors) == 1 else torch.stack(tensors)

        def field(name: str) -> Tensor:
            return stack([getattr(part, name) for part in parts])

        self.loss, self.grouped = parts[0].loss, parts[0].grouped
        self.x = stack([part.x.T for part in parts])
        self.y, self.row_weights = field("y")[:, None], field("row_weights")[:, None, None]
        self.level, self.l2, self.tolerance = field("level"), field("l2"), field("tolerance")[..., None, None]
        self.noise = self.x.new_tensor([part.noise for part in parts])[:, None, None, None]
        # A weight without a penalty is held to the others' tolerance.
        typical = self.level.where(self.level < BARRED, 0).mean(-1, keepdim=True)
        self.yardstick = self.level.where(self.level > 0, typical)
        self.has_l2 = bool(self.l2.any())
        self.weights, self.intercept = (
            field("weights").contiguous(),
            field("intercept")[..., None].contiguous(),
        )
        self.out = self.product(self.weights) + self.intercept

    def keep(self, sets: Tensor) -> None:
        vars(self).update(
            {name: value[sets] for name, value in vars(self).items() if isinstance(value, Tensor)}
        )

    def product(self, weights: Tensor) -> Tensor:
        flat = weights.view(len(self.x), -1, self.x.shape[-1])
        return torch.bmm(flat, self.x.mT).view(*weights.shape[:2], -1, self.x.shape[1])

    def slope(self, out: Tensor) -> Tensor:
        return self.loss.slope(out, self.y, dim=2).mul_(self.row_weights)

    def gradient(self, slope: Tensor) -> Tensor:
        return torch.bmm(slope.flatten(1, 2), self.x).view_as(self.weights)

    def shrink_(self, weights: Tensor, amount: Tensor) -> Tensor:
        return shrink_groups_(weights, amount, dim=2) if self.grouped else soft_threshold_(weights, amount)

    def solved(self, slope: Tensor, gradient: Tensor, step: Tensor) -> Tensor:
        """Which problems are solved, given the loss's slope and gradient here, and each weight's step
        size."""
        size, ridge = self.sizes(), self.l2 * self.weights
        # How far 0 is from the subdifferential. At a zero weight the penalty offers any slope up to
        # its level.
        residual = (gradient + ridge).addcmul_(self.level, self.weights / size.clamp_min(TINY))
        off = self.shrink_(residual, self.level * (size == 0)).abs_()
        pressure = torch.addcmul(self.yardstick, size.sign(), ridge.abs_().amax((2, 3), keepdim=True))
        limit = pressure.mul_(self.tolerance).clamp_min_(self.noise)
        # A step smaller than a weight's last digit would not move it.
        off -= self.weights.abs() * ROUNDING / step
        offset = slope.sum(-1, keepdim=True).abs_() - 0.02 * self.tolerance * (self.noise / NOISE)
        return ~(torch.maximum((off - limit).amax((2, 3)), offset.amax((2, 3))) > 0)

    def sizes(self) -> Tensor:
        return vector_norm(self.weights, dim=2, keepdim=True) if self.grouped else self.weights.abs()

    def objective(self) -> Tensor:
        loss = (self.loss.by_row(self.out, self.y, dim=2) * self.row_weights[:, 0]).sum(-1)
        return (
            loss + (self.sizes() * self.level).sum((2, 3)) + (self.l2 / 2 * self.weights.square()).sum((2, 3))
        )
