"""`preprocess.normalize`: steps that compare each value with the others of its own sample."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..data.sparse import Features, SparseValues, column_extremes
from ..errors import InputError, listing
from .step import LearnsFrom, Step


@dataclass(frozen=True, kw_only=True)
class Normalisation(Step):
    """A step on the features that share a unit. Each pool of them is normalised by itself."""

    learns_from: LearnsFrom = LearnsFrom.ROW
    #: For each column the number of its pool, or −1 if it is left as it is.
    pools: Tensor

    @abstractmethod
    def normalised(self, x: Tensor) -> Tensor:
        """The values of one pool after the step."""

    def of_sparse(self, x: SparseValues) -> Features:
        """All rows after the step. They stay sparse if their zeros are the lowest values, and stay zero."""
        pools = self.pools.numpy()
        if not self.keeps_zeros or (column_extremes(x)[0, pools >= 0] < 0).any():
            return self.apply(torch.as_tensor(x[:])).numpy()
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
                values[own] = self.with_zeros(torch.as_tensor(packed), width - filled.shape[1]).numpy()[
                    filled
                ]
        return x.with_values(result)

    def with_zeros(self, x: Tensor, zeros: int) -> Tensor:
        """The values of one pool after the step, if each row has this many further zeros."""
        return self.normalised(x)

    @property
    def keeps_zeros(self) -> bool:
        """Whether a zero stays zero where it is its sample's lowest value."""
        return False

    def apply(self, x: Tensor) -> Tensor:
        numbers = self.pools.unique().tolist()
        if len(numbers) == 1 and numbers[0] >= 0:
            return self.normalised(x)
        for number in numbers:
            if number >= 0:
                columns = (self.pools == number).nonzero()[:, 0].to(x.device)
                x[:, columns] = self.normalised(x[:, columns])
        return x

    def needs(self, columns: Tensor) -> Tensor:
        wanted = torch.isin(self.pools, self.pools[columns]) & (self.pools >= 0)
        return wanted.index_fill_(0, columns, True).nonzero()[:, 0]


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

    def with_zeros(self, x: Tensor, zeros: int) -> Tensor:
        known = x.shape[1] - x.isnan().sum(1, keepdim=True)
        ranks = self.normalised(x)
        return torch.where(ranks > 0, (ranks * known + zeros) / (known + zeros), ranks)

    def normalised(self, x: Tensor) -> Tensor:
        # In sorted order, equal values form a run. Its mean place is halfway between its two ends.
        missing = x.isnan()
        ordered, order = x.nan_to_num(torch.inf).sort(1)
        starts = torch.ones_like(missing)
        starts[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
        places = torch.arange(x.shape[1], device=x.device)
        below = (places * starts).cummax(1).values
        above = (places * starts.roll(-1, 1).flip(1)).cummax(1).values.flip(1)
        twice = below + x.shape[1] - above
        if self.floor_at_zero:
            twice *= below > 0
        ranks = twice.to(x.dtype) / (2 * (~missing).sum(1, keepdim=True))
        return torch.empty_like(x).scatter_(1, order, ranks).masked_fill_(missing, torch.nan)


@dataclass(frozen=True, kw_only=True)
class _OfAmounts(Normalisation):
    def check(self, x: Features, features: list[str]) -> None:
        negative = np.flatnonzero((column_extremes(x)[0] < 0) & (self.pools.numpy() >= 0))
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

    def normalised(self, x: Tensor) -> Tensor:
        totals = x.nansum(1, keepdim=True)
        return x.mul_(1e6 / totals.where(totals > 0, 1)).add_(1).log2_()


@dataclass(frozen=True, kw_only=True)
class CentredLogRatio(_OfAmounts):
    """A value's logarithm less the mean of its sample's. A zero is half the sample's least positive value."""

    def normalised(self, x: Tensor) -> Tensor:
        least = x.where(x > 0, torch.inf).amin(1, keepdim=True).nan_to_num_(posinf=1)
        logarithms = x.maximum(least / 2).log_()
        return logarithms.sub_(logarithms.nanmean(1, keepdim=True))
