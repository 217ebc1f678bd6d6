"""Tables made from tables: turned, joined to their labels, or stacked. Each cell remembers where it was."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from itertools import accumulate

import numpy as np

from ...errors import InputError, listing
from ...grouping import grouped
from .table import Table
from .text_cells import from_columns


def oriented(
    table: Table, orientation: str, columns: Collection[str], samples: Collection[str] = ()
) -> Table:
    """With samples in rows. `columns` and `samples` are names that should be on one edge or the other."""
    if orientation == "auto" and table.index is None:
        across, down = (
            {name.casefold() for name in edge} for edge in (table.names[1:], table.text(_key(table)))
        )
        wanted, named = (
            {name.casefold() for name in names} - {table.names[0].casefold(), ""}
            for names in (columns, samples)
        )
        turned = len(wanted & down) > len(wanted & across)
        if named:
            turned = len(named & across) > max(len(named & down), len(across) / 2)
        orientation = "features_in_rows" if turned else orientation
    if orientation != "features_in_rows" or table.index is not None:
        return table
    if not _key(table) and table.names[0] in samples and not table.words.get(0):
        raise InputError(f"{table.source} has samples in columns, but no column of feature names. Add one.")
    table = transposed(table)
    table.notes.append(f"{table.source} has features in rows.")
    return table


def _text_columns(table: Table) -> list[int]:
    return sorted(at for at, words in table.words.items() if len(words) > len(table) / 2)


def counts_rows(table: Table, column: int = 0) -> bool:
    """Whether a column only numbers the rows, from 0 or from 1."""
    return bool(table.numbers[0, column] in (0, 1) and (np.diff(table.numbers[:, column]) == 1).all())


def _key(table: Table) -> int:
    """The column of names: the first, unless that numbers the rows or holds decimals, and another holds
    text."""
    plain = (
        counts_rows(table) or (np.nan_to_num(table.numbers[:, 0], posinf=0, neginf=0) % 1 > 0).mean() > 0.5
    )
    return next(iter(_text_columns(table)), 0) if plain else 0


def transposed(table: Table) -> Table:
    """One column names the features, and the header the samples."""
    filled = (~np.isnan(table.numbers)).sum(0)
    key = _key(table)
    texts = [at for at in _text_columns(table) if at != key]
    if 2 * len(texts) > len(table.names):
        texts = []  # it is the rows that hold text
    skipped = {key, *texts, *([0] if counts_rows(table) else [])}
    kept = [at for at, name in enumerate(table.names) if at not in skipped and (name or filled[at])]
    numbers = np.full((len(kept), 1 + len(table)), np.nan)
    numbers[:, 1:] = table.numbers[:, kept].T
    written = {row + 1: [cells[at] for at in kept] for row, cells in table.written_rows.items()}
    turned = Table(
        table.source,
        [table.names[key], *table.text(key)],
        kept,
        numbers,
        {},
        written,
        index=0,
        notes=table.notes,
    )
    turned.written[0] = [table.names[at] for at in kept]
    for old, new in ((table.words, turned.words), (table.words_or_missing, turned.words_or_missing)):
        for place, column in enumerate(kept):
            for row, word in old.get(column, {}).items():
                new.setdefault(row + 1, {})[place] = word
    turned.origin = lambda row, column: (
        f"{table.cell(column - 1, kept[row])} ({turned.title(column)})"
        if column
        else f"{table.source}, column {kept[row] + 1}"
    )
    if texts:
        turned.notes.append(
            f"Left out column {listing(table.names[at] for at in texts)}: it describes the features."
        )
    return turned


def annotated(table: Table, about: Table, rows: list[int]) -> Table:
    """With these rows of another table beside it. A column that both have is taken from the other."""
    width, own = len(table.names), {name: at for at, name in enumerate(table.names) if name}
    if about.source == table.source:
        own = {}  # parts of one file, where a repeated name must not hide a measurement
    fresh = [at for at, name in enumerate(about.names) if name not in own]
    places = {
        own[name]: at for at, name in enumerate(about.names) if name in own and own[name] != table.index
    }
    places |= dict(enumerate(fresh, width))
    result = replace(
        table,
        names=[*table.names, *(about.names[at] for at in fresh)],
        numbers=np.pad(table.numbers, ((0, 0), (0, len(fresh)))),
        words=dict(table.words),
        written=dict(table.written),
        annotations=table.annotations | set(places),
        origin=lambda row, at: about.cell(rows[row], places[at]) if at in places else table.cell(row, at),
        notes=[*table.notes, *about.notes],
    )
    for column, source in places.items():
        result.take(column, about, source, rows)
    return result


def _names_column(labels: Table, table: Table, key: int) -> int:
    """The column of the labels that has the most of the table's sample names."""
    names, title = table.text(key), table.names[key]
    if not title and names in ([str(row + first) for row in range(len(names))] for first in (0, 1)):
        raise InputError(
            f"{table.source} only numbers its rows, and labels are never joined by position. "
            "Give both tables a column of sample names, and name it in data.id."
        )
    wanted = set(map(str.casefold, names))
    shared = grouped(range(len(labels.names)), lambda at: len(wanted & {*map(str.casefold, labels.text(at))}))
    best = shared[max(shared)]
    best = [at for at in best if title and labels.names[at].casefold() == title.casefold()] or best
    if max(shared) == len(wanted) and any(labels.text(at) != labels.text(best[0]) for at in best):
        raise InputError(
            f"{labels.source}: the sample names could be in column {' or '.join(map(labels.title, best))}. "
            "Name the right one in data.id."
        )
    return best[0]


