"""`data.kind: nifti`: a 4D image with its labels, or a table of 3D images."""

import re
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from ...arrays import Rows
from ...errors import InputError, listing
from ...spec.images import NiftiData
from ..dataset import Dataset
from ..tables.formats import WORKBOOKS, is_image, read_table
from ..tables.numbers import Marks
from ..tables.samples import Samples, set_labels
from ..tables.table import Table
from ..tables.text_cells import from_rows
from ..tables.text_rows import Row, lines, read_rows
from .clock import clock
from .files import ImageFile, open_image
from .masks import masked
from .nuisance import slow_drifts
from .series import LEAST_VOLUMES, Series, image_dataset

RUN_COLUMNS = ("run", "runs", "chunk", "chunks")


def read_nifti(spec: NiftiData, fold_column: str | None) -> Dataset:
    """The volumes of a 4D image, or the images that a table lists."""
    paths, run = [path for path in (spec.path, spec.test) if path], None
    if is_image(spec.path):
        table, own, run = _time_series(spec)
        tables, series = [table], [own]
    elif spec.labels is not None or spec.clean is True or spec.high_pass is not None:
        raise InputError(
            f"data.labels, data.clean and data.high_pass are for a 4D image, and {spec.path.name} is a table."
        )
    else:
        tables = [read_table(path, None) for path in paths]
        series = [listed_images(table, path.parent) for table, path in zip(tables, paths, strict=True)]
    samples = Samples(tables, spec, fold_column)
    masks = [] if spec.mask is None else [open_image(spec.mask)]
    images = list(dict.fromkeys(each.image for own in series for each in own))
    grid = masked(images, masks, spec.resample, samples.notes)
    lengths = {len(each.volumes) for each in series[0]}
    reading = {
        "clean": series[0][0].confounds is not None,
        "run": run,
        "run_length": lengths.pop() if len(lengths) == 1 else None,
        "columns": spec.columns,
        "resample": spec.resample,
        "high_pass": spec.high_pass,
        "tr": spec.tr,
    }
    files = [*([spec.labels] if spec.labels else paths), *(path for mask in masks for path in mask.parts)]
    data = image_dataset(samples, series, grid, spec, files, reading)
    if spec.group is not None or not is_image(spec.path):
        return data
    runs = samples.labels(run)
    for outer in (data.environments, data.subjects):
        if runs is not None and outer is not None and (outer.astype(str) != runs).any():
            runs = np.char.add(np.char.add(outer.astype(str), ", "), runs)  # each subject has a run 1
    if runs is not None and len(set(runs)) > 1:
        return replace(data, groups=runs, notes=[*data.notes, f"Each {run!r} stays whole in one fold."])
    return data if images[0].time_unit is None else _with_blocks(data, samples.parts[0].rows)


def _with_blocks(data: Dataset, volumes: Rows) -> Dataset:
    """In a single time series, neighbouring volumes share their noise. Those with one outcome are a block."""
    blocks = np.cumsum(np.append(0, (np.diff(data.plain_outcome) != 0) | (np.diff(volumes) > 1)))
    count = blocks[-1] + 1
    # A few long stretches are images that were sorted by outcome.
    if data.subjects is not None or not 3 * max(len(data.classes), 2) <= count <= len(blocks) / 3:
        return data
    note = f"Each of the {count:,} blocks of adjacent volumes with one outcome stays in one fold."
    return replace(data, subjects=blocks, notes=[*data.notes, note])


def _time_series(spec: NiftiData) -> tuple[Table, list[Series], str | None]:
    """The labels, the runs, and the column that names them."""
    if spec.labels is None:
        raise InputError("data.labels: a 4D image needs a table with a row for each volume. Name it here.")
    if spec.test is not None:
        raise InputError("data.test is for a table of images. For a 4D image, use evaluation.held_out.")
    image = open_image(spec.path)
    table = read_labels(spec.labels, image, spec.columns, spec.target)
    run = _run_column(table, spec)
    runs = [range(image.volumes)] if run is None else runs_of(table, run)
    clean = spec.clean
    if clean == "auto":
        timed = spec.high_pass is not None or (image.time_unit is not None and run is not None)
        clean = timed and _are_runs(runs, table, spec)
    if not clean:
        if spec.high_pass is not None:
            raise InputError(
                f"data.high_pass: a run has under {2 * LEAST_VOLUMES} volumes or only one outcome, which "
                "cleaning would erase. Name the runs in data.run or, to filter anyway, set data.clean: true."
            )
        table.notes.append("The volumes are used as they are. data.clean: true detrends and scales each run.")
        return table, whole_runs(image, [range(image.volumes)]), run
    table.notes.append(
        f"Detrended and scaled each of {len(runs)} run(s). data.clean: false leaves them as they are."
    )
    return table, runs_to_clean(image, runs, spec.high_pass, spec.tr), run


