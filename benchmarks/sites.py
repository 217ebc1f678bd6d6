"""`make sites`: how a panel does in a cohort that it has never seen. Name cases to run only those.

Each cohort of a study is held out in turn. Scores are taken within that cohort, and averaged over cohorts and
then over studies. The case `glmnet` needs Rscript, with the R packages glmnet and data.table.
"""

import subprocess
import time
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from harness import data_folder, study_path
from sklearn.metrics import roc_auc_score
from studies import heading, line, main, trained

from sparsinv.data.load import load
from sparsinv.runs.listener import Listener
from sparsinv.spec.run import Spec
from sparsinv.study.study import Study

STUDIES = (
    "tb_rnaseq_counts",
    "prostate_tumour",
    "prostate_metastasis",
    "breast_er",
    "breast_grade",
    "ibd_16s_counts",
    "ibd_cd_vs_uc_16s_counts",
    "icb_melanoma_response",
    "abide_sex",
    "gas_drift",
)
PANEL = {"max_features": 30, "class_weight": "balanced"}
HEADINGS = "fit", "study", "AUC", "balanced accuracy", "log loss", "features", "CPU seconds"


def source(study):
    return {"path": data_folder() / f"sites/{study}.csv.gz", "target": "outcome", "environment": "cohort"}


@cache
def dataset(study):
    return load(Spec.model_validate({"data": source(study), "model": {"kind": "elastic_net"}}))


def scores(y, predicted):
    """The AUC, the balanced accuracy, and the log loss with classes equal and probabilities floored at
    0.001."""
    classes = np.unique(y)
    auc = np.mean([roc_auc_score(y == label, predicted[:, label]) for label in classes])
    recall = np.mean([(predicted[y == label].argmax(1) == label).mean() for label in classes])
    loss = np.mean([-np.log(np.maximum(predicted[y == label, label], 1e-3)).mean() for label in classes])
    return auc, recall, loss


def result_of(data_source, model, data=None, baselines=()):
    keys = {"data": data_source, "model": model, "baselines": list(baselines)}
    spec = Spec.model_validate(keys | {"evaluation": {"sizes": False}})
    return Study(spec, data or load(spec)).run(spec, Listener().progress)


def by_fold(data, folds):
    return [(*scores(data.y[each.fold.test], each.predicted), len(each.tuned.fit.support)) for each in folds]


def table(label, folds_of):
    heading(*HEADINGS)
    rows = []
    for study in STUDIES:
        data, started = dataset(study), time.process_time()
        rows.append([*np.mean(folds_of(study, data), 0).tolist(), time.process_time() - started])
        line(label, study, *rows[-1])
    line(label, "mean", *np.mean(rows, 0).tolist())


def case(name, model, baseline=None):
    def folds_of(study, data):
        result = result_of(source(study), model | PANEL, data, [baseline] if baseline else [])
        return by_fold(data, result.baselines[baseline] if baseline else result.folds)

    def run():
        table(name, folds_of)

    run.__name__ = name
    return run


def glmnet():
    """It is given log counts per million where the data are counts, balanced weights, and the same cap."""

    def folds_of(study, data):
        x = np.log2(1 + 1e6 * data.x / data.x.sum(1, keepdims=True)) if study.endswith("counts") else data.x
        labels = pd.DataFrame({"cohort": data.environments, "outcome": data.y})
        with TemporaryDirectory() as scratch:
            files = [Path(scratch, name) for name in ("in.csv", "out.csv")]
            pd.concat([labels, pd.DataFrame(x)], axis=1).to_csv(files[0], index=False)
            subprocess.run(
                ["Rscript", Path(__file__).with_name("glmnet.R"), *files], check=True, capture_output=True
            )
            cohorts = pd.concat([labels, pd.read_csv(files[1])], axis=1).groupby("cohort")
        return [
            (*scores(own.outcome.to_numpy(), np.c_[1 - own.p, own.p]), own["size"].mean())
            for _, own in cohorts
        ]

    table("glmnet", folds_of)


def further():
    """Studies beyond the ten. A panel scores each patient alone, so its accuracy is that of one at a time."""
    series = {"GSE55235": "disease state", "GSE55457": "clinical status"}
    others = [
        "healthy control",
        "normal control",
        "synovial tissue isolated from osteoarthritic joint",
        "osteoarthritis",
    ]
    files = [
        {"path": data_folder() / f"formats/{name}_series_matrix.txt.gz", "target": target}
        for name, target in series.items()
    ]
    cohorts = data_folder() / "cohorts"
    studies = {
        "GEO, 10 probes": (
            {"path": files, "target": "diagnosis", "classes": {"other": others}},
            {"max_features": 10},
        ),
        "crc_species": (
            {"path": cohorts / "crc_species.csv", "target": "condition", "environment": "study"},
            {},
        ),
        "stemcells": ({"path": cohorts / "stemcells.csv", "target": "celltype", "environment": "study"}, {}),
        "heart_4hospitals": (
            {"path": cohorts / "heart_4hospitals.csv", "target": "disease", "environment": "hospital"},
            {},
        ),
    }
    heading(*HEADINGS[:-1], "accuracy")
    for study, (data_source, keys) in studies.items():
        result = result_of(data_source, {"kind": "elastic_net"} | PANEL | keys, baselines=["lasso"])
        for label, folds in (("elastic_net", result.folds), ("lasso", result.baselines["lasso"])):
            right = np.concatenate(
                [each.predicted.argmax(1) == result.data.y[each.fold.test] for each in folds]
            )
            line(label, study, *np.mean(by_fold(result.data, folds), 0).tolist(), float(right.mean()))
    heading("fit", "study", "MSE")
    result = result_of(source("abide_age"), {"kind": "elastic_net", "max_features": 30}, baselines=["lasso"])
    for label, folds in (("elastic_net", result.folds), ("lasso", result.baselines["lasso"])):
        errors = [((each.predicted[:, 0] - result.data.y[each.fold.test]) ** 2).mean() for each in folds]
        line(label, "abide_age", float(np.mean(errors)))


def single():
    """The default linear classifier within one cohort, which ranks, beside the same on exact values."""
    heading("study", "accuracy", "features", "accuracy with normalize: none", "features")
    for study in ("colon_alon", "srbct_khan", "breast_gravier", "leukemia_golub", "prostate_singh"):
        cells = []
        for normalize in ("auto", "none"):
            run = trained(
                data={"path": study_path(study), "target": "type"},
                model={"kind": "elastic_net"},
                preprocess={"normalize": normalize},
                evaluation={"sizes": False},
            )
            cells += [run.own_scores["accuracy"].mean, round(run.own_scores["n_selected"].mean)]
        line(study, *cells)


if __name__ == "__main__":
    trainers = ("elastic_net", "spinn", "sier_net", "easier_net")
    main(
        *(case(kind, {"kind": kind}) for kind in (*trainers, "invariant_search")),
        *(case(f"{kind}_mask", {"kind": kind, "ilc": {"threshold": 0.5}}) for kind in trainers),
        *(case(name, {"kind": "elastic_net"}, name) for name in ("lasso", "forest")),
        glmnet,
        further,
        single,
    )
