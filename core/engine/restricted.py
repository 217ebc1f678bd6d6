"""What passes between the path of a linear model and the solvers of its working sets."""

from dataclasses import dataclass

from torch import Tensor

from .losses import Loss


@dataclass(frozen=True, eq=False)
class Restricted:
    """Some problems, from the sparsest down, on the same rows and the same centred features."""

    loss: Loss
    x: Tensor  # [block × features, rows]
    y: Tensor  # [outputs, rows]
    row_weights: Tensor  # [rows], summing to 1
    weights: Tensor  # [problems, outputs × block, features], where to start
    intercept: Tensor  # [problems, outputs]
    #: Whether the start is no more than the solution of an earlier problem.
    fresh: bool
    #: The penalty that selects: ℓ₁ on each weight or, if `grouped`, the length of each feature's weights.
    level: Tensor  # [problems, 1 or outputs, features]
    grouped: bool
    l2: Tensor  # [problems, 1, features]
    #: Solved when no optimality condition is off by more than this share of the penalty's slope,
    tolerance: Tensor  # [problems]
    #: or by more than this, below which a gradient is rounding.
    noise: float


@dataclass(frozen=True)
class Solution:
    weights: Tensor
    intercept: Tensor
    slope: Tensor  # ∂L/∂outputs, [problems, outputs, rows]
    objectives: list[float]
    steps: int
    solved: list[bool]


#: A gradient below this share of the featureless model's slope is float32 rounding.
NOISE = 3e-7
#: The level of a weight that must stay zero.
BARRED = 1e30
