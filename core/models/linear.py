"""A fitted linear model."""

from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor

from ..preprocess.design import Design
from ..preprocess.scaling import Scaling
from ..solvers.linear.problem import Optimum
from ..solvers.results import History
from .calibration import Calibration
from .fitted import FittedModel


@dataclass(eq=False, kw_only=True)
class LinearModel(FittedModel):
    """outputs = scaled features · slopes + intercept."""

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

    def mean(self, x: Tensor) -> Tensor:
        return self.family.mean(x @ self.slopes.to(x.dtype) + self.intercept)

    def renumbered(self, numbers: Tensor, support: Tensor, scaling: Scaling) -> Self:
        slopes = self.slopes.new_zeros(len(support), self.slopes.shape[1])
        slopes[torch.searchsorted(support, numbers[self.support])] = self.slopes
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
        weights = self.slopes.double() / scaling.scale[:, None] * scaling.y_scale
        intercept = self.intercept.double() * scaling.y_scale + scaling.y_centre
        return weights, intercept - scaling.centre.double() @ weights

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

    @classmethod
    def from_stored(cls, settings: dict[str, Any], tensors: dict[str, Tensor], **fields: Any) -> Self:
        return cls(slopes=tensors["slopes"], intercept=tensors["intercept"], **fields)
