"""Survival outcomes from the command line and from Python."""

import numpy as np
import pandas as pd
import pytest
from helpers import GIVEN, about, mean, selected, survival, table, write
from sklearn.model_selection import cross_val_score
from statsmodels.duration.hazard_regression import PHReg

from sparsinv import ElasticNetILCClassifier, ElasticNetILCSurvival
from sparsinv.errors import InputError
from sparsinv.families.cox import Cox

DATA = {"event": "dead"}
SITES = DATA | {"environment": "site"}
HOLDOUT = {"kind": "holdout", "repeats": 1, "test_size": 0.5}
PLAIN = {"kind": "elastic_net", "l1": 0, "l2": 0}


def study(rows=160, columns=12, effect=1.0):
    """The first two features matter. The sites differ in their hazard, and in the last feature."""
    x, sites = np.random.default_rng(1).normal(size=(rows, columns)), np.resize(["a", "b"], rows)
    x[:, -1] += 3 * (sites == "a")
    y = survival(effect * (x[:, 0] - x[:, 1]) + 1.5 * (sites == "a"), decimals=3)
    write(x, y, site=sites)
    return x, y, sites


MODELS = GIVEN | {
    "tuned": {"kind": "elastic_net"},
    "search": {"kind": "invariant_search"},
    "environments vote": GIVEN["elastic_net"] | {"ilc": {"threshold": 1}},
    "samples vote": GIVEN["elastic_net"] | {"ilc": {"threshold": 0.1, "over": "sample"}},
    "mini-batches": GIVEN["spinn"] | {"batch_size": 40, "epochs": 60},
}


@pytest.mark.parametrize("kind", MODELS)
def test_each_kind_finds_the_hazard_and_scores_noise_at_chance(train, kind):
    study(400)
    run = train(data=SITES, model=MODELS[kind], evaluation=HOLDOUT)
    assert {"g0", "g1"} <= selected(run) and mean(run, "c_index") > 0.65
    assert about(run)["verdicts"]["chance"] == "better"
    assert list(table(run, "predictions")) == ["sample", "fold", "time", "event", "risk"]
    study(400, effect=0)
    run = train("noise", data=SITES, model=MODELS[kind], evaluation=HOLDOUT)
    assert abs(mean(run, "c_index") - 0.5) < 0.07 and about(run)["verdicts"]["chance"] == "unclear"


def test_coefficients_are_log_hazard_ratios_and_predict_gives_breslows_curves(train, cli):
    x, y, sites = study(columns=3)
    run = train(data=SITES, model=PLAIN, evaluation={"kind": "none"})
    oracle = PHReg(y["time"], x, y["event"], strata=sites, ties="efron").fit()
    np.testing.assert_allclose(
        table(run, "support").sort_values("feature").coefficient, oracle.params, atol=1e-3
    )

    for times in ("0.1", "0,0.2"):  # the second replaces the first
        cli("predict", run, "table.csv", "--out", "new.csv", "--times", times)
    new = pd.read_csv("new.csv")
    assert list(new) == ["sample", "risk", "survival:0", "survival:0.2"]
    np.testing.assert_allclose(new.risk, (x - x.mean(0)) @ oracle.params, atol=5e-3)
    for site in "ab":
        own, hazards = y[sites == site], np.exp(new.risk[sites == site].to_numpy())
        baseline = sum(
            1 / hazards[own["time"] >= time].sum() for time in own["time"][own["event"]] if time <= 0.2
        )
        np.testing.assert_allclose(new["survival:0.2"][sites == site], np.exp(-baseline * hazards), atol=1e-5)
    for times in ("1e6", "-1", "soon"):
        assert (
            "--times"
            in cli("predict", run, "table.csv", "--out", "late.csv", f"--times={times}", status=2).stderr
        )


def test_a_wide_default_works_with_kept_features_a_cap_baselines_stability_and_permutations(train):
    study(columns=80)
    run = train(
        data=SITES | {"keep": ["g5"]},
        model={"kind": "elastic_net", "max_features": 6},
        baselines=["lasso", "ridge"],
        stability={"splits": 8},
        evaluation={"permutations": 2},
    )
    support = table(run, "support")
    assert {"g0", "g1", "g5"} <= selected(run) and len(selected(run)) <= 6
    assert {"g0", "g1"} <= set(support.feature[support.stable == 1])
    sparse = min(mean(run, "c_index"), mean(run, "c_index", "baseline:lasso"))
    assert sparse > mean(run, "c_index", "baseline:ridge") > 0.55
    assert about(run)["permutations"]["p_value"] == pytest.approx(1 / 3)


