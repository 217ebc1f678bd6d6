"""What passes between the path of a linear model and the solvers of its working sets."""

from dataclasses import dataclass

from torch import Tensor

from ...families.family import Family
from ...penalties.elastic_net import ElasticNetPenalty
from ...penalties.group import GroupPenalty
from ...penalties.penalty import Penalty

#: The strength of the penalty on a weight that must stay zero.
BARRED = 1e30


@dataclass(frozen=True, eq=False)
class Subproblem:
    """Some problems of a path, from the sparsest down, on one working set of centred features."""

    family: Family
    x: Tensor  # [features, rows]
    y: Tensor  # [columns of the targets, rows]
    row_weights: Tensor  # [rows], summing to 1
    weights: Tensor  # [problems, outputs, features], where to start
    intercept: Tensor  # [problems, outputs]
    #: Whether the start is only a guess from earlier problems, and not an attempt at these.
    fresh: bool
    #: The strength of the penalty that selects: ℓ₁ on each weight or, with `groups`, each group's length.
    strength: Tensor  # [problems, 1 or outputs, features]
    groups: Tensor | None  # [features]
    l2: Tensor  # [problems, 1, features]
    #: Solved when no optimality condition is off by more than this share of the penalty's gradient,
    tolerance: Tensor  # [problems]
    #: or by more than this, below which a gradient is rounding.
    noise: float


@dataclass(frozen=True)
class Solution:
    """Where a solver left each problem of a Subproblem."""

    weights: Tensor
    intercept: Tensor
    output_gradient: Tensor  # ∂L/∂outputs, [problems, outputs, rows]
    objectives: list[float]
    steps: int
    solved: list[bool]


def linear_penalty(strength: Tensor, l2: Tensor, groups: Tensor | None) -> Penalty:
    """The elastic net, or with `groups` the group penalty, on weights of shape [..., outputs, features]."""
    if groups is None:
        return ElasticNetPenalty(l1=strength, l2=l2)
    return GroupPenalty(l1=strength.new_zeros(()), has_l1=False, l2=l2, group=strength, groups=groups)
