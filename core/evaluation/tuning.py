"""Choose each `auto` value on inner folds of a training set, then fit on all of it.

Nothing here is given a row outside the training set.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, product
from typing import Any, Generic

import numpy as np

from ..arrays import Rows
from ..errors import FitError, InputError
from ..methods.method import Method, P, Request, Setting
from ..models.calibration import Calibration, RiskCalibration
from ..models.fitted import FittedModel
from ..preprocess.design import Design
from ..preprocess.preprocessor import Preprocessor
from ..solvers.results import Advance, Stop, part
from .search import Search, Trial
from .splits import Fold

DIVERGED = "The fit diverged. Set a lower model.learning_rate, such as 0.001."


@dataclass(frozen=True, eq=False)
class Task:
    """Training rows, and the stream that their splits and starting weights come from."""

    rows: Rows
    stream: tuple[int, ...]
    setting: Setting | None = None  # instead of the method's grid

    def seed(self, *use: int) -> int:
        """The seed for one use, which these numbers name, within its stream."""
        return int(
            np.random.SeedSequence(self.stream[0], spawn_key=(*self.stream[1:], *use)).generate_state(1)[0]
        )


@dataclass(frozen=True)
class Tuned(Generic[P]):
    """A fit on all of a task's rows, with the choices that led to it."""

    preprocessor: Preprocessor
    design: Design
    fit: P
    setting: Setting
    trials: list[Trial]  # on every preprocessor
    calibration: Calibration | None = None  # which the fit already includes
    #: For two classes, the probability from which the second is called, if the spec asks for one.
    threshold: float | None = None
    #: Under `max_features: auto`, the fit that this one was shortened from.
    whole: "Tuned[P] | None" = None


#: From training rows, a number of folds and a seed.
Splitter = Callable[[Rows, int, int], list[Fold]]


def tune(
    method: Method[P, Any],
    preprocessors: Sequence[Preprocessor],
    tasks: Sequence[Task],
    split: Splitter,
    advance: Advance,
    at_once: int = 8,
) -> list[Tuned[P]]:
    """A tuned fit for each task, on the best of the preprocessors. `at_once` tasks' trial fits are held
    together."""
    results: list[Tuned[P]] = []
    count = -(-len(tasks) // at_once)
    for places in np.array_split(np.arange(len(tasks)), count):
        some = [tasks[place] for place in places]
        results += _tune_together(method, preprocessors, some, split, part(advance, len(some) / len(tasks)))
    return results


def _tune_together(
    method: Method[P, Any],
    preprocessors: Sequence[Preprocessor],
    tasks: Sequence[Task],
    split: Splitter,
    advance: Advance,
) -> Iterator[Tuned[P]]:
    searches = []
    for task, preprocessor in product(tasks, preprocessors):
        if not len((design := preprocessor(task.rows)).usable):
            raise InputError(
                "No feature varies among the training rows of one of the folds. Use other folds."
            )
        grid = method.grid(design) if task.setting is None else [task.setting]
        choice = len(grid) * len(preprocessors) > 1 or design.gives_portable_score
        folds = split(task.rows, method.inner_folds(len(task.rows)), task.seed(0)) if choice else []
        searches.append(Search(method, preprocessor, design, grid, folds, partial(task.seed, 1)))
    # The settings of a path share most of their work.
    trial_work = 2 * sum(search.networks for search in searches)
    share = trial_work / (trial_work + len(tasks) * method.members)
    for depth in method.depths:
        asked = [search.tryouts(depth) for search in searches]
        tryouts, progress = list(chain(*asked)), part(advance, share / len(method.depths))
        if not tryouts:
            progress(1)
            continue
        results = iter(method.try_out(tryouts, progress))
        for search, some in zip(searches, asked, strict=True):
            search.score([next(results) for _ in some])

    by_task = [
        searches[start : start + len(preprocessors)] for start in range(0, len(searches), len(preprocessors))
    ]
    searches = [min(rivals, key=Search.least_loss) for rivals in by_task]

    def final(index: int, trial: Trial) -> Request[Any]:
        seeds = tuple(tasks[index].seed(2, member) for member in range(method.members))
        return Request(searches[index].design, trial.setting, seeds)

    rankings = [search.ranking(method.tie_rule(search.design)) for search in searches]
    if not all(rankings):
        raise FitError(DIVERGED)
    firsts = method.fit(
        [final(index, ranking[0]) for index, ranking in enumerate(rankings)], part(advance, 1 - share)
    )
    for index, ((trial, *runners_up), fit) in enumerate(zip(rankings, firsts, strict=True)):
        while fit.stop is Stop.DIVERGED:
            if not runners_up:
                raise FitError(DIVERGED)
            trial = runners_up.pop(0)
            (fit,) = method.fit([final(index, trial)], lambda share: None)
        calibration = (
            _calibrate(fit, searches[index], trial.setting) if isinstance(fit, FittedModel) else None
        )
        trials = [each for search in by_task[index] for each in search.trials]
        yield Tuned(
            searches[index].preprocessor, searches[index].design, fit, trial.setting, trials, calibration
        )


def _calibrate(fit: FittedModel, search: Search, setting: Setting) -> Calibration | None:
    """Give the fit the calibration that its inner folds found. Risks also get a mean of 0 in the training
    rows."""
    design = search.design
    # A factor on the risks would also scale kept features' hazard ratios, which have no penalty to undo.
    has_kept_hazards = design.family.relative and len(design.kept) > 0
    calibration = None if has_kept_hazards else search.calibration(setting)
    if calibration is not None:
        fit.chosen["temperature"] = 1 / calibration.sharpness
    if design.family.relative:
        sharpness = 1.0 if calibration is None else calibration.sharpness
        calibration = RiskCalibration(
            sharpness, (-sharpness * float(fit.on(design.matrix, design.rows).mean()),)
        )
    if calibration is not None:
        fit.calibrate(calibration)
    return calibration
