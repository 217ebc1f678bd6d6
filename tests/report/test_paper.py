"""What the page gives a paper: the scoring rule, the signs, the methods and paired differences."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from helpers import GIVEN, about, frame, planted, table, write
from scipy.special import expit, softmax
from statsmodels.duration.hazard_regression import PHReg

from sparsinv.families.cox import Cox, survival_outcomes
from sparsinv.inference.hazard_ratios import hazard_ratio
from sparsinv.inference.intervals import Interval
from sparsinv.report.cells import ranged, score
from sparsinv.report.methods import methods
from sparsinv.report.opening import _beside, opening
from sparsinv.report.paired import paired
from sparsinv.report.performance_plots import FALSE_RATES, calibration_bins, mean_roc
from sparsinv.runs.held_out import HeldOut
from sparsinv.runs.read import Estimate, Run


@pytest.fixture
def page(cli, no_pictures):
    """A run's page."""

    def read(run):
        cli("report", run)
        return BeautifulSoup((run / "report.html").read_text(), "html.parser")

    return read


def sheet(soup, title):
    rows = soup.find("h3", string=re.compile(title)).find_next("table").find_all("tr")
    headings, *cells = ([cell.text for cell in row.find_all(["th", "td"])] for row in rows)
    return pd.DataFrame(cells, columns=headings).set_index(headings[0])


def cohort(task, rows=150):
    """Intensities, with a category and a date beside them."""
    x, y = planted({"two": 2, "many": 3}.get(task, 0), rows, 8, noise=1)
    random = np.random.default_rng(1)
    samples = frame(np.exp(x / 2 + np.arange(8) / 5).round(2), y)
    samples = samples.assign(sex=random.choice(["f", "m"], rows), day=20_000 + random.integers(9, size=rows))
    if task == "survival":
        return samples.assign(y=random.exponential(np.exp(-y / 2)), event=(random.random(rows) < 0.7) * 1)
    return samples


def by_hand(terms, new):
    """The sums of the terms, as the page says to work them out."""
    features = terms.drop("intercept")
    ranked = new[features.index[features.input == "rank"]]
    ranks = (ranked.rank(axis=1) - 0.5).div(ranked.count(axis=1), axis=0)
    inputs = {}
    for name, term in features.iterrows():
        if term.input == "1 or 0":
            values = (new[name.split(" = ")[0]] == name.split(" = ")[1]) * 1.0
        elif term.input == "log":
            values = np.log(new[name].clip(lower=float(term.floor)))
        else:
            values = {"rank": ranks, "value": new}[term.input][name]
        inputs[name] = values.fillna(float(term["input if missing"]))
    return pd.DataFrame(inputs).assign(intercept=1) @ terms.filter(like="coefficient").astype(float)


@pytest.mark.parametrize(
    ("task", "preprocess"),
    [
        ("two", {"normalize": "panel"}),
        ("many", {"normalize": "panel"}),
        ("number", {"transform": "log"}),
        ("survival", {"normalize": "panel"}),
    ],
)
def test_the_rule_on_the_page_gives_what_predict_gives(train, cli, page, task, preprocess):
    samples = cohort(task)
    samples.to_csv("table.csv", index=False)
    run = train(
        data={"keep": ["sex", "day"], "event": "event" if task == "survival" else None, "group": "none"},
        model={"kind": "elastic_net", "max_features": 7},
        preprocess=preprocess,
        evaluation={"kind": "none"},
        threshold={"probability": 0.2} if task == "two" else None,
    )
    soup = page(run)
    terms = sheet(soup, "terms of the rule")
    example = terms["example: value"].drop("intercept").astype(float)
    sex = next((name[-1] for name, value in example.items() if " = " in name and value), "f")
    new = pd.concat([samples, pd.DataFrame([{**example, "sex": sex}])], ignore_index=True)
    new.loc[:9, "g0"], new.loc[10:19, "g1"] = np.nan, new.g0[10:20]
    new.to_csv("new.csv", index=False)
    cli("predict", run, "new.csv", "--out", "p.csv")
    predicted, sums = table(Path(), "p"), by_hand(terms, new).to_numpy()
    shown = re.search(r"The example(?:'s| is called).* (-?[\d.]+\d)\.", soup.text)[1]
    if task in ("number", "survival"):
        np.testing.assert_allclose(sums[:, 0], predicted.iloc[:, 1], atol=2e-3)
        assert float(shown) == pytest.approx(predicted.iloc[-1, 1], abs=2e-3)
        return
    shares = expit(np.hstack([-sums, sums])) if task == "two" else softmax(sums, axis=1)
    np.testing.assert_allclose(shares, predicted.filter(like="p:"), atol=5e-4)
    assert float(shown) == pytest.approx(shares[-1, 1] if task == "two" else shares[-1].max(), abs=1e-3)
    if task == "two":
        cut = float(re.search(r"which is a score of (-?[\d.]+\d)", soup.text)[1])
        assert ((sums[:, 0] >= cut) == (predicted.prediction == "b")).all()
        assert len(soup.pre.text.splitlines()) == 1 + (terms.coefficient.drop("intercept") != "0").sum()


