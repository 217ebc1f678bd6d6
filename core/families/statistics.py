"""Scores of held-out predictions, in the form from which their intervals follow.

Each score is a ratio of two sums over the rows, or a mean of such ratios. Its error is then nearly a sum over
the rows too, and a row's term in that sum is its influence.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from enum import Enum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..arrays import Flags, Floats, Labels, Rows


@dataclass(frozen=True)
class Predictions:
    """The held-out rows of all folds, one fold after another. Repeated splits list a sample several times."""

    y: NDArray[Any]
    predicted: Floats
    #: The predictions as numbers that order the rows of one set.
    order: Floats
    #: Codes from 0. Rows are compared only within a set, since each fold's fit has a scale of its own.
    sets: Rows
    #: Codes that the rows of one sample or group share. Rows with different codes are independent.
    units: Rows
    environments: Labels
    #: For two classes, the probability from which each row is called positive. NaN is the likelier class.
    thresholds: Floats

    def only(self, rows: Flags | Rows) -> "Predictions":
        """Some of the rows."""
        return Predictions(**{each.name: getattr(self, each.name)[rows] for each in fields(self)})


class Range(Enum):
    """The values that a score can take."""

    SHARE = "from 0 to 1"
    LOSS = "from 0 up"
    EXPLAINED = "from 1 down"
    CORRELATION = "from −1 to 1"


@dataclass(frozen=True)
class Statistic:
    """A score, and what each row adds to its error."""

    value: float
    influence: Floats
    weights: Floats  # each row's share in the score
    range: Range

    @classmethod
    def ratio(cls, above: NDArray[Any], below: NDArray[Any], range: Range) -> "Statistic":
        """Σ above / Σ below. It is NaN if the second sum is 0."""
        total = float(below.sum()) or np.nan
        value = float(above.sum()) / total
        return cls(value, (above - value * below) / total, below / total, range)

    @classmethod
    def average(cls, values: NDArray[Any], range: Range) -> "Statistic":
        """The mean of a value that each row has."""
        return cls.ratio(values, np.ones(len(values)), range)

    @classmethod
    def concordance(cls, concordant: Floats, compared: Floats) -> "Statistic":
        """The share of pairs that are in the right order, from the pairs that each row is a member of.

        For the AUC of independent rows, the variance that follows is DeLong's.
        """
        share = cls.ratio(concordant, compared, Range.SHARE)
        return replace(share, influence=2 * share.influence)

    @classmethod
    def rank_correlation(cls, first: Floats, second: Floats, sets: Rows) -> "Statistic":
        """Spearman's correlation within the sets. It is 0 if `second` is constant, and NaN if `first` is."""
        import pandas as pd

        by_set = pd.DataFrame({0: first, 1: second}).groupby(sets)
        ranks = ((by_set.rank() - 0.5) / by_set.transform("count") - 0.5).to_numpy()
        lengths = np.linalg.norm(ranks, axis=0)
        one, other = (ranks / np.maximum(lengths, 1e-12)).T
        value = float(np.clip(one @ other, -1, 1)) if lengths[0] else np.nan
        influence = one * other - value * (one**2 + other**2) / 2
        return cls(value, influence, np.full(len(sets), 1 / len(sets)), Range.CORRELATION)

    @classmethod
    def mean_of(cls, parts: Sequence["Statistic"]) -> "Statistic":
        """The mean of those of these scores that are known."""
        known = [each for each in parts if np.isfinite(each.value)] or parts
        return cls(
            float(np.mean([each.value for each in known])),
            np.mean([each.influence for each in known], axis=0),
            np.mean([each.weights for each in known], axis=0),
            parts[0].range,
        )


def set_means(values: NDArray[Any], sets: Rows) -> Floats:
    """For each row, the mean of its set's values."""
    return np.asarray(np.bincount(sets, values)[sets] / np.bincount(sets)[sets])
