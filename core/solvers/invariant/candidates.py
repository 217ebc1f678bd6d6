"""The features that the invariant search looks at closely, and the score of any set of them:

    −gain(S) + price·|S| + γ·(how far Q(S) goes beyond what chance allows).

Every member must have a χ² above the price, log N + 2·log p + 3. Without that condition, noise would be
taken in to cancel Q. `evidence.py` defines the gain and Q.
"""

import math
from collections.abc import Iterable

import numpy as np
from scipy.special import chdtrc, chdtri

from ...arrays import Floats
from ...constants import INVARIANCE_LEVEL
from ...preprocess.design import Design
from .evidence import Evidence, Sameness, Sets, SetStatistics
from .screen import MOST_VOTERS, Screen

HOPELESS = 0.25  # a set is not tested if a member's rough χ² is below this share of the price
UNFIT = 1e12  # the score for each member that is not significant
MOST_WORK = 2 * 10**7  # the search's budget, in entries of inverted matrices: a few seconds' worth

Members = tuple[int, ...]  # a set of features, as columns of the design


class Candidates:
    """A growing pool of features, and the cached scores of sets of them. A lower score is better."""

    def __init__(self, design: Design, gamma: float, tolerance: float = 0.0) -> None:
        """`tolerance` is the share of its size by which a coefficient may differ between environments."""
        self.tolerance = tolerance
        self.screen = Screen(design)
        self.evidence = Evidence(design.labels, design.sites, self.screen.kept)
        self.gamma, self.sites, self.outputs = gamma, self.evidence.environments, self.evidence.outputs
        # The price is set by its tail probability, so noise passes it equally rarely for any outcome.
        self.rarity = chdtrc(1, math.log(len(design)) + 2 * math.log(max(len(design.usable), 2)) + 3)
        self.price = float(chdtri(self.outputs, self.rarity))
        self.places: dict[int, int] = {}  # for each candidate's column in the design, its column in `x`
        self.x = self.screen.kept[:, :0]
        self.work = 0
        self.demand(Sameness.COEFFICIENTS, {})

    def demand(self, sameness: Sameness, least_strengths: dict[int, float]) -> None:
        """Set what must agree between the environments, and forget the cached scores.

        `least_strengths` gives the χ² that certain members must reach, in place of the price.
        """
        self.sameness, self.least_strengths = sameness, least_strengths
        self._scores: dict[Members, float] = {(): 0.0}

    @property
    def spent(self) -> bool:
        """Whether the search has used up its budget of work."""
        return self.work > MOST_WORK

    def admit(self, columns: Iterable[int]) -> None:
        """Add these columns to the pool, so that sets which contain them can be scored."""
        if new := [column for column in dict.fromkeys(columns) if column not in self.places]:
            self.places |= {column: place for place, column in enumerate(new, len(self.places))}
            self.x = np.column_stack([self.x, self.screen.columns(new)])

    def _sets(self, sets: list[Members]) -> Sets:
        if self.evidence.cross.shape[-1] < len(self.places):
            self.evidence.use(self.x)
        return np.array([[self.places[column] for column in members] for members in sets], dtype=np.int64)

    def additions(self, members: Members) -> tuple[Floats, Floats]:
        """For every feature, were it added to `members`: its χ², and the p-value of the test that its
        coefficient is the same in every environment."""
        gain, disagreement = self.screen.additions(self.x[:, [self.places[column] for column in members]])
        gain[list(members)] = -np.inf
        degrees_of_freedom = self.outputs * max(min(self.sites, MOST_VOTERS) - 1, 1)
        # The χ² tail is slow to compute, so p-values above 0.01, which decide nothing, are left at 1.
        p_values = np.ones_like(gain)
        far = (disagreement > chdtri(degrees_of_freedom, 0.01)) & np.isfinite(gain)
        p_values[far] = chdtrc(degrees_of_freedom, disagreement[far])
        return gain, p_values

    def rough_strengths(self, sets: list[Members]) -> Floats:
        """A cheap estimate of each member's χ², [sets, members]. The sets must be equally large."""
        return self.evidence.rough_strengths(self._sets(sets))

    def judged(self, sets: list[Members]) -> SetStatistics:
        """The full statistics of each set. The sets must be equally large, and the work is counted."""
        size = self.evidence.rows.size * (len(sets[0]) ** 2 + 10)
        self.work += size * len(sets)
        pieces = np.array_split(self._sets(sets), min(len(sets), 1 + size * len(sets) // 2**20))
        parts = [vars(self.evidence.judge(piece, self.sameness)).values() for piece in pieces]
        return SetStatistics(*map(np.concatenate, zip(*parts, strict=True)))

    def excess(self, statistics: SetStatistics, level: float = INVARIANCE_LEVEL) -> Floats:
        """How far Q, and each member's own Q, go beyond what chance and small true differences allow.

        A coefficient that differs between environments by a share c of its size adds about c² times its χ² to
        Q.
        """
        share = self.tolerance**2 if self.sameness is Sameness.COEFFICIENTS else 0.0
        tolerated = share * statistics.strengths
        whole = statistics.disagreement - chdtri(np.maximum(statistics.degrees_of_freedom, 1), level)
        limit = chdtri(self.outputs * max(self.sites - 1, 1), level / statistics.strengths.shape[1] / 2)
        whole, own = (
            whole - share * np.maximum(statistics.gain, 0),
            statistics.own_disagreement - tolerated - limit,
        )
        return np.asarray(np.maximum(whole, 0) + np.maximum(own, 0).sum(1))

    def rejects(self, members: Iterable[int], level: float = INVARIANCE_LEVEL) -> bool:
        """Whether the test at this level finds that the members' fit differs between the environments."""
        return bool(self.excess(self.judged([tuple(set(members))]), level)[0] > 0)

    def p_value(self, members: Members) -> float | None:
        """The p-value of the test that the members' fit is the same in every environment.

        It is None for an empty set, for one with under three rows a member, and if Q has no degrees of
        freedom.
        """
        if not 0 < len(members) <= len(self.x) // 3:
            return None
        self.admit(members)
        statistics = self.judged([members])
        degrees_of_freedom = statistics.degrees_of_freedom[0]
        if degrees_of_freedom > 0.5:
            return float(chdtrc(degrees_of_freedom, statistics.disagreement[0]))
        return None

    def score(self, members: Members) -> float:
        """The set's score: its price and disagreement, less its gain in fit. The empty set scores 0."""
        return self._scored([members])[0]

    def least(self, sets: list[Members]) -> list[Members]:
        """A list of the one best-scoring set among these equally large ones, or an empty list if there are
        none."""
        return [sets[int(np.argmin(self._scored(sets)))]] if sets else []

    def _scored(self, sets: list[Members]) -> list[float]:
        if new := [members for members in dict.fromkeys(sets) if members not in self._scores]:
            size = len(new[0])
            least = np.array([[self.least_strengths.get(at, self.price) for at in each] for each in new])
            # Most sets have a member that is far from significant, which is cheap to see.
            rough = self.rough_strengths(new) - self.outputs + 1
            shortfall = np.maximum(1 - rough / (HOPELESS * least), 0).sum(1)
            scores = UNFIT * (size + shortfall)
            if (hopeful := np.flatnonzero(shortfall == 0)).size:
                statistics = self.judged([new[at] for at in hopeful])
                scores[hopeful] = self.price * size - statistics.gain + self.gamma * self.excess(statistics)
                scores[hopeful] += UNFIT * (statistics.strengths < least[hopeful]).sum(1)
            self._scores |= zip(new, scores.tolist(), strict=True)
        return [self._scores[members] for members in sets]
