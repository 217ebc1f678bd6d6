"""Accelerated proximal gradient (FISTA) for a batch of linear models on their working sets.

Each problem has its own step size and momentum. The step follows the curvature along the last move, which
near a separating solution is far below the logistic loss's global bound.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.linalg import vector_norm

from .losses import Loss
from .penalty import TINY, shrink_groups_, soft_threshold_
from .restricted import BARRED, NOISE, Restricted, Solution

CHECK_EVERY = 10
MOST_STEPS = 4_000  # before the caller looks at the other features again
ROUNDING = 2e-7  # of a float32


class _Batch:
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
        # The last move, in the weights, the intercept and the outputs.
        self.move, self.shift, self.drift = map(torch.zeros_like, (self.weights, self.intercept, self.out))
        self.age = torch.zeros_like(self.intercept[:, :, :1])  # steps since the momentum was reset
        self.step = torch.full_like(self.age, 0.25)
        # Each weight's step is scaled by its own curvature at the start. A group's must be equal.
        curvature = self.loss.curvature(self.out, dim=2).clamp_min_(1e-3).mul_(self.row_weights)
        self.intercept_reach = 1 / curvature.sum(-1, keepdim=True)
        self.reach = self.intercept_reach.mean(2, keepdim=True)
        if not self.grouped and self.loss is not Loss.SQUARED:
            own = torch.bmm(curvature.flatten(1, 2), self.x.square()).view_as(self.weights)
            self.reach = own.add_(0.05 / self.intercept_reach).reciprocal_()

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

    def iterate(self) -> None:
        momentum = self.age / (self.age + 3)
        ahead = torch.addcmul(self.weights, momentum, self.move)
        out = torch.addcmul(self.out, momentum, self.drift)
        slope = self.slope(out)
        step = self.step * self.reach
        new = self.shrink_(torch.addcmul(ahead, step, self.gradient(slope), value=-1), step * self.level)
        if self.has_l2:
            new /= (step * self.l2).add_(1)
        change, nudge = new - ahead, slope.sum(-1, keepdim=True).mul_(-self.step * self.intercept_reach)
        scaled_change, scaled_nudge = change / self.reach, nudge / self.intercept_reach
        effect = self.product(change).add_(nudge)

        # The step is sound if step · curvature ≤ 1 along it, and is tried again if not. A tiny one is
        # stretched first, so that its change of slope is more than rounding.
        stretch = (1e-2 / effect.amax((2, 3), keepdim=True).abs_()).clamp_(1, 1e12)
        bend = _dot(self.slope(out.addcmul_(effect, stretch)).sub_(slope), effect).div_(stretch)
        longest = (
            _dot(scaled_change, change).add_(_dot(scaled_nudge, nudge)).add_(TINY).div_(bend.clamp_min_(TINY))
        )
        sound = longest.ge(self.step).to(new.dtype)
        self.step = torch.minimum(self.step * 1.05, longest.mul_(0.8)).clamp_(1e-8, 1e6)

        move, shift = new - self.weights, nudge.addcmul(self.shift, momentum)
        # Momentum that points uphill is reset (O'Donoghue and Candès 2015).
        downhill = _dot(scaled_change, move).add_(_dot(scaled_nudge, shift)).gt_(0)
        self.age.lerp_((self.age + 1).mul_(downhill), sound)
        self.move.lerp_(move, sound)
        self.shift.lerp_(shift, sound)
        self.drift.lerp_(effect.addcmul_(self.drift, momentum), sound)
        self.weights = self.weights.lerp(new, sound)
        self.intercept = self.intercept.addcmul(self.shift, sound)
        self.out.addcmul_(self.drift, sound)

    def check(self) -> tuple[Tensor, Tensor]:
        """Which problems are solved, and the slope at the current weights."""
        self.out = self.product(self.weights).add_(self.intercept)
        slope, ridge = self.slope(self.out), self.l2 * self.weights
        size = self.sizes()
        # How far 0 is from the subdifferential. At a zero weight the penalty offers any slope up to
        # its level.
        residual = self.gradient(slope).add_(ridge).addcmul_(self.level, self.weights / size.clamp_min(TINY))
        off = self.shrink_(residual, self.level * (size == 0)).abs_()
        pressure = torch.addcmul(self.yardstick, size.sign(), ridge.abs_().amax((2, 3), keepdim=True))
        limit = pressure.mul_(self.tolerance).clamp_min_(self.noise)
        # A step smaller than a weight's last digit would not move it.
        off -= self.weights.abs() * ROUNDING / (self.step * self.reach)
        offset = slope.sum(-1, keepdim=True).abs_() - 0.02 * self.tolerance * (self.noise / NOISE)
        return ~(torch.maximum((off - limit).amax((2, 3)), offset.amax((2, 3))) > 0), slope

    def sizes(self) -> Tensor:
        return vector_norm(self.weights, dim=2, keepdim=True) if self.grouped else self.weights.abs()

    def objective(self) -> Tensor:
        loss = (self.loss.by_row(self.out, self.y, dim=2) * self.row_weights[:, 0]).sum(-1)
        return (
            loss + (self.sizes() * self.level).sum((2, 3)) + (self.l2 / 2 * self.weights.square()).sum((2, 3))
        )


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
        leaving = (solved.all(1) | (steps >= MOST_STEPS)).tolist()
        if any(leaving):
            objectives, flags = batch.objective().tolist(), solved.tolist()
            for at in (at for at, leaves in enumerate(leaving) if leaves):
                weights, intercept = batch.weights[at], batch.intercept[at, ..., 0]
                solutions[places[at]] = Solution(
                    weights, intercept, slope[at], objectives[at], steps, flags[at]
                )
            places = [place for place, leaves in zip(places, leaving, strict=True) if not leaves]
            batch.keep(~solved.all(1))
    return [solutions[place] for place in range(len(parts))]
