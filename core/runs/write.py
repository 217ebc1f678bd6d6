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
from ..arrays import Floats
from ..evaluation import metrics
from ..inference.overlap import nogueira
from ..inference.verdicts import difference, discrimination
from ..models.portable import PortableModel
from ..spec.load import dump
from ..study.study import Result
from . import tables
from .csv_files import write_csv
from .folder import RUN_FILE
from .model_file import save_model
from .read import CHANCE, FORMAT, MODEL_FILE, seal
from .supports import Patterns, Support, overlap_rows, patterns

LIBRARIES = ("torch", "numpy", "pandas", "scipy", "scikit-learn")


def write_run(result: Result, draft: Path, load_seconds: float, started: float) -> None:
    """Into an empty folder, which the caller then publishes."""
    data, fit, support = result.data, result.final.fit, Support(result)
    found = patterns(result)
    write_csv(draft / "metrics.csv", ["model", "fold", "metric", "value"], tables.metric_rows(result))
    write_csv(draft / "chance.csv", ["fold", "metric", "value"], tables.chance_rows(result))
    columns = ["sample", "fold", "truth", *data.family.prediction_columns]
    write_csv(draft / "predictions.csv", columns, tables.prediction_rows(result))
    write_csv(draft / "support.csv", ["feature", *support.values], support.rows())
    write_csv(
        draft / "overlap.csv",
        ["model", "across", "a", "b", "overlap", "jaccard"],
        overlap_rows(result, found),
    )
    write_csv(draft / "history.csv", [], tables.history_rows(result))
    if data.environments is not None:
        write_csv(
            draft / "environments.csv", ["feature", "environment", "effect", "sign"], support.effect_rows()
        )
    for name, rows in (
        ("tuning", tables.tuning_rows(result)),
        *fit.tables(result.final.design).items(),
        ("levels", support.level_rows()),
        ("environment_scores", tables.environment_score_rows(result)),
        ("permutations", tables.permutation_rows(result)),
    ):
        if records := list(rows):
            write_csv(draft / f"{name}.csv", [], records)
    if data.grid is not None:
        from .maps import write_maps

        write_maps(support, data.grid, draft)
    (draft / "spec.yaml").write_text(dump(result.spec), encoding="utf-8")
    save_model(
        PortableModel.of(fit, result.final.preprocessor, result.final.design),
        result.spec.model.kind,
        draft / MODEL_FILE,
    )

    description = _description(result, found)
    description["files"] = sorted([RUN_FILE, *(path.name for path in draft.iterdir())])
    description["seconds"] = {"load": load_seconds, **result.seconds, "total": time.perf_counter() - started}
    (draft / RUN_FILE).write_text(json.dumps(_finite(description), indent=2) + "\n", encoding="utf-8")
    seal(draft)


def _description(result: Result, found: Patterns) -> dict[str, Any]:
    data, fit = result.data, result.final.fit
    cuda = result.device.type == "cuda"
    return {
        "program": "sparsinv",
        "format_version": FORMAT,
        "status": "done",
        "name": result.spec.name,
        "model": result.spec.model.kind,
        "evaluation": result.spec.evaluation.kind,
        "task": data.family.task,
        "classes": data.classes,
        "weighted": result.spec.model.class_weight != "none",
        "rows": len(result.final.design),
        "features": data.feature_count,
        "n_selected": len(data.whole(fit.support.tolist())),
        "penalties": fit.chosen,
        "preprocess": result.final.preprocessor.pipeline.choices,
        "stopped": fit.stop.value,
        **_intercept(result),
        "folds": {
            each.fold.name: {
                "penalties": each.tuned.fit.chosen,
                "preprocess": each.tuned.preprocessor.pipeline.choices,
                "stopped": each.tuned.fit.stop.value,
            }
            for each in result.folds
        },
        "nogueira": {model: nogueira(list(own.values()), data.feature_count) for model, own in found.items()},
        "final_fit_scored": any(each.tuned is result.final for each in result.folds),
        **_comparisons(result),
        **_tests(result),
        "notes": [*data.notes, *result.notes],
        "warnings": result.warnings,
        "versions": {"sparsinv": __version__, "python": platform.python_version()}
        | {name: version(name) for name in LIBRARIES},
        "device": str(result.device),
        "hardware": torch.cuda.get_device_name(result.device)
        if cuda
        else f"{torch.get_num_threads()} CPU threads",
        "data_hashes": data.hashes,
    }


def _tests(result: Result) -> dict[str, dict[str, Any]]:
    tests: dict[str, dict[str, Any]] = {}
    if finding := result.final.fit.finding:
        tests["invariance"] = {
            "p_value": finding.p_value,
            "after_selection": True,
            "same": finding.sameness.value,
            "environments": finding.environments,
            "rejected": [result.data.features[at] for at in result.data.whole(finding.rejected)],
        }
    if stable := result.stable:
        tests["stability"] = {
            "threshold": stable.threshold,
            "mean_size": stable.mean_size,
            "bound": stable.bound,
        }
    if test := result.permutations:
        tests["permutations"] = {
            "count": len(test.shuffled),
            "squared_error": test.observed,
            "p_value": test.p_value,
        }
    return tests


def _intercept(result: Result) -> dict[str, list[float]]:
    """What goes with a linear model's coefficients in support.csv."""
    coefficients = result.final.fit.coefficients()
    return {} if coefficients is None else {"intercept": coefficients[1].tolist()}


def _comparisons(result: Result) -> dict[str, Any]:
    """The model beside chance and each baseline: its `differences`, its `discrimination` and the `verdicts`.

    A difference is in held-out squared error, which for classes is the Brier score. Rows count as they did in
    training, or a fit with balanced classes would lose for doing what it was asked.
    """
    weights = result.final.preprocessor.row_weights
    data, folds = result.data, [each.fold for each in result.folds]
    if not folds:
        return {"differences": {}, "verdicts": {}}

    def errors(predictions: list[Floats]) -> list[Floats]:
        return [
            data.family.squared_errors(predicted, data.y[fold.test]) * weights(data.y[fold.test])
            for fold, predicted in zip(folds, predictions, strict=True)
        ]

    own = [each.predicted for each in result.folds]
    rivals = {
        CHANCE: [
            metrics.chance(data, fold.train, len(fold.test), weights(data.y[fold.train])) for fold in folds
        ]
    }
    rivals |= {name: [each.predicted for each in scored] for name, scored in result.baselines.items()}
    differences, verdicts = {}, {}
    for name, predictions in rivals.items():
        theirs = errors(predictions)
        gap = difference(data, folds, [a - b for a, b in zip(errors(own), theirs, strict=True)])
        differences[name] = asdict(gap)
        verdicts[name] = gap.verdict(float(np.concatenate(theirs).mean()))
    ordering = discrimination(data, folds, own)
    verdicts[CHANCE] = "unclear" if ordering is None else ordering.verdict
    return {"differences": differences, "discrimination": ordering and asdict(ordering), "verdicts": verdicts}


def _finite(value: Any) -> Any:
    """JSON has no NaN."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value
