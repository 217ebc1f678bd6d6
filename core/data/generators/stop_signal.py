"""Simulated scans of a stop-signal task. Nothing in them was measured: only the grid and the class counts
are those of Mansouri et al. (2021)."""

from collections.abc import Iterator

import numpy as np
from scipy.ndimage import gaussian_filter

from ...arrays import Rows
from ...errors import InputError
from ...spec.generators import StopSignal
from ..cache import cached
from ..dataset import Dataset, Grid, Truth
from ..images.files import Block
from ..images.smoothing import Smoother

#: For each class, its volumes in the first two sessions together, and in the third.
COUNTS = {
    "go-success": (4619, 2559),
    "go-toolate": (293, 68),
    "go-wrong": (363, 73),
    "stop-failure": (851, 447),
    "stop-success": (864, 453),
}
#: Each class's response in each planted region.
RESPONSES = np.array(
    [[1, 0, 0, 0, 0], [0, 0, 0, 1, 0], [1, 0, 1, 0, -1], [1, 1, 1, 0, 0], [0, 1, 0, 0, 1]], dtype=float
)
#: Centres, as shares of the grid: five planted regions, then four artefacts.
CENTRES = np.array(
    [(0.3, 0.45, 0.75), (0.75, 0.7, 0.5), (0.5, 0.7, 0.75), (0.5, 0.2, 0.6), (0.6, 0.45, 0.45),
     (0.25, 0.8, 0.25), (0.75, 0.8, 0.2), (0.2, 0.25, 0.3), (0.8, 0.2, 0.25)]
)  # fmt: skip
#: By session, for each artefact. The first two keep their sign in training, and all change in the third.
DRIFTS = np.array([[1.0, 0.4, 1.0, -1.0], [0.4, 1.0, -1.0, 0.0], [-1.0, -1.0, 0.0, 1.0]])
RADIUS = 2.5  # voxels on the paper's grid
VOXEL_MM = 3.0
AT_ONCE = 32  # volumes


def simulate(spec: StopSignal, seed: int) -> Dataset:
    """The simulated scans for this seed. They are written once to the cache, and mapped into memory."""
    shape, random = tuple(spec.shape), np.random.default_rng(seed)
    affine = np.diag([-VOXEL_MM, VOXEL_MM, VOXEL_MM, 1])
    affine[:3, 3] = -affine[:3, :3] @ (np.array(shape) - 1) / 2
    grid = Grid(shape, affine, np.arange(np.prod(shape)))
    if spec.volumes * len(grid.voxels) > 2**36:
        raise InputError(
            f"data: {spec.volumes:,} volumes of {len(grid.voxels):,} voxels is more than the 256 GiB allowed."
        )
    radius = max(1.0, RADIUS * min(shape) / 52)
    blobs = [
        np.flatnonzero(((grid.indices() - centre) ** 2).sum(1) <= radius**2)
        for centre in (CENTRES * (np.array(shape) - 1)).round()
    ]

    ends = np.cumsum([0, *np.ravel(list(COUNTS.values()))])
    counts = np.diff(np.round(ends * spec.volumes / ends[-1])).astype(int)
    y, late = np.divmod(np.repeat(np.arange(len(counts)), counts), 2)
    sessions = np.where(late, 2, np.arange(len(y)) % 2)
    subjects = random.integers(spec.subjects, size=len(y))
    order = np.lexsort([random.random(len(y)), sessions, subjects])
    y, sessions, subjects = y[order], sessions[order], subjects[order]

    # Responses vary from subject to subject and from trial to trial; an artefact follows one class, as head
    # motion follows a stop.
    planted = RESPONSES[y] * random.normal(1, 0.2, (spec.subjects, 5))[subjects]
    planted += random.normal(0, 0.2, (len(y), 5))
    artefacts = (y[:, None] == [4, 3, 2, 1]) * DRIFTS[sessions] + random.normal(0, 0.2, (len(y), 4))
    amplitudes = np.column_stack([spec.signal * planted, spec.artefact * artefacts]).astype(np.float32)
    fields = gaussian_filter(random.standard_normal((3, *shape), np.float32), (0, 3, 3, 3)).reshape(3, -1)
    fields *= 0.2 / fields.std()  # each session's smooth offset
    fwhm = 0.0 if spec.smoothing == "auto" else spec.smoothing

    def volumes() -> Iterator[tuple[Rows, Block]]:
        for start in range(0, len(y), AT_ONCE):
            rows = np.arange(start, min(start + AT_ONCE, len(y)))
            block = random.standard_normal((len(rows), len(grid.voxels)), np.float32)
            block += fields[sessions[rows]]
            for blob, amplitude in zip(blobs, amplitudes[rows].T, strict=True):
                block[:, blob] += amplitude[:, None]
            if fwhm:
                block = Smoother(grid, fwhm)(block.reshape(-1, *shape)).reshape(block.shape)
            yield rows, block

    inputs = [spec.model_dump(exclude={"keep", "smoothing"}), seed, float(fwhm)]
    return Dataset(
        x=cached(inputs, (len(y), len(grid.voxels)), volumes),
        y=y,
        features=grid.names(),
        samples=[str(row) for row in range(len(y))],
        classes=list(COUNTS),
        environments=(sessions + 1).astype(str),
        groups=(subjects + 1).astype(str),
        grid=grid,
        reading={"smoothing": fwhm},
        truth=Truth(tuple(np.unique(np.concatenate(blobs[:5])).tolist())),
        notes=["These scans are simulated."],
    )
