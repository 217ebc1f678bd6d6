"""SPINN (Feng and Simon 2017): L + l1·‖W¹‖₁ + group·Σⱼ‖W¹ⱼ‖₂ + ridge·Σ_{l≥2}‖Wˡ‖², biases free."""

from collections.abc import Iterator

from ..engine.dense import Dense
from ..engine.design import Design
from ..engine.penalty import Penalty
from ..spec.model import Spinn
from .networks import NetworkMethod, Term
from .schedule import Pace

TOP = 0.2  # the group penalty at which hardly a feature is left
RIDGE = 0.06


class SpinnMethod(NetworkMethod[Spinn]):
    pace = Pace(batch_size=1024, least_beat=25, ending=3, relaxed_ending=6, given_ending=20, long_ending=30)
    sparse = ("l1", "group")

    def network(self, design: Design) -> Dense:
        return Dense(design.y.shape[1], tuple(self.model.hidden), self.model.activation)

    def terms(self, design: Design) -> Iterator[Term]:
        yield "l1", "weight0", Penalty(l1=1)
        yield "group", "weight0", Penalty(group=1)
        for layer in self.network(design).layers[1:]:
            yield "ridge", f"weight{layer}", Penalty(l2=2)

    def automatic(self, design: Design, share: float) -> dict[str, float]:
        group = TOP * share * design.y_sd**2 * design.x_sd
        return {"l1": 0.1 * group, "group": group, "ridge": RIDGE}

    def levels(self, design: Design) -> int:
        # With rows to spare, light penalties no longer overfit.
        return 6 if len(design) <= len(design.usable) else 9
