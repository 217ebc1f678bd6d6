"""What passes between the path of a linear model and the solvers of its working sets.

What has an axis of rows is a tensor on the device. The rest is small, and NumPy handles it several times
faster.
"""

from dataclasses import dataclass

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


@dataclass(frozen=True, eq=False)
class Subproblem:
    """Some problems of a path, from the sparsest down, on one working set of centred inputs.

    The penalty is l1 on each weight's size, `length` on each group's length for each output, and l2/2 on each
    weight's square. A problem is solved when no weight violates its optimality condition by more than its
    `limit`. For a nonzero weight, that grows by `tolerance` times the ℓ₂ penalty's largest gradient.
    """

    family: Family
    x: Tensor  # [inputs + 1, rows], contiguous. The last is the intercept's, and is all ones
    y: Tensor  # [columns of the targets, rows]
    row_weights: Tensor  # [rows], summing to 1
    weights: Floats  # [problems, outputs, inputs], where to start
    intercept: Floats  # [problems, outputs]
    #: Whether the start is only a guess from earlier problems, and not an attempt at these.
    fresh: bool
    strengths: Floats  # [problems]: how far each is along the path
    l1: Floats  # [problems, 1 or outputs, inputs]
    l2: Floats  # [problems, 1, inputs]
    length: Floats | None  # [problems, 1, inputs], if there are groups
    groups: Rows | None  # [inputs]: the groups' labels, in increasing order
    tolerance: Floats  # [problems]
    limit: Floats  # [problems, 1, inputs]
    intercept_limit: Floats  # [problems]


@dataclass(frozen=True)
class Solution:
    """Where a solver left each problem of a Subproblem."""

    weights: Floats
    intercept: Floats
    output_gradient: Tensor  # ∂L/∂outputs, [problems, outputs, rows]
    objectives: list[float]
    steps: int
    solved: list[bool]
