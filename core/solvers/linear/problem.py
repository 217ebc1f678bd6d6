"""A penalised linear problem, and its optimum."""

from collections.abc import Hashable
from dataclasses import dataclass

from torch import Tensor

from ...penalties.penalty import Strengths
from ...preprocess.design import Design
from ..results import History, HistoryPoint, Stop


@dataclass(frozen=True, eq=False)
class Problem:
    """L + l1·‖W‖₁ + (l2/2)·‖W‖² on one training set.

    If the design has groups, W has a row for each of their inputs, and each output's ‖w‖₁ stands for
    within·‖w‖₁ + (1 − within)·Σ_g √|g|·‖w_g‖₂.
    """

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
    #: It tells apart the paths along which l2 is another multiple of l1.
    l2_ratio: float = 0.0

    @property
    def l1(self) -> float:
        """The strength of the penalty that selects."""
        return self.strengths.l1

    @property
    def l2(self) -> float:
        """The strength of the ridge penalty."""
        return self.strengths.l2

    @property
    def path(self) -> Hashable:
        """What it shares with the problems of its training set that it may start from."""
        return self if self.alone else (self.l2_ratio, id(self.allowed))


@dataclass(frozen=True, eq=False)
class Optimum:
    """A linear model in its design's units."""

    columns: Tensor
    weights: Tensor  # [columns, outputs]
    intercept: Tensor  # [outputs]
    stop: Stop
    history: History
    #: The inputs that are in use, and their weights. Without groups they are the columns and theirs.
    by_input: tuple[Tensor, Tensor] | None = None
    groups: Tensor | None = None  # the labels of the groups that are in use, if the design has groups

    @classmethod
    def without_features(cls, design: Design) -> "Optimum":
        """The model that has only an intercept."""
        weights, history = design.y.new_zeros(0, design.outputs), (HistoryPoint(0, design.null_loss, 0),)
        return cls(design.rows[:0], weights, design.intercept, Stop.CONVERGED, history)
