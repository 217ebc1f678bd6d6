"""`kind: elastic_net`: L + l1·‖W‖₁ + (l2/2)·‖W‖², with or without the AND-mask."""

from typing import Any

from ..models.fitted import FittedModel
from ..spec.model import ElasticNet
from .elastic_network import ElasticNetwork
from .linear_panels import LinearPanels
from .linear_path import LinearElasticNet
from .method import Method


def method(model: ElasticNet) -> Method[FittedModel, Any]:
    """A network if there are hidden layers. A linear model makes its own panels if it may choose its l1."""
    if model.hidden:
        return ElasticNetwork(model)
    return LinearPanels(model) if model.l1 == "auto" else LinearElasticNet(model)
