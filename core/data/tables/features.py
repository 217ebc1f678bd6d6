"""Which columns of a table are features, and their values. A category has a 0/1 column for each value."""

from collections import Counter
from collections.abc import Iterator, Mapping

import numpy as np

from ...arrays import Floats, Rows
from ...errors import InputError, listing
from ...grouping import grouped
from ...spec.tables import TableData
from ..dataset import Dataset
from ..outliers import constant_up_to_rounding
from .identifiers import identifiers
from .numbers import DECORATED
from .outcome import are_measurements, refuse_twins
from .samples import Samples
from .table import NO_LABEL, Table

FEW_VALUES = 20  # of a text column that is a category without being asked for
MOST_VALUES = 1000


def choose_features(
    samples: Samples, spec: TableData
) -> tuple[list[str], dict[int, str], dict[str, list[str]]]:
    """The name of each column, the value that each of a category's stands for, and each category's values."""
    table, rows = samples.parts[0].table, samples.parts[0].rows
    dropped = {table.column(name, "data.drop") for name in spec.drop}
    asked: set[int] = set()
    for key, names in (("data.features", spec.features or []), ("data.keep", spec.keep)):
        asked |= {table.column(name, key) for name in names}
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
    categories = {}
    for column in sorted(table.words.keys() & {*others, *asked} - dropped):
        if (values := _values(table, column, rows)) is None:
            continue
        if column not in asked and (why := _not_a_category(values, table.names[column], samples)):
            reasons[column] = why
        else:
            reasons.pop(column, None)
            categories[column] = _levels(values, f"{table.source}, column {table.title(column)}")

    for why, group in grouped(sorted(reasons), reasons.__getitem__).items():
        more = f" and {len(group) - 12:,} more" if len(group) > 12 else ""
        samples.notes += (
            [f"Left out column {', '.join(map(table.title, group[:12]))}{more}: {why}."] if why else []
        )
    if categories:
        samples.notes.append(
            f"Text read as categories, each one feature: {listing(table.names[at] for at in categories)}."
        )
    if unused := [
        table.names[at]
        for at in sorted(table.annotations - samples.taken - asked - {table.index})
        if table.names[at]
    ]:
        samples.notes.append(
            "Sample columns are not features, unless data.keep or data.features lists them: "
            f"{listing(unused)}."
        )

    columns = sorted({*others, *asked} - dropped - reasons.keys())
    if repeated := [name for name, count in Counter(table.names[at] for at in columns).items() if count > 1]:
        raise InputError(
            f"{table.source} has more than one feature called {listing(repeated)}. Rename or merge them."
        )
    if not columns:
        raise InputError(f"{table.source} has no feature left. {' '.join(samples.notes)}")
    spread = [(table.names[at], level) for at in columns for level in categories.get(at, [""])]
    levels = {place: level for place, (_, level) in enumerate(spread) if level}
    return [name for name, _ in spread], levels, {table.names[at]: each for at, each in categories.items()}


def _labels(table: Table, column: int, rows: Rows) -> list[str]:
    texts = table.text(column)
    return ["" if texts[row].casefold() in NO_LABEL else texts[row] for row in rows]


def _values(table: Table, column: int, rows: Rows) -> list[str] | None:
    """The cells of a column of text; None for one of measurements, in which a word is a mistake."""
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
    pairs = {(label, value) for label, value in zip(samples.y.tolist(), values, strict=False) if value}
    if samples.classes and len(pairs) == len({label for label, _ in pairs}):
        return "the outcome alone decides it, so it gives the outcome away"
    if samples.classes and len(pairs) == len(distinct) and sum(map(bool, values)) >= 5 * len(distinct):
        return "it alone decides the outcome, so it gives the outcome away"
    return None


def _levels(values: list[str], where: str) -> list[str]:
    levels = sorted(set(values) - {""})
    if len(levels) > MOST_VALUES:
        raise InputError(f"{where} has {len(levels):,} values, and a category may have {MOST_VALUES:,}.")
    refuse_twins(levels, where)
    return levels


def feature_values(
    table: Table,
    rows: Rows,
    features: list[str],
    levels: Mapping[int, str],
    categories: Mapping[str, list[str]],
    notes: list[str],
) -> Floats:
    """These features of a table, wherever they stand in it."""
    found = {name: table.find(name) for name in features}
    columns = {name: column for name, column in found.items() if column is not None}
    if absent := [name for name in found if name not in columns]:
        raise InputError(
            f"{table.source} lacks {len(absent):,} of the features that are needed: {listing(absent, 30)}."
        )
    numeric = [place for place in range(len(features)) if place not in levels]
    values = table.values(
        [columns[features[at]] for at in numeric], rows, "; data.drop leaves out a whole column"
    )
    if not levels:
        return values
    x = np.empty((len(rows), len(features)))
    x[:, numeric] = values
    for name, places in grouped(levels, features.__getitem__).items():
        known = {level.casefold() for level in categories[name]}
        written = _labels(table, columns[name], rows)
        texts = np.array([text.casefold() for text in written])
        x[:, places] = texts[:, None] == [levels[place].casefold() for place in places]
        x[np.flatnonzero(~np.isin(texts, list(known)))[:, None], places] = np.nan
        if new := sorted({text for text in written if text and text.casefold() not in known}):
            notes.append(
                f"{table.source}, column {name!r}: {listing(new)} did not occur in training, "
                "and count as missing."
            )
    return x


def remarks(data: Dataset) -> Iterator[str]:
    """What should be said of the training rows' missing values and constant features."""
    x, names = data.x[: len(data.train)], np.array(data.features)
    missing = np.isnan(x)
    if count := int(missing.sum(0)[np.unique(data.owners)].sum()):
        yield f"{count:,} missing value(s) take their column's mean over each fit's training rows."
    flat = ~(np.fmax.reduce(x, axis=0) > np.fmin.reduce(x, axis=0))
    flat[constant_up_to_rounding(x)] = True
    if flat.all():
        raise InputError(f"Every feature is constant or empty: {listing(data.features)}.")
    if flat.any():
        yield f"{flat.sum():,} constant or empty feature(s) cannot be selected: {listing(names[flat], 4)}."
