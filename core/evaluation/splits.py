"""Which rows are held out: the spec's folds, and the inner folds on which `auto` values are chosen."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..arrays import Rows
from ..constants import LEAST_TUNING_ROWS, SPARSE_TUNING_ROWS
from ..data.dataset import Dataset
from ..data.sparse import SparseValues
from ..errors import InputError, listing, suggestion
from ..spec.run import Evaluation
from . import dealing

MANY_ENVIRONMENTS = 30  # beyond which a fold for each would be slow, and too small to score
MANY_GROUPS = 1000  # beyond which scikit-learn's stratified folds of groups are slow


@dataclass(frozen=True, eq=False)
class Fold:
    """Rows to train on, and the rows that are held out from them."""

    name: str
    train: Rows
    test: Rows
    dropped: int = 0  # rows that it does not train on, because their subject is held out


def resolved_kind(data: Dataset, spec: Evaluation) -> str:
    """The kind of evaluation, with `auto` decided."""
    if spec.kind != "auto":
        return spec.kind
    if data.test_rows and not spec.held_out:
        return "test"
    count = 1 if data.environments is None else len(np.unique(data.environments[data.train]))
    if count > MANY_ENVIRONMENTS and not spec.held_out:
        return "environment_kfold"
    return "leave_one_environment_out" if count > 1 or spec.held_out else "kfold"


def outer_folds(data: Dataset, spec: Evaluation, seed: int) -> list[Fold]:
    """The spec's folds. None of them trains and scores on one group, subject or cleaned run."""
    kind, folds = resolved_kind(data, spec), []
    for fold in _folds(data, spec, kind, seed):
        if not spec.groups_may_span:
            fold = _separated(data, fold, may_drop=kind != "test")
        if _shared(data.cleaned_runs, fold):
            raise InputError(
                f"evaluation: fold {fold.name!r} divides a run. The samples of a scan run are cleaned or "
                "estimated together, so its training samples would give the held-out ones away. Give two or "
                "more scan runs, and use folds that keep them whole, such as kind: kfold. If you do not use "
                "data.condition, you can instead set data.clean: false."
            )
        if len(fold.train) < 2:
            raise InputError(
                f"evaluation: fold {fold.name!r} has {len(fold.train)} training row(s), which is too few."
            )
        if data.family.relative:
            _check_events(data, fold)
        folds.append(fold)
    return folds


def _check_events(data: Dataset, fold: Fold) -> None:
    for side, rows, use in (("training", fold.train, "learned"), ("held-out", fold.test, "scored")):
        if not data.family.informative(data.y[rows]):
            raise InputError(
                f"evaluation: among the {len(rows):,} {side} row(s) of fold {fold.name!r} there is no event "
                f"that another row of its environment outlasts, so nothing can be {use}. The data have "
                f"{data.y['event'].sum():,} event(s). Use fewer folds, such as evaluation: {{kind: kfold, "
                "folds: 3}, or leave out an environment without events with data.where."
            )


def _separated(data: Dataset, fold: Fold, may_drop: bool) -> Fold:
    """The fold without the training rows of its held-out subjects, or an error if that is no remedy."""
    remedy = (
        "Use kind: kfold, which keeps groups whole, or set evaluation.groups_may_span: true if you mean to "
        "predict new rows of known groups."
    )
    if shared := _shared(data.groups, fold):
        raise InputError(
            f"evaluation: fold {fold.name!r} would train and score on the same group(s), "
            f"{listing(shared, 4)}. {remedy}"
        )
    smaller = _without_held_out_subjects(data, fold)
    if smaller is None or (smaller.dropped and not may_drop):
        raise InputError(
            f"evaluation: fold {fold.name!r} would train and score on the same "
            f"{len(_shared(data.subjects, fold)):,} subject(s). {remedy} If the rows are independent, set "
            "data.group: none."
        )
    return smaller


