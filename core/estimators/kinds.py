"""The scikit-learn estimators: one for each kind of model and type of outcome, with its keys as
parameters."""

from dataclasses import dataclass
from typing import Any

from .base import Classifier, Estimator, Regressor
from .survival import Survival


@dataclass(eq=False, repr=False, kw_only=True)
class _Trained(Estimator):
    select: str = "penalty"
    epochs: int | str = "auto"
    batch_size: int | str = "auto"
    learning_rate: float | str = "auto"
    ilc: dict[str, Any] | None = None
    #: As in a spec, where a feature may also be a column's number. Or else a label for each column.
    groups: Any = None
    within_groups: float = 0.0


@dataclass(eq=False, repr=False, kw_only=True)
class _ElasticNet(_Trained):
    _kind = "elastic_net"
    l1: float | str = "auto"
    l2: float | str = "auto"
    hidden: Any = ()
    activation: str = "relu"


@dataclass(eq=False, repr=False, kw_only=True)
class _Spinn(_Trained):
    _kind = "spinn"
    l1: float | str = "auto"
    group: float | str = "auto"
    ridge: float | str = "auto"
    hidden: Any = (10,)
    activation: str = "tanh"


@dataclass(eq=False, repr=False, kw_only=True)
class _SierNet(_Trained):
    _kind = "sier_net"
    input_penalty: float | str = "auto"
    weight_penalty: float | str = "auto"
    layers: int = 5
    width: int = 100


@dataclass(eq=False, repr=False, kw_only=True)
class _EasierNet(_SierNet):
    _kind = "easier_net"
    members: int = 10


@dataclass(eq=False, repr=False, kw_only=True)
class _InvariantSearch(Estimator):
    _kind = "invariant_search"
    gamma: float | str = "auto"


@dataclass(eq=False, repr=False, kw_only=True)
class ElasticNetILCClassifier(Classifier, _ElasticNet):
    """The elastic net, with the AND-mask if `ilc` is given, for classes."""


@dataclass(eq=False, repr=False, kw_only=True)
class ElasticNetILCRegressor(Regressor, _ElasticNet):
    """The elastic net, with the AND-mask if `ilc` is given, for a number."""


@dataclass(eq=False, repr=False, kw_only=True)
class SPINNClassifier(Classifier, _Spinn):
    """A network with a group penalty on each input, for classes."""


@dataclass(eq=False, repr=False, kw_only=True)
class SPINNRegressor(Regressor, _Spinn):
    """A network with a group penalty on each input, for a number."""


@dataclass(eq=False, repr=False, kw_only=True)
class SIERNetClassifier(Classifier, _SierNet):
    """A deep network that selects its inputs, its depth and its width, for classes."""


@dataclass(eq=False, repr=False, kw_only=True)
class SIERNetRegressor(Regressor, _SierNet):
    """A deep network that selects its inputs, its depth and its width, for a number."""


@dataclass(eq=False, repr=False, kw_only=True)
class EASIERNetClassifier(Classifier, _EasierNet):
    """An average of SIER-nets, for classes."""


@dataclass(eq=False, repr=False, kw_only=True)
class EASIERNetRegressor(Regressor, _EasierNet):
    """An average of SIER-nets, for a number."""


@dataclass(eq=False, repr=False, kw_only=True)
class InvariantSearchClassifier(Classifier, _InvariantSearch):
    """The linear model on features whose fit is the same in every environment, for classes."""


@dataclass(eq=False, repr=False, kw_only=True)
class InvariantSearchRegressor(Regressor, _InvariantSearch):
    """The linear model on features whose fit is the same in every environment, for a number."""


@dataclass(eq=False, repr=False, kw_only=True)
class ElasticNetILCSurvival(Survival, _ElasticNet):
    """The elastic net, with the AND-mask if `ilc` is given, for a time to an event."""


@dataclass(eq=False, repr=False, kw_only=True)
class SPINNSurvival(Survival, _Spinn):
    """A network with a group penalty on each input, for a time to an event."""


@dataclass(eq=False, repr=False, kw_only=True)
class SIERNetSurvival(Survival, _SierNet):
    """A deep network that selects its inputs, its depth and its width, for a time to an event."""


@dataclass(eq=False, repr=False, kw_only=True)
class EASIERNetSurvival(Survival, _EasierNet):
    """An average of SIER-nets, for a time to an event."""


@dataclass(eq=False, repr=False, kw_only=True)
class InvariantSearchSurvival(Survival, _InvariantSearch):
    """The linear model on features whose fit is the same in every environment, for a time to an event."""