def test_folds_share_out_the_events_and_one_without_any_is_refused(train):
    x, y, _ = study(50, 3)
    y["event"] = np.isin(np.arange(50), np.argsort(y["time"])[:5])
    write(x, y)
    assert (table(train(data=DATA), "predictions").groupby("fold").event.sum() == 1).all()
    train("many", data=DATA, evaluation={"folds": 10}, status=2)
    assert "no event" in train.result.stderr and "fewer folds" in train.result.stderr


def test_the_estimator_takes_a_structured_y():
    x, outcomes, sites = study()
    y = np.array(list(zip(outcomes["event"], outcomes["time"], strict=True)), [("dead", "?"), ("days", "f8")])
    model = ElasticNetILCSurvival(l1=0, l2=0).fit(x, y, environments=sites)
    oracle = PHReg(y["days"], x, y["dead"], strata=sites, ties="efron").fit()
    np.testing.assert_allclose(model.coef_, oracle.params, atol=1e-3)
    assert model.score(x, y) == Cox().scores([(outcomes, model.predict(x)[:, None])])[0]["c_index"]
    risks = model.predict(x)[:, None]
    within = Cox().scores([(Cox().within(outcomes, sites), risks)])[0]["c_index"]
    assert model.score(x, y, environments=sites) == within > model.score(x, y)
    with pytest.raises(ValueError, match="inconsistent numbers"):
        model.score(x, y[:50])
    with pytest.raises(InputError, match="times: found -1"):
        model.predict_survival(x, [1, -1])
    curves = model.predict_survival(x, [0.1, 1, 1e6])
    assert (curves[:, 0] >= curves[:, 1]).all() and np.isnan(curves[:, 2]).all()
    assert cross_val_score(ElasticNetILCSurvival(l1=0.05, l2=0), x, y, cv=3).min() > 0.7
    negative = y.copy()
    negative["days"][3] = -1
    records = pd.DataFrame(y).to_records(index=False)
    np.testing.assert_allclose(model.fit(x, records, environments=sites).coef_, oracle.params, atol=1e-3)
    with pytest.raises(InputError, match="use a survival estimator"):
        ElasticNetILCClassifier().fit(x, y)
    for wrong in (y["days"], y[["days", "dead"]], negative, pd.DataFrame(y), None):
        with pytest.raises(InputError, match=r"^y"):
            model.fit(x, wrong)


def test_effects_by_environment_are_each_ones_own_cox_regression(train):
    x, y, sites = study(columns=3)
    effects = table(train(data=SITES, model=PLAIN, evaluation={"kind": "none"}), "environments")
    found, own = effects.query("environment == 'a' and feature == 'g0'").iloc[0], sites == "a"
    x, y = x[own] / x[own].std(0), y[own]
    alone, joint = (PHReg(y["time"], each, y["event"], ties="efron").fit() for each in (x[:, :1], x))
    unexplained = np.linalg.inv(np.corrcoef(x.T))[0, 0] ** -0.5
    expected = [alone.params[0], joint.params[0] * unexplained, joint.bse[0] * unexplained]
    np.testing.assert_allclose(found[["alone", "effect", "error"]].astype(float), expected, rtol=2e-3)


def test_a_tuned_panel_leaves_a_kept_features_hazard_ratio_as_cox_regression_gives_it(train):
    x, y, sites = study(300, 40)
    model = {"kind": "elastic_net", "max_features": 10}
    run = train(data=SITES | {"keep": ["g0"]}, model=model, evaluation={"kind": "none"})
    alone, joint = (PHReg(y["time"], each, y["event"], strata=sites).fit() for each in (x[:, :1], x[:, :2]))
    found = table(run, "support").set_index("feature").coefficient["g0"]
    assert alone.params[0] - 0.05 < found < joint.params[0] + 0.05
