"""The baseline of the kept features alone: an ordinary linear, logistic or Cox regression on them."""

from collections.abc import Sequence
from dataclasses import replace

from ...models.linear import LinearModel
from ...solvers.results import Advance
from ...spec.model import ElasticNet
from ..linear_path import LinearElasticNet
from ..method import Request
from ..penalised import Penalised


class Covariates(LinearElasticNet):
    """Kept features pay no penalty, and no other feature is allowed, so the penalty's value plays no part."""

    def __init__(self) -> None:
        super().__init__(ElasticNet(l1=1, l2=0))

    def fit(self, requests: Sequence[Request[Penalised]], advance: Advance) -> list[LinearModel]:
        return super().fit([replace(each, allowed=each.design.kept) for each in requests], advance)
