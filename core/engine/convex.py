"""Linear models, solved to their optimum: L + (l2/2)·‖W‖², plus either l1·‖W‖₁ or group·Σⱼ‖Wⱼ‖₂.

The problems of one training set form a path, solved a few at a time from the sparsest, each few starting
at the solution before. They are solved on a working set of features, and the optimality conditions of all
the others say which to add. Training sets advance together, so that their working sets can share a batch.
"""

from collections import defaultdict
from collections.abc import Generator, Hashable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.linalg import vector_norm
from torch.nn.functional import pad

from . import accelerated
from .batches import bucket
from .design import Design
from .device import batch_bytes, keep_freed_memory, wave_bytes
from .network import INTERCEPT
from .penalty import Penalty
from .plan import Advance, Member, Record, Stop
from .restricted import BARRED, NOISE, Restricted, Solution

EXACT, ROUGH = 2e-4, 1e-2  # tolerances of a fit that is kept, and of one that is only scored or started from
AT_ONCE = 4  # problems of a path that share a working set
ROOM = 64  # features that may join a working set at once; a large one may double
ROUNDS = 30  # working sets tried for one problem
SETBACKS = 5  # of those, how many may end with the solver out of steps
STRIDE = 0.5  # of the penalty, from one problem to the next where features outnumber rows
# Up to these sizes, coordinate descent is faster on the CPU than matrix products are.
COORDINATE_ROWS, COORDINATE_FEATURES = 1024, 2048


@dataclass(frozen=True, eq=False)
class Problem:
    design: Design
    penalty: Penalty
    #: Solved when no optimality condition is off by more than this share of the penalty's slope.
    tolerance: float
    #: [features, outputs or 1]: the weights that may be nonzero.
    allowed: Tensor | None = None

    @property
    def level(self) -> float:
        return self.penalty.l1 + self.penalty.group


def solve(problems: Sequence[Problem], advance: Advance = lambda share: None, block: int = 1) -> list[Member]:
    """The optimum of each problem. Each `block` adjacent columns are one feature, and one group."""
    paths: dict[Design, list[Problem]] = defaultdict(list)
    for problem in problems:
        paths[problem.design].append(problem)
    members: dict[Problem, Member] = {}
    keep_freed_memory()
    with ThreadPoolExecutor(torch.get_num_threads()) as threads:
        for wave in _waves(list(paths)):
            walkers = [_Path(design, block).walk(paths[design], members) for design in wave]
            waiting = {walker: next(walker) for walker in walkers}
            while waiting:
                before, walkers = len(members), list(waiting)
                for walker, solution in zip(walkers, _descend(list(waiting.values()), threads), strict=True):
                    try:
                        waiting[walker] = walker.send(solution)
                    except StopIteration:
                        del waiting[walker]
                advance((len(members) - before) / len(problems))
    return [members[problem] for problem in problems]


