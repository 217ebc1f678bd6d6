"""One run's events: their timing, and the volumes that follow each."""

from dataclasses import dataclass

import numpy as np

from ...arrays import Floats, Rows
from ...errors import InputError
from ..tables.table import Table
from .tsv import DOTS

TICK = 1e-6  # seconds: an onset that is a volume's time, but for rounding
PEAK = 4.0  # seconds until a response can be estimated


@dataclass(frozen=True)
class Timing:
    """The events of a file that have an onset."""

    rows: Rows  # of those that fit in the run
    onsets: Floats
    durations: Floats
    misfits: dict[int, str]  # by row, why each of the others does not fit


def timing(events: Table, times: Floats, tr: float) -> Timing:
    """The onsets and durations of a run's events. `times` are the volumes' starts."""
    columns = [events.column(name, "data.path") for name in ("onset", "duration")]
    values = events.values(columns, np.arange(len(events)), DOTS)
    onsets, durations = values.T
    for row in np.flatnonzero(durations < 0).tolist():
        raise InputError(
            f"{events.cell(row, columns[1])}: {durations[row]:g} is negative. Give 0 or more seconds, or n/a."
        )
    end, dated = times[-1] + np.diff(times).max(initial=tr), ~np.isnan(onsets)
    wrong = np.column_stack([onsets > end + TICK, dated & (durations > end - times[0])])
    misfits: dict[int, str] = {}
    for row, at in np.argwhere(wrong).tolist():
        misfits.setdefault(
            row,
            f"{events.cell(row, columns[at])}: {values[row, at]:g} does not fit in the run, which ends at "
            f"{end:g} s ({len(times)} volumes, {tr:g} s apart). "
            "Are the events in milliseconds, or is the TR wrong?",
        )
    rows = np.flatnonzero(dated & ~wrong.any(1))
    return Timing(rows, onsets[rows], np.nan_to_num(durations[rows]), misfits)


def lagged(onsets: Floats, durations: Floats, times: Floats, tr: float, lag: float) -> tuple[Rows, Rows]:
    """Pairs of an event and a volume: those that start within the event, once it is moved by the lag. An
    event that is too short to hold one takes the volume that starts nearest to it, unless it falls outside
    the run or deep in a pause between volumes."""
    starts = onsets[:, None] + lag
    inside = (times >= starts - TICK) & (times < starts + durations[:, None] - TICK)
    halves = np.minimum(np.diff(times) / 2, max(tr / 2, PEAK))
    before, after = np.append(tr / 2, halves), np.append(halves, tr / 2)
    nearest = (times > starts - after + TICK) & (times <= starts + before + TICK)
    events, volumes = np.nonzero(np.where(inside.any(1, keepdims=True), inside, nearest))
    return events, volumes
