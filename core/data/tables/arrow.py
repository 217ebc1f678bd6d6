"""Arrow's arrays to and from Python's and NumPy's, by way of their buffers.

Arrow's own conversions load pandas, which takes longer than all else that `predict` does with a small table.
"""

from collections.abc import Iterable
from functools import cache
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...arrays import Flags, Rows


def strings(words: Iterable[str]) -> pa.Array:
    """An array of these words."""
    encoded = [word.encode() for word in words]
    offsets = np.fromiter(accumulate(map(len, encoded), initial=0), np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(encoded), buffers)


@cache
def string(word: str) -> pa.Scalar:
    """A single word."""
    return strings([word])[0]


def bitmap(values: Flags) -> pa.Buffer:
    """Booleans as Arrow holds them."""
    return pa.py_buffer(np.packbits(values, bitorder="little"))


def taken(cells: pa.Array, places: Rows, present: Flags | None = None) -> pa.Array:
    """The cells at these places, with a null wherever `present` is false."""
    buffers = [
        None if present is None else bitmap(present),
        pa.py_buffer(np.ascontiguousarray(places, np.int64)),
    ]
    return cells.take(pa.Array.from_buffers(pa.int64(), len(places), buffers))


def flags(found: pa.Array) -> Flags:
    """Booleans as an array. Arrow's own conversion takes a bit at a time, and is many times slower."""
    bits = np.frombuffer(found.buffers()[1], np.uint8)
    return np.unpackbits(bits, count=len(found), bitorder="little").view(bool)


def numbers_of(column: pa.Array, dtype: type[np.generic], null: float) -> NDArray[Any]:
    """Numbers of this type as an array, with `null` for those that are missing."""
    values = np.frombuffer(column.buffers()[1], dtype, len(column))
    return np.where(flags(column.is_null()), null, values) if column.null_count else values


def offsets_of(cells: pa.Array) -> Rows:
    """Where each cell starts in the text of all, and where the last ends."""
    return np.frombuffer(cells.buffers()[1], np.int32, len(cells) + 1)
