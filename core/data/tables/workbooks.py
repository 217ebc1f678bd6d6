"""A sheet of a spreadsheet workbook as a Table."""

import re
import zipfile
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from ...errors import InputError, listing, optional, suggestion
from .numbers import Marks
from .table import Table, cell_text
from .text_cells import from_rows
from .text_rows import Row, split_header

#: A sheet is held as a rectangle around all its cells, which may have this many empty cells and rows.
MOST_EMPTY_CELLS, MOST_EMPTY_ROWS = 2**22, 2**15
STRAY_ADVICE = "Delete the stray cells, or copy the table to a new sheet."
_FILLED_CELL = re.compile(rb'c r="([A-Z]+)(\d+)"[^>/]*>')
#: A formula whose result is text may well give the empty text.
_BARE_FORMULA = re.compile(
    rb'c r="(\w+)"(?![^>]*t="str")[^>/]*><f[^>]*(?:/>|>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>'
)


def is_workbook(path: Path) -> bool:
    """Whether a file starts as a workbook does. Sequencing services often give plain text the ending .xls."""
    with path.open("rb") as file:
        return file.read(2) in (b"\xd0\xcf", b"PK")


def read_workbook(path: Path, labels: Collection[str] | None, decimal: str, name: str | None) -> Table:
    """The sheet of this name, or else the first that is visible and has more than one row."""
    calamine = optional("python_calamine", "formats", "Reading a workbook")
    if path.suffix.lower() == ".ods":
        _check_empty_rows(path)
    book = calamine.CalamineWorkbook.from_path(path)
    key = "data.labels_sheet" if labels is None else "data.sheet"
    if name is not None and name not in book.sheet_names:
        raise InputError(f"{key}: {path.name} has no sheet {name!r}. {suggestion(name, book.sheet_names)}")
    visible = [
        each.name for each in book.sheets_metadata if each.visible == calamine.SheetVisibleEnum.Visible
    ]
    merges = path.suffix.lower() != ".ods"
    tried = visible if name is None else [name]
    for each in tried:
        if path.suffix.lower() in (".xlsx", ".xlsm"):
            _check_cells(path, each)
        if (sheet := book.get_sheet_by_name(each, load_merged_cells=merges)).height > 1:
            break
    else:
        raise InputError(f"{path.name} has no rows below a header.")
    grid, (top, left) = sheet.to_python(preserve_errors=True), sheet.start
    # A label that is merged over several rows is that of each. A title that is merged over columns is not.
    ranges = sheet.merged_cell_ranges if merges else []
    for (first, column), (last, _) in ranges:
        if 0 <= first - top < len(grid) and 0 <= column - left < sheet.width:
            for row in grid[first - top : last - top + 1]:
                row[column - left] = grid[first - top][column - left]

    def text(value: Any) -> str:
        return str(value.value) if isinstance(value, calamine.CellError) else cell_text(value)

    filled = ((number, row) for number, row in enumerate(grid, top + 1) if row.count("") < len(row))
    names, rows = split_header(
        (Row(number, "", "\t", list(map(text, row))) for number, row in filled), path.name
    )
    table = replace(from_rows(path.name, names, rows, labels, Marks(decimal, False)), unit="row")
    if name is None and len(book.sheet_names) > 1:
        table.hint = f"Read the sheet {sheet.name!r}, of {listing(book.sheet_names)}. {key} picks another."
        table.notes.append(table.hint)
    return table


def _check_empty_rows(path: Path) -> None:
    """OpenDocument writes a run of empty rows as one, with its length."""
    with zipfile.ZipFile(path) as archive:
        sheets = archive.read("content.xml").split(b"</table:table>")
    for sheet in sheets:
        runs = re.findall(rb'number-rows-repeated="(\d+)"', sheet.rpartition(b"office:value-type")[0])
        if (empty := sum(map(int, runs))) > MOST_EMPTY_ROWS:
            raise InputError(f"{path.name} has a cell below {empty:,} empty rows. {STRAY_ADVICE}")


def _check_cells(path: Path, name: str) -> None:
    """Stop at what the library would not report: a formula without a value, or a cell far from the rest."""
    with zipfile.ZipFile(path) as archive:
        sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
        keys = next(set(each.attrib.values()) for each in sheets if each.get("name") == name) - {name}
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        target = next(each.attrib["Target"] for each in links if each.get("Id") in keys)
        xml = archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
    if b"<f" in xml and (formula := _BARE_FORMULA.search(xml)):
        raise InputError(
            f"{path.name}, cell {formula[1].decode()}: the formula has no stored value. Open the workbook in "
            "a spreadsheet program and save it, which computes the values."
        )
    if cells := _FILLED_CELL.findall(xml):
        lowest, widest = cells[-1], max(cells, key=lambda cell: (len(cell[0]), cell[0]))
        width = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(widest[0])))
        if width * int(lowest[1]) > MOST_EMPTY_CELLS + 20 * len(cells):
            far = listing(dict.fromkeys(b"".join(cell).decode() for cell in (lowest, widest)))
            raise InputError(
                f"{path.name}: the sheet {name!r} has {len(cells):,} filled cells, but reaches as far as "
                f"{far}. {STRAY_ADVICE}"
            )
