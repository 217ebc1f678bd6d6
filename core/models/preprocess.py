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
from ..engine.device import copy_bytes, free_bytes, keep_freed_memory, require
from ..engine.losses import Loss
from ..spec.run import Scale, Transform

# Numbers within this factor of 1 need no change of units.
TAME = 8.0
# A column whose mean is more sds than this from zero is as good as a second intercept.
FAR_OFF = 3.0
REMEMBERED = 48  # designs, each a few numbers for each row and feature


class Designer:
    """Holds the table on the device, where it is moved once, and cuts training sets out of it."""

    def __init__(
        self, data: Dataset, device: torch.device, scale: Scale, transform: Transform = "none"
    ) -> None:
        self.data, self.device, self.transform, self.scale = data, device, transform, scale
        self.standardise = scale != "none"
        self.class_weight: str | dict[str, float] = "none"
        keep_freed_memory()
        x = data.x
        if cohorts.by_cohort(transform, scale):
            require(8 * x.nbytes, torch.device("cpu"), "Ranking or scaling within each environment")
            x = cohorts.within_cohorts(x, cohorts.cohorts_of(data), transform, scale, data.levels)
        self.table = torch.as_tensor(x, device=device if 2 * x.nbytes < free_bytes(device) else None)
        self.room = copy_bytes(device, on_disk=isinstance(x, np.memmap))
        self.owners = torch.as_tensor(data.owners, device=device)
        self.gaps = bool(self.table.sum().isnan())
        self.loss = Loss.for_classes(len(data.classes))
        self._recent: dict[tuple[str, bytes], Design] = {}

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
        if len(self._recent) > REMEMBERED:
            del self._recent[next(iter(self._recent))]
        return self._recent[key]

    def _design(self, rows: NDArray[np.int64]) -> Design:
        device = self.device
        index = torch.as_tensor(rows, device=device)
        blocks = index.split(block_rows(self.table, self.table.shape[1]))
        floor = self._floor(blocks) if self.transform == "log" and self.scale != "per_environment" else None
        mean, sd = self._moments(blocks, floor)
        if self.standardise:
            scaler = Scaler(mean, mean, torch.where(sd > 0, sd, 1), floor=floor)
        else:
            scaler = Scaler(mean, torch.zeros_like(mean), torch.ones_like(sd), floor=floor)
        kept = index.new_tensor(self.data.kept)

        outcome = self.data.y[rows]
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
            table=self.table,
            gaps=self.gaps,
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

    def _floor(self, blocks: Sequence[Tensor]) -> Tensor:
        """Half of each column's least positive value, which stands in for a zero before the logarithm."""
        least = torch.full(self.table.shape[1:], torch.inf, dtype=self.table.dtype, device=self.device)
        for block in blocks:
            x = cut(self.table, block)
            least = least.minimum(x.where(x > 0, torch.inf).amin(0))
        least[list(self.data.levels)] = 0
        return least.nan_to_num(posinf=0) / 2

    def _moments(self, blocks: Sequence[Tensor], floor: Tensor | None) -> tuple[Tensor, Tensor]:
        """Each column's mean, and its sd once gaps hold the mean."""

        def read(rows: Tensor) -> Tensor:
            return logged(cut(self.table, rows), floor)

        # Deviations from one of a column's own values lose no digits, and are exactly 0 if it is constant.
        pivot = read(blocks[0][:1])[0]
        for block in blocks if self.gaps else ():
            pivot = torch.where(pivot.isnan(), read(block).nanmedian(0).values, pivot)
        count, total, squares = torch.zeros(3, len(pivot), dtype=torch.float64, device=self.device)
        for block in blocks:
            x = read(block).sub_(pivot)
            count += (x == x).sum(0) if self.gaps else len(block)
            total += (x.nan_to_num_(0) if self.gaps else x).sum(0)
            squares += x.square_().sum(0)
        shift = total / count.clamp_min(1)
        sd = ((squares - total * shift).clamp_min(0) / sum(map(len, blocks))).sqrt()
        return (pivot.nan_to_num(0) + shift).to(pivot.dtype), sd.to(pivot.dtype)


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
