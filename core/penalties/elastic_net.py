"""The elastic net: l1·‖W‖₁ + (l2/2)·‖W‖²."""

from dataclasses import dataclass

from torch import Tensor

from .penalty import Penalty


@dataclass(kw_only=True)
class ElasticNetPenalty(Penalty):
    """The ℓ₁ and ℓ₂ penalties. Both broadcast against the weights, so each weight may have its own."""

    l1: Tensor
    l2: Tensor
    #: False spares the passes over the weights for an `l1` that is all zero.
    has_l1: bool = True

    def value(self, weights: Tensor) -> Tensor:
        sizes = weights.abs()
        return (sizes * self.l1.addcmul(sizes, self.l2, value=0.5)).sum((-2, -1))

    def gradient(self, weights: Tensor) -> Tensor:
        return (self.l1 * weights.sign()).addcmul_(self.l2, weights)

    def prox_(self, weights: Tensor, step: Tensor) -> Tensor:
        return soft_threshold_(weights, step * self.l1) if self.has_l1 else weights

    def excess(self, gradient: Tensor) -> Tensor:
        return gradient.abs() - self.l1

    def violation(self, weights: Tensor, gradient: Tensor) -> Tensor:
        # At a zero weight, the ℓ₁ term's subgradient can cancel any gradient up to l1.
        return self.gradient(weights).add_(gradient).abs_().sub_(self.l1 * (weights == 0))


def soft_threshold_(weights: Tensor, amount: Tensor) -> Tensor:
    """Move each weight towards zero by `amount`, in place, and stop at exactly zero."""
    return weights.sub_(weights.clamp(-amount, amount))