def _shared(labels: NDArray[Any] | None, fold: Fold) -> list[Any]:
    """The labels that are on both sides of a fold."""
    return [] if labels is None else list(np.intersect1d(labels[fold.train], labels[fold.test]))


def _without_held_out_subjects(data: Dataset, fold: Fold) -> Fold | None:
    """Two cohorts may share a few patients. None if they share most of them."""
    if data.subjects is None:
        return fold
    train = fold.train[~np.isin(data.subjects[fold.train], data.subjects[fold.test])]
    if 2 * len(train) < len(fold.train):
        return None
    return Fold(fold.name, train, fold.test, dropped=len(fold.train) - len(train))


def _folds(data: Dataset, spec: Evaluation, kind: str, seed: int) -> list[Fold]:
    rows = data.train
    if kind == "none":
        return []
    if kind == "kfold":
        named = _count(data.groups, rows)
        # The default number of folds shrinks to the number of groups, as it does below for subjects.
        if spec.folds > named and (spec.folds != Evaluation().folds or named < 2):
            what = "rows" if data.groups is None else "groups"
            raise InputError(
                f"evaluation.folds: {spec.folds} folds need as many {what}, and there are {named}."
            )
        if (units := _count(data.units, rows)) < 2:
            raise InputError(
                "evaluation: the groups, subjects and runs overlap so that no rows can be held out from the "
                "others. Name other groups in data.group or, for images, give two or more scan runs."
            )
        return _kfold(data, rows, min(spec.folds, units), seed, data.units)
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
    if kind == "environment_kfold":
        return _kfold(data, rows, min(spec.folds, len(values)), seed, data.environments)
    if kind == "per_environment":
        return [Fold(value, rows[labels == value], rows[labels != value]) for value in values]
    for value in spec.held_out:
        if value not in values:
            raise InputError(
                f"evaluation.held_out: there is no environment {value!r}. {suggestion(value, values)}"
            )
    sets = [spec.held_out] if spec.held_out else [[value] for value in values]
    return [Fold("+".join(held), rows[~np.isin(labels, held)], rows[np.isin(labels, held)]) for held in sets]


def in_order(labels: NDArray[np.str_]) -> list[str]:
    """The distinct labels, with 2 before 10."""
    return sorted(set(labels.tolist()), key=lambda label: (len(label) if label.isdigit() else np.inf, label))


def _count(labels: NDArray[Any] | None, rows: Rows) -> int:
    return len(rows) if labels is None else len(np.unique(labels[rows]))


def _dealt(rows: Rows, numbers: Rows) -> list[Fold]:
    """The folds, from the number of the one that holds each row out."""
    return [Fold(str(at), rows[numbers != at], rows[numbers == at]) for at in range(numbers.max() + 1)]


def _split(splitter: Any, rows: Rows, y: NDArray[Any], groups: NDArray[Any] | None) -> list[Fold]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        pairs = list(splitter.split(rows, y, groups))
    return [
        Fold(str(index), rows[np.sort(train)], rows[np.sort(test)])
        for index, (train, test) in enumerate(pairs)
    ]


def _kfold(data: Dataset, rows: Rows, count: int, seed: int, units: NDArray[Any] | None) -> list[Fold]:
    y, groups = data.y[rows], None if units is None else units[rows]
    if groups is not None and _count(units, rows) > MANY_GROUPS:
        # So many even out by themselves. Each is dealt out as its first row is.
        firsts = rows[np.sort(np.unique(groups, return_index=True)[1])]
        folds = _kfold(data, firsts, count, seed, None)
        held = [np.isin(groups, groups[np.searchsorted(rows, fold.test)]) for fold in folds]
        return [Fold(fold.name, rows[~own], rows[own]) for fold, own in zip(folds, held, strict=True)]
    strata = data.family.strata(y)
    if strata is not None and np.bincount(strata).max() < count:
        strata = None
    if groups is not None:
        return _kfold_of_groups(rows, strata, groups, count, seed)
    if strata is None:
        return _dealt(rows, dealing.at_random(len(rows), count, seed))
    return _dealt(rows, dealing.by_strata(strata, count, seed))


