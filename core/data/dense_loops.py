"""Compiled passes over some rows of a dense matrix without missing values. Array libraries would take
several."""

from typing import Any

import numpy as np

from ..compiling import compiled

#: Of a tile that is turned in the cache. Its rows fill a cache line of each column.
TILE_ROWS, TILE_COLUMNS = 16, 500


@compiled
def deviations(x: Any, rows: Any) -> Any:
    """[2, columns]: the sums of the rows' deviations from the first of them, and of their squares."""
    sums, pivot = np.zeros((2, x.shape[1])), x[rows[0]]
    for row in rows:
        for j in range(x.shape[1]):
            deviation = x[row, j] - pivot[j]
            sums[0, j] += deviation
            sums[1, j] += deviation * deviation
    return sums


@compiled
def standardise_transposed(x: Any, rows: Any, columns: Any, centre: Any, factor: Any, into: Any) -> None:
    """into[j, i] = (x[rows[i], columns[j]] − centre[j])·factor[j], and 0 beyond the rows. A row of `into`
    holds whole tiles."""
    tile = np.empty((TILE_ROWS, TILE_COLUMNS), np.float32)
    for left in range(0, len(columns), TILE_COLUMNS):
        some, centres, factors, part = (
            columns[left : left + TILE_COLUMNS],
            centre[left:],
            factor[left:],
            into[left:],
        )
        for top in range(0, into.shape[1], TILE_ROWS):
            for i in range(TILE_ROWS):
                if top + i >= len(rows):
                    tile[i] = 0
                    continue
                row = x[rows[top + i]]
                for j in range(len(some)):
                    tile[i, j] = (row[np.uint64(some[j])] - centres[j]) * factors[j]
            for j in range(len(some)):
                for i in range(TILE_ROWS):
                    part[j, np.uint64(top + i)] = tile[i, j]
