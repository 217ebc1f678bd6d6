"""What can be said of a spec and its data before anything is fitted."""

from collections.abc import Iterator

import numpy as np

from ..constants import CONFOUNDED
from ..data.dataset import Dataset
from ..errors import InputError, listing, suggestion
from ..evaluation.splits import Fold
from ..spec.model import Model


def settled(model: Model, data: Dataset, evaluation: str) -> Model:
    """The model with `ilc.over` decided, or an error if it does not suit the data."""
    if model.class_weight != "none" and not data.classes:
        raise InputError("model.class_weight needs classes, and this outcome has none. Remove it.")
    for name in model.class_weight if isinstance(model.class_weight, dict) else ():
        if name not in data.classes:
            raise InputError(
                f"model.class_weight: there is no class {name!r}. {suggestion(name, data.classes)}"
            )
    if model.cap is not None and (kept := len(data.whole(data.kept))) > model.cap:
        raise InputError(f"model.max_features: {model.cap} is fewer than the {kept} in data.keep.")
    if model.ilc is None:
        return model
    sites = data.environments
    if model.ilc.over == "environment" and sites is None:
        raise InputError(
            "model.ilc.over: environment needs data.environment. Name that column, or use over: sample."
        )
    if model.ilc.over != "auto":
        return model
    # A fit on a single environment has no vote between environments.
    single = sites is None or evaluation == "per_environment" or len(np.unique(sites[data.train])) == 1
    ilc = model.ilc.model_copy(update={"over": "sample" if single else "environment"})
    return model.model_copy(update={"ilc": ilc})


def cautions(data: Dataset, folds: list[Fold]) -> Iterator[str]:
    """Warnings about folds that lack rows or classes, and environments that give the outcome away."""
    if dropped := [fold for fold in folds if fold.dropped]:
        yield (
            f"Some subjects are on both sides of fold {listing(fold.name for fold in dropped)}. Their "
            f"{sum(fold.dropped for fold in dropped):,} training row(s) are left out of those folds' fits."
        )
    for fold in folds if data.classes else []:
        if absent := np.setdiff1d(data.y[fold.test], data.y[fold.train]).tolist():
            yield (
                f"Fold {fold.name!r} has no training row of "
                f"{listing(data.classes[at] for at in absent)}, so it must get those held-out rows wrong."
            )
    if data.environments is None:
        return
    names, sites, sizes = np.unique(data.environments[data.train], return_inverse=True, return_counts=True)
    y = data.y[data.train]
    targets = data.family.perfect(y)
    means = np.column_stack([np.bincount(sites, each) for each in targets.T]) / sizes[:, None]
    # Adjusted, so that many small environments do not explain the outcome by their number alone.
    within = ((targets - means[sites]) ** 2).sum() / max(len(y) - len(names), 1)
    explained = 1 - within / total if (total := targets.var(0, ddof=1).sum()) else 0.0
    single = [names[at] for at in np.flatnonzero(means.max(1) == 1)] if data.classes else []
    if len(names) > 1 and (single or explained > CONFOUNDED):
        cause = (
            f"{listing(single, 4)} hold(s) only one class" if single else f"it explains {explained:.0%} of it"
        )
        yield (
            f"The environment is confounded with the outcome: {cause}. "
            "A feature that tells the environments apart can pass for a predictor."
        )
