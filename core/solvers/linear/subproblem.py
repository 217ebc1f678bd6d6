"""What passes between the path of a linear model and the solvers of its working sets.

What has an axis of rows is a tensor on the device. The rest is small, and NumPy handles it several times
faster.
"""

from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from ...arrays import Floats, Rows
from ...families.family import Family

#: The strength of the penalty on a weight that must stay zero.
BARRED = 1e30
ROUNDING = 2e-7  # of a float32
#: A gradient below this share of the featureless model's is float32 rounding.
NOISE = 3e-7
#: The intercept has no penalty to scale its tolerance, so it is checked like a weight whose penalty is this
#: share of the featureless model's gradient. That is a weak penalty: at a share of 1, no feature enters.
INTERCEPT_STRENGTH = 0.02


#: The columns of a path's strengths, which have a row for each problem.
L1, L2, TOLERANCE = range(3)


class Shares(NamedTuple):
    """For each input, what a problem's strengths are multiplied by. The intercept is a last input.

    The penalty is l1 on each weight's size, `length` on each group's length for each output, and l2/2 on each
    weight's square. A problem is solved when no weight violates its optimality condition by more than the
    tolerance times its `reference`, or than the `noise`. For a nonzero weight, that limit grows by the
    tolerance times the ℓ₂ penalty's largest gradient.
    """

    l1: Floats  # [1 or outputs, inputs + 1]. It is `BARRED`, whatever the strength, where a weight must be 0
    length: Floats
    l2: Floats
    reference: Floats  # a multiple of the l1 strength, but for the intercept's
    noise: float
    starts: Rows  # [groups + 2]: each group's first input. The intercept is a last group


@dataclass(frozen=True, eq=False)
class Subproblem:
    """Some problems of a path, from the sparsest down, on one working set of centred inputs."""

    family: Family
    x: Tensor  # [inputs + 1, rows], contiguous. The last is the intercept's, and is all ones
    y: Tensor  # [columns of the targets, rows]
    row_weights: Tensor  # [rows], summing to 1
    strengths: Floats  # [problems, (L1, L2, TOLERANCE)]
    shares: Shares
    is_grouped: bool
    weights: Floats  # [problems, outputs, inputs], where to start
    intercept: Floats  # [problems, outputs]
    #: Whether the start is only a guess from earlier problems, and not an attempt at these.
    fresh: bool


@dataclass(frozen=True)
class Solution:
    """Where a solver left each problem of a Subproblem."""

    weights: Floats
    intercept: Floats
    output_gradient: Tensor  # ∂L/∂outputs, [problems, outputs, rows]
    objectives: list[float]
    steps: int
    solved: list[bool]
