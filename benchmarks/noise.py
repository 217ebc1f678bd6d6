"""Does noise score at chance, and how often is it called better than chance?

`make noise` runs both parts, and `ONLY=verdicts` or `ONLY=matrix` one of them. `ONLY=sample` runs
15% of the matrix, and the tests run a few of its cells.
"""

import itertools
import json
import sys
import tempfile
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd

from sparsinv.runs import execute
from sparsinv.runs.listener import Listener
from sparsinv.spec.run import Spec

LASSO = {"kind": "elastic_net", "l1": 0.03, "l2": 0}
KINDS = {
    "elastic_net": {"kind": "elastic_net"},
    "masked": {"kind": "elastic_net", "ilc": {}},
    "spinn": {"kind": "spinn", "hidden": [5]},
    "sier_net": {"kind": "sier_net", "layers": 1, "width": 12},
    "easier_net": {"kind": "easier_net", "layers": 1, "width": 12, "members": 2},
    "invariant_search": {"kind": "invariant_search"},
}
BASELINES = ("lasso", "ridge", "additive", "forest", "boosting")
PREPROCESSING = {
    "plain": {},
    "log": {"transform": "log"},
    "rank": {"transform": "rank"},
    "per_environment": {"scale": "per_environment"},
    "panel": {"normalize": "panel"},
}
FOLDS = ("kfold", "holdout", "leave_one_environment_out", "column", "test", "per_environment")
NEED_SITES = ("leave_one_environment_out", "per_environment")


def noise_table(seed, sites, repeats=1, rows=100, columns=200, prevalence=(0.5, 0.5), classes=True):
    """Positive features that say nothing of the outcome within a site.

    Each site shifts the features and has a prevalence of its own. A subject's `repeats` rows are alike.
    """
    random, subjects = np.random.default_rng(seed), rows // repeats
    site = np.arange(subjects) * max(sites, 1) // subjects
    y = np.zeros(subjects)
    for at, share in enumerate(np.linspace(*prevalence, max(sites, 1))):
        own = random.permutation(np.flatnonzero(site == at))
        y[own] = np.arange(len(own)) < round(share * len(own))
    if not classes:
        y = random.normal(size=subjects) + 4 * np.linspace(*prevalence, max(sites, 1))[site]
    x = random.normal(size=(subjects, columns)) + random.normal(size=(max(sites, 1), columns))[site]
    x = np.repeat(x, repeats, 0) + 0.7 * random.normal(size=(subjects * repeats, columns))
    table = pd.DataFrame(np.exp(x / 3).round(4)).add_prefix("g")
    about = {"y": np.where(y > 0, "case", "control") if classes else y.round(4)}
    if sites:
        about["site"] = np.char.add("s", site.astype(str))
    if repeats > 1:
        about["patient"] = np.char.add(f"p{seed}-", np.arange(subjects).astype(str))
    return table.assign(**{name: np.repeat(values, repeats) for name, values in about.items()})


def train(folder, **keys):
    spec = Spec.model_validate({"device": "cpu", "baselines": []} | keys)
    return execute.train(spec, Path(tempfile.mkdtemp(dir=folder)) / "run", Listener())


