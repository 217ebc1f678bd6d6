"""The elastic net, L + l1·‖W‖₁ + (l2/2)·‖W‖² over every layer's weights, with or without the AND-mask."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

import torch
from torch import Tensor

from ..engine.convex import solve
from ..engine.dense import Dense
from ..engine.design import Design, cut
from ..engine.losses import Loss
from ..engine.mask import quorum
from ..engine.network import INTERCEPT, Network
from ..engine.path import EXACT, ROUGH, Problem
from ..engine.penalty import Penalty
from ..engine.plan import Advance, Job, Member, Phase
from ..engine.train import train
from ..spec.model import ElasticNet
from . import schedule
from .fit import Fit
from .method import Floats, Method, Predictor, Request, Setting, part
from .networks import NetworkMethod, Term
from .preprocess import Units

# A level means the same on every training set, so that the inner folds' choice carries over. With more rows
# than features light penalties no longer overfit, and the path of l1 goes on further.
LEVELS, TALL_LEVELS = 32, 44
BLENDS = (0.0, 1.0, 5.0)  # l2/l1, in units of the data


class ElasticNetwork(NetworkMethod[ElasticNet]):
    """With hidden layers."""

    pace = schedule.Pace(
        batch_size=1024, least_beat=25, ending=3, relaxed_ending=6, given_ending=20, long_ending=30
    )
    sparse = ("l1",)

    def network(self, design: Design) -> Dense:
        return Dense(design.y.shape[1], tuple(self.model.hidden), self.model.activation)

    def terms(self, design: Design) -> Iterator[Term]:
        for layer in self.network(design).layers:
            yield "l1", f"weight{layer}", Penalty(l1=1)
            yield "l2", f"weight{layer}", Penalty(l2=1)

    @property
    def _ridge_path(self) -> bool:
        return self.model.l1 != "auto" and self.model.l2 == "auto"

    def automatic(self, design: Design, share: float) -> dict[str, float]:
        size = design.y_sd**2 * design.x_sd**0.5
        return {"l1": 0.1 * share * size, "l2": size * (share**1.5 if self._ridge_path else 0.003)}

    def levels(self, design: Design) -> int:
        return 7 if len(design) <= len(design.usable) else 11

    def grid(self, design: Design) -> list[Setting]:
        settings = super().grid(design)
        levels = range(self.levels(design) if self._ridge_path else 0)
        return [replace(setting, level=level) for setting in settings for level in levels] or settings


class LinearElasticNet(ElasticNetwork):
    """Without them the problem is convex, and is solved to its optimum unless the spec sets the training."""

    calibrated = clips = False
    depths = (16, 24, LEVELS, TALL_LEVELS)
    slack, inner_folds = Method.slack, Method.inner_folds  # a convex path is smooth, and cheap
    pace = schedule.Pace(
        batch_size=4096,
        least_beat=25,
        ending=12,
        relaxed_ending=12,
        given_ending=12,
        long_ending=12,
        rate=0.05,
    )

    def predictions(self, fits: Sequence[Predictor], design: Design, rows: Tensor) -> Floats:
        """A whole path in one product."""
        # Adam may have worked in other units.
        if not self._to_optimum(design) or self.model.ilc is not None:
            return super().predictions(fits, design, rows)
        path = [fit for fit in fits if isinstance(fit, Fit)]
        columns = torch.cat([fit.support for fit in path]).unique()
        scaler = design.scaler.select(columns)
        x = scaler.apply_(cut(design.table, rows, columns), design.gaps)
        weights = x.new_zeros(len(path), len(columns), design.y.shape[1])
        for place, fit in zip(weights, path, strict=True):
            place[torch.searchsorted(columns, fit.support)] = fit.members[0].params["weight0"]
        intercepts = torch.stack([fit.members[0].params[INTERCEPT] for fit in path])
        out = torch.einsum("rc,fco->fro", x, weights) + intercepts
        return (design.loss.mean(out.double()) * scaler.y_scale + scaler.y_centre).cpu().numpy()

    def _to_optimum(self, design: Design) -> bool:
        """Without ℓ₁ the working set is every feature, for which there must be room."""
        if self.model.l1 == 0 and design.streams():
            return False
        return self.model.epochs == self.model.batch_size == self.model.learning_rate == "auto"

    def _screens(self, design: Design) -> bool:
        """A linear classifier's per-sample vote does not depend on the weights. Under ℓ₁ the masked
        weights end at zero and the others at their optimum, which is a convex problem again."""
        ilc = self.model.ilc
        plain = (
            ilc is not None and ilc.over != "environment" and ilc.order == "mask_first" and not ilc.rescale
        )
        return plain and design.loss is not Loss.SQUARED and self.model.l1 != 0

    def grid(self, design: Design) -> list[Setting]:
        free = [self.model.l1 == "auto", self.model.l2 == "auto"]
        count = TALL_LEVELS if free[0] and len(design) > len(design.usable) else LEVELS
        settings = []
        for threshold in schedule.thresholds(self.model.ilc, design):
            # Fits by Adam cost far more than a point of a convex path, so they get a coarser grid.
            fine = self._to_optimum(design) and (not threshold or self._screens(design))
            levels = range(0, count if any(free) else 1, 1 if fine else 3)
            blends = [0.0] if not all(free) else BLENDS if fine else BLENDS[1:2]
            settings += [Setting(level, blend, threshold=threshold) for blend in blends for level in levels]
        return settings

    def values(self, design: Design, setting: Setting) -> dict[str, float]:
        along = setting.level / (LEVELS - 1)
        wide = len(design.usable) / len(design)
        l1, l2 = self.model.l1, self.model.l2
        if l1 == "auto":
            # The path starts where the first feature enters.
            l1 = design.steepest * 3e-3**along
        if l2 == "auto" and self._ridge_path:
            # From above the largest eigenvalue that XᵀX/n can have to well below its smallest.
            top, bottom = 10.0 * len(design.usable) + 10, 1e-4 * max(wide, 1)
            l2 = design.x_sd**2 * top * (bottom / top) ** along
        elif l2 == "auto":
            l2 = setting.blend * l1 * design.x_sd / design.y_sd
        return {"l1": l1, "l2": l2} | dict(setting.given)

    def fit(self, requests: Sequence[Request], advance: Advance) -> list[Fit]:
        convex = [
            request
            for request in requests
            if self._to_optimum(request.design)
            and (not request.setting.threshold or self._screens(request.design))
        ]
        fits = dict(
            zip(convex, self._solved(convex, part(advance, len(convex) / len(requests))), strict=True)
        )
        if rest := [request for request in requests if request not in fits]:
            fits |= zip(rest, super().fit(rest, part(advance, len(rest) / len(requests))), strict=True)
        return [fits[request] for request in requests]

    def _solved(self, requests: Sequence[Request], advance: Advance) -> list[Fit]:
        screen = cache(_screen)
        problems, records = [], []
        for request in requests:
            design, setting = request.design, request.setting
            values = self.values(design, setting)
            allowed = _only(
                design, request.allowed, screen(design, setting.threshold) if setting.threshold else None
            )
            penalty = Penalty(l1=values["l1"], l2=values["l2"])
            problems.append(
                Problem(design, penalty, ROUGH if request.trial else EXACT, allowed, bool(setting.given))
            )
            records.append(self.record(design, setting, values, Units()))
        fits = []
        for request, member, chosen in zip(requests, solve(problems, advance), records, strict=True):
            design = request.design
            if request.setting.threshold and not request.trial:
                kept = float(screen(design, request.setting.threshold).float().mean())
                member = replace(member, history=tuple(replace(each, kept=kept) for each in member.history))
            fits.append(Fit.of(self.network(design), design, [member], chosen))
        return fits

    def plan(
        self, design: Design, setting: Setting, values: dict[str, float], penalties: dict[str, Penalty]
    ) -> tuple[Phase, ...]:
        # A convex fit has no bad optimum to be steered past, so it starts at its full penalties. When it
        # runs to convergence its warm-up is the unmasked optimum, and Adam is masked from its first step.
        model = self.model
        if self._to_optimum(design) and model.ilc is not None:
            model = model.model_copy(update={"ilc": model.ilc.model_copy(update={"start": 0.0})})
        return schedule.phases(
            model, self.pace, design, penalties, 0, self.pace.ending, False, setting.threshold
        )

    def trained(self, network: Network, jobs: list[Job], advance: Advance) -> list[Member]:
        if (
            all(self._to_optimum(job.design) for job in jobs)
            and self.model.ilc is not None
            and self.model.ilc.start > 0
        ):
            warm_ups = [
                Problem(job.design, job.phases[0].penalty("weight0"), ROUGH, _only(job.design, job.allowed))
                for job in jobs
            ]
            jobs = [replace(job, start=member) for job, member in zip(jobs, solve(warm_ups), strict=True)]
        return train(network, jobs, advance)


def _screen(design: Design, threshold: float) -> Tensor:
    least = quorum(torch.tensor(threshold, dtype=torch.float64), torch.tensor(len(design)))
    return (design.class_votes >= least).index_fill_(0, design.kept, True)


def _only(design: Design, columns: Tensor | None, screen: Tensor | None = None) -> Tensor | None:
    if columns is None:
        return screen
    listed = torch.zeros(len(design.sd), 1, dtype=torch.bool, device=design.device).index_fill_(
        0, columns, True
    )
    return listed if screen is None else listed & screen
