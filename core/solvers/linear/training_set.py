"""A design as the linear solvers see it: centred, and scaled to unit variance.

That conditions the problem whatever its units. Weights are held in those units, as [problems, outputs,
inputs].
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import pad

from ...arrays import Floats, Rows
from ...preprocess.design import Design
from ..results import History, Stop
from .problem import Optimum, Problem
from .subproblem import BARRED, INTERCEPT_STRENGTH, NOISE, Subproblem

TALL = 3  # rows for each feature, beyond which a quadratic loss is solved from its Gram matrix
CACHE_LINE = 16  # in float32s


class Point(NamedTuple):
    """Some models on one working set of inputs, which holds whole groups."""

    inputs: Rows
    weights: Floats  # [models, outputs, inputs]
    intercept: Floats  # [models, outputs]


class TrainingSet:
    """It cuts out the subproblems of working sets, and puts their solutions back into the design's units."""

    def __init__(self, design: Design, padded_rows: int) -> None:
        """Rows of weight 0 are added up to `padded_rows`, so that training sets of other sizes can share a
        batch."""
        self.design, self.groups = design, design.usable_groups
        self.inverse_sd = inverse_scale = torch.where(design.sd > 0, 1 / design.sd, 0)
        #: For each input: its column, and its group's place among the groups. A lone column is a group.
        self.columns = self.places = np.arange(len(design.sd))
        if (groups := self.groups) is not None:
            # The inputs of a group share one scale, so that its length keeps its meaning.
            variances = groups.sums(design.sd.square()[:, None])[:, 0] / groups.sizes
            inverse_scale = variances.rsqrt_().index_select(0, groups.places)
            self.columns, self.places = _array(groups.columns), _array(groups.places)
        self.inverse_scale, self.mean = _array(inverse_scale), _array(design.mean)
        self.sd, self.penalised = _array(design.sd), _array(design.penalised)

        y, weights, self.unexplained = design.y, design.weights / len(design), 0.0
        blocks = None if design.streams() else self._blocks(None)
        if blocks and design.family.quadratic and len(y) > TALL * len(design.sd):
            x = torch.cat([block for _, block in blocks])
            # Nearly collinear features need more digits.
            if short := _gram_shortcut(x, y, weights) or _gram_shortcut(
                x.double(), y.double(), weights.double()
            ):
                x, y, self.unexplained = short
                weights, padded_rows = y.new_full((len(y),), 1 / len(y)), 0
            blocks = iter([(slice(0, len(x)), x)])
        self.rows, padded_rows = len(y), max(padded_rows, len(y))
        spare_rows = padded_rows + -padded_rows % CACHE_LINE - len(y)
        self.y, self.row_weights = pad(y.T, (0, spare_rows)), pad(weights, (0, spare_rows))
        #: Every column, as `Subproblem.x`. Without room for it, each working set is read from the matrix.
        self.x = None if blocks is None else self._transposed(blocks, len(design.sd))
        self.noise = (
            NOISE * float(design.weights @ design.null_residuals.square().sum(1) / len(design)) ** 0.5
        )
        self.noise += 1e-20

    def entry_strengths(self, output_gradient: Tensor | None, allowed: Tensor | None) -> NDArray[Any]:
        """[problems, groups]: the least l1 that keeps each at zero, given ∂L/∂outputs or else without
        features."""
        design = self.design
        if output_gradient is None:
            gradient = design.null_gradient * self.inverse_sd[:, None]
        elif self.x is None:
            gradient = (
                design.covariances(output_gradient[..., : self.rows].flatten(0, 1).T)
                * self.inverse_sd[:, None]
            )
        else:
            gradient = (output_gradient.flatten(0, 1) @ self.x[:-1].T).T
        gradient = gradient.abs_().sub_(self.noise).clamp_min_(0).mul_(design.sd[:, None])
        if allowed is not None:
            gradient.unflatten(1, (-1, design.outputs)).mul_(allowed[:, None])
        entry = _array(design.entry_strengths(gradient)).T
        return entry if design.outputs == 1 else entry.reshape(-1, design.outputs, entry.shape[1]).max(1)

    def _blocks(self, columns: Tensor | None) -> Iterator[tuple[slice, Tensor]]:
        own = slice(None) if columns is None else columns
        mean, inverse_sd = self.design.mean[own], self.inverse_sd[own]
        for place, block in self.design.blocks(columns, least=CACHE_LINE):
            yield place, block.sub_(mean).mul_(inverse_sd)

    def _transposed(self, blocks: Iterator[tuple[slice, Tensor]], width: int) -> Tensor:
        x = self.y.new_empty(width + 1, len(self.row_weights))
        for place, block in blocks:
            x[:-1, : self.rows][:, place] = block.T
        x[:, self.rows :], x[-1] = 0, 1
        return x

    def _features(self, inputs: Rows) -> Tensor:
        columns = self.columns[inputs]
        if self.x is None:
            x = self._transposed(self._blocks(self._tensor(columns)), len(columns))
        elif self.groups is None and len(inputs) == len(self.columns):
            return self.x
        else:
            x = self.x.index_select(0, self._tensor(np.append(columns, len(self.sd))))
        if self.groups is not None:
            x[:-1].mul_(self._tensor(self.sd[columns] * self.inverse_scale[inputs])[:, None])
        return x

    def _tensor(self, values: NDArray[Any]) -> Tensor:
        return torch.from_numpy(values).to(self.y.device)

    def subproblem(
        self, problems: Sequence[Problem], tolerance: Floats, start: Point, fresh: bool
    ) -> Subproblem:
        """These problems on the working set of their starts."""
        inputs, columns = start.inputs, self.columns[start.inputs]
        unit = self.inverse_scale[inputs] * self.penalised[columns]
        strengths, l2 = np.array([each.l1 for each in problems]), np.array([each.l2 for each in problems])
        l1 = reference = strengths[:, None, None] * unit
        length = labels = None
        if self.groups is not None:
            l1, length = (reference * _array(share)[inputs] for share in self.groups.shares)
            labels = self.places[inputs]
        if (allowed := problems[0].allowed) is not None:
            l1 = np.where(_array(allowed)[columns].T, l1, BARRED)
        if not unit.all():
            # A weight without a penalty is checked as if it had the mean strength.
            reference = np.where(unit > 0, reference, reference.mean(-1, keepdims=True))
        return Subproblem(
            family=self.design.family,
            x=self._features(inputs),
            y=self.y,
            row_weights=self.row_weights,
            weights=start.weights,
            intercept=start.intercept,
            fresh=fresh,
            strengths=strengths,
            l1=l1,
            l2=l2[:, None, None] * unit * unit,
            length=length,
            groups=labels,
            tolerance=tolerance,
            limit=np.maximum(reference * tolerance[:, None, None], self.noise),
            intercept_limit=tolerance * (INTERCEPT_STRENGTH * self.noise / NOISE),
        )

    @np.errstate(all="ignore")  # a fit may have diverged
    def optima(self, point: Point, solved: list[bool], histories: list[History]) -> list[Optimum]:
        """The solutions, back in the design's units."""
        inputs, columns = point.inputs, self.columns[point.inputs]
        weights = (point.weights * self.inverse_scale[inputs]).astype(np.float32).swapaxes(1, 2)
        intercepts = (point.intercept - self.mean[columns] @ weights).astype(np.float32)
        by_input = by_column = list(self._nonzero(inputs, weights))
        labels: Sequence[Tensor | None] = [None] * len(solved)
        if self.groups is not None:
            order, firsts = columns.argsort(), np.flatnonzero(np.diff(self.places[inputs], prepend=-1))
            distinct, starts = np.unique(columns[order], return_index=True)
            by_column = list(self._nonzero(distinct, np.add.reduceat(weights[:, order], starts, 1)))
            names = _array(self.groups.labels)[inputs[firsts]]
            labels = [self._tensor(names[used]) for used in np.logical_or.reduceat(weights.any(2), firsts, 1)]
        stops = [Stop.CONVERGED if each else Stop.LIMIT for each in solved]
        for at in np.flatnonzero(~np.isfinite(intercepts).all(1)):
            stops[at] = Stop.DIVERGED
        return [
            Optimum(
                *by_column[at], self._tensor(intercept), stops[at], histories[at], by_input[at], labels[at]
            )
            for at, intercept in enumerate(intercepts)
        ]

    def _nonzero(self, names: Rows, weights: NDArray[Any]) -> Iterator[tuple[Tensor, Tensor]]:
        """For each matrix of weights, the `names` of its nonzero rows, and those rows."""
        for matrix, used in zip(weights, np.asarray(weights.any(2)), strict=True):
            yield self._tensor(names[used]), self._tensor(matrix.compress(used, 0))


