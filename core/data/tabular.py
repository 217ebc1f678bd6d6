"""From a table to a Dataset: which rows are used, and what each column is for."""

from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError, listing, suggestion
from ..spec.data import TableData
from .dataset import Dataset, Rows, file_hashes
from .identifiers import identifiers
from .numbers import DECORATED
from .outcome import read_outcome, refuse_twins
from .table import NO_LABEL, NO_NUMBER, Table
from .text_table import read_table


@dataclass(frozen=True)
class _Part:
    """The training table or the test table, and the rows of it that are used."""

    table: Table
    rows: Rows
    target: int


def read_tabular(spec: TableData, fold_column: str | None) -> Dataset:
    roles = {
        "data.target": spec.target,
        "data.id": spec.id,
        "data.environment": spec.environment,
        "data.group": spec.group,
        "evaluation.column": fold_column,
    }
    named = {key: name for key, name in roles.items() if name is not None}
    notes: list[str] = []
    paths = [spec.path] if spec.test is None else [spec.path, spec.test]
    tables = [read_table(path, [*named.values(), *spec.where], spec.decimal) for path in paths]
    table = tables[0]
    taken = {key: table.column(name, key) for key, name in named.items()}
    for key in (key for key in taken if key != "data.target" and taken[key] == taken["data.target"]):
        raise InputError(
            f"{key} and data.target are both {spec.target!r}. The outcome can have no other role."
        )
    parts = [_used_rows(each, spec, notes, training=each is table) for each in tables]

    y, classes, note = read_outcome([(part.table, part.target, part.rows) for part in parts], spec.task)
    notes.append(note)
    columns = _feature_columns(parts[0], spec, set(taken.values()), notes)
    features = [table.names[column] for column in columns]
    x = table.values(columns, parts[0].rows, "; data.drop leaves out a whole column")
    for part in parts[1:]:
        x = np.concatenate([x, named_values(part.table, features, part.rows)])
    _remark_on_features(x[: len(parts[0].rows)], y[: len(parts[0].rows)], features, bool(classes), notes)

    return Dataset(
        x=x,
        y=y,
        features=features,
        samples=[
            name for part in parts for name in sample_names(part.table, spec.id, part.rows, unique=True)
        ],
        classes=classes,
        environments=_labels(parts, spec.environment),
        groups=_labels(parts, spec.group),
        fold_labels=_labels(parts, fold_column),
        test_rows=sum(len(part.rows) for part in parts[1:]),
        id_column=spec.id,
        hashes=file_hashes(paths),
        notes=notes,
    )


def named_values(table: Table, features: list[str], rows: Rows) -> NDArray[np.float64]:
    """These features of another table, wherever they stand in it."""
    columns = [table.find(name) for name in features]
    if absent := [name for name, column in zip(features, columns, strict=True) if column is None]:
        raise InputError(
            f"{table.source} lacks {len(absent):,} of the features that are needed: {listing(absent)}."
        )
    return table.values([column for column in columns if column is not None], rows, "")


def sample_names(table: Table, name: str | None, rows: Rows, unique: bool = False) -> list[str]:
    """Without a column of names, each row's number from 0."""
    if name is None or (column := table.find(name)) is None:
        return [str(row) for row in rows]
    names = [table.written[column][row] for row in rows]
    seen: dict[str, int] = {}
    for row, each in zip(rows.tolist(), names, strict=True) if unique else ():
        if (first := seen.setdefault(each, row)) != row:
            raise InputError(
                f"{table.cell(row, column)}: the sample {each!r} is also on line {table.lines[first]}. "
                "If one subject has several rows, make this column data.group, not data.id."
            )
    return names


def _used_rows(table: Table, spec: TableData, notes: list[str], training: bool) -> _Part:
    used = np.ones(len(table), dtype=bool)
    for name, wanted in spec.where.items():
        if training or table.find(name) is not None:
            used &= _matches(table, table.column(name, "data.where"), wanted, strict=training)
    if not used.all():
        notes.append(f"data.where keeps {used.sum():,} of the {len(table):,} rows of {table.source}.")
    target = table.column(spec.target, "data.target")
    # Among numbers, more spellings mean that a value is missing than among labels.
    absent = NO_LABEL if target in table.words else NO_NUMBER - {"none", "null", "-"}
    missing = used & np.array([text.casefold() in absent for text in table.written[target]])
    if missing.any():
        notes.append(f"Left out {missing.sum():,} row(s) of {table.source} with no {table.title(target)}.")
    rows = np.flatnonzero(used & ~missing)
    if len(rows) < (3 if training else 1):
        raise InputError(f"{table.source} has {len(rows)} usable row(s), which is too few. {' '.join(notes)}")
    unread = rows[np.isnan(table.numbers[rows, target])].tolist()
    table.words.setdefault(target, {}).update({row: table.written[target][row] for row in unread})
    return _Part(table, rows, target)


