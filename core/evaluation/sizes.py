"""How many features are needed: shorter panels of tuned fits, chosen on inner folds or scored on outer
ones."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from ..arrays import Floats
from ..constants import TRIAL_MEMBERS
from ..grouping import grouped
from ..methods.method import Method, Request
from ..methods.shortlists import Shortened, Shortlists
from ..models.fitted import FittedModel
from ..preprocess.preprocessor import Preprocessor
from ..solvers.results import Advance, part
from .splits import Fold
from .tuning import Splitter, Task, Tuned, tune

Trainer = Method[FittedModel, Any]


def _shortlists(method: Trainer, trainer: Trainer, wholes: Sequence[Tuned[FittedModel]]) -> Shortlists:
    """The method that shortens these fits, which share a preprocessor."""
    return Shortlists(method, trainer, [(each.design, each.fit, each.setting) for each in wholes])


def _by_preprocessor(wholes: Sequence[Tuned[FittedModel]]) -> list[list[int]]:
    return list(grouped(range(len(wholes)), lambda at: id(wholes[at].preprocessor)).values())


def tune_size(
    method: Trainer,
    trainer: Trainer,
    preprocessors: Sequence[Preprocessor],
    tasks: Sequence[Task],
    split: Splitter,
    advance: Advance,
    at_once: int,
) -> tuple[list[Tuned[FittedModel]], list[Trainer]]:
    """For each task, the smallest panel of its tuned fit that is about as good as the best on the inner
    folds, and the method that makes such panels."""
    wholes, found = tune(method, preprocessors, tasks, split, part(advance, 0.5), at_once), {}
    for places in _by_preprocessor(wholes):
        short, own = _shortlists(method, trainer, [wholes[at] for at in places]), [tasks[at] for at in places]
        progress = part(advance, 0.5 * len(places) / len(tasks))
        tuned = tune(short, [wholes[places[0]].preprocessor], own, split, progress, at_once)
        for at, each in zip(places, tuned, strict=True):
            found[at] = replace(each, trials=[*wholes[at].trials, *each.trials], whole=wholes[at]), short
    return [found[at][0] for at in sorted(found)], [found[at][1] for at in sorted(found)]


def predictions_by_size(
    method: Trainer,
    trainer: Trainer,
    tasks: Sequence[Task],
    wholes: Sequence[Tuned[FittedModel]],
    folds: Sequence[Fold],
    advance: Advance,
) -> dict[int, list[Floats]]:
    """By size, what each fold's panel of at most that many features predicts for its held-out rows.

    The last size is the mean of the whole fits'. A panel takes the calibration of its whole fit, so that no
    inner fold is fitted again.
    """

    def held_out(fit: FittedModel, at: int) -> Floats:
        design = wholes[at].design
        return fit.on(design.matrix, torch.as_tensor(folds[at].test, device=design.device))

    sizes = [each.design.feature_count(each.fit.support) for each in wholes]
    largest, found = round(float(np.mean(sizes))), dict[int, dict[int, Floats]]()
    for places in _by_preprocessor(wholes):
        short, requests = (
            _shortlists(method, trainer, [wholes[at] for at in places]),
            dict[Request[Shortened], int](),
        )
        for at in places:
            seeds = tuple(tasks[at].seed(2, member) for member in range(min(method.members, TRIAL_MEMBERS)))
            for setting in short.grid(wholes[at].design):
                if setting.level < min(sizes[at], largest):
                    requests[Request(wholes[at].design, setting, seeds, trial=True)] = at
        fits = short.fit(list(requests), part(advance, len(places) / len(wholes)))
        for (request, at), fit in zip(requests.items(), fits, strict=True):
            if (calibration := wholes[at].calibration) is not None:
                fit.calibrate(calibration)
            found.setdefault(int(request.setting.level), {})[at] = held_out(fit, at)
    whole = [held_out(each.fit, at) for at, each in enumerate(wholes)]
    # A fold whose whole fit is already that short keeps it.
    return {
        size: [found[size].get(at, each) for at, each in enumerate(whole)]
        for size in sorted(found)
        if all(at in found[size] or own <= size for at, own in enumerate(sizes))
    } | {largest: whole}
