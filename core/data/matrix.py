"""A dataset's features as solvers read them: some rows and columns at a time."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ..arrays import Values
from ..device import MIB, free_bytes

#: The largest copy of its rows that a training set makes of a matrix on disk.
ON_DISK_COPY = 384 * MIB


class Matrix(ABC):
    """Raw features, [rows, columns]. Centring and scaling are applied to what is taken, never to the
    whole."""

    shape: tuple[int, int]
    #: The bytes of a copy of a training set's rows, beyond which they are read a block at a time instead.
    room: int

    @abstractmethod
    def take(self, rows: Tensor, columns: Tensor | None = None) -> Tensor:
        """A dense copy of some rows, and of all columns or some in increasing order, on the device of
        `rows`."""

    @abstractmethod
    def block_rows(self, columns: int) -> int:
        """How many rows of this many columns to take at a time."""

    @property
    @abstractmethod
    def has_missing(self) -> bool:
        """Whether any value is NaN."""


class DenseMatrix(Matrix):
    """An array in memory. It is moved to the device once, if there is room for it."""

    def __init__(self, x: Values | Tensor, device: torch.device) -> None:
        self.values = torch.as_tensor(x, device=device if 2 * x.nbytes < free_bytes(device) else None)
        self.shape, self.room = (x.shape[0], x.shape[1]), free_bytes(device) // 4

    def take(self, rows: Tensor, columns: Tensor | None = None) -> Tensor:
        values, device = self.values, rows.device
        rows = rows.to(values.device)
        if columns is None or len(columns) == self.shape[1]:
            return values.index_select(0, rows).to(device)
        columns = columns.to(values.device)
        # Indexing both axes at once is slow, unless few columns are taken.
        if 8 * len(columns) < self.shape[1]:
            return values[rows[:, None], columns].to(device)
        return torch.gather(values.index_select(0, rows), 1, columns.expand(len(rows), -1)).to(device)

    def block_rows(self, columns: int) -> int:
        # On a CPU a block should stay in the cache. `take` copies whole rows unless it takes few columns.
        return max(4, 2 ** (19 if self.values.is_cpu else 26) // max(min(self.shape[1], 8 * columns), 1))

    @cached_property
    def has_missing(self) -> bool:
        return bool(self.values.sum().isnan())


class MappedMatrix(DenseMatrix):
    """A file that is mapped into memory. It is meant to stay on disk, however much memory is free."""

    def __init__(self, x: Values, device: torch.device) -> None:
        super().__init__(x, device)
        if device.type == "cpu":
            self.room = min(self.room, ON_DISK_COPY)


def as_matrix(x: Values, device: torch.device) -> Matrix:
    """The matrix for a dataset's array of features."""
    return (MappedMatrix if isinstance(x, np.memmap) else DenseMatrix)(x, device)
