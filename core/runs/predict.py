"""Apply a finished run to new samples."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..arrays import Floats
from ..data.tables.features import Wanted, feature_columns, feature_values
from ..data.tables.formats import read_table
from ..data.tables.identifiers import names_column
from ..data.tables.missing import mark_missing, refuse_codes
from ..data.tables.samples import set_labels
from ..data.tables.sources import new_table
from ..data.tables.table import Table
from ..errors import InputError, listing
from ..models.portable import Inputs, PortableModel
from ..models.scale_check import scale_problem
from ..spec.tables import TableData
from .csv_files import Cell
from .destinations import check_predictions_destination, write_predictions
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


def predict(folder: Path, new: NewData, out: Path) -> list[str]:
    """Write a prediction for each sample, and return what should be said aloud."""
    Run(folder)
    check_predictions_destination(out, [path for path in (new.path, *new.blocks, new.labels) if path])
    if not (folder / MODEL_FILE).is_file():
        raise InputError(f"{folder} has no {MODEL_FILE}. Copy the run again, or train again.")
    model = load_model(folder / MODEL_FILE)
    inputs = model.inputs
    table, x = _table(new, model) if inputs.grid_shape is None else _images(new, inputs.to_read)
    x = model.own_columns(x)
    rows, names = np.arange(len(table)), _names(table, new, inputs)
    unscored = _unscored(x, model)
    notes = [
        f"Predicted {len(rows) - len(unscored):,} rows from {len(set(inputs.to_read.features)):,} features.",
        *table.notes,
        *_on_missing_values(x, inputs, list(unscored)),
    ]
    if problem := scale_problem(model, x):
        if not new.other_scale:
            raise InputError(f"{table.source}: {problem} To predict anyway, add --allow-other-scale.")
        notes.append(f"Warning: {problem}")
    cohorts = None
    if inputs.pipeline.by_environment:
        cohorts = np.array(
            set_labels(table, column, rows) if (column := inputs.environment_column) else [""] * len(rows)
        )
        notes.append(
            f"The features are ranked or scaled within {len(set(cohorts))} cohort(s), "
            "each assumed to hold a mix of outcomes."
        )
    remarks = _on_wild_cells(x, model) | unscored
    predicted = model.predict(x, cohorts)
    if (wild := np.flatnonzero(~np.isfinite(predicted).all(1))).size:
        raise InputError(
            f"{table.source}, sample {names[wild[0]]}: the values are too large for the model. "
            "Check their units."
        )
    family = model.fit.family
    columns = ["sample", *family.prediction_columns]
    if remarks:
        columns.append("note")
        first = min(remarks)
        notes.append(f"{len(remarks):,} row(s) have a note, such as sample {names[first]}. {remarks[first]}")
    records = []
    for row, cells in enumerate(family.prediction_cells(predicted, model.threshold)):
        record: dict[str, Cell] = (
            {} if row in unscored else dict(zip(family.prediction_columns, cells, strict=True))
        )
        if remarks:
            record["note"] = remarks.get(row)
        records.append({"sample": names[row], **record})
    return notes + write_predictions(out, columns, records)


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
        yield f"{missing.sum():,} missing value(s) took their column's training mean."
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
    column = None if inputs.id_column is None else table.find(inputs.id_column)
    if column is None:
        column = names_column(table, filter(None, [*inputs.features, inputs.environment_column]))
    if column is None:
        table.notes.append(f"{table.source} has no column of sample names, so its rows are numbered from 0.")
        return [str(row) for row in range(len(table))]
    if column not in table.written and table.origin is None and inputs.grid_shape is None:
        # Read as text, a name such as 007 keeps its zeros.
        table = read_table(new.path, [table.names[column]], new.decimal, new.sheet)
    return table.text(column)


def _table(new: NewData, model: PortableModel) -> tuple[Table, Floats]:
    inputs = model.inputs.to_read
    named = [name for name in (inputs.id_column, inputs.environment_column) if name]
    options = {"id": inputs.id_column, "decimal": new.decimal, "sheet": new.sheet, "layer": new.layer}
    source = TableData(path=new.path, target="y").model_copy(update=options)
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
