"""Read new samples as a model's training samples were read, check them, and apply the model."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..arrays import Floats, Labels
from ..data.tables.features import Wanted, feature_columns, feature_values
from ..data.tables.formats import read_table
from ..data.tables.identifiers import names_column
from ..data.tables.missing import mark_missing, refuse_codes
from ..data.tables.sources import new_table
from ..data.tables.table import Table
from ..errors import InputError, listing
from ..models.portable import Inputs, PortableModel
from ..models.scale_check import scale_problem
from ..spec.tables import TableData
from .model_file import load_model
from .read import MODEL_FILE, Run

MISSING_ADVICE = "If it is one, add --missing={}. If every number is a true value, add --no-missing-codes."


@dataclass(frozen=True)
class NewData:
    """A file of new samples, and how to read it."""

    path: Path
    labels: Path | None = None
    decimal: str = "auto"
    sheet: str | None = None
    resample: bool = False
    missing: list[str] | None = None  # further cell values that mean missing
    other_scale: bool = False  # predict even if the values are on another scale than in training
    blocks: tuple[Path, ...] = ()  # further files, with other features of the same samples
    layer: str | None = None
    seek_codes: bool = True  # stop at a number that looks like a code for a missing value
    id: str | None = None  # the column of sample names, if not that of the training data
    columns: tuple[str, ...] = ()  # further sample columns that will be read, such as an outcome
    orientation: str = "auto"


@dataclass(frozen=True)
class Applied:
    """What a model says of some new samples."""

    x: Floats  # the model's own columns
    predicted: Floats
    unscored: set[int]  # the rows whose predictions mean nothing
    remarks: dict[int, str]  # by row: why it is not scored, or its wildest value
    notes: list[str]


def final_fit(run: Run) -> PortableModel:
    """The model that a run has saved."""
    if (validated := run.about.validation) is not None:
        raise InputError(f"{run.folder} is a validation, and holds no model. Give the run, {validated.run}.")
    if not (run.folder / MODEL_FILE).is_file():
        raise InputError(f"{run.folder} has no {MODEL_FILE}. Copy the run again, or train again.")
    return load_model(run.folder / MODEL_FILE)


def read_samples(new: NewData, model: PortableModel) -> tuple[Table, Floats, list[str]]:
    """A table of the new samples, their values of the features that must be read, and their names."""
    inputs = model.inputs
    table, x = _table(new, model) if inputs.grid_shape is None else _images(new, inputs.to_read)
    return table, x, _names(table, new, inputs)


def applied(
    model: PortableModel, new: NewData, x: Floats, names: list[str], cohorts: Labels | None
) -> Applied:
    """Compare these samples with the training data, and predict. Without `cohorts` they are one cohort."""
    x = model.own_columns(x)
    unscored = _unscored(x, model)
    notes = list(_on_missing_values(x, model.inputs, list(unscored)))
    if problem := scale_problem(model, x):
        if not new.other_scale:
            raise InputError(f"{new.path.name}: {problem} To predict anyway, add --allow-other-scale.")
        notes.append(f"Warning: {problem}")
    if model.inputs.pipeline.by_environment:
        notes.append(
            f"The features are ranked or scaled within {1 if cohorts is None else len(set(cohorts))} "
            "cohort(s), each assumed to hold a mix of outcomes."
        )
    remarks = _on_wild_cells(x, model) | unscored
    predicted = model.predict(x.copy(), cohorts)
    if (wild := np.flatnonzero(~np.isfinite(predicted).all(1))).size:
        raise InputError(
            f"{new.path.name}, sample {names[wild[0]]}: the values are too large for the model. Check "
            "their units."
        )
    if remarks:
        first = min(remarks)
        notes.append(f"{len(remarks):,} row(s) have a note, such as sample {names[first]}. {remarks[first]}")
    return Applied(x, predicted, set(unscored), remarks, notes)


def _unscored(x: Floats, model: PortableModel) -> dict[int, str]:
    """Why not, for each row that has under half of the model's features, or no order among them. Models of
    format 1 score all."""
    firsts = np.unique(model.inputs.features, return_index=True)[1]
    counts = (~np.isnan(x[:, firsts])).sum(1)
    if model.ranges is None:
        return {}
    tied = np.flatnonzero(model.without_order(x)).tolist()
    return dict.fromkeys(tied, "Not scored: its values are all equal, so they have no ranks.") | {
        row: f"Not scored: it has {counts[row]} of the model's {len(firsts)} features."
        for row in np.flatnonzero(2 * counts < len(firsts)).tolist()
    }


def _on_missing_values(x: Floats, inputs: Inputs, unscored: list[int]) -> Iterator[str]:
    missing = np.isnan(np.delete(x, unscored, axis=0))
    if missing.any():
        # A category has a column for each of its values, and counts once.
        count = missing[:, np.unique(inputs.features, return_index=True)[1]].sum()
        yield f"{count:,} missing value(s) took their column's training mean."
        if absent := dict.fromkeys(inputs.features[at] for at in np.flatnonzero(missing.all(0))):
            yield f"Warning: {listing(absent)} is missing in every row."


def _on_wild_cells(x: Floats, model: PortableModel) -> dict[int, str]:
    """For each row that has any, a note on its wildest cell, whether or not the model tames it."""
    inputs, ranges, notes = model.inputs, model.ranges, dict[int, str]()
    if ranges is None:
        return notes
    if inputs.tames:
        wild = model.wild_cells(x)
    else:
        exposed = np.where(model.depends_on_scale, x, np.nan)
        wild = inputs.pipeline.wild_cells(exposed, np.stack([ranges.low, ranges.high]))
    for row, column, tamed in zip(wild.rows.tolist(), wild.columns.tolist(), wild.tamed, strict=True):
        done = f"was taken as {tamed:g}" if inputs.tames else "was used as it is"
        notes.setdefault(row, f"Wild value: {inputs.features[column]} is {x[row, column]:g}, and {done}.")
    return notes


def _names(table: Table, new: NewData, inputs: Inputs) -> list[str]:
    """The samples' names as the file has them, or else their numbers from 0."""
    name = new.id or inputs.id_column
    column = None if name is None else table.find(name)
    if column is None:
        column = names_column(
            table, filter(None, [*inputs.features, inputs.environment_column, *new.columns])
        )
    if column is None:
        table.notes.append(f"{table.source} has no column of sample names, so its rows are numbered from 0.")
        return [str(row) for row in range(len(table))]
    if column not in table.written and table.origin is None and inputs.grid_shape is None:
        # Read as text, a name such as 007 keeps its zeros.
        table = read_table(new.path, [table.names[column]], new.decimal, new.sheet)
    return table.text(column)


