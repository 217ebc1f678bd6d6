"""`preprocess.normalize`: steps that compare each value with the others of its own sample."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from ..arrays import Array, Values, placed_like, to_numpy
from ..data.sparse import Features, SparseValues, column_extremes
from ..errors import InputError, listing
from .ranks import count_below
from .step import LearnsFrom, Step


@dataclass(frozen=True, kw_only=True)
class Normalisation(Step):
    """A step on the features that share a unit. Each pool of them is normalised by itself, on the CPU."""

    learns_from: LearnsFrom = LearnsFrom.ROW
    #: For each column the number of its pool, or −1 if it is left as it is.
    pools: Array

    @abstractmethod
    def normalised(self, x: Values) -> Values:
        """The values of one pool after the step."""

    def of_sparse(self, x: SparseValues) -> Features:
        """All rows after the step. They stay sparse if their zeros are the lowest values, and stay zero."""
        pools = to_numpy(self.pools)
        if not self.keeps_zeros or (column_extremes(x)[0, pools >= 0] < 0).any():
            return np.asarray(self.apply(x[:]))
        result = x.csr.data.copy()
        for rows, stored in x.pieces():
            values, lengths = result[stored], np.diff(x.csr.indptr[rows.start : rows.stop + 1])
            row_of, pool_of = np.repeat(np.arange(len(lengths)), lengths), pools[x.csr.indices[stored]]
            for pool in np.unique(pools[pools >= 0]):
                own, width = pool_of == pool, int((pools == pool).sum())
                counts = np.bincount(row_of[own], minlength=len(lengths))
                # Each row's stored values, and then at least one of its zeros.
                filled = np.arange(min(counts.max() + 1, width)) < counts[:, None]
                packed = np.zeros(filled.shape, x.dtype)
                packed[filled] = values[own]
                values[own] = self.with_zeros(packed, width - filled.shape[1])[filled]
        return x.with_values(result)

    def with_zeros(self, x: Values, zeros: int) -> Values:
        """The values of one pool after the step, if each row has this many further zeros."""
        return self.normalised(x)

    @property
    def keeps_zeros(self) -> bool:
        """Whether a zero stays zero where it is its sample's lowest value."""
        return False

    def apply(self, x: Array) -> Array:
        values, pools = to_numpy(x), to_numpy(self.pools)
        numbers = np.unique(pools[pools >= 0])
        if len(numbers) == 1 and pools.min() >= 0:
            return placed_like(x, self.normalised(values))
        for number in numbers:
            columns = np.flatnonzero(pools == number)
            values[:, columns] = self.normalised(values.take(columns, axis=1))
        return placed_like(x, values)

    def needs(self, columns: Array) -> Array:
        pools, given = to_numpy(self.pools), to_numpy(columns)
        wanted = np.isin(pools, pools[given]) & (pools >= 0)
        wanted[given] = True
        return placed_like(columns, np.flatnonzero(wanted))


@dataclass(frozen=True, kw_only=True)
class SampleRanks(Normalisation):
    """The share of the sample's known values that lie below a value. An equal one counts half.

    No increasing change of a sample's values, such as another unit or a logarithm, changes these.
    """

    #: Whether a sample's lowest values get rank 0, so that what was not detected does not depend on what was.
    floor_at_zero: bool = False

    @property
    def keeps_zeros(self) -> bool:
        return self.floor_at_zero

    def with_zeros(self, x: Values, zeros: int) -> Values:
        counts = count_below(x, self.floor_at_zero)
        if zeros:
            counts[counts > 0] += zeros
        counts /= x.shape[1] + zeros - np.isnan(x).sum(1, keepdims=True, dtype=x.dtype)
        return counts

    def normalised(self, x: Values) -> Values:
        return self.with_zeros(x, 0)


@dataclass(frozen=True, kw_only=True)
class _OfAmounts(Normalisation):
    def check(self, x: Features, features: list[str]) -> None:
        negative = np.flatnonzero((column_extremes(x)[0] < 0) & (to_numpy(self.pools) >= 0))
        if negative.size:
            raise InputError(
                "preprocess.normalize: cpm and clr need values ≥ 0, and "
                f"{listing((features[at] for at in negative), 4)} has values below. Are the data "
                "logarithms already?"
            )


@dataclass(frozen=True, kw_only=True)
class LogCpm(_OfAmounts):
    """log₂(1 + counts per million of the sample's total)."""

    @property
    def keeps_zeros(self) -> bool:
        return True

    def normalised(self, x: Values) -> Values:
        totals = np.nansum(x, axis=1, keepdims=True)
        x *= 1e6 / np.where(totals > 0, totals, 1)
        x += 1
        return np.log2(x, out=x)


@dataclass(frozen=True, kw_only=True)
class CentredLogRatio(_OfAmounts):
    """A value's logarithm less the mean of its sample's. A zero is half the sample's least positive value."""

    def normalised(self, x: Values) -> Values:
        least = np.nan_to_num(np.where(x > 0, x, np.inf).min(1, keepdims=True), posinf=1)
        np.log(np.maximum(x, least / 2, out=x), out=x)
        known = (~np.isnan(x)).sum(1, keepdims=True)
        x -= np.nansum(x, axis=1, keepdims=True) / np.maximum(known, 1).astype(x.dtype)
        return x
