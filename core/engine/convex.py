"""Linear models, solved to their optimum: L + (l2/2)·‖W‖², plus either l1·‖W‖₁ or group·Σⱼ‖Wⱼ‖₂.

Training sets advance along their paths together, so that their working sets can share a batch, or the
CPU's threads.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor

import torch

from ..grouping import grouped
from . import accelerated
from .design import Design
from .device import batch_bytes, wave_bytes
from .network import INTERCEPT
from .path import Path, Problem
from .plan import Advance, Member, Record, Stop
from .restricted import Restricted, Solution

# On the CPU coordinate descent beats matrix products up to this many features and, for many classes, rows.
COORDINATE_FEATURES, COORDINATE_ROWS = 2048, 512
# From this many rows, a pass over them costs more than Newton's method spends on saving passes.
NEWTON_ROWS = 3000


def solve(problems: Sequence[Problem], advance: Advance = lambda share: None, block: int = 1) -> list[Member]:
    """The optimum of each problem. Each `block` adjacent columns are one feature, and one group."""
    paths = grouped(problems, lambda problem: problem.design)
    members: dict[Problem, Member] = {}
    for design, path in list(paths.items()):
        if all(map(_plainly_empty, path)):
            members |= dict.fromkeys(paths.pop(design), _featureless(design))
            advance(len(path) / len(problems))
    with ThreadPoolExecutor(torch.get_num_threads()) as threads:
        for wave in _waves(list(paths)):
            walkers = [Path(design, block).walk(paths[design], members) for design in wave]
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


def _plainly_empty(problem: Problem) -> bool:
    """Known without copying the training rows."""
    if not problem.penalty.l1 or len(problem.design.kept):
        return False
    pull = problem.design.null_gradient.abs()
    return bool(((pull if problem.allowed is None else pull * problem.allowed) < problem.penalty.l1).all())


def _featureless(design: Design) -> Member:
    params = {"weight0": design.y.new_zeros(0, design.y.shape[1]), INTERCEPT: design.intercept[None]}
    return Member(design.rows[:0], params, Stop.CONVERGED, (Record(0, design.null_loss, 0),))


def _waves(designs: list[Design]) -> Iterator[list[Design]]:
    while designs:
        need = 2 * 4 * designs[0].table.shape[1] * max(map(len, designs))
        size = max(1, wave_bytes(designs[0].device) // need)
        yield designs[:size]
        designs = designs[size:]


def _suits_newton(part: Restricted) -> bool:
    """Its Hessians are small only under ℓ₁."""
    features, rows = part.x.shape
    sparse = not part.grouped and bool(part.level.any())
    return sparse and len(part.y) > 1 and rows >= max(NEWTON_ROWS, 6 * features)


def _descend(parts: list[Restricted], threads: Executor) -> list[Solution]:
    small, alike = [], defaultdict(list)
    solutions: dict[Restricted, Solution] = {}
    for part in parts:
        features, rows = part.x.shape
        narrow = features <= COORDINATE_FEATURES and (len(part.y) == 1 or rows <= COORDINATE_ROWS)
        if part.x.is_cpu and narrow and not part.grouped:
            small.append(part)
        elif part.x.is_cpu and _suits_newton(part):
            from . import newton

            solutions[part] = newton.descend(part)
        else:
            alike[part.x.shape, part.weights.shape, part.level.shape, part.grouped].append(part)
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
