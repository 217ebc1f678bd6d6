"""One model between two stages of training, with only its live features in its matrices."""

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from ...penalties.feature_groups import FeatureGroupPenalty
from ...penalties.group import GroupPenalty
from ...preprocess.design import Matrices
from ...preprocess.groups import Groups
from ..results import History, Stop
from .architecture import INTERCEPT, Network, Params, alone
from .jobs import Job, Member, Phase

# A dead feature returns to the matrices a little before its gradient outweighs its penalty.
RETURN_AT = 0.9
# As many dead features may return at once as there are live ones, or this many if that is more.
RETURN_ROOM = 32


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """A job's weights and optimiser state between two stages. The input tensors have one row for each of
    `inputs`."""

    job: Job
    inputs: Tensor
    #: By role (`weights`, `momentum`, `second_moment`, `streak`), then by the network's name for the tensor.
    tensors: dict[str, Params]
    step: int = 0
    history: History = ()
    diverged: bool = False

    @classmethod
    def initial(cls, network: Network, job: Job, matrices: Matrices) -> "Checkpoint":
        """The state before the first step: the job's warm start, or else random weights from its seed."""
        if job.start is not None:
            start = job.start
            state = cls(job, start.columns, {"weights": start.params}, history=start.history)
            return state.revived(network, job.phases[0], matrices, room=job.design.input_count)
        # Drawn on the CPU, so that a seed means the same start on every device.
        params = network.initial(len(job.usable), torch.Generator().manual_seed(job.seed))
        params[INTERCEPT] = job.design.intercept[None]
        return cls(
            job, job.usable, {"weights": {name: params[name].to(job.usable.device) for name in params}}
        )

    @property
    def params(self) -> Params:
        """The network's weights, by name."""
        return self.tensors["weights"]

    @cached_property
    def columns(self) -> Tensor:
        """The column of each input. With groups that overlap, a column may be there several times."""
        return self.job.design.columns_of(self.inputs)

    @property
    def groups(self) -> Groups | None:
        """The groups of its inputs, if the design has any."""
        groups = self.job.design.usable_groups
        return (
            groups if groups is None or len(self.inputs) == len(groups.columns) else groups.where(self.inputs)
        )

    def _resized(self, network: Network, inputs: Tensor) -> "Checkpoint":
        """The same model over more inputs. The new ones start at zero."""
        source = torch.searchsorted(self.inputs, inputs)
        source[~torch.isin(inputs, self.inputs, assume_unique=True)] = len(self.inputs)
        return self._gathered(network, inputs, source, spare=1)

    def _gathered(self, network: Network, inputs: Tensor, source: Tensor, spare: int = 0) -> "Checkpoint":
        """Take the rows `source` of every input tensor, after adding `spare` rows of zeros."""

        def gather(tensor: Tensor) -> Tensor:
            padded = torch.cat([tensor, tensor.new_zeros(spare, tensor.shape[1])]) if spare else tensor
            return padded.index_select(0, source)

        tensors = {
            role: by_name | {name: gather(by_name[name]) for name in network.input_tensors if name in by_name}
            for role, by_name in self.tensors.items()
        }
        return replace(self, inputs=inputs, tensors=tensors)

    def only(self, network: Network, live: Tensor) -> "Checkpoint":
        """The same model without the inputs for which `live` is false."""
        source = live.nonzero()[:, 0]
        return self if len(source) == len(live) else self.among(network, source)

    def among(self, network: Network, places: Tensor) -> "Checkpoint":
        """The same model with only the inputs at these places."""
        return self._gathered(network, self.inputs[places], places)

    def narrowed(self, network: Network, wired: list[Tensor], widths: list[int]) -> "Checkpoint":
        """The same model with at most `widths` units in its layers, among them all that are `wired`."""
        orders = (units.int().argsort(descending=True, stable=True) for units in wired)
        chosen = [order[:width] for order, width in zip(orders, widths, strict=True)]
        return replace(
            self, tensors={role: network.narrowed(by_name, chosen) for role, by_name in self.tensors.items()}
        )

    def revived(
        self, network: Network, phase: Phase, matrices: Matrices, room: int | None = None
    ) -> "Checkpoint":
        """Bring back the dead features whose zero rows break, or nearly break, the optimality conditions."""
        design, allowed = self.job.design, self.job.usable
        if not (network.revives and phase.revive) or len(self.inputs) == len(allowed):
            return self
        entry, params = network.input_tensors[0], alone(self.params)
        gradient = design.y.new_zeros(self.params[entry].shape[1], len(design.sd))
        rows = torch.arange(len(design), device=design.device)
        for place, x in design.pieces(matrices):
            out, saved = network.forward(params, x.gather(1, self.columns.expand(len(x), -1))[None])
            targets = design.family.targets_among(design.y, rows[None, place])
            delta = design.family.gradient(out, targets) * (design.weights[place, None] / len(design))
            gradient.addmm_(network.entry_delta(params, saved, delta)[0].T, x)
        penalty = GroupPenalty.on_rows([phase.penalty(entry).times(RETURN_AT, 1)], design.device)
        if (groups := design.usable_groups) is not None:
            penalty = FeatureGroupPenalty.on_inputs(penalty, [groups], len(groups.columns))
            gradient = gradient[:, groups.columns]
        excess = penalty.excess(gradient.T[None].contiguous()).flatten()
        excess[self.inputs] = 0
        room = max(RETURN_ROOM, len(self.inputs)) if room is None else room
        worst = excess[allowed].topk(min(room, len(allowed)))
        returning = allowed[worst.indices[worst.values > 0]]
        if not len(returning):
            return self
        if groups is not None:
            returning = allowed[torch.isin(groups.places[allowed], groups.places[returning])]
        return self._resized(network, torch.cat([self.inputs, returning]).sort().values)

    def member(self, network: Network) -> Member:
        """The finished network, with only the kept features and those that have a path to the output."""
        kept = self.job.design.penalised[self.columns] == 0
        final = self.only(network, network.reaches_output(self.params) | kept)
        params = {name: tensor.clone() for name, tensor in final.params.items()}
        stop = Stop.DIVERGED if self.diverged else Stop.SCHEDULE
        if (groups := self.job.design.usable_groups) is None:
            return Member(final.columns, params, stop, self.history)
        columns, places = final.columns.unique(return_inverse=True)
        merged = network.merged(params, places, len(columns))
        return Member(columns, merged, stop, self.history, groups.labels_of(final.inputs))
