"""Changes to a design that let a network learn from it: units near 1, and no extreme values."""

from dataclasses import dataclass, replace
from statistics import NormalDist

import torch

from .design import Design

# Numbers within this factor of 1 need no change of units.
TAME = 8.0
# A column whose mean is more sds than this from zero is as good as a second intercept.
FAR_OFF = 3.0


@dataclass(frozen=True)
class Units:
    """What unscaled features and outcomes were divided by, so that a network can learn from them."""

    x: float = 1.0
    y: float = 1.0


def conditioned(design: Design, centre: bool) -> tuple[Design, Units]:
    """The same problem in units near 1. All features share one unit, so penalties convert exactly.

    Centring is absorbed by the biases, but it would move the mask's vote, so the caller may forbid it.
    """
    x_unit, y_unit = _unit(design.x_sd), _unit(design.y_sd)
    shift = torch.where(design.mean.abs() > FAR_OFF * design.sd, design.mean, 0) * centre
    if x_unit == y_unit == 1 and not shift.any():
        return design, Units()
    old = design.scaling
    scaling = replace(
        old, centre=old.centre + shift * old.scale, scale=old.scale * x_unit, y_scale=old.y_scale * y_unit
    )
    moved = replace(
        design,
        scaling=scaling,
        mean=(design.mean - shift) / x_unit,
        sd=design.sd / x_unit,
        y=design.y / y_unit,
        response=design.response / y_unit,
    )
    return moved, Units(x_unit, y_unit)


def clipped(design: Design) -> Design:
    """Standardised features, held within the range that this many normal values would span.

    Expression and abundance data have heavy tails, and one wild value would otherwise decide a
    sample's class.
    """
    if not design.standardised:
        return design
    limit = max(2.0, NormalDist().inv_cdf(1 - 1 / len(design)))
    return replace(design, scaling=replace(design.scaling, clip=limit))


def _unit(size: float) -> float:
    return 1.0 if 1 / TAME <= size <= TAME else size
