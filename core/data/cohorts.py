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


def check_signs(x: Values, features: list[str], untransformed: Collection[int]) -> None:
    negative = np.setdiff1d(np.flatnonzero(np.fmin.reduce(x, axis=0) < 0), list(untransformed))
    if negative.size:
        raise InputError(
            "preprocess.transform: log needs values ≥ 0, "
            f"and {listing((features[at] for at in negative), 4)} "
            "go below. Are the data logarithms already?"
        )


def within_cohorts(
    x: Values,
    cohorts: NDArray[np.str_],
    transform: str,
    scale: str,
    untransformed: Collection[int],
    training: NDArray[np.bool_] | None = None,
) -> Values:
    """A copy, in which missing values stay missing and the `untransformed` columns stay as they are.

    A cohort's ranks, means and sds come from its `training` rows. Were its held-out rows to count too, they
    would be minus the sum of the training rows, and would give their classes away. A cohort without training
    rows is new, and uses its own.
    """
    result = np.empty(x.shape, x.dtype)
    for name in np.unique(cohorts):
        own = x[cohorts == name].astype(np.float64)
        known = np.ones(len(own), dtype=bool)
        if training is not None and training[cohorts == name].any():
            known = training[cohorts == name]
        count = np.maximum((~np.isnan(own[known])).sum(0), 1)
        if transform == "rank":
            own = _rows_below(own, known) / count
        elif transform == "log":
            least = np.fmin.reduce(np.where(own[known] > 0, own[known], np.inf), axis=0)
            own = np.log(np.maximum(own, np.where(least < np.inf, least / 2, 1)))
        if scale == "per_environment":
            own -= np.fmin.reduce(own[known], axis=0)  # exactly 0 for a constant
            own -= np.nansum(own[known], axis=0) / count
            sd = np.sqrt(np.nansum(own[known] ** 2, axis=0) / count)
            own /= np.where(sd > 0, sd, np.inf)
        result[cohorts == name] = own
    result[:, list(untransformed)] = x[:, list(untransformed)]
    return result


def _rows_below(x: Values, known: NDArray[np.bool_]) -> Values:
    """For each cell, how many `known` values of its column are lower. An equal one counts half."""
    import pandas as pd

    def ranks(values: Values) -> Values:
        return pd.DataFrame(values).rank().to_numpy()

    below = np.empty_like(x)
    below[known] = ranks(x[known]) - 0.5
    if not known.all():
        below[~known] = ranks(x)[~known] - ranks(x[~known])
    return below
