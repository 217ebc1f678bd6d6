"""A table's cells: as numbers wherever they are numbers, and as written wherever that matters."""

import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ...arrays import Flags, Rows, Values
from ...errors import InputError, listing, suggestion
from ...grouping import grouped
from ..precision import extremes, is_small, needs_double

#: Where a label is expected, these mean that there is none. `None` and `null` can be classes.
NO_LABEL = frozenset(
    {"", "na", "nan", "n/a", "#n/a", "<na>", "?", "'--"}
    | {f"[{why}]" for why in ("not available", "not applicable", "not evaluated", "unknown", "discrepancy")}
)
NO_NUMBER = NO_LABEL | {"none", "null", "-", "."}
#: Missing among numbers, but a value among words: no treatment, a negative test.
WORD_OR_MISSING = ("-", "none", "None", "NONE")
#: The NaN that stands for each usual spelling of a missing number. A few must be told apart later, so their
#: NaNs differ in bits that single precision has too.
GAPS: dict[str, float] = dict.fromkeys(("NA", "N/A", "n/a", "#N/A", "null", "NULL", "?", "."), np.nan) | {
    spelling: float(np.array((0x7FF8 + number) << 48).view(np.float64))
    for number, spelling in enumerate(("", *WORD_OR_MISSING), 1)
}
BLANK = GAPS[""]
PART_ADVICE = "Choose a part with data.where or data.features."
MOST_CELLS = 2**29
FILE = "(file)"  # the column that names each row's file, when several are stacked

#: By column and row, some cells as they were written.
Words = dict[int, dict[int, str]]


def is_gap(numbers: Values, spelling: str) -> Flags:
    """Which of a table's numbers come from cells that are empty, or hold a word of WORD_OR_MISSING."""
    bits = f"i{numbers.itemsize}"
    return np.asarray(numbers.view(bits) == np.array(GAPS[spelling], numbers.dtype).view(bits))


def is_blank(numbers: Values) -> Flags:
    """Which of a table's numbers come from empty cells."""
    return is_gap(numbers, "")


def is_too_large(rows: int, columns: int) -> bool:
    """Whether a dense table of this shape cannot be held."""
    return rows * columns > MOST_CELLS


def check_cells(source: str, rows: int, columns: int, advice: str = "") -> None:
    """Refuse a dense table that is too large to hold."""
    if is_too_large(rows, columns):
        raise InputError(
            f"{source} holds {rows:,} × {columns:,} values, and a dense table may have {MOST_CELLS:,}. "
            + (advice or "Use a part of it.")
        )


@dataclass(eq=False)
class Named:
    """Columns that are looked up by name."""

    source: str
    names: list[str]

    @cached_property
    def _last(self) -> dict[str, int]:
        return dict(zip(self.names, range(len(self.names)), strict=True))

    @cached_property
    def repeated(self) -> dict[str, list[int]]:
        """The columns of each name that several have."""
        earlier = (at for at, name in enumerate(self.names) if self._last[name] != at)
        return {
            name: [*own, self._last[name]] for name, own in grouped(earlier, self.names.__getitem__).items()
        }

    @cached_property
    def _spellings(self) -> dict[str, list[str]]:
        return grouped((name for name in self._last if name != name.casefold()), str.casefold)

    def find_all(self, name: str) -> list[int]:
        """The columns of that name or, failing that, of the only one that differs in letter case alone."""
        if name not in self._last:
            folded = name.casefold()
            alike = [each for each in (folded, *self._spellings.get(folded, ())) if each in self._last]
            if len(alike) > 1:
                raise InputError(f"{self.source}: {name!r} could be any of the columns {listing(alike)}.")
            if not alike:
                return []
            name = alike[0]
        return self.repeated.get(name) or [self._last[name]]


@dataclass(eq=False)
class Stored(Named):
    """A large matrix of features. It is read once it is known which rows and columns are needed."""

    #: Gives these rows and columns, as an array or as a sparse matrix.
    read: Callable[[Rows, Rows], Any]


