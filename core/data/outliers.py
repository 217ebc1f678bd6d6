"""Values that no fit should take at their word: wild cells, and differences that are only rounding."""

from collections import Counter
from dataclasses import dataclass
from typing import TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from ..arrays import Flags, Rows, Values, around_quantiles
from ..constants import LONG_TAIL, MOST_WILD, VALUES_FOR_A_RANGE, VALUES_FOR_EACH_WILD
from .sparse import CELLS_AT_ONCE, Features, column_extremes, each_column, with_cells

F = TypeVar("F", bound=Features)


@dataclass(frozen=True)
class WildCells:
    """Cells that lie far from the rest of their column, the wildest first."""

    rows: Rows
    columns: Rows
    tamed: NDArray[np.float64]  # for each, the nearest value of its column that is not wild

    @classmethod
    def none(cls) -> "WildCells":
        """No cell is wild."""
        return cls(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))

    def __len__(self) -> int:
        return len(self.rows)

    def replaced_in(self, x: F) -> F:
        """`x` itself if no cell is wild, and otherwise a copy in which none is."""
        return cast(F, with_cells(x, self.rows, self.columns, self.tamed))


def wild_cells(x: Features, logarithmic: NDArray[np.bool_], known_range: Values | None = None) -> WildCells:
    """Find the cells that a gap wider than their column's range sets apart from it.

    Several cells at one end need a gap of as many ranges as they are. Where several far values are to be
    expected, the gap must be much wider. A site whose values are all shifted is never wild. `logarithmic`
    columns are judged by their logarithms. `known_range` holds the lowest and the highest training values,
    which then count as part of each column.
    """
    most = max(MOST_WILD, len(x) // 100)
    found = []
    step = max(1, CELLS_AT_ONCE // len(x))
    for start in range(0, x.shape[1], step):
        block = slice(start, start + step)
        values = np.asarray(x[:, block], dtype=np.float64)
        if known_range is not None:
            values = np.concatenate(
                [values, np.repeat(known_range[:, block], max(most + 1, VALUES_FOR_A_RANGE), 0)]
            )
        judged = values
        if logarithmic[block].any():
            judged = np.where(logarithmic[block], np.log(np.where(values > 0, values, np.nan)), values)
        places = np.flatnonzero(_may_be_wild(judged, most))
        if not len(places):
            continue
        judged = judged.T[places].T  # each column in one piece, for sorting
        for sign in (1, -1):
            limits, widths = _upper_limits(sign * judged, most)
            rows, columns = np.nonzero(sign * judged[: len(x)] > limits)
            edge = (sign * judged[:, columns] == limits[columns]).argmax(0)
            distances = (sign * judged[rows, columns] - limits[columns]) / widths[columns]
            found.append((rows, places[columns] + start, values[edge, places[columns]], distances))
    if not found:
        return WildCells.none()
    rows, columns, tamed, distances = map(np.concatenate, zip(*found, strict=True))
    order = np.argsort(-distances, kind="stable")
    return WildCells(rows[order], columns[order], tamed[order])


def _may_be_wild(x: Values, most: int) -> Flags:
    """The columns worth sorting. One with many values in both outer thirds of its range has no gap that is
    wide enough."""
    low, high = np.fmin.reduce(x), np.fmax.reduce(x)
    third = high / 3 - low / 3
    return np.asarray(
        np.minimum((x < low + third).sum(0, np.int32), (x > high - third).sum(0, np.int32)) <= most
    )


def _upper_limits(x: Values, most: int) -> tuple[Values, Values]:
    """For each column its highest value that is not wild (infinite if none is), and the range below that."""
    ordered, counts, columns = np.sort(x, axis=0), (~np.isnan(x)).sum(0), np.arange(x.shape[1])
    caution = np.maximum(1, VALUES_FOR_A_RANGE / np.maximum(counts, 1))
    quartiles = ordered[counts // 4, columns], ordered[3 * counts // 4, columns]
    limits, widths = np.full(len(columns), np.inf), np.ones(len(columns))
    for wild in range(1, min(most, len(x) // VALUES_FOR_EACH_WILD) + 1):
        edge = ordered[counts - wild - 1, columns]
        # As many are passed over at the other end, which may have wild cells too.
        width = edge - ordered[wild]
        gap = ordered[counts - wild, columns] - edge
        apart = (counts >= VALUES_FOR_EACH_WILD * wild) & (width > 0) & (gap > width * caution * wild)
        if not apart.any():
            continue
        # Far values are to be expected in a long tail, and in a rare kind of sample. Two of them then need a
        # gap of 10 ranges, and more need 100.
        expected = width > LONG_TAIL * (quartiles[1] - quartiles[0])
        expected[apart] |= _recurring(x[:, apart] > edge[apart])
        apart &= ~expected | (gap > width * caution * 10 ** min(wild - 1, 2))
        limits, widths = np.where(apart, edge, limits), np.where(apart, width, widths)
    return limits, widths


def _recurring(far: Flags) -> Flags:
    """The columns whose far rows are just those of another column. Slips do not come in such patterns."""
    patterns = [column.tobytes() for column in far.T]
    seen = Counter(patterns)
    return np.array([seen[pattern] > 1 for pattern in patterns], dtype=bool)


def has_long_tails(x: Features) -> bool:
    """Whether far values are ordinary in this table, as they are among counts and raw intensities.

    They are if most columns reach several times as far above their median as below it.
    """
    ordered = np.sort(x[:, :: max(1, x.shape[1] // 1000)], axis=0)
    # A yes/no column has no tail.
    varied = ordered[:, (ordered[1:] > ordered[:-1]).sum(0) >= 2]
    below, above, fraction = around_quantiles(varied, [0.02, 0.5, 0.98])
    low, middle, high = below + fraction * (above - below)
    return bool(2 * (high - middle > 2 * (middle - low)).sum() > varied.shape[1])


def constant_up_to_rounding(x: Features) -> Rows:
    """The columns whose values differ, but only as the results of floating-point arithmetic do.

    Examples are a total of shares that is 1 ± 2e-16, the same in single precision, and a sum of centred
    values that is 0 ± 1e-16. Such a column has few distinct values, which tells it from a true measurement
    with a large offset or a tiny unit.
    """
    low, high = column_extremes(x)
    size = np.nan_to_num(np.maximum(np.abs(low), np.abs(high)))
    tiny = (high - low <= 1e-6 * size) | (size <= 1e-13 * np.median(size))
    constant = []
    for column, own in each_column(x, np.flatnonzero(tiny & (high > low))):
        values = np.unique(own[~np.isnan(own)])
        last_digits = high[column] - low[column] <= 1e-14 * size[column]
        if last_digits or (
            len(values) <= len(x) / 2 and len(values) <= 64 and (values != values.round()).any()
        ):
            constant.append(column)
    return np.array(constant, dtype=np.int64)