def table_run(folder, seed, fit, sites, repeats, preprocessing, folds, test_rows=None, **drawn):
    """One cell of the matrix. `fit` names a kind or a baseline, or is a model's keys."""
    table = noise_table(seed, sites, repeats, **drawn)
    data = {"path": folder / "table.csv", "target": "y"} | ({"environment": "site"} if sites else {})
    evaluation = {"kind": folds, "folds": 5, "repeats": 5, "inner_folds": 3, "sizes": False}
    if folds == "column":
        table["part"] = np.char.add("part", (np.arange(len(table)) // repeats % 3).astype(str))
        evaluation["column"] = "part"
    if folds == "test":
        data["test"] = folder / "test.csv"
        noise_table(seed + 10**6, sites, repeats, **drawn | {"rows": test_rows or len(table)}).to_csv(
            data["test"], index=False
        )
    table.to_csv(data["path"], index=False)
    model = fit if isinstance(fit, dict) else KINDS.get(fit, LASSO)
    baselines = [fit] if isinstance(fit, str) and fit in BASELINES else []
    keys = {"preprocess": PREPROCESSING[preprocessing], "evaluation": evaluation, "baselines": baselines}
    return train(folder, seed=seed, data=data, model=model, **keys)


def image_run(folder, seed, fit, runs, group=None):
    """Drifting noise in runs that each hold both classes equally often."""
    random = np.random.default_rng(seed)
    length = 200 // runs
    values = random.normal(size=(8, 8, 8, 200)) + random.normal(size=(8, 8, 8, 1)) * (np.arange(200) % length)
    image = nibabel.Nifti1Image((1000 + values).astype(np.float32), np.eye(4))
    image.to_filename(folder / "bold.nii")
    y = np.concatenate([random.permutation(length) % 2 for _ in range(runs)])
    pd.DataFrame({"y": y, "run": np.arange(200) // length}).to_csv(folder / "labels.csv", index=False)
    data = {"kind": "nifti", "path": folder / "bold.nii", "labels": folder / "labels.csv", "target": "y"}
    keys = {"evaluation": {"inner_folds": 3}, "baselines": [fit] if fit in BASELINES else []}
    return train(folder, data=data | {"clean": True, "group": group}, model=KINDS.get(fit, LASSO), **keys)


def auc(run, fit):
    return run.scores[f"baseline:{fit}" if fit in BASELINES else run.about.model]["auc"].mean


def cells():
    """Every fit with and without sites and repeated subjects, for each preprocessing and kind of folds."""
    every = itertools.product((*KINDS, *BASELINES), (0, 5), (1, 2), PREPROCESSING, FOLDS)
    return [cell for cell in every if cell[1] or cell[4] not in NEED_SITES]


def matrix(folder, share=1.0):
    """A random `share` of the cells is run."""
    random = np.random.default_rng(0)
    results = []
    for seed, cell in enumerate(cells()):
        if random.random() >= share:
            continue
        run = table_run(folder, seed, *cell)
        better = run.about.verdicts["chance"] == "better" if cell[0] in KINDS else np.nan
        results.append((*cell, auc(run, cell[0]), better))
    images = itertools.product((*KINDS, *BASELINES), (1, 20), (None, "none"))
    for seed, (fit, runs, group) in enumerate(images):
        if random.random() >= share:
            continue
        run = image_run(folder, seed, fit, runs, group)
        better = run.about.verdicts["chance"] == "better" if fit in KINDS else np.nan
        results.append((fit, 0, 1, "images", "kfold", auc(run, fit), better))
    factors = ["fit", "sites", "repeats", "preprocessing", "folds"]
    table = pd.DataFrame(results, columns=[*factors, "auc", "better"]).astype({"better": float})
    print(f"{len(table)} runs: mean AUC {table.auc.mean():.3f}, {table.better.mean():.1%} better than chance")
    for factor in factors:
        print(table.groupby(factor)[["auc", "better"]].mean().round(3), end="\n\n")


SCENARIOS = {
    "noise": (0, 1, "kfold", {}),
    "noise, 2 features": (0, 1, "kfold", {"columns": 2}),
    "noise, 30 rows": (0, 1, "kfold", {"rows": 30}),
    "noise, 8% cases": (0, 1, "kfold", {"prevalence": (0.08, 0.08)}),
    "noise, random splits": (0, 1, "holdout", {}),
    "noise, a test table": (0, 1, "test", {}),
    "noise, 10 subjects of 10 rows": (0, 10, "kfold", {}),
    "noise, regression": (0, 1, "kfold", {"classes": False}),
    "2 sites": (2, 1, "leave_one_environment_out", {"prevalence": (0.2, 0.8)}),
    "5 sites": (5, 1, "leave_one_environment_out", {"prevalence": (0.1, 0.9)}),
    "5 sites, divided by the folds": (5, 1, "kfold", {"prevalence": (0.1, 0.9)}),
    "5 sites, repeated subjects": (5, 2, "leave_one_environment_out", {"prevalence": (0.2, 0.8)}),
    "5 sites, regression": (5, 1, "kfold", {"prevalence": (0.1, 0.9), "classes": False}),
}


def false_verdicts(folder, scenario, count):
    """The share of `count` data sets for which a lasso is called better than chance."""
    sites, repeats, folds, drawn = SCENARIOS[scenario]
    runs = (table_run(folder, seed, LASSO, sites, repeats, "plain", folds, **drawn) for seed in range(count))
    return float(np.mean([run.about.verdicts["chance"] == "better" for run in runs]))


if __name__ == "__main__":
    parts = sys.argv[1:] or ["verdicts", "matrix"]
    with tempfile.TemporaryDirectory() as scratch:
        if "verdicts" in parts:
            for name in SCENARIOS:
                print(json.dumps({name: false_verdicts(Path(scratch), name, 400)}), flush=True)
        if "matrix" in parts:
            matrix(Path(scratch))
        if "sample" in parts:
            matrix(Path(scratch), 0.15)
