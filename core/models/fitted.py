"""What evaluation, inference and a run's files ask of a fitted model. Importing it does not load torch."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from ..arrays import Array, Floats, in_double, namespace, to_numpy
from ..families.family import Family
from ..preprocess.scaling import Scaling
from ..solvers.results import History, Stop
from .calibration import Calibration
from .selection import Selection, whole_groups

if TYPE_CHECKING:
    from torch import Tensor

    from ..data.matrix import Matrix
    from ..preprocess.design import Design
    from ..solvers.invariant.search import Finding

CELLS_AT_ONCE = 2**24  # of a matrix, for predictions and importances
PREDICT_ROWS = 8192
PROBE_ROWS = 1024  # the most training rows from which a fit is described

#: Every kind of fitted model, by its `stored_as`.
MODEL_TYPES: dict[str, type[FittedModel]] = {}


class Predictor(ABC):
    """Anything that predicts from raw features. A baseline need be no more than this."""

    #: The columns that it needs in order to predict, in increasing order.
    support: Tensor
    #: The values of the penalties and other choices, by their names in the spec.
    chosen: dict[str, float]
    stop: Stop

    @abstractmethod
    def predict(self, raw: Array) -> Floats:
        """From the support's raw values, which it may overwrite: a row of probabilities, or of one number."""

    def on(self, matrix: Matrix, rows: Tensor) -> Floats:
        """The predictions for these rows of a matrix."""
        blocks = rows.split(max(1, CELLS_AT_ONCE // max(len(self.support), 1)))
        return np.concatenate([self.predict(matrix.take(block, self.support)) for block in blocks])

    def supports_by_output(self, design: Design, decimals: int | None) -> list[Tensor]:
        """The columns that each output needs, or one set for all. `decimals` rounds a linear model's
        weights."""
        return [self.support]


@dataclass(eq=False, kw_only=True)
class FittedModel(Predictor):
    """A model that a run can describe, save and load. `design` below is always the one that it was fitted
    on."""

    #: Its name in a model file. A subclass that sets it is registered.
    stored_as: ClassVar[str]

    family: Family
    support: Tensor
    scaling: Scaling  # of the support's columns
    stop: Stop = Stop.SCHEDULE
    chosen: dict[str, float] = field(default_factory=dict)
    calibration: Calibration | None = None
    finding: Finding | None = None  # of the invariant search, if that picked the features
    sds: Tensor | None = None  # of the support's columns, if it saw them otherwise than its design does
    groups: Tensor | None = None  # the labels of the groups that it selected, if its design has groups

    def __init_subclass__(cls) -> None:
        if "stored_as" in vars(cls):
            MODEL_TYPES[cls.stored_as] = cls

    @abstractmethod
    def mean(self, x: Tensor) -> Tensor:
        """The predictions for scaled rows, in the units of the family's targets."""

    @abstractmethod
    def weights(self, design: Design) -> Tensor:
        """[support, outputs]: the mean of ∂output/∂feature over the training rows, in the data's units."""

    @abstractmethod
    def importance(self, design: Design) -> Tensor:
        """For each column of the support: the root mean square of ∂output/∂feature, times the feature's
        sd."""

    @abstractmethod
    def stored(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        """What the subclass adds to the fields above, as settings for JSON and as tensors."""

    @classmethod
    @abstractmethod
    def from_stored(cls, settings: dict[str, Any], tensors: dict[str, Tensor], **fields: Any) -> Self:
        """The model again, from what `stored` gave and the fields above."""

    @staticmethod
    def held(values: NDArray[Any]) -> Array:
        """A copy of a stored array in the library that this type of model predicts with, on the CPU."""
        import torch

        return torch.tensor(values)

    @classmethod
    def restored(
        cls, settings: dict[str, Any], arrays: dict[str, Array], scaling: Scaling, **fields: Any
    ) -> Self:
        """The model that `stored` gave, on the CPU and with its support's columns numbered from 0.

        It can predict and give its coefficients. Whatever needs a design is for the original alone.
        """

        def held(values: Array) -> Array:
            return cls.held(to_numpy(values))

        own, support = (
            {name: held(each) for name, each in arrays.items()},
            held(np.arange(len(scaling.scale))),
        )
        return cls.from_stored(settings, own, support=support, scaling=scaling.converted(held), **fields)

    def as_restored(self) -> Self:
        """The model as it is once it has been saved and loaded."""
        return self.restored(
            *self.stored(), self.scaling, family=self.family, chosen=self.chosen, calibration=self.calibration
        )

    def renumbered(self, numbers: Tensor, support: Tensor, scaling: Scaling) -> Self:
        """The same model where column j is column `numbers[j]`. The `support` may have further columns, which
        get no weight. A subclass must move whatever it holds by column."""
        return replace(self, support=support, scaling=scaling)

    def spread(self, support: Tensor, places: Tensor, factors: Tensor, scaling: Scaling) -> Self:
        """The same model where each of its inputs is a sum of scaled columns: `support[i]` counts in the
        input at `places[i]`, times `factors[i]`. A model needs this to be fitted on regions of images."""
        raise NotImplementedError

    def calibrate(self, calibration: Calibration) -> None:
        """Make its probabilities those of this calibration."""
        self.calibration = calibration

    def coefficients(self) -> tuple[Tensor, Tensor] | None:
        """The weights, [support, outputs], and the intercept in the data's units, if the model is linear."""
        return None

    def histories(self) -> list[History]:
        """The course of training, for each member."""
        return []

    def member_supports(self) -> list[Tensor]:
        """The support of each member, if the model is an ensemble."""
        return []

    def input_lengths(self) -> Tensor | None:
        """For each column of the support, the length of the weights that leave it, if it has any."""
        return None

    def tables(self, design: Design) -> dict[str, Iterator[dict[str, float]]]:
        """The rows of further CSV files, by the files' names."""
        return {}

    def predict(self, raw: Array) -> Floats:
        # In float64, so that a row's prediction does not depend on the rows that come with it.
        x, starts = self.scaling.apply(raw), range(0, max(len(raw), 1), PREDICT_ROWS)
        means = [to_numpy(self.mean(in_double(x[at : at + PREDICT_ROWS]))) for at in starts]
        predicted: Floats = np.concatenate(means) * self.scaling.y_scale + self.scaling.y_centre
        return predicted if self.calibration is None else self.calibration.apply(predicted)

    def probe_rows(self, design: Design) -> Tensor:
        """Evenly spaced training rows, as many as are needed to describe the fit."""
        count = min(PROBE_ROWS, max(64, CELLS_AT_ONCE // max(len(self.support), 1)))
        return design.rows[:: -(-len(design) // count)]

    def feature_sds(self, design: Design) -> Tensor:
        """The sd of each column of the support, in the data's units."""
        if self.sds is not None:
            return self.sds
        scale: Tensor = design.scaling.scale[self.support]
        return design.sd[self.support] * scale

    def feature_importance(self, design: Design) -> tuple[Tensor, Tensor]:
        """The support's features, each as its first column, and their importance.

        A category's is the root of the sum of its columns' squares.
        """
        features, owner = design.owners[self.support].unique(return_inverse=True)
        squares = self.importance(design).double().square()
        return features, squares.new_zeros(len(features)).index_add_(0, owner, squares).sqrt()

    def leading(self, design: Design, count: int) -> Tensor:
        """The support's columns for at most `count` features: the kept ones, and then the most important."""
        return self.selection(design, count, count).columns

    def selection(self, design: Design, count: int, most: float) -> Selection:
        """As `leading`, but whole groups may take the features beyond `count`, up to `most`."""
        features, importance = self.feature_importance(design)
        xp = namespace(features)
        importance[xp.isin(features, design.owners[design.kept])] = np.inf
        if self.groups is None:
            top, groups = features[importance.topk(min(count, int(importance.count_nonzero()))).indices], None
        else:
            by_feature = dict(zip(features.tolist(), importance.tolist(), strict=True))
            top, groups = map(features.new_tensor, whole_groups(design, self.groups, by_feature, count, most))
        return Selection(self.support[xp.isin(design.owners[self.support], top)], groups)


def with_prefix(arrays: dict[str, Array], prefix: str) -> dict[str, Array]:
    """The arrays whose names start with this prefix, by the rest of their names."""
    return {name.removeprefix(prefix): each for name, each in arrays.items() if name.startswith(prefix)}
