"""The files about held-out predictions, which a training run and a validation share."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from ..arrays import Floats, Rows
from ..data.dataset import Dataset
from ..evaluation import metrics
from ..evaluation.splits import Fold, in_order
from ..families.statistics import Predictions
from ..inference.intervals import Interval, differences, intervals
from ..inference.pooling import pooled
from .csv_files import Cell, Record, write_csv
from .read import RISK_GROUPS

INTERVAL = ["metric", "value", "low", "high"]


@dataclass(frozen=True)
class Entry:
    """What one model's fits say of the held-out rows, with an item for each fold."""

    predicted: Sequence[Floats]
    thresholds: Sequence[float | None]
    risk_cuts: Sequence[list[float] | None]
    #: The mean number of features of the fits, or 0 if no held-out row has helped to train any of them.
    features: float = 0


@dataclass(frozen=True)
class Scoring:
    """The held-out predictions of a model and of its baselines."""

    data: Dataset
    folds: Sequence[Fold]
    entries: dict[str, Entry]  # by their names in the CSV files, the run's own model first

    @property
    def model(self) -> str:
        """The name of the run's own model."""
        return next(iter(self.entries))

    @cached_property
    def rows(self) -> Rows:
        """The held-out rows, one fold after another."""
        return np.concatenate([self.data.test[:0], *(fold.test for fold in self.folds)])

    @cached_property
    def held(self) -> dict[str, Predictions]:
        """Each model's predictions for those rows. There are none if nothing was held out."""
        if not self.folds:
            return {}
        return {
            model: pooled(self.data, self.folds, entry.predicted, entry.thresholds)
            for model, entry in self.entries.items()
        }

    @cached_property
    def gains(self) -> dict[str, dict[str, Interval]]:
        """By baseline and metric: the model's score less the baseline's."""
        return {
            rival: differences(
                self.data.family,
                self.held[self.model],
                self.held[rival],
                self.entries[self.model].features + self.entries[rival].features,
            )
            for rival in list(self.held)[1:]
        }

    @cached_property
    def _folds(self) -> dict[str, Rows]:
        """Each fold's places among the held-out rows."""
        ends = np.cumsum([len(fold.test) for fold in self.folds])
        return {
            fold.name: np.arange(end - len(fold.test), end)
            for fold, end in zip(self.folds, ends, strict=True)
        }

    @cached_property
    def _environments(self) -> dict[str, Rows]:
        """Each environment's places among the held-out rows, if there are several environments."""
        if self.data.environments is None:
            return {}
        sites = self.data.environments[self.rows]
        places = {name: np.flatnonzero(sites == name) for name in in_order(sites)}
        return places if len(places) > 1 else {}

    def fold_scores(self, model: str) -> list[dict[str, float]]:
        """The scores of each fold."""
        return self._scores(model, list(self._folds.values())) if self.folds else []

    def _scores(self, model: str, sets: list[Rows]) -> list[dict[str, float]]:
        held, family = self.held[model], self.data.family
        found = metrics.scores(self.data, [(self.rows[own], held.predicted[own]) for own in sets])
        if not np.isnan(held.thresholds).all():
            called = family.perfect(family.calls(held.predicted, held.thresholds))
            for values, theirs in zip(
                found, family.scores([(held.y[own], called[own]) for own in sets]), strict=True
            ):
                values |= {name: theirs[name] for name in ("accuracy", "balanced_accuracy") if name in theirs}
        return found

    def write(self, draft: Path) -> None:
        """Write every file about the predictions but metrics.csv, to which a run adds its fits' sizes."""
        family = self.data.family
        write_csv(draft / "summary.csv", ["model", *INTERVAL], self._summary_rows())
        write_csv(draft / "chance.csv", ["fold", "metric", "value"], self._chance_rows())
        columns = ["sample", "fold", *family.outcome_columns, *family.prediction_columns]
        write_csv(draft / "predictions.csv", columns, self._prediction_rows())
        for name, rows in (
            ("held_out", self._held_out_rows()),
            ("differences", self._difference_rows()),
            ("environment_scores", self._environment_score_rows()),
            ("environment_summary", self._environment_summary_rows()),
        ):
            if records := list(rows):
                write_csv(draft / f"{name}.csv", [], records)

    def _summary_rows(self) -> Iterator[Record]:
        for model, held in self.held.items():
            for metric, found in intervals(self.data.family, held, self.entries[model].features).items():
                yield {"model": model, "metric": metric, **asdict(found)}

    def _difference_rows(self) -> Iterator[Record]:
        for rival, gains in self.gains.items():
            for metric, found in gains.items():
                yield {"model": self.model, "versus": rival, "metric": metric, **asdict(found)}

    def _chance_rows(self) -> Iterator[Record]:
        sets = [(fold.test, metrics.chance(self.data, fold.train, len(fold.test))) for fold in self.folds]
        for fold, values in zip(self.folds, metrics.scores(self.data, sets), strict=True):
            for name, value in values.items():
                yield {"fold": fold.name, "metric": name, "value": value}

    def _environment_score_rows(self) -> Iterator[Record]:
        if not self._environments:
            return
        for model in self.held:
            scores = self._scores(model, list(self._environments.values()))
            for name, values in zip(self._environments, scores, strict=True):
                for metric, value in values.items():
                    yield {"model": model, "environment": name, "metric": metric, "value": value}

    def _environment_summary_rows(self) -> Iterator[Record]:
        for name, own in self._environments.items():
            for model, held in self.held.items():
                for metric, found in intervals(self.data.family, held.only(own)).items():
                    yield {"model": model, "environment": name, "metric": metric, **asdict(found)}

    def _prediction_rows(self) -> Iterator[Record]:
        data, entry = self.data, self.entries[self.model]
        for fold, predicted, threshold in zip(self.folds, entry.predicted, entry.thresholds, strict=True):
            truths, predictions = (
                data.family.outcome_cells(data.y[fold.test]),
                data.family.prediction_cells(predicted, threshold),
            )
            for row, truth, cells in zip(fold.test, truths, predictions, strict=True):
                outcome = dict(zip(data.family.outcome_columns, truth, strict=True))
                prediction = dict(zip(data.family.prediction_columns, cells, strict=True))
                yield {"sample": data.samples[row], "fold": fold.name, **outcome, **prediction}

    def _held_out_rows(self) -> Iterator[Record]:
        """What plots and paired comparisons need beside each row of predictions.csv."""
        for (fold, places), cuts in zip(self._folds.items(), self.entries[self.model].risk_cuts, strict=True):
            held = self.held[self.model]
            for at in places.tolist():
                record: dict[str, Cell] = {
                    "sample": self.data.samples[self.rows[at]],
                    "fold": fold,
                    "environment": str(held.environments[at]),
                    "unit": int(held.units[at]),
                    "set": int(held.sets[at]),
                    "threshold": float(held.thresholds[at]),
                }
                if cuts is not None:
                    # A fit without features gives everyone the same risk, which is then the middle one.
                    risk = held.predicted[at, 0]
                    record["risk_group"] = RISK_GROUPS[int(risk >= cuts[0]) + int(risk > cuts[1])]
                yield record
