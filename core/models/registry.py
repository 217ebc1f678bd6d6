"""From a spec's names to methods."""

from typing import Any

from ..spec.model import ElasticNet, InvariantSearch, Model, Spinn
from ..spec.run import Baseline
from .additive import Additive
from .capped import Capped
from .elastic_net import ElasticNetwork, LinearElasticNet
from .fit import Fit
from .invariant import InvariantMethod, Preselected
from .method import Method, Predictor
from .sier import SierMethod
from .spinn import SpinnMethod
from .trees import Boosting, Forest

_LINEAR: dict[str, dict[str, Any]] = {"lasso": {"l2": 0}, "ridge": {"l1": 0}}


def method_for(model: Model) -> Method[Fit]:
    method: Method[Fit]
    if isinstance(model, InvariantSearch):
        method = InvariantMethod(model)
    elif isinstance(model, ElasticNet):
        method = ElasticNetwork(model) if model.hidden else LinearElasticNet(model)
    else:
        method = SpinnMethod(model) if isinstance(model, Spinn) else SierMethod(model)
    if model.max_features is not None:
        method = Capped(method, model.max_features)
    preselects = not isinstance(model, InvariantSearch) and model.select == "invariant"
    return Preselected(method, model.max_features) if preselects else method


def baseline(name: Baseline) -> Method[Predictor]:
    if name in _LINEAR:
        return method_for(ElasticNet(**_LINEAR[name]))
    return Additive() if name == "additive" else Forest() if name == "forest" else Boosting()
