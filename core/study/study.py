"""One spec's experiment: the model and its baselines on the same folds, and the final fit."""

import math
import time
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from ..arrays import Rows
from ..cores import threads_for_products
from ..data.dataset import Dataset
from ..device import choose_device, device_errors
from ..evaluation.sizes import predictions_by_size, tune_size
from ..evaluation.splits import Fold, inner_folds, outer_folds, resolved_kind
from ..evaluation.thresholds import check_threshold, with_threshold
from ..evaluation.tuning import Task, Tuned, tune
from ..inference.permutations import Permutations, shuffled
from ..inference.stability import check_stability, stability
from ..methods.baselines.covariates import Covariates
from ..methods.maps.mapped import Mapped
from ..methods.method import Method
from ..methods.penalised import Penalised
from ..methods.registry import baseline, baseline_names, method_for, selector_for, trainer_for
from ..models.fitted import FittedModel, Predictor
from ..preprocess.cleaning import Cleaned, cleaned
from ..preprocess.pipeline import Pipeline
from ..preprocess.preprocessor import REMEMBERED, Preprocessor
from ..solvers.results import Advance, part
from ..spec.model import ElasticNet, Model
from ..spec.run import Spec
from .preparation import Preparation, Role
from .remarks import on_wild_cells, remarks
from .result import Kind, Result, Scored
from .suitability import cautions, settled

#: Given the name of a piece of work as it starts, returns the callback for its progress.
Progress = Callable[[str], Advance]


