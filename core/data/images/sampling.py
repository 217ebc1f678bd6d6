"""The samples of one scan run: volumes after its events, or a GLM estimate for each event or condition."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...arrays import Floats, Rows
from ...errors import InputError
from ...grouping import grouped
from ...spec.images import BidsData
from ..tables.table import NO_LABEL, Table
from .events import Timing, lagged
from .glm import estimated, estimated_conditions, unscaled
from .layout import Scan
from .nuisance import Nuisance


@dataclass(frozen=True)
class RunSamples:
    """One scan run's samples, and how each is made from its volumes."""

    names: list[str]  # within the run
    events: list[Rows]  # for each sample, the rows of the events file that it stands for
    mix: NDArray[Any]  # as in a Series
    glm_basis: Floats | None = None
    lost: int = 0  # events that give no sample, since no volume shows their response
    shared: int = 0  # volumes that are no sample, since events with different outcomes claim them


def volume_samples(
    scan: Scan, events: Table, timing: Timing, nuisance: Nuisance, lag: float, target: str | None
) -> RunSamples:
    """The uncensored volumes `lag` seconds after the events. Without a `target`, no two events disagree."""
    which, volumes = lagged(timing.onsets, timing.durations, scan.times, scan.tr, lag)
    usable = ~nuisance.censored[volumes]
    rows, volumes = timing.rows[which[usable]], volumes[usable]
    column = None if target is None else events.find(target)
    labels = np.array([""] * len(events) if column is None else events.text(column))
    kept, shared = _one_label_each(labels[rows], volumes)
    names = [f"volume-{volume}" for volume in volumes[kept]]
    lost = len(timing.rows) - len(set(rows))
    return RunSamples(names, list(rows[kept, None]), volumes[kept], lost=lost, shared=shared)


def _one_label_each(labels: NDArray[np.str_], volumes: Rows) -> tuple[Rows, int]:
    """One place for each volume on which the events that have an outcome agree, and how many others there
    are."""
    known = np.array([label.lower() not in NO_LABEL for label in labels.tolist()], dtype=bool)
    kept, clashes = [], 0
    for volume in np.unique(volumes):
        here = np.flatnonzero(volumes == volume)
        here = here[known[here]] if known[here].any() else here[:1]
        if len(set(labels[here])) == 1:
            kept.append(here[0])
        else:
            clashes += 1
    return np.array(kept, dtype=np.int64), clashes


def event_estimates(scan: Scan, timing: Timing, nuisance: Nuisance, scaled: bool) -> RunSamples:
    """A GLM estimate for each event. Models of format 1 need estimates that are not `scaled`."""
    model = (timing.onsets, timing.durations, scan.times, nuisance.regressors)
    if scaled:
        which, weights, basis = estimated(*model, nuisance.censored)
    else:
        (which, weights), basis = unscaled(*model), None
    rows = timing.rows[which]
    names = [f"event-{row}" for row in rows]
    return RunSamples(names, list(rows[:, None]), weights, basis, lost=len(timing.rows) - len(rows))


def condition_estimates(
    scan: Scan, events: Table, timing: Timing, nuisance: Nuisance, spec: BidsData
) -> RunSamples:
    """A GLM estimate for each set of events that agree in all columns of `data.condition`.

    Events that have no value in any of those are modelled too, but give no sample.
    """
    columns = [events.text(events.column(name, "data.condition")) for name in spec.condition]
    cells = [["" if text.casefold() in NO_LABEL else text for text in column] for column in columns]
    by_values = grouped(range(len(timing.rows)), lambda at: tuple(each[timing.rows[at]] for each in cells))
    values = sorted(by_values)
    members = [np.array(by_values[each]) for each in values]
    which, weights, basis = estimated_conditions(
        members, timing.onsets, timing.durations, scan.times, nuisance.regressors, nuisance.censored
    )
    named = np.array([any(values[at]) for at in which], dtype=bool)
    names = [f"condition-{'+'.join(values[at])}" for at in which[named]]
    lost = len(timing.rows) - sum(len(members[at]) for at in which)
    return RunSamples(names, [timing.rows[members[at]] for at in which[named]], weights[named], basis, lost)


def shared_cell(events: Table, column: int, rows: Rows, needed: bool) -> str:
    """The cell that these events all have. If they differ it is empty, or an error if it is `needed`."""
    texts, first = events.text(column), int(rows[0])
    for row in rows.tolist():
        if texts[row] != texts[first]:
            if not needed:
                return ""
            raise InputError(
                f"{events.cell(row, column)}: found {texts[row]!r}, but line {events.lines[first]} of the "
                f"same condition has {texts[first]!r}. A condition is one sample, so add "
                f"{events.names[column]!r} to data.condition."
            )
    return texts[first]
