"""Features that give the outcome away: copies of it, and columns that were recorded because of it."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import chdtrc

from ...arrays import Flags, Floats, Rows, Values
from ...errors import InputError, listing
from ..dataset import Dataset, merged
from ..sparse import CELLS_AT_ONCE, SparseValues, dense_columns, missing_counts

#: The probability that some column of a table is taken for a giveaway by chance.
FALSE_ALARM = 0.001
#: A column whose share of missing values differs by this much between classes tells them apart.
TELLING_GAP = 0.5
HARDLY_EVER = 0.02  # the share of a class's rows that have a value, if it "was not recorded for that class"
LEAST_ROWS = 6  # that have a value in a copy of a number, or that are of a class whose gaps are judged
LEAST_SHARED_TIMES = 10  # different values at which another endpoint's time equals the outcome's
ROWS_FOR_EACH_SLIP = 100  # a copy of the outcome may be wrong in one cell, or in one of this many


def without_giveaways(data: Dataset, asked: Collection[str]) -> Dataset:
    """The data without such features. Those that the spec `asked` for by name stay, with a warning."""
    found = np.zeros((4, data.x.shape[1]), dtype=bool)
    for columns, x in _columns_to_search(data):
        found[:, columns] = _search(x[: len(data.train)], data)
    copies, endpoints, telling, _ = found
    reasons = {
        "it is a copy of the outcome": copies,
        "it is the time or the status of another endpoint": endpoints & ~copies,
        "whether it was recorded gives the outcome away": telling & ~copies,
    }
    names, wanted = np.array(data.features), {name.casefold() for name in asked}
    notes, left_out = [], set[str]()
    for reason, flags in reasons.items():
        if own := [name for name in dict.fromkeys(names[flags].tolist()) if name.casefold() not in wanted]:
            notes.append(
                f"Left out column {listing(own)}: {reason}. To use it anyway, list it in data.features, or "
                "in data.keep to have it in every fit."
            )
            left_out.update(own)
    suspects = names[found.any(0)].tolist()
    if staying := [name for name in dict.fromkeys(suspects) if name not in left_out]:
        notes.append(
            f"Warning: the outcome alone decides {listing(staying)}, or whether it was recorded. "
            "If that gives the outcome away, put it in data.drop."
        )
    if left_out >= set(data.features):
        raise InputError(f"No feature is left. {' '.join(notes)}")
    return replace(data.without(left_out), notes=[*data.notes, *notes])


def _columns_to_search(data: Dataset) -> Iterable[tuple[Rows, Values]]:
    """Columns and their values: all, or of a sparse matrix the few that could give the outcome away.

    Those have missing values, or are hardly ever zero in some class. A copy of a number is zero for at most
    one value of it, so there the classes are its commonest value and the rest.
    """
    if not isinstance(data.x, SparseValues):
        return [(np.arange(data.x.shape[1]), data.x)]
    y = data.plain_outcome[data.train]
    labellings = [y if data.classes else y == pd.Series(y).mode()[0]]
    if data.task == "survival":
        labellings.append(data.y["event"][data.train])
    possible = missing_counts(data.x) > 0
    for labels in labellings:
        for label in np.unique(labels):
            rows = np.flatnonzero(labels == label)
            possible |= data.x.stored_counts(rows) >= max(len(rows) / 2, len(rows) - _most_slips(len(y)))
    return dense_columns(data.x, np.flatnonzero(possible))


def _search(x: Values, data: Dataset) -> list[Flags]:
    """Which of these columns copy the outcome, belong to another endpoint, are missing by outcome, or have
    just one value in each class."""
    y, width = data.plain_outcome[data.train], data.x.shape[1]
    sites = np.zeros(len(y), np.int64) if data.environments is None else merged([data.environments[: len(y)]])
    none = np.zeros(x.shape[1], dtype=bool)
    if data.classes:
        copies, decided = _copies_of_classes(x, y, width)
        return [copies, none, _missing_by_outcome(x, y, sites), decided]
    copies, telling = _copies_of_numbers(x, y), _missing_by_outcome(x, y > np.median(y), sites)
    if data.task != "survival":
        return [copies, none, telling, none]
    events = data.y["event"][data.train].astype(np.int64)
    copies |= _copies_of_classes(x, events, width)[0]
    return [copies, _other_endpoints(x, y), telling | _missing_by_outcome(x, events, sites), none]


def _most_slips(rows: int) -> int:
    return max(1, rows // ROWS_FOR_EACH_SLIP)


def _changes(x: Values, rows: Rows, columns: Rows) -> Rows:
    """How often each of these columns rises, and how often it falls, from one of these rows to the next."""
    pieces = np.array_split(columns, 1 + len(rows) * len(columns) // CELLS_AT_ONCE)
    steps = (np.diff(x[np.ix_(rows, piece)], axis=0) for piece in pieces)
    return np.hstack([[(each > 0).sum(0), (each < 0).sum(0)] for each in steps])


def _copies_of_classes(x: Values, y: NDArray[np.int64], width: int) -> tuple[Flags, Flags]:
    """The columns that surely are a code for the class, and those that have just one value in each class.

    A code is a whole number for each class, apart from a slip or so, in too many rows for that to be chance
    in a table of this `width`.
    """
    columns = np.flatnonzero(np.fmax.reduce(x, axis=0) > np.fmin.reduce(x, axis=0))
    for label in np.unique(y):
        # A slip makes two changes down the rows of its class. This rules out nearly all columns cheaply.
        columns = columns[_changes(x, np.flatnonzero(y == label), columns).sum(0) <= 2 * _most_slips(len(y))]
    values = x[:, columns]
    expected = pd.DataFrame(values).groupby(y).transform("median").to_numpy()
    slips = (np.abs(values - expected) > 0).sum(0)

    codes, exact = np.zeros((2, x.shape[1]), dtype=bool)
    exact[columns] = slips == 0
    for at in np.flatnonzero(slips <= _most_slips(len(y))):
        distinct, counts = np.unique(values[values[:, at] == expected[:, at], at], return_counts=True)
        # Any of the columns might have followed the classes, with its slips in any of the rows.
        log_chance = counts @ np.log(counts / counts.sum()) + np.log(width) + slips[at] * np.log(len(y))
        codes[columns[at]] = (distinct == distinct.round()).all() and log_chance < np.log(FALSE_ALARM)
    return codes, exact


def _copies_of_numbers(x: Values, y: Values) -> Flags:
    """The columns that are the outcome in other units wherever they have a value, apart from a slip or so."""
    # In the outcome's order a copy only rises or only falls, and each slip is one step the other way.
    order = np.argsort(y)
    turns = _changes(x, order, np.arange(x.shape[1])).min(0)
    copies = np.zeros(x.shape[1], dtype=bool)
    for column in np.flatnonzero(turns <= _most_slips(len(y))):
        known = order[~np.isnan(x[order, column])]
        copies[column] = _is_a_line(x[known, column].astype(np.float64), y[known])
    return copies


def _is_a_line(values: Floats, y: Values) -> bool:
    """Whether all but the slips lie on a sloping line. The rows are in the outcome's order."""
    kept = len(y) - _most_slips(len(y))
    if kept < LEAST_ROWS or np.ptp(y) == 0:
        return False
    # Theil's slope, from the pairs that are half the rows apart, is not moved by a slip.
    half = len(y) // 2
    rises, runs = values[half:] - values[:-half], y[half:] - y[:-half]
    slope = np.median(rises[runs > 0] / runs[runs > 0])
    residuals = values - slope * y
    best = np.argsort(np.abs(residuals - np.median(residuals)))[:kept]
    return bool(residuals[best].var() < 1e-9 * values[best].var())


