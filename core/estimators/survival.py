"""What the estimators for a time to an event share. They take scikit-survival's structured `y`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_consistent_length

from ..arrays import Floats
from ..errors import InputError
from ..families.cox import Cox, survival_outcomes
from ..families.family import Outcomes
from ..models.hazards import POOLED
from .base import Estimator


class Survival(Estimator):
    """`y` has two fields of any names: first whether the event happened, and then the time."""

    _task = Cox.task

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _checked(self, y: ArrayLike) -> Outcomes:
        return _outcomes(y)

    def _outcome(self, y: NDArray[Any]) -> tuple[NDArray[Any], list[str]]:
        return y, []

    def predict(self, X: ArrayLike, environments: ArrayLike | None = None) -> Floats:
        """Each row's risk, its log relative hazard. A higher risk means an earlier event."""
        return self._predicted(X, environments)[:, 0]

    def predict_survival(
        self, X: ArrayLike, times: Sequence[float], environments: ArrayLike | None = None
    ) -> Floats:
        """[rows, times]: the probability of being without the event. It is NaN beyond the training follow-up.

        A row from a training environment gets that one's baseline hazard, and any other that of all together.
        """
        if wrong := [time for time in np.atleast_1d(times).tolist() if not time >= 0]:
            raise InputError(f"times: found {wrong[0]}; expected a number of 0 or more.")
        risks = self.predict(X, environments)
        assert self.model_.hazards is not None
        names = np.full(len(risks), POOLED) if environments is None else np.asarray(environments, dtype=str)
        return self.model_.hazards.survival(risks, list(np.atleast_1d(times)), names)

    def score(self, X: ArrayLike, y: ArrayLike, environments: ArrayLike | None = None) -> float:
        """Harrell's C. With `environments`, rows are compared only within their own."""
        outcomes, risks = _outcomes(y), self._predicted(X, environments)
        check_consistent_length(risks, outcomes)
        if environments is not None:
            outcomes = Cox().within(outcomes, np.asarray(environments, dtype=str).ravel())
        (scores,) = Cox().scores([(outcomes, risks)])
        return scores.get("c_index", np.nan)


def _outcomes(given: ArrayLike) -> Outcomes:
    y = np.asarray(given)
    names = y.dtype.names or ()
    if len(names) != 2 or y.dtype[0].kind != "b" or y.dtype[1].kind not in "fiu":
        raise InputError(
            f"y: found an array of {y.dtype}; expected a structured array with a boolean field for the "
            "event and then a numeric one for the time, as from sksurv.util.Surv.from_arrays(event, time)."
        )
    event, time = (y[name] for name in names)
    if (wrong := np.flatnonzero(~(np.isfinite(time) & (time >= 0)))).size:
        raise InputError(
            f"y: the time in row {wrong[0]} is {time[wrong[0]]}; expected a number of 0 or more."
        )
    if not Cox().informative(outcomes := survival_outcomes(time, event)):
        raise InputError("y has no event that another row outlasts, so its times cannot be put in order.")
    return outcomes
