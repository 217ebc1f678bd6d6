"""The usual ways to deal rows out to folds. Each gives the number of every row's fold.

They deal just as scikit-learn's `KFold`, `StratifiedKFold` and `GroupKFold` do. Loading that library would
take longer than the fits of a small run.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..arrays import Rows


def at_random(rows: int, count: int, seed: int) -> Rows:
    """Folds whose sizes differ by at most one."""
    numbers = np.empty(rows, np.int64)
    numbers[np.random.RandomState(seed).permutation(rows)] = np.sort(np.arange(rows) % count)
    return numbers


def by_strata(strata: Rows, count: int, seed: int) -> Rows:
    """Random folds with equal shares of each stratum. Each stratum starts at the fold after the last one's
    end."""
    random, numbers, dealt = np.random.RandomState(seed), np.empty(len(strata), np.int64), 0
    for stratum in dict.fromkeys(strata.tolist()):
        own = np.flatnonzero(strata == stratum)
        numbers[own] = random.permutation(np.sort((dealt + np.arange(len(own))) % count))
        dealt += len(own)
    return numbers


def by_groups(groups: NDArray[Any], count: int) -> Rows:
    """Folds of whole groups. From the largest down, each group goes to the fold with the fewest rows."""
    _, codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    numbers, filled = np.empty(len(sizes), np.int64), np.zeros(count)
    for group in np.argsort(sizes, kind="stable")[::-1]:
        numbers[group] = filled.argmin()
        filled[numbers[group]] += sizes[group]
    return numbers[codes]
