"""Recognise numbers that were typed for "missing", such as −999, by how they lie apart from their column."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from ..arrays import Flags, Floats, Rows, Values
from .sparse import Features, SparseValues, column_extremes, each_column

_RUNS = [int(digit * length) for digit in "789" for length in range(2, 10)] + [97, 98, 997, 998, 9997, 9998]
#: Numbers that are commonly typed for "missing", "refused" or "not applicable".
USUAL = np.array(
    [8, 9, -1, -7, -8, -9, 99.9, -99.9, 999.9, -999.9, -999.25, *_RUNS, *(-run for run in _RUNS)]
)
MOST_CODES = 4  # at one end of a column
LEAST_GAP = 4  # a score such as Gleason's 6, 7, 9 may skip a step or two
#: Any other whole number may be a code if it is this large, repeats, and lies this many ranges away from a
#: column of this many different values. Fewer values may be the doses of an experiment.
OTHER_SIZE, OTHER_GAP, OTHER_VALUES = 100, 10, 10
#: In more columns than this, a number may lie apart in a few by chance.
MANY_COLUMNS = 20


def find_codes(x: Features, known_range: Floats | None = None) -> tuple[int, Values] | None:
    """The first column that holds codes, and those codes.

    `known_range` holds each column's lowest and highest training value, which count as values of it.
    """
    ends = column_extremes(x).astype(x.dtype)
    counts = np.stack([_counts(x, end) for end in ends])
    found = []
    for column, values in each_column(x, np.flatnonzero(_could_be_codes(ends, counts).any(0))):
        known = np.zeros(0) if known_range is None else known_range[:, column]
        found += [(column, codes) for codes in _codes_in(values, known, is_alone=x.shape[1] == 1)]

    # A small count, or an instrument's limit, lies apart in some columns and is ordinary in most.
    apart_in = Counter(codes[0] for _, codes in found)
    occurs_in = {code: np.count_nonzero(_counts(x, np.full(x.shape[1], code))) for code in apart_in}
    for column, codes in found:
        code = codes[0]
        is_unmistakable = abs(code) > 9 and _are_usual(codes).all()
        if is_unmistakable or occurs_in[code] <= max(MANY_COLUMNS, 2 * apart_in[code]):
            return column, codes
    return None


def _counts(x: Features, values: Values) -> Rows:
    """How often each column holds its own one of these values. Zero, which is no code, may be miscounted."""
    if not isinstance(x, SparseValues):
        return np.asarray((x == values).sum(0))
    counts = np.zeros(x.shape[1], np.int64)
    for _, stored in x.pieces():
        columns = x.csr.indices[stored]
        counts += np.bincount(columns[x.csr.data[stored] == values[columns]], minlength=len(counts))
    return counts


def _are_usual(values: Values) -> Flags:
    return np.isin(values, USUAL.astype(values.dtype))


def _could_be_codes(values: Values, counts: Rows) -> Flags:
    """The usual codes, and large whole numbers that repeat."""
    large_and_whole = (np.abs(values) >= OTHER_SIZE) & (values == np.round(values))
    return np.asarray(_are_usual(values) | (large_and_whole & (counts > 1)))


def _codes_in(column: Values, known: Floats, is_alone: bool) -> Iterator[Values]:
    """The codes at either end of a column, the outermost first.

    Codes hide each other, as 98 and 99 do, so the few outermost values are set aside together.
    """
    values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    possible = _could_be_codes(values, counts)
    places = np.arange(len(values))
    low, high = (end[np.logical_and.accumulate(possible[end])][:MOST_CODES] for end in (places, places[::-1]))
    for end, opposite in ((low, high), (high, low)):
        for size in range(len(end), 0, -1):
            own = end[:size]
            rest = np.setdiff1d(places, [*own, *opposite])
            others = np.concatenate([np.repeat(values[rest], counts[rest]), known[~np.isnan(known)]])
            least = 1 if is_alone and not len(known) else _least_cells(values[own[0]], others, len(known) > 0)
            are_enough = counts[own].sum() >= least and counts[own].max() >= min(least, 2)
            if are_enough and _lie_apart(values[own], others):
                yield values[own]
                break


def _least_cells(code: float, others: Floats, is_new: bool) -> int:
    """How often a number must occur to be taken for a code. Counts often end at 9, and now and then at 99."""
    if 0 < code < 10:
        return 5
    if is_new:
        is_far_below = code < -1 and len(others) > 0 and others.min() - code > np.ptp(others) / 4
        return 1 if is_far_below or code >= 999 else 2
    has_decimals = 2 * (others != others.round()).sum() > len(others)
    return 1 if code <= -99 and has_decimals else 2


def _lie_apart(codes: Values, others: Floats) -> bool:
    """Whether these numbers are the only negative ones, or lie a whole range away from the others."""
    if not len(others) or np.ptp(others) == 0:
        return False
    are_usual, lowest = _are_usual(codes).all(), others.min()
    if not are_usual and len(np.unique(others)) < OTHER_VALUES:
        return False
    if codes.max() < 0 <= lowest:
        # −1 may just be the step below 0, or the logarithm of a zero count.
        continues_scale = codes.max() == -1 and (lowest == 0 or (lowest < 1 and (others == lowest).sum() > 1))
        return not continues_scale
    gap = max(codes.min() - others.max(), lowest - codes.max())
    return bool(gap >= max(LEAST_GAP, np.ptp(others) * (1 if are_usual else OTHER_GAP)))
