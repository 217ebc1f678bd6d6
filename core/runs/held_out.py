"""Read a run's held-out predictions and their intervals. This needs neither the data nor torch."""

from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from typing import Any

import numpy as np

from ..families.statistics import Predictions
from ..grouping import grouped
from ..inference.intervals import Interval
from .read import Run

Scores = dict[str, Interval]  # by metric, the one that a paper leads with first


@dataclass(frozen=True)
class HeldOut:
    """What a run has saved about its held-out samples. A run of format 1 has none of it."""

    run: Run

    @cached_property
    def summary(self) -> dict[str, Scores]:
        """The scores of the model and of each baseline."""
        return self._intervals("summary.csv", "model")

    @property
    def scores(self) -> Scores:
        """The scores of the run's own model."""
        return self.summary.get(self.run.about.model, {})

    @cached_property
    def training_scores(self) -> Scores:
        """For a validation, the held-out scores of the run that it validates."""
        return self._intervals("training_summary.csv", "model").get(self.run.about.model, {})

    @cached_property
    def by_environment(self) -> dict[str, Scores]:
        """The model's scores in each environment, if there are several."""
        return self._intervals("environment_summary.csv", "environment", own=True)

    @cached_property
    def gains(self) -> dict[str, Scores]:
        """The model's scores less those of each baseline."""
        return self._intervals("differences.csv", "versus")

    def _intervals(self, name: str, key: str, own: bool = False) -> dict[str, Scores]:
        ends = ["value", "low", "high"]
        rows = self.run.optional(name, ["model", key, "metric"], ends)
        if own:
            rows = [row for row in rows if row["model"] == self.run.about.model]
        return {
            label: {
                row["metric"]: Interval(*np.array([row[end] for end in ends], float).tolist())
                for row in group
            }
            for label, group in grouped(rows, lambda row: row[key]).items()
        }

    @cached_property
    def rows(self) -> list[dict[str, Any]]:
        """Each row of predictions.csv, joined to that of held_out.csv."""
        about = self.run.optional(
            "held_out.csv", ["sample", "fold", "environment"], ["unit", "set", "threshold"]
        )
        predictions = self.run.table("predictions.csv", ["sample", "fold"], []) if about else []
        place = itemgetter("fold", "sample")
        partners = grouped(about, place)  # which may be several, if two samples have one name
        return [row | partners[place(row)].pop(0) for row in predictions]

    @cached_property
    def predictions(self) -> Predictions:
        """The model's predictions, from which its intervals came. There must be some `rows`."""
        family = self.run.about.family

        def column(name: str, kind: type) -> Any:
            return np.array([row[name] for row in self.rows], kind)

        y, predicted = family.from_cells(self.rows)
        return Predictions(
            y=family.within(y, column("environment", str)),
            predicted=predicted,
            order=family.ranking_scores(predicted),
            sets=column("set", int),
            units=column("unit", int),
            environments=column("environment", str),
            thresholds=column("threshold", float),
        )

    @cached_property
    def sample_places(self) -> list[int]:
        """One place in `rows` for each sample, which repeated splits may have held out several times."""
        return list({(row["sample"], row["unit"]): place for place, row in enumerate(self.rows)}.values())

    @cached_property
    def samples(self) -> Predictions:
        """The predictions at those places."""
        return self.predictions.only(np.array(self.sample_places))
