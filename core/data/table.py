"""A table's cells: as numbers wherever they are numbers, and as written wherever that matters."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..errors import InputError, listing, suggestion
from .delimited import Row, read_rows, split_header
from .numbers import DOT_GROUPED, Marks, parse

#: Where a label is expected, these mean that there is none. `None` and `null` can be classes.
NO_LABEL = frozenset({"", "na", "nan", "n/a", "#n/a", "<na>", "?"})
NO_NUMBER = NO_LABEL | {"none", "null", "-", "."}
CELLS_AT_ONCE = 2**18


@dataclass(eq=False)
class Table:
    source: str
    names: list[str]
    lines: list[int]  # of each row in the file
    numbers: NDArray[np.float64]  # NaN where a cell is missing or is a word
    words: dict[int, dict[int, str]]  # by column and row: the cells that are neither numbers nor missing
    written: dict[int, list[str]]  # whole columns as text: the first, and those that the reader was told of

    def __len__(self) -> int:
        return len(self.lines)

    @cached_property
    def _by_name(self) -> dict[str, list[int]]:
        places = defaultdict(list)
        for column, name in enumerate(self.names):
            places[name].append(column)
        return dict(places)

    @cached_property
    def _by_folded_name(self) -> dict[str, list[int]]:
        places = defaultdict(list)
        for column, name in enumerate(self.names):
            places[name.casefold()].append(column)
        return dict(places)

    def find(self, name: str) -> int | None:
        """The column of that name or, failing that, the only one that differs in letter case alone."""
        found = self._by_name.get(name) or self._by_folded_name.get(name.casefold(), [])
        if len(found) > 1:
            raise InputError(
                f"{self.source}: {name!r} could be any of the columns {', '.join(str(at + 1) for at in found)} "
                f"({listing(self.names[at] for at in found)}). Give each column its own name."
            )
        return found[0] if found else None

    def column(self, name: str, key: str) -> int:
        """The column that the spec's `key` names."""
        if (found := self.find(name)) is None:
            raise InputError(f"{key}: {self.source} has no column {name!r}. {suggestion(name, self.names)}")
        return found

    def title(self, column: int) -> str:
        return repr(self.names[column]) if self.names[column] else f"{column + 1} (unnamed)"

    def cell(self, row: int, column: int) -> str:
        return f"{self.source}, line {self.lines[row]}, column {self.title(column)}"

    def values(self, columns: Iterable[int], rows: NDArray[np.int64], advice: str) -> NDArray[np.float64]:
        """These cells, which must be finite numbers or missing."""
        columns = list(columns)
        wanted = set(rows.tolist())
        for column in filter(self.words.__contains__, columns):
            for row, word in self.words[column].items():
                if row in wanted:
                    raise InputError(
                        f"{self.cell(row, column)}: found {word[:40]!r} where a number is expected. "
                        f"Correct it, or leave the cell empty if it is missing{advice}."
                    )
        values = self.numbers[np.ix_(rows, columns)]
        # Beyond this a square overflows.
        if (huge := np.abs(values) > 1e150).any():
            row, at = np.argwhere(huge)[0]
            raise InputError(
                f"{self.cell(rows[row], columns[at])}: found {values[row, at]}, and a fit needs finite numbers. "
                "Correct it, or leave the cell empty if it is missing."
            )
        return values


def read_table(path: Path, as_text: Iterable[str], decimal: str = "auto") -> Table:
    """`as_text` names the columns of labels, whose cells are kept as written too."""
    if not path.is_file():
        what = "is a folder, not a table" if path.is_dir() else "does not exist"
        raise InputError(
            f"{path} {what}. Paths in a spec start from its folder; --set data.path=FILE gives another."
        )
    rows, separator = read_rows(path)
    names, rows = split_header(rows, path.name)
    if len(names) == 1 and re.search(r"\S\s+\S", names[0]):
        raise InputError(f"{path.name} has one column. Separate the columns with commas, tabs or semicolons.")
    wanted = {name.casefold() for name in as_text}
    return _collect(
        path.name, names, rows, lambda name: name.casefold() in wanted, Marks(decimal, separator == ";")
    )


