"""Cells that stand for no value: codes such as −999, and blanks that may mean zero."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any

import numpy as np

from ...arrays import Floats, Rows, Values
from ...errors import InputError
from ..codes import find_codes
from ..precision import extremes
from ..sparse import Features
from .table import WORD_OR_MISSING, Table, check_cells, is_blank, is_gap


def mark_missing(table: Table, values: Sequence[str], spared: Collection[int | None]) -> None:
    """Empty the cells that hold one of these values, in any letter case, except in the `spared` columns."""
    if not values:
        return
    words = {value.casefold() for value in values}
    numbers = [number for value in values if (number := _number(value)) is not None]
    found = np.isin(table.numbers, np.array(numbers, table.numbers.dtype))
    if table.stored and numbers:
        table.stored.read = partial(_read_without, numbers, table.stored.read)
    for word in WORD_OR_MISSING:
        if word.casefold() in words:
            found |= is_gap(table.numbers, word)
    for column in table.words.keys() - spared:
        cells = table.words.pop(column)
        found[[row for row, word in cells.items() if word.casefold() in words], column] = True
        if rest := {row: word for row, word in cells.items() if not found[row, column]}:
            table.words[column] = rest
    for column, texts in table.written.items():
        if column not in spared:
            found[:, column] |= [text.casefold() in words for text in texts]
            table.written[column] = [
                "" if gone else text for text, gone in zip(texts, found[:, column], strict=True)
            ]
    found[:, [column for column in spared if column is not None]] = False
    table.numbers[found] = np.nan


def _read_without(numbers: list[float], read: Callable[[Rows, Rows], Any], rows: Rows, columns: Rows) -> Any:
    """Part of a stored matrix, in which these numbers are missing."""
    x = read(rows, columns)
    if not isinstance(x, np.ndarray) and 0 in numbers:
        check_cells("The matrix, with its zeros as missing values,", *x.shape)
        x = x.toarray()
    x = x.astype(np.result_type(x.dtype, np.float32))
    values = x if isinstance(x, np.ndarray) else x.data
    values[np.isin(values, np.array(numbers, x.dtype))] = np.nan
    return x


def _number(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None


def refuse_codes(
    table: Table,
    rows: Rows,
    names: Sequence[str],
    x: Features,
    advice: str,
    known_range: Floats | None = None,
) -> None:
    """Stop at numbers that look like codes for a missing value. `x` holds these rows of these columns.

    `advice` has a place, `{}`, for the codes. `known_range` holds each column's lowest and highest training
    value, against which even a single new row can be judged.
    """
    found = find_codes(x, known_range)
    if found is None:
        return
    column, codes = found
    values = x[:, column]
    is_code = np.isin(values, codes)
    others = values[~is_code] if known_range is None else known_range[:, column]
    spellings = [str(code).removesuffix(".0") for code in codes]
    row, own = rows[np.flatnonzero(values == codes[0])[0]], table.find_all(names[column])
    place = table.cell(row, own[0]) if own else f"{table.source}, row {row + 1}, feature {names[column]!r}"
    also = f", and so does {' and '.join(spellings[1:])}" if len(codes) > 1 else ""
    raise InputError(
        f"{place}: {spellings[0]} looks like a code for a missing value{also}. The column has "
        f"{is_code.sum():,} such cell(s), and its {'other' if known_range is None else 'training'} values "
        f"lie between {np.nanmin(others):g} and {np.nanmax(others):g}. {advice.format(','.join(spellings))}"
    )


def refuse_doubtful_blanks(source: str, x: Values) -> None:
    """Stop if the blanks among these features may be zeros that were not written.

    They may if no value is zero or below, and they are a third of the cells, or the other values are counts
    that go down to 1, or each row adds up to the same total without them.
    """
    share = float(is_blank(x).mean()) if x.size else 0.0
    if not share or not np.fmin.reduce(x, axis=None) > 0:
        return
    (least, most), totals = extremes(x.ravel()), np.array([np.nansum(row) for row in x])
    are_counts = share > 0.05 and least == 1 and most > 10 and not any((row % 1 > 0).any() for row in x)
    are_shares = np.ptp(totals) < 0.01 * totals.mean()
    if share > 1 / 3 or are_counts or are_shares:
        raise InputError(
            f"{source}: {share:.0%} of the features' cells are blank and none is 0, so a blank may mean "
            "zero. If it does, set data.blank: zero. If a blank is a value that was not measured, set "
            "data.blank: missing."
        )