def _other_endpoints(x: Values, times: Values) -> Flags:
    """The times of other endpoints of the same follow-up, and the status that stands beside each.

    A time to relapse never exceeds the time to death, and equals it for all who were censored. Its status
    has one value wherever the two times differ.
    """
    times = times.astype(x.dtype)
    found = np.zeros(x.shape[1], dtype=bool)
    for column in np.flatnonzero((x == times[:, None]).sum(0) >= LEAST_SHARED_TIMES):
        differences = x[:, column] - times
        is_bounded = min((differences > 0).sum(), (differences < 0).sum()) <= _most_slips(len(x))
        if not is_bounded or len(np.unique(times[differences == 0])) < LEAST_SHARED_TIMES:
            continue
        found[column] = True
        for beside in {column - 1, column + 1} & set(range(x.shape[1])):
            status = pd.Series(x[:, beside])
            found[beside] |= status.nunique() == 2 and status[differences < 0].nunique() == 1
    return found


def _missing_by_outcome(x: Values, labels: NDArray[Any], sites: Rows) -> Flags:
    """The columns whose missing values tell one class from the others, within the environments.

    An environment that did not measure a feature, and has more cases than others, gives nothing away.
    """
    found = np.zeros(x.shape[1], dtype=bool)
    missing = np.isnan(x)
    columns = np.flatnonzero(missing.any(0) & ~missing.all(0))
    if not len(columns):
        return found
    classes = np.unique(labels)
    for label in classes:
        own = labels == label
        rows = np.flatnonzero(np.isin(sites, np.intersect1d(sites[own], sites[~own])))
        if min(own[rows].sum(), (~own[rows]).sum()) < LEAST_ROWS:
            continue
        level = FALSE_ALARM / len(columns) / (len(classes) - 1)
        telling = _telling_gaps(missing[np.ix_(rows, columns)], own[rows], sites[rows], level)
        for column in columns[telling]:
            found[column] |= not _is_below_detection(x[rows, column], own[rows])
    return found


