"""Find rows that are copies or near copies of each other, from their features alone."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...arrays import Rows, Values
from ..dataset import linked
from ..sparse import Features, SparseValues

MOST_COLUMNS = 1000  # evenly spaced; more would hardly change a distance
SUMMED_CELLS, LEAST_SUMS = 2**22, 32  # in place of the columns of a sparse matrix
LEAST_COLUMNS = 5  # with fewer, rows are often close by chance
MOST_PAIRS = 25_000_000  # of rows whose distance is worked out
MOST_COPIES = 30  # of one row, if they are not exact
#: Near copies are at most this share as far from each other as from any other row.
NEAR = 0.7
#: The probability that a table of independent rows seems to hold copies.
FALSE_ALARM = 0.01


def profiles(x: Features, columns: Rows) -> Values:
    """Some of these columns, of those that vary.

    A few columns of a sparse matrix would leave most rows empty, so there each is the sum of many.
    """
    if isinstance(x, SparseValues):
        count = int(np.clip(SUMMED_CELLS // len(x), LEAST_SUMS, MOST_COLUMNS))
        some = x.sums(np.arange(len(x)), columns, np.arange(len(columns)) % count)
    else:
        some = np.asarray(x[:, columns[:: max(1, len(columns) // MOST_COLUMNS)]])
    return np.asarray(some[:, np.fmax.reduce(some, axis=0) > np.fmin.reduce(some, axis=0)])


def nearest_rows(x: Values, count: int) -> tuple[Rows, Rows, Values]:
    """Some rows, the `count` nearest others of each, and their distances.

    Distances are between standardised ranks, so that units and heavy tails play no part. Each row is scaled
    to length 1, or nearly empty rows would all be close. All rows are taken unless that would exceed
    MOST_PAIRS.
    """
    import pandas as pd

    ranks = pd.DataFrame(x).rank(pct=True)
    points = ((ranks - ranks.mean()) / ranks.std()).fillna(0).to_numpy(np.float64)
    points = points / np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-9)
    rows = np.arange(0, len(x), -(-(len(x) ** 2) // MOST_PAIRS))
    neighbours, distances = [], []
    for block in np.array_split(rows, 1 + len(rows) * len(x) // 2**21):
        apart = 2 - 2 * points[block] @ points.T
        apart[np.arange(len(block)), block] = np.inf
        nearest = np.argpartition(apart, count - 1, axis=1)[:, :count]
        order = np.take_along_axis(apart, nearest, 1).argsort(1, kind="stable")
        neighbours.append(np.take_along_axis(nearest, order, 1))
        distances.append(np.take_along_axis(apart, neighbours[-1], 1))
    return rows, np.concatenate(neighbours), np.sqrt(np.maximum(np.concatenate(distances), 1e-9))


def copies(x: Values, known_sets: list[NDArray[Any]]) -> Rows:
    """A label for each row, which it shares with its copies and near copies.

    Each of `known_sets` sorts the rows into classes or sites. The rows of a whole class or site may be much
    alike, and are no copies for that.
    """
    if not x.shape[1]:
        return np.arange(len(x))
    whole_rows = np.ascontiguousarray(np.nan_to_num(x, nan=np.inf)).view(f"V{x.shape[1] * x.itemsize}")
    _, first, pattern = np.unique(whole_rows[:, 0], return_index=True, return_inverse=True)
    distinct = x[first]
    labels = _near_copies(distinct, [each[first] for each in known_sets])
    repeated = np.flatnonzero(np.bincount(labels[pattern])[labels] > 1)
    accidental = np.isin(pattern, repeated[_could_be_accidents(distinct, repeated)])
    return np.where(accidental, len(x) + np.arange(len(x)), labels[pattern])


def _could_be_accidents(x: Values, rows: Rows) -> NDArray[np.bool_]:
    """Which of these rows another sample could equal by chance, as with a few yes/no features."""
    if not len(rows):
        return np.zeros(0, dtype=bool)
    log_chance = np.zeros(len(rows))
    for column in x.T:
        ordered = np.sort(column)
        equal = np.searchsorted(ordered, column[rows], "right") - np.searchsorted(ordered, column[rows])
        # A value that no other row has counts as a tenth of a row. One that most rows have, such as the
        # zero of a sparse table, is no evidence at all.
        share = np.maximum(equal - 1, 0.1) / len(x)
        log_chance += np.where(share < 0.5, np.log(share), 0)
    return np.asarray(log_chance > np.log(FALSE_ALARM / len(x) ** 2))


def _near_copies(x: Values, known_sets: list[NDArray[Any]]) -> Rows:
    """Near copies are a few rows that lie together, with a wide gap between them and all other rows.

    Among independent rows that fill D dimensions, the ratio of the distances to a row's m-th and next
    neighbour is below r with a probability of r^(mD). D is estimated as by Levina and Bickel (2004).
    """
    count = len(x)
    if count < 8 or x.shape[1] < LEAST_COLUMNS or count**2 > MOST_PAIRS:
        return np.arange(count)
    most = min(MOST_COPIES, int(count**0.5))
    _, neighbours, distances = nearest_rows(x, most + 1)
    sizes = np.arange(1, most + 1)
    log_ratios = np.log(distances[:, :-1] / distances[:, 1:])
    dimensions = np.log(2) / max(float(np.median(-log_ratios * sizes)), 1e-9)
    gaps = (log_ratios < np.log(NEAR)) & (dimensions * log_ratios < np.log(FALSE_ALARM / count))

    clusters = {
        row: [frozenset([row, *neighbours[row, :size].tolist()]) for size in sizes[gaps[row]]]
        for row in np.flatnonzero(gaps.any(1)).tolist()
    }
    pairs = []
    for row, own in clusters.items():
        for cluster in own:
            members = sorted(cluster)
            mutual = all(cluster == {at, *neighbours[at, : len(members) - 1].tolist()} for at in members)
            if mutual and not any(_is_whole_set(members, labels) for labels in known_sets):
                pairs += [(row, member) for member in members]
    return linked(count, pairs)


def _is_whole_set(rows: list[int], labels: NDArray[Any]) -> bool:
    return bool(np.flatnonzero(labels == labels[rows[0]]).tolist() == rows)