def _matches(table: Table, column: int, wanted: list[str], strict: bool) -> NDArray[np.bool_]:
    texts = np.array(table.written[column])
    found = np.zeros(len(texts), dtype=bool)
    for value in wanted:
        same = texts == value
        same = same if same.any() else np.char.lower(texts) == value.lower()
        if strict and not same.any():
            raise InputError(
                f"data.where: no row of {table.source} has {value!r} in column {table.title(column)}. "
                + suggestion(value, dict.fromkeys(texts.tolist()))
            )
        found |= same
    return found


def _labels(parts: list[_Part], name: str | None) -> NDArray[np.str_] | None:
    """A column that sorts the rows into sets. A test table may lack it; its labels are then empty."""
    if name is None:
        return None
    labels: list[str] = []
    for part in parts:
        if (column := part.table.find(name)) is None:
            labels += [""] * len(part.rows)
            continue
        texts = [part.table.written[column][row] for row in part.rows]
        for row in (row for row, text in zip(part.rows, texts, strict=True) if not text):
            raise InputError(f"{part.table.cell(row, column)} is empty. Fill it in, or remove the row.")
        labels += texts
    refuse_twins(labels, f"{parts[0].table.source}, column {name!r}")
    return np.array(labels)


def _feature_columns(part: _Part, spec: TableData, taken: set[int], notes: list[str]) -> list[int]:
    table, rows = part.table, part.rows
    dropped = {table.column(name, "data.drop") for name in spec.drop}
    if spec.features is not None:
        listed = sorted({table.column(name, "data.features") for name in spec.features})
        if clash := taken.intersection(listed):
            raise InputError(
                f"data.features lists {listing(table.names[at] for at in clash)}, which has another role."
            )
        columns = [column for column in listed if column not in dropped]
    else:
        columns = [
            column for column in range(len(table.names)) if column not in taken and column not in dropped
        ]
        numbers = table.block(rows, columns)
        filled = (~np.isnan(numbers)).sum(0)
        reasons = {
            columns[at]: why for at, why in identifiers([table.names[at] for at in columns], numbers).items()
        }
        used = set(rows.tolist())
        for column, count in zip(columns, filled.tolist(), strict=True):
            words = [word for row, word in table.words.get(column, {}).items() if row in used]
            if (
                len(words) > count
                and sum(not DECORATED.fullmatch(word) for word in words[:100]) > len(words[:100]) / 2
            ):
                reasons[column] = (
                    "it names the samples" if len(set(words)) > len(rows) / 2 else "it holds text"
                )
            elif not count and not table.names[column]:
                reasons[column] = ""  # a trailing separator
        by_reason = defaultdict(list)
        for column in sorted(reasons):
            by_reason[reasons[column]].append(table.title(column))
        for why, titles in by_reason.items():
            more = f" and {len(titles) - 12:,} more" if len(titles) > 12 else ""
            notes += [f"Left out column {', '.join(titles[:12])}{more}: {why}."] if why else []
        columns = [column for column in columns if column not in reasons]
    if repeated := [name for name, count in Counter(table.names[at] for at in columns).items() if count > 1]:
        raise InputError(
            f"{table.source} has more than one column called {listing(repeated)}. Rename or merge them."
        )
    if not columns:
        raise InputError(f"{table.source} has no numeric feature left. {' '.join(notes)}")
    return columns


def _remark_on_features(
    x: NDArray[np.float64], y: NDArray[np.float64], features: list[str], classes: bool, notes: list[str]
) -> None:
    if gaps := int(np.isnan(x).sum()):
        notes.append(f"{gaps:,} missing value(s) take their column's mean over each fit's training rows.")
    flat = ~(np.fmax.reduce(x, axis=0) > np.fmin.reduce(x, axis=0))
    if flat.all():
        raise InputError(f"Every feature is constant or empty: {listing(features)}.")
    if flat.any():
        names = listing(np.array(features)[flat], 4)
        notes.append(f"{flat.sum():,} constant or empty feature(s) cannot be selected: {names}.")
    if classes:
        first = np.unique(y, return_index=True)[1]
        per_class = x[first]
        copies = (x == per_class[np.searchsorted(y[first], y)]).all(0) & ~flat
    else:
        centred, target = x - x.mean(0), y - y.mean()
        copies = ((target @ centred) ** 2 > (1 - 1e-9) * (centred**2).sum(0) * (target @ target)) & ~flat
    if copies.any():
        notes.append(
            f"Warning: the outcome alone decides {listing(np.array(features)[copies])}. "
            "If that is a copy of the outcome, put it in data.drop."
        )
