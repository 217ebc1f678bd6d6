"""Each selected feature's effect in each environment, by least squares on that environment's rows alone."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from ..data.dataset import Dataset
from ..engine.design import Design
from ..models.method import Floats

ROWS_FOR_EACH = 3  # feature, in every environment, to fit them together


@dataclass(frozen=True)
class Effects:
    """[columns, outputs]: the change in the outcome, or in a class's probability, for one pooled sd.

    NaN where the feature or the outcome is constant.
    """

    environment: str
    rows: int
    effect: Floats
    error: Floats
    alone: Floats  # without the other features
    adjusted: bool  # whether `effect` allows for the others; if not it is `alone`


def effects(data: Dataset, design: Design, columns: Tensor) -> Iterator[Effects]:
    assert data.environments is not None
    x = (design.matrix(columns) / design.sd[columns]).cpu().numpy()
    y = design.y.double().cpu().numpy() * design.scaler.y_scale
    sites = data.environments[design.rows.cpu().numpy()]
    names, sizes = np.unique(sites, return_counts=True)
    adjusted = bool(sizes.min() >= ROWS_FOR_EACH * (len(columns) + 1))
    for name, rows in zip(names.tolist(), sizes.tolist(), strict=True):
        own, outcome = x[sites == name].astype(np.float64), y[sites == name]
        flat = (np.ptp(own, axis=0) == 0)[:, None] | (np.ptp(outcome, axis=0) == 0)
        own, outcome = own - own.mean(0), outcome - outcome.mean(0)
        squares = np.maximum((own**2).sum(0), 1e-30)[:, None]
        effect = alone = own.T @ outcome / squares
        variance = ((outcome**2).sum(0) / squares - alone**2) / max(rows - 2, 1)
        if adjusted:
            inverse = np.linalg.pinv(own.T @ own, 1e-8, hermitian=True)
            effect = inverse @ (own.T @ outcome)
            noise = ((outcome - own @ effect) ** 2).sum(0) / (rows - len(columns) - 1)
            variance = inverse.diagonal()[:, None] * noise
        error = np.sqrt(np.maximum(variance, 0))
        effect, error, alone = (np.where(flat, np.nan, each) for each in (effect, error, alone))
        yield Effects(name, rows, effect, error, alone, adjusted)
