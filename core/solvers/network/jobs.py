"""What to train, and what comes back."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from ...penalties.penalty import Strengths
from ...preprocess.design import Design
from ..results import History, Stop
from .and_mask import Mask
from .architecture import Params


@dataclass(frozen=True)
class Phase:
    """A stretch of proximal Adam under one objective and one gradient rule."""

    penalties: tuple[tuple[str, Strengths], ...]  # by tensor; the others have no penalty
    steps: int
    batches: int  # mini-batches in an epoch
    rate: float  # the highest learning rate
    #: The learning rate follows half a cosine, from 1 to `floor`; this phase covers `span` of it.
    floor: float = 1.0
    span: tuple[float, float] = (0.0, 1.0)
    #: Slow the weights of units with many live inputs, whose steps add up.
    by_fan_in: bool = False
    #: The gates' step size, as a multiple of the learning rate.
    gate_rate_factor: float = 1.0
    mask: Mask | None = None
    #: Whether a dead feature may return when its gradient outweighs its penalty.
    revive: bool = True

    def penalty(self, name: str) -> Strengths:
        """The strengths of the penalty on the tensor `name`. They are zero if the phase does not list it."""
        return next((penalty for tensor, penalty in self.penalties if tensor == name), Strengths())


@dataclass(frozen=True, eq=False)
class Member:
    """One fitted network. Its input tensors have a row for each of `columns`, its support."""

    columns: Tensor
    params: Params
    stop: Stop
    history: History
    groups: Tensor | None = None  # the labels of the groups that it uses, if its design has groups


@dataclass(frozen=True, eq=False)
class Job:
    """One model to train. Jobs that agree in all but their later phases share the earlier ones."""

    design: Design
    seed: int
    phases: tuple[Phase, ...]
    allowed: Tensor | None = None  # the only columns that it may use
    #: A warm start, in place of random weights. Its `columns` are inputs.
    start: Member | None = None

    @cached_property
    def usable(self) -> Tensor:
        """The inputs that it may use: columns or, with groups, places among the design's `usable_groups`."""
        if (groups := self.design.usable_groups) is None:
            return self.design.usable if self.allowed is None else self.allowed
        inputs = torch.arange(len(groups.columns), device=self.design.device)
        return inputs if self.allowed is None else inputs[torch.isin(groups.columns, self.allowed)]
