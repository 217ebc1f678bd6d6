"""scikit-learn's random forest and gradient boosting, as baselines."""

from abc import abstractmethod
from collections.abc import Sequence
from copy import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...arrays import Floats
from ...cores import cores
from ...grouping import grouped
from ...models.fitted import Predictor
from ...preprocess.design import Design
from ...solvers.results import Advance, Stop
from ..method import Method, Request, Setting


class TreeFit(Predictor):
    """A fitted ensemble of trees. Its support is every feature on which a tree splits."""

    def __init__(self, design: Design, estimator: Any, chosen: dict[str, float]) -> None:
        self.estimator, self.chosen, self.stop = estimator, chosen, Stop.SCHEDULE
        splits = np.concatenate([tree.tree_.feature for tree in np.ravel(estimator.estimators_)])
        self.support = torch.as_tensor(np.unique(splits[splits >= 0]), device=design.device)
        self.scaling = design.scaling.select(self.support)
        self.classes = len(design.family.classes)

    def predict(self, raw: Tensor) -> Floats:
        x = np.zeros((len(raw), self.estimator.n_features_in_), np.float32)
        x[:, self.support.cpu().numpy()] = self.scaling.apply(raw).cpu().numpy()
        if not self.classes:
            values: Floats = self.estimator.predict(x)[:, None] * self.scaling.y_scale + self.scaling.y_centre
            return values
        probabilities = np.zeros((len(x), self.classes))
        probabilities[:, self.estimator.classes_] = self.estimator.predict_proba(x)
        # A class that no tree votes for is still possible, and a probability of 0 would ruin the log loss.
        return (probabilities + 1e-3) / (1 + 1e-3 * self.classes)


class Trees(Method[TreeFit, Setting]):
    """What the forest and boosting share: scikit-learn fits each training set in turn."""

    def inner_folds(self, rows: int) -> int:
        return 3

    @abstractmethod
    def grown(
        self, requests: list[Request[Setting]], x: Any, y: Any, options: dict[str, Any]
    ) -> list[TreeFit]:
        """The fits for these requests, which all have the training set `x`, `y`."""

    def fit(self, requests: Sequence[Request[Setting]], advance: Advance) -> list[TreeFit]:
        fits: dict[Request[Setting], TreeFit] = {}
        for design, group in grouped(requests, lambda request: request.design).items():
            options = {"random_state": group[0].seeds[0] % 2**32}
            fits |= zip(
                group, self.grown(group, design.features().cpu().numpy(), design.labels, options), strict=True
            )
            advance(len(group) / len(requests))
        return [fits[request] for request in requests]


def _tried(features: int, many: bool) -> int:
    """Features tried at a split: √p, or a third of them up to 10·√p."""
    root = max(1, round(features**0.5))
    return max(root, min(features // 3, round(10 * features**0.5))) if many else root


class Forest(Trees):
    """The `forest` baseline: a random forest, which tunes the number of features tried at a split."""

    def grid(self, design: Design) -> list[Setting]:
        return [Setting(0), Setting(1)]

    def grown(
        self, requests: list[Request[Setting]], x: Any, y: Any, options: dict[str, Any]
    ) -> list[TreeFit]:
        from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

        fits = []
        for request in requests:
            design, tried = request.design, _tried(x.shape[1], bool(request.setting.level))
            kind = RandomForestClassifier if design.family.categorical else RandomForestRegressor
            forest = kind(100 if request.trial else 500, max_features=tried, n_jobs=cores(), **options)
            # Threads would add up the trees' predictions in an order that varies.
            forest.fit(x, y, design.weights.cpu().numpy()).set_params(n_jobs=1)
            fits.append(TreeFit(design, forest, {"max_features": tried}))
        return fits


class Boosting(Trees):
    """The `boosting` baseline: trees of depth 3 at a learning rate of 0.1, which tunes their number."""

    ROUNDS = (5, 10, 20, 35, 60, 100, 170, 300)

    def grid(self, design: Design) -> list[Setting]:
        return [Setting(level) for level in range(len(self.ROUNDS))]

    def grown(
        self, requests: list[Request[Setting]], x: Any, y: Any, options: dict[str, Any]
    ) -> list[TreeFit]:
        from sklearn.ensemble import GradientBoostingClassifier, GradientBoostingRegressor

        design = requests[0].design
        if design.family.categorical and len(np.unique(y)) == 1:
            return Forest().grown(requests, x, y, options)  # nothing to boost: any tree names the one class
        kind = GradientBoostingClassifier if design.family.categorical else GradientBoostingRegressor
        rounds = [self.ROUNDS[int(request.setting.level)] for request in requests]
        full = kind(n_estimators=max(rounds), subsample=0.8, max_features=_tried(x.shape[1], True), **options)
        full.fit(x, y, design.weights.cpu().numpy())
        fits = []
        for count in rounds:
            shorter = copy(full)
            shorter.estimators_ = full.estimators_[:count]
            fits.append(TreeFit(design, shorter, {"rounds": count}))
        return fits
