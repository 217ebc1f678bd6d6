"""A design as the linear solvers see it: centred, and scaled to unit variance.

That conditions the problem whatever its units. Weights are held in those units, as [problems, outputs,
inputs].
"""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad

from ...preprocess.design import Design
from ..results import History, Stop
from .problem import Optimum, Problem
from .subproblem import BARRED, INTERCEPT_STRENGTH, NOISE, Subproblem

TALL = 3  # rows for each feature, beyond which a quadratic loss is solved from its Gram matrix


class TrainingSet:
    """It cuts out the subproblems of working sets, and puts their solutions back into the design's units."""

    def __init__(self, design: Design, padded_rows: int) -> None:
        """Rows of weight 0 are added up to `padded_rows`, so that training sets of other sizes can share a
        batch."""
        self.design, self.groups = design, design.usable_groups
        self.inverse_sd = self.inverse_scale = torch.where(design.sd > 0, 1 / design.sd, 0)
        if (groups := self.groups) is not None:
            # The inputs of a group share one scale, so that its length keeps its meaning.
            variances = groups.sums(design.sd.square()[:, None])[:, 0] / groups.sizes
            self.inverse_scale = variances.rsqrt_()[groups.places]
        y, weights, self.unexplained = design.y, design.weights / len(design), 0.0
        #: [rows, columns]. Without room for it, each working set is read from the design's matrix.
        self.x: Tensor | None = None
        if not design.streams():
            self.x = design.features().sub_(design.mean).mul_(self.inverse_sd)
            tall = design.family.quadratic and len(y) > TALL * len(design.sd)
            short = _gram_shortcut(self.x, y, weights) if tall else None
            if tall and short is None:  # nearly collinear features need more digits
                short = _gram_shortcut(self.x.double(), y.double(), weights.double())
            if short:
                self.x, y, self.unexplained = short
                weights, padded_rows = y.new_full((len(y),), 1 / len(y)), 0
        padded_rows = max(padded_rows, len(y))
        self.rows, self.spare_rows = len(y), padded_rows + -padded_rows % 16 - len(y)
        self.y, self.row_weights = pad(y.T, (0, self.spare_rows)), pad(weights, (0, self.spare_rows))
        gradient = design.family.gradient(design.intercept.expand(len(y), -1), y)
        self.null_gradient = (gradient.T * weights)[None]
        self.noise = NOISE * float(weights @ gradient.square().sum(1)) ** 0.5 + 1e-20

    def entry_strengths(self, output_gradient: Tensor, allowed: Tensor | None) -> Tensor:
        """[problems, groups or columns]: the least l1 that keeps each at zero, given ∂L/∂outputs."""
        design, flat = self.design, output_gradient[..., : self.rows].flatten(0, 1)
        gradient = design.covariances(flat.T).T * self.inverse_sd if self.x is None else flat @ self.x
        gradient = gradient.abs_().sub_(self.noise).clamp_min_(0).mul_(design.sd)
        if allowed is not None:
            gradient.view(len(output_gradient), -1, len(design.sd)).mul_(allowed.T)
        return design.entry_strengths(gradient.T).T.reshape(len(output_gradient), design.outputs, -1).amax(1)

    def subproblem(
        self, problems: Sequence[Problem], tolerance: Tensor, inputs: Tensor, start: "Point", fresh: bool
    ) -> Subproblem:
        """These problems on a working set of `inputs`, which holds whole groups."""
        design, columns, x = self.design, self.design.columns_of(inputs), self.x
        if x is None:
            x = design.features(columns).sub_(design.mean[columns]).mul_(self.inverse_sd[columns])
        elif self.groups is not None or len(columns) < len(design.sd):
            x = torch.gather(x, 1, columns.expand(len(x), -1))
        unit = self.inverse_scale[inputs] * design.penalised[columns]
        strengths, l2 = x.new_tensor([(each.l1, each.l2) for each in problems]).T
        l1 = reference = strengths[:, None, None] * unit
        length = labels = None
        if self.groups is not None:
            x = x * (design.sd[columns] * self.inverse_scale[inputs])
            l1, length = (reference * share[inputs] for share in self.groups.shares)
            labels = self.groups.places[inputs]
        if (allowed := problems[0].allowed) is not None:
            l1 = torch.where(allowed[columns].T, l1, BARRED)
        # A weight without a penalty is checked as if it had the mean strength.
        reference = reference.where(unit > 0, reference.mean(-1, keepdim=True))
        return Subproblem(
            family=design.family,
            x=(pad(x, (0, 0, 0, self.spare_rows)) if self.spare_rows else x).T,
            y=self.y,
            row_weights=self.row_weights,
            weights=start[0],
            intercept=start[1],
            fresh=fresh,
            strengths=strengths,
            l1=l1,
            l2=l2[:, None, None] * unit.square(),
            length=length,
            groups=labels,
            tolerance=tolerance,
            limit=(reference * tolerance[:, None, None]).clamp_min_(self.noise),
            intercept_limit=tolerance * (INTERCEPT_STRENGTH * self.noise / NOISE),
        )

    def optima(
        self, inputs: Tensor, point: "Point", solved: list[bool], histories: list[History]
    ) -> Iterator[Optimum]:
        """The solutions, back in the design's units."""
        columns, weights = self.design.columns_of(inputs), (point[0] * self.inverse_scale[inputs]).mT
        intercepts = point[1] - self.design.mean[columns] @ weights
        by_input = by_column = _nonzero(inputs, weights)
        if self.groups is not None:
            distinct, places = columns.unique(return_inverse=True)
            sums = weights.new_zeros(len(weights), len(distinct), weights.shape[2])
            by_column = _nonzero(distinct, sums.index_add_(1, places, weights))
        finite = intercepts.isfinite().all(1).tolist()
        for at, intercept in enumerate(intercepts):
            stop = Stop.CONVERGED if solved[at] else Stop.LIMIT
            stop = stop if finite[at] else Stop.DIVERGED
            labels = None if self.groups is None else self.groups.labels_of(by_input[at][0])
            yield Optimum(*by_column[at], intercept, stop, histories[at], by_input[at], labels)


