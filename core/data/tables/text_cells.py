"""From delimited text to a Table."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow
from numpy.typing import NDArray
from pyarrow import csv

from ...errors import InputError
from .numbers import DOT_GROUPED, Marks, parse, plain
from .table import BLANK, NO_NUMBER, WORD_OR_MISSING, Table
from .text_rows import Row, read_rows, split_header

CELLS_AT_ONCE = 2**18
FIRST_CELLS = 2**12  # read one by one, to learn which columns hold text and how numbers are written
_MISSING = ["", "?", "NA", "NaN", "nan", "N/A", "n/a", "#N/A", "<NA>", "null", "NULL"]
_NUMBER_START = re.compile(r"[-+]?(\d|\.\d|[iI]nf|INF)")


def read_delimited(path: Path, as_text: Iterable[str] | None, decimal: str = "auto") -> Table:
    """`as_text` names the columns of labels, whose cells are kept as written too."""
    rows, separator = read_rows(path)
    names, rows = split_header(rows, path.name)
    if len(names) == 1 and re.search(r"\S\s+\S", names[0]):
        raise InputError(f"{path.name} has one column. Separate the columns with commas, tabs or semicolons.")
    return from_rows(path.name, names, rows, as_text, Marks(decimal, separator == ";"))


def from_rows(
    source: str, names: list[str], rows: Iterator[Row], as_text: Iterable[str] | None, marks: Marks
) -> Table:
    """With `as_text` None, every column is kept as written."""
    wanted = {name.casefold() for name in (names if as_text is None else as_text)}
    written: dict[int, list[str]] = {
        at: [] for at, name in enumerate(names) if not at or name.casefold() in wanted
    }
    return _Reader(Table(source, names, [], np.empty(0), {}, written), marks, wanted).read(rows)


def from_columns(source: str, columns: Iterable[tuple[str, list[str]]]) -> Table:
    names, cells = zip(*columns, strict=True)
    rows = (Row(number, "", "\t", list(row)) for number, row in enumerate(zip(*cells, strict=True), 1))
    return replace(from_rows(source, list(names), rows, None, Marks(".", False)), unit="row")


class _Reader:
    def __init__(self, table: Table, marks: Marks, wanted: set[str]) -> None:
        self.table, self.marks, self.wanted = table, marks, wanted
        #: Cells with a comma that may be numbers, and numbers with a dot, by (row, column). What they are
        #: worth is settled once the whole table has shown its decimal mark.
        self.commas: dict[tuple[int, int], str] = {}
        self.dots: dict[tuple[int, int], str] = {}
        #: The decimal mark, as soon as it is beyond doubt.
        self.mark = marks.given if marks.given != "auto" else None

    def read(self, rows: Iterator[Row]) -> Table:
        table = self.table
        blocks: list[NDArray[np.float64]] = []
        while chunk := list(islice(rows, 1 + (CELLS_AT_ONCE if blocks else FIRST_CELLS) // len(table.names))):
            block = self._quickly(chunk) if blocks else None
            if block is None:
                block = self._one_by_one([self._fitted(row) for row in chunk], range(len(table.names)))
            blocks.append(block)
            for at, row in enumerate(chunk, len(table)):
                if table.written[0][at].casefold() in self.wanted:
                    table.written_rows[at] = [cell.strip() for cell in self._fitted(row)]
            table.lines += [row.line for row in chunk]
            self.mark = self.mark or self._evident_mark()
        table.numbers = np.concatenate(blocks)
        self._settle_marks()
        return table

    def _fitted(self, row: Row) -> list[str]:
        """One cell for each name. Only empty cells, or cells under no name, may be extra or absent."""
        cells, names = row.cells(), self.table.names
        if len(cells) == len(names):
            return cells
        if any(map(str.strip, cells[len(names) :])) or any(names[len(cells) :]):
            raise InputError(
                f"{self.table.source}, line {row.line}: found {len(cells):,} cells where the header has "
                f"{len(names):,}. Complete or remove the row, and put quotation marks around any cell that "
                "holds the separator."
            )
        return (cells + [""] * len(names))[: len(names)]

    def _one_by_one(self, rows: list[list[str]], columns: Iterable[int]) -> NDArray[np.float64]:
        table, first, numbers = self.table, len(self.table), []
        for column in columns:
            cells = [row[column].strip() for row in rows]
            if column in table.written:
                table.written[column] += cells
            numbers.append([self._number(cell, row, column) for row, cell in enumerate(cells, first)])
        return np.array(numbers).T

    def _number(self, cell: str, row: int, column: int) -> float:
        if not cell:
            return BLANK
        if not cell.isascii() or " " in cell or "'" in cell:
            cell = plain(cell)
        # Python would read the mouse 309_1 as 3091.
        if "_" not in cell and _NUMBER_START.match(cell):
            try:
                value = float(cell)
            except ValueError:
                pass
            else:
                if (self.mark != "." or not self.dots) and "." in cell:
                    self.dots[row, column] = cell
                return value
        if (folded := cell.casefold()) in WORD_OR_MISSING:
            self.table.words_or_missing.setdefault(column, {})[row] = cell
        elif folded not in NO_NUMBER:
            if "," in cell and self.marks.form(cell):
                self.commas[row, column] = cell
            else:
                self.table.words.setdefault(column, {})[row] = cell
        return np.nan

    def _quickly(self, chunk: list[Row]) -> NDArray[np.float64] | None:
        """Through Arrow's parser, if all but the known columns of text are plain numbers or missing."""
        table, separator = self.table, chunk[0].separator
        # With features in rows, a row of labels puts a word in every column.
        wordy = (column for column, words in table.words.items() if len(words) > len(table.written_rows))
        slow = sorted({*table.written, *wordy})
        if 2 * len(slow) > len(table.names) or any(row.width != len(table.names) for row in chunk):
            return None
        starts = [row.cells(slow[-1] + 1) for row in chunk]
        blanked = [list(cells) for cells in starts]
        for cells in blanked:
            for column in slow:
                cells[column] = ""
        text = separator.join(map(separator.join, blanked)) + separator
        if self.mark != "." and "." in text:
            return None  # it may group thousands
        # As one long column, since a parser spends more on each column than on a thousand cells.
        cells_in_lines = text.replace(separator, "\n").encode()
        try:
            parsed = csv.read_csv(
                pyarrow.py_buffer(cells_in_lines),
                csv.ReadOptions(column_names=["cell"], use_threads=False),
                csv.ParseOptions(delimiter="\x01", quote_char=False, ignore_empty_lines=False),
                csv.ConvertOptions(
                    column_types={"cell": "float64"}, null_values=_MISSING, decimal_point=self.mark or "."
                ),
            )
            block = np.array(parsed["cell"], np.float64).reshape(len(chunk), len(table.names))
        except ValueError:
            return None
        if parsed["cell"].null_count > len(chunk) * len(slow):
            ends = np.flatnonzero(np.frombuffer(cells_in_lines, np.uint8) == ord("\n"))
            block[np.diff(ends, prepend=-1).reshape(block.shape) == 1] = BLANK
        block[:, slow] = self._one_by_one(starts, slow)
        return block

    def _telling(self) -> dict[str, tuple[tuple[int, int], str]]:
        """The first cell of each form that bears on the decimal mark."""
        table = self.table
        found: dict[str, tuple[tuple[int, int], str]] = {}
        # A column of text may hold a cell such as "1,2" by chance, and a label such as 1.5 says nothing
        # of how the measurements were written.
        for place, cell in self.commas.items():
            if 2 * len(table.words.get(place[1], ())) <= len(table):
                found.setdefault(self.marks.form(cell) or "", (place, cell))
        points = (item for item in self.dots.items() if item[0][1] not in table.written)
        if point := next((item for item in points if not DOT_GROUPED.fullmatch(item[1])), None):
            found.setdefault("point", point)
        return found

    def _evident_mark(self) -> str | None:
        forms = self._telling().keys() - {"either"}
        return None if len(forms) != 1 else "," if "comma" in forms else "."

    def _settle_marks(self) -> None:
        table = self.table
        if not self.commas and self.marks.given != ",":
            return
        decimal = self.marks.decimal(
            {form: f"{table.cell(*at)} ({cell})" for form, (at, cell) in self._telling().items()}
        )
        doubtful = self.commas | (self.dots if decimal == "," else {})
        words = defaultdict(dict, table.words)
        for (row, column), cell in doubtful.items():
            value = parse(cell, decimal)
            table.numbers[row, column] = np.nan if value is None else value
            if value is None:
                words[column][row] = cell
        table.words = dict(words)
