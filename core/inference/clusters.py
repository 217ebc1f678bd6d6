"""Clusters of features that are so correlated that one can stand in for another."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Rows
from ..constants import SUBSTITUTE_CORRELATION
from ..preprocess.design import Design

MOST_SUBSTITUTES = 50  # that are listed for one feature
AT_ONCE = 128  # features whose correlations with all others are held together


@dataclass(frozen=True)
class Cluster:
    """A leading feature, and those that are closely correlated with it."""

    members: Rows  # the leader first

    def substitutes(self, design: Design, column: int) -> list[tuple[int, float]]:
        """The members that are closest to this one, with their correlations with it."""
        if len(columns := np.sort(self.members)) == 1:
            return []
        x = design.features(design.rows.new_tensor(columns)).double()
        x = x.sub_(x.mean(0)).div_(x.norm(dim=0))
        correlations = (x[:, np.searchsorted(columns, column)] @ x).cpu().numpy()
        order = [at for at in np.argsort(-np.abs(correlations), kind="stable") if columns[at] != column]
        return [(int(columns[at]), float(correlations[at])) for at in order[:MOST_SUBSTITUTES]]


def clusters(design: Design, leaders: Rows) -> list[Cluster]:
    """Each of the leaders in turn starts a cluster, unless it is in one already.

    It takes every free feature whose correlation with it is high, of either sign. Comparing with the leader
    alone keeps a chain of correlations from joining features that are unlike. Kept features and categories
    stand alone.
    """
    sd, owners = design.sd.cpu().numpy(), design.owners.cpu().numpy()
    joinable = (sd * design.penalised.cpu().numpy() > 0) & (np.bincount(owners)[owners] == 1)
    free, found = np.ones(len(sd), bool), []
    while len(leaders := leaders[free[leaders]]):
        some = np.sort(leaders[:AT_ONCE])
        columns = design.rows.new_tensor(some)
        centred = design.features(columns) - design.mean[columns]
        covariances = design.covariances(centred).T.cpu().numpy() / len(design)
        for leader in leaders[:AT_ONCE].tolist():
            if not free[leader]:
                continue
            free[leader] = False
            others = np.flatnonzero(free & joinable & joinable[leader])
            correlations = covariances[np.searchsorted(some, leader), others] / (sd[others] * sd[leader])
            close = np.flatnonzero(np.abs(correlations) >= SUBSTITUTE_CORRELATION)
            free[others[close]] = False
            found.append(Cluster(np.append(leader, others[close])))
    return found
