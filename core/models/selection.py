"""The most important features of a fit, where features come in groups."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, replace
from math import isinf
from statistics import fmean
from typing import TYPE_CHECKING

from ..arrays import namespace

if TYPE_CHECKING:
    from torch import Tensor

    from ..preprocess.design import Design


@dataclass(frozen=True)
class Selection:
    """Some columns of a fit and, if its design has groups, the labels of those that they entered with."""

    columns: Tensor
    groups: Tensor | None

    def applied_to(self, design: Design) -> Design:
        """The design for a fit on these columns, in which no other group can take them up."""
        return design if self.groups is None else design.only_groups(self.groups, self.columns)

    def ungrouped(self, design: Design) -> Design:
        """The design for a ridge fit on these columns, which has one weight for each, whatever its groups."""
        return design if self.groups is None else replace(design, groups=None)


def whole_groups(
    design: Design, labels: Tensor, importance: dict[int, float], count: int, most: float
) -> tuple[list[int], list[int]]:
    """The features and labels of the leading groups among `labels`, until there are `count` features.

    Groups are ranked by the mean square of their features' `importance`, which is infinite for kept ones. One
    that would lead to more than `most` features is passed over. But one that could never be whole gives its
    most important features.
    """
    assert design.groups is not None
    used = design.groups.where(namespace(labels).isin(design.groups.labels, labels))
    members: dict[int, set[int]] = defaultdict(set)
    for label, feature in zip(used.labels.tolist(), design.owners[used.columns].tolist(), strict=True):
        if importance.get(feature):
            members[label].add(feature)
    taken = {feature for feature, size in importance.items() if isinf(size)}
    room, chosen = most - len(taken), []
    for label in sorted(members, key=lambda label: -fmean(importance[each] ** 2 for each in members[label])):
        if len(taken) >= count:
            break
        new = sorted(members[label] - taken, key=importance.__getitem__, reverse=True)
        if len(members[label]) > room:
            new = new[: count - len(taken)]
        if len(taken) + len(new) <= most:
            taken.update(new)
            chosen.append(label)
    return sorted(taken), sorted(chosen)
