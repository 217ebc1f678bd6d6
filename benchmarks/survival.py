"""`make survival`: the tables on times to an event in docs/results.md. Name cases to run only those."""

import time
from functools import cache

import numpy as np
from harness import data_folder
from studies import heading, line, main

from sparsinv.data.dataset import Dataset
from sparsinv.data.load import load
from sparsinv.families.cox import survival_outcomes
from sparsinv.runs.listener import Listener
from sparsinv.spec.run import Spec
from sparsinv.study.study import Study

#: Whether each study has cohorts, which are held out in turn. The others get five random folds.
STUDIES = {"breast_3": True, "dlbcl_lenz": True, "icb_melanoma": True, "mcl": False, "breast_nki295": False}
TRAINERS = ("elastic_net", "spinn", "sier_net", "easier_net")


def source(study):
    path = data_folder() / f"survival/{study}.csv.gz"
    return {
        "path": path,
        "target": "time",
        "event": "event",
        "environment": "cohort" if STUDIES[study] else None,
    }


@cache
def dataset(study):
    return load(Spec.model_validate({"data": source(study), "model": {"kind": "elastic_net"}}))


def concordance(data, model, data_source=None, baseline=None, seed=0):
    """The mean of the folds' Harrell's C, and of their numbers of features."""
    keys = {"data": data_source or {"path": "unread.csv", "target": "time", "event": "event"}, "seed": seed}
    keys["evaluation"] = {"sizes": False}
    spec = Spec.model_validate(keys | {"model": model, "baselines": [baseline] if baseline else []})
    result = Study(spec, data).run(spec, Listener().progress)
    folds = result.baselines[baseline] if baseline else result.folds
    scores = data.family.scores([(data.y[each.fold.test], each.predicted) for each in folds])
    sizes = [len(each.tuned.fit.support) for each in folds]
    return float(np.mean([each["c_index"] for each in scores])), float(np.mean(sizes))


def real(name, model, baseline=None):
    def run():
        heading("fit", *STUDIES, "mean", "features", "CPU seconds")
        started = time.process_time()
        scores, sizes = np.transpose(
            [concordance(dataset(each), model, source(each), baseline) for each in STUDIES]
        )
        line(
            name,
            *scores.tolist(),
            scores.mean(),
            round(np.median(sizes)),
            round(time.process_time() - started),
        )

    run.__name__ = name
    return run


def generated(seed, risk_of, rows, columns, **keys):
    """Independent normal features and exponential times, of which about 30% are censored."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, columns))
    ends, leaves = random.exponential(np.exp(-risk_of(x))), random.exponential(3, rows)
    y = survival_outcomes(np.minimum(ends, leaves), ends <= leaves)
    names, samples = [f"x{at}" for at in range(columns)], [str(at) for at in range(rows)]
    return Dataset(x, y, names, samples, task="survival", **keys)


def interaction():
    """The log hazard is x₀x₁ + x₂/2 among 100 features, with 1,000 training rows and 1,000 test rows."""
    heading("fit", "C", "±", "features")
    models = {kind: {"kind": kind} for kind in TRAINERS} | {"lasso": {"kind": "elastic_net", "l2": 0}}
    sets = [
        generated(seed, lambda x: x[:, 0] * x[:, 1] + x[:, 2] / 2, 2000, 100, test_rows=1000)
        for seed in range(3)
    ]
    for name, model in models.items():
        scores, sizes = np.transpose([concordance(data, model) for data in sets])
        line(name, scores.mean(), scores.std(ddof=1) / len(scores) ** 0.5, round(sizes.mean()))


def noise():
    """200 features without any effect, in two environments, with 120 training rows and 300 test rows."""
    heading("fit", "C", "±")
    sites = np.resize(["a", "b"], 420)
    sets = [
        generated(seed, lambda x: 1.0 * (sites == "a"), 420, 200, test_rows=300, environments=sites)
        for seed in range(10)
    ]
    for kind in (*TRAINERS, "invariant_search"):
        scores = np.array([concordance(data, {"kind": kind})[0] for data in sets])
        line(kind, scores.mean(), scores.std(ddof=1) / len(scores) ** 0.5)


if __name__ == "__main__":
    capped = {"kind": "elastic_net", "max_features": 30}
    main(
        real("elastic_net", {"kind": "elastic_net"}),
        *(real(f"{kind}_30", capped | {"kind": kind}) for kind in TRAINERS),
        real("lasso", {"kind": "elastic_net", "l1": 1, "l2": 0}, "lasso"),
        real("ridge", {"kind": "elastic_net", "l1": 1, "l2": 0}, "ridge"),
        interaction,
        noise,
    )
