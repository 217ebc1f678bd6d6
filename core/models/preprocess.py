"""Turn some rows of a dataset into a Design. Whatever is learned here is learned from those rows alone."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import one_hot

from ..data import cohorts
from ..data.dataset import Dataset
from ..engine.design import Design, Scaler, block_rows, cut, logged
from ..engine.device import copy_bytes, free_bytes, keep_freed_memory, require, wave_bytes
from ..engine.losses import Loss
from ..spec.run import Scale, Transform
from .cleaning import Cleaned, wild_outcomes

# Numbers within this factor of 1 need no change of units.
TAME = 8.0
# A column whose mean is more sds than this from zero is as good as a second intercept.
FAR_OFF = 3.0
# With a mean this many sds from zero, float32 keeps under five digits of what varies.
BEYOND_FLOAT32 = 100.0
REMEMBERED = 48  # designs, each a few numbers for each row and feature


class Designer:
    """Holds the table on the device, where it is moved once, and cuts training sets out of it."""

    def __init__(
        self,
        data: Dataset,
        device: torch.device,
        scale: Scale,
        transform: Transform = "none",
        cleaned: Cleaned | None = None,
    ) -> None:
        """Without `cleaned`, the data are used as they are."""
        self.data, self.device, self.transform, self.scale = data, device, transform, scale
        self.cleaned = cleaned or Cleaned(data.x)
        self.standardise = scale != "none"
        self.class_weight: str | dict[str, float] = "none"
        keep_freed_memory()
        x = self.cleaned.x
        self.cohorts = cohorts.cohorts_of(data) if cohorts.by_cohort(transform, scale) else None
        self.table = self._table(None)
        self.room = copy_bytes(device, on_disk=isinstance(x, np.memmap) and self.cohorts is None)
        self.owners = torch.as_tensor(data.owners, device=device)
        self.loss = Loss.for_classes(len(data.classes))
        self._gaps = bool(self.table.sum().isnan())
        self._recent: dict[tuple[str, bytes], Design] = {}

    def _table(self, training: NDArray[np.bool_] | None) -> Tensor:
        x = self.cleaned.x
        if self.cohorts is not None:
            require(8 * x.nbytes, torch.device("cpu"), "Ranking or scaling within each environment")
            x = cohorts.within_cohorts(
                x, self.cohorts, self.transform, self.scale, self.data.untransformed, training
            )
        return torch.as_tensor(x, device=self.device if 2 * x.nbytes < free_bytes(self.device) else None)

    def _table_for(self, rows: NDArray[np.int64]) -> Tensor:
        """A training set that divides a ranked or scaled cohort needs a table of its own."""
        if self.cohorts is None:
            return self.table
        training = np.isin(np.arange(len(self.cohorts)), rows)
        divided = np.intersect1d(self.cohorts[training], self.cohorts[~training]).size
        return self._table(training) if divided else self.table

    @property
    def designs_at_once(self) -> int:
        """How many designs there is room to hold."""
        if self.cohorts is None:
            return REMEMBERED
        return min(REMEMBERED, max(1, wave_bytes(self.device) // self.table.nbytes))

    def outcomes(self, rows: NDArray[np.int64]) -> NDArray[Any]:
        """The outcomes that a fit on these rows learns from. Wild ones are tamed where wild cells are."""
        y = self.data.y[rows]
        if self.data.classes or self.cleaned.wild is None:
            return y
        return wild_outcomes(y).replaced_in(y[:, None])[:, 0]

    def weighting(self, class_weight: str | dict[str, float]) -> "Designer":
        """One with other weights for the classes, on the same table."""
        other = copy(self)
        other.class_weight = class_weight
        return other

    def row_weights(self, outcome: NDArray[Any]) -> NDArray[np.float64]:
        """With mean 1."""
        if isinstance(given := self.class_weight, dict):
            weights = np.array([given.get(name, 1.0) for name in self.data.classes])[outcome]
        else:
            weights = 1 / np.bincount(outcome)[outcome] if given == "balanced" else np.ones(len(outcome))
        return np.asarray(weights / weights.mean())

    def __call__(self, rows: NDArray[np.int64]) -> Design:
        """The model, its baselines and a sweep's other runs ask for the same rows, and share the answer."""
        key = str(self.class_weight), rows.tobytes()
        self._recent[key] = self._recent.pop(key) if key in self._recent else self._design(rows)
        if len(self._recent) > self.designs_at_once:
            del self._recent[next(iter(self._recent))]
        return self._recent[key]

    def _design(self, rows: NDArray[np.int64]) -> Design:
        device = self.device
        index = torch.as_tensor(rows, device=device)
        blocks = index.split(block_rows(self.table, self.table.shape[1]))
        table = self._table_for(rows)
        gaps = self._gaps if table is self.table else bool(table.sum().isnan())
        floor = (
            self._floor(table, blocks)
            if self.transform == "log" and self.scale != "per_environment"
            else None
        )
        mean, sd = _moments(table, blocks, floor, gaps)
        if self.standardise:
            scaler = Scaler(mean, mean, torch.where(sd > 0, sd, 1), floor=floor)
        else:
            # Centring only moves the intercept. Without it, float32 would lose a column far from zero.
            centre = torch.where(mean.abs() > BEYOND_FLOAT32 * sd, mean, 0)
            scaler = Scaler(mean, centre, torch.ones_like(sd), floor=floor)
        kept = index.new_tensor(self.data.kept)

        outcome = self.outcomes(rows)
        if self.loss is Loss.SQUARED:
            # Centring only moves the free intercept, and keeps float32's digits for what varies.
            spread = float(outcome.std()) if self.standardise else 1.0
            scaler = replace(scaler, y_centre=float(outcome.mean()), y_scale=spread or 1.0)
            y = torch.as_tensor((outcome - scaler.y_centre) / scaler.y_scale)[:, None]
        else:
            y = one_hot(torch.as_tensor(outcome), len(self.data.classes))
            y = y[:, 1:] if self.loss is Loss.LOGISTIC else y
        sites = self.data.environments
        return Design(
            table=table,
            gaps=gaps,
            standardised=self.standardise,
            rows=index,
            scaler=scaler,
            mean=((mean - scaler.centre) / scaler.scale).float(),
            sd=(sd / scaler.scale).float(),
            loss=self.loss,
            y=y.to(device, torch.float32),
            weights=torch.as_tensor(self.row_weights(outcome), dtype=torch.float32, device=device),
            environments=np.zeros_like(rows)
            if sites is None
            else np.unique(sites[rows], return_inverse=True)[1],
            kept=kept[sd[kept] > 0],
            owners=self.owners,
            room=self.room,
        )

    def _floor(self, table: Tensor, blocks: Sequence[Tensor]) -> Tensor:
        """Half of each column's least positive value, which stands in for a zero before the logarithm."""
        least = torch.full(table.shape[1:], torch.inf, dtype=table.dtype, device=self.device)
        for block in blocks:
            x = cut(table, block)
            least = least.minimum(x.where(x > 0, torch.inf).amin(0))
        least[self.data.untransformed] = 0
        return least.nan_to_num(posinf=0) / 2


