"""Subproblems of one shape on their way to their optimum: what the linear solvers share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor

from .subproblem import BARRED, Solution, Subproblem, linear_penalty

ROUNDING = 2e-7  # of a float32
#: A gradient below this share of the featureless model's is float32 rounding.
NOISE = 3e-7
#: The intercept has no penalty to scale its tolerance, so it is checked like a weight whose penalty is this
#: share of the featureless model's gradient. That is a weak penalty: at a share of 1, no feature enters.
INTERCEPT_STRENGTH = 0.02


class Batch(ABC):
    """Subproblems that are solved together, in tensors of shape [subproblems, problems, …].

    A problem is solved when no weight violates its optimality condition by more than `violation_limit`: the
    tolerance times the penalty's gradient, but no less than rounding. A subproblem leaves the batch once all
    its problems are solved.
    """

    #: The most steps before the caller looks at the features outside the working set again.
    most_steps: int
    #: The attributes whose first axis runs over the subproblems, and which shrink when one leaves.
    batched: tuple[str, ...] = (
        *("x", "y", "row_weights", "strength", "l2", "groups"),
        *("tolerance", "noise", "reference_strength", "violation_limit", "intercept_limit"),
        *("weights", "intercept", "out"),
        *("gradient", "intercept_gradient", "output_gradient", "worst_violation"),
    )

    def __init__(self, parts: Sequence[Subproblem]) -> None:
        def stacked(name: str) -> Tensor:
            tensors = [getattr(part, name) for part in parts]
            return tensors[0][None] if len(tensors) == 1 else torch.stack(tensors)

        self.family, self.steps = parts[0].family, 0
        self.x = stacked("x")
        self.y, self.row_weights = stacked("y")[:, None], stacked("row_weights")[:, None, None]
        self.strength, self.l2 = stacked("strength"), stacked("l2")
        self.groups = None if parts[0].groups is None else stacked("groups")[:, None, None]
        self.penalty, self.has_l2 = linear_penalty(self.strength, self.l2, self.groups), bool(self.l2.any())
        self.tolerance = stacked("tolerance")[..., None, None]
        self.noise = self.x.new_tensor([part.noise for part in parts])[:, None, None, None]
        # A weight without a penalty is checked as if it had the mean strength.
        typical = self.strength.where(self.strength < BARRED, 0).mean(-1, keepdim=True)
        self.reference_strength = self.strength.where(self.strength > 0, typical)
        self.violation_limit = (self.reference_strength * self.tolerance).clamp_min_(self.noise)
        featureless_gradient = self.noise / NOISE
        self.intercept_limit = INTERCEPT_STRENGTH * self.tolerance * featureless_gradient
        self.weights = stacked("weights").contiguous()
        self.intercept = stacked("intercept")[..., None].contiguous()
        self.out = self.product(self.weights).add_(self.intercept)

    @abstractmethod
    def advance(self) -> None:
        """Take a few steps, and count them. The gradients of the last check are at hand."""

    @abstractmethod
    def step_sizes(self) -> Tensor | float:
        """About how far a weight moves for a gradient of 1."""

    def solve(self) -> list[Solution]:
        """Advance until each subproblem is solved or out of steps."""
        places, solutions = list(range(len(self.x))), dict[int, Solution]()
        while True:
            self._check()
            solved = (~(self.worst_violation > 1)).tolist()  # a NaN ends a problem too
            leaving = [all(each) or self.steps >= self.most_steps for each in solved]
            if any(leaving):
                objectives = self.objective().tolist()
                for at, place in enumerate(places):
                    if leaving[at]:
                        point = self.weights[at], self.intercept[at, ..., 0], self.output_gradient[at]
                        solutions[place] = Solution(*point, objectives[at], self.steps, solved[at])
                if all(leaving):
                    return [solutions[place] for place in sorted(solutions)]
                staying = [at for at, leaves in enumerate(leaving) if not leaves]
                places = [places[at] for at in staying]
                self._keep(torch.tensor(staying, device=self.x.device))
            self.advance()

    def _keep(self, places: Tensor) -> None:
        """Go on with only the subproblems at these places."""
        for name in self.batched:
            if (value := getattr(self, name)) is not None:
                setattr(self, name, value.index_select(0, places))
        self.penalty = linear_penalty(self.strength, self.l2, self.groups)

    def _check(self) -> None:
        """Work out the gradients here, and each problem's worst violation as a multiple of its limit."""
        self.output_gradient = self.gradient_by_outputs(self.out)
        self.gradient = self.gradient_by_weights(self.output_gradient)
        self.intercept_gradient = self.output_gradient.sum(-1, keepdim=True)
        sizes = self.weights.abs()
        if self.has_l2:
            largest_l2_gradient = (self.l2 * sizes).amax((2, 3), keepdim=True)
            penalty_gradient = self.reference_strength.addcmul(sizes.sign(), largest_l2_gradient)
            self.violation_limit = penalty_gradient.mul_(self.tolerance).clamp_min_(self.noise)
        # A step smaller than a weight's last digit would not move it.
        too_small_to_act = sizes * (ROUNDING / self.step_sizes())
        violation = self.penalty.violation(self.weights, self.gradient) - too_small_to_act
        by_intercept = self.intercept_gradient.abs().div_(self.intercept_limit).amax((2, 3))
        self.worst_violation = violation.div_(self.violation_limit).amax((2, 3)).maximum(by_intercept)

    def product(self, weights: Tensor) -> Tensor:
        """The outputs that these weights give, without the intercept."""
        return torch.bmm(weights.flatten(1, 2), self.x).view(*weights.shape[:3], -1)

    def gradient_by_outputs(self, out: Tensor) -> Tensor:
        """∂L/∂outputs, with the rows' weights."""
        return self.family.gradient(out, self.y, dim=2).mul_(self.row_weights)

    def gradient_by_weights(self, output_gradient: Tensor) -> Tensor:
        """∂L/∂weights, from ∂L/∂outputs."""
        return torch.bmm(output_gradient.flatten(1, 2), self.x.mT).view_as(self.weights)

    def objective(self) -> Tensor:
        """Each problem's loss and penalty."""
        loss = (self.family.loss(self.out, self.y, dim=2) * self.row_weights[:, 0]).sum(-1)
        return loss + self.penalty.value(self.weights)
