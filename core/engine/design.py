"""One training set: some rows of a shared table, with the preprocessing learned from them alone."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .losses import Loss


@dataclass(frozen=True)
class Scaler:
    """x ↦ (x − centre)/scale with gaps set to `fill`, kept within ±`clip`; and y ↦ (y − y_centre)/y_scale."""

    fill: Tensor
    centre: Tensor
    scale: Tensor
    y_centre: float = 0.0
    y_scale: float = 1.0
    clip: float | None = None

    def select(self, columns: Tensor) -> "Scaler":
        return replace(self, fill=self.fill[columns], centre=self.centre[columns], scale=self.scale[columns])

    def apply_(self, raw: Tensor, gaps: bool = True) -> Tensor:
        """Scale in the table's own precision, so that a large offset costs no digits. Overwrites `raw`."""
        filled = torch.where(raw.isnan(), self.fill, raw) if gaps else raw
        scaled = filled.sub_(self.centre).div_(self.scale).float()
        return scaled if self.clip is None else scaled.clamp_(-self.clip, self.clip)


@dataclass(frozen=True, eq=False)
class Design:
    """The rows are copied out of `table` only when a solver asks for them, and only its live columns."""

    table: Tensor
    gaps: bool
    standardised: bool
    rows: Tensor
    scaler: Scaler
    mean: Tensor  # of each column as scaled
    sd: Tensor  # likewise; exactly 0 for a constant column
    loss: Loss
    y: Tensor  # [rows, outputs], as scaled
    weights: Tensor  # [rows], with mean 1
    environments: NDArray[np.int64]  # codes from 0, without holes

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def device(self) -> torch.device:
        return self.table.device

    @cached_property
    def usable(self) -> Tensor:
        """The columns that vary among these rows."""
        return self.sd.nonzero()[:, 0]

    @cached_property
    def x_sd(self) -> float:
        """The size of a typical feature."""
        sd = self.sd[self.usable].double()
        return float(sd.square().mean().sqrt()) if len(sd) else 1.0

    @cached_property
    def y_sd(self) -> float:
        """The size of a typical output: a regression's sd, or one logit."""
        return (self.null_loss**0.5 if self.loss is Loss.SQUARED else 0.0) or 1.0

    @cached_property
    def intercept(self) -> Tensor:
        """The best output without features."""
        return self.loss.constant(self.weights @ self.y / len(self))

    @cached_property
    def null_loss(self) -> float:
        return float(self.weights @ self.loss.by_row(self.intercept.expand_as(self.y), self.y)) / len(self)

    @cached_property
    def null_gradient(self) -> Tensor:
        """∇L of a linear model without features, [columns, outputs]. It sets the scale of a penalty path."""
        slope = self.loss.slope(self.intercept.expand_as(self.y), self.y) * self.weights[:, None]
        return (slope.T @ self.matrix().sub_(self.mean)).T / len(self)

    @cached_property
    def steepest(self) -> float:
        """The least l1 at which a linear model has no features."""
        return float((self.null_gradient * (self.sd > 0)[:, None]).abs().max())

    @cached_property
    def class_votes(self) -> Tensor:
        """|Σᵢ sign gᵢ| for each weight of a linear classifier, whatever the weights are: δ is negative for
        a row's own class and positive for the others."""
        return (self.matrix().sign_().T @ (1 - 2 * self.y)).abs_()

    def matrix(self, columns: Tensor | None = None) -> Tensor:
        """A fresh float32 copy of the preprocessed rows."""
        some = columns if columns is not None and len(columns) < self.table.shape[1] else None
        scaler = self.scaler if some is None else self.scaler.select(some)
        result = torch.empty(len(self), len(scaler.scale), device=self.device)
        size = block_rows(self.table, len(scaler.scale))
        for rows, place in zip(self.rows.split(size), result.split(size), strict=True):
            raw = self.table.index_select(0, rows) if some is None else cut(self.table, rows, some)
            place.copy_(scaler.apply_(raw, self.gaps))
        return result


def block_rows(table: Tensor, columns: int) -> int:
    """How many rows to take through several passes together, so that on a CPU they stay in its cache."""
    return max(8, 2 ** (19 if table.is_cpu else 26) // max(columns, 1))


def cut(table: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """A copy of some rows and columns. Indexing both axes at once is slow, unless few columns are taken."""
    if 8 * len(columns) < table.shape[1]:
        return table[rows[:, None], columns]
    return torch.gather(table.index_select(0, rows), 1, columns.expand(len(rows), -1))


#: `Design.matrix`, or a version of it that remembers; the result must not be changed.
Matrices = Callable[[Design, Tensor | None], Tensor]
