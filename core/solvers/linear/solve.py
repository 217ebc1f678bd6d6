"""Solve many linear problems, each by the solver that is fastest for its shape.

Training sets advance along their paths together, so that their working sets can share a batch, or the
CPU's threads.
"""

from collections.abc import Callable, Generator, Hashable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from weakref import WeakKeyDictionary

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


@dataclass
class Memory:
    """What one call of `solve` leaves for the next, since tuning asks for each path in stages."""

    #: Where each training set's paths have ended.
    waypoints: WeakKeyDictionary[Design, dict[Hashable, Waypoint]] = field(default_factory=WeakKeyDictionary)
    #: The paths of the last wave, with their copies of the rows.
    last: dict[Design, Path] = field(default_factory=dict)

    def keep_only(self, wave: list[Design]) -> None:
        """Let go of the rows of all other training sets."""
        self.last = {design: self.last[design] for design in wave if design in self.last}

    def path(self, design: Design, padded_rows: int) -> Path:
        """The path of a training set, which is made if it is not at hand."""
        if design not in self.last:
            self.last[design] = Path(TrainingSet(design, padded_rows), self.waypoints.setdefault(design, {}))
        return self.last[design]


def solve(
    problems: Sequence[Problem], advance: Advance = lambda share: None, memory: Memory | None = None
) -> list[Optimum]:
    """The optimum of each problem. A later call with the same `memory` takes each path on from its end."""
    paths = grouped(problems, lambda problem: problem.design)
    memory = memory or Memory()
    optima: dict[Problem, Optimum] = {}
    for design, path in list(paths.items()):
        if all(map(_plainly_empty, path)):
            optima |= dict.fromkeys(paths.pop(design), Optimum.without_features(design))
            advance(len(path) / len(problems))
    with ThreadPoolExecutor(torch.get_num_threads()) as threads:
        for wave in _waves(list(paths)):
            memory.keep_only(wave)
            compiled, most_rows = _is_compiled(wave[0]), max(map(len, wave))
            padded_rows = most_rows if most_rows <= PADDED_ROWS and not compiled else 0
            solver = partial(_by_loops, threads=threads) if compiled else _by_products
            # One thread has nothing to share out, and gains by keeping one training set in its cache.
            size = 1 if compiled and torch.get_num_threads() == 1 else len(wave)
            for start in range(0, len(wave), size):
                some = wave[start : start + size]
                _walk([memory.path(each, padded_rows).walk(paths[each], optima) for each in some], solver)
                advance(sum(len(paths[each]) for each in some) / len(problems))
    return [optima[problem] for problem in problems]


def _walk(
    walkers: list[Generator[Subproblem, Solution, None]],
    solver: Callable[[list[Subproblem]], dict[Subproblem, Solution]],
) -> None:
    """Solve what the walkers ask for, together, until each has come to its end."""
    waiting = {walker: next(walker) for walker in walkers}
    while waiting:
        solutions = solver(list(waiting.values()))
        for walker, part in list(waiting.items()):
            try:
                waiting[walker] = walker.send(solutions[part])
            except StopIteration:
                del waiting[walker]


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
    from ..loops.losses import KINDS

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
