"""EASIER-net (Feng and Simon 2020): the mean of SIER-nets that differ in their seed alone."""

from ..spec.model import EasierNet
from .sier_net import SierMethod


def method(model: EasierNet) -> SierMethod:
    """The method of `kind: easier_net`."""
    return SierMethod(model, model.members)
