"""Hand a subproblem to the compiled loops, as arrays."""

from typing import Any

import numpy as np
import torch

from ....arrays import Floats
from ..subproblem import BARRED, ROUNDING, Solution, Subproblem
from ...loops.losses import KINDS
from .newton import Stretch, solve_stretch

#: The largest curvature of a standardised feature, which is the squared error's.
CURVATURE = 2.0


def solve_compiled(part: Subproblem) -> Solution:
    """Solve each problem of a subproblem whose family has a compiled loss."""
    (problems, outputs, inputs), rows = part.weights.shape, part.x.shape[1]

    def with_intercept(values: Floats | None, last: Any = 0.0, count: int = 1) -> Any:
        array = np.zeros((problems, count, inputs + 1))
        array[..., :inputs], array[..., inputs] = 0.0 if values is None else values, last
        return array

    firsts = np.arange(inputs) if part.groups is None else np.flatnonzero(np.diff(part.groups, prepend=-1))
    stretch = Stretch(
        x=part.x.numpy(),
        starts=np.append(firsts, [inputs, inputs + 1]),
        # A loss that only compares rows has no use for an intercept.
        l1=with_intercept(part.l1, BARRED if part.family.relative else 0.0, part.l1.shape[1]),
        length=with_intercept(part.length).reshape(problems, -1),
        l2=with_intercept(part.l2).reshape(problems, -1),
        limit=with_intercept(part.limit, part.intercept_limit[:, None]).reshape(problems, -1),
        strengths=part.strengths,
        tolerance=part.tolerance,
        rounding=ROUNDING * CURVATURE,
        fresh=part.fresh,
        weights=with_intercept(part.weights, part.intercept, outputs),
        output_gradient=np.empty((problems, outputs, rows), np.float32),
        objectives=np.empty(problems),
        solved=np.empty(problems, np.bool_),
    )
    steps = solve_stretch(stretch, KINDS[type(part.family)], part.y.contiguous().numpy(), part.row_weights.numpy())
    return Solution(
        stretch.weights[..., :-1],
        stretch.weights[..., -1],
        torch.from_numpy(stretch.output_gradient),
        stretch.objectives.tolist(),
        steps,
        stretch.solved.tolist(),
    )
