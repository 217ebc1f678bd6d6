"""Stability selection (Meinshausen and Bühlmann 2010), on complementary halves (Shah and Samworth 2013).

If the halves' fits select q of p features on average, the features with a rate of at least π hold at most
q²/((2π − 1)·p) false ones in expectation.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..arrays import Floats, Rows
from ..constants import LEAST_RATE, MOST_RATE, PANEL_SIZE, TRIAL_MEMBERS
from ..data.dataset import Dataset
from ..errors import InputError
from ..evaluation.tuning import Task, Tuned
from ..methods.method import Method, Request, Setting
from ..models.fitted import FittedModel
from ..preprocess.design import Design
from ..solvers.results import Advance, Stop, part
from ..spec.run import Stability

PILOTS = 4  # halves that are fitted along the whole path, to find the setting for the others
AT_ONCE = 25  # halves that are fitted together


@dataclass(frozen=True)
class Stable:
    """The result of stability selection: the share of halves that selected each feature."""

    rates: Floats  # by each feature's first column
    threshold: float  # π
    mean_size: float  # q
    bound: float  # on the expected number of false selections

    @property
    def chosen(self) -> NDArray[np.bool_]:
        """Whether each feature is stable: its rate reaches the threshold."""
        return self.rates >= self.threshold - 1e-12


def _features_in_each_half(spec: Stability, features: int) -> int:
    """q, the number of features that each half selects, when `features` could be selected."""
    least, most = (
        math.sqrt((2 * rate - 1) * spec.false_selections * features) for rate in (LEAST_RATE, MOST_RATE)
    )
    size = int(min(max(least, PANEL_SIZE), most))
    if not size:
        raise InputError(
            f"stability.false_selections: {features} feature(s) are too few for a bound this low. Raise it."
        )
    return size


def check_stability(spec: Stability, data: Dataset, design: Design) -> None:
    """Raise at once the errors that `stability` would raise on this training set."""
    _features_in_each_half(
        spec, len(data.whole(design.usable.tolist())) - len(data.whole(design.kept.tolist()))
    )
    next(_halves(data, design.rows.cpu().numpy(), 1, np.random.default_rng(0)))


def stability(
    method: Method[FittedModel, Any], final: Tuned[FittedModel], spec: Stability, seed: int, advance: Advance
) -> Stable:
    """Run stability selection with the final fit's method and preprocessing.

    Each half is fitted at the sparsest setting that reaches q features, and selects its q most important.
    """
    data, design = final.preprocessor.data, final.design
    task = Task(design.rows.cpu().numpy(), (seed, 0))
    kept = data.whole(design.kept.tolist())
    features = len(data.whole(design.usable.tolist())) - len(kept)
    size = _features_in_each_half(spec, features)
    halves = list(_halves(data, task.rows, spec.splits, np.random.default_rng(task.seed(3))))

    def chosen(places: range, settings: list[Setting], share: float) -> list[Rows]:
        requests = []
        for place in places:
            seeds = tuple(task.seed(4, place, member) for member in range(min(method.members, TRIAL_MEMBERS)))
            half = final.preprocessor(halves[place])
            requests += [Request(half, setting, seeds, trial=True) for setting in settings]
        usable = [request for request in requests if len(request.design.usable)]
        fits = dict(zip(usable, method.fit(usable, part(advance, share)), strict=True))
        return [
            np.setdiff1d(_leading(fits.get(each), each.design, size + len(kept), data), kept)
            for each in requests
        ]

    path = method.path(design, final.setting)
    if len(path) > 1:
        sizes = np.reshape([len(each) for each in chosen(range(PILOTS), path, 0.1)], (PILOTS, -1)).mean(0)
        path = [path[int(sizes.argmax())]]
    rates = np.zeros(len(data.features))
    at_once = min(AT_ONCE, final.preprocessor.designs_at_once)
    for start in range(0, len(halves), at_once):
        places = range(start, min(start + at_once, len(halves)))
        for selected in chosen(places, path, 0.9 * len(places) / len(halves)):
            rates[selected] += 1
    rates /= len(halves)
    mean_size = float(rates.sum())
    threshold = max(LEAST_RATE, (1 + mean_size**2 / (spec.false_selections * features)) / 2)
    rates[kept] = 1
    return Stable(rates, threshold, mean_size, mean_size**2 / ((2 * threshold - 1) * features))


def _leading(fit: FittedModel | None, design: Design, count: int, data: Dataset) -> Rows:
    return data.whole([] if fit is None or fit.stop is Stop.DIVERGED else fit.leading(design, count).tolist())


def _halves(data: Dataset, rows: Rows, splits: int, random: np.random.Generator) -> Iterator[Rows]:
    """Yield both halves of each split. Whole groups are dealt out, evenly by environment and class."""
    _, first, units = np.unique(rows if data.units is None else data.units[rows], True, True)
    if len(first) < 4:
        raise InputError(f"stability: halving needs four or more rows or groups, and there are {len(first)}.")
    strata = [
        each[rows[first]] for each in (data.family.strata(data.y), data.environments) if each is not None
    ]
    for _ in range(splits):
        order = np.lexsort([random.random(len(first)), *strata])
        sides = np.empty(len(first), dtype=bool)
        sides[order] = (np.arange(len(first)) + random.integers(2)) % 2
        yield from (rows[sides[units]], rows[~sides[units]])
