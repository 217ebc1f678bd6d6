"""Tables made from tables: cut, put side by side, or stacked. Each cell remembers where it was."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

import numpy as np

from ...arrays import Rows
from ...errors import listing
from ..precision import narrowed
from .table import BLANK, Named, Stored, Table, check_cells
from .text_cells import from_columns


def rows_of(table: Table, rows: Sequence[int]) -> Table:
    """These rows of a table, in this order. A row may be taken twice."""
    if list(rows) == list(range(len(table))):
        return table
    index, where, stored = np.array(rows, dtype=np.int64), table.outline(), table.stored
    words = {
        at: {new: own[old] for new, old in enumerate(rows) if old in own} for at, own in table.words.items()
    }
    return replace(
        table,
        lines=[table.lines[row] for row in rows],
        numbers=table.numbers[index],
        words={at: own for at, own in words.items() if own},
        written={at: [texts[row] for row in rows] for at, texts in table.written.items()},
        exact={at: values[index] for at, values in table.exact.items()},
        stored=stored and replace(stored, read=lambda some, columns: stored.read(index[some], columns)),
        origin=lambda row, column: where.cell(rows[row], column),
    )


def beside(source: str, parts: Sequence[tuple[Table, Sequence[int]]]) -> Table:
    """Some columns of each of these tables, which have the same rows. The first gives the sample names."""
    first, starts = parts[0][0], [0, *accumulate(len(columns) for _, columns in parts)]
    check_cells(source, len(first), starts[-1])
    outlines = [(table.outline(), columns) for table, columns in parts]

    def origin(row: int, column: int) -> str:
        part = bisect_right(starts, column) - 1
        return outlines[part][0].cell(row, outlines[part][1][column - starts[part]])

    largest = max((table.numbers for table, _ in parts), key=np.size)
    names = [table.names[at] for table, columns in parts for at in columns]
    numbers = np.empty((len(first), len(names)), largest.dtype)
    result = Table(source, names, first.lines, numbers, stored=first.stored, origin=origin)
    for (table, columns), start in zip(parts, starts, strict=False):
        places = dict(zip(columns, range(start, start + len(columns)), strict=True))
        for row in range(0, len(table), step := 1 + 2**20 // max(len(columns), 1)):
            own = table.numbers[row : row + step]
            with np.errstate(over="ignore"):
                numbers[row : row + step, start : start + len(columns)] = (
                    own if columns == range(len(table.names)) else own.take(columns, axis=1)
                )
        if table.numbers.itemsize > numbers.itemsize:
            result.exact |= {new: table.numbers[:, old] for old, new in places.items()}
        for kind in ("words", "written", "exact"):
            getattr(result, kind).update(
                {places[at]: v for at, v in getattr(table, kind).items() if at in places}
            )
        result.annotations |= {places[at] for at in table.annotations if at in places}
        result.categorical |= {places[at] for at in table.categorical if at in places}
        result.notes += [note for note in table.notes if note not in result.notes]
        result.layout |= table.layout
        result.hint = table.hint or result.hint
        if table is first and first.index is not None:
            result.index = places.get(first.index, result.index)
    return result


def annotated(table: Table, about: Table) -> Table:
    """With another table's columns as its sample columns. Of two files, a shared column is the other's."""
    own: Sequence[int] = range(len(table.names))
    theirs = list(range(len(about.names)))
    if about.source != table.source:  # within one file, a repeated name must not hide a measurement
        key = None if table.index is None else table.names[table.index]
        theirs = [at for at in theirs if not key or about.names[at] != key]
        if not (hidden := set(about.names) - {key, ""}).isdisjoint(table.names):
            own = [at for at in own if table.names[at] not in hidden]
    about = replace(about, annotations=set(theirs), written={at: about.text(at) for at in theirs})
    return beside(table.source, [(table, own), (about, theirs)])


def shared_columns(tables: Sequence[Named], skipped: int | None = None) -> list[list[int]]:
    """For each table, its columns of the names that all have. Repeats of a name are paired in turn."""
    places: list[list[int]] = [[] for _ in tables]
    for name in dict.fromkeys(name for at, name in enumerate(tables[0].names) if name and at != skipped):
        if all(found := [table.find_all(name) for table in tables]):
            # With as many of each as the least common multiple, a name's mean is the same as in its own file.
            count = (
                min(int(np.lcm.reduce([len(each) for each in found])), 10_000)
                if max(map(len, found)) > 1
                else 1
            )
            for own, columns in zip(places, found, strict=True):
                own += [columns[turn % len(columns)] for turn in range(count)]
    return places


def stacked(tables: list[Table], names: list[str], environment: str) -> Table:
    """The columns that all have, matched by name, and one more that gives each row its table's name."""
    if not all(table.stored for table in tables):
        tables = [in_memory(table) for table in tables]
    first, places = tables[0], shared_columns(tables, tables[0].index)
    if indexed := all(table.index is not None for table in tables):
        places = [[table.index or 0, *own] for table, own in zip(tables, places, strict=True)]
    source, starts = " + ".join(table.source for table in tables), [0, *accumulate(map(len, tables))]
    cut = [beside(table.source, [(table, own)]) for table, own in zip(tables, places, strict=True)]
    outlines = [table.outline() for table in cut]

    def origin(row: int, column: int) -> str:
        part = bisect_right(starts, row) - 1
        return outlines[part].cell(row - starts[part], column)

    numbers = np.concatenate([table.numbers for table in cut])
    result = Table(source, cut[0].names, list(range(starts[-1])), numbers, origin=origin, layout=first.layout)
    result.index = 0 if indexed else None
    for table, start in zip(cut, starts, strict=False):
        for at, words in table.words.items():
            result.words.setdefault(at, {}).update({start + row: word for row, word in words.items()})
        for at in table.written.keys() - result.written.keys():
            result.written[at] = [text for each in cut for text in each.text(at)]
        for at in table.exact.keys() - result.exact.keys():
            result.exact[at] = np.concatenate([each.exact.get(at, each.numbers[:, at]) for each in cut])
        result.annotations |= table.annotations
        result.categorical |= table.categorical
        result.notes += table.notes
    for table, own in zip(tables, places, strict=True):
        result.notes += _on_lost_columns(table, {*own, *table.annotations})
    if first.stored:
        result.stored = _stacked_stores(
            source, [table.stored for table in tables if table.stored], starts, result
        )
    labels = [name for name, table in zip(names, tables, strict=True) for _ in range(len(table))]
    return annotated(result, from_columns(source, [(environment, labels)]))


