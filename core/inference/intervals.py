"""95% intervals of held-out scores, and of the differences between two models on the same samples.

A score's variance is that of its rows' influences, summed within each unit: a sample, or a group. So the rows
of one patient count as one, and a sample that repeated splits hold out many times is not counted many times.

Cross-validation adds to that variance. Each of two samples helps to train the fit that scores the other, so
the part of a fit that is noise from its training rows counts twice. How large that part is follows from the
number of features in the fits.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from ..arrays import Flags, Floats, Rows
from ..constants import DEGREES_FOR_EACH_FEATURE
from ..families.family import Family
from ..families.statistics import Predictions, Range, Statistic


@dataclass(frozen=True)
class Interval:
    """A value with its 95% interval. The ends are NaN where there are too few samples for one."""

    value: float
    low: float
    high: float


def intervals(family: Family, held: Predictions, features: float = 0) -> dict[str, Interval]:
    """Each score that these rows can give, with its interval.

    Under cross-validation, `features` is the mean number of features of the folds' fits. It is 0 where no
    held-out row has helped to train a fit.
    """
    found, size = _known(family.statistics(held)), held.units.max() + 1
    errors = {name: _Error.of(each, held.units, size) for name, each in found.items()}
    (measure, by_chance), degrees, noise = family.ordering, DEGREES_FOR_EACH_FEATURE * features, 0.0
    if measure in found:
        noise = _noise_share(found[measure].value - by_chance, errors[measure].variance, degrees)
    result = {}
    for name, each in found.items():
        if each.range is Range.SHARE:
            result[name] = _wilson(each.value, errors[name], noise)
        elif each.range is Range.CORRELATION:
            result[name] = _fisher(each.value, errors[name], noise)
        else:
            result[name] = _logarithmic(each, errors[name], features)
    return result


def differences(
    family: Family, first: Predictions, second: Predictions, features: float = 0
) -> dict[str, Interval]:
    """Each score of the first model less that of the second, on the same samples with the same codes of
    units.

    Their folds may differ. `features` is as for `intervals`, summed over the two models.
    """
    theirs, size = _known(family.statistics(second)), max(first.units.max(), second.units.max()) + 1
    result = {}
    for name, own in _known(family.statistics(first)).items():
        if name in theirs:
            one, other = _Error.of(own, first.units, size), _Error.of(theirs[name], second.units, size)
            error = _Error(one.terms - other.terms, min(one.count, other.count), min(one.rows, other.rows))
            gap = own.value - theirs[name].value
            margin = error.margin(_noise_share(abs(gap), error.variance, DEGREES_FOR_EACH_FEATURE * features))
            limit = np.inf
            if own.range is Range.SHARE:
                # Two models that agreed on all these rows may yet differ on the next one.
                margin, limit = np.maximum(margin, stdtrit(error.count - 1, 0.975) / error.rows), 1
            result[name] = Interval(gap, *np.clip([gap - margin, gap + margin], -limit, limit).tolist())
    return result


def share_interval(happened: Flags, units: Rows) -> Interval:
    """The share of some rows in which something happened, with its interval over their units."""
    share, codes = Statistic.average(happened, Range.SHARE), np.unique(units, return_inverse=True)[1]
    return _wilson(share.value, _Error.of(share, codes, codes.max() + 1), 0)


def _known(statistics: dict[str, Statistic]) -> dict[str, Statistic]:
    return {name: each for name, each in statistics.items() if np.isfinite(each.value)}


@dataclass(frozen=True)
class _Error:
    """A score's error, as a sum of independent terms."""

    terms: Floats  # one for each unit
    count: float  # Kish's effective number of units, which is NaN if there is only one
    rows: float  # the same of rows

    @classmethod
    def of(cls, statistic: Statistic, units: Rows, size: int) -> "_Error":
        count = float(1 / (np.bincount(units, statistic.weights) ** 2).sum())
        terms = np.asarray(np.bincount(units, statistic.influence, size), np.float64)
        return cls(terms, count if count >= 1.5 else np.nan, float(1 / (statistic.weights**2).sum()))

    @property
    def variance(self) -> float:
        return float(self.terms @ self.terms) * self.count / (self.count - 1)

    def margin(self, noise: float) -> float:
        """Half a t interval, with a variance that is larger by the share `noise`.

        Where a few terms make up most of the variance, it is poorly known, and Satterthwaite's degrees of
        freedom are few.
        """
        squares = self.terms**2
        degrees = 2 * squares.sum() ** 2 / (len(squares) * squares.var()) if squares.var() else np.inf
        quantile = stdtrit(np.minimum(degrees + 2, self.count - 1), 0.975)
        return float(quantile * np.sqrt(self.variance * (1 + noise)))


def _noise_share(advantage: float, variance: float, degrees: float) -> float:
    """The share of a fit's variance that is noise from its training rows.

    In a linear fit with k degrees of freedom, that noise has variance k beside a signal s, and the advantage
    over chance is z = s/√(s + k) standard errors. This solves for k/(s + k).
    """
    if not degrees or not variance > 0:
        return 0.0
    z_squared = max(advantage, 0) ** 2 / variance
    signal = z_squared / 2 + np.sqrt(z_squared**2 / 4 + z_squared * degrees)
    return float(degrees / (degrees + signal))


def _logarithmic(statistic: Statistic, error: _Error, features: float) -> Interval:
    """The interval of a loss, or of 1 less a loss, on the scale of the loss's logarithm.

    For least squares with k features on n units, cross-validation adds 4k/n² to the variance there.
    """
    value = statistic.value
    loss, factor = value if statistic.range is Range.LOSS else 1 - value, 1.0
    if loss and error.variance != 0:
        noise = min(4 * features * (loss / error.count) ** 2 / error.variance, 1)
        factor = float(np.exp(np.minimum(error.margin(noise) / loss, 50)))
    if statistic.range is Range.LOSS:
        return Interval(value, loss / factor, loss * factor)
    return Interval(value, 1 - loss * factor, 1 - loss / factor)


def _fisher(correlation: float, error: _Error, noise: float) -> Interval:
    """The interval of a correlation, on the scale of Fisher's z."""
    if abs(correlation) > 1 - 1e-9:
        return Interval(correlation, np.nan, np.nan)
    margin = error.margin(noise) / (1 - correlation**2)
    return Interval(correlation, *np.tanh(np.arctanh(correlation) + np.array([-margin, margin])).tolist())


def _wilson(share: float, error: _Error, noise: float) -> Interval:
    """Wilson's interval, for the number of independent trials that would have this error.

    A share near 0 or 1 says little of its own variance, so the number leans on the count of units there, as
    if half a row more had gone wrong. A share of independent rows settles its own variance. As far as the
    rows are grouped, the variance is instead estimated from the groups, and has only their degrees of
    freedom.
    """
    prior, grouped = 0.5 / error.rows, 1 - error.count / error.rows
    variance = error.variance * (1 - 1 / error.rows) * (1 + noise)
    trials = (share * (1 - share) + prior) / (variance + prior / error.count)
    degrees = np.minimum(len(error.terms) - 1, (error.count - 1) / np.maximum(grouped**2, 1e-9))
    width = stdtrit(degrees, 0.975) ** 2 / trials
    centre, half = share + width / 2, np.sqrt(width * share * (1 - share) + width**2 / 4)
    low, high = np.clip(
        [(centre - half) / (1 + width), (centre + half) / (1 + width)], [0, share], [share, 1]
    )
    return Interval(share, float(low), float(high))
