"""Compiled passes over some rows of a dense matrix. Array libraries would take several for each.

Each row has a site, whose own shift or centre is taken from it.
"""

from typing import Any

import numpy as np

from ..compiling import compiled

#: Of a tile that is turned in the cache. Its rows fill a cache line of each column.
TILE_ROWS, TILE_COLUMNS = 16, 500


@compiled
def deviations(x: Any, rows: Any, shifts: Any, sites: Any) -> Any:
    """Of each column: its first known value, the sums of the deviations from that and of their squares, and
    the number of known values."""
    sums = np.zeros((4, x.shape[1]))
    pivot, total, squares, known = sums[0], sums[1], sums[2], sums[3]
    for j in range(x.shape[1]):
        for i in range(len(rows)):
            pivot[j] = x[rows[i], j] - shifts[sites[i], j]
            if not np.isnan(pivot[j]):
                break
    for i in range(len(rows)):
        row, shift = x[rows[i]], shifts[sites[i]]
        for j in range(len(row)):
            deviation = (row[j] - shift[j]) - pivot[j]
            is_known = deviation == deviation
            total[j] += deviation if is_known else 0.0
            squares[j] += deviation * deviation if is_known else 0.0
            known[j] += 1.0 if is_known else 0.0
    return sums


@compiled
def centred_product(x: Any, rows: Any, centres: Any, sites: Any, values: Any) -> Any:
    """Σᵢ (x[rows[i]] − centres[sites[i]])·values[i]. A missing value is at its centre."""
    total = np.zeros(x.shape[1])
    for i in range(len(rows)):
        row, centre, value = x[rows[i]], centres[sites[i]], values[i]
        for j in range(len(row)):
            deviation = row[j] - centre[j]
            total[j] += deviation * value if deviation == deviation else 0.0
    return total


@compiled
def standardise_transposed(
    x: Any, rows: Any, columns: Any, centres: Any, sites: Any, factor: Any, into: Any
) -> None:
    """into[j, i] = (x[rows[i], columns[j]] − centres[sites[i], j])·factor[j]. It is 0 for a missing value,
    and beyond the rows. A row of `into` holds whole tiles."""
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
                    value = (row[np.uint64(some[j])] - centre[j]) * factors[j]
                    tile[i, j] = value if value == value else 0.0
            for j in range(len(some)):
                for i in range(TILE_ROWS):
                    part[j, np.uint64(top + i)] = tile[i, j]
