"""A run on images: its results on the input's grid, and its clusters."""

from collections.abc import Iterator
from pathlib import Path

import nibabel
import numpy as np
from scipy import ndimage

from ..arrays import Floats
from ..data.dataset import Grid
from .csv_files import Record, write_csv
from .supports import Support


def write_maps(support: Support, grid: Grid, folder: Path) -> None:
    selected = support.values["selected"] > 0
    # A selected voxel must not round to zero.
    importance = np.maximum(support.values["importance"], np.finfo(np.float32).tiny) * selected
    weights = np.zeros((len(selected), len(support.data.family.output_names)))
    weights[support.columns] = support.fit.weights(support.result.final.design).cpu().numpy()
    maps = {
        "support": importance,
        "weights": weights if weights.shape[1] > 1 else weights[:, 0],
        "mask": 1 + 0 * importance,
    }
    maps |= {
        name: each
        for name, each in support.values.items()
        if name.endswith("_rate") and np.isfinite(each).all()
    }
    for name, values in maps.items():
        # A fresh header: the input's may hold an integer type and a scale factor.
        image = nibabel.Nifti1Image(_volume(values, grid), grid.affine)
        image.set_sform(grid.affine, grid.space)
        image.header.set_xyzt_units("mm")
        image.to_filename(folder / f"{name}.nii.gz")
    columns = [
        "cluster",
        "voxels",
        "volume_mm3",
        "importance",
        "x",
        "y",
        "z",
        "centre_x",
        "centre_y",
        "centre_z",
    ]
    rows = sorted(_clusters(importance, grid), key=lambda row: -row[2])
    records: Iterator[Record] = (
        dict(zip(columns, (number, *row), strict=True)) for number, row in enumerate(rows, 1)
    )
    write_csv(folder / "clusters.csv", columns, records)


def _volume(values: Floats, grid: Grid) -> np.ndarray:
    volume = np.zeros((*grid.shape, *values.shape[1:]), np.float32)
    volume[tuple(grid.indices().T)] = values
    return volume


def _clusters(importance: Floats, grid: Grid) -> Iterator[list[float]]:
    """Voxels that share a face, with their summed importance, their peak and their centre."""
    volume = _volume(importance, grid)
    size = abs(float(np.linalg.det(grid.affine[:3, :3])))
    for where in ndimage.value_indices(ndimage.label(volume > 0)[0], ignore_value=0).values():
        places, values = grid.millimetres(np.column_stack(where)), volume[where]
        position = np.concatenate([places[values.argmax()], places.mean(0)]).round(2).tolist()
        yield [len(values), round(len(values) * size, 2), float(values.sum()), *position]
