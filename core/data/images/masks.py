"""The brain mask: which voxels of the images' grid are used."""

from collections.abc import Sequence

import numpy as np

from ...arrays import Flags
from ...errors import InputError
from ..dataset import Grid
from .files import ImageFile

SAMPLED = 10  # volumes of each file from which a mask is computed
BACKGROUND = 0.1  # of the 98th percentile of the mean intensity


def masked(images: Sequence[ImageFile], masks: Sequence[ImageFile], resample: bool, notes: list[str]) -> Grid:
    """The first image's grid, with the voxels that all masks hold. Without a mask, the voxels that hold
    data."""
    grid = images[0].grid()
    for other in (*masks, *images[1:]):
        other.check(grid, images[0].path.name, resample)
    if masks:
        inside = np.ones(len(grid.voxels), dtype=bool)
        for mask in masks:
            if mask.volumes > 1:
                raise InputError(
                    f"data.mask: {mask.path.name} has {mask.volumes} volumes, and a mask has one."
                )
            inside &= np.nan_to_num(next(mask.blocks(grid, interpolation="nearest"))[0]) != 0
    else:
        inside = _foreground(images, grid)
        notes.append(
            f"Without data.mask, {inside.sum():,} of the {len(inside):,} voxels are used: "
            "those that are not background."
        )
    if not inside.any():
        raise InputError(f"The mask holds no voxel of {images[0].path.name}.")
    return grid.only(inside)


def _foreground(images: Sequence[ImageFile], grid: Grid) -> Flags:
    """Not zero or NaN throughout; and for intensities, which are hardly ever negative, not dark.

    A CIFTI file has no dark background.
    """
    total, size, count = np.zeros((3, len(grid.voxels)))
    for image in images:
        for block in image.blocks(grid, stop=max(SAMPLED, 200 // len(images))):
            total += np.nansum(block, axis=0)
            size += np.nansum(np.abs(block), axis=0)
            count += (block == block).sum(0)
    mean = total / np.maximum(count, 1)
    if grid.grayordinates or not size.any() or total.sum() < 0.95 * size.sum():
        return np.asarray(size > 0)
    return np.asarray((size > 0) & (mean > BACKGROUND * np.quantile(mean[size > 0], 0.98)))
