"""Accelerated proximal gradient (FISTA) for a batch of linear models on their working sets.

Each problem has its own step size and momentum. The step follows the curvature along the last move, which
near a separating solution is far below the logistic loss's global bound.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from .iterate import Batch
from .losses import Loss
from .penalty import TINY
from .restricted import Restricted, Solution

CHECK_EVERY = 10
MOST_STEPS = 4_000  # before the caller looks at the other features again


class _Fista(Batch):
    def __init__(self, parts: Sequence[Restricted]) -> None:
        super().__init__(parts)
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

    def recentre(self) -> None:
        """A softmax ignores a shift that a feature's classes share, so only ℓ₁ acts along it, and slowly. Its
        optimum there has a median of zero."""
        if self.loss is Loss.SOFTMAX and not (self.grouped or self.has_l2) and self.level.shape[2] == 1:
            ordered, classes = self.weights.sort(2).values, self.weights.shape[2]
            low, high = (ordered[:, :, at, None] for at in ((classes - 1) // 2, classes // 2))
            self.weights = self.weights - (low.clamp_min(0) + high.clamp_max(0))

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


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum((2, 3), keepdim=True)


def descend(parts: Sequence[Restricted]) -> list[Solution]:
    """Solve restricted problems of one shape."""
    batch = _Fista(parts)
    places = list(range(len(parts)))
    solutions: dict[int, Solution] = {}
    steps = 0
    while places:
        for _ in range(CHECK_EVERY):
            batch.iterate()
        steps += CHECK_EVERY
        batch.recentre()
        batch.out = batch.product(batch.weights).add_(batch.intercept)
        slope = batch.slope(batch.out)
        solved = batch.solved(slope, batch.gradient(slope), batch.step * batch.reach)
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
