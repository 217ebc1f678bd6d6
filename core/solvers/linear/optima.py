"""The solutions of a path, as arrays. Tuning scores them all at once, and takes only a few of them apart."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ...arrays import Floats, Rows, to_numpy
from ...preprocess.design import Design
from ..results import History, Stop
from .problem import Optimum


class Point(NamedTuple):
    """Some models on one working set of inputs, which holds whole groups."""

    inputs: Rows
    weights: Floats  # [models, outputs, inputs]
    intercept: Floats  # [models, outputs]

    @classmethod
    def joined(cls, points: Sequence["Point"]) -> "Point":
        """The models of all these points in turn, on the inputs that any of them has."""
        if len(points) == 1:
            return points[0]
        inputs = np.unique(np.concatenate([each.inputs for each in points]))
        intercept, start = np.concatenate([each.intercept for each in points]), 0
        weights = np.zeros((*intercept.shape, len(inputs)))
        for each in points:
            weights[start : start + len(each.weights), :, np.searchsorted(inputs, each.inputs)] = each.weights
            start += len(each.weights)
        return cls(inputs, weights, intercept)


@dataclass(frozen=True, eq=False)
class Optima:
    """Linear models in their design's units."""

    design: Design
    inputs: Rows  # without groups, they are columns
    input_weights: NDArray[np.float32]  # [models, inputs, outputs]
    intercepts: NDArray[np.float32]  # [models, outputs]
    stops: list[Stop]
    histories: list[History]

    @classmethod
    def without_features(cls, design: Design, count: int) -> "Optima":
        """This many models that have only an intercept."""
        one = Optimum.without_features(design)
        weights, intercepts = (
            np.zeros((count, 0, design.outputs), np.float32),
            np.tile(to_numpy(one.intercept), (count, 1)),
        )
        return cls(
            design, np.zeros(0, np.int64), weights, intercepts, [one.stop] * count, [one.history] * count
        )

    @cached_property
    def by_column(self) -> tuple[Rows, NDArray[np.float32]]:
        """The columns of the inputs, and their weights [models, columns, outputs]."""
        if (groups := self.design.usable_groups) is None or not len(self.inputs):
            return self.inputs, self.input_weights
        columns = to_numpy(groups.columns)[self.inputs]
        order = columns.argsort()
        distinct, starts = np.unique(columns[order], return_index=True)
        return distinct, np.add.reduceat(self.input_weights[:, order], starts, 1)

    @property
    def sizes(self) -> list[int]:
        """Each model's number of columns."""
        return list(self.by_column[1].any(2).sum(1).tolist())

    @property
    def feature_counts(self) -> list[int]:
        """Each model's number of features. A category's columns are one."""
        columns, weights = self.by_column
        return feature_counts(to_numpy(self.design.owners)[columns], weights.any(2))

    def __getitem__(self, at: int) -> Optimum:
        by_input = by_column = self._nonzero(self.inputs, self.input_weights[at])
        labels = None
        if (groups := self.design.usable_groups) is not None:
            by_column, labels = (
                self._nonzero(self.by_column[0], self.by_column[1][at]),
                groups.labels_of(by_input[0]),
            )
        intercept = torch.tensor(self.intercepts[at], device=self.design.device)
        return Optimum(*by_column, intercept, self.stops[at], self.histories[at], by_input, labels)

    def _nonzero(self, names: Rows, weights: NDArray[np.float32]) -> tuple[Tensor, Tensor]:
        """The `names` of the nonzero rows of some weights, and those rows."""
        used, device = weights.any(1), self.design.device
        return torch.from_numpy(names[used]).to(device), torch.from_numpy(weights[used]).to(device)


def feature_counts(owners: Rows, used: Any) -> list[int]:
    """For each row of flags, the number of distinct `owners` among those that it marks."""
    return [len(set(owners[row].tolist())) for row in used]
