"""The linear problems of one training set, as a path from the sparsest down.

They are solved a few at a time, each few starting at the solution before, and on a working set of inputs. The
optimality conditions of all the others say which to add. Without groups, each column is a group of its own.
"""

import math
from collections.abc import Generator, Hashable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ...constants import TRIAL_TOLERANCE
from ...device import bucket
from ...grouping import grouped
from ..results import History, HistoryPoint
from .problem import Optimum, Problem
from .subproblem import Solution, Subproblem
from .training_set import TrainingSet

AT_ONCE = 4  # problems of a path that share a working set
ROOM = 256  # inputs that may join a working set at once; a large one may double
NEAR = 0.8  # of the penalty: the entry strength from which a group joins a working set that has room
ROUNDS = 30  # working sets tried for one problem
SETBACKS = 5  # of those, how many may end with the solver out of steps
STRIDE = 0.5  # of the penalty, from one problem to the next where features outnumber rows
CAP_STRIDE = 0.9  # the same on the way to a cap, whose last solution within it must be found


@dataclass(frozen=True)
class Waypoint:
    """How far a path has come: its last few solutions, from which it can go on."""

    strengths: list[float]
    inputs: Tensor
    weights: Tensor  # [solutions, outputs, inputs]
    intercept: Tensor  # [solutions, outputs]
    entry: Tensor  # the groups' entry strengths at the last solution


