"""`transform: log`."""

from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Self

import numpy as np

from ..arrays import Array, namespace
from ..data.sparse import Features, column_extremes
from ..errors import InputError, listing
from .step import Blocks, Step


@dataclass(frozen=True, kw_only=True)
class Logarithm(Step):
    """log max(x, floor), where a column's floor is half its least positive value."""

    #: A column whose floor is 0 is left as it is.
    floor: Array = field(default_factory=lambda: np.empty(0))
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
        by_block = (namespace(x).amin(namespace(x).where(x > 0, x, np.inf), axis=0) for x in blocks())
        least = next(by_block)
        xp = namespace(least)
        least = reduce(xp.minimum, by_block, least)
        least[list(self.spared)] = 0
        return replace(self, floor=xp.nan_to_num(least, posinf=0) / 2)

    def apply(self, x: Array) -> Array:
        xp, raised = namespace(x), x.clip(self.floor, None)
        with np.errstate(divide="ignore"):
            return xp.where(self.floor > 0, xp.log(raised, out=raised), x)
