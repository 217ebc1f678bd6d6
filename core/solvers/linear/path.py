"""The linear problems of one training set, as a path from the sparsest down.

They are solved in stretches, each of which starts at the solutions before it.
"""

from abc import ABC, abstractmethod
from collections.abc import Generator, Hashable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from ...arrays import Floats, to_numpy
from ...constants import TRIAL_TOLERANCE
from ..results import History
from .optima import Optima, Point, feature_counts
from .problem import Problem
from .subproblem import Solution, Subproblem
from .training_set import TrainingSet

MOST_REACH = 4  # of the last step along the path: how far a start is extrapolated
STRIDE = 0.5  # of the penalty, at least, from one problem to the next
CAP_STRIDE = 0.9  # the same on the way to a cap, whose last solution within it must be found

Result = TypeVar("Result")
#: Work that asks for subproblems to be solved, so that several training sets' can share a batch.
Walk = Generator[Subproblem, Solution, Result]


@dataclass(frozen=True)
class Waypoint:
    """How far a path has come: its last few solutions, from which it can go on."""

    strengths: list[float]
    point: Point
    solved: list[bool]
    histories: list[History]
    entry: NDArray[Any] | None = None  # the groups' entry strengths at the last solution, if they are known

    def extrapolated(self, strengths: Floats) -> Point:
        """A start for each strength: on along the line through the last two solutions, in log strength, up to
        zero."""
        (inputs, weights, intercept), before = self.point, self.strengths[-2:]
        ahead = weights[-1:].repeat(len(strengths), 0)
        if len(before) == 2 and before[0] > before[1] >= strengths[-1] > 0:
            reach = np.minimum(np.log(before[1] / strengths) / np.log(before[0] / before[1]), MOST_REACH)
            ahead += reach[:, None, None] * (weights[-1] - weights[-2])
            ahead *= ahead * weights[-1] > 0
        return Point(inputs, ahead, intercept[-1:].repeat(len(strengths), 0))


class Path(ABC):
    """It walks the paths of one training set, and leaves the end of each among the `waypoints`."""

    def __init__(self, training: TrainingSet, waypoints: dict[Hashable, Waypoint]) -> None:
        self.training, self.waypoints, self.design = training, waypoints, training.design

    @abstractmethod
    def stretch(self, strengths: Floats, first: Problem, reached: Waypoint) -> Walk[Waypoint]:
        """Solve the next few of the problems with these strengths. They share all else with the `first`."""

    def needs_strides(self) -> bool:
        """Whether its solver gains by coming to a light penalty in steps. Started far from its solution, a
        fit with more features than rows wanders among supports that all fit the rows."""
        return len(self.design) < len(self.design.sd)

    def walk(self, problems: list[Problem]) -> Walk[Optima]:
        """Solve the problems of one path, which are in order from the strongest penalty."""
        first = problems[0]
        reached = self._start(first)
        strengths, asked = self._route(problems, reached.strengths[-1])
        stretches: list[Waypoint] = []
        done = 0
        while done < len(strengths):
            reached = yield from self.stretch(strengths[done:], first, reached)
            stretches.append(reached)
            if (last := self._last_for_cap(first, reached.point)) is not None:
                asked = [min(at, max(done + last, 0)) for at in asked]
                break
            done += len(reached.strengths)
        if not first.alone and first.allowed is None:
            self.waypoints[first.path] = reached
        inputs, weights, intercept = Point.joined([each.point for each in stretches])
        solved = [flag for each in stretches for flag in each.solved]
        histories = [history for each in stretches for history in each.histories]
        point = Point(inputs, weights[asked], intercept[asked])
        return self.training.optima(point, [solved[at] for at in asked], [histories[at] for at in asked])

    def _start(self, first: Problem) -> Waypoint:
        """Where the path ended the last time, if that is on its way. Otherwise the model without features."""
        earlier = self.waypoints.get(first.path)
        if earlier is not None and first.most is None and earlier.strengths[-1] >= first.l1:
            return earlier
        intercept = to_numpy(self.design.intercept)[None].astype(float)
        return Waypoint(
            [self.design.max_l1],
            Point(np.zeros(0, np.int64), np.zeros((*intercept.shape, 0)), intercept),
            [True],
            [()],
        )

    def _route(self, problems: list[Problem], top: float) -> tuple[Floats, list[int]]:
        """The strengths to solve at, and the problems' places among them.

        Others are added wherever the penalty would fall too far at once.
        """
        stride = STRIDE if self.needs_strides() else 0.0
        if problems[0].most is not None and not problems[0].overshoots:
            top, stride = top / CAP_STRIDE, CAP_STRIDE
        route, places, above = [], [], top
        for problem in problems:
            l1, l2 = problem.l1, problem.l2
            between = min(above, top) * stride
            while l1 and between * stride**0.5 > l1 and between > 1e-6 * top:
                route.append((between, l2, TRIAL_TOLERANCE))
                between *= stride
            places.append(len(route))
            route.append((l1, l2, problem.tolerance))
            above = l1
        return np.array(route), places

    def _last_for_cap(self, first: Problem, point: Point) -> int | None:
        """If these models reach the path's cap, the place of the one that ends it. −1 is the one before
        them."""
        if first.most is None:
            return None
        counts = feature_counts(self.training.owners[point.inputs], point.weights.any(1))
        if first.overshoots:
            return next((at for at, count in enumerate(counts) if count >= first.most), None)
        return next((at - 1 for at, count in enumerate(counts) if count > first.most), None)
