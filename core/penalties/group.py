"""The penalty on the rows of a matrix: the elastic net plus group·Σⱼ‖Wⱼ‖₂, where Wⱼ is row j."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.linalg import vector_norm

from .elastic_net import ElasticNetPenalty, soft_threshold_
from .penalty import TINY, Strengths


@dataclass(kw_only=True)
class GroupPenalty(ElasticNetPenalty):
    """The elastic net plus a penalty on the Euclidean length of each row, such as the weights that leave one
    input of a network. The step size and `group` must be the same throughout a row."""

    group: Tensor
    has_group: bool = True
    has_l2: bool = True

    @classmethod
    def on_rows(
        cls, strengths: Sequence[Strengths], device: torch.device, by_row: Tensor | None = None
    ) -> "GroupPenalty":
        """The penalty on the rows of a batch of matrices, with one `Strengths` for each matrix.

        `by_row` multiplies each row's strengths, and is 0 for a row that has no penalty.
        """
        return cls.on_tensors([strengths], device, [by_row])[0]

    @classmethod
    def on_tensors(
        cls, strengths: Sequence[Sequence[Strengths]], device: torch.device, by_row: Sequence[Tensor | None]
    ) -> list["GroupPenalty"]:
        """`on_rows` for each of several batches of one size."""
        values = [[(each.l1, each.group, each.l2) for each in own] for own in strengths]
        tables, penalties = torch.tensor(values, device=device).mT.contiguous()[..., None, None], []
        for own, table, factors in zip(values, tables, by_row, strict=True):
            l1, group, l2 = table if factors is None else table * factors
            has_l1, has_group, has_l2 = map(any, zip(*own, strict=True))
            penalties.append(
                cls(l1=l1, group=group, l2=l2, has_l1=has_l1, has_group=has_group, has_l2=has_l2)
            )
        return penalties

    def value(self, weights: Tensor) -> Tensor:
        return super().value(weights) + (self.group * row_lengths(weights)).sum((-2, -1))

    def gradient(self, weights: Tensor) -> Tensor:
        return super().gradient(weights) + self.group * (weights / row_lengths(weights).clamp_min_(TINY))

    def prox_(self, weights: Tensor, step: Tensor) -> Tensor:
        super().prox_(weights, step)
        return shrink_(weights, row_lengths(weights), step * self.group) if self.has_group else weights

    def excess(self, gradient: Tensor) -> Tensor:
        return row_lengths(soft_threshold_(gradient.clone(), self.l1)) - self.group

    def violation(self, weights: Tensor, gradient: Tensor) -> Tensor:
        left = super().violation(weights, gradient).clamp_min_(0)
        return shrink_(left, row_lengths(left), self.group * (row_lengths(weights) == 0))

    def mean_square_gradient(self, fan_out: int) -> Tensor:
        """Of the sparse terms, over the `fan_out` weights of a row."""
        return self.l1.square() + self.group.square() / fan_out

    def pooled(self, values: Tensor) -> Tensor:
        """These values of the rows, averaged over any rows that need one step size."""
        return values


def row_lengths(weights: Tensor) -> Tensor:
    """The length of each row, as a column."""
    lengths: Tensor = vector_norm(weights, dim=-1, keepdim=True)
    return lengths


def shrink_(weights: Tensor, lengths: Tensor, amount: Tensor) -> Tensor:
    """Shorten groups of weights, which have these `lengths`, by `amount` in place, and stop at exactly
    zero."""
    return weights.mul_((1 - amount / lengths.clamp_min(TINY)).clamp_min_(0))
