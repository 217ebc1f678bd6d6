"""Delimited text as a Table. Arrow parses it a block at a time, in one of two ways.

A block that is like those before it goes straight into columns of numbers. Any other is split into cells of
text, which show what is odd about it. So is a wide table, since Arrow spends more on a column than on a
thousand cells.
"""

import re
from collections.abc import Callable, Collection, Iterator
from itertools import tee
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import compute, csv

from ...arrays import Rows
from ...errors import InputError
from .arrow import flags, numbers_of, offsets_of, string, taken
from .numbers import Marks
from .table import GAPS, Table
from .text_cells import END, Builder, translated
from .text_rows import lines_of, separator_of, split_header, split_rows

MOST_PLAIN_COLUMNS = 1200
MOST_FAILURES = 3  # of blocks that are tried as plain, before the others are only split


class Delimited:
    """A text whose header is known. `blocks` gives the text anew each time, in blocks of whole records."""

    def __init__(
        self,
        path: Path,
        blocks: Callable[[], Iterator[str]],
        as_text: Collection[str] | None,
        decimal: str,
        separator: str = "",
    ) -> None:
        self.source, self.blocks, self.as_text = path.name, blocks, as_text
        opening, again = tee(lines_of(blocks()))
        self.separator = separator or separator_of(opening)
        self.names, rows = split_header(split_rows(again, self.separator, path), path.name)
        first = next(rows)
        self.first_line, self.width = first.line, max(first.width, len(self.names))
        self.marks = Marks(decimal, self.separator == ";")

    def table(self, lines: Rows | None = None, columns: Rows | None = None) -> Table:
        """The whole table, or only the rows on these lines and these columns."""
        builder = Builder(self.source, self.names, self.as_text, self.marks, lines, columns)
        is_whole = lines is None and columns is None
        line, failures = 1, 0 if is_whole and self.width <= MOST_PLAIN_COLUMNS else MOST_FAILURES
        for text in self.blocks():
            if line < self.first_line:
                *above, text = text.split("\n", self.first_line - line)
                line += len(above)
            if line < self.first_line:
                continue
            data, filled, lengths, count = _without_empty_lines(text.encode())
            is_tried = len(builder.table) > 0 and failures < MOST_FAILURES
            if data and not (is_tried and self._add_plain(builder, data, line + filled, lengths)):
                failures += is_tried
                builder.add(*self._split(data, line + filled))
            line += count
        return builder.finished()

    def _add_plain(self, builder: Builder, data: bytes, lines: Rows, lengths: Rows) -> bool:
        """Add a block if it has text in the same columns as before, and plain numbers in the others."""
        empty_row = self.separator.encode() * (self.width - 1)
        if (is_empty := lengths == len(empty_row)).any():
            data, lines = data.replace(b"\n" + empty_row, b"\n").removeprefix(empty_row), lines[~is_empty]
        width, texts = len(builder.table.names), builder.text_columns
        spare = range(width, self.width)  # after a separator that ends each row
        types = dict.fromkeys(map(str, range(width)), pa.float64())
        types |= dict.fromkeys(map(str, (*texts, *spare)), pa.string())
        mark = "," if builder.mark == "," else "."
        try:
            (batch,) = csv.read_csv(
                pa.py_buffer(data),
                csv.ReadOptions(column_names=list(types), use_threads=False, block_size=len(data) + 1),
                csv.ParseOptions(delimiter=self.separator),
                csv.ConvertOptions(column_types=types, null_values=[builder.gap], decimal_point=mark),
            ).to_batches()
        except ValueError:
            return False
        cells = pa.concat_arrays([batch[at] for at in texts])
        if (
            len(lines) != len(batch)  # a cell holds a line break
            or b' "' in cells.buffers()[2].to_pybytes()
            or any(offsets_of(batch[at])[-1] for at in spare)
            or builder.are_labels(batch[0]).any()
            or flags(compute.equal(batch[0], string(""))).any()  # the whole row may be empty
        ):
            return False
        numbers = np.empty((width, len(batch)))
        for at in set(range(width)).difference(texts):
            numbers[at] = numbers_of(batch[at], np.float64, GAPS[builder.gap])
        by_row = np.arange(len(cells)).reshape(len(texts), -1).T.ravel()
        builder.convert(taken(cells, by_row), lines, np.array(texts), numbers.T)
        return True

    def _split(self, data: bytes, lines: Rows) -> tuple[pa.Array, Rows]:
        """The cells of all rows in one array, with END after each row, and the line of each row."""
        separator = self.separator
        marks = b" \t" if separator == " " else separator.encode()
        data = data.replace(END.encode(), b" ").replace(b"\n", f"\n{END}\n".encode())
        data = data.translate(bytes.maketrans(marks, b"\n" * len(marks)))
        quoted, spaced = b'"' in data, b" " in data
        if quoted and spaced and b' "' in data:
            data = re.sub(rb'\n +"', b'\n"', b"\n" + data)[1:]
        cells = csv.read_csv(
            pa.py_buffer(data),
            csv.ReadOptions(column_names=["cell"], use_threads=False, block_size=len(data) + 1),
            csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, ignore_empty_lines=separator == " "
            ),
            csv.ConvertOptions(column_types={"cell": pa.string()}, check_utf8=False),
        )["cell"].chunk(0)
        if quoted:
            cells = translated(cells, b"\n", separator.encode())
        if spaced or (separator != "\t" and b"\t" in data):
            cells = compute.ascii_trim(cells, " \t")
        # Each line has left an END: as a cell of its own, or within a quoted cell that holds a line break.
        offsets, starts = (
            offsets_of(cells),
            np.append(0, np.flatnonzero(flags(compute.equal(cells, string(END)))) + 1),
        )
        breaks = np.flatnonzero(np.frombuffer(cells.buffers()[2], np.uint8, offsets[-1]) == ord(END))
        first_lines = lines.take(np.searchsorted(breaks, offsets[starts]), mode="clip")
        if starts[-1] < len(cells):
            raise InputError(f"{self.source}, line {first_lines[-1]}: a quotation mark is left open.")
        if len(breaks) >= len(starts):
            cells = compute.replace_substring_regex(cells, f".{END}.", "\n")
        return cells, first_lines[:-1]


def _without_empty_lines(data: bytes) -> tuple[bytes, Rows, Rows, int]:
    """The lines that are not empty, the place and the length of each, and how many lines there were."""
    codes = np.frombuffer(data if data.endswith(b"\n") else data + b"\n", np.uint8)
    filled = np.zeros(len(codes) + 1, dtype=bool)  # the first stands for a line break before the text
    np.not_equal(codes, ord("\n"), out=filled[1:])
    starts, ends = np.flatnonzero(filled[1:] != filled[:-1]).reshape(-1, 2).T
    lengths = ends - starts
    count = len(codes) - int(lengths.sum())
    if count > len(starts) or len(codes) > len(data):
        filled[ends + 1] = True
        data = codes[filled[1:]].tobytes()
    return data, ends - np.cumsum(lengths), lengths, count
