"""`preprocess.align`: each environment's own level is taken out of the training rows.

That gives each environment an intercept of its own, for any kind of model, so a feature gains nothing by
telling environments apart. A new environment is taken to lie at their mean level.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy.special import stdtr
from torch import Tensor

from ..arrays import Floats, Rows
from ..constants import HALF_WEIGHT_ROWS, PRIOR_ENVIRONMENTS, RANGE_LEVEL, USUAL_PANEL
from .step import Blocks, numbered

TINY = 1e-30


@dataclass(frozen=True)
class Alignment:
    """How the environments of a training set differ in their features."""

    shifts: Tensor  # [environments, columns]: each one's level less the mean level
    variance: Tensor  # [columns]: of the shift that a new environment is expected to have


@dataclass(frozen=True)
class _WithinFit:
    """Each feature's least-squares fit on the targets, with an intercept for each environment."""

    means: Tensor  # [environments, columns]
    known: Tensor  # the same shape: how many values are not missing
    target_means: Tensor  # [environments, outputs]
    slopes: Tensor  # [outputs, columns]
    variances: Tensor  # [columns], within environments


def alignment(
    blocks: Blocks, targets: Tensor, weights: Tensor, environments: Rows, has_missing: bool
) -> Alignment:
    """An environment's level is its mean at an equal mix of outcomes, so that prevalence is no shift."""
    fit = _within_fit(blocks, targets, weights, environments, has_missing)
    levels = fit.means - fit.target_means @ fit.slopes
    trust = fit.known / (fit.known + HALF_WEIGHT_ROWS)
    total = trust.sum(0).clamp_min(TINY)
    shifts = (levels - (trust * levels).sum(0) / total) * (fit.known > 0)
    # Each feature's variance of levels, relative to its variance within environments, leans on the median.
    degrees = len(levels) - 1
    varying = fit.variances > 0
    between = (trust * shifts.square()).sum(0) / total * len(levels) / degrees
    typical = (between / fit.variances)[varying].median() if varying.any() else 0.0
    variance = (degrees * between + PRIOR_ENVIRONMENTS * typical * fit.variances) / (
        degrees + PRIOR_ENVIRONMENTS
    )
    return Alignment(shifts, variance)


def aligned_outcomes(y: Floats, environments: Rows) -> Floats:
    """A numeric outcome with each environment moved to the mean level, as `alignment` moves the features."""
    sizes = np.bincount(environments)
    means = np.bincount(environments, y) / sizes
    return np.asarray(y - means[environments] + np.average(means, weights=sizes / (sizes + HALF_WEIGHT_ROWS)))


def differ_in_range(blocks: Blocks, y: Tensor, environments: Rows) -> bool:
    """Whether the environments' mean outcomes follow the features that predict within environments.

    They then differ in their true range, as sites that enrol children or adults do, and that is signal.
    """
    fit = _within_fit(blocks, y, torch.ones_like(y[:, 0]), environments, has_missing=True)
    effects = (fit.slopes[0] / fit.variances.sqrt()).nan_to_num(0, 0, 0) * (fit.known > 0).all(0)
    top = effects.abs().topk(min(USUAL_PANEL, len(effects))).indices
    index = (fit.means[:, top] / fit.variances[top].sqrt().clamp_min(TINY)) @ effects[top]
    if (degrees := len(fit.means) - 2) < 1:
        # Two environments always lie on a line. It must then have about the slope that is seen within them.
        within = (effects[top] ** 2).sum()
        return bool(0.5 < index.diff() / fit.target_means[:, 0].diff() / within < 2)
    correlation = float(torch.corrcoef(torch.stack([index, fit.target_means[:, 0]]))[0, 1].nan_to_num(0))
    statistic = correlation * (degrees / max(1 - correlation**2, 1e-12)) ** 0.5
    return bool(stdtr(degrees, -statistic) < RANGE_LEVEL)


def _within_fit(
    blocks: Blocks, targets: Tensor, weights: Tensor, environments: Rows, has_missing: bool
) -> _WithinFit:
    places, count = torch.as_tensor(environments, device=targets.device), int(environments.max()) + 1
    sums: Any = 0
    for rows, x in numbered(blocks):
        present = x.isnan().logical_not_().to(x.dtype) if has_missing else x.new_ones(len(x), 1)
        own, weight = places[rows], weights[rows, None].to(x.dtype)
        parts = present, present * weight, (x.nan_to_num_(0) if has_missing else x).mul_(weight)
        by_site = (each.new_zeros(count, each.shape[1]).index_add_(0, own, each) for each in parts)
        sums += torch.stack(torch.broadcast_tensors(*by_site))
    known, totals, means = sums
    means /= totals.clamp_min(TINY)
    targets, weights = targets.to(means.dtype), weights.to(means.dtype)[:, None]
    target_means = targets.new_zeros(count, targets.shape[1]).index_add_(0, places, targets * weights)
    target_means /= weights.new_zeros(count, 1).index_add_(0, places, weights)
    centred = targets - target_means[places]
    products, squares = means.new_zeros(targets.shape[1], means.shape[1]), means.new_zeros(means.shape[1])
    for rows, x in numbered(blocks):
        x -= means.index_select(0, places[rows])
        products.addmm_((centred * weights)[rows].T, x.nan_to_num_(0) if has_missing else x)
        squares += weights[rows, 0] @ x.square_()
    slopes = torch.linalg.pinv(centred.T @ (centred * weights), rtol=1e-5, hermitian=True) @ products
    variances = squares / totals.sum(0).clamp_min(TINY)
    return _WithinFit(means, known, target_means, slopes, variances)
