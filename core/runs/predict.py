"""Apply a finished run to new samples."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..data.cohorts import by_cohort
from ..data.dataset import Grid
from ..data.features import feature_values
from ..data.formats import read_table
from ..data.reshape import joined, oriented
from ..data.samples import sample_names, set_labels
from ..data.table import Table
from ..errors import InputError
from ..models.method import Floats
from ..models.storage import Inputs, load_model
from .csv_files import Cell, write_csv
from .folder import manifest, replacing
from .read import MODEL_FILE, Run


@dataclass(frozen=True)
class NewData:
    path: Path
    labels: Path | None = None
    decimal: str = "auto"
    sheet: str | None = None
    resample: bool = False


def predict(folder: Path, new: NewData, out: Path) -> list[str]:
    """Write a prediction for each sample, and return what should be said aloud."""
    Run(folder)
    _check_destination(new.path, out)
    if not (folder / MODEL_FILE).is_file():
        raise InputError(f"{folder} has no {MODEL_FILE}. Copy the run again, or train again.")
    model = load_model(folder / MODEL_FILE)
    inputs = model.inputs
    table, x = _table(new, inputs) if inputs.grid_shape is None else _images(new, inputs)
    rows = np.arange(len(table))
    notes = [f"Predicted {len(rows):,} rows from {len(set(inputs.features)):,} features.", *table.notes]
    if gaps := int(np.isnan(x).sum()):
        notes.append(f"{gaps:,} missing value(s) took their column's training mean.")
    if inputs.id_column and table.find(inputs.id_column) is None and table.index is None:
        notes.append(
            f"{table.source} has no column {inputs.id_column!r}, so its samples are numbered from 0."
        )
    cohorts = None
    if by_cohort(inputs.transform, inputs.scale):
        cohorts = np.array(set_labels(table, inputs.environment_column or "\0", rows))
        notes.append(
            f"The features are ranked or scaled within {len(set(cohorts))} cohort(s), "
            "each assumed to hold a mix of outcomes."
        )
    predicted = model.predict(x, cohorts)
    names = sample_names(table, inputs.id_column, rows)
    if (wild := np.flatnonzero(~np.isfinite(predicted).all(1))).size:
        raise InputError(
            f"{table.source}, sample {names[wild[0]]}: the values are too large for the model. "
            "Check their units."
        )
    cells = zip(names, prediction_cells(predicted, inputs.classes), strict=True)
    with replacing(out) as draft:
        write_csv(draft, ["sample", "prediction"], ({"sample": sample, **each} for sample, each in cells))
    return notes


def _table(new: NewData, inputs: Inputs) -> tuple[Table, Floats]:
    named = [name for name in (inputs.id_column, inputs.environment_column) if name]
    table = oriented(read_table(new.path, named, new.decimal, new.sheet), "auto", inputs.features)
    if new.labels is not None:
        table = joined(table, read_table(new.labels, None, new.decimal), inputs.id_column)
    return table, feature_values(
        table, np.arange(len(table)), inputs.features, inputs.levels, inputs.categories, table.notes
    )


def _images(new: NewData, inputs: Inputs) -> tuple[Table, Floats]:
    from ..data.images.new import read_new
    from ..data.images.series import voxels_named

    shape = inputs.grid_shape or ()
    grid = Grid(shape, np.array(inputs.affine), voxels_named(inputs.features, shape, MODEL_FILE))
    table, x = read_new(
        new.path, new.labels, grid, inputs.reading | ({"resample": True} if new.resample else {})
    )
    return table, x.astype(np.float64)


def prediction_cells(predicted: Floats, classes: list[str]) -> Iterator[dict[str, Cell]]:
    for row in predicted.tolist():
        if classes:
            shares = {f"p:{label}": share for label, share in zip(classes, row, strict=True)}
            yield {"prediction": classes[row.index(max(row))], **shares}
        else:
            yield {"prediction": row[0]}


def _check_destination(data: Path, out: Path) -> None:
    """Only earlier predictions are written over."""
    if not out.exists():
        return
    own = (manifest(out.resolve().parent) or {}).get("files")
    if (
        out.is_file()
        and not (data.exists() and out.samefile(data))
        and not (isinstance(own, list) and out.name in own)
    ):
        with out.open("rb") as file:
            if (start := file.read(17)) == b"sample,prediction" or not start:
                return
    raise InputError(f"--out: {out} exists and holds something other than predictions. Give a new file name.")
