"""Tables with features in rows: which of their columns are samples, and the table the other way round."""

from collections.abc import Collection, Sequence
from itertools import takewhile

import numpy as np

from ...errors import InputError, listing
from .conventions import MEASURES, describes_features, flagged_rows
from .table import Table

#: In a column of feature names, these say that the feature has none.
NAMELESS = frozenset({"NA", "---", "?", "#N/A"})


def has_features_in_rows(table: Table, sought: Collection[str]) -> bool:
    """Whether more of these names of columns stand down the table's first column than along its header."""
    wanted = {name.casefold() for name in sought} - {table.names[0].casefold(), ""}
    across, down = (
        len(wanted.intersection(map(str.casefold, edge)))
        for edge in (table.names[1:], table.text(key_of(table)))
    )
    return down > across


def counts_rows(table: Table, column: int = 0) -> bool:
    """Whether a column only numbers the rows, from 0 or from 1."""
    return bool(table.numbers[0, column] in (0, 1) and (np.diff(table.numbers[:, column]) == 1).all())


def _text_columns(table: Table) -> list[int]:
    return sorted(at for at, words in table.words.items() if len(words) > len(table) / 2)


def key_of(table: Table, first_is_a_sample: bool = False) -> int:
    """The column of names. It is the first, unless that holds a sample, row numbers or decimals. It is then
    the column of text with the most different values."""
    if table.row_names is not None:
        return table.row_names
    has_decimals = (np.nan_to_num(table.numbers[:, 0], posinf=0, neginf=0) % 1 > 0).mean() > 0.5
    if first_is_a_sample or has_decimals or counts_rows(table):
        return max(_text_columns(table), key=lambda at: len(set(table.words[at].values())), default=0)
    return 0


def _numeric_columns(table: Table, key: int) -> list[int]:
    """The columns that could be samples, by their contents and their names."""
    empty = np.isnan(np.fmax.reduce(table.numbers, axis=0))
    texts = {*_text_columns(table), *(at for at in table.words if empty[at])} - {key}
    columns = range(len(table.names))
    if 2 * len(texts) > len(columns) and not any(_framed(table, columns, frame) for frame in MEASURES):
        texts = set()  # it is the rows that hold text
    skipped = {key, *texts, *table.annotations, *([0] if counts_rows(table) else [])}
    return [
        at
        for at, name in enumerate(table.names)
        if at not in skipped and (name or not empty[at]) and not describes_features(name)
    ]


def _frame(names: Sequence[str]) -> tuple[str, str]:
    """The whole words with which all these names start, and those with which they end."""
    words = [name.split(" ") for name in names]
    start, end = (
        [same[0] for same in takewhile(lambda same: len(set(same)) == 1, zip(*lists, strict=False))]
        for lists in ([each[:-1] for each in words], [each[:0:-1] for each in words])
    )
    return "".join(f"{word} " for word in start), "".join(f" {word}" for word in reversed(end))


def _framed(table: Table, columns: Sequence[int], frame: Sequence[str]) -> list[int]:
    return [
        at for at in columns if table.names[at].startswith(frame[0]) and table.names[at].endswith(frame[1])
    ]


def transposed(table: Table, labelled: list[int] | None = None, frame: Sequence[str] | None = None) -> Table:
    """One column names the features, and the header the samples.

    With labels, the samples are the `labelled` columns. Without, they are the numeric ones, or those whose
    names have the `frame` of words that the training samples had, such as `LFQ intensity`.
    """
    key, layout = key_of(table), dict(table.layout)
    numeric = _numeric_columns(table, key)
    frames = [frame or ("", ""), *MEASURES]
    if labelled is not None:
        frames = [_frame([table.names[at] for at in labelled])]
    samples = next((own for each in frames if any(each) and (own := _framed(table, numeric, each))), numeric)
    if labelled is not None and len(samples) < len(numeric):
        layout["sample_frame"] = frames[0]
    kept = samples if labelled is None else labelled
    if not kept:
        raise InputError(f"{table.source} has features in rows, but no column of numbers that is a sample.")

    notes = [*table.notes]
    used = {key, *samples, *kept}
    if others := [name for at, name in enumerate(table.names) if name and at not in used]:
        notes.append(f"Left out column {listing(others)}: it describes the features.")
    if unlabelled := sorted(set(samples) - set(kept)):
        notes.append(on_unlabelled(table.source, [table.names[at] for at in unlabelled]))
    features = ["" if name in NAMELESS else name for name in table.text(key)]
    rows = np.arange(len(table))
    if features[-1].casefold() in ("total", "sum") and len(table) > 1:
        notes.append(f"Left out the last row, {features[-1]!r}: it adds up the others.")
        rows = rows[:-1]
    for flag, marked in flagged_rows(table).items():
        notes.append(
            f"Left out {len(marked):,} row(s) marked {flag!r}: {listing((features[at] for at in marked), 3)}."
        )
        rows = np.setdiff1d(rows, marked)

    numbers = np.full((len(kept), 1 + len(rows)), np.nan, table.numbers.dtype)
    for start in range(0, len(rows), step := 1 + 2**16 // len(kept)):  # a piece at a time stays in the cache
        numbers[:, 1 + start : 1 + start + step] = (
            table.numbers[rows[start : start + step]].take(kept, axis=1).T
        )
    places = np.full(len(table), -1)
    places[rows] = 1 + np.arange(len(rows))
    names = [table.names[key], *(features[row] for row in rows.tolist())]
    turned = Table(table.source, names, kept, numbers, index=0, notes=notes, layout=layout)
    turned.written = {
        int(places[row]): [cells[at] for at in kept]
        for row, cells in table.written_rows.items()
        if places[row] > 0
    }
    turned.written[0] = [table.names[at] for at in kept]
    for place, column in enumerate(kept):
        for row, word in table.words.get(column, {}).items():
            if places[row] > 0:
                turned.words.setdefault(int(places[row]), {})[place] = word
    where = table.outline()
    turned.origin = lambda row, column: (
        f"{where.cell(rows[column - 1], kept[row])} ({names[column]!r})"
        if column
        else f"{where.source}, column {kept[row] + 1}"
    )
    return turned


def on_unlabelled(source: str, names: list[str]) -> str:
    """The note on samples that the labels lack."""
    return f"Left out {len(names):,} sample(s) of {source} that have no labels: {listing(names)}."
