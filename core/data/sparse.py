"""Features that are mostly zero, as single cells' counts are, held without their zeros."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..arrays import Flags, Floats, Rows, Values
from .precision import LARGEST_WHOLE, extremes

CELLS_AT_ONCE = 2**22


class SparseValues:
    """A matrix in SciPy's CSR format that is indexed as an array is, and then gives a dense array."""

    def __init__(self, csr: Any) -> None:
        self.csr = csr
        self.shape: tuple[int, int] = csr.shape
        self.dtype: np.dtype[Any] = csr.dtype
        self.nbytes: int = csr.data.nbytes + csr.indices.nbytes

    @classmethod
    def averaging(cls, csr: Any, owners: Rows) -> "SparseValues":
        """The matrix whose column j is the mean of the columns whose owner is j."""
        counts = np.bincount(owners)
        single = csr.dtype == np.float32 or not (np.abs(extremes(csr.data)) > LARGEST_WHOLE).any()
        data, indices = csr.data.astype(np.float32 if single else np.float64, copy=False), csr.indices
        if not np.array_equal(owners, np.arange(len(owners))):
            data = data / counts[owners].astype(data.dtype)[indices]
            indices = owners.astype(indices.dtype)[indices]
        result = type(csr)((data, indices, csr.indptr.copy()), (csr.shape[0], len(counts)))
        if result.nnz < 2**31:
            result.indices, result.indptr = (
                each.astype(np.int32, copy=False) for each in (indices, result.indptr)
            )
        result.sum_duplicates()
        return cls(result)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> Values:
        """The key is rows, or rows and columns. Two arrays must be as `np.ix_` makes them."""
        pair = key if isinstance(key, tuple) else (key, slice(None))
        rows, columns = (np.arange(size)[each] for size, each in zip(self.shape, pair, strict=True))
        shape = [each.size for each in (rows, columns) if each.ndim]
        return self.dense(rows.ravel(), columns.ravel()).reshape(shape)[()]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Values:
        return np.asarray(self[:], dtype)

    def dense(self, rows: Rows, columns: Rows) -> Values:
        """A copy of some rows and columns, with its zeros."""
        if (size := len(rows) * len(columns)) > 16 * CELLS_AT_ONCE:
            import torch  # late, since reading a run must not load it

            from ..device import require

            work = f"Holding {len(rows):,} × {len(columns):,} sparse values with their zeros"
            require(size * self.dtype.itemsize, torch.device("cpu"), work)
        distinct, order = np.unique(columns, return_inverse=True)
        result = self.sums(rows, distinct, np.arange(len(distinct)))
        return result if np.array_equal(distinct, columns) else result[:, order]

    def sums(self, rows: Rows, columns: Rows, sets: Rows) -> Values:
        """For some rows, the sum over each set of these columns. `sets` numbers them from 0."""
        from .sparse_loops import gather

        places = np.full(self.shape[1], -1, np.int32)
        places[columns] = sets
        result = np.zeros((len(rows), sets.max(initial=-1) + 1), self.dtype)
        self._in_threads(len(rows), lambda part: gather(*self._arrays, rows[part], places, result[part]))
        return result

    def take(self, places: Sequence[int] | Rows, axis: int) -> "SparseValues":
        """Some rows or columns, still without their zeros."""
        return SparseValues(self.csr[:, places] if axis else self.csr[places])

    def with_cells(self, rows: Rows, columns: Rows, values: Floats) -> "SparseValues":
        """A copy in which these cells have other values."""
        csr = self.csr.copy()
        with warnings.catch_warnings(action="ignore"):  # that a cell which is not stored is slow to set
            csr[rows, columns] = values
        return SparseValues(csr)

    def stored_counts(self, rows: Rows) -> Floats:
        """For each column, how many of these rows are not zero."""
        from .sparse_loops import deviations

        return np.asarray(deviations(*self._arrays, rows, np.zeros(self.shape[1]))[:, :2].sum(1))

    def with_values(self, values: Values) -> "SparseValues":
        """The matrix with other values in the places of those that it stores."""
        return SparseValues(type(self.csr)((values, self.csr.indices, self.csr.indptr), self.shape))

    def pieces(self) -> Iterator[tuple[slice, slice]]:
        """A few rows at a time, and the places of their stored values."""
        step = max(1, CELLS_AT_ONCE * len(self) // (4 * max(self.csr.nnz, 1)))
        for start in range(0, len(self), step):
            end = min(start + step, len(self))
            yield slice(start, end), slice(self.csr.indptr[start], self.csr.indptr[end])

    @cached_property
    def summary(self) -> Floats:
        """Of each column: its lowest and highest known value, and how many values are nonzero and missing."""
        from .sparse_loops import summarise

        return np.asarray(summarise(*self._arrays, self.shape[1]))

    def moments(self, rows: Rows) -> tuple[Floats, Floats, Floats]:
        """The mean of each column's known values, their squared deviations summed, and their number."""
        from .sparse_loops import deviations

        def sums(centre: Floats) -> Floats:
            parts = self._in_threads(len(rows), lambda part: deviations(*self._arrays, rows[part], centre))
            return np.asarray(np.sum(parts, axis=0)).T

        # Deviations from a column's lowest value lose no digits to an offset, and are 0 if it is constant.
        pivot = np.nan_to_num(self.summary[0])
        stored, missing, total, squares = sums(pivot)
        zeros, known = len(rows) - stored - missing, len(rows) - missing
        total, squares = total - zeros * pivot, squares + zeros * pivot**2
        shift = total / np.maximum(known, 1)
        return pivot + shift, np.maximum(squares - total * shift, 0), known

    def products(self, rows: Rows, values: NDArray[np.float32], fill: Values) -> Floats:
        """Xᵀ·values over these rows, where a missing value of X counts as its column's `fill`."""
        from .sparse_loops import multiply

        parts = self._in_threads(
            len(rows), lambda part: multiply(*self._arrays, rows[part], values[part], fill)
        )
        return np.asarray(np.sum(parts, axis=0))

    @property
    def _arrays(self) -> tuple[Any, Any, Any]:
        return self.csr.indptr, self.csr.indices, self.csr.data

    def _in_threads(self, count: int, work: Callable[[slice], Any]) -> list[Any]:
        """The results for some parts of this many rows, one for each thread if there is enough to do."""
        from ..cores import cores

        threads = min(cores(), 1 + count * self.csr.nnz // (len(self) * CELLS_AT_ONCE))
        edges = np.linspace(0, count, threads + 1).astype(int)
        with ThreadPoolExecutor(threads) as pool:
            return list(pool.map(work, map(slice, edges, edges[1:])))


#: A dataset's features.
Features = Values | SparseValues


def joined(parts: Sequence[Features], axis: int) -> Features:
    """These features one below the other, or side by side. They are sparse if any part is."""
    if len(parts) == 1:
        return parts[0]
    if not any(isinstance(part, SparseValues) for part in parts):
        return np.concatenate(parts, axis)
    from scipy import sparse

    matrices = [part.csr if isinstance(part, SparseValues) else sparse.csr_array(part) for part in parts]
    return SparseValues((sparse.vstack, sparse.hstack)[axis](matrices, format="csr"))


def cells(x: Features, rows: Rows, columns: Rows) -> Values:
    """A dense copy of these columns of these rows."""
    if isinstance(x, SparseValues) or not x.flags.c_contiguous:
        return np.asarray(x[np.ix_(rows, columns)])
    return np.asarray(x.take(np.add.outer(rows * x.shape[1], columns)))  # several times faster


def with_cells(x: Features, rows: Rows, columns: Rows, values: Floats) -> Features:
    """A copy in which these cells have other values, or `x` itself if there are none."""
    if not len(rows):
        return x
    if isinstance(x, SparseValues):
        return x.with_cells(rows, columns, values)
    result = np.array(x)
    result[rows, columns] = values
    return result


def dense_columns(x: Features, columns: Rows) -> Iterator[tuple[Rows, Values]]:
    """A few of these columns at a time, and a copy of their values."""
    if not len(columns):
        return
    step = 1 + CELLS_AT_ONCE // len(x)
    # Columns are cut from this format without a pass over all the others.
    by_column = x.csr[:, columns].tocsc() if isinstance(x, SparseValues) else None
    for start in range(0, len(columns), step):
        own = slice(start, start + step)
        yield columns[own], x[:, columns[own]] if by_column is None else by_column[:, own].toarray()


def each_column(x: Features, columns: Rows) -> Iterator[tuple[int, Values]]:
    """Each of these columns, and a copy of its values."""
    for some, values in dense_columns(x, columns):
        yield from zip(some.tolist(), values.T, strict=True)


def column_extremes(x: Features) -> Values:
    """Each column's lowest and highest known value, as two rows."""
    if isinstance(x, SparseValues):
        return x.summary[:2]
    return extremes(x)


def row_totals(x: Features, columns: Flags) -> Floats:
    """Each row's sum of its known values in these columns."""
    if not isinstance(x, SparseValues):
        return np.asarray(np.nansum(x, axis=1, where=columns), np.float64)
    known = x.with_values(np.nan_to_num(x.csr.data)) if x.summary[3].any() else x
    return np.asarray(known.csr @ columns.astype(x.dtype), np.float64)


def missing_counts(x: Features) -> Rows:
    """How many values each column lacks."""
    if isinstance(x, SparseValues):
        return np.asarray(x.summary[3], np.int64)
    step = 1 + CELLS_AT_ONCE // x.shape[1]
    return np.asarray(np.sum([np.isnan(x[at : at + step]).sum(0) for at in range(0, len(x), step)], axis=0))
