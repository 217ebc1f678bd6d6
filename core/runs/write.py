"""Write a result as a run folder."""

import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from ..cores import cores
from ..evaluation.splits import in_order
from ..evaluation.tuning import Tuned
from ..inference.overlap import nogueira
from ..models.fitted import FittedModel
from ..models.portable import PortableModel, model_values
from ..spec.load import dump
from ..study.result import Result
from . import tables
from .comparisons import comparisons
from .csv_files import Record, write_csv
from .description import versions, write_description
from .distributions import distribution_rows
from .model_file import save_model
from .read import COVARIATES_FILE, FORMAT, MODEL_FILE, leading
from .rule import rule_rows
from .supports import Patterns, Support, overlap_rows, patterns


def write_run(result: Result, draft: Path, load_seconds: float, started: float) -> None:
    """Into an empty folder, which the caller then publishes."""
    data, fit, support = result.data, result.final.fit, Support(result)
    found, scoring, final = patterns(result), tables.scoring_of(result), result.final
    model = _portable(final)
    write_csv(
        draft / "metrics.csv", ["model", "fold", "metric", "value"], tables.metric_rows(result, scoring)
    )
    scoring.write(draft)
    features = list(support.rows())
    write_csv(draft / "support.csv", ["feature", *support.values], features)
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
        ("sizes", tables.size_rows(result)),
        ("substitutes", support.substitute_rows()),
        ("levels", support.level_rows()),
        ("groups", support.group_rows()),
        *_final_fit_tables(result, model, features).items(),
        ("permutations", tables.permutation_rows(result)),
    ):
        if records := list(rows):
            write_csv(draft / f"{name}.csv", [], records)
    if data.grid is not None:
        from .maps import write_maps

        write_maps(support, data.grid, draft)
    (draft / "spec.yaml").write_text(dump(result.spec), encoding="utf-8")
    save_model(model, result.spec.model.kind, draft / MODEL_FILE)
    if result.covariates is not None:
        save_model(_portable(result.covariates), "elastic_net", draft / COVARIATES_FILE)
    description = _description(result, found) | comparisons(scoring, final.preprocessor.row_weights)
    description["crossed_features"] = scoring.entries[scoring.model].features
    seconds = {"load": load_seconds, **result.seconds, "total": time.perf_counter() - started}
    write_description(draft, description | {"seconds": seconds})


def _portable(tuned: Tuned[FittedModel]) -> PortableModel:
    return replace(PortableModel.of(tuned.fit, tuned.preprocessor, tuned.design), threshold=tuned.threshold)


def _final_fit_tables(
    result: Result, model: PortableModel, features: list[Record]
) -> dict[str, Iterator[Record]]:
    """The scoring rule, and the leading features' values in the training rows."""
    data, fit, design = result.data, result.final.fit, result.final.design
    rows = fit.probe_rows(design).cpu().numpy()
    x = model_values(result.final.preprocessor, rows, fit.support.cpu().numpy())
    names = [row["feature"] for row in leading(features, fit.coefficients() is not None)]
    return {
        "rule": rule_rows(model, x),
        "distributions": distribution_rows(data, rows, x, model.inputs, names),
    }


def _description(result: Result, found: Patterns) -> dict[str, Any]:
    data, fit, design = result.data, result.final.fit, result.final.design
    cuda, tests = result.device.type == "cuda", _tests(result)
    rejected = tests.get("invariance", {}).get("rejected", [])
    return {
        "program": "sparsinv",
        "format_version": FORMAT,
        "status": "done",
        "name": result.spec.name,
        "model": result.spec.model.kind,
        "evaluation": result.spec.evaluation.kind,
        "task": data.family.task,
        "classes": data.classes,
        "outcome": data.reading.get("outcome", {}).get("target") or getattr(result.spec.data, "target", None),
        "threshold": result.final.threshold,
        "risk_cuts": tables.risk_cuts(result.final),
        "environments": []
        if data.environments is None
        else in_order(data.environments[design.rows.cpu().numpy()]),
        "aligned": design.shifts is not None,
        "names": {name: data.display_names[name] for name in rejected if name in data.display_names},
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
                "threshold": each.tuned.threshold,
            }
            for each in result.folds
        },
        "nogueira": {model: nogueira(list(own.values()), data.feature_count) for model, own in found.items()},
        "final_fit_scored": any(each.tuned is result.final for each in result.folds),
        **tests,
        "notes": [*data.notes, *result.notes],
        "warnings": result.warnings,
        "versions": versions(),
        "device": str(result.device),
        "hardware": torch.cuda.get_device_name(result.device) if cuda else f"{cores()} CPU threads",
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
