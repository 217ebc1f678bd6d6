"""The rows of a run's CSV files of scores, predictions and training."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace

import numpy as np
import torch

from ..evaluation import metrics
from ..evaluation.search import Trial
from ..evaluation.tuning import Tuned
from ..inference.intervals import intervals
from ..inference.pooling import pooled
from ..models.fitted import FittedModel, Predictor
from ..study.result import Result, Scored
from .csv_files import Cell, Record
from .scoring import Entry, Scoring

FINAL = "final"  # in a `fold` column: the fit on all training rows

SIZE_METRICS = ("auc", "accuracy", "balanced_accuracy", "r2", "mse", "c_index", "uno_c")


def models(result: Result) -> dict[str, Sequence[Scored[Predictor]]]:
    """The scored folds of the model and of each baseline, by their names in the CSV files."""
    others = {f"baseline:{name}": folds for name, folds in result.baselines.items()}
    return {result.spec.model.kind: result.folds, **others}


def scoring_of(result: Result) -> Scoring:
    """The held-out predictions of the model and of each baseline."""
    folds = [each.fold for each in result.folds]
    held_out = np.zeros(len(result.data.y), bool)
    for fold in folds:
        held_out[fold.test] = True
    crossed = any(held_out[fold.train].any() for fold in folds)
    entries = {
        model: Entry(
            [each.predicted for each in scored],
            [each.tuned.threshold for each in scored],
            [risk_cuts(each.tuned) for each in scored],
            float(np.mean([len(each.tuned.fit.support) for each in scored])) if crossed else 0,
        )
        for model, scored in models(result).items()
    }
    return Scoring(result.data, folds, entries)


def risk_cuts(tuned: Tuned[Predictor]) -> list[float] | None:
    """For a fit that predicts risks, those that divide its training rows into thirds."""
    if not tuned.design.family.relative:
        return None
    risks = tuned.fit.on(tuned.design.matrix, tuned.design.rows)
    return list(np.quantile(risks, [1 / 3, 2 / 3]).tolist())


def _own_fits(result: Result) -> dict[str, Tuned[FittedModel]]:
    return {each.fold.name: each.tuned for each in result.folds if each.tuned is not result.final} | {
        FINAL: result.final
    }


def metric_rows(result: Result, scoring: Scoring) -> Iterator[Record]:
    """The rows of metrics.csv."""
    data = result.data
    for model, folds in models(result).items():
        for each, values in zip(folds, scoring.fold_scores(model), strict=True):
            fit, design = each.tuned.fit, each.tuned.design
            values |= metrics.support_scores(data, fit.support.cpu().numpy())
            if folds is result.folds and isinstance(fit, FittedModel):
                values |= _diagnostics(result, fit, each)
                if data.classes:
                    values["train_entropy"] = metrics.entropy(fit.on(design.matrix, design.rows))
            for name, value in values.items():
                yield {"model": model, "fold": each.fold.name, "metric": name, "value": value}


def _diagnostics(result: Result, fit: FittedModel, scored: Scored[Predictor]) -> dict[str, float]:
    values = {"entropy": metrics.entropy(scored.predicted)} if result.data.classes else {}
    if members := fit.member_supports():
        columns, counts = torch.cat(members).unique(return_counts=True)
        majority = metrics.support_scores(result.data, columns[2 * counts > len(members)].cpu().numpy())
        values |= {f"majority_{name}": value for name, value in majority.items()}
    if result.data.truth is not None and (lengths := fit.input_lengths()) is not None:
        true = torch.isin(fit.support, torch.tensor(result.data.truth.support, device=fit.support.device))
        values |= {
            "relevant_weight": float(lengths[true].sum()),
            "irrelevant_weight": float(lengths[~true].sum()),
        }
    return values


def size_rows(result: Result) -> Iterator[Record]:
    """The rows of sizes.csv. A shorter panel has no calibration of its own, so its losses are left out."""
    data, folds = result.data, [each.fold for each in result.folds]
    for size, predicted in result.sizes.items():
        held = pooled(data, folds, predicted)
        for metric, found in intervals(data.family, held, size if len(folds) > 1 else 0).items():
            if metric in SIZE_METRICS:
                yield {"features": size, "metric": metric, **asdict(found)}


def permutation_rows(result: Result) -> Iterator[Record]:
    """The rows of permutations.csv."""
    for index, error in enumerate(result.permutations.shuffled if result.permutations else []):
        yield {"permutation": index, "squared_error": error}


def history_rows(result: Result) -> Iterator[Record]:
    """The rows of history.csv."""
    for fold, tuned in _own_fits(result).items():
        # A network may have trained on an outcome in other units than the objective's.
        unit = (tuned.fit.scaling.y_scale / tuned.design.scaling.y_scale) ** 2
        for member, history in enumerate(tuned.fit.histories()):
            for point in history:
                row: dict[str, Cell] = {"fold": fold, "member": member, "step": point.step}
                row |= {"objective": point.objective * unit, "n_selected": point.support}
                if result.spec.model.ilc is not None:
                    row |= {
                        "kept": 1 if point.passed is None else point.passed,
                        "masked": int(point.passed is not None),
                    }
                yield row


def tuning_rows(result: Result) -> Iterator[Record]:
    """The rows of tuning.csv."""
    for fold, tuned in _own_fits(result).items():
        several = len({trial.preprocessor.pipeline for trial in tuned.trials}) > 1
        for trial in sorted(tuned.trials, key=_in_paths):
            loss = trial.loss if np.isfinite(trial.loss) else None
            chosen = int(trial.setting == tuned.setting and trial.preprocessor is tuned.preprocessor)
            yield {
                "fold": fold,
                "path": _path_name(trial, several),
                "chosen": chosen,
                "inner_loss": loss,
                "n_selected": trial.size,
                **trial.values,
                **(trial.preprocessor.pipeline.choices if several else {}),
            }


def _path_name(trial: Trial, several_pipelines: bool) -> str:
    choices = trial.preprocessor.pipeline.choices.values() if several_pipelines else ()
    words = [value for value in choices if value not in ("none", "standard")]
    return ", ".join(words + trial.setting.path_name()) or "plain"


def _in_paths(trial: Trial) -> tuple[object, ...]:
    return (
        *trial.preprocessor.pipeline.choices.values(),
        type(trial.setting).__name__,
        replace(trial.setting, level=0),
        trial.setting.level,
    )
