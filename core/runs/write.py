"""Write a result as a run folder."""

import json
import math
import platform
import time
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch

from .. import __version__
from ..evaluation import metrics
from ..evaluation.overlap import nogueira
from ..evaluation.study import Result
from ..models.storage import Stored, save_model
from ..spec.load import dump
from . import tables
from .csv_files import write_csv
from .folder import RUN_FILE, publishing
from .read import FORMAT, MODEL_FILE

LIBRARIES = ("torch", "numpy", "pandas", "scipy", "scikit-learn")


def write_run(result: Result, folder: Path, load_seconds: float, started: float) -> Path | None:
    """Returns where an earlier run in this folder was moved, if there was one."""
    data, fit = result.data, result.final.fit
    with publishing(folder) as publication:
        draft = publication.draft
        write_csv(draft / "metrics.csv", ["model", "fold", "metric", "value"], tables.metric_rows(result))
        write_csv(draft / "chance.csv", ["fold", "metric", "value"], tables.chance_rows(result))
        columns = ["sample", "fold", "truth", "prediction", *(f"p:{label}" for label in data.classes)]
        write_csv(draft / "predictions.csv", columns, tables.prediction_rows(result))
        columns = ["feature", "selected", "importance", "fold_rate", *tables.support_columns(result)]
        write_csv(draft / "support.csv", columns, tables.support_rows(result))
        columns = ["model", "across", "a", "b", "overlap", "jaccard"]
        write_csv(draft / "overlap.csv", columns, tables.overlap_rows(result))
        write_csv(draft / "history.csv", [], tables.history_rows(result))
        for name, rows in (("tuning.csv", tables.tuning_rows), ("layers.csv", tables.layer_rows)):
            if records := list(rows(result)):
                write_csv(draft / name, [], records)
        (draft / "spec.yaml").write_text(dump(result.spec), encoding="utf-8")
        features = [data.features[column] for column in fit.support.tolist()]
        save_model(Stored(fit, features, data.classes, data.id_column), draft / MODEL_FILE)

        description = _description(result)
        description["files"] = sorted([RUN_FILE, *(path.name for path in draft.iterdir())])
        description["seconds"] = {
            "load": load_seconds,
            **result.seconds,
            "total": time.perf_counter() - started,
        }
        (draft / RUN_FILE).write_text(json.dumps(_finite(description), indent=2) + "\n", encoding="utf-8")
    return publication.earlier


def _description(result: Result) -> dict[str, Any]:
    data, fit, decimals = result.data, result.final.fit, result.spec.evaluation.overlap_decimals
    cuda = result.device.type == "cuda"
    return {
        "program": "sparsinv",
        "format_version": FORMAT,
        "status": "done",
        "name": result.spec.name,
        "model": result.spec.model.kind,
        "evaluation": result.spec.evaluation.kind,
        "task": "classification" if data.classes else "regression",
        "classes": data.classes,
        "rows": len(data.train),
        "features": len(data.features),
        "n_selected": len(fit.support),
        "penalties": fit.chosen,
        "stopped": fit.stop.value,
        **_intercept(result),
        "folds": {
            each.fold.name: {"penalties": each.tuned.fit.chosen, "stopped": each.tuned.fit.stop.value}
            for each in result.folds
        },
        "nogueira": {
            model: nogueira([tables.pattern(each.tuned, decimals) for each in folds], len(data.features))
            for model, folds in tables.models(result).items()
        },
        "differences": _differences(result),
        "notes": data.notes,
        "warnings": result.warnings,
        "versions": {"sparsinv": __version__, "python": platform.python_version()}
        | {name: version(name) for name in LIBRARIES},
        "device": str(result.device),
        "hardware": torch.cuda.get_device_name(result.device)
        if cuda
        else f"{torch.get_num_threads()} CPU threads",
        "data_hashes": data.hashes,
    }


def _intercept(result: Result) -> dict[str, list[float]]:
    """What goes with a linear model's coefficients in support.csv."""
    intercept = result.final.fit.intercept()
    return {} if intercept is None else {"intercept": intercept.tolist()}


def _differences(result: Result) -> dict[str, dict[str, float]]:
    """The model's held-out squared error (for classes, the Brier score) less chance's and each baseline's."""
    data, folds = result.data, [each.fold for each in result.folds]
    if not folds:
        return {}
    rivals = {"chance": [metrics.chance(data, fold.train, len(fold.test)) for fold in folds]}
    rivals |= {name: [each.predicted for each in scored] for name, scored in result.baselines.items()}
    shared = min(1.0, float(np.mean([len(fold.test) / len(fold.train) for fold in folds])))
    differences = {}
    for name, predictions in rivals.items():
        gaps = [
            metrics.squared_errors(own.predicted, data.y[own.fold.test])
            - metrics.squared_errors(other, data.y[own.fold.test])
            for own, other in zip(result.folds, predictions, strict=True)
        ]
        differences[name] = asdict(metrics.difference(gaps, shared))
    return differences


def _finite(value: Any) -> Any:
    """JSON has no NaN."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value
