"""The CSV files of a run. Users' text stays text in a spreadsheet, and is read back as it was."""

import csv
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

Cell = str | float | int | None
Record = Mapping[str, Cell]

# A spreadsheet would run these as formulas, unless they are plain numbers.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
# Also the separators of other locales, at which a spreadsheet would start a new cell.
_QUOTED = re.compile(r'[",;\t\r\n]')
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def _written(cell: Cell) -> str:
    if type(cell) is float and cell % 1 > 0:  # by far the commonest
        return repr(cell)
    if isinstance(cell, str):
        text = "'" + cell if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell
        return '"' + text.replace('"', '""') + '"' if _QUOTED.search(text) else text
    if cell is None or math.isnan(cell):
        return ""
    return str(int(cell)) if cell == cell // 1 and abs(cell) < 1e15 else repr(float(cell))


def _read(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def write_csv(path: Path, columns: Sequence[str], records: Iterable[Record]) -> None:
    """Keys that `columns` does not list become further columns, in the order that they appear."""
    records = list(records)
    columns = list(dict.fromkeys([*columns, *(key for record in records for key in record)]))
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write(",".join(map(_written, columns)) + "\n")
        file.writelines(
            ",".join([_written(record.get(column)) for column in columns]) + "\n" for record in records
        )


def read_csv(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = [list(map(_read, row)) for row in csv.reader(file)]
    return [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]
