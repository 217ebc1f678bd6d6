"""What to train, and what comes back."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum

from torch import Tensor

from .design import Design
from .mask import Mask
from .network import Params
from .penalty import Penalty

#: Told, as work is done, what share of the whole call it was.
Advance = Callable[[float], None]


@dataclass(frozen=True)
class Phase:
    """A stretch of proximal Adam under one objective and one gradient rule."""

    penalties: tuple[tuple[str, Penalty], ...]  # by tensor; the others are free
    steps: int
    batches: int  # in an epoch
    rate: float
    #: The learning rate follows half a cosine, from 1 to `floor`; this phase covers `span` of it.
    floor: float = 1.0
    span: tuple[float, float] = (0.0, 1.0)
    #: Slow the weights of units with many live inputs, whose steps add up.
    by_fan_in: bool = False
    #: The gates' step size, as a multiple of the learning rate.
    gate_pace: float = 1.0
    mask: Mask | None = None
    #: Whether a dead feature may return when its gradient outweighs its penalty.
    revive: bool = True

    def penalty(self, name: str) -> Penalty:
        return next((penalty for tensor, penalty in self.penalties if tensor == name), Penalty())


class Stop(Enum):
    """Why a fit ended."""

    CONVERGED = "converged"
    SCHEDULE = "schedule"  # it took the steps that were planned
    LIMIT = "limit"  # it ran out of steps while it was still improving
    DIVERGED = "diverged"


@dataclass(frozen=True)
class Record:
    """One point of a fit's history."""

    step: int
    objective: float
    support: int
    kept: float | None = None  # the share of gradients that the mask let through


@dataclass(frozen=True, eq=False)
class Member:
    """One fitted network. Its input tensors have a row for each of `columns`, its support."""

    columns: Tensor
    params: Params
    stop: Stop
    history: tuple[Record, ...]


@dataclass(frozen=True, eq=False)
class Job:
    """One model to train. Jobs that agree in all but their later phases share the earlier ones."""

    design: Design
    seed: int
    phases: tuple[Phase, ...]
    allowed: Tensor | None = None  # the only columns that it may use
    start: Member | None = None  # instead of random weights
