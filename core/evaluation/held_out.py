"""How the predictions for the inner folds are judged, and calibrated."""

from functools import cached_property

import numpy as np

from ..arrays import Floats
from ..constants import ABSENT_CLASS_PROBABILITY
from ..models.calibration import Calibration, RiskCalibration, ranking_losses
from ..preprocess.design import Design
from ..preprocess.preprocessor import Preprocessor
from .splits import Fold


class HeldOut:
    """The rows that a training set's inner folds hold out, one fold after another.

    Where a fit is meant for new environments, two questions are kept apart. Settings are compared by how well
    they order the samples of each environment. How sure a prediction may be is then judged with the shifts
    left in.
    """

    def __init__(
        self, preprocessor: Preprocessor, design: Design, folds: list[Fold], calibrates: bool
    ) -> None:
        rows = np.concatenate([fold.test for fold in folds])
        self.preprocessor, self.folds = preprocessor, folds
        fold_of = np.repeat(np.arange(len(folds)), [len(fold.test) for fold in folds])
        self.design, self.y = design, design.family.within(preprocessor.outcomes(rows), fold_of)
        self.weights = preprocessor.row_weights(self.y)
        self.environments = preprocessor.environments(rows)
        self.calibrates = calibrates

    @cached_property
    def priors(self) -> Floats:
        """For each row, the classes' shares among the training rows of its fold."""
        shares = []
        for fold in self.folds:
            y = self.preprocessor.outcomes(fold.train)
            shares.append(
                np.tile(self.design.family.chance(y, self.preprocessor.row_weights(y)), (len(fold.test), 1))
            )
        return np.maximum(np.concatenate(shares), ABSENT_CLASS_PROBABILITY)

    def losses(self, predicted: Floats) -> Floats:
        """Each row's weighted loss, by which settings are compared, from [settings, rows, columns]."""
        family, aligned = self.design.family, self.design.shifts is not None
        if aligned and family.categorical:
            return np.stack([ranking_losses(each, self.y, self.environments) for each in predicted])
        if aligned and family.quadratic:
            totals = np.stack([np.bincount(self.environments, self.y - each[:, 0]) for each in predicted])
            predicted = predicted + (totals / np.bincount(self.environments))[:, self.environments, None]
        elif self.calibrates:
            predicted = np.stack([self.calibration(each).apply(each) for each in predicted])
        return self.weights * (family.held_out_losses(predicted, self.y) - self._baseline)

    @cached_property
    def _baseline(self) -> Floats | float:
        """What is taken from each row's loss. Most of a partial likelihood is the size of the risk sets,
        which no model changes. Without it, each event costs a model without features 1, so that losses
        compare by ratio."""
        if not self.design.family.relative:
            return 0.0
        return np.asarray(
            self.design.family.held_out_losses(np.zeros((len(self.y), 1)), self.y) - self.y["event"]
        )

    def calibration(self, predicted: Floats) -> Calibration:
        """The calibration of these probabilities or risks."""
        if self.design.family.relative:
            return RiskCalibration.of_risks(self.design.family, predicted, self.y)
        if self.design.transfers:
            return Calibration.for_new_environment(
                predicted / self.priors, self.y, self.weights, self.environments
            )
        return Calibration.fitted(predicted, self.y, self.weights)
