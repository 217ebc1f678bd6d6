"""SIER-net (Feng and Simon 2020).

L + input_penalty·(‖β‖₁ + ‖V₀‖₁) + weight_penalty·(the ℓ₁ norm of the other weights, and in
classification of the hidden biases).
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..constants import FINE_ROWS
from ..models.network import NetworkModel
from ..penalties.penalty import Strengths
from ..preprocess.design import Design
from ..solvers.network.hierarchical import Hierarchical
from ..solvers.results import Advance
from ..spec.model import Hierarchy, SierNet
from .method import Request, TieRule
from .network_method import NetworkMethod, Term
from .penalised import Penalised
from .schedule import Schedule
from .twins import without_twins

L1 = Strengths(l1=1)
# The input penalty at which hardly a feature is left, and the weight penalty's ratio to it. A smooth
# function of a few inputs needs more weights than a boundary between classes does.
REGRESSION, CLASSES = (0.27, 0.06), (0.1, 0.6)


def method(model: SierNet) -> "SierMethod":
    """The method of `kind: sier_net`."""
    return SierMethod(model, 1)


class SierMethod(NetworkMethod[Hierarchy]):
    """Some SIER-nets, whose predictions are averaged."""

    lengths = Schedule(
        batch_size=256,
        least_interval=12,
        ending=2,
        relaxed_ending=8,
        given_ending=6,
        long_ending=50,
        long_boost=2,
    )
    sparse = ("input_penalty", "weight_penalty")

    def __init__(self, model: Hierarchy, members: int) -> None:
        super().__init__(model)
        self.members = members

    def tie_rule(self, design: Design) -> TieRule:
        few_rows = len(design) <= min(FINE_ROWS, len(design.usable))
        if not (design.family.categorical and few_rows) or self._keeps_to_usual_level(design):
            return super().tie_rule(design)
        # Averaging helps the denser settings more than a trial's few members show.
        return TieRule(1.0, size=0.5 if self.members == 1 else 1.0)

    def scheduled(self, design: Design) -> Schedule:
        # A few rows are separated within a few steps, and large steps then only inflate the logits.
        if not design.family.categorical:
            return self.lengths
        # The rate rises smoothly with the rows, so that inner folds train much as the final fit does.
        plenty = max(1, len(design) / min(FINE_ROWS, max(len(design.usable), 1)))
        return replace(self.lengths, rate=min(0.003 * plenty, self.lengths.rate))

    def fit(self, requests: Sequence[Request[Penalised]], advance: Advance) -> list[NetworkModel]:
        fits = super().fit(requests, advance)
        for at, (request, fit) in enumerate(zip(requests, fits, strict=True)):
            if not request.trial and self._all_auto(request.design):
                design, _ = self._conditioned(request.design)
                members = [without_twins(member, design) for member in fit.members]
                fits[at] = NetworkModel.of(fit.network, design, members, fit.chosen)
        return fits

    def network(self, design: Design) -> Hierarchical:
        return Hierarchical(design.outputs, self.model.layers, self.model.width)

    def terms(self, design: Design) -> Iterator[Term]:
        yield from (("input_penalty", tensor, L1) for tensor in ("gate", "head0"))
        for layer in range(self.model.layers + 1):
            yield "weight_penalty", f"weight{layer}", L1
            if layer:
                yield "weight_penalty", f"head{layer}", L1
            if design.family.categorical:
                yield "weight_penalty", f"bias{layer}", L1

    def automatic(self, design: Design, share: float) -> dict[str, float]:
        top, ratio = CLASSES if design.family.categorical else REGRESSION
        size = top * share * design.y_sd**2 * design.x_sd**0.5
        return {"input_penalty": size, "weight_penalty": ratio * size}

    def weight(self, values: dict[str, float]) -> float:
        # A feature acts through β·W, so only the product of the two penalties bears on it.
        return math.sqrt(values["input_penalty"] * values["weight_penalty"])

    def levels(self, design: Design) -> int:
        # Open gates cost input_penalty·p/2, which must start well below the loss.
        return 9 if len(design.usable) > 1500 else 8 if len(design.usable) > 500 else 7