def _on_lost_columns(table: Named, used: set[int]) -> list[str]:
    if lost := [name for at, name in enumerate(table.names) if name and at not in used]:
        return [
            f"Left out {len(lost):,} column(s) of {table.source} that another file lacks: {listing(lost, 4)}."
        ]
    return []


def _stacked_stores(source: str, stores: list[Stored], starts: list[int], table: Table) -> Stored:
    from scipy import sparse

    places = shared_columns(stores)
    for store, own in zip(stores, places, strict=True):
        table.notes += _on_lost_columns(store, set(own))

    def read(rows: Rows, columns: Rows) -> Any:
        """The rows of a stacked table are only ever taken in order."""
        by_file = np.split(rows, np.searchsorted(rows, starts[1:-1]))
        parts = [
            store.read(some - start, np.array(own, dtype=np.int64)[columns])
            for store, own, some, start in zip(stores, places, by_file, starts, strict=False)
        ]
        if any(map(sparse.issparse, parts)):
            return sparse.vstack([sparse.csr_array(part) for part in parts], format="csr")
        return np.concatenate(parts)

    return Stored(source, [stores[0].names[at] for at in places[0]], read)


def in_memory(table: Table) -> Table:
    """The table with its stored features as ordinary columns, in front of the others."""
    if (stored := table.stored) is None:
        return table
    check_cells(table.source, len(table), len(stored.names))
    values = stored.read(np.arange(len(table)), np.arange(len(stored.names)))
    features = from_matrix(
        table.source, stored.names, values if isinstance(values, np.ndarray) else values.toarray()
    )
    result = beside(table.source, [(features, range(len(stored.names))), (table, range(len(table.names)))])
    return replace(result, index=None if table.index is None else len(stored.names) + table.index)


def from_matrix(source: str, names: list[str], x: Any) -> Table:
    """A table that holds only numbers. A NaN among them counts as an empty cell."""
    numbers = narrowed(x)
    numbers = np.where(np.isnan(numbers), np.array(BLANK, numbers.dtype), numbers)
    return Table(source, names, list(range(1, len(x) + 1)), numbers, unit="row")
