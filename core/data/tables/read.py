"""From a spec's tables to a Dataset."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...errors import InputError, listing
from ...spec.labelled import Cohort
from ...spec.tables import TableData
from ..dataset import Dataset, file_hashes
from ..leaks.giveaways import without_giveaways
from ..leaks.subjects import with_subjects
from .features import choose_features, feature_values, remarks
from .formats import read_table
from .identifiers import identifiers
from .missing import refuse_codes, refuse_doubtful_blanks
from .reshape import joined, oriented, stacked
from .samples import Part, Samples, roles
from .table import Table, is_blank

FILE = "(file)"  # the column that names each row's file, when several are stacked
MISSING_ADVICE = (
    "If it is one, set data.missing: [{}]. If every number is a true value, set data.missing: []."
)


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
    covariates = _covariates(samples)
    measured = [at for at, name in enumerate(features) if at not in levels and name not in covariates]
    zero_if_blank = [features[at] for at in measured] if spec.blank == "zero" else []
    for part, block in zip(samples.parts, blocks, strict=True):
        if spec.missing != []:
            refuse_codes(part.table, part.rows, features, block, MISSING_ADVICE)
            _refuse_codes_in_outcome(part, bool(samples.classes))
        if spec.blank == "zero":
            block[is_blank(block) & np.isin(np.arange(len(features)), measured)] = 0
    if spec.blank == "auto" and np.isnan(blocks[0].sum()):
        refuse_doubtful_blanks(samples.parts[0].table.source, blocks[0].take(measured, axis=1))
    paths = [path for each in cohorts for path in (each.path, each.labels)] + [spec.labels, spec.test]
    data = Dataset(
        x=blocks[0] if len(blocks) == 1 else np.concatenate(blocks),
        features=features,
        levels=levels,
        reading={"missing": spec.missing, "zero_if_blank": zero_if_blank},
        hashes=file_hashes(filter(None, paths)),
        **samples.fields(),
    )
    data = without_giveaways(with_subjects(data, samples), [*spec.keep, *(spec.features or ())])
    return replace(data, notes=[*data.notes, *remarks(data)])


def _covariates(samples: Samples) -> set[str]:
    """The kept features and the sample columns, which describe a sample and were not measured with the
    rest."""
    table = samples.parts[0].table
    columns = {*table.annotations, *(table.column(name, "data.keep") for name in samples.spec.keep)}
    return {table.names[column] for column in columns}


def _refuse_codes_in_outcome(part: Part, classes: bool) -> None:
    """A class may well be called 9 or 99, so among classes only negative numbers are doubted."""
    values = part.table.numbers[part.rows, part.target, None]
    if not classes or (values < 0).any():
        refuse_codes(part.table, part.rows, [part.table.names[part.target]], values, MISSING_ADVICE)


def samples_table(
    path: Path,
    labels_path: Path | None,
    spec: TableData,
    named: list[str],
    sought: list[str],
    own_first: bool = False,
) -> Table:
    """A file with its samples in rows, and their labels beside them. Training and `predict` both read so.

    `named` columns are read as text. Without labels, the `sought` columns show which way round the file is.
    With `own_first`, a file that has those columns itself is not joined to the labels.
    """
    labels = None if labels_path is None else read_table(labels_path, None, spec.decimal)
    # The sample names, whose leading zeros matter, may be under any name that the labels have.
    table = read_table(
        path, [*named, *filter(None, labels.names if labels else ())], spec.decimal, spec.sheet
    )
    if labels is None or (own_first and all(table.find(name) is not None for name in sought)):
        table = oriented(table, spec.orientation, sought)
    else:
        texts = {text for column in range(len(labels.names)) for text in labels.text(column)}
        table = joined(oriented(table, spec.orientation, [], texts), labels, spec.id)
    if spec.id is not None and table.find(spec.id) is None and table.index is not None:
        table = _renamed(table, table.index, spec.id)
    return table


def _read(cohort: Cohort, spec: TableData, named: list[str], own_labels_first: bool = False) -> Table:
    """One of a spec's files, with its outcome under the spec's name."""
    target = cohort.target or spec.target or ""
    table = samples_table(
        cohort.path, cohort.labels or spec.labels, spec, [*named, target], [target], own_labels_first
    )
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
