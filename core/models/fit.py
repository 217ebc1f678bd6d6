"""A fitted model of the engine: one network or an ensemble, with its preprocessing."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from ..engine.dense import Dense
from ..engine.design import Design, Scaler, cut
from ..engine.losses import Loss
from ..engine.network import INTERCEPT, Network, alone
from ..engine.plan import Member, Record, Stop
from ..engine.subsets import Finding
from .calibration import Calibration
from .method import CELLS_AT_ONCE, Floats, Predictor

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
    finding: Finding | None = None  # of the invariant search, if that picked the features

    def __post_init__(self) -> None:
        self.stop = max((member.stop for member in self.members), key=list(Stop).index)

    @classmethod
    def of(
        cls, network: Network, design: Design, members: Sequence[Member], chosen: dict[str, float]
    ) -> "Fit":
        columns = [member.columns for member in members]
        support = columns[0] if len(columns) == 1 else torch.cat(columns).unique()
        return cls(network, design.loss, members, support, design.scaler.select(support), chosen)

    @classmethod
    def linear(
        cls,
        design: Design,
        columns: Tensor,
        weights: Tensor,
        intercept: Tensor,
        objective: float,
        stop: Stop = Stop.CONVERGED,
    ) -> "Fit":
        params = {"weight0": weights, INTERCEPT: intercept[None]}
        member = Member(columns, params, stop, (Record(0, objective, len(columns)),))
        return cls.of(Dense(len(intercept)), design, [member], {})

    def _places(self, member: Member) -> Tensor:
        return torch.searchsorted(self.support, member.columns)

    def _outputs(self, member: Member, x: Tensor) -> Tensor:
        own = x if len(member.columns) == len(self.support) else x[:, self._places(member)]
        params = {name: tensor.to(x.dtype) for name, tensor in member.params.items()}
        return self.network.forward(alone(params), own[None])[0][0]

    def predict(self, raw: Tensor) -> Floats:
        parts = [self._mean(x) for x in self.scaler.apply_(raw).split(PREDICT_ROWS)]
        mean: Floats = torch.cat(parts).cpu().numpy()
        if self.loss is Loss.SQUARED:
            return mean * self.scaler.y_scale + self.scaler.y_centre
        return mean if self.calibration is None else self.calibration.apply(mean)

    def _mean(self, x: Tensor) -> Tensor:
        x = x.double()  # so that a row's prediction does not depend on the rows that come with it
        out = torch.stack([self._outputs(member, x) for member in self.members])
        return self.loss.mean(out).mean(0)

    def probe_rows(self, design: Design) -> Tensor:
        """Evenly spaced training rows, as many as are needed to describe the fit."""
        count = min(PROBE_ROWS, max(64, CELLS_AT_ONCE // max(len(self.support), 1)))
        return design.rows[:: -(-len(design) // count)]

    def probe(self, design: Design) -> Tensor:
        """Training rows of the support's columns, scaled."""
        return self.scaler.apply_(cut(design.table, self.probe_rows(design), self.support))

    def member_inputs(self, design: Design) -> list[Tensor]:
        x = self.probe(design)
        return [x[:, self._places(member)] for member in self.members]

    def importance(self, design: Design) -> Tensor:
        """For each feature of the support: the root mean square of ∂output/∂feature, times the feature's sd.

        It is a linear model's |coefficient| × sd. An ensemble's is the mean of its members'.
        """
        if (coefficients := self.coefficients()) is not None:
            return coefficients.square().sum(1).sqrt() * self._sd(design)
        _, squares = self._slopes(design)
        return squares.sum(1).sqrt().mean(0) * self._sd(design) * self.scaler.y_scale / self.scaler.scale

    def weights(self, design: Design) -> Tensor:
        """[support, outputs]: the mean of ∂output/∂feature, in the data's units."""
        if (coefficients := self.coefficients()) is not None:
            return coefficients
        return (self._slopes(design)[0].mean(0) * self.scaler.y_scale / self.scaler.scale).T

    def _sd(self, design: Design) -> Tensor:
        return design.sd[self.support] * design.scaler.scale[self.support]

    def _slopes(self, design: Design) -> tuple[Tensor, Tensor]:
        """The mean, and the mean square, of ∂output/∂input, as [members, outputs, support]."""
        x = self.probe(design).requires_grad_()
        means, squares = x.new_zeros(2, len(self.members), self.network.outputs, len(self.support))
        for index, member in enumerate(self.members):
            for output, total in enumerate(self._outputs(member, x).sum(0) if len(member.columns) else ()):
                (slope,) = torch.autograd.grad(total, x, retain_graph=True)
                means[index, output], squares[index, output] = slope.mean(0), slope.square().mean(0)
        return means, squares

    def feature_importance(self, design: Design) -> tuple[Tensor, Tensor]:
        """The support's features, each as its first column, and their importance. A category's is the root
        of the sum of its columns' squares."""
        features, owner = design.owners[self.support].unique(return_inverse=True)
        squares = self.importance(design).double().square()
        return features, squares.new_zeros(len(features)).index_add_(0, owner, squares).sqrt()

    def leading(self, design: Design, count: int) -> Tensor:
        """The support's columns for the `count` most important features, of which kept ones come first."""
        features, importance = self.feature_importance(design)
        importance[torch.isin(features, design.owners[design.kept])] = torch.inf
        top = features[importance.topk(min(count, len(features))).indices]
        return self.support[torch.isin(design.owners[self.support], top)]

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
