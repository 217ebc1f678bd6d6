"""`transform: log`."""

from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Self

import numpy as np
import torch
from torch import Tensor

from ..data.sparse import Features, column_extremes
from ..errors import InputError, listing
from .step import Blocks, Step


@dataclass(frozen=True, kw_only=True)
class Logarithm(Step):
    """log max(x, floor), where a column's floor is half its least positive value."""

    #: A column whose floor is 0 is left as it is.
    floor: Tensor = field(default_factory=lambda: torch.empty(0))
    spared: tuple[int, ...] = ()

    def check(self, x: Features, features: list[str]) -> None:
        negative = np.setdiff1d(np.flatnonzero(column_extremes(x)[0] < 0), self.spared)
        if negative.size:
            raise InputError(
                "preprocess.transform: log needs values ≥ 0, and "
                f"{listing((features[at] for at in negative), 4)} "
                "go below. Are the data logarithms already?"
            )

    def fitted(self, blocks: Blocks) -> Self:
        least = reduce(torch.minimum, (x.where(x > 0, torch.inf).amin(0) for x in blocks()))
        least[list(self.spared)] = 0
        return replace(self, floor=least.nan_to_num(posinf=0) / 2)

    def apply(self, x: Tensor) -> Tensor:
        return torch.where(self.floor > 0, x.clamp_min(self.floor).log_(), x)
