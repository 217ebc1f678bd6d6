"""What a step of preprocessing declares and does."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, fields, replace
from enum import Enum
from typing import Self

from ..arrays import Array
from ..data.sparse import Features

#: Each call gives the same rows anew, a block at a time. A block may be overwritten.
Blocks = Callable[[], Iterable[Array]]


class LearnsFrom(Enum):
    """The rows whose values bear on what a step does to a row. No step sees an outcome."""

    ROW = "the row itself"
    TRAINING_ROWS = "the training rows"
    #: Those of its environment that are training rows, or all of them if none is.
    ENVIRONMENT = "the rows of its environment"


@dataclass(frozen=True, kw_only=True)
class Step(ABC):
    """One step of preprocessing. Each array that it has learned has the columns as its last axis."""

    learns_from: LearnsFrom = LearnsFrom.TRAINING_ROWS

    def check(self, x: Features, features: list[str]) -> None:
        """Raise an InputError if the step cannot take these values."""
        return

    def fitted(self, blocks: Blocks) -> Self:
        """The step with what it learns from these rows."""
        return self

    @abstractmethod
    def apply(self, x: Array) -> Array:
        """The rows after this step. It may overwrite `x`, and leaves missing values missing unless it says
        so."""

    def needs(self, columns: Array) -> Array:
        """The columns that the step must be given in order to give these."""
        return columns

    def learned(self) -> dict[str, Array]:
        """What the step has learned, by name."""
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        return {name: value for name, value in values.items() if getattr(value, "ndim", 0)}

    def converted(self, change: Callable[[Array], Array]) -> Self:
        """The same step, with this change made to each array that it has learned."""
        return replace(self, **{name: change(value) for name, value in self.learned().items()})

    def select(self, columns: Array) -> Self:
        """The same step for these columns alone."""
        return self.converted(lambda value: value[..., columns])


def numbered(blocks: Blocks) -> Iterator[tuple[slice, Array]]:
    """Each block, with the places of its rows among all."""
    start = 0
    for x in blocks():
        yield slice(start, start + len(x)), x
        start += len(x)
