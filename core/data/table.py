"""A table's cells: as numbers wherever they are numbers, and as written wherever that matters."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError, listing, suggestion

#: Where a label is expected, these mean that there is none. `None` and `null` can be classes.
NO_LABEL = frozenset({"", "na", "nan", "n/a", "#n/a", "<na>", "?"})
NO_NUMBER = NO_LABEL | {"none", "null", "-", "."}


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
        return f"{self.source}, line {self.lines[row]}, column {self.title(column)}"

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
