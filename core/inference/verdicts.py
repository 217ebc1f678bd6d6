"""Is the model better than chance, and than each baseline? The units are samples, or their groups."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtri, stdtrit

from ..arrays import Floats, Labels, Rows
from ..constants import EQUAL_LOSSES
from ..data.dataset import Dataset
from ..evaluation.metrics import chance
from ..evaluation.splits import Fold, in_order
from .intervals import intervals
from .pooling import pooled


def verdict(low: float, high: float) -> str:
    """From the 95% interval of an advantage."""
    if low > 0:
        return "better"
    return "worse" if high < 0 else "unclear"


@dataclass(frozen=True)
class Discrimination:
    """How well the model orders held-out samples that share a fold and an environment.

    The measure is the AUC for classes, Spearman's correlation for a number, and Harrell's C for survival. A
    shift between environments neither helps nor harms it.
    """

    measure: str
    by_chance: float
    value: float
    low: float
    high: float
    units: int
    unit: str  # what the interval takes to be independent
    by_environment: dict[str, float]

    @property
    def verdict(self) -> str:
        """`better`, `unclear` or `worse` than chance."""
        return verdict(self.low - self.by_chance, self.high - self.by_chance)


@dataclass(frozen=True)
class _Comparisons:
    """The held-out samples of all folds. Only those of one stratum are compared with each other."""

    y: NDArray[Any]
    scores: Floats
    sites: Labels
    strata: Rows
    units: Rows  # the samples of one unit are not independent
    unit: str


def discrimination(
    data: Dataset, folds: Sequence[Fold], predicted: Sequence[Floats]
) -> Discrimination | None:
    """None if no two held-out samples with different outcomes can be compared.

    The AUC less ½, and Spearman's correlation, are both the slope of the scores' ranks on the outcome, once
    both are centred within each stratum. So one regression gives the measure and its interval.
    """
    if data.family.relative:
        return _concordance(data, folds, predicted)
    compared = _comparisons(data, folds, predicted)
    if compared is None:
        return None
    family, strata = data.family, compared.strata
    ranks = _centred_ranks(compared.scores, strata)
    if family.categorical:
        indicators = family.perfect(compared.y)
        targets = indicators - pd.DataFrame(indicators).groupby(strata).transform("mean").to_numpy()
    else:
        targets = _centred_ranks(compared.y[:, None], strata)

    measure, by_chance = family.ordering
    low, high = _interval(ranks, targets, compared, limit=1 - by_chance, several_folds=len(folds) > 1)
    by_environment = {}
    for name in in_order(compared.sites):
        own = compared.sites == name
        if compared.unit != "environments" and targets[own].any():
            by_environment[name] = by_chance + _slope(ranks[own], targets[own])
    return Discrimination(
        measure=measure,
        by_chance=by_chance,
        value=by_chance + _slope(ranks, targets),
        low=by_chance + low,
        high=by_chance + high,
        units=len(np.unique(compared.units[_varies(compared.y, strata)])),
        unit=compared.unit,
        by_environment=by_environment if len(by_environment) > 1 else {},
    )


def _concordance(data: Dataset, folds: Sequence[Fold], predicted: Sequence[Floats]) -> Discrimination | None:
    """Censored times have no ranks, so the interval is that of the family's own share of ordered pairs."""
    family, held = data.family, pooled(data, folds, predicted)
    measure, by_chance = family.ordering
    # With several folds the fits are taken to be as noisy as they can be: a feature for each row.
    found = intervals(family, held, features=len(held.y) if len(folds) > 1 else 0).get(measure)
    if found is None or np.isnan(found.low):
        return None
    sites = {name: held.only(held.environments == name) for name in in_order(held.environments)}
    by_environment = {name: family.statistics(own)[measure].value for name, own in sites.items()}
    known = {name: value for name, value in by_environment.items() if np.isfinite(value)}
    return Discrimination(
        measure=measure,
        by_chance=by_chance,
        **asdict(found),
        units=int(held.units.max()) + 1,
        unit="samples" if data.units is None else "groups",
        by_environment=known if len(known) > 1 else {},
    )


def _comparisons(data: Dataset, folds: Sequence[Fold], predicted: Sequence[Floats]) -> _Comparisons | None:
    """The finest strata in which outcomes differ: a fold's part of an environment, an environment, or all."""
    family, rows = data.family, np.concatenate([fold.test for fold in folds])
    fold_of = np.repeat(np.arange(len(folds)), [len(fold.test) for fold in folds])
    sites = np.full(len(data.y), "") if data.environments is None else data.environments
    site_of = np.unique(sites[rows], return_inverse=True)[1]
    units, unit = (rows, "samples") if data.units is None else (data.units[rows], "groups")
    units = np.unique(units, return_inverse=True)[1]
    y, scores = data.y[rows], np.concatenate([family.ranking_scores(each) for each in predicted])

    fold_and_site = fold_of * (site_of.max() + 1) + site_of
    if 2 * _comparable(y, fold_and_site) > _comparable(y, site_of):
        return _Comparisons(y, scores, sites[rows], fold_and_site, units, unit)

    # The folds are too small, as when one sample is left out at a time. Scores from different folds are then
    # compared, each less what its fold's training rows predict without features.
    expected = [family.ranking_scores(chance(data, fold.train, len(fold.test))) for fold in folds]
    scale = 1.0 if family.categorical else float(data.y.std())
    scores = ((scores - np.concatenate(expected)) / scale).round(4)
    if _comparable(y, site_of):
        return _Comparisons(y, scores, sites[rows], site_of, units, unit)

    # Each environment has one outcome. That can be judged only if the folds hold out whole environments.
    together = np.zeros_like(site_of)
    divides_sites = any(np.isin(sites[fold.test], sites[fold.train]).any() for fold in folds)
    if divides_sites or not _comparable(y, together):
        return None
    return _Comparisons(y, scores, sites[rows], together, site_of, "environments")


