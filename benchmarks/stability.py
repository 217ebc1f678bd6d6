"""`make stability`: stability selection beside the `ipss` package, with planted outcomes on real matrices.

Each matrix is cut to its 2,000 most variable features. Fifteen of them get effects of either sign, and the
noise is as strong as the signal, or half as strong. Name cases to run only those.
"""

import warnings
from functools import cache

import numpy as np
import pandas as pd
from harness import data_folder, study_path
from studies import heading, line, main

from sparsinv.data.dataset import Dataset
from sparsinv.runs.listener import Listener
from sparsinv.spec.run import Spec
from sparsinv.study.study import Study

SEEDS = range(100, 110)
FEATURES, PLANTED = 2000, 15
MATRICES = {
    "breast_nki295": lambda: data_folder() / "survival/breast_nki295.csv.gz",
    "dlbcl_lenz": lambda: data_folder() / "survival/dlbcl_lenz.csv.gz",
    "icb_melanoma": lambda: data_folder() / "survival/icb_melanoma.csv.gz",
    "breast_gravier": lambda: study_path("breast_gravier"),
    "prostate_singh": lambda: study_path("prostate_singh"),
}


@cache
def matrix(name):
    table = pd.read_csv(MATRICES[name]()).select_dtypes("number")
    table = table.drop(columns=["sample", "samples", "time", "event", "type"], errors="ignore")
    table = table[table.var().nlargest(FEATURES).index]
    return ((table - table.mean()) / table.std()).fillna(0).to_numpy()


def planted(x, seed, count, classes):
    random = np.random.default_rng(seed)
    true = random.choice(x.shape[1], count, replace=False)
    signal = x[:, true] @ (random.choice([-1, 1], count) * random.uniform(0.5, 1.2, count))
    y = signal + random.normal(size=len(x)) * (signal.std() or 1) / (1 + seed % 2) ** 0.5
    return set(true.tolist()), (y > np.median(y)).astype(np.int64) if classes else y


def by_sparsinv(x, y, seed):
    """The members of each stable cluster, the leader first."""
    keys = {"data": {"path": "unread.csv", "target": "y"}, "model": {"kind": "elastic_net"}, "seed": seed}
    spec = Spec.model_validate(keys | {"stability": {}, "evaluation": {"kind": "none"}})
    data = Dataset(
        x, y, [f"x{at}" for at in range(x.shape[1])], [], ["a", "b"] if y.dtype.kind == "i" else []
    )
    stable = Study(spec, data).run(spec, Listener().progress).stable
    return [each.members.tolist() for each in stable.clusters if stable.chosen[each.members[0]]]


def by_ipss(x, y, seed):
    from ipss import ipss

    np.random.seed(seed)
    with warnings.catch_warnings(action="ignore"):
        return [[each] for each in ipss(x, y, selector="l1", target_fp=1)["selected_features"]]


def case(name, select, count=PLANTED, classes=False):
    def run():
        heading("case", "matrix", "true features", "false features", "true clusters", "false clusters")
        rows = []
        for study in MATRICES:
            counts = []
            for seed in SEEDS:
                true, y = planted(matrix(study), seed, count, classes)
                found = select(matrix(study), y, seed)
                exact, near = (
                    sum(each[0] in true for each in found),
                    sum(bool(true & set(each)) for each in found),
                )
                counts.append((exact, len(found) - exact, near, len(found) - near))
            rows.append(np.mean(counts, 0).tolist())
            line(name, study, *rows[-1])
        line(name, "mean", *np.mean(rows, 0).tolist())

    run.__name__ = name
    return run


if __name__ == "__main__":
    main(
        case("sparsinv", by_sparsinv),
        case("classes", by_sparsinv, classes=True),
        case("noise", by_sparsinv, count=0),
        case("ipss", by_ipss),
        case("ipss_classes", by_ipss, classes=True),
    )
