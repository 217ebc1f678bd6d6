"""`max_features` and `normalize: panel`, for any method."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

from ..models.fitted import FittedModel
from ..models.linear import LinearModel
from ..models.selection import Selection
from ..preprocess.design import Design
from ..solvers.linear.problem import Optimum
from ..solvers.results import Advance, Stop, part
from .method import Method, Request, Tried, Tryout, Wrapper, fit_some
from .panel import Panel, most_members, screened


class Capped(Wrapper):
    """A fit that needs too many features is made again on its most important ones, with the same penalties.
    So is every fit on ranks within samples, on the ranks within its panel."""

    def __init__(self, method: Method[FittedModel, Any], most: int | None) -> None:
        super().__init__(method)
        self.most = most

    def _leaves_alone(self, design: Design) -> bool:
        return self.most is None and design.pools is None

    def try_out(self, tryouts: Sequence[Tryout[Any]], advance: Advance) -> list[list[Tried]]:
        if all(self._leaves_alone(each.design) for each in tryouts):
            return self.method.try_out(tryouts, advance)
        return super().try_out(tryouts, advance)

    def fit(self, requests: Sequence[Request[Any]], advance: Advance) -> list[FittedModel]:
        if all(self._leaves_alone(each.design) for each in requests):
            return list(self.method.fit(requests, advance))
        narrowed = cache(partial(screened, most=self.most))
        firsts = [replace(request, design=narrowed(request.design)) for request in requests]
        fits = dict(zip(requests, self.method.fit(firsts, part(advance, 0.6)), strict=True))
        again, panels = {}, {}
        for request, fit in fits.items():
            design, size = request.design, request.design.feature_count(fit.support)
            if fit.stop is Stop.DIVERGED or not size:
                continue
            most = most_members(design, self.most)
            own = Selection(fit.support, fit.groups)
            if most is not None and size > most:
                own = fit.selection(design, most, most)
            if design.pools is not None:
                panels[request] = Panel.of(own.applied_to(design), own.columns, self.most)
                again[request] = replace(request, design=panels[request].design)
            elif len(own.columns) < len(fit.support):
                again[request] = replace(request, design=own.applied_to(design), allowed=own.columns)
        usable = [each for each in again.values() if len(each.design.usable)]
        refits = fit_some(self.method, usable, len(usable), part(advance, 0.4))
        advance(0 if usable else 0.4)
        for request, second in again.items():
            if second not in refits:
                fits[request] = LinearModel.of(request.design, Optimum.without_features(request.design), {})
            else:
                fits[request] = (
                    panels[request].placed(refits[second]) if request in panels else refits[second]
                )
        return [fits[request] for request in requests]