def _array(values: Tensor) -> NDArray[Any]:
    return values.cpu().numpy()


def _gram_shortcut(x: Tensor, y: Tensor, weights: Tensor) -> tuple[Tensor, Tensor, float] | None:
    """2p rows of equal weight with the same squared error as these, but for the constant that is returned
    too.

    With LLᵀ the weighted covariance of x, they are its mean ± √p·Lᵀ. The weights add up to 1. The result is
    None if rounding has left the covariance without a factor.
    """
    features, x_mean, y_mean = x.shape[1], weights @ x, weights @ y
    gram = _cross_products(x * weights.sqrt()[:, None]).double() - x_mean.double().outer(x_mean.double())
    constant = gram.diagonal() == 0
    gram.diagonal().add_(constant)
    factor, failed = torch.linalg.cholesky_ex(gram)
    if failed or factor.diagonal().min() < 30 * torch.finfo(x.dtype).eps ** 0.5:
        return None
    reduced = torch.linalg.solve_triangular(
        factor, (x.T @ (weights[:, None] * (y - y_mean))).double(), upper=False
    )
    rows, outcome = (factor.T * ~constant * features**0.5).float(), (reduced * features**0.5).float()
    unexplained = float(weights.double() @ (y - y_mean).double().square().sum(1) - reduced.square().sum())
    return (
        x_mean.float() + torch.cat([rows, -rows]),
        y_mean.float() + torch.cat([outcome, -outcome]),
        unexplained,
    )


def _cross_products(x: Tensor) -> Tensor:
    """xᵀx. NumPy forms only one half of a symmetric product."""
    return torch.from_numpy(x.numpy().T @ x.numpy()) if x.is_cpu else x.T @ x
