"""Proximal Newton on the CPU: minimise a quadratic model of the loss with the penalty, and move towards
that."""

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
    """The outer steps. A subclass says how the quadratic model is minimised."""

    _objective: Tensor | None = None
    #: Whether the last step went all the way to its target.
    whole_step = True

    @abstractmethod
    def target(self) -> tuple[Tensor, Tensor]:
        """The weights and intercepts that minimise the quadratic model around the present ones."""

    def advance(self) -> None:
        start = self.weights, self.intercept, self.out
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
            back, self.whole_step = 0.5 * worse[..., None, None], False
            now = self.weights, self.intercept, self.out
            self.weights, self.intercept, self.out = (
                a.lerp(b, back) for a, b in zip(now, start, strict=True)
            )
        self._objective = reached


@compiled  # type: ignore[untyped-decorator]
def coordinate_minimum(weight: float, gradient: float, curvature: float, l1: float, l2: float) -> float:
    """The new value of one weight: the minimum of its quadratic model with the elastic net."""
    free = curvature * weight - gradient
    return math.copysign(max(abs(free) - l1, 0.0), free) / (curvature + l2)
