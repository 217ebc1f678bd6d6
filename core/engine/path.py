"""The linear problems of one training set, as a path from the sparsest down.

They are solved a few at a time, each few starting at the solution before, and on a working set of
features. The optimality conditions of all the other features say which to add.
"""

import math
from collections import defaultdict
from collections.abc import Generator, Hashable, Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.linalg import vector_norm
from torch.nn.functional import pad

from .batches import bucket
from .design import Design
from .losses import Loss
from .network import INTERCEPT
from .penalty import Penalty
from .plan import Member, Record, Stop
from .restricted import BARRED, NOISE, Restricted, Solution

EXACT, ROUGH = 2e-4, 1e-2  # tolerances of a fit that is kept, and of one that is only scored or started from
AT_ONCE = 4  # problems of a path that share a working set
ROOM = 64  # features that may join a working set at once; a large one may double
ROUNDS = 30  # working sets tried for one problem
SETBACKS = 5  # of those, how many may end with the solver out of steps
STRIDE = 0.5  # of the penalty, from one problem to the next where features outnumber rows
TALL = 3  # rows for each feature, beyond which a regression is solved from its Gram matrix


@dataclass(frozen=True, eq=False)
class Problem:
    design: Design
    penalty: Penalty
    #: Solved when no optimality condition is off by more than this share of the penalty's slope.
    tolerance: float
    #: [features, outputs or 1]: the weights that may be nonzero.
    allowed: Tensor | None = None
    #: It starts from no other problem's solution, so that its last digits do not depend on them.
    alone: bool = False

    @property
    def level(self) -> float:
        return self.penalty.l1 + self.penalty.group


