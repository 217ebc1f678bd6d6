"""`max_features`, for any method of the engine."""

from collections.abc import Sequence
from dataclasses import replace

from torch import Tensor

from ..engine.design import Design
from ..engine.plan import Advance, Stop
from .fit import Fit
from .method import Floats, Method, Predictor, Request, Setting, Slack, part


class Capped(Method[Fit]):
    """A fit that needs too many features is made again on its most important ones, with the same
    penalties."""

    def __init__(self, method: Method[Fit], most: int) -> None:
        self.method, self.most = method, most
        self.members, self.calibrated, self.depths = method.members, method.calibrated, method.depths

    def grid(self, design: Design) -> list[Setting]:
        return self.method.grid(design)

    def predictions(self, fits: Sequence[Predictor], design: Design, rows: Tensor) -> Floats:
        return self.method.predictions(fits, design, rows)

    def slack(self, design: Design) -> Slack:
        return self.method.slack(design)

    def inner_folds(self, rows: int) -> int:
        return self.method.inner_folds(rows)

    def fit(self, requests: Sequence[Request], advance: Advance) -> list[Fit]:
        fits = list(self.method.fit(requests, part(advance, 0.6)))
        again = {
            index: replace(
                request,
                allowed=fit.support[fit.importance(request.design).topk(self.most).indices.sort().values],
            )
            for index, (request, fit) in enumerate(zip(requests, fits, strict=True))
            if len(fit.support) > self.most and fit.stop is not Stop.DIVERGED
        }
        if not again:
            advance(0.4)
            return fits
        for index, fit in zip(again, self.method.fit(list(again.values()), part(advance, 0.4)), strict=True):
            fits[index] = fit
        return fits
