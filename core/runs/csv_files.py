"""The CSV files of a run. Users' text stays text in a spreadsheet, and is read back as it was."""

import csv
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

Cell = str | float | int | None
Record = Mapping[str, Cell]

# A spreadsheet would run these as formulas, unless they are plain numbers.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
# Also the separators of other locales, at which a spreadsheet would start a new cell.
_QUOTED = re.compile(r'[",;\t\r\n]')
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def _written(cell: Cell) -> str:
    if type(cell) is float and cell % 1 > 0:  # a fraction, by far the commonest cell, needs no other check
        return repr(cell)
    if isinstance(cell, str):
        text = "'" + cell if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell
        return '"' + text.replace('"', '""') + '"' if _QUOTED.search(text) else text
    if cell is None or math.isnan(cell):
        return ""
    return str(int(cell)) if cell == cell // 1 and abs(cell) < 1e15 else repr(float(cell))


def _read(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def _lines(columns: Sequence[str], records: Iterable[Record]) -> Iterator[str]:
    records = list(records)
    columns = list(dict.fromkeys([*columns, *(key for record in records for key in record)]))
    yield ",".join(map(_written, columns)) + "\n"
    for record in records:
        yield ",".join([_written(record.get(column)) for column in columns]) + "\n"


def write_csv(path: Path, columns: Sequence[str], records: Iterable[Record]) -> None:
    """Write a CSV file. Keys that `columns` does not list become further columns, in their order."""
    with path.open("w", encoding="utf-8", newline="") as file:
        file.writelines(_lines(columns, records))


def csv_bytes(columns: Sequence[str], records: Iterable[Record]) -> bytes:
    """The content of a CSV file of these records, as `write_csv` writes it."""
    return "".join(_lines(columns, records)).encode()


def read_rows(path: Path) -> Iterator[list[str]]:
    """The cells of each line of a CSV file that sparsinv wrote, the header first."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        for row in csv.reader(file):
            yield list(map(_read, row))


def read_csv(path: Path) -> list[dict[str, str]]:
    """The rows of a CSV file that sparsinv wrote, by column. A row of another length is a ValueError."""
    rows = list(read_rows(path))
    return [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]
