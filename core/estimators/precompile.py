"""`python -m sparsinv.estimators.precompile`: compile the solvers now, which the first fits would otherwise
do."""

import multiprocessing
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from ..limits import usable_cores


def _fit(name: str) -> None:
    from . import kinds

    x = np.random.default_rng(0).normal(size=(40, 50))
    with warnings.catch_warnings(action="ignore"):
        getattr(kinds, name)(device="cpu").fit(x, x[:, 0] > 0)


if __name__ == "__main__":
    with ProcessPoolExecutor(min(2, usable_cores()), multiprocessing.get_context("spawn")) as pool:
        list(pool.map(_fit, ["ElasticNetILCClassifier", "SPINNClassifier"]))
