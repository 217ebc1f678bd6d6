"""The values of a table's features. A category has a 0/1 column for each of its values."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...arrays import Rows, Values
from ...errors import InputError, listing
from ...grouping import grouped
from ..dataset import Dataset
from ..outliers import constant_up_to_rounding
from ..precision import extremes, is_small, narrowed, needs_double
from ..sparse import Features, SparseValues, column_extremes, joined, missing_counts
from .table import NO_LABEL, PART_ADVICE, Named, Table, check_cells, is_blank, refuse_huge


def feature_columns(table: Table, name: str) -> list[int]:
    """The table's columns for a feature. A sample column counts only if no measurement has its name."""
    if table.stored and table.stored.find_all(name):
        return []
    found = table.find_all(name)
    return (
        found
        if len(found) < 2
        else [at for at in found if at not in table.annotations and at != table.index] or found
    )


def category_labels(table: Table, column: int, rows: Rows) -> list[str]:
    """A category's value in these rows, which is empty where it is missing."""
    texts = table.text(column)
    return ["" if texts[row].casefold() in NO_LABEL else texts[row] for row in rows]


@dataclass(frozen=True)
class Wanted:
    """The features to take from a table."""

    features: list[str]  # the name of each column; a category's columns all have its name
    levels: Mapping[int, str]  # by column, the value that each of a category's stands for
    categories: Mapping[str, list[str]]  # each category's values in training
    zero_if_blank: Collection[str] = ()

    def only(self, columns: list[int]) -> "Wanted":
        """Some of these columns."""
        levels = {place: self.levels[at] for place, at in enumerate(columns) if at in self.levels}
        return replace(self, features=[self.features[at] for at in columns], levels=levels)


def feature_values(table: Table, rows: Rows, wanted: Wanted, notes: list[str]) -> Features:
    """These features of a table, wherever they stand in it. Columns that share a name are averaged."""
    features, levels = wanted.features, wanted.levels
    stored = table.stored or Named(table.source, [])
    if absent := [name for name in features if not (table.find_all(name) or stored.find_all(name))]:
        raise InputError(
            f"{table.source} lacks {len(set(absent)):,} of the features that are needed: "
            f"{listing(dict.fromkeys(absent), 30)}."
        )
    if not stored.names:
        return _own_values(table, rows, wanted, notes)
    in_store = np.array(
        [at not in levels and bool(stored.find_all(name)) for at, name in enumerate(features)]
    )
    theirs, own = np.flatnonzero(in_store).tolist(), np.flatnonzero(~in_store).tolist()
    others = _own_values(table, rows, wanted.only(own), notes)
    if not theirs:
        return others
    x = _stored_values(table, rows, [features[at] for at in theirs], notes)
    if not own:
        return x
    x = joined([x, others if needs_double(extremes(others)).any() else others.astype(x.dtype)], axis=1)
    return x if max(theirs) < min(own) else x.take(np.argsort([*theirs, *own]).tolist(), axis=1)


def _own_values(table: Table, rows: Rows, wanted: Wanted, notes: list[str]) -> Values:
    """The features that are columns of the table itself."""
    features, levels = wanted.features, wanted.levels
    names = [name for place, name in enumerate(features) if place not in levels]
    columns, counts = _flattened(feature_columns(table, name) for name in names)
    values = table.values(columns, rows, "; data.drop leaves out a whole column")
    if zeros := set(wanted.zero_if_blank):
        values[is_blank(values) & np.repeat([name in zeros for name in names], counts).astype(bool)] = 0
    values = _merged(values, counts)
    notes += _on_repeats(table, names, counts)
    if not levels:
        return values
    x = np.empty((len(rows), len(features)), values.dtype)
    x[:, [place for place in range(len(features)) if place not in levels]] = values
    for name, places in grouped(levels, features.__getitem__).items():
        known = {level.casefold() for level in wanted.categories[name]}
        written = category_labels(table, feature_columns(table, name)[0], rows)
        texts = np.array([text.casefold() for text in written])
        x[:, places] = texts[:, None] == [levels[place].casefold() for place in places]
        x[np.flatnonzero(~np.isin(texts, list(known)))[:, None], places] = np.nan
        if new := sorted({text for text in written if text and text.casefold() not in known}):
            notes.append(
                f"{table.source}, column {name!r}: {listing(new)} did not occur in training, "
                "and count as missing."
            )
    return x