class Path:
    """One training set, centred and scaled to unit variance, which conditions the problem whatever its units.

    Weights are held in those units, as [problems, outputs × block, the working set].
    """

    def __init__(self, design: Design, block: int) -> None:
        self.design, self.block = design, block
        self.sd = design.sd.view(-1, block).square().mean(1).sqrt()
        self.inverse_sd = torch.where(self.sd > 0, 1 / self.sd, 0)
        self.penalised = design.penalised[::block]
        self.kept = (self.penalised == 0).nonzero()[:, 0]
        y, weights, self.unexplained = design.y, design.weights / len(design), 0.0
        #: [rows, block, features]. Without room for it, each working set is read from the table.
        self.x: Tensor | None = None
        if not design.streams():
            x = design.matrix().sub_(design.mean).view(len(design), -1, block).mul_(self.inverse_sd[:, None])
            tall = design.loss is Loss.SQUARED and len(x) > TALL * x[0].numel()
            if tall and (short := _shortened(x.flatten(1), y)):
                rows, y, self.unexplained = short
                x, weights = rows.view(len(rows), -1, block), rows.new_full((len(rows),), 1 / len(rows))
            self.x = x.mT.contiguous()
        self.rows, self.spare_rows = len(y), -len(y) % 16
        self.y, self.row_weights = pad(y.T, (0, self.spare_rows)), pad(weights, (0, self.spare_rows))
        slope = design.loss.slope(design.intercept.expand_as(y), y)
        self.null_slope = (slope.T * weights)[None]
        self.noise = NOISE * float(weights @ slope.square().sum(1)) ** 0.5 + 1e-20

    def walk(
        self, problems: list[Problem], members: dict[Problem, Member]
    ) -> Generator[Restricted, Solution, None]:
        """Ask for restricted problems to be solved until every problem has its member."""
        kinds: dict[Hashable, list[Problem]] = defaultdict(list)
        for problem in problems:
            blend = f"{problem.penalty.l2 / problem.level:.3g}" if problem.level else None
            kinds[blend, id(problem.allowed), problem.alone and problem].append(problem)
        wanted = set(problems)
        for kind in kinds.values():
            kind.sort(key=lambda each: (each.level, each.penalty.l2), reverse=True)
            for problem, member in (yield from self._follow(kind)):
                if problem in wanted:
                    members[problem] = member

    def _follow(self, path: list[Problem]) -> Generator[Restricted, Solution, list[tuple[Problem, Member]]]:
        """Problems that differ only in how strong their penalty is, from the strongest."""
        first = path[0]
        found: list[tuple[Problem, Member]] = []
        pull = self._pull(self.null_slope, first)
        if len(self.design) < len(self.sd):
            path = _bridged(path, float(pull.max()))
        columns = self.design.rows[:0]
        weights, intercept = self.y.new_zeros(1, len(self.y) * self.block, 0), self.design.intercept[None]
        for start in range(0, len(path), AT_ONCE):
            stretch = path[start : start + AT_ONCE]
            level, l2, tolerance = self.y.new_tensor(
                [(each.level, each.penalty.l2, each.tolerance) for each in stretch]
            ).T
            bar = (level * (1 + tolerance))[:, None]
            weights = _extrapolated(weights, [each.level for each in path[max(start - 2, 0) : start]], level)
            intercept = intercept[-1:].expand(len(stretch), -1)
            pull = pull[-1:]
            excess = pull - bar[-1]
            histories: list[list[Record]] = [[] for _ in stretch]
            steps = setbacks = 0
            for attempt in range(ROUNDS):
                columns, weights, lacking = self._regrouped(
                    columns, weights, excess.amax(0), everything=not first.level
                )
                # There is no point in polishing a working set that is known to lack features.
                rough = lacking and 0 < attempt < ROUNDS // 3
                needed = tolerance.clamp_min(5 * ROUGH) if rough else tolerance
                solution = yield self._restricted(
                    first, columns, weights, intercept, attempt == 0, level, l2, needed
                )
                weights, intercept, steps = solution.weights, solution.intercept, steps + solution.steps
                sizes = weights.any(1).sum(1).tolist()
                for history, objective, size in zip(histories, solution.objectives, sizes, strict=True):
                    history.append(Record(steps, objective + self.unexplained, size))
                if len(columns) < len(self.sd) or start + AT_ONCE < len(path):
                    pull = self._pull(solution.slope[..., : self.rows], first)
                excess = (pull - bar).index_fill_(1, columns, 0)
                complete = (excess.amax(1) <= 0).tolist()
                solved = [a and b and not rough for a, b in zip(solution.solved, complete, strict=True)]
                setbacks += not all(solution.solved)
                if all(solved) or setbacks == SETBACKS:
                    break
            found += zip(stretch, self._members(columns, weights, intercept, solved, histories), strict=True)
        return found

    def _pull(self, slope: Tensor, problem: Problem) -> Tensor:
        """For each problem and feature, the least penalty that keeps it at zero."""
        design, slopes = self.design, slope.flatten(0, 1)
        if self.x is None:
            gradient = design.project(slopes.T, lambda x: x.sub_(design.mean)).T * self.inverse_sd
        else:
            gradient = slopes @ self.x.flatten(1)
        gradient = gradient.view(len(slope), -1, len(self.sd))
        if problem.allowed is not None:
            gradient *= problem.allowed.T
        size: Tensor = vector_norm(gradient, dim=1) if problem.penalty.group else gradient.abs_().amax(1)
        return size.sub_(self.noise).mul_(self.sd * self.penalised)

    def _regrouped(
        self, old: Tensor, weights: Tensor, excess: Tensor, everything: bool
    ) -> tuple[Tensor, Tensor, bool]:
        """The features in use and the worst violators, their weights, and whether any violator was
        left out."""
        used = weights.flatten(0, 1).any(0).nonzero()[:, 0]
        old = old[used]
        wanted = int((excess.index_fill_(0, torch.cat([old, self.kept]), torch.inf) > 0).sum())
        size = min(bucket(min(wanted, len(self.kept) + len(old) + max(ROOM, len(old))), 32), len(excess))
        if everything or size == len(excess):
            columns = torch.arange(len(excess), device=old.device)
        else:
            columns = excess.topk(size, sorted=False).indices.sort().values
        moved = weights.new_zeros(*weights.shape[:2], len(columns))
        return (
            columns,
            moved.index_copy_(2, torch.searchsorted(columns, old), weights[..., used]),
            wanted > len(columns),
        )

    def _restricted(
        self,
        first: Problem,
        columns: Tensor,
        weights: Tensor,
        intercept: Tensor,
        fresh: bool,
        *by_problem: Tensor,
    ) -> Restricted:
        level, l2, tolerance = by_problem
        x, inverse_sd = self.x, self.inverse_sd[columns]
        if x is None:
            x = self.design.matrix(columns).sub_(self.design.mean[columns]).mul_(inverse_sd)
        elif len(columns) < len(self.sd):
            x = torch.gather(x, 2, columns.expand(*x.shape[:2], -1))
        inverse_sd = inverse_sd * self.penalised[columns]
        level = level[:, None, None] * inverse_sd
        if first.allowed is not None:
            level = torch.where(first.allowed[columns].T, level, BARRED)
        return Restricted(
            loss=self.design.loss,
            x=(pad(x.flatten(1), (0, 0, 0, self.spare_rows)) if self.spare_rows else x.flatten(1)).T,
            y=self.y,
            row_weights=self.row_weights,
            weights=weights,
            intercept=intercept,
            fresh=fresh,
            level=level,
            grouped=bool(first.penalty.group),
            l2=l2[:, None, None] * inverse_sd.square(),
            tolerance=tolerance,
            noise=self.noise,
        )

    def _members(
        self,
        features: Tensor,
        weights: Tensor,
        intercept: Tensor,
        solved: list[bool],
        histories: list[list[Record]],
    ) -> Iterator[Member]:
        """Back in the design's units."""
        count, outputs = intercept.shape
        used = weights.any(1).repeat_interleave(self.block, 1)
        matrices = (weights * self.inverse_sd[features]).view(count, outputs, self.block, len(features))
        matrices = matrices.permute(0, 3, 2, 1).reshape(count, -1, outputs)
        columns = (
            features[:, None] * self.block + torch.arange(self.block, device=features.device)
        ).flatten()
        intercepts = (intercept - self.design.mean[columns] @ matrices)[:, None]
        finite = intercepts.isfinite().flatten(1).all(1).tolist()
        for at, history in enumerate(histories):
            stop = Stop.DIVERGED if not finite[at] else Stop.CONVERGED if solved[at] else Stop.LIMIT
            rows = used[at].nonzero()[:, 0]
            params = {"weight0": matrices[at].index_select(0, rows), INTERCEPT: intercepts[at]}
            yield Member(columns.index_select(0, rows), params, stop, tuple(history))


