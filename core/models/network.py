"""A fitted network, or an ensemble of them whose predictions are averaged."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import torch
from torch import Tensor

from ..preprocess.design import Design
from ..preprocess.scaling import Scaling
from ..solvers.network.architecture import Network, alone
from ..solvers.network.dense import Dense
from ..solvers.network.hierarchical import Hierarchical
from ..solvers.network.jobs import Member
from ..solvers.results import History, Stop
from .fitted import FittedModel, with_prefix

ARCHITECTURES = {"dense": Dense, "hierarchical": Hierarchical}


@dataclass(eq=False, kw_only=True)
class NetworkModel(FittedModel):
    """Its support is the union of its members'. Their importance is averaged."""

    stored_as = "network"

    network: Network
    members: Sequence[Member]
    _measured: tuple[Tensor, Tensor] | None = field(default=None, init=False)  # by `_derivatives`

    @classmethod
    def of(
        cls, network: Network, design: Design, members: Sequence[Member], chosen: dict[str, float]
    ) -> Self:
        """The model of these members, which were trained on this design."""
        columns = [member.columns for member in members]
        support = columns[0] if len(columns) == 1 else torch.cat(columns).unique()
        groups = [member.groups for member in members if member.groups is not None]
        return cls(
            groups=torch.cat(groups).unique() if groups else None,
            family=design.family,
            support=support,
            scaling=design.scaling.select(support),
            stop=max((member.stop for member in members), key=list(Stop).index),
            chosen=chosen,
            network=network,
            members=members,
        )

    def _places(self, member: Member) -> Tensor:
        return torch.searchsorted(self.support, member.columns)

    def _outputs(self, member: Member, x: Tensor) -> Tensor:
        own = x if len(member.columns) == len(self.support) else x[:, self._places(member)]
        params = {name: tensor.to(x.dtype) for name, tensor in member.params.items()}
        return self.network.forward(alone(params), own[None])[0][0]

    def mean(self, x: Tensor) -> Tensor:
        by_member: Tensor = self.family.mean(
            torch.stack([self._outputs(member, x) for member in self.members])
        )
        return by_member.mean(0)

    def renumbered(self, numbers: Tensor, support: Tensor, scaling: Scaling) -> Self:
        members = [replace(member, columns=numbers[member.columns]) for member in self.members]
        return replace(self, support=support, scaling=scaling, members=members)

    def spread(self, support: Tensor, places: Tensor, factors: Tensor, scaling: Scaling) -> Self:
        members, first = [], self.network.input_tensors[0]
        for member in self.members:
            own = torch.isin(places, self._places(member))
            rows = torch.searchsorted(self._places(member), places[own])
            inputs = {name: member.params[name][rows] for name in self.network.input_tensors}
            inputs[first] = inputs[first] * factors[own, None]
            members.append(replace(member, columns=support[own], params=member.params | inputs))
        return replace(self, support=support, scaling=scaling, members=members, sds=None)

    def _probe(self, design: Design) -> Tensor:
        x: Tensor = self.scaling.apply(design.matrix.take(self.probe_rows(design), self.support))
        return x

    @property
    def _units(self) -> Tensor:
        """For each column, what turns a derivative by its scaled values into one in the data's units."""
        scale: Tensor = self.scaling.scale
        return self.scaling.y_scale / scale

    def _derivatives(self, design: Design) -> tuple[Tensor, Tensor]:
        """The mean, and the mean square, of ∂output/∂input, as [members, outputs, support]."""
        if self._measured is not None:
            return self._measured
        x = self._probe(design).requires_grad_()
        means, squares = x.new_zeros(2, len(self.members), self.network.outputs, len(self.support))
        for index, member in enumerate(self.members):
            if not len(member.columns):
                continue
            for output, total in enumerate(self._outputs(member, x).sum(0)):
                (gradient,) = torch.autograd.grad(total, x, retain_graph=True)
                means[index, output], squares[index, output] = gradient.mean(0), gradient.square().mean(0)
        self._measured = means, squares
        return self._measured

    def weights(self, design: Design) -> Tensor:
        return (self._derivatives(design)[0].mean(0) * self._units).T

    def importance(self, design: Design) -> Tensor:
        sizes = self._derivatives(design)[1].sum(1).sqrt().mean(0)
        return sizes * self.feature_sds(design) * self._units

    def histories(self) -> list[History]:
        return [member.history for member in self.members]

    def member_supports(self) -> list[Tensor]:
        return [member.columns for member in self.members] if len(self.members) > 1 else []

    def input_lengths(self) -> Tensor:
        total = torch.zeros(len(self.support), device=self.support.device)
        for member in self.members:
            weights = [member.params[name] for name in self.network.input_tensors if name != "gate"]
            total[self._places(member)] += (torch.cat(weights, 1) * member.params.get("gate", 1)).norm(dim=1)
        return total / len(self.members)

    def tables(self, design: Design) -> dict[str, Iterator[dict[str, float]]]:
        return {"layers": self._layer_rows(design)}

    def _layer_rows(self, design: Design) -> Iterator[dict[str, float]]:
        if not isinstance(self.network, Hierarchical):
            return
        x = self._probe(design)
        for index, member in enumerate(self.members):
            structure = self.network.structure(member.params, x[:, self._places(member)])
            about = {"depth": structure.depth, "n_selected": len(member.columns)}
            for layer, (share, units) in enumerate(zip(structure.shares, structure.live_units, strict=True)):
                yield {"member": index, "layer": layer, "share": share, "live_units": units, **about}

    def stored(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        tensors = {
            f"{index}.{name}": tensor
            for index, member in enumerate(self.members)
            for name, tensor in (member.params | {"columns": self._places(member)}).items()
        }
        name = next(name for name, kind in ARCHITECTURES.items() if type(self.network) is kind)
        return {"network": name, "shape": vars(self.network), "members": len(self.members)}, tensors

    @classmethod
    def from_stored(cls, settings: dict[str, Any], tensors: dict[str, Tensor], **fields: Any) -> Self:
        members = []
        for index in range(settings["members"]):
            params = with_prefix(tensors, f"{index}.")
            members.append(Member(params.pop("columns"), params, Stop.SCHEDULE, ()))
        return cls(network=ARCHITECTURES[settings["network"]](**settings["shape"]), members=members, **fields)
