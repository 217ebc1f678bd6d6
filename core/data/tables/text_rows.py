"""Text as people save it: its encoding, which separator it has, and where its header is."""

import csv
import gzip
import io
import logging
import re
import unicodedata
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice, takewhile
from pathlib import Path

from ...errors import InputError
from .numbers import parse

SEPARATORS = "\t;,| "  # the earlier wins a tie: decimal commas can look like a separator
MOST_CHARACTERS = 4 * 2**30  # unpacked
MOST_LINES = 10_000_000
LONGEST_LINE = 64 * 2**20
BLOCK = 2**23  # characters that are parsed at a time
FIRST_BLOCK = 2**16  # which shows what the columns hold
ENCODING_BYTES = 2**22  # the opening of a file, which settles its encoding
TIGHT_PACKING = 20  # ordinary tables unpack to less than this many times their size
LOOK_AT_LINES, LOOK_AT_CHARACTERS = 60, 2**18
_DAMAGED_GZIP = (EOFError, gzip.BadGzipFile, zlib.error)

# It would log a line of its own before the error on a file that is not text.
logging.getLogger("bs4.dammit").setLevel(logging.ERROR)


@dataclass
class Row:
    """One record of a file."""

    line: int
    text: str
    separator: str
    split: list[str] | None = None  # its cells, if a plain split of the text would not give them

    @property
    def width(self) -> int:
        """The number of its cells."""
        return self.text.count(self.separator) + 1 if self.split is None else len(self.split)

    def cells(self) -> list[str]:
        """Its cells, with any spaces around them."""
        return self.text.split(self.separator) if self.split is None else self.split


def check_size(path: Path) -> None:
    """Refuse a huge file before a cell is read. One that is packed very tightly is first unpacked unread."""
    size, count = path.stat().st_size, 0
    if path.suffix.lower() == ".gz":
        size = 0
        with suppress(*_DAMAGED_GZIP), path.open("rb") as packed, gzip.open(packed) as file:
            while size <= MOST_CHARACTERS and count <= MOST_LINES and (block := file.read(BLOCK)):
                size, count = size + len(block), count + block.count(b"\n")
                if size < TIGHT_PACKING * packed.tell():
                    break
    _check_limits(path, size, count)


def _check_limits(path: Path, size: int, count: int, longest: int = 0) -> None:
    if size > MOST_CHARACTERS or count > MOST_LINES or longest >= LONGEST_LINE:
        raise InputError(
            f"{path} is larger than a table may be: {MOST_CHARACTERS // 2**30} GiB unpacked, "
            f"{MOST_LINES:,} lines, and {LONGEST_LINE // 2**20} MiB in a line."
        )


def _encoding(opening: bytes) -> str | None:
    from bs4.dammit import UnicodeDammit

    return UnicodeDammit(opening, user_encodings=["utf-8", "windows-1252"]).original_encoding


def text_blocks(path: Path) -> Iterator[str]:
    """The text of a file, gzipped or not, in blocks of whole records."""
    size = 0
    try:
        with (gzip.GzipFile if path.suffix.lower() == ".gz" else io.FileIO)(path) as raw:
            file = io.BufferedReader(raw, ENCODING_BYTES)
            opening = file.peek().rstrip(bytes(range(128, 256)))  # it may end within a character
            text = io.TextIOWrapper(file, "utf-8" if opening.isascii() else _encoding(opening))
            while block := text.read(BLOCK if size else FIRST_BLOCK):
                block += text.readline(LONGEST_LINE)
                if '"' in block and block.count('"') % 2:
                    block += _rest_of_quotation(text)
                _check_limits(path, size := size + len(block), 0, len(block))
                if "\0" in block:
                    raise UnicodeError
                yield unicodedata.normalize("NFC", block.removeprefix("\ufeff").replace("\xa0", " "))
    except UnicodeError:
        raise InputError(
            f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as CSV UTF-8; name a gzipped "
            "file .gz."
        ) from None
    except _DAMAGED_GZIP as error:
        raise InputError(
            f"{path} is cut off or is not a gzip file ({error}). Copy or pack it again."
        ) from None


def _rest_of_quotation(text: io.TextIOWrapper) -> str:
    """The lines up to a closing quotation mark, since a quoted cell may hold line breaks."""
    rest = io.StringIO()
    while rest.tell() < BLOCK and (line := text.readline(LONGEST_LINE)):
        rest.write(line)
        if line.count('"') % 2:
            break
    return rest.getvalue()


def lines_of(blocks: Iterable[str]) -> Iterator[str]:
    """The lines of these blocks of text. A run of empty lines comes as one."""
    return (line[0] for block in blocks for line in re.finditer("\n+|.+\n?", block))


def lines(path: Path) -> Iterator[str]:
    """The lines of a text file."""
    return lines_of(text_blocks(path))


