"""Which rows are held out: the spec's folds, and the inner folds on which `auto` values are chosen."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import model_selection

from ..data.dataset import Dataset, Rows
from ..errors import InputError, listing, suggestion
from ..spec.run import Evaluation


@dataclass(frozen=True, eq=False)
class Fold:
    name: str
    train: Rows
    test: Rows


def resolved_kind(data: Dataset, spec: Evaluation) -> str:
    if spec.kind != "auto":
        return spec.kind
    if data.test_rows and not spec.held_out:
        return "test"
    several = data.environments is not None and len(np.unique(data.environments[data.train])) > 1
    return "leave_one_environment_out" if several or spec.held_out else "kfold"


def outer_folds(data: Dataset, spec: Evaluation, seed: int) -> list[Fold]:
    folds = _folds(data, spec, resolved_kind(data, spec), seed)
    for fold in folds:
        if len(fold.train) < 2:
            raise InputError(
                f"evaluation: fold {fold.name!r} has {len(fold.train)} training row(s), which is too few."
            )
        if data.groups is not None and not spec.groups_may_span and (shared := _shared_groups(data, fold)):
            raise InputError(
                f"evaluation: fold {fold.name!r} would train and score on the same group(s), "
                f"{listing(shared, 4)}. Use kind: kfold, which keeps groups whole, or set "
                "evaluation.groups_may_span: true if you mean to predict new rows of known groups."
            )
    return folds


def _shared_groups(data: Dataset, fold: Fold) -> list[str]:
    return (
        [] if data.groups is None else list(np.intersect1d(data.groups[fold.train], data.groups[fold.test]))
    )


def _folds(data: Dataset, spec: Evaluation, kind: str, seed: int) -> list[Fold]:
    rows = data.train
    if kind == "none":
        return []
    if kind == "kfold":
        if spec.folds > (units := _units(data, rows)):
            what = "rows" if data.groups is None else "groups"
            raise InputError(
                f"evaluation.folds: {spec.folds} folds need as many {what}, and there are {units}."
            )
        return _kfold(data, rows, spec.folds, seed)
    if kind == "holdout":
        return _holdout(data, spec, seed)
    if kind == "test":
        if not data.test_rows:
            raise InputError("evaluation.kind: test needs test data. Name a second table under data.test.")
        return [Fold("test", rows, data.test)]

    labels = data.fold_labels if kind == "column" else data.environments
    if labels is None:
        raise InputError(
            f"evaluation.kind: {kind} needs environments. Name their column under data.environment."
        )
    labels = labels[rows]
    values = in_order(labels)
    if kind == "per_environment" and data.test_rows:
        return [Fold(value, rows[labels == value], data.test) for value in values]
    if len(values) < 2:
        raise InputError(
            f"evaluation.kind: {kind} needs two or more sets of rows, but all are {values[0]!r}."
        )
    if kind == "per_environment":
        return [Fold(value, rows[labels == value], rows[labels != value]) for value in values]
    for value in (value for value in spec.held_out if value not in values):
        raise InputError(
            f"evaluation.held_out: there is no environment {value!r}. {suggestion(value, values)}"
        )
    sets = [spec.held_out] if spec.held_out else [[value] for value in values]
    return [Fold("+".join(held), rows[~np.isin(labels, held)], rows[np.isin(labels, held)]) for held in sets]


def in_order(labels: NDArray[np.str_]) -> list[str]:
    """The distinct labels, with 2 before 10."""
    return sorted(set(labels.tolist()), key=lambda label: (len(label) if label.isdigit() else np.inf, label))


def _units(data: Dataset, rows: Rows) -> int:
    return len(rows) if data.groups is None else len(np.unique(data.groups[rows]))


def _split(splitter: Any, rows: Rows, y: NDArray[Any], groups: NDArray[Any] | None) -> list[Fold]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        pairs = list(splitter.split(rows, y, groups))
    return [
        Fold(str(index), rows[np.sort(train)], rows[np.sort(test)])
        for index, (train, test) in enumerate(pairs)
    ]


def _kfold(data: Dataset, rows: Rows, count: int, seed: int) -> list[Fold]:
    y, groups = data.y[rows], None if data.groups is None else data.groups[rows]
    plain = model_selection.KFold if groups is None else model_selection.GroupKFold
    if data.classes and np.bincount(y).max() >= count:
        stratified = (
            model_selection.StratifiedKFold if groups is None else model_selection.StratifiedGroupKFold
        )
        folds = _split(stratified(count, shuffle=True, random_state=seed), rows, y, groups)
        if all(len(fold.test) for fold in folds):
            return folds
    return _split(plain(count, shuffle=True, random_state=seed), rows, y, groups)


def _holdout(data: Dataset, spec: Evaluation, seed: int) -> list[Fold]:
    rows, y = data.train, data.y[data.train]
    size = spec.test_size if spec.test_size >= 1 else int(np.ceil(spec.test_size * len(rows)))
    if size > len(rows) - 2:
        raise InputError(
            f"evaluation.test_size: {spec.test_size} leaves too few of the {len(rows)} rows to train on."
        )
    if data.groups is not None:
        if (groups := _units(data, rows)) < 2:
            raise InputError("evaluation.kind: holdout needs two or more groups, and data.group has one.")
        held = min(max(1, round(groups * size / len(rows))), groups - 1)
        splitter = model_selection.GroupShuffleSplit(spec.repeats, test_size=held, random_state=seed)
        return _split(splitter, rows, y, data.groups[rows])
    counts = np.unique(y, return_counts=True)[1]
    stratify = data.classes and counts.min() > 1 and len(counts) <= min(size, len(rows) - size)
    kind = model_selection.StratifiedShuffleSplit if stratify else model_selection.ShuffleSplit
    return _split(kind(spec.repeats, test_size=size, random_state=seed), rows, y, None)


def inner_folds(data: Dataset, rows: Rows, count: int, seed: int, least_environments: int = 1) -> list[Fold]:
    """Whole environments are held out, so that the choice is the one that carries to a new site.

    That is given up for plain folds where it would split a group, or leave a fit one class, or fewer
    environments than `least_environments`.
    """
    if (
        data.environments is not None
        and (sites := len(np.unique(data.environments[rows]))) > least_environments
    ):
        folds = _split(model_selection.GroupKFold(min(count, sites)), rows, rows, data.environments[rows])
        if not any(_shared_groups(data, fold) or len(np.unique(data.y[fold.train])) < 2 for fold in folds):
            return folds
    if (units := _units(data, rows)) < 2:
        raise InputError(
            "A fit's training rows are all of one group, so no rows can be held out to choose `auto` values. "
            "Give the penalties as numbers and set baselines: [], or use folds that train on more groups."
        )
    return _kfold(data, rows, min(count, units), seed)
