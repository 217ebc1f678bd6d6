"""What kind of values a table holds, and so whether its features share one unit. No outcome plays a part."""

from enum import Enum

import numpy as np
from scipy.stats import rankdata

from ..arrays import Floats, Labels, Rows
from ..constants import LEAST_SHARED_FEATURES, LEAST_SKEWNESS, PROFILE_CORRELATION, UNIT_FACTOR
from ..data.sparse import Features

MOST_ROWS, MOST_COLUMNS = 400, 2000  # that are looked at, evenly spaced


class Measurement(Enum):
    """Kinds of values that share one unit across features. Each is named as users are told it."""

    COUNTS = "counts"
    ABUNDANCES = "relative abundances"
    INTENSITIES = "intensities"
    LOGGED = "logged values"


def recognised(x: Features, rows: Rows, columns: Rows, environments: Labels) -> Measurement | None:
    """The kind of these rows and columns of a table. None for mixed units, centred data and few features."""
    if len(columns) < LEAST_SHARED_FEATURES:
        return None
    rows = rows[:: -(-len(rows) // MOST_ROWS)]
    totals = np.array([np.nansum(x[row, columns]) for row in rows])
    values = np.asarray(x[np.ix_(rows, columns[:: -(-len(columns) // MOST_COLUMNS)])], dtype=np.float64)
    values = values[:, np.fmax.reduce(values) > np.fmin.reduce(values)]
    if values.shape[1] < LEAST_SHARED_FEATURES / 2 or _is_bounded(values):
        return None
    if _are_counts(values, totals):
        return Measurement.COUNTS
    sds = np.nanstd(values, axis=0)
    skewness = np.median(np.nanmean(((values - np.nanmean(values, axis=0)) / sds) ** 3, axis=0))
    low, high = np.quantile(totals, [0.1, 0.9])
    if (
        np.nanmin(values) >= 0
        and 0 < high <= 1.05 * low
        and skewness >= LEAST_SKEWNESS
        and (values == 0).any()
    ):
        return Measurement.ABUNDANCES
    if not _have_own_levels(values, environments[rows]):
        return None
    ladder = np.quantile(sds, np.linspace(0.05, 0.95, 19))
    if (ladder[1:] > UNIT_FACTOR * ladder[:-1]).any():
        return None
    if skewness >= LEAST_SKEWNESS and np.nanmean(values >= 0) > 0.5:
        return Measurement.INTENSITIES
    return Measurement.LOGGED if ladder[-1] <= UNIT_FACTOR * ladder[0] else None


def _is_bounded(values: Floats) -> bool:
    """Whether most features reach the same top of a scale, as genotypes, ratings and pixels do."""
    tops = np.fmax.reduce(values)
    return bool(np.mean(tops == np.quantile(tops, 0.9, method="lower")) > 0.5)


def _are_counts(values: Floats, totals: Floats) -> bool:
    """Whole numbers ≥ 0 that vary at least as Poisson counts do, and that are often small or follow the
    total."""
    known = values[~np.isnan(values)]
    if known.min() < 0 or (known != known.round()).any():
        return False
    if np.mean(np.nanvar(values, axis=0) >= 0.5 * np.nanmean(values, axis=0)) < 0.9:
        return False
    rising = (totals - totals.mean()) @ np.nan_to_num(values - np.nanmean(values, axis=0)) > 0
    return bool(np.mean(known == 0) > 0.1 or (known.min() < 100 and rising.mean() > 0.9))


def _have_own_levels(values: Floats, environments: Labels) -> bool:
    """Whether some features are high, and others low, in sample after sample.

    A random shift of each feature in one environment looks the same. So that profile must recur in another
    environment, or the environment must lie apart from another as a whole, as intensities do from log ratios.
    """
    values = np.where(np.isnan(values), np.nanmedian(values, axis=0), values)
    ranks = _unit_length(rankdata(values, axis=1) - (values.shape[1] + 1) / 2)
    names, sets = np.unique(environments, return_inverse=True)
    if not 1 < len(names) <= len(ranks) / 5:
        sets = np.arange(len(ranks)) % 2
    members = [sets == label for label in np.unique(sets) if (sets == label).sum() > 2]
    if len(members) < 2:
        return False
    profiles = _unit_length(np.array([ranks[own].sum(0) for own in members]))
    follows = np.array([np.median(ranks[own] @ profiles.T, axis=0) for own in members]) >= PROFILE_CORRELATION
    low, high = np.array([np.quantile(values[own], [0.25, 0.75]) for own in members]).T
    apart = (low > high.min()) | (high < low.max())
    return bool((follows & (apart[:, None] | ~np.eye(len(members), dtype=bool))).any())


def _unit_length(rows: Floats) -> Floats:
    return np.asarray(rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12))
