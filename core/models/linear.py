"""A fitted linear model."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from ..arrays import Array, in_double, namespace, to_numpy
from ..preprocess.scaling import Scaling
from ..solvers.results import History
from .calibration import Calibration
from .fitted import FittedModel

if TYPE_CHECKING:
    from torch import Tensor

    from ..preprocess.design import Design
    from ..solvers.linear.problem import Optimum


@dataclass(eq=False, kw_only=True)
class LinearModel(FittedModel):
    """outputs = scaled features · slopes + intercept. A restored one holds NumPy arrays, and needs no
    torch."""

    stored_as = "linear"

    slopes: Tensor  # [support, outputs]
    intercept: Tensor
    history: History = ()

    @classmethod
    def of(cls, design: Design, optimum: Optimum, chosen: dict[str, float]) -> Self:
        """The model at an optimum on this design."""
        return cls(
            family=design.family,
            support=optimum.columns,
            scaling=design.scaling.select(optimum.columns),
            stop=optimum.stop,
            chosen=chosen,
            groups=optimum.groups,
            slopes=optimum.weights,
            intercept=optimum.intercept,
            history=optimum.history,
        )

    def mean(self, x: Array) -> Array:
        # In NumPy, as after loading, so that `predict` repeats a run's own predictions to the last digit.
        slopes = np.ascontiguousarray(to_numpy(self.slopes), np.float64)
        return self.family.mean(np.ascontiguousarray(to_numpy(x)) @ slopes + to_numpy(self.intercept))

    def renumbered(self, numbers: Tensor, support: Tensor, scaling: Scaling) -> Self:
        slopes = self.slopes.new_zeros(len(support), self.slopes.shape[1])
        slopes[namespace(support).searchsorted(support, numbers[self.support])] = self.slopes
        return replace(self, support=support, scaling=scaling, slopes=slopes)

    def spread(self, support: Tensor, places: Tensor, factors: Tensor, scaling: Scaling) -> Self:
        slopes = self.slopes[places] * factors[:, None]
        return replace(self, support=support, scaling=scaling, slopes=slopes, sds=None)

    def calibrate(self, calibration: Calibration) -> None:
        # It goes into the coefficients, which then still give the probabilities.
        offsets = self.intercept.new_tensor(calibration.offsets)
        offsets = offsets if len(offsets) == len(self.intercept) else offsets.diff()
        self.slopes = self.slopes * calibration.sharpness
        self.intercept = self.intercept * calibration.sharpness + offsets

    def coefficients(self) -> tuple[Tensor, Tensor]:
        scaling = self.scaling
        weights = in_double(self.slopes) / scaling.scale[:, None] * scaling.y_scale
        intercept = in_double(self.intercept) * scaling.y_scale + scaling.y_centre
        return weights, intercept - in_double(scaling.centre) @ weights

    def weights(self, design: Design) -> Tensor:
        return self.coefficients()[0]

    def importance(self, design: Design) -> Tensor:
        return self.weights(design).square().sum(1).sqrt() * self.feature_sds(design)

    def supports_by_output(self, design: Design, decimals: int | None) -> list[Tensor]:
        weights = self.weights(design) * design.scaling.scale[self.support, None] / design.scaling.y_scale
        weights = weights if decimals is None else weights.round(decimals=decimals)
        return [self.support[output != 0] for output in weights.T]

    def histories(self) -> list[History]:
        return [self.history]

    def input_lengths(self) -> Tensor:
        return self.slopes.square().sum(1).sqrt()

    def stored(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        return {}, {"slopes": self.slopes, "intercept": self.intercept}

    @staticmethod
    def held(values: NDArray[Any]) -> Array:
        return values.copy()

    @classmethod
    def from_stored(cls, settings: dict[str, Any], tensors: dict[str, Tensor], **fields: Any) -> Self:
        return cls(slopes=tensors["slopes"], intercept=tensors["intercept"], **fields)
