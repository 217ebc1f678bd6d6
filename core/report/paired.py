"""Paired differences between runs that were scored on the same samples."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from ..data.dataset import merged
from ..inference.intervals import differences
from ..runs.held_out import HeldOut, Scores
from ..runs.read import Run
from .blocks import Sheet
from .cells import heading, ranged, reported
from .tables import labelled
from .terms import terms

ALL_PAIRS, MOST_RUNS = (
    4,
    20,
)  # of more runs than the first, each is compared only with the earliest that it can be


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


def paired_sheets(runs: Sequence[Run]) -> Iterator[Sheet]:
    """A table for each pair of runs that can be compared."""
    compared: set[str] = set()
    named = [(label, HeldOut(run)) for label, run in labelled(runs)[:MOST_RUNS]]
    for (first, one), (second, other) in combinations(named, 2):
        if len(runs) > ALL_PAIRS and second in compared:
            continue
        if (gaps := paired(one, other)) is None:
            continue
        compared.add(second)
        metrics = reported(gaps)
        rows = [
            [
                heading(name),
                *(ranged(each[name]) for each in (one.scores, other.scores)),
                ranged(gaps[name], True),
            ]
            for name in metrics
        ]
        title = f"{first} less {second}, on the same {len(one.samples.y):,} samples, with 95% intervals"
        yield Sheet(title, ["score", first, second, "difference"], rows, terms=terms(metrics))
