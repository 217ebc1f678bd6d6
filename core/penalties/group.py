"""The sparse group penalty: the elastic net plus group·Σⱼ‖Wⱼ‖₂, where Wⱼ are the weights of one group."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.linalg import vector_norm

from .elastic_net import ElasticNetPenalty, soft_threshold_
from .penalty import TINY, Strengths


@dataclass(kw_only=True)
class GroupPenalty(ElasticNetPenalty):
    """The elastic net plus a penalty on the Euclidean length of each group of weights.

    Without `groups`, each row of a matrix is a group, such as the weights that leave one input of a network.
    With `groups`, each column has a label below the number of columns, and the columns with one label are a
    group. Groups may have any size and order. The step size and `group` must be the same throughout a group.
    """

    group: Tensor
    groups: Tensor | None = None
    has_group: bool = True
    has_l2: bool = True

    @classmethod
    def on_rows(
        cls, strengths: Sequence[Strengths], device: torch.device, by_row: Tensor | None = None
    ) -> "GroupPenalty":
        """The penalty on the rows of a batch of matrices, with one `Strengths` for each matrix.

        `by_row` multiplies each row's strengths, and is 0 for a row that has no penalty.
        """
        table = torch.tensor([(each.l1, each.group, each.l2) for each in strengths], device=device)
        table = table.T.contiguous()[..., None, None]
        l1, group, l2 = table if by_row is None else table * by_row
        return cls(
            l1=l1,
            group=group,
            l2=l2,
            has_l1=any(each.l1 for each in strengths),
            has_group=any(each.group for each in strengths),
            has_l2=any(each.l2 for each in strengths),
        )

    def _lengths(self, weights: Tensor) -> Tensor:
        """The length of each weight's group."""
        if self.groups is None:
            lengths: Tensor = vector_norm(weights, dim=-1, keepdim=True)
            return lengths
        return group_sums(weights.square().sum(-2, keepdim=True), self.groups).sqrt_()

    def value(self, weights: Tensor) -> Tensor:
        terms = self.group * self._lengths(weights)
        if self.groups is not None:
            terms /= group_sums(torch.ones_like(terms), self.groups)
        return super().value(weights) + terms.sum((-2, -1))

    def gradient(self, weights: Tensor) -> Tensor:
        return super().gradient(weights) + self.group * (weights / self._lengths(weights).clamp_min_(TINY))

    def prox_(self, weights: Tensor, step: Tensor) -> Tensor:
        super().prox_(weights, step)
        if self.has_group:
            weights.mul_((1 - step * self.group / self._lengths(weights).clamp_min_(TINY)).clamp_min_(0))
        return weights

    def excess(self, gradient: Tensor) -> Tensor:
        return self._lengths(soft_threshold_(gradient.clone(), self.l1)) - self.group

    def violation(self, weights: Tensor, gradient: Tensor) -> Tensor:
        return super().violation(weights, gradient).where(self._lengths(weights) > 0, self.excess(gradient))


def group_sums(values: Tensor, groups: Tensor) -> Tensor:
    """For each place along the last axis, the sum of the values of its group."""
    groups = groups.expand_as(values)
    return torch.zeros_like(values).scatter_add_(-1, groups, values).gather(-1, groups)
