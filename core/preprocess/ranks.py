"""`transform: rank`."""

from dataclasses import dataclass, field, replace
from typing import Self

import torch
from torch import Tensor

from .step import Blocks, Step


@dataclass(frozen=True, kw_only=True)
class Ranks(Step):
    """The share of its column's learned values that lie below a value. An equal one counts half."""

    #: [rows, columns], with each column sorted and its missing values last, as infinity.
    ordered: Tensor = field(default_factory=lambda: torch.empty(0))

    def fitted(self, blocks: Blocks) -> Self:
        return replace(self, ordered=torch.cat(list(blocks())).nan_to_num(torch.inf).T.sort().values.T)

    def apply(self, x: Tensor) -> Tensor:
        ordered, values = self.ordered.T.contiguous(), x.T.contiguous()
        twice_below = torch.searchsorted(ordered, values) + torch.searchsorted(ordered, values, right=True)
        ranks = twice_below.T.to(x.dtype) / (2 * ordered.isfinite().sum(1)).clamp_min(1)
        return ranks.where(~x.isnan(), torch.nan)
