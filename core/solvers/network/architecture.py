"""What the trainer asks of a network.

Every tensor is a matrix [inputs, outputs] behind a leading axis of models; a bias has one row. The
gradient of such a matrix for sample i is aᵢδᵢᵀ, so a backward pass hands the two factors to a gradient
rule and never forms a sample's gradient itself.

A feature or a hidden unit is dead when all its weights are zero, and live otherwise. Dead ones are taken out
of the matrices during training, which is what makes a sparse network cheap.
"""

from abc import ABC, abstractmethod
from typing import ClassVar

import torch
from torch import Tensor

Params = dict[str, Tensor]

INTERCEPT = "intercept"  # never penalised or masked


def product(a: Tensor, b: Tensor) -> Tensor:
    """a @ b for each model. BLAS is several times faster with the short side of a thin result first."""
    return torch.bmm(b.mT.contiguous(), a.mT).mT.contiguous() if b.shape[-1] < 16 else torch.bmm(a, b)


class MeanGradient:
    """The plain gradient rule: inputsᵀ·δ, where δ already holds each row's weight in the mean."""

    masks = False

    def __call__(self, name: str, inputs: Tensor, delta: Tensor) -> Tensor:
        return product(inputs.mT, delta)


class Network(ABC):
    """An architecture: the shapes of its tensors, and its forward and backward passes. It holds no
    weights."""

    outputs: int
    #: The tensors with one row for each feature.
    input_tensors: ClassVar[tuple[str, ...]]
    #: Whether a dead feature still has a gradient, which `entry_delta` then gives.
    revives: ClassVar[bool] = False

    @property
    @abstractmethod
    def output_tensors(self) -> tuple[str, ...]:
        """The names of the tensors that scale with the outcome's unit."""

    @abstractmethod
    def shapes(self, features: int) -> dict[str, tuple[int, int]]:
        """Each tensor's shape when every feature and unit is live."""

    def size(self, features: int) -> int:
        """The number of weights when every feature and unit is live."""
        return sum(rows * columns for rows, columns in self.shapes(features).values())

    @abstractmethod
    def initial(self, features: int, generator: torch.Generator) -> Params:
        """One model's starting weights, without the leading axis."""

    @abstractmethod
    def forward(self, params: Params, x: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The outputs [models, rows, outputs], and the activations that `backward` needs."""

    @abstractmethod
    def backward(self, params: Params, saved: list[Tensor], delta: Tensor, rule: MeanGradient) -> Params:
        """Each tensor's gradient under `rule`, given δ = ∂L/∂outputs."""

    @abstractmethod
    def reaches_output(self, params: Params) -> Tensor:
        """For one model, whether each feature has a path of nonzero weights to the output."""

    def live(self, params: Params) -> Tensor:
        """For a batch of models, whether each feature has a nonzero weight in the first input tensor."""
        return (params[self.input_tensors[0]] != 0).any(-1)

    def wired_units(self, params: Params) -> list[Tensor]:
        """For a batch of models, whether each unit of each hidden layer has a nonzero weight.

        The list is empty for an architecture whose dead units can come back, and so must not be removed.
        """
        return []

    def narrowed(self, tensors: Params, units: list[Tensor]) -> Params:
        """One model's weights, or their moments, with only the units that `units` lists for each layer."""
        raise NotImplementedError

    def merged(self, params: Params, places: Tensor, count: int) -> Params:
        """One model as the same function of `count` features, where input i is a copy of feature
        `places[i]`."""
        return params | {
            name: params[name].new_zeros(count, params[name].shape[1]).index_add_(0, places, params[name])
            for name in self.input_tensors
        }

    def entry_delta(self, params: Params, saved: list[Tensor], delta: Tensor) -> Tensor:
        """δ such that xᵀδ is the gradient of the first input tensor."""
        raise NotImplementedError


def uniform(rows: int, columns: int, fan_in: int, generator: torch.Generator) -> Tensor:
    """A random matrix, uniform within ±1/√fan_in, which is PyTorch's default for a linear layer."""
    bound = max(fan_in, 1) ** -0.5
    return torch.empty(rows, columns).uniform_(-bound, bound, generator=generator)


def feeds(weights: Tensor, live: Tensor) -> Tensor:
    """Which inputs of a layer have a nonzero weight to one of its live units."""
    return ((weights != 0) & live).any(-1)


def alone(params: Params) -> Params:
    """One model's tensors as a batch of one."""
    return {name: tensor[None] for name, tensor in params.items()}
