"""What is removed from a scan run beside its line: confounds, slow drifts and censored volumes."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from ...arrays import Flags, Floats
from ...errors import InputError, optional
from ...spec.images import BidsData
from ..tables.table import Table
from .confounds import (
    STRATEGIES,
    column_values,
    pattern_values,
    read_confounds,
    review_patterns,
    strategy_values,
)
from .layout import Scan

DISPLACEMENT = "framewise_displacement"
DUMMY_PREFIX = "non_steady_state"


@dataclass(frozen=True)
class Nuisance:
    """One scan run's."""

    #: [volumes, columns]. Each censored volume has a column of its own, which takes it out of a regression.
    regressors: Floats
    censored: Flags


@dataclass(frozen=True)
class Nuisances:
    """Those of all scan runs of a tree."""

    by_run: list[Nuisance]
    optional: list[str]  # the patterns of `data.confounds` that another tree need not match
    notes: list[str]


def read_nuisances(found: list[Scan], spec: BidsData, may_be_absent: Collection[str] = ()) -> Nuisances:
    """Each run's nuisance. A pattern of confounds must match in some run, unless it `may_be_absent`."""
    strategies = [each for each in spec.confounds if each in STRATEGIES]
    patterns = [each for each in spec.confounds if each not in STRATEGIES]
    by_run, headers = [], []
    for scan in found:
        table = _confounds_table(scan, spec)
        censored, regressors = _censored(scan, table, spec), [np.empty((len(scan.times), 0))]
        if table is not None:
            for strategy in strategies:
                values, dropped = strategy_values(scan, table, strategy, spec.fd_threshold, censored)
                regressors.append(values)
                censored |= dropped
            regressors.append(pattern_values(table, patterns, censored))
            headers.append(table.names)
        if scan.uneven and spec.clean:
            # Cleaning removes a line in the volumes' numbers, which is then no line in time. The GLM has to
            # know of all that cleaning removes, so both lines are listed.
            regressors.append(np.column_stack([scan.times, np.arange(len(scan.times))]))
        regressors += [slow_drifts(scan.times, spec.high_pass), np.eye(len(censored))[:, censored]]
        by_run.append(Nuisance(np.column_stack(regressors), censored))
    occasional, notes = review_patterns(patterns, headers, may_be_absent)
    counts = [int(each.censored.sum()) for each in by_run]
    if any(counts):
        notes.append(
            f"Censored {sum(counts):,} of {sum(len(scan.times) for scan in found):,} volumes, "
            f"as dummy volumes or for head motion. The most in one run is {max(counts):,}."
        )
    return Nuisances(by_run, occasional, notes)


def slow_drifts(times: Floats, high_pass: float | None) -> Floats:
    """nilearn's cosines up to `high_pass` Hz, [volumes, cosines]. Removing them is a high-pass filter."""
    if high_pass is None or len(times) < 2:
        return np.empty((len(times), 0))
    even, tr = np.linspace(times[0], times[-1], len(times), retstep=True)
    if high_pass >= (highest := 0.5 / tr):
        raise InputError(
            f"data.high_pass: {high_pass:g} Hz would remove everything, since volumes {tr:g} s apart hold "
            f"nothing above {highest:.3g} Hz. Give the cut-off in Hz, such as 0.008 for a period of 125 s."
        )
    glm = optional("nilearn.glm.first_level", "neuro", "data.high_pass")
    design = glm.make_first_level_design_matrix(even, drift_model="cosine", high_pass=high_pass)
    cosines = design.drop(columns="constant").to_numpy()
    # nilearn takes the times to be evenly spaced.
    return np.reshape([np.interp(times, even, each) for each in cosines.T], (-1, len(times))).T


def _confounds_table(scan: Scan, spec: BidsData) -> Table | None:
    """The run's confounds, or None if the spec needs nothing from them."""
    if spec.confounds or spec.fd_threshold is not None:
        return read_confounds(scan, "data.confounds" if spec.confounds else "data.fd_threshold")
    if spec.dummy_volumes == "auto" and scan.confounds is not None:
        return read_confounds(scan, "data.dummy_volumes", only_with=DUMMY_PREFIX)
    return None


def _censored(scan: Scan, table: Table | None, spec: BidsData) -> Flags:
    """The dummy volumes, and those in which the head moved further than `fd_threshold`."""
    censored = np.zeros(len(scan.times), dtype=bool)
    if spec.dummy_volumes != "auto":
        censored[: spec.dummy_volumes] = True
    elif table is not None:
        marks = [at for at, name in enumerate(table.names) if name.startswith(DUMMY_PREFIX)]
        censored |= column_values(table, marks, censored).any(1)
    if table is not None and spec.fd_threshold is not None:
        column = table.column(DISPLACEMENT, "data.fd_threshold")
        censored |= column_values(table, [column], censored, fill=0)[:, 0] > spec.fd_threshold
    return censored
