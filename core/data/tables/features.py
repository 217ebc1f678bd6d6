"""Which columns of a table are features, and their values. A category has a 0/1 column for each value."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...arrays import Rows, Values
from ...errors import InputError, listing, suggestion
from ...grouping import grouped
from ...spec.tables import TableData
from ..dataset import Dataset
from ..outliers import constant_up_to_rounding
from ..precision import extremes, is_small, narrowed, needs_double
from ..sparse import Features, SparseValues, column_extremes, joined, missing_counts
from .conventions import names_no_feature, on_dates
from .endpoints import Endpoints, may_name_an_endpoint
from .identifiers import identifiers, names_a_sample
from .numbers import DECORATED
from .outcome import are_measurements, refuse_twins
from .samples import Samples
from .table import NO_LABEL, PART_ADVICE, Named, Table, check_cells, is_blank, refuse_huge

FEW_VALUES = 20  # of a text column that is a category without being asked for
MOST_VALUES = 1000


def choose_features(
    samples: Samples, spec: TableData
) -> tuple[list[str], dict[int, str], dict[str, list[str]]]:
    """The name of each column, the value that each of a category's stands for, and each category's values."""
    table, rows = samples.parts[0].table, samples.parts[0].rows
    dropped = _listed(table, spec.drop, "data.drop")
    asked: set[int] = set()
    for key, names in (("data.features", spec.features or []), ("data.keep", spec.keep)):
        asked |= _listed(table, names, key)
        if clash := samples.taken & asked:
            raise InputError(
                f"{key} lists {listing(table.names[at] for at in clash)}, which has another role."
            )
    closed = {*samples.taken, *dropped, *asked, *table.annotations, table.index}
    others = [at for at in range(len(table.names)) if at not in closed] if spec.features is None else []

    numbers = table.block(rows, others)
    found = identifiers([table.names[at] for at in others], numbers)
    reasons = {others[at]: why for at, why in found.items()}
    reasons |= {
        at: ""
        for place, at in enumerate(others)
        if not table.names[at] and at not in table.words and np.isnan(numbers[:, place]).all()
    }
    reasons |= {at: "it is a tool's summary or decoy" for at in others if names_no_feature(table.names[at])}
    follow_up = _follow_up_columns(samples, set(others))
    reasons |= dict.fromkeys(follow_up, "it is the time or the status of an endpoint, and so no predictor")
    categories = {}
    for column in sorted({*table.words, *table.categorical} & {*others, *asked} - dropped - follow_up):
        if (values := _values(table, column, rows)) is None:
            continue
        if column not in asked and (why := _not_a_category(values, table.names[column], samples)):
            reasons[column] = why
        else:
            reasons.pop(column, None)
            categories[column] = _levels(values, f"{table.source}, column {table.title(column)}")

    for why, group in grouped(sorted(reasons), reasons.__getitem__).items():
        more = f" and {len(group) - 12:,} more" if len(group) > 12 else ""
        if why:
            samples.notes.append(f"Left out column {', '.join(map(table.title, group[:12]))}{more}: {why}.")
    if unused := [
        table.names[at]
        for at in sorted(table.annotations - samples.taken - asked - {table.index})
        if table.names[at] and not names_a_sample(table.names[at])
    ]:
        samples.notes.append(
            "Sample columns are not features, unless data.keep or data.features lists them: "
            f"{listing(unused)}."
        )

    columns = sorted({*others, *asked} - dropped - reasons.keys())
    if twice := [
        table.names[at] for at in categories if table.names[at] in table.repeated and at not in asked
    ]:
        raise InputError(f"{table.source} has more than one column called {listing(twice)}. Rename them.")
    by_name = {table.names[at]: each for at, each in categories.items()}
    chosen = list(dict.fromkeys([*_stored_features(table, spec), *(table.names[at] for at in columns)]))
    if not chosen:
        raise InputError(f"{table.source} has no feature left. {' '.join(samples.notes)}")
    samples.notes += on_dates(chosen)
    if not by_name:
        return chosen, {}, {}
    spread = [(name, level) for name in chosen for level in by_name.get(name, [""])]
    levels = {place: level for place, (_, level) in enumerate(spread) if level}
    return [name for name, _ in spread], levels, by_name


def _follow_up_columns(samples: Samples, possible: set[int]) -> set[int]:
    """If the outcome is a time or a status, those of the `possible` features that are times or statuses too.

    A regression on a time stops if its status would be a feature.
    """
    part = samples.parts[0]
    table = part.table
    if samples.task != "survival" and not may_name_an_endpoint(table.names[part.target]):
        return set()
    endpoints = Endpoints(table, part.rows)
    if samples.task == "survival":
        return endpoints.columns(samples.taken) & possible
    if times := endpoints.times_of(part.target):
        samples.notes.append(
            f"The outcome looks like the status of a survival time. To model that, set "
            f"data.target: {table.names[times[0]]} and data.event: {table.names[part.target]}."
        )
    elif statuses := endpoints.statuses_of(part.target):
        problem = (
            f"{table.title(part.target)} looks like a survival time, with its status in "
            f"{table.title(statuses[0])}. To allow for censoring, set data.event: {table.names[statuses[0]]}."
        )
        if possible.intersection(statuses):
            raise InputError(
                f"{table.source}: {problem} If the outcome is no survival time, list "
                f"{listing(table.names[at] for at in statuses)} in data.drop or data.keep."
            )
        samples.notes.append(f"Warning: {problem}")
    else:
        return set()
    return endpoints.columns(()) & possible


def _listed(table: Table, names: list[str], key: str) -> set[int]:
    """The columns that a key of the spec lists. Its other names must be those of stored features."""
    stored = table.stored or Named(table.source, [])
    for name in names:
        if not table.find_all(name) and not stored.find_all(name):
            advice = suggestion(name, [*table.names, *stored.names])
            raise InputError(f"{key}: {table.source} has no column {name!r}. {advice}")
    return {at for name in names for at in feature_columns(table, name)}


def _stored_features(table: Table, spec: TableData) -> list[str]:
    if (stored := table.stored) is None:
        return []
    # One that the table has as well was taken out of the matrix because it has a role.
    closed = {
        at for name in (*spec.drop, spec.target or "", spec.event or "") for at in stored.find_all(name)
    }
    asked = {at for name in (*(spec.features or ()), *spec.keep) for at in stored.find_all(name)}
    return [
        name
        for at, name in enumerate(stored.names)
        if at not in closed
        and (at in asked or (spec.features is None and name and not names_no_feature(name)))
    ]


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


def _labels(table: Table, column: int, rows: Rows) -> list[str]:
    texts = table.text(column)
    return ["" if texts[row].casefold() in NO_LABEL else texts[row] for row in rows]


def _values(table: Table, column: int, rows: Rows) -> list[str] | None:
    """The cells of a column of text; None for one of measurements, in which a word is a mistake."""
    if column in table.categorical:
        return _labels(table, column, rows)
    numbers, known = table.numbers[rows, column], table.words[column]
    numerals = numbers[~np.isnan(numbers)]
    words = [known[row] for row in rows.tolist() if row in known]
    if len(words) <= len(numerals) or 2 * sum(bool(DECORATED.fullmatch(word)) for word in words[:100]) >= len(
        words[:100]
    ):
        return None
    return (
        None if are_measurements(numerals) and len(set(words)) <= FEW_VALUES else _labels(table, column, rows)
    )


def _not_a_category(values: list[str], name: str, samples: Samples) -> str | None:
    distinct = set(values) - {""}
    if not name or len(distinct) > len(values) / 2:
        return "it names the samples"
    if not 1 < len(distinct) <= FEW_VALUES:
        return "it holds one value" if len(distinct) == 1 else f"it holds text with over {FEW_VALUES} values"
    if (codes := samples.class_codes) is None:
        return None
    pairs = {(label, value) for label, value in zip(codes.tolist(), values, strict=False) if value}
    if len(pairs) == len({label for label, _ in pairs}):
        return "the outcome alone decides it, so it gives the outcome away"
    if len(pairs) == len(distinct) and sum(map(bool, values)) >= 5 * len(distinct):
        return "it alone decides the outcome, so it gives the outcome away"
    return None


def _levels(values: list[str], where: str) -> list[str]:
    levels = sorted(set(values) - {""})
    if len(levels) > MOST_VALUES:
        raise InputError(f"{where} has {len(levels):,} values, and a category may have {MOST_VALUES:,}.")
    refuse_twins(levels, where)
    return levels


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
        written = _labels(table, feature_columns(table, name)[0], rows)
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
