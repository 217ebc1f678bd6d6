"""From cells of text to a Table. Arrow converts the plain numbers, and Python sees only the odd cells."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
import pyarrow as pa
from pyarrow import compute

from ...arrays import Flags, Floats, Rows
from ...errors import InputError
from ..memory import release_freed_memory
from ..precision import LARGEST_WHOLE, extremes, is_small, needs_double
from .arrow import bitmap, flags, numbers_of, offsets_of, string, strings, taken
from .numbers import PLAIN, Marks, parse
from .table import GAPS, NO_NUMBER, PART_ADVICE, Table, check_cells
from .text_rows import BLOCK, Row

END = "\x1e"  # a cell that is put after each row's last
SPARE_COLUMNS = 100  # without a name, after the last that has one
TELLING_CELLS = 2000  # with each mark, which are looked at to settle the decimal mark
_MAY_BE_A_NUMBER = r"[^A-Za-z_]*[0-9０-９][^A-Za-z_]*([eE][^A-Za-z_]+)?|[-+]?[iI]nf"


def from_rows(
    source: str, names: list[str], rows: Iterator[Row], as_text: Iterable[str] | None, marks: Marks
) -> Table:
    """The table of rows that are split already."""
    builder = Builder(source, names, as_text, marks)
    while chunk := list(islice(rows, 1 + BLOCK // (8 * len(names)))):
        cells = [cell for row in chunk for cell in (*map(str.strip, row.cells()), END)]
        builder.add(pa.array(cells, pa.string()), np.array([row.line for row in chunk]))
    return builder.finished()


def from_columns(source: str, columns: Iterable[tuple[str, list[str]]]) -> Table:
    """The table of these names and cells, with an empty row wherever they have one."""
    names, cells = zip(*columns, strict=True)
    builder = Builder(source, list(names), None, Marks(".", False), columns=np.arange(len(names)))
    flat = [cell.strip() for row in zip(*cells, strict=True) for cell in row]
    builder.convert(pa.array(flat, pa.string()), np.arange(len(cells[0])) + 1, builder.columns)
    return replace(builder.finished(), unit="row")


def translated(cells: pa.Array, old: bytes, new: bytes) -> pa.Array:
    """The cells with each of the `old` bytes replaced."""
    valid, offsets, data = cells.buffers()
    data = pa.py_buffer(data.to_pybytes().translate(bytes.maketrans(old, new)))
    return pa.Array.from_buffers(pa.string(), len(cells), [valid, offsets, data])


def _matches(cells: pa.Array, pattern: str) -> Flags:
    return flags(compute.match_substring_regex(cells, f"^({pattern})$"))


def _among(cells: pa.Array, words: Iterable[str]) -> Flags:
    return flags(compute.is_in(cells, strings(words)))


def _cast(cells: pa.Array, numeric: Flags) -> Floats:
    """The `numeric` cells as numbers, and NaN for the others."""
    buffers = [bitmap(numeric), *cells.buffers()[1:]]
    numbers = pa.Array.from_buffers(pa.string(), len(cells), buffers).cast(pa.float64())
    return np.where(numeric, np.frombuffer(numbers.buffers()[1], count=len(cells)), np.nan)


def _gaps(cells: pa.Array) -> Floats:
    """For cells that are no numbers, the NaN that stands for each."""
    places = numbers_of(compute.index_in(cells, strings(GAPS)), np.int32, -1)
    return np.asarray(np.array([*GAPS.values(), np.nan])[places])


class Builder:
    """Gathers a table from blocks of cells: all of it, or the rows on some `lines` and some `columns`.

    `as_text` names the columns of labels, whose cells are kept as written too. None stands for all.
    """

    def __init__(
        self,
        source: str,
        names: list[str],
        as_text: Iterable[str] | None,
        marks: Marks,
        lines: Rows | None = None,
        columns: Rows | None = None,
    ) -> None:
        self.named = max((at + 1 for at, name in enumerate(names) if name), default=1)
        self.width = min(len(names), self.named + SPARE_COLUMNS)
        self.lines, self.columns = lines, np.arange(self.width) if columns is None else columns
        names = names[: self.width] if columns is None else [names[at] for at in columns]
        self.labels = {name.lower() for name in (names if as_text is None else as_text)}
        written = [at for at, name in enumerate(names) if not at or name.lower() in self.labels]
        self.table = Table(source, names, [], np.empty(0), written={at: [] for at in written})
        self.marks, self.mark = marks, marks.given
        self.textual = np.zeros(len(names), dtype=bool)  # the columns that mostly held words so far
        self.gap = ""  # the spelling of a missing number in the last block that had one
        self.blocks: list[Floats] = []
        self.searched = 0  # the number of blocks that are known to hold only whole numbers

    @property
    def text_columns(self) -> list[int]:
        """The columns that must come as text."""
        return sorted({*self.table.written, *np.flatnonzero(self.textual).tolist()})

    def are_labels(self, first_cells: pa.Array) -> Flags:
        """Which of these rows hold labels, as the outcome's does in a table with features in rows."""
        return _among(compute.utf8_lower(compute.utf8_trim_whitespace(first_cells)), self.labels)

    def add(self, cells: pa.Array, lines: Rows) -> None:
        """Add the rows that are not empty, given their cells with END after each row, and their lines."""
        table, offsets = self.table, offsets_of(cells)
        ends = np.flatnonzero(flags(compute.equal(cells, string(END))))
        starts = np.append(0, ends[:-1] + 1)
        used = offsets[ends] > offsets[starts]
        if self.lines is not None:
            used &= np.isin(lines, self.lines)
        starts, ends, lines = starts[used], ends[used], lines[used]
        # Only empty cells may be extra, and only cells under no name may be absent.
        wrong = (ends - starts < self.named) | (
            offsets[ends] > offsets[np.minimum(starts + self.width, ends)]
        )
        if wrong.any():
            raise InputError(
                f"{table.source}, line {lines[wrong][0]}: found {(ends - starts)[wrong][0]:,} cells "
                "where the "
                f"header has {self.width:,}. Complete or remove the row, and put quotation marks around any "
                "cell that holds the separator."
            )
        if not used.any():
            return
        stride = len(self.columns) + 1  # with END, which would take long to remove
        if not used.all() or (ends - starts != stride - 1).any():
            places = starts[:, None] + np.append(self.columns, self.width)
            cells = taken(cells, places.ravel(), (places < ends[:, None]).ravel()).fill_null(string(""))
        if not len(table):
            long_ids = np.flatnonzero(_matches(cells[:stride], r"\d{16,}"))
            table.written |= {at: [] for at in long_ids.tolist()}
        for row in np.flatnonzero(self.are_labels(taken(cells, np.arange(0, len(cells), stride)))).tolist():
            table.written_rows[len(table) + row] = cells[row * stride : (row + 1) * stride - 1].to_pylist()
        self.convert(cells, lines, np.arange(stride))

    def convert(self, cells: pa.Array, lines: Rows, columns: Rows, block: Floats | None = None) -> None:
        """Add rows, given their cells in these columns and, in `block`, the numbers of any others."""
        table, first, stride = self.table, len(self.table), len(columns)
        table.lines += lines.tolist()
        check_cells(table.source, len(table), len(table.names), PART_ADVICE)
        if self.mark == "auto" and b"," in cells.buffers()[2].to_pybytes():
            self._settle_mark(cells, first, columns)
        numerals = translated(cells, b",.", b".,") if self.mark == "," else cells
        gaps = _among(cells, [*GAPS, END])
        is_text = np.append(self.textual, True)[columns]
        odd = np.tile(is_text, len(lines))
        try:
            numbers = _cast(numerals, ~(odd | gaps))
        except pa.ArrowInvalid:
            odd |= ~_matches(numerals, PLAIN)
            numbers = _cast(numerals, ~(odd | gaps))
        numbers[gaps] = _gaps(taken(cells, np.flatnonzero(gaps)))
        self._odd_cells(cells, np.flatnonzero(odd & ~gaps), numbers, first, columns)
        if block is None:
            block = numbers.reshape(-1, stride)[:, : len(table.names)]
            if (among_numbers := gaps.reshape(-1, stride) & ~is_text).any():
                self.gap = cells[among_numbers.argmax()].as_py()
        else:
            block[:, columns] = numbers.reshape(-1, stride)
        self.blocks.append(block)
        for column, texts in table.written.items():
            own = taken(cells, np.arange(columns.searchsorted(column), len(cells), stride))
            texts += compute.utf8_trim_whitespace(own).to_pylist()

    def _odd_cells(self, cells: pa.Array, places: Rows, numbers: Floats, first: int, columns: Rows) -> None:
        """Sort the cells that may be no plain numbers into numbers, missing values and words."""
        table, stride = self.table, len(columns)
        odd = compute.utf8_trim_whitespace(taken(cells, places))
        numbers[places] = _gaps(odd)
        numeric = np.flatnonzero(_matches(odd, _MAY_BE_A_NUMBER))
        for place, cell in zip(places[numeric].tolist(), taken(odd, numeric).to_pylist(), strict=True):
            value = parse(cell, self.mark) if "," not in cell or self.marks.form(cell) else None
            numbers[place] = np.nan if value is None else value
        words = np.flatnonzero(np.isnan(numbers[places]) & ~_among(compute.utf8_lower(odd), NO_NUMBER))
        words = words[np.argsort(places[words] % stride, kind="stable")]
        rows, texts = (first + places[words] // stride).tolist(), taken(odd, words).to_pylist()
        by_column = np.unique(columns[places[words] % stride], return_index=True, return_counts=True)
        for column, start, count in zip(*(each.tolist() for each in by_column), strict=True):
            own, known = slice(start, start + count), table.words.setdefault(column, {})
            known.update(zip(rows[own], texts[own], strict=True))
            self.textual[column] = 2 * len(known) > len(table)

    def _settle_mark(self, cells: pa.Array, first: int, columns: Rows) -> None:
        """Decide what the commas in these cells mean, if the earlier numbers or these show it.

        A column of text may hold a cell such as `1,2` by chance, and a label such as 1.5 says nothing of how
        the measurements were written.
        """
        if any((np.trunc(block) < block).any() for block in self.blocks[self.searched :]):
            self.mark = "."
            return
        stride, self.searched = len(columns), len(self.blocks)
        commas = flags(compute.match_substring(cells, ",")).reshape(-1, stride)
        for at in np.flatnonzero(commas.any(0))[:SPARE_COLUMNS].tolist():
            own = compute.utf8_lower(taken(cells, np.arange(at, len(cells), stride)[:TELLING_CELLS]))
            missing = _among(own, NO_NUMBER)
            commas[:, at] &= (_matches(own, r".*[a-z][a-z].*|[a-z].*") & ~missing).mean() <= 0.5
        if not commas.any():
            return
        points = flags(compute.match_substring(cells, ".")).reshape(-1, stride)
        points[:, np.isin(columns, list(self.table.written))] = False
        seen: dict[str, str] = {}
        for found in (commas, points):
            for row, at in np.argwhere(found)[:TELLING_CELLS].tolist():
                cell = cells[row * stride + at].as_py()
                if (form := self.marks.form(cell)) and form not in seen:
                    seen[form] = f"{self.table.cell(first + row, columns[at])} ({cell})"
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
            exact = np.flatnonzero(needs_double(bounds) | (np.abs(bounds) > LARGEST_WHOLE).any(0)).tolist()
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
            if single:
                release_freed_memory()
        return table
