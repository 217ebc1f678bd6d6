"""Features that give the outcome away: copies of it, and columns that were recorded because of it."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc

from ...arrays import Flags, Values
from ...errors import InputError, listing
from ..dataset import Dataset

#: The probability that some column of a table is taken for a giveaway by chance.
FALSE_ALARM = 0.001
#: A column whose share of missing values differs by this much between classes tells them apart.
TELLING_GAP = 0.5
HARDLY_EVER = 0.02  # the share of a class's rows that have a value, if it "was not recorded for that class"


def without_giveaways(data: Dataset, asked: Collection[str]) -> Dataset:
    """The data without such features. Those that the spec `asked` for by name stay, with a warning."""
    x, y = data.x[: len(data.train)], data.y[: len(data.train)]
    names, wanted = np.array(data.features), {name.casefold() for name in asked}
    copies = _copies_of_classes(x, y) if data.classes else _copies_of_numbers(x, y)
    certain = copies.copy()
    for column in np.flatnonzero(copies) if data.classes else ():
        certain[column] = _is_a_code_of_classes(x[:, column], x.shape[1])
    reasons = {
        "it is a copy of the outcome": certain,
        "whether it was recorded gives the outcome away": _missing_by_outcome(x, y, bool(data.classes)),
    }
    notes, left_out = [], set[str]()
    for reason, found in reasons.items():
        if own := [name for name in dict.fromkeys(names[found].tolist()) if name.casefold() not in wanted]:
            notes.append(f"Left out column {listing(own)}: {reason}. To use it anyway, list it in data.keep.")
            left_out.update(own)
    suspects = names[copies | np.any(list(reasons.values()), axis=0)].tolist()
    if staying := [name for name in dict.fromkeys(suspects) if name not in left_out]:
        notes.append(
            f"Warning: the outcome alone decides {listing(staying)}, or whether it was recorded. "
            "If that gives the outcome away, put it in data.drop."
        )
    if left_out >= set(data.features):
        raise InputError(f"No feature is left. {' '.join(notes)}")
    return replace(data.without(left_out), notes=[*data.notes, *notes])


def _copies_of_classes(x: Values, y: NDArray[np.int64]) -> Flags:
    """The columns that vary, and have one value in each class wherever they have a value."""
    copies = np.fmax.reduce(x, axis=0) > np.fmin.reduce(x, axis=0)
    for label in np.unique(y):
        own = x[np.ix_(np.flatnonzero(y == label), np.flatnonzero(copies))]
        copies[copies] = ~(np.fmax.reduce(own, axis=0) > np.fmin.reduce(own, axis=0))
    return np.asarray(copies)


def _is_a_code_of_classes(values: Values, columns: int) -> bool:
    """Whether a column that follows the classes holds whole numbers, in too many rows for that to be
    chance."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    chance = np.exp(counts @ np.log(counts / counts.sum()))
    return bool((distinct == distinct.round()).all() and chance * columns < FALSE_ALARM)


def _copies_of_numbers(x: Values, y: Values) -> Flags:
    """The columns that are the outcome in other units, wherever they have a value."""
    known = ~np.isnan(x)
    count = np.maximum(known.sum(0), 1)
    centred = np.where(known, x - np.nansum(x, axis=0) / count, 0)
    target = (y - y.mean()) / y.std()
    target_squares = target**2 @ known - (target @ known) ** 2 / count
    squares = np.einsum("ij,ij->j", centred, centred)
    exact = (target @ centred) ** 2 > (1 - 1e-9) * squares * target_squares
    return np.asarray(exact & (count >= 6) & (squares > 0) & (target_squares > 1e-9))


def _missing_by_outcome(x: Values, y: Values, classes: bool) -> Flags:
    """The columns whose missing values follow the classes, or the two halves of a numeric outcome."""
    found = np.zeros(x.shape[1], dtype=bool)
    missing = np.isnan(x)
    columns = np.flatnonzero(missing.any(0) & ~missing.all(0))
    labels = y if classes else y > np.median(y)
    members = labels == np.unique(labels)[:, None]
    if not len(columns) or len(members) < 2:
        return found
    sizes, overall = members.sum(1, keepdims=True), missing[:, columns].mean(0)
    rates = members.astype(np.float64) @ missing[:, columns] / sizes
    chi_square = (sizes * (rates - overall) ** 2).sum(0) / (overall * (1 - overall))
    significant = chdtrc(len(members) - 1, chi_square) * len(columns) < FALSE_ALARM
    # Each class against all other rows.
    others = (len(y) * overall - sizes * rates) / (len(y) - sizes)
    telling = (np.abs(rates - others) >= TELLING_GAP) | (np.maximum(rates, others) >= 1 - HARDLY_EVER)
    found[columns] = significant & telling.any(0)
    return found
