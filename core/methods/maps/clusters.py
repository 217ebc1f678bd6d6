"""The regions in which smoothed voxels follow the outcome, found in one training set."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import fdtri

from ...arrays import Floats, Rows
from ...constants import MOST_REGIONS, NOISE_ROWS, PEAK_LEVEL, REGION_EDGE
from ...data.dataset import Grid
from ...data.images.smoothing import Smoother
from ...preprocess.design import Design
from ...solvers.invariant.evidence import orthonormal

Volumes = NDArray[np.float32]


@dataclass(frozen=True)
class Cluster:
    """Adjacent voxels around a peak."""

    columns: Rows
    heights: Floats  # each voxel's effect, as a share of the peak's


class EffectMap:
    """Each voxel's regression on the outcome, within environments if the design aligns them.

    Smoothing is linear, so the effects of smoothed voxels are the smoothed effects, and one pass over the
    rows serves every width. Only the noise of smoothed voxels needs rows to be smoothed, and a few suffice.
    """

    def __init__(self, design: Design, grid: Grid) -> None:
        self.design, self.grid = design, grid
        sites = design.environments if design.shifts is not None else np.zeros_like(design.environments)
        members = np.eye(sites.max() + 1)[sites]
        y = design.response.cpu().numpy()
        basis = orthonormal(y - members @ (members.T @ y / members.sum(0)[:, None]))
        #: [rows, contrasts]: an orthonormal basis of the ways in which the rows' outcomes differ.
        self.basis = design.y.new_tensor(basis)
        self.spare_share = 1 - (basis.shape[1] + members.shape[1]) / len(design)
        self.open = (design.sd * design.penalised > 0).cpu().numpy()

    @cached_property
    def effects(self) -> torch.Tensor:
        """[contrasts, columns]. Without any true effect, each has the variance of its voxel."""
        return self.design.covariances(self.basis).T

    def strongest(self, count: int) -> Rows:
        """The columns of this many unsmoothed voxels, of whose variance the outcome explains the most."""
        explained = (self.effects.square().sum(0) / self.design.sd.square()).cpu().numpy()
        columns = np.flatnonzero(self.open)
        return columns[np.argsort(-explained[columns], kind="stable")[:count]]

    def clusters(self, widths: list[float]) -> list[list[Cluster]]:
        """For each FWHM in mm, a cluster for each peak that is significant across the whole brain mask."""
        smoothers = [Smoother(self.grid, width) if width else np.asarray for width in widths]
        contrasts = len(self.effects)
        places = torch.linspace(0, len(self.design) - 1, min(len(self.design), NOISE_ROWS)).round().long()
        places, degrees = places.to(self.design.device), len(places) * self.spare_share
        if not contrasts or degrees < 1 or not self.open.any():
            return [[] for _ in widths]
        squares = np.zeros((len(widths), *self.grid.shape), np.float32)
        for place, x in self.design.blocks(places=places):
            noise = self._volumes(x.sub_(self.design.mean).sub_(self.basis[places[place]] @ self.effects))
            for total, smooth in zip(squares, smoothers, strict=True):
                total += _squared(smooth(noise))
        least = fdtri(contrasts, degrees, 1 - PEAK_LEVEL / self.open.sum())
        inside = self._volumes(torch.ones_like(self.effects[:1]))
        found = []
        for total, smooth in zip(squares, smoothers, strict=True):
            effects = smooth(self._volumes(self.effects)) * inside
            f = _squared(effects) / contrasts / np.maximum(total / degrees, 1e-12)
            # At the brain mask's edge a smoothed voxel has fewer neighbours, and its effect is no smaller.
            effects /= np.maximum(smooth(inside), 1e-12)
            found.append(self._around_peaks(effects, f, least))
        return found

    def _volumes(self, rows: torch.Tensor) -> Volumes:
        """These rows on the grid, with zeros at the voxels that cannot be selected."""
        volumes = np.zeros((len(rows), np.prod(self.grid.shape)), np.float32)
        volumes[:, self.grid.voxels] = rows.cpu().numpy() * self.open
        return volumes.reshape(-1, *self.grid.shape)

    def _around_peaks(self, effects: Volumes, f: Volumes, least: float) -> list[Cluster]:
        """From the highest peak of F down, the adjacent voxels that have enough of the peak's own effect.

        Where a region ends thus does not depend on the number of rows, as it would with a threshold on F.
        """
        from scipy import ndimage

        peaks = np.flatnonzero((f > least) & (f == ndimage.maximum_filter(f, 3)))
        free, flat, clusters = np.ones(f.size, bool), effects.reshape(len(effects), -1), list[Cluster]()
        for peak in peaks[np.argsort(-f.ravel()[peaks], kind="stable")]:
            if len(clusters) == MOST_REGIONS:
                break
            if not free[peak]:
                continue
            heights = flat[:, peak] @ flat / (flat[:, peak] @ flat[:, peak])
            parts = ndimage.label((free & (heights >= REGION_EDGE)).reshape(f.shape))[0].ravel()
            voxels = np.flatnonzero(parts == parts[peak])
            free[voxels] = False
            clusters.append(Cluster(np.searchsorted(self.grid.voxels, voxels), heights[voxels].astype(float)))
        return clusters


def _squared(volumes: Volumes) -> Volumes:
    return np.asarray(np.einsum("n...,n...->...", volumes, volumes))
