"""Names for the kinds of arrays that pass between modules, and the means to work on any of them."""

import sys
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
#: Features, which are float32 for images and float64 otherwise.
Values = NDArray[np.floating[Any]]
#: Places in an array, such as the numbers of rows, or codes that count from 0.
Rows = NDArray[np.int64]
Flags = NDArray[np.bool_]
Labels = NDArray[np.str_]
#: A tensor during a fit, or a NumPy array where a saved model is applied without loading torch. Code that
#: takes one uses only operators and the functions that both libraries have, from `namespace`.
Array: TypeAlias = Any


def namespace(x: Array) -> Any:
    """The library that an array belongs to: NumPy or torch."""
    return np if isinstance(x, np.ndarray) else sys.modules["torch"]


def to_numpy(x: Array) -> NDArray[Any]:
    """The values as a NumPy array, which shares their memory if they are on the CPU."""
    return x if isinstance(x, np.ndarray) else np.asarray(x.cpu().numpy())


def placed_like(other: Array, x: NDArray[Any]) -> Array:
    """A NumPy array in the library of another array, and on its device."""
    return x if isinstance(other, np.ndarray) else namespace(other).as_tensor(x, device=other.device)


def in_double(x: Array) -> Array:
    """The values as float64."""
    xp = namespace(x)
    return xp.asarray(x, dtype=xp.float64)


def around_quantiles(ordered: Values, shares: list[float]) -> tuple[Values, Values, Floats]:
    """Of sorted columns whose missing values come last, as [shares, columns]: the known value below each
    quantile, the one above it, and how far it lies from the first to the second."""
    places = np.outer(shares, np.maximum((~np.isnan(ordered)).sum(0) - 1, 0))
    below, above = (
        np.take_along_axis(ordered, each(places).astype(np.int64), 0) for each in (np.floor, np.ceil)
    )
    return below, above, places % 1


def softmax(x: Array) -> Array:
    """Probabilities in proportion to exp(x), along the last axis."""
    xp = namespace(x)
    odds = xp.exp(x - xp.amax(x, axis=-1, keepdims=True))
    return odds / odds.sum(axis=-1, keepdims=True)
