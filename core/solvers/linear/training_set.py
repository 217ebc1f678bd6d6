"""A design as the linear solvers see it: centred, and scaled to unit variance.

That conditions the problem whatever its units. Weights are held in those units, as [problems, outputs,
inputs].
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ...arrays import Floats, Rows, to_numpy
from ...preprocess.design import Design
from ..results import History, Stop
from .optima import Optima, Point
from .subproblem import BARRED, INTERCEPT_STRENGTH, NOISE, Shares, Subproblem

#: With more rows than this for each feature, and this many cells, a quadratic loss is solved from its Gram
#: matrix.
TALL, GRAM_CELLS = 5, 2**17
CACHE_LINE = 16  # in float32s


class TrainingSet:
    """It cuts out the subproblems of working sets, and puts their solutions back into the design's units."""

    def __init__(self, design: Design, padded_rows: int = 0, only_usable: bool = False) -> None:
        """Rows of weight 0 are added up to `padded_rows`, so that training sets of other sizes can share a
        batch. With `only_usable`, constant columns are no inputs, and `entry_strengths` is not to be
        called."""
        self.design, self.groups = design, design.usable_groups
        self.mean, self.sd, self.penalised = map(to_numpy, (design.mean, design.sd, design.penalised))
        self.inverse_sd = (self.sd > 0) / np.where(self.sd > 0, self.sd, 1)
        #: The columns that `x` holds.
        self.held = (
            np.flatnonzero(self.sd) if only_usable and self.groups is None else np.arange(len(self.sd))
        )
        #: For each input: its column, and its group's place among the groups. A lone column is a group.
        self.columns, self.places = self.held, np.arange(len(self.held))
        self.inverse_scale = self.inverse_sd[self.held]
        if (groups := self.groups) is not None:
            # The inputs of a group share one scale, so that its length keeps its meaning.
            variances = groups.sums(design.sd.square()[:, None])[:, 0] / groups.sizes
            self.inverse_scale = to_numpy(variances.rsqrt_().index_select(0, groups.places))
            self.columns, self.places = to_numpy(groups.columns), to_numpy(groups.places)

        y, weights, self.unexplained = design.y, design.weights / len(design), 0.0
        self.rows, self.slots = len(y), _whole_lines(max(padded_rows, len(y)))
        #: The held columns, as `Subproblem.x`. Without room for them, each working set is read from the
        #: matrix.
        self.x = None if design.streams() and not only_usable else self._standardised(self.held)
        is_tall = len(y) > TALL * len(self.held) and len(y) * len(self.held) >= GRAM_CELLS
        if self.x is not None and design.family.quadratic and is_tall:
            x = self.x[:-1, : len(y)].T
            # Nearly collinear features need more digits.
            if short := _gram_shortcut(x, y, weights) or _gram_shortcut(
                x.double(), y.double(), weights.double()
            ):
                x, y, self.unexplained = short
                weights, self.rows, self.slots = (
                    y.new_full((len(y),), 1 / len(y)),
                    len(y),
                    _whole_lines(len(y)),
                )
                self.x = self._padded(torch.cat([x.T, torch.ones_like(weights)[None]]))
        self.y, self.row_weights = self._padded(y.T), self._padded(weights[None])[0]
        residuals = to_numpy(design.null_residuals)
        self.noise = (
            NOISE * float(to_numpy(design.weights) @ np.square(residuals).sum(1) / len(design)) ** 0.5 + 1e-20
        )

    def _padded(self, values: Tensor) -> Tensor:
        result = values.new_zeros(len(values), self.slots)
        result[:, : self.rows] = values
        return result

    def entry_strengths(self, output_gradient: Tensor | None, allowed: Tensor | None) -> NDArray[Any]:
        """[problems, groups]: the least l1 that keeps each at zero, given ∂L/∂outputs or else without
        features."""
        design, inverse_sd = self.design, self._tensor(self.inverse_sd)[:, None]
        if output_gradient is None:
            gradient = design.null_gradient * inverse_sd
        elif self.x is None:
            gradient = design.covariances(output_gradient[..., : self.rows].flatten(0, 1).T) * inverse_sd
        else:
            gradient = (output_gradient.flatten(0, 1) @ self.x[:-1].T).T
        gradient = gradient.abs_().sub_(self.noise).clamp_min_(0).mul_(design.sd[:, None])
        if allowed is not None:
            gradient.unflatten(1, (-1, design.outputs)).mul_(allowed[:, None])
        entry = to_numpy(design.entry_strengths(gradient)).T
        return entry if design.outputs == 1 else entry.reshape(-1, design.outputs, entry.shape[1]).max(1)

    def _standardised(self, columns: Rows) -> Tensor:
        """These columns as `Subproblem.x`."""
        design, mean, inverse_sd = self.design, self.mean[columns], self.inverse_sd[columns]
        x = design.y.new_empty(len(columns) + 1, self.slots)
        if (raw := design.raw_values) is not None:
            from ...data.dense_loops import standardise_transposed

            (centres, sites), factor = (
                design.raw_centres(),
                inverse_sd / to_numpy(design.scaling.scale)[columns],
            )
            standardise_transposed(
                raw,
                design.rows.numpy(),
                columns,
                centres.take(columns, 1),
                sites,
                factor.astype(float),
                x.numpy(),
            )
        else:
            for place, block in self._blocks(columns):
                x[:-1, : self.rows][:, place] = (
                    block.sub_(self._tensor(mean)).mul_(self._tensor(inverse_sd)).T
                )
            x[:, self.rows :] = 0
        x[-1] = 1
        return x

    def _blocks(self, columns: Rows) -> Iterator[tuple[slice, Tensor]]:
        return self.design.blocks(
            None if np.array_equal(columns, np.arange(len(self.sd))) else self._tensor(columns),
            least=CACHE_LINE,
        )

    def features(self, inputs: Rows) -> Tensor:
        """These inputs as `Subproblem.x`."""
        columns = self.columns[inputs]
        if self.x is None:
            x = self._standardised(columns)
        elif self.groups is None and len(inputs) == len(self.columns):
            return self.x
        else:
            x = self.x.index_select(0, self._tensor(np.append(columns, len(self.sd))))
        if self.groups is not None:
            x[:-1].mul_(self._tensor(self.sd[columns] * self.inverse_scale[inputs])[:, None])
        return x

    def _tensor(self, values: NDArray[Any]) -> Tensor:
        return torch.from_numpy(values).to(self.design.device)

    def shares(self, inputs: Rows, allowed: Tensor | None) -> Shares:
        """The penalties' shares for these inputs, of which only the `allowed` weights may be nonzero."""
        columns, count = self.columns[inputs], len(inputs)
        unit = np.zeros(count + 1)
        unit[:-1] = self.inverse_scale[inputs] * self.penalised[columns]
        l1, length, starts = unit[None].copy(), np.zeros(count + 1), np.arange(count + 2)
        if self.groups is not None:
            l1[0, :-1], length[:-1] = (unit[:-1] * to_numpy(share)[inputs] for share in self.groups.shares)
            starts = np.append(np.flatnonzero(np.diff(self.places[inputs], prepend=-1)), [count, count + 1])
        if allowed is not None:
            l1 = l1.repeat(allowed.shape[1], 0)
            l1[:, :-1][~to_numpy(allowed)[columns].T] = BARRED
        # A weight without a penalty is checked as if it had the mean strength.
        reference = np.where(unit > 0, unit, unit.sum() / max(count, 1))
        reference[-1] = INTERCEPT_STRENGTH * self.noise / NOISE
        if self.design.family.relative:
            l1[:, -1] = BARRED  # a loss that only compares rows has no use for an intercept
        return Shares(l1, length, unit * unit, reference, self.noise, starts)

    def subproblem(self, strengths: Floats, allowed: Tensor | None, start: Point, fresh: bool) -> Subproblem:
        """The problems with these strengths, on the working set of their starts."""
        return Subproblem(
            family=self.design.family,
            x=self.features(start.inputs),
            y=self.y,
            row_weights=self.row_weights,
            strengths=strengths,
            shares=self.shares(start.inputs, allowed),
            is_grouped=self.groups is not None,
            weights=start.weights,
            intercept=start.intercept,
            fresh=fresh,
        )

    @cached_property
    def owners(self) -> Rows:
        """Each input's feature."""
        return to_numpy(self.design.owners)[self.columns]

    @np.errstate(all="ignore")  # a fit may have diverged
    def optima(self, point: Point, solved: list[bool], histories: list[History]) -> Optima:
        """The solutions, back in the design's units."""
        inputs, columns = point.inputs, self.columns[point.inputs]
        weights = (point.weights * self.inverse_scale[inputs]).astype(np.float32).swapaxes(1, 2)
        intercepts = (point.intercept - self.mean[columns] @ weights).astype(np.float32)
        stops = [
            Stop.DIVERGED if not is_finite else Stop.CONVERGED if is_solved else Stop.LIMIT
            for is_finite, is_solved in zip(np.isfinite(intercepts).all(1).tolist(), solved, strict=True)
        ]
        return Optima(
            self.design, columns if self.groups is None else inputs, weights, intercepts, stops, histories
        )


def _whole_lines(rows: int) -> int:
    return rows + -rows % CACHE_LINE


def _gram_shortcut(x: Tensor, y: Tensor, weights: Tensor) -> tuple[Tensor, Tensor, float] | None:
    """2p rows of equal weight with the same squared error as these, but for the constant that is returned
    too.

    With LLᵀ the weighted covariance of x, they are its mean ± √p·Lᵀ. The weights add up to 1. The result is
    None if rounding has left the covariance without a factor.
    """
    features, x_mean, y_mean = x.shape[1], weights @ x, weights @ y
    gram = (
        _cross_products(x) * weights[0]
        if (weights == weights[0]).all()
        else _cross_products(x * weights.sqrt()[:, None])
    ).double() - x_mean.double().outer(x_mean.double())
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
