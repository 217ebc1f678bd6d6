"""One run's events: their timing, and the volumes that follow each."""

import numpy as np

from ...arrays import Floats, Rows
from ...errors import InputError
from ..tables.table import Table
from .tsv import DOTS

TICK = 1e-6  # seconds: an onset that is a volume's time, but for rounding
PEAK = 4.0  # seconds until a response can be estimated


def timing(events: Table, times: Floats, tr: float) -> tuple[Rows, Floats, Floats]:
    """The events that have an onset, their onsets and their durations. `times` are the volumes' starts."""
    columns = [events.column(name, "data.path") for name in ("onset", "duration")]
    onsets, durations = events.values(columns, np.arange(len(events)), DOTS).T
    end = times[-1] + np.diff(times).max(initial=tr)
    for column, wrong in zip(
        columns, (onsets > end + TICK, (durations > end - times[0]) | (durations < 0)), strict=True
    ):
        for row in np.flatnonzero(wrong).tolist():
            raise InputError(
                f"{events.cell(row, column)}: "
                f"{events.numbers[row, column]:g} does not fit in the run, which ends at "
                f"{end:g} s ({len(times)} volumes, {tr:g} s apart). "
                "Are the events in milliseconds, or is the TR wrong?"
            )
    rows = np.flatnonzero(~np.isnan(onsets))
    return rows, onsets[rows], np.nan_to_num(durations[rows])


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
