"""Subproblems of one shape on their way to their optimum: what the linear solvers share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...arrays import Floats
from ...penalties.elastic_net import ElasticNetPenalty
from ...penalties.feature_groups import FeatureGroupPenalty, GroupedRows
from ...penalties.penalty import Penalty, Transposed
from .subproblem import BARRED, L2, ROUNDING, Solution, Subproblem


class Batch(ABC):
    """Subproblems that are solved together, in tensors of shape [subproblems, problems, …].

    A subproblem leaves the batch once all its problems are solved.
    """

    #: The most steps before the caller looks at the features outside the working set again.
    most_steps: int
    #: The attributes whose first axis runs over the subproblems, and which shrink when one leaves.
    batched: tuple[str, ...] = (
        *("x", "y", "row_weights", "l1", "l2", "length", "groups"),
        *("tolerance", "limit", "intercept_limit"),
        *("weights", "intercept", "out"),
        *("gradient", "intercept_gradient", "output_gradient", "worst_violation"),
    )

    def __init__(self, parts: Sequence[Subproblem]) -> None:
        def stacked(values: Sequence[Any], dtype: torch.dtype = torch.float32) -> Tensor:
            if not isinstance(values[0], Tensor):
                return torch.as_tensor(np.stack(values), dtype=dtype, device=parts[0].x.device)
            return values[0][None] if len(values) == 1 else torch.stack(list(values))

        self.family, self.steps = parts[0].family, 0
        self.x = stacked([part.x for part in parts])[:, :-1]
        self.y = stacked([part.y for part in parts])[:, None]
        self.row_weights = stacked([part.row_weights for part in parts])[:, None, None]
        by_weight = map(stacked, zip(*map(_by_weight, parts), strict=True))
        self.l1, self.l2, length, self.limit, self.tolerance, self.intercept_limit = by_weight
        self.groups: Tensor | None = None
        self.length: Tensor | None = None
        if parts[0].is_grouped:
            sizes = [np.diff(part.shares.starts[:-1]) for part in parts]
            labels = [np.repeat(np.arange(len(each)), each) for each in sizes]
            self.groups, self.length = stacked(labels, torch.int64)[:, None], length
        self.penalty, self.has_l2 = self._penalty(), any(part.strengths[:, L2].any() for part in parts)
        self.weights = stacked([part.weights for part in parts]).contiguous()
        self.intercept = stacked([part.intercept for part in parts])[..., None].contiguous()
        self.out = self.product(self.weights).add_(self.intercept)

    def _penalty(self) -> Penalty:
        if self.groups is None or self.length is None:
            return ElasticNetPenalty(l1=self.l1, l2=self.l2)
        length = self.length[:, :, 0]
        grouped = GroupedRows.of(self.groups.expand_as(length), length > 0)
        by_output, zero = grouped.take(length[..., None]), length.new_zeros(())
        return Transposed(
            FeatureGroupPenalty(
                l1=self.l1.mT,
                l2=self.l2.mT,
                group=zero,
                has_group=False,
                grouped=grouped,
                by_output=by_output,
                overall=zero,
            )
        )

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
                weights, intercepts = (each.cpu().double().numpy() for each in (self.weights, self.intercept))
                for at, place in enumerate(places):
                    if leaving[at]:
                        point = weights[at], intercepts[at, ..., 0], self.output_gradient[at]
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
        self.penalty = self._penalty()

    def _check(self) -> None:
        """Work out the gradients here, and each problem's worst violation as a multiple of its limit."""
        self.output_gradient = self.gradient_by_outputs(self.out)
        self.gradient = self.gradient_by_weights(self.output_gradient)
        self.intercept_gradient = self.output_gradient.sum(-1, keepdim=True)
        sizes, limit = self.weights.abs(), self.limit
        if self.has_l2:
            largest_l2_gradient = (self.l2 * sizes).amax((2, 3), keepdim=True)
            limit = limit.addcmul(sizes.sign(), self.tolerance * largest_l2_gradient)
        # A step smaller than a weight's last digit would not move it.
        too_small_to_act = sizes * (ROUNDING / self.step_sizes())
        violation = self.penalty.violation(self.weights, self.gradient) - too_small_to_act
        by_intercept = self.intercept_gradient.abs().div_(self.intercept_limit).amax((2, 3))
        self.worst_violation = violation.div_(limit).amax((2, 3)).maximum(by_intercept)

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


def _by_weight(part: Subproblem) -> tuple[Floats, ...]:
    """As [problems, 1 or outputs, inputs or 1]: l1, l2, the strength on lengths, the limit of a violation,
    the tolerance, and the intercept's limit."""
    (l1, l2, tolerance), shares = part.strengths.T[..., None, None], part.shares
    return (
        np.where(shares.l1[:, :-1] < BARRED, l1 * shares.l1[:, :-1], BARRED),
        l2 * shares.l2[:-1],
        l1 * shares.length[:-1],
        np.maximum(tolerance * l1 * shares.reference[:-1], shares.noise),
        tolerance,
        tolerance * shares.reference[-1],
    )
