"""Stability selection (Meinshausen and Bühlmann 2010), on complementary halves (Shah and Samworth 2013).

Votes are counted by cluster, since features that can stand in for each other would split theirs.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ..arrays import Flags, Floats, Rows
from ..constants import TRIAL_MEMBERS, VOTES, VOTING_DEPTH
from ..data.dataset import Dataset
from ..errors import InputError
from ..evaluation.tuning import Task, Tuned
from ..methods.method import Method, Request, Setting
from ..models.fitted import FittedModel
from ..preprocess.design import Design
from ..solvers.results import Advance, Stop, part
from ..spec.run import Stability
from .chance_rates import expected_false, threshold
from .clusters import Cluster, clusters

PILOTS = 4  # halves that are fitted along the whole path, to find the setting for the others
AT_ONCE = 25  # halves that are fitted together


@dataclass(frozen=True)
class Stable:
    """The result of stability selection. Arrays are by each feature's first column."""

    rates: Floats  # the share of the halves that voted for the feature
    #: Of the features with any vote and those of the final fit, the most voted for first.
    clusters: list[Cluster]
    cluster_rates: Floats  # the share that voted for any member of the feature's cluster
    chosen: Flags  # the kept features, and the leader of each cluster whose rate reaches the threshold
    threshold: float
    mean_size: float  # the mean number of a half's votes
    bound: float  # the expected number of false clusters


def _selectable(design: Design) -> int:
    return design.feature_count(design.usable) - design.feature_count(design.kept)


