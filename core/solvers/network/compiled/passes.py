"""The forward and backward passes of `dense.py` and `hierarchical.py`. Activations are [units, rows]."""

import math
from typing import Any, NamedTuple

import numpy as np

from ....compiling import subroutine
from ...loops.arithmetic import NOUGHT, ONE, falling_exp
from ..dense import LEAK
from .packed import BIAS, GATE, HEAD, INTERCEPT, MIX, PER_LAYER, WEIGHT, has_skips, layer_count

ACTIVATIONS = ("relu", "leaky_relu", "tanh", "sigmoid")
RELU, LEAKY_RELU, TANH, SIGMOID = range(4)
#: The first layer takes this many inputs at a time, so that their values and gradients stay in the cache.
TILE = 256


class Passes(NamedTuple):
    """What the passes write, for one batch of rows."""

    hidden: list[Any]  # of each layer, before its activation
    activated: list[Any]
    deltas: list[Any]  # ∂L/∂hidden
    heads: Any  # [layers, outputs, rows]: each skip connection's ξ
    mixture: Any  # [layers]
    out: Any  # [outputs, rows]
    tile: Any  # room for `TILE` inputs of each row


@subroutine
def empty_passes(shapes: Any, outputs: int, rows: int) -> Passes:
    """Room for the passes of a model with these shapes."""
    layers = layer_count(shapes)
    rooms = [np.empty((3, shapes[PER_LAYER * at + WEIGHT, 1], rows), np.float32) for at in range(layers)]
    return Passes(
        [room[0] for room in rooms],
        [room[1] for room in rooms],
        [room[2] for room in rooms],
        np.empty((layers, outputs, rows), np.float32),
        np.empty(layers, np.float32),
        np.empty((outputs, rows), np.float32),
        np.empty(rows * TILE, np.float32),
    )


@subroutine
def tile_of(x: Any, rows: Any, start: int, gates: Any, room: Any) -> Any:
    """[rows, inputs]: the next few columns of `x` from `start` on, times their `gates` if there are any."""
    width = min(TILE, x.shape[1] - start)
    tile, own_gates = room[: len(rows) * width].reshape(len(rows), width), gates[start:]
    for i in range(len(rows)):
        row = x[rows[i], start:]
        if len(gates):
            for j in range(width):
                tile[i, j] = row[j] * own_gates[j]
        else:
            for j in range(width):
                tile[i, j] = row[j]
    return tile


@subroutine
def forward(params: list[Any], shapes: Any, activation: int, x: Any, rows: Any, at: Passes) -> None:
    """Write the outputs for these rows of `x`, which has a column for each of the model's inputs."""
    skips, layers, hidden = has_skips(shapes), layer_count(shapes), at.hidden[0]
    _fill(hidden, params[BIAS])
    at.heads[:] = 0
    for start in range(0, x.shape[1], TILE):
        tile = tile_of(x, rows, start, params[GATE].ravel(), at.tile)
        np.dot(params[WEIGHT][start : start + TILE].T, tile.T, at.deltas[0])
        _add(hidden.ravel(), at.deltas[0].ravel())
        if skips:
            add_row_products(params[HEAD][start : start + TILE].T.copy(), tile, at.heads[0])
    for layer in range(1, layers):
        first, inputs, hidden = PER_LAYER * layer, at.activated[layer - 1], at.hidden[layer]
        _activate(activation, at.hidden[layer - 1].ravel(), inputs.ravel())
        np.dot(params[first + WEIGHT].T, inputs, at.deltas[layer])
        _fill(hidden, params[first + BIAS])
        _add(hidden.ravel(), at.deltas[layer].ravel())
        if skips:
            add_combinations(params[first + HEAD].T.copy(), ONE, hidden, at.heads[layer])
    if not skips:
        at.out[:] = 0
        _add(at.out.ravel(), hidden.ravel())
        return
    _fill(at.out, params[INTERCEPT])
    total = mix_total(params[MIX])
    for layer in range(layers):
        at.mixture[layer] = abs(params[MIX][layer, 0]) / total
        for k in range(len(at.out)):
            for i in range(len(rows)):
                at.out[k, i] += at.mixture[layer] * at.heads[layer, k, i]


@subroutine
def mix_total(mix: Any) -> Any:
    """Σ|α|."""
    total = NOUGHT
    for layer in range(len(mix)):
        total += abs(mix[layer, 0])
    return max(total, np.float32(1e-30))


@subroutine
def backward(params: list[Any], shapes: Any, activation: int, delta: Any, at: Passes) -> None:
    """Write each layer's ∂L/∂hidden, given ∂L/∂outputs."""
    skips, last = has_skips(shapes), layer_count(shapes) - 1
    at.deltas[last][:] = 0
    if not skips:
        _add(at.deltas[last].ravel(), delta.ravel())
    for layer in range(last, 0, -1):
        first = PER_LAYER * layer
        if skips:
            add_combinations(params[first + HEAD], at.mixture[layer], delta, at.deltas[layer])
        np.dot(params[first + WEIGHT], at.deltas[layer], at.deltas[layer - 1])
        _times_slope(activation, at.activated[layer - 1].ravel(), at.deltas[layer - 1].ravel())


@subroutine
def add_combinations(factors: Any, scale: Any, vectors: Any, into: Any) -> None:
    """into += scale·factors·vectors. BLAS would spend more on copying so thin a product than on forming
    it."""
    for k in range(len(into)):
        for j in range(len(vectors)):
            factor = scale * factors[k, j]
            if factor != 0:
                for i in range(into.shape[1]):
                    into[k, i] += factor * vectors[j, i]


@subroutine
def add_row_products(first: Any, second: Any, into: Any) -> None:
    """into += first·secondᵀ, where one of them has few rows."""
    for j in range(len(first)):
        for k in range(len(second)):
            total = NOUGHT
            for i in range(first.shape[1]):
                total += first[j, i] * second[k, i]
            into[j, k] += total


@subroutine
def _fill(values: Any, bias: Any) -> None:
    for j in range(len(values)):
        value = bias[0, j]
        for i in range(values.shape[1]):
            values[j, i] = value


@subroutine
def _add(values: Any, others: Any) -> None:
    for i in range(len(values)):
        values[i] += others[i]


@subroutine
def _activate(activation: int, values: Any, into: Any) -> None:
    if activation == TANH:
        for i in range(len(values)):
            small = falling_exp(values[i] + values[i])
            into[i] = math.copysign((ONE - small) / (ONE + small), values[i])
    elif activation == SIGMOID:
        for i in range(len(values)):
            small = falling_exp(values[i])
            into[i] = (ONE if values[i] > 0 else small) / (ONE + small)
    else:
        leak = np.float32(LEAK if activation == LEAKY_RELU else 0)
        for i in range(len(values)):
            into[i] = values[i] if values[i] > 0 else leak * values[i]


@subroutine
def _times_slope(activation: int, results: Any, delta: Any) -> None:
    if activation == TANH:
        for i in range(len(delta)):
            delta[i] *= ONE - results[i] * results[i]
    elif activation == SIGMOID:
        for i in range(len(delta)):
            delta[i] *= results[i] * (ONE - results[i])
    else:
        leak = np.float32(LEAK if activation == LEAKY_RELU else 0)
        for i in range(len(delta)):
            delta[i] *= ONE if results[i] > 0 else leak
