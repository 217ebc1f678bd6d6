"""How well a few features predict, and whether their fit is the same in every environment.

Each environment has its own intercept, noise level and coefficients of the kept features. The test is
Cochran's Q = Σₑ (θₑ − θ̄)ᵀ·Var(θₑ)⁻¹·(θₑ − θ̄) on the environments' own coefficients θₑ. For a regression
these are least squares'. For a pair of classes they are the linear discriminant's log odds, which do not
move with the class balance and, unlike a logistic fit's, stay finite where a feature separates the classes.
"""

from dataclasses import dataclass
from enum import Enum
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...arrays import Floats
from ...constants import MOST_SHARPER, PRIOR_ROWS

Sets = NDArray[np.int64]  # [sets, members]

RIDGE = 1e-7  # lets a feature be constant in an environment
ALL_PAIRS = 5  # with more classes, each is compared with the next alone


class Sameness(Enum):
    """What must agree between the environments.

    Noisier labels flatten all of a classifier's coefficients by one factor, and leave their direction.
    """

    COEFFICIENTS = "coefficients"
    DIRECTION = "direction"
    DIRECTION_AND_SPREAD = "direction and spread"  # and the variance of the rows along that direction


@dataclass(frozen=True)
class SetStatistics:
    """How well each of several sets of features fits, and how far the environments disagree about it."""

    gain: Floats  # Σₑ nₑ·log(RSSₑ without features / RSSₑ of the common fit)
    strengths: Floats  # [sets, members]: each one's t² in the common fit
    disagreement: Floats  # Q, which is about χ² if the fit is the same everywhere
    degrees_of_freedom: Floats  # of Q
    #: [sets, members]: Q for each coefficient alone. Among many members, one would not show in the set's Q.
    own_disagreement: Floats
    own_strengths: Floats  # [sets, members]: each one's t² in the environments' own fits, summed


