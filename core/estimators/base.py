"""From an estimator's parameters and arrays to a spec and a Dataset, and on to `train`'s final fit."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, fields
from operator import itemgetter
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from ..arrays import Floats, to_numpy
from ..data.dataset import Dataset
from ..data.feature_groups import with_groups
from ..data.load import with_kept
from ..device import device_errors
from ..errors import InputError
from ..grouping import grouped
from ..models.portable import PortableModel
from ..models.scale_check import scale_problem
from ..runs.listener import Listener
from ..spec.load import Draft
from ..spec.run import Spec
from ..study.study import Study
from .torch_state import torch_defaults


class FitWarning(UserWarning):
    """What `train` would say after "Warning:"."""


# scikit-learn reads an estimator's parameters from the `__init__` that `dataclass` writes.
@dataclass(eq=False, repr=False, kw_only=True)
class Estimator(SelectorMixin, BaseEstimator):  # type: ignore[misc]
    """Parameters have the names and defaults of the spec's keys (docs/spec.md). `random_state` is its `seed`,
    and `feature_transform` its `preprocess.transform`."""

    max_features: int | str | None = None
    keep: Any = ()
    normalize: str = "auto"
    align: Any = "auto"
    feature_transform: Any = "auto"
    scale: Any = "auto"
    inner_folds: Any = "auto"
    device: str = "auto"
    random_state: Any = 0

    _kind: ClassVar[str]
    _task: ClassVar[str] = ""  # as in a Dataset

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _spec(self, names: Sequence[str] = ()) -> Spec:
        shared = {each.name for each in fields(Estimator)} - {"max_features"}
        model = {name: _plain(value) for name, value in self.get_params().items() if name not in shared}
        if "groups" in model:
            model["groups"] = _named_groups(model["groups"], names)
        seed = self.random_state
        value = {
            "seed": _plain(seed)
            if isinstance(seed, int | np.integer)
            else int(check_random_state(seed).randint(2**31)),
            "device": self.device,
            "data": {"path": "X", "target": "y"},
            "preprocess": {
                "normalize": self.normalize,
                "align": _plain(self.align),
                "transform": _plain(self.feature_transform),
                "scale": _plain(self.scale),
            },
            "model": {"kind": self._kind, **model, "class_weight": model.get("class_weight") or "none"},
            "evaluation": {"kind": "none", "inner_folds": _plain(self.inner_folds)},
        }
        return Draft(type(self).__name__, value, {(): "parameter"}).spec()

    def _checked(self, y: ArrayLike) -> ArrayLike:
        """`y` in a form that scikit-learn's validation takes."""
        if isinstance(y, np.ndarray) and y.dtype.names:
            raise InputError(
                f"y: found an array of {y.dtype}; expected one value for each row. For a time to an event, "
                "use a survival estimator, such as ElasticNetILCSurvival."
            )
        return y

    def _outcome(self, y: NDArray[Any]) -> tuple[NDArray[Any], list[str]]:
        raise NotImplementedError

    @torch_defaults()
    @device_errors()
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        environments: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """`environments` are the rows' sites. Rows of one of the `groups` stay in one inner fold."""
        x, y = validate_data(
            self,
            X,
            self._checked(y),
            dtype=np.float64,
            order="C",
            ensure_all_finite="allow-nan",
            ensure_min_samples=2,
            force_writeable=True,
        )
        outcome, classes = self._outcome(np.asarray(y))
        names = list(getattr(self, "feature_names_in_", [f"x{at}" for at in range(x.shape[1])]))
        spec = self._spec(names)
        data = Dataset(
            x, outcome, names, [], classes, _labels(environments, x), _labels(groups, x), task=self._task
        )
        keep = [self.keep] if isinstance(self.keep, str | int) else list(self.keep)
        data = with_kept(data, [each if isinstance(each, str) else names[each] for each in keep])
        data = with_groups(data, spec.model.groups)
        result = Study(spec, data).run(spec, Listener().progress)
        for warning in result.warnings:
            warnings.warn(warning, FitWarning, stacklevel=3)

        fit, self.columns_ = result.final.fit, result.final.fit.support.cpu().numpy()
        self.model_ = PortableModel.of(fit, result.final.preprocessor, result.final.design)
        self.further_columns_ = np.array(
            result.final.preprocessor.further_columns(self.columns_.tolist()), dtype=np.int64
        )
        self.notes_ = [*data.notes, *result.notes]
        self.selected_groups_ = data.group_names([] if fit.groups is None else fit.groups.tolist())
        self.penalties_ = fit.chosen
        self.feature_importances_ = np.zeros(x.shape[1])
        self.feature_importances_[self.columns_] = fit.importance(result.final.design).cpu().numpy()
        self.invariance_p_value_ = fit.finding and fit.finding.p_value
        return self

    def _get_support_mask(self) -> NDArray[np.bool_]:
        check_is_fitted(self)
        return np.isin(np.arange(self.n_features_in_), self.columns_)

    @property
    def coef_(self) -> Floats:
        """A linear model's weights: [outputs, features], or one row for a regression.

        They are in the units of the transformed features. Without a transform those are the data's own. Under
        `log` they multiply the natural logarithms, under `rank` the ranks from 0 to 1, and under
        `per_environment` the values as scaled within their environment. Under `normalize` they multiply the
        normalised values: for `panel`, the ranks from 0 to 1 among the selected features. Kept features keep
        their own units.
        """
        if (coefficients := self.model_.fit.coefficients()) is None:
            raise AttributeError("A network has no coef_. See feature_importances_.")
        weights = coefficients[0]
        result = np.zeros((weights.shape[1], self.n_features_in_))
        result[:, self.columns_] = to_numpy(weights).T
        return result if self.model_.inputs.classes else result[0]

    @property
    def intercept_(self) -> Any:
        """A linear model's intercept, which goes with `coef_`."""
        if (coefficients := self.model_.fit.coefficients()) is None:
            raise AttributeError("A network has no intercept_.")
        intercept = to_numpy(coefficients[1])
        return intercept if self.model_.inputs.classes else intercept.item()

    @torch_defaults()
    def _predicted(self, X: ArrayLike, environments: ArrayLike | None) -> Floats:
        check_is_fitted(self)
        x = validate_data(self, X, dtype=np.float64, ensure_all_finite="allow-nan", reset=False)
        sites, x = (
            _labels(environments, x),
            self.model_.own_columns(x.take(np.append(self.columns_, self.further_columns_), axis=1)),
        )
        if problem := scale_problem(self.model_, x):
            warnings.warn(problem, FitWarning, stacklevel=4)
        return self.model_.predict(x, sites)


