"""Ranks and scales within each cohort. They come from that cohort's features, and from nothing else."""

from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError, listing
from .dataset import Dataset

Values = NDArray[Any]

LEAST_ROWS = 10


def by_cohort(transform: str, scale: str) -> bool:
    return transform == "rank" or scale == "per_environment"


def cohorts_of(data: Dataset) -> NDArray[np.str_]:
    """Test rows are cohorts of their own, as they would be for `predict`."""
    labels = np.full(len(data.y), "") if data.environments is None else data.environments
    return np.concatenate([labels[data.train], np.char.add(labels[data.test], " (test rows)")])


def check_sizes(cohorts: NDArray[np.str_], advice: str) -> None:
    names, sizes = np.unique(cohorts, return_counts=True)
    if sizes.min() < LEAST_ROWS:
        name = str(names[sizes.argmin()]).strip()
        raise InputError(
            f"Ranking or scaling within a cohort needs {LEAST_ROWS} or more samples of mixed outcomes, and "
            f"{f'the cohort {name!r}' if name else 'this cohort'} has {sizes.min()}. {advice}"
        )


def check_signs(x: Values, features: list[str]) -> None:
    if (negative := np.flatnonzero(np.fmin.reduce(x, axis=0) < 0)).size:
        raise InputError(
            "preprocess.transform: log needs values ≥ 0, "
            f"and {listing((features[at] for at in negative), 4)} "
            "go below. Are the data logarithms already?"
        )


def within_cohorts(
    x: Values, cohorts: NDArray[np.str_], transform: str, scale: str, indicators: Collection[int]
) -> Values:
    """A copy, in which gaps stay gaps and a category's 0/1 columns stay as they are."""
    import pandas as pd

    result = np.empty(x.shape, x.dtype)
    for name in np.unique(cohorts):
        own = x[cohorts == name].astype(np.float64)
        count = np.maximum((own == own).sum(0), 1)
        if transform == "rank":
            own = (pd.DataFrame(own).rank().to_numpy() - 0.5) / count
        elif transform == "log":
            least = np.fmin.reduce(np.where(own > 0, own, np.inf), axis=0)
            own = np.log(np.maximum(own, np.where(least < np.inf, least / 2, 1)))
        if scale == "per_environment":
            own -= np.fmin.reduce(own, axis=0)  # exactly 0 for a constant
            own -= np.nansum(own, axis=0) / count
            sd = np.sqrt(np.nansum(own**2, axis=0) / count)
            own /= np.where(sd > 0, sd, 1)
        result[cohorts == name] = own
    result[:, list(indicators)] = x[:, list(indicators)]
    return result