class Evidence:
    """Tests sets of features from their cross-products within each environment.

    The arrays are [pairs of classes, environments, sets, …], and a regression counts as one pair. The
    intercept and the kept features are first projected out within each environment.
    """

    def __init__(self, y: NDArray[Any], environments: NDArray[np.int64], kept: Floats) -> None:
        self.classes = y.dtype.kind == "i"
        labels = np.unique(y).tolist() if self.classes else []
        ring = zip(labels, labels[1:] + labels[:1], strict=True)
        pairs = list(combinations(labels, 2) if len(labels) <= ALL_PAIRS else ring)
        #: Independent comparisons: the statistics are sums over pairs, scaled down to this many.
        self.outputs = max(len(labels) - 1, 1)
        self.share = self.outputs / max(len(pairs), 1)
        self.cells: dict[tuple[int, int], tuple[NDArray[np.int64], Floats, Floats]] = {}
        shape = max(len(pairs), 1), int(environments.max()) + 1
        self.rows, self.total = np.zeros((2, *shape, 1))
        for pair, site in np.ndindex(shape):
            among = np.isin(y, pairs[pair]) if pairs else True
            rows = np.flatnonzero((environments == site) & among)
            if len(np.unique(y[rows])) < 2:
                continue
            basis = orthonormal(np.column_stack([np.ones(len(rows)), kept[rows]]))
            outcome = (y[rows] == pairs[pair][0] if pairs else y[rows]).astype(np.float64)
            outcome -= basis @ (outcome @ basis)
            if outcome @ outcome > 1e-12:
                self.cells[pair, site] = rows, basis, outcome
                self.rows[pair, site] = len(rows) - basis.shape[1]
                self.total[pair, site] = outcome @ outcome
        self.use(kept[:, :0])

    @property
    def environments(self) -> int:
        """The number of environments that can be compared: those in which the outcome varies."""
        return int((self.rows > 0).sum(1).max())

    def use(self, x: Floats) -> None:
        """Compute the cross-products of the standardised columns `x`. Sets then index these columns."""
        shape, count = self.rows.shape[:2], x.shape[1]
        self.gram, self.cross = np.zeros((*shape, count, count)), np.zeros((*shape, count))
        for cell, (rows, basis, outcome) in self.cells.items():
            own = x[rows] - basis @ (basis.T @ x[rows])
            self.gram[cell], self.cross[cell] = own.T @ own, outcome @ own
        precision = self.rows / (self.total + 1e-30)
        self.pooled_gram = (self.gram * precision[..., None]).sum(1)
        self.pooled_cross = (self.cross * precision).sum(1)

    def rough_strengths(self, sets: Sets) -> Floats:
        """Each member's χ² in a fit that weights the environments by the outcome's variance. It costs as much
        as one environment's part in `judge`."""
        gram, cross = self.pooled_gram[:, sets[:, :, None], sets[:, None, :]], self.pooled_cross[:, sets]
        covariance = _inverse(gram)
        weights, rows = _times(covariance, cross), self.rows.sum(1)
        noise = np.maximum(rows - _dot(weights, cross), 1e-9) / np.maximum(rows - sets.shape[1], 1)
        return np.asarray(
            self.share * (weights**2 / np.einsum("...ii->...i", covariance) / noise[..., None]).sum(0)
        )

    def judge(self, sets: Sets, sameness: Sameness = Sameness.COEFFICIENTS) -> SetStatistics:
        """Fit each set in every environment and in common, and return its gain, strengths and Q."""
        rows, size = self.rows, sets.shape[1]
        gram, cross = self.gram[:, :, sets[:, :, None], sets[:, None, :]], self.cross[:, :, sets]
        ridge = RIDGE * (rows + 1)
        inverse = _ridged_inverse(gram, ridge)
        coefficients = _times(inverse, cross)
        explained = _dot(cross, coefficients)
        rank = size - ridge * np.einsum("...ii", inverse)

        _, plain = _common(gram, cross, np.ones_like(explained))
        pooled = _residual(gram, cross, self.total, plain).sum(1, keepdims=True)
        pooled /= np.maximum(rows.sum(1, keepdims=True) - size, 1)
        # An environment's noise variance is shrunk towards that of all environments' own fits or, if those
        # leave no residual, of the common fit. With 2 fewer degrees of freedom, its reciprocal is unbiased.
        unexplained, spare = np.maximum(self.total - explained, 0), np.maximum(rows - rank, 0)
        typical = (unexplained.sum(1, keepdims=True) + pooled) / (spare.sum(1, keepdims=True) + 1)
        noise = (unexplained + PRIOR_ROWS * typical) / (spare + PRIOR_ROWS - 2) + 1e-30

        covariance, weights = _common(gram, cross, 1 / noise)
        left = _residual(gram, cross, self.total, weights)
        gain = rows * np.log((self.total + 1e-30) / (left + 1e-30))
        own, degrees_of_freedom = explained / noise, rank.sum(1) - _rank(gram.sum(1), ridge.sum(1))
        variances = np.einsum("...ii->...i", inverse) * noise[..., None]
        own_strengths = (coefficients**2 / variances).sum(1)
        if not self.classes:
            disagreement = own.sum(1) - _dot((cross / noise[..., None]).sum(1), weights[:, 0])
        elif sameness is Sameness.COEFFICIENTS:
            disagreement = _log_odds_disagreement(gram, cross, own, noise, rows)
            coefficients = coefficients / noise[..., None]
            variances = variances / noise[..., None] ** 2
            variances += 2 * coefficients**2 / np.maximum(rows, 1)[..., None]
        else:
            coefficients = np.zeros_like(coefficients)  # each may differ, by the environment's factor
            covariance, weights, common, spread = _common_direction(gram, cross, noise, weights, rows)
            disagreement = own.sum(1) - common
            if sameness is Sameness.DIRECTION:
                degrees_of_freedom = degrees_of_freedom - np.maximum((rows > 0).sum(1) - 1, 0)
            else:
                disagreement += spread
        strengths = weights**2 / np.einsum("...ii->...i", covariance)
        mean = (coefficients / variances).sum(1, keepdims=True) / (1 / variances).sum(1, keepdims=True)
        by_member = ((coefficients - mean) ** 2 / variances).sum(1)
        whole = gain.sum(1), strengths[:, 0], np.maximum(disagreement, 0), np.maximum(degrees_of_freedom, 0)
        by_pair = *whole, by_member, own_strengths
        return SetStatistics(*(self.share * each.sum(0) for each in by_pair))


