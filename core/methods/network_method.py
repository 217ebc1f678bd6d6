"""What the methods that train by proximal Adam share. Each adds a network and its penalties."""

import math
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import ClassVar, Generic, TypeVar

from ..constants import FINE_ROWS, PANEL_ERRORS, STILL_FALLING
from ..models.network import NetworkModel
from ..penalties.penalty import Strengths
from ..preprocess.conditioning import Units, clipped, conditioned
from ..preprocess.design import Design
from ..solvers.network.architecture import Network
from ..solvers.network.jobs import Job, Member, Phase
from ..solvers.network.trainer import train
from ..solvers.results import Advance, Stop
from ..spec.model import Trained
from . import schedule
from .method import Method, Request, TieRule
from .penalised import Penalised, environments_for, thresholds

M = TypeVar("M", bound=Trained)

#: A penalty's name in the spec, a tensor that it applies to, and what it is on that tensor at strength 1.
Term = tuple[str, str, Strengths]


class NetworkMethod(Method[NetworkModel, Penalised], Generic[M]):
    """A network that is trained along a path of penalties. M is its section of the spec."""

    clips: ClassVar[bool] = True
    lengths: ClassVar[schedule.Schedule]
    #: The penalties that select features.
    sparse: ClassVar[tuple[str, ...]]
    #: The densest levels of the path are passed through, but hold too many features to be an answer.
    passed_levels: ClassVar[int] = 2
    depths = (3, math.inf)

    def __init__(self, model: M) -> None:
        self.model, self.least_environments = model, environments_for(model.ilc)

    @abstractmethod
    def network(self, design: Design) -> Network:
        """The architecture for this training set."""

    @abstractmethod
    def terms(self, design: Design) -> Iterator[Term]:
        """Which penalty applies to which tensor."""

    @abstractmethod
    def automatic(self, design: Design, share: float) -> dict[str, float]:
        """Each penalty at a point of the path: `share` is 1 where hardly a feature is left, and halves."""

    @abstractmethod
    def levels(self, design: Design) -> int:
        """How often the path halves before it is light enough to start from."""

    def weight(self, values: dict[str, float]) -> float:
        """One number for how hard these penalties select; it is proportional to them."""
        return sum(values[name] for name in self.sparse)

    def usual_level(self, design: Design) -> int:
        """The level that selects a usual panel, and carries over best to new environments."""
        return 3

    def _keeps_to_usual_level(self, design: Design) -> bool:
        """For a panel that is to classify in new environments, one rule does better than a free choice."""
        is_panel = self.model.max_features is not None or design.pools is not None
        return is_panel and design.scores_new_environments and self._all_auto(design)

    def depth(self, design: Design, setting: Penalised) -> float:
        # Each stage starts dense again, which costs most of a wide fit. And with few rows, a loss that rises
        # may be noise.
        return setting.level if len(design) > max(FINE_ROWS, 2 * len(design.usable)) else 0

    def calibrates(self, design: Design) -> bool:
        return not design.family.numeric

    def tie_rule(self, design: Design) -> TieRule:
        if self._keeps_to_usual_level(design):
            return TieRule(PANEL_ERRORS, distance=lambda each: (each.level, each.threshold))
        return TieRule(2.0 if len(design) <= FINE_ROWS else 0.0, size=0.5)

    def inner_folds(self, rows: int) -> int:
        return 5 if rows <= 2000 else 3

    def _is_auto(self, name: str) -> bool:
        return bool(getattr(self.model, name) == "auto")

    def grid(self, design: Design) -> list[Penalised]:
        if self._keeps_to_usual_level(design):
            # Features that are not ranked may be few, with curves or interactions that need lighter
            # penalties.
            steps = (0,) if design.pools is not None else (0, 2)
            return [
                Penalised(self.usual_level(design) + step, each)
                for each in thresholds(self.model.ilc, design)
                for step in steps
            ]
        free = [self._is_auto(name) for name in self.sparse]
        levels: list[float] = list(range(self.levels(design) - self.passed_levels + 1 if any(free) else 1))
        # Groups of noise have nearly equal gradients, so one halving of the penalty lets them all in at once.
        if any(free) and (len(design) > FINE_ROWS or design.group_size >= 2):
            levels = sorted([*levels, 0.5, 1.5, 2.5])
        return [
            Penalised(level, relaxed=relaxed, threshold=threshold)
            for threshold in thresholds(self.model.ilc, design)
            for level in levels
            # A relaxed ending lightens every penalty, so it is only for those that were not given.
            for relaxed in ([False, True] if self._all_auto(design) and not threshold else [False])
        ]

    def _all_auto(self, design: Design) -> bool:
        return all(self._is_auto(name) for name, _, _ in self.terms(design))

    def fit(self, requests: Sequence[Request[Penalised]], advance: Advance) -> list[NetworkModel]:
        network = self.network(requests[0].design)
        condition = cache(self._conditioned)
        jobs, records = [], []
        for request in requests:
            design, units = condition(request.design)
            values = self.values(design, request.setting)
            plan = self.plan(design, request.setting, values, self.by_tensor(design, values, units))
            jobs += [Job(design, seed, plan, request.allowed) for seed in request.seeds]
            records.append((design, self.record(design, request.setting, values, units)))
        members = map(self._judged, self.trained(network, jobs, advance))
        return [
            NetworkModel.of(network, design, [next(members) for _ in request.seeds], chosen)
            for request, (design, chosen) in zip(requests, records, strict=True)
        ]

    def _conditioned(self, design: Design) -> tuple[Design, Units]:
        ilc = self.model.ilc
        design, units = conditioned(design, centre=ilc is None or ilc.threshold == 0)
        # Given penalties apply to the features as they are.
        tame = self.clips and design.family.categorical and self._all_auto(design)
        return clipped(design) if tame else design, units

    def trained(self, network: Network, jobs: list[Job], advance: Advance) -> list[Member]:
        """The trained member for each job."""
        return train(network, jobs, advance)

    def values(self, design: Design, setting: Penalised) -> dict[str, float]:
        """Each penalty's strength at this setting, by its name in the spec: given, or else automatic."""
        automatic = self.automatic(design, 2.0**-setting.level)
        return {
            name: value if self._is_auto(name) else getattr(self.model, name)
            for name, value in automatic.items()
        } | dict(setting.given)

    def by_tensor(self, design: Design, values: dict[str, float], units: Units) -> dict[str, Strengths]:
        """Given penalties are in the data's units, and automatic ones in the design's."""
        network = self.network(design)
        penalties: dict[str, Strengths] = defaultdict(Strengths)
        for name, tensor, term in self.terms(design):
            penalty = term.times(values[name], values[name])
            if not self._is_auto(name):
                unit = units.y if tensor in network.output_tensors else 1.0
                unit /= units.x if tensor in network.input_tensors and tensor != "gate" else 1.0
                penalty = penalty.rescaled(unit, units.y**2)
            penalties[tensor] += penalty
        return penalties

    def scheduled(self, design: Design) -> schedule.Schedule:
        """The lengths and the learning rate for this training set."""
        return self.lengths

    def plan(
        self, design: Design, setting: Penalised, values: dict[str, float], penalties: dict[str, Strengths]
    ) -> tuple[Phase, ...]:
        """The phases of training that climb to these `penalties`, which are by tensor, and then end."""
        # The strengths as the trainer will apply them, whatever units they were given in.
        felt = {
            name: penalties[tensor].l1 if term.l1 else penalties[tensor].group
            for name, tensor, term in reversed(list(self.terms(design)))
        }
        climb = self.weight(felt) / self.weight(self.automatic(design, 2.0 ** -self.levels(design)))
        lengths = self.scheduled(design)
        if not any(self._is_auto(name) for name in self.sparse):
            # Where features outnumber rows, stopping early is what keeps a fit from learning the noise.
            ending = lengths.given_ending if len(design) <= 2 * len(design.usable) else lengths.long_ending
        elif setting.relaxed and not design.family.categorical:
            ending = lengths.relaxed_ending
        else:
            ending = lengths.ending
        return schedule.phases(
            self.model, lengths, design, penalties, climb, ending, setting.relaxed, setting.threshold
        )

    def record(
        self, design: Design, setting: Penalised, values: dict[str, float], units: Units
    ) -> dict[str, float]:
        """What a run reports of this fit under `penalties`."""
        chosen = dict(values)
        if self.model.ilc is not None:
            chosen["threshold"] = setting.threshold
        if setting.relaxed:
            chosen["relaxation"] = schedule.relaxation(design)
        if design.scaling.clip is not None:
            chosen["clip"] = design.scaling.clip
        if units != Units() and any(map(self._is_auto, values)):
            chosen |= {"feature_unit": units.x, "outcome_unit": units.y}
        return chosen

    def _judged(self, member: Member) -> Member:
        """Say so if given epochs cut a fit short. The automatic schedule stops early on purpose."""
        if self.model.epochs == "auto" or member.stop is not Stop.SCHEDULE:
            return member
        last = member.history[-1]
        earlier = [record for record in member.history if record.step <= 0.8 * last.step]
        settled = earlier and last.objective >= (1 - STILL_FALLING) * earlier[-1].objective
        return member if settled else replace(member, stop=Stop.LIMIT)
