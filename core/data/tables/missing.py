"""Cells that stand for no value: codes such as −999, and blanks that may mean zero."""

from collections.abc import Collection, Sequence

import numpy as np

from ...arrays import Floats, Rows
from ...errors import InputError
from .table import Table, is_blank, spelled

#: Numbers that are commonly typed for "missing", "refused" or "not applicable".
_RUNS = [int(digit * length) for digit in "789" for length in range(2, 10)] + [97, 98, 997, 998, 9997, 9998]
CODES = np.array([9, -1, -7, -8, -9, 99.9, -99.9, 999.9, -999.9, -999.25, *_RUNS, *(-code for code in _RUNS)])


def mark_missing(table: Table, values: Sequence[str], spared: Collection[int | None]) -> None:
    """Empty the cells that hold one of these values, in any letter case, except in the `spared` columns."""
    if not values:
        return
    words = {value.casefold() for value in values}
    found = np.isin(table.numbers, [number for value in values if (number := _number(value)) is not None])
    for known in (table.words, table.words_or_missing):
        for column, cells in list(known.items()):
            if column not in spared:
                found[[row for row, word in cells.items() if word.casefold() in words], column] = True
                known[column] = {row: word for row, word in cells.items() if not found[row, column]}
                if not known[column]:
                    del known[column]
    for column, texts in table.written.items():
        if column not in spared:
            found[:, column] |= [text.casefold() in words for text in texts]
            table.written[column] = [
                "" if gone else text for text, gone in zip(texts, found[:, column], strict=True)
            ]
    found[:, [column for column in spared if column is not None]] = False
    table.numbers[found] = np.nan


def _number(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None


def refuse_codes(table: Table, rows: Rows, names: Sequence[str], x: Floats, advice: str) -> None:
    """Stop at a number that looks like a code for a missing value. `x` holds these rows of these columns.

    It does if it is a usual code, is its column's highest or lowest value, and lies apart from the others.
    `advice` has a place, `{}`, for the code.
    """
    for extremes in (np.fmin.reduce(x, axis=0), np.fmax.reduce(x, axis=0)):
        for column in np.flatnonzero(np.isin(extremes, CODES)).tolist():
            code, values = float(extremes[column]), x[:, column]
            others = values[(values != code) & ~np.isnan(values)]
            if _is_a_code(code, int((values == code).sum()), others):
                row = rows[np.flatnonzero(values == code)[0]]
                raise InputError(
                    f"{table.cell(row, table.column(names[column], 'data'))}: {spelled(code)} looks like a "
                    f"code for a missing value. The column has it {(values == code).sum():,} time(s), and "
                    f"its other values lie between {others.min():g} and {others.max():g}. "
                    f"{advice.format(spelled(code))}"
                )


def _is_a_code(code: float, count: int, others: Floats) -> bool:
    if not len(others) or np.ptp(others) == 0:
        return False
    # Among thousands of columns of whole numbers a few end at 9 or −99 by chance, so there a code must
    # repeat.
    could_be_chance = code > -99 or (others == others.round()).mean() > 0.5
    if count < (5 if abs(code) < 10 else 2 if could_be_chance else 1):
        return False
    if code < -1 and others.min() >= 0:
        return True
    return bool(np.abs(others - code).min() > np.ptp(others))


def refuse_doubtful_blanks(source: str, x: Floats) -> None:
    """Stop if the blanks among these features may be zeros that were not written.

    They may if no value is zero or below, and they are a third of the cells, or the other values are counts
    that go down to 1, or each row adds up to the same total without them.
    """
    share = float(is_blank(x).mean()) if x.size else 0.0
    if not share or not np.fmin.reduce(x, axis=None) > 0:
        return
    known, totals = x[~np.isnan(x)], np.nansum(x, axis=1)
    are_counts = share > 0.05 and known.min() == 1 and known.max() > 10 and (known == known.round()).all()
    are_shares = np.ptp(totals) < 0.01 * totals.mean()
    if share > 1 / 3 or are_counts or are_shares:
        raise InputError(
            f"{source}: {share:.0%} of the features' cells are blank and none is 0, so a blank may mean "
            "zero. If it does, set data.blank: zero. If a blank is a value that was not measured, set "
            "data.blank: missing."
        )
