"""Proximal Newton on the CPU: step towards the minimum of the penalty and a quadratic model of the loss."""

import math
from abc import abstractmethod
from typing import Any

from numba import njit
from torch import Tensor

from .batch import Batch

compiled: Any = njit(cache=True, nogil=True, fastmath={"reassoc", "contract"}, error_model="numpy")

MOST_HALVINGS = 12
#: Of a row, in the quadratic model. A smaller one would be lost in float32 rounding.
LEAST_CURVATURE = 1e-6


class ProximalNewton(Batch):
    """Newton steps with a backtracking line search. A subclass says how the quadratic model is minimised."""

    batched = (*Batch.batched, "_objective")
    #: At the present weights. A quadratic loss needs no line search, and so has none.
    _objective: Tensor | None = None
    #: Whether the last step went all the way to its target.
    whole_step = True

    @abstractmethod
    def target(self) -> tuple[Tensor, Tensor]:
        """The weights and intercepts that minimise the quadratic model around the present ones."""

    def advance(self) -> None:
        old_weights, old_intercept, old_out = self.weights, self.intercept, self.out
        if self._objective is None and not self.family.quadratic:
            self._objective = self.objective()
        self.weights, self.intercept = self.target()
        self.out = self.product(self.weights).add_(self.intercept)
        self.steps, self.whole_step = self.steps + 1, True
        if self._objective is None:
            return  # the model of a quadratic loss is the loss itself
        for _ in range(MOST_HALVINGS):
            reached = self.objective()
            if not (worse := reached > self._objective * (1 + 1e-6)).any():
                break
            # The problems that got worse go half of the way back.
            back, self.whole_step = 0.5 * worse[..., None, None], False
            self.weights = self.weights.lerp(old_weights, back)
            self.intercept = self.intercept.lerp(old_intercept, back)
            self.out = self.out.lerp(old_out, back)
        self._objective = reached


@compiled  # type: ignore[untyped-decorator]
def coordinate_minimum(weight: float, gradient: float, curvature: float, l1: float, l2: float) -> float:
    """The new value of one weight: the minimum of its quadratic model with the elastic net."""
    unpenalised = curvature * weight - gradient  # the minimum without a penalty, times the curvature
    return math.copysign(max(abs(unpenalised) - l1, 0.0), unpenalised) / (curvature + l2)
