"""The linear problems of one training set, as a path from the sparsest down.

They are solved a few at a time, each few starting at the solution before, and on a working set of inputs. The
optimality conditions of all the others say which to add. Without groups, each column is a group of its own.
"""

from collections.abc import Generator, Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...arrays import Floats, Rows
from ...constants import TRIAL_TOLERANCE
from ...device import bucket
from ...grouping import grouped
from ..results import History, HistoryPoint
from .problem import Optimum, Problem
from .subproblem import Solution, Subproblem
from .training_set import Point, TrainingSet

AT_ONCE = 6  # problems of a path that share a working set
#: The inputs that may join a working set at once are as many as have this many cells, within these bounds. A
#: large set may double.
ROOM_CELLS, LEAST_ROOM, MOST_ROOM = 2**17, 64, 512
NEAR = 0.6  # of the penalty: the entry strength from which a group joins a working set that has room
MOST_REACH = 4  # of the last step along the path: how far a start is extrapolated
ROUNDS = 30  # working sets tried for one problem
SETBACKS = 5  # of those, how many may end with the solver out of steps
STRIDE = 0.5  # of the penalty, from one problem to the next where features outnumber rows
CAP_STRIDE = 0.9  # the same on the way to a cap, whose last solution within it must be found


@dataclass(frozen=True)
class Waypoint:
    """How far a path has come: its last few solutions, from which it can go on."""

    strengths: list[float]
    point: Point
    entry: NDArray[Any]  # the groups' entry strengths at the last solution


