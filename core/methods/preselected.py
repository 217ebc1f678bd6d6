"""`select: invariant`: the invariant search picks the features that another method is fitted on."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from ..constants import GAMMA
from ..models.fitted import FittedModel
from ..models.linear import LinearModel
from ..preprocess.design import Design
from ..solvers.invariant.common_fit import common_fit
from ..solvers.results import Advance
from .invariant_search import Finder, columns_of
from .method import Method, Request, Setting, Wrapper


class Preselected(Wrapper):
    """The method on the features that the search finds in the same training rows. Where it neither finds nor
    rules out any, the method has them all."""

    def __init__(self, method: Method[FittedModel, Any], most: int | None) -> None:
        super().__init__(method)
        self.finder, self.least_environments = Finder(GAMMA, most), 2
        self.narrowed = lru_cache(256)(self._narrowed)

    def _narrowed(self, design: Design) -> Design:
        finding = self.finder.find(design)
        return design.only(columns_of(design, finding)) if finding.members or finding.rejected else design

    def grid(self, design: Design) -> list[Setting]:
        narrowed = self.narrowed(design)
        return self.method.grid(narrowed) if len(narrowed.usable) else self.method.grid(design)[:1]

    def path(self, design: Design, chosen: Setting) -> list[Setting]:
        return [chosen]

    def fit(self, requests: Sequence[Request[Any]], advance: Advance) -> list[FittedModel]:
        asked = {request: replace(request, design=self.narrowed(request.design)) for request in requests}
        asked = {request: narrow for request, narrow in asked.items() if len(narrow.design.usable)}
        fits = dict(zip(asked, self.method.fit(list(asked.values()), advance), strict=True)) if asked else {}
        for request in requests:
            if request not in fits:
                fits[request] = LinearModel.of(
                    request.design, common_fit(request.design, request.design.kept), {}
                )
            fits[request].finding = self.finder.find(request.design)
        return [fits[request] for request in requests]
