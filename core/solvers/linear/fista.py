"""Accelerated proximal gradient (FISTA), for any device, penalty and size of working set.

Each problem has its own step size and momentum. The step follows the curvature along the last move, which
near a separating solution is far below the logistic loss's global bound.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from ...penalties.penalty import TINY
from .batch import Batch
from .subproblem import Subproblem

CHECK_EVERY = 10


class Fista(Batch):
    """Solves a batch by matrix products alone."""

    most_steps = 4_000

    def __init__(self, parts: Sequence[Subproblem]) -> None:
        super().__init__(parts)
        # The last move, in the weights, the intercept and the outputs.
        self.move, self.shift, self.drift = map(torch.zeros_like, (self.weights, self.intercept, self.out))
        self.age = torch.zeros_like(self.intercept[:, :, :1])  # steps since the momentum was reset
        self.step = torch.full_like(self.age, 0.25)
        # Each weight's step is scaled by its own curvature at the start. A group's must be equal.
        curvature = self.family.curvature(self.out, dim=2).clamp_min_(1e-3).mul_(self.row_weights)
        self.intercept_reach = 1 / curvature.sum(-1, keepdim=True)
        self.reach = self.intercept_reach.mean(2, keepdim=True)
        if self.groups is None and not self.family.quadratic:
            own = torch.bmm(curvature.flatten(1, 2), self.x.square().mT).view_as(self.weights)
            self.reach = own.add_(0.05 / self.intercept_reach).reciprocal_()
        coupled = self.family.coupling(self.out, dim=2) is not None
        self.recentres = coupled and self.groups is None and not self.has_l2 and self.strength.shape[2] == 1

    def step_sizes(self) -> Tensor:
        return self.step * self.reach

    def advance(self) -> None:
        for _ in range(CHECK_EVERY):
            self._iterate()
        self.steps += CHECK_EVERY
        if self.recentres:
            # A softmax ignores a shift that a feature's classes share, so only ℓ₁ acts along it, and slowly.
            # Its optimum there has a median of zero.
            ordered, classes = self.weights.sort(2).values, self.weights.shape[2]
            low, high = (ordered[:, :, at, None] for at in ((classes - 1) // 2, classes // 2))
            self.weights = self.weights - (low.clamp_min(0) + high.clamp_max(0))
        self.out = self.product(self.weights).add_(self.intercept)

    def _iterate(self) -> None:
        momentum = self.age / (self.age + 3)
        ahead = torch.addcmul(self.weights, momentum, self.move)
        out = torch.addcmul(self.out, momentum, self.drift)
        gradient, step = self.gradient_by_outputs(out), self.step_sizes()
        new = self.penalty.prox_(
            torch.addcmul(ahead, step, self.gradient_by_weights(gradient), value=-1), step
        )
        if self.has_l2:
            new /= (step * self.l2).add_(1)
        change, nudge = new - ahead, gradient.sum(-1, keepdim=True).mul_(-self.step * self.intercept_reach)
        scaled_change, scaled_nudge = change / self.reach, nudge / self.intercept_reach
        effect = self.product(change).add_(nudge)

        # The step is sound if step · curvature ≤ 1 along it, and is tried again if not. A tiny one is
        # stretched first, so that its change of gradient is more than rounding.
        stretch = (1e-2 / effect.amax((2, 3), keepdim=True).abs_()).clamp_(1, 1e12)
        further = self.gradient_by_outputs(out.addcmul_(effect, stretch))
        curvature = _dot(further.sub_(gradient), effect).div_(stretch).clamp_min_(TINY)
        longest = _dot(scaled_change, change).add_(_dot(scaled_nudge, nudge)).add_(TINY).div_(curvature)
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