def _table(new: NewData, model: PortableModel) -> tuple[Table, Floats]:
    inputs = model.inputs.to_read
    options = {key: getattr(new, key) for key in ("decimal", "sheet", "layer", "orientation")}
    source = TableData(path=new.path, target="y", id=new.id or inputs.id_column).model_copy(update=options)
    named = [name for name in (source.id, inputs.environment_column, *new.columns) if name]
    table = new_table([new.path, *new.blocks], new.labels, source, named, inputs.features, inputs.reading)
    rows, in_training = np.arange(len(table)), inputs.reading.get("missing")
    others = set(range(len(table.names))) - {
        at for name in inputs.features for at in feature_columns(table, name)
    }
    mark_missing(table, [*(in_training or ()), *(new.missing or ())], others)
    wanted = Wanted(
        inputs.features, inputs.levels, inputs.categories, inputs.reading.get("zero_if_blank", [])
    )
    x = np.asarray(feature_values(table, rows, wanted, table.notes), np.float64)
    if "missing" in inputs.reading and in_training != [] and new.seek_codes:
        refuse_codes(table, rows, inputs.features, x, MISSING_ADVICE, model.ordinary_range(x))
    return table, x


def _images(new: NewData, inputs: Inputs) -> tuple[Table, Floats]:
    from ..data.images.new import read_new, stored_grid

    shape, affine = inputs.grid_shape or (), np.array(inputs.affine)
    grid = stored_grid(shape, affine, inputs.features, inputs.voxels, inputs.grayordinates)
    table, x = read_new(
        new.path, new.labels, grid, inputs.reading | ({"resample": True} if new.resample else {})
    )
    return table, x.astype(np.float64)