@dataclass(eq=False, repr=False, kw_only=True)
class Classifier(ClassifierMixin, Estimator):  # type: ignore[misc]
    """What the estimators for classes share."""

    class_weight: Any = None

    def _outcome(self, y: NDArray[Any]) -> tuple[NDArray[Any], list[str]]:
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError("y has one class. A fit needs two.")
        return codes, [str(label) for label in self.classes_]

    def predict_proba(self, X: ArrayLike, environments: ArrayLike | None = None) -> Floats:
        """`environments` matter only where features are ranked or scaled within each."""
        return self._predicted(X, environments)

    def predict(self, X: ArrayLike, environments: ArrayLike | None = None) -> NDArray[Any]:
        """The most probable class of each row."""
        best = self._predicted(X, environments).argmax(1)
        return np.asarray(self.classes_[best])


class Regressor(RegressorMixin, Estimator):  # type: ignore[misc]
    """What the estimators for a number share."""

    def _outcome(self, y: NDArray[Any]) -> tuple[NDArray[Any], list[str]]:
        return y.astype(np.float64), []

    def predict(self, X: ArrayLike, environments: ArrayLike | None = None) -> Floats:
        """`environments` matter only where features are ranked or scaled within each."""
        return self._predicted(X, environments)[:, 0]


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    return list(value) if isinstance(value, tuple) else value


def _named_groups(groups: Any, names: Sequence[str]) -> Any:
    """The parameter `groups` as a spec has it, for features of these names."""
    if groups is None or isinstance(groups, str | PathLike):
        return groups

    def name(member: Any) -> str:
        return names[member] if isinstance(member, int) and 0 <= member < len(names) else str(member)

    if isinstance(groups, dict):
        return {
            label: [name(each) for each in own] if isinstance(own, list | range) else own
            for label, own in groups.items()
        }
    if np.shape(groups) != (len(names),):
        raise InputError(
            f"groups: found {groups!r:.60}. Give a file, a dict of each group's features, or a label for "
            f"each of the {len(names):,} features."
        )
    labelled = [
        (str(label), feature)
        for label, feature in zip(groups, names, strict=True)
        if label is not None and label == label
    ]
    return {label: [feature for _, feature in own] for label, own in grouped(labelled, itemgetter(0)).items()}


def _labels(values: ArrayLike | None, x: Floats) -> NDArray[np.str_] | None:
    if values is None:
        return None
    check_consistent_length(values, x)
    return np.asarray(column_or_1d(values), dtype=str)
