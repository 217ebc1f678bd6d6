"""What a model's features were like in training, so that new samples can be compared with that."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..arrays import Flags, Floats, around_quantiles
from ..constants import OTHER_SPREAD, UNUSUAL_SHARE

QUARTILES = [0.25, 0.75]
LEAST_VALUES = 10  # that are not zero, to measure a spread
LEAST_FOR_A_COLUMN = 3  # values, to speak of a column and not of single cells


@dataclass(frozen=True)
class Ranges:
    """Each array has an entry for each column that the model needs, in the data's own units."""

    low: Floats
    high: Floats
    spread: Floats  # the interquartile range of the values that are not zero
    #: The least such range within one class, since a new batch may hold one class alone.
    class_spread: Floats
    importance: Floats
    #: [2, columns]: the bounds of the usual values that are not zero. They span the middle 80% of all rows,
    #: and the middle half of each class. Some stored models have none.
    usual: Floats | None = None

    @classmethod
    def of(cls, x: Floats, classes: NDArray[np.int64] | None, importance: Floats) -> "Ranges":
        """From training rows, and their classes if they have any."""
        by_class = [] if classes is None else [x[classes == label] for label in np.unique(classes)]
        usual_low, usual_high, *quartiles = _without_zeros(x, [UNUSUAL_SHARE, 1 - UNUSUAL_SHARE, *QUARTILES])
        of_classes = [_without_zeros(each, QUARTILES) for each in by_class]
        spread = _between(x, *quartiles)
        class_spread = np.fmin.reduce(
            [spread, *(_between(rows, *own) for rows, own in zip(by_class, of_classes, strict=True))]
        )
        lows, highs = zip((usual_low, usual_high), *of_classes, strict=True)
        usual = np.stack([np.fmin.reduce(lows), np.fmax.reduce(highs)])
        low, high = np.fmin.reduce(x, axis=0), np.fmax.reduce(x, axis=0)
        return cls(low, high, spread, class_spread, importance, usual)

    def on_another_scale(self, x: Floats) -> NDArray[np.bool_]:
        """The columns of new samples whose median lies outside the training range, or whose spread is far
        from the training spread. The fewer the samples, the further out their median may lie."""
        counts, median = (~np.isnan(x)).sum(0), _quantiles(x, [0.5])[0]
        margin = (self.high - self.low) / np.maximum(2 * counts, 1)
        # Logarithms lie just below the range of the raw values, which may be very wide.
        lowest = np.where(self.low > 0, np.maximum(self.low - margin, self.low / 3), self.low - margin)
        outside = (median > self.high + margin) | ((median < lowest) & (median != 0))
        spread = _spread(x)
        stretched = (spread > OTHER_SPREAD * self.spread) | (OTHER_SPREAD * spread < self.class_spread)
        return np.asarray(outside | stretched)

    def in_other_units(self, x: Floats) -> Flags:
        """The columns of new samples that leave no doubt, each by itself.

        Most of their values lie outside the training range. That alone may be a site's shift, but they are
        also stretched or shrunk by a factor of two, or lie many ranges away.
        """
        values = np.where(x == 0, np.nan, x)
        counts, width = (~np.isnan(values)).sum(0), self.high - self.low
        beyond = np.maximum(self.low - values, values - self.high)
        outside = (counts >= LEAST_FOR_A_COLUMN) & (2 * (beyond > 0).sum(0) > (~np.isnan(x)).sum(0))
        spread = _spread(x)
        rescaled = (spread > 2 * self.spread) | (2 * spread < self.class_spread)
        return np.asarray(outside & (rescaled | (_quantiles(beyond, [0.5])[0] > OTHER_SPREAD * width)))

    def are_most(self, columns: NDArray[np.bool_], among: NDArray[np.bool_]) -> bool:
        """Whether these columns are most of those `among` which they were sought, by number or importance."""
        return bool(
            2 * columns.sum() > among.sum() or 2 * self.importance[columns].sum() > self.importance.sum()
        )


def _quantiles(x: Floats, shares: list[float]) -> Floats:
    """[shares, columns], of each column's known values. They are NaN if it has none."""
    below, above, _ = around_quantiles(np.sort(x, axis=0), shares)
    return np.asarray((below + above) / 2)


def _without_zeros(x: Floats, shares: list[float]) -> Floats:
    """The quantiles of the values that are not zero."""
    return _quantiles(np.where(x == 0, np.nan, x), shares)


def _spread(x: Floats) -> Floats:
    return _between(x, *_without_zeros(x, QUARTILES))


def _between(x: Floats, low: Floats, high: Floats) -> Floats:
    """The distance between two quantiles. It is NaN where too few values are known, or most of them are
    equal."""
    return np.where(((np.abs(x) > 0).sum(0) >= LEAST_VALUES) & (high > low), high - low, np.nan)
