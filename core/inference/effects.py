"""How each selected feature goes with the outcome, whatever its weight in the model."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from torch import Tensor

from ..arrays import Floats
from ..constants import ROWS_FOR_EACH_FEATURE
from ..data.dataset import Dataset
from ..preprocess.design import Design
from .cox_regression import log_hazard_ratios


@dataclass(frozen=True)
class Effects:
    """[columns, outputs]: the change in the outcome, or in a class's probability, for one sd of the feature.

    The sd is the environment's own, so a shift or a change of units between environments plays no part. With
    the other features allowed for, it is the sd among samples that are alike in those. NaN stands where the
    feature or the outcome is constant.
    """

    environment: str
    rows: int
    effect: Floats
    error: Floats
    alone: Floats  # without the other features
    adjusted: bool  # whether `effect` allows for the others; if not it is `alone`


def effects(data: Dataset, design: Design, columns: Tensor) -> Iterator[Effects]:
    """The effects of these columns in each environment of a training set, by least squares on its rows alone.

    For survival they are log hazard ratios, by Cox regression. They allow for one another only if every
    environment has enough rows to fit them together.
    """
    assert data.environments is not None
    x = (design.features(columns) / design.sd[columns].clamp_min(1e-6)).cpu().numpy()
    y = design.response.double().cpu().numpy() * design.scaling.y_scale
    sites = data.environments[design.rows.cpu().numpy()]
    names, sizes = np.unique(sites, return_counts=True)
    adjusted = bool(sizes.min() >= ROWS_FOR_EACH_FEATURE * (len(columns) + 1))
    for name, rows in zip(names.tolist(), sizes.tolist(), strict=True):
        own, outcome = x[sites == name].astype(np.float64), y[sites == name]
        flat = (np.ptp(own, axis=0) == 0)[:, None] | (np.ptp(outcome, axis=0) == 0)
        own, outcome = own - own.mean(0), outcome - outcome.mean(0)
        squares = np.maximum((own**2).sum(0), 1e-30)[:, None]
        coefficient = own.T @ outcome / squares
        variance = ((outcome**2).sum(0) / squares - coefficient**2) / max(rows - 2, 1)
        sd = np.sqrt(squares / rows)
        alone = coefficient * sd
        if adjusted:
            scaled = own / np.sqrt(squares.T)
            inverse = np.linalg.pinv(scaled.T @ scaled, 1e-8, hermitian=True)
            coefficient = inverse @ (scaled.T @ outcome)
            noise = ((outcome - scaled @ coefficient) ** 2).sum(0) / (rows - len(columns) - 1)
            variance = inverse.diagonal()[:, None] * noise
            # The sd of what the other features leave unexplained of each.
            sd = 1 / np.sqrt(rows * np.maximum(inverse.diagonal()[:, None], 1))
        if design.family.relative:
            outcomes, standard = (
                data.y[design.rows.cpu().numpy()][sites == name],
                own / np.sqrt(squares.T / rows),
            )
            coefficient, variance = log_hazard_ratios(standard.T[..., None], outcomes)
            alone, sd = coefficient, sd * rows**0.5 if adjusted else np.ones_like(sd)
            if adjusted:
                coefficient, variance = (each.T for each in log_hazard_ratios(standard[None], outcomes))
        effect, error = coefficient * sd, np.sqrt(np.maximum(variance, 0)) * sd
        effect, error, alone = (np.where(flat, np.nan, each) for each in (effect, error, alone))
        yield Effects(name, rows, effect, error, alone, adjusted)


def correlations(design: Design, columns: Tensor) -> Floats:
    """[columns, outputs]: each column's correlation with the outcome, or with being of a class.

    Samples are compared within their environment, unless each environment has a single outcome. A weight's
    sign can differ from this, since a weight also allows for the other features of its model.
    """
    y, sites = design.response.double().cpu().numpy(), design.sites
    y = y - pd.DataFrame(y).groupby(sites).transform("mean").to_numpy()
    members = np.eye(sites.max() + 1)[sites]
    products, totals = np.zeros((len(columns), y.shape[1])), np.zeros((members.shape[1], len(columns)))
    squares = np.zeros(len(columns))
    for place, block in design.blocks(columns):
        x = block.double().cpu().numpy()
        products += x.T @ y[place]
        totals += members[place].T @ x
        squares += (x**2).sum(0)
    within = np.maximum(squares - (totals**2 / members.sum(0)[:, None]).sum(0), 1e-12)
    return np.asarray(products / np.sqrt(np.outer(within, np.maximum((y**2).sum(0), 1e-12))))
