"""Clusters of voxels as the features of a small design, and a fit on those as a model on the voxels."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from ...arrays import Floats, Rows
from ...data.matrix import DenseMatrix
from ...models.fitted import FittedModel
from ...preprocess.design import Design
from ...preprocess.learning import learned
from .clusters import Cluster


@dataclass(frozen=True, eq=False)
class Pooling:
    """Features that are each a weighted mean of standardised voxels. No voxel belongs to two of them."""

    columns: Tensor  # of the whole design, in increasing order
    features: Tensor  # for each of those, the feature that it belongs to
    shares: Tensor  # and its weight in that feature
    design: Design  # of the features

    @classmethod
    def of_clusters(cls, whole: Design, clusters: list[Cluster], most: int | None) -> Self | None:
        """A feature for each cluster, in which a voxel counts by its height. Under a cap on the voxels, the
        lowest of all clusters are left out."""
        if not clusters:
            return cls.of_voxels(whole, np.zeros(0, np.int64))
        columns = np.concatenate([each.columns for each in clusters])
        heights = np.concatenate([each.heights for each in clusters])
        labels = np.repeat(np.arange(len(clusters)), [len(each.columns) for each in clusters])
        top = np.argsort(-heights, kind="stable")[: None if most is None else most - len(whole.kept)]
        return cls._of(whole, columns[top], labels[top], heights[top])

    @classmethod
    def of_voxels(cls, whole: Design, columns: Rows) -> Self | None:
        """A feature for each of these columns, in their order."""
        return cls._of(whole, columns, np.arange(len(columns)), np.ones(len(columns)))

    @classmethod
    def _of(cls, whole: Design, columns: Rows, labels: Rows, heights: Floats) -> Self | None:
        """Each kept voxel comes first, as a feature of its own. Without any voxel, the result is None."""
        kept = whole.kept.cpu().numpy()
        columns, heights = np.concatenate([kept, columns]), np.concatenate([np.ones(len(kept)), heights])
        if not len(columns):
            return None
        labels = np.unique(np.concatenate([np.arange(-len(kept), 0), labels]), return_inverse=True)[1]
        order, count = np.argsort(columns), int(labels.max()) + 1
        places, features = whole.rows.new_tensor(columns[order]), whole.rows.new_tensor(labels[order])
        shares = whole.y.new_tensor((heights / np.bincount(labels, heights)[labels])[order])
        # The environments' shifts are left in, so that those of the means are learned anew.
        x = whole.y.new_zeros(len(whole), count)
        for rows, block in replace(whole, shifts=None).blocks(places):
            x[rows].index_add_(1, features, block.mul_(shares))
        draft = replace(
            whole,
            matrix=DenseMatrix(x, whole.device),
            rows=torch.arange(len(whole), device=whole.device),
            kept=torch.arange(len(kept), device=whole.device),
            owners=torch.arange(count, device=whole.device),
        )
        return cls(places, features, shares, learned(draft, (), whole.shifts is not None))

    def voxels(self, features: tuple[int, ...]) -> tuple[int, ...]:
        """The columns of the whole design that belong to these features."""
        return tuple(self.columns[torch.isin(self.features, self.features.new_tensor(features))].tolist())

    def placed(self, fit: FittedModel, whole: Design) -> FittedModel:
        """A fit on the features, as a model on the whole design that needs nothing but their voxels.

        It predicts the same, except that a network's `clip` then limits each voxel and not their mean.
        """
        used = torch.isin(self.features, fit.support)
        columns, places = self.columns[used], torch.searchsorted(fit.support, self.features[used])
        own, voxels = fit.scaling, whole.scaling.select(columns)
        # A feature's shares sum to 1, so its centre can be taken from each of its voxels.
        centre = voxels.centre + voxels.scale * own.centre[places]
        scaling = replace(own, fill=voxels.fill, centre=centre, scale=voxels.scale)
        placed = fit.spread(columns, places, self.shares[used] / own.scale[places], scaling)
        if (finding := fit.finding) is not None:
            members, rejected = self.voxels(finding.members), self.voxels(finding.rejected)
            placed.finding = replace(finding, members=members, rejected=rejected)
        return placed