def _collect(
    source: str, names: list[str], rows: Iterator[Row], is_text: Callable[[str], bool], marks: Marks
) -> Table:
    width = len(names)
    written: dict[int, list[str]] = {at: [] for at, name in enumerate(names) if at == 0 or is_text(name)}
    table = Table(source, names, [], np.empty(0), defaultdict(dict), written)
    blocks = []
    dotted: dict[int, dict[int, str]] = defaultdict(dict)  # numbers with a dot, if commas may be decimal
    commas = marks.given == "," or marks.semicolons
    while chunk := list(islice(rows, max(1, CELLS_AT_ONCE // width))):
        first = len(table.lines)
        table.lines += [line for line, _ in chunk]
        cells = np.array([_fitted(row, names, source) for row in chunk], dtype=object)
        for column, texts in written.items():
            texts += map(str.strip, cells[:, column])
        block = pd.to_numeric(cells.ravel(), errors="coerce").astype(np.float64).reshape(cells.shape)
        for row, column in np.argwhere(np.isnan(block)).tolist():
            if (word := cells[row, column].strip()).casefold() not in NO_NUMBER:
                table.words[column][first + row] = word
                commas = commas or marks.form(word) is not None
        if commas:
            for row, column in np.argwhere(~np.isnan(block)).tolist():
                if "." in cells[row, column]:
                    dotted[column][first + row] = cells[row, column].strip()
        blocks.append(block)
    table.numbers = np.concatenate(blocks)
    table.words = dict(table.words)
    _read_commas(table, marks, dotted)
    return table


def _fitted(row: Row, names: list[str], source: str) -> list[str]:
    """One cell for each name. Only empty cells, or cells under no name, may be extra or absent."""
    line, cells = row
    if len(cells) == len(names):
        return cells
    if any(map(str.strip, cells[len(names) :])) or any(names[len(cells) :]):
        raise InputError(
            f"{source}, line {line}: found {len(cells):,} cells where the header has {len(names):,}. Complete "
            "or remove the row, and put quotation marks around any cell that holds the separator."
        )
    return (cells + [""] * len(names))[: len(names)]


def _read_commas(table: Table, marks: Marks, dotted: dict[int, dict[int, str]]) -> None:
    """Turn the words that are numbers with a comma into numbers."""
    numeric = []
    for column, words in table.words.items():
        forms = {row: marks.form(word) for row, word in words.items() if "," in word}
        others = len(words) - sum(form is not None for form in forms.values())
        # A column of text may hold a cell such as "1,2" by chance.
        if others < len(words) and others <= len(table) / 2:
            numeric.append(column)
            for form in Counter(forms.values()):
                if form is not None and form not in marks.seen:
                    row = next(row for row in forms if forms[row] == form)
                    marks.seen[form] = f"{table.cell(row, column)} ({words[row]})"
    if not numeric and marks.given != ",":
        return
    for column, cells in dotted.items():
        # A label such as 1.5 says nothing of how the measurements were written.
        if column not in table.written and "point" not in marks.seen:
            for row in (row for row, cell in cells.items() if not DOT_GROUPED.fullmatch(cell)):
                marks.seen["point"] = f"{table.cell(row, column)} ({cells[row]})"
                break
    decimal = marks.decimal()
    if decimal == ",":
        for column, cells in dotted.items():
            table.words.setdefault(column, {}).update(cells)
            table.numbers[list(cells), column] = np.nan
    for column in list(table.words):
        words = table.words[column]
        for row, word in list(words.items()):
            if (value := parse(word, decimal)) is not None:
                table.numbers[row, column] = value
                del words[row]
        if not words:
            del table.words[column]
