"""One training set: some rows of a shared table, with the preprocessing learned from them alone."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .device import MIB, require
from .losses import Loss

# With fewer rows in a block, adding up the blocks' products costs more than forming them.
PRODUCT_ROWS = 32


@dataclass(frozen=True)
class Scaler:
    """x ↦ (x − centre)/scale with gaps set to `fill`, kept within ±`clip`; and y ↦ (y − y_centre)/y_scale.

    A column with a positive `floor` first becomes log max(x, floor).
    """

    fill: Tensor
    centre: Tensor
    scale: Tensor
    y_centre: float = 0.0
    y_scale: float = 1.0
    clip: float | None = None
    floor: Tensor | None = None

    def select(self, columns: Tensor) -> "Scaler":
        floor = None if self.floor is None else self.floor[columns]
        return replace(
            self, fill=self.fill[columns], centre=self.centre[columns], scale=self.scale[columns], floor=floor
        )

    def apply_(self, raw: Tensor, gaps: bool = True) -> Tensor:
        """Scale in the table's own precision, so that a large offset costs no digits. Overwrites `raw`."""
        raw = logged(raw, self.floor)
        filled = torch.where(raw.isnan(), self.fill, raw) if gaps else raw
        scaled = filled.sub_(self.centre).div_(self.scale).float()
        return scaled if self.clip is None else scaled.clamp_(-self.clip, self.clip)


def logged(raw: Tensor, floor: Tensor | None) -> Tensor:
    return raw if floor is None else torch.where(floor > 0, raw.clamp_min(floor).log_(), raw)


#: `Design.matrix`, or a version of it that remembers; the result must not be changed.
Matrices = Callable[["Design", Tensor | None], Tensor]


@dataclass(frozen=True, eq=False)
class Design:
    """The rows are copied out of `table` only when a solver asks for them, and only its live columns.

    The table may be a file that is mapped into memory, and may stay on the CPU for a fit on a GPU.
    """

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
    kept: Tensor  # the columns that are in every model, without a penalty
    owners: Tensor  # for each column, the first of its feature: a category has a column for each value
    room: int  # the bytes of a copy of the rows, beyond which they are read a block at a time instead

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def device(self) -> torch.device:
        return self.rows.device

    def streams(self, columns: int | None = None) -> bool:
        return 4 * len(self) * (len(self.sd) if columns is None else columns) > self.room

    def only(self, columns: Tensor) -> "Design":
        """As if every other column, but for those that are kept, were constant."""
        open_ = (1 - self.penalised).index_fill_(0, columns, 1)
        return replace(self, sd=self.sd * open_)

    @cached_property
    def sites(self) -> NDArray[np.int64]:
        """The environments that get an intercept each: just one, if they alone decide the outcome and so
        would leave nothing to predict."""
        pairs = np.unique(np.column_stack([self.environments, self.y.cpu().numpy()]), axis=0)
        return (
            np.zeros_like(self.environments)
            if len(pairs) == self.environments.max() + 1
            else self.environments
        )

    @cached_property
    def penalised(self) -> Tensor:
        """For each column 1, or 0 if it is kept."""
        return torch.ones_like(self.sd).index_fill_(0, self.kept, 0)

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
        return self.project(slope, lambda x: x.sub_(self.mean)) / len(self)

    @cached_property
    def steepest(self) -> float:
        """The least l1 at which a linear model has no features."""
        return float((self.null_gradient * (self.sd.sign() * self.penalised)[:, None]).abs().max())

    @cached_property
    def class_votes(self) -> Tensor:
        """|Σᵢ sign gᵢ| for each weight of a linear classifier, whatever the weights are: δ is negative for
        a row's own class and positive for the others."""
        return self.project(1 - 2 * self.y, torch.sign).abs_()

    def blocks(
        self, columns: Tensor | None = None, places: Tensor | None = None, least: int = 1
    ) -> Iterator[tuple[slice, Tensor]]:
        """The preprocessed rows, or those at `places`, a few at a time."""
        scaler = self.scaler if columns is None else self.scaler.select(columns)
        rows = self.rows if places is None else self.rows[places]
        # `cut` copies whole rows unless it takes few columns.
        size = max(least, block_rows(self.table, min(len(self.sd), 8 * len(scaler.scale))))
        for start in range(0, len(rows), size):
            place = slice(start, start + size)
            yield place, scaler.apply_(cut(self.table, rows[place], columns), self.gaps)

    def matrix(self, columns: Tensor | None = None) -> Tensor:
        """A fresh float32 copy of the preprocessed rows."""
        width = len(self.sd if columns is None else columns)
        if (size := 4 * len(self) * width) > 256 * MIB:
            require(size, self.device, f"Holding {len(self):,} rows of {width:,} features")
        result = torch.empty(len(self), width, device=self.device)
        for place, x in self.blocks(columns):
            result[place] = x
        return result

    def pieces(self, matrices: Matrices) -> Iterator[tuple[slice, Tensor]]:
        """Every column: of all rows at once if there is room."""
        return (
            self.blocks(least=PRODUCT_ROWS) if self.streams() else iter([(slice(None), matrices(self, None))])
        )

    def project(self, values: Tensor, change: Callable[[Tensor], Tensor]) -> Tensor:
        """change(X)ᵀ·values, without a copy of X."""
        total = values.new_zeros(values.shape[1], len(self.sd))
        for place, x in self.blocks(least=min(4 * values.shape[1], PRODUCT_ROWS)):
            total.addmm_(values[place].T, change(x))
        return total.T


def block_rows(table: Tensor, columns: int) -> int:
    """How many rows to take through several passes together, so that on a CPU they stay in its cache."""
    return max(4, 2 ** (19 if table.is_cpu else 26) // max(columns, 1))


def cut(table: Tensor, rows: Tensor, columns: Tensor | None = None) -> Tensor:
    """A copy of some rows and of some columns in their order, on the device of `rows`.

    Indexing both axes at once is slow, unless few columns are taken.
    """
    device, rows = rows.device, rows.to(table.device)
    if columns is None or len(columns) == table.shape[1]:
        return table.index_select(0, rows).to(device)
    columns = columns.to(table.device)
    if 8 * len(columns) < table.shape[1]:
        return table[rows[:, None], columns].to(device)
    return torch.gather(table.index_select(0, rows), 1, columns.expand(len(rows), -1)).to(device)
