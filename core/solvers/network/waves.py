"""Train many models at once, with torch.

Training goes in short stages. Between two stages each model drops its dead features, and the models that
then have the same shape are stacked into batches. A model's shape depends on that model alone.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from functools import lru_cache

from ...cores import CELLS_FOR_THREADS, cores, threads_for_products
from ...device import batch_bytes, bucket, wave_bytes
from ...preprocess.design import Design, Matrices
from .architecture import Network
from .checkpoint import Checkpoint
from .jobs import Branch, Job, Member, Phase
from .lockstep import Lockstep, Turn
from .minibatches import Layout


def train_in_waves(
    network: Network, roots: list[Branch], advance: Callable[[int], None]
) -> dict[Job, Member]:
    """The fitted network of each job of these trees. `advance` is told the steps as they are taken."""
    members: dict[Job, Member] = {}
    # Members of an ensemble, and a large model from one stage to the next, ask for the same matrix in a row.
    matrices = lru_cache(2)(Design.features)
    for branches in _waves(network, roots):
        states = [Checkpoint.initial(network, root.job, matrices) for root in branches]
        while branches:
            for branch, state in zip(branches, states, strict=True):
                if branch.ending:
                    members |= dict.fromkeys(branch.ending, state.member(network))
            states = [state for branch, state in zip(branches, states, strict=True) for _ in branch.onward]
            phases = [phase for branch in branches for phase in branch.onward]
            branches = [onward for branch in branches for onward in branch.onward.values()]
            _run_phases(network, states, phases, matrices, advance)
    return members


def _waves(network: Network, roots: list[Branch]) -> Iterator[list[Branch]]:
    """Split the jobs into waves of as many as fit in memory while all their features are still live."""
    wave: list[Branch] = []
    held, room = 0, wave_bytes(roots[0].job.design.device)
    for root in roots:
        need = 4 * 3 * network.size(len(root.job.usable)) * len(root.onward)
        if wave and held + need > room:
            yield wave
            wave, held = [], 0
        wave.append(root)
        held += need
    if wave:
        yield wave


def _run_phases(
    network: Network,
    states: list[Checkpoint],
    phases: list[Phase],
    matrices: Matrices,
    advance: Callable[[int], None],
) -> None:
    """Take each state through its phase, in place."""
    done = [0] * len(states)
    while states:
        room = batch_bytes(states[0].job.design.device)
        alike: dict[tuple[int, Layout, Hashable], list[tuple[int, Turn]]] = defaultdict(list)
        for index, phase in enumerate(phases):
            if done[index] == phase.steps:
                continue
            if states[index].diverged:
                advance(phase.steps - done[index])
                done[index] = phase.steps
                continue
            state = states[index] = states[index].revived(network, phase, matrices)
            steps = phase.stage_from(done[index])
            done[index] = steps.stop
            turn = Turn(state, phase, steps)
            alike[_shape(turn)].append((index, turn))
        if not alike:
            return
        for (width, layout, _), turns in alike.items():
            state = turns[0][1].state
            design, rows = state.job.design, layout.blocks * layout.slots
            weights = sum(tensor.numel() for tensor in state.params.values())
            units = sum(tensor.shape[1] for tensor in state.params.values())
            need = 4 * (4 * weights + (rows + len(design)) * width + 2 * rows * units)
            batches = math.ceil(len(turns) / max(1, room // need))
            for remaining in range(batches, 0, -1):
                batch = [turns.pop() for _ in range(math.ceil(len(turns) / remaining))]
                widest = max(rows, *(state.params[name].shape[1] for name in network.input_tensors))
                is_large = design.device.type == "cpu" and len(batch) * width * widest >= CELLS_FOR_THREADS
                with threads_for_products(cores() if is_large else 1):
                    results = Lockstep(network, [turn for _, turn in batch], width, layout).run(matrices)
                for (index, turn), result in zip(batch, results, strict=True):
                    states[index] = result
                    advance(len(turn.steps))


def _shape(turn: Turn) -> tuple[int, Layout, Hashable]:
    """What models must have in common to be stacked into one batch."""
    design, mask = turn.state.job.design, turn.phase.mask
    width = min(bucket(len(turn.state.inputs), 32), max(design.matrix.shape[1], design.input_count))
    layout = Layout.of(design, turn.phase.batches, by_environment=mask is not None and not mask.per_sample)
    rule = None
    if mask is not None:
        sparse = tuple((penalty.l1 > 0, penalty.group > 0) for _, penalty in turn.phase.penalties)
        rule = (mask.per_sample, mask.rescale, mask.penalty_first, sparse)
    units = tuple(tensor.shape[1] for tensor in turn.state.params.values())
    return width, layout, (len(turn.steps), rule, units, design.groups is None)
