"""The step of `adam.py`, taken on each tensor as soon as its gradient is formed."""

import math
from typing import Any, NamedTuple

import numpy as np

from ....compiling import subroutine
from ...loops.arithmetic import NOUGHT, ONE, ZERO
from ..adam import BETA1, BETA2, EPSILON
from .packed import BIAS, GATE, HEAD, INTERCEPT, MIX, PER_LAYER, WEIGHT, Packed, has_skips, layer_count
from .passes import TILE, Passes, add_combinations, add_row_products, mix_total, tile_of

#: The columns of a stage's rules, which have a row for each tensor. The first three are its `Strengths`.
L1, GROUP, L2, RATE_FACTOR, FAN_OUT = range(5)
#: The places of a step's factors: the learning rate, and those that unbias the two moments.
RATE, UNBIAS1, UNBIAS2 = range(3)


class Optimiser(NamedTuple):
    """A model in training."""

    model: Packed
    starts: Any  # [tensors, (weight, row)]: where each tensor begins in the model's arrays
    rules: Any
    #: For each input 1, or 0 if it is kept. It is empty if none is.
    penalised: Any
    factors: Any  # of the present step
    gradient: Any  # room for that of any tensor but the first layer's, of which it takes a tile
    steps: Any  # room for the step size of each of those rows


@subroutine
def optimiser_of(model: Packed, rules: Any, penalised: Any) -> Optimiser:
    """The optimiser of a model under a stage's rules."""
    starts, side = np.zeros((len(rules) + 1, 2), np.int64), layer_count(model.shapes)
    for tensor in range(len(rules)):
        rows, columns = model.shapes[tensor, 0], model.shapes[tensor, 1]
        starts[tensor + 1, 0], starts[tensor + 1, 1] = (
            starts[tensor, 0] + rows * columns,
            starts[tensor, 1] + rows,
        )
        side = max(side, columns)
    rows = max(side, TILE)
    room = np.empty(rows * side, np.float32), np.empty(rows, np.float32)
    return Optimiser(model, starts, rules, penalised, np.empty(3, np.float32), *room)


@subroutine
def update(adam: Optimiser, params: list[Any], x: Any, rows: Any, delta: Any, at: Passes) -> None:
    """Take a step on every tensor, after the passes for these rows of `x`. `delta` is ∂L/∂outputs."""
    shapes, none = adam.model.shapes, adam.penalised[:0]
    skips, outputs = has_skips(shapes), len(delta)
    for layer in range(layer_count(shapes)):
        first, below = PER_LAYER * layer, at.deltas[layer]
        _step(adam, first + BIAS, ZERO, _row_sums(below, adam.gradient), none)
        if layer:
            gradient = _room(adam.gradient, shapes[first + WEIGHT, 0], len(below))
            np.dot(at.activated[layer - 1], below.T, gradient)
            _step(adam, first + WEIGHT, ZERO, gradient, none)
        if layer and skips:
            gradient = _room(adam.gradient, len(below), outputs)
            gradient[:] = 0
            add_row_products(at.hidden[layer], _times(delta, at.mixture[layer]), gradient)
            _step(adam, first + HEAD, ZERO, gradient, none)
    for start in range(0, x.shape[1], TILE):
        tile, penalised = tile_of(x, rows, start, none, at.tile), adam.penalised[start : start + TILE]
        gradient = _room(adam.gradient, tile.shape[1], len(at.deltas[0]))
        np.dot(tile.T, at.deltas[0].T, gradient)
        if skips:
            by_output, by_gate = (
                np.zeros((outputs, len(gradient)), np.float32),
                np.zeros((len(gradient), 1), np.float32),
            )
            add_combinations(delta, at.mixture[0], tile, by_output)
            by_head = by_output.T.copy()
            _through_gates(gradient, params[WEIGHT][start:], params[GATE][start:], by_gate)
            _through_gates(by_head, params[HEAD][start:], params[GATE][start:], by_gate)
            _step(adam, HEAD, start, by_head, penalised)
            _step(adam, GATE, start, by_gate, penalised)
        _step(adam, WEIGHT, start, gradient, penalised)
    if skips:
        _step(adam, INTERCEPT, ZERO, _row_sums(delta, adam.gradient), none)
        _step(adam, MIX, ZERO, _by_mix(params[MIX], delta, at), none)


