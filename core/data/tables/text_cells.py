"""From delimited text to a Table. Arrow splits and converts the cells, and Python sees only the odd ones."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice, tee
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import compute, csv

from ...arrays import Flags, Floats, Rows
from ...errors import InputError
from ..precision import extremes, is_small, needs_double
from .numbers import PLAIN, Marks, parse
from .table import BLANK, NO_NUMBER, WORD_OR_MISSING, Table, check_cells
from .text_rows import BLOCK, Row, lines_of, separator_of, split_header, split_rows

END = "\x1e"  # a cell that is put after each row's last
SPARE_COLUMNS = 100  # without a name, after the last that has one
TELLING_CELLS = 2000  # with each mark, which are looked at to settle the decimal mark
_COMMON_GAPS = ["", "NA", "NaN", "null"]


def from_text(
    path: Path, blocks: Iterator[str], as_text: Iterable[str] | None, decimal: str, separator: str = ""
) -> Table:
    """The table in these blocks of a file's text.

    `as_text` names the columns of labels, whose cells are kept as written too. None stands for all.
    """
    blocks, *ahead = tee(blocks, 3)
    separator = separator or separator_of(lines_of(ahead[0]))
    names, rows = split_header(split_rows(lines_of(ahead[1]), separator, path), path.name)
    line, first = 1, next(rows).line
    del ahead, rows  # they would keep every block in memory
    builder = _Builder(path.name, names, as_text, Marks(decimal, separator == ";"))
    for text in blocks:
        if line < first:
            *above, text = text.split("\n", first - line)
            line += len(above)
        if line >= first and text:
            line = builder.add(_split(text, separator), line)
    return builder.finished()


def from_rows(
    source: str, names: list[str], rows: Iterator[Row], as_text: Iterable[str] | None, marks: Marks
) -> Table:
    """The table of rows that are split already."""
    builder = _Builder(source, names, as_text, marks)
    while chunk := list(islice(rows, 1 + BLOCK // (8 * len(names)))):
        cells = [cell for row in chunk for cell in (*map(str.strip, row.cells()), END)]
        builder.add(pa.array(cells, pa.string()), np.array([row.line for row in chunk]))
    return builder.finished()


def from_columns(source: str, columns: Iterable[tuple[str, list[str]]]) -> Table:
    """The table of these names and cells, with an empty row wherever they have one."""
    names, cells = zip(*columns, strict=True)
    builder = _Builder(source, list(names), None, Marks(".", False), len(names))
    flat = [cell for row in zip(*cells, strict=True) for cell in (*map(str.strip, row), END)]
    builder.convert(pa.array(flat, pa.string()), np.arange(len(cells[0])) + 1)
    return replace(builder.finished(), unit="row")


def _split(text: str, separator: str) -> pa.Array:
    """The cells of all rows in one array, since a parser spends more on a column than on a thousand cells."""
    data = text.replace(END, " ").removesuffix("\n").encode() + b"\n"
    marks = b" \t" if separator == " " else separator.encode()
    data = data.replace(b"\n", f"\n{END}\n".encode()).translate(bytes.maketrans(marks, b"\n" * len(marks)))
    quoted, spaced = b'"' in data, b" " in data
    if quoted and spaced and b' "' in data:
        data = re.sub(rb'\n +"', b'\n"', b"\n" + data)[1:]
    cells = csv.read_csv(
        pa.py_buffer(data),
        csv.ReadOptions(column_names=["cell"], use_threads=False, block_size=len(data) + 1),
        csv.ParseOptions(delimiter=separator, newlines_in_values=True, ignore_empty_lines=separator == " "),
        csv.ConvertOptions(column_types={"cell": pa.string()}, check_utf8=False),
    )["cell"].combine_chunks()
    if quoted:
        cells = _translated(cells, b"\n", separator.encode())
    return compute.ascii_trim(cells, " \t") if spaced or (separator != "\t" and b"\t" in data) else cells


def _translated(cells: pa.Array, old: bytes, new: bytes) -> pa.Array:
    valid, offsets, data = cells.buffers()
    data = pa.py_buffer(data.to_pybytes().translate(bytes.maketrans(old, new)))
    return pa.Array.from_buffers(pa.string(), len(cells), [valid, offsets, data])


def _flags(found: pa.Array) -> Flags:
    """Arrow's own conversion takes a bit at a time, and is many times slower."""
    return np.unpackbits(
        np.frombuffer(found.buffers()[1], np.uint8), count=len(found), bitorder="little"
    ).view(bool)


def _matches(cells: pa.Array, pattern: str) -> Flags:
    return _flags(compute.match_substring_regex(cells, f"^({pattern})$"))


