"""Train many models at once.

Training goes in short stages. Between two stages each model drops its dead features, and the models that
then have the same shape are stacked into batches. A model's shape depends on that model alone.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence

from .adam import Stage, Turn
from .batches import Layout, bucket
from .device import batch_bytes, wave_bytes
from .network import Network
from .plan import Advance, Job, Member, Phase
from .state import State

SHORTEST_STAGE = 10
# Copying the live columns out of the table costs about an epoch, and is done once a stage.
LEAST_EPOCHS = 3


def train(network: Network, jobs: Sequence[Job], advance: Advance = lambda share: None) -> list[Member]:
    """The fitted model of each job."""
    families: dict[Hashable, list[Job]] = defaultdict(list)
    for job in jobs:
        families[_root(job)].append(job)
    total = sum(phases[-1].steps for _, phases in _prefixes(jobs))
    members: dict[Job, Member] = {}
    for wave in _waves(network, list(families.values())):
        members |= _train_wave(network, wave, lambda steps: advance(steps / total))
    return [members[job] for job in jobs]


def _root(job: Job) -> Hashable:
    return id(job.design), job.seed, id(job.allowed), id(job.start)


def _prefixes(jobs: Sequence[Job]) -> dict[tuple[Hashable, tuple[Phase, ...]], None]:
    return {(_root(job), job.phases[: depth + 1]): None for job in jobs for depth in range(len(job.phases))}


def _waves(network: Network, families: list[list[Job]]) -> Iterator[list[Job]]:
    """As many models at a time as fit in memory while all their features are still live."""
    wave: list[Job] = []
    held = 0
    for family in families:
        job = family[0]
        features = len(job.design.usable if job.allowed is None else job.allowed)
        need = 4 * 3 * network.size(features) * len({each.phases[0] for each in family})
        if wave and held + need > wave_bytes(job.design.device):
            yield wave
            wave, held = [], 0
        wave += family
        held += need
    if wave:
        yield wave


def _train_wave(network: Network, jobs: list[Job], advance: Callable[[int], None]) -> dict[Job, Member]:
    origins = {_root(job): job for job in jobs}
    states: dict[tuple[Hashable, tuple[Phase, ...]], State] = {
        (root, ()): State.initial(network, job) for root, job in origins.items()
    }
    members = {}
    for depth in range(1, max(len(job.phases) for job in jobs) + 1):
        nodes = [node for node in _prefixes(jobs) if len(node[1]) == depth]
        running = [states[root, phases[:-1]] for root, phases in nodes]
        states.clear()
        _run_phases(network, running, [phases[-1] for _, phases in nodes], advance)
        states = dict(zip(nodes, running, strict=True))
        members |= {
            job: states[_root(job), job.phases].member(network) for job in jobs if len(job.phases) == depth
        }
    return members


def _run_phases(
    network: Network, states: list[State], phases: list[Phase], advance: Callable[[int], None]
) -> None:
    """Take each state through its phase, in place."""
    done = [0] * len(states)
    while True:
        alike: dict[tuple[int, Layout, Hashable], list[tuple[int, Turn]]] = defaultdict(list)
        for index, phase in enumerate(phases):
            if done[index] == phase.steps:
                continue
            if states[index].diverged:
                advance(phase.steps - done[index])
                done[index] = phase.steps
                continue
            state = states[index] = states[index].revived(network, phase)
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
            design = turns[0][1].state.job.design
            rows = layout.blocks * layout.slots
            need = 4 * (4 * network.size(width) + (rows + len(design)) * width + 3 * rows * network.units)
            count = -(-len(turns) // max(1, batch_bytes(design.device) // need))
            while count:
                batch = [turns.pop() for _ in range(-(-len(turns) // count))]
                count -= 1
                results = Stage(network, [turn for _, turn in batch], width, layout).run()
                for (index, turn), result in zip(batch, results, strict=True):
                    states[index] = result
                    advance(len(turn.steps))


def _shape(turn: Turn) -> tuple[int, Layout, Hashable]:
    """What models must share to be stacked."""
    design, mask = turn.state.job.design, turn.phase.mask
    width = min(bucket(len(turn.state.columns), 32), design.table.shape[1])
    layout = Layout.of(design, turn.phase.batches, by_environment=mask is not None and not mask.per_sample)
    sparse = tuple(name for name, penalty in turn.phase.penalties if penalty.l1 or penalty.group)
    rule = mask and (mask.per_sample, mask.rescale, mask.penalty_first, sparse)
    return width, layout, (len(turn.steps), rule)
