"""The regions of an atlas, as sets of a grid's voxels."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ...arrays import Flags, Rows, Values

OUTSIDE = -1


@dataclass(frozen=True, eq=False)
class Regions:
    """The region of each voxel that is used. Every region has at least one of them."""

    names: list[str]
    of_voxels: Rows  # a place in `names`, or OUTSIDE
    averaged: bool  # whether the features are the regions' means. No voxel is then OUTSIDE

    def only(self, voxels: Flags) -> "Regions":
        """For some of the voxels, without the regions that have none of those."""
        own = self.of_voxels[voxels]
        present = np.unique(own[own != OUTSIDE])
        renumbered = np.where(own == OUTSIDE, OUTSIDE, np.searchsorted(present, own))
        return replace(self, names=[self.names[at] for at in present], of_voxels=renumbered)

    def names_of(self, voxels: Rows) -> list[str]:
        """The name of each voxel's region, which is empty outside all regions."""
        return ["" if at == OUTSIDE else self.names[at] for at in self.of_voxels[voxels].tolist()]

    def means(self, values: Values) -> Values:
        """From [rows, voxels] to [rows, regions]. Missing values do not count."""
        known = ~np.isnan(values)
        sums, counts = np.where(known, values, 0) @ self._membership, known @ self._membership
        return np.asarray(sums / np.where(counts > 0, counts, np.nan), values.dtype)

    @cached_property
    def _membership(self) -> Any:
        from scipy.sparse import csr_array

        count = len(self.of_voxels)
        return csr_array((np.ones(count), (np.arange(count), self.of_voxels)), (count, len(self.names)))
