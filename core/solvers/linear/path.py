"""The linear problems of one training set, as a path from the sparsest down.

They are solved a few at a time, each few starting at the solution before, and on a working set of
features. The optimality conditions of all the other features say which to add.
"""

import math
from collections.abc import Generator, Iterator
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import pad

from ...constants import TRIAL_TOLERANCE
from ...device import bucket
from ...grouping import grouped
from ...penalties.group import group_sums
from ...preprocess.design import Design
from ..results import History, HistoryPoint, Stop
from .batch import NOISE
from .problem import Optimum, Problem
from .subproblem import BARRED, Solution, Subproblem, linear_penalty

AT_ONCE = 4  # problems of a path that share a working set
ROOM = 64  # features that may join a working set at once; a large one may double
ROUNDS = 30  # working sets tried for one problem
SETBACKS = 5  # of those, how many may end with the solver out of steps
STRIDE = 0.5  # of the penalty, from one problem to the next where features outnumber rows
CAP_STRIDE = 0.9  # the same on the way to a cap, whose last solution within it must be found
TALL = 3  # rows for each feature, beyond which a quadratic loss is solved from its Gram matrix


class Path:
    """One training set, centred and scaled to unit variance, which conditions the problem whatever its units.

    Weights are held in those units, as [problems, outputs, the working set].
    """

    def __init__(self, design: Design, groups: Tensor | None, padded_rows: int) -> None:
        """Rows of weight 0 are added up to `padded_rows`, so that training sets of other sizes can share a
        batch."""
        self.design, self.groups, self.sd = design, groups, design.sd
        if groups is not None:
            # The columns of a group share one scale, so that its length keeps its meaning.
            self.sd = (
                group_sums(self.sd.square(), groups) / group_sums(torch.ones_like(self.sd), groups)
            ).sqrt()
        self.inverse_sd = torch.where(self.sd > 0, 1 / self.sd, 0)
        y, weights, self.unexplained = design.y, design.weights / len(design), 0.0
        #: [rows, features]. Without room for it, each working set is read from the design's matrix.
        self.x: Tensor | None = None
        if not design.streams():
            self.x = design.features().sub_(design.mean).mul_(self.inverse_sd)
            tall = design.family.quadratic and len(y) > TALL * len(self.sd)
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

    def walk(
        self, problems: list[Problem], optima: dict[Problem, Optimum]
    ) -> Generator[Subproblem, Solution, None]:
        """Ask for subproblems to be solved until each of these problems is in `optima`."""

        def path_of(problem: Problem) -> object:
            l2_ratio = f"{problem.strengths.l2 / problem.strength:.3g}" if problem.strength else None
            return problem if problem.alone else (l2_ratio, id(problem.allowed))

        for path in grouped(problems, path_of).values():
            path.sort(key=lambda each: (each.strength, each.strengths.l2), reverse=True)
            found = yield from self._follow(path)
            optima |= {problem: found[problem] for problem in path}

    def _follow(self, path: list[Problem]) -> Generator[Subproblem, Solution, dict[Problem, Optimum]]:
        """Solve problems that differ only in how strong their penalty is, from the strongest."""
        first, found = path[0], dict[Problem, Optimum]()
        entry = self._entry_strengths(self.null_gradient, first)
        if first.most is not None and not first.overshoots:
            path = _bridged(path, float(entry.max()) / CAP_STRIDE, CAP_STRIDE)
        elif len(self.design) < len(self.sd):
            path = _bridged(path, float(entry.max()), STRIDE)
        columns = self.design.rows[:0]
        weights, intercept = self.y.new_zeros(1, self.design.outputs, 0), self.design.intercept[None]
        for start in range(0, len(path), AT_ONCE):
            stretch = path[start : start + AT_ONCE]
            numbers = [(each.strength, each.strengths.l2, each.tolerance) for each in stretch]
            strength, l2, tolerance = self.y.new_tensor(numbers).T
            bar = (strength * (1 + tolerance))[:, None]
            weights = _extrapolated(
                weights, [each.strength for each in path[max(start - 2, 0) : start]], strength
            )
            intercept, excess = intercept[-1:].expand(len(stretch), -1), entry[-1:] - bar[-1]
            histories: list[History] = [() for _ in stretch]
            steps = setbacks = 0
            for attempt in range(ROUNDS):
                columns, weights, lacking = self._regrouped(
                    columns, weights, excess.amax(0), not first.strength
                )
                # There is no point in polishing a working set that is known to lack features.
                rough = lacking and 0 < attempt < ROUNDS // 3
                needed = tolerance.clamp_min(5 * TRIAL_TOLERANCE) if rough else tolerance
                solution = yield self._subproblem(
                    first, columns, weights, intercept, attempt == 0, strength, l2, needed
                )
                weights, intercept, steps = solution.weights, solution.intercept, steps + solution.steps
                for at, size in enumerate(weights.any(1).sum(1).tolist()):
                    histories[at] += (HistoryPoint(steps, solution.objectives[at] + self.unexplained, size),)
                if len(columns) < len(self.sd) or start + AT_ONCE < len(path):
                    entry = self._entry_strengths(solution.output_gradient[..., : self.rows], first)
                excess = (entry[-len(stretch) :] - bar).index_fill_(1, columns, 0)
                complete = (excess.amax(1) <= 0).tolist()
                solved = [a and b and not rough for a, b in zip(solution.solved, complete, strict=True)]
                setbacks += not all(solution.solved)
                if all(solved) or setbacks == SETBACKS:
                    break
            found |= zip(stretch, self._optima(columns, weights, intercept, solved, histories), strict=True)
            entry = entry[-1:]
            if self._ends(path, found):
                break
        return found

    def _ends(self, path: list[Problem], found: dict[Problem, Optimum]) -> bool:
        """Whether the path has reached its cap. If so, the rest of its problems get their solution."""
        first = path[0]
        if first.most is None:
            return False
        for at in range(max(len(found) - AT_ONCE, 0), len(found)):
            if self.design.feature_count(found[path[at]].columns) >= first.most + (not first.overshoots):
                last = found[path[at if first.overshoots else max(at - 1, 0)]]
                found |= dict.fromkeys(path[at:], last)
                return True
        return False

    def _entry_strengths(self, output_gradient: Tensor, problem: Problem) -> Tensor:
        """For each problem and feature, the least strength of the penalty that keeps it at zero."""
        design, flat = self.design, output_gradient.flatten(0, 1)
        gradient = design.covariances(flat.T).T * self.inverse_sd if self.x is None else flat @ self.x
        gradient = gradient.view(len(output_gradient), -1, len(self.sd))
        if problem.allowed is not None:
            gradient *= problem.allowed.T
        noise = gradient.new_full((), self.noise)
        excess = linear_penalty(noise, noise, self.groups).excess(gradient)
        return excess.amax(1).mul_(self.sd * design.penalised)

    def _regrouped(
        self, old: Tensor, weights: Tensor, excess: Tensor, everything: bool
    ) -> tuple[Tensor, Tensor, bool]:
        """The features in use and the worst violators, their weights, and whether any violator was left
        out."""
        used, kept = weights.flatten(0, 1).any(0).nonzero()[:, 0], self.design.kept
        old = old[used]
        wanted = int((excess.index_fill_(0, torch.cat([old, kept]), torch.inf) > 0).sum())
        size = min(bucket(min(wanted, len(kept) + len(old) + max(ROOM, len(old))), 32), len(excess))
        if everything or size == len(excess):
            columns = torch.arange(len(excess), device=old.device)
        else:
            columns = excess.topk(size, sorted=False).indices.sort().values
        if self.groups is not None:
            columns = torch.isin(self.groups, self.groups[columns]).nonzero()[:, 0]
        moved = weights.new_zeros(*weights.shape[:2], len(columns))
        moved.index_copy_(2, torch.searchsorted(columns, old), weights[..., used])
        return columns, moved, wanted > len(columns)

    def _subproblem(
        self,
        first: Problem,
        columns: Tensor,
        weights: Tensor,
        intercept: Tensor,
        fresh: bool,
        *by_problem: Tensor,
    ) -> Subproblem:
        strength, l2, tolerance = by_problem
        x, inverse_sd = self.x, self.inverse_sd[columns]
        if x is None:
            x = self.design.features(columns).sub_(self.design.mean[columns]).mul_(inverse_sd)
        elif len(columns) < len(self.sd):
            x = torch.gather(x, 1, columns.expand(len(x), -1))
        inverse_sd = inverse_sd * self.design.penalised[columns]
        strength = strength[:, None, None] * inverse_sd
        if first.allowed is not None:
            strength = torch.where(first.allowed[columns].T, strength, BARRED)
        return Subproblem(
            family=self.design.family,
            x=(pad(x, (0, 0, 0, self.spare_rows)) if self.spare_rows else x).T,
            y=self.y,
            row_weights=self.row_weights,
            weights=weights,
            intercept=intercept,
            fresh=fresh,
            strength=strength,
            groups=None if self.groups is None else self.groups[columns].unique(return_inverse=True)[1],
            l2=l2[:, None, None] * inverse_sd.square(),
            tolerance=tolerance,
            noise=self.noise,
        )

    def _optima(
        self,
        columns: Tensor,
        weights: Tensor,
        intercept: Tensor,
        solved: list[bool],
        histories: list[History],
    ) -> Iterator[Optimum]:
        """The solutions, back in the design's units."""
        used, matrices = weights.any(1), (weights * self.inverse_sd[columns]).mT
        intercepts = intercept - self.design.mean[columns] @ matrices
        for at, finite in enumerate(intercepts.isfinite().all(1).tolist()):
            stop = Stop.CONVERGED if solved[at] else Stop.LIMIT
            rows = used[at].nonzero()[:, 0]
            own = columns.index_select(0, rows), matrices[at].index_select(0, rows), intercepts[at]
            yield Optimum(*own, stop if finite else Stop.DIVERGED, histories[at])


def _extrapolated(weights: Tensor, before: list[float], strengths: Tensor) -> Tensor:
    """A start for each strength: on along the line through the last two solutions, in log strength, up to
    zero."""
    last = weights[-1:]
    if len(before) < 2 or not before[0] > before[1] > 0:
        return last.expand(len(strengths), -1, -1)
    reach = ((before[1] / strengths).log() / math.log(before[0] / before[1])).clamp_(0, AT_ONCE)
    ahead = last + reach[:, None, None] * (last - weights[-2:-1])
    return ahead * (ahead * last > 0)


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


def _bridged(path: list[Problem], top: float, stride: float) -> list[Problem]:
    """With problems added wherever the penalty would fall too far at once. Started far from its
    solution, a fit with more features than rows wanders among supports that all fit the rows."""
    bridged = []
    for above, problem in zip([top, *(each.strength for each in path)], path, strict=False):
        strength = min(above, top) * stride
        while problem.strength and strength > max(problem.strength / stride**0.5, 1e-6 * top):
            factor = strength / problem.strength
            bridged.append(
                replace(problem, strengths=problem.strengths.times(factor, 1), tolerance=TRIAL_TOLERANCE)
            )
            strength *= stride
        bridged.append(problem)
    return bridged
