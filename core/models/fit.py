"""A fitted model of the engine: one network or an ensemble, with its preprocessing."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from ..engine.dense import Dense
from ..engine.design import Design, Scaler, cut
from ..engine.losses import Loss
from ..engine.network import INTERCEPT, Network, alone
from ..engine.plan import Member, Stop
from .calibration import Calibration
from .method import Floats, Predictor

# Importance and structure are read from at most this many training rows, evenly spaced.
PROBE_ROWS = 1024
PREDICT_ROWS = 8192


@dataclass(eq=False)
class Fit(Predictor):
    network: Network
    loss: Loss
    members: Sequence[Member]
    support: Tensor
    scaler: Scaler  # of the support's columns
    chosen: dict[str, float] = field(default_factory=dict)
    calibration: Calibration | None = None

    def __post_init__(self) -> None:
        self.stop = max((member.stop for member in self.members), key=list(Stop).index)

    @classmethod
    def of(
        cls, network: Network, design: Design, members: Sequence[Member], chosen: dict[str, float]
    ) -> "Fit":
        columns = [member.columns for member in members]
        support = columns[0] if len(columns) == 1 else torch.cat(columns).unique()
        return cls(network, design.loss, members, support, design.scaler.select(support), chosen)

    def _places(self, member: Member) -> Tensor:
        return torch.searchsorted(self.support, member.columns)

    def _outputs(self, member: Member, x: Tensor) -> Tensor:
        own = x if len(member.columns) == len(self.support) else x[:, self._places(member)]
        return self.network.forward(alone(member.params), own[None])[0][0]

    def predict(self, raw: Tensor) -> Floats:
        parts = [self._mean(x) for x in self.scaler.apply_(raw).split(PREDICT_ROWS)]
        mean: Floats = torch.cat(parts).cpu().numpy()
        if self.loss is Loss.SQUARED:
            return mean * self.scaler.y_scale + self.scaler.y_centre
        return mean if self.calibration is None else self.calibration.apply(mean)

    def _mean(self, x: Tensor) -> Tensor:
        out = torch.stack([self._outputs(member, x) for member in self.members]).double()
        return self.loss.mean(out).mean(0)

    def probe(self, design: Design) -> Tensor:
        """Training rows of the support's columns, scaled."""
        rows = design.rows[:: -(-len(design) // PROBE_ROWS)]
        return self.scaler.apply_(cut(design.table, rows, self.support))

    def member_inputs(self, design: Design) -> list[Tensor]:
        x = self.probe(design)
        return [x[:, self._places(member)] for member in self.members]

    def importance(self, design: Design) -> Tensor:
        """For each feature of the support: the root mean square of ∂output/∂feature, times the feature's sd.

        It is a linear model's |coefficient| × sd. An ensemble's is the mean of its members'.
        """
        x = self.probe(design).requires_grad_()
        total = torch.zeros(len(self.support), device=x.device)
        for member in self.members:
            if len(member.columns):
                sums = self._outputs(member, x).sum(0)
                slopes = (torch.autograd.grad(each, x, retain_graph=True)[0] for each in sums)
                total += torch.stack([slope.square().mean(0) for slope in slopes]).sum(0).sqrt()
        sd = design.sd[self.support] * design.scaler.scale[self.support] / self.scaler.scale
        return total * sd * self.scaler.y_scale / len(self.members)

    def member_rates(self) -> Tensor:
        places = torch.cat([self._places(member) for member in self.members])
        return torch.bincount(places, minlength=len(self.support)).double() / len(self.members)

    def input_lengths(self) -> Tensor:
        """The length of the weights that leave each feature of the support, averaged over the members."""
        total = torch.zeros(len(self.support), device=self.support.device)
        for member in self.members:
            weights = [member.params[name] for name in self.network.input_tensors if name != "gate"]
            total[self._places(member)] += (torch.cat(weights, 1) * member.params.get("gate", 1)).norm(dim=1)
        return total / len(self.members)

    def coefficients(self) -> Tensor | None:
        """A linear model's weights in the data's units, [support, outputs]; None for a network."""
        if not isinstance(self.network, Dense) or self.network.hidden:
            return None
        return self.members[0].params["weight0"].double() / self.scaler.scale[:, None] * self.scaler.y_scale

    def intercept(self) -> Tensor | None:
        """The constant that goes with the coefficients."""
        if (coefficients := self.coefficients()) is None:
            return None
        scaled = self.members[0].params[INTERCEPT][0].double() * self.scaler.y_scale + self.scaler.y_centre
        return scaled - self.scaler.centre.double() @ coefficients
