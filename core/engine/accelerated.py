"""Accelerated proximal gradient (FISTA) for a batch of linear models on their working sets.

Each problem has its own step size and momentum. The step follows the curvature along the last move, which
near a separating solution is far below the logistic loss's global bound.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.linalg import vector_norm

from .losses import Loss
from .penalty import TINY, shrink_groups_, soft_threshold_

CHECK_EVERY = 10
MOST_STEPS = 2_000  # before the caller looks at the other features again


@dataclass(frozen=True, eq=False)
class Restricted:
    """Some problems on the same rows and the same centred features."""

    loss: Loss
    x: Tensor  # [rows, block × features]
    y: Tensor  # [outputs, rows]
    row_weights: Tensor  # [rows], summing to 1
    weights: Tensor  # [problems, outputs × block, features], where to start
    intercept: Tensor  # [problems, outputs]
    # These broadcast against the weights.
    l1: Tensor
    group: Tensor
    l2: Tensor
    limit: Tensor  # the violation at which to stop

    @property
    def shape(self) -> Hashable:
        return self.x.shape, self.weights.shape, self.l1.shape


@dataclass(frozen=True)
class Solution:
    weights: Tensor
    intercept: Tensor
    slope: Tensor  # ∂L/∂outputs, [problems, outputs, rows]
    objective: Tensor
    steps: int


def violation(weights: Tensor, gradient: Tensor, l1: Tensor, group: Tensor, l2: Tensor) -> Tensor:
    """How far 0 is from each weight's subdifferential. A group is the last axis but one."""
    smooth = torch.addcmul(gradient, l2, weights)
    sign = weights.sign()
    # At a zero weight the ℓ₁ term offers any slope up to l1; elsewhere exactly l1·sign.
    residual = soft_threshold_(smooth.addcmul_(l1, sign), l1 * (1 - sign.abs_()))
    if group.any():
        length = vector_norm(weights, dim=-2, keepdim=True)
        residual += group * weights / length.clamp_min(TINY)
        shrink_groups_(residual, group * (length == 0), dim=-2)
    return residual.abs_()


class _Batch:
    """Tensors are [training sets, problems, …]. A set leaves the batch once its problems are solved."""

    def __init__(self, parts: Sequence[Restricted]) -> None:
        def stack(name: str) -> Tensor:
            tensors = [getattr(part, name) for part in parts]
            return tensors[0][None] if len(tensors) == 1 else torch.stack(tensors)

        self.loss = parts[0].loss
        self.x, self.y, self.row_weights = stack("x"), stack("y")[:, None], stack("row_weights")[:, None, None]
        self.l1, self.group, self.l2, self.limit = stack("l1"), stack("group"), stack("l2"), stack("limit")
        self.has_group, self.has_l2 = bool(self.group.any()), bool(self.l2.any())
        self.weights, self.intercept = stack("weights").clone(), stack("intercept")[..., None].clone()
        self.out = self.product(self.weights) + self.intercept
        # The last move, in the weights, the intercept and the outputs.
        self.move, self.shift, self.drift = map(torch.zeros_like, (self.weights, self.intercept, self.out))
        self.age = torch.zeros_like(self.intercept[:, :, :1])  # steps since the momentum was reset
        self.step = torch.full_like(self.age, 0.25)

    def keep(self, sets: Tensor) -> None:
        vars(self).update({name: value[sets] for name, value in vars(self).items() if isinstance(value, Tensor)})

    def product(self, weights: Tensor) -> Tensor:
        flat = weights.view(len(self.x), -1, self.x.shape[-1])
        return torch.bmm(flat, self.x.mT).view(*weights.shape[:2], -1, self.x.shape[1])

    def slope(self, out: Tensor) -> Tensor:
        return self.loss.slope(out, self.y, dim=2).mul_(self.row_weights)

    def gradient(self, slope: Tensor) -> Tensor:
        return torch.bmm(slope.flatten(1, 2), self.x).view_as(self.weights)

    def iterate(self) -> None:
        momentum = self.age / (self.age + 3)
        ahead = torch.addcmul(self.weights, momentum, self.move)
        out = torch.addcmul(self.out, momentum, self.drift)
        slope = self.slope(out)
        new = torch.addcmul(ahead, self.step, self.gradient(slope), value=-1)
        soft_threshold_(new, self.step * self.l1)
        if self.has_group:
            shrink_groups_(new, self.step * self.group, dim=-2)
        if self.has_l2:
            new /= (self.step * self.l2).add_(1)
        change, nudge = new - ahead, slope.sum(-1, keepdim=True).mul_(-self.step)
        effect = self.product(change).add_(nudge)

        # The step is sound if step · curvature ≤ 1 along it. One that is not is thrown away.
        bend = _dot(self.slope(out.add_(effect)).sub_(slope), effect)
        longest = _dot(change, change).add_(_dot(nudge, nudge)).add_(TINY).div_(bend.clamp_min_(TINY))
        sound = longest.ge(self.step).to(new.dtype)
        self.step = torch.minimum(self.step * 1.1, longest.mul_(0.9)).clamp_(1e-8, 1e6)

        self.move = (new - self.weights).mul_(sound)
        self.shift = self.shift.mul_(momentum).add_(nudge).mul_(sound)
        self.drift = self.drift.mul_(momentum).add_(effect).mul_(sound)
        self.weights.lerp_(new, sound)
        self.intercept += self.shift
        self.out += self.drift
        # Momentum that points uphill is reset (O'Donoghue and Candès 2015).
        downhill = _dot(change, self.move).add_(_dot(nudge, self.shift)).gt_(0)
        self.age = self.age.add_(1).mul_(downhill)

    def check(self) -> tuple[Tensor, Tensor]:
        """Which sets are solved, and the slope at the current weights."""
        self.out = self.product(self.weights).add_(self.intercept)
        slope = self.slope(self.out)
        worst = violation(self.weights, self.gradient(slope), self.l1, self.group, self.l2).div_(self.limit)
        offset = slope.sum(-1, keepdim=True).abs_() / self.limit.amax(-1, keepdim=True)
        return ~(torch.maximum(worst.amax((1, 2, 3)), offset.amax((1, 2, 3))) > 1), slope

    def objective(self) -> Tensor:
        loss = (self.loss.value(self.out, self.y, dim=2) * self.row_weights[:, 0]).sum(-1)
        size = self.weights.abs()
        groups = self.group * vector_norm(self.weights, dim=2, keepdim=True)
        return loss + (size * (self.l1 + self.l2 / 2 * size)).sum((2, 3)) + groups.sum((2, 3))


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum((2, 3), keepdim=True)


def descend(parts: Sequence[Restricted]) -> list[Solution]:
    """Solve restricted problems of one shape."""
    batch = _Batch(parts)
    places = list(range(len(parts)))
    solutions: dict[int, Solution] = {}
    steps = 0
    while places:
        for _ in range(CHECK_EVERY):
            batch.iterate()
        steps += CHECK_EVERY
        solved, slope = batch.check()
        leaving = (solved | (steps >= MOST_STEPS)).tolist()
        if any(leaving):
            objective = batch.objective()
            for at in (at for at, leaves in enumerate(leaving) if leaves):
                solution = Solution(batch.weights[at], batch.intercept[at, ..., 0], slope[at], objective[at], steps)
                solutions[places[at]] = solution
            places = [place for place, leaves in zip(places, leaving, strict=True) if not leaves]
            batch.keep(~solved)
    return [solutions[place] for place in range(len(parts))]
