"""The linear elastic net, L + l1·‖W‖₁ + (l2/2)·‖W‖², with or without the AND-mask."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import fields, replace
from functools import cache, partial
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..arrays import Floats, to_numpy
from ..constants import FINAL_TOLERANCE, LOSS_TOLERANCE, TRIAL_TOLERANCE
from ..models.fitted import FittedModel
from ..models.linear import LinearModel
from ..models.network import NetworkModel
from ..penalties.penalty import Strengths
from ..preprocess.design import Design
from ..solvers.linear.optima import Optima
from ..solvers.linear.problem import Optimum, Problem
from ..solvers.linear.solve import Memory, as_paths, solve, solve_paths
from ..solvers.network.and_mask import quorum
from ..solvers.network.architecture import INTERCEPT, Network
from ..solvers.network.jobs import Job, Member, Phase
from ..solvers.network.trainer import train
from ..solvers.results import Advance, part
from ..spec.model import ElasticNet
from . import schedule
from .elastic_network import ElasticNetwork
from .method import Method, Request, Tried, Tryout, fit_some
from .penalised import Penalised, environments_for, thresholds

# A level means the same on every training set, so that the inner folds' choice carries over. With more rows
# than features light penalties no longer overfit, and the path of l1 goes on further.
LEVELS, TALL_LEVELS = 32, 44
L2_RATIOS = (0.0, 1.0, 5.0)  # l2/l1, in units of the data


class FittedPath(NamedTuple):
    """The fits of a path, of which only those that are asked for are made into models."""

    feature_counts: list[int]
    model: Callable[[int], LinearModel]  # from a place on the path


class LinearElasticNet(Method[LinearModel, Penalised]):
    """The linear model. It is solved to its optimum, unless the spec sets the training or the mask must vote
    at each step."""

    depths = (12, 17, 21, 25, 29, 33, 38, TALL_LEVELS)

    def __init__(self, model: ElasticNet, most: int | None = None, overshoots: bool = False) -> None:
        """A path ends at `most` features: with its last fit within that or, if it `overshoots`, the next."""
        self.most, self.overshoots = most, overshoots
        self.model, self.least_environments = model, environments_for(model.ilc)
        self.adam = _LinearByAdam(model)
        self.memory = Memory()

    def _is_convex(self, design: Design, threshold: float) -> bool:
        """A linear classifier's per-sample vote does not depend on the weights. Under ℓ₁ the masked weights
        end at zero and the others at their optimum, which is a convex problem again."""
        ilc = self.model.ilc
        if not _to_optimum(self.model, design):
            return False
        if not threshold or ilc is None:
            return True
        plain = ilc.over != "environment" and ilc.order == "mask_first" and not ilc.rescale
        return plain and design.family.categorical and self.model.l1 != 0

    def levels(self, design: Design, threshold: float) -> range:
        """The levels of a path under this τ. Fits by Adam cost far more than convex ones, and get fewer."""
        if "auto" not in (self.model.l1, self.model.l2):
            return range(1)
        count = TALL_LEVELS if self.model.l1 == "auto" and len(design) > len(design.usable) else LEVELS
        return range(0, count, 1 if self._is_convex(design, threshold) else 3)

    def grid(self, design: Design) -> list[Penalised]:
        settings = []
        for threshold in thresholds(self.model.ilc, design):
            ratios: tuple[float, ...] = (0.0,)
            if self.model.l1 == self.model.l2 == "auto":
                ratios = L2_RATIOS if self._is_convex(design, threshold) else L2_RATIOS[1:2]
            settings += [
                Penalised(level, threshold, ratio)
                for ratio in ratios
                for level in self.levels(design, threshold)
            ]
        return settings

    def fit(self, requests: Sequence[Request[Penalised]], advance: Advance) -> list[LinearModel]:
        convex = [each for each in requests if self._is_convex(each.design, each.setting.threshold)]
        fits = dict(
            zip(convex, self._solved(convex, part(advance, len(convex) / len(requests))), strict=True)
        )
        trained = fit_some(self.adam, [each for each in requests if each not in fits], len(requests), advance)
        return [fits[each] if each in fits else _as_linear(trained[each]) for each in requests]

    def _problems(
        self, requests: Sequence[Request[Penalised]], trial_tolerance: float = TRIAL_TOLERANCE
    ) -> list[Problem]:
        """The convex problem of each request."""
        screen, problems = cache(_passes_vote), []
        for request in requests:
            design, setting = request.design, request.setting
            allowed = _only(
                design, request.allowed, screen(design, setting.threshold) if setting.threshold else None
            )
            strengths = Strengths(**_penalties(self.model, design, setting))
            tolerance = trial_tolerance if request.trial else FINAL_TOLERANCE
            problems.append(
                Problem(
                    design,
                    strengths,
                    tolerance,
                    allowed,
                    alone=bool(setting.given),
                    most=self.most,
                    overshoots=self.overshoots,
                    l2_ratio=setting.l2_ratio,
                )
            )
        return problems

    def _chosen(self, problem: Problem, setting: Penalised) -> dict[str, float]:
        chosen = {"l1": problem.l1, "l2": problem.l2}
        return chosen if self.model.ilc is None else chosen | {"threshold": setting.threshold}

    def _model(self, request: Request[Penalised], problem: Problem, optimum: Optimum) -> LinearModel:
        """The model for a request, from the optimum of its problem."""
        fit = LinearModel.of(request.design, optimum, self._chosen(problem, request.setting))
        if request.setting.threshold and not request.trial:
            passed = float(_passes_vote(request.design, request.setting.threshold).float().mean())
            fit.history = tuple(replace(point, passed=passed) for point in fit.history)
        return fit

    def _solved(self, requests: Sequence[Request[Penalised]], advance: Advance) -> Iterator[LinearModel]:
        problems = self._problems(requests)
        optima = solve(problems, advance, self.memory)
        if not all(request.trial for request in requests):
            self.memory = Memory()  # no further stage follows a final fit
        return map(self._model, requests, problems, optima)

    def fit_paths(self, paths: list[list[Request[Penalised]]], advance: Advance) -> list[FittedPath]:
        """The fits for some lists of requests, each of which differ only in their rising level."""
        if not all(self._is_convex(own[0].design, own[0].setting.threshold) for own in paths):
            fits = iter(self.fit([each for own in paths for each in own], advance))
            by_path = [list(islice(fits, len(own))) for own in paths]
            return [
                FittedPath([own[0].design.feature_count(fit.support) for fit in models], models.__getitem__)
                for own, models in zip(paths, by_path, strict=True)
            ]
        problems = [self._problems(own) for own in paths]
        found = solve_paths(problems, advance)

        def model(path: int, at: int) -> LinearModel:
            return self._model(paths[path][at], problems[path][at], found[path][at])

        return [FittedPath(optima.feature_counts, partial(model, path)) for path, optima in enumerate(found)]

    def try_out(self, tryouts: Sequence[Tryout[Penalised]], advance: Advance) -> list[list[Tried]]:
        masks = {(each.design, setting.threshold) for each in tryouts for setting in each.settings}
        if not all(self._is_convex(*each) for each in masks):
            return super().try_out(tryouts, advance)
        problems = [self._problems(each.requests(), LOSS_TOLERANCE) for each in tryouts]
        asked = {
            problem: (tryout.held_out, setting)
            for tryout, own in zip(tryouts, problems, strict=True)
            for problem, setting in zip(own, tryout.settings, strict=True)
        }
        paths, tried = [path for own in problems for path in as_paths(own)], {}
        for path, optima in zip(paths, solve_paths(paths, advance, self.memory), strict=True):
            held_out, _ = asked[path[0]]
            predicted, sizes = _predictions(optima, held_out), optima.sizes
            for at, problem in enumerate(path):
                _, setting = asked[problem]
                tried[problem] = Tried(
                    predicted[at], self._chosen(problem, setting), sizes[at], optima.stops[at]
                )
        return [[tried[problem] for problem in own] for own in problems]


@np.errstate(all="ignore")  # a fit may have diverged
def _predictions(optima: Optima, rows: Tensor) -> Floats:
    """[models, rows, columns]: what a path predicts for other rows of its design's matrix, by one product."""
    design, (columns, weights) = optima.design, optima.by_column
    scaling, (models, _, outputs) = design.scaling, weights.shape
    own = torch.from_numpy(columns).to(design.device)
    x = to_numpy(scaling.select(own).apply(design.matrix.take(rows, own), design.matrix.has_missing))
    products = (np.hstack(list(weights)).T @ x.T).reshape(models, outputs, -1)
    out = products.swapaxes(1, 2) + optima.intercepts[:, None]
    return np.asarray(design.family.mean(out.astype(np.float64)) * scaling.y_scale + scaling.y_centre)


