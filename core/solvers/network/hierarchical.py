"""SIER-net's network: a gate on each input, and a skip connection from each layer to the output.

x̃ = β ⊙ x;  h₀ = W₀x̃ + b₀;  hₗ = Wₗ·ReLU(hₗ₋₁) + bₗ;  ξ₀ = V₀x̃;  ξₗ = Vₗhₗ;  f = c + Σₗ (|αₗ|/Σ|α|)·ξₗ

β is `gate`, W `weight`, V `head` and α `mix`. One intercept c stands for the heads' own, since only
their weighted sum reaches f.
"""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor
from torch.linalg import vecdot

from ...penalties.penalty import TINY
from .architecture import INTERCEPT, MeanGradient, Network, Params, alone, feeds, product, uniform
from .dense import ACTIVATIONS

_, relu_backward = ACTIVATIONS["relu"]


@dataclass(frozen=True)
class Structure:
    """The layers and units that one fitted network still uses. Entry 0 of `shares` is the input's own skip
    connection."""

    shares: list[float]  # Var(the layer's weighted ξ)/Var(f)
    live_units: list[int]  # of h₀, h₁, …

    @property
    def depth(self) -> int:
        """The deepest layer that adds variance to the output. It is 0 for a linear model."""
        return max((layer for layer, share in enumerate(self.shares) if share > 0), default=0)


