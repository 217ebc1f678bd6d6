"""Hand problems to the compiled loops, as arrays: a subproblem, or a path on all inputs of a training set."""

from collections.abc import Hashable
from functools import cache

import numpy as np
import torch

from ....arrays import Floats, Rows
from ...loops.losses import KINDS
from ...results import HistoryPoint
from ..optima import Point
from ..path import Path, Walk, Waypoint
from ..problem import Problem
from ..subproblem import L1, Solution, Subproblem
from ..training_set import TrainingSet
from .hessian import KeptHessian
from .newton import Stretch, solve_stretch

MOST_STEPS = 250  # of Newton's method, for one problem
WEIGHTS_AT_ONCE = 2**22  # of all problems of a stretch


def solve_compiled(part: Subproblem) -> Solution:
    """Solve each problem of a subproblem whose family has a compiled loss."""
    start = Point(np.arange(part.weights.shape[2]), part.weights, part.intercept)
    stretch = _stretch(part.strengths, start, len(part.x), part.x.shape[1], part.fresh, len(part.x))
    data = part.x.numpy(), KINDS[type(part.family)], part.y.numpy(), part.row_weights.numpy()
    solve_stretch(stretch, part.shares, KeptHessian.for_inputs(part.family, *part.x.shape), *data)
    return Solution(
        stretch.weights[..., :-1],
        stretch.weights[..., -1],
        torch.from_numpy(stretch.output_gradient),
        stretch.objectives.tolist(),
        int(stretch.steps.sum()),
        stretch.solved.tolist(),
    )


class WholePath(Path):
    """The compiled loops are given every input, and screen them themselves. A stretch is then one call."""

    def __init__(self, training: TrainingSet, waypoints: dict[Hashable, Waypoint]) -> None:
        super().__init__(training, waypoints)
        inputs, family = np.arange(len(training.columns)), self.design.family
        self.x = training.features(inputs).numpy()
        self.data = self.x, KINDS[type(family)], training.y.numpy(), training.row_weights.numpy()
        self.kept = KeptHessian.for_inputs(family, *self.x.shape)
        self.shares = cache(lambda allowed: training.shares(inputs, allowed))

    def needs_strides(self) -> bool:
        return True  # or nearly every input would be a candidate

    def stretch(self, strengths: Floats, first: Problem, reached: Waypoint) -> Walk[Waypoint]:
        yield from ()  # it asks nothing of another solver
        inputs, rows = self.x.shape
        strengths = strengths[: max(2, WEIGHTS_AT_ONCE // (inputs * self.design.outputs))]
        most = inputs
        if first.most is not None:
            most = first.most - 1 if first.overshoots else first.most
        stretch = _stretch(strengths, reached.extrapolated(strengths[:1, L1]), inputs, rows, True, most)
        count = solve_stretch(stretch, self.shares(first.allowed), self.kept, *self.data)
        used: Rows = np.flatnonzero(stretch.used[:-1])
        point = Point(used, stretch.weights[:count].take(used, 2), stretch.weights[:count, :, -1].copy())
        records = (
            stretch.steps.tolist(),
            (stretch.objectives + self.training.unexplained).tolist(),
            stretch.sizes.tolist(),
        )
        histories = [(HistoryPoint(*each),) for each in zip(*records, strict=True)][:count]
        return Waypoint(
            strengths[:count, L1].tolist(), point, stretch.solved[:count].tolist(), list(histories)
        )


def _stretch(strengths: Floats, start: Point, inputs: int, rows: int, fresh: bool, most: int) -> Stretch:
    """The problems on this many inputs, the intercept included. A `fresh` start need only have the first."""
    count, (starts, outputs) = len(strengths), start.intercept.shape
    weights, used = np.zeros((count, outputs, inputs)), np.zeros(inputs, np.bool_)
    weights[:starts, :, start.inputs], weights[:starts, :, -1] = start.weights, start.intercept
    used[start.inputs] = start.weights.any((0, 1))
    return Stretch(
        strengths=strengths,
        fresh=fresh,
        most=most,
        most_steps=MOST_STEPS,
        weights=weights,
        used=used,
        output_gradient=np.empty((count, outputs, rows), np.float32),
        objectives=np.zeros(count),
        solved=np.zeros(count, np.bool_),
        steps=np.zeros(count, np.int64),
        sizes=np.zeros(count, np.int64),
    )
