"""The search of one training set's grid on its inner folds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
import torch

from ..arrays import Floats
from ..constants import FINE_ROWS, RISE, RISE_ERRORS, TRIAL_MEMBERS
from ..grouping import grouped
from ..methods.method import Method, Setting, TieRule, Tried, Tryout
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
        self.designs = preprocessor.designs([fold.train for fold in folds])
        members = range(min(method.members, TRIAL_MEMBERS))
        self.seeds = [tuple(seed(index, member) for member in members) for index in range(len(folds))]
        self.networks = len(folds) * len(members)
        self.held_out = HeldOut(preprocessor, design, folds, method.calibrates(design)) if folds else None
        self.trials: list[Trial] = []
        self.losses: dict[Setting, float] = {}
        self.row_losses: dict[Setting, Floats] = {}
        self.predicted: dict[Setting, Floats] = {}
        self.shifted_losses: list[float] = []  # of a number, with the shifts of environments left in
        self.asked: list[Setting] = []
        self.paths = list(grouped(grid if folds else [], lambda each: replace(each, level=0)).values())

    def tryouts(self, depth: float) -> list[Tryout[Any]]:
        """For each fold, the settings that take each path that still holds promise down to `depth`."""
        wanted: set[Setting] = set()
        for path in self.paths:
            tried = [each for each in path if each in self.losses]
            waiting = [each for each in path if each not in self.losses]
            if waiting and not self._is_past_its_best(tried, len(waiting)):
                wanted.update(each for each in waiting if self.method.depth(self.design, each) < depth)
        self.asked = [each for each in self.grid if each in wanted]
        return [
            Tryout(design, self.asked, seeds, torch.as_tensor(fold.test, device=design.device))
            for design, seeds, fold in zip(self.designs, self.seeds, self.folds, strict=True)
            if self.asked
        ]

    def _is_past_its_best(self, path: list[Setting], left: int) -> bool:
        """Whether the last two of these settings are clearly worse than the best, and the loss is not falling
        fast enough to get back there in the settings that are `left`."""
        if len(path) <= 3:
            return False
        losses = [self.losses[each] for each in path]
        least, nearer = min(losses), min(path[-2:], key=self.losses.__getitem__)
        is_coming_back = losses[-1] - left * max(losses[-2] - losses[-1], 0) <= least
        if is_coming_back or not np.isfinite(least):
            return False
        if self.losses[nearer] > (1 + RISE) * least:
            return True
        # With many rows, a smaller rise is clear too.
        excess = self.row_losses[nearer] - self.row_losses[path[losses.index(least)]]
        return len(excess) > FINE_ROWS and bool(
            excess.mean() > RISE_ERRORS * excess.std() / len(excess) ** 0.5
        )

    def score(self, by_fold: Sequence[Sequence[Tried]]) -> None:
        """Take the results of the last tryouts."""
        if not by_fold or self.held_out is None:
            return
        by_setting = list(zip(*by_fold, strict=True))
        predicted = np.concatenate([np.array([each.predicted for each in fold]) for fold in by_fold], 1)
        diverged = np.array([any(each.stop is Stop.DIVERGED for each in own) for own in by_setting])
        is_sound = np.asarray(np.isfinite(predicted).all((1, 2)) & ~diverged)
        sound, predicted = list(compress(self.asked, is_sound)), predicted[is_sound]
        self.losses |= dict.fromkeys(self.asked, np.inf)
        if sound:
            row_losses = self.held_out.losses(predicted)
            self.row_losses |= zip(sound, row_losses, strict=True)
            self.losses |= zip(sound, row_losses.mean(1).tolist(), strict=True)
            if (family := self.design.family).numeric:
                self.shifted_losses += family.held_out_losses(predicted, self.held_out.y).mean(1).tolist()
            if self.held_out.calibrates:
                self.predicted |= zip(sound, predicted, strict=True)
        for setting, own in zip(self.asked, by_setting, strict=True):
            values = {
                name: sum(each.chosen.get(name, 1) for each in own) / len(own) for name in own[0].chosen
            }
            size = sum(each.size for each in own) / len(own)
            self.trials.append(Trial(setting, values, size, self.losses[setting], self.preprocessor))

    def calibration(self, setting: Setting) -> Calibration | None:
        """What a fit with this setting needs for its probabilities to be right on the inner folds, if
        anything."""
        if self.held_out is None or setting not in self.predicted:
            return None
        return self.held_out.calibration(self.predicted[setting])

    def least_loss(self) -> float:
        """The lowest held-out loss of any setting, by which choices of preprocessing are compared.

        A number's includes the environments' shifts, which one choice may remove and another not.
        """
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
