"""`max_features`, for any method."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..models.fitted import FittedModel
from ..solvers.results import Advance, Stop, part
from .method import Method, Request, Wrapper


class Capped(Wrapper):
    """A fit that needs too many features is made again on its most important ones, with the same
    penalties."""

    def __init__(self, method: Method[FittedModel, Any], most: int) -> None:
        super().__init__(method)
        self.most = most

    def fit(self, requests: Sequence[Request[Any]], advance: Advance) -> list[FittedModel]:
        fits = list(self.method.fit(requests, part(advance, 0.6)))
        again = {
            index: replace(request, allowed=fit.leading(request.design, self.most))
            for index, (request, fit) in enumerate(zip(requests, fits, strict=True))
            if len(request.design.owners[fit.support].unique()) > self.most and fit.stop is not Stop.DIVERGED
        }
        if not again:
            advance(0.4)
            return fits
        for index, fit in zip(again, self.method.fit(list(again.values()), part(advance, 0.4)), strict=True):
            fits[index] = fit
        return fits