def _waves(designs: list[Design]) -> Iterator[list[Design]]:
    while designs:
        need = 2 * 4 * designs[0].table.shape[1] * max(map(len, designs))
        size = max(1, wave_bytes(designs[0].device) // need)
        yield designs[:size]
        designs = designs[size:]


def _descend(parts: list[Restricted], threads: Executor) -> list[Solution]:
    small, alike = [], defaultdict(list)
    for part in parts:
        features, rows = part.x.shape
        if part.x.is_cpu and not part.grouped and rows <= COORDINATE_ROWS and features <= COORDINATE_FEATURES:
            small.append(part)
        else:
            alike[part.x.shape, part.weights.shape, part.level.shape, part.grouped].append(part)
    solutions: dict[Restricted, Solution] = {}
    if small:
        from . import coordinate  # numba is slow to import, and CUDA has no use for it

        solutions |= zip(small, threads.map(coordinate.descend, small), strict=True)
    for group in alike.values():
        size = max(1, batch_bytes(group[0].x.device) // group[0].x.nbytes)
        for start in range(0, len(group), size):
            solutions |= zip(
                group[start : start + size], accelerated.descend(group[start : start + size]), strict=True
            )
    return [solutions[part] for part in parts]


class _Path:
    """One training set, centred and scaled to unit variance, which conditions the problem whatever its units.

    Weights are held in those units, as [problems, outputs × block, the working set].
    """

    def __init__(self, design: Design, block: int) -> None:
        self.design, self.block = design, block
        self.sd = design.sd.view(-1, block).square().mean(1).sqrt()
        self.inverse_sd = torch.where(self.sd > 0, 1 / self.sd, 0)
        x = design.matrix().sub_(design.mean).view(len(design), -1, block).mul_(self.inverse_sd[:, None])
        self.x = x.mT.contiguous()  # [rows, block, features]
        self.spare_rows = -len(design) % 16
        self.y = pad(design.y.T, (0, self.spare_rows))
        self.row_weights = pad(design.weights / len(design), (0, self.spare_rows))
        slope = design.loss.slope(design.intercept.expand_as(design.y), design.y) * design.weights[:, None]
        self.null_slope = slope.T[None] / len(design)
        self.noise = NOISE * float(slope.square().sum(1).mean().sqrt()) + 1e-20

    def walk(
        self, problems: list[Problem], members: dict[Problem, Member]
    ) -> Generator[Restricted, Solution, None]:
        """Ask for restricted problems to be solved until every problem has its member."""
        kinds: dict[Hashable, list[Problem]] = defaultdict(list)
        for problem in problems:
            blend = f"{problem.penalty.l2 / problem.level:.3g}" if problem.level else None
            kinds[blend, id(problem.allowed)].append(problem)
        wanted = set(problems)
        for kind in kinds.values():
            kind.sort(key=lambda each: (each.level, each.penalty.l2), reverse=True)
            for problem, member in (yield from self._follow(kind)):
                if problem in wanted:
                    members[problem] = member

    def _follow(self, path: list[Problem]) -> Generator[Restricted, Solution, list[tuple[Problem, Member]]]:
        """Problems that differ only in how strong their penalty is, from the strongest."""
        first, found = path[0], []
        pull = self._pull(self.null_slope, first)
        if len(self.design) < len(self.sd):
            path = _bridged(path, float(pull.max()))
        columns = self.design.rows[:0]
        weights, intercept = self.x.new_zeros(1, len(self.y) * self.block, 0), self.design.intercept[None]
        for start in range(0, len(path), AT_ONCE):
            stretch = path[start : start + AT_ONCE]
            level, l2, tolerance = self.x.new_tensor(
                [(each.level, each.penalty.l2, each.tolerance) for each in stretch]
            ).T
            bar = (level * (1 + tolerance))[:, None]
            weights, intercept = (
                weights[-1:].expand(len(stretch), -1, -1),
                intercept[-1:].expand(len(stretch), -1),
            )
            excess = pull[-1:] - bar[-1]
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
                    history.append(Record(steps, objective, size))
                if len(columns) < len(self.sd) or start + AT_ONCE < len(path):
                    pull = self._pull(solution.slope[..., : len(self.design)], first)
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
        gradient = (slope.flatten(0, 1) @ self.x.flatten(1)).view(len(slope), -1, len(self.sd))
        if problem.allowed is not None:
            gradient *= problem.allowed.T
        if problem.penalty.group:
            return vector_norm(gradient, dim=1).sub_(self.noise).mul_(self.sd)
        return (
            (gradient.abs_().amax(1) if len(self.y) > 1 else gradient.abs_()[:, 0])
            .sub_(self.noise)
            .mul_(self.sd)
        )

    def _regrouped(
        self, old: Tensor, weights: Tensor, excess: Tensor, everything: bool
    ) -> tuple[Tensor, Tensor, bool]:
        """The features in use and the worst violators, their weights, and whether any violator was left out."""
        used = weights.flatten(0, 1).any(0).nonzero()[:, 0]
        old = old[used]
        wanted = int((excess.index_fill_(0, old, torch.inf) > 0).sum())
        size = min(bucket(min(wanted, len(old) + max(ROOM, len(old))), 32), len(excess))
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
        x = self.x if len(columns) == len(self.sd) else self.x[..., columns]
        inverse_sd = self.inverse_sd[columns]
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
