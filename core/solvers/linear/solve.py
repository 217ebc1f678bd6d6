"""Solve many linear problems, each by the solver that is fastest for its shape.

Training sets advance along their paths together, so that their working sets can share a batch, or the
CPU's threads.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor

import torch
from torch import Tensor

from ...device import batch_bytes, wave_bytes
from ...grouping import grouped
from ...preprocess.design import Design
from ..results import Advance
from .fista import Fista
from .path import Path
from .problem import Optimum, Problem
from .subproblem import Solution, Subproblem

# On the CPU coordinate descent beats matrix products up to this many features and, for many classes, rows.
COORDINATE_FEATURES, COORDINATE_ROWS = 2048, 512
# From this many rows, a pass over them costs more than sampled Hessians spend on saving passes.
HESSIAN_ROWS = 3000
# Training sets of up to this many rows are padded to one size: a common batch saves more than padding costs.
PADDED_ROWS = 1024


def solve(
    problems: Sequence[Problem], advance: Advance = lambda share: None, groups: Tensor | None = None
) -> list[Optimum]:
    """The optimum of each problem. For a group penalty, `groups` labels each column with a column of its
    group."""
    paths = grouped(problems, lambda problem: problem.design)
    optima: dict[Problem, Optimum] = {}
    for design, path in list(paths.items()):
        if all(map(_plainly_empty, path)):
            optima |= dict.fromkeys(paths.pop(design), Optimum.without_features(design))
            advance(len(path) / len(problems))
    with ThreadPoolExecutor(torch.get_num_threads()) as threads:
        for wave in _waves(list(paths)):
            most_rows = max(len(design) for design in wave)
            padded_rows = most_rows if most_rows <= PADDED_ROWS else 0
            walkers = [Path(design, groups, padded_rows).walk(paths[design], optima) for design in wave]
            waiting = {walker: next(walker) for walker in walkers}
            while waiting:
                before, solutions = len(optima), _solutions(list(waiting.values()), threads)
                for walker, part in list(waiting.items()):
                    try:
                        waiting[walker] = walker.send(solutions[part])
                    except StopIteration:
                        del waiting[walker]
                advance((len(optima) - before) / len(problems))
    return [optima[problem] for problem in problems]


def _plainly_empty(problem: Problem) -> bool:
    """Whether no feature enters, which is known without copying the training rows."""
    if not problem.strengths.l1 or len(problem.design.kept):
        return False
    sizes = problem.design.null_gradient.abs()
    if problem.allowed is not None:
        sizes = sizes * problem.allowed
    return bool((sizes < problem.strengths.l1).all())


def _waves(designs: list[Design]) -> Iterator[list[Design]]:
    """Groups of training sets that fit in memory together."""
    while designs:
        need = 2 * 4 * designs[0].matrix.shape[1] * max(map(len, designs))  # two float32 copies of each
        size = max(1, wave_bytes(designs[0].device) // need)
        yield designs[:size]
        designs = designs[size:]


@torch.inference_mode()  # on small tensors, autograd's bookkeeping is a good part of each call
def _solutions(parts: list[Subproblem], threads: Executor) -> dict[Subproblem, Solution]:
    """Solve subproblems of one shape together, in batches that fit in memory."""
    solutions: dict[Subproblem, Solution] = {}
    by_shape = grouped(parts, lambda part: (part.x.shape, part.weights.shape, part.strength.shape))
    for alike in by_shape.values():
        size = max(1, batch_bytes(alike[0].x.device) // alike[0].x.nbytes)
        for start in range(0, len(alike), size):
            batch = alike[start : start + size]
            solutions |= zip(batch, _solve_batch(batch, threads), strict=True)
    return solutions


def _solve_batch(parts: list[Subproblem], threads: Executor) -> list[Solution]:
    first = parts[0]
    (features, rows), outputs = first.x.shape, first.weights.shape[1]
    # The compiled solvers are imported late, since numba is slow to load and CUDA has no use for it.
    if first.x.is_cpu and first.groups is None:
        if features <= COORDINATE_FEATURES and (outputs == 1 or rows <= COORDINATE_ROWS):
            from .coordinate_descent import CoordinateDescent

            return CoordinateDescent(parts, threads).solve()
        # Hessians are small only under ℓ₁.
        if outputs > 1 and rows >= max(HESSIAN_ROWS, 6 * features) and first.strength.any():
            from .sampled_hessian import solve_in_turn

            return [solve_in_turn(part) for part in parts]
    return Fista(parts).solve()
