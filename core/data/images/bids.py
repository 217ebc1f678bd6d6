"""`data.kind: bids`: the events of each run, as samples of its image."""

from fnmatch import fnmatchcase

import numpy as np

from ...errors import InputError, suggestion
from ...spec.data import BidsData
from ..dataset import Dataset, Rows
from ..formats import read_table
from ..samples import Samples
from ..table import NO_LABEL, Table
from ..text_table import from_columns
from .events import Floats, estimated, lagged, timing
from .files import ImageFile, masked
from .layout import Scan, scans
from .series import Series, image_dataset

#: The keys that say how a tree is read, which a stored model needs in order to read another.
READING = {"entities", "lag", "confounds", "tr", "clean", "resample", "target"}


def read_bids(spec: BidsData, fold_column: str | None) -> Dataset:
    found = list(scans(spec))
    table, series = event_samples(found, spec)
    samples = Samples([table], spec.model_copy(update={"group": spec.group or "run"}), fold_column)
    own = list(dict.fromkeys(scan.mask for scan in found))
    masks = [ImageFile(path) for path in ([spec.mask] if spec.mask else own if all(own) else []) if path]
    grid = masked([scan.image for scan in found], masks, spec.resample, samples.notes)
    files = [
        path
        for scan in found
        for path in (scan.events, *scan.sidecars, scan.confounds if spec.confounds else None)
        if path
    ]
    files += [path for mask in masks for path in mask.parts]
    return image_dataset(samples, [series], grid, spec, files, spec.model_dump(mode="json", include=READING))


def event_samples(found: list[Scan], spec: BidsData, labelled: bool = True) -> tuple[Table, list[Series]]:
    """A row for each sample, with its event's columns. For `predict`, events need not be `labelled`."""
    if spec.confounds and not spec.clean:
        raise InputError("data.confounds are removed as a run is cleaned, so they need data.clean: true.")
    series, places, lost, shared = [], list[tuple[Table, int]](), 0, 0
    records: list[dict[str, str]] = []
    for scan, run in zip(found, _run_names(found), strict=True):
        events = read_table(scan.events, None)
        times = scan.start + scan.tr * np.arange(scan.image.volumes)
        rows, onsets, durations = timing(events, times, scan.tr)
        confounds = _confounds(scan, spec.confounds)
        if spec.lag is None:
            which, mix = estimated(onsets, durations, times, confounds)
            names = [f"{run}_event-{row}" for row in rows[which]]
            lost += len(events) - len(which)
        else:
            which, mix = lagged(onsets, durations, times, scan.tr, spec.lag)
            lost += len(events) - len(set(which))
            kept, clashes = _one_label_each(events, rows[which], mix, spec.target if labelled else None)
            which, mix, shared = which[kept], mix[kept], shared + clashes
            names = [f"{run}_volume-{volume}" for volume in mix]
        numbers = np.arange(len(records), len(records) + len(which))
        series.append(Series(scan.image, range(len(times)), numbers, mix, confounds if spec.clean else None))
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
    table = from_columns(
        "the events files", ((key, [record.get(key, "") for record in records]) for key in keys)
    )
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


def _confounds(scan: Scan, patterns: list[str]) -> Floats:
    """A derivative has no value for the first volume; such a gap takes the column's mean."""
    if not patterns:
        return np.empty((scan.image.volumes, 0))
    if scan.confounds is None:
        raise InputError(
            f"data.confounds: {scan.image.path.name} has no desc-confounds_timeseries.tsv beside it."
        )
    table = read_table(scan.confounds, [])
    if len(table) != scan.image.volumes:
        raise InputError(
            f"{table.source} has {len(table):,} rows, and its image has {scan.image.volumes:,} volumes."
        )
    for pattern in patterns:
        if "*" not in pattern and pattern not in table.names:
            raise InputError(
                f"data.confounds: {table.source} has no column {pattern!r}. "
                f"{suggestion(pattern, table.names)}"
            )
    columns = [at for at, name in enumerate(table.names) if any(fnmatchcase(name, each) for each in patterns)]
    values = table.values(columns, np.arange(len(table)), "")
    return np.where(
        np.isnan(values), np.nansum(values, axis=0) / np.maximum((values == values).sum(0), 1), values
    )
