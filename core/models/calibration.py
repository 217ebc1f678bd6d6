"""A temperature for class probabilities: p ↦ prior·(p/prior)^sharpness, normalised.

At sharpness 0 the model says nothing beyond the classes' frequencies.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax

from .method import Floats

FLOOR = 1e-12
SHARPNESSES = 2.0 ** np.linspace(-5, 2, 43)


@dataclass(frozen=True)
class Calibration:
    sharpness: float
    prior: tuple[float, ...]

    def apply(self, probabilities: Floats) -> Floats:
        return np.exp(self._log(probabilities))

    def _log(self, probabilities: Floats) -> Floats:
        base = np.log(np.maximum(self.prior, FLOOR))
        evidence = np.log(np.maximum(probabilities, FLOOR)) - base
        result: Floats = log_softmax(base + self.sharpness * evidence, axis=-1)
        return result

    @classmethod
    def fitted(cls, probabilities: Floats, y: NDArray[np.int64], weights: Floats) -> "Calibration":
        """From held-out probabilities. As in Platt scaling the targets allow for one more error than was
        seen, so that a run without errors does not make the model certain."""
        classes = probabilities.shape[1]
        prior = tuple((np.bincount(y, weights, classes) / weights.sum()).tolist())
        doubt = 1 / (len(y) + 2)
        targets = (1 - doubt) * np.eye(classes)[y] + doubt * np.array(prior)
        candidates = [cls(float(sharpness), prior) for sharpness in SHARPNESSES]
        return max(candidates, key=lambda each: float(weights @ (targets * each._log(probabilities)).sum(1)))
