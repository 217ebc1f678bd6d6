"""The sparse additive model (SpAM; Ravikumar et al. 2009): L + penalty·Σⱼ√dⱼ·‖fⱼ‖ for each output.

Each fⱼ is a cubic spline with dⱼ basis functions.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ...arrays import Floats
from ...constants import TRIAL_TOLERANCE
from ...data.matrix import DenseMatrix
from ...device import require
from ...grouping import grouped
from ...models.fitted import Predictor
from ...models.linear import LinearModel
from ...penalties.penalty import Strengths
from ...preprocess.design import Design
from ...preprocess.groups import Groups
from ...preprocess.scaling import Scaling
from ...solvers.linear.problem import Problem
from ...solvers.linear.solve import solve
from ...solvers.results import Advance, part
from ..method import Method, Request, Setting

KNOTS = (0.05, 0.35, 0.65, 0.95)  # quantiles
BLOCK = len(KNOTS) - 1  # basis functions for each feature
LEVELS = 20  # of the penalty path
AT_ONCE = 6  # training sets whose bases are held together


@dataclass(frozen=True)
class Splines:
    """A spline basis for each feature, centred and orthonormal on the training rows so that ‖fⱼ‖ = ‖wⱼ‖."""

    knots: Tensor  # [features, knots]
    mean: Tensor  # [features, BLOCK]
    whiten: Tensor  # [features, BLOCK, BLOCK]

    @classmethod
    def fitted(cls, x: Tensor) -> "Splines":
        """The bases for these training rows, with their knots at fixed quantiles."""
        knots = x.sort(0).values[[round(at * (len(x) - 1)) for at in KNOTS]].T
        raw = _natural_basis(x, knots)
        mean = raw.mean(0)
        raw -= mean
        variance, axes = torch.linalg.eigh(torch.einsum("nfa,nfb->fab", raw, raw) / len(x))
        # A feature with few distinct values has fewer than BLOCK directions.
        real = variance > 1e-6 * variance[:, -1:]
        return cls(knots, mean, axes * torch.where(real, variance.rsqrt(), 0)[:, None])

    def select(self, features: Tensor) -> "Splines":
        """The bases of these features alone."""
        return Splines(self.knots[features], self.mean[features], self.whiten[features])

    def __call__(self, x: Tensor) -> Tensor:
        centred = _natural_basis(x, self.knots) - self.mean
        return torch.einsum("nfa,fab->nfb", centred, self.whiten).flatten(1).float()


def _natural_basis(x: Tensor, knots: Tensor) -> Tensor:
    """x and the truncated-power terms of Hastie, Tibshirani and Friedman (5.4), with the outer
    knots at 0 and 1."""
    span = (knots[:, -1] - knots[:, 0]).double()
    span = torch.where(span > 0, span, 1)
    at, places = (x.double() - knots[:, 0]) / span, (knots - knots[:, :1]) / span[:, None]
    cubes = (at[..., None] - places).clamp_min_(0).pow_(3)
    differences = (cubes[..., :-1] - cubes[..., -1:]) / (places[:, -1:] - places[:, :-1]).clamp_min(1e-6)
    return torch.cat([at[..., None], differences[..., :-1] - differences[..., -1:]], -1)


class AdditiveFit(Predictor):
    """A fitted additive model: a linear model on the spline bases of its support."""

    def __init__(self, design: Design, splines: Splines, linear: LinearModel) -> None:
        self.support, owner = (linear.support // BLOCK).unique(return_inverse=True)
        self.terms = owner * BLOCK + linear.support % BLOCK  # of the support's basis, those with a weight
        self.stop, self.chosen, self.linear = linear.stop, linear.chosen, linear
        self.scaling, self.splines = design.scaling.select(self.support), splines.select(self.support)

    def predict(self, raw: Tensor) -> Floats:
        return self.linear.predict(self.splines(self.scaling.apply(raw))[:, self.terms])


class Additive(Method[AdditiveFit, Setting]):
    """The `additive` baseline: a group lasso on the spline bases, with one group for each feature."""

    depths = (8, 12, 16, LEVELS)

    def grid(self, design: Design) -> list[Setting]:
        return [Setting(level) for level in range(LEVELS)]

    def fit(self, requests: Sequence[Request[Setting]], advance: Advance) -> list[AdditiveFit]:
        by_design = grouped(requests, lambda request: request.design)
        designs, fits = list(by_design), {}
        for start in range(0, len(designs), AT_ONCE):
            problems = {}
            for design in designs[start : start + AT_ONCE]:
                splines, expanded = _expanded(design)
                for request in by_design[design]:
                    penalty = Strengths(l1=expanded.max_l1 * 0.01 ** (request.setting.level / (LEVELS - 1)))
                    problems[request] = splines, Problem(expanded, penalty, TRIAL_TOLERANCE)
            optima = solve(
                [each for _, each in problems.values()], part(advance, len(problems) / len(requests))
            )
            for (request, (splines, problem)), optimum in zip(problems.items(), optima, strict=True):
                linear = LinearModel.of(problem.design, optimum, {"penalty": problem.l1})
                fits[request] = AdditiveFit(request.design, splines, linear)
        return [fits[request] for request in requests]


def _expanded(design: Design) -> tuple[Splines, Design]:
    """The splines of a training set, and the same training set with their bases as its columns."""
    require(100 * len(design) * len(design.sd), design.device, "The additive baseline")
    x = design.features()
    splines = Splines.fitted(x)
    basis = splines(x)
    zero = basis.new_zeros(basis.shape[1])
    old = design.scaling
    scaling = Scaling(fill=zero, centre=zero, scale=zero + 1, y_centre=old.y_centre, y_scale=old.y_scale)
    rows = torch.arange(len(x), device=x.device)
    sd = basis.std(0, correction=0) * (design.sd > 0).repeat_interleave(BLOCK)
    kept = (design.penalised == 0).repeat_interleave(BLOCK).nonzero()[:, 0]
    matrix = DenseMatrix(basis, x.device)
    owners = torch.arange(len(sd), device=x.device) // BLOCK * BLOCK
    groups = Groups.of([], owners, kept.tolist())
    expanded = replace(design, matrix=matrix, rows=rows, scaling=scaling, mean=zero, sd=sd, kept=kept)
    return splines, replace(expanded, owners=owners, groups=groups)
