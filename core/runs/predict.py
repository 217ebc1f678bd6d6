"""Write a finished run's predictions for new samples."""

from pathlib import Path

import numpy as np

from ..data.tables.samples import set_labels
from .csv_files import Cell
from .destinations import check_predictions_destination, write_predictions
from .new_samples import NewData, applied, final_fit, read_samples
from .read import Run


def predict(folder: Path, new: NewData, out: Path) -> list[str]:
    """Write a prediction for each sample, and return what should be said aloud."""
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
    columns = ["sample", *family.prediction_columns]
    if result.remarks:
        columns.append("note")
    records = []
    for row, cells in enumerate(family.prediction_cells(result.predicted, model.threshold)):
        record: dict[str, Cell] = {"sample": names[row]}
        if row not in result.unscored:
            record |= zip(family.prediction_columns, cells, strict=True)
        if result.remarks:
            record["note"] = result.remarks.get(row)
        records.append(record)
    return notes + write_predictions(out, columns, records)