class Path:
    """It walks the paths of one training set, and leaves the end of each among the `waypoints`."""

    def __init__(self, training: TrainingSet, waypoints: dict[Hashable, Waypoint]) -> None:
        self.training, self.waypoints = training, waypoints
        self.design, self.groups = training.design, training.groups
        self.input_count = len(training.inverse_scale)
        self.kept = self.design.kept
        if self.groups is not None:
            self.kept = self.groups.places[self.design.penalised[self.groups.columns] == 0]

    def walk(
        self, problems: list[Problem], optima: dict[Problem, Optimum]
    ) -> Generator[Subproblem, Solution, None]:
        """Ask for subproblems to be solved until each of these problems is in `optima`."""

        def path_of(problem: Problem) -> Hashable:
            l2_ratio = f"{problem.l2 / problem.l1:.3g}" if problem.l1 else None
            return problem if problem.alone else (l2_ratio, problem.allowed)

        for key, path in grouped(problems, path_of).items():
            path.sort(key=lambda each: (each.l1, each.l2), reverse=True)
            found = yield from self._follow(path, key)
            optima |= {problem: found[problem] for problem in path}

    def _start(self, first: Problem, key: Hashable) -> Waypoint:
        """Where the path ended the last time, if that is on its way. Otherwise the model without features."""
        earlier = self.waypoints.get(key)
        if earlier is not None and first.most is None and earlier.strengths[-1] >= first.l1:
            return earlier
        training = self.training
        (entry,) = training.entry_strengths(training.null_gradient, first.allowed)
        weights = training.y.new_zeros(1, self.design.outputs, 0)
        return Waypoint(
            [float(entry.max())], self.design.rows[:0], weights, self.design.intercept[None], entry
        )

    def _follow(
        self, path: list[Problem], key: Hashable
    ) -> Generator[Subproblem, Solution, dict[Problem, Optimum]]:
        """Solve problems that differ only in how strong their penalty is, from the strongest."""
        first, found = path[0], dict[Problem, Optimum]()
        point = self._start(first, key)
        if first.most is not None and not first.overshoots:
            path = _bridged(path, point.strengths[-1] / CAP_STRIDE, CAP_STRIDE)
        elif len(self.design) < len(self.design.sd):
            path = _bridged(path, point.strengths[-1], STRIDE)
        for start in range(0, len(path), AT_ONCE):
            point = yield from self._stretch(path[start : start + AT_ONCE], point, found)
            if self._ends(path, found):
                break
        if not first.alone and first.allowed is None:
            self.waypoints[key] = point
        return found

    def _stretch(
        self, problems: list[Problem], point: Waypoint, found: dict[Problem, Optimum]
    ) -> Generator[Subproblem, Solution, Waypoint]:
        """Solve a few problems on one working set, which grows until it lacks nothing."""
        training, allowed = self.training, problems[0].allowed
        strengths, tolerance = training.y.new_tensor([(each.l1, each.tolerance) for each in problems]).T
        bar = (strengths * (1 + tolerance))[:, None]
        inputs, entry = point.inputs, point.entry[None]
        weights = _extrapolated(point.weights, point.strengths[-2:], strengths)
        intercept, urgency = point.intercept[-1:].expand(len(problems), -1), point.entry / bar[-1]
        histories: list[History] = [() for _ in problems]
        steps = setbacks = 0
        for attempt in range(ROUNDS):
            chosen, inputs, weights, lacking = self._working_set(inputs, weights, urgency, not problems[0].l1)
            # There is no point in polishing a working set that is known to lack features.
            rough = lacking and 0 < attempt < ROUNDS // 3
            needed = tolerance.clamp_min(5 * TRIAL_TOLERANCE) if rough else tolerance
            solution = yield training.subproblem(problems, needed, inputs, (weights, intercept), attempt == 0)
            weights, intercept, steps = solution.weights, solution.intercept, steps + solution.steps
            for at, size in enumerate(weights.any(1).sum(1).tolist()):
                histories[at] += (HistoryPoint(steps, solution.objectives[at] + training.unexplained, size),)
            entry = training.entry_strengths(solution.output_gradient, allowed)
            ratios = (entry / bar).nan_to_num_(0)
            urgency = ratios.amax(0)
            complete = (ratios.index_fill_(1, chosen, 0).amax(1) <= 1).tolist()
            solved = [a and b and not rough for a, b in zip(solution.solved, complete, strict=True)]
            setbacks += not all(solution.solved)
            if all(solved) or setbacks == SETBACKS:
                break
        found |= zip(problems, training.optima(inputs, (weights, intercept), solved, histories), strict=True)
        return Waypoint([each.l1 for each in problems], inputs, weights, intercept, entry[-1].clone())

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

    def _working_set(
        self, old: Tensor, weights: Tensor, urgency: Tensor, everything: bool
    ) -> tuple[Tensor, Tensor, Tensor, bool]:
        """The groups in use and the most urgent others, their inputs and weights, and whether a violator was
        left out. A group's `urgency` is its entry strength as a multiple of the penalty."""
        groups, used = self.groups, weights.flatten(0, 1).any(0).nonzero()[:, 0]
        old = old[used]
        urgency.index_fill_(
            0, torch.cat([old if groups is None else groups.places[old], self.kept]), torch.inf
        )
        room = len(self.kept) + len(old) + max(ROOM, len(old))
        count = min(bucket(min(int((urgency > NEAR).sum()), room), 32), len(urgency))
        if everything or room >= self.input_count:
            chosen = torch.arange(len(urgency), device=old.device)
        elif groups is None:
            chosen = urgency.topk(count, sorted=False).indices.sort().values
        else:
            values, ranked = urgency.topk(count)
            sizes = groups.sizes[ranked]
            chosen = ranked[(sizes.cumsum(0) - sizes < room) | values.isinf()].sort().values
        inputs = chosen if groups is None else groups.inputs_of(chosen)
        moved = weights.new_zeros(*weights.shape[:2], len(inputs))
        moved.index_copy_(2, torch.searchsorted(inputs, old), weights[..., used])
        return chosen, inputs, moved, int((urgency > 1).sum()) > len(chosen)


def _extrapolated(weights: Tensor, before: list[float], strengths: Tensor) -> Tensor:
    """A start for each strength: on along the line through the last two solutions, in log strength, up to
    zero."""
    last = weights[-1:]
    if len(before) < 2 or not before[0] > before[1] > 0:
        return last.expand(len(strengths), -1, -1)
    reach = ((before[1] / strengths).log() / math.log(before[0] / before[1])).clamp_(0, AT_ONCE)
    ahead = last + reach[:, None, None] * (last - weights[-2:-1])
    return ahead * (ahead * last > 0)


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
