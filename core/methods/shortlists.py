"""Short panels cut from a fitted model, for the scores by size and for `max_features: auto`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from ..constants import LONGEST_NETWORK_LIST, SMALL_PANEL
from ..models.fitted import FittedModel
from ..models.linear import LinearModel
from ..models.selection import Selection
from ..preprocess.design import Design
from ..solvers.linear.problem import Optimum
from ..solvers.results import Advance, Stop, part
from .linear_panels import SIZES, Sized
from .method import Method, Request, Setting, TieRule, fit_some
from .panel import Panel, most_members, ridge_fits


@dataclass(frozen=True)
class Shortened(Setting):
    """A panel of `level` features, from the fit with the setting `whole`."""

    whole: Setting = field(default_factory=Setting)

    def path_name(self) -> list[str]:
        return ["shortened"]


class Shortlists(Method[FittedModel, Shortened]):
    """A model that needs only some of another's features, and is fitted again on those.

    A network keeps its most important features and its penalties. A linear model takes its features in the
    order of forward selection, which passes over one that repeats another, and gets a ridge fit.
    """

    def __init__(
        self,
        method: Method[FittedModel, Any],
        trainer: Method[FittedModel, Any],
        known: Sequence[tuple[Design, FittedModel, Setting]],
    ) -> None:
        """The `known` whole fits, all of one preprocessor, set the grids. `method` makes those of their inner
        folds, and `trainer` is the same method without its cap or search."""
        self.method, self.trainer = method, trainer
        self.known = {_key(design): (fit, setting) for design, fit, setting in known}
        self.members, self.least_environments = method.members, method.least_environments

    def grid(self, design: Design) -> list[Shortened]:
        """The sizes below that of the whole fit, and its own. A rank needs a second feature to be ranked
        against, and a group stays whole."""
        whole, setting = self.known[_key(design)]
        largest = design.feature_count(whole.support)
        if not isinstance(whole, LinearModel):
            largest = min(largest, LONGEST_NETWORK_LIST)
        least = design.feature_count(design.kept) + (1 if design.pools is None else 2)
        shorter = [at for at in SIZES if least <= at < largest and not _divides_a_group(design, whole, at)]
        return [Shortened(size, setting) for size in (*shorter, largest)]

    def calibrates(self, design: Design) -> bool:
        return not design.family.numeric

    def tie_rule(self, design: Design) -> TieRule:
        least = 0 if design.pools is None else design.feature_count(design.kept) + SMALL_PANEL - 1
        # Ranks among very few features are coarse, so such a panel must be clearly better to be taken.
        return TieRule(1.0, distance=lambda each: (each.level < least, abs(each.level - least)))

    def inner_folds(self, rows: int) -> int:
        return self.method.inner_folds(rows)

    def fit(self, requests: Sequence[Request[Shortened]], advance: Advance) -> list[FittedModel]:
        firsts = {each.design: each for each in requests}
        wholes = {design: self.known[key][0] for design in firsts if (key := _key(design)) in self.known}
        asked = [_of_whole(each, each.design) for each in firsts.values() if each.design not in wholes]
        made = fit_some(self.method, asked, len(asked), part(advance, 0.5))
        wholes |= {each.design: fit for each, fit in made.items()}
        orders = {
            design: _forward_order(design, wholes[design], each.setting.whole)
            for design, each in firsts.items()
        }
        panels, groups, networks, linear = {}, {}, {}, {}
        for request in requests:
            design, whole, size = request.design, wholes[request.design], int(request.setting.level)
            count = most_members(design, size) or 0
            if whole.stop is Stop.DIVERGED or not len(
                (own := _members(design, whole, orders[design], count)).columns
            ):
                continue
            narrowed = own.ungrouped(design) if isinstance(whole, LinearModel) else own.applied_to(design)
            panel = panels[request] = Panel.of(narrowed, own.columns, size)
            groups[request] = own.groups
            if not len(panel.design.usable):
                continue
            if isinstance(whole, LinearModel):
                linear[request] = panel, _ridge(design, request.setting.whole, count), request.trial
            else:
                networks[request] = _of_whole(request, panel.design)
        trained = fit_some(self.trainer, list(networks.values()), len(networks), part(advance, 0.5))
        fits = {request: panels[request].placed(trained[again]) for request, again in networks.items()}
        for request, refit in zip(linear, ridge_fits(list(linear.values()), lambda share: None), strict=True):
            fits[request], refit.groups = refit, groups[request]
        advance((0 if asked else 0.5) + (0 if networks else 0.5))

        def finished(request: Request[Shortened]) -> FittedModel:
            design, whole = request.design, wholes[request.design]
            if request in fits:
                fit = fits[request]
            else:
                fit = LinearModel.of(design, Optimum.without_features(design), {})
            penalties = {name: value for name, value in whole.chosen.items() if name != "temperature"}
            fit.chosen, fit.finding = penalties | fit.chosen | {"size": request.setting.level}, whole.finding
            return fit

        return [finished(request) for request in requests]


def _of_whole(request: Request[Shortened], design: Design) -> Request[Setting]:
    return Request(design, request.setting.whole, request.seeds, request.trial)


def _key(design: Design) -> bytes:
    """What tells a training set from the others of its preprocessor."""
    return design.rows.cpu().numpy().tobytes()


def _ridge(design: Design, whole: Setting, count: int) -> float:
    """In proportion to the features: that of the whole fit if it has one, and else the ridge that suits a
    signal as strong as the noise."""
    return count * (
        whole.ridge / whole.level if isinstance(whole, Sized) and whole.level else 1 / len(design)
    )


def _divides_a_group(design: Design, whole: FittedModel, size: int) -> bool:
    """Whether the panel of this size would have only some of the features that the fit has of one group."""
    if design.groups is None or whole.groups is None:
        return False
    count = most_members(design, size) or 0
    short, used = whole.selection(design, count, count), whole.leading(design, len(whole.support))
    assert short.groups is not None
    members = design.groups.where(torch.isin(design.groups.labels, short.groups)).columns
    return bool((torch.isin(members, used) & ~torch.isin(members, short.columns)).any())


def _members(design: Design, whole: FittedModel, order: Tensor | None, count: int) -> Selection:
    """The columns of the first `count` features, the kept ones included."""
    if order is None:
        return whole.selection(design, count, count)
    features = list(dict.fromkeys(design.owners[order].tolist()))[:count]
    return Selection(order[torch.isin(design.owners[order], order.new_tensor(features))], whole.groups)


def _forward_order(design: Design, whole: FittedModel, setting: Setting) -> Tensor | None:
    """A linear model's columns: the kept ones, and then each time the one that most lowers a ridge fit's
    squared error. It is None for a network, and where features come in groups."""
    if not isinstance(whole, LinearModel) or design.has_named_groups:
        return None
    columns: Tensor = torch.cat([whole.leading(design, SIZES[-1]), design.kept]).unique()
    columns = columns[design.sd[columns] > 0]
    if not len(columns):
        return columns
    x, weights = design.features(columns).div_(design.sd[columns]), design.weights / len(design)
    x = x.sub_(weights @ x).mul_(weights.sqrt()[:, None])
    gram, cross = (x.T @ x).double().cpu(), (x.T @ (design.response * weights.sqrt()[:, None])).double().cpu()
    gram.diagonal().add_(_ridge(design, setting, 1))
    priority, order = torch.where(design.penalised[columns].cpu() == 0, torch.inf, 0.0), []
    for _ in range(len(columns)):
        gains = cross.square().sum(1) / gram.diagonal().clamp_min(1e-12)
        order.append(best := int((gains + priority).argmax()))
        priority[best], slopes = -torch.inf, gram[best] / gram[best, best]
        for table in (cross, gram):
            table.addr_(slopes, table[best].clone(), alpha=-1)
    return columns[order]
