"""Apply a finished run to new samples."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from ..data.tabular import named_values, sample_names
from ..data.text_table import read_table
from ..errors import InputError
from ..models.method import Floats
from ..models.storage import load_model
from .csv_files import Cell, write_csv
from .folder import manifest, replacing
from .read import MODEL_FILE, Run


def predict(folder: Path, data: Path, out: Path, decimal: str = "auto") -> list[str]:
    """Write a prediction for each row of `data`, and return what should be said aloud."""
    Run(folder)
    _check_destination(data, out)
    if not (folder / MODEL_FILE).is_file():
        raise InputError(f"{folder} has no {MODEL_FILE}. Copy the run again, or train again.")
    model = load_model(folder / MODEL_FILE)
    table = read_table(data, [model.id_column] if model.id_column else [], decimal)
    rows = np.arange(len(table))
    x = named_values(table, model.features, rows)
    notes = [f"Predicted {len(rows):,} rows from {len(model.features):,} features."]
    if gaps := int(np.isnan(x).sum()):
        notes.append(f"{gaps:,} missing value(s) took their column's training mean.")
    if model.id_column and table.find(model.id_column) is None:
        notes.append(f"{table.source} has no column {model.id_column!r}, so its samples are numbered from 0.")
    predicted = model.fit.predict(torch.as_tensor(x).to(model.fit.scaler.centre.dtype))
    if (wild := np.flatnonzero(~np.isfinite(predicted).all(1))).size:
        raise InputError(
            f"{table.source}, line {table.lines[wild[0]]}: the values are too large for the model. "
            "Check their units."
        )
    cells = zip(
        sample_names(table, model.id_column, rows), prediction_cells(predicted, model.classes), strict=True
    )
    with replacing(out) as draft:
        write_csv(draft, ["sample", "prediction"], ({"sample": sample, **each} for sample, each in cells))
    return notes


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
