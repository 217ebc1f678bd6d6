"""A stage of training: dead features return, the model takes its steps, and what has died is dropped."""

import math
from typing import Any, NamedTuple

import numpy as np

from ....compiling import subroutine
from ...loops.arithmetic import NOUGHT
from ...loops.jit import entry_point
from ...loops.losses import empty_expansion, expand, loss_of
from ..adam import BETA1, BETA2, LEAST_MOMENT
from .packed import (
    GATE,
    HEAD,
    INPUT_TENSORS,
    PER_LAYER,
    WEIGHT,
    Packed,
    has_skips,
    layer_count,
    selected,
    tensors_of,
)
from .passes import backward, empty_passes, forward
from .update import GROUP, L1, L2, RATE, UNBIAS1, UNBIAS2, optimiser_of, update

UNITS_AT_ONCE = 8  # a layer is narrowed by this many units, which the processor takes together


class Rows(NamedTuple):
    """A training set, and some mini-batches of it as in `minibatches.Batches`. They are taken in turn."""

    x: Any  # [rows, columns]
    penalised: Any  # for each column 1, or 0 if it is kept. It is empty if none is
    kind: int  # of loss
    places: Any  # [batches, slots]
    targets: Any  # [batches, their columns, slots]
    weights: Any  # [batches, slots]


@entry_point
def take_steps(
    model: Packed, activation: int, rules: Any, rates: Any, taken: int, data: Rows, scored: int, stop: Any
) -> float:
    """Take a step at each of the `rates`, in place, and return the mean loss of the last `scored` batches.

    The model has `taken` some steps before. Another thread may end the stage by setting `stop[0]`.
    """
    shapes, x = model.shapes, _columns(data.x, model.inputs)
    params, adam = tensors_of(model.weights, shapes), optimiser_of(model, rules, _penalised(model, data))
    loss = loss_of(data.kind, data.targets[0], data.weights[0])
    at, expansion, total = empty_passes(shapes, len(loss.y), loss.y.shape[1]), empty_expansion(loss), 0.0
    for step in range(len(rates)):
        if stop[0]:
            break
        batch, count = step % len(data.places), taken + step + 1
        if len(data.places) > 1:
            loss = loss_of(data.kind, data.targets[batch], data.weights[batch])
        forward(params, shapes, activation, x, data.places[batch], at)
        value = expand(loss, at.out, expansion)
        if step >= len(rates) - scored:
            total += value / scored
        backward(params, shapes, activation, expansion.gradient, at)
        adam.factors[RATE] = rates[step]
        adam.factors[UNBIAS1], adam.factors[UNBIAS2] = 1 / (1 - BETA1**count), 1 / (1 - BETA2**count)
        update(adam, params, x, data.places[batch], expansion.gradient, at)
    for values in (model.momentum, model.second_moment):
        for i in range(len(values)):
            values[i] = NOUGHT if abs(values[i]) <= np.float32(LEAST_MOMENT) else values[i]
    return total


@subroutine
def _columns(x: Any, inputs: Any) -> Any:
    if len(inputs) == x.shape[1]:
        return x
    result = np.empty((len(x), len(inputs)), np.float32)
    for i in range(len(x)):
        for j in range(len(inputs)):
            result[i, j] = x[i, np.uint64(inputs[j])]
    return result


@subroutine
def _penalised(model: Packed, data: Rows) -> Any:
    result = np.empty(len(model.inputs) if len(data.penalised) else 0, np.float32)
    for j in range(len(result)):
        result[j] = data.penalised[model.inputs[j]]
    return result


@entry_point
def pruned(model: Packed, rules: Any, data: Rows, drops_inputs: bool) -> tuple[Packed, float, int]:
    """The model without its dead inputs and units, its penalty, and the number of its live inputs."""
    params, penalised = tensors_of(model.weights, model.shapes), _penalised(model, data)
    skips, sizes = has_skips(model.shapes), np.zeros(len(model.inputs), np.float32)
    _add_row_sizes(params[GATE if skips else WEIGHT], sizes)
    for j in range(len(penalised)):
        sizes[j] += 1 - penalised[j]  # kept features always stay
    live = _live_places(sizes, 0, 1)
    sources = [live if drops_inputs else np.arange(len(sizes))]
    changes = len(sources[0]) < len(sizes)
    for layer in range(layer_count(model.shapes)):
        units = _unit_sizes(params, layer)
        # A dense network's dead units can come back, so it keeps them all.
        sources.append(_live_places(units, 1, UNITS_AT_ONCE if skips else len(units)))
        changes |= len(sources[-1]) < len(units)
    inputs = np.empty(len(sources[0]), np.int64)
    for j in range(len(inputs)):
        inputs[j] = model.inputs[sources[0][j]]
    return (
        selected(model, inputs, sources) if changes else model,
        _penalty(params, rules, penalised),
        len(live),
    )


