"""A panel: the few columns that a model is fitted on once they have been selected."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Self, TypeVar

import torch
from torch import Tensor

from ..constants import (
    CANDIDATES,
    FINAL_TOLERANCE,
    REFERENCE_PLACES,
    ROWS_TO_SPARE,
    SMALL_PANEL,
    TRIAL_TOLERANCE,
    USUAL_PANEL,
)
from ..data.matrix import DenseMatrix
from ..models.fitted import FittedModel
from ..models.linear import LinearModel
from ..penalties.penalty import Strengths
from ..preprocess.design import Design
from ..preprocess.learning import learned
from ..preprocess.normalisation import SampleRanks
from ..solvers.linear.problem import Problem
from ..solvers.linear.solve import solve
from ..solvers.results import Advance

Fitted = TypeVar("Fitted", bound=FittedModel)


@dataclass(frozen=True, eq=False)
class Panel:
    """Some columns of a design, as a small design of their own.

    If the design holds ranks within samples, the panel's values are ranked among themselves. A model on it
    then needs no other column, and no increasing change of a sample's values alters its prediction.
    """

    columns: Tensor  # in increasing order
    design: Design
    #: The step that gave its design's matrix from the raw values, if they are ranked.
    ranking: SampleRanks | None

    @classmethod
    def of(cls, design: Design, members: Tensor, most: int | None) -> Self:
        """The panel of these columns and the kept ones, with reference features if it is ranked and small."""
        members = torch.cat([members, design.kept]).unique()
        columns, ranking = members, None
        if design.pools is not None:
            room = min(most or USUAL_PANEL, USUAL_PANEL) - design.feature_count(members)
            columns = torch.cat([members, _references(design, design.pools, members, room)]).sort().values
            ranking = SampleRanks(pools=design.pools[columns])
        x = design.matrix.take(design.rows, columns)
        draft = replace(
            design,
            matrix=DenseMatrix(x if ranking is None else ranking.apply(x), design.device),
            rows=torch.arange(len(design), device=design.device),
            kept=torch.searchsorted(columns, design.kept),
            owners=torch.searchsorted(columns, design.owners[columns]),
            pools=None,
            groups=None if design.groups is None else design.groups.among(columns),
        )
        steps = design.scaling.select(members).earlier if ranking is None else ()
        own = learned(draft, steps, design.shifts is not None)
        return cls(columns, own.only(torch.searchsorted(columns, members)), ranking)

    def placed(self, fit: Fitted) -> Fitted:
        """A fit on the panel's design, as a model on the columns of the whole design."""
        places, scaling = fit.support, fit.scaling
        if self.ranking is not None and not len(places):
            scaling = replace(scaling, earlier=(self.ranking.select(places),))
        elif self.ranking is not None:
            # Every column of the panel bears on the ranks, also one that has no weight.
            whole = self.design.scaling
            scaling = replace(
                scaling,
                earlier=(self.ranking,),
                fill=whole.fill.index_copy(0, places, scaling.fill),
                centre=whole.centre.index_copy(0, places, scaling.centre),
                scale=whole.scale.index_copy(0, places, scaling.scale),
            )
            places = torch.arange(len(self.columns), device=places.device)
        placed = fit.renumbered(self.columns, self.columns[places], scaling)
        placed.sds = (self.design.sd * self.design.scaling.scale)[places]
        return placed


def ridge_fits(asked: Sequence[tuple[Panel, float, bool]], advance: Advance) -> list[LinearModel]:
    """For each panel, ridge and whether it is only a trial: the linear fit, on the columns of the whole
    design."""
    problems = [_ridge_problem(panel.design, ridge, trial) for panel, ridge, trial in asked]
    return [
        panel.placed(LinearModel.of(panel.design, optimum, {"ridge": problem.l2}))
        for (panel, _, _), problem, optimum in zip(asked, problems, solve(problems, advance), strict=True)
    ]


def _ridge_problem(design: Design, ridge: float, trial: bool) -> Problem:
    """The fit of a panel's weights, with a ridge that is this multiple of the loss's curvature."""
    curvature = float(design.family.curvature(design.null_outputs, design.y).mean())
    unit = 1.0 if design.standardised else design.x_sd**2
    return Problem(
        design, Strengths(l2=ridge * curvature * unit), TRIAL_TOLERANCE if trial else FINAL_TOLERANCE
    )


def has_rows_to_spare(design: Design, size: int) -> bool:
    """Whether a fit can tell the joint effects of a panel of this size."""
    return len(design) >= ROWS_TO_SPARE * size


def most_members(design: Design, most: int | None) -> int | None:
    """How many features may be selected under this cap, the kept ones included. References take the rest."""
    if most is None or design.pools is None:
        return most
    free = most - design.feature_count(design.kept)
    return most - free // 2 if free < SMALL_PANEL else most


def candidates(design: Design, size: int) -> Design:
    """The design with only the features from which a panel of this size is selected: the best for each
    output, or those of as many groups."""
    count = min(max(CANDIDATES * size, len(design) // 2), len(design.sd))
    if (groups := design.usable_groups) is not None:
        entry = design.entry_strengths(design.null_gradient)
        narrowed = design.only_groups(groups.distinct[entry.topk(min(count, len(entry)), dim=0).indices])
        assert narrowed.groups is not None
        return narrowed.only(narrowed.groups.columns)
    best = design.null_gradient.abs().topk(count, dim=0).indices.flatten()
    return design.only(torch.isin(design.owners, design.owners[best]).nonzero()[:, 0])


def screened(design: Design, most: int | None) -> Design:
    """The design with only a panel's candidates, if it ranks its features to classify in new environments."""
    if design.pools is not None and design.scores_new_environments:
        return candidates(design, most or USUAL_PANEL)
    return design


def _references(design: Design, pools: Tensor, members: Tensor, room: int) -> Tensor:
    """Steady features whose levels lie within the members' ranges. They carry no weight themselves, but a
    member's rank can only change by passing another feature of the panel."""
    level, spread = design.scaling.fill, design.scaling.scale
    free, chosen = (pools >= 0).index_fill_(0, members, False), list[int]()
    ranked = members[pools[members] >= 0].tolist()
    for place, member in product(REFERENCE_PLACES, ranked):
        if len(chosen) >= room:
            break
        distances = (level - (level[member] + place * spread[member])).square_().addcmul_(spread, spread)
        distance, best = distances.where(free & (pools == pools[member]), torch.inf).min(0)
        if distance.isfinite():
            free[best] = False
            chosen.append(int(best))
    return members.new_tensor(chosen)
