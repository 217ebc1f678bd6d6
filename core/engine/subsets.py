"""Invariant search: the set S of features that minimises

    −gain(S) + price·|S| + γ·(how far Q(S) goes beyond its 1 − LEVEL quantile),

among the sets whose every member has a χ² above the price, log N + 2·log p + 3. Without that condition, noise
would be taken in to cancel Q. `invariance.py` defines the gain and Q.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, chdtri

from .design import Design
from .invariance import Evidence, Floats, Sameness, Verdicts
from .losses import Loss
from .screen import MOST_VOTERS, Screen

GAMMA = 1000.0  # so high that a set which the test rejects does not win
STRICT = 20.0  # below this γ, disagreement is a price to pay, and no member is challenged for it
LEVEL = 0.005
DOUBT = 0.05  # the p-value below which two sets are taken to be rivals
DIRECT = 0.01  # the p-value of a member that still tells something
MEMBER_ODDS = 4.0
FADING = 0.7  # of its χ², that a member must keep when others join it
MOST_MEMBERS = 40
ROUNDS = 10  # of forward selection, each without the features that the last ones lost
SHORTLIST = 6  # features that become candidates with each pass over all of them
LENIENT = 0.7  # of the price, for a forward step
SWAPS = 6  # candidates that are tried in each member's place
HOPELESS = 0.25  # of the price, for a member's rough χ²
#: Entries of the matrices that were inverted: a few seconds' worth. Beyond it, the search only drops.
MOST_WORK = 2 * 10**7
UNFIT = 1e12  # the score for each member that is not significant

Members = tuple[int, ...]  # columns, in order


@dataclass(frozen=True)
class Finding:
    members: Members
    #: Features that predict, but were left out because their fit differs between the environments.
    rejected: Members
    #: Of "the members' fit is the same in every environment"; None if that cannot be tested.
    p_value: float | None
    sameness: Sameness
    environments: int  # that could be compared


class SubsetSearch:
    def __init__(self, design: Design, gamma: float = GAMMA, most: int | None = None) -> None:
        y = design.y.cpu().numpy().astype(np.float64)
        labels = y[:, 0] if y.shape[1] == 1 else y.argmax(1)
        labels = labels if design.loss is Loss.SQUARED else labels.astype(np.int64)
        sites = design.environments
        if len(np.unique(np.column_stack([sites, labels]), axis=0)) == sites.max() + 1:
            sites = np.zeros_like(sites)  # the environment decides the outcome, and leaves nothing to predict
        self.screen = Screen(design, sites)
        self.evidence = Evidence(labels, sites, self.screen.kept)
        self.gamma, self.most = gamma, min(MOST_MEMBERS if most is None else most, MOST_MEMBERS, len(y) // 3)
        price = math.log(len(y)) + 2 * math.log(max(len(design.usable), 2)) + 3
        # As rare for a noise feature with many classes as with two.
        self.price = float(chdtri(self.evidence.outputs, chdtrc(1, price)))
        self.places: dict[int, int] = {}  # of the candidates, in `x`
        self.x = self.screen.kept[:, :0]
        self.work = 0
        self.suspects: Members = ()  # what plain forward selection takes and the test does not let stand
        self.barred: set[int] = set()
        self.least_strengths: dict[int, float] = {}  # where that is not the price
        self.sameness = Sameness.COEFFICIENTS
        self.scores: dict[Members, float] = {}

    def find(self) -> Finding:
        plain = self._forward(set())
        self.suspects = tuple(set(plain) - set(self._pruned(plain)))
        starts, lost = [plain, self._forward(set(), wary=True), ()], set[int]()
        for _ in range(ROUNDS):
            if (
                not (dropped := set(starts[0]) - set(self._pruned(starts[0])))
                or len(lost) > MOST_MEMBERS
                or self.work > MOST_WORK
            ):
                break
            lost |= dropped
            starts.insert(0, self._forward(lost))
        best = self._best(starts)
        if self.gamma >= STRICT and self.evidence.environments > 1:
            best = self._challenged(best)
            best = self._widened(best, starts) if self.evidence.classes and self.work < MOST_WORK else best
        left_out = sorted(lost.union(plain, self.barred) - set(best)) if self.gamma else []
        rejected = tuple(at for at in left_out if at in self.barred or self._rejects((*best, at), LEVEL))
        return Finding(best, rejected, self.p_value(best), self.sameness, self.evidence.environments)

    def p_value(self, members: Members) -> float | None:
        if not 0 < len(members) <= len(self.x) // 3:
            return None
        self._admit(members)
        verdict = self._judged([members])
        return (
            float(chdtrc(verdict.freedom[0], verdict.disagreement[0])) if verdict.freedom[0] > 0.5 else None
        )

    def _excess(self, verdicts: Verdicts, level: float) -> Floats:
        """How far Q, and each member's own Q, go beyond what chance allows at this level."""
        size, each = (
            verdicts.strengths.shape[1],
            self.evidence.outputs * max(self.evidence.environments - 1, 1),
        )
        whole = verdicts.disagreement - chdtri(np.maximum(verdicts.freedom, 1), level)
        members = verdicts.own_disagreement - chdtri(each, level / size / 2)
        return np.asarray(np.maximum(whole, 0) + np.maximum(members, 0).sum(1))

    def _rejects(self, members: Iterable[int], level: float) -> bool:
        return bool(self._excess(self._judged([tuple(set(members))]), level)[0] > 0)

    def _lead(self, members: Members, rival: Members) -> float:
        """About twice the log of the odds that these members' agreement is the one that is no accident.

        Each coefficient could have differed by as much as its size. A member counts only if it still tells
        something beside the other set and the effects of y, as a cause would and a stand-in would not.
        """
        sites, outputs = self.evidence.environments, self.evidence.outputs
        both = tuple(dict.fromkeys((*members, *rival)))
        for effects in (self.suspects, ()):
            strengths = self._judged([tuple(dict.fromkeys((*both, *effects)))]).own_strengths[0, : len(both)]
            direct = dict(zip(both, strengths > chdtri(sites * outputs, DIRECT), strict=True))
            if 2 * sum(direct.values()) > len(both):
                break  # or else an effect that is almost y itself leaves nothing to tell

        def odds(own: Members) -> float:
            if not own:
                return 0.0
            verdict = self._judged([own])
            each = verdict.freedom[0] / len(own) * np.log1p(verdict.strengths[0] / sites / outputs)
            return float((each + MEMBER_ODDS) @ [direct[at] for at in own] - verdict.disagreement[0])

        return odds(members) - odds(rival)

    def _challenged(self, best: Members, fixed: Members = ()) -> Members:
        """An effect of y can pass the test by accident, and then predicts better than y's causes. So each
        member is barred in turn. If the set that takes its place cannot be invariant together with it, the
        one whose agreement is less likely an accident is kept."""
        while best:
            rivals = {}
            for member in sorted(set(best) - set(fixed)):
                if self.work > MOST_WORK:
                    break
                self.barred.add(member)
                rival = self._best([tuple(column for column in best if column != member)], fixed)
                self.barred.remove(member)
                if self._rejects((*rival, member), DOUBT) and self._rejects((*rival, *best), DOUBT):
                    rivals[member] = rival
            leads = {member: self._lead(rival, best) for member, rival in rivals.items()}
            if not leads or leads[member := max(leads, key=leads.__getitem__)] <= 0:
                break
            self.barred.add(member)
            best = rivals[member]
        return best

    def _best(self, starts: Iterable[Members], fixed: Members = ()) -> Members:
        """The best end of a descent from each start, carried on with candidates from its own residual."""
        ends: list[Members] = []
        for start in sorted(
            {self._pruned(start, fixed) for start in starts}, key=lambda each: (self._score(each), each)
        ):
            ends += [self._descend(start, fixed)] if not ends or self.work < MOST_WORK else []
        best, before = min(ends, key=self._score), None
        while best != before:
            for gain in self._additions(best):
                self._admit(at for at in _top(gain, SHORTLIST) if gain[at] > self.price / 2)
            best, before = self._descend(best, fixed), best
        return best

    def _widened(self, strict: Members, starts: list[Members]) -> Members:
        """Where labels are noisier in some environments, only the coefficients' direction is the same.

        One shortcut, or several that weaken together, would pass that test too. So it may only add to what
        passed the strict one, and without weakening that, as an effect of y would. If nothing passed, it may
        find two or more features whose spread is the same as well.
        """
        self.sameness, self.scores = Sameness.DIRECTION if strict else Sameness.DIRECTION_AND_SPREAD, {}
        barred, self.barred = self.barred, set()
        if strict:
            strengths = self._judged([strict]).strengths[0]
            self.least_strengths = dict(zip(strict, (FADING * strengths).tolist(), strict=True))
        wide = self._challenged(
            self._best([tuple(sorted({*start, *strict})) for start in starts], strict), strict
        )
        if len(wide) > max(len(strict), 1) and self._score(wide) < 0 < self._lead(wide, strict):
            return wide
        self.sameness, self.scores, self.barred = Sameness.COEFFICIENTS, {}, barred
        return strict

    def _admit(self, columns: Iterable[int]) -> None:
        if new := [column for column in dict.fromkeys(columns) if column not in self.places]:
            self.places |= {column: place for place, column in enumerate(new, len(self.places))}
            self.x = np.column_stack([self.x, self.screen.columns(new)])

    def _sets(self, sets: list[Members]) -> np.ndarray:
        if self.evidence.cross.shape[-1] < len(self.places):
            self.evidence.use(self.x)
        return np.array([[self.places[column] for column in members] for members in sets], dtype=np.int64)

    def _additions(self, members: Iterable[int]) -> tuple[Floats, Floats]:
        """Each feature's χ² when it is added; and the same, for those alone on which the environments
        agree."""
        columns = list(members)
        gain, disagreement = self.screen.additions(self.x[:, [self.places[column] for column in columns]])
        gain[[*columns, *self.barred]] = -np.inf
        freedom = self.evidence.outputs * max(min(self.evidence.environments, MOST_VOTERS) - 1, 1)
        return gain, np.where(disagreement < chdtri(freedom, LEVEL), gain, -np.inf)

    def _forward(self, banned: set[int], wary: bool = False) -> Members:
        """Forward selection, with several steps on a shortlist for each pass over all features. It goes on
        below the price, since features can hide each other."""
        members: list[int] = []
        while len(members) < self.most:
            gain = self._additions(members)[wary]
            gain[list(banned)] = -np.inf
            shortlist = [at for at in _top(gain, SHORTLIST + len(members)) if gain[at] > LENIENT * self.price]
            if not shortlist:
                break
            self._admit(shortlist)
            members.append(shortlist.pop(0))
            while shortlist and len(members) < self.most:
                strengths = self.evidence.rough_strengths(self._sets([(*members, at) for at in shortlist]))[
                    :, -1
                ]
                if strengths.max() < self.price:
                    break
                members.append(shortlist.pop(int(strengths.argmax())))
        return tuple(sorted(members))

    def _score(self, members: Members) -> float:
        return self._scored([members])[0]

    def _scored(self, sets: list[Members]) -> list[float]:
        """Of sets of one size."""
        self.scores[()] = 0.0
        if new := [members for members in dict.fromkeys(sets) if members not in self.scores]:
            least = np.array(
                [[self.least_strengths.get(at, self.price) for at in members] for members in new]
            )
            rough = self.evidence.rough_strengths(self._sets(new)) - self.evidence.outputs + 1
            # Most sets have a member that is far from significant, which is cheap to see.
            shortfall = np.maximum(1 - rough / (HOPELESS * least), 0).sum(1)
            scores = UNFIT * (len(new[0]) + shortfall)
            if (hopeful := np.flatnonzero(shortfall == 0)).size:
                verdicts = self._judged([new[at] for at in hopeful])
                excess = self._excess(verdicts, LEVEL)
                unfit = (verdicts.strengths < least[hopeful]).sum(1)
                scores[hopeful] = (
                    self.price * len(new[0]) - verdicts.gain + self.gamma * excess + UNFIT * unfit
                )
            self.scores |= zip(new, scores.tolist(), strict=True)
        return [self.scores[members] for members in sets]

    def _judged(self, sets: list[Members]) -> Verdicts:
        size = self.evidence.rows.size * (len(sets[0]) ** 2 + 10)
        self.work += size * len(sets)
        pieces = np.array_split(self._sets(sets), min(len(sets), 1 + size * len(sets) // 2**20))
        parts = [vars(self.evidence.judge(piece, self.sameness)).values() for piece in pieces]
        return Verdicts(*map(np.concatenate, zip(*parts, strict=True)))

    def _least(self, sets: list[Members]) -> list[Members]:
        return [sets[int(np.argmin(self._scored(sets)))]] if sets else []

    def _pruned(self, members: Members, fixed: Members = ()) -> Members:
        """The best set on the way down from this one. Each step drops the member that most lowers Q; from a
        large set, several."""
        path = [members, fixed]
        while len(members) > max(len(fixed), 1) and self._score(members) > -self.price:
            smaller = _without_one(members, fixed)
            verdicts = self._judged(smaller)
            path += self._least(smaller)
            order = np.lexsort([verdicts.disagreement, self._excess(verdicts, LEVEL)])
            leaving = order[: max(1, len(smaller) // 3 - 3)]
            members = tuple(sorted(set(members).intersection(*(smaller[at] for at in leaving))))
            path.append(members)
        return min(path, key=self._score)

    def _descend(self, members: Members, fixed: Members = ()) -> Members:
        """Add, drop or swap one feature at a time, for as long as the score falls."""
        while True:
            others = [column for column in self.places if column not in members and column not in self.barred]
            smaller = _without_one(members, fixed)
            larger = [tuple(sorted((*members, column))) for column in others]
            room = larger if len(members) < self.most and self.work < MOST_WORK else []
            best = min([members, *self._least(smaller), *self._least(room)], key=self._score)
            if best == members and smaller and larger and self.work < MOST_WORK:
                verdicts = self._judged(larger)
                promising = np.union1d(
                    np.argsort(-verdicts.gain)[:SWAPS], np.argsort(verdicts.disagreement)[:SWAPS]
                )
                swaps = [tuple(sorted((*rest, others[at]))) for rest in smaller for at in promising]
                best = min([members, *self._least(swaps)], key=self._score)
            if best == members:
                return members
            members = best


def _without_one(members: Members, fixed: Members) -> list[Members]:
    return [members[:at] + members[at + 1 :] for at, column in enumerate(members) if column not in fixed]


def _top(values: Floats, count: int) -> list[int]:
    some = np.argpartition(-values, min(count, len(values)) - 1)[:count]
    return [int(at) for at in some[np.argsort(-values[some], kind="stable")] if np.isfinite(values[at])]
