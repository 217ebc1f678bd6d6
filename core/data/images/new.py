"""New images, read as a stored model's training images were."""

from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from ...arrays import Floats
from ...errors import InputError
from ...spec.images import BidsData
from ..dataset import Grid
from ..tables.formats import is_image, read_table
from ..tables.table import Table
from ..tables.text_cells import from_columns
from .bids import READING, tree_samples
from .files import Block, ImageFile, open_image
from .layout import scans
from .nifti import listed_images, read_labels, runs_of, runs_to_clean, whole_runs
from .nuisance import read_nuisances
from .regions import Regions
from .series import Series, sample_blocks, voxels_named
from .space import Grayordinates


def stored_grid(
    shape: tuple[int, ...],
    affine: Floats,
    features: list[str],
    voxels: list[list[int]] | None,
    grayordinates: str | None,
) -> Grid:
    """The grid of a stored model's features. Each is the mean of its `voxels`, or else the voxel it names."""
    if voxels is None:
        return Grid(shape, affine, voxels_named(features, shape, "The model"))
    owners = np.repeat(np.arange(len(features)), [len(each) for each in voxels])
    return Grid(
        shape,
        affine,
        np.fromiter(chain.from_iterable(voxels), np.int64),
        grayordinates=Grayordinates(grayordinates) if grayordinates else None,
        regions=Regions(features, owners, averaged=True),
    )


def read_new(path: Path, labels: Path | None, grid: Grid, reading: dict[str, Any]) -> tuple[Table, Block]:
    """A table with a row for each sample, and the samples' values of the grid's features."""
    if path.is_dir():
        table, series = _events(path, reading)
    elif _needs_tree(reading):
        raise InputError("This model needs each run's events or confounds. Give the root of a BIDS tree.")
    elif is_image(path):
        table, series = _volumes(open_image(path), labels, reading)
    elif reading.get("clean"):
        raise InputError(
            "This model takes volumes that are detrended and scaled within their run. "
            "Give a 4D image of whole runs."
        )
    else:
        table = read_table(path, None)
        series = listed_images(table, path.parent)
    x = np.empty((len(table), len(grid.names())), np.float32)
    for each in series:
        each.image.check(grid, "the training images", reading.get("resample", False))
    for rows, block in sample_blocks(series, grid, reading.get("smoothing", 0)):
        x[rows] = block
    return table, x


def _needs_tree(reading: dict[str, Any]) -> bool:
    """Whether the training images were read with what only a BIDS tree has."""
    uses_glm, drops_volumes = (
        reading.get("lag", 0) is None,
        reading.get("dummy_volumes", 0) not in (0, "auto"),
    )
    return bool(uses_glm or drops_volumes or reading.get("confounds") or reading.get("fd_threshold"))


def _events(root: Path, reading: dict[str, Any]) -> tuple[Table, list[Series]]:
    if "lag" not in reading:
        raise InputError(
            f"{root} is a folder, and this model was not trained on a BIDS tree. "
            "Give an image, or a table of them."
        )
    entities = {
        key: values
        for key, values in reading["entities"].items()
        if key not in ("sub", "subject", "ses", "session", "run")
    }
    # A model that does not say how many dummy volumes it dropped was trained with all volumes.
    keys = {"dummy_volumes": 0} | {key: value for key, value in reading.items() if key in READING}
    spec = BidsData.model_validate({**keys, "path": root, "entities": entities})
    found = scans(spec)
    nuisances = read_nuisances(found, spec, reading.get("optional_confounds", spec.confounds))
    named, scaled = reading.get("joined", []), "scaled_estimates" in reading
    tree = tree_samples(found, nuisances, spec, named, labelled=False, scaled=scaled)
    return tree.table, tree.series


def _volumes(image: ImageFile, labels: Path | None, reading: dict[str, Any]) -> tuple[Table, list[Series]]:
    clean, length = reading.get("clean", False), reading.get("run_length")
    if labels is None:
        table = from_columns(image.path.name, [("", [str(volume) for volume in range(image.volumes)])])
    else:
        table = read_labels(labels, image, reading.get("columns", []), None)
    runs = [range(image.volumes)]
    if clean and labels is not None and reading.get("run"):
        runs = runs_of(table, reading["run"])
    elif clean and length and image.volumes % length == 0:
        runs = [range(start, start + length) for start in range(0, image.volumes, length)]
    if not clean:
        return table, whole_runs(image, runs)
    guess = " --labels gives other runs." if labels is None else ""
    table.notes.append(
        f"Detrended and scaled {len(runs)} run(s), the first of {len(runs[0])} volumes.{guess}"
    )
    return table, runs_to_clean(image, runs, reading.get("high_pass"), reading.get("tr"))
