"""The invariant search: a linear model on features whose fit is the same in every environment."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from ..constants import GAMMA
from ..models.linear import LinearModel
from ..preprocess.design import Design
from ..solvers.invariant.candidates import Candidates
from ..solvers.invariant.common_fit import common_fit
from ..solvers.invariant.search import Finding, SubsetSearch
from ..solvers.results import Advance
from ..spec.model import ElasticNet, InvariantSearch
from .elastic_net import LinearElasticNet
from .method import Method, Request, TieRule, fit_some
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
        most = None if self.most is None else self.most - len(design.owners[design.kept].unique())
        return SubsetSearch(design, self.gamma, most).find()


class InvariantMethod(Method[LinearModel, Penalised]):
    """Where the environments rule out no feature, the search is only a cautious best subset. The inner
    folds may then prefer a lasso, which also uses the features that are too weak to be sure of."""

    depths = LinearElasticNet.depths
    least_environments = 2

    def __init__(self, model: InvariantSearch) -> None:
        self.finder = Finder(GAMMA if model.gamma == "auto" else model.gamma, model.max_features)
        self.lasso = LinearElasticNet(ElasticNet(l2=0))

    def grid(self, design: Design) -> list[Penalised]:
        finding = self.finder.find(design)
        if finding.rejected:
            return [SEARCHED]
        return [SEARCHED, *self.lasso.grid(design)] if finding.members else self.lasso.grid(design)

    def path(self, design: Design, chosen: Penalised) -> list[Penalised]:
        return [chosen] if chosen == SEARCHED else self.lasso.grid(design)

    def tie_rule(self, design: Design) -> TieRule:
        return TieRule(1.0 if self.finder.find(design).members else 0.0)

    def fit(self, requests: Sequence[Request[Penalised]], advance: Advance) -> list[LinearModel]:
        others = [request for request in requests if request.setting != SEARCHED]
        fits = fit_some(self.lasso, others, len(requests), advance)
        for request in requests:
            design = request.design
            if request.setting == SEARCHED:
                finding = self.finder.find(design)
                optimum = common_fit(design, columns_of(design, finding))
                fits[request] = LinearModel.of(design, optimum, {"gamma": self.finder.gamma})
                fits[request].finding = finding
                advance(1 / len(requests))
            elif not request.trial:
                members = tuple(np.setdiff1d(fits[request].support.cpu(), design.kept.cpu()).tolist())
                p_value = Candidates(design, GAMMA).p_value(members)
                fits[request].finding = replace(self.finder.find(design), members=members, p_value=p_value)
        return [fits[request] for request in requests]


def columns_of(design: Design, finding: Finding) -> Tensor:
    """The kept columns and those that the search found, in order."""
    return torch.cat([design.kept, design.kept.new_tensor(finding.members)]).sort().values
