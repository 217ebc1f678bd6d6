"""Platt scaling for any number of classes: log p ↦ sharpness·log p + offset, normalised.

A network that fits its rows perfectly is too confident on new ones, and leans to the class that it
gives when no feature fires. The sharpness mends the first and the offsets the second.
"""

from dataclasses import dataclass

import numpy as np

from ..arrays import Floats, Rows, softmax
from ..constants import (
    ABSENT_CLASS_PROBABILITY,
    FAILING_ENVIRONMENTS,
    HALF_WEIGHT_ROWS,
    OFFSET_PRECISION,
    SHARPNESS,
)
from ..families.family import Family, Outcomes

FLOOR = 1e-12
RISK_FACTORS = 37  # that are tried, each 19% above the last


@dataclass(frozen=True)
class Calibration:
    """A factor on the log probabilities, and an offset for each class."""

    sharpness: float
    offsets: tuple[float, ...]

    def apply(self, predicted: Floats) -> Floats:
        """The calibrated probabilities."""
        result: Floats = softmax(self.sharpness * _log(predicted) + self.offsets)
        return result

    @classmethod
    def fitted(cls, probabilities: Floats, y: Rows, weights: Floats) -> "Calibration":
        """From held-out probabilities, with row weights of mean 1.

        The targets allow for one more error than was seen, so that a run without errors does not make
        the model certain.
        """
        from scipy.optimize import minimize
        from scipy.special import log_softmax

        rows, classes = probabilities.shape
        evidence, targets = _log(probabilities), _doubted(y, weights, classes, 1 / (rows + 2))

        def objective(point: Floats) -> tuple[float, Floats]:
            logs = log_softmax(point[0] * evidence + point[1:], axis=1)
            gradient = weights[:, None] * (np.exp(logs) - targets)
            value = OFFSET_PRECISION * point[1:] @ point[1:] / 2 - weights @ (targets * logs).sum(1)
            return value, np.append(
                (gradient * evidence).sum(), gradient.sum(0) + OFFSET_PRECISION * point[1:]
            )

        start, bounds = np.append(0.5, np.zeros(classes)), [SHARPNESS, *[(None, None)] * classes]
        sharpness, *offsets = minimize(objective, start, jac=True, bounds=bounds).x.tolist()
        return cls(sharpness, tuple(offsets))

    @classmethod
    def for_new_environment(
        cls, ratios: Floats, y: Rows, weights: Floats, environments: Rows
    ) -> "Calibration":
        """From held-out environments, with their shifts left in. `ratios` are each row's probabilities over
        those that its fit gives without features.

        Only the sharpness is fitted: the shifts of a few environments say nothing of the next one's. It is
        judged at each environment's own prevalence, and the targets allow for one in which the model fails.
        """
        classes, members = ratios.shape[1], np.eye(environments.max() + 1)[environments]
        prior = np.bincount(y, weights, classes) / len(y)
        counts = members.T @ (np.eye(classes)[y] * weights[:, None]) + prior * HALF_WEIGHT_ROWS
        own = (counts / counts.sum(1, keepdims=True))[environments]
        doubt = FAILING_ENVIRONMENTS / (len(counts) + 2)
        sharpness = _sharpness(
            _log(ratios), _log(own), (1 - doubt) * np.eye(classes)[y] + doubt * own, weights
        )
        # The offsets undo the factor on a fit's intercepts, so an absent class needs the share it has there.
        intercepts = np.log(np.maximum(prior, ABSENT_CLASS_PROBABILITY))
        return cls(sharpness, tuple(((1 - sharpness) * intercepts).tolist()))


@dataclass(frozen=True)
class RiskCalibration(Calibration):
    """A factor on the risks, known as the calibration slope, and the one offset that places a risk of 0."""

    def apply(self, predicted: Floats) -> Floats:
        """The calibrated risks."""
        return np.asarray(self.sharpness * predicted + self.offsets)

    @classmethod
    def of_risks(cls, family: Family, risks: Floats, y: Outcomes) -> "RiskCalibration":
        """The factor that gives these held-out risks their least loss."""
        factors = np.geomspace(*SHARPNESS, RISK_FACTORS)
        losses = family.held_out_losses(factors[:, None, None] * risks, y).sum(1)
        return cls(float(factors[losses.argmin()]), (0.0,))


def ranking_losses(probabilities: Floats, y: Rows, environments: Rows) -> Floats:
    """Each row's log loss once each environment's threshold is set right, and the sharpness too.

    It measures how well the scores order the samples of an environment, whatever that environment's shift.
    Classes count equally.
    """
    from scipy.special import log_softmax

    rows, classes = probabilities.shape
    counts = np.bincount(y, minlength=classes)
    weights, indicators = rows / (counts > 0).sum() / counts[y], np.eye(classes)[y]
    # Least squares of the scores on environment and class gives each environment's level at an equal mix.
    scores, members = _log(probabilities), np.eye(environments.max() + 1)[environments]
    means = (members * weights[:, None]).T / (weights @ members)[:, None]
    centred_scores, centred = scores - members @ (means @ scores), indicators - members @ (means @ indicators)
    effects = np.linalg.lstsq(
        centred.T @ (centred * weights[:, None]), centred.T @ (centred_scores * weights[:, None]), rcond=1e-8
    )[0]
    # What is left within environments, plus the part of each environment's mean that its mix of classes
    # explains.
    evidence = centred_scores + (indicators - centred - weights @ indicators / rows) @ effects
    prior = _log(weights @ indicators / rows)
    sharpness = _sharpness(evidence, prior, _doubted(y, weights, classes, 1 / (rows + 2)), weights)
    return np.asarray(-weights * log_softmax(sharpness * evidence + prior, axis=1)[np.arange(rows), y])


def _doubted(y: Rows, weights: Floats, classes: int, doubt: float) -> Floats:
    """Targets that give this share to the classes' frequencies, and the rest to the true class."""
    return np.asarray((1 - doubt) * np.eye(classes)[y] + doubt * np.bincount(y, weights, classes) / len(y))


def _sharpness(evidence: Floats, prior: Floats, targets: Floats, weights: Floats) -> float:
    """The factor on the evidence that gives the least cross-entropy. That is convex, so its slope has one
    root."""
    from scipy.optimize import brentq

    wanted = weights @ (targets * evidence).sum(1)

    def slope(sharpness: float) -> float:
        return float(weights @ (softmax(sharpness * evidence + prior) * evidence).sum(1) - wanted)

    low, high = SHARPNESS
    if slope(low) >= 0:
        return low
    return float(high if slope(high) <= 0 else brentq(slope, low, high, rtol=1e-3))


def _log(probabilities: Floats) -> Floats:
    return np.log(np.maximum(probabilities, FLOOR))