@dataclass(eq=False)
class Table(Named):
    """The rows and named columns of a file, or of several that were put together."""

    lines: list[int]  # of each row in the file
    numbers: Values  # NaN where a cell is missing or is a word; single precision only in a large table
    words: Words = field(default_factory=dict)  # the cells that are neither numbers nor missing
    #: Whole columns as text: the first, and those that the reader was told of.
    written: dict[int, list[str]] = field(default_factory=dict)
    #: Whole rows as text: those that start with a name that the reader was told of.
    written_rows: dict[int, list[str]] = field(default_factory=dict)
    #: The columns whose digits matter, where `numbers` has single precision.
    exact: dict[int, Values] = field(default_factory=dict)
    index: int | None = None  # the column of sample names, if the format has one
    row_names: int | None = None  # one that the format says names the rows, be they samples or features
    annotations: set[int] = field(default_factory=set)  # columns about the samples, not measured on them
    categorical: set[int] = field(default_factory=set)  # columns that the file declares to be categories
    stored: Stored | None = None  # further features
    blocks: dict[str, str] = field(default_factory=dict)  # by a feature's name, the block that it came from
    unit: str = "line"
    hint: str = ""  # where else to look for a column that it lacks
    #: For a table that was made from others, where each cell came from.
    origin: Callable[[int, int], str] | None = None
    notes: list[str] = field(default_factory=list)
    #: What was found out about the file's layout, and will hold for new samples too.
    layout: dict[str, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.lines)

    def find(self, name: str) -> int | None:
        """The one column of that name, if there is any. A sample column goes before a feature."""
        found = self.find_all(name)
        if len(found := [at for at in found if at in self.annotations] or found) > 1:
            places = ", ".join(str(at + 1) for at in found)
            raise InputError(
                f"{self.source}: {name!r} could be any of the columns {places}. Give each its own name."
            )
        return found[0] if found else None

    def column(self, name: str, key: str) -> int:
        """The column that the spec's `key` names. The error offers the sample columns, if there are any."""
        if (found := self.find(name)) is not None:
            return found
        about = [self.names[at] for at in sorted(self.annotations) if self.names[at]]
        advice = suggestion(name, about or [*(self.names[at] for at in sorted(self.words)), *self.names])
        if about and advice.endswith("?"):
            advice += f" Its sample columns are {listing(about, 16)}."
        raise InputError(f"{key}: {self.source} has no column {name!r}. {advice} {self.hint}".rstrip())

    def title(self, column: int) -> str:
        """A column's name or number, for a message."""
        return repr(self.names[column]) if self.names[column] else f"{column + 1} (unnamed)"

    def cell(self, row: int, column: int) -> str:
        """Where a cell stands in its file, for a message."""
        if self.origin is not None:
            return self.origin(row, column)
        return f"{self.source}, {self.unit} {self.lines[row]}, column {self.title(column)}"

    def outline(self) -> "Table":
        """The table without its values, which can still say where a cell stands."""
        return replace(self, numbers=np.empty((0, 0)), words={}, written={}, exact={})

    def text(self, column: int) -> list[str]:
        """As written if that was kept; else with its numbers spelled plainly, and its missing empty."""
        if column in self.written:
            return self.written[column]
        numbers = self.block(np.arange(len(self)), [column])[:, 0]
        words = {
            row: word for word in WORD_OR_MISSING for row in np.flatnonzero(is_gap(numbers, word)).tolist()
        }
        words |= self.words.get(column, {})
        return [words.get(row) or spelled(number) for row, number in enumerate(numbers.tolist())]

    def fill(self, column: int, other: "Table", source: int) -> None:
        """Overwrite a column with one of another table's."""
        self.numbers[:, column], self.written[column] = other.numbers[:, source], other.text(source)
        self.exact.pop(column, None)
        self.words.pop(column, None)
        if source in other.words:
            self.words[column] = other.words[source]

    def block(self, rows: Rows, columns: Sequence[int]) -> Values:
        """A copy of these numbers. They are in single precision only if they are many and lose nothing."""
        if len(rows) == len(self) and (np.diff(rows) == 1).all():
            values = self.numbers.take(columns, axis=1)
        else:
            values = self.numbers[np.ix_(rows, np.array(columns, dtype=np.int64))]
        exact = {place: self.exact[at][rows] for place, at in enumerate(columns) if at in self.exact}
        if is_small(values.size) or any(needs_double(extremes(each)) for each in exact.values()):
            values = values.astype(np.float64, copy=False)
        for place, each in exact.items():
            np.copyto(values[:, place], each, where=~np.isnan(values[:, place]))
        return values

    def values(self, columns: Iterable[int], rows: Rows, advice: str) -> Values:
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
        refuse_huge(values, lambda row, at: self.cell(rows[row], columns[at]))
        return values


def refuse_huge(values: Values, cell: Callable[[int, int], str]) -> None:
    """Stop at an infinity, or at a number whose square would overflow."""
    limit = np.float64(1e150)
    if (np.abs(extremes(values.ravel())) > limit).any():
        row, column = np.argwhere(np.abs(values) > limit)[0]
        raise InputError(
            f"{cell(row, column)}: found {values[row, column]}, which is out of range. "
            "Correct it, or leave the cell empty if it is missing."
        )


def spelled(number: float) -> str:
    """A number as plain text, and NaN as none."""
    return "" if number != number else repr(number).removesuffix(".0")


def cell_text(value: Any) -> str:
    """A typed value as a text file would hold it."""
    if value is None:
        return ""
    if isinstance(value, float | np.floating):
        return spelled(float(value))
    return unicodedata.normalize("NFC", value.decode() if isinstance(value, bytes) else str(value)).strip()
