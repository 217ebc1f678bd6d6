"""Take a tree of jobs through its phases by the compiled loops."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import torch

from ....cores import StepReports
from ....preprocess.design import Matrices
from ...loops.losses import KINDS
from ...results import History, HistoryPoint
from ..architecture import INTERCEPT, Network
from ..checkpoint import RETURN_AT, RETURN_ROOM, Checkpoint
from ..dense import Dense
from ..jobs import SCORED_BATCHES, Branch, Job, Member, Phase
from ..minibatches import Batches, Layout
from . import packed
from .packed import Packed
from .passes import ACTIVATIONS
from .stage import Rows, entry_excess, pruned, take_steps, widened
from .update import FAN_OUT, RATE_FACTOR

SLOTS_AT_ONCE = 2**17  # of the mini-batches that are dealt ahead


def train_tree(
    network: Network, root: Branch, matrices: Matrices, progress: StepReports
) -> dict[Job, Member]:
    """The fitted network of each job of this tree."""
    return _Tree(network, root, matrices, progress).members()


@dataclass(frozen=True)
class _State:
    """A model between two stages."""

    model: Packed
    step: int = 0
    history: History = ()
    diverged: bool = False

    def copy(self) -> "_State":
        """One whose training leaves this as it is."""
        return replace(self, model=Packed(*map(np.copy, self.model)))


class _Tree:
    """The training of the jobs that share a training set and a start."""

    def __init__(self, network: Network, root: Branch, matrices: Matrices, progress: StepReports) -> None:
        self.network, self.root, self.matrices, self.progress = network, root, matrices, progress
        self.job, self.design = root.job, root.job.design
        self.names = _names(network)
        self.activation = ACTIVATIONS.index(network.activation if isinstance(network, Dense) else "relu")
        #: The columns that the job may use. A packed model's inputs are places among them.
        self.usable = self.job.usable
        self.x = matrices(self.design, self.usable).numpy()
        self.penalised = (
            self.design.penalised[self.usable].numpy() if len(self.design.kept) else np.zeros(0, np.float32)
        )
        self.dealt = lru_cache(1)(self._dealt)

    def members(self) -> dict[Job, Member]:
        """The fitted network of each of its jobs."""
        members: dict[Job, Member] = {}
        waiting = [(self.root, self._initial())]
        while waiting:
            branch, state = waiting.pop()
            if branch.ending:
                members |= dict.fromkeys(branch.ending, self._member(state))
            # The last branch may overwrite the state.
            for left, (phase, onward) in zip(
                reversed(range(len(branch.onward))), branch.onward.items(), strict=True
            ):
                waiting.append((onward, self._after(phase, state.copy() if left else state)))
        self.dealt.cache_clear()
        return members

    def _initial(self) -> _State:
        start = Checkpoint.initial(self.network, self.job, self.matrices)
        tensors = [start.params.get(name, torch.empty(0, 1)) for name in self.names]
        shapes, weights = (
            np.array([each.shape for each in tensors]),
            torch.cat([each.flatten() for each in tensors]).numpy(),
        )
        moments = np.zeros_like(weights), np.zeros(shapes[:, 0].sum(), np.float32)
        return _State(
            Packed(shapes, torch.searchsorted(self.usable, start.inputs).numpy(), weights, *moments),
            history=start.history,
        )

    def _member(self, state: _State) -> Member:
        shapes, weights = state.model.shapes, state.model.weights
        parts = np.split(weights, shapes.prod(1).cumsum()[:-1])
        params = {
            name: torch.from_numpy(part.reshape(shape))
            for name, part, shape in zip(self.names, parts, shapes, strict=True)
            if name
        }
        inputs = self.usable[state.model.inputs]
        return Checkpoint(
            self.job, inputs, {"weights": params}, state.step, state.history, state.diverged
        ).member(self.network)

    def _after(self, phase: Phase, state: _State) -> _State:
        """The state after a phase. The one that is given is overwritten."""
        rules, rates, done = self._rules(phase), phase.rates(range(phase.steps)), 0
        while done < phase.steps and not state.diverged:
            model, steps = self._revived(phase, state.model), phase.stage_from(done)
            rules[:, RATE_FACTOR] = list(map(phase.rate_factor, self.names, model.shapes[:, 0].tolist()))
            data = self._rows(phase, range(state.step, state.step + len(steps)))
            scored = min(len(data.places), SCORED_BATCHES)
            loss = take_steps(
                model,
                self.activation,
                rules,
                rates[done : steps.stop],
                state.step,
                data,
                scored,
                self.progress.stop,
            )
            model, penalty, size = pruned(model, rules, data, phase.selects)
            point = HistoryPoint(
                (state.history[-1].step if state.history else 0) + len(steps), loss + penalty, size
            )
            diverged = phase.has_diverged(steps, self.design, loss, point.objective)
            state, done = (
                _State(model, state.step + len(steps), (*state.history, point), diverged),
                steps.stop,
            )
            self.progress(len(steps))
        self.progress(phase.steps - done)
        return state

    def _rules(self, phase: Phase) -> Any:
        rules, penalties = np.zeros((len(self.names), FAN_OUT + 1), np.float32), dict(phase.penalties)
        rules[:, FAN_OUT] = self._fan_outs
        for rule, name in zip(rules, self.names, strict=True):
            if (penalty := penalties.get(name)) is not None:
                rule[:RATE_FACTOR] = penalty.l1, penalty.group, penalty.l2
        return rules

    @cached_property
    def _fan_outs(self) -> list[int]:
        shapes = self.network.shapes(len(self.usable))
        return [shapes[name][1] if name else 1 for name in self.names]

    def _rows(self, phase: Phase, steps: range) -> Rows:
        """The mini-batches of these steps. They are dealt ahead, and the phases of the tree share them."""
        if phase.batches == 1:
            return self.dealt(1, range(1))
        size = max(SLOTS_AT_ONCE * phase.batches // len(self.design), 1)
        start = steps.start // size * size
        ahead = self.dealt(phase.batches, range(start, min(max(start + size, steps.stop), self._longest)))
        own = slice(steps.start - start, steps.stop - start)
        return Rows(*ahead[:3], ahead.places[own], ahead.targets[own], ahead.weights[own])

    @cached_property
    def _longest(self) -> int:
        return self.root.longest()

    def _dealt(self, batches: int, steps: range) -> Rows:
        return self._as_rows(
            Batches.of(self.design, self.job.seed, steps, batches, Layout.of(self.design, batches, False))
        )

    @cached_property
    def _all_rows(self) -> Rows:
        design = self.design
        return self._as_rows(
            Batches(torch.arange(len(design))[None], design.y[None], design.weights[None] / len(design))
        )

    def _as_rows(self, batches: Batches) -> Rows:
        arrays = (each.contiguous().numpy() for each in (batches.places, batches.targets.mT, batches.weights))
        return Rows(self.x, self.penalised, KINDS[type(self.design.family)], *arrays)

    def _revived(self, phase: Phase, model: Packed) -> Packed:
        """As `Checkpoint.revived`."""
        if not (self.network.revives and phase.revive) or len(model.inputs) == len(self.usable):
            return model
        penalty = phase.penalty(self.names[packed.WEIGHT]).times(RETURN_AT, 1)
        excess = entry_excess(model, self.activation, float(penalty.l1), float(penalty.group), self._all_rows)
        excess[model.inputs] = 0
        if not len(returning := np.flatnonzero(excess > 0)):
            return model
        returning = returning[np.argsort(-excess[returning])[: max(RETURN_ROOM, len(model.inputs))]]
        inputs = np.append(model.inputs, returning)
        order = inputs.argsort()
        return widened(model, inputs[order], np.where(order < len(model.inputs), order, -1))  # type: ignore[no-any-return]


def _names(network: Network) -> list[str]:
    """The name of each tensor of the packed layout. One that the architecture lacks has an empty name."""
    shapes = network.shapes(1)
    layers = range(sum(name.startswith("weight") for name in shapes))
    names = [
        "gate",
        "mix",
        INTERCEPT,
        *(f"{role}{layer}" for layer in layers for role in ("weight", "bias", "head")),
    ]
    if isinstance(network, Dense):
        names[packed.INTERCEPT], names[-2] = "", INTERCEPT
    return [name if name in shapes else "" for name in names]