def read_rows(path: Path) -> tuple[Iterator[Row], str]:
    """The rows of a small file that are not empty, and the separator."""
    check_size(path)
    separator = separator_of(lines(path))
    return split_rows(lines(path), separator, path), separator


def _opening(rows: Iterable[Row], most: int) -> list[Row]:
    """The first rows, and fewer of them if they are long."""
    opening, long_rows = list[Row](), 0
    for row in islice(rows, most):
        opening.append(row)
        if (long_rows := long_rows + (len(row.text) > LOOK_AT_CHARACTERS // 8)) > 3:
            break
    return opening


def separator_of(source: Iterable[str]) -> str:
    """The separator that divides the opening lines most evenly."""
    filled = (Row(0, line, "") for line in source if line[0] != "\n" and line.strip(SEPARATORS + "\n"))
    opening = [row.text for row in _opening(filled, LOOK_AT_LINES)]

    def regularity(separator: str) -> tuple[bool, float]:
        """How many lines have the commonest number of fields, or one fewer, as R's header does."""
        try:
            widths = Counter(row.width for row in split_rows(iter(opening), separator, Path()))
        except InputError:  # one huge field
            return False, 0
        width, count = max(widths.items(), key=lambda item: (item[1], item[0]), default=(0, 0))
        count += width > 2 and widths[width - 1] > 0
        # Spaces stand in titles and names too, so they must divide far more lines to win.
        return width > 1, count / 2 if separator == " " else count

    return max(SEPARATORS, key=regularity)


def split_rows(source: Iterator[str], separator: str, path: Path) -> Iterator[Row]:
    """The records in these lines that are not empty. With a space as the separator, a run of them is one."""
    blank, line = re.compile(rf'[\s"{separator}]*'), 1
    for text in source:
        if text.startswith("\n"):
            line += len(text)
            continue
        cells, length = None, 1
        if '"' in text or separator == " ":
            own = text.replace("\t", " ").strip() if separator == " " else text
            reader = csv.reader(chain([own], source), delimiter=separator, skipinitialspace=True)
            try:
                cells = next(reader)
                length += sum(cell.count("\n") for cell in cells) if reader.line_num > 1 else 0
            except csv.Error as error:
                raise InputError(f"{path}, line {line}: {error}. Is a quotation mark left open?") from None
        if length > 1 or not blank.fullmatch(text):
            yield Row(line, text.rstrip("\n"), separator, cells)
        line += length


def split_header(rows: Iterator[Row], source: str) -> tuple[list[str], Iterator[Row]]:
    """The column names, and the rows below them. Titles and comments above the header are passed over."""
    opening, plain = list[Row](), 0
    while plain < 10 and len(opening) < 1000 and (more := _opening(rows, 20)):
        opening += more
        plain += 10 if len(more) < 20 else sum(not _is_comment(row) for row in more)
    if len(opening) < 2:
        raise InputError(f"{source} has no rows below a header.")
    split = [[cell.strip() for cell in row.cells()] for row in opening]
    counts = [sum(map(bool, cells)) for cells in split]
    body = [at for at, row in enumerate(opening) if not _is_comment(row)] or range(len(opening))
    full = sorted(counts[at] for at in body)[len(body) // 2]
    width = Counter(len(split[at]) for at in reversed(body)).most_common(1)[0][0]

    def is_title(index: int) -> bool:
        cells = split[index]
        if cells[0].startswith("#") or opening[index].separator == " ":
            return len(cells) not in (width, width - 1) or counts[index] <= full / 2
        return counts[index] <= full / 2 and (full > 2 or cells[0] != "")

    candidates = [index for index in range(len(opening) - 1) if not is_title(index)] or [0]
    marked = list(takewhile(lambda index: _is_comment(opening[index]), candidates))
    at = candidates[0]
    # A line that starts with # is the header, as QIIME's is, unless several such lines describe the columns,
    # as cBioPortal's do, or the next line is a header itself.
    if marked and len(marked) < len(candidates):
        plain_one = candidates[len(marked)]
        if len(marked) > 2 or _heads_numbers(split[plain_one], split[plain_one + 1 :]):
            at = plain_one
    names = split[at]
    if len(names) == width - 1 and any(cells[-1] for cells in split[at + 1 :] if len(cells) == width):
        names.insert(0, "")  # R gives the row names no header
    start = next((index for index in body if index > at), at + 1) if at in marked else at + 1
    return names, chain(opening[start:], rows)


def _is_comment(row: Row) -> bool:
    return (row.text or row.cells()[0]).lstrip('" ').startswith("#")


def _heads_numbers(cells: list[str], below: list[list[str]]) -> bool:
    """Whether a row holds no number, though most of the rows below it do."""
    numeric = [any(parse(cell, ".") is not None for cell in row[1:100]) for row in (cells, *below)]
    return not numeric[0] and all(cells[1:]) and "NA" not in cells and 2 * sum(numeric) > len(below)
