"""What to train, and what comes back."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ...arrays import Floats
from ...constants import DIVERGENCE
from ...penalties.penalty import Strengths
from ...preprocess.design import Design
from ..results import History, Stop
from .and_mask import Mask
from .architecture import Params

SHORTEST_STAGE = 10
# Copying the live columns out of the table costs about an epoch, and is done once a stage.
LEAST_EPOCHS = 3
# A unit with this many inputs, or fewer, learns at the full rate.
FULL_RATE_FAN_IN = 100
#: A stage's loss is the mean of its last few batches.
SCORED_BATCHES = 4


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

    def __hash__(self) -> int:
        # Its first tensor's penalty tells most phases apart, and is far quicker to hash than all.
        return hash((self.penalties[:1], self.steps))

    def penalty(self, name: str) -> Strengths:
        """The strengths of the penalty on the tensor `name`. They are zero if the phase does not list it."""
        return next((penalty for tensor, penalty in self.penalties if tensor == name), Strengths())

    @cached_property
    def selects(self) -> bool:
        """Whether it has a sparse penalty. Without one, a weight of zero does not mark a dead feature."""
        return any(penalty.l1 or penalty.group for _, penalty in self.penalties)

    def stage_from(self, step: int) -> range:
        """The steps of the stage that starts there. Features die fastest at first, so stages start short and
        grow."""
        length = max(SHORTEST_STAGE, LEAST_EPOCHS * self.batches, min(step // 3, self.steps // 8))
        return range(step, min(step + length, self.steps))

    def rates(self, steps: range) -> Floats:
        """The learning rate of each of these steps."""
        start, end = self.span
        cosines = np.cos(np.pi * (start + (end - start) / self.steps * np.arange(steps.start, steps.stop)))
        return np.asarray(self.rate * (self.floor + (1 - self.floor) * (1 + cosines) / 2))

    def rate_factor(self, name: str, fan_in: int) -> float:
        """The step size of a tensor with this many rows, as a multiple of the learning rate."""
        if name == "gate":
            return self.gate_rate_factor
        return math.sqrt(FULL_RATE_FAN_IN / max(fan_in, FULL_RATE_FAN_IN)) if self.by_fan_in else 1.0

    def has_diverged(self, steps: range, design: Design, loss: float, objective: float) -> bool:
        """Whether a model has diverged that ends the stage of these steps with this loss and objective."""
        # The added 1 lets through a training set with one class, whose null loss is 0.
        is_too_high = steps.stop == self.steps and loss > DIVERGENCE * design.null_loss + 1
        return is_too_high or not math.isfinite(objective)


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
        """The inputs that it may use, in order: columns or, with groups, places among the design's
        `usable_groups`."""
        if (groups := self.design.usable_groups) is None:
            return self.design.usable if self.allowed is None else self.allowed.sort().values
        inputs = torch.arange(len(groups.columns), device=self.design.device)
        return inputs if self.allowed is None else inputs[torch.isin(groups.columns, self.allowed)]


@dataclass(eq=False)
class Branch:
    """A point of training that some jobs share, with those that end there and the phases that others go on
    to."""

    job: Job  # one of them, which stands for all
    ending: list[Job] = field(default_factory=list)
    onward: dict[Phase, "Branch"] = field(default_factory=dict)

    def steps(self) -> int:
        """The steps of all phases that follow."""
        return sum(phase.steps + branch.steps() for phase, branch in self.onward.items())

    def longest(self) -> int:
        """The steps that follow for the job with the most."""
        return max((phase.steps + branch.longest() for phase, branch in self.onward.items()), default=0)


def roots_of(jobs: Sequence[Job]) -> list[Branch]:
    """The jobs as trees of phases. Those with the same training set, seed and first phases share a stem."""
    roots: dict[Hashable, Branch] = {}
    for job in jobs:
        branch = roots.setdefault((job.design, job.seed, id(job.allowed), job.start), Branch(job))
        for phase in job.phases:
            branch = branch.onward.setdefault(phase, Branch(job))
        branch.ending.append(job)
    return list(roots.values())