@subroutine
def _room(values: Any, rows: int, columns: int) -> Any:
    return values[: rows * columns].reshape(rows, columns)


@subroutine
def _times(values: Any, factor: Any) -> Any:
    result = np.empty(values.shape, np.float32)
    for k in range(len(values)):
        for i in range(values.shape[1]):
            result[k, i] = factor * values[k, i]
    return result


@subroutine
def _row_sums(delta: Any, room: Any) -> Any:
    sums = room[: len(delta)].reshape(1, len(delta))
    for j in range(len(delta)):
        total = NOUGHT
        for i in range(delta.shape[1]):
            total += delta[j, i]
        sums[0, j] = total
    return sums


@subroutine
def _through_gates(gradient: Any, weights: Any, gates: Any, by_gate: Any) -> None:
    """From G = xᵀδ: ∂L/∂W = β ⊙ G in its place, and ∂L/∂βⱼ = Wⱼ·Gⱼ added to `by_gate`."""
    for j in range(len(gradient)):
        total, gate = NOUGHT, gates[j, 0]
        for k in range(gradient.shape[1]):
            total += gradient[j, k] * weights[j, k]
            gradient[j, k] *= gate
        by_gate[j, 0] += total


@subroutine
def _by_mix(mix: Any, delta: Any, at: Passes) -> Any:
    """∂f/∂αₗ = sign(αₗ)·(ξₗ − Σ mixture·ξ)/Σ|α|."""
    gradient, mean = np.zeros((len(mix), 1), np.float32), NOUGHT
    add_row_products(at.heads.reshape(len(mix), delta.size), delta.reshape(1, delta.size), gradient)
    for layer in range(len(mix)):
        mean += at.mixture[layer] * gradient[layer, 0]
    for layer in range(len(mix)):
        gradient[layer, 0] = (gradient[layer, 0] - mean) * np.sign(mix[layer, 0]) / mix_total(mix)
    return gradient


@subroutine
def _step(adam: Optimiser, tensor: int, start: int, gradient: Any, penalised: Any) -> None:
    """Adam's step and the proximal step, on the rows of a tensor from `start` on."""
    (rows, columns), rule, steps = gradient.shape, adam.rules[tensor], adam.steps
    first = adam.starts[tensor, 0] + start * columns
    weights = _room(adam.model.weights[first:], rows, columns)
    momentum = _room(adam.model.momentum[first:], rows, columns)
    second_moment = adam.model.second_moment[adam.starts[tensor, 1] + start :]
    l1, group, l2, fan_out = rule[L1], rule[GROUP], rule[L2], rule[FAN_OUT]
    rate, unbias1, unbias2 = (
        adam.factors[RATE] * rule[RATE_FACTOR],
        adam.factors[UNBIAS1],
        adam.factors[UNBIAS2],
    )
    for j in range(rows):
        squares, ridge = NOUGHT, l2 * penalised[j] if len(penalised) else l2
        for k in range(columns):
            value = gradient[j, k] + ridge * weights[j, k]
            momentum[j, k] += np.float32(1 - BETA1) * (value - momentum[j, k])
            squares += value * value
        steps[j] = squares
    floor = l1 * l1 + group * group / fan_out
    for j in range(rows):
        second_moment[j] += np.float32(1 - BETA2) * (steps[j] / fan_out - second_moment[j])
        own = floor * penalised[j] if len(penalised) else floor
        steps[j] = rate / math.sqrt(own + np.float32(EPSILON**2) + second_moment[j] * unbias2)
    for j in range(rows):
        move, step = steps[j] * unbias1, steps[j] * penalised[j] if len(penalised) else steps[j]
        squares, amount = NOUGHT, step * l1
        for k in range(columns):
            value = weights[j, k] - move * momentum[j, k]
            value -= min(max(value, -amount), amount)
            weights[j, k] = value
            squares += value * value
        if group > 0:
            left = max(ONE - step * group / max(math.sqrt(squares), np.float32(1e-30)), NOUGHT)
            for k in range(columns):
                weights[j, k] *= left