class _LinearByAdam(ElasticNetwork):
    """Trains the linear model as a network without hidden layers."""

    clips = False
    lengths = schedule.Schedule(
        batch_size=4096,
        least_interval=25,
        ending=12,
        relaxed_ending=12,
        given_ending=12,
        long_ending=12,
        rate=0.05,
    )

    def values(self, design: Design, setting: Penalised) -> dict[str, float]:
        return _penalties(self.model, design, setting)

    def plan(
        self, design: Design, setting: Penalised, values: dict[str, float], penalties: dict[str, Strengths]
    ) -> tuple[Phase, ...]:
        # A convex fit has no bad optimum to be steered past, so it starts at its full penalties. When it
        # runs to convergence its warm-up is the unmasked optimum, and Adam is masked from its first step.
        model = self.model
        if _to_optimum(model, design) and model.ilc is not None:
            model = model.model_copy(update={"ilc": model.ilc.model_copy(update={"start": 0.0})})
        return schedule.phases(
            model, self.lengths, design, penalties, 0, self.lengths.ending, False, setting.threshold
        )

    def trained(self, network: Network, jobs: list[Job], advance: Advance) -> list[Member]:
        ilc = self.model.ilc
        if ilc is None or not ilc.start or not all(_to_optimum(self.model, job.design) for job in jobs):
            return train(network, jobs, advance)
        warm_ups = [
            Problem(
                job.design, job.phases[0].penalty("weight0"), TRIAL_TOLERANCE, _only(job.design, job.allowed)
            )
            for job in jobs
        ]
        starts = map(_as_start, solve(warm_ups))
        return train(network, [replace(job, start=next(starts)) for job in jobs], advance)


