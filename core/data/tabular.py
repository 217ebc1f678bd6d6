"""From a spec's tables to a Dataset."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..errors import InputError, listing
from ..spec.data import Cohort, TableData
from .dataset import Dataset, file_hashes
from .features import choose_features, feature_values, remarks
from .formats import read_table
from .identifiers import identifiers
from .reshape import joined, oriented, stacked
from .samples import Samples, roles
from .table import Table

FILE = "(file)"  # the column that names each row's file, when several are stacked


def read_tabular(spec: TableData, fold_column: str | None) -> Dataset:
    cohorts = spec.cohorts
    spec = spec.model_copy(update={"target": spec.target or cohorts[0].target or "y"})
    named = [*roles(spec, fold_column).values(), *spec.where]
    tables = [_read(cohort, spec, named) for cohort in cohorts]
    if len(tables) > 1:
        for table in tables:
            for key, name in roles(spec, fold_column).items():
                table.column(name, key)
            # Row numbers that start again in each file would not be seen as such afterwards.
            table.annotations |= identifiers(table.names, table.numbers).keys()
        tables = [stacked(tables, _names(cohorts), FILE)]
        if all(each.path.suffix.lower() == ".npz" for each in cohorts):
            tables[0].index = None  # each file only numbers its rows
        spec = spec.model_copy(update={"environment": spec.environment or FILE})
    if spec.test is not None:
        tables.append(_read(Cohort(path=spec.test), spec, named, own_labels_first=True))

    samples = Samples(tables, spec, fold_column)
    features, levels, categories = choose_features(samples, spec)
    blocks = [
        feature_values(part.table, part.rows, features, levels, categories, samples.notes)
        for part in samples.parts
    ]
    samples.notes += remarks(blocks[0], samples.y[: len(blocks[0])], features, bool(samples.classes))
    paths = [path for each in cohorts for path in (each.path, each.labels)] + [spec.labels, spec.test]
    return Dataset(
        x=blocks[0] if len(blocks) == 1 else np.concatenate(blocks),
        features=features,
        levels=levels,
        hashes=file_hashes(filter(None, paths)),
        **samples.fields(),
    )


def _read(cohort: Cohort, spec: TableData, named: list[str], own_labels_first: bool = False) -> Table:
    """With samples in rows, its labels beside it, and its outcome under the spec's name."""
    target = cohort.target or spec.target or ""
    path = cohort.labels or spec.labels
    labels = None if path is None else read_table(path, None, spec.decimal)
    # The sample names, whose leading zeros matter, may be under any name that the labels have.
    as_text = [*named, target, *filter(None, labels.names if labels else ())]
    table = read_table(cohort.path, as_text, spec.decimal, spec.sheet)
    if labels is None or (own_labels_first and table.find(target) is not None):
        table = oriented(table, spec.orientation, [target])
    else:
        texts = {text for column in range(len(labels.names)) for text in labels.text(column)}
        table = joined(oriented(table, spec.orientation, [], texts), labels, spec.id)
    if spec.id is not None and table.find(spec.id) is None and table.index is not None:
        table = _renamed(table, table.index, spec.id)
    if cohort.target is not None and spec.target is not None:
        column = table.column(target, "data.path.target")
        if (other := table.find(spec.target)) not in (None, column):
            raise InputError(
                f"{table.source} has a column {table.title(other)} beside its outcome {target!r}. "
                "Give data.target a name that no file uses, and each file its own target."
            )
        table = _renamed(table, column, spec.target)
    return table


def _renamed(table: Table, column: int, name: str) -> Table:
    return replace(table, names=[*table.names[:column], name, *table.names[column + 1 :]], origin=table.cell)


def stem(path: Path) -> str:
    return Path(path.name.removesuffix(".gz")).stem.removesuffix("_series_matrix")


def _names(cohorts: list[Cohort]) -> list[str]:
    if repeated := [path for path, count in Counter(each.path for each in cohorts).items() if count > 1]:
        raise InputError(f"data.path lists {listing(repeated)} more than once.")
    stems = Counter(stem(each.path) for each in cohorts)
    return [
        each.name or (stem(each.path) if stems[stem(each.path)] == 1 else str(each.path)) for each in cohorts
    ]
