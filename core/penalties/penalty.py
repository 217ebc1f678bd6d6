"""What a solver asks of a penalty."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from torch import Tensor

TINY = 1e-30  # keeps a division by zero finite


@dataclass(frozen=True)
class Strengths:
    """The factors of l1·‖W‖₁ + group·Σⱼ‖Wⱼ‖₂ + (l2/2)·‖W‖², where Wⱼ are the weights of one group."""

    l1: float = 0.0
    group: float = 0.0
    l2: float = 0.0

    def __add__(self, other: "Strengths") -> "Strengths":
        return Strengths(self.l1 + other.l1, self.group + other.group, self.l2 + other.l2)

    def times(self, sparse: float, smooth: float) -> "Strengths":
        """These strengths with `l1` and `group` multiplied by `sparse`, and `l2` by `smooth`."""
        return Strengths(self.l1 * sparse, self.group * sparse, self.l2 * smooth)

    def rescaled(self, unit: float, loss_unit: float) -> "Strengths":
        """The same penalty on W′ = W/unit, for a loss that is divided by `loss_unit`."""
        factor = unit / loss_unit
        return Strengths(self.l1 * factor, self.group * factor, self.l2 * unit * factor)


class Penalty(ABC):
    """A penalty on a batch of weight matrices, which are the last two axes of a tensor."""

    @abstractmethod
    def value(self, weights: Tensor) -> Tensor:
        """The penalty of each matrix."""

    @abstractmethod
    def gradient(self, weights: Tensor) -> Tensor:
        """The penalty's gradient. Where a term has a kink at zero, its subgradient 0 is taken."""

    @abstractmethod
    def prox_(self, weights: Tensor, step: Tensor) -> Tensor:
        """Apply the proximal step of the sparse terms in place. Solvers treat the smooth ℓ₂ term
        themselves."""

    @abstractmethod
    def excess(self, gradient: Tensor) -> Tensor:
        """How far the loss's gradient at zero weights exceeds what the penalty can hold at zero.

        A weight whose excess is at most 0 stays zero.
        """

    @abstractmethod
    def violation(self, weights: Tensor, gradient: Tensor) -> Tensor:
        """The optimality check: how far each weight is from balancing the loss's gradient and the penalty's.

        The weights are optimal if no entry is above 0.
        """


@dataclass(frozen=True)
class Transposed(Penalty):
    """Another penalty, for a solver that holds each matrix the other way round."""

    penalty: Penalty

    def value(self, weights: Tensor) -> Tensor:
        return self.penalty.value(weights.mT)

    def gradient(self, weights: Tensor) -> Tensor:
        return self.penalty.gradient(weights.mT).mT

    def prox_(self, weights: Tensor, step: Tensor) -> Tensor:
        return weights.copy_(self.penalty.prox_(weights.mT.contiguous(), step.mT).mT)

    def excess(self, gradient: Tensor) -> Tensor:
        return self.penalty.excess(gradient.mT.contiguous()).mT

    def violation(self, weights: Tensor, gradient: Tensor) -> Tensor:
        return self.penalty.violation(weights.mT, gradient.mT).mT
