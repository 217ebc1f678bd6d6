"""Read whatever a spec's `data` names."""

from ..errors import InputError
from ..spec.data import MnistData, TableData
from ..spec.run import Spec
from .dataset import Dataset
from .mnist import read_mnist
from .synthetic import generate
from .tabular import read_tabular


def load(spec: Spec) -> Dataset:
    source, fold_column = spec.data, spec.evaluation.column
    if isinstance(source, TableData):
        return read_tabular(source, fold_column)
    if fold_column is not None:
        raise InputError(f"evaluation.column: {source.kind} data have no columns of folds. Use another kind.")
    return read_mnist(source, spec.seed) if isinstance(source, MnistData) else generate(source, spec.seed)
