"""A stage of proximal Adam: a few steps for a batch of models of one shape.

The second moment is shared along each row. A row then has one step size, which makes the group's
proximal step exact and spares most passes over the widest matrix.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.linalg import vector_norm
from torch.nn.functional import hardshrink

from .batches import Feed, Layout, stream
from .mask import AndMask
from .network import INTERCEPT, MeanGradient, Network, Params
from .penalty import Penalties
from .plan import Phase, Record
from .state import State

BETA1, BETA2, EPSILON = 0.9, 0.99, 1e-8
# A unit with this many inputs, or fewer, learns at the full rate.
FULL_RATE_FAN_IN = 100
# A fit whose loss ends this many times above the featureless model's has diverged.
DIVERGENCE = 10


@dataclass(frozen=True)
class Turn:
    """One model's part in a stage: `steps` of `phase`, counted from the phase's start."""

    state: State
    phase: Phase
    steps: range

    def rates(self) -> list[float]:
        phase, (start, end) = self.phase, self.phase.span
        along = (start + (end - start) * step / phase.steps for step in self.steps)
        return [
            phase.rate * (phase.floor + (1 - phase.floor) * (1 + math.cos(math.pi * at)) / 2) for at in along
        ]


class Stage:
    """The models' tensors stacked along a leading axis, the input tensors padded with zero rows to `width`."""

    def __init__(self, network: Network, turns: Sequence[Turn], width: int, layout: Layout) -> None:
        self.network, self.turns, self.width, self.layout = network, turns, width, layout
        first = turns[0].state
        self.loss, self.device = first.job.design.loss, first.job.design.device
        self.shapes = {
            name: (width if name in network.input_tensors else tensor.shape[0], tensor.shape[1])
            for name, tensor in first.params.items()
        }
        self.books = {
            "weights": self._stack("weights", self.shapes),
            "momentum": self._stack("momentum", self.shapes),
            "power": self._stack("power", {name: (rows, 1) for name, (rows, _) in self.shapes.items()}),
        }
        self.params = self.books["weights"]
        self.penalties = {
            name: Penalties([turn.phase.penalty(name) for turn in turns], self.device) for name in self.shapes
        }
        # With the penalty's own slope in the denominator, it moves a weight by at most the learning rate.
        self.floors = {
            name: penalty.l1.square() + penalty.group.square() / self.shapes[name][1] + EPSILON**2
            for name, penalty in self.penalties.items()
        }
        self.slowing = {name: self._slowing(name) for name in self.shapes}
        self.rule = MeanGradient() if turns[0].phase.mask is None else self._and_mask()

    def _column(self, values: Sequence[float]) -> Tensor:
        return torch.tensor(values, dtype=torch.float32, device=self.device)[:, None, None]

    def _stack(self, title: str, shapes: dict[str, tuple[int, int]]) -> Params:
        stacked = {}
        for name, shape in shapes.items():
            parts = [turn.state.books.get(title, {}).get(name) for turn in self.turns]
            whole = [part for part in parts if part is not None and part.shape == shape]
            if len(whole) == len(parts):
                stacked[name] = torch.stack(whole)
                continue
            stacked[name] = torch.zeros(len(parts), *shape, device=self.device)
            for place, part in zip(stacked[name], parts, strict=True):
                if part is not None:
                    place[: len(part)] = part
        return stacked

    def _slowing(self, name: str) -> Tensor:
        """Each tensor's step size as a multiple of the learning rate."""
        if name == "gate":
            return self._column([turn.phase.gate_pace for turn in self.turns])
        fan_ins = [len(turn.state.params[name]) if turn.phase.by_fan_in else 0 for turn in self.turns]
        return self._column([(FULL_RATE_FAN_IN / max(fan_in, FULL_RATE_FAN_IN)) ** 0.5 for fan_in in fan_ins])

    def _and_mask(self) -> AndMask:
        masks = [turn.phase.mask for turn in self.turns if turn.phase.mask is not None]
        features = [len(turn.state.job.design.usable) for turn in self.turns]
        sizes = {
            name: columns
            * self._column(features if name in self.network.input_tensors else [rows] * len(masks))
            for name, (rows, columns) in self.shapes.items()
        }
        if not masks[0].penalty_first:
            sparse = [name for name, penalty in self.penalties.items() if penalty.has_l1 or penalty.has_group]
            self.books["streak"] = self._stack("streak", {name: self.shapes[name] for name in sparse})
            self.patience = self._column([mask.patience for mask in masks])
        return AndMask(masks, self.params, self.penalties, sizes)

    def run(self) -> list[State]:
        turns = self.turns
        feeds = [
            Feed(state.job.design, state.columns, state.job.seed, range(state.step, state.step + len(turn.steps)),
                 turn.phase.batches)
            for turn in turns
            for state in [turn.state]
        ]  # fmt: skip
        counts = torch.tensor([list(feed.steps) for feed in feeds], device=self.device).T[..., None, None] + 1
        rates = torch.tensor([turn.rates() for turn in turns], device=self.device).T[..., None, None]
        schedule = zip(rates, 1 / (1 - BETA1**counts), 1 / (1 - BETA2**counts), strict=True)
        # The loss is averaged over the last epoch of the stage.
        scored = 1 if self.layout.whole else min(len(rates), 4)
        loss = torch.zeros(len(turns), device=self.device)
        batches = stream(feeds, self.width, self.layout)
        for index, ((x, y, weights), factors) in enumerate(zip(batches, schedule, strict=True)):
            out, saved = self.network.forward(self.params, x)
            if index >= len(rates) - scored:
                loss += (self.loss.value(out, y) * weights[..., 0]).sum(1) / scored
            if isinstance(self.rule, AndMask):
                voters = weights.shape[1] if self.rule.mask.per_sample else self.layout.blocks
                self.rule.begin(weights.view(len(turns), voters, -1))
            delta = self.loss.slope(out, y).mul_(weights)
            for name, gradient in self.network.backward(self.params, saved, delta, self.rule).items():
                self._update(name, gradient, *factors)
        return self._states(loss)

    def _update(self, name: str, gradient: Tensor, rate: Tensor, unbias1: Tensor, unbias2: Tensor) -> None:
        weights, penalty = self.params[name], self.penalties[name]
        momentum, power = self.books["momentum"][name], self.books["power"][name]
        kept = self.rule.kept.get(name) if isinstance(self.rule, AndMask) else None
        # When the penalty votes too, the mask stops the whole step, so a masked weight stays where it is.
        held = weights.clone() if isinstance(self.rule, AndMask) and self.rule.mask.penalty_first else None
        if penalty.has_l2:
            gradient.addcmul_(weights if held is None or kept is None else weights * kept, penalty.l2)
        momentum.lerp_(gradient, 1 - BETA1)
        length = gradient if gradient.shape[-1] == 1 else vector_norm(gradient, dim=-1, keepdim=True)
        power.mul_(BETA2).addcmul_(length, length, value=(1 - BETA2) / gradient.shape[-1])
        step = torch.addcmul(self.floors[name], power, unbias2).rsqrt_().mul_(rate * self.slowing[name])
        weights.addcmul_(momentum, step * unbias1, value=-1)
        penalty.prox_(weights, step)
        if kept is None:
            return
        if held is not None:
            weights.copy_(held.lerp_(weights, kept))
        elif (streak := self.books["streak"].get(name)) is not None:
            # Any l1 > 0 takes a weight that stays masked to zero in the end, but a small one would need
            # more steps than there are. The decay quickens with the streak, and slowly enough at first
            # that a weight which is needed wins the vote back.
            streak.add_(1).addcmul_(streak, kept, value=-1).clamp_(max=self.patience)
            weights.addcmul_(weights, (streak / self.patience).pow_(3), value=-1)

    def _states(self, loss: Tensor) -> list[State]:
        objectives = sum((self.penalties[name].value(tensor) for name, tensor in self.params.items()), loss)
        kept: list[float | None] = [None] * len(loss)
        if isinstance(self.rule, AndMask):
            masked = [name for name in self.shapes if name != INTERCEPT]
            passed = torch.stack([self.rule.kept[name].sum((1, 2)) for name in masked]).sum(0)
            kept = (passed / torch.cat([self.rule.sizes[name] for name in masked], 1).sum((1, 2))).tolist()
        # The moments of a dead weight would decay into denormal numbers, which are slow.
        for title in ("momentum", "power"):
            for tensor in self.books[title].values():
                hardshrink(tensor, 1e-25, out=tensor)  # type: ignore[call-arg]
        live = self.network.live(self.params)
        states = []
        for index, (turn, objective, value) in enumerate(
            zip(self.turns, objectives.tolist(), loss.tolist(), strict=True)
        ):
            old, count = turn.state, len(turn.state.columns)
            books = {
                title: {
                    name: tensor[index, :count] if name in self.network.input_tensors else tensor[index]
                    for name, tensor in book.items()
                }
                for title, book in self.books.items()
            }
            ended = turn.steps.stop == turn.phase.steps
            # The slack lets a training set with one class, whose null loss is 0, through.
            too_high = ended and value > DIVERGENCE * old.job.design.null_loss + 1
            step = (old.history[-1].step if old.history else 0) + len(turn.steps)
            record = Record(step, objective, int(live[index].sum()), kept[index])
            state = State(
                old.job,
                old.columns,
                books,
                old.step + len(turn.steps),
                (*old.history, record),
                diverged=too_high or not math.isfinite(objective),
            )
            states.append(state.only(self.network, live[index, :count]))
        return states
