"""SPINN (Feng and Simon 2017): L + l1·‖W¹‖₁ + group·Σⱼ‖W¹ⱼ‖₂ + ridge·Σ_{l≥2}‖Wˡ‖², biases free."""

from collections.abc import Iterator

from ..penalties.penalty import Strengths
from ..preprocess.design import Design
from ..solvers.network.dense import Dense
from ..spec.model import Spinn
from .network_method import NetworkMethod, Term
from .schedule import Schedule

TOP = 0.2  # the group penalty at which hardly a feature is left
RIDGE = 0.06


def method(model: Spinn) -> "SpinnMethod":
    """The method of `kind: spinn`."""
    return SpinnMethod(model)


class SpinnMethod(NetworkMethod[Spinn]):
    """A dense network with a sparse group penalty on the weights that leave each input."""

    lengths = Schedule(
        batch_size=1024, least_interval=25, ending=3, relaxed_ending=6, given_ending=20, long_ending=30
    )
    sparse = ("l1", "group")

    def network(self, design: Design) -> Dense:
        return Dense(design.outputs, tuple(self.model.hidden), self.model.activation)

    def terms(self, design: Design) -> Iterator[Term]:
        yield "l1", "weight0", Strengths(l1=1)
        yield "group", "weight0", Strengths(group=1)
        for layer in self.network(design).layers[1:]:
            yield "ridge", f"weight{layer}", Strengths(l2=2)

    def automatic(self, design: Design, share: float) -> dict[str, float]:
        group = TOP * share * design.y_sd**2 * design.x_sd
        return {"l1": 0.1 * group, "group": group, "ridge": RIDGE}

    def usual_level(self, design: Design) -> int:
        # Noise gives a partial likelihood larger gradients than a cross-entropy, which need a stronger
        # penalty.
        return 3 if design.family.relative else 4

    def levels(self, design: Design) -> int:
        # With rows to spare, light penalties no longer overfit.
        return 6 if len(design) <= len(design.usable) else 9
