"""From a spec's names to methods. The method of a `model.kind` is in the file of that name."""

from importlib import import_module
from types import ModuleType
from typing import Any

from ..constants import VOTES, VOTING_DEPTH
from ..data.dataset import Dataset
from ..models.fitted import FittedModel, Predictor
from ..preprocess.design import Design
from ..spec.model import KINDS, ElasticNet, Model
from ..spec.run import COVARIATES, Spec
from .baselines.additive import Additive
from .baselines.covariates import Covariates
from .baselines.trees import Boosting, Forest
from .capped import Capped
from .invariant_search import InvariantMethod
from .linear_path import LinearElasticNet
from .maps.mapped import Mapped
from .method import Method, Setting
from .penalised import Penalised
from .preselected import Preselected


def module_of(kind: str) -> ModuleType:
    """The file of a kind that the spec knows. Its function `method` takes the spec's `model`."""
    if kind not in {each.model_fields["kind"].default for each in KINDS}:
        raise KeyError(kind)
    return import_module(f".{kind}", __package__)


def trainer_for(model: Model) -> Method[FittedModel, Any]:
    """The method of a spec's `model.kind`, without the steps that all kinds share."""
    method: Method[FittedModel, Any] = module_of(model.kind).method(model)
    return method


def method_for(model: Model) -> Method[FittedModel, Any]:
    """The method that a spec's `model` describes, with its cap and its choice of features."""
    method = trainer_for(model)
    if not method.makes_panels:
        method = Capped(method, model.cap)
    return Preselected(method, model.cap) if model.select == "invariant" else method


def selector_for(
    model: Model, design: Design, chosen: Setting, method: Method[FittedModel, Any]
) -> tuple[Method[FittedModel, Any], list[Setting]]:
    """The part of a model's `method` that selects, before any cap or panel, and its path through `chosen`.

    A linear model selects by the lasso unless its l2 is given, since ℓ₂ lets in the correlates of a true
    feature.
    """
    is_whole = isinstance(method, Mapped | Preselected | InvariantMethod)
    selector = method if is_whole else trainer_for(model)
    if is_whole or not isinstance(model, ElasticNet) or model.hidden or model.l1 != "auto":
        return selector, selector.path(design, chosen)
    assert isinstance(chosen, Penalised)
    lasso = model.model_copy(update={"l2": 0.0}) if model.l2 == "auto" else model
    linear = LinearElasticNet(lasso, VOTES * VOTING_DEPTH + len(design.kept), overshoots=True)
    return linear, list(linear.path(design, Penalised(threshold=chosen.threshold)))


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