@dataclass
class Hierarchical(Network):
    """A gated network with `layers` ReLU layers of `width` units, each with a skip connection to the
    output."""

    outputs: int
    layers: int
    width: int

    input_tensors: ClassVar[tuple[str, ...]] = ("gate", "weight0", "head0")

    @property
    def output_tensors(self) -> tuple[str, ...]:
        return tuple(f"head{layer}" for layer in range(self.layers + 1))

    def shapes(self, features: int) -> dict[str, tuple[int, int]]:
        shapes = {"gate": (features, 1), "mix": (self.layers + 1, 1), INTERCEPT: (1, self.outputs)}
        for layer in range(self.layers + 1):
            fan_in = self.width if layer else features
            shapes[f"weight{layer}"], shapes[f"bias{layer}"] = (fan_in, self.width), (1, self.width)
            shapes[f"head{layer}"] = (fan_in, self.outputs)
        return shapes

    def initial(self, features: int, generator: torch.Generator) -> Params:
        shapes, constants = self.shapes(features), {"gate": 0.5, "mix": 1.0, INTERCEPT: 0.0}
        params = {name: torch.full(shapes[name], value) for name, value in constants.items()}
        for layer in range(self.layers + 1):
            fan_in, _ = shapes[f"weight{layer}"]
            for name in (f"weight{layer}", f"bias{layer}", f"head{layer}"):
                params[name] = uniform(*shapes[name], fan_in, generator)
        return params

    def forward(self, params: Params, x: Tensor) -> tuple[Tensor, list[Tensor]]:
        # `saved` is x, every ξ, then each layer's input and its h in turn.
        inputs = x * params["gate"].mT
        activations, heads = [], []
        for layer in range(self.layers + 1):
            hidden = product(inputs, params[f"weight{layer}"]).add_(params[f"bias{layer}"])
            heads.append(product(hidden if layer else inputs, params[f"head{layer}"]))
            activations += [inputs, hidden]
            if layer < self.layers:
                inputs = hidden.relu()
        xi = torch.stack(heads, 1)
        out = (xi * _mixture(params)[..., None]).sum(1) + params[INTERCEPT]
        return out, [x, xi, *activations]

    def backward(self, params: Params, saved: list[Tensor], delta: Tensor, rule: MeanGradient) -> Params:
        x, xi = saved[:2]
        inputs, hidden = saved[2::2], saved[3::2]
        ones = torch.ones_like(delta[..., :1])
        mixture = _mixture(params)
        head_deltas = (delta[:, None] * mixture[..., None]).unbind(1)

        # ∂f/∂αₗ = sign(αₗ)·(ξₗ − Σ mixture·ξ)/Σ|α|
        by_mix = (xi * delta[:, None]).sum(-1)
        by_mix = by_mix - (by_mix * mixture).sum(1, keepdim=True)
        by_mix *= params["mix"].sign() / params["mix"].abs().sum(1, keepdim=True).clamp_min(TINY)
        gradients = {INTERCEPT: rule(INTERCEPT, ones, delta), "mix": rule("mix", by_mix.mT, ones)}

        def through(name: str, layer_inputs: Tensor, layer_delta: Tensor) -> None:
            gradients[name] = rule(name, layer_inputs, layer_delta)

        below = torch.zeros_like(hidden[-1])  # ∂L/∂h, one layer at a time
        for layer in range(self.layers, 0, -1):
            below.baddbmm_(head_deltas[layer], params[f"head{layer}"].mT)
            through(f"head{layer}", hidden[layer], head_deltas[layer])
            through(f"weight{layer}", inputs[layer], below)
            through(f"bias{layer}", ones, below)
            below = relu_backward(product(below, params[f"weight{layer}"].mT), inputs[layer])
        through("bias0", ones, below)

        entries = {"weight0": below, "head0": head_deltas[0]}
        if rule.masks:
            for name, entry in entries.items():
                through(name, inputs[0], entry)
            at_gate = product(below, params["weight0"].mT).baddbmm_(head_deltas[0], params["head0"].mT)
            through("gate", at_gate.mul_(x), ones)
            return gradients
        # Without a vote no sample's own ∂L/∂β is needed, and G = xᵀδ serves twice, which saves a third
        # of the widest products: ∂L/∂W = β ⊙ G and ∂L/∂βⱼ = Wⱼ·Gⱼ.
        gradients["gate"] = torch.zeros_like(params["gate"])
        for name, entry in entries.items():
            through(name, x, entry)
            gradients["gate"] += vecdot(gradients[name], params[name])[..., None]
            gradients[name] *= params["gate"]
        return gradients

    def wired_units(self, params: Params) -> list[Tensor]:
        # If a unit's incoming and outgoing weights are all zero, so are their gradients: it cannot come back.
        wired = []
        for layer in range(self.layers + 1):
            size = params[f"weight{layer}"].abs().sum(1)
            if layer:
                size += params[f"head{layer}"].abs().sum(2)
            if layer < self.layers:
                size += params[f"weight{layer + 1}"].abs().sum(2)
            wired.append(size > 0)
        return wired

    def narrowed(self, tensors: Params, units: list[Tensor]) -> Params:
        result = dict(tensors)
        for layer, chosen in enumerate(units):
            for name in (f"weight{layer + 1}", f"head{layer}"):
                if name in result and name != "head0":  # the rows of head0 are features
                    result[name] = result[name].index_select(0, chosen)
            for name in (f"weight{layer}", f"bias{layer}"):
                # A second moment that a whole row shares has no axis of units.
                if name in result and result[name].shape[1] > 1:
                    result[name] = result[name].index_select(1, chosen)
        return result

    def merged(self, params: Params, places: Tensor, count: int) -> Params:
        # Each copy has its own gate, so the gates go into the weights.
        gated = params | {name: params[name] * params["gate"] for name in ("weight0", "head0")}
        return super().merged(gated, places, count) | {"gate": params["gate"].new_ones(count, 1)}

    def _live_units(self, params: Params) -> list[Tensor]:
        """For x̃, h₀, h₁, …: which entries have a path to the output."""
        mixed = params["mix"][:, 0] != 0
        live = [feeds(params[f"head{self.layers}"], mixed[self.layers])]
        for layer in range(self.layers - 1, -1, -1):
            onward = feeds(params[f"weight{layer + 1}"], live[0])
            if layer:
                onward |= feeds(params[f"head{layer}"], mixed[layer])
            live.insert(0, onward)
        return [feeds(params["weight0"], live[0]) | feeds(params["head0"], mixed[0]), *live]

    def reaches_output(self, params: Params) -> Tensor:
        return self._live_units(params)[0] & (params["gate"][:, 0] != 0)

    def structure(self, params: Params, x: Tensor) -> Structure:
        """Measure which layers and units one model uses on the rows `x`.

        A unit counts if its value varies over these rows and it has a path to the output.
        """
        out, saved = self.forward(alone(params), x[None])
        parts = saved[1][0] * _mixture(alone(params))[0, ..., None]
        shares = _variance(parts) / _variance(out).clamp_min(TINY)
        moved = [(hidden[0] != hidden[0, 0]).any(0) for hidden in saved[3::2]]
        units = [int((a & b).sum()) for a, b in zip(moved, self._live_units(params)[1:], strict=True)]
        # Rounding can leave a layer without live units a trace of variance.
        cleaned = [
            share if layer == 0 or units[layer] else 0.0 for layer, share in enumerate(shares.tolist())
        ]
        return Structure(cleaned, units)


def _mixture(params: Params) -> Tensor:
    """Each skip connection's weight in the output, |αₗ|/Σ|α|."""
    size = params["mix"].abs()
    return size / size.sum(1, keepdim=True).clamp_min(TINY)


def _variance(outputs: Tensor) -> Tensor:
    """The variance over the rows, summed over the outputs. It is exactly zero for a constant."""
    return (outputs - outputs[:, :1]).var(1, correction=0).sum(-1)
