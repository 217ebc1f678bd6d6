"""`invariant_search`, and `select: invariant` for the other kinds."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor

from ..engine.candidates import Candidates
from ..engine.design import Design
from ..engine.invariance import Floats
from ..engine.losses import Loss
from ..engine.plan import Advance, Stop
from ..engine.subsets import GAMMA, Finding, SubsetSearch
from ..spec.model import ElasticNet, InvariantSearch
from .elastic_net import LinearElasticNet
from .fit import Fit
from .method import Method, Request, Setting, Slack, Wrapper, part

SEARCHED = Setting(level=-1)  # the others are the lasso's
MOST_STEPS = 5000  # of the final logistic fit


class Finder:
    """The search of each training set, done once."""

    def __init__(self, gamma: float, most: int | None) -> None:
        self.gamma, self.most = gamma, most
        self.find = lru_cache(256)(self._find)

    def _find(self, design: Design) -> Finding:
        most = None if self.most is None else self.most - len(design.owners[design.kept].unique())
        return SubsetSearch(design, self.gamma, most).find()


class InvariantMethod(Method[Fit]):
    """Where the environments rule out no feature, the search is only a cautious best subset. The inner
    folds may then prefer a lasso, which also uses the features that are too weak to be sure of."""

    depths = LinearElasticNet.depths

    def __init__(self, model: InvariantSearch) -> None:
        self.finder = Finder(GAMMA if model.gamma == "auto" else model.gamma, model.max_features)
        self.lasso = LinearElasticNet(ElasticNet(l2=0))

    def grid(self, design: Design) -> list[Setting]:
        finding = self.finder.find(design)
        if finding.rejected:
            return [SEARCHED]
        return [SEARCHED] * bool(finding.members) + self.lasso.grid(design)

    def path(self, design: Design, chosen: Setting) -> list[Setting]:
        return [chosen] if chosen == SEARCHED else self.lasso.grid(design)

    def slack(self, design: Design) -> Slack:
        return Slack(1.0 if self.finder.find(design).members else 0.0)

    def fit(self, requests: Sequence[Request], advance: Advance) -> list[Fit]:
        others = [request for request in requests if request.setting != SEARCHED]
        fits = {}
        if others:
            fits = dict(
                zip(others, self.lasso.fit(others, part(advance, len(others) / len(requests))), strict=True)
            )
        for request in requests:
            design = request.design
            if request.setting == SEARCHED:
                finding = self.finder.find(design)
                fits[request] = common_fit(design, _columns(design, finding))
                fits[request].chosen, fits[request].finding = {"gamma": self.finder.gamma}, finding
                advance(1 / len(requests))
            elif not request.trial:
                members = tuple(np.setdiff1d(fits[request].support.cpu(), design.kept.cpu()).tolist())
                p_value = Candidates(design, GAMMA).p_value(members)
                fits[request].finding = replace(self.finder.find(design), members=members, p_value=p_value)
        return [fits[request] for request in requests]


class Preselected(Wrapper[Fit]):
    """The method on the features that the search finds in the same training rows. Where it neither finds nor
    rules out any, the method has them all."""

    def __init__(self, method: Method[Fit], most: int | None) -> None:
        super().__init__(method)
        self.finder = Finder(GAMMA, most)
        self.narrowed = lru_cache(256)(self._narrowed)

    def _narrowed(self, design: Design) -> Design:
        finding = self.finder.find(design)
        return design.only(_columns(design, finding)) if finding.members or finding.rejected else design

    def grid(self, design: Design) -> list[Setting]:
        narrowed = self.narrowed(design)
        return self.method.grid(narrowed) if len(narrowed.usable) else self.method.grid(design)[:1]

    def path(self, design: Design, chosen: Setting) -> list[Setting]:
        return [chosen]

    def fit(self, requests: Sequence[Request], advance: Advance) -> list[Fit]:
        asked = {request: replace(request, design=self.narrowed(request.design)) for request in requests}
        asked = {request: narrow for request, narrow in asked.items() if len(narrow.design.usable)}
        fits = dict(zip(asked, self.method.fit(list(asked.values()), advance), strict=True)) if asked else {}
        for request in requests:
            if request not in fits:
                fits[request] = common_fit(request.design, request.design.kept)
            fits[request].finding = self.finder.find(request.design)
        return [fits[request] for request in requests]


def _columns(design: Design, finding: Finding) -> Tensor:
    return torch.cat([design.kept, design.kept.new_tensor(finding.members)]).sort().values


def common_fit(design: Design, columns: Tensor) -> Fit:
    """Slopes that the environments share, each with an intercept of its own. A new environment gets the
    intercept that is right on average."""
    if not len(columns):
        nothing = design.y.new_zeros(0, design.y.shape[1])
        return Fit.linear(design, columns, nothing, design.intercept, design.null_loss)
    mean, sd, y, row_weights, raw = (
        each.double().cpu().numpy()
        for each in (
            design.mean[columns],
            design.sd[columns],
            design.y,
            design.weights,
            design.matrix(columns),
        )
    )
    x = (raw - mean) / sd
    sites = np.eye(design.sites.max() + 1)[design.sites]
    if design.loss is Loss.SQUARED:
        weights = _least_squares(x, y, sites)
        intercept, converged = y.mean(0), True
    else:
        weights, intercept, converged = _logistic(x, y, sites, row_weights)
    out = design.y.new_tensor(x @ weights + intercept)
    loss = float(design.weights @ design.loss.by_row(out, design.y)) / len(design)
    weights = weights / sd[:, None]
    intercept = intercept - mean @ weights
    stop = Stop.CONVERGED if converged else Stop.LIMIT
    return Fit.linear(design, columns, out.new_tensor(weights), out.new_tensor(intercept), loss, stop)


def _least_squares(x: Floats, y: Floats, sites: Floats) -> Floats:
    """Each environment is weighted by its precision, which a few rows leave near the pooled one."""
    inputs, roots = np.column_stack([x, sites]), np.ones((len(y), 1))
    for _ in range(2):
        weights = np.linalg.lstsq(inputs * roots, y * roots, rcond=1e-6)[0]
        squares = (y - inputs @ weights) ** 2 + 1e-20
        roots = (
            sites
            @ ((sites.T @ squares + 10 * squares.mean()) / (sites.sum(0)[:, None] + 10) / squares.mean())
            ** -0.5
        )
    return np.asarray(weights[: x.shape[1]], dtype=np.float64)


def _logistic(x: Floats, y: Floats, sites: Floats, row_weights: Floats) -> tuple[Floats, Floats, bool]:
    """The slopes, the intercept, and whether both converged.

    The slopes have a prior of sd 1 for each sd of a feature, which keeps them finite.
    """
    from sklearn.linear_model import LogisticRegression

    targets = np.column_stack([1 - y, y]) if y.shape[1] == 1 else y
    with warnings.catch_warnings(action="ignore"):
        model = LogisticRegression(max_iter=MOST_STEPS, tol=1e-6).fit(
            np.column_stack([x, 5 * sites]), targets.argmax(1), row_weights
        )
    weights = np.zeros((x.shape[1], targets.shape[1]))
    weights[:, model.classes_[-len(model.coef_) :]] = model.coef_[:, : x.shape[1]].T
    # Iterative scaling: until each class is predicted as often as it occurs.
    intercept, wanted = np.zeros(targets.shape[1]), row_weights @ targets + 1e-6
    for _ in range(MOST_STEPS):
        step = np.log(wanted / (row_weights @ softmax(x @ weights + intercept, axis=1) + 1e-12))
        intercept += step
        if settled := bool(np.ptp(step) < 1e-6):
            break
    converged = settled and bool(model.n_iter_.max() < MOST_STEPS)
    if y.shape[1] == 1:
        return weights[:, 1:], intercept[1:] - intercept[0], converged
    return weights, intercept, converged