def _cast(cells: pa.Array, numeric: Flags) -> Floats:
    """The `numeric` cells as numbers, and NaN for the others."""
    buffers = [pa.py_buffer(np.packbits(numeric, bitorder="little")), *cells.buffers()[1:]]
    numbers = pa.Array.from_buffers(pa.string(), len(cells), buffers).cast(pa.float64())
    return np.where(numeric, np.frombuffer(numbers.buffers()[1], count=len(cells)), np.nan)


class _Builder:
    """Gathers a table from blocks of cells, in which END follows each row."""

    def __init__(
        self, source: str, names: list[str], as_text: Iterable[str] | None, marks: Marks, least: int = 1
    ) -> None:
        self.named = max((at + 1 for at, name in enumerate(names) if name), default=least)
        names = names[: self.named + SPARE_COLUMNS]
        self.table, self.marks = Table(source, names, [], np.empty(0)), marks
        self.wanted = {name.casefold() for name in (names if as_text is None else as_text)}
        self.table.written = {
            at: [] for at, name in enumerate(names) if not at or name.casefold() in self.wanted
        }
        self.mark = marks.given
        self.textual = np.arange(len(names) + 1) == len(names)  # the columns that mostly held words so far
        self.blocks: list[Floats] = []

    def add(self, cells: pa.Array, lines: int | Rows) -> int:
        """Add the rows that are not empty, given the line of each or of the first. Return the next line."""
        width = len(self.table.names)
        ends = np.flatnonzero(_flags(compute.equal(cells, END)))
        starts = np.append(0, ends + 1)
        offsets = np.frombuffer(cells.buffers()[1], np.int32, len(cells) + 1)
        if isinstance(lines, int):
            breaks = np.flatnonzero(np.frombuffer(cells.buffers()[2], np.uint8, offsets[-1]) == ord(END))
            lines = lines + np.searchsorted(breaks, offsets[starts])
            if starts[-1] < len(cells):
                raise InputError(f"{self.table.source}, line {lines[-1]}: a quotation mark is left open.")
            if len(breaks) > len(ends):
                cells = compute.replace_substring_regex(cells, f".{END}.", "\n")
                offsets = np.frombuffer(cells.buffers()[1], np.int32, len(cells) + 1)
        filled = np.flatnonzero(offsets[ends] > offsets[starts[:-1]])
        starts, ends = starts[filled], ends[filled]
        # Only empty cells may be extra, and only cells under no name may be absent.
        wrong = (ends - starts < self.named) | (offsets[ends] > offsets[np.minimum(starts + width, ends)])
        if wrong.any():
            raise InputError(
                f"{self.table.source}, line {lines[filled[wrong][0]]}: found {(ends - starts)[wrong][0]:,} "
                f"cells where the header has {width:,}. Complete or remove the row, and put quotation marks "
                "around any cell that holds the separator."
            )
        if len(filled) * (width + 1) != len(cells) or (ends - starts != width).any():
            places = starts[:, None] + np.arange(width + 1)
            cells = cells.take(pa.array(places.ravel(), mask=(places >= ends[:, None]).ravel())).fill_null("")
        if len(filled):
            self.convert(cells, lines[filled])
        return int(lines[-1])

    def convert(self, cells: pa.Array, lines: Rows) -> None:
        """Add rows that have one cell for each name, and one more."""
        table, first, stride = self.table, len(self.table), len(self.textual)
        table.lines += lines.tolist()
        check_cells(table.source, len(table), stride - 1)
        if not first:
            long_ids = np.flatnonzero(_matches(cells[: stride - 1], r"\d{16,}"))
            table.written |= {at: [] for at in long_ids.tolist()}
        if self.mark == "auto" and b"," in cells.buffers()[2].to_pybytes():
            self._settle_mark(cells, first)
        numerals = _translated(cells, b",.", b".,") if self.mark == "," else cells
        gaps = _flags(compute.is_in(cells, pa.array(_COMMON_GAPS)))
        odd = np.tile(self.textual, len(lines))
        try:
            numbers = _cast(numerals, ~(odd | gaps))
        except pa.ArrowInvalid:
            odd |= ~_matches(numerals, PLAIN)
            numbers = _cast(numerals, ~(odd | gaps))
        if gaps.any():
            numbers[_flags(compute.equal(cells, ""))] = BLANK
        odd[stride - 1 :: stride] = False
        self._odd_cells(cells, np.flatnonzero(odd & ~gaps), numbers, first)
        self.blocks.append(numbers.reshape(-1, stride)[:, :-1])
        if self.mark == "auto" and (np.trunc(numbers) < numbers).any():
            self.mark = "."
        for column, texts in table.written.items():
            texts += compute.utf8_trim_whitespace(
                cells.take(np.arange(column, len(cells), stride))
            ).to_pylist()
        for row, name in enumerate(table.written[0][first:] if self.wanted else ()):
            if name.casefold() in self.wanted:
                table.written_rows[first + row] = cells[row * stride : (row + 1) * stride - 1].to_pylist()

    def _odd_cells(self, cells: pa.Array, places: Rows, numbers: Floats, first: int) -> None:
        """Sort the cells that may be no plain numbers into numbers, missing values and words."""
        table, stride = self.table, len(self.textual)
        odd = compute.utf8_trim_whitespace(cells.take(places))
        numeric = np.flatnonzero(_matches(odd, r"[^\pL_]*\pN[^\pL_]*([eE][^\pL_]+)?"))
        for place, cell in zip(places[numeric].tolist(), odd.take(numeric).to_pylist(), strict=True):
            value = parse(cell, self.mark) if "," not in cell or self.marks.form(cell) else None
            numbers[place] = np.nan if value is None else value
        lower = compute.utf8_lower(odd)
        infinite = _flags(compute.is_in(lower, pa.array(["inf", "+inf", "-inf"])))
        numbers[places[infinite]] = np.inf
        words = np.isnan(numbers[places]) & ~_flags(compute.is_in(lower, pa.array(NO_NUMBER)))
        doubtful = _flags(compute.is_in(lower, pa.array(WORD_OR_MISSING)))
        for known, chosen in ((table.words, words), (table.words_or_missing, doubtful)):
            order = np.flatnonzero(chosen)[np.argsort(places[chosen] % stride, kind="stable")]
            rows, texts = (first + places[order] // stride).tolist(), odd.take(order).to_pylist()
            found = np.unique(places[order] % stride, return_index=True, return_counts=True)
            for column, start, count in zip(*(each.tolist() for each in found), strict=True):
                own = slice(start, start + count)
                known.setdefault(column, {}).update(zip(rows[own], texts[own], strict=True))
                self.textual[column] = 2 * len(table.words.get(column, ())) > len(table)

    def _settle_mark(self, cells: pa.Array, first: int) -> None:
        """A column of text may hold a cell such as `1,2` by chance, and a label such as 1.5 says nothing of
        how the measurements were written."""
        table, stride = self.table, len(self.textual)
        commas = _flags(compute.match_substring(cells, ",")).reshape(-1, stride)
        for column in np.flatnonzero(commas.any(0))[:TELLING_CELLS].tolist():
            own = cells.take(np.arange(column, len(cells), stride)[:TELLING_CELLS])
            missing = _flags(compute.is_in(compute.utf8_lower(own), pa.array(NO_NUMBER)))
            commas[:, column] &= (_matches(own, r".*\pL\pL.*|\pL.*") & ~missing).mean() <= 0.5
        points = _flags(compute.match_substring(cells, ".")).reshape(-1, stride)
        points[:, list(table.written)] = False
        seen: dict[str, str] = {}
        for found in (commas, points) if commas.any() else ():
            for row, column in np.argwhere(found)[:TELLING_CELLS].tolist():
                cell = cells[row * stride + column].as_py()
                if (form := self.marks.form(cell)) and form not in seen:
                    seen[form] = f"{table.cell(first + row, column)} ({cell})"
        if seen:
            self.mark = self.marks.decimal(seen)

    def finished(self) -> Table:
        """The table. A large one has single precision, unless a row would lose by that."""
        table, blocks = self.table, self.blocks
        if not blocks:
            raise InputError(f"{table.source} has no rows below a header.")
        single = not is_small(len(table) * len(table.names)) and not any(
            needs_double(extremes(block[:, 1:], axis=1)).any() for block in blocks
        )
        if single:
            bounds = extremes(blocks[0])
            for block in blocks:
                bounds = extremes(np.concatenate([bounds, block]))
            # Above 2²⁴, neighbouring whole numbers are one number in single precision.
            exact = np.flatnonzero(needs_double(bounds) | (np.abs(bounds) > 2**24).any(0)).tolist()
            exact = sorted({*exact, *table.written})
            values = np.concatenate([block[:, exact] for block in blocks])
            table.exact = dict(zip(exact, values.T, strict=True))
        table.numbers = np.empty((len(table), len(table.names)), np.float32 if single else np.float64)
        end = len(table)
        while blocks:  # each block's memory is freed as the table's is filled
            block = blocks.pop()
            with np.errstate(over="ignore"):
                table.numbers[end - len(block) : end] = block
            end -= len(block)
        return table
