"""A network as compiled loops hold it, with its tensors end to end in one array.

There is one layout for both architectures. A dense network has no gates, mixture or heads, and its intercept
is its last bias, so those tensors have no rows.
"""

from typing import Any, NamedTuple, cast

import numpy as np

from ....compiling import subroutine

#: The places of the first tensors. Each layer then adds three, from `WEIGHT`, `BIAS` and `HEAD` on.
#: They are NumPy's integers for the reason given at `ZERO`.
GATE, MIX, INTERCEPT, WEIGHT, BIAS, HEAD = cast(list[int], list(np.arange(6)))
PER_LAYER = 3
#: The tensors with one row for each input, unless the architecture lacks them.
INPUT_TENSORS = (GATE, WEIGHT, HEAD)


class Packed(NamedTuple):
    """A model's weights and optimiser state."""

    shapes: Any  # [tensors, (rows, columns)]
    inputs: Any  # the columns of its table that it has rows for
    weights: Any
    momentum: Any
    second_moment: Any  # one for each row


@subroutine
def tensors_of(values: Any, shapes: Any) -> list[Any]:
    """Each tensor, as a view of the array that holds them all."""
    result = []
    start = 0
    for tensor in range(len(shapes)):
        rows, columns = shapes[tensor, 0], shapes[tensor, 1]
        result.append(values[start : start + rows * columns].reshape(rows, columns))
        start += rows * columns
    return result


@subroutine
def layer_count(shapes: Any) -> int:
    """The number of weight matrices."""
    return (len(shapes) - WEIGHT) // PER_LAYER


@subroutine
def has_skips(shapes: Any) -> bool:
    """Whether it is a SIER-net."""
    return shapes[MIX, 0] > 0  # type: ignore[no-any-return]


@subroutine
def selected(model: Packed, inputs: Any, sources: list[Any]) -> Packed:
    """The same model with other inputs and units.

    `sources` has their places in `model`: first the inputs', and then the units' of each layer. An input at
    −1 is new, and starts at zero.
    """
    shapes, skips = model.shapes.copy(), has_skips(model.shapes)
    # For each tensor's rows and columns: which of the `sources` they follow, or −1 if they stay as they are.
    axes = np.full(shapes.shape, -1)
    for layer in range(layer_count(shapes)):
        first = PER_LAYER * layer
        axes[first + WEIGHT, 0], axes[first + WEIGHT, 1], axes[first + BIAS, 1] = layer, layer + 1, layer + 1
        if skips:
            axes[GATE, 0], axes[first + HEAD, 0] = 0, layer + 1 if layer else 0
    size = rows = 0
    for tensor in range(len(shapes)):
        for axis in range(2):
            if axes[tensor, axis] >= 0:
                shapes[tensor, axis] = len(sources[axes[tensor, axis]])
        size, rows = size + shapes[tensor, 0] * shapes[tensor, 1], rows + shapes[tensor, 0]
    weights, momentum = np.zeros(size, np.float32), np.zeros(size, np.float32)
    second_moment = np.zeros(rows, np.float32)
    start = first_row = new = new_row = 0
    for tensor in range(len(shapes)):
        old_width, width = model.shapes[tensor, 1], shapes[tensor, 1]
        for row in range(shapes[tensor, 0]):
            source = sources[axes[tensor, 0]][row] if axes[tensor, 0] >= 0 else row
            if source >= 0:
                second_moment[new_row] = model.second_moment[first_row + source]
                units = sources[max(axes[tensor, 1], 0)]  # of use only if the width changes
                _copy(
                    model.weights[start + source * old_width :], weights[new : new + width], units, old_width
                )
                _copy(
                    model.momentum[start + source * old_width :],
                    momentum[new : new + width],
                    units,
                    old_width,
                )
            new, new_row = new + width, new_row + 1
        start, first_row = start + model.shapes[tensor, 0] * old_width, first_row + model.shapes[tensor, 0]
    return Packed(shapes, inputs, weights, momentum, second_moment)


@subroutine
def _copy(old: Any, new: Any, units: Any, old_width: int) -> None:
    if len(new) == old_width:
        for i in range(len(new)):
            new[i] = old[i]
    else:
        for i in range(len(new)):
            new[i] = old[units[i]]