def _extrapolated(weights: Tensor, before: list[float], levels: Tensor) -> Tensor:
    """A start for each level: on along the line through the last two solutions, in log level, up to zero."""
    last = weights[-1:]
    if len(before) < 2 or not before[0] > before[1] > 0:
        return last.expand(len(levels), -1, -1)
    reach = ((before[1] / levels).log() / math.log(before[0] / before[1])).clamp_(0, AT_ONCE)
    ahead = last + reach[:, None, None] * (last - weights[-2:-1])
    return ahead * (ahead * last > 0)


def _shortened(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor, float] | None:
    """2p centred rows with the same squared error as these, but for the constant that is returned too.

    With LLᵀ = XᵀX/n they are ±√p·Lᵀ. None if rounding has left the Gram matrix without a factor.
    """
    features, mean = x.shape[1], y.mean()
    gram = (x.T @ x).double() / len(x)
    constant = gram.diagonal() == 0
    gram.diagonal().add_(constant)
    factor, failed = torch.linalg.cholesky_ex(gram)
    if failed or factor.diagonal().min() < 1e-2:
        return None
    reduced = torch.linalg.solve_triangular(factor, (x.T @ (y - mean)).double() / len(x), upper=False)
    rows, outcome = (factor.T * ~constant * features**0.5).float(), (reduced * features**0.5).float()
    unexplained = float((y - mean).double().square().mean() - reduced.square().sum())
    return torch.cat([rows, -rows]), mean + torch.cat([outcome, -outcome]), unexplained


def _bridged(path: list[Problem], top: float) -> list[Problem]:
    """With problems added wherever the penalty would fall too far at once. Started far from its
    solution, a fit with more features than rows wanders among supports that all fit the rows."""
    bridged = []
    for above, problem in zip([top, *(each.level for each in path)], path, strict=False):
        level = min(above, top) * STRIDE
        while problem.level and level > max(problem.level / STRIDE**0.5, 1e-6 * top):
            factor = level / problem.level
            bridged.append(replace(problem, penalty=problem.penalty.times(factor, 1), tolerance=ROUGH))
            level *= STRIDE
        bridged.append(problem)
    return bridged