#: Weights and intercepts.
Point = tuple[Tensor, Tensor]


def _nonzero(names: Tensor, weights: Tensor) -> list[tuple[Tensor, Tensor]]:
    """For each matrix of weights, the `names` of its nonzero rows, and those rows."""
    used = weights.any(2)
    sizes, (matrices, rows) = used.sum(1).tolist(), used.nonzero(as_tuple=True)
    return list(zip(names[rows].split(sizes), weights[matrices, rows].split(sizes), strict=True))


def _gram_shortcut(x: Tensor, y: Tensor, weights: Tensor) -> tuple[Tensor, Tensor, float] | None:
    """2p rows of equal weight with the same squared error as these, but for the constant that is returned
    too.

    With LLᵀ the weighted covariance of x, they are its mean ± √p·Lᵀ. The weights add up to 1. The result is
    None if rounding has left the covariance without a factor.
    """
    features, x_mean, y_mean = x.shape[1], weights @ x, weights @ y
    weighted = x * weights[:, None]
    gram = (weighted.T @ x).double() - x_mean.double().outer(x_mean.double())
    constant = gram.diagonal() == 0
    gram.diagonal().add_(constant)
    factor, failed = torch.linalg.cholesky_ex(gram)
    if failed or factor.diagonal().min() < 30 * torch.finfo(x.dtype).eps ** 0.5:
        return None
    reduced = torch.linalg.solve_triangular(factor, (weighted.T @ (y - y_mean)).double(), upper=False)
    rows, outcome = (factor.T * ~constant * features**0.5).float(), (reduced * features**0.5).float()
    unexplained = float(weights.double() @ (y - y_mean).double().square().sum(1) - reduced.square().sum())
    return (
        x_mean.float() + torch.cat([rows, -rows]),
        y_mean.float() + torch.cat([outcome, -outcome]),
        unexplained,
    )
