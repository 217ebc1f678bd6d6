"""Ranks along rows, and `transform: rank`. Both work in NumPy, which sorts much faster than torch."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from ..arrays import Values
from .step import Blocks, Step

CELLS_AT_ONCE = 2**15  # so that the work stays in the cache


def count_below(x: Values, floor_at_zero: bool = False) -> Values:
    """For each value, how many of its row lie below it. An equal one counts half, and so does it itself.

    A missing value stays missing. With `floor_at_zero`, a row's lowest values get 0.
    """
    result, width = np.empty(x.shape, x.dtype), max(x.shape[1], 1)
    size = max(1, CELLS_AT_ONCE // width)
    for start in range(0, len(x), size):
        block = np.fmin(x[start : start + size], np.inf, order="C")  # missing values become the highest
        order = (block.argsort(axis=1) + np.arange(0, block.size, width)[:, None]).ravel()
        ordered = block.ravel()[order]
        # In sorted order, equal values form a run. Its mean place is halfway between its two ends.
        is_end = np.empty(block.size + 1, bool)
        np.not_equal(ordered[1:], ordered[:-1], out=is_end[1:-1])
        is_end[::width] = True
        ends = np.flatnonzero(is_end)
        below, lengths = ends[:-1] - ends[:-1] // width * width, ends[1:] - ends[:-1]
        counts = (below + lengths / 2).astype(x.dtype, copy=False)
        if floor_at_zero:
            counts[below == 0] = 0
        result[start : start + size].ravel()[order] = counts.repeat(lengths)
    result[np.isnan(x)] = np.nan
    return result


@dataclass(frozen=True, kw_only=True)
class Ranks(Step):
    """The share of its column's learned values that lie below a value. An equal one counts half."""

    values: Values = field(default_factory=lambda: np.empty(0))  # [rows, columns]

    def fitted(self, blocks: Blocks) -> Self:
        return replace(self, values=np.concatenate(list(blocks())))

    def apply(self, x: Values) -> Values:
        below = count_below(x.T)
        if not np.array_equal(x, self.values, equal_nan=True):
            # Of the values that are below among both sets of rows, those of `x` do not count.
            below = count_below(np.concatenate([x, self.values]).T)[:, : len(x)] - below
        return np.asarray(below.T / np.maximum((~np.isnan(self.values)).sum(0), 1))
