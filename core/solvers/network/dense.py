"""The fully connected network. Without hidden layers it is a linear model."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar

import torch
from torch import Tensor
from torch.nn.functional import leaky_relu_

from .architecture import INTERCEPT, MeanGradient, Network, Params, feeds, product, uniform

LEAK = 0.01

# Each activation in place, and its backward step from (δ, the activation's result).
ACTIVATIONS: dict[str, tuple[Callable[[Tensor], Tensor], Callable[[Tensor, Tensor], Tensor]]] = {
    "tanh": (torch.tanh_, torch.ops.aten.tanh_backward),
    "sigmoid": (torch.sigmoid_, torch.ops.aten.sigmoid_backward),
    "relu": (torch.relu_, lambda delta, result: torch.ops.aten.threshold_backward(delta, result, 0)),
    "leaky_relu": (
        lambda value: leaky_relu_(value, LEAK),
        lambda delta, result: torch.ops.aten.leaky_relu_backward(delta, result, LEAK, True),
    ),
}


@dataclass
class Dense(Network):
    """A fully connected network, with `hidden` units in its hidden layers and a linear output layer."""

    outputs: int
    hidden: tuple[int, ...] = ()
    activation: str = "tanh"

    input_tensors: ClassVar[tuple[str, ...]] = ("weight0",)
    revives: ClassVar[bool] = True

    @property
    def output_tensors(self) -> tuple[str, ...]:
        return (f"weight{len(self.hidden)}",)

    def shapes(self, features: int) -> dict[str, tuple[int, int]]:
        shapes: dict[str, tuple[int, int]] = {}
        for layer, (fan_in, units) in enumerate(pairwise((features, *self.hidden, self.outputs))):
            shapes[f"weight{layer}"] = (fan_in, units)
            shapes[self._bias(layer)] = (1, units)
        return shapes

    @property
    def layers(self) -> range:
        """The numbers of the weight matrices, from the input's to the output's."""
        return range(len(self.hidden) + 1)

    def _bias(self, layer: int) -> str:
        return INTERCEPT if layer == len(self.hidden) else f"bias{layer}"

    def initial(self, features: int, generator: torch.Generator) -> Params:
        shapes, params = self.shapes(features), {}
        for layer in self.layers:
            fan_in, units = shapes[f"weight{layer}"]
            params[f"weight{layer}"] = uniform(fan_in, units, fan_in, generator)
            params[self._bias(layer)] = uniform(1, units, fan_in, generator)
            if "relu" in self.activation:
                # Were the weights to decay beside a fixed bias, the unit would stay on one side of its kink.
                params[self._bias(layer)].zero_()
        if not self.hidden:
            params["weight0"].zero_()  # no symmetry to break
        return params

    def forward(self, params: Params, x: Tensor) -> tuple[Tensor, list[Tensor]]:
        saved = []
        for layer in self.layers:
            saved.append(ACTIVATIONS[self.activation][0](x) if layer else x)
            x = product(saved[-1], params[f"weight{layer}"]).add_(params[self._bias(layer)])
        return x, saved

    def _deltas(self, params: Params, saved: list[Tensor], delta: Tensor) -> Iterator[tuple[int, Tensor]]:
        for layer in reversed(self.layers):
            yield layer, delta
            if layer:
                above = product(delta, params[f"weight{layer}"].mT)
                delta = ACTIVATIONS[self.activation][1](above, saved[layer])

    def backward(self, params: Params, saved: list[Tensor], delta: Tensor, rule: MeanGradient) -> Params:
        ones = torch.ones_like(delta[..., :1])
        gradients = {}
        for layer, layer_delta in self._deltas(params, saved, delta):
            for name, inputs in ((f"weight{layer}", saved[layer]), (self._bias(layer), ones)):
                gradients[name] = rule(name, inputs, layer_delta)
        return gradients

    def entry_delta(self, params: Params, saved: list[Tensor], delta: Tensor) -> Tensor:
        return dict(self._deltas(params, saved, delta))[0]

    def reaches_output(self, params: Params) -> Tensor:
        live = torch.ones_like(params[INTERCEPT][0], dtype=torch.bool)
        for layer in reversed(self.layers):
            live = feeds(params[f"weight{layer}"], live)
        return live
