"""One feature for each set of identical twins in a fitted network.

Under a gate, one of two identical inputs always costs less than both. But the objective is nearly flat
between them, so a short training keeps both, and an ensemble's members would not show that either one will
do.
"""

from dataclasses import replace

import torch

from ..constants import TWIN_CORRELATION
from ..preprocess.design import Design
from ..solvers.network.architecture import INTERCEPT
from ..solvers.network.jobs import Member

MOST_INPUTS = 5000  # that are compared with each other


def without_twins(member: Member, design: Design) -> Member:
    """A SIER-net in which each input has handed its weights to its strongest twin, if it has a stronger
    one."""
    columns, params = member.columns, member.params
    if not 1 < len(columns) <= MOST_INPUTS or design.streams(len(columns)) or design.has_named_groups:
        return member
    x = design.features(columns)
    means = x.mean(0)
    gram = x.sub_(means).T @ x
    sizes = gram.diagonal().clamp_min(1e-30).sqrt()
    gated = {name: params[name] * params["gate"] for name in ("weight0", "head0")}
    strengths = torch.cat(list(gated.values()), 1).norm(dim=1) * sizes
    are_twins = (gram.abs() >= TWIN_CORRELATION * sizes.outer(sizes)) & (design.penalised[columns] > 0)[
        :, None
    ]
    places = torch.arange(len(columns), device=columns.device)
    heirs = torch.where(are_twins.any(1), (are_twins * strengths).argmax(1), places)
    # In a chain of twins, only an input that stays can inherit.
    heirs = torch.where(heirs[heirs] == heirs, heirs, places)
    if (stays := heirs == places).all():
        return member
    slopes = gram[places, heirs] / sizes[heirs].square()
    offsets = (means - slopes * means[heirs]) * ~stays
    merged = params | {"gate": params["gate"][stays]}
    for name, weights in gated.items():
        inherited = torch.zeros_like(weights).index_add_(0, heirs, weights * slopes[:, None])
        merged[name] = inherited[stays] / merged["gate"].where(merged["gate"] != 0, 1)
    first_share = params["mix"][0].abs() / params["mix"].abs().sum().clamp_min(1e-30)
    merged["bias0"] = params["bias0"] + offsets @ gated["weight0"]
    merged[INTERCEPT] = params[INTERCEPT] + first_share * (offsets @ gated["head0"])
    return replace(member, columns=columns[stays], params=merged)
