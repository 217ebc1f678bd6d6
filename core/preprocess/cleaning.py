"""The table that fits see: without rounding noise and, on `auto`, without wild cells."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..arrays import Rows, Values
from ..data.dataset import Dataset
from ..data.matrix import ON_DISK_COPY
from ..data.outliers import WildCells, constant_up_to_rounding, wild_cells
from ..data.sparse import Features, SparseValues
from .pipeline import Pipeline


@dataclass(frozen=True)
class Cleaned:
    """Every row of a dataset, after cleaning."""

    x: Features
    wild: WildCells | None = None  # None if wild cells were not looked for
    #: [2, columns]: the lowest and highest training values, against which new cells are judged.
    bounds: Values | None = None


def cleaned(data: Dataset, training: Rows, pipeline: Pipeline, tame: bool) -> Cleaned:
    """No outcome plays a part. Rows outside `training` are treated as `predict` would treat them.

    A sparse matrix is left as it is, and so is one that is too large to copy.
    """
    x = data.x
    if isinstance(x, SparseValues) or x.nbytes > ON_DISK_COPY:
        return Cleaned(x)
    if len(constant := constant_up_to_rounding(x)):
        x = np.array(x)
        x[:, constant] = np.where(np.isnan(x[:, constant]), np.nan, np.fmax.reduce(x[:, constant], axis=0))
    if not tame:
        return Cleaned(x)
    own = x if len(training) == len(x) else x[training]
    wild = pipeline.wild_cells(own)
    own = wild.replaced_in(own)
    logged = pipeline.logged(x.shape[1])
    lowest = np.fmin.reduce(np.where(logged & (own <= 0), np.nan, own) if logged.any() else own, axis=0)
    bounds = np.stack([lowest, np.fmax.reduce(own, axis=0)]).astype(np.float64)
    if len(training) == len(x):
        return Cleaned(own, wild, bounds)
    others = np.setdiff1d(np.arange(len(x)), training)
    new = pipeline.wild_cells(x[others], bounds)
    wild = WildCells(
        np.concatenate([training[wild.rows], others[new.rows]]),
        np.concatenate([wild.columns, new.columns]),
        np.concatenate([wild.tamed, new.tamed]),
    )
    return Cleaned(wild.replaced_in(x), wild, bounds)


def wild_outcomes(y: NDArray[Any]) -> WildCells:
    """The wild values of a numeric outcome."""
    return wild_cells(y[:, None].astype(np.float64), np.zeros(1, dtype=bool))