def listed_images(table: Table, folder: Path) -> list[Series]:
    """Paths in the table start from its own folder."""
    column, series = table.column("image", "data.path"), []
    seen: dict[Path, int] = {}
    for row, name in enumerate(set_labels(table, "image", np.arange(len(table)))):
        path = (folder / name.replace("\\", "/")).resolve()
        if not path.is_file():
            raise InputError(f"{table.cell(row, column)}: there is no file {path}.")
        if (first := seen.setdefault(path, row)) != row:
            raise InputError(
                f"{table.cell(row, column)}: {name!r} is also at {table.cell(first, column)}. Keep one."
            )
        if (image := open_image(path)).volumes != 1:
            raise InputError(
                f"{table.cell(row, column)}: {name!r} has {image.volumes} volumes, and a row stands for one."
            )
        series.append(Series(image, range(1), np.array([row]), np.array([0])))
    return series


def whole_runs(image: ImageFile, runs: list[range]) -> list[Series]:
    """Each volume of these runs as a sample, as it is."""
    return [Series(image, run, np.array(run), np.arange(len(run))) for run in runs]


def runs_to_clean(
    image: ImageFile, runs: list[range], high_pass: float | None, tr: float | None
) -> list[Series]:
    """Each volume as a sample, once its run is cleaned. Only a filter needs to know the TR."""
    step = 1.0 if high_pass is None else clock(image, [], tr)[0]
    return [
        replace(each, confounds=slow_drifts(np.arange(len(each.volumes), dtype=np.float64) * step, high_pass))
        for each in whole_runs(image, runs)
    ]


def runs_of(table: Table, name: str) -> list[range]:
    """The stretches of adjacent rows that have one value in this column."""
    table.column(name, "data.run")
    labels = np.array(set_labels(table, name, np.arange(len(table))))
    edges = [0, *(np.flatnonzero(labels[1:] != labels[:-1]) + 1).tolist(), len(labels)]
    return [range(*pair) for pair in pairwise(edges)]


def _run_column(table: Table, spec: NiftiData) -> str | None:
    named = (
        name
        for name in RUN_COLUMNS
        if table.find(name) is not None and name != (spec.target or "").casefold()
    )
    if found := spec.run or next(named, None):
        return found
    if spec.group_column is not None:
        table.column(spec.group_column, "data.group")
    return spec.group_column


def _are_runs(runs: list[range], table: Table, spec: NiftiData) -> bool:
    """Cleaning a stretch that has one outcome would erase it."""
    outcomes = table.text(table.column(spec.target or "", "data.target"))
    return all(len(run) >= 2 * LEAST_VOLUMES and len(set(outcomes[run.start : run.stop])) > 1 for run in runs)


def read_labels(path: Path, image: ImageFile, columns: list[str], expected: str | None) -> Table:
    """Text may have no header, which the number of volumes shows, and spaces between its columns."""
    if path.suffix.lower() in (*WORKBOOKS, ".parquet") or not path.is_file():
        table = read_table(path, None)
    else:
        source, separator = read_rows(path)
        rows = list(source)
        if all(row.width == 1 for row in rows) and len({len(row.text.split()) for row in rows}) == 1:
            numbered = enumerate((re.findall(r"[^\s\"]+", line) for line in lines(path)), 1)
            rows = [Row(number, "", "\t", cells) for number, cells in numbered if cells]
        first = [cell.strip() for cell in rows[0].cells()] if rows else []
        header = (expected or "").casefold() in map(str.casefold, first) and not (expected or "").isdigit()
        marks = Marks("auto", separator == ";")
        if len(rows) == image.volumes and not header:
            names = [*columns, *map(str, range(len(columns) + 1, len(first) + 1))][: len(first)]
            table = from_rows(path.name, names, iter(rows), None, marks)
            table.notes.append(f"{path.name} has no header, so its columns are called {listing(names)}.")
            if expected is not None and table.find(expected) is None:
                raise InputError(
                    f"data.target: {table.notes[0]} Use one of those, or name them in data.columns."
                )
        elif len(rows) > 1 and not rows[0].text:
            table = from_rows(path.name, first, iter(rows[1:]), None, marks)
        else:
            table = read_table(path, None)
    if len(table) != image.volumes:
        raise InputError(
            f"{path.name} has {len(table):,} rows below its header, "
            f"and {image.path.name} has {image.volumes:,} volumes. "
            "Give one row for each volume, in their order."
        )
    return table
