"""The search of one training set's grid on its inner folds."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
import torch

from ..arrays import Floats
from ..constants import RISE, TRIAL_MEMBERS
from ..methods.method import Method, Request, Setting, TieRule
from ..models.calibration import Calibration
from ..models.fitted import Predictor
from ..preprocess.design import Design
from ..preprocess.preprocessor import Preprocessor
from ..solvers.results import Stop
from .held_out import HeldOut
from .splits import Fold


@dataclass(frozen=True)
class Trial:
    """How one setting did on the inner folds."""

    setting: Setting
    values: dict[str, float]  # the mean over the folds
    size: float
    loss: float  # infinite if it diverged
    preprocessor: Preprocessor


class Search:
    """The trials of one training set's grid, under one choice of preprocessing."""

    def __init__(
        self,
        method: Method[Predictor, Any],
        preprocessor: Preprocessor,
        design: Design,
        grid: list[Setting],
        folds: list[Fold],
        seed: Callable[[int, int], int],
    ) -> None:
        """`seed` gives the seed of a fold's member. Without folds, the grid's first setting is taken."""
        self.method, self.preprocessor, self.grid, self.folds = method, preprocessor, grid, folds
        self.design = design
        self.designs = [preprocessor(fold.train) for fold in folds]
        members = range(min(method.members, TRIAL_MEMBERS))
        self.seeds = [tuple(seed(index, member) for member in members) for index in range(len(folds))]
        self.networks = len(folds) * len(members)
        self.held_out = HeldOut(preprocessor, design, folds, method.calibrates(design)) if folds else None
        self.trials: list[Trial] = []
        self.row_losses: dict[Setting, Floats] = {}
        self.predicted: dict[Setting, Floats] = {}
        self.shifted_losses: list[float] = []  # of a number, with the shifts of environments left in
        self.asked: list[Setting] = []

    def requests(self, depth: float) -> list[Request[Any]]:
        """The fits that take each path that still holds promise down to `depth`."""
        paths = defaultdict(list)
        for trial in self.trials:
            paths[replace(trial.setting, level=0)].append(trial.loss)
        tried = {trial.setting for trial in self.trials}
        self.asked = [
            setting
            for setting in self.grid
            if setting.depth < depth
            and setting not in tried
            and not _past_its_best(paths[replace(setting, level=0)])
        ]
        return [
            Request(design, setting, seeds, trial=True)
            for design, seeds in zip(self.designs, self.seeds, strict=True)
            for setting in self.asked
        ]

    def score(self, fits: Sequence[Predictor]) -> None:
        """Take the fits of the last requests."""
        if not fits or self.held_out is None:
            return
        count = len(self.asked)
        by_fold = [
            self.method.predictions(
                fits[index * count :][:count], design, torch.as_tensor(fold.test, device=design.device)
            )
            for index, (fold, design) in enumerate(zip(self.folds, self.designs, strict=True))
        ]
        by_setting = np.concatenate(by_fold, 1)
        diverged = np.reshape([fit.stop is Stop.DIVERGED for fit in fits], (-1, count)).any(0)
        sound = np.asarray(np.isfinite(by_setting).all((1, 2)) & ~diverged)
        if sound.any():
            self.row_losses |= zip(
                compress(self.asked, sound), self.held_out.losses(by_setting[sound]), strict=True
            )
        for index, (setting, predicted) in enumerate(zip(self.asked, by_setting, strict=True)):
            own, loss = fits[index::count], np.inf
            if sound[index]:
                loss = float(self.row_losses[setting].mean())
                if self.design.family.numeric:
                    self.shifted_losses.append(
                        float(self.design.family.held_out_losses(predicted, self.held_out.y).mean())
                    )
                if self.held_out.calibrates:
                    self.predicted[setting] = predicted
            values = {name: sum(fit.chosen.get(name, 1) for fit in own) / len(own) for name in own[0].chosen}
            size = sum(len(fit.support) for fit in own) / len(own)
            self.trials.append(Trial(setting, values, size, loss, self.preprocessor))

    def calibration(self, setting: Setting) -> Calibration | None:
        """What a fit with this setting needs for its probabilities to be right on the inner folds, if
        anything."""
        if self.held_out is None or setting not in self.predicted:
            return None
        return self.held_out.calibration(self.predicted[setting])

    def least_loss(self) -> float:
        """The lowest held-out loss of any setting, by which choices of preprocessing are compared."""
        return min(self.shifted_losses or (trial.loss for trial in self.trials), default=0)

    def ranking(self, tie_rule: TieRule) -> list[Trial]:
        """The chosen trial, then the others that did not diverge, from the best down."""
        if not self.folds:
            return [Trial(self.grid[0], {}, 0, 0, self.preprocessor)]
        ranked = sorted(
            (trial for trial in self.trials if np.isfinite(trial.loss)), key=lambda trial: trial.loss
        )
        if not ranked:
            return []
        chosen = self._chosen(ranked, tie_rule)
        return [chosen, *(trial for trial in ranked if trial is not chosen)]

    def _chosen(self, ranked: list[Trial], tie_rule: TieRule) -> Trial:
        best = self.row_losses[ranked[0].setting]
        near = []
        for trial in ranked:
            excess = self.row_losses[trial.setting] - best
            if excess.mean() <= max(tie_rule.errors * excess.std() / len(excess) ** 0.5, tie_rule.margin):
                near.append(trial)
        if (distance := tie_rule.distance) is None:
            return sorted(near, key=lambda trial: trial.size)[int(tie_rule.size * (len(near) - 1))]
        chosen = min(near, key=lambda trial: distance(trial.setting))
        if tie_rule.then is None:
            return chosen
        alike = [trial for trial in ranked if distance(trial.setting) == distance(chosen.setting)]
        return self._chosen(alike, tie_rule.then(chosen.setting))


def _past_its_best(losses: list[float]) -> bool:
    return len(losses) > 3 and min(losses[-2:]) > (1 + RISE) * min(losses) and losses[-1] >= losses[-2]
