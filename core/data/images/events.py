"""One run's events as samples: the volumes that follow each, or a GLM estimate for each."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...errors import InputError, optional
from ..dataset import Rows
from ..table import Table

Floats = NDArray[np.float64]

TICK = 1e-6  # seconds: an onset that is a volume's time, but for rounding
PEAK = 4.0  # seconds until a response can be estimated


def timing(events: Table, times: Floats, tr: float) -> tuple[Rows, Floats, Floats]:
    """The events that have an onset, their onsets and their durations. `times` are the volumes' starts."""
    columns = [events.column(name, "data.path") for name in ("onset", "duration")]
    onsets, durations = events.values(columns, np.arange(len(events)), "").T
    end = times[-1] + tr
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
    event that is too short to hold one takes the volume that starts nearest to it."""
    starts = onsets[:, None] + lag
    inside = (times >= starts - TICK) & (times < starts + durations[:, None] - TICK)
    nearest = (times > starts - tr / 2 + TICK) & (times <= starts + tr / 2 + TICK)
    events, volumes = np.nonzero(np.where(inside.any(1, keepdims=True), inside, nearest))
    return events, volumes


def estimated(
    onsets: Floats, durations: Floats, times: Floats, confounds: Floats
) -> tuple[Rows, NDArray[Any]]:
    """The events that can be estimated, and for each the weights on the volumes that give its estimate.

    Each has a model of its own, with one more regressor for all other events (Mumford et al. 2012), so no
    label plays a part.
    """
    glm = optional("nilearn.glm.first_level", "neuro", "A GLM for each trial")
    events = np.flatnonzero((onsets + durations > times[0] - PEAK) & (onsets < times[-1] - PEAK))
    regressors = np.zeros((len(onsets), len(times)))
    for regressor, onset, duration in zip(regressors, onsets, durations, strict=True):
        with warnings.catch_warnings(action="ignore"):  # about events before the first volume
            regressor[:] = glm.compute_regressor(
                [[onset - times[0]], [duration], [1]], "glover", times - times[0]
            )[0][:, 0]
    others = regressors.sum(0) - regressors
    nuisance = np.column_stack([np.ones(len(times)), times - times.mean(), confounds])
    weights = [np.linalg.pinv(np.column_stack([regressors[at], others[at], nuisance]))[0] for at in events]
    return events, np.reshape(weights, (len(events), len(times)))
