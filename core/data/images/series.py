"""From volumes to samples: each run is cleaned, then its volumes are picked or combined."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...arrays import Flags, Rows
from ...errors import InputError, listing, suggestion
from ...grouping import grouped
from ...spec.images import Images
from ..cache import cached
from ..dataset import Dataset, Grid, file_hashes
from ..leaks.subjects import with_named_subjects, with_subjects
from ..tables.samples import Samples
from .atlas import with_atlas
from .files import Block, ImageFile
from .glm import equalised_estimates, nuisance_basis

LEAST_VOLUMES = 10  # of a run that is cleaned


@dataclass(frozen=True, eq=False)
class Series:
    """Adjacent volumes of a file, and the samples that are made of them."""

    image: ImageFile
    volumes: range
    rows: Rows  # the samples' numbers
    #: For each sample its volume, counted from the first of these, or a row of weights on all of them.
    mix: NDArray[Any]
    #: [volumes, regressors], to be removed along with a line before scaling; None for no cleaning at all.
    confounds: NDArray[np.float64] | None = None
    #: For GLM estimates that are scaled to one variance, a basis of their nuisance regressors.
    glm_basis: NDArray[np.float64] | None = None
    #: The volumes that play no part. `confounds` and `glm_basis` have a regressor for each.
    censored: Flags | None = None

    def only(self, rows: Rows, first: int) -> "Series":
        """With the samples that are among `rows`, numbered by their place there from `first`."""
        used = np.isin(self.rows, rows)
        return replace(self, rows=first + np.searchsorted(rows, self.rows[used]), mix=self.mix[used])


def cleaned(x: Block, confounds: NDArray[np.float64], censored: int = 0) -> Block:
    """In place: each voxel's residual from a line and the confounds, with sd 1. Gaps stay missing.

    The sd leaves out the `censored` volumes that the confounds set to 0.
    """
    missing = np.isnan(x)
    x -= np.nansum(x, axis=0) / np.maximum(len(x) - missing.sum(0), 1).astype(np.float32)
    x[missing] = 0
    basis = nuisance_basis(np.column_stack([np.arange(len(x)), confounds])).astype(np.float32)
    before = np.einsum("ij,ij->j", x, x)
    x -= basis @ (basis.T @ x)
    after = np.einsum("ij,ij->j", x, x)
    x /= np.where(after > 1e-9 * before, np.sqrt(after / (len(x) - censored - 1)), np.inf)
    x[missing] = np.nan
    return x


def sample_blocks(series: Sequence[Series], grid: Grid, fwhm: float) -> Iterator[tuple[Rows, Block]]:
    """Each file is read once, so its series must be in order. At most one run is held at a time."""
    for image, own in grouped((each for each in series if len(each.rows)), lambda each: each.image).items():
        voxels = image.blocks(grid, fwhm=fwhm)
        blocks = map(grid.averaged.means, voxels) if grid.averaged else voxels
        volumes, position = chain.from_iterable(blocks), 0
        for each in own:
            taken = islice(volumes, each.volumes.start - position, each.volumes.stop - position)
            position = each.volumes.stop
            if each.confounds is None and each.mix.ndim == 1:
                for place, volume in enumerate(taken):
                    yield (rows := each.rows[each.mix == place]), np.tile(volume, (len(rows), 1))
                continue
            run, censored = np.array(list(taken)), 0
            if each.censored is not None:
                # A regressor would remove a NaN or a huge value only up to rounding, if at all.
                run[each.censored], censored = run[each.censored.argmin()], int(each.censored.sum())
            if each.confounds is not None:
                if len(run) < (least := LEAST_VOLUMES + each.confounds.shape[1]):
                    raise InputError(
                        f"{image.path.name} has a run of {len(run)} volume(s), and detrending and scaling "
                        f"need {least}. Give whole runs, or train with fewer confounds, "
                        "a lower data.high_pass or data.clean: false."
                    )
                run = cleaned(run, each.confounds, censored)
            if each.glm_basis is not None:
                yield each.rows, equalised_estimates(each.mix, each.glm_basis, run)
            else:
                yield each.rows, run[each.mix] if each.mix.ndim == 1 else each.mix.astype(np.float32) @ run


def run_numbers(series: Sequence[Series], rows: int) -> Rows:
    """For each of this many samples, the place of its series."""
    runs = np.zeros(rows, dtype=np.int64)
    for number, each in enumerate(series):
        runs[each.rows] = number
    return runs


def _tied_runs(series: Sequence[Series], rows: int) -> Rows | None:
    """Each sample's run, if cleaning ties the samples of a run together.

    A lone run may be divided if only its line is removed, since that hardly depends on any one volume. A
    filter makes each volume depend on its neighbours, and other regressors may do the same.
    """
    removed = [each.confounds for each in series if len(each.rows) and each.confounds is not None]
    if len(removed) > 1 or any(each.size for each in removed):
        return run_numbers(series, rows)
    return None


def voxels_named(names: Sequence[str], shape: tuple[int, ...], key: str) -> Rows:
    """The places in a flattened grid of voxels that are named like `voxel_I_J_K`."""
    found = {name: re.fullmatch(r"voxel_(\d{1,5})_(\d{1,5})_(\d{1,5})", name) for name in names}
    indices = {name: [int(each) for each in match.groups()] for name, match in found.items() if match}
    if wrong := [name for name in names if name not in indices or (np.array(indices[name]) >= shape).any()]:
        raise InputError(
            f"{key}: {listing(wrong)} name(s) no voxel of the grid {shape}. Write them as voxel_I_J_K."
        )
    places = np.array(list(indices.values()), np.int64).reshape(-1, 3)
    return np.asarray(np.ravel_multi_index(tuple(places.T), shape))


def _belong_to(names: Sequence[str], grid: Grid, key: str) -> Flags:
    """For each of the grid's voxels, whether it belongs to one of these features."""
    if not (grid.averaged or grid.grayordinates):
        return np.isin(grid.voxels, voxels_named(names, grid.shape, key))
    features = grid.names()
    if unknown := sorted(set(names) - set(features)):
        raise InputError(f"{key}: {unknown[0]!r} is not a feature. {suggestion(unknown[0], features)}")
    return np.isin(features, names)[grid.feature_of_voxels]


