"""SIER-net and its ensemble EASIER-net (Feng and Simon 2020).

L + input_penalty·(‖β‖₁ + ‖V₀‖₁) + weight_penalty·(the ℓ₁ norm of the other weights, and in
classification of the hidden biases).
"""

import math
from collections.abc import Iterator
from dataclasses import replace

from ..engine.design import Design
from ..engine.hierarchical import Hierarchical
from ..engine.losses import Loss
from ..engine.penalty import Penalty
from ..spec.model import EasierNet, Hierarchy
from .method import Slack
from .networks import FINE_ROWS, NetworkMethod, Term
from .schedule import Pace

L1 = Penalty(l1=1)
# The input penalty at which hardly a feature is left, and the weight penalty's ratio to it. A smooth
# function of a few inputs needs more weights than a boundary between classes does.
REGRESSION, CLASSES = (0.27, 0.06), (0.1, 0.6)


class SierMethod(NetworkMethod[Hierarchy]):
    pace = Pace(
        batch_size=256,
        least_beat=12,
        ending=2,
        relaxed_ending=8,
        given_ending=6,
        long_ending=50,
        long_boost=2,
    )
    sparse = ("input_penalty", "weight_penalty")

    def __init__(self, model: Hierarchy) -> None:
        super().__init__(model)
        self.members = model.members if isinstance(model, EasierNet) else 1

    def slack(self, design: Design) -> Slack:
        if design.loss is Loss.SQUARED or len(design) > min(FINE_ROWS, len(design.usable)):
            return super().slack(design)
        # Averaging helps the denser settings more than a trial's few members show.
        return Slack(1.0, size=0.5 if self.members == 1 else 1.0)

    def paced(self, design: Design) -> Pace:
        # A few rows are separated within a few steps, and large steps then only inflate the logits.
        if design.loss is Loss.SQUARED:
            return self.pace
        # The rate rises smoothly with the rows, so that inner folds train much as the final fit does.
        plenty = max(1, len(design) / min(FINE_ROWS, max(len(design.usable), 1)))
        return replace(self.pace, rate=min(0.003 * plenty, self.pace.rate))

    def network(self, design: Design) -> Hierarchical:
        return Hierarchical(design.y.shape[1], self.model.layers, self.model.width)

    def terms(self, design: Design) -> Iterator[Term]:
        yield from (("input_penalty", tensor, L1) for tensor in ("gate", "head0"))
        for layer in range(self.model.layers + 1):
            yield "weight_penalty", f"weight{layer}", L1
            if layer:
                yield "weight_penalty", f"head{layer}", L1
            if design.loss is not Loss.SQUARED:
                yield "weight_penalty", f"bias{layer}", L1

    def automatic(self, design: Design, share: float) -> dict[str, float]:
        top, ratio = REGRESSION if design.loss is Loss.SQUARED else CLASSES
        size = top * share * design.y_sd**2 * design.x_sd**0.5
        return {"input_penalty": size, "weight_penalty": ratio * size}

    def weight(self, values: dict[str, float]) -> float:
        # A feature acts through β·W, so only the product of the two penalties bears on it.
        return math.sqrt(values["input_penalty"] * values["weight_penalty"])

    def levels(self, design: Design) -> int:
        # Open gates cost input_penalty·p/2, which must start well below the loss.
        return 9 if len(design.usable) > 1500 else 8 if len(design.usable) > 500 else 7
