"""The rows of each CSV file of a run."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np
import torch

from ..engine.hierarchical import Hierarchical, Structure
from ..evaluation import metrics
from ..evaluation.overlap import Pattern, agreement
from ..evaluation.study import Result, Scored
from ..evaluation.tuning import Tuned
from ..models.fit import Fit
from ..models.method import Predictor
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
        for each in folds:
            fit, design = each.tuned.fit, each.tuned.design
            values = metrics.scores(data, each.fold.test, each.predicted)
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
    for fold in (each.fold for each in result.folds):
        values = metrics.scores(
            result.data, fold.test, metrics.chance(result.data, fold.train, len(fold.test))
        )
        for name, value in values.items():
            yield {"fold": fold.name, "metric": name, "value": value}


def prediction_rows(result: Result) -> Iterator[Record]:
    data = result.data
    for each in result.folds:
        for row, cells in zip(each.fold.test, prediction_cells(each.predicted, data.classes), strict=True):
            truth = data.classes[data.y[row]] if data.classes else data.y[row]
            yield {"sample": data.samples[row], "fold": each.fold.name, "truth": truth, **cells}


def support_columns(result: Result) -> dict[str, list[float]]:
    """For the final fit's support: the columns that depend on the kind of model."""
    fit, columns = result.final.fit, {}
    if result.spec.model.kind == "easier_net":
        columns["member_rate"] = fit.member_rates().tolist()
    if (coefficients := fit.coefficients()) is not None:
        names = (
            [f"coefficient:{label}" for label in result.data.classes]
            if fit.network.outputs > 1
            else ["coefficient"]
        )
        columns |= dict(zip(names, coefficients.T.tolist(), strict=True))
    return columns


def support_rows(result: Result) -> Iterator[Record]:
    fit = result.final.fit
    places = {column: place for place, column in enumerate(fit.support.tolist())}
    importance = dict(zip(places, fit.importance(result.final.design).tolist(), strict=True))
    picks = Counter(column for each in result.folds for column in each.tuned.fit.support.tolist())
    further = support_columns(result)
    for column in sorted({*places, *picks}, key=lambda at: (-importance.get(at, -1), -picks[at], at)):
        yield {
            "feature": result.data.features[column],
            "selected": int(column in places),
            "importance": importance.get(column, 0),
            "fold_rate": picks[column] / len(result.folds) if result.folds else None,
            **{name: values[places[column]] if column in places else 0 for name, values in further.items()},
        }


def pattern(tuned: Tuned[Predictor], decimals: int | None) -> Pattern:
    fit, scaler = tuned.fit, tuned.design.scaler
    if not isinstance(fit, Fit) or (weights := fit.coefficients()) is None:
        return [frozenset(fit.support.tolist())]
    if decimals is not None:
        weights = (weights * scaler.scale[fit.support, None] / scaler.y_scale).round(decimals=decimals)
    return [frozenset(fit.support[output != 0].tolist()) for output in weights.T]


def overlap_rows(result: Result) -> Iterator[Record]:
    evaluation = result.spec.evaluation
    across = "environment" if evaluation.kind == "per_environment" else "fold"
    for model, folds in models(result).items():
        patterns = [(each.fold.name, pattern(each.tuned, evaluation.overlap_decimals)) for each in folds]
        for (a, first), (b, second) in combinations(patterns, 2):
            overlap, jaccard = agreement(first, second)
            yield {"model": model, "across": across, "a": a, "b": b, "overlap": overlap, "jaccard": jaccard}


def history_rows(result: Result) -> Iterator[Record]:
    for fold, tuned in _own_fits(result).items():
        # A network may have trained on an outcome in other units than the objective's.
        unit = (tuned.fit.scaler.y_scale / tuned.design.scaler.y_scale) ** 2
        for index, member in enumerate(tuned.fit.members):
            for record in member.history:
                kept = (
                    {}
                    if result.spec.model.ilc is None
                    else {"kept": 1 if record.kept is None else record.kept}
                )
                point = {
                    "step": record.step,
                    "objective": record.objective * unit,
                    "n_selected": record.support,
                }
                yield {"fold": fold, "member": index, **point, **kept}


def tuning_rows(result: Result) -> Iterator[Record]:
    for fold, tuned in _own_fits(result).items():
        for trial in sorted(
            tuned.trials, key=lambda each: (each.setting.threshold, each.setting.blend, each.setting.level)
        ):
            loss = trial.loss if np.isfinite(trial.loss) else None
            chosen = int(trial.setting == tuned.setting)
            yield {
                "fold": fold,
                "chosen": chosen,
                "inner_loss": loss,
                "n_selected": trial.size,
                **trial.values,
            }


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