def _votes(spec: Stability, design: Design) -> int:
    """The most features that each half may vote for, if the bound is to be within reach.

    A group takes a vote for each of its features, so with groups there are as many times more.
    """
    features = _selectable(design)
    for votes in range(min(round(VOTES * design.group_size), features // 2), 0, -1):
        if expected_false(features, votes, 2 * spec.splits)[-1] <= spec.false_selections:
            return votes
    raise InputError(
        f"stability.false_selections: {features} feature(s) are too few for a bound this low. Raise it."
    )


def check_stability(spec: Stability, data: Dataset, design: Design) -> None:
    """Raise at once the errors that `stability` would raise on this training set."""
    _votes(spec, design)
    next(_halves(data, design.rows.cpu().numpy(), 1, np.random.default_rng(0)))


def stability(
    method: Method[FittedModel, Any],
    path: list[Setting],
    final: Tuned[FittedModel],
    spec: Stability,
    seed: int,
    advance: Advance,
) -> Stable:
    """Run stability selection with the final fit's preprocessing, at one of the settings on this path."""
    data, design = final.preprocessor.data, final.design
    kept, features, halves = data.whole(design.kept.tolist()), _selectable(design), 2 * spec.splits
    votes, allowed = _votes(spec, design), spec.false_selections
    can_condition = data.grid is None and not data.feature_groups
    voters = partial(_ballots, method, path, final, spec.splits, seed, part(advance, 0.5))
    ballots = voters(votes, kept[:0])
    count = _Count.of(ballots, final)
    least, expected = threshold(count.by_cluster, features, halves, allowed / 2)
    if can_condition and (clear := count.reaching(least)):
        # With the clear features in every fit, their correlates lose their use and weaker signals stand out.
        members = np.concatenate([each.members for each in clear])
        leaders = [each.members[0] for each in clear]
        further = voters(max(votes - len(clear), -(-votes // 3)), np.array(leaders))
        count = _Count.of(
            [
                np.union1d(np.intersect1d(first, members), np.setdiff1d(second, members))
                for first, second in zip(ballots, further, strict=True)
            ],
            final,
        )
        lower, more = threshold(count.by_cluster, features, halves, allowed - expected)
        least, expected = min(least, lower), expected + more
    else:
        least, expected = threshold(count.by_cluster, features, halves, allowed)
        advance(0.5)

    rates, cluster_rates, chosen = (
        count.rates.copy(),
        np.zeros_like(count.rates),
        np.zeros(len(count.rates), bool),
    )
    for cluster, rate in zip(count.clusters, count.by_cluster, strict=True):
        cluster_rates[cluster.members] = rate
    chosen[[cluster.members[0] for cluster in count.reaching(least)]] = True
    rates[kept], cluster_rates[kept], chosen[kept] = 1, 1, True
    return Stable(rates, count.clusters, cluster_rates, chosen, least, float(count.rates.sum()), expected)


@dataclass(frozen=True)
class _Count:
    """The share of the ballots that names each feature, and each cluster. The most named cluster is first."""

    rates: Floats
    clusters: list[Cluster]
    by_cluster: Floats

    @classmethod
    def of(cls, ballots: list[Rows], final: Tuned[FittedModel]) -> "_Count":
        data, design = final.preprocessor.data, final.design
        rates = np.bincount(np.concatenate(ballots), minlength=len(data.features)) / len(ballots)
        picks = np.setdiff1d(data.whole(final.fit.support.tolist()), data.whole(design.kept.tolist()))
        leaders = np.union1d(np.flatnonzero(rates), picks)
        found = clusters(design, leaders[np.argsort(-rates[leaders], kind="stable")])
        cluster_of = np.full(len(rates), -1)
        for place, cluster in enumerate(found):
            cluster_of[cluster.members] = place
        named = np.concatenate([np.unique(cluster_of[ballot]) for ballot in ballots])
        by_cluster = np.bincount(named, minlength=len(found)) / len(ballots)
        order = np.argsort(-by_cluster, kind="stable")
        return cls(rates, [found[at] for at in order], by_cluster[order])

    def reaching(self, rate: float) -> list[Cluster]:
        return self.clusters[: int((self.by_cluster >= rate - 1e-9).sum())]


def _ballots(
    method: Method[FittedModel, Any],
    path: list[Setting],
    final: Tuned[FittedModel],
    splits: int,
    seed: int,
    advance: Advance,
    votes: int,
    given: Rows,
) -> list[Rows]:
    """The features that each half votes for: the most important of a fit that has several times as many.

    The `given` features are in every fit without a penalty, as kept ones are, and get no votes.
    """
    data, design = final.preprocessor.data, final.design
    task, kept = (
        Task(design.rows.cpu().numpy(), (seed, 0)),
        np.union1d(data.whole(design.kept.tolist()), given),
    )
    columns = design.rows.new_tensor(np.flatnonzero(np.isin(data.owners, kept)))
    halves = list(_halves(data, task.rows, splits, np.random.default_rng(task.seed(3))))

    def leading(places: range, settings: list[Setting], count: int, share: float) -> list[Rows]:
        requests = []
        for place in places:
            seeds = tuple(task.seed(4, place, member) for member in range(min(method.members, TRIAL_MEMBERS)))
            half = final.preprocessor(halves[place])
            half = replace(half, kept=columns[half.sd[columns] > 0])
            requests += [Request(half, setting, seeds, trial=True) for setting in settings]
        usable = [request for request in requests if len(request.design.usable)]
        fits = dict(zip(usable, method.fit(usable, part(advance, share)), strict=True))
        return [
            np.setdiff1d(_leading(fits.get(each), each.design, count + len(kept), data), kept)
            for each in requests
        ]

    if len(path) > 1:
        pilots = leading(range(PILOTS), path, VOTING_DEPTH * votes, 0.1)
        sizes = np.reshape([len(each) for each in pilots], (PILOTS, -1)).mean(0)
        # Where the rows allow no more features, a path levels off and only grows slower to fit.
        path = [path[int(np.argmax(sizes >= 0.9 * sizes.max()))]]
    ballots, at_once = [], min(AT_ONCE, final.preprocessor.designs_at_once)
    for start in range(0, len(halves), at_once):
        places = range(start, min(start + at_once, len(halves)))
        ballots += leading(places, path, votes, 0.9 * len(places) / len(halves))
    return ballots


def _leading(fit: FittedModel | None, design: Design, count: int, data: Dataset) -> Rows:
    return data.whole([] if fit is None or fit.stop is Stop.DIVERGED else fit.leading(design, count).tolist())


def _halves(data: Dataset, rows: Rows, splits: int, random: np.random.Generator) -> Iterator[Rows]:
    """Yield both halves of each split. Whole groups are dealt out, evenly by environment and class."""
    _, first, units = np.unique(rows if data.units is None else data.units[rows], True, True)
    if len(first) < 4:
        raise InputError(f"stability: halving needs four or more rows or groups, and there are {len(first)}.")
    strata = [
        each[rows[first]] for each in (data.family.strata(data.y), data.environments) if each is not None
    ]
    for _ in range(splits):
        order = np.lexsort([random.random(len(first)), *strata])
        sides = np.empty(len(first), dtype=bool)
        sides[order] = (np.arange(len(first)) + random.integers(2)) % 2
        yield from (rows[sides[units]], rows[~sides[units]])