def _moments(
    table: Tensor, blocks: Sequence[Tensor], floor: Tensor | None, gaps: bool
) -> tuple[Tensor, Tensor]:
    """Each column's mean, and its sd once gaps hold the mean. The sd of rounding errors counts as 0."""

    def read(rows: Tensor) -> Tensor:
        return logged(cut(table, rows), floor)

    # Deviations from one of a column's own values lose no digits, and are exactly 0 if it is constant.
    pivot = read(blocks[0][:1])[0]
    for block in blocks if gaps else ():
        pivot = torch.where(pivot.isnan(), read(block).nanmedian(0).values, pivot)
    count, total, squares = pivot.new_zeros(3, len(pivot), dtype=torch.float64)
    for block in blocks:
        x = read(block).sub_(pivot)
        count += (x == x).sum(0) if gaps else len(block)
        total += (x.nan_to_num_(0) if gaps else x).sum(0)
        squares += x.square_().sum(0)
    shift = total / count.clamp_min(1)
    mean = pivot.nan_to_num(0) + shift
    sd = ((squares - total * shift).clamp_min(0) / sum(map(len, blocks))).sqrt()
    return mean.to(pivot.dtype), sd.where(sd > 1e-14 * mean.abs(), 0).to(pivot.dtype)


@dataclass(frozen=True)
class Units:
    """What unscaled features and outcomes were divided by, so that a network can learn from them."""

    x: float = 1.0
    y: float = 1.0


def conditioned(design: Design, centre: bool) -> tuple[Design, Units]:
    """The same problem in units near 1. All features share one unit, so penalties convert exactly.

    Centring is absorbed by the biases, but it would move the mask's vote, so the caller may forbid it.
    """
    x_unit, y_unit = _unit(design.x_sd), _unit(design.y_sd)
    shift = torch.where(design.mean.abs() > FAR_OFF * design.sd, design.mean, 0) * centre
    if x_unit == y_unit == 1 and not shift.any():
        return design, Units()
    old = design.scaler
    scaler = replace(
        old, centre=old.centre + shift * old.scale, scale=old.scale * x_unit, y_scale=old.y_scale * y_unit
    )
    moved = replace(
        design, scaler=scaler, mean=(design.mean - shift) / x_unit, sd=design.sd / x_unit, y=design.y / y_unit
    )
    return moved, Units(x_unit, y_unit)


def clipped(design: Design) -> Design:
    """Standardised features, held within the range that this many normal values would span.

    Expression and abundance data have heavy tails, and one wild value would otherwise decide a
    sample's class.
    """
    if not design.standardised:
        return design
    limit = max(2.0, NormalDist().inv_cdf(1 - 1 / len(design)))
    return replace(design, scaler=replace(design.scaler, clip=limit))


def _unit(size: float) -> float:
    return 1.0 if 1 / TAME <= size <= TAME else size
