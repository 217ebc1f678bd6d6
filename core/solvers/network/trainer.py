"""Train many models at once.

Training goes in short stages. Between two stages each model drops its dead features, and the models that
then have the same shape are stacked into batches. A model's shape depends on that model alone.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from ...device import batch_bytes, bucket, require, wave_bytes
from ...preprocess.design import Design, Matrices
from ..results import Advance
from .architecture import Network
from .checkpoint import Checkpoint
from .jobs import Job, Member, Phase
from .lockstep import Lockstep, Turn
from .minibatches import Layout

SHORTEST_STAGE = 10
# Copying the live columns out of the table costs about an epoch, and is done once a stage.
LEAST_EPOCHS = 3


@dataclass(eq=False)
class _Node:
    """A phase that some jobs share, with the jobs that end there and the phases that others go on to."""

    ending: list[Job] = field(default_factory=list)
    onward: dict[Phase, "_Node"] = field(default_factory=dict)

    def steps(self) -> int:
        """The steps of all phases that follow this one."""
        return sum(phase.steps + node.steps() for phase, node in self.onward.items())


def train(network: Network, jobs: Sequence[Job], advance: Advance = lambda share: None) -> list[Member]:
    """Train every job and return its fitted network, in the order of `jobs`.

    Jobs with the same training set, seed and first phases take those phases once.
    """
    roots: dict[Hashable, tuple[Job, _Node]] = {}
    for job in jobs:
        _, node = roots.setdefault((job.design, job.seed, id(job.allowed), job.start), (job, _Node()))
        for phase in job.phases:
            node = node.onward.setdefault(phase, _Node())
        node.ending.append(job)
    require(
        max(_least_bytes(network, job) for job, _ in roots.values()),
        jobs[0].design.device,
        "Training one model",
    )
    total = sum(node.steps() for _, node in roots.values())
    members: dict[Job, Member] = {}
    # Members of an ensemble, and a large model from one stage to the next, ask for the same matrix in a row.
    matrices = lru_cache(2)(Design.features)
    for wave in _waves(network, list(roots.values())):
        nodes = [node for _, node in wave]
        states = [Checkpoint.initial(network, job, matrices) for job, _ in wave]
        while nodes:
            for node, state in zip(nodes, states, strict=True):
                if node.ending:
                    members |= dict.fromkeys(node.ending, state.member(network))
            states = [state for node, state in zip(nodes, states, strict=True) for _ in node.onward]
            phases = [phase for node in nodes for phase in node.onward]
            nodes = [child for node in nodes for child in node.onward.values()]
            _run_phases(network, states, phases, matrices, lambda steps: advance(steps / total))
    return [members[job] for job in jobs]


def _least_bytes(network: Network, job: Job) -> int:
    """The memory needed to train this job alone: the model with its two moments, before and during a
    stage, its gradient, its rows and its activations."""
    design = job.design
    rows, features = len(design), design.input_count
    units = sum(columns for _, columns in network.shapes(features).values())
    batch = rows // job.phases[0].batches
    copies = 0 if design.streams() else 2 * rows
    return 4 * (8 * network.size(features) + (copies + 3 * batch) * features + 2 * batch * units)


def _waves(network: Network, roots: list[tuple[Job, _Node]]) -> Iterator[list[tuple[Job, _Node]]]:
    """Split the jobs into waves of as many as fit in memory while all their features are still live."""
    wave: list[tuple[Job, _Node]] = []
    held, room = 0, wave_bytes(roots[0][0].design.device)
    for job, node in roots:
        need = 4 * 3 * network.size(len(job.usable)) * len(node.onward)
        if wave and held + need > room:
            yield wave
            wave, held = [], 0
        wave.append((job, node))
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
            # Features die fastest at first, so the stages start short and grow.
            length = max(
                SHORTEST_STAGE, LEAST_EPOCHS * phase.batches, min(done[index] // 3, phase.steps // 8)
            )
            steps = range(done[index], min(done[index] + length, phase.steps))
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
