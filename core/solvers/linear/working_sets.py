"""A path whose solver is given a few problems at a time, on a working set of inputs.

The optimality conditions of all the other inputs say which to add. Without groups, each column is a group of
its own.
"""

from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...arrays import Floats, Rows
from ...constants import TRIAL_TOLERANCE
from ...device import bucket
from ..results import History, HistoryPoint
from .optima import Point
from .path import Path, Walk, Waypoint
from .problem import Problem
from .subproblem import L1, TOLERANCE
from .training_set import TrainingSet

AT_ONCE = 6  # problems of a path that share a working set
#: The inputs that may join a working set at once are as many as have this many cells, within these bounds. A
#: large set may double.
ROOM_CELLS, LEAST_ROOM, MOST_ROOM = 2**17, 64, 512
NEAR = 0.6  # of the penalty: the entry strength from which a group joins a working set that has room
ROUNDS = 30  # working sets tried for one problem
SETBACKS = 5  # of those, how many may end with the solver out of steps


class WorkingSets(Path):
    """It serves any solver, and needs no copy of the columns outside its working set."""

    def __init__(self, training: TrainingSet, waypoints: dict[Hashable, Waypoint]) -> None:
        super().__init__(training, waypoints)
        self.sizes = np.bincount(training.places)
        self.room = min(max(ROOM_CELLS // training.rows, LEAST_ROOM), MOST_ROOM)
        self.firsts = self.sizes.cumsum() - self.sizes
        self.kept = training.places[training.penalised[training.columns] == 0]

    def stretch(self, strengths: Floats, first: Problem, reached: Waypoint) -> Walk[Waypoint]:
        """The working set grows until it lacks nothing."""
        training = self.training
        # With few inputs the working set holds them all, and serves the whole path.
        if len(training.places) > 2 * self.room or first.most is not None:
            strengths = strengths[:AT_ONCE]
        bars = (strengths[:, L1] * (1 + strengths[:, TOLERANCE])).astype(np.float32)[:, None]
        entry = (
            training.entry_strengths(None, first.allowed) if reached.entry is None else reached.entry[None]
        )
        point = reached.extrapolated(strengths[:, L1])
        urgency = entry[0] / bars[-1] if bars[-1] else np.full_like(entry[0], np.inf)
        histories: list[History] = [() for _ in strengths]
        steps = setbacks = 0
        for attempt in range(ROUNDS):
            chosen, point = self._working_set(point, urgency)
            # There is no point in polishing a working set that is known to lack features.
            rough = 0 < attempt < ROUNDS // 3 and np.count_nonzero(urgency > 1) > len(chosen)
            needed = np.maximum(strengths, [0, 0, 5 * TRIAL_TOLERANCE]) if rough else strengths
            solution = yield training.subproblem(needed, first.allowed, point, fresh=attempt == 0)
            point, steps = Point(point.inputs, solution.weights, solution.intercept), steps + solution.steps
            for at, size in enumerate(point.weights.any(1).sum(1).tolist()):
                histories[at] += (HistoryPoint(steps, solution.objectives[at] + training.unexplained, size),)
            complete = [True] * len(strengths)
            if len(chosen) < len(self.sizes):
                entry = training.entry_strengths(solution.output_gradient, first.allowed)
                ratios = entry / bars
                urgency, ratios[:, chosen] = ratios.max(0), 0
                complete = (ratios.max(1) <= 1).tolist()
            solved = [a and b and not rough for a, b in zip(solution.solved, complete, strict=True)]
            setbacks += not all(solution.solved)
            if all(solved) or setbacks == SETBACKS or not np.isfinite(point.intercept).all():
                break
        return Waypoint(strengths[:, L1].tolist(), point, solved, histories, entry[-1].copy())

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
