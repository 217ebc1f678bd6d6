"""Gaussian smoothing of volumes."""

import math

import numpy as np
from numpy.typing import NDArray

from ..dataset import Grid

FWHM_IN_SDS = math.sqrt(8 * math.log(2))


class Smoother:
    """A Gaussian kernel on a grid, with its full width at half maximum in mm. It is that of nilearn's
    `smooth_img`, applied as one matrix product for each axis, which is several times faster."""

    def __init__(self, grid: Grid, fwhm: float) -> None:
        from scipy.ndimage import gaussian_filter1d

        self.kernels = [
            gaussian_filter1d(np.eye(length, dtype=np.float32), fwhm / FWHM_IN_SDS / size, axis=0)
            for length, size in zip(grid.shape, voxel_sizes(grid), strict=True)
        ]

    def __call__(self, volumes: NDArray[np.float32]) -> NDArray[np.float32]:
        """[volumes, I, J, K], smoothed. No value may be missing."""
        first, second, third = self.kernels
        planes = second @ (volumes.reshape(-1, len(third)) @ third.T).reshape(volumes.shape)
        return np.asarray(first @ planes.reshape(len(volumes), len(first), -1)).reshape(volumes.shape)

    def known(self, volumes: NDArray[np.float32]) -> NDArray[np.float32]:
        """The same where values may be missing. Those stay missing, and count for none of their
        neighbours."""
        known = np.isfinite(volumes)
        if known.all():
            return self(volumes)
        weights = np.where(known, self(known.astype(np.float32)), np.nan)
        return np.asarray(self(np.where(known, volumes, 0)) / weights, np.float32)


def voxel_sizes(grid: Grid) -> NDArray[np.float64]:
    """A voxel's length along each axis, in mm. Where a header gives none, as a single slice's may, it is
    1."""
    sizes = np.linalg.norm(grid.affine[:3, :3], axis=0)
    return np.where(sizes > 0, sizes, 1.0)
