"""Choose each `auto` value on inner folds of a training set, then fit on all of it.

Nothing here is given a row outside the training set.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic

import numpy as np
import torch

from ..data.dataset import Rows
from ..engine.design import Design
from ..engine.plan import Advance, Stop
from ..errors import FitError, InputError
from ..models.calibration import Calibration
from ..models.fit import Fit
from ..models.method import Floats, Method, P, Request, Setting, part
from ..models.preprocess import Designer
from .metrics import row_losses
from .splits import Fold

SETS_AT_ONCE = 8  # training sets whose trial fits are held together
# One member alone is more confident and less accurate than its ensemble, and would mislead the choice.
TRIAL_MEMBERS = 2
DIVERGED = "The fit diverged. Lower model.learning_rate, or leave it on auto."


@dataclass(frozen=True, eq=False)
class Task:
    """Training rows, and the stream that their splits and starting weights come from."""

    rows: Rows
    stream: tuple[int, ...]

    def seed(self, *use: int) -> int:
        return int(
            np.random.SeedSequence(self.stream[0], spawn_key=(*self.stream[1:], *use)).generate_state(1)[0]
        )


@dataclass(frozen=True)
class Trial:
    """How one setting did on the inner folds."""

    setting: Setting
    values: dict[str, float]  # the mean over the folds
    size: float
    loss: float  # infinite if it diverged
    calibration: Calibration | None


@dataclass(frozen=True)
class Tuned(Generic[P]):
    design: Design
    fit: P
    setting: Setting
    trials: list[Trial]


#: From training rows, a number of folds and a seed.
Splitter = Callable[[Rows, int, int], list[Fold]]


def tune(
    method: Method[P], designer: Designer, tasks: Sequence[Task], split: Splitter, advance: Advance
) -> list[Tuned[P]]:
    """A tuned fit for each task."""
    results: list[Tuned[P]] = []
    count = -(-len(tasks) // SETS_AT_ONCE)
    for places in np.array_split(np.arange(len(tasks)), count):
        some = [tasks[place] for place in places]
        results += _tune_together(method, designer, some, split, part(advance, len(some) / len(tasks)))
    return results


def _tune_together(
    method: Method[P], designer: Designer, tasks: Sequence[Task], split: Splitter, advance: Advance
) -> Iterator[Tuned[P]]:
    designs = [designer(task.rows) for task in tasks]
    if not all(len(design.usable) for design in designs):
        raise InputError("No feature varies among the training rows of one of the folds. Use other folds.")
    grids = [method.grid(design) for design in designs]
    splits = [
        split(task.rows, method.inner_folds(len(task.rows)), task.seed(0)) if len(grid) > 1 else []
        for task, grid in zip(tasks, grids, strict=True)
    ]
    requests, pair = [], min(method.members, TRIAL_MEMBERS)
    for task, grid, folds in zip(tasks, grids, splits, strict=True):
        for index, fold in enumerate(folds):
            design, seeds = designer(fold.train), tuple(task.seed(1, index, each) for each in range(pair))
            requests += [Request(design, setting, seeds, trial=True) for setting in grid]
    # The settings of a path share most of their work.
    trial_work = 2 * pair * sum(map(len, splits))
    share = trial_work / (trial_work + len(tasks) * method.members)
    fits = iter(method.fit(requests, part(advance, share)) if requests else [])

    searches = []
    for grid, folds in zip(grids, splits, strict=True):
        by_fold = [[next(fits) for _ in grid] for _ in folds]
        searches.append(
            _search(method, designer, grid, folds, by_fold) if folds else [Trial(grid[0], {}, 0, 0, None)]
        )
    del fits, requests

    def final(index: int, trial: Trial) -> Request:
        return Request(
            designs[index], trial.setting, tuple(tasks[index].seed(2, each) for each in range(method.members))
        )

    firsts = method.fit(
        [final(index, search[0]) for index, search in enumerate(searches)], part(advance, 1 - share)
    )
    for index, (search, fit) in enumerate(zip(searches, firsts, strict=True)):
        trial, *runners_up = search
        while fit.stop is Stop.DIVERGED:
            if not runners_up or np.isinf((trial := runners_up.pop(0)).loss):
                raise FitError(DIVERGED)
            (fit,) = method.fit([final(index, trial)], lambda share: None)
        if isinstance(fit, Fit) and trial.calibration is not None:
            fit.calibration = trial.calibration
            fit.chosen["temperature"] = 1 / trial.calibration.sharpness
        yield Tuned(designs[index], fit, trial.setting, search if splits[index] else [])


def _search(
    method: Method[P], designer: Designer, grid: list[Setting], folds: list[Fold], fits: list[list[P]]
) -> list[Trial]:
    """Every setting's trial: the chosen one first, then the others from the best down."""
    table = designer.table
    held = [torch.as_tensor(fold.test, device=table.device) for fold in folds]
    predicted = np.concatenate(
        [[fit.on(table, rows) for fit in row] for rows, row in zip(held, fits, strict=True)], 1
    )
    y = designer.data.y[np.concatenate([fold.test for fold in folds])]
    weights = designer.row_weights(y)

    trials, losses = [], np.full(predicted.shape[:2], np.nan)
    for index, (setting, column) in enumerate(zip(grid, zip(*fits, strict=True), strict=True)):
        own, calibration, loss = predicted[index], None, np.inf
        if np.isfinite(own).all() and not any(fit.stop is Stop.DIVERGED for fit in column):
            if method.calibrated and designer.data.classes:
                calibration = Calibration.fitted(own, y, weights)
                own = calibration.apply(own)
            losses[index] = weights * row_losses(own, y)
            loss = float(losses[index].mean())
        values = {
            name: sum(fit.chosen.get(name, 1) for fit in column) / len(column) for name in column[0].chosen
        }
        trials.append(
            Trial(setting, values, sum(len(fit.support) for fit in column) / len(column), loss, calibration)
        )
    ranked = sorted(range(len(grid)), key=lambda index: trials[index].loss)
    if np.isinf(trials[ranked[0]].loss):
        raise FitError(DIVERGED)
    chosen = _middle(trials, losses - losses[ranked[0]], method.slack(len(y)))
    return [trials[chosen], *(trials[index] for index in ranked if index != chosen)]


def _middle(trials: list[Trial], excess: Floats, slack: float) -> int:
    """Of the settings within `slack` standard errors of the best, row by row, the one of median size.

    With few rows the lowest point of a flat curve is mostly noise, and the middle of the flat is safer.
    """
    near = np.flatnonzero(excess.mean(1) <= slack * excess.std(1) / excess.shape[1] ** 0.5)
    ordered = sorted(near.tolist(), key=lambda index: (trials[index].size, trials[index].loss))
    return int(ordered[(len(ordered) - 1) // 2 if slack else 0])