def _as_start(optimum: Optimum) -> Member:
    inputs, weights = optimum.by_input or (optimum.columns, optimum.weights)
    return Member(
        inputs, {"weight0": weights, INTERCEPT: optimum.intercept[None]}, optimum.stop, optimum.history
    )


def _as_linear(network: NetworkModel) -> LinearModel:
    (member,) = network.members
    shared = {each.name: getattr(network, each.name) for each in fields(FittedModel)}
    return LinearModel(
        slopes=member.params["weight0"],
        intercept=member.params[INTERCEPT][0],
        history=member.history,
        **shared,
    )


def _to_optimum(model: ElasticNet, design: Design) -> bool:
    """Whether the spec leaves the training open. Without ℓ₁ there must also be room for every feature."""
    if model.l1 == 0 and design.streams():
        return False
    return model.epochs == model.batch_size == model.learning_rate == "auto"


def _penalties(model: ElasticNet, design: Design, setting: Penalised) -> dict[str, float]:
    along = setting.level / (LEVELS - 1)
    # The path starts where the first feature enters.
    l1 = design.max_l1 * 3e-3**along if model.l1 == "auto" else model.l1
    if model.l2 != "auto":
        l2 = model.l2
    elif model.l1 == "auto":
        l2 = setting.l2_ratio * l1 * design.x_sd / design.y_sd
    else:
        # From above the largest eigenvalue that XᵀX/n can have to well below its smallest.
        top, bottom = 10.0 * len(design.usable) + 10, 1e-4 * max(len(design.usable) / len(design), 1)
        l2 = design.x_sd**2 * top * (bottom / top) ** along
    return {"l1": l1, "l2": l2} | dict(setting.given)


def _passes_vote(design: Design, threshold: float) -> Tensor:
    least = quorum(torch.tensor(threshold, dtype=torch.float64), torch.tensor(len(design)))
    return (design.class_votes >= least).index_fill_(0, design.kept, True)


def _only(design: Design, columns: Tensor | None, passing: Tensor | None = None) -> Tensor | None:
    """The weights that may be nonzero: those of these columns that pass the vote."""
    if columns is None:
        return passing
    listed = torch.zeros(len(design.sd), 1, dtype=torch.bool, device=design.device).index_fill_(
        0, columns, True
    )
    return listed if passing is None else listed & passing