class Path:
    """It walks the paths of one training set, and leaves the end of each among the `waypoints`."""

    def __init__(self, training: TrainingSet, waypoints: dict[Hashable, Waypoint]) -> None:
        self.training, self.waypoints, self.design = training, waypoints, training.design
        self.sizes = np.bincount(training.places)
        self.room = min(max(ROOM_CELLS // training.rows, LEAST_ROOM), MOST_ROOM)
        self.firsts = self.sizes.cumsum() - self.sizes
        self.kept = training.places[training.penalised[training.columns] == 0]

    def walk(
        self, problems: list[Problem], optima: dict[Problem, Optimum]
    ) -> Generator[Subproblem, Solution, None]:
        """Ask for subproblems to be solved until each of these problems is in `optima`."""

        def path_of(problem: Problem) -> Hashable:
            l2_ratio = f"{problem.l2 / problem.l1:.3g}" if problem.l1 else None
            return problem if problem.alone else (l2_ratio, id(problem.allowed))

        for key, path in grouped(problems, path_of).items():
            path.sort(key=lambda each: (each.l1, each.l2), reverse=True)
            found = yield from self._follow(path, key)
            optima |= {problem: found[problem] for problem in path}

    def _start(self, first: Problem, key: Hashable) -> Waypoint:
        """Where the path ended the last time, if that is on its way. Otherwise the model without features."""
        earlier = self.waypoints.get(key)
        if earlier is not None and first.most is None and earlier.strengths[-1] >= first.l1:
            return earlier
        (entry,) = self.training.entry_strengths(None, first.allowed)
        intercept = np.array([self.design.intercept.tolist()])
        return Waypoint(
            [float(entry.max())], Point(self.firsts[:0], np.zeros((*intercept.shape, 0)), intercept), entry
        )

    def _follow(
        self, path: list[Problem], key: Hashable
    ) -> Generator[Subproblem, Solution, dict[Problem, Optimum]]:
        """Solve problems that differ only in how strong their penalty is, from the strongest."""
        first, found = path[0], dict[Problem, Optimum]()
        reached = self._start(first, key)
        if first.most is not None and not first.overshoots:
            path = _bridged(path, reached.strengths[-1] / CAP_STRIDE, CAP_STRIDE)
        elif len(self.design) < len(self.design.sd):
            path = _bridged(path, reached.strengths[-1], STRIDE)
        # With few inputs the working set holds them all, and serves the whole path.
        is_small = len(self.training.places) <= 2 * self.room
        at_once = len(path) if is_small and first.most is None else AT_ONCE
        for start in range(0, len(path), at_once):
            reached = yield from self._stretch(path[start : start + at_once], reached, found)
            if self._ends(path, found):
                break
        if not first.alone and first.allowed is None:
            self.waypoints[key] = reached
        return found

    def _stretch(
        self, problems: list[Problem], reached: Waypoint, found: dict[Problem, Optimum]
    ) -> Generator[Subproblem, Solution, Waypoint]:
        """Solve a few problems on one working set, which grows until it lacks nothing."""
        training, count = self.training, len(problems)
        strengths, tolerance = np.array([(each.l1, each.tolerance) for each in problems]).T.copy()
        bars = (strengths * (1 + tolerance)).astype(np.float32)[:, None]
        point, entry = _extrapolated(reached, strengths), reached.entry[None]
        urgency = reached.entry / bars[-1] if bars[-1] else np.full_like(reached.entry, np.inf)
        histories: list[History] = [() for _ in problems]
        steps = setbacks = 0
        for attempt in range(ROUNDS):
            chosen, point = self._working_set(point, urgency)
            # There is no point in polishing a working set that is known to lack features.
            rough = 0 < attempt < ROUNDS // 3 and np.count_nonzero(urgency > 1) > len(chosen)
            needed = np.maximum(tolerance, 5 * TRIAL_TOLERANCE) if rough else tolerance
            solution = yield training.subproblem(problems, needed, point, fresh=attempt == 0)
            point, steps = Point(point.inputs, solution.weights, solution.intercept), steps + solution.steps
            for at, size in enumerate(point.weights.any(1).sum(1).tolist()):
                histories[at] += (HistoryPoint(steps, solution.objectives[at] + training.unexplained, size),)
            complete = [True] * count
            if len(chosen) < len(self.sizes):
                entry = training.entry_strengths(solution.output_gradient, problems[0].allowed)
                ratios = entry / bars
                urgency, ratios[:, chosen] = ratios.max(0), 0
                complete = (ratios.max(1) <= 1).tolist()
            solved = [a and b and not rough for a, b in zip(solution.solved, complete, strict=True)]
            setbacks += not all(solution.solved)
            if all(solved) or setbacks == SETBACKS or not np.isfinite(point.intercept).all():
                break
        found |= zip(problems, training.optima(point, solved, histories), strict=True)
        return Waypoint(strengths.tolist(), point, entry[-1].copy())

    def _ends(self, path: list[Problem], found: dict[Problem, Optimum]) -> bool:
        """Whether the path has reached its cap. If so, the rest of its problems get their solution."""
        first = path[0]
        if first.most is None:
            return False
        for at in range(max(len(found) - AT_ONCE, 0), len(found)):
            if self.design.feature_count(found[path[at]].columns) >= first.most + (not first.overshoots):
                last = found[path[at if first.overshoots else max(at - 1, 0)]]
                found |= dict.fromkeys(path[at:], last)
                return True
        return False

    def _working_set(self, point: Point, urgency: NDArray[Any]) -> tuple[Rows, Point]:
        """The groups in use and the most urgent others, and the same models on their inputs.

        A group's `urgency` is its entry strength as a multiple of the penalty. It is made infinite for those
        that must be there.
        """
        used, places = np.flatnonzero(point.weights.any((0, 1))), self.training.places
        old = point.inputs[used]
        urgency[places[old]] = urgency[self.kept] = np.inf
        needed = int(self.sizes[np.isinf(urgency)].sum())
        room = needed + max(self.room, needed)
        if room + self.room >= len(places):
            chosen, inputs = np.arange(len(self.sizes)), np.arange(len(places))
        else:
            count = min(bucket(min(int(np.count_nonzero(urgency > NEAR)), room), 32), len(urgency))
            chosen = inputs = np.sort(np.argpartition(urgency, -count)[-count:])
            if len(self.sizes) < len(places):
                ranked = chosen[np.argsort(-urgency[chosen])]
                chosen = np.sort(ranked[self.sizes[ranked].cumsum() - self.sizes[ranked] < room])
                sizes = self.sizes[chosen]
                inputs = np.repeat(self.firsts[chosen] - (sizes.cumsum() - sizes), sizes) + np.arange(
                    sizes.sum()
                )
        weights = np.zeros((*point.weights.shape[:2], len(inputs)))
        weights[..., np.searchsorted(inputs, old)] = point.weights[..., used]
        return chosen, Point(inputs, weights, point.intercept)


def _extrapolated(reached: Waypoint, strengths: Floats) -> Point:
    """A start for each strength: on along the line through the last two solutions, in log strength, up to
    zero."""
    (inputs, weights, intercept), before = reached.point, reached.strengths[-2:]
    reach = np.zeros(len(strengths))
    if len(before) == 2 and before[0] > before[1] >= strengths[-1] > 0:
        reach = (np.log(before[1] / strengths) / np.log(before[0] / before[1])).clip(0, MOST_REACH)
    ahead = weights[-1] + reach[:, None, None] * (weights[-1] - weights[-len(before)])
    return Point(inputs, ahead * (ahead * weights[-1] > 0), intercept[-1:].repeat(len(strengths), 0))


def _bridged(path: list[Problem], top: float, stride: float) -> list[Problem]:
    """With problems added wherever the penalty would fall too far at once. Started far from its
    solution, a fit with more features than rows wanders among supports that all fit the rows."""
    bridged = []
    for above, problem in zip([top, *(each.l1 for each in path)], path, strict=False):
        strength = min(above, top) * stride
        while problem.l1 and strength > max(problem.l1 / stride**0.5, 1e-6 * top):
            factor = strength / problem.l1
            bridged.append(
                replace(problem, strengths=problem.strengths.times(factor, 1), tolerance=TRIAL_TOLERANCE)
            )
            strength *= stride
        bridged.append(problem)
    return bridged
