"""Delimited text as people save it: which separator it has, where its header is, and its rows of cells."""

import csv
import gzip
import io
import re
import unicodedata
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

from ...errors import InputError

SEPARATORS = "\t;,|"  # the earlier wins a tie: decimal commas can look like a separator
MOST_CHARACTERS = 4 * 2**30  # unpacked
MOST_LINES = 10_000_000
LONGEST_LINE = 64 * 2**20
LOOK_AT_LINES, LOOK_AT_CHARACTERS = 60, 2**21


class Row:
    """One record of the file. Splitting a wide one into cells is slow, so that waits until it is needed."""

    __slots__ = ("_cells", "line", "separator", "text", "width")

    def __init__(self, line: int, text: str, separator: str, cells: list[str] | None = None) -> None:
        self.line, self.text, self.separator, self._cells = line, text.rstrip("\r\n"), separator, cells
        self.width = text.count(separator) + 1 if cells is None else len(cells)

    def cells(self, most: int = -1) -> list[str]:
        """At least the first `most`; by default, all."""
        return self.text.split(self.separator, most) if self._cells is None else self._cells


def check_size(path: Path) -> None:
    """Before any cell is read, and in little memory."""
    size, count = path.stat().st_size, 0
    if path.suffix.lower() == ".gz":
        size = 0
        # `lines` reports a damaged file.
        with suppress(EOFError, gzip.BadGzipFile, zlib.error), gzip.open(path) as file:
            while size <= MOST_CHARACTERS and count <= MOST_LINES and (block := file.read(2**20)):
                size, count = size + len(block), count + block.count(b"\n")
    if size > MOST_CHARACTERS or count > MOST_LINES:
        raise _too_large(path)


def _too_large(path: Path) -> InputError:
    return InputError(
        f"{path} is larger than a table may be: {MOST_CHARACTERS // 2**30} GiB unpacked, "
        f"{MOST_LINES:,} lines, "
        f"and {LONGEST_LINE // 2**20} MiB in a line."
    )


def lines(path: Path) -> Iterator[str]:
    """The lines of a UTF-8 file, gzipped or not."""
    count = 0
    try:
        raw = gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")  # noqa: SIM115
        with io.TextIOWrapper(raw, encoding="utf-8-sig", newline="") as text:
            while line := text.readline(LONGEST_LINE):
                if len(line) == LONGEST_LINE or (count := count + 1) > MOST_LINES:
                    raise _too_large(path)
                if "\0" in line:
                    raise UnicodeError
                yield unicodedata.normalize("NFC", line)
    except UnicodeError:
        raise InputError(
            f"{path} is not UTF-8 text. Save it as CSV UTF-8; name a gzipped file .gz."
        ) from None
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(
            f"{path} is cut off or is not a gzip file ({error}). Copy or pack it again."
        ) from None


def read_rows(path: Path) -> tuple[Iterator[Row], str]:
    """The rows that are not empty, and the separator."""
    check_size(path)
    source = lines(path)
    opening: list[str] = []
    for line in islice(filter(None, source), 10_000):
        opening.append(line)
        filled = [each for each in opening if each.strip(SEPARATORS + " \r\n")]
        if len(filled) >= LOOK_AT_LINES or (len(filled) > 8 and sum(map(len, filled)) > LOOK_AT_CHARACTERS):
            break
    separator = max(SEPARATORS, key=lambda each: _regularity(opening, each))
    return split_rows(chain(opening, source), separator, path), separator


def _regularity(opening: list[str], separator: str) -> tuple[bool, int]:
    """How many lines have the commonest number of fields, or one fewer, as R's header does."""
    try:
        widths = Counter(row.width for row in split_rows(iter(opening), separator, Path()))
    except InputError:  # one huge field
        return False, 0
    width, count = max(widths.items(), key=lambda item: (item[1], item[0]), default=(0, 0))
    return width > 1, count + (width > 2 and widths[width - 1] > 0)


def split_rows(source: Iterator[str], separator: str, path: Path) -> Iterator[Row]:
    blank, line = re.compile(rf'[\s"{separator}]*'), 1
    for text in source:
        cells, length = None, 1
        if '"' in text:
            reader = csv.reader(chain([text], source), delimiter=separator, skipinitialspace=True)
            try:
                cells, length = next(reader), reader.line_num
            except csv.Error as error:
                raise InputError(f"{path}, line {line}: {error}. Is a quotation mark left open?") from None
        if length > 1 or not blank.fullmatch(text):
            yield Row(line, text, separator, cells)
        line += length


def split_header(rows: Iterator[Row], source: str) -> tuple[list[str], Iterator[Row]]:
    """The column names, and the rows below them. Titles and comments above the header are passed over."""
    opening = list(islice(rows, 20))
    if len(opening) < 2:
        raise InputError(f"{source} has no rows below a header.")
    split = [row.cells() for row in opening]
    counts = [sum(map(bool, map(str.strip, cells))) for cells in split]
    full = sorted(counts)[len(counts) // 2]
    width = Counter(map(len, split[::-1])).most_common(1)[0][0]

    def is_title(index: int) -> bool:
        cells = split[index]
        remark = cells[0].startswith("#") and len(cells) not in (width, width - 1)
        return remark or (counts[index] <= full / 2 and (full > 2 or cells[0].strip() != ""))

    at = next((index for index in range(len(opening) - 1) if not is_title(index)), 0)
    names = [name.strip() for name in split[at]]
    if len(names) == width - 1 and any(cells[-1].strip() for cells in split[at + 1 :] if len(cells) == width):
        names.insert(0, "")  # R gives the row names no header
    return names, chain(opening[at + 1 :], rows)
