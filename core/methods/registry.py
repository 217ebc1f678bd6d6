"""From a spec's names to methods. The method of a `model.kind` is in the file of that name."""

from importlib import import_module
from types import ModuleType
from typing import Any

from ..data.dataset import Dataset
from ..models.fitted import FittedModel, Predictor
from ..spec.model import KINDS, ElasticNet, Model
from ..spec.run import COVARIATES, Spec
from .baselines.additive import Additive
from .baselines.covariates import Covariates
from .baselines.trees import Boosting, Forest
from .capped import Capped
from .linear_path import LinearElasticNet
from .method import Method
from .preselected import Preselected


def module_of(kind: str) -> ModuleType:
    """The file of a kind that the spec knows. Its function `method` takes the spec's `model`."""
    if kind not in {each.model_fields["kind"].default for each in KINDS}:
        raise KeyError(kind)
    return import_module(f".{kind}", __package__)


def method_for(model: Model) -> Method[FittedModel, Any]:
    """The method that a spec's `model` describes, with its cap and its choice of features."""
    method: Method[FittedModel, Any] = module_of(model.kind).method(model)
    if not method.makes_panels:
        method = Capped(method, model.max_features)
    return Preselected(method, model.max_features) if model.select == "invariant" else method


def baseline_names(spec: Spec, data: Dataset) -> list[str]:
    """The spec's baselines and, if there are kept features, the fit on those alone."""
    return [*spec.baselines, COVARIATES] if data.kept else list(spec.baselines)


def baseline(name: str, most: int | None) -> Method[Predictor, Any]:
    """The method of a baseline. The lasso selects at most this many features."""
    if name in ("lasso", "ridge"):
        return (
            LinearElasticNet(ElasticNet(l2=0), most)
            if name == "lasso"
            else LinearElasticNet(ElasticNet(l1=0))
        )
    methods: dict[str, type[Method[Predictor, Any]]] = {
        "additive": Additive,
        COVARIATES: Covariates,
        "forest": Forest,
        "boosting": Boosting,
    }
    return methods[name]()
