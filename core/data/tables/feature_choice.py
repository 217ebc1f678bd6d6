"""Which columns of a table are features, and which of those are categories."""

from collections.abc import Iterator

import numpy as np

from ...arrays import Rows
from ...errors import InputError, listing, suggestion
from ...grouping import grouped
from ...spec.tables import TableData
from .conventions import names_no_feature, on_dates
from .endpoints import Endpoints, may_name_an_endpoint
from .features import category_labels, feature_columns
from .identifiers import identifiers, names_a_sample
from .numbers import DECORATED
from .outcome import are_measurements, refuse_twins
from .samples import Samples
from .table import Named, Table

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

    samples.notes += _on_left_out(table, reasons, table.annotations - samples.taken - asked - {table.index})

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


def _on_left_out(table: Table, reasons: dict[int, str], sample_columns: set[int]) -> Iterator[str]:
    """Notes on the columns that are no features. One with an empty reason is not worth a word."""
    for why, group in grouped(sorted(reasons), reasons.__getitem__).items():
        more = f" and {len(group) - 12:,} more" if len(group) > 12 else ""
        if why:
            yield f"Left out column {', '.join(map(table.title, group[:12]))}{more}: {why}."
    titles = [table.names[at] for at in sorted(sample_columns)]
    if unused := [title for title in titles if title and not names_a_sample(title)]:
        yield (
            "Sample columns are not features, unless data.keep or data.features lists them: "
            f"{listing(unused)}."
        )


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


def _values(table: Table, column: int, rows: Rows) -> list[str] | None:
    """The cells of a column of text; None for one of measurements, in which a word is a mistake."""
    if column in table.categorical:
        return category_labels(table, column, rows)
    numbers, known = table.numbers[rows, column], table.words[column]
    numerals = numbers[~np.isnan(numbers)]
    words = [known[row] for row in rows.tolist() if row in known]
    decorated = [DECORATED.fullmatch(word) is not None for word in words[:100]]
    if len(words) <= len(numerals) or 2 * sum(decorated) >= len(decorated):
        return None
    if are_measurements(numerals) and len(set(words)) <= FEW_VALUES:
        return None
    return category_labels(table, column, rows)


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
