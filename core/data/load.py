"""Read whatever a spec's `data` names."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..errors import InputError, listing, suggestion
from ..grouping import grouped
from ..spec.data import MnistData
from ..spec.generators import StopSignal
from ..spec.images import BidsData, NiftiData
from ..spec.run import Spec
from ..spec.tables import TableData
from .dataset import Dataset
from .feature_groups import with_groups
from .generators import shifts  # noqa: F401  (it registers its generators)
from .generators.published import generate
from .memory import release_freed_memory
from .mnist import read_mnist
from .tables.read import read_tabular


def load(spec: Spec) -> Dataset:
    """The dataset that a spec names."""
    data = with_groups(with_kept(_read(spec), spec.data.keep), spec.model.groups)
    release_freed_memory()
    return data


def _read(spec: Spec) -> Dataset:
    """The image readers are imported only when they are needed, since nibabel is slow to load."""
    source, fold_column = spec.data, spec.evaluation.column
    if isinstance(source, TableData):
        return read_tabular(source, fold_column)
    if isinstance(source, NiftiData):
        from .images.nifti import read_nifti

        return read_nifti(source, fold_column)
    if isinstance(source, BidsData):
        from .images.bids import read_bids

        return read_bids(source, fold_column)
    if fold_column is not None:
        raise InputError(f"evaluation.column: {source.kind} data have no columns of folds. Use another kind.")
    if isinstance(source, StopSignal):
        from .generators.stop_signal import simulate

        return simulate(source, spec.seed)
    return read_mnist(source, spec.seed) if isinstance(source, MnistData) else generate(source, spec.seed)


def with_kept(data: Dataset, names: list[str]) -> Dataset:
    """The data with these features marked as kept, so that they are in every model."""
    if not names:
        return data
    alike = grouped(range(len(data.features)), lambda column: data.features[column].casefold())
    kept: set[int] = set()
    for name in names:
        if not (columns := alike.get(name.casefold())):
            raise InputError(
                f"data.keep: {name!r} is not among the features. {suggestion(name, data.features)}"
            )
        kept.update([column for column in columns if data.features[column] == name] or columns)
    data = replace(data, kept=tuple(sorted(kept)))
    return replace(data, notes=[*data.notes, *_kept_but_absent(data)])


def _kept_but_absent(data: Dataset) -> Iterator[str]:
    """A note for each kept feature that a whole environment, or the whole test table, lacks."""
    cohorts = data.cohorts
    for column in data.whole(data.kept).tolist():
        recorded = set(cohorts[~np.isnan(data.x[:, column])].tolist())
        if absent := sorted(set(cohorts.tolist()) - recorded):
            yield (
                f"Warning: the kept feature {data.features[column]!r} is missing in every row of "
                f"{listing(name.strip() or 'the table' for name in absent)}. It takes the training mean "
                "there, so those rows are not adjusted for it."
            )
