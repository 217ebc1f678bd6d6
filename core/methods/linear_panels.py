"""A linear panel: the elastic net selects some features, and a ridge fit on those alone gives their
weights."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import cast

import numpy as np

from ..constants import (
    PANEL_ERRORS,
    PANEL_RIDGES,
    RISK_L2_RATIO,
    RISK_RIDGE,
    ROWS_TO_SPARE,
    SMALL_PANEL,
    USUAL_PANEL,
)
from ..families.gaussian import Gaussian
from ..grouping import grouped
from ..models.linear import LinearModel
from ..models.selection import Selection
from ..preprocess.design import Design
from ..solvers.linear.problem import Optimum
from ..solvers.results import Advance, Stop, part
from ..spec.model import ElasticNet
from .linear_path import FittedPath, LinearElasticNet
from .method import Method, Request, TieRule, Tried, Tryout, fit_some
from .panel import Panel, candidates, has_rows_to_spare, most_members, ridge_fits
from .penalised import Penalised, thresholds

#: Of the selection, if l2 is `auto`. It is nearly a lasso, but can select more features than there are rows.
L2_RATIO = 0.1
#: A masked path ends where the plain one has this many times the features that are wanted.
MASKED_REACH = 3
SIZES = (1, 2, 3, 5, 7, 10, 15, 20, 30, 45, 70, 100, 150, 220, 330, 500, 750, 1000)


@dataclass(frozen=True, order=True)
class Sized(Penalised):
    """A panel of `level` features, whose ridge is this multiple of the loss's curvature."""

    ridge: float = 0.0

    def path_name(self) -> list[str]:
        return [*super().path_name(), f"ridge {self.ridge:g} × curvature"]


