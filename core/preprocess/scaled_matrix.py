"""`scale: per_environment` for a matrix that stays on disk."""

import numpy as np
import torch
from torch import Tensor

from ..arrays import Flags, Labels
from ..data.matrix import Matrix
from .learning import row_blocks
from .scaling import Standardisation


class ScaledMatrix(Matrix):
    """Another matrix, whose rows are standardised within their environment as they are taken.

    It holds what `Pipeline.within_environments` would give, and learns from the same rows.
    """

    def __init__(
        self, raw: Matrix, environments: Labels, training: Flags | None, spared: tuple[int, ...]
    ) -> None:
        self.raw, self.shape, self.room, self.spared = raw, raw.shape, raw.room, list(spared)
        self.sites = np.unique(environments, return_inverse=True)[1]
        self.training = np.ones(len(environments), bool) if training is None else training
        self._steps: dict[int, Standardisation] = {}

    def _step(self, site: int, device: torch.device) -> Standardisation:
        if site not in self._steps:
            own = self.sites == site
            known = np.flatnonzero(own & self.training if self.training[own].any() else own)
            blocks = row_blocks(self.raw, torch.as_tensor(known, device=device))
            step = Standardisation.of(blocks, self.has_missing)
            step.mean[self.spared], step.sd[self.spared] = 0, 1
            self._steps[site] = step
        return self._steps[site]

    def take(self, rows: Tensor, columns: Tensor | None = None) -> Tensor:
        x, sites = self.raw.take(rows, columns), self.sites[rows.cpu().numpy()]
        for site in np.unique(sites).tolist():
            step, own = self._step(site, rows.device), rows.new_tensor(np.flatnonzero(sites == site))
            x[own] = (step if columns is None else step.select(columns)).apply(x[own])
        return x

    def block_rows(self, columns: int) -> int:
        return self.raw.block_rows(columns)

    @property
    def has_missing(self) -> bool:
        return self.raw.has_missing
