"""One pass over all features: what each would add to a linear fit, and how far the environments agree."""

from dataclasses import replace
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from ...arrays import Floats
from ...preprocess.design import Design
from .evidence import orthonormal

MOST_VOTERS = 8  # more environments are merged into this many, which is enough to rank the features


class Screen:
    """Score tests of all features at once, standardised and centred within each environment.

    They only propose candidates, which `Evidence` then tests exactly.
    """

    def __init__(self, design: Design) -> None:
        environments = design.sites
        old, sd = design.scaling, torch.where(design.sd > 0, design.sd, 1)
        scaling = replace(old, centre=old.centre + design.mean * old.scale, scale=old.scale * sd)
        self.design, self.matrices = replace(design, scaling=scaling), lru_cache(1)(Design.features)
        self.sites, self.sizes = environments, np.bincount(environments)
        self.voters = environments % MOST_VOTERS
        y = design.response.double().cpu().numpy()
        self.y, self.outputs = self._centred(y), max(y.shape[1] - 1, 1)
        self.kept = self.columns(design.kept.tolist())

        members = one_hot(torch.as_tensor(environments, device=design.device)).float()
        sums, squares = members.new_zeros(2, len(self.sizes), len(design.sd))
        for place, x in self.design.pieces(self.matrices):
            sums.addmm_(members[place].T, x)
            squares.addmm_(members[place].T, x.square())
        #: [environments, features]: sums of squares about the environment's mean.
        self.squares = (
            (squares - sums.square() / members.sum(0)[:, None]).clamp_min_(0).double().cpu().numpy()
        )
        #: The constant and the kept columns, which cannot be selected.
        self.closed = (design.sd * design.penalised == 0).cpu().numpy()

    def columns(self, columns: list[int]) -> Floats:
        """The standardised values of these columns, in the order given."""
        index = torch.tensor(columns, dtype=torch.int64, device=self.design.device)
        order, back = index.unique(return_inverse=True)
        return self.design.features(order)[:, back].double().cpu().numpy()

    def _means(self, values: Floats) -> Floats:
        return np.asarray((self.sites == np.arange(len(self.sizes))[:, None]) @ values / self.sizes[:, None])

    def _centred(self, values: Floats) -> Floats:
        return np.asarray(values - self._means(values)[self.sites])

    def _products(self, values: Floats) -> Floats:
        left: Tensor = torch.as_tensor(values.T, dtype=torch.float32, device=self.design.device)
        parts = (left[:, place] @ x for place, x in self.design.pieces(self.matrices))
        return sum(parts, left.new_zeros(())).double().cpu().numpy()

    def additions(self, members: Floats) -> tuple[Floats, Floats]:
        """For each feature, were it added to a fit on the values `members`: its χ², and the χ² of the
        environments' disagreement about its coefficient."""
        x = self._centred(np.column_stack([self.kept, members]))
        basis = orthonormal(x)
        squares = ((self.y - basis @ (basis.T @ self.y)) ** 2).sum(1, keepdims=True) / self.outputs
        noise = (self._means(squares)[:, 0] * self.sizes + 10 * squares.mean()) / (self.sizes + 10) + 1e-12
        weights = noise[self.sites, None] ** -0.5
        basis = orthonormal(x * weights)
        residual = self.y * weights - basis @ (basis.T @ (self.y * weights))
        voters = self.voters[:, None] == np.arange(min(len(self.sizes), MOST_VOTERS))
        by_voter = (voters[:, :, None] * residual[:, None]).reshape(len(x), -1)
        products = self._products(np.column_stack([basis, by_voter]) * weights)

        shared, scores = np.split(products, [basis.shape[1]])
        scores = scores.reshape(voters.shape[1], residual.shape[1], -1)
        merged = np.arange(len(self.sizes)) % MOST_VOTERS == np.arange(voters.shape[1])[:, None]
        information = (merged / noise) @ self.squares + 1e-4 * (1 / noise) @ self.sizes / len(self.sizes)
        whole = information.sum(0)
        fresh = np.maximum(whole - (shared**2).sum(0), 1e-3 * whole)
        pooled = (scores.sum(0) ** 2).sum(0)
        disagreement = ((scores**2).sum(1) / information).sum(0) - pooled / whole
        return np.where(self.closed, -np.inf, pooled / fresh), disagreement
