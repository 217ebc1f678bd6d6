"""Platt scaling for any number of classes: log p ↦ sharpness·log p + offset, normalised.

A network that fits its rows perfectly is too confident on new ones, and leans to the class that it
gives when no feature fires. The sharpness mends the first and the offsets the second.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from ..arrays import Floats
from ..constants import OFFSET_PRECISION, SHARPNESS

FLOOR = 1e-12


@dataclass(frozen=True)
class Calibration:
    sharpness: float
    offsets: tuple[float, ...]

    def apply(self, probabilities: Floats) -> Floats:
        result: Floats = softmax(self.sharpness * _log(probabilities) + self.offsets, axis=-1)
        return result

    @classmethod
    def fitted(cls, probabilities: Floats, y: NDArray[np.int64], weights: Floats) -> "Calibration":
        """From held-out probabilities, with row weights of mean 1.

        The targets allow for one more error than was seen, so that a run without errors does not make
        the model certain.
        """
        rows, classes = probabilities.shape
        doubt, evidence = 1 / (rows + 2), _log(probabilities)
        targets = (1 - doubt) * np.eye(classes)[y] + doubt * np.bincount(y, weights, classes) / rows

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


def _log(probabilities: Floats) -> Floats:
    return np.log(np.maximum(probabilities, FLOOR))
