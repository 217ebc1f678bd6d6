"""What evaluation asks of a method: a grid of settings to try, and many fits at once."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Generic, NamedTuple, TypeVar

from torch import Tensor

from ..arrays import Floats
from ..models.fitted import FittedModel, Predictor
from ..preprocess.design import Design
from ..solvers.results import Advance, Stop, part


@dataclass(frozen=True, order=True)
class Setting:
    """A point of a method's grid. It is relative to the data, so it carries over between training sets.

    A method with more to choose subclasses it. Settings that differ only in their level form a path.
    """

    level: float = 0  # on its path; 0 is the sparsest

    def path_name(self) -> list[str]:
        """The words that tell its path from the others in tuning.csv."""
        return []


P = TypeVar("P", bound=Predictor, covariant=True)
S = TypeVar("S", bound=Setting)


@dataclass(frozen=True)
class TieRule:
    """How to choose among settings whose held-out losses are about equal.

    With few rows the lowest point of a flat curve is mostly noise. The settings within `errors` standard
    errors of it count as equally good, and `size` is the quantile of their numbers of features that is taken.
    """

    errors: float = 0.0
    size: float = 0.0
    #: Instead of by size, the setting with the least value of this is taken.
    distance: Callable[[Any], Any] | None = None
    #: For a choice in two steps: from that setting, the rule among all that have its distance.
    then: "Callable[[Any], TieRule] | None" = None
    margin: float = 0.0  # a loss within this of the lowest is as good, however small its standard error


@dataclass(frozen=True, eq=False)
class Request(Generic[S]):
    """One fit that is asked of a method."""

    design: Design
    setting: S
    seeds: tuple[int, ...]  # one for each member
    trial: bool = False  # only to be scored on an inner fold, so it may be solved less exactly
    allowed: Tensor | None = None  # the only columns that it may use


@dataclass(frozen=True, eq=False)
class Tryout(Generic[S]):
    """Some settings that are to be fitted on an inner fold, only to predict the rows that it holds out."""

    design: Design
    settings: Sequence[S]
    seeds: tuple[int, ...]
    held_out: Tensor  # rows of the design's matrix

    def requests(self) -> list[Request[S]]:
        """One for each setting."""
        return [Request(self.design, setting, self.seeds, trial=True) for setting in self.settings]


class Tried(NamedTuple):
    """What one setting gave on one inner fold."""

    predicted: Floats
    chosen: dict[str, float]
    size: int  # of its support
    stop: Stop


class Method(ABC, Generic[P, S]):
    """A way to fit models of type P, with settings of type S."""

    members: int = 1
    #: Whether it keeps to `max_features` and refits on ranked panels by itself. `Capped` does so for the
    #: others.
    makes_panels: bool = False
    #: Whether its fits can be cut to shorter panels. A map's extent follows from its own rule.
    shortens: bool = True
    #: The environments that a fit needs, which the inner folds then leave it.
    least_environments: int = 1
    #: A path is tried down to each of these levels in turn, for as long as the held-out loss may still fall.
    depths: tuple[float, ...] = (math.inf,)

    @abstractmethod
    def grid(self, design: Design) -> list[S]:
        """The settings to try, simplest first. With one, nothing is tuned."""

    @abstractmethod
    def fit(self, requests: Sequence[Request[S]], advance: Advance) -> Sequence[P]:
        """The model for each request."""

    def try_out(self, tryouts: Sequence[Tryout[S]], advance: Advance) -> list[list[Tried]]:
        """What each setting of each tryout gives. A method overrides this if it can do without the models."""
        fits = iter(self.fit([request for each in tryouts for request in each.requests()], advance))
        return [
            [
                Tried(fit.on(each.design.matrix, each.held_out), fit.chosen, len(fit.support), fit.stop)
                for fit in islice(fits, len(each.settings))
            ]
            for each in tryouts
        ]

    def depth(self, design: Design, setting: S) -> float:
        """How far along its path a setting is, as far as the `depths` go."""
        return setting.level

    def path(self, design: Design, chosen: S) -> list[S]:
        """The settings that differ from this one only in how many features they let in, the sparsest
        first."""
        return [each for each in self.grid(design) if replace(each, level=chosen.level) == chosen] or [chosen]

    def calibrates(self, design: Design) -> bool:
        """Whether its probabilities or risks get a calibration from the inner folds. Only a `FittedModel`
        takes one."""
        return design.gives_portable_score

    def tie_rule(self, design: Design) -> TieRule:
        """How to choose among settings that do about equally well on this training set's inner folds."""
        return TieRule()

    def inner_folds(self, rows: int) -> int:
        """The number of inner folds for this many training rows."""
        return 5 if rows <= 5000 else 3


class Wrapper(Method[FittedModel, Any]):
    """Another method, changed only in what a subclass overrides."""

    def __init__(self, method: Method[FittedModel, Any]) -> None:
        self.method = method
        self.members, self.depths = method.members, method.depths
        self.least_environments = method.least_environments

    def grid(self, design: Design) -> list[Any]:
        return self.method.grid(design)

    def depth(self, design: Design, setting: Any) -> float:
        return self.method.depth(design, setting)

    def path(self, design: Design, chosen: Any) -> list[Any]:
        return self.method.path(design, chosen)

    def calibrates(self, design: Design) -> bool:
        return self.method.calibrates(design)

    def tie_rule(self, design: Design) -> TieRule:
        return self.method.tie_rule(design)

    def inner_folds(self, rows: int) -> int:
        return self.method.inner_folds(rows)


def fit_some(
    method: Method[P, S], some: list[Request[S]], among: int, advance: Advance
) -> dict[Request[S], P]:
    """The models for a part of `among` requests, which may be none of them."""
    if not some:
        return {}
    return dict(zip(some, method.fit(some, part(advance, len(some) / among)), strict=True))
