"""Centring and scaling: of each feature over the training rows, or within each environment."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from ..arrays import Array, namespace
from ..constants import ROUNDING_SD
from .step import Blocks, Step


@dataclass(frozen=True, kw_only=True)
class Standardisation(Step):
    """Mean 0 and sd 1 among a column's known values. A constant column becomes 0."""

    mean: Array = field(default_factory=lambda: np.empty(0))
    sd: Array = field(default_factory=lambda: np.empty(0))

    def fitted(self, blocks: Blocks) -> Self:
        return replace(self.of(blocks, has_missing=True), learns_from=self.learns_from)

    @classmethod
    def of(cls, blocks: Blocks, has_missing: bool) -> Self:
        """The step that these rows give. It is found much faster if no value is missing."""
        mean, squares, count = moments(blocks, has_missing)
        xp = namespace(mean)
        return cls(mean=mean, sd=xp.asarray(xp.sqrt(squares / count.clip(1, None)), dtype=mean.dtype))

    def apply(self, x: Array) -> Array:
        x -= self.mean
        x /= namespace(x).where(self.sd > 0, self.sd, np.inf)
        return x


@dataclass(frozen=True, kw_only=True)
class Scaling(Step):
    """From raw features to a model's inputs, and from its outputs back to the outcome's units.

    After the `earlier` steps, a missing value becomes `fill`, and x becomes (x − centre)/scale within
    ±`clip`.
    """

    fill: Array
    centre: Array
    scale: Array
    earlier: tuple[Step, ...] = ()
    clip: float | None = None
    y_centre: float = 0.0
    y_scale: float = 1.0

    def converted(self, change: Callable[[Array], Array]) -> Self:
        return replace(
            super().converted(change), earlier=tuple(step.converted(change) for step in self.earlier)
        )

    def select(self, columns: Array) -> Self:
        earlier = tuple(step.select(columns) for step in self.earlier)
        fill, centre, scale = (each.index_select(0, columns) for each in (self.fill, self.centre, self.scale))
        return replace(self, fill=fill, centre=centre, scale=scale, earlier=earlier)

    def apply(self, x: Array, has_missing: bool = True, shift: Array | None = None) -> Array:
        """In the raw values' precision, so that a large offset costs no digits. The result is float32.

        `shift` is taken from the values after the earlier steps.
        """
        for step in self.earlier:
            x = step.apply(x)
        if shift is not None:
            x -= shift
        xp = namespace(x)
        if has_missing:
            x = xp.where(xp.isnan(x), self.fill, x)
        x -= self.centre
        x /= self.scale
        x = xp.asarray(x, dtype=xp.float32)
        return x if self.clip is None else xp.clip(x, -self.clip, self.clip, out=x)


def moments(blocks: Blocks, has_missing: bool) -> tuple[Array, Array, Array]:
    """The mean of each column's known values, their squared deviations from it summed, and their number.

    Deviations that are only rounding errors count as 0.
    """
    # Deviations from one of a column's own values lose no digits, and are exactly 0 if it is constant.
    first = next(iter(blocks()))[0]
    xp = namespace(first)
    pivot = first * 1  # a copy, since the block may be overwritten
    if has_missing:
        for x in blocks():
            known = x[xp.asarray(xp.isnan(x), dtype=xp.uint8).argmin(0), xp.arange(len(pivot))]
            pivot = xp.where(xp.isnan(pivot), known, pivot)
    count, total, squares = (xp.zeros_like(pivot, dtype=xp.float64) for _ in range(3))
    for x in blocks():
        x -= pivot
        count += (x == x).sum(0) if has_missing else len(x)
        if has_missing:
            x = xp.nan_to_num(x)
        total += x.sum(0)
        x *= x
        squares += x.sum(0)
    return moments_about(pivot, total, squares, count)


def moments_about(pivot: Array, total: Array, squares: Array, count: Array) -> tuple[Array, Array, Array]:
    """The same from the sums of the deviations from a `pivot`, and of their squares."""
    xp = namespace(pivot)
    shift = total / count.clip(1, None)
    mean, squares = xp.nan_to_num(pivot) + shift, squares - total * shift
    squares = xp.where(squares > count * (ROUNDING_SD * mean) ** 2, squares, 0)
    return xp.asarray(mean, dtype=pivot.dtype), squares, count
