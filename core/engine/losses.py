"""The loss of one row: the squared error (no ½) or the cross-entropy."""

from enum import Enum

import torch
from torch import Tensor
from torch.nn.functional import softplus


class Loss(Enum):
    """Targets have the outputs' shape: a number, a 0/1 flag for two classes, or a one-hot row."""

    SQUARED = "squared"
    LOGISTIC = "logistic"
    SOFTMAX = "softmax"

    @classmethod
    def for_classes(cls, count: int) -> "Loss":
        """No classes means regression."""
        return {0: cls.SQUARED, 2: cls.LOGISTIC}.get(count, cls.SOFTMAX)

    def by_row(self, out: Tensor, y: Tensor, dim: int = -1) -> Tensor:
        """Each row's loss. `dim` is the axis of the outputs, and is summed away."""
        if self is Loss.SQUARED:
            return (out - y).square().sum(dim)
        if self is Loss.LOGISTIC:
            return softplus(out * (1 - 2 * y)).sum(dim)
        return -(out.log_softmax(dim) * y).sum(dim)

    def slope(self, out: Tensor, y: Tensor, dim: int = -1) -> Tensor:
        """The derivative of each row's loss by its outputs."""
        if self is Loss.SQUARED:
            return (out - y).mul_(2)
        return (out.sigmoid() if self is Loss.LOGISTIC else out.softmax(dim)).sub_(y)

    def curvature(self, out: Tensor, dim: int = -1) -> Tensor:
        """The second derivative of each row's loss by each of its outputs."""
        if self is Loss.SQUARED:
            return torch.full_like(out, 2)
        p = out.sigmoid() if self is Loss.LOGISTIC else out.softmax(dim)
        return p.mul_(1 - p)

    def mean(self, out: Tensor) -> Tensor:
        """The predicted number, or a probability for every class."""
        if self is Loss.SQUARED:
            return out
        return torch.cat([-out, out], -1).sigmoid() if self is Loss.LOGISTIC else out.softmax(-1)

    def constant(self, mean: Tensor) -> Tensor:
        """The best output that ignores the features, given the targets' mean."""
        if self is Loss.SQUARED:
            return mean
        # A class without training rows gets a tiny probability, not an infinite logit.
        return torch.logit(mean, eps=1e-6) if self is Loss.LOGISTIC else mean.clamp_min(1e-6).log()
