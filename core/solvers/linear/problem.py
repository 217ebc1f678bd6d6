"""A penalised linear problem, and its optimum."""

from dataclasses import dataclass

from torch import Tensor

from ...penalties.penalty import Strengths
from ...preprocess.design import Design
from ..results import History, HistoryPoint, Stop


@dataclass(frozen=True, eq=False)
class Problem:
    """L + (l2/2)·‖W‖², plus either l1·‖W‖₁ or group·Σⱼ‖Wⱼ‖₂, on one training set."""

    design: Design
    strengths: Strengths
    #: Solved when no optimality condition is off by more than this share of the penalty's gradient.
    tolerance: float
    #: [features, outputs or 1]: the weights that may be nonzero.
    allowed: Tensor | None = None
    #: It starts from no other problem's solution, so that its last digits do not depend on them.
    alone: bool = False
    #: Its path ends where a solution has more features than this. The problems from there on get the last
    #: solution within the cap or, if the path `overshoots`, the first that reaches it.
    most: int | None = None
    overshoots: bool = False

    @property
    def strength(self) -> float:
        """That of the penalty which selects."""
        return self.strengths.l1 + self.strengths.group


@dataclass(frozen=True, eq=False)
class Optimum:
    """A linear model in its design's units."""

    columns: Tensor
    weights: Tensor  # [columns, outputs]
    intercept: Tensor  # [outputs]
    stop: Stop
    history: History

    @classmethod
    def without_features(cls, design: Design) -> "Optimum":
        """The model that has only an intercept."""
        weights, history = design.y.new_zeros(0, design.outputs), (HistoryPoint(0, design.null_loss, 0),)
        return cls(design.rows[:0], weights, design.intercept, Stop.CONVERGED, history)