def _slope(ranks: Floats, targets: Floats) -> float:
    return float((ranks * targets).sum() / (targets**2).sum())


def _interval(
    ranks: Floats, targets: Floats, compared: _Comparisons, limit: float, several_folds: bool
) -> tuple[float, float]:
    """The 95% interval of the slope, which lies within ±`limit`. It spans two other intervals.

    The sandwich interval allows for rows that are alike within a unit, and Wilson's stays wide where a few
    units agree by chance.
    """
    strata, units, slope = compared.strata, compared.units, _slope(ranks, targets)
    products, squares = (ranks * targets).sum(1), (targets**2).sum(1)
    # With several folds each pair of samples counts twice, once with each of them held out.
    inflation = 2 if several_folds else 1
    margin = _sandwich_margin(products - slope * squares, squares, strata, units) * inflation**0.5
    if np.allclose(ranks, 0):
        # A model without features ties all samples. It gets the interval of one that orders them at random.
        ranks = _centred_ranks(np.broadcast_to(units[:, None], ranks.shape).astype(np.float64), strata)
    null_variance = inflation * _permutation_variance(ranks, targets, strata, units) / squares.sum() ** 2
    low, high = _wilson_interval(slope / limit, null_variance / limit**2)
    return max(min(slope - margin, low * limit), -limit), min(max(slope + margin, high * limit), limit)


def _sandwich_margin(residuals: Floats, leverages: Floats, strata: Rows, units: Rows) -> float:
    """Half the 95% interval of a slope, from each row's residual and leverage, with independent units."""
    # Centring a stratum of m units takes 1/m of its variance.
    sizes = pd.Series(units).groupby(strata).transform("nunique").to_numpy()
    by_unit = np.bincount(units, residuals * np.sqrt(sizes / np.maximum(sizes - 1, 1)))
    weights = np.bincount(units, leverages)
    degrees_of_freedom = weights.sum() ** 2 / (weights**2).sum() - 1
    if degrees_of_freedom < 0.5:
        return float("inf")
    variance = (by_unit**2).sum() / weights.sum() ** 2 * (1 + 1 / degrees_of_freedom)
    return float(stdtrit(degrees_of_freedom, 0.975) * np.sqrt(variance))


def _permutation_variance(ranks: Floats, targets: Floats, strata: Rows, units: Rows) -> float:
    """The variance of Σ rank × target when the units of each stratum swap their scores at random."""
    mean_ranks = pd.DataFrame(ranks).groupby([strata, units]).mean()
    total_targets = pd.DataFrame(targets).groupby([strata, units]).sum()
    rank_variances = mean_ranks.groupby(level=0).var().fillna(0)
    variance = (rank_variances * (total_targets**2).groupby(level=0).sum()).to_numpy().sum()
    # The targets of k classes add up to 0, so they count as k − 1.
    classes = targets.shape[1]
    return float(variance * classes / max(classes - 1, 1))


def _wilson_interval(estimate: float, null_variance: float) -> tuple[float, float]:
    """For a measure θ from −1 to 1 whose variance is null_variance × (1 − θ²)."""
    width = float(ndtri(0.975)) ** 2 * null_variance
    half = np.sqrt(width * max(1 + width - estimate**2, 0))
    return float((estimate - half) / (1 + width)), float((estimate + half) / (1 + width))


def _varies(y: NDArray[Any], strata: Rows) -> NDArray[np.bool_]:
    """The rows that are in a stratum whose outcome varies."""
    return np.asarray(pd.Series(y).groupby(strata).transform("nunique") > 1)


def _comparable(y: NDArray[Any], strata: Rows) -> int:
    return int(_varies(y, strata).sum())


def _centred_ranks(values: Floats, strata: Rows) -> Floats:
    """Each column's ranks within the strata, from −½ to ½."""
    by_stratum = pd.DataFrame(values).groupby(strata)
    return np.asarray(((by_stratum.rank() - 0.5) / by_stratum.transform("count") - 0.5).to_numpy())


@dataclass(frozen=True)
class Difference:
    """One model's mean loss less another's, with half the width of its 95% interval."""

    mean: float
    margin: float

    def verdict(self, size: float) -> str:
        """`size` is the other model's loss."""
        margin = max(self.margin, EQUAL_LOSSES * size)
        return verdict(-self.mean - margin, -self.mean + margin)


def difference(data: Dataset, folds: Sequence[Fold], by_fold: Sequence[Floats]) -> Difference:
    """From each fold's row-by-row differences in loss.

    Folds share training rows, so the variance over them is widened as by Nadeau and Bengio (2003). With a
    single fold, the units are its rows or their groups.
    """
    if len(folds) > 1:
        means = np.array([each.mean() for each in by_fold])
        overlap = min(1.0, float(np.mean([len(fold.test) / len(fold.train) for fold in folds])))
        mean, count, variance = means.mean(), len(means), means.var(ddof=1) * (1 / len(means) + overlap)
    else:
        rows, differences = folds[0].test, by_fold[0]
        units = np.unique(rows if data.units is None else data.units[rows], return_inverse=True)[1]
        mean, count = differences.mean(), int(units.max()) + 1
        if count < 2:
            return Difference(float(mean), float("inf"))
        variance = (
            (np.bincount(units, differences - mean) ** 2).sum() / len(differences) ** 2 * count / (count - 1)
        )
    return Difference(float(mean), float(stdtrit(count - 1, 0.975) * np.sqrt(variance)))
