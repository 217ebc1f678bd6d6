"""What kind of values a table holds, and so whether its features share one unit. No outcome plays a part."""

import re
from enum import Enum

import numpy as np

from ..arrays import Floats, Labels, Rows
from ..constants import (
    LARGEST_LOGARITHM,
    LEAST_COUNTED_FEATURES,
    LEAST_SHARED_FEATURES,
    LEAST_SKEWNESS,
    PROFILE_CORRELATION,
    SPAN_FOR_EACH_FEATURE,
    UNIT_FACTOR,
)
from ..data.precision import extremes
from ..data.sparse import Features, cells
from .ranks import count_below

MOST_ROWS, MOST_COLUMNS = 400, 2000  # that are looked at, evenly spaced
ROWS_FOR_A_PROFILE = 40  # of each half of the samples, where there are no environments to compare
ROWS_FOR_COVARIATES, COLUMNS_AT_ONCE = 60, 2**16
_COVARIATE = re.compile(
    r"(age|sex|gender|male|female|bmi|weight|height|smoker|smoking)([ ._(].*)?", re.IGNORECASE
)


class Measurement(Enum):
    """Kinds of values that share one unit across features. Each is named as users are told it."""

    COUNTS = "counts"
    ABUNDANCES = "relative abundances"
    INTENSITIES = "intensities"
    LOGGED = "logged values"


