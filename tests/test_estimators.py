"""The scikit-learn estimators."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import SMALL, frame, planted, selected, table
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import sparsinv
from sparsinv.errors import InputError
from sparsinv.spec.model import KINDS

pytestmark = pytest.mark.filterwarnings("ignore::sparsinv.estimators.base.FitWarning")

NAMES = {
    "elastic_net": "ElasticNetILC",
    "spinn": "SPINN",
    "sier_net": "SIERNet",
    "easier_net": "EASIERNet",
    "invariant_search": "InvariantSearch",
}
SIER = {
    "input_penalty": 0.002,
    "weight_penalty": 0.001,
    "layers": 1,
    "width": 8,
    "epochs": 25,
    "learning_rate": 0.05,
}
QUICK = {
    "ElasticNetILC": {"l1": 0.005, "l2": 0.001},
    "SPINN": {"l1": 0.001, "group": 0.001, "ridge": 0.001, "epochs": 25, "learning_rate": 0.05},
    "SIERNet": SIER,
    "EASIERNet": SIER | {"members": 2},
    "InvariantSearch": {"inner_folds": 2},
}


@parametrize_with_checks(
    [
        getattr(sparsinv, name + task)(**keys)
        for name, keys in QUICK.items()
        for task in ("Classifier", "Regressor")
    ]
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("section", KINDS)
def test_parameters_are_the_specs_keys_with_its_defaults(section):
    estimator = getattr(sparsinv, NAMES[section().kind] + "Classifier")()
    assert estimator.get_params().keys() >= section.model_fields.keys() - {"kind"}
    assert estimator._spec().model == section()


@pytest.mark.parametrize("kind", NAMES)
def test_an_estimator_gives_the_command_lines_result(train, cli, kind):
    classes = 3 * (kind in ("elastic_net", "sier_net"))
    x, y = planted(classes, columns=8)
    rows, site = frame(x.round(4), y if classes else y.round(4)), np.array(["x", "y", "z"] * 20)
    rows.assign(site=site).to_csv("table.csv", index=False)
    model = SMALL.get(kind, {"kind": kind})
    run = train(data={"environment": "site"}, model=model, seed=7, evaluation={"kind": "none"})
    cli("predict", run, "table.csv", "--out", "p.csv")
    keys = {key: value for key, value in model.items() if key != "kind"}
    estimator = getattr(sparsinv, NAMES[kind] + ("Classifier" if classes else "Regressor"))(
        random_state=7, **keys
    )
    features = rows.drop(columns="y")
    estimator.fit(features, rows.y, environments=pd.Series(site))
    predicted, saved = estimator.predict(features), pd.read_csv("p.csv", float_precision="round_trip")
    assert isinstance(predicted, np.ndarray) and predicted.tolist() == saved.prediction.tolist()
    assert set(features.columns[estimator.get_support()]) == selected(run)
    assert estimator.feature_importances_.max() == pytest.approx(table(Path(run), "support").importance[0])


def test_they_work_in_pipelines_searches_and_selectors():
    x, y = planted(2, rows=90)
    pipeline = make_pipeline(StandardScaler(), sparsinv.ElasticNetILCClassifier(l2=0, keep=[5]))
    search = GridSearchCV(pipeline, {"elasticnetilcclassifier__l1": np.array([0.05, 5.0])}, cv=3)
    best = search.fit(x, y, elasticnetilcclassifier__environments=np.arange(90) % 2).best_estimator_
    assert best[-1].l1 == 0.05 and best[-1].get_support()[[0, 1, 5]].all()
    logits = best[0].transform(x) @ best[-1].coef_[0] + best[-1].intercept_
    np.testing.assert_allclose(best.predict_proba(x)[:, 1], 1 / (1 + np.exp(-logits)), atol=1e-6)
    selector = SelectFromModel(sparsinv.SPINNClassifier(l1=0.005, group=0.05, ridge=0.01))
    assert make_pipeline(selector, LogisticRegression()).fit(x, y).score(x, y) > 0.9
    assert selector.get_support(indices=True).tolist() == [0, 1]


def test_a_wrong_parameter_is_named():
    with pytest.raises(InputError, match=r"model\.l1: found -1"):
        sparsinv.SPINNRegressor(l1=-1).fit(*planted())


def test_importing_the_package_does_not_load_torch():
    code = (
        "import sys, sparsinv, sparsinv.report.page, sparsinv.sweeps.sweep; assert 'torch' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
