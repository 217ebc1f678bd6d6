"""Sequencing depth that differs with the outcome.

Fewer reads leave more counts at zero, whatever they are divided by, so a model could read the outcome from
the depth. Thinning the deeper samples' reads at random makes the depths alike, and leaves only the biology.
"""

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from ..arrays import Floats, Rows, Values
from ..constants import DEPTH_FACTOR, DEPTH_LEVEL


def shares_to_keep(totals: Floats, targets: Floats, environments: Rows) -> Floats | None:
    """The share of each sample's reads to keep, so that depth no longer goes with the outcome within
    environments. None if it does not, as far as can be told."""
    depths = _centred(np.log(np.maximum(totals, 1))[:, None], environments)[:, 0]
    centred = _centred(targets, environments)
    slopes, _, rank, _ = np.linalg.lstsq(centred, depths, rcond=1e-8)
    explained, spare = centred @ slopes, len(depths) - len(np.unique(environments)) - rank
    if not rank or spare < 1:
        return None
    ratio = (explained @ explained / rank) / (((depths - explained) ** 2).sum() / spare + 1e-12)
    expected = targets @ slopes
    if fdtrc(rank, spare, ratio) > DEPTH_LEVEL or np.ptp(expected) < np.log(DEPTH_FACTOR):
        return None
    # A few extreme outcomes must not cost all other samples their reads.
    return np.asarray(np.exp(np.minimum(np.quantile(expected, 0.02, method="lower") - expected, 0)))


def thinned(counts: Values, shares: Floats) -> Values:
    """Each read is kept with its sample's probability. The result depends on nothing else."""
    whole = np.maximum(np.nan_to_num(counts), 0).round().astype(np.int64)
    kept = np.random.default_rng(0).binomial(whole, shares[:, None])
    return np.where(np.isnan(counts), np.nan, kept).astype(counts.dtype)


def _centred(values: Floats, environments: Rows) -> Floats:
    return np.asarray(values - pd.DataFrame(values).groupby(environments).transform("mean").to_numpy())
