"""Proximal Adam on one tensor of a batch of models.

The second moment is shared along each row. A row then has one step size, which makes the group penalty's
proximal step exact and spares most passes over the widest matrix. Under the AND-mask, and without a group
penalty, each weight has its own second moment, so that the few weights that pass the vote do not slow the
decay of the others. The rows of a group of features take the mean of their second moments.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.linalg import vector_norm

from ...penalties.group import GroupPenalty

BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8
#: After a stage, smaller moments are set to 0. A dead weight's would decay into denormal numbers, which are
#: slow.
LEAST_MOMENT = 1e-25


@dataclass(frozen=True)
class StepFactors:
    """For each model, this step's learning rate and the factors that unbias the two moments."""

    rate: Tensor
    unbias1: Tensor
    unbias2: Tensor


@dataclass
class ProximalAdam:
    """The optimiser of one tensor, [models, inputs, outputs]. It changes the weights and moments in place."""

    weights: Tensor
    momentum: Tensor
    second_moment: Tensor
    penalty: GroupPenalty
    rate_factor: Tensor  # the step size, as a multiple of the learning rate
    fan_out: int  # the length of a row before any unit was removed

    def __post_init__(self) -> None:
        # Adam's denominator is at least the penalty's gradient, so the penalty moves a weight by at most
        # the learning rate.
        self.floor = self.penalty.mean_square_gradient(self.fan_out) + EPSILON**2

    def step(self, gradient: Tensor, factors: StepFactors) -> None:
        """Take an Adam step on the loss and the ℓ₂ penalty, then the sparse penalties' proximal step.

        `gradient` is the gradient of the loss, and is overwritten.
        """
        if self.penalty.has_l2:
            gradient.addcmul_(self.weights, self.penalty.l2)
        self._move(gradient, factors)

    def _move(self, gradient: Tensor, factors: StepFactors) -> None:
        self.momentum.lerp_(gradient, 1 - BETA1)
        shared = self.second_moment.shape != gradient.shape
        length = vector_norm(gradient, dim=-1, keepdim=True) if shared else gradient
        self.second_moment.mul_(BETA2).addcmul_(
            length, length, value=(1 - BETA2) / (self.fan_out if shared else 1)
        )
        step = (
            torch.addcmul(self.floor, self.penalty.pooled(self.second_moment), factors.unbias2)
            .rsqrt_()
            .mul_(factors.rate * self.rate_factor)
        )
        self.weights.addcmul_(self.momentum, step * factors.unbias1, value=-1)
        self.penalty.prox_(self.weights, step)

    def step_where(self, passed: Tensor, gradient: Tensor, factors: StepFactors) -> None:
        """Take a step only where `passed` is 1, and leave the other weights as they are.

        This serves the mask in which the penalty's gradient takes part in the vote.
        """
        before = self.weights.clone()
        self._move(gradient.addcmul_(before * passed, self.penalty.l2), factors)
        self.weights.copy_(before.lerp_(self.weights, passed))

    def fade(self, passed: Tensor, streak: Tensor, patience: Tensor) -> None:
        """Shrink the weights that keep losing the AND-mask's vote. `streak` counts their losses in a row.

        Any l1 > 0 takes a weight that stays masked to zero in the end, but a small one would need more steps
        than there are. So the decay quickens with the streak and is total at `patience`, slowly enough at
        first that a weight which is needed wins the vote back.
        """
        streak.add_(1).addcmul_(streak, passed, value=-1).clamp_(max=patience)
        self.weights.addcmul_(self.weights, (streak / patience).pow_(3), value=-1)