class Study:
    """Data on a device, with their folds. The runs of a sweep that differ only in their model share one."""

    def __init__(self, spec: Spec, data: Dataset) -> None:
        self.spec, self.data = spec, data
        choose_device(spec.device, suits_gpu=False)  # a missing card is reported before any work
        self.kind = resolved_kind(data, spec.evaluation)
        self.folds = outer_folds(data, spec.evaluation, spec.seed)
        self.preparation = Preparation(spec, data, self.training)
        self._refusals: dict[Role, list[str]] = {}
        self._baselines: dict[tuple[str, str], list[Scored[Predictor]]] = {}
        self._preprocessors: dict[tuple[Role, torch.device], list[Preprocessor]] = {}
        self._tables: dict[Hashable, Cleaned] = {}
        self._ready: dict[str, tuple[list[Tuned[FittedModel]], float]] = {}

    @property
    def final_fit_is_scored(self) -> bool:
        """With test data or `held_out` there is one fold, and its fit is the one that is shown and saved."""
        return self.kind == "test" or bool(self.spec.evaluation.held_out)

    @property
    def training(self) -> Rows:
        """The rows of the final fit."""
        return self.folds[0].train if self.final_fit_is_scored else self.data.train

    def preprocessors(self, role: Role, model: Model) -> list[Preprocessor]:
        """One for each choice of preprocessing, on the device that suits the model or its baselines. Given
        penalties apply to the data as they are, and all other fits tame wild cells."""
        data, own = self.data, ElasticNet() if role is Role.BASELINE else model
        device = choose_device(self.spec.device, own.suits_gpu(math.prod(data.x.shape)))
        if (role, device) not in self._preprocessors:
            pipelines, self._refusals[role] = self.preparation.pipelines(role)
            self._preprocessors[role, device] = [
                Preprocessor(data, device, each, self._cleaned(each, role is not Role.GIVEN))
                for each in pipelines
            ]
        return self._preprocessors[role, device]

    def _cleaned(self, pipeline: Pipeline, tame: bool) -> Cleaned:
        """Pipelines that judge wild cells alike share one table, which then goes to the device once."""
        key = (pipeline.transform, pipeline.normalised(self.data.x.shape[1]).tobytes()) if tame else None
        if key not in self._tables:
            self._tables[key] = cleaned(self.data, self.training, pipeline, tame)
        return self._tables[key]

    def check(self, spec: Spec) -> tuple[Model, list[str], list[str]]:
        """Raise the errors that a run would come to later. Return its settled model, notes and warnings."""
        model = settled(spec.model, self.data, self.kind)
        role = self.preparation.role_of(model)
        first, tuned = (
            self.preprocessors(role, model)[0].for_model(model.class_weight, model.cap, model.grouping),
            role is not Role.GIVEN,
        )
        if spec.stability is not None:
            check_stability(spec.stability, self.data, first(self.training))
        if spec.threshold is not None:
            check_threshold(self.data)
        if tuned or spec.baselines:
            for task in self._tasks(final=tuned):
                if _is_one_unit(self.data, task.rows):
                    inner_folds(self.data, task.rows, 2, 0)
        warnings = [
            *self._refusals[role],
            *cautions(self.data, self.folds),
            *self.preparation.warnings(first),
        ]
        if tuned or self.data.places:
            wild = self._cleaned(first.pipeline, tame=True).wild
            warnings += on_wild_cells(self.data, wild, tuned)
        return model, list(self.preparation.notes(role, first)), warnings

    @device_errors()
    @threads_for_products(1)
    def prepare(self, specs: Sequence[Spec]) -> None:
        """Fit in one batch, for `run` to pick up, models that differ only in their given numbers."""
        started, tasks = time.perf_counter(), self._tasks(final=True)
        models = [settled(spec.model, self.data, self.kind) for spec in specs]
        fixed = [
            replace(task, setting=Penalised.fixed(model.given() or {})) for model in models for task in tasks
        ]
        tuned = self._tune(method_for(models[0]), models[0], fixed, lambda share: None, len(fixed))
        seconds = (time.perf_counter() - started) / len(models)
        for index, model in enumerate(models):
            self._ready[model.model_dump_json()] = tuned[index * len(tasks) :][: len(tasks)], seconds

    @device_errors()
    @threads_for_products(1)
    def run(self, spec: Spec, progress: Progress) -> Result:
        """Tune, fit and score this spec's model and baselines. The spec differs from the study's at most in
        those."""
        model, notes, warnings = self.check(spec)
        tuned, earlier = self._ready.pop(model.model_dump_json(), ([], 0.0))
        started, method = time.perf_counter() - earlier, self._method(model)
        tuned = tuned or self._tune(method, model, self._tasks(final=True), progress(model.kind))
        folds, final = self._scored(tuned), tuned[-1]
        seconds = {"model": time.perf_counter() - started}
        baselines: dict[str, list[Scored[Predictor]]] = {}
        for name in baseline_names(spec, self.data) if self.folds else []:
            if (key := (name, str((model.class_weight, model.cap)))) not in self._baselines:
                rival = self._tune(
                    baseline(name, model.cap), model, self._tasks(), progress(name), plain=True
                )
                self._baselines[key] = self._scored(rival)
            baselines[name] = self._baselines[key]
        sizes, wholes = {}, [each.whole or each for each in tuned]
        if self._scores_sizes(spec, method):
            sizes = predictions_by_size(
                method, trainer_for(model), self._tasks(), wholes[: len(folds)], self.folds, progress("sizes")
            )
        stable = permutations = covariates = None
        if self.data.kept:
            last = self._tasks(final=True)[-1:]
            (covariates,) = self._tune(Covariates(), model, last, lambda share: None, plain=True)
        if spec.stability is not None:
            selector = selector_for(model, final.design, wholes[-1].setting, method)
            stable = stability(*selector, final, spec.stability, spec.seed, progress("stability"))
        if count := spec.evaluation.permutations:
            permutations = self._permuted(model, folds, count, progress("permutations"))
        seconds["fit"] = time.perf_counter() - started

        evaluation = spec.evaluation.model_copy(update={"kind": self.kind})
        filled = spec.model_copy(update={"model": model, "evaluation": evaluation, "sweep": {}})
        rivals = {name: [each.tuned.fit for each in scored] for name, scored in baselines.items()}
        warnings = [*warnings, *remarks(model, tuned, rivals)]
        return Result(
            filled,
            self.data,
            final.design.device,
            final,
            folds,
            baselines,
            stable,
            permutations,
            notes,
            warnings,
            seconds,
            sizes,
            covariates,
        )

    def _scores_sizes(self, spec: Spec, method: Method[FittedModel, Any]) -> bool:
        wanted = spec.evaluation.sizes
        if wanted == "auto":
            wanted = spec.model.given() is None or spec.model.max_features == "auto"
        return wanted and bool(self.folds) and method.shortens

    def _method(self, model: Model) -> Method[FittedModel, Any]:
        if not self.preparation.finds_regions(self.preparation.role_of(model)):
            return method_for(model)
        return Mapped(method_for(model), model, self.data)

    def _tasks(self, final: bool = False) -> list[Task]:
        """Stream 0 is the fit on all training rows, whatever the folds are. The `test` fold is that fit."""
        seed, first = self.spec.seed, 0 if self.kind == "test" else 1
        tasks = [Task(fold.train, (seed, index)) for index, fold in enumerate(self.folds, first)]
        if final and not self.final_fit_is_scored:
            tasks.append(Task(self.data.train, (seed, 0)))
        return tasks

    def _tune(
        self,
        method: Method[Any, Any],
        model: Model,
        tasks: list[Task],
        advance: Advance,
        at_once: int = 8,
        plain: bool = False,
    ) -> list[Tuned[Any]]:
        """A `plain` method is a baseline. It takes only its class weights from `model`, and its inner folds
        pay no heed to environments."""

        preprocessors = [
            each.for_model(model.class_weight, model.cap, None if plain else model.grouping)
            for each in self.preprocessors(Role.BASELINE if plain else self.preparation.role_of(model), model)
        ]
        if (room := min(each.designs_at_once for each in preprocessors)) < REMEMBERED:
            at_once = max(1, room // (6 * len(preprocessors)))  # a task has six designs with five inner folds

        def split(rows: Rows, count: int, seed: int) -> list[Fold]:
            given = self.spec.evaluation.inner_folds
            return inner_folds(
                self.data,
                rows,
                count if given == "auto" else given,
                seed,
                math.inf if plain else method.least_environments,
            )

        if model.max_features == "auto" and not plain and method.shortens:
            tuned, methods = tune_size(
                method, trainer_for(model), preprocessors, tasks, split, advance, at_once
            )
        else:
            tuned = tune(method, preprocessors, tasks, split, advance, at_once)
            methods = [method] * len(tasks)
        if (wanted := self.spec.threshold) is None:
            return tuned
        return [with_threshold(wanted, *each, split) for each in zip(methods, tasks, tuned, strict=True)]

    def _scored(self, tuned: list[Tuned[Kind]]) -> list[Scored[Kind]]:
        return [
            Scored(
                fold,
                each,
                each.fit.on(each.design.matrix, torch.as_tensor(fold.test, device=each.design.device)),
            )
            for fold, each in zip(self.folds, tuned, strict=False)
        ]

    def _error(self, folds: list[Scored[FittedModel]]) -> float:
        return float(
            np.mean(
                [
                    self.data.family.squared_errors(each.predicted, self.data.y[each.fold.test]).mean()
                    for each in folds
                ]
            )
        )

    def _with_outcomes(self, spec: Spec, data: Dataset) -> "Study":
        """A study of the same features. What is learned from them alone, and their copy on the device, are
        shared."""
        other = Study(spec, data)
        if np.array_equal(other.training, self.training):
            other.preparation = self.preparation
            other._preprocessors = {
                key: [each.with_outcomes(data) for each in own] for key, own in self._preprocessors.items()
            }
        return other

    def _permuted(
        self, model: Model, folds: list[Scored[FittedModel]], count: int, advance: Advance
    ) -> Permutations:
        """Everything is done again, the folds too: ones stratified by the true classes would favour them."""
        random, errors = np.random.default_rng([self.spec.seed, 1]), []
        spec = self.spec.model_copy(update={"threshold": None})  # which has no bearing on the error
        for _ in range(count):
            other = self._with_outcomes(spec, shuffled(self.data, random))
            tuned = other._tune(self._method(model), model, other._tasks(), part(advance, 1 / count))
            errors.append(other._error(other._scored(tuned)))
        return Permutations(self._error(folds), errors)


def _is_one_unit(data: Dataset, rows: Rows) -> bool:
    return data.units is not None and len(np.unique(data.units[rows])) == 1
