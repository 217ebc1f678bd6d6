"""A table's cells: as numbers wherever they are numbers, and as written wherever that matters."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ...errors import InputError, listing, suggestion

#: Where a label is expected, these mean that there is none. `None` and `null` can be classes.
NO_LABEL = frozenset({"", "na", "nan", "n/a", "#n/a", "<na>", "?"})
NO_NUMBER = NO_LABEL | {"none", "null", "-", "."}
#: Missing among numbers, but a value among words: no treatment, a negative test.
WORD_OR_MISSING = frozenset({"none", "-"})
#: The NaN that stands for an empty cell. Its last bit tells it from that of a cell such as `NA`.
BLANK = float(np.array(0x7FF8000000000001).view(np.float64))


def is_blank(numbers: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Which of a table's numbers come from empty cells."""
    return np.asarray(numbers.view(np.int64) == np.array(BLANK).view(np.int64))


@dataclass(eq=False)
class Table:
    source: str
    names: list[str]
    lines: list[int]  # of each row in the file
    numbers: NDArray[np.float64]  # NaN where a cell is missing or is a word
    words: dict[int, dict[int, str]]  # by column and row: the cells that are neither numbers nor missing
    written: dict[int, list[str]]  # whole columns as text: the first, and those that the reader was told of
    words_or_missing: dict[int, dict[int, str]] = field(
        default_factory=dict
    )  # like `words`, for WORD_OR_MISSING
    #: Whole rows as text: those that start with a name that the reader was told of.
    written_rows: dict[int, list[str]] = field(default_factory=dict)
    index: int | None = None  # the column of sample names, if the format has one
    annotations: set[int] = field(default_factory=set)  # columns about the samples, not measured on them
    unit: str = "line"
    #: For a table that was made from others, where each cell came from.
    origin: Callable[[int, int], str] | None = None
    notes: list[str] = field(default_factory=list)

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
            places = ", ".join(str(at + 1) for at in found)
            raise InputError(
                f"{self.source}: {name!r} could be any of the columns {places} "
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
        if self.origin is not None:
            return self.origin(row, column)
        return f"{self.source}, {self.unit} {self.lines[row]}, column {self.title(column)}"

    def text(self, column: int) -> list[str]:
        """As written if that was kept; else with its numbers spelled plainly, and its missing empty."""
        if column in self.written:
            return self.written[column]
        words = self.words.get(column, {}) | self.words_or_missing.get(column, {})
        return [
            words.get(row) or spelled(number) for row, number in enumerate(self.numbers[:, column].tolist())
        ]

    def take(self, column: int, other: "Table", source: int, rows: Iterable[int]) -> None:
        """Fill a column from these rows of another table's."""
        rows = list(rows)
        self.numbers[:, column] = other.numbers[rows, source]
        texts = other.text(source)
        self.written[column] = [texts[row] for row in rows]
        self.words.pop(column, None)
        if words := other.words.get(source):
            self.words[column] = {place: words[row] for place, row in enumerate(rows) if row in words}

    def block(self, rows: NDArray[np.int64], columns: list[int]) -> NDArray[np.float64]:
        return (self.numbers if len(rows) == len(self) else self.numbers[rows]).take(columns, axis=1)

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
        values = self.block(rows, columns)
        # Beyond this a square overflows.
        if (huge := (values > 1e150) | (values < -1e150)).any():
            row, at = np.argwhere(huge)[0]
            raise InputError(
                f"{self.cell(rows[row], columns[at])}: found {values[row, at]}, which is out of range. "
                "Correct it, or leave the cell empty if it is missing."
            )
        return values


def spelled(number: float) -> str:
    return "" if number != number else repr(number).removesuffix(".0")