@subroutine
def _penalty(params: list[Any], rules: Any, penalised: Any) -> float:
    total = 0.0
    for tensor in range(len(params)):
        weights, rule, has_kept = (
            params[tensor],
            rules[tensor],
            len(penalised) > 0 and tensor in INPUT_TENSORS,
        )
        for j in range(len(weights)):
            if has_kept and not penalised[j]:
                continue
            size = squares = NOUGHT
            for k in range(weights.shape[1]):
                size, squares = size + abs(weights[j, k]), squares + weights[j, k] * weights[j, k]
            total += rule[L1] * size + rule[GROUP] * math.sqrt(squares) + rule[L2] * squares / 2
    return total


@subroutine
def _unit_sizes(params: list[Any], layer: int) -> Any:
    """For each unit of a layer, the total size of the weights that enter and leave it."""
    first = PER_LAYER * layer
    entering = params[first + WEIGHT]
    sizes = np.zeros(entering.shape[1], np.float32)
    for j in range(len(entering)):
        for k in range(len(sizes)):
            sizes[k] += abs(entering[j, k])
    if layer:  # the first head takes the inputs
        _add_row_sizes(params[first + HEAD], sizes)
    if first + PER_LAYER + WEIGHT < len(params):
        _add_row_sizes(params[first + PER_LAYER + WEIGHT], sizes)
    return sizes


@subroutine
def _add_row_sizes(weights: Any, sizes: Any) -> None:
    for j in range(len(weights)):
        size = NOUGHT
        for k in range(weights.shape[1]):
            size += abs(weights[j, k])
        sizes[j] += size


@subroutine
def _live_places(sizes: Any, least: int, grain: int) -> Any:
    """The places of the nonzero sizes, with as many others as make `least` and a multiple of `grain`."""
    count = 0
    for size in sizes:
        count += size != 0
    total = min(-(-max(count, least) // grain) * grain, len(sizes))
    places, filled, spare = np.empty(total, np.int64), 0, total - count
    for place in range(len(sizes)):
        if sizes[place] != 0 or spare:
            places[filled], filled, spare = place, filled + 1, spare - (sizes[place] == 0)
    return places


@entry_point
def entry_excess(model: Packed, activation: int, l1: float, group: float, data: Rows) -> Any:
    """For each column, how far the gradient of a dense network's first layer exceeds what these penalties can
    hold at zero. `data` has one batch, of all rows."""
    shapes, x, rows = model.shapes, data.x, data.places[0]
    params, loss = tensors_of(model.weights, shapes), loss_of(data.kind, data.targets[0], data.weights[0])
    at, expansion = empty_passes(shapes, len(loss.y), len(rows)), empty_expansion(loss)
    forward(params, shapes, activation, _columns(x, model.inputs), rows, at)
    expand(loss, at.out, expansion)
    backward(params, shapes, activation, expansion.gradient, at)
    gradient, excess = np.empty((len(at.deltas[0]), x.shape[1]), np.float32), np.zeros(x.shape[1], np.float32)
    np.dot(at.deltas[0], x, gradient)
    for unit in range(len(gradient)):
        for j in range(len(excess)):
            beyond = max(abs(gradient[unit, j]) - np.float32(l1), NOUGHT)
            excess[j] += beyond * beyond
    for j in range(len(excess)):
        excess[j] = math.sqrt(excess[j]) - np.float32(group)
    return excess


@entry_point
def widened(model: Packed, inputs: Any, places: Any) -> Packed:
    """The same model over more inputs, given their `places` among its own. The new ones have −1."""
    sources = [places]
    for layer in range(layer_count(model.shapes)):
        sources.append(np.arange(model.shapes[PER_LAYER * layer + WEIGHT, 1]))
    return selected(model, inputs, sources)
