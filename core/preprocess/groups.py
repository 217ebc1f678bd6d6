"""The groups in which the columns of a design are penalised."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from ..arrays import Rows

#: Newton steps towards the strength at which a group enters. They reach float32's precision in about five.
ENTRY_STEPS = 10


@dataclass(frozen=True, eq=False)
class Groups:
    """A model's inputs, in the order of their groups. An input is a column as a member of one group.

    A column that is in several groups is an input of each, and its weight is the sum of those inputs'
    weights. This is the latent group lasso (Jacob, Obozinski and Vert 2009), whose support is a union of
    groups.
    """

    columns: Tensor  # of each input
    labels: Tensor  # of each input's group, in increasing order
    #: The share of the ℓ₁ penalty that stays on single weights. The rest is on the groups' lengths.
    within: float = 0.0
    #: How many groups the user named. The others are single features, of which a category has several
    #: columns.
    named: int = 0

    @classmethod
    def of(cls, named: Sequence[Rows], owners: Tensor, kept: Sequence[int], within: float = 0.0) -> Self:
        """The groups with the `named` columns, labelled from 0, and then one for each other feature.

        `owners` is as in a Design. Each kept column stands alone.
        """
        listed = np.concatenate([np.empty(0, np.int64), *named])
        labels = np.repeat(np.arange(len(named)), [len(each) for each in named])
        features = owners.cpu().numpy().copy()
        features[list(kept)] = kept
        alone = np.setdiff1d(np.arange(len(features)), listed)
        columns, labels = np.append(listed, alone), np.append(labels, len(named) + features[alone])
        return cls(owners.new_tensor(columns), owners.new_tensor(labels), within, len(named))

    def where(self, inputs: Tensor) -> Self:
        """The same groups with only these inputs, which are given as flags or as increasing places."""
        return replace(self, columns=self.columns[inputs], labels=self.labels[inputs])

    def among(self, columns: Tensor) -> Self:
        """The same groups in a design of only these increasing columns."""
        own = self.where(torch.isin(self.columns, columns))
        return replace(own, columns=torch.searchsorted(columns, own.columns))

    @cached_property
    def _runs(self) -> tuple[Tensor, Tensor, Tensor]:
        distinct, places, sizes = self.labels.unique_consecutive(return_inverse=True, return_counts=True)
        return distinct, places, sizes

    @property
    def distinct(self) -> Tensor:
        """Each group's label."""
        return self._runs[0]

    @property
    def places(self) -> Tensor:
        """For each input, its group's place among the groups."""
        return self._runs[1]

    @property
    def sizes(self) -> Tensor:
        """Each group's number of inputs."""
        return self._runs[2]

    @cached_property
    def _starts(self) -> Tensor:
        return self.sizes.cumsum(0) - self.sizes

    @cached_property
    def factors(self) -> Tensor:
        """What each group's length is multiplied by in the penalty: the square root of its size."""
        return self.sizes.float().sqrt()

    @cached_property
    def shares(self) -> tuple[Tensor, Tensor]:
        """For each input, what l1 is multiplied by: on its own size, and on the length of its group.

        The length of a group of one is its weight's size, so there the first has it all.
        """
        factors = self.factors[self.places]
        return torch.where(factors > 1, self.within, 1), torch.where(
            factors > 1, (1 - self.within) * factors, 0
        )

    def labels_of(self, inputs: Tensor) -> Tensor:
        """The labels of the groups that hold any of these increasing inputs."""
        labels: Tensor = self.labels[inputs].unique_consecutive()
        return labels

    def sums(self, values: Tensor, rows: Tensor | None = None) -> Tensor:
        """[groups, k]: the sums of the `values` [columns, k] of each group's columns.

        With `rows`, each input takes that row of the values instead of its column's.
        """
        return embedding_bag(
            self.columns if rows is None else rows, values.contiguous(), self._starts, mode="sum"
        )

    def entry_strengths(self, gradient: Tensor) -> Tensor:
        """[groups, k]: the least l1 that holds each group at zero, against a loss's `gradient` [columns, k].

        With s = `within`, it is the root of ‖(|gradient| − s·l1)₊‖ = (1 − s)·l1·√size.
        """
        if not self.within:
            return self.sums(gradient.square()).sqrt_().div_(self.factors[:, None])
        sizes, slope = gradient.abs()[self.columns], (1 - self.within) * self.factors[:, None]
        strengths = sizes.new_zeros(len(slope), sizes.shape[1])
        inputs = torch.arange(len(sizes), device=sizes.device)
        for _ in range(ENTRY_STEPS):
            excess = (sizes - self.within * strengths[self.places]).clamp_min_(0)
            length = self.sums(excess.square(), inputs).sqrt_()
            falling = self.within * (self.sums(excess, inputs) / length).nan_to_num_(0)
            strengths += (length - slope * strengths) / (falling + slope)
        return strengths