def _telling_gaps(missing: Flags, own: Flags, sites: Rows, level: float) -> Flags:
    """The columns that the `own` rows lack far more or far less often than the other rows of their site.

    The difference in shares and its test are those of Mantel and Haenszel (1959).
    """
    from scipy.stats import hypergeom

    at_site = (sites == np.unique(sites)[:, None]).astype(np.float64)
    sizes, own_sizes = at_site.sum(1), at_site @ own
    weights, shares = own_sizes * (sizes - own_sizes) / sizes, at_site @ missing / sizes[:, None]
    own_gaps, gaps = missing[own].sum(0), missing.sum(0)
    excess = own_gaps - own_sizes @ shares
    variance = (weights * sizes / (sizes - 1)) @ (shares * (1 - shares))
    hardly_ever = np.maximum(missing[own].mean(0), missing[~own].mean(0)) >= 1 - HARDLY_EVER
    telling = (np.abs(excess) >= TELLING_GAP * weights.sum()) | hardly_ever
    telling &= chdtrc(1, excess**2 / np.maximum(variance, 1e-9)) < level
    # χ² overstates the evidence of a few rows, so Fisher's exact test must agree.
    exact = hypergeom(len(own), gaps[telling], own.sum())
    telling[telling] = np.minimum(exact.cdf(own_gaps[telling]), exact.sf(own_gaps[telling] - 1)) < level
    return np.asarray(telling)


def _is_below_detection(values: Values, own: Flags) -> bool:
    """Whether the rows with more gaps also have the lower values, so that the gaps are the lowest of all."""
    from scipy.stats import mannwhitneyu

    sparser, fuller = sorted((values[own], values[~own]), key=lambda each: -np.isnan(each).mean())
    sparser, fuller = sparser[~np.isnan(sparser)], fuller[~np.isnan(fuller)]
    return bool(len(sparser) and mannwhitneyu(sparser, fuller, alternative="less").pvalue < 0.05)
