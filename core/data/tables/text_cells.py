"""From delimited text to a Table. Arrow splits and converts the cells, and Python sees only the odd ones."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice, tee
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import compute, csv

from ...arrays import Flags, Floats, Rows
from ...errors import InputError
from ..memory import release_freed_memory
from ..precision import LARGEST_WHOLE, extremes, is_small, needs_double
from .numbers import PLAIN, Marks, parse
from .table import BLANK, NO_NUMBER, WORD_OR_MISSING, Table, check_cells
from .text_rows import BLOCK, Row, lines_of, separator_of, split_header, split_rows

END = "\x1e"  # a cell that is put after each row's last
SPARE_COLUMNS = 100  # without a name, after the last that has one
TELLING_CELLS = 2000  # with each mark, which are looked at to settle the decimal mark
MOST_PLAIN_COLUMNS = 1200  # beyond which Arrow is faster on all cells as one column
GAPS = ["", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "?", "."]  # usual spellings of a missing number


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
            data = text.encode()
            line = builder.add_plain(data, separator, line) or builder.add(_split(data, separator), line)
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
    builder.add_whole_rows(pa.array(flat, pa.string()), np.arange(len(cells[0])) + 1)
    return replace(builder.finished(), unit="row")


def _split(data: bytes, separator: str) -> pa.Array:
    """The cells of all rows in one array, since a parser spends more on a column than on a thousand cells."""
    data = data.replace(END.encode(), b" ").removesuffix(b"\n") + b"\n"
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
    )["cell"].chunk(0)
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
        self.wanted = {name.lower() for name in (names if as_text is None else as_text)}
        self.table.written = {
            at: [] for at, name in enumerate(names) if not at or name.lower() in self.wanted
        }
        self.mark = marks.given
        self.textual = np.arange(len(names) + 1) == len(names)  # the columns that mostly held words so far
        self.blocks: list[Floats] = []
        self.gap = ""  # the spelling of a missing number in the last block that had one
        self.patience = 3  # for blocks that turn out not to be plain

    def add_plain(self, data: bytes, separator: str, line: int) -> int | None:
        """Add a block that is like those before, with text in the same columns and plain numbers in the
        others, and return the next line. Arrow then parses it straight into numbers."""
        table, width = self.table, len(self.table.names)
        if not len(table) or width > MOST_PLAIN_COLUMNS or self.patience <= 0:
            return None
        self.patience -= 1
        texts = sorted({*table.written, *np.flatnonzero(self.textual[:-1]).tolist()})
        types = {str(at): pa.string() if at in texts else pa.float64() for at in range(width)}
        mark = "," if self.mark == "," else "."
        data = data.replace(f"\n{separator * (width - 1)}".encode(), b"\n")  # a row of empty cells
        data = data.removeprefix(separator.encode() * (width - 1))
        try:
            (batch,) = csv.read_csv(
                pa.py_buffer(data),
                csv.ReadOptions(column_names=list(types), use_threads=False, block_size=len(data) + 1),
                csv.ParseOptions(delimiter=separator),
                csv.ConvertOptions(column_types=types, null_values=[self.gap], decimal_point=mark),
            ).to_batches()
        except ValueError:
            return None
        cells = pa.concat_arrays([batch[at] for at in texts])
        ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n"))
        lines = line + np.flatnonzero(np.diff(ends, prepend=-1, append=len(data)) > 1)
        if len(lines) != len(batch) or b' "' in cells.buffers()[2].to_pybytes():
            return None
        if self._wanted_rows(batch[0]).any():
            return None
        blank = np.nan if self.gap else BLANK
        columns = (
            pa.nulls(len(batch), "f8") if at in texts else each for at, each in enumerate(batch.columns)
        )
        block = np.stack(
            [np.asarray(each.fill_null(blank) if each.null_count else each) for each in columns]
        ).T
        self.convert(cells.take(np.arange(len(cells)).reshape(len(texts), -1).T.ravel()), lines, texts, block)
        self.patience += 1
        return line + len(ends)

    def _wanted_rows(self, names: pa.Array) -> Flags:
        folded = compute.utf8_lower(compute.utf8_trim_whitespace(names))
        return _flags(compute.is_in(folded, pa.array(self.wanted, pa.string())))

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
            self.add_whole_rows(cells, lines[filled])
        return int(lines[-1])

    def add_whole_rows(self, cells: pa.Array, lines: Rows) -> None:
        """Add rows that have one cell for each name, and one more."""
        table, stride = self.table, len(self.textual)
        if not len(table):
            long_ids = np.flatnonzero(_matches(cells[: stride - 1], r"\d{16,}"))
            table.written |= {at: [] for at in long_ids.tolist()}
        for row in np.flatnonzero(self._wanted_rows(cells[::stride])).tolist():
            table.written_rows[len(table) + row] = cells[row * stride : (row + 1) * stride - 1].to_pylist()
        self.convert(cells, lines, range(stride))

    def convert(
        self, cells: pa.Array, lines: Rows, columns: Sequence[int], block: Floats | None = None
    ) -> None:
        """Add rows, given their cells in these columns and, in `block`, the numbers of any others."""
        table, first, stride = self.table, len(self.table), len(columns)
        table.lines += lines.tolist()
        check_cells(table.source, len(table), len(table.names))
        if self.mark == "auto" and b"," in cells.buffers()[2].to_pybytes():
            self._settle_mark(cells, first, columns)
        numerals = _translated(cells, b",.", b".,") if self.mark == "," else cells
        gaps = _flags(compute.is_in(cells, pa.array(GAPS)))
        odd = np.tile(self.textual if block is None else self.textual[columns], len(lines))
        if table.words_or_missing:
            odd |= _flags(compute.is_in(cells, pa.array(["-", "None"])))
        try:
            numbers = _cast(numerals, ~(odd | gaps))
        except pa.ArrowInvalid:
            odd |= ~_matches(numerals, PLAIN)
            numbers = _cast(numerals, ~(odd | gaps))
        if gaps.any():
            numbers[_flags(compute.equal(cells, ""))] = BLANK
        if block is None:
            odd[stride - 1 :: stride] = False
            block = numbers.reshape(-1, stride)[:, :-1]
            if (among_numbers := gaps & ~np.tile(self.textual, len(lines))).any():
                self.gap = cells[among_numbers.argmax()].as_py()
        self._odd_cells(cells, np.flatnonzero(odd & ~gaps), numbers, first, columns)
        if not np.may_share_memory(block, numbers):
            block[:, columns] = numbers.reshape(-1, stride)
        self.blocks.append(block)
        if self.mark == "auto" and (np.trunc(block) < block).any():
            self.mark = "."
        for column, texts in table.written.items():
            own = cells.take(np.arange(columns.index(column), len(cells), stride))
            texts += compute.utf8_trim_whitespace(own).to_pylist()

    def _odd_cells(
        self, cells: pa.Array, places: Rows, numbers: Floats, first: int, columns: Sequence[int]
    ) -> None:
        """Sort the cells that may be no plain numbers into numbers, missing values and words."""
        table, stride = self.table, len(columns)
        odd = compute.utf8_trim_whitespace(cells.take(places))
        numeric = np.flatnonzero(
            _matches(odd, r"[^A-Za-z_]*[0-9０-９][^A-Za-z_]*([eE][^A-Za-z_]+)?|[-+]?[iI]nf")
        )
        for place, cell in zip(places[numeric].tolist(), odd.take(numeric).to_pylist(), strict=True):
            value = parse(cell, self.mark) if "," not in cell or self.marks.form(cell) else None
            numbers[place] = np.nan if value is None else value
        lower = compute.utf8_lower(odd)
        words = np.isnan(numbers[places]) & ~_flags(compute.is_in(lower, pa.array(NO_NUMBER)))
        doubtful = _flags(compute.is_in(lower, pa.array(WORD_OR_MISSING)))
        for known, chosen in ((table.words, words), (table.words_or_missing, doubtful)):
            order = np.flatnonzero(chosen)[np.argsort(places[chosen] % stride, kind="stable")]
            rows, texts = (first + places[order] // stride).tolist(), odd.take(order).to_pylist()
            found = np.unique(places[order] % stride, return_index=True, return_counts=True)
            for at, start, count in zip(*(each.tolist() for each in found), strict=True):
                own, column = slice(start, start + count), columns[at]
                known.setdefault(column, {}).update(zip(rows[own], texts[own], strict=True))
                self.textual[column] = 2 * len(table.words.get(column, ())) > len(table)

    def _settle_mark(self, cells: pa.Array, first: int, columns: Sequence[int]) -> None:
        """A column of text may hold a cell such as `1,2` by chance, and a label such as 1.5 says nothing of
        how the measurements were written."""
        stride = len(columns)
        commas = _flags(compute.match_substring(cells, ",")).reshape(-1, stride)
        for at in np.flatnonzero(commas.any(0))[:SPARE_COLUMNS].tolist():
            own = compute.utf8_lower(cells.take(np.arange(at, len(cells), stride)[:TELLING_CELLS]))
            missing = _flags(compute.is_in(own, pa.array(NO_NUMBER)))
            commas[:, at] &= (_matches(own, r".*[a-z][a-z].*|[a-z].*") & ~missing).mean() <= 0.5
        points = _flags(compute.match_substring(cells, ".")).reshape(-1, stride)
        points[:, np.isin(columns, list(self.table.written))] = False
        seen: dict[str, str] = {}
        for found in (commas, points) if commas.any() else ():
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
