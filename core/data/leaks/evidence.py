"""What the data say of a labelling: do the rows of one label share their outcome, or resemble each other?"""

import re
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import betainc, ndtri

from ...arrays import Floats, Rows
from ..dataset import Dataset, merged
from .candidates import Candidate
from .copies import LEAST_COLUMNS, nearest_rows, profiles

#: The probability that labels drawn at random pass one of the tests here.
FALSE_ALARM = 0.001
#: The share of the outcome's variance that lies between subjects, if their rows "share their outcome".
SHARED_OUTCOME = 0.8


def numeric_columns(data: Dataset) -> Rows:
    """The columns that are no part of a category."""
    return np.setdiff1d(np.arange(len(data.features)), list(data.levels)).astype(np.int64)


class Evidence:
    """Tests on these rows of a dataset. Each takes a candidate that has a label for just these rows."""

    def __init__(self, data: Dataset, rows: Rows) -> None:
        self.data, self.rows = data, rows
        y = data.plain_outcome[rows]
        self.outcome = data.family.perfect(y) if data.classes else y[:, None]

    def unexplained(self, candidate: Candidate) -> float:
        """The outcome's variance among the rows of one label, as a share of its whole variance."""
        means = pd.DataFrame(self.outcome).groupby(candidate.codes).transform("mean").to_numpy()
        repeats = max(len(self.rows) - len(np.unique(candidate.codes)), 1)
        return float(((self.outcome - means) ** 2).sum() / repeats / max(self.outcome.var(0).sum(), 1e-300))

    def share_outcome(self, candidate: Candidate) -> bool:
        """Whether the label nearly decides the outcome, in too many rows for that to be chance."""
        order = np.argsort(candidate.codes, kind="stable")
        pairs = np.diff(candidate.codes[order]) == 0
        agreeing = (np.diff(self._outcome_bins[order]) == 0)[pairs]
        chance = ((np.bincount(self._outcome_bins) / len(order)) ** 2).sum()
        is_significant = _too_many(agreeing.sum(), len(agreeing), chance)
        return is_significant and self.unexplained(candidate) < 1 - SHARED_OUTCOME

    def repeats_classes(self, candidate: Candidate) -> bool:
        """Whether each repeated label is one whole class of an environment, as that class's name is."""
        if not self.data.classes:
            return False
        members = (candidate.codes == code for code in np.unique(candidate.codes[candidate.repeated]))
        return all((own == np.isin(self._strata, self._strata[own])).all() for own in members)

    def follows_order(self, candidate: Candidate) -> bool:
        """Whether labels with neighbouring numbers have like outcomes too.

        They do if the labels are a measurement that predicts, or were handed out class by class.
        """
        means = pd.DataFrame(self.outcome).groupby(candidate.labels).mean().drop("", errors="ignore")
        ordered: Floats = means.loc[sorted(means.index, key=_numbers_in)].to_numpy()
        # Von Neumann's ratio is 1 ± 1/√n for n labels in a random order. Half of that counts however few.
        limit = max(0.5, 1 - ndtri(0.99) / np.sqrt(len(ordered)))
        return bool((np.diff(ordered, axis=0) ** 2).sum() / 2 < limit * len(ordered) * ordered.var(0).sum())

    def resemblance(self, candidate: Candidate) -> float:
        """The share of the repeated rows whose nearest row has their label; 0 if chance could explain it."""
        share = self._resemblance(candidate, self._nearest)
        if share and candidate.column in self.data.features:
            # A feature draws the rows that have one value of it together, so it must not be its own evidence.
            return self._resemblance(candidate, self._nearest_without(candidate.column))
        return share

    def _resemblance(self, candidate: Candidate, nearest: tuple[Rows, Rows]) -> float:
        rows, neighbours = (each[candidate.repeated[nearest[0]]] for each in nearest)
        if not len(rows):
            return 0.0
        # Rows of one outcome and environment are alike anyway. So by chance, the neighbour would be any row
        # of its outcome and environment.
        codes, strata = candidate.codes, self._strata
        sizes = pd.DataFrame({"code": codes, "stratum": strata}).value_counts()
        mates = sizes.reindex(pd.MultiIndex.from_arrays([codes[rows], strata[neighbours]]), fill_value=0)
        itself = strata[rows] == strata[neighbours]
        chance = ((mates.to_numpy() - itself) / (np.bincount(strata)[strata[neighbours]] - itself)).mean()
        same = codes[rows] == codes[neighbours]
        # Two rows that are each other's nearest are one finding.
        return float(same.mean()) if _too_many(same.sum() / 2, len(same) / 2, chance) else 0.0

    @cached_property
    def _outcome_bins(self) -> Rows:
        """Each row's class, or the quarter of a numeric outcome that it falls in."""
        if self.data.classes:
            return np.asarray(self.outcome.argmax(1))
        values = self.outcome[:, 0]
        return np.asarray(np.searchsorted(np.quantile(values, [0.25, 0.5, 0.75]), values))

    @cached_property
    def _strata(self) -> Rows:
        sites = 0 if self.data.environments is None else merged([self.data.environments[self.rows]])
        bins = self._outcome_bins if self.data.classes else np.zeros_like(self.rows)
        return np.asarray(sites * (bins.max() + 1) + bins)

    @cached_property
    def _nearest(self) -> tuple[Rows, Rows]:
        return self._nearest_without(None)

    def _nearest_without(self, feature: str | None) -> tuple[Rows, Rows]:
        """Some rows and the nearest other row of each; none if the features are too few to tell."""
        columns = numeric_columns(self.data)
        x = profiles(self.data.x, columns[[self.data.features[at] != feature for at in columns.tolist()]])
        if x.shape[1] < LEAST_COLUMNS:
            return self.rows[:0], self.rows[:0]
        rows, neighbours, _ = nearest_rows(x[self.rows], 1)
        return rows, neighbours[:, 0]


def _too_many(hits: float, trials: float, chance: float) -> bool:
    """The one-sided binomial test."""
    return bool(hits > 0 and betainc(hits, trials - hits + 1, chance) < FALSE_ALARM)


def _numbers_in(label: str) -> list[int]:
    """The key that sorts `P2` before `P10`."""
    return [int(number) for number in re.findall(r"-?\d{1,18}", label)]
