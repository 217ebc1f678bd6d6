"""`data.atlas`: an image of numbered regions, with their names."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...arrays import Rows
from ...errors import InputError, listing, suggestion
from ...spec.images import Images
from ..dataset import Grid
from ..tables.formats import read_table
from .files import ImageFile, open_image
from .regions import OUTSIDE, Regions

LARGEST_NUMBER = 2**24  # images are read as float32, which holds whole numbers up to this
ROUNDING = 0.01  # a header's scale factor can move a number by a little


def with_atlas(grid: Grid, spec: Images, notes: list[str]) -> tuple[Grid, list[Path]]:
    """The grid with the spec's regions, and the files that they were read from."""
    if spec.atlas is None:
        return grid, []
    image = open_image(spec.atlas)
    image.check(grid, "the images", spec.resample)
    beside = spec.atlas.with_name(f"{spec.atlas.name.removesuffix('.gz').rsplit('.', 1)[0]}.tsv")
    table = spec.region_names or (beside if beside.is_file() else None)
    known = image.region_names() if table is None else _read_names(table)

    numbers = _region_numbers(image, grid)
    present = np.unique(numbers[numbers != 0])
    if not len(present):
        raise InputError(
            f"data.atlas: no region of {spec.atlas.name} has a voxel in the brain mask. "
            "Give an atlas in the images' space."
        )
    names = _distinct({number: known.get(number) or f"region_{number}" for number in present.tolist()})
    averaged = not spec.regions if spec.region_means == "auto" else spec.region_means
    of_voxels = np.where(numbers == 0, OUTSIDE, np.searchsorted(present, numbers))
    grid = replace(grid, regions=Regions(list(names.values()), of_voxels, averaged))

    if spec.regions:
        chosen = [number for wanted in spec.regions for number in _called(wanted, names, known)]
        grid = grid.only(np.isin(numbers, chosen))
        notes.append(f"data.regions keeps {len(grid.voxels):,} voxels, in {len(set(chosen)):,} region(s).")
    elif averaged:
        grid = grid.only(numbers != 0)
        if absent := [name for number, name in known.items() if number and number not in names]:
            notes.append(f"The region(s) {listing(absent)} have no voxel in the brain mask.")
    if averaged:
        notes.append(f"The features are the means of {len(grid.names()):,} region(s) of {spec.atlas.name}.")
    return grid, [*image.parts, *filter(None, [table])]


def _region_numbers(image: ImageFile, grid: Grid) -> Rows:
    """The number of each voxel's region, which is 0 outside all regions."""
    advice = "Give one volume in which each region has a whole number, and the background is 0."
    if image.volumes > 1:
        raise InputError(f"data.atlas: {image.path.name} has {image.volumes} volumes. {advice}")
    values = np.nan_to_num(next(image.blocks(grid, interpolation="nearest"))[0])
    wrong = (np.abs(values - values.round()) > ROUNDING) | (np.abs(values) >= LARGEST_NUMBER)
    if wrong.any():
        raise InputError(
            f"data.atlas: {image.path.name} holds {values[wrong][0]:g}, which is no whole number below "
            f"{LARGEST_NUMBER:,}. {advice}"
        )
    return np.asarray(values.round(), np.int64)


def _read_names(path: Path) -> dict[int, str]:
    """From the columns `index` and `name`, as in the dseg.tsv of a BIDS atlas."""
    table = read_table(path, None)
    index, name = (table.column(each, "data.region_names") for each in ("index", "name"))
    numbers = table.values([index], np.arange(len(table)), "")[:, 0]
    names: dict[int, str] = {}
    for row, (number, text) in enumerate(zip(numbers.tolist(), table.text(name), strict=True)):
        if not number.is_integer() or number in names:
            raise InputError(
                f"{table.cell(row, index)}: found {table.text(index)[row]!r}. "
                "Give each region one row, with the whole number that it has in the atlas."
            )
        names[int(number)] = text
    return names


def _distinct(names: dict[int, str]) -> dict[int, str]:
    """Regions that share a name, as the two hemispheres' often do, get their numbers after it."""
    counts = Counter(names.values())
    return {number: name if counts[name] == 1 else f"{name}_{number}" for number, name in names.items()}


def _called(wanted: str, names: dict[int, str], known: dict[int, str]) -> list[int]:
    """The regions in the brain mask that have this number or name. `known` has the names as written."""
    found = [
        number
        for number, name in names.items()
        if wanted.casefold() in (str(number), name.casefold(), known.get(number, "").casefold())
    ]
    if not found:
        raise InputError(
            f"data.regions: the atlas has no region {wanted!r} within the brain mask. "
            f"{suggestion(wanted, names.values())}"
        )
    return found
