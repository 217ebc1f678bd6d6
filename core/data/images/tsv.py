"""BIDS tables, in which tabs separate the cells and the decimal mark is a dot."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import TypeVar

from ...errors import InputError
from ..tables.numbers import Marks
from ..tables.table import Table
from ..tables.text_cells import from_rows
from ..tables.text_rows import Row, check_size, lines, split_rows

T = TypeVar("T")

#: Ends the message about a cell that is no number.
DOTS = ". BIDS writes decimals with a dot, and no mark between thousands"


class _DotsOnly(Marks):
    """A cell with a comma is text, so it is never a number and says nothing about other cells."""

    def __init__(self) -> None:
        super().__init__(".", False)

    def form(self, cell: str) -> str | None:
        return None


def read_tsv(path: Path, as_text: Iterable[str] | None) -> Table:
    """`as_text` names the columns whose cells are kept as written too; None stands for all."""
    if not path.is_file():
        raise InputError(f"{path} does not exist.")
    check_size(path)
    rows = split_rows(lines(path), "\t", path)
    header, first = next(rows, None), next(rows, None)
    if header is None or first is None:
        raise InputError(f"{path.name} has no rows below a header.")
    names = [name.strip() for name in header.cells()]
    if len(names) == 1 and re.search(r"[,;|\s]", names[0]):
        raise InputError(f"{path.name} has no tab in its header. Separate a BIDS table's cells with tabs.")
    return from_rows(path.name, names, chain([first], rows), as_text, _DotsOnly())


def from_cells(source: str, names: list[str], cells: Iterable[list[str]]) -> Table:
    """A table of rows that were taken from BIDS tables."""
    rows = (Row(number, "", "\t", row) for number, row in enumerate(cells, 1))
    return from_rows(source, names, rows, None, _DotsOnly())


def spelled_alike(cells: dict[str, T], spellings: dict[str, str]) -> dict[str, T]:
    """One file's cells, with each column named in the letter case of the first file that had it.

    `spellings` gathers those names. Columns of one file that differ only in case keep their own.
    """
    counts = Counter(name.casefold() for name in cells)
    return {
        name if counts[name.casefold()] > 1 else spellings.setdefault(name.casefold(), name): cell
        for name, cell in cells.items()
    }