def _kfold_of_groups(
    rows: Rows, strata: Rows | None, groups: NDArray[Any], count: int, seed: int
) -> list[Fold]:
    from sklearn.model_selection import GroupKFold, StratifiedGroupKFold

    if strata is not None:
        folds = _split(StratifiedGroupKFold(count, shuffle=True, random_state=seed), rows, strata, groups)
        if all(len(fold.test) for fold in folds):
            return folds
    return _split(GroupKFold(count, shuffle=True, random_state=seed), rows, rows, groups)


def _holdout(data: Dataset, spec: Evaluation, seed: int) -> list[Fold]:
    from sklearn import model_selection

    rows, y = data.train, data.y[data.train]
    size = spec.test_size if spec.test_size >= 1 else int(np.ceil(spec.test_size * len(rows)))
    if size > len(rows) - 2:
        raise InputError(
            f"evaluation.test_size: {spec.test_size} leaves too few of the {len(rows)} rows to train on."
        )
    if data.units is not None:
        if (groups := _count(data.units, rows)) < 2:
            raise InputError("evaluation.kind: holdout needs two or more groups, and data.group has one.")
        held = min(max(1, round(groups * size / len(rows))), groups - 1)
        splitter = model_selection.GroupShuffleSplit(spec.repeats, test_size=held, random_state=seed)
        return _split(splitter, rows, y, data.units[rows])
    kind = model_selection.ShuffleSplit
    if (strata := data.family.strata(y)) is not None:
        counts = np.unique(strata, return_counts=True)[1]
        if counts.min() > 1 and len(counts) <= min(size, len(rows) - size):
            kind, y = model_selection.StratifiedShuffleSplit, strata
    return _split(kind(spec.repeats, test_size=size, random_state=seed), rows, y, None)


def _tuning_rows(data: Dataset, rows: Rows, seed: int) -> Rows:
    """All rows or, of a sparse matrix with very many, a random sample in which a small class stays whole."""
    if not isinstance(data.x, SparseValues) or len(rows) <= SPARSE_TUNING_ROWS:
        return rows
    strata = data.family.strata(data.y[rows])
    sizes = np.full(len(rows), len(rows)) if strata is None else np.bincount(strata)[strata]
    chances = np.maximum(SPARSE_TUNING_ROWS / len(rows), LEAST_TUNING_ROWS / sizes)
    return rows[np.random.default_rng(seed).random(len(rows)) < chances]


def inner_folds(
    data: Dataset, rows: Rows, count: int, seed: int, least_environments: float = 1
) -> list[Fold]:
    """Whole environments are held out, so that the choice is the one that carries to a new site.

    That is given up for plain folds where it would split a group, or leave a fit one class, or fewer
    environments than `least_environments`.
    """
    rows = _tuning_rows(data, rows, seed)
    if (
        data.environments is not None
        and (sites := len(np.unique(data.environments[rows]))) > least_environments
    ):
        folds = _dealt(rows, dealing.by_groups(data.environments[rows], min(count, sites)))
        separated = [
            each
            for fold in folds
            if not _shared(data.groups, fold)
            and not _shared(data.cleaned_runs, fold)
            and (each := _without_held_out_subjects(data, fold)) is not None
            and data.family.informative(data.y[each.train])
        ]
        if len(separated) == len(folds):
            return separated
    # The rows of a single subject can still be split, by their groups or runs if they have any.
    for units in (data.units, data.groups if data.groups is not None else data.cleaned_runs):
        if _count(units, rows) > 1:
            return _kfold(data, rows, min(count, _count(units, rows)), seed, units)
    raise InputError(
        "A fit's training rows are all of one group or run, so none can be held out to choose `auto` values. "
        "Give the penalties as numbers and set baselines: [], or use folds that train on more groups."
    )
