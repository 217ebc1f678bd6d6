"""Linear models, solved to their optimum: L + l1·‖W‖₁ + group·Σⱼ‖Wⱼ‖₂ + (l2/2)·‖W‖².

The problems of one training set form a path, solved a few at a time from the sparsest, each few starting
at the solution before. They are solved on a working set of features, and the optimality conditions of all
the others say which to add. Training sets of one shape advance together as a batch.
"""

from collections import defaultdict
from collections.abc import Generator, Hashable, Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

from .accelerated import Restricted, Solution, descend, violation
from .batches import bucket
from .design import Design
from .device import batch_bytes, wave_bytes
from .network import INTERCEPT
from .penalty import Penalty
from .plan import Advance, Member, Record, Stop

AT_ONCE = 4  # problems of a path that share a working set
ROOM = 32  # features that may join a working set at once; a large one may double
ROUNDS = 40  # working sets tried for one problem
MOST_STEPS = 20_000  # for one problem


@dataclass(frozen=True, eq=False)
class Problem:
    design: Design
    penalty: Penalty
    #: Solved when no optimality condition is off by more than this share of the penalty's slope.
    tolerance: float
    #: [features, outputs or 1]: the weights that may be nonzero.
    allowed: Tensor | None = None


def solve(problems: Sequence[Problem], advance: Advance = lambda share: None, block: int = 1) -> list[Member]:
    """The optimum of each problem. Each `block` adjacent columns are one feature, and one group."""
    paths: dict[int, list[Problem]] = defaultdict(list)
    for problem in problems:
        paths[id(problem.design)].append(problem)
    members: dict[Problem, Member] = {}
    for wave in _waves(list(paths.values())):
        walkers = [_Path(path[0].design, block).walk(path, members) for path in wave]
        waiting = {walker: next(walker) for walker in walkers}
        while waiting:
            before = len(members)
            alike = defaultdict(list)
            for walker, restricted in waiting.items():
                alike[restricted.shape].append(walker)
            for group in alike.values():
                size = max(1, batch_bytes(wave[0][0].design.device) // waiting[group[0]].x.nbytes)
                for start in range(0, len(group), size):
                    batch = group[start : start + size]
                    for walker, solution in zip(batch, descend([waiting[each] for each in batch]), strict=True):
                        try:
                            waiting[walker] = walker.send(solution)
                        except StopIteration:
                            del waiting[walker]
            advance((len(members) - before) / len(problems))
    return [members[problem] for problem in problems]


def _waves(paths: list[list[Problem]]) -> Iterator[list[list[Problem]]]:
    if not paths:
        return iter(())
    design = paths[0][0].design
    need = 2 * 4 * design.table.shape[1] * max(len(path[0].design) for path in paths)
    size = max(1, wave_bytes(design.device) // need)
    return (paths[start : start + size] for start in range(0, len(paths), size))


def _stretches(problems: list[Problem]) -> Iterator[list[Problem]]:
    """The path in order, a few problems at a time. A rise in l2/l1 starts it afresh."""
    kinds: dict[Hashable, list[Problem]] = defaultdict(list)
    for problem in problems:
        sparse = problem.penalty.l1 + problem.penalty.group
        ratio = f"{problem.penalty.l2 / sparse:.3g}" if sparse else None
        kinds[ratio, id(problem.allowed)].append(problem)
    for kind in kinds.values():
        kind.sort(key=lambda each: (each.penalty.l1 + each.penalty.group, each.penalty.l2), reverse=True)
        yield from (kind[start : start + AT_ONCE] for start in range(0, len(kind), AT_ONCE))


class _Path:
    """One training set, centred and scaled to unit variance, which conditions the problem whatever its units.

    Weights are held as [problems, outputs × block, features], in those units.
    """

    def __init__(self, design: Design, block: int) -> None:
        self.design, self.block = design, block
        sd = design.sd.view(-1, block).square().mean(1).sqrt()
        self.inverse_sd = torch.where(sd > 0, 1 / sd, 0)
        x = design.matrix().sub_(design.mean).view(len(design), -1, block).mul_(self.inverse_sd[:, None])
        self.x = x.mT.contiguous()  # [rows, block, features]
        self.spare_rows = bucket(len(design), 16) - len(design)
        self.y = pad(design.y.T, (0, self.spare_rows))
        self.row_weights = pad(design.weights / len(design), (0, self.spare_rows))

    def walk(self, problems: list[Problem], members: dict[Problem, Member]) -> Generator[Restricted, Solution, None]:
        """Ask for restricted problems to be solved until every problem has its member."""
        design, outputs = self.design, self.design.y.shape[1]
        null = self.x.new_zeros(1, outputs * self.block, self.x.shape[-1]), design.intercept[None]
        null_slope = design.loss.slope(design.intercept.expand_as(design.y), design.y) * design.weights[:, None]
        null_start = *null, self._gradient(null_slope.T[None] / len(design))
        # Below this, a gradient is float32 rounding.
        noise = 1e-6 * float(null_slope.square().sum(1).mean().sqrt()) + 1e-20
        start, level = null_start, 0.0
        for stretch in _stretches(problems):
            table = [(each.penalty.l1, each.penalty.group, each.penalty.l2, each.tolerance) for each in stretch]
            if table[0][0] + table[0][1] >= level:
                start = null_start
            level = table[-1][0] + table[-1][1]
            l1, group, l2, tolerance = self.x.new_tensor(table).T[..., None, None]
            l1, group, l2 = l1 * self.inverse_sd, group * self.inverse_sd, l2 * self.inverse_sd.square()
            weights, intercept, gradient = (part.expand(len(stretch), *part.shape[1:]) for part in start)
            if (allowed := stretch[0].allowed) is not None:
                l1 = torch.where(allowed.T, l1, 1e30)
                weights = weights * allowed.T

            history: list[list[Record]] = [[] for _ in stretch]
            steps = 0
            for attempt in range(ROUNDS + 1):
                slope = self.x.new_tensor([row[0] + row[1] for row in table])[:, None, None] * self.inverse_sd
                slope = slope + (l2 * weights.abs()).amax((1, 2), keepdim=True)
                limit = (tolerance * slope).clamp_min(noise)
                excess = violation(weights, gradient, l1, group, l2).amax(1) / limit[:, 0]
                solved = (excess.amax(1) <= 1).tolist()
                if attempt and (all(solved) or attempt == ROUNDS or steps >= MOST_STEPS):
                    break
                columns, missing = self._working_set(weights, excess)
                # There is no point in polishing a working set that is known to lack features.
                loosen = excess.amax(1, keepdim=True)[..., None].mul(0.1).clamp_min(0.5) if missing else 0.5
                solution = yield self._restricted(columns, weights, intercept, l1, group, l2, limit * loosen)
                weights = torch.zeros_like(gradient)
                weights[..., columns] = solution.weights[..., : len(columns)]
                intercept, steps = solution.intercept, steps + solution.steps
                gradient = self._gradient(solution.slope[..., : len(design)])
                sizes = (solution.weights != 0).any(1).sum(1).tolist()
                for records, objective, size in zip(history, solution.objective.tolist(), sizes, strict=True):
                    records.append(Record(steps, objective, size))
            for index, problem in enumerate(stretch):
                stop = Stop.CONVERGED if solved[index] else Stop.LIMIT
                members[problem] = self._member(weights[index], intercept[index], stop, history[index])
            start = weights[-1:], intercept[-1:], gradient[-1:]

    def _gradient(self, slope: Tensor) -> Tensor:
        return (slope.flatten(0, 1) @ self.x.flatten(1)).view(len(slope), -1, self.x.shape[-1])

    def _working_set(self, weights: Tensor, excess: Tensor) -> tuple[Tensor, bool]:
        """The features in use and the worst violators, and whether any violator was left out."""
        used = (weights != 0).flatten(0, 1).any(0)
        score = excess.amax(0).masked_fill_(used, torch.inf)
        count, wanted = int(used.sum()), int((score > 1).sum())
        size = min(bucket(min(wanted, count + max(ROOM, count)), 32), len(score))
        return score.topk(size, sorted=False).indices.sort().values, wanted > size

    def _restricted(self, columns: Tensor, weights: Tensor, intercept: Tensor, *by_feature: Tensor) -> Restricted:
        x = pad(self.x.index_select(2, columns).flatten(1), (0, 0, 0, self.spare_rows))
        l1, group, l2, limit = (part.index_select(2, columns) for part in by_feature)
        start = weights.index_select(2, columns)
        return Restricted(self.design.loss, x, self.y, self.row_weights, start, intercept, l1, group, l2, limit)

    def _member(self, weights: Tensor, intercept: Tensor, stop: Stop, history: list[Record]) -> Member:
        features = (weights != 0).any(0).nonzero()[:, 0]
        matrix = (weights[:, features] * self.inverse_sd[features]).view(len(intercept), self.block, len(features))
        matrix = matrix.permute(2, 1, 0).reshape(-1, len(intercept)).contiguous()
        columns = (features[:, None] * self.block + torch.arange(self.block, device=features.device)).flatten()
        params = {"weight0": matrix, INTERCEPT: (intercept - self.design.mean[columns] @ matrix)[None]}
        finite = bool(matrix.isfinite().all())
        return Member(columns, params, stop if finite else Stop.DIVERGED, tuple(history))