def test_a_marker_is_named_with_its_class_whatever_the_sign_of_its_weight(train, page):
    random = np.random.default_rng(0)
    y, shared = np.arange(200) % 2, 2 * random.normal(size=200)
    x = np.column_stack([shared + 4 * y, shared + 1.5 * y, random.normal(size=200)])
    rows = frame(x + 0.5 * random.normal(size=x.shape), y).replace({"a": "control", "b": "arthritis"})
    rows.to_csv("table.csv", index=False)
    pd.DataFrame({"probe": ["g0", "g1"], "symbol": ["CXCL9", "AIM2"]}).to_csv("names.csv", index=False)
    run = train(data={"names": "names.csv"}, model={"kind": "elastic_net", "l1": 0.01, "l2": 0})
    soup = page(run)
    features = sheet(soup, "coefficients are for the log odds of arthritis")
    assert float(features.coefficient["g1"]) < 0 and features.name["g1"] == "AIM2"
    assert "Higher in arthritis: CXCL9 and AIM2." in soup.text and "signs differ for AIM2 (g1)" in soup.text


def test_noise_is_called_noise_and_a_site_that_fails_is_named(train):
    x, y = planted(2, 240, 6)
    site = np.array(["north", "south", "east"])[np.arange(240) % 3]
    write(np.where(site[:, None] == "east", x[::-1], x), y, site=site)
    held = HeldOut(Run(train(data={"environment": "site"})))
    assert re.search(r"held at 2 of the 3 sites.*not clearly above chance at east", opening(held)["Sites"])
    area = np.trapezoid(mean_roc(held.predictions, 1), FALSE_RATES)
    assert area == pytest.approx(held.scores["auc"].value, abs=0.003)
    write(x[::-1], y)
    assert "not clearly better than chance" in opening(HeldOut(Run(train())))["Result"]


