"""What an experiment has found."""

from dataclasses import dataclass
from typing import Generic, TypeVar

import torch

from ..arrays import Floats
from ..data.dataset import Dataset
from ..evaluation.splits import Fold
from ..evaluation.tuning import Tuned
from ..inference.permutations import Permutations
from ..inference.stability import Stable
from ..models.fitted import FittedModel, Predictor
from ..spec.run import Spec

Kind = TypeVar("Kind", bound=Predictor, covariant=True)


@dataclass(frozen=True)
class Scored(Generic[Kind]):
    """A fold's fit, and what it predicts for the fold's held-out rows."""

    fold: Fold
    tuned: Tuned[Kind]
    predicted: Floats


@dataclass(frozen=True)
class Result:
    """All that a run has found."""

    spec: Spec  # with the choices that the data settled
    data: Dataset
    device: torch.device
    final: Tuned[FittedModel]
    folds: list[Scored[FittedModel]]
    baselines: dict[str, list[Scored[Predictor]]]
    stable: Stable | None
    permutations: Permutations | None
    notes: list[str]  # on the preprocessing
    warnings: list[str]
    seconds: dict[str, float]
    #: By the size of a shorter panel, what each fold's predicts for its held-out rows.
    sizes: dict[int, list[Floats]]
    #: The final fit's counterpart on the kept features alone, which a validation scores beside it.
    covariates: Tuned[FittedModel] | None = None
