"""The invariant search: a linear model on features whose fit is the same in every environment."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from ..constants import GAMMA, TOLERATED_DIFFERENCES
from ..models.linear import LinearModel
from ..preprocess.design import Design
from ..solvers.invariant.candidates import Candidates
from ..solvers.invariant.common_fit import common_fit
from ..solvers.invariant.search import Finding, SubsetSearch
from ..solvers.results import Advance
from ..spec.model import ElasticNet, InvariantSearch
from .linear_panels import LinearPanels
from .linear_path import LinearElasticNet
from .method import Method, Request, TieRule, fit_some
from .panel import Panel, most_members, screened
from .penalised import Penalised

SEARCHED = Penalised(level=-1)  # the others are the lasso's


def method(model: InvariantSearch) -> "InvariantMethod":
    """The method of `kind: invariant_search`."""
    return InvariantMethod(model)


class Finder:
    """The search of each training set, done once."""

    def __init__(self, gamma: float, most: int | None) -> None:
        self.gamma, self.most = gamma, most
        self.find = lru_cache(256)(self._find)

    def _find(self, design: Design) -> Finding:
        most = most_members(design, self.most)
        most = None if most is None else most - design.feature_count(design.kept)
        for tolerance in TOLERATED_DIFFERENCES:
            finding = SubsetSearch(screened(design, self.most), self.gamma, most, tolerance).find()
            if finding.members or not finding.rejected:
                break
        return finding


class InvariantMethod(Method[LinearModel, Penalised]):
    """Where the environments rule out no feature, the search is only a cautious best subset. The inner folds
    may then prefer a lasso, which also uses the features that are too weak to be sure of. So they may where
    the search finds nothing, if the lasso predicts the held-out environments."""

    depths, makes_panels, least_environments = LinearElasticNet.depths, True, 2

    def __init__(self, model: InvariantSearch) -> None:
        self.finder = Finder(GAMMA if model.gamma == "auto" else model.gamma, model.cap)
        self.lasso = LinearPanels(ElasticNet(l2=0, max_features=model.cap))

    def grid(self, design: Design) -> list[Penalised]:
        finding = self.finder.find(design)
        if finding.members and finding.rejected:
            return [SEARCHED]
        return (
            [SEARCHED, *self.lasso.grid(design)]
            if finding.members or finding.rejected
            else self.lasso.grid(design)
        )

    def depth(self, design: Design, setting: Penalised) -> float:
        return self.lasso.depth(design, setting)

    def path(self, design: Design, chosen: Penalised) -> list[Penalised]:
        return [chosen] if chosen == SEARCHED else self.lasso.path(design, chosen)

    def tie_rule(self, design: Design) -> TieRule:
        finding, rule = self.finder.find(design), self.lasso.tie_rule(design)
        if not finding.members and not finding.rejected:
            return rule
        if (distance := rule.distance) is None:
            return TieRule(1.0)
        return TieRule(1.0, distance=lambda each: (False,) if each == SEARCHED else (True, *distance(each)))

    def fit(self, requests: Sequence[Request[Penalised]], advance: Advance) -> list[LinearModel]:
        fits = fit_some(
            self.lasso, [each for each in requests if each.setting != SEARCHED], len(requests), advance
        )
        for request in requests:
            design = request.design
            if request.setting == SEARCHED:
                finding = self.finder.find(design)
                fits[request] = self._common_fit(design, columns_of(design, finding))
                fits[request].finding = finding
                advance(1 / len(requests))
            elif not request.trial:
                weighted = fits[request].support[fits[request].slopes.any(1)]
                members = tuple(np.setdiff1d(weighted.cpu(), design.kept.cpu()).tolist())
                p_value, finding = Candidates(design, GAMMA).p_value(members), self.finder.find(design)
                fits[request].finding = replace(
                    finding, members=members, p_value=p_value, invariant=not finding.rejected
                )
        return [fits[request] for request in requests]

    def _common_fit(self, design: Design, columns: Tensor) -> LinearModel:
        chosen = {"gamma": self.finder.gamma}
        if design.pools is None or not len(columns):
            return LinearModel.of(design, common_fit(design, columns), chosen)
        panel = Panel.of(design, columns, self.finder.most)
        return panel.placed(
            LinearModel.of(panel.design, common_fit(panel.design, panel.design.usable), chosen)
        )


def columns_of(design: Design, finding: Finding) -> Tensor:
    """The kept columns and those that the search found, in order."""
    return torch.cat([design.kept, design.kept.new_tensor(finding.members)]).sort().values
