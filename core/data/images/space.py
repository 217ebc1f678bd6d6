"""What a grid's coordinates mean: the space of a volume, or the grayordinates of a CIFTI file."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...arrays import Floats, Rows


@dataclass(frozen=True, eq=False)
class Space:
    """The input's NIfTI codes, which say what each of a header's two affines maps to."""

    sform_code: int = 2
    qform_code: int = 0
    qform: Floats | None = None
    name: str = ""  # the `space` in a BIDS file's name


@dataclass(frozen=True, eq=False)
class Grayordinates:
    """The surface vertices and subcortical voxels of a CIFTI file. They stand in for a grid's voxels."""

    digest: str  # equal for files that have the same ones, in the same order
    axis: Any = None  # nibabel's BrainModelAxis, which a stored model does not keep

    def names(self, places: Rows) -> list[str]:
        """A vertex is named like `cortex_left_1234`, and a voxel like `voxel_I_J_K`."""
        axis = self.axis[places]
        return [
            f"{structure_name(structure)}_{vertex}" if on_surface else f"voxel_{i}_{j}_{k}"
            for structure, on_surface, vertex, (i, j, k) in zip(
                axis.name, axis.surface_mask, axis.vertex, axis.voxel.tolist(), strict=True
            )
        ]

    def positions(self, places: Rows) -> Floats:
        """In mm. They are NaN for vertices, since a CIFTI file does not hold its surfaces."""
        axis = self.axis
        if axis.affine is None:
            return np.full((len(places), 3), np.nan)
        positions = axis.voxel[places] @ axis.affine[:3, :3].T + axis.affine[:3, 3]
        return np.where(axis.surface_mask[places, None], np.nan, positions)


def structure_name(structure: str) -> str:
    """`cortex_left` for CIFTI's `CIFTI_STRUCTURE_CORTEX_LEFT`."""
    return structure.removeprefix("CIFTI_STRUCTURE_").lower()
