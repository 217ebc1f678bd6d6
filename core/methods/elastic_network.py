"""The elastic net on the weights of a dense network, trained by proximal Adam."""

from collections.abc import Iterator
from dataclasses import replace

from ..penalties.penalty import Strengths
from ..preprocess.design import Design
from ..solvers.network.dense import Dense
from ..spec.model import ElasticNet
from .network_method import NetworkMethod, Term
from .penalised import Penalised
from .schedule import Schedule


class ElasticNetwork(NetworkMethod[ElasticNet]):
    """`kind: elastic_net` with hidden layers."""

    lengths = Schedule(
        batch_size=1024, least_interval=25, ending=3, relaxed_ending=6, given_ending=20, long_ending=30
    )
    sparse = ("l1",)

    def network(self, design: Design) -> Dense:
        return Dense(design.outputs, tuple(self.model.hidden), self.model.activation)

    def terms(self, design: Design) -> Iterator[Term]:
        for layer in self.network(design).layers:
            yield "l1", f"weight{layer}", Strengths(l1=1)
            yield "l2", f"weight{layer}", Strengths(l2=1)

    @property
    def _ridge_path(self) -> bool:
        return self.model.l1 != "auto" and self.model.l2 == "auto"

    def automatic(self, design: Design, share: float) -> dict[str, float]:
        size = design.y_sd**2 * design.x_sd**0.5
        return {"l1": 0.1 * share * size, "l2": size * (share**1.5 if self._ridge_path else 0.003)}

    def levels(self, design: Design) -> int:
        return 7 if len(design) <= len(design.usable) else 11

    def grid(self, design: Design) -> list[Penalised]:
        settings = super().grid(design)
        levels = range(self.levels(design) if self._ridge_path else 0)
        return [replace(setting, level=level) for setting in settings for level in levels] or settings
