"""Outcomes shuffled so that they keep all their structure but their link to the features."""

from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Rows
from ..data.dataset import Dataset
from ..grouping import grouped


@dataclass(frozen=True)
class Permutations:
    """A permutation test: the mean held-out squared error (for classes, the Brier score) with the true
    outcome, and with each shuffled one."""

    observed: float
    shuffled: list[float]

    @property
    def p_value(self) -> float:
        """The share of all outcomes, the true one included, whose error is as low as the true one's."""
        return (1 + sum(each <= self.observed for each in self.shuffled)) / (1 + len(self.shuffled))


def shuffled(data: Dataset, random: np.random.Generator) -> Dataset:
    """The same data with the outcomes shuffled within each environment.

    If each group has one outcome, groups swap it. Otherwise groups of one size swap their outcomes as a
    block, which is shuffled too.
    """
    sites = np.full(len(data.y), "") if data.environments is None else data.environments
    y = data.y.copy()
    for rows in (data.train, data.test):
        names = (rows if data.units is None else data.units[rows]).tolist()
        groups = [rows[places] for places in grouped(range(len(rows)), names.__getitem__).values()]
        constant = all(len(np.unique(y[group])) == 1 for group in groups)

        def kind(group: Rows, constant: bool = constant) -> tuple[str, ...]:
            return tuple(np.unique(sites[group]) if constant else np.sort(sites[group]))

        for alike in grouped(groups, kind).values():
            for group, other in zip(alike, (alike[at] for at in random.permutation(len(alike))), strict=True):
                source = other[np.lexsort([random.random(len(other)), sites[other]])]
                y[group[np.argsort(sites[group], kind="stable")]] = data.y[other[0] if constant else source]
    return replace(data, y=y, truth=None)
