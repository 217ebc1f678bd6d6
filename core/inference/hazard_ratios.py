"""The hazard ratio between two sets of held-out patients."""

import numpy as np
from scipy.special import ndtri

from ..arrays import Flags, Floats, Rows
from ..families.cox import by_stratum
from ..families.family import Outcomes
from .intervals import Interval

LARGEST = 10.0  # log hazard ratio, beyond which one set's events all come first and the ratio is infinite


def hazard_ratio(y: Outcomes, exposed: Flags, units: Rows) -> Interval | None:
    """Of the exposed rows to the others, by Cox's model with Breslow's ties. It is None if it is not finite.

    The interval is Lin and Wei's robust one, over these independent units.
    """
    from scipy.optimize import brentq

    def score(log_ratio: float) -> float:
        return float(_residuals(y, exposed, log_ratio)[0].sum())

    if not score(-LARGEST) > 1e-9 > -1e-9 > score(LARGEST):
        return None
    estimate = brentq(score, -LARGEST, LARGEST)
    residuals, information = _residuals(y, exposed, estimate)
    margin = ndtri(0.975) * np.linalg.norm(np.bincount(units, residuals)) / information
    return Interval(*np.exp([estimate, estimate - margin, estimate + margin]).tolist())


def _residuals(y: Outcomes, exposed: Flags, log_ratio: float) -> tuple[Floats, float]:
    """Each row's part of the derivative of the partial log-likelihood, and the information."""
    residuals, information = np.zeros(len(y)), 0.0
    for places, time, event in by_stratum(y):
        x, at = exposed[places], np.unique(time, return_inverse=True)[1]
        hazard, events = np.exp(log_ratio * x), np.bincount(at, event)
        at_risk, exposed_at_risk = (
            np.bincount(at, each)[::-1].cumsum()[::-1] for each in (hazard, hazard * x)
        )
        share, steps = exposed_at_risk / at_risk, events / at_risk
        expected = hazard * (x * steps.cumsum()[at] - (share * steps).cumsum()[at])
        residuals[places] = event * (x - share[at]) - expected
        information += float(events @ (share * (1 - share)))
    return residuals, information
