"""Accelerated proximal gradient (FISTA), for any device, penalty and size of working set.

Each problem has its own step size and momentum. The step follows the curvature along the last update, which
near a separating solution is far below the logistic loss's global bound.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from ...penalties.penalty import TINY
from .batch import Batch
from .subproblem import Subproblem

CHECK_EVERY = 10  # steps between two checks of optimality
#: A step size grows by at most this factor, and stays at this share of the longest that the curvature allows.
STEP_GROWTH, STEP_SAFETY = 1.05, 0.8
#: The change of the outputs over which curvature is measured. A smaller one is lost in float32 rounding.
PROBE = 1e-2


class Fista(Batch):
    """Solves a batch by matrix products alone, with a diagonal preconditioner and adaptive restarts."""

    most_steps = 4_000
    batched = (
        *Batch.batched,
        *("weight_velocity", "intercept_velocity", "out_velocity", "since_restart"),
        *("step", "preconditioner", "intercept_preconditioner"),
    )

    def __init__(self, parts: Sequence[Subproblem]) -> None:
        super().__init__(parts)
        # A velocity is the last accepted update. That of the outputs saves a matrix product in each step.
        self.weight_velocity = torch.zeros_like(self.weights)
        self.intercept_velocity = torch.zeros_like(self.intercept)
        self.out_velocity = torch.zeros_like(self.out)
        self.since_restart = torch.zeros_like(self.intercept[:, :, :1])  # in steps
        self.step = torch.full_like(self.since_restart, 0.25)
        # The preconditioner is the inverse of the Hessian's diagonal at the start. The weights of a group
        # need equal steps, so they take the intercept's, which suits any feature of unit variance.
        curvature = self.family.curvature(self.out, self.y, dim=2).clamp_min_(1e-3).mul_(self.row_weights)
        self.intercept_preconditioner = 1 / curvature.sum(-1, keepdim=True)
        self.preconditioner = self.intercept_preconditioner.mean(2, keepdim=True)
        if self.groups is None and not self.family.quadratic:
            diagonal = torch.bmm(curvature.flatten(1, 2), self.x.square().mT).view_as(self.weights)
            damping = 0.05 / self.intercept_preconditioner
            self.preconditioner = diagonal.add_(damping).reciprocal_()
        coupled = self.family.coupling(self.out, dim=2) is not None
        self.recentres = coupled and self.groups is None and not self.has_l2 and self.l1.shape[2] == 1

    def step_sizes(self) -> Tensor:
        return self.step * self.preconditioner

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
        """Extrapolate along the velocity, and take a proximal gradient step from there."""
        momentum = self.since_restart / (self.since_restart + 3)
        extrapolated = torch.addcmul(self.weights, momentum, self.weight_velocity)
        out = torch.addcmul(self.out, momentum, self.out_velocity)
        gradient, step = self.gradient_by_outputs(out), self.step_sizes()
        descended = torch.addcmul(extrapolated, step, self.gradient_by_weights(gradient), value=-1)
        proposed = self.penalty.prox_(descended, step)
        if self.has_l2:
            proposed /= (step * self.l2).add_(1)

        # The updates are measured from the extrapolated point. Scaled, they are in the gradient's units.
        weight_update = proposed - extrapolated
        intercept_update = gradient.sum(-1, keepdim=True).mul_(-self.step * self.intercept_preconditioner)
        out_update = self.product(weight_update).add_(intercept_update)
        scaled_weights = weight_update / self.preconditioner
        scaled_intercept = intercept_update / self.intercept_preconditioner

        # Backtracking: the step is accepted if step · curvature ≤ 1 along it, and else tried again shorter.
        squared_length = _dot(scaled_weights, weight_update).add_(_dot(scaled_intercept, intercept_update))
        longest_step = squared_length.add_(TINY).div_(self._curvature_along(out_update, out, gradient))
        accepted = longest_step.ge(self.step).to(proposed.dtype)
        self.step = torch.minimum(self.step * STEP_GROWTH, longest_step.mul_(STEP_SAFETY)).clamp_(1e-8, 1e6)

        weight_velocity = proposed - self.weights
        intercept_velocity = intercept_update.addcmul(self.intercept_velocity, momentum)
        out_velocity = out_update.addcmul_(self.out_velocity, momentum)
        # Momentum that points uphill is restarted (O'Donoghue and Candès 2015).
        downhill = (
            _dot(scaled_weights, weight_velocity).add_(_dot(scaled_intercept, intercept_velocity)).gt_(0)
        )

        # `accepted` is 0 or 1, so each problem takes all of its new state or none of it.
        self.since_restart.lerp_((self.since_restart + 1).mul_(downhill), accepted)
        self.weight_velocity.lerp_(weight_velocity, accepted)
        self.intercept_velocity.lerp_(intercept_velocity, accepted)
        self.out_velocity.lerp_(out_velocity, accepted)
        self.weights = self.weights.lerp(proposed, accepted)
        self.intercept = self.intercept.addcmul(self.intercept_velocity, accepted)
        self.out.addcmul_(self.out_velocity, accepted)

    def _curvature_along(self, direction: Tensor, out: Tensor, gradient: Tensor) -> Tensor:
        """dᵀHd of the loss at `out`, by a finite difference of its `gradient`. This overwrites `out`."""
        stretch = (PROBE / direction.amax((2, 3), keepdim=True).abs_()).clamp_(1, 1e12)
        difference = self.gradient_by_outputs(out.addcmul_(direction, stretch)).sub_(gradient)
        return _dot(difference, direction).div_(stretch).clamp_min_(TINY)


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum((2, 3), keepdim=True)
