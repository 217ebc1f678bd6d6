"""Write a finished run's predictions for new samples."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..arrays import Floats
from ..data.tables.samples import set_labels
from ..data.tables.table import Table
from ..errors import InputError
from ..models.hazards import POOLED
from ..models.portable import PortableModel
from .csv_files import Cell
from .destinations import check_predictions_destination, write_predictions
from .new_samples import NewData, applied, final_fit, read_samples
from .read import Run


def predict(folder: Path, new: NewData, out: Path, times: Sequence[float] = ()) -> list[str]:
    """Write a prediction for each sample, and return what should be said aloud.

    A survival model adds the probability of being without the event at each of the `times`.
    """
    run = Run(folder)
    check_predictions_destination(out, [path for path in (new.path, *new.blocks, new.labels) if path])
    model = final_fit(run)
    inputs, family, cohorts = model.inputs, model.fit.family, None
    table, x, names = read_samples(new, model)
    if inputs.pipeline.by_environment and inputs.environment_column:
        cohorts = np.array(set_labels(table, inputs.environment_column, np.arange(len(table))))
    result = applied(model, new, x, names, cohorts)
    notes = [
        f"Predicted {len(x) - len(result.unscored):,} rows from {len(set(inputs.to_read.features)):,} "
        "features.",
        *table.notes,
        *result.notes,
    ]
    if model.threshold is not None:
        notes.append(f"A sample is called {inputs.classes[1]!r} from a probability of {model.threshold:.3g}.")
    survival = _survival(model, table, result.predicted, times, notes) if times else {}
    columns = ["sample", *family.prediction_columns, *survival]
    if result.remarks:
        columns.append("note")
    records = []
    for row, cells in enumerate(family.prediction_cells(result.predicted, model.threshold)):
        record: dict[str, Cell] = {"sample": names[row]}
        if row not in result.unscored:
            record |= zip(family.prediction_columns, cells, strict=True)
            record |= {name: float(values[row]) for name, values in survival.items()}
        if result.remarks:
            record["note"] = result.remarks.get(row)
        records.append(record)
    return notes + write_predictions(out, columns, records)


def _survival(
    model: PortableModel, table: Table, predicted: Floats, times: Sequence[float], notes: list[str]
) -> dict[str, Floats]:
    """By the heading of each time, every sample's probability of survival."""
    hazards, column = model.hazards, model.inputs.environment_column
    if hazards is None:
        raise InputError("--times is for a survival model, and this run has no data.event. Remove it.")
    for time in times:
        if not 0 <= time <= hazards.longest_time:
            raise InputError(
                f"--times: found {time:g}; expected a time from 0 to {hazards.longest_time:g}, the longest "
                "follow-up in training. Give it in the unit of the training data."
            )
    place = None if column is None else table.find(column)
    environments = np.full(len(table), POOLED) if place is None else np.array(table.text(place))
    if len(hazards.by_environment) > 2 and (new := int((hazards.names_for(environments) == POOLED).sum())):
        notes.append(
            f"{new:,} row(s) are not from a training environment, and get the baseline hazard of all "
            "training rows together. Their probabilities hold only if their population fares about as well."
        )
    probabilities = hazards.survival(predicted[:, 0], times, environments)
    if np.isnan(probabilities[np.isfinite(predicted[:, 0])]).any():
        notes.append("A probability is empty where the row's environment was not followed for that long.")
    return {f"survival:{time:g}": values for time, values in zip(times, probabilities.T, strict=True)}
