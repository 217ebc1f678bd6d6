"""Centring and scaling: of each feature over the training rows, or within each environment."""

from dataclasses import dataclass, field, replace
from typing import Self

import torch
from torch import Tensor

from ..constants import ROUNDING_SD
from .step import Blocks, Step


@dataclass(frozen=True, kw_only=True)
class Standardisation(Step):
    """Mean 0 and sd 1 among a column's known values. A constant column becomes 0."""

    mean: Tensor = field(default_factory=lambda: torch.empty(0))
    sd: Tensor = field(default_factory=lambda: torch.empty(0))

    def fitted(self, blocks: Blocks) -> Self:
        return replace(self.of(blocks, has_missing=True), learns_from=self.learns_from)

    @classmethod
    def of(cls, blocks: Blocks, has_missing: bool) -> Self:
        """The step that these rows give. It is found much faster if no value is missing."""
        mean, squares, count = moments(blocks, has_missing)
        return cls(mean=mean, sd=(squares / count.clamp_min(1)).sqrt().to(mean.dtype))

    def apply(self, x: Tensor) -> Tensor:
        return x.sub_(self.mean).div_(self.sd.where(self.sd > 0, torch.inf))


@dataclass(frozen=True, kw_only=True)
class Scaling(Step):
    """From raw features to a model's inputs, and from its outputs back to the outcome's units.

    After the `earlier` steps, a missing value becomes `fill`, and x becomes (x − centre)/scale within
    ±`clip`.
    """

    fill: Tensor
    centre: Tensor
    scale: Tensor
    earlier: tuple[Step, ...] = ()
    clip: float | None = None
    y_centre: float = 0.0
    y_scale: float = 1.0

    def select(self, columns: Tensor) -> Self:
        earlier = tuple(step.select(columns) for step in self.earlier)
        fill, centre, scale = (each.index_select(0, columns) for each in (self.fill, self.centre, self.scale))
        return replace(self, fill=fill, centre=centre, scale=scale, earlier=earlier)

    def apply(self, x: Tensor, has_missing: bool = True, shift: Tensor | None = None) -> Tensor:
        """In the raw values' precision, so that a large offset costs no digits. The result is float32.

        `shift` is taken from the values after the earlier steps.
        """
        for step in self.earlier:
            x = step.apply(x)
        if shift is not None:
            x.sub_(shift)
        filled = torch.where(x.isnan(), self.fill, x) if has_missing else x
        scaled = filled.sub_(self.centre).div_(self.scale).float()
        return scaled if self.clip is None else scaled.clamp_(-self.clip, self.clip)


def moments(blocks: Blocks, has_missing: bool) -> tuple[Tensor, Tensor, Tensor]:
    """The mean of each column's known values, their squared deviations from it summed, and their number.

    Deviations that are only rounding errors count as 0.
    """
    # Deviations from one of a column's own values lose no digits, and are exactly 0 if it is constant.
    pivot = next(iter(blocks()))[0].clone()
    if has_missing:
        for x in blocks():
            pivot = torch.where(pivot.isnan(), x.nanmedian(0).values, pivot)
    count, total, squares = pivot.new_zeros(3, len(pivot), dtype=torch.float64)
    for x in blocks():
        x.sub_(pivot)
        count += (x == x).sum(0) if has_missing else len(x)
        total += (x.nan_to_num_(0) if has_missing else x).sum(0)
        squares += x.square_().sum(0)
    shift = total / count.clamp_min(1)
    mean, squares = pivot.nan_to_num(0) + shift, squares - total * shift
    return mean.to(pivot.dtype), squares.where(squares > count * (ROUNDING_SD * mean) ** 2, 0), count
