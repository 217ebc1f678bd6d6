"""The scikit-learn estimators."""

import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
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


@contextmanager
def _set(change, value, before):
    change(value)
    try:
        yield
    finally:
        change(before)


@pytest.mark.parametrize(
    "state",
    [
        torch.no_grad,
        torch.inference_mode,
        lambda: torch.autocast("cpu"),
        lambda: torch.device("meta"),
        lambda: _set(torch.set_default_dtype, torch.float64, torch.float32),
        lambda: _set(torch.set_float32_matmul_precision, "medium", "highest"),
    ],
    ids=["no_grad", "inference", "autocast", "device", "float64", "TF32"],
)
@pytest.mark.parametrize("name", ["ElasticNetILCRegressor", "SPINNRegressor"])
def test_torchs_global_state_changes_nothing_and_is_left_as_it_was(name, state):
    def settings():
        return torch.is_grad_enabled(), torch.get_default_dtype(), torch.get_float32_matmul_precision()

    x, y = planted(0, 40, 6)
    keys = {"l1": 0.01} | ({"l2": 0} if "Elastic" in name else {"group": 0.05, "ridge": 0.01, "epochs": 200})
    expected = getattr(sparsinv, name)(**keys).fit(x, y)
    with state():
        before, model = settings(), getattr(sparsinv, name)(**keys).fit(x, y)
        predicted = model.predict(x)
        assert settings() == before
    np.testing.assert_array_equal(predicted, expected.predict(x))
    np.testing.assert_array_equal(model.feature_importances_, expected.feature_importances_)


@pytest.mark.parametrize("transform", ["none", "log", "rank"])
def test_coefficients_reproduce_predictions_from_the_transformed_features(transform):
    x, y = planted(0, 60, 6)
    x = np.exp(x / 3)
    model = sparsinv.ElasticNetILCRegressor(feature_transform=transform).fit(x, y)
    features = {"none": x, "log": np.log(x), "rank": (x.argsort(0).argsort(0) + 0.5) / 60}[transform]
    np.testing.assert_allclose(features @ model.coef_ + model.intercept_, model.predict(x), atol=1e-5)
