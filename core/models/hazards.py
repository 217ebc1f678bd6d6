"""The baseline hazards that turn a Cox model's risks into probabilities of survival."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..arrays import Floats, Labels
from ..families.family import Outcomes
from ..families.survival_curves import Steps, cumulative_hazard

#: The name of the hazard of all training rows together, which a new environment gets.
POOLED = ""


@dataclass(frozen=True)
class BaselineHazards:
    """The cumulative hazard at a risk of 0, for each training environment and for all of them together."""

    by_environment: dict[str, Steps]

    @classmethod
    def of(cls, y: Outcomes, risks: Floats, environments: Labels | None) -> Self:
        """Breslow's estimates from the training rows."""
        members = {POOLED: np.ones(len(y), bool)}
        if environments is not None:
            members |= {name: environments == name for name in np.unique(environments).tolist()}
        return cls(
            {
                name: cumulative_hazard(y["time"][own], y["event"][own], risks[own])
                for name, own in members.items()
            }
        )

    @property
    def longest_time(self) -> float:
        """The longest time for which a training row was followed."""
        return float(self.by_environment[POOLED].times[-1])

    def names_for(self, environments: Labels) -> Labels:
        """The name of the hazard that each row gets. A site's number may be written another way, as 1.0 for
        1."""
        by_value = {_value(name): name for name in self.by_environment}
        return np.array(
            [
                name if name in self.by_environment else by_value.get(_value(name), POOLED)
                for name in environments.tolist()
            ],
            dtype=str,
        )

    def survival(self, risks: Floats, times: Sequence[float], environments: Labels) -> Floats:
        """[rows, times]: the probability of being without the event. It is NaN past the last time at which a
        training row of the environment was seen."""
        at, names = np.array(times), self.names_for(environments)
        baseline = np.empty((len(risks), len(at)))
        for name in np.unique(names).tolist():
            hazard = self.by_environment[name]
            baseline[names == name] = np.where(at <= hazard.times[-1], hazard.at(at), np.nan)
        return np.exp(-baseline * np.exp(np.minimum(risks, 700))[:, None])

    def arrays(self) -> dict[str, Floats]:
        """For a model's file: each hazard's times and values."""
        return {name: np.stack([each.times, each.values]) for name, each in self.by_environment.items()}

    @classmethod
    def from_arrays(cls, arrays: dict[str, Floats]) -> Self:
        """The hazards again, from what `arrays` gave."""
        return cls({name: Steps(times, values, 0.0) for name, (times, values) in arrays.items()})


def _value(name: str) -> float | str:
    try:
        return float(name)
    except ValueError:
        return name