def test_the_methods_follow_the_spec(train):
    cohort("two").assign(patient=np.arange(150) // 2).to_csv("table.csv", index=False)
    keys = {"data": {"keep": ["sex"], "group": "patient"}, "threshold": {"specificity": 0.8}}
    held = HeldOut(Run(train(evaluation={"folds": 3}, preprocess={"transform": "log"}, **keys)))
    for words in (
        "l1 = 0.05",
        "log-transformed",
        "3-fold",
        "specificity of 80%",
        "over subjects",
        "included sex",
    ):
        assert words in methods(held)
    assert "a clear gain" in opening(held)["Beyond the covariates"]
    other = methods(HeldOut(Run(train(model=GIVEN["easier_net"], evaluation={"kind": "none"}))))
    assert "ensemble of 3" in other and "not estimated" in other and "intervals" not in other


def test_runs_on_the_same_samples_get_paired_differences(train, cli, page):
    x, y = planted(2, 200, 6, noise=1.5)
    write(x, y)
    full, fewer = HeldOut(Run(train("full"))), HeldOut(Run(train("fewer", data={"drop": ["g0"]}, seed=1)))
    gap = paired(full, fewer)["auc"]
    assert gap.value == pytest.approx(full.scores["auc"].value - fewer.scores["auc"].value) and gap.low > 0
    same = paired(full, full)["auc"]
    assert -0.02 < same.low < same.value == 0 < same.high < 0.02
    assert f"{gap.value:+.3f} ({gap.low:+.3f} to {gap.high:+.3f})" in cli("report", "full", "fewer").stdout
    assert "That of full is clearly higher" in Path("report.html").read_text()
    write(x, y[::-1])
    assert paired(full, HeldOut(Run(train("other")))) is None
    write(x, y)
    train("mirrored", data={"positive": "a"})
    assert "no paired differences for mirrored." in cli("report", "full", "fewer", "mirrored").stdout
    assert "the same data.positive" in Path("report.html").read_text()


def test_a_validation_says_so_if_its_labels_are_swapped_or_all_the_same(train, cli):
    x, y = planted(2, 160, 6)
    write(x[:80], y[:80], stage=np.array(["I", "II", "III"])[np.arange(80) % 3])
    run = train(data={"keep": ["stage"]})
    write(x[80:], 1 - y[80:], "swapped.csv", stage=["IV"] * 7 + ["I"] * 73)
    write(x[y == 0], y[y == 0], "controls.csv", stage=["I"] * 80)
    assert "\n7 missing value(s)" in cli("validate", run, "swapped.csv", "--out", "swapped").stderr
    cli("validate", run, "controls.csv", "--out", "controls")
    assert "clearly worse than chance" in opening(HeldOut(Run(Path("swapped"))))["Result"]
    assert opening(HeldOut(Run(Path("controls"))))["Result"].startswith("Every sample is of the class a,")


def test_a_validation_says_so_if_its_outcome_has_another_unit(train, cli):
    x, y = planted(0, 120, 6)
    write(x[:60], y[:60] + 10)
    write(x[60:], 12 * (y[60:] + 10), "months.csv")
    cli("validate", train(), "months.csv", "--out", "months")
    assert "the same unit" in opening(HeldOut(Run(Path("months"))))["Result"]


def test_a_kept_feature_is_not_said_to_have_been_picked(train):
    write(*planted(0, 60, 8))
    train(data={"keep": ["g7"]}, stability={"splits": 5}, evaluation={"kind": "none"})
    stable = re.search(r"These are stable[^:]*:([^.]*)", train.result.stdout)[1]
    assert "g0" in stable and "g7" not in stable


def test_the_opening_claims_no_win_that_the_verdict_denies():
    gain = Interval(0.02, 0.01, 0.03)
    assert _beside(gain, "better") == "clearly lower" and "clearly" not in _beside(gain, "unclear")


def test_a_calibration_point_holds_similar_probabilities():
    sure = np.r_[np.linspace(0.01, 0.05, 10), np.linspace(0.95, 0.99, 10)]
    bins = calibration_bins(sure, 3)
    assert set(bins[:10]).isdisjoint(bins[10:])
    rare = np.random.default_rng(0).beta(1, 30, 500)
    assert np.bincount(calibration_bins(rare, 10)).max() < 100
    assert len(set(calibration_bins(np.full(30, 0.4), 3))) == 1


def test_a_large_error_is_written_without_an_exponent():
    assert score("mse", Estimate(1234.2, 7.45)) == "1,234 ±7"
    assert ranged(Interval(1234.2, 980.1, 1500.9)) == "1,234 (980 to 1,501)"


def test_the_methods_name_a_survival_models_event_and_give_many_classes_no_delong(train):
    cohort("survival").rename(columns={"event": "relapse"}).to_csv("table.csv", index=False)
    model = {"kind": "elastic_net", "max_features": "auto"}
    text = methods(HeldOut(Run(train(data={"event": "relapse"}, model=model, evaluation={"folds": 2}))))
    assert "event (relapse)" in text and "ridge" in text and "probabilities" not in text
    cohort("many").to_csv("table.csv", index=False)
    text = methods(HeldOut(Run(train())))
    assert "against the rest" in text and "DeLong" not in text


def test_a_hazard_ratio_and_its_interval_are_those_of_statsmodels():
    random = np.random.default_rng(0)
    exposed, event, sites = random.random((3, 120)) < [[0.5], [0.7], [0.5]]
    time, units = np.ceil(10 * random.exponential(np.exp(-1.0 * exposed))), np.arange(120)
    found = hazard_ratio(Cox().within(survival_outcomes(time, event), sites), exposed, units)
    oracle = PHReg(time, exposed[:, None] * 1.0, event * 1, strata=sites * 1).fit()
    assert found.value == pytest.approx(np.exp(oracle.params[0]), rel=1e-5)
    assert [found.low, found.high] == pytest.approx(np.exp(oracle.conf_int()[0]), rel=0.1)
    assert hazard_ratio(survival_outcomes(time, event & exposed), exposed, units) is None


def test_risk_groups_come_from_training_rows_and_carry_to_a_validation(train, cli, page):
    samples = cohort("survival", 300).drop(columns=["sex", "day"])
    samples[:150].to_csv("table.csv", index=False)
    samples[150:].replace({"event": {0: "alive", 1: "dead"}}).to_csv("new.csv", index=False)
    run = train(data={"event": "event"})
    cli("predict", run, "table.csv", "--out", "p.csv")
    cuts = table(Path(), "p").risk.quantile([1 / 3, 2 / 3])
    assert about(run)["risk_cuts"] == pytest.approx(cuts.tolist(), abs=1e-5)
    cli("validate", run, "new.csv", "--out", "validation")
    rows = table(Path("validation"), "predictions")
    assert rows.event.tolist() == samples.event[150:].tolist()
    soup = page(Path("validation"))
    groups = sheet(soup, "Risk groups")
    assert groups.patients.astype(int).tolist() == np.bincount(np.digitize(rows.risk, cuts)).tolist()
    assert float(groups.iloc[-1, -1].split()[0]) > 3 and soup.find("h3", string=re.compile("Kaplan"))
    assert "the C-index was" in soup.text and "Cox" in soup.text and "frozen" in soup.text
    assert page(run).find("h3", string="Hazard ratios")
