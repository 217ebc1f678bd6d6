"""Train many models, each by the trainer that is fastest for it."""

from collections.abc import Sequence

from ...cores import cores, threads_for_products
from ...device import require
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
    need = max(_least_bytes(network, root.job) for root in (*compiled, *others))
    require(need, jobs[0].design.device, "Training one model")
    total, members = sum(root.steps() for root in (*compiled, *others)), dict[Job, Member]()
    if compiled:
        from .compiled.trainer import train_on_cores  # late, since CUDA has no use for numba

        members |= train_on_cores(network, compiled, need, lambda steps: advance(steps / total))
    if others:
        with threads_for_products(cores()):
            members |= train_in_waves(network, others, lambda steps: advance(steps / total))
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
