"""The linear elastic net against scikit-learn's optimum."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import about, design, ignore, mean, planted, selected, table, write
from sklearn.linear_model import ElasticNet, LassoCV, LogisticRegression, Ridge
from sklearn.metrics import log_loss

from sparsinv.families.gaussian import Gaussian
from sparsinv.methods.method import Request
from sparsinv.methods.penalised import Penalised
from sparsinv.methods.registry import method_for
from sparsinv.penalties.penalty import Strengths
from sparsinv.solvers.linear import working_sets
from sparsinv.solvers.linear.problem import Problem
from sparsinv.solvers.linear.solve import solve
from sparsinv.solvers.results import Stop
from sparsinv.spec import model as spec

pytestmark = pytest.mark.usefixtures("linear_solver")
ORACLES = {}  # each takes seconds, and serves every solver


def correlated(classes, rows, columns):
    x, y = planted(classes, rows, columns, noise=1.5)
    return x + 0.8 * np.random.default_rng(1).normal(size=(rows, 1)), y


def fitted(x, y, l1, l2, scale="none"):
    rows = design(x, y, scale)
    (fit,) = method_for(spec.ElasticNet(l1=l1, l2=l2)).fit([Request(rows, Penalised(), (0,))], ignore)
    assert fit.stop is Stop.CONVERGED
    weights = np.zeros((x.shape[1], rows.y.shape[1]))
    weights[fit.support] = fit.coefficients()[0].numpy()
    return weights, fit.on(rows.matrix, rows.rows)


def test_least_squares_on_the_indicators_of_many_classes_solves_every_output():
    x, y = correlated(3, 90, 30)
    rows = replace(design(x, y, "none"), family=Gaussian())
    (fit,) = method_for(spec.ElasticNet(l1=0.05, l2=0)).fit([Request(rows, Penalised(), (0,))], ignore)
    weights = np.zeros((30, 3))
    weights[fit.support] = fit.coefficients()[0].numpy()
    oracle = ElasticNet(alpha=0.025, l1_ratio=1, tol=1e-10).fit(x, np.eye(3)[y])
    np.testing.assert_allclose(weights, oracle.coef_.T, atol=1e-3)


@pytest.mark.parametrize(("l1", "l2"), [(0.3, 0), (0.01, 0), (0.05, 0.5), (0.002, 0.01), (0, 1)])
@pytest.mark.parametrize(("rows", "columns"), [(50, 400), (300, 30)])
@pytest.mark.parametrize("units", ["plain", "mixed"])
def test_regression_reaches_the_optimum(rows, columns, l1, l2, units):
    x, y = correlated(0, rows, columns)
    if units == "mixed":
        x, y = x * np.random.default_rng(2).lognormal(0, 1, columns) + 100, 5 * y + 1000
    alpha = (l1 + l2) / 2  # scikit-learn's loss has a ½
    oracle = (
        ElasticNet(alpha, l1_ratio=l1 / (l1 + l2), tol=1e-9, max_iter=10**6) if l1 else Ridge(rows * alpha)
    )
    if (case := (rows, columns, l1, l2, units)) not in ORACLES:
        ORACLES[case] = oracle.fit(x, y)
    oracle = ORACLES[case]
    weights, predicted = fitted(x, y, l1, l2)

    def objective(w, values):
        return np.mean((values - y) ** 2) + l1 * np.abs(w).sum() + l2 / 2 * np.square(w).sum()

    assert objective(weights, predicted[:, 0]) == pytest.approx(
        objective(oracle.coef_, oracle.predict(x)), rel=1e-4
    )
    assert np.abs(predicted[:, 0] - oracle.predict(x)).max() < 0.01 * y.std()


@pytest.mark.parametrize(("l1", "l2"), [(0.05, 0), (0.01, 0.05)])
@pytest.mark.parametrize("classes", [2, 4])
def test_classes_reach_the_optimum(classes, l1, l2):
    x, y = correlated(classes, 60, 100)
    oracle = LogisticRegression(
        C=1 / (60 * (l1 + l2)), l1_ratio=l1 / (l1 + l2), solver="saga", tol=1e-7, max_iter=10**5
    )
    oracle.fit(x, y)
    weights, predicted = fitted(x, y, l1, l2)

    def objective(w, probabilities):
        return log_loss(y, probabilities) + l1 * np.abs(w).sum() + l2 / 2 * np.square(w).sum()

    assert objective(weights, predicted) == pytest.approx(
        objective(oracle.coef_, oracle.predict_proba(x)), rel=1e-4
    )
    assert np.abs(predicted - oracle.predict_proba(x)).max() < 0.005


@pytest.mark.parametrize("rows", [90, 110, 200])
def test_the_tuned_lasso_is_as_good_as_lasso_cv_on_either_side_of_square(train, rows):
    x, y = planted(0, rows + 2000, 100, noise=2)
    write(x[:rows], y[:rows])
    write(x[rows:], y[rows:], "test.csv")
    run = train(model={"kind": "elastic_net", "l2": 0}, data={"test": "test.csv"})
    oracle = LassoCV(cv=5).fit(x[:rows], y[:rows])
    assert mean(run, "mse") < 1.08 * np.mean((oracle.predict(x[rows:]) - y[rows:]) ** 2)
    inner = table(run, "tuning").query("chosen == 1").l1.item()
    assert about(run)["penalties"]["l1"] == pytest.approx(inner, rel=0.1)


@pytest.mark.parametrize("classes", [0, 2])
def test_nearly_collinear_and_repeated_features_meet_the_optimality_conditions(classes):
    x, y = planted(classes, 120, 40, noise=1.5)
    x = x @ np.triu(np.ones((40, 40)))
    rows = design(np.column_stack([x, x[:, :5]]), y)
    problems = [Problem(rows, Strengths(rows.max_l1 * share), 1e-3) for share in np.geomspace(1, 0.01, 12)]
    for problem, optimum in zip(problems, solve(problems), strict=True):
        features = rows.features().double()
        out = features[:, optimum.columns] @ optimum.weights.double() + optimum.intercept
        gradient = features.T @ rows.family.gradient(out, rows.y.double()) / len(rows) / problem.l1
        assert optimum.stop is Stop.CONVERGED and gradient.abs().max() < 1.005
        np.testing.assert_allclose(gradient[optimum.columns], -optimum.weights.sign(), atol=0.005)


def test_a_constant_column_is_never_selected_among_many_rows():
    x, y = correlated(0, 300, 8)
    x[:, 4] = 0.1
    for l1 in (0, 1e-3):
        assert fitted(x, y, l1, 0.01)[0][:, 0].nonzero()[0].tolist() == [0, 1, 2, 3, 5, 6, 7]


@pytest.mark.parametrize("newton_rows", [1, 10**9])
def test_many_rows_and_classes_reach_the_optimum(monkeypatch, newton_rows):
    monkeypatch.setattr("sparsinv.solvers.linear.solve.HESSIAN_ROWS", newton_rows)
    x, y = correlated(3, 4000, 30)
    oracle = LogisticRegression(
        C=1 / (4000 * 0.003), l1_ratio=1, solver="saga", tol=1e-7, max_iter=10**4
    ).fit(x, y)
    weights, predicted = fitted(x, y, 0.003, 0)
    want = log_loss(y, oracle.predict_proba(x)) + 0.003 * np.abs(oracle.coef_).sum()
    assert log_loss(y, predicted) + 0.003 * np.abs(weights).sum() == pytest.approx(want, rel=1e-4)
    assert np.abs(predicted - oracle.predict_proba(x)).max() < 0.005


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_the_first_feature_enters_at_the_critical_penalty(classes):
    rows = design(*planted(classes))
    above, below = solve([Problem(rows, Strengths(rows.max_l1 * share), 1e-4) for share in (1.001, 0.99)])
    assert (len(above.columns), len(below.columns)) == (0, 1)


def test_a_path_in_a_batch_matches_each_fit_alone():
    x, y = correlated(2, 80, 150)
    designs = [design(x, y, rows=np.arange(start, 80)) for start in (0, 7, 30)]
    problems = [
        Problem(each, Strengths(l1, 0, 0.01), 1e-4) for each in designs for l1 in np.geomspace(0.2, 0.01, 6)
    ]
    for problem, together in zip(problems, solve(problems), strict=True):
        (alone,) = solve([problem])
        assert together.columns.tolist() == alone.columns.tolist()
        np.testing.assert_allclose(together.weights, alone.weights, atol=2e-3)


def test_coefficients_are_in_the_datas_units(train, cli):
    x, y = planted()
    x = x * 1000 + 5
    write(x, y / 100)
    run = train()
    cli("predict", run, "table.csv", "--out", "again.csv")
    support = table(run, "support").query("selected == 1")
    by_hand = (
        x[:, [int(name[1:]) for name in support.feature]] @ support.coefficient + about(run)["intercept"]
    )
    np.testing.assert_allclose(by_hand, table(run.parent, "again").prediction, atol=1e-7)
    assert {"g0", "g1"} <= selected(run)


def test_a_fit_that_stops_at_its_limit_says_so(train, monkeypatch):
    write(*correlated(0, 300, 200))
    monkeypatch.setattr(working_sets, "ROUNDS", 1)
    monkeypatch.setattr(working_sets, "MOST_ROOM", 32)
    monkeypatch.setattr("sparsinv.solvers.linear.compiled.solve.MOST_STEPS", 0)
    run = train(model={"kind": "elastic_net", "l1": 1e-4, "l2": 0})
    assert "stopped at the limit" in train.result.stderr
    assert about(run)["stopped"] == "limit"
