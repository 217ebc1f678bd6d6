"""Compiled passes over some rows of a dense matrix without missing values. Array libraries would take
several.

Each row has a site, whose own shift or centre is taken from it.
"""

from typing import Any

import numpy as np

from ..compiling import compiled

#: Of a tile that is turned in the cache. Its rows fill a cache line of each column.
TILE_ROWS, TILE_COLUMNS = 16, 500


@compiled
def deviations(x: Any, rows: Any, shifts: Any, sites: Any) -> Any:
    """[3, columns]: the first of the rows, and the sums of their deviations from it and of the squares."""
    sums, first, first_shift = np.zeros((3, x.shape[1])), x[rows[0]], shifts[sites[0]]
    for j in range(len(first)):
        sums[0, j] = first[j] - first_shift[j]
    for i in range(len(rows)):
        row, shift = x[rows[i]], shifts[sites[i]]
        for j in range(len(row)):
            deviation = (row[j] - shift[j]) - sums[0, j]
            sums[1, j] += deviation
            sums[2, j] += deviation * deviation
    return sums


@compiled
def standardise_transposed(
    x: Any, rows: Any, columns: Any, centres: Any, sites: Any, factor: Any, into: Any
) -> None:
    """into[j, i] = (x[rows[i], columns[j]] − centres[sites[i], j])·factor[j], and 0 beyond the rows. A row of
    `into` holds whole tiles."""
    tile = np.empty((TILE_ROWS, TILE_COLUMNS), np.float32)
    for left in range(0, len(columns), TILE_COLUMNS):
        some, factors, part = columns[left : left + TILE_COLUMNS], factor[left:], into[left:]
        for top in range(0, into.shape[1], TILE_ROWS):
            for i in range(TILE_ROWS):
                if top + i >= len(rows):
                    tile[i] = 0
                    continue
                row, centre = x[rows[top + i]], centres[sites[top + i], left:]
                for j in range(len(some)):
                    tile[i, j] = (row[np.uint64(some[j])] - centre[j]) * factors[j]
            for j in range(len(some)):
                for i in range(TILE_ROWS):
                    part[j, np.uint64(top + i)] = tile[i, j]
