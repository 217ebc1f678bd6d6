"""The rows of a run's CSV files of scores, predictions and training."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch

from ..engine.hierarchical import Hierarchical, Structure
from ..evaluation import metrics
from ..evaluation.search import Trial
from ..evaluation.splits import in_order
from ..evaluation.study import Result, Scored
from ..evaluation.tuning import Tuned
from ..models.fit import Fit
from ..models.method import Predictor
from ..models.preprocess import Designer
from .csv_files import Record
from .predict import prediction_cells

FINAL = "final"  # in a `fold` column: the fit on all training rows


def models(result: Result) -> dict[str, Sequence[Scored[Predictor]]]:
    others = {f"baseline:{name}": folds for name, folds in result.baselines.items()}
    return {result.spec.model.kind: result.folds, **others}


def _own_fits(result: Result) -> dict[str, Tuned[Fit]]:
    return {each.fold.name: each.tuned for each in result.folds if each.tuned is not result.final} | {
        FINAL: result.final
    }


def metric_rows(result: Result) -> Iterator[Record]:
    data = result.data
    for model, folds in models(result).items():
        scores = metrics.scores(data, [(each.fold.test, each.predicted) for each in folds])
        for each, values in zip(folds, scores, strict=True):
            fit, design = each.tuned.fit, each.tuned.design
            values |= metrics.support_scores(data, fit.support.cpu().numpy())
            if folds is result.folds and isinstance(fit, Fit):
                values |= _diagnostics(result, fit, each)
                if data.classes:
                    values["train_entropy"] = metrics.entropy(fit.on(design.table, design.rows))
            for name, value in values.items():
                yield {"model": model, "fold": each.fold.name, "metric": name, "value": value}


def _diagnostics(result: Result, fit: Fit, scored: Scored[Predictor]) -> dict[str, float]:
    values = {"entropy": metrics.entropy(scored.predicted)} if result.data.classes else {}
    if len(fit.members) > 1:
        majority = metrics.support_scores(result.data, fit.support[fit.member_rates() > 0.5].cpu().numpy())
        values |= {f"majority_{name}": value for name, value in majority.items()}
    if result.data.truth is not None:
        true = torch.isin(fit.support, torch.tensor(result.data.truth.support, device=fit.support.device))
        lengths = fit.input_lengths()
        values |= {
            "relevant_weight": float(lengths[true].sum()),
            "irrelevant_weight": float(lengths[~true].sum()),
        }
    return values


def chance_rows(result: Result) -> Iterator[Record]:
    folds = [each.fold for each in result.folds]
    sets = [(fold.test, metrics.chance(result.data, fold.train, len(fold.test))) for fold in folds]
    for fold, values in zip(folds, metrics.scores(result.data, sets), strict=True):
        for name, value in values.items():
            yield {"fold": fold.name, "metric": name, "value": value}


def environment_score_rows(result: Result) -> Iterator[Record]:
    """The held-out rows of all folds, by their environment."""
    data = result.data
    if data.environments is None or not result.folds:
        return
    rows = np.concatenate([each.fold.test for each in result.folds])
    sites = data.environments[rows]
    names = in_order(sites)
    for model, folds in models(result).items() if len(names) > 1 else ():
        predicted = np.concatenate([each.predicted for each in folds])
        scores = metrics.scores(data, [(rows[sites == name], predicted[sites == name]) for name in names])
        for name, values in zip(names, scores, strict=True):
            for metric, value in values.items():
                yield {"model": model, "environment": name, "metric": metric, "value": value}


def permutation_rows(result: Result) -> Iterator[Record]:
    for index, error in enumerate(result.permutations.shuffled if result.permutations else []):
        yield {"permutation": index, "squared_error": error}


def prediction_rows(result: Result) -> Iterator[Record]:
    data = result.data
    for each in result.folds:
        for row, cells in zip(each.fold.test, prediction_cells(each.predicted, data.classes), strict=True):
            truth = data.classes[data.y[row]] if data.classes else data.y[row]
            yield {"sample": data.samples[row], "fold": each.fold.name, "truth": truth, **cells}


def history_rows(result: Result) -> Iterator[Record]:
    for fold, tuned in _own_fits(result).items():
        # A network may have trained on an outcome in other units than the objective's.
        unit = (tuned.fit.scaler.y_scale / tuned.design.scaler.y_scale) ** 2
        for index, member in enumerate(tuned.fit.members):
            for record in member.history:
                kept = (
                    {}
                    if result.spec.model.ilc is None
                    else {
                        "kept": 1 if record.kept is None else record.kept,
                        "masked": int(record.kept is not None),
                    }
                )
                point = {
                    "step": record.step,
                    "objective": record.objective * unit,
                    "n_selected": record.support,
                }
                yield {"fold": fold, "member": index, **point, **kept}


def tuning_rows(result: Result) -> Iterator[Record]:
    for fold, tuned in _own_fits(result).items():
        for trial in sorted(tuned.trials, key=_in_paths):
            loss = trial.loss if np.isfinite(trial.loss) else None
            chosen = int(trial.setting == tuned.setting and trial.designer is tuned.designer)
            yield {
                "fold": fold,
                "path": _path_name(trial, len(result.spec.preprocess.choices()) > 1),
                "chosen": chosen,
                "inner_loss": loss,
                "n_selected": trial.size,
                **trial.values,
                **(preparation(trial.designer) if len(result.spec.preprocess.choices()) > 1 else {}),
            }


def _path_name(trial: Trial, prepared: bool) -> str:
    setting = trial.setting
    parts = [
        value
        for value in preparation(trial.designer).values()
        if prepared and value not in ("none", "standard")
    ]
    parts += [f"τ {setting.threshold:g}"] * bool(setting.threshold) + [f"l2/l1 {setting.blend:g}"] * bool(
        setting.blend
    )
    return ", ".join(parts + ["relaxed"] * setting.relaxed) or "plain"


def _in_paths(trial: Trial) -> tuple[object, ...]:
    setting = trial.setting
    return (
        *preparation(trial.designer).values(),
        setting.threshold,
        setting.blend,
        setting.relaxed,
        setting.level,
    )


def preparation(designer: Designer) -> dict[str, str]:
    return {"transform": designer.transform, "scale": designer.scale}


def structures(result: Result) -> list[Structure]:
    """Of each member of the final fit, if it is a SIER-net."""
    fit = result.final.fit
    if not isinstance(fit.network, Hierarchical):
        return []
    inputs = fit.member_inputs(result.final.design)
    return [fit.network.structure(member.params, x) for member, x in zip(fit.members, inputs, strict=True)]


def layer_rows(result: Result) -> Iterator[Record]:
    for index, (structure, member) in enumerate(
        zip(structures(result), result.final.fit.members, strict=False)
    ):
        for layer, (share, units) in enumerate(zip(structure.shares, structure.live_units, strict=True)):
            about = {"depth": structure.depth, "n_selected": len(member.columns)}
            yield {"member": index, "layer": layer, "share": share, "live_units": units, **about}
