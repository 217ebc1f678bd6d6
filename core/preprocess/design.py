"""One training set: some rows of a shared table, with the preprocessing learned from them alone."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..arrays import Floats, Rows, Values, to_numpy
from ..data.matrix import Matrix
from ..device import MIB, require
from ..families.family import Family
from .groups import Groups
from .scaling import Scaling

# With fewer rows in a block, adding up the blocks' products costs more than forming them.
PRODUCT_ROWS = 32


#: `Design.features`, or a version of it that remembers; the result must not be changed.
Matrices = Callable[["Design", Tensor | None], Tensor]


@dataclass(frozen=True, eq=False)
class Design:
    """One training set: some rows of a shared matrix, with the preprocessing learned from them alone.

    The rows are copied out of the matrix only when a solver asks for them, and only its live columns.
    """

    matrix: Matrix
    standardised: bool
    rows: Tensor
    scaling: Scaling
    mean: Tensor  # of each column as scaled
    sd: Tensor  # likewise; exactly 0 for a constant column
    family: Family
    y: Tensor  # the family's targets, [rows, columns]
    #: The outcome as plain numbers, [rows, outputs], for least squares. It is `y` unless the family is
    #: relative.
    response: Tensor
    weights: Tensor  # [rows], with mean 1
    environments: NDArray[np.int64]  # codes from 0, without holes
    kept: Tensor  # the columns that are in every model, without a penalty
    owners: Tensor  # for each column, the first of its feature: a category has a column for each value
    #: Whether fits are meant for new environments: they are then aligned, tuned and calibrated for that.
    transfers: bool = False
    #: [environments, columns]: what is taken from each environment's rows, if they are aligned.
    shifts: Tensor | None = None
    #: If the matrix holds ranks within samples, each column's pool as in `Normalisation`. A fit on such a
    #: design only selects a panel, and the model is a second fit on ranks within that panel.
    pools: Tensor | None = None
    #: The groups in which the columns are penalised. Without them, each column stands alone.
    groups: Groups | None = None

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def device(self) -> torch.device:
        """Where its tensors are."""
        return self.rows.device

    @property
    def outputs(self) -> int:
        """The number of a model's outputs."""
        return self.response.shape[1]

    @property
    def gives_portable_score(self) -> bool:
        """Whether its model gives a probability or a risk that is meant to carry over to other platforms."""
        return not self.family.numeric and (self.transfers or self.pools is not None)

    @property
    def scores_new_environments(self) -> bool:
        """Whether its model gives a probability or a risk, and is aligned and tuned for new environments."""
        return not self.family.numeric and self.transfers

    def feature_count(self, columns: Tensor) -> int:
        """How many features these columns belong to. A category's columns are one feature."""
        return len(self.owners[columns].unique())

    def streams(self, columns: int | None = None) -> bool:
        """Whether a copy of this many columns, or of all, has no room, and must be read in blocks."""
        if columns is None and self.matrix.multiplies:
            return True
        return 4 * len(self) * (len(self.sd) if columns is None else columns) > self.matrix.room

    @property
    def raw_values(self) -> Values | None:
        """The matrix's array, if it has one and this design on the CPU only shifts and scales it."""
        is_plain = not self.scaling.earlier and self.scaling.clip is None
        return self.matrix.array if is_plain and self.device.type == "cpu" else None

    def shifts_by_site(self) -> tuple[Floats, Rows]:
        """The `shifts` and each row's place among them, for compiled loops. Without any, all rows share one
        of 0."""
        if self.shifts is None:
            return np.zeros((1, self.matrix.shape[1])), np.zeros(len(self), np.int64)
        return np.ascontiguousarray(self.shifts.numpy(), np.float64), self.environments

    def raw_centres(self) -> tuple[Floats, Rows]:
        """The raw values that `blocks` turns into each column's `mean`, by site as in `shifts_by_site`."""
        shifts, sites = self.shifts_by_site()
        centre, scale = (
            to_numpy(each).astype(np.float64) for each in (self.scaling.centre, self.scaling.scale)
        )
        return shifts + (centre + self.mean.numpy() * scale), sites

    def only(self, columns: Tensor) -> "Design":
        """As if every other column, but for those that are kept, were constant."""
        open_ = (1 - self.penalised).index_fill_(0, columns, 1)
        return replace(self, sd=self.sd * open_)

    @cached_property
    def sites(self) -> NDArray[np.int64]:
        """The environments that get an intercept each: just one, if they alone decide the outcome and so
        would leave nothing to predict."""
        if decide_outcome(self.environments, self.response.cpu().numpy()):
            return np.zeros_like(self.environments)
        return self.environments

    @cached_property
    def labels(self) -> NDArray[Any]:
        """The outcome as one column: the places of the classes, or the scaled numbers."""
        y = self.response.cpu().numpy().astype(np.float64)
        if not self.family.categorical:
            return y[:, 0]
        return np.asarray(y.argmax(1) if y.shape[1] > 1 else y[:, 0], dtype=np.int64)

    @cached_property
    def penalised(self) -> Tensor:
        """For each column 1, or 0 if it is kept."""
        return torch.ones_like(self.sd).index_fill_(0, self.kept, 0)

    @cached_property
    def usable(self) -> Tensor:
        """The columns that vary among these rows."""
        return self.sd.nonzero()[:, 0]

    @cached_property
    def usable_groups(self) -> Groups | None:
        """The groups with only their usable columns, which are the inputs of a fit."""
        if self.groups is None or self.sd.all():
            return self.groups
        return self.groups.where(self.sd[self.groups.columns] > 0)

    @property
    def input_count(self) -> int:
        """The most inputs that a fit can have."""
        return len(self.usable if self.usable_groups is None else self.usable_groups.columns)

    @property
    def has_named_groups(self) -> bool:
        """Whether it has groups other than the columns of categories."""
        return self.groups is not None and self.groups.named > 0

    @property
    def group_size(self) -> float:
        """The mean number of columns in a named group or a feature that stands alone."""
        if self.groups is None or not self.groups.named:
            return 1.0
        return len(self.groups.columns) / len(self.groups.sizes)

    def only_groups(self, labels: Tensor, columns: Tensor | None = None) -> "Design":
        """With no inputs but the kept ones and those of these groups, or of these columns in them."""
        assert self.groups is not None
        wanted = torch.isin(self.groups.labels, labels)
        if columns is not None:
            wanted &= torch.isin(self.groups.columns, columns)
        return replace(self, groups=self.groups.where(wanted | (self.penalised[self.groups.columns] == 0)))

    def columns_of(self, inputs: Tensor) -> Tensor:
        """The column of each of these increasing inputs. Without groups, an input is a column."""
        if (groups := self.usable_groups) is None:
            return inputs
        return groups.columns if len(inputs) == len(groups.columns) else groups.columns[inputs]

    @cached_property
    def _selectable(self) -> Tensor:
        return (self.sd.sign() * self.penalised)[:, None]

    def entry_strengths(self, gradient: Tensor) -> Tensor:
        """[usable groups or columns, k]: the least l1 that holds each at zero, against a linear model's
        `gradient`, [columns, k]. It is 0 for those without a penalty."""
        gradient = gradient * self._selectable
        return gradient.abs_() if self.usable_groups is None else self.usable_groups.entry_strengths(gradient)

    @cached_property
    def x_sd(self) -> float:
        """The size of a typical feature."""
        sd = self.sd[self.usable].double()
        return float(sd.square().mean().sqrt()) if len(sd) else 1.0

    @cached_property
    def y_sd(self) -> float:
        """The size of a typical output: a regression's sd, or one logit."""
        return (self.null_loss**0.5 if self.family.quadratic else 0.0) or 1.0

    @cached_property
    def intercept(self) -> Tensor:
        """The best output without features."""
        return self.family.null_output(self.weights @ self.y / len(self))

    @property
    def null_outputs(self) -> Tensor:
        """The intercept in every row."""
        return self.intercept.expand(len(self), -1)

    @cached_property
    def null_loss(self) -> float:
        """The mean loss without features."""
        return float(self.weights @ self.family.loss(self.null_outputs, self.y)) / len(self)

    @cached_property
    def null_residuals(self) -> Tensor:
        """Each row's ∂L/∂outputs without features."""
        return self.family.gradient(self.null_outputs, self.y)

    @cached_property
    def null_gradient(self) -> Tensor:
        """∇L of a linear model without features, [columns, outputs]. It sets the scale of a penalty path."""
        return self.covariances(self.null_residuals * self.weights[:, None]) / len(self)

    @cached_property
    def max_l1(self) -> float:
        """The least l1 at which a linear model has no features."""
        return float(self.entry_strengths(self.null_gradient).max())

    @cached_property
    def class_votes(self) -> Tensor:
        """|Σᵢ sign gᵢ| for each weight of a linear classifier, whatever the weights are: δ is negative for
        a row's own class and positive for the others."""
        return self.project(1 - 2 * self.y, torch.sign).abs_()

    def blocks(
        self, columns: Tensor | None = None, places: Tensor | None = None, least: int = 1
    ) -> Iterator[tuple[slice, Tensor]]:
        """The preprocessed rows, or those at `places`, a few at a time. With groups, `columns` may repeat."""
        order = None
        if columns is not None and self.groups is not None:
            columns, order = columns.unique(return_inverse=True)
        scaling = self.scaling if columns is None else self.scaling.select(columns)
        rows = self.rows if places is None else self.rows[places]
        size = max(least, self.matrix.block_rows(len(scaling.scale)))
        shifts, shift = self.shifts, None
        if shifts is not None:
            shifts = shifts if columns is None else shifts[:, columns]
            sites = torch.as_tensor(self.environments, device=self.device)[
                slice(None) if places is None else places
            ]
        for start in range(0, len(rows), size):
            place = slice(start, start + size)
            if shifts is not None:
                shift = shifts[sites[place]]
            x = scaling.apply(self.matrix.take(rows[place], columns), self.matrix.has_missing, shift)
            yield place, x if order is None else x.gather(1, order.expand(len(x), -1))

    def features(self, columns: Tensor | None = None) -> Tensor:
        """A fresh float32 copy of the preprocessed rows."""
        width = len(self.sd if columns is None else columns)
        if (size := 4 * len(self) * width) > 256 * MIB:
            require(size, self.device, f"Holding {len(self):,} rows of {width:,} features")
        result = torch.empty(len(self), width, device=self.device)
        for place, x in self.blocks(columns):
            result[place] = x
        return result

    def pieces(self, matrices: Matrices) -> Iterator[tuple[slice, Tensor]]:
        """Every column: of all rows at once if there is room."""
        return (
            self.blocks(least=PRODUCT_ROWS) if self.streams() else iter([(slice(None), matrices(self, None))])
        )

    def covariances(self, values: Tensor) -> Tensor:
        """(X − its mean)ᵀ·values. Where the matrix can multiply, the scaling is applied to the product."""
        scaling, shifts, matrix = self.scaling, self.shifts, self.matrix
        if (raw := self.raw_values) is not None and values.shape[1] == 1:
            from ..data.dense_loops import centred_product

            product = centred_product(
                raw, self.rows.numpy(), *self.raw_centres(), values[:, 0].contiguous().numpy()
            )
            return torch.from_numpy(product / to_numpy(scaling.scale)).float()[:, None]
        is_linear = not scaling.earlier and scaling.clip is None
        if not (matrix.has_products and is_linear) or (shifts is not None and matrix.has_missing):
            return self.project(values, lambda x: x.sub_(self.mean))
        products, exact = matrix.products(self.rows, values, scaling.fill), values.double()
        if shifts is not None:
            sites = torch.as_tensor(self.environments, device=self.device)
            products -= shifts.T.double() @ exact.new_zeros(len(shifts), exact.shape[1]).index_add_(
                0, sites, exact
            )
        means = scaling.centre.double() + self.mean * scaling.scale
        return products.addr_(means, exact.sum(0), alpha=-1).div_(scaling.scale[:, None]).float()

    def project(self, values: Tensor, change: Callable[[Tensor], Tensor]) -> Tensor:
        """change(X)ᵀ·values, without a copy of X."""
        total = values.new_zeros(values.shape[1], len(self.sd))
        for place, x in self.blocks(least=min(4 * values.shape[1], PRODUCT_ROWS)):
            total.addmm_(values[place].T, change(x))
        return total.T


def decide_outcome(environments: Rows, y: NDArray[Any]) -> bool:
    """Whether each environment has only one outcome."""
    return len(np.unique(np.column_stack([environments, y]), axis=0)) == len(np.unique(environments))