def joined(table: Table, labels: Table, id_column: str | None) -> Table:
    """By sample name, and never by position. Without `id_column`, the names are the table's first column,
    and the column of the labels that has the most of them."""
    key = None if id_column is None else table.find(id_column)
    key = (_key(table) if table.index is None else table.index) if key is None else key
    names = table.text(key)
    source = None if id_column is None else labels.find(id_column)
    if source is None:
        source = _names_column(labels, table, key)
    counts = Counter(labels.text(source))
    alike = grouped(counts, str.casefold)
    names = [
        name if name in counts or len(found := alike.get(name.casefold(), [])) != 1 else found[0]
        for name in names
    ]
    if absent := [name for name in names if name not in counts]:
        raise InputError(
            f"{labels.source} lacks {len(absent):,} of the {len(names):,} samples of "
            f"{table.source}: {listing(absent, 4)}. "
            f"Its column {labels.title(source)} has names such as {listing(counts, 3)}. Add them, "
            "or remove them from the data."
        )
    if repeated := [name for name in names if counts[name] > 1]:
        raise InputError(
            f"{labels.source} has more than one row for the sample {listing(repeated, 4)}. Keep one."
        )
    places = {name: row for row, name in enumerate(labels.text(source))}
    result = annotated(replace(table, index=key), labels, [places[name] for name in names])
    if unused := len(labels) - len(set(names)):
        result.notes.append(f"{unused:,} row(s) of {labels.source} name no sample of {table.source}.")
    return replace(result, source=f"{table.source} with {labels.source}")


def stacked(tables: list[Table], names: list[str], environment: str) -> Table:
    """The columns that all have, matched by name, and one more that gives each row its table's name."""
    first = tables[0]
    listed = [at for at, name in enumerate(first.names) if name and at != first.index]
    found = [[table.find(first.names[at]) for table in tables] for at in listed]
    if all(table.index is not None for table in tables):
        found.insert(0, [table.index for table in tables])
    places = (
        np.array([each for each in found if None not in each], dtype=np.int64)
        .reshape(-1, len(tables))
        .T.tolist()
    )
    starts = [0, *accumulate(map(len, tables))]
    parts = list(zip(tables, places, starts, strict=False))

    def origin(row: int, column: int) -> str:
        table, own, start = parts[bisect_right(starts, row) - 1]
        return table.cell(row - start, own[column])

    numbers = np.concatenate([table.numbers[:, own] for table, own, _ in parts])
    source = " + ".join(table.source for table in tables)
    result = Table(
        source, [first.names[at] for at in places[0]], list(range(starts[-1])), numbers, {}, {}, origin=origin
    )
    result.index = 0 if all(table.index is not None for table in tables) else None
    for table, own, start in parts:
        result.notes += table.notes
        for column, at in enumerate(own):
            for old, new in ((table.words, result.words), (table.words_or_missing, result.words_or_missing)):
                if at in old:
                    new.setdefault(column, {}).update({start + row: word for row, word in old[at].items()})
            if at in table.written and column not in result.written:
                result.written[column] = [
                    text for each, theirs, _ in parts for text in each.text(theirs[column])
                ]
            result.annotations |= {column} if at in table.annotations else set()
        shared = {*own, *table.annotations}
        if lost := [name for at, name in enumerate(table.names) if name and at not in shared]:
            result.notes.append(
                f"Left out {len(lost):,} column(s) of {table.source} that another file lacks: "
                f"{listing(lost, 4)}."
            )
    labels = [name for name, table in zip(names, tables, strict=True) for _ in range(len(table))]
    return annotated(result, from_columns(source, [(environment, labels)]), list(range(starts[-1])))