class LinearPanels(Method[LinearModel, Penalised]):
    """Under a cap, or on ranks within samples, the inner folds choose a panel's size. Otherwise they choose a
    point on the elastic net's own path."""

    depths, makes_panels = LinearElasticNet.depths, True

    def __init__(self, model: ElasticNet) -> None:
        self.model, self.most, self.plain = model, model.cap, LinearElasticNet(model)
        self.least_environments, self.usual = self.plain.least_environments, self.most or USUAL_PANEL

    def _is_sized(self, design: Design) -> bool:
        return self.most is not None or design.pools is not None or self._is_shrunk(design)

    def _is_shrunk(self, design: Design) -> bool:
        """Whether it is a risk from more features than the rows can weigh, with the ℓ₂ penalty left open."""
        is_wide = len(design.usable) > max(2 * USUAL_PANEL, len(design) / ROWS_TO_SPARE)
        return design.family.relative and self.model.l2 == "auto" and is_wide

    def _keeps_to_usual(self, design: Design) -> bool:
        return self._is_sized(design) and (design.gives_portable_score or self._is_shrunk(design))

    def calibrates(self, design: Design) -> bool:
        return design.gives_portable_score or self._is_shrunk(design)

    def grid(self, design: Design) -> list[Penalised]:
        if not self._is_sized(design):
            return self.plain.grid(design)
        kept, usable = (design.feature_count(columns) for columns in (design.kept, design.usable))
        largest = min(most_members(design, self.most) or max(2 * len(design), USUAL_PANEL), usable)
        sizes = [*(size for size in SIZES if kept <= size < largest), largest]
        if design.pools is None and not kept:
            sizes.insert(0, 0)
        if self.model.max_features == "auto":
            # The panel is shortened afterwards, which can only take features out.
            sizes = [size for size in sizes if size >= min(USUAL_PANEL, largest)]
        for_new = design.scores_new_environments
        if for_new and self.most is not None:
            # A short panel may do better with half of its places given to reference features.
            is_short = design.pools is not None and SMALL_PANEL <= largest - kept < 2 * SMALL_PANEL
            sizes = [(largest + kept) // 2, largest] if is_short else [largest]
        ridges = list(PANEL_RIDGES)
        # Only calibration scales a heavy ridge's weights up again, and risks with kept features get none.
        is_calibrated = not (design.family.relative and kept)
        if is_calibrated and self._is_shrunk(design):
            ridges = [RISK_RIDGE, *ridges]
        elif is_calibrated and for_new and not has_rows_to_spare(design, self.usual):
            ridges = ridges[:1]
        masks = thresholds(self.model.ilc, design)
        return [
            Sized(size, threshold, ridge=ridge) for threshold in masks for ridge in ridges for size in sizes
        ]

    def tie_rule(self, design: Design) -> TieRule:
        if not self._keeps_to_usual(design):
            return TieRule()
        return TieRule(
            PANEL_ERRORS if design.transfers else 1.0,
            distance=lambda each: (abs(each.level - self.usual), each.threshold, -each.ridge),
        )

    def depth(self, design: Design, setting: Penalised) -> float:
        if not isinstance(setting, Sized):
            return setting.level
        # The usual panel is in the first stage, and far larger ones are tried only while they gain.
        return (
            0
            if setting.level <= 1.5 * USUAL_PANEL
            else self.depths[0 if setting.level <= 5 * USUAL_PANEL else 1]
        )

    def try_out(self, tryouts: Sequence[Tryout[Penalised]], advance: Advance) -> list[list[Tried]]:
        if any(self._is_sized(each.design) for each in tryouts):
            return super().try_out(tryouts, advance)
        return self.plain.try_out(tryouts, advance)

    def fit(self, requests: Sequence[Request[Penalised]], advance: Advance) -> list[LinearModel]:
        sized = [each for each in requests if self._is_sized(each.design)]
        others = [each for each in requests if not self._is_sized(each.design)]
        fits = fit_some(self.plain, others, len(requests), advance)
        if sized:
            fits |= zip(sized, self._panels(sized, part(advance, len(sized) / len(requests))), strict=True)
        return [fits[each] for each in requests]

    def _panels(self, requests: Sequence[Request[Penalised]], advance: Advance) -> list[LinearModel]:
        paths = self._paths(requests, part(advance, 0.7))

        @cache
        def selected(
            design: Design, threshold: float, size: int
        ) -> tuple[LinearModel, Selection, Panel | None]:
            # The first fit with enough features, or else the first with the most.
            path = paths[design, threshold]
            fit = path.model(int(np.argmax(np.minimum(path.feature_counts, _selected_size(design, size)))))
            own = fit.selection(design, size, most_members(design, self.most) or math.inf)
            return (
                fit,
                own,
                Panel.of(own.ungrouped(design), own.columns, self.most) if len(own.columns) else None,
            )

        chosen = {
            each: selected(each.design, each.setting.threshold, int(each.setting.level)) for each in requests
        }
        asked = {
            each: (panel, cast(Sized, each.setting).ridge, each.trial)
            for each, (_, _, panel) in chosen.items()
            if panel and len(panel.design.usable)
        }
        refits, fits = dict(zip(asked, ridge_fits(list(asked.values()), part(advance, 0.3)), strict=True)), []
        for request, (selection, own, _) in chosen.items():
            values = selection.chosen | {"size": request.setting.level, "ridge": 0.0}
            if (fit := refits.get(request)) is None:
                fits.append(LinearModel.of(request.design, Optimum.without_features(request.design), values))
                continue
            fit.chosen = values | fit.chosen
            fit.history, fit.stop = selection.history, max(fit.stop, selection.stop, key=list(Stop).index)
            fit.groups = own.groups
            fits.append(fit)
        return fits

    def _paths(
        self, requests: Sequence[Request[Penalised]], advance: Advance
    ) -> dict[tuple[Design, float], FittedPath]:
        """For each training set and τ, the elastic net's fits down to the largest panel that is asked for."""
        selector = LinearElasticNet(
            self.model,
            max(1, *(_selected_size(each.design, int(each.setting.level)) for each in requests)),
            overshoots=True,
        )
        asked: dict[tuple[Design, float], list[Request[Penalised]]] = {}
        for (design, threshold), alike in grouped(
            requests, lambda each: (each.design, each.setting.threshold)
        ).items():
            size = max(_selected_size(design, int(each.setting.level)) for each in alike)
            own = design
            if self._keeps_to_usual(design) and not threshold:
                own = candidates(design, max(size, self.usual))
                if design.family.categorical:
                    # The squared error of the classes' indicators makes this a discriminant analysis. The
                    # logistic loss would let the few rows at the boundary choose the features.
                    own = replace(own, family=Gaussian())
            first, levels = replace(alike[0], design=own), list(selector.levels(own, threshold))
            if threshold:
                levels = self._masked_levels(
                    first, levels, int(min(each.setting.level for each in alike)), size
                )
            ratio = RISK_L2_RATIO if self._is_shrunk(design) else L2_RATIO
            asked[design, threshold] = [
                Request(own, Penalised(level, threshold, ratio), first.seeds, first.trial, first.allowed)
                for level in levels
            ]
        return dict(zip(asked, selector.fit_paths(list(asked.values()), advance), strict=True))

    def _masked_levels(
        self, request: Request[Penalised], levels: list[int], least: int, most: int
    ) -> list[int]:
        """The levels at which a masked fit, which is costly, may have `least` to `most` features.

        The mask removes features, so these run from where the plain path has nearly enough to where it has
        far more.
        """
        plain = LinearElasticNet(ElasticNet(l2=self.model.l2), MASKED_REACH * most, overshoots=True)
        requests = [replace(request, setting=Penalised(level, 0, L2_RATIO), trial=True) for level in levels]
        sizes = np.array([len(fit.support) for fit in plain.fit(requests, lambda share: None)])
        start = max(int(np.argmax(sizes >= least)) - 1, 0)
        end = int(np.argmax(sizes)) + 1 if sizes.max() >= MASKED_REACH * most else len(levels)
        return levels[start:end]


def _selected_size(design: Design, size: int) -> int:
    """How many features the elastic net selects, of which the panel takes the most important."""
    return 2 * size if has_rows_to_spare(design, size) else size