def _with_chosen_features(grid: Grid, spec: Images) -> Grid:
    used = ~_belong_to(spec.drop, grid, "data.drop")
    if spec.features is not None:
        used &= _belong_to([*spec.features, *spec.keep], grid, "data.features")
    if not used.any():
        raise InputError("data.drop and data.features leave no voxel of the mask.")
    return grid.only(used)


def image_dataset(
    samples: Samples,
    by_table: list[list[Series]],
    grid: Grid,
    spec: Images,
    other_files: list[Any],
    reading: dict[str, Any],
) -> Dataset:
    """The samples that are used, masked as they stream into the cache."""
    fwhm = 0 if spec.smoothing == "auto" else spec.smoothing
    if fwhm and grid.grayordinates:
        raise InputError(
            f"data.smoothing: found {fwhm:g}, but a CIFTI file does not say which vertices are neighbours. "
            "Remove it, and smooth the files first with Connectome Workbench's -cifti-smoothing."
        )
    grid, atlas_files = with_atlas(grid, spec, samples.notes)
    grid, fields = _with_chosen_features(grid, spec), samples.fields()
    features = grid.names()
    firsts = (0, len(samples.parts[0].rows))
    series = [
        each.only(part.rows, first)
        for own, part, first in zip(by_table, samples.parts, firsts, strict=False)
        for each in own
    ]
    hashes = file_hashes(
        dict.fromkeys([*(path for each in series for path in each.image.parts), *other_files, *atlas_files])
    )
    digest = hashlib.sha256(grid.voxels.tobytes() + grid.feature_of_voxels.tobytes() + grid.affine.tobytes())
    for each in series:
        sources = [hashes[str(path)] for path in each.image.parts]
        digest.update(f"{sources} {each.volumes} {len(each.rows)} {each.confounds is None}".encode())
        for values in (each.rows, each.mix, each.confounds, each.glm_basis, each.censored):
            digest.update(b"" if values is None else values.tobytes())
    x = cached(
        [digest.hexdigest(), grid.shape, float(fwhm)],
        (len(samples.y), len(features)),
        lambda: sample_blocks(series, grid, fwhm),
    )
    reading = reading | {"smoothing": fwhm}
    data = Dataset(x=x, features=features, grid=grid, hashes=hashes, reading=reading, **fields)
    data = replace(data, cleaned_runs=_tied_runs(series, len(samples.y)))
    if all(len(each.volumes) == 1 for each in series):
        return with_subjects(data, samples)
    # Neighbouring volumes of a 4D image are alike without being copies, so only a column's name counts.
    return data if spec.group is not None else with_named_subjects(data, samples)
