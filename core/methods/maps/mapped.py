"""`data.smoothing`, for any method: it is fitted on the means of regions, or on the strongest voxels."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np

from ...constants import MAP_ERRORS, MAP_MARGIN, SCREENED_VOXELS, SMOOTHING_VOXELS
from ...data.dataset import Dataset
from ...data.images.smoothing import voxel_sizes
from ...models.fitted import FittedModel
from ...models.linear import LinearModel
from ...preprocess.design import Design
from ...solvers.linear.problem import Optimum
from ...solvers.results import Advance
from ...spec.model import ElasticNet, Model
from ..invariant_search import InvariantMethod
from ..method import Method, Request, Setting, TieRule, fit_some
from ..preselected import Preselected
from .clusters import EffectMap
from .discriminant import Discriminant
from .pooling import Pooling

VOXELS = 0.0  # in place of a width: single voxels, and no regions

Poolings = dict[float, Pooling | None]  # by width


@dataclass(frozen=True, order=True)
class OnMap(Setting):
    """A setting of the method, on the regions that are found at this width."""

    width: float = VOXELS
    kind: str = ""  # the type of `path`, since settings of different types have no order
    path: Setting = field(default_factory=Setting)  # the method's own setting, at level 0

    @classmethod
    def of(cls, width: float, inner: Setting) -> Self:
        """The method's own setting `inner`, at this width."""
        return cls(inner.level, width, type(inner).__name__, replace(inner, level=0))

    @property
    def inner(self) -> Setting:
        """The method's own setting."""
        return replace(self.path, level=self.level)

    def path_name(self) -> list[str]:
        return [f"regions at {self.width:g} mm" if self.width else "voxels", *self.inner.path_name()]


class Mapped(Method[FittedModel, OnMap]):
    """Each training set finds its own regions at each width. The inner folds choose a width, or voxels."""

    shortens = False

    def __init__(self, method: Method[FittedModel, Any], model: Model, data: Dataset) -> None:
        """If the images were smoothed as they were read, that is the only width."""
        assert data.grid is not None
        self.on_regions = self.on_voxels = method
        plain = ElasticNet(max_features=model.max_features, class_weight=model.class_weight)
        if data.family.categorical and model == plain:
            self.on_regions, self.on_voxels = Discriminant(False), Discriminant(True, model.cap)
        own = self.on_voxels
        self.members, self.depths = own.members, own.depths
        self.least_environments = own.least_environments
        self.voxel_grid, self.most = data.grid, model.cap
        self.smoothed, size = data.reading["smoothing"], np.median(voxel_sizes(data.grid))
        #: In the order of preference.
        self.widths = [float(f"{each * size:.3g}") for each in SMOOTHING_VOXELS]
        if self.smoothed:
            self.widths = [self.smoothed]
        self._known: WeakKeyDictionary[Design, Poolings] = WeakKeyDictionary()

    def _poolings(self, design: Design) -> Poolings:
        if design not in self._known:
            effects = EffectMap(design, self.voxel_grid)
            found = effects.clusters([width - self.smoothed for width in self.widths])
            self._known[design] = {
                width: Pooling.of_clusters(design, clusters, self.most)
                for width, clusters in zip(self.widths, found, strict=True)
            } | {VOXELS: Pooling.of_voxels(design, effects.strongest(max(SCREENED_VOXELS, self.most or 0)))}
        return self._known[design]

    def calibrates(self, design: Design) -> bool:
        return self.on_voxels.calibrates(design)

    def _method(self, width: float) -> Method[FittedModel, Any]:
        return self.on_voxels if width == VOXELS else self.on_regions

    def grid(self, design: Design) -> list[OnMap]:
        poolings = {width: each for width, each in self._poolings(design).items() if each}
        # The inner folds share the training rows' artefacts, and would prefer a width that lets one through.
        if wary := {width: each for width, each in poolings.items() if width and self._rejects(each)}:
            poolings = wary
        return [
            OnMap.of(width, inner)
            for width, pooling in poolings.items()
            for inner in self._method(width).grid(pooling.design)
        ]

    def _rejects(self, pooling: Pooling) -> bool:
        """Whether the method has an invariant search that keeps some of these regions and rejects others."""
        if not isinstance(self.on_regions, InvariantMethod | Preselected):
            return False
        finding = self.on_regions.finder.find(pooling.design)
        return bool(finding.members and finding.rejected)

    def _chosen(self, design: Design, width: float) -> Design:
        pooling = self._poolings(design)[width]
        assert pooling is not None
        return pooling.design

    def depth(self, design: Design, setting: OnMap) -> float:
        return self._method(setting.width).depth(self._chosen(design, setting.width), setting.inner)

    def path(self, design: Design, chosen: OnMap) -> list[OnMap]:
        own = self._method(chosen.width).path(self._chosen(design, chosen.width), chosen.inner)
        return [OnMap.of(chosen.width, inner) for inner in own]

    def tie_rule(self, design: Design) -> TieRule:
        def within(chosen: OnMap) -> TieRule:
            rule = self._method(chosen.width).tie_rule(self._chosen(design, chosen.width))
            if (distance := rule.distance) is None:
                return rule
            return replace(rule, distance=lambda each: distance(each.inner))

        order, margin = [*self.widths, VOXELS], MAP_MARGIN if design.family.categorical else 0.0
        return TieRule(MAP_ERRORS, distance=lambda each: order.index(each.width), then=within, margin=margin)

    def inner_folds(self, rows: int) -> int:
        return self.on_voxels.inner_folds(rows)

    def fit(self, requests: Sequence[Request[OnMap]], advance: Advance) -> list[FittedModel]:
        fits: dict[Request[OnMap], FittedModel] = {}
        for width in (*self.widths, VOXELS):
            own = {
                each: self._poolings(each.design)[width] for each in requests if each.setting.width == width
            }
            asked = {
                each: Request(pooling.design, each.setting.inner, each.seeds, each.trial)
                for each, pooling in own.items()
                if pooling
            }
            made = fit_some(self._method(width), list(asked.values()), len(requests), advance)
            advance((len(own) - len(asked)) / len(requests))
            for each, pooling in own.items():
                if pooling:
                    fits[each] = pooling.placed(made[asked[each]], each.design)
                else:
                    fits[each] = LinearModel.of(each.design, Optimum.without_features(each.design), {})
                fits[each].chosen = fits[each].chosen | {"smoothing": width or self.smoothed}
        return [fits[each] for each in requests]
