"""The penalty on groups of features: the rows of a matrix that belong together are penalised by their
length."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import pad

from ..preprocess.groups import Groups
from .elastic_net import soft_threshold_
from .group import GroupPenalty, row_lengths, shrink_
from .penalty import TINY


@dataclass(frozen=True)
class GroupedRows:
    """Those rows of a batch of matrices that share a group with others, counted through the whole batch."""

    shape: torch.Size  # of the batch, without the last axis
    rows: Tensor
    places: Tensor  # of each row's group
    sizes: Tensor  # of the groups

    @classmethod
    def of(cls, labels: Tensor, is_grouped: Tensor) -> Self:
        """From each row's label, [..., rows], which is at least 0 and the same for a run of adjacent rows."""
        rows = is_grouped.flatten().nonzero()[:, 0]
        keys = labels.flatten()[rows] + rows // labels.shape[-1] * (labels.max() + 1)
        _, places, sizes = keys.unique_consecutive(return_inverse=True, return_counts=True)
        return cls(labels.shape, rows, places, sizes)

    def take(self, values: Tensor) -> Tensor:
        """These rows of values that broadcast against the batch."""
        return values.expand(*self.shape, -1).flatten(0, -2).index_select(0, self.rows)

    def put_(self, values: Tensor, part: Tensor) -> Tensor:
        """Overwrite these rows of the values."""
        values.view(-1, values.shape[-1]).index_copy_(0, self.rows, part)
        return values

    def sums(self, part: Tensor) -> Tensor:
        """For each of these rows, the sum over its group."""
        totals = part.new_zeros(len(self.sizes), part.shape[1]).index_add_(0, self.places, part)
        return totals.index_select(0, self.places)

    def lengths(self, part: Tensor) -> Tensor:
        """For each of these rows, its group's length in each column."""
        return self.sums(part.square()).sqrt_()


@dataclass(kw_only=True)
class FeatureGroupPenalty(GroupPenalty):
    """A `GroupPenalty` plus Σ_g (by_output·Σₖ‖W_gk‖₂ + overall·‖W_g‖₂).

    W_g are the rows of group g, and W_gk their column k. Each term's groups lie inside the next one's, so
    their proximal steps in turn are the step of the whole (Jenatton et al. 2011). A group needs one step
    size.
    """

    grouped: GroupedRows
    by_output: Tensor  # [grouped rows, 1]
    overall: Tensor  # likewise
    #: The penalty that this one replaces, in which each row stands alone.
    plain: GroupPenalty | None = None

    @classmethod
    def on_inputs(cls, plain: GroupPenalty, groups: Sequence[Groups], width: int) -> Self:
        """What the `plain` penalty becomes where each matrix has these inputs, padded up to `width` rows."""

        def stacked(values: list[Tensor], padding: int) -> Tensor:
            return torch.stack([pad(each, (0, width - len(each)), value=padding) for each in values])

        single = stacked([each.shares[0] for each in groups], 1)[..., None]
        length = stacked([each.shares[1] for each in groups], 0)[..., None]
        factors = stacked([each.factors[each.places] for each in groups], 1)[..., None]
        grouped = GroupedRows.of(stacked([each.places for each in groups], 0), factors > 1)
        return cls(
            l1=plain.l1 * single,
            group=plain.group * (factors == 1),
            l2=plain.l2,
            has_l1=plain.has_l1,
            has_group=plain.has_group,
            has_l2=plain.has_l2,
            grouped=grouped,
            by_output=grouped.take(plain.l1 * length),
            overall=grouped.take(plain.group * factors),
            plain=plain,
        )

    def _overall_lengths(self, part: Tensor) -> Tensor:
        return self.grouped.lengths(row_lengths(part))

    def _length_gradient(self, weights: Tensor) -> Tensor:
        part = self.grouped.take(weights)
        by_output = self.by_output * (part / self.grouped.lengths(part).clamp_min_(TINY))
        overall = self.overall * (part / self._overall_lengths(part).clamp_min_(TINY))
        return self.grouped.put_(weights.new_zeros(weights.shape), by_output + overall)

    def value(self, weights: Tensor) -> Tensor:
        # A length is the product of the weights with its gradient.
        return super().value(weights) + (weights * self._length_gradient(weights)).sum((-2, -1))

    def gradient(self, weights: Tensor) -> Tensor:
        return super().gradient(weights) + self._length_gradient(weights)

    def prox_(self, weights: Tensor, step: Tensor) -> Tensor:
        part, step = self.grouped.take(super().prox_(weights, step)), self.grouped.take(step)
        shrink_(part, self.grouped.lengths(part), step * self.by_output)
        if self.has_group:
            shrink_(part, self._overall_lengths(part), step * self.overall)
        return self.grouped.put_(weights, part)

    def excess(self, gradient: Tensor) -> Tensor:
        part = self.grouped.take(soft_threshold_(gradient.clone(), self.l1))
        shrink_(part, self.grouped.lengths(part), self.by_output)
        return self.grouped.put_(super().excess(gradient), self._overall_lengths(part) - self.overall)

    def violation(self, weights: Tensor, gradient: Tensor) -> Tensor:
        left = super().violation(weights, gradient).contiguous()
        part, own = self.grouped.take(left), self.grouped.take(weights)
        shrink_(part, self.grouped.lengths(part), self.by_output * (self.grouped.lengths(own) == 0))
        shrink_(part, self._overall_lengths(part), self.overall * (self._overall_lengths(own) == 0))
        return self.grouped.put_(left, part)

    def mean_square_gradient(self, fan_out: int) -> Tensor:
        return GroupPenalty.mean_square_gradient(self.plain or self, fan_out)

    def pooled(self, values: Tensor) -> Tensor:
        grouped = self.grouped
        means = grouped.sums(grouped.take(values)) / grouped.sizes[grouped.places, None]
        return grouped.put_(values.clone(), means)
