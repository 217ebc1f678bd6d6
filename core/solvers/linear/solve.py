"""Solve many linear problems, each by the solver that is fastest for its shape.

On the CPU, each core takes a training set. Otherwise training sets advance along their paths together, so
that their working sets can share a batch.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

import torch

from ...cores import each_on_a_core
from ...device import batch_bytes, wave_bytes
from ...grouping import grouped
from ...preprocess.design import Design
from ..results import Advance
from .fista import Fista
from .optima import Optima
from .path import Path, Walk, Waypoint
from .problem import Optimum, Problem
from .subproblem import L1, Solution, Subproblem
from .training_set import TrainingSet
from .working_sets import WorkingSets

# From this many rows, a pass over them costs more than sampled Hessians spend on saving passes.
HESSIAN_ROWS = 3000
# For FISTA, training sets of up to this many rows are padded to one size: a common batch saves more than
# padding costs.
PADDED_ROWS = 1024
#: Groups that overlap are given a copy of a column for each input, unless that is more than this many for
#: each.
MOST_COPIES = 2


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
            waypoints = self.waypoints.setdefault(design, {})
            if _is_whole(design):
                from .compiled.solve import WholePath

                self.last[design] = WholePath(TrainingSet(design, only_usable=True), waypoints)
            else:
                self.last[design] = WorkingSets(TrainingSet(design, padded_rows), waypoints)
        return self.last[design]


def solve(
    problems: Sequence[Problem], advance: Advance = lambda share: None, memory: Memory | None = None
) -> list[Optimum]:
    """The optimum of each problem. A later call with the same `memory` takes each path on from its end."""
    paths = as_paths(problems)
    optima = {
        problem: found[at]
        for path, found in zip(paths, solve_paths(paths, advance, memory), strict=True)
        for at, problem in enumerate(path)
    }
    return [optima[problem] for problem in problems]


def as_paths(problems: Sequence[Problem]) -> list[list[Problem]]:
    """The problems of each path, from the strongest penalty down."""
    paths = grouped(problems, lambda each: (each.design, each.path)).values()
    return [sorted(path, key=lambda each: (each.l1, each.l2), reverse=True) for path in paths]


def solve_paths(
    paths: list[list[Problem]], advance: Advance = lambda share: None, memory: Memory | None = None
) -> list[Optima]:
    """The optima of each path, whose problems are in order from the strongest penalty."""
    held, found = memory or Memory(), dict[int, Optima]()
    for at, path in enumerate(paths):
        if _plainly_empty(path[-1]):
            found[at] = Optima.without_features(path[0].design, len(path))
            advance(1 / len(paths))
    by_design = grouped([at for at in range(len(paths)) if at not in found], lambda at: paths[at][0].design)

    def walk(design: Design, padded_rows: int = 0) -> Walk[None]:
        for at in by_design[design]:
            found[at] = yield from held.path(design, padded_rows).walk(paths[at])

    for wave in _waves(list(by_design)):
        held.keep_only(wave)
        if _is_compiled(wave[0]):
            cells = sum(len(each) * len(each.usable) for each in wave)
            ends = each_on_a_core(lambda design: _walk([walk(design)], _by_loops), wave, cells)
            for design, _ in zip(wave, ends, strict=True):
                advance(len(by_design[design]) / len(paths))
        else:
            most_rows = max(map(len, wave))
            _walk([walk(each, most_rows if most_rows <= PADDED_ROWS else 0) for each in wave], _by_products)
            advance(sum(len(by_design[each]) for each in wave) / len(paths))
    return [found[at] for at in range(len(paths))]


def _walk(walks: list[Walk[None]], solver: Callable[[list[Subproblem]], dict[Subproblem, Solution]]) -> None:
    """Solve what the walks ask for, together, until each has come to its end."""
    waiting = {walk: part for walk in walks if (part := next(walk, None)) is not None}
    while waiting:
        solutions = solver(list(waiting.values()))
        for walk, part in list(waiting.items()):
            try:
                waiting[walk] = walk.send(solutions[part])
            except StopIteration:
                del waiting[walk]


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


def _is_whole(design: Design) -> bool:
    """Whether the compiled solver can be given all inputs at once."""
    if not _is_compiled(design) or design.streams() or design.input_count > MOST_COPIES * len(design.sd):
        return False
    return design.outputs == 1 or len(design) < HESSIAN_ROWS


def _by_loops(parts: list[Subproblem]) -> dict[Subproblem, Solution]:
    """Solve subproblems on the CPU."""
    from .compiled.solve import solve_compiled
    from .sampled_hessian import solve_in_turn

    def is_large(part: Subproblem) -> bool:
        (inputs, rows), outputs = part.x.shape, part.weights.shape[1]
        # Hessians are small only under ℓ₁.
        is_sparse = not part.is_grouped and bool(part.strengths[:, L1].any())
        return outputs > 1 and rows >= max(HESSIAN_ROWS, 6 * inputs) and is_sparse

    with torch.inference_mode():
        return {part: solve_in_turn(part) if is_large(part) else solve_compiled(part) for part in parts}


@torch.inference_mode()  # on small tensors, autograd's bookkeeping is a good part of each call
def _by_products(parts: list[Subproblem]) -> dict[Subproblem, Solution]:
    """Solve subproblems of one shape together by FISTA, in batches that fit in memory."""
    solutions: dict[Subproblem, Solution] = {}
    by_shape = grouped(
        parts, lambda part: (part.x.shape, part.weights.shape, part.shares.l1.shape, part.is_grouped)
    )
    for alike in by_shape.values():
        size = max(1, batch_bytes(alike[0].x.device) // alike[0].x.nbytes)
        for start in range(0, len(alike), size):
            batch = alike[start : start + size]
            solutions |= zip(batch, Fista(batch).solve(), strict=True)
    return solutions
