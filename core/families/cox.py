"""A time to an event, fitted by Cox's partial likelihood. Each environment has its own baseline hazard."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..arrays import Array, Floats, Rows
from ..grouping import grouped
from .family import Family, Outcomes, numbers
from .risk_sets import EVENT, SLOT, STRATUM, RiskSets, slotted
from .statistics import Predictions, Range, Statistic
from .survival_curves import cumulative_hazard, has_pairs, kaplan_meier, pairs_of_rows, uno_weights

if TYPE_CHECKING:
    from torch import Tensor

#: Rows are compared only with those of the same `stratum`.
OUTCOME = np.dtype([("time", np.float64), ("event", np.bool_), ("stratum", np.int64)])


def survival_outcomes(time: ArrayLike, event: ArrayLike) -> Outcomes:
    """The `y` of rows that were followed for these times, and then had the event or were censored."""
    y = np.zeros(np.shape(time), OUTCOME)
    y["time"], y["event"] = time, event
    return y


def by_stratum(y: Outcomes) -> Iterator[tuple[Rows, Floats, NDArray[np.bool_]]]:
    """The places, times and events of each stratum's rows."""
    for places in grouped(range(len(y)), y["stratum"].tolist().__getitem__).values():
        yield np.array(places), y["time"][places], y["event"][places]


class Cox(Family):
    """Survival: one output, the risk, which is the logarithm of a row's hazard relative to its stratum's."""

    task = "survival"
    relative = True
    numeric = False
    headline = ("c_index", True)
    squared_error_name = "partial-likelihood loss"
    ordering = ("c_index", 0.5)

    def within(self, y: Outcomes, labels: NDArray[Any]) -> Outcomes:
        divided = y.copy()
        codes = np.unique(labels, return_inverse=True)[1]
        divided["stratum"] = np.unique(y["stratum"] * len(y) + codes, return_inverse=True)[1]
        return divided

    def targets(self, y: Outcomes, standardise: bool) -> tuple[Floats, float, float]:
        return slotted(y["time"], y["event"], y["stratum"]), 0.0, 1.0

    def targets_among(self, targets: Tensor, batches: Tensor) -> Tensor:
        whole = targets.cpu().numpy()
        result = np.zeros((*batches.shape, whole.shape[1]), whole.dtype)
        for own, rows in zip(result, batches.cpu().numpy(), strict=True):
            chosen = whole[rows[rows >= 0]]
            own[rows >= 0] = slotted(-chosen[:, SLOT], chosen[:, EVENT], chosen[:, STRATUM])
        return targets.new_tensor(result)

    def loss(self, out: Tensor, targets: Tensor, dim: int = -1) -> Tensor:
        return RiskSets(out, targets, dim).losses().to(out.dtype)

    def gradient(self, out: Tensor, targets: Tensor, dim: int = -1) -> Tensor:
        sets = RiskSets(out, targets, dim)
        return (sets.expected_events() - sets.event).to(out.dtype).unsqueeze(dim)

    def curvature(self, out: Tensor, targets: Tensor, dim: int = -1) -> Tensor:
        """The curvature with the baseline hazard held fixed, which bounds the true Hessian from above."""
        return RiskSets(out, targets, dim).expected_events().to(out.dtype).unsqueeze(dim)

    def mean(self, out: Array) -> Array:
        return out

    def null_output(self, mean_target: Tensor) -> Tensor:
        return mean_target.new_zeros(1)

    def response(self, y: Outcomes, standardise: bool) -> Floats:
        return self.perfect(y)

    def strata(self, y: Outcomes) -> Rows:
        return np.asarray(y["event"], np.int64)

    def informative(self, y: Outcomes) -> bool:
        return any(has_pairs(time, event) for _, time, event in by_stratum(y))

    def perfect(self, y: Outcomes) -> Floats:
        """The log-rank scores: each row's event less those expected in its time, over its stratum's share of
        events. Their least-squares slope on a feature is about its log hazard ratio."""
        scores = np.zeros((len(y), 1))
        for places, time, event in by_stratum(y):
            if event.any():
                scores[places, 0] = (event - cumulative_hazard(time, event).at(time)) / event.mean()
        return scores

    def chance(self, y: Outcomes, weights: Floats | None = None) -> Floats:
        return np.zeros(1)

    def squared_errors(self, predicted: Floats, y: Outcomes) -> Floats:
        """A risk has no true value to be subtracted from, so the partial likelihood stands in."""
        return self.held_out_losses(predicted, y)

    def held_out_losses(self, predicted: Floats, y: Outcomes) -> Floats:
        import torch

        targets = torch.from_numpy(self.targets(y, standardise=False)[0])
        return self.loss(torch.tensor(predicted, dtype=torch.float64), targets).numpy()

    def scores(self, sets: Sequence[tuple[Outcomes, Floats]]) -> list[dict[str, float]]:
        """Harrell's and Uno's C, and the loss: the negative partial log-likelihood for each row."""
        result = []
        for y, predicted in sets:
            found = self._statistics(y, predicted, predicted[:, 0]) if self.informative(y) else {}
            result.append({name: each.value for name, each in found.items()})
        return result

    def statistics(self, held: Predictions) -> dict[str, Statistic]:
        return self._statistics(self.within(held.y, held.sets), held.predicted, held.order[:, 0])

    def _statistics(self, y: Outcomes, predicted: Floats, risk: Floats) -> dict[str, Statistic]:
        harrell, uno = np.zeros((2, 2, len(y)))
        for places, time, event in by_stratum(y):
            harrell[:, places] = pairs_of_rows(time, event, risk[places], np.ones(len(places)))
            uno[:, places] = pairs_of_rows(time, event, risk[places], uno_weights(time, event))
        return {
            "c_index": Statistic.concordance(*harrell),
            "uno_c": Statistic.concordance(*uno),
            "partial_likelihood": Statistic.average(self.held_out_losses(predicted, y), Range.LOSS),
        }

    @property
    def prediction_columns(self) -> list[str]:
        return ["risk"]

    @property
    def outcome_columns(self) -> list[str]:
        return ["time", "event"]

    def outcome_cells(self, y: Outcomes) -> Iterator[list[str | float]]:
        return ([time, int(event)] for time, event, _ in y.tolist())

    def from_cells(self, rows: Sequence[Mapping[str, str]]) -> tuple[Outcomes, Floats]:
        return survival_outcomes(*numbers(rows, self.outcome_columns).T), numbers(
            rows, self.prediction_columns
        )

    def outcome_groups(self, y: Outcomes) -> tuple[Rows, list[str]]:
        early = y["time"] <= np.median(y["time"][y["event"]])
        return np.where(y["event"], 1 + early, 0), ["no event", "late event", "early event"]

    def summary(self, y: Outcomes) -> dict[str, str]:
        curve = kaplan_meier(y["time"], y["event"])
        past_half = curve.times[curve.values <= 0.5]
        median = f"{past_half[0]:.4g}" if len(past_half) else "not reached"
        return {"events": f"{y['event'].sum():,}", "median survival": median}
