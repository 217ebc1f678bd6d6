"""How much memory a run will take at its peak, judged once its data are read."""

import sys

import numpy as np
import psutil
import torch

from ..cores import cores
from ..data.dataset import Dataset
from ..data.sparse import SparseValues
from ..device import MIB, wave_bytes
from ..spec.model import Model

LIBRARIES, SOLVERS = 450 * MIB, 130 * MIB  # the second are loaded at the first fit
INNER_FITS = 6  # for a tuned fit: five inner folds, and itself
#: A wave of fits is sized for the most that they could need, and takes about this share of that.
USED = 0.55
WEIGHT_BYTES = 24  # a weight of a network with Adam's moments, for two members of an ensemble
SPARSE_ROW_BYTES = 2048  # of the dense working set that a fit on a sparse matrix takes


def peak_bytes(data: Dataset, model: Model, folds: int) -> float:
    """What this process holds already and what the fits will add, or else what the reading took.

    Pages of a file that is mapped into memory do not count, since the system takes them back as it needs.
    """
    x, (rows, columns) = data.x, data.x.shape
    held = psutil.Process().memory_info().rss
    fits = (folds + 1) * (INNER_FITS if model.given() is None else 1)
    # Networks are trained one on each core, except under the AND-mask or with groups.
    networks = cores() if model.ilc is None and model.groups is None else fits
    copies, weights = fits * 2 * 4 * rows * columns, networks * WEIGHT_BYTES * model.first_units * columns
    if isinstance(x, np.memmap):
        held = max(held - x.nbytes, LIBRARIES)
    elif isinstance(x, SparseValues):
        # The baselines normalise the values in their own way.
        held, copies = held + x.nbytes // 2, SPARSE_ROW_BYTES * rows
    fitting = held + SOLVERS + USED * min(copies + weights, wave_bytes(torch.device("cpu")))
    return float(fitting if isinstance(x, np.memmap) else max(fitting, _peak_so_far()))


def _peak_so_far() -> int:
    """Only Linux is known to report it in these units."""
    if sys.platform != "linux":
        return 0
    import resource

    return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
