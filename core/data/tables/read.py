"""From a spec's tables to a Dataset."""

from dataclasses import replace

import numpy as np

from ...spec.tables import TableData
from ..dataset import Dataset, file_hashes
from ..leaks.giveaways import without_giveaways
from ..leaks.subjects import with_subjects
from ..sparse import SparseValues, joined
from .display_names import with_display_names
from .feature_choice import choose_features
from .features import Wanted, feature_values, remarks
from .formats import files_of
from .missing import refuse_codes, refuse_doubtful_blanks
from .samples import Part, Samples
from .sources import spec_tables
from .table import Table

MISSING_ADVICE = (
    "If it is one, set data.missing: [{}]. If every number is a true value, set data.missing: []."
)


def read_tabular(spec: TableData, fold_column: str | None) -> Dataset:
    """Read a spec's files."""
    return dataset_of(*spec_tables(spec, fold_column), fold_column)


def dataset_of(spec: TableData, tables: list[Table], fold_column: str | None) -> Dataset:
    """The dataset in a training table, and in the test table that may follow it."""
    samples = Samples(tables, spec, fold_column)
    features, levels, categories = choose_features(samples, spec)
    covariates = _covariates(samples)
    measured = [at for at, name in enumerate(features) if at not in levels and name not in covariates]
    zero_if_blank = [features[at] for at in measured] if spec.blank == "zero" else []
    wanted = Wanted(features, levels, categories, zero_if_blank)
    blocks = [feature_values(part.table, part.rows, wanted, samples.notes) for part in samples.parts]
    for part, block in zip(samples.parts, blocks, strict=True):
        if spec.missing != []:
            _refuse_codes_in_outcome(part)
            refuse_codes(part.table, part.rows, features, block, MISSING_ADVICE)
        if isinstance(block, SparseValues):
            continue  # it has zeros, so its blanks are none
        if spec.blank == "auto" and part is samples.parts[0] and np.isnan(block.sum()):
            own = block if len(measured) == len(features) else block.take(measured, axis=1)
            refuse_doubtful_blanks(part.table.source, own)
    files = [*spec.cohorts, *spec.tests]
    paths = [path for each in files for path in (*files_of(each.path), each.labels or spec.labels)]
    data = Dataset(
        x=joined(blocks, axis=0),
        features=features,
        levels=levels,
        blocks=_blocks(tables[0], features, measured),
        reading={
            "missing": spec.missing,
            "zero_if_blank": zero_if_blank,
            "outcome": samples.reading(),
            **tables[0].layout,
        },
        hashes=file_hashes(filter(None, [*paths, spec.names])),
        **samples.fields(),
    )
    data = without_giveaways(with_subjects(data, samples), [*spec.keep, *(spec.features or ())])
    if spec.names is not None:
        data = with_display_names(data, spec.names)
    return replace(data, notes=[*data.notes, *remarks(data)])


def _covariates(samples: Samples) -> set[str]:
    """The kept features and the sample columns, which describe a sample and were not measured with the
    rest."""
    table = samples.parts[0].table
    columns = {*table.annotations, *(at for name in samples.spec.keep for at in table.find_all(name))}
    return {table.names[column] for column in columns}


def _blocks(table: Table, features: list[str], measured: list[int]) -> tuple[str, ...]:
    if not table.blocks:
        return ()
    own = set(measured)
    return tuple(table.blocks.get(name, "") if at in own else "" for at, name in enumerate(features))


def _refuse_codes_in_outcome(part: Part) -> None:
    values = part.table.numbers[part.rows, part.target, None]
    refuse_codes(part.table, part.rows, [part.table.names[part.target]], values, MISSING_ADVICE)