def orthonormal(columns: Floats) -> Floats:
    """An orthonormal basis of the columns' span, without directions that only rounding gives."""
    basis, sizes, _ = np.linalg.svd(columns, full_matrices=False)
    return np.asarray(basis[:, sizes > 1e-6 * sizes.max(initial=0)], dtype=np.float64)


def _dot(a: Floats, b: Floats) -> Floats:
    return np.asarray(np.einsum("...i,...i", a, b))


def _times(matrix: Floats, vector: Floats) -> Floats:
    return np.asarray(np.einsum("...ij,...j", matrix, vector))


def _ridged_inverse(matrix: Floats, ridge: Floats) -> Floats:
    return np.asarray(np.linalg.inv(matrix + ridge[..., None, None] * np.eye(matrix.shape[-1])), np.float64)


def _inverse(matrix: Floats) -> Floats:
    return _ridged_inverse(matrix, 1e-10 * np.einsum("...ii", matrix) + 1e-30)


def _rank(gram: Floats, ridge: Floats) -> Floats:
    return np.asarray(gram.shape[-1] - ridge * np.einsum("...ii", _ridged_inverse(gram, ridge)))


def _common(gram: Floats, cross: Floats, precision: Floats) -> tuple[Floats, Floats]:
    """The weighted least-squares fit that the environments share: its covariance and its coefficients."""
    covariance = _inverse((gram * precision[..., None, None]).sum(1, keepdims=True))
    return covariance, _times(covariance, (cross * precision[..., None]).sum(1, keepdims=True))


def _residual(gram: Floats, cross: Floats, total: Floats, weights: Floats) -> Floats:
    return np.maximum(total + _dot(weights, _times(gram, weights) - 2 * cross), 1e-10 * total)


def _log_odds_disagreement(gram: Floats, cross: Floats, own: Floats, noise: Floats, rows: Floats) -> Floats:
    """Cochran's Q on the linear discriminants of the environments.

    With b and σ² from least squares on a 0/1 outcome, the discriminant is θ = b/σ², and its variance is
    G⁻¹/σ² + 2θθᵀ/n (Efron 1975). Its inverse, by Sherman and Morrison, is σ²G − c·ggᵀ.
    """
    c = 2 / (rows + 2 * own + 1e-30)
    precision = noise[..., None, None] * gram - c[..., None, None] * cross[..., None] * cross[..., None, :]
    weighted = (cross * (1 - c * own)[..., None]).sum(1)
    return np.asarray(
        (own * (1 - c * own)).sum(1) - _dot(weighted, _times(_inverse(precision.sum(1)), weighted))
    )


def _common_direction(
    gram: Floats, cross: Floats, noise: Floats, weights: Floats, rows: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    """Fit one direction with a positive factor for each environment.

    Return its covariance, its coefficients, the χ² that it explains, and Bartlett's statistic for the
    variance along it.
    """
    for step in range(4):
        spread = _dot(weights, _times(gram, weights)) + 1e-30
        factor = np.clip(_dot(weights, cross) / spread, 1 / MOST_SHARPER, MOST_SHARPER)
        if step < 3:
            covariance, weights = _common(gram * factor[..., None, None], cross, factor / noise)
    explained = factor * (2 * _dot(weights, cross) - factor * spread) / noise
    mean = spread.sum(1, keepdims=True) / np.maximum(rows.sum(1, keepdims=True), 1)
    return covariance, weights, explained.sum(1), (rows * np.log(mean * np.maximum(rows, 1) / spread)).sum(1)
