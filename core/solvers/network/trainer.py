"""Train many models, each by the trainer that is fastest for it."""

from collections.abc import Sequence
from functools import lru_cache

from ...cores import each_with_progress
from ...device import free_bytes, require
from ...preprocess.design import Design
from ..results import Advance
from .architecture import Network
from .dense import Dense
from .hierarchical import Hierarchical
from .jobs import Job, Member, roots_of
from .waves import train_in_waves


def train(network: Network, jobs: Sequence[Job], advance: Advance = lambda share: None) -> list[Member]:
    """Train every job and return its fitted network, in the order of `jobs`.

    Jobs with the same training set, seed and first phases take those phases once.
    """
    compiled = roots_of([job for job in jobs if _is_compiled(network, job)])
    others = roots_of([job for job in jobs if not _is_compiled(network, job)])
    device, need = (
        jobs[0].design.device,
        max(_least_bytes(network, root.job) for root in (*compiled, *others)),
    )
    require(need, device, "Training one model")
    total, most = sum(root.steps() for root in (*compiled, *others)), max(1, free_bytes(device) // need)

    def report(steps: int) -> None:
        advance(steps / total)

    found = []
    if compiled:
        from .compiled.trainer import train_tree  # late, since CUDA has no use for numba

        matrices = lru_cache(2)(Design.features)  # an ensemble's members follow one another
        found += each_with_progress(
            lambda root, progress: train_tree(network, root, matrices, progress), compiled, most, report
        )
    if others:
        found.append(train_in_waves(network, others, report))
    members = {job: member for each in found for job, member in each.items()}
    return [members[job] for job in jobs]


def _is_compiled(network: Network, job: Job) -> bool:
    """The compiled loops have no AND-mask and no groups, and hold a copy of the training rows."""
    design = job.design
    if design.device.type != "cpu" or design.groups is not None or design.streams():
        return False
    from ..loops.losses import KINDS

    is_known = type(network) in (Dense, Hierarchical) and type(design.family) in KINDS
    return is_known and all(phase.mask is None for phase in job.phases)


def _least_bytes(network: Network, job: Job) -> int:
    """The memory needed to train this job alone: the model with its two moments, before and during a
    stage, its gradient, its rows and its activations."""
    design = job.design
    rows, features = len(design), design.input_count
    units = sum(columns for _, columns in network.shapes(features).values())
    batch = rows // job.phases[0].batches
    copies = 0 if design.streams() else 2 * rows
    return 4 * (8 * network.size(features) + (copies + 3 * batch) * features + 2 * batch * units)
