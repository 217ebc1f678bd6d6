"""A stage of training: a few steps for a batch of models of one shape."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from ...device import bucket
from ...penalties.feature_groups import FeatureGroupPenalty
from ...penalties.group import GroupPenalty
from ...preprocess.design import Matrices
from ..results import HistoryPoint
from .adam import BETA1, BETA2, LEAST_MOMENT, ProximalAdam, StepFactors
from .and_mask import AndMask
from .architecture import INTERCEPT, MeanGradient, Network, Params
from .checkpoint import Checkpoint
from .jobs import SCORED_BATCHES, Phase
from .minibatches import Feed, Layout, stream


@dataclass(frozen=True)
class Turn:
    """One model's part in a stage: `steps` of `phase`, counted from the phase's start."""

    state: Checkpoint
    phase: Phase
    steps: range

    def feed(self) -> Feed:
        """What `minibatches.stream` needs to know to supply this model's rows."""
        state = self.state
        steps = range(state.step, state.step + len(self.steps))
        return Feed(state.job.design, state.columns, state.job.seed, steps, self.phase.batches)


class Lockstep:
    """A batch of models that take their steps together.

    Their tensors are stacked along a leading axis, and the input tensors are padded with zero rows to
    `width`.
    """

    def __init__(self, network: Network, turns: Sequence[Turn], width: int, layout: Layout) -> None:
        self.network, self.turns, self.width, self.layout = network, turns, width, layout
        first = turns[0].state
        self.family, self.device = first.job.design.family, first.job.design.device
        self.full_shapes = network.shapes(width)
        shapes = {
            name: (width if name in network.input_tensors else tensor.shape[0], tensor.shape[1])
            for name, tensor in first.params.items()
        }
        self.penalised: Params = {}
        if any(len(turn.state.job.design.kept) for turn in turns):
            rows = [turn.state.job.design.penalised[turn.state.columns] for turn in turns]
            padded = torch.stack([pad(each, (0, width - len(each)), value=1) for each in rows])
            self.penalised = dict.fromkeys(network.input_tensors, padded[..., None])
        # One upload serves all tensors, since each makes the CPU wait for the device.
        strengths = [[turn.phase.penalty(name) for turn in turns] for name in shapes]
        factors = [
            [turn.phase.rate_factor(name, len(turn.state.params[name])) for turn in turns] for name in shapes
        ]
        rate_factors = dict(
            zip(shapes, torch.tensor(factors, device=self.device)[..., None, None], strict=True)
        )
        by_row = [self.penalised.get(name) for name in shapes]
        self.penalties = dict(
            zip(shapes, GroupPenalty.on_tensors(strengths, self.device, by_row), strict=True)
        )
        groups = [each for turn in turns if (each := turn.state.groups) is not None]
        if groups:
            for name in network.input_tensors:
                self.penalties[name] = FeatureGroupPenalty.on_inputs(self.penalties[name], groups, width)
        self.masks = [turn.phase.mask for turn in turns if turn.phase.mask is not None]
        self.tensors: dict[str, Params] = {"weights": {}, "momentum": {}, "second_moment": {}, "streak": {}}
        for name, shape in shapes.items():
            penalty = self.penalties[name]
            roles = {"weights": shape, "momentum": shape, "second_moment": (shape[0], 1)}
            if self.masks and not penalty.has_group:
                roles["second_moment"] = shape
            if self.masks and not self.masks[0].penalty_first and (penalty.has_l1 or penalty.has_group):
                roles["streak"] = shape
            for role, size in roles.items():
                self.tensors[role][name] = self._stack(role, name, size)
        self.params = self.tensors["weights"]
        self.optimisers = {
            name: ProximalAdam(
                weights,
                self.tensors["momentum"][name],
                self.tensors["second_moment"][name],
                self.penalties[name],
                rate_factors[name],
                self.full_shapes[name][1],
            )
            for name, weights in self.params.items()
        }

    def _column(self, values: Sequence[float]) -> Tensor:
        return torch.tensor(values, dtype=torch.float32, device=self.device)[:, None, None]

    def _stack(self, role: str, name: str, shape: tuple[int, int]) -> Tensor:
        parts = [turn.state.tensors.get(role, {}).get(name) for turn in self.turns]
        whole = [part for part in parts if part is not None and part.shape == shape]
        if len(whole) == len(parts):
            return torch.stack(whole)
        stacked = torch.zeros(len(parts), *shape, device=self.device)
        for index, part in enumerate(parts):
            if part is not None:
                stacked[index, : len(part)] = part
        return stacked

    def _and_mask(self) -> AndMask:
        features = [turn.state.job.design.input_count for turn in self.turns]
        sizes = {
            name: columns
            * self._column(features if name in self.network.input_tensors else [rows] * len(features))
            for name, (rows, columns) in self.full_shapes.items()
        }
        exempt = {name: 1 - rows for name, rows in self.penalised.items()}
        return AndMask(self.masks, self.params, self.penalties, sizes, exempt)

    def _step_factors(self, feeds: Sequence[Feed]) -> Iterator[StepFactors]:
        counts = torch.tensor([list(feed.steps) for feed in feeds], device=self.device).T[..., None, None] + 1
        by_model = np.array([turn.phase.rates(turn.steps) for turn in self.turns], np.float32)
        rates = torch.as_tensor(by_model, device=self.device).T[..., None, None]
        return map(StepFactors, rates, 1 / (1 - BETA1**counts), 1 / (1 - BETA2**counts))

    def run(self, matrices: Matrices) -> list[Checkpoint]:
        """Take the stage's steps and return each model's new state. No step waits for the device."""
        feeds, steps = [turn.feed() for turn in self.turns], len(self.turns[0].steps)
        mask = self._and_mask() if self.masks else None
        patience = self._column([each.patience for each in self.masks])
        scored = 1 if self.layout.whole else min(steps, SCORED_BATCHES)
        loss = torch.zeros(len(feeds), device=self.device)
        batches = zip(
            stream(feeds, self.width, self.layout, matrices), self._step_factors(feeds), strict=True
        )
        for index, ((x, y, weights), factors) in enumerate(batches):
            out, saved = self.network.forward(self.params, x)
            if index >= steps - scored:
                loss += (self.family.loss(out, y) * weights[..., 0]).sum(1) / scored
            if mask is not None:
                voters = weights.shape[1] if mask.per_sample else self.layout.blocks
                mask.begin(weights.view(len(feeds), voters, -1))
            delta = self.family.gradient(out, y).mul_(weights)
            gradients = self.network.backward(self.params, saved, delta, mask or MeanGradient())
            for name, gradient in gradients.items():
                optimiser = self.optimisers[name]
                if mask is not None and mask.penalty_first and name != INTERCEPT:
                    optimiser.step_where(mask.passed[name], gradient, factors)
                    continue
                optimiser.step(gradient, factors)
                if mask is not None and name in self.tensors["streak"]:
                    optimiser.fade(mask.passed[name], self.tensors["streak"][name], patience)
        passed = [None] * len(feeds) if mask is None else mask.share_passed().tolist()
        return list(self._states(loss, passed))

    def _states(self, loss: Tensor, passed: Sequence[float | None]) -> Iterator[Checkpoint]:
        """Split the batch into one checkpoint a model, without its dead features and units."""
        network = self.network
        objectives = sum((self.penalties[name].value(tensor) for name, tensor in self.params.items()), loss)
        for tensor in (*self.tensors["momentum"].values(), *self.tensors["second_moment"].values()):
            torch.ops.aten.hardshrink.out(tensor, LEAST_MOMENT, out=tensor)
        live, wired = network.live(self.params), network.wired_units(self.params)
        for rows in self.penalised.values():
            live |= rows[..., 0] == 0  # kept features always stay
        if isinstance(penalty := self.penalties[network.input_tensors[0]], FeatureGroupPenalty):
            # So does a whole group while any of it is live, so that its size stays the same.
            live = penalty.pooled(live.float()[..., None])[..., 0] > 0
        sizes, (losses, totals) = live.sum(1).tolist(), torch.stack([loss, objectives]).tolist()
        unit_counts = torch.stack([units.sum(1) for units in wired]).tolist() if wired else []
        live_first = live.int().argsort(descending=True, stable=True)
        apart = {
            role: {name: each.unbind() for name, each in by_name.items()}
            for role, by_name in self.tensors.items()
        }
        for index, turn in enumerate(self.turns):
            old, count = turn.state, len(turn.state.columns)
            tensors: dict[str, Params] = {
                role: {
                    name: each[index][:count] if name in network.input_tensors else each[index]
                    for name, each in by_name.items()
                }
                for role, by_name in apart.items()
            }
            step = (old.history[-1].step if old.history else 0) + len(turn.steps)
            history = (*old.history, HistoryPoint(step, totals[index], sizes[index], passed[index]))
            diverged = turn.phase.has_diverged(turn.steps, old.job.design, losses[index], totals[index])
            state = Checkpoint(old.job, old.inputs, tensors, old.step + len(turn.steps), history, diverged)
            if sizes[index] < count and turn.phase.selects:
                state = state.among(network, live_first[index, : sizes[index]])
            widths = _widths([counts[index] for counts in unit_counts])
            if any(width < units.shape[1] for width, units in zip(widths, wired, strict=True)):
                state = state.narrowed(network, [units[index] for units in wired], widths)
            yield state


def _widths(counts: list[int]) -> list[int]:
    """The width to which each layer is narrowed, given its live units. The first layer has its own width
    and the others share one, so that few shapes arise."""
    return [bucket(max(counts[1:]) if layer else count, 16) for layer, count in enumerate(counts)]
