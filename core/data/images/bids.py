"""`data.kind: bids`: the events of each run, as samples of its image."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...arrays import Rows
from ...errors import InputError
from ...spec.images import BidsData
from ..dataset import Dataset
from ..tables.samples import Samples
from ..tables.table import NO_LABEL, Table
from .confounds import Confounds, read_confounds
from .events import lagged, timing
from .files import open_image
from .glm import estimated, unscaled
from .layout import Scan, scans
from .masks import masked
from .series import Series, image_dataset
from .tsv import from_cells, read_tsv

#: The keys that say how a tree is read, which a stored model needs in order to read another.
READING = {"entities", "lag", "confounds", "tr", "clean", "resample", "target"}


def read_bids(spec: BidsData, fold_column: str | None) -> Dataset:
    found = list(scans(spec))
    if spec.confounds and not spec.clean:
        raise InputError("data.confounds are removed as a run is cleaned, so they need data.clean: true.")
    confounds = read_confounds(found, spec.confounds)
    table, series = event_samples(found, confounds, spec)
    samples = Samples([table], spec.model_copy(update={"group": spec.group or "run"}), fold_column)
    own = list(dict.fromkeys(scan.mask for scan in found))
    masks = [open_image(path) for path in ([spec.mask] if spec.mask else own if all(own) else []) if path]
    grid = masked([scan.image for scan in found], masks, spec.resample, samples.notes)
    files = [
        path
        for scan in found
        for path in (scan.events, *scan.sidecars, scan.confounds if spec.confounds else None)
        if path
    ]
    files += [path for mask in masks for path in mask.parts]
    reading = spec.model_dump(mode="json", include=READING)
    reading |= {"scaled_estimates": True, "optional_confounds": confounds.optional}
    return image_dataset(samples, [series], grid, spec, files, reading)


def event_samples(
    found: list[Scan], confounds: Confounds, spec: BidsData, labelled: bool = True, scaled: bool = True
) -> tuple[Table, list[Series]]:
    """A row for each sample, with its event's columns. For `predict`, events need not be `labelled`.

    Models of format 1 were trained on GLM estimates that are not `scaled` to one variance.
    """
    series, places, lost, shared = [], list[tuple[Table, int]](), 0, 0
    records: list[dict[str, str]] = []
    for scan, run, nuisance in zip(found, _run_names(found), confounds.by_run, strict=True):
        events = read_tsv(scan.events, None)
        times = scan.times
        rows, onsets, durations = timing(events, times, scan.tr)
        if scan.uneven and spec.clean:
            # Cleaning removes a line in the volumes' numbers, which is then no line in time. The GLM has to
            # know of all that cleaning removes, so both lines are listed.
            nuisance = np.column_stack([nuisance, times, np.arange(len(times))])
        mix: NDArray[Any]
        basis = None
        if spec.lag is None:
            if scaled:
                which, mix, basis = estimated(onsets, durations, times, nuisance)
            else:
                which, mix = unscaled(onsets, durations, times, nuisance)
            names = [f"{run}_event-{row}" for row in rows[which]]
            lost += len(events) - len(which)
        else:
            which, mix = lagged(onsets, durations, times, scan.tr, spec.lag)
            lost += len(events) - len(set(which))
            kept, clashes = _one_label_each(events, rows[which], mix, spec.target if labelled else None)
            which, mix, shared = which[kept], mix[kept], shared + clashes
            names = [f"{run}_volume-{volume}" for volume in mix]
        numbers = np.arange(len(records), len(records) + len(which))
        series.append(
            Series(scan.image, range(len(times)), numbers, mix, nuisance if spec.clean else None, basis)
        )
        about = {
            "subject": scan.entities.get("sub", ""),
            "session": scan.entities.get("ses", ""),
            "task": scan.entities.get("task", ""),
            "run": run,
        }
        columns = {
            name: events.text(at)
            for at, name in enumerate(events.names)
            if name and name.casefold() not in about
        }
        for name, row in zip(names, rows[which].tolist(), strict=True):
            records.append({"": name, **about, **{key: cells[row] for key, cells in columns.items()}})
            places.append((events, row))
    if not records:
        raise InputError(f"No event of {spec.path} falls on a volume. Are data.lag and the TR right?")
    keys = [
        key
        for key in dict.fromkeys(key for record in records for key in record)
        if key != "session" or any(each[key] for each in records)
    ]
    table = from_cells("the events files", keys, ([each.get(key, "") for key in keys] for each in records))
    table.index = 0
    table.origin = lambda row, column: (
        f"{places[row][0].source}, line {places[row][0].lines[places[row][1]]}, column {table.title(column)}"
    )
    how = (
        "a GLM estimate for each event"
        if spec.lag is None
        else f"the volumes {spec.lag:g} s after each event (data.lag)"
    )
    table.notes.append(
        f"From {len(found):,} run(s){', each detrended and scaled' * spec.clean}, the samples are {how}."
    )
    table.notes += [
        f"Left out {lost:,} event(s) with no onset, or whose response is outside the run."
    ] * bool(lost)
    table.notes += [f"Left out {shared:,} volume(s) that events with different outcomes share."] * bool(
        shared
    )
    table.notes += confounds.notes
    return table, series


def _one_label_each(events: Table, rows: Rows, volumes: Rows, target: str | None) -> tuple[Rows, int]:
    """One place for each volume on which the events that have an outcome agree, and how many others there
    are."""
    labels = np.array(
        [""] * len(events) if target is None else events.text(events.column(target, "data.target"))
    )[rows]
    known = ~np.isin(np.char.lower(labels), list(NO_LABEL))
    kept, clashes = [], 0
    for volume in np.unique(volumes):
        here = np.flatnonzero(volumes == volume)
        here = here[known[here]] if known[here].any() else here[:1]
        if len(set(labels[here])) == 1:
            kept.append(here[0])
        else:
            clashes += 1
    return np.array(kept, dtype=np.int64), clashes


def _run_names(found: list[Scan]) -> list[str]:
    """By the entities that differ. Where that is only the run, its number alone."""
    keys = [
        key
        for key in ("sub", "ses", "task", "dir", "run")
        if len({scan.entities.get(key) for scan in found}) > 1
    ]
    if keys in ([], ["run"]):
        return [scan.entities.get("run", "1") for scan in found]
    return ["_".join(f"{key}-{scan.entities[key]}" for key in keys if key in scan.entities) for scan in found]
