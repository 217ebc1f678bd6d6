"""A dataset's features as solvers read them: some rows and columns at a time."""

from abc import ABC, abstractmethod
from functools import cached_property
from weakref import WeakValueDictionary

import numpy as np
import torch
from torch import Tensor

from ..arrays import Values
from ..device import MIB, free_bytes
from .memory import release_freed_memory
from .sparse import Features, SparseValues, cells, missing_counts

#: The largest copy that a training set makes of a matrix that is on disk, sparse, or larger than this.
ON_DISK_COPY = 384 * MIB
#: Up to this many cells, NumPy picks them out several times faster than torch.
FEW_CELLS = 2**17


class Matrix(ABC):
    """Raw features, [rows, columns]. Centring and scaling are applied to what is taken, never to the
    whole."""

    shape: tuple[int, int]
    #: The bytes of a copy of a training set's rows, beyond which they are read a block at a time instead.
    room: int
    #: Whether `products` is much faster than taking the rows.
    multiplies = False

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

    @property
    def array(self) -> Values | None:
        """All its values, if they are in the CPU's memory, one row after another."""
        return None

    @property
    def has_products(self) -> bool:
        """Whether `products` may be called."""
        return self.multiplies

    def products(self, rows: Tensor, values: Tensor, fill: Tensor) -> Tensor:
        """Xᵀ·values over these rows, in float64. A missing value is `fill`."""
        raise NotImplementedError


class DenseMatrix(Matrix):
    """An array in memory. It is moved to the device once, if there is room for it."""

    def __init__(self, x: Values | Tensor, device: torch.device) -> None:
        self.values = torch.as_tensor(x, device=device if 2 * x.nbytes < free_bytes(device) else None)
        self.source = x  # held, so that no other array can take its identity
        self.shape, self.room = (x.shape[0], x.shape[1]), free_bytes(device) // 4

    def take(self, rows: Tensor, columns: Tensor | None = None) -> Tensor:
        values, device = self.values, rows.device
        rows = rows.to(values.device)
        if columns is None or len(columns) == self.shape[1]:
            return values.index_select(0, rows).to(device)
        columns = columns.to(values.device)
        if self.array is not None and len(rows) * len(columns) <= FEW_CELLS:
            return torch.from_numpy(cells(self.array, rows.numpy(), columns.numpy())).to(device)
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

    @cached_property
    def array(self) -> Values | None:
        return self.values.numpy() if self.values.is_cpu and self.values.is_contiguous() else None

    @property
    def has_products(self) -> bool:
        # In double precision, centring the product afterwards costs no digit that matters.
        is_exact = self.values.is_cpu and self.values.dtype == torch.float64
        return self.multiplies or (is_exact and not self.has_missing)

    def products(self, rows: Tensor, values: Tensor, fill: Tensor) -> Tensor:
        spread = self.values.new_zeros(self.shape[0], values.shape[1])
        spread.index_add_(0, rows.cpu(), values.to(spread))
        return (spread.T @ self.values).T.to(values.device, torch.float64)


class MappedMatrix(DenseMatrix):
    """A file that is mapped into memory. It is meant to stay on disk, however much memory is free."""

    def __init__(self, x: Values, device: torch.device) -> None:
        super().__init__(x, device)
        if device.type == "cpu":
            self.room = min(self.room, ON_DISK_COPY)


class LargeMatrix(MappedMatrix):
    """An array that is too large to copy for each training set."""

    def __init__(self, x: Values, device: torch.device) -> None:
        super().__init__(x, device)
        self.multiplies = device.type == "cpu" and not self.has_missing

    def products(self, rows: Tensor, values: Tensor, fill: Tensor) -> Tensor:
        release_freed_memory()
        return super().products(rows, values, fill)


class SparseMatrix(Matrix):
    """A matrix without its zeros. It stays on the CPU, and only what is taken goes to the device."""

    multiplies = True

    def __init__(self, x: SparseValues) -> None:
        self.values, self.shape, self.room = x, x.shape, ON_DISK_COPY

    def take(self, rows: Tensor, columns: Tensor | None = None) -> Tensor:
        places = np.arange(self.shape[1]) if columns is None else columns.cpu().numpy()
        return torch.as_tensor(self.values.dense(rows.cpu().numpy(), places), device=rows.device)

    def block_rows(self, columns: int) -> int:
        return max(4, 2**21 // max(columns, 1))

    @cached_property
    def has_missing(self) -> bool:
        return bool(missing_counts(self.values).any())

    def moments(self, rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The mean of each column's known values, their squared deviations summed, and their number."""
        mean, squares, known = self.values.moments(rows.cpu().numpy())
        first, second, third = (
            torch.as_tensor(each, device=rows.device)
            for each in (mean.astype(self.values.dtype), squares, known)
        )
        return first, second, third

    def products(self, rows: Tensor, values: Tensor, fill: Tensor) -> Tensor:
        arrays = (each.cpu().contiguous().numpy() for each in (rows, values, fill))
        return torch.as_tensor(self.values.products(*arrays), device=values.device)


#: The matrices that are in use on a GPU, by their source's identity, so that a table is uploaded once.
_UPLOADED: WeakValueDictionary[tuple[int, torch.device], DenseMatrix] = WeakValueDictionary()


def as_matrix(x: Features, device: torch.device) -> Matrix:
    """The matrix for a dataset's features."""
    if isinstance(x, SparseValues):
        return SparseMatrix(x)
    kind = (
        MappedMatrix if isinstance(x, np.memmap) else LargeMatrix if x.nbytes > ON_DISK_COPY else DenseMatrix
    )
    if device.type == "cpu":
        return kind(x, device)
    if (matrix := _UPLOADED.get((id(x), device))) is None:
        matrix = _UPLOADED[id(x), device] = kind(x, device)
    return matrix
