"""The table that fits see: without rounding noise and, on `auto`, without wild cells."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..arrays import Rows, Values
from ..data.dataset import Dataset
from ..data.matrix import ON_DISK_COPY
from ..data.outliers import WildCells, constant_up_to_rounding, wild_cells
from ..data.sparse import Features, column_extremes, dense_columns, with_cells
from .pipeline import Pipeline


@dataclass(frozen=True)
class Cleaned:
    """Every row of a dataset, after cleaning."""

    x: Features
    wild: WildCells | None = None  # None if wild cells were not looked for
    #: [2, columns]: the lowest and highest training values, against which new cells are judged.
    bounds: Values | None = None


def may_be_copied(x: Features) -> bool:
    """Whether a matrix is small enough for the steps that change its cells. A sparse one counts with its
    zeros, so that it is treated as its dense copy would be."""
    return bool(x.dtype.itemsize * x.shape[0] * x.shape[1] <= ON_DISK_COPY)


def cleaned(data: Dataset, training: Rows, pipeline: Pipeline, tame: bool) -> Cleaned:
    """No outcome plays a part. Rows outside `training` are treated as `predict` would treat them.

    A matrix that is too large to copy is left as it is.
    """
    x = data.x
    if not may_be_copied(x):
        return Cleaned(x)
    x = _without_rounding_noise(x)
    if not tame:
        return Cleaned(x)
    own = x if len(training) == len(x) else x.take(training, axis=0)
    wild = pipeline.wild_cells(own)
    own = wild.replaced_in(own)
    bounds = column_extremes(own).astype(np.float64)
    for columns, values in dense_columns(own, np.flatnonzero(pipeline.logged(x.shape[1]))):
        bounds[0, columns] = np.fmin.reduce(np.where(values > 0, values, np.nan), axis=0)
    if len(training) == len(x):
        return Cleaned(own, wild, bounds)
    others = np.setdiff1d(np.arange(len(x)), training)
    new = pipeline.wild_cells(x.take(others, axis=0), bounds)
    wild = WildCells(
        np.concatenate([training[wild.rows], others[new.rows]]),
        np.concatenate([wild.columns, new.columns]),
        np.concatenate([wild.tamed, new.tamed]),
    )
    return Cleaned(wild.replaced_in(x), wild, bounds)


def _without_rounding_noise(x: Features) -> Features:
    """The columns that are constant up to rounding, made constant."""
    for columns, values in dense_columns(x, constant_up_to_rounding(x)):
        highest = np.fmax.reduce(values, axis=0)
        rows, places = np.nonzero(values < highest)
        x = with_cells(x, rows, columns[places], highest[places].astype(np.float64))
    return x


def wild_outcomes(y: NDArray[Any]) -> WildCells:
    """The wild values of a numeric outcome."""
    return wild_cells(y[:, None].astype(np.float64), np.zeros(1, dtype=bool))
