"""How a network's training is laid out in phases.

Every fit starts dense, under light penalties that double from phase to phase until they reach their
values. Features then leave a few at a time, the least useful first, where full penalties from the start
would empty the model before it had learned anything. The fits of one path share these phases, so tuning
pays for the dense start once.
"""

from array import array
from collections.abc import Mapping
from dataclasses import dataclass, replace

from ..penalties.penalty import Strengths
from ..preprocess.design import Design
from ..solvers.network.and_mask import Mask
from ..solvers.network.jobs import Phase
from ..spec.model import Ilc, Trained

RATE = 0.01
BATCH_CELLS, LEAST_BATCH = 2**25, 128  # an automatic batch of very wide rows is smaller
MOST_DOUBLINGS = 16
LONGEST_ENDING = 2000  # steps, unless that is under 20 epochs
FLOOR = 0.05  # the last step's learning rate, as a share of the first's
# A weight that stays masked is zero after this share of the masked steps.
PATIENCE = 0.25


@dataclass(frozen=True)
class Schedule:
    """A method's default batch size, learning rate and lengths of training.

    Lengths count in intervals, the steps between two doublings of the penalties. The ending is the last
    phase, after the penalties have reached their values.
    """

    batch_size: int
    least_interval: int
    ending: int  # with the penalties that tuning chose
    relaxed_ending: int  # of a regression, which then has its curves to learn
    given_ending: int  # with penalties given in the spec
    long_ending: int  # with given penalties, where there are rows to spare
    rate: float = RATE
    #: A long ending starts at this multiple of the rate. Only large steps move a feature's weights off
    #: its near twin, since the objective is almost flat between the two.
    long_boost: float = 1.0


def relaxation(design: Design) -> float:
    """The share of the penalties that a relaxed ending keeps. Classes that separate need some."""
    return 0.25 if design.family.categorical else 0.05


def phases(
    model: Trained,
    lengths: Schedule,
    design: Design,
    penalties: Mapping[str, Strengths],
    climb: float,
    ending: int,
    relaxed: bool,
    threshold: float,
) -> tuple[Phase, ...]:
    """The phases of one fit: a climb of doubling penalties, then an ending of `ending` intervals.

    `climb` is how many times stronger `penalties` are than those that training starts with. A `relaxed`
    ending lightens the penalties again, and lets no feature return. `threshold` is the AND-mask's τ.
    """
    size = min(lengths.batch_size, max(LEAST_BATCH, BATCH_CELLS // max(len(design.usable), 1)))
    batches = -(-len(design) // (size if model.batch_size == "auto" else model.batch_size))
    # More rows carry more to learn, such as an interaction, before its features are gone.
    interval = max(lengths.least_interval, min(len(design) // 20, 50), batches)
    if model.learning_rate != "auto":
        interval *= round(min(max(RATE / model.learning_rate, 1), 20))  # smaller steps need to be more
    # The climb is the same whatever it leads to, which is what lets a path's fits share it.
    strengths = [2**stage / climb for stage in range(MOST_DOUBLINGS) if 2**stage < 0.99 * climb]
    if strengths or relaxed:
        strengths.append(1.0)
    intervals = [1 if stage else 2 for stage in range(len(strengths))] + [ending]
    strengths.append(relaxation(design) if relaxed else 1.0)
    steps = [interval * count for count in intervals]
    steps[-1] = min(steps[-1], max(LONGEST_ENDING, 20 * batches))
    if model.epochs != "auto":
        total = model.epochs * batches
        # The climb takes at most half of a given length; the ending takes the rest.
        steps = [length * min(2 * sum(steps[:-1]), total) // (2 * sum(steps[:-1])) for length in steps[:-1]]
        steps.append(total - sum(steps))

    adapt = model.learning_rate == "auto"
    rate = lengths.rate if model.learning_rate == "auto" else model.learning_rate
    # A gate falls from ½ by at most its step size, so an unused one closes in two intervals.
    template = Phase(
        (), 0, batches, rate, by_fan_in=adapt, gate_rate_factor=0.25 / interval / rate if adapt else 1.0
    )
    plan = []
    for stage, (length, strength) in enumerate(zip(steps, strengths, strict=True), 1):
        last = stage == len(steps)
        smooth = strength if last and relaxed else 1.0
        scaled = _scaled(penalties, strength, smooth)
        floor = FLOOR if last and adapt else 1.0
        if last and adapt and ending == lengths.long_ending:
            template = replace(template, rate=rate * lengths.long_boost)
        if length:
            plan.append(
                replace(template, penalties=scaled, steps=length, floor=floor, revive=not (last and relaxed))
            )
    return tuple(plan) if model.ilc is None else masked(plan, model.ilc, threshold, model.ilc.start)


def _scaled(
    penalties: Mapping[str, Strengths], sparse: float, smooth: float
) -> tuple[tuple[str, Strengths], ...]:
    """Rounded to the float32 that the trainer applies, so that like phases compare equal."""
    exact = {each: each.times(sparse, smooth) for each in set(penalties.values())}
    rounded = {each: Strengths(*array("f", (own.l1, own.group, own.l2))) for each, own in exact.items()}
    return tuple((name, rounded[penalty]) for name, penalty in penalties.items())


def masked(plan: list[Phase], ilc: Ilc, threshold: float, start: float) -> tuple[Phase, ...]:
    """Turn the mask on after a share `start` of the steps. τ = 0 masks nothing, and is plain training."""
    if threshold == 0:
        return tuple(plan)
    total = sum(phase.steps for phase in plan)
    plain = int(start * total)
    patience = max(1, int(PATIENCE * (total - plain)))
    mask = Mask(threshold, ilc.over != "environment", ilc.rescale, ilc.order == "penalty_first", patience)
    result = []
    for phase in plan:
        before = min(plain, phase.steps)
        plain -= before
        cut = before / phase.steps
        if before:
            result.append(replace(phase, steps=before, span=(0.0, cut)))
        if before < phase.steps:
            result.append(replace(phase, steps=phase.steps - before, span=(cut, 1.0), mask=mask))
    return tuple(result)