def _flattened(found: Iterable[list[int]]) -> tuple[list[int], Rows]:
    """The columns of all features in a row, and how many each feature has."""
    columns, counts = list[int](), list[int]()
    for own in found:
        columns += own
        counts.append(len(own))
    return columns, np.array(counts, dtype=np.int64)


def _stored_values(table: Table, rows: Rows, names: list[str], notes: list[str]) -> Features:
    """Features from a table's large matrix. They stay sparse if they are many and that saves memory."""
    assert table.stored is not None
    columns, counts = _flattened(map(table.stored.find_all, names))
    notes += _on_repeats(table, names, counts)
    order, cells = np.argsort(columns), len(rows) * len(columns)
    x = table.stored.read(rows, np.array(columns)[order])
    if isinstance(x, np.ndarray) or is_small(cells) or 2 * x.nnz > cells:
        check_cells(table.source, len(rows), len(names), PART_ADVICE)
        x = narrowed(x if isinstance(x, np.ndarray) else x.toarray())
        result: Features = _merged(x if (np.diff(order) > 0).all() else x.take(order.argsort(), 1), counts)
    else:
        result = SparseValues.averaging(x, np.repeat(np.arange(len(names)), counts)[order])
    refuse_huge(column_extremes(result), lambda _, at: f"{table.source}, feature {names[at]!r}")
    return result


def _merged(x: Values, counts: Rows) -> Values:
    """One column for each feature: the mean of the known values in this many adjacent columns."""
    if not len(repeated := np.flatnonzero(counts > 1)):
        return x
    result, copies = x.take(np.cumsum(counts) - counts, axis=1), x[:, np.repeat(counts > 1, counts)]
    starts = np.cumsum(counts[repeated]) - counts[repeated]
    known = np.add.reduceat(~np.isnan(copies), starts, axis=1, dtype=np.int64)
    means = np.add.reduceat(np.nan_to_num(copies), starts, axis=1) / np.maximum(known, 1)
    result[:, repeated] = np.where(known > 0, means, result[:, repeated])
    return result


def _on_repeats(table: Table, names: Sequence[str], counts: Rows) -> Iterator[str]:
    if repeated := [names[at] for at in np.flatnonzero(counts > 1).tolist()]:
        yield (
            f"{len(repeated):,} feature name(s) occur more than once in {table.source}, and each is merged "
            f"into the mean of its known values: {listing(repeated, 4)}."
        )


def remarks(data: Dataset) -> Iterator[str]:
    """What should be said of categories, and of the training rows' missing values and constant features.

    A sparse matrix is judged by all its rows.
    """
    if categories := dict.fromkeys(data.features[column] for column in sorted(data.levels)):
        yield f"Text read as categories, each one feature: {listing(categories)}."
    x = data.x if isinstance(data.x, SparseValues) else data.x[: len(data.train)]
    if count := int(missing_counts(x)[np.unique(data.owners)].sum()):
        yield f"{count:,} missing value(s) take their column's mean over each fit's training rows."
    low, high = column_extremes(x)
    flat = ~(high > low)
    flat[constant_up_to_rounding(x)] = True
    if flat.all():
        raise InputError(f"Every feature is constant or empty: {listing(data.features)}.")
    if flat.any():
        names = (data.features[at] for at in np.flatnonzero(flat))
        yield f"{flat.sum():,} constant or empty feature(s) cannot be selected: {listing(names, 4)}."
