"""One spec's experiment: the model and its baselines on the same folds, and the final fit."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Generic, TypeVar

import numpy as np
import torch

from ..data.dataset import Dataset, Rows
from ..engine.device import choose_device
from ..engine.plan import Advance, Stop
from ..errors import FitError, InputError, listing
from ..models.fit import Fit
from ..models.method import Floats, Method, Predictor
from ..models.preprocess import Designer
from ..models.registry import baseline, method_for
from ..spec.model import Model
from ..spec.run import Spec
from .splits import Fold, inner_folds, outer_folds, resolved_kind
from .tuning import Task, Tuned, tune

#: Given the name of a piece of work as it starts, returns the callback for its progress.
Progress = Callable[[str], Advance]
Kind = TypeVar("Kind", bound=Predictor, covariant=True)


@dataclass(frozen=True)
class Scored(Generic[Kind]):
    """A fold's fit, and what it predicts for the fold's held-out rows."""

    fold: Fold
    tuned: Tuned[Kind]
    predicted: Floats


@dataclass(frozen=True)
class Result:
    spec: Spec  # with the choices that the data settled
    data: Dataset
    device: torch.device
    final: Tuned[Fit]
    folds: list[Scored[Fit]]
    baselines: dict[str, list[Scored[Predictor]]]
    warnings: list[str]
    seconds: dict[str, float]


class Study:
    """Data on a device, with their folds. The runs of a sweep that differ only in their model share one."""

    def __init__(self, spec: Spec, data: Dataset) -> None:
        self.spec, self.data = spec, data
        self.device = choose_device(spec.device)
        self.kind = resolved_kind(data, spec.evaluation)
        self.folds = outer_folds(data, spec.evaluation, spec.seed)
        self._baselines: dict[tuple[str, bool], list[Scored[Predictor]]] = {}

    @staticmethod
    def key(spec: Spec) -> str:
        """Equal for the specs that can share a study."""
        return spec.model_dump_json(exclude={"name", "model", "baselines", "sweep"})

    @cached_property
    def _designers(self) -> dict[bool, Designer]:
        plain = Designer(self.data, self.device, self.spec.preprocess.scale)
        return {False: plain, True: plain.balancing()}

    def run(self, spec: Spec, progress: Progress) -> Result:
        started = time.perf_counter()
        model = self.settled(spec.model)
        balanced = model.class_weight == "balanced"
        # An inner fit needs two environments to have a vote between them.
        voting = model.ilc is not None and model.ilc.over == "environment" and model.ilc.threshold != 0
        folds, final = self._evaluate(
            method_for(model), balanced, progress(model.kind), 1 + voting, final=True
        )
        assert final is not None
        seconds = {"model": time.perf_counter() - started}
        for name in spec.baselines if self.folds else []:
            if (name, balanced) not in self._baselines:
                self._baselines[name, balanced] = self._evaluate(baseline(name), balanced, progress(name))[0]
        baselines: dict[str, list[Scored[Predictor]]] = {
            name: self._baselines[name, balanced] for name in spec.baselines if self.folds
        }
        seconds["fit"] = time.perf_counter() - started

        evaluation = spec.evaluation.model_copy(update={"kind": self.kind})
        settled = spec.model_copy(update={"model": model, "evaluation": evaluation, "sweep": {}})
        result = Result(settled, self.data, self.device, final, folds, baselines, [], seconds)
        return replace(result, warnings=_warnings(result))

    def settled(self, model: Model) -> Model:
        """The model with `ilc.over` decided, or an error if it does not suit the data."""
        if model.class_weight == "balanced" and not self.data.classes:
            raise InputError(
                "model.class_weight: balanced needs classes, and this outcome is a number. Remove it."
            )
        if model.ilc is None:
            return model
        sites = self.data.environments
        if model.ilc.over == "environment" and sites is None:
            raise InputError(
                "model.ilc.over: environment needs data.environment. Name that column, or use over: sample."
            )
        if model.ilc.over != "auto":
            return model
        # A fit on a single environment has no vote between environments.
        single = (
            sites is None or self.kind == "per_environment" or len(np.unique(sites[self.data.train])) == 1
        )
        ilc = model.ilc.model_copy(update={"over": "sample" if single else "environment"})
        return model.model_copy(update={"ilc": ilc})

    def _evaluate(
        self,
        method: Method[Kind],
        balanced: bool,
        advance: Advance,
        least_environments: int = 1,
        final: bool = False,
    ) -> tuple[list[Scored[Kind]], Tuned[Kind] | None]:
        data, seed, designer = self.data, self.spec.seed, self._designers[balanced]
        # Stream 0 is the fit on all training rows, whatever the folds are. The `test` fold is that fit.
        tasks = [
            Task(fold.train, (seed, 0 if self.kind == "test" else index))
            for index, fold in enumerate(self.folds, 1)
        ]
        if final and self.kind != "test":
            tasks.append(Task(data.train, (seed, 0)))

        def split(rows: Rows, count: int, split_seed: int) -> list[Fold]:
            given = self.spec.evaluation.inner_folds
            return inner_folds(
                data, rows, count if given == "auto" else given, split_seed, least_environments
            )

        try:
            tuned = tune(method, designer, tasks, split, advance)
        except torch.OutOfMemoryError:
            raise FitError(f"{self.device} ran out of memory. Is another job using it?") from None
        scored = [
            Scored(fold, each, each.fit.on(designer.table, torch.as_tensor(fold.test, device=self.device)))
            for fold, each in zip(self.folds, tuned, strict=False)
        ]
        return scored, tuned[-1] if final else None


def _warnings(result: Result) -> list[str]:
    data, model, warnings = result.data, result.spec.model, []
    own = [each.tuned.fit for each in result.folds if each.tuned is not result.final] + [result.final.fit]
    fits = {model.kind: own} | {
        name: [each.tuned.fit for each in folds] for name, folds in result.baselines.items()
    }
    for name, group in fits.items():
        if stopped := sum(fit.stop is Stop.LIMIT for fit in group):
            given = name == model.kind and model.epochs != "auto"
            fix = (
                "Raise model.epochs, or leave it on auto." if given else "A larger penalty converges sooner."
            )
            warnings.append(
                f"{stopped} of {len(group)} {name} fit(s) stopped at the limit of steps, not converged. {fix}"
            )
    if not len(result.final.fit.support):
        warnings.append("The final fit selected no feature, so it predicts the same for every sample.")
    for each in result.folds if data.classes else []:
        if absent := np.setdiff1d(data.y[each.fold.test], data.y[each.fold.train]).tolist():
            warnings.append(
                f"Fold {each.fold.name!r} has no training row of "
                f"{listing(data.classes[at] for at in absent)}, so it must get those held-out rows wrong."
            )
    return warnings
