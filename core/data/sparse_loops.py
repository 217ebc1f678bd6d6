"""Compiled passes over some rows of a matrix in CSR format, which SciPy would first copy.

Each takes the format's three arrays: where each row starts, and the columns and values that are stored.
"""

from typing import Any

import numpy as np

from ..compiling import compiled

ROWS_FOR_A_SUM = 4096  # that are added up in single precision


@compiled
def gather(starts: Any, columns: Any, data: Any, rows: Any, places: Any, result: Any) -> None:
    """Add each stored value to its column's place in `result`, unless that place is −1."""
    for at in range(len(rows)):
        for entry in range(starts[rows[at]], starts[rows[at] + 1]):
            place = places[np.uint32(columns[entry])]
            if place >= 0:
                result[at, place] += data[entry]


@compiled
def summarise(starts: Any, columns: Any, data: Any, width: int) -> Any:
    """For each column its lowest and highest known value, and its numbers of stored and missing values."""
    found = np.zeros((width, 4))
    found[:, 0], found[:, 1] = np.inf, -np.inf
    for entry in range(starts[-1]):
        column, value = np.uint32(columns[entry]), data[entry]
        found[column, 3 if np.isnan(value) else 2] += 1
        if value < found[column, 0]:
            found[column, 0] = value
        if value > found[column, 1]:
            found[column, 1] = value
    for own in found:
        if own[2] + own[3] < len(starts) - 1:
            own[0], own[1] = min(own[0], 0), max(own[1], 0)
        elif not own[2]:
            own[0] = own[1] = np.nan
    return found.T


@compiled
def deviations(starts: Any, columns: Any, data: Any, rows: Any, centre: Any) -> Any:
    """For each column its numbers of stored and missing values, and the sums of the stored values'
    deviations from `centre` and of their squares."""
    sums = np.zeros((len(centre), 4))
    for row in rows:
        for entry in range(starts[row], starts[row + 1]):
            column = np.uint32(columns[entry])
            deviation = data[entry] - centre[column]
            if np.isnan(deviation):
                sums[column, 1] += 1
            else:
                sums[column, 0] += 1
                sums[column, 2] += deviation
                sums[column, 3] += deviation * deviation
    return sums


@compiled
def multiply(starts: Any, columns: Any, data: Any, rows: Any, values: Any, fill: Any) -> Any:
    """Xᵀ·values, where `values` has a row for each of `rows`, and a missing value of X counts as `fill`."""
    total = np.zeros((len(fill), values.shape[1]))
    for first in range(0, len(rows), ROWS_FOR_A_SUM):
        part = np.zeros(total.shape, data.dtype)
        for at in range(first, min(first + ROWS_FOR_A_SUM, len(rows))):
            for entry in range(starts[rows[at]], starts[rows[at] + 1]):
                column = np.uint32(columns[entry])
                value = fill[column] if np.isnan(data[entry]) else data[entry]
                for output in range(values.shape[1]):
                    part[column, output] += value * values[at, output]
        total += part
    return total
