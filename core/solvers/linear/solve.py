"""Solve many linear problems, each by the solver that is fastest for its shape.

Training sets advance along their paths together, so that their working sets can share a batch, or the
CPU's threads.
"""

from collections.abc import Hashable, Iterator, MutableMapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor

import torch

from ...device import batch_bytes, wave_bytes
from ...grouping import grouped
from ...preprocess.design import Design
from ..results import Advance
from .fista import Fista
from .path import Path, Waypoint
from .problem import Optimum, Problem
from .subproblem import Solution, Subproblem
from .training_set import TrainingSet

# From this many rows, a pass over them costs more than sampled Hessians spend on saving passes.
HESSIAN_ROWS = 3000
# For FISTA, training sets of up to this many rows are padded to one size: a common batch saves more than
# padding costs.
PADDED_ROWS = 1024

#: Where each training set's paths have ended.
Waypoints = MutableMapping[Design, dict[Hashable, Waypoint]]


def solve(
    problems: Sequence[Problem], advance: Advance = lambda share: None, waypoints: Waypoints | None = None
) -> list[Optimum]:
    """The optimum of each problem. A later call with the same `waypoints` takes each path on from its end."""
    paths = grouped(problems, lambda problem: problem.design)
    waypoints = {} if waypoints is None else waypoints
    optima: dict[Problem, Optimum] = {}
    for design, path in list(paths.items()):
        if all(map(_plainly_empty, path)):
            optima |= dict.fromkeys(paths.pop(design), Optimum.without_features(design))
            advance(len(path) / len(problems))
    with ThreadPoolExecutor(torch.get_num_threads()) as threads:
        for wave in _waves(list(paths)):
            most_rows = max(len(design) for design in wave)
            padded_rows = most_rows if most_rows <= PADDED_ROWS and not _is_compiled(wave[0]) else 0
            walkers = [
                Path(TrainingSet(design, padded_rows), waypoints.setdefault(design, {})).walk(
                    paths[design], optima
                )
                for design in wave
            ]
            waiting = {walker: next(walker) for walker in walkers}
            while waiting:
                before, parts = len(optima), list(waiting.values())
                solutions = _by_loops(parts, threads) if _is_compiled(wave[0]) else _by_products(parts)
                for walker, part in list(waiting.items()):
                    try:
                        waiting[walker] = walker.send(solutions[part])
                    except StopIteration:
                        del waiting[walker]
                advance((len(optima) - before) / len(problems))
    return [optima[problem] for problem in problems]


def _plainly_empty(problem: Problem) -> bool:
    """Whether no feature enters, which is known without copying the training rows."""
    design = problem.design
    if not problem.l1 or len(design.kept):
        return False
    if problem.allowed is None:
        return design.max_l1 < problem.l1
    return bool((design.entry_strengths(design.null_gradient * problem.allowed) < problem.l1).all())


def _waves(designs: list[Design]) -> Iterator[list[Design]]:
    """Groups of training sets that fit in memory together."""
    while designs:
        need = 2 * 4 * designs[0].matrix.shape[1] * max(map(len, designs))  # two float32 copies of each
        size = max(1, wave_bytes(designs[0].device) // need)
        yield designs[:size]
        designs = designs[size:]


def _is_compiled(design: Design) -> bool:
    """Whether the compiled solvers serve. They are imported late, since CUDA has no use for numba."""
    if design.device.type != "cpu":
        return False
    from .compiled.losses import KINDS

    return type(design.family) in KINDS


def _by_loops(parts: list[Subproblem], threads: Executor) -> dict[Subproblem, Solution]:
    """Solve subproblems on the CPU, shared out among its threads."""
    from .compiled.solve import solve_compiled
    from .sampled_hessian import solve_in_turn

    def is_large(part: Subproblem) -> bool:
        (inputs, rows), outputs = part.x.shape, part.weights.shape[1]
        # Hessians are small only under ℓ₁.
        is_sparse = part.groups is None and bool(part.strengths.any())
        return outputs > 1 and rows >= max(HESSIAN_ROWS, 6 * inputs) and is_sparse

    with torch.inference_mode():
        solutions = {part: solve_in_turn(part) for part in parts if is_large(part)}
    others = [part for part in parts if part not in solutions]
    each_of = threads.map if torch.get_num_threads() > 1 else map
    return solutions | dict(zip(others, each_of(solve_compiled, others), strict=True))


@torch.inference_mode()  # on small tensors, autograd's bookkeeping is a good part of each call
def _by_products(parts: list[Subproblem]) -> dict[Subproblem, Solution]:
    """Solve subproblems of one shape together by FISTA, in batches that fit in memory."""
    solutions: dict[Subproblem, Solution] = {}
    by_shape = grouped(
        parts, lambda part: (part.x.shape, part.weights.shape, part.l1.shape, part.groups is None)
    )
    for alike in by_shape.values():
        size = max(1, batch_bytes(alike[0].x.device) // alike[0].x.nbytes)
        for start in range(0, len(alike), size):
            batch = alike[start : start + size]
            solutions |= zip(batch, Fista(batch).solve(), strict=True)
    return solutions
