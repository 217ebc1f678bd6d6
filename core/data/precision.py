"""Which large tables can be held in single precision."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..arrays import Flags, Values

#: A table with up to this many cells is always dense and in double precision, which takes 128 MiB.
SMALL_TABLE = 2**24
#: Single precision has seven digits, so values within this share of their size would differ in only three.
LEAST_RANGE = 1e-4
#: Above this, neighbouring whole numbers are one number in single precision.
LARGEST_WHOLE = 2**24


def is_small(cells: int) -> bool:
    """Whether a table of this many cells is not worth any saving of memory."""
    return cells <= SMALL_TABLE


def extremes(x: Values, axis: int = 0) -> Values:
    """The lowest and the highest known values along an axis, as two rows."""
    if not x.shape[axis]:
        return np.full((2, *np.delete(x.shape, axis)), np.nan)
    return np.stack([np.fmin.reduce(x, axis=axis), np.fmax.reduce(x, axis=axis)])


def needs_double(bounds: NDArray[Any]) -> Flags:
    """For each pair of `extremes`, whether single precision would lose what varies or overflow a square."""
    low, high = np.clip(bounds.astype(np.float64), -1e30, 1e30)
    size = np.maximum(np.abs(low), np.abs(high))
    return np.asarray((size > 1e15) | ((high > low) & ((high - low < LEAST_RANGE * size) | (size < 1e-15))))


def narrowed(x: NDArray[Any]) -> Values:
    """Features in single precision if they are many and none loses by it, and otherwise in double."""
    single = not is_small(x.size) and (x.dtype == np.float32 or not needs_double(extremes(x)).any())
    return np.ascontiguousarray(x, dtype=np.float32 if single else np.float64)
