"""From the files that a spec or `predict` names to tables that have their samples in rows."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError, listing
from ...spec.labelled import Cohort
from ...spec.tables import Long, TableData
from .blocks import are_blocks, side_by_side, with_names
from .endpoints import Endpoints, may_name_an_endpoint
from .formats import format_of, read_table
from .huge_text import Choice
from .identifiers import identifiers
from .labels import matched
from .long import long_columns, widened
from .reshape import annotated, stacked
from .samples import OUTCOME_KEYS, roles
from .survival import check_among_files
from .table import FILE, Table
from .turning import has_features_in_rows, transposed


def spec_tables(spec: TableData, fold_column: str | None) -> tuple[TableData, list[Table]]:
    """The training table and any test table, and the spec with the columns that follow from its files."""
    event = spec.event or next((each.event for each in spec.cohorts if each.event), None)
    spec = spec.model_copy(update={"target": spec.target or spec.cohorts[0].target or "y", "event": event})
    tables = [_combined(spec.cohorts, spec, fold_column)]
    if spec.tests:
        tables.append(_combined(spec.tests, spec, fold_column, tables[0]))
    if tables[0].find(FILE) is not None:
        spec = spec.model_copy(update={"environment": spec.environment or FILE})
    return spec, tables


def status_columns(spec: TableData) -> list[str | None]:
    """For each training file, the column of statuses that goes with its outcome, if that is a survival
    time."""
    found: list[str | None] = []
    for file in spec.cohorts:
        target, statuses = file.target or spec.target or "", []
        if may_name_an_endpoint(target):
            table = samples_table(file.path, file.labels or spec.labels, spec, [target], [target], {})
            if (time := table.find(target)) is not None:
                statuses = [
                    table.names[at] for at in Endpoints(table, np.arange(len(table))).statuses_of(time)
                ]
        if len(statuses) > 1:
            raise InputError(
                f"{target!r} looks like a survival time, and its status could be any of {listing(statuses)}. "
                "Name the right one with --event."
            )
        found.append(statuses[0] if statuses else None)
    return found


def new_table(
    paths: Sequence[Path],
    labels: Path | None,
    spec: TableData,
    named: list[str],
    features: list[str],
    reading: Mapping[str, Any],
) -> Table:
    """New samples, read as the training samples were. Several files are the blocks of the same samples."""
    blocks = reading.get("blocks", [])
    sought = [*features, *(name.removeprefix(f"{block}:") for block in blocks for name in features)]
    tables = [samples_table(path, labels, spec, named, sought, reading) for path in paths]
    if len(tables) == 1:
        return tables[0]
    if not blocks:
        raise InputError(
            "This model was not trained on blocks, so it takes one file. Predict for each in turn."
        )
    return side_by_side(
        with_names(tables, spec.id, []), _as_blocks(list(map(stem, paths)), blocks), set(features)
    )


def _as_blocks(names: list[str], blocks: list[str]) -> list[str]:
    """Files that are not called like the training blocks are taken in the order of those."""
    return blocks if len(names) == len(blocks) and set(names) != set(blocks) else names


def _combined(
    files: list[Cohort], spec: TableData, fold_column: str | None, training: Table | None = None
) -> Table:
    """One table from the training files, or from the test files if the training table is given."""
    columns = roles(spec, fold_column)
    tables = [_read(file, spec, [*columns.values(), *spec.where], training) for file in files]
    if len(tables) == 1:
        return tables[0]
    names = _names(files)
    if spec.combine != "stack":
        keyed = with_names(tables, spec.id, [name for key, name in columns.items() if key != "data.id"])
        if spec.combine == "blocks" or are_blocks(keyed):
            if training is None:
                return side_by_side(keyed, names)
            return side_by_side(keyed, _as_blocks(names, training.layout.get("blocks", [])), training.blocks)
    for table in tables:
        for key, name in columns.items():
            if training is None or key in OUTCOME_KEYS:
                table.column(name, key)
        # Row numbers that start again in each file would not be seen as such afterwards.
        table.annotations |= identifiers(table.names, table.numbers).keys()
    table = stacked(tables, names, FILE)
    if all(format_of(file.path) in (".npz", ".mat") for file in files):
        table.index = None  # each file only numbers its rows
    return table


def samples_table(
    path: Path,
    labels_path: Path | None,
    spec: TableData,
    named: list[str],
    sought: list[str],
    layout: Mapping[str, Any],
    own_first: bool = False,
) -> Table:
    """A file with its samples in rows, and their labels beside them.

    `named` columns are read as text. Without labels, the `sought` columns show which way round the file is.
    `layout` is that of the training file. With `own_first`, a file that has the sought columns itself is not
    joined to the labels.
    """
    labels = None if labels_path is None else read_table(labels_path, None, spec.decimal, spec.labels_sheet)
    long = spec.long or (Long(**layout["long"]) if "long" in layout else None)
    # The sample names, whose leading zeros matter, may be under any name that the labels have.
    as_text = [
        *named,
        *filter(None, labels.names if labels else ()),
        *((long.sample, long.feature) if long else ()),
    ]
    layer = spec.layer or layout.get("layer")
    table = read_table(path, as_text, spec.decimal, spec.sheet, layer, Choice(spec, labels))
    if long and (layout or len(spec.cohorts) > 1) and not table.find_all(long.feature):
        long = None  # this file is in another format than the others
    if long is None and spec.orientation == "auto":
        long = long_columns(
            table, spec.id, {at for name in named if name != spec.id for at in table.find_all(name)}
        )
    if long is not None:
        table = widened(table, long)

    if own_first and all(map(table.find_all, sought)):
        labels = None
    if labels is not None and labels_path is not None and format_of(labels_path) == ".cls":
        table = _oriented(table, spec, len(table) != len(labels), layout)
        _check_count(table, labels)
    elif labels is not None:
        table, labels = matched(table, labels, spec.id, spec.orientation)
    else:
        table = _oriented(table, spec, table.index is None and has_features_in_rows(table, sought), layout)
    if labels is not None:
        table = replace(annotated(table, labels), source=f"{table.source} with {labels.source}")
    if spec.id is not None and table.find(spec.id) is None and table.index is not None:
        table = _renamed(table, table.index, spec.id)
    return table


def _oriented(table: Table, spec: TableData, seems_turned: bool, layout: Mapping[str, Any]) -> Table:
    turned = seems_turned if spec.orientation == "auto" else spec.orientation == "features_in_rows"
    if table.index is not None:
        return table
    if not turned:
        return table if table.row_names is None else replace(table, index=table.row_names)
    table = transposed(table, frame=layout.get("sample_frame"))
    table.notes.append(f"{table.source} has features in rows.")
    return table


def _check_count(table: Table, labels: Table) -> None:
    """A CLS file has no sample names, so it alone is joined by position."""
    if len(table) != len(labels):
        raise InputError(
            f"{labels.source} has {len(labels):,} labels, and {table.source} has {len(table):,} samples. "
            "Give one label for each sample, in their order."
        )


def _read(file: Cohort, spec: TableData, named: list[str], training: Table | None) -> Table:
    """One of a spec's files, with its outcome under the spec's name."""
    outcome = list(filter(None, [file.target or spec.target, file.event or spec.event]))
    layout = {} if training is None else training.layout
    own_first = training is not None and file.labels is None
    table = samples_table(
        file.path, file.labels or spec.labels, spec, [*named, *outcome], outcome, layout, own_first
    )
    events = {each.event or spec.event or "" for each in (*spec.cohorts, *spec.tests)}
    if len(events) > 1 and (status := table.find(outcome[-1])) is not None and spec.event:
        check_among_files(table, status, sorted(events), spec.positive)
    for key, own, common in (("target", file.target, spec.target), ("event", file.event, spec.event)):
        if own is None:
            continue
        if common is None:
            raise InputError(
                f"data.test.{key}: the training data have no data.{key}. Add it, or remove this."
            )
        column = table.column(own, f"data.{'path' if training is None else 'test'}.{key}")
        if (other := table.find(common)) is not None and other != column:
            raise InputError(
                f"{table.source} has a column {table.title(other)} beside its outcome {own!r}. "
                f"Give data.{key} a name that no file uses, and each file its own {key}."
            )
        table = _renamed(table, column, common)
    return table


def _renamed(table: Table, column: int, name: str) -> Table:
    names = [*table.names[:column], name, *table.names[column + 1 :]]
    return replace(table, names=names, origin=table.outline().cell)


def stem(path: Path) -> str:
    """A file's name without its endings."""
    return Path(path.name.removesuffix(".gz")).stem.removesuffix("_series_matrix")


def _names(files: list[Cohort]) -> list[str]:
    if repeated := [path for path, count in Counter(each.path for each in files).items() if count > 1]:
        raise InputError(f"data.path lists {listing(repeated)} more than once.")
    stems = Counter(stem(each.path) for each in files)
    return [
        each.name or (stem(each.path) if stems[stem(each.path)] == 1 else str(each.path)) for each in files
    ]
