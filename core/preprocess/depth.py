"""Sequencing depth that differs with the outcome.

Fewer reads leave more counts at zero, whatever they are divided by, so a model could read the outcome from
the depth. Thinning the deeper samples' reads at random makes the depths alike, and leaves only the biology.
"""

import numpy as np
from scipy.special import fdtrc

from ..arrays import Flags, Floats, Rows, Values
from ..constants import DEPTH_FACTOR, DEPTH_LEVEL, GROSS_DEPTH_FACTOR
from ..data.sparse import Features, SparseValues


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


def held_out_shares(totals: Floats, training_totals: Floats, training_shares: Floats) -> Floats | None:
    """The share of each held-out sample's reads to keep, whatever its outcome, or None to keep all.

    A model of noise still responds to depth, one way or the other. Where depth all but gives the outcome, its
    scores are therefore taken at one depth: that which nine in ten of the thinned training samples reach.
    """
    if training_shares.min() * GROSS_DEPTH_FACTOR > 1:
        return None
    return np.asarray(
        np.minimum(np.quantile(training_totals * training_shares, 0.1) / np.maximum(totals, 1), 1)
    )


def thinned(x: Features, rows: Rows, columns: Flags, shares: Floats) -> Features:
    """A copy in which each read of these rows and columns is kept with its sample's probability. The result
    depends on nothing else."""
    if not isinstance(x, SparseValues):
        result = np.array(x)
        places, own = np.nonzero((x[rows] != 0) & columns)
        cells = rows[places] * x.shape[1] + own
        result.put(cells, _some_reads(result.take(cells), shares[places]))
        return result
    of_rows = np.full(len(x), np.nan)
    of_rows[rows] = shares
    of_values, values = np.repeat(of_rows, np.diff(x.csr.indptr)), x.csr.data.copy()
    own = ~np.isnan(of_values) & columns[x.csr.indices]
    values[own] = _some_reads(values[own], of_values[own])
    return x.with_values(values)


def _some_reads(counts: Values, shares: Floats) -> Values:
    whole = np.maximum(np.nan_to_num(counts), 0).round().astype(np.int64)
    kept = np.random.default_rng(0).binomial(whole, shares)
    return np.where(np.isnan(counts), np.nan, kept).astype(counts.dtype)


def _centred(values: Floats, environments: Rows) -> Floats:
    totals = np.column_stack([np.bincount(environments, each) for each in values.T])
    return np.asarray(values - totals[environments] / np.bincount(environments)[environments, None])
