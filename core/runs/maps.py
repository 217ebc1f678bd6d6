"""A run on images: its results on the input's grid, and its clusters."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from nibabel.cifti2.cifti2 import Cifti2Image
from nibabel.cifti2.cifti2_axes import ScalarAxis
from scipy import ndimage

from ..arrays import Floats, Rows
from ..data.dataset import Grid
from .csv_files import Cell, write_csv
from .supports import Support

PEAK = ("x", "y", "z")
CENTRE = ("centre_x", "centre_y", "centre_z")


def write_maps(support: Support, grid: Grid, folder: Path) -> None:
    """Write each map as NIfTI or CIFTI, as the input was. A region's value fills all its voxels."""
    selected, outputs = support.values["selected"] > 0, support.data.family.output_names
    # A selected voxel must not round to zero.
    importance = np.maximum(support.values["importance"], np.finfo(np.float32).tiny) * selected
    weights = np.zeros((len(selected), len(outputs)))
    weights[support.columns] = support.fit.weights(support.result.final.design).cpu().numpy()
    maps = {
        "support": importance,
        "weights": weights if len(outputs) > 1 else weights[:, 0],
        "mask": np.ones(len(selected)),
    }
    if (finding := support.fit.finding) is not None:
        maps["rejected"] = np.isin(np.arange(len(selected)), finding.rejected).astype(np.float64)
    for name, rates in support.values.items():
        if name.endswith("_rate") and np.isfinite(rates).all():
            maps[name] = rates
    for name, values in maps.items():
        volume = _volume(values, grid)
        if grid.grayordinates:
            titles = outputs if values.ndim > 1 else [name]
            _cifti(volume, titles, grid.grayordinates.axis).to_filename(folder / f"{name}.dscalar.nii")
        else:
            _nifti(volume, grid).to_filename(folder / f"{name}.nii.gz")
    if not grid.grayordinates:  # a CIFTI file does not say which vertices are neighbours
        headings = [f"weight:{label}" for label in outputs] if len(outputs) > 1 else ["weight"]
        _write_clusters(
            importance, dict(zip(headings, weights.T, strict=True)), grid, folder / "clusters.csv"
        )


def _volume(values: Floats, grid: Grid) -> np.ndarray:
    volume = np.zeros((*grid.shape, *values.shape[1:]), np.float32)
    volume[tuple(grid.indices().T)] = values[grid.feature_of_voxels]
    return volume


def _nifti(volume: np.ndarray, grid: Grid) -> nibabel.Nifti1Image:
    # A fresh header: the input's may hold an integer type and a scale factor.
    image, space = nibabel.Nifti1Image(volume, grid.affine), grid.space
    image.set_qform(grid.affine if space.qform is None else space.qform, space.qform_code)
    image.set_sform(grid.affine, space.sform_code)
    image.header.set_xyzt_units("mm")
    if space.name:
        image.header["descrip"] = f"space-{space.name}".encode()
    return image


def _cifti(volume: np.ndarray, titles: list[str], axis: Any) -> Cifti2Image:
    image = Cifti2Image(volume.reshape(len(axis), -1).T, (ScalarAxis(titles), axis))
    image.nifti_header.set_intent("ConnDenseScalar", name="ConnDenseScalar")
    return image


def _write_clusters(importance: Floats, weights: dict[str, Floats], grid: Grid, path: Path) -> None:
    """`weights` has each output's, by the heading of its column. A cluster gets those of its peak."""
    size = abs(float(np.linalg.det(grid.affine[:3, :3])))
    positions, features = grid.millimetres(grid.indices()), grid.feature_of_voxels
    clusters = [(importance[np.unique(features[own])].sum(), own) for own in _clusters(importance, grid)]
    records = []
    for number, (total, voxels) in enumerate(sorted(clusters, key=lambda each: -each[0]), 1):
        centre = positions[voxels].mean(0)
        # Of equally important voxels, such as a region's, the peak is the nearest to the centre.
        distances = np.linalg.norm(positions[voxels] - centre, axis=1)
        peak = voxels[np.lexsort((distances, -importance[features[voxels]]))[:1]]
        record: dict[str, Cell] = {
            "cluster": number,
            "voxels": len(voxels),
            "volume_mm3": round(len(voxels) * size, 2),
            "importance": float(total),
            **dict(zip(PEAK, positions[peak[0]].round(2).tolist(), strict=True)),
            **dict(zip(CENTRE, centre.round(2).tolist(), strict=True)),
        }
        if grid.regions:
            counts = Counter(filter(None, grid.regions.names_of(voxels))).most_common()
            record["region"] = grid.regions.names_of(peak)[0]
            record["regions"] = "; ".join(f"{name} ({count / len(voxels):.0%})" for name, count in counts)
        records.append(record | {name: float(each[features[peak[0]]]) for name, each in weights.items()})
    names = ["region", "regions"] if grid.regions else []
    write_csv(
        path, ["cluster", "voxels", "volume_mm3", "importance", *PEAK, *CENTRE, *names, *weights], records
    )


def _clusters(importance: Floats, grid: Grid) -> Iterator[Rows]:
    """The places in `grid.voxels` of each selected region, or of selected voxels that share faces."""
    if grid.averaged:
        labels = (1 + grid.feature_of_voxels) * (importance[grid.feature_of_voxels] > 0)
    else:
        labels = ndimage.label(_volume(importance, grid) > 0)[0].ravel()[grid.voxels]
    for (voxels,) in ndimage.value_indices(labels, ignore_value=0).values():
        yield voxels
