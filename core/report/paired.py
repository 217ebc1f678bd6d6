"""Paired differences between runs that were scored on the same samples."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from ..data.dataset import merged
from ..inference.intervals import differences
from ..runs.held_out import HeldOut, Scores
from ..runs.read import Run
from .blocks import Sheet
from .cells import heading, joined, ranged, reported, stated
from .tables import labelled
from .terms import terms

ALL_PAIRS = 4  # runs, beyond which each is compared only with the earliest that it can be
MOST_RUNS = 20


def paired(first: HeldOut, second: HeldOut) -> Scores | None:
    """The first run's scores less the second's, or None unless their held-out samples and outcomes are the
    same."""
    if not first.rows or _outcomes(first) != _outcomes(second) or _kind(first.run) != _kind(second.run):
        return None
    # Rows are one unit if they are the same sample, or if either run has them in one group.
    one, other = first.predictions, second.predictions
    samples = np.array([row["sample"] for held in (first, second) for row in held.rows])
    units = merged([samples, np.concatenate([one.units, other.units + one.units.max() + 1])])
    return differences(
        first.run.about.family,
        replace(one, units=units[: len(one.y)]),
        replace(other, units=units[len(one.y) :]),
        first.run.about.crossed_features + second.run.about.crossed_features,
    )


def _kind(run: Run) -> tuple[object, ...]:
    return run.about.task, run.about.classes


def _outcomes(held: HeldOut) -> set[tuple[str, ...]]:
    columns = ["sample", *held.run.about.family.outcome_columns]
    return {tuple(row[name] for name in columns) for row in held.rows}


@dataclass(frozen=True)
class Pair:
    """Two runs with the same held-out samples, and the first one's scores less the second's."""

    runs: dict[str, HeldOut]  # by their labels
    gaps: Scores

    @property
    def title(self) -> str:
        """The two labels, in the order of the subtraction."""
        return " less ".join(self.runs)

    @property
    def finding(self) -> str:
        """Which run has the better leading score, in words."""
        (first, second), (metric, gap) = self.runs, next(iter(self.gaps.items()))
        which = "Neither is clearly higher."
        if gap.low > 0 or gap.high < 0:
            which = f"That of {first if gap.value > 0 else second} is clearly higher."
        return f"The difference in {heading(metric)} is {stated(gap, 'CI', signed=True)}. {which}"

    def sheet(self, explained: bool = False) -> Sheet:
        """The table of both runs' scores and their differences, with the meanings of its terms if asked."""
        metrics, both = reported(self.gaps), list(self.runs.values())
        rows = [
            [heading(name), *(ranged(each.scores[name]) for each in both), ranged(self.gaps[name], True)]
            for name in metrics
        ]
        title = f"{self.title}, on the same {len(both[0].samples.y):,} samples, with 95% intervals"
        return Sheet(
            title, ["score", *self.runs, "difference"], rows, terms=terms(metrics if explained else ())
        )


def pairs(runs: Sequence[Run]) -> list[Pair]:
    """The pairs of these runs that can be compared."""
    found: list[Pair] = []
    named = [(label, HeldOut(run)) for label, run in labelled(runs)[:MOST_RUNS]]
    for first, second in combinations(named, 2):
        has_partner = len(runs) > ALL_PAIRS and any(second[0] in pair.runs for pair in found)
        if not has_partner and (gaps := paired(first[1], second[1])):
            found.append(Pair(dict([first, second]), gaps))
    return found


def why_unpaired(runs: Sequence[Run], found: Sequence[Pair]) -> list[str]:
    """A sentence on the runs that are in none of these pairs, if there are any."""
    has_partner = {label for pair in found for label in pair.runs}
    alone = [label for label, _ in labelled(runs)[:MOST_RUNS] if label not in has_partner]
    if not alone:
        return []
    return [
        f"There are no paired differences for {joined(alone, ALL_PAIRS)}. They need two runs with the same "
        "held-out samples, the same outcomes and, of two classes, the same data.positive."
    ]