def recognised(x: Features, rows: Rows, columns: Rows, environments: Labels) -> Measurement | None:
    """The kind of these rows and columns of a table. None for mixed units, centred data and few features."""
    if len(columns) < LEAST_COUNTED_FEATURES:
        return None
    rows = rows[:: -(-len(rows) // MOST_ROWS)]
    values = _values(x, rows, columns[:: -(-len(columns) // MOST_COLUMNS)])
    lows, tops = extremes(values)
    if (varying := tops > lows).sum() < LEAST_COUNTED_FEATURES or _is_bounded(tops[varying]):
        return None
    values, signed = values if varying.all() else values[:, varying], lows[varying].min() < 0
    totals = np.zeros(0) if signed else np.array([np.nansum(x[row, columns]) for row in rows])
    if not signed and _are_counts(values, totals):
        return Measurement.COUNTS
    levels, sds, skewness = _moments(values)
    skewed = np.median(skewness) >= LEAST_SKEWNESS
    if skewed and not signed and (values == 0).any():
        low, high = np.quantile(totals, [0.1, 0.9])
        if 0 < high <= 1.05 * low:
            return Measurement.ABUNDANCES
    # Yes/no features have levels of their own once they are standardised, but they measure no amount.
    is_binary = ((values > lows[varying]) & (values < tops[varying])).any(0).mean() < 0.5
    if len(columns) < LEAST_SHARED_FEATURES or is_binary or not _have_own_levels(values, environments[rows]):
        return None
    ladder = np.quantile(sds, np.linspace(0.05, 0.95, 19))
    span = ladder[-1] / ladder[0]
    if span <= UNIT_FACTOR and np.quantile(abs(levels), 0.95) < LARGEST_LOGARITHM and (signed or not skewed):
        # Proportions, such as methylation's beta values, mean the same on every platform.
        return Measurement.LOGGED if signed or np.nanmax(values) > 1 else None
    if (ladder[1:] > UNIT_FACTOR * ladder[:-1]).any() or span > SPAN_FOR_EACH_FEATURE * len(columns):
        return None
    return Measurement.INTENSITIES if skewed and np.nanmean(values >= 0) > 0.5 else None


def covariates(x: Features, rows: Rows, columns: Rows, names: list[str]) -> Rows:
    """Those of these columns that describe the sample, as age or sex does among genes.

    Such a column has a covariate's name, or holds whole numbers among decimals or the reverse, or lies far
    outside the range of logarithms.
    """
    rows = rows[:: -(-len(rows) // ROWS_FOR_COVARIATES)]
    parts = []
    for some in np.array_split(columns, -(-len(columns) // COLUMNS_AT_ONCE)):
        values = _values(x, rows, some)
        values[np.isnan(values)] = 0
        parts.append(
            [
                (values != 0).sum(0),
                (values != values.round()).sum(0),
                abs(values).sum(0),
                np.ptp(values, axis=0),
            ]
        )
    nonzero, decimals, totals, ranges = np.concatenate(parts, axis=1)
    odd = np.array([_COVARIATE.fullmatch(names[at]) is not None for at in columns])
    # A feature that is seldom above zero may be whole by chance.
    judged, sizes = (ranges > 0) & (5 * nonzero >= len(rows)), totals / np.maximum(nonzero, 1)
    if judged.any() and (decimals == 0)[judged].mean() > 0.9:
        odd |= judged & (2 * decimals > nonzero)
    elif judged.any() and (2 * decimals > nonzero)[judged].mean() > 0.9:
        # A large value that is written with few digits is whole too.
        odd |= judged & (decimals == 0) & (sizes < 200)
        low, high = np.quantile(sizes[judged], [0.1, 0.9])
        if high < min(LARGEST_LOGARITHM, UNIT_FACTOR * low):
            odd |= sizes > max(3 * high, LARGEST_LOGARITHM / 2)
    return np.asarray(columns[odd])


def _values(x: Features, rows: Rows, columns: Rows) -> Floats:
    return np.asarray(cells(x, rows, columns), dtype=np.float64)


def _moments(values: Floats) -> tuple[Floats, Floats, Floats]:
    """The mean, sd and skewness of each column's known values."""
    known = ~np.isnan(values)
    counts = known.sum(0)
    means = values.sum(0, where=known) / counts
    deviations = values - means
    deviations[~known] = 0
    sds = np.sqrt(np.einsum("ij,ij->j", deviations, deviations) / counts)
    deviations /= sds
    return means, sds, np.einsum("ij,ij,ij->j", deviations, deviations, deviations) / counts


def _is_bounded(tops: Floats) -> bool:
    """Whether most features reach the same top of a scale, as genotypes, ratings and pixels do."""
    return bool(np.mean(tops == np.quantile(tops, 0.9, method="lower")) > 0.5)


def _are_counts(values: Floats, totals: Floats) -> bool:
    """Whether values ≥ 0 are whole numbers that vary at least as Poisson counts do, and that are often small
    or follow the total."""
    known = values[~np.isnan(values)]
    # Counts that were estimated, as by RSEM or salmon, have decimals, but most of the small ones are whole.
    small = known[(known > 0) & (known <= np.median(known[known != 0]))]
    if np.mean(small == small.round()) < 0.5:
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
    names, sets = np.unique(environments, return_inverse=True)
    if not 1 < len(names) <= len(values) / 5:
        values = values[:: max(len(values) // (2 * ROWS_FOR_A_PROFILE), 1)]
        sets = np.arange(len(values)) % 2  # without environments to compare, two halves of the samples serve
    if (missing := np.isnan(values)).any():
        values = values[:, ~missing.all(0)]
        values = np.where(np.isnan(values), np.nanmedian(values, axis=0), values)
    ranks = _unit_length(count_below(values) - values.shape[1] / 2)
    members = [sets == label for label in np.unique(sets) if (sets == label).sum() > 2]
    if len(members) < 2:
        return False
    profiles = _unit_length(np.array([ranks[own].sum(0) for own in members]))
    # [set, profile]: whether the typical sample of one set follows the profile of another, or its own.
    follows = np.array([np.median(ranks[own] @ profiles.T, axis=0) for own in members]) >= PROFILE_CORRELATION
    if not follows.any():
        return False
    low, high = np.array([np.quantile(values[own], [0.25, 0.75]) for own in members]).T
    apart = (low > high.min()) | (high < low.max())
    recurs = follows[~np.eye(len(members), dtype=bool)].any()
    return bool(recurs or (follows.diagonal() & apart).any())


def _unit_length(rows: Floats) -> Floats:
    return np.asarray(rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12))
