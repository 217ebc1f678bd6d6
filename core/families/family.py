"""What the rest of sparsinv asks of a type of outcome.

An outcome has three forms. `y` is as it was read: a number, the place of a class, or a time with its status.
Targets are what a loss takes, which is usually one column for each output of a model. Predictions are what
users see: a number, a probability for each class, or a risk.

Families use only the methods of the tensors that they are given, so that reading a run does not load torch.
`mean` takes NumPy arrays too, so that applying a linear model does not either.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from ..arrays import Array, Floats, Rows
from .statistics import Predictions, Range, Statistic

if TYPE_CHECKING:
    from torch import Tensor

Outcomes = NDArray[Any]

_FAMILIES: list[type[Family]] = []


class Family(ABC):
    """A type of outcome: its encoding, loss, scores and columns of predictions."""

    #: Its name under `data.task`. A subclass that sets it is registered.
    task: ClassVar[str]
    #: Whether the outcomes are classes, which a flexible model can separate perfectly.
    categorical: ClassVar[bool] = False
    #: Whether the loss is a quadratic function of the outputs.
    quadratic: ClassVar[bool] = False
    #: Whether `y` is a plain number, which can be averaged and can be wild.
    numeric: ClassVar[bool] = True
    #: Whether an output has meaning only beside other rows', as a risk has. Each row's loss then depends on
    #: the other rows, and the loss ignores an intercept.
    relative: ClassVar[bool] = False
    #: The score that reports lead with, and whether a higher one is better.
    headline: ClassVar[tuple[str, bool]]
    #: What reports call the mean squared error of its predictions.
    squared_error_name: ClassVar[str]
    #: The measure of how well scores order the samples, and its value by chance. Its best value is 1.
    ordering: ClassVar[tuple[str, float]]

    def __init_subclass__(cls) -> None:
        if "task" in vars(cls):
            _FAMILIES.append(cls)

    def __init__(self, classes: Sequence[str] = ()) -> None:
        self.classes = list(classes)

    @classmethod
    def accepts(cls, classes: Sequence[str]) -> bool:
        """Whether this family fits an outcome with these classes. It tells apart families of one task."""
        return True

    @property
    def output_names(self) -> list[str]:
        """The class that each output of a model stands for. The one output of a number has no name."""
        return [""]

    def within(self, y: Outcomes, labels: NDArray[Any]) -> Outcomes:
        """The outcomes, marked so that a relative loss or score compares only rows with the same label."""
        return y

    @abstractmethod
    def targets(self, y: Outcomes, standardise: bool) -> tuple[Floats, float, float]:
        """The targets, [rows, columns], and the centre and scale that were taken out of them."""

    def targets_among(self, targets: Tensor, batches: Tensor) -> Tensor:
        """The targets of each batch of rows on its own, [batches, rows, columns]. A row of −1 is padding."""
        return targets[batches]

    def response(self, y: Outcomes, standardise: bool) -> Floats:
        """The outcomes as plain numbers for least squares, [rows, outputs]."""
        return self.targets(y, standardise)[0]

    @abstractmethod
    def loss(self, out: Tensor, targets: Tensor, dim: int = -1) -> Tensor:
        """Each row's loss for these outputs. Their sum is never negative.

        The rows and the outputs are the last two axes. `dim` is that of the outputs, and is summed away.
        """

    @abstractmethod
    def gradient(self, out: Tensor, targets: Tensor, dim: int = -1) -> Tensor:
        """The derivative of each row's loss by each of its outputs."""

    @abstractmethod
    def curvature(self, out: Tensor, targets: Tensor, dim: int = -1) -> Tensor:
        """The second derivative of each row's loss by each of its outputs."""

    def coupling(self, out: Tensor, dim: int = -1) -> Tensor | None:
        """The vector v for which a row's Hessian is −vvᵀ off its diagonal, or None if that part is zero."""
        return None

    @abstractmethod
    def mean(self, out: Array) -> Array:
        """The predictions for these outputs, in the targets' units: the inverse of the link function."""

    @abstractmethod
    def null_output(self, mean_target: Tensor) -> Tensor:
        """The output with the least loss among those that ignore the features, from the targets' mean."""

    def strata(self, y: Outcomes) -> Rows | None:
        """Labels that folds should hold in equal shares, or None for plain folds."""
        return None

    def informative(self, y: Outcomes) -> bool:
        """Whether these outcomes differ, so that something can be learned from them."""
        return len(np.unique(y)) > 1

    @abstractmethod
    def perfect(self, y: Outcomes) -> Floats:
        """The predictions that would be exactly right."""

    def chance(self, y: Outcomes, weights: Floats | None = None) -> Floats:
        """The prediction without features, from the outcomes of the training rows."""
        return np.asarray(np.average(self.perfect(y), axis=0, weights=weights))

    def squared_errors(self, predicted: Floats, y: Outcomes) -> Floats:
        """Each row's squared error. For classes it is bounded, so one confident error cannot swamp a mean."""
        return np.asarray(((predicted - self.perfect(y)) ** 2).sum(-1))

    @abstractmethod
    def held_out_losses(self, predicted: Floats, y: Outcomes) -> Floats:
        """Each row's loss, by which settings are compared. `predicted` may have leading axes."""

    @abstractmethod
    def scores(self, sets: Sequence[tuple[Outcomes, Floats]]) -> list[dict[str, float]]:
        """The scores by name, for each set of rows (such as a fold) given as its outcomes and predictions.

        The headline score comes first.
        """

    def statistics(self, held: Predictions) -> dict[str, Statistic]:
        """The scores that get an interval, over all held-out rows. The one that a paper leads with is first.

        By default that is the headline score, taken as the mean of the held-out losses.
        """
        return {self.headline[0]: Statistic.average(self.held_out_losses(held.predicted, held.y), Range.LOSS)}

    def ranking_scores(self, predicted: Floats) -> Floats:
        """Numbers that order the rows as each column of the predictions does."""
        return predicted

    @property
    def coefficient_columns(self) -> list[str]:
        """The heading of each output's coefficients in a CSV file."""
        outputs = self.output_names
        return [f"coefficient:{label}" for label in outputs] if len(outputs) > 1 else ["coefficient"]

    @property
    def prediction_columns(self) -> list[str]:
        """The headings of a prediction in a CSV file."""
        return ["prediction"]

    def calls(self, predicted: Floats, thresholds: Floats | float = np.nan) -> Outcomes:
        """The outcome that each row is predicted to have. A threshold is for two classes."""
        return predicted[:, 0]

    def prediction_cells(
        self, predicted: Floats, threshold: float | None = None
    ) -> Iterator[list[str | float]]:
        """Each row's cells under `prediction_columns`."""
        yield from predicted.tolist()

    def written(self, y: Outcomes) -> list[str | float]:
        """The outcomes as a user would write them."""
        return list(y.tolist())

    @property
    def outcome_columns(self) -> list[str]:
        """The headings of an outcome in a CSV file."""
        return ["truth"]

    def outcome_cells(self, y: Outcomes) -> Iterator[list[str | float]]:
        """Each row's cells under `outcome_columns`."""
        return ([each] for each in self.written(y))

    def from_cells(self, rows: Sequence[Mapping[str, str]]) -> tuple[Outcomes, Floats]:
        """The outcomes and the predictions again, from their cells by heading."""
        return numbers(rows, self.outcome_columns)[:, 0], numbers(rows, self.prediction_columns)

    def outcome_groups(self, y: Outcomes) -> tuple[Rows, list[str]]:
        """The rows in a few groups of like outcomes, for a plot: each row's group, and the groups' names."""
        thirds = np.searchsorted(np.quantile(y, [1 / 3, 2 / 3]), y)
        return thirds, ["lowest third", "middle third", "highest third"]

    @abstractmethod
    def summary(self, y: Outcomes) -> dict[str, str]:
        """A few figures that describe these outcomes, by their headings."""


def numbers(rows: Sequence[Mapping[str, str]], columns: Sequence[str]) -> Floats:
    """These columns of some rows of a CSV file."""
    return np.array([[row[name] for name in columns] for row in rows], np.float64)


def headlines() -> dict[str, bool]:
    """The headline score of every family, and whether a higher value of it is better."""
    return dict(each.headline for each in _FAMILIES)


def family_for(task: str, classes: Sequence[str]) -> Family:
    """The family of a `data.task`. Without a task, that is classification if there are classes."""
    task = task or ("classification" if classes else "regression")
    return next(each for each in _FAMILIES if each.task == task and each.accepts(classes))(classes)
