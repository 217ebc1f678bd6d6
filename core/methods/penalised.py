"""The settings of the kinds that have penalties and may have the AND-mask."""

from dataclasses import dataclass
from typing import Self

from ..preprocess.design import Design
from ..spec.model import Ilc
from .method import Setting


@dataclass(frozen=True, order=True)
class Penalised(Setting):
    """A point on a path of penalties."""

    threshold: float = 0.0  # the mask's τ
    l2_ratio: float = 0.0  # how much ℓ₂ goes with the ℓ₁
    relaxed: bool = False  # trained on, with lighter penalties, on the features that are left
    #: Numbers to use in place of the spec's own penalties, so that a sweep's runs can share a batch.
    given: tuple[tuple[str, float], ...] = ()

    @classmethod
    def fixed(cls, given: dict[str, float]) -> Self:
        """The setting with these penalties and, if it is among them, this `threshold`."""
        penalties = tuple((name, value) for name, value in given.items() if name != "threshold")
        return cls(threshold=given.get("threshold", 0.0), given=penalties)

    def path_name(self) -> list[str]:
        numbers = {"τ": self.threshold, "l2/l1": self.l2_ratio}
        words = [f"{name} {value:g}" for name, value in numbers.items() if value]
        return [*words, "relaxed"] if self.relaxed else words


def thresholds(ilc: Ilc | None, design: Design) -> list[float]:
    """The values of τ to try."""
    if ilc is None:
        return [0.0]
    if ilc.threshold != "auto":
        return [ilc.threshold]
    if ilc.over != "environment":
        return [0.0, 0.2, 0.4, 0.6]
    voters = int(design.environments.max()) + 1
    if voters == 1:
        return [0.0]
    # With two or three voters, every τ means either no mask or unanimity.
    return [0.0, 1.0] if voters <= 3 else [0.0, 0.5, 1.0]


def environments_for(ilc: Ilc | None) -> int:
    """The environments that a fit with this mask needs: two, if they are to vote."""
    return 2 if ilc is not None and ilc.over == "environment" and ilc.threshold != 0 else 1
