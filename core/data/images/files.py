"""Image files on one grid: the boundary between images and rows of voxels."""

import warnings
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from nibabel.filebasedimages import ImageFileError
from nibabel.spatialimages import HeaderDataError
from numpy.typing import NDArray

from ...errors import InputError, optional
from ..dataset import Grid

Block = NDArray[np.float32]

MOST_VOXELS = 2**27
AT_ONCE = 2**23  # values read from a file
ROUNDING = 0.01  # of a voxel: how far two affines may put any voxel apart
SAMPLED = 10  # volumes of each file from which a mask is computed
BACKGROUND = 0.1  # of the 98th percentile of the mean intensity
SECONDS = {"sec": 1.0, "msec": 1e-3, "usec": 1e-6}


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except FileNotFoundError as error:
        raise InputError(f"{error.filename or path} does not exist.") from None
    except (OSError, EOFError, ValueError, zlib.error, ImageFileError, HeaderDataError) as error:
        raise InputError(f"{path} is cut off, or is not a NIfTI or Analyze image ({error}).") from None


class ImageFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        with _reading(path):
            image: Any = nibabel.load(path)
        if not issubclass(type(image), nibabel.AnalyzeImage) or image.get_data_dtype().kind not in "iuf":
            raise InputError(f"{path} is not a NIfTI or Analyze image of real numbers.")
        shape = (*image.shape, 1, 1, 1)
        self.shape, self.volumes, self.header, self.affine = (
            shape[:3],
            int(shape[3]),
            image.header,
            image.affine,
        )
        if max(shape[4:]) > 1 or not 0 < np.prod(self.shape, dtype=float) <= MOST_VOXELS or not self.volumes:
            raise InputError(
                f"{path} has the shape {image.shape}; expected 3 or 4 axes, and up to {MOST_VOXELS:,} voxels."
            )
        self.parts = [
            Path(each.filename) for each in image.file_map.values() if Path(each.filename).is_file()
        ]

    @property
    def time_unit(self) -> float | None:
        """In seconds, if the header says that the fourth axis is time."""
        return (
            SECONDS.get(self.header.get_xyzt_units()[1])
            if isinstance(self.header, nibabel.Nifti1Header)
            else None
        )

    def grid(self) -> Grid:
        space = int(self.header["sform_code"]) if "sform_code" in self.header else 0
        return Grid(self.shape, self.affine, np.arange(np.prod(self.shape)), space or 2)

    def is_on(self, grid: Grid) -> bool:
        corners = np.indices((2, 2, 2)).reshape(3, -1).T * (np.array(grid.shape) - 1)
        apart = np.abs(
            grid.millimetres(corners) - replace(grid, affine=self.affine).millimetres(corners)
        ).max()
        return (
            self.shape == grid.shape and apart <= ROUNDING * np.linalg.norm(grid.affine[:3, :3], axis=0).min()
        )

    def check(self, grid: Grid, whose: str, resample: bool) -> None:
        if not (resample or self.is_on(grid)):
            shown = [
                f"  {name}: {' × '.join(map(str, shape))} voxels, "
                f"affine {(affine[:3].round(4) + 0.0).tolist()}"
                for name, shape, affine in (
                    (self.path.name, self.shape, self.affine),
                    (whose, grid.shape, grid.affine),
                )
            ]
            advice = (
                "Register the images, or ask for resampling (data.resample: true; for predict, --resample)."
            )
            raise InputError("\n".join([f"{self.path} is on another grid than {whose}.", *shown, advice]))

    def blocks(self, grid: Grid, stop: int | None = None, interpolation: str = "linear") -> Iterator[Block]:
        """The volumes in order, a few at a time, as rows of the grid's voxels. What is not finite is NaN."""
        places = np.ravel_multi_index(tuple(grid.indices().T), grid.shape, order="F")
        size, stop = max(1, AT_ONCE // int(np.prod(self.shape))), min(stop or self.volumes, self.volumes)
        with _reading(self.path):
            # A gzipped file that was opened anew for each block would be unpacked from its start each time.
            stored = nibabel.load(self.path, keep_file_open=True).dataobj.reshape((*self.shape, self.volumes))  # type: ignore[attr-defined]
            for start in range(0, stop, size):
                values = np.asarray(stored[..., start : min(start + size, stop)], np.float32)
                if not self.is_on(grid):
                    values = self._resampled(values, grid, interpolation)
                block = values.reshape(-1, values.shape[3], order="F").T.take(places, axis=1)
                block[np.isinf(block)] = np.nan
                yield block

    def _resampled(self, values: Block, grid: Grid, interpolation: str) -> Block:
        nilearn = optional("nilearn.image", "neuro", "Resampling")
        with warnings.catch_warnings(action="ignore"):  # about NaN voxels, which stay NaN
            moved = nilearn.resample_img(
                nibabel.Nifti1Image(values, self.affine),
                grid.affine,
                grid.shape,
                interpolation,
                force_resample=True,
                copy_header=True,
            )
        return np.asarray(moved.dataobj, np.float32)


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
    return replace(grid, voxels=np.flatnonzero(inside))


def _foreground(images: Sequence[ImageFile], grid: Grid) -> NDArray[np.bool_]:
    """Not zero or NaN throughout; and for intensities, which are hardly ever negative, not dark."""
    total, size, count = np.zeros((3, len(grid.voxels)))
    for image in images:
        for block in image.blocks(grid, stop=max(SAMPLED, 200 // len(images))):
            total += np.nansum(block, axis=0)
            size += np.nansum(np.abs(block), axis=0)
            count += (block == block).sum(0)
    mean = total / np.maximum(count, 1)
    if not size.any() or total.sum() < 0.95 * size.sum():
        return np.asarray(size > 0)
    return np.asarray((size > 0) & (mean > BACKGROUND * np.quantile(mean[size > 0], 0.98)))
