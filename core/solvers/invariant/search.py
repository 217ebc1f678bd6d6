"""Invariant search: find the set of features with the least score (see `candidates.py`), and replace it if
it seems to have passed the test of invariance by accident."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri

from ...arrays import Floats
from ...constants import (
    DIRECT_LEVEL,
    FADING,
    GAMMA,
    INVARIANCE_LEVEL,
    MEMBER_ODDS,
    MOST_MEMBERS,
    RIVAL_LEVEL,
    STRICT_GAMMA,
    TOLERATED_DIFFERENCES,
)
from ...preprocess.design import Design
from .candidates import Candidates, Members
from .evidence import Sameness

ROUNDS = 10  # of forward selection, each without the features that were pruned from the earlier ones
SHORTLIST = 6  # features that become candidates with each pass over all of them
LENIENT = 0.7  # a forward step needs a χ² of this share of the price
SWAPS = 6  # candidates that are tried in each member's place


@dataclass(frozen=True)
class Finding:
    """The result of an invariant search: the selected features, and the evidence for them."""

    members: Members
    #: Features that predict, but were left out because their fit differs between the environments.
    rejected: Members
    #: Of "the members' fit is the same in every environment"; None if that cannot be tested.
    p_value: float | None
    sameness: Sameness
    environments: int  # how many could be compared
    #: False if no set passed the test, and the members are those of a lasso.
    invariant: bool = True


class SubsetSearch:
    """A local search over sets of at most `most` features, in which `gamma` is the price of disagreement.

    Once its budget of work is spent, it only drops members.
    """

    def __init__(
        self,
        design: Design,
        gamma: float = GAMMA,
        most: int | None = None,
        tolerance: float = TOLERATED_DIFFERENCES[0],
    ) -> None:
        self.pool = Candidates(design, gamma, tolerance)
        self.most = min(MOST_MEMBERS if most is None else most, MOST_MEMBERS, len(design) // 3)
        self.suspects: Members = ()  # what plain forward selection takes and the test does not let stand
        self.barred: set[int] = set()

    def find(self) -> Finding:
        """Run forward selection from several starts, improve each result, and challenge the best."""
        pool, plain = self.pool, self._forward(set())
        self.suspects = tuple(set(plain) - set(self._pruned(plain)))
        starts, lost = [plain, self._forward(set(), wary=True), ()], set[int]()
        for _ in range(ROUNDS):
            dropped = set(starts[0]) - set(self._pruned(starts[0]))
            if not dropped or len(lost) > MOST_MEMBERS or pool.spent:
                break
            lost |= dropped
            starts.insert(0, self._forward(lost))
        best = self._best(starts)
        if pool.gamma >= STRICT_GAMMA and pool.sites > 1:
            best = self._challenged(best)
            if pool.evidence.classes and not pool.spent:
                best = self._widened(best, starts)
        rejected = self._rejected(best, lost.union(plain)) if pool.gamma and pool.sites > 1 else ()
        return Finding(best, rejected, pool.p_value(best), pool.sameness, pool.sites)

    def _rejected(self, best: Members, tried: set[int]) -> Members:
        """The features that were left out because the test rejects them beside `best`.

        A shortcut whose sign flips may predict nothing overall, and shows only in its disagreement.
        """
        _, p_values = self.pool.additions(best)
        flipping = [at for at in _top(-p_values, SHORTLIST) if p_values[at] < self.pool.rarity]
        self.pool.admit(flipping)
        left_out = sorted(tried.union(flipping, self.barred) - set(best))
        return tuple(at for at in left_out if at in self.barred or self.pool.rejects((*best, at)))

    def _additions(self, members: Members) -> tuple[Floats, Floats]:
        """Each feature's χ² when it is added, and a copy with −∞ where the environments disagree."""
        gain, p_values = self.pool.additions(members)
        gain[list(self.barred)] = -np.inf
        return gain, np.where(p_values > INVARIANCE_LEVEL, gain, -np.inf)

    def _forward(self, banned: set[int], wary: bool = False) -> Members:
        """Forward selection, with several steps on a shortlist for each pass over all features.

        It goes on below the price, since features can hide each other. If `wary`, it takes only features on
        which the environments agree.
        """
        members: Members = ()
        price = self.pool.price
        while len(members) < self.most:
            any_gain, agreed_gain = self._additions(members)
            gain = agreed_gain if wary else any_gain
            gain[list(banned)] = -np.inf
            shortlist = [at for at in _top(gain, SHORTLIST + len(members)) if gain[at] > LENIENT * price]
            if not shortlist:
                break
            self.pool.admit(shortlist)
            members += (shortlist.pop(0),)
            while shortlist and len(members) < self.most:
                strengths = self.pool.rough_strengths([(*members, at) for at in shortlist])[:, -1]
                if strengths.max() < price:
                    break
                members += (shortlist.pop(int(strengths.argmax())),)
        return tuple(sorted(members))

    def _pruned(self, members: Members, fixed: Members = ()) -> Members:
        """Backward elimination: the best set on the way down from `members` to `fixed`.

        Each step drops the member whose removal lowers Q most, or several from a large set.
        """
        pool, path = self.pool, [members, fixed]
        while len(members) > max(len(fixed), 1) and pool.score(members) > -pool.price:
            smaller = _without_one(members, fixed)
            statistics = pool.judged(smaller)
            order = np.lexsort([statistics.disagreement, pool.excess(statistics)])
            leaving = order[: max(1, len(smaller) // 3 - 3)]
            members = tuple(sorted(set(members).intersection(*(smaller[at] for at in leaving))))
            path += [*pool.least(smaller), members]
        return min(path, key=pool.score)

    def _descend(self, members: Members, fixed: Members) -> Members:
        """Add, drop or swap one feature at a time, for as long as the score falls."""
        pool = self.pool
        while True:
            others = [at for at in pool.places if at not in members and at not in self.barred]
            smaller, larger = _without_one(members, fixed), [tuple(sorted((*members, at))) for at in others]
            room = larger if len(members) < self.most and not pool.spent else []
            best = min([members, *pool.least(smaller), *pool.least(room)], key=pool.score)
            if best == members and smaller and larger and not pool.spent:
                statistics = pool.judged(larger)
                promising = np.union1d(
                    *(np.argsort(each)[:SWAPS] for each in (-statistics.gain, statistics.disagreement))
                )
                swaps = [tuple(sorted((*rest, others[at]))) for rest in smaller for at in promising]
                best = min([members, *pool.least(swaps)], key=pool.score)
            if best == members:
                return members
            members = best

    def _best(self, starts: Iterable[Members], fixed: Members = ()) -> Members:
        """Descend from each start, then go on from the best end with new candidates for its residual."""
        pool, ends = self.pool, list[Members]()
        for start in sorted(sorted({self._pruned(start, fixed) for start in starts}), key=pool.score):
            ends.append(self._descend(start, fixed))
            if pool.spent:
                break
        best, before = min(ends, key=pool.score), None
        while best != before:
            for gain in self._additions(best):
                pool.admit(at for at in _top(gain, SHORTLIST) if gain[at] > pool.price / 2)
            best, before = self._descend(best, fixed), best
        return best

    def _challenged(self, best: Members, fixed: Members = ()) -> Members:
        """Replace `best` by a rival set, if the rival's agreement is less likely to be an accident.

        An effect of y can pass the test by accident, and then predicts better than y's causes. So each member
        is barred in turn. The set that takes its place is a rival if the two cannot be invariant together.
        """
        while True:
            rivals = {}
            for member in best:
                if member in fixed or self.pool.spent:
                    continue
                self.barred.add(member)
                rival = self._best([tuple(at for at in best if at != member)], fixed)
                self.barred.remove(member)
                unions = (*rival, member), (*rival, *best)
                if all(self.pool.rejects(union, RIVAL_LEVEL) for union in unions):
                    rivals[member] = rival
            leads = {member: self._lead(rival, best) for member, rival in rivals.items()}
            if max(leads.values(), default=0) <= 0:
                return best
            member = max(leads, key=leads.__getitem__)
            self.barred.add(member)
            best = rivals[member]

    def _lead(self, members: Members, rival: Members) -> float:
        """About twice the log of the odds that these members' agreement is the one that is no accident.

        Each coefficient could have differed by as much as its size. A member counts only if it still tells
        something beside the other set and the effects of y, as a cause would and a stand-in would not.
        """
        pool, both = self.pool, tuple(dict.fromkeys((*members, *rival)))
        for effects in (self.suspects, ()):
            strengths = pool.judged([tuple(dict.fromkeys((*both, *effects)))]).own_strengths[0, : len(both)]
            direct = dict(zip(both, strengths > chdtri(pool.sites * pool.outputs, DIRECT_LEVEL), strict=True))
            if 2 * sum(direct.values()) > len(both):
                break  # or else an effect that is almost y itself leaves nothing to tell

        def odds(own: Members) -> float:
            if not own:
                return 0.0
            statistics = pool.judged([own])
            sizes = np.log1p(statistics.strengths[0] / pool.sites / pool.outputs)
            each = statistics.degrees_of_freedom[0] / len(own) * sizes
            return float((each + MEMBER_ODDS) @ [direct[at] for at in own] - statistics.disagreement[0])

        return odds(members) - odds(rival)

    def _widened(self, strict: Members, starts: list[Members]) -> Members:
        """Add features whose coefficients agree only in direction, as when some environments have noisier
        labels.

        One shortcut, or several that weaken together, would pass that test too. So it may only add to the set
        that passed the strict test, and without weakening that set, as an effect of y would. If nothing
        passed, it may find two or more features whose spread is the same as well.
        """
        pool, barred, self.barred = self.pool, self.barred, set()
        pool.demand(Sameness.DIRECTION if strict else Sameness.DIRECTION_AND_SPREAD, {})
        if strict:
            least_strengths = FADING * pool.judged([strict]).strengths[0]
            pool.demand(pool.sameness, dict(zip(strict, least_strengths, strict=True)))
        wide = self._best([tuple(sorted({*start, *strict})) for start in starts], strict)
        wide = self._challenged(wide, strict)
        if len(wide) > max(len(strict), 1) and pool.score(wide) < 0 < self._lead(wide, strict):
            return wide
        pool.demand(Sameness.COEFFICIENTS, {})
        self.barred = barred
        return strict


def _without_one(members: Members, fixed: Members) -> list[Members]:
    return [members[:at] + members[at + 1 :] for at, column in enumerate(members) if column not in fixed]


def _top(values: Floats, count: int) -> list[int]:
    some = np.argpartition(-values, min(count, len(values)) - 1)[:count]
    return [int(at) for at in some[np.argsort(-values[some], kind="stable")] if np.isfinite(values[at])]
