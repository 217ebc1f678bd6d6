"""What a training set's preprocessing learns from its rows: the steps, the alignment and the scaling."""

from dataclasses import replace

import torch
from torch import Tensor

from ..data.matrix import Matrix, SparseMatrix
from .alignment import alignment
from .design import Design
from .pipeline import after
from .scaling import moments, moments_about
from .step import Blocks, Step, numbered

# With a mean this many sds from zero, float32 keeps under five digits of what varies.
BEYOND_FLOAT32 = 100.0
UNIFORM_VARIANCE = 1 / 12  # of a rank that is not known


def row_blocks(matrix: Matrix, rows: Tensor) -> Blocks:
    """These rows of a matrix, a block at a time."""
    return lambda: map(matrix.take, rows.split(matrix.block_rows(matrix.shape[1])))


def learned(draft: Design, steps: tuple[Step, ...], aligns: bool, rounding: float = 0.0) -> Design:
    """The design with the scaling of its rows after these fitted steps. `draft` has all else.

    A feature is divided by the sd that it is expected to have in a new environment, shift included. One whose
    level moves between environments thus needs a larger weight for the same effect, and pays more penalty.
    `rounding` is a further variance for the columns that are ranks within samples.
    """
    raw = blocks = after(steps, row_blocks(draft.matrix, draft.rows))
    shifts, further = None, torch.zeros((), device=draft.device)
    if aligns:
        found = alignment(raw, draft.response, draft.weights, draft.environments, draft.matrix.has_missing)
        shifts, further = found.shifts, found.variance
        sites = torch.as_tensor(draft.environments, device=draft.device)
        blocks = lambda: (x.sub_(found.shifts[sites[rows]]) for rows, x in numbered(raw))  # noqa: E731
    if isinstance(draft.matrix, SparseMatrix) and not steps and not aligns:
        mean, squares, known = draft.matrix.moments(draft.rows)
    elif (x := draft.matrix.array) is not None and draft.device.type == "cpu" and not steps:
        from ..data.dense_loops import deviations

        pivot, *sums = deviations(x, draft.rows.numpy(), *replace(draft, shifts=shifts).shifts_by_site())
        mean, squares, known = map(torch.from_numpy, moments_about(pivot.astype(x.dtype), *sums))
    else:
        mean, squares, known = moments(blocks, draft.matrix.has_missing)
    sd = (squares / len(draft)).sqrt().to(mean.dtype)  # once missing values hold the mean
    if shifts is not None:
        # What is left of a feature that is constant within each environment is rounding.
        sd *= sd > 1e-5 * shifts.abs().amax(0)
    if draft.pools is not None:
        further = further + (draft.pools >= 0) * (rounding + (1 - known / len(draft)) * UNIFORM_VARIANCE)
    if draft.standardised:
        spread = sd.hypot(further.sqrt().to(sd.dtype))
        centre, scale = mean, spread.where(spread > 0, 1)
    else:
        # Centring only moves the intercept. Without it, float32 would lose a column far from zero.
        centre, scale = torch.where(mean.abs() > BEYOND_FLOAT32 * sd, mean, 0), torch.ones_like(sd)
    return replace(
        draft,
        scaling=replace(draft.scaling, fill=mean, centre=centre, scale=scale, earlier=steps),
        mean=((mean - centre) / scale).float(),
        sd=(sd / scale).float(),
        kept=draft.kept[sd[draft.kept] > 0],
        shifts=shifts,
    )
