"""What evaluation asks of a method: a grid of settings to try, and many fits at once."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from ..engine.design import Design, cut
from ..engine.plan import Advance, Stop

Floats = NDArray[np.float64]

CELLS_AT_ONCE = 2**24  # of a table, for predictions and importances


@dataclass(frozen=True)
class Setting:
    """A point of a method's grid. It is relative to the data, so it carries over between training sets."""

    level: float = 0  # on the path of penalties; 0 is the sparsest
    blend: float = 0.0  # how much ℓ₂ goes with the ℓ₁
    relaxed: bool = False  # trained on, with lighter penalties, on the features that are left
    threshold: float = 0.0  # the mask's τ
    #: Numbers to use in place of the spec's own penalties, so that a sweep's runs can share a batch.
    given: tuple[tuple[str, float], ...] = ()


@dataclass(frozen=True)
class Slack:
    """With few rows the lowest point of a flat curve is mostly noise. The settings within `errors`
    standard errors of it count as equally good, and `size` is the quantile of their sizes that is taken."""

    errors: float = 0.0
    size: float = 0.0


@dataclass(frozen=True, eq=False)
class Request:
    design: Design
    setting: Setting
    seeds: tuple[int, ...]  # one for each member
    trial: bool = False  # only to be scored on an inner fold, so it may be solved less exactly
    allowed: Tensor | None = None  # the only columns that it may use


class Predictor(ABC):
    """A fitted model, with its preprocessing."""

    #: The columns that it needs in order to predict, in order.
    support: Tensor
    stop: Stop
    #: The values of the penalties and other choices, by their names in the spec.
    chosen: dict[str, float]

    @abstractmethod
    def predict(self, raw: Tensor) -> Floats:
        """From the support's raw values, which it may overwrite: a row of probabilities, or of one number."""

    def on(self, table: Tensor, rows: Tensor) -> Floats:
        blocks = rows.split(max(1, CELLS_AT_ONCE // max(len(self.support), 1)))
        return np.concatenate([self.predict(cut(table, block, self.support)) for block in blocks])


P = TypeVar("P", bound=Predictor, covariant=True)


class Method(ABC, Generic[P]):
    members: int = 1
    #: Whether its probabilities get a temperature from the inner folds. Only a `Fit` takes one.
    calibrated: bool = False
    #: The path is tried down to each of these levels in turn, for as long as the held-out loss may
    #: still fall.
    depths: tuple[float, ...] = (math.inf,)

    @abstractmethod
    def grid(self, design: Design) -> list[Setting]:
        """The settings to try, simplest first. With one, nothing is tuned."""

    @abstractmethod
    def fit(self, requests: Sequence[Request], advance: Advance) -> Sequence[P]: ...

    def predictions(self, fits: Sequence[Predictor], design: Design, rows: Tensor) -> Floats:
        """What each of these fits, all on `design`, predicts for other rows of its table."""
        return np.stack([fit.on(design.table, rows) for fit in fits])

    def path(self, design: Design, chosen: Setting) -> list[Setting]:
        """The settings that differ from this one only in how many features they let in, the sparsest
        first."""
        return [each for each in self.grid(design) if replace(each, level=chosen.level) == chosen] or [chosen]

    def slack(self, design: Design) -> Slack:
        return Slack()

    def inner_folds(self, rows: int) -> int:
        return 5 if rows <= 5000 else 3


class Wrapper(Method[P]):
    """Another method, changed only in what a subclass overrides."""

    def __init__(self, method: Method[P]) -> None:
        self.method = method
        self.members, self.calibrated, self.depths = method.members, method.calibrated, method.depths

    def grid(self, design: Design) -> list[Setting]:
        return self.method.grid(design)

    def predictions(self, fits: Sequence[Predictor], design: Design, rows: Tensor) -> Floats:
        return self.method.predictions(fits, design, rows)

    def path(self, design: Design, chosen: Setting) -> list[Setting]:
        return self.method.path(design, chosen)

    def slack(self, design: Design) -> Slack:
        return self.method.slack(design)

    def inner_folds(self, rows: int) -> int:
        return self.method.inner_folds(rows)


def part(advance: Advance, share: float) -> Advance:
    """The progress callback of a step that is `share` of its caller's work."""
    return lambda done: advance(done * share)
