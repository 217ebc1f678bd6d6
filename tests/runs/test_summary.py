"""summary.csv, thresholds, and the gain over kept covariates."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import about, frame, mean, planted, table, write
from sklearn import metrics
from sklearn.linear_model import LogisticRegression

from sparsinv.evaluation.thresholds import cut_below


def summary(run, model="elastic_net"):
    return table(run, "summary").query("model == @model").set_index("metric")


def test_the_summary_has_the_scores_of_the_held_out_predictions(train):
    write(*planted(2, 120, noise=2))
    run = train(data={"positive": "a"}, baselines=["lasso"])
    rows, found = table(run, "predictions"), summary(run)
    assert list(table(run, "summary")) == ["model", "metric", "value", "low", "high"]
    assert (found.low < found.value).all() and (found.value < found.high).all()
    assert found.value["auc"] == pytest.approx(mean(run, "auc"))
    assert found.value["sensitivity"] == metrics.recall_score(rows.truth, rows.prediction, pos_label="a")
    assert found.value["npv"] == metrics.precision_score(rows.truth, rows.prediction, pos_label="b")
    gain = table(run, "differences").set_index("metric").value["auc"]
    assert gain == pytest.approx(found.value["auc"] - summary(run, "baseline:lasso").value["auc"])


@pytest.mark.parametrize(("wanted", "model"), [("sensitivity", {}), ("specificity", {"l1": 0.02, "l2": 0})])
def test_a_threshold_from_training_rows_holds_on_new_ones(train, cli, wanted, model):
    x, y = planted(2, 2300, 30, noise=2.5)
    write(x[:300], y[:300])
    write(x[300:], y[300:], "new.csv")
    keys = {"model": {"kind": "elastic_net", **model}, "data": {"test": "new.csv"}}
    run = train(threshold={wanted: 0.9}, **keys)
    found, rows = summary(run).value, table(run, "predictions")
    assert found[wanted] == pytest.approx(0.9, abs=0.05)
    assert found["accuracy"] == pytest.approx(mean(run, "accuracy"))
    assert ((rows["p:b"] >= about(run)["threshold"]) == (rows.prediction == "b")).all()
    cli("predict", run, "new.csv", "--out", "p.csv")
    assert table(Path(), "p").prediction.tolist() == rows.prediction.tolist()
    write(x[300:], 1 - y[300:], "new.csv")
    assert about(train("other", threshold={wanted: 0.9}, **keys))["threshold"] == about(run)["threshold"]


def test_a_cut_reaches_its_share_on_average_and_lies_in_the_middle_of_a_gap():
    cases, controls = np.random.default_rng(0).random((2, 2000, 30))
    cuts = [cut_below(*each, 0.9) for each in zip(cases, controls - 0.5, strict=True)]
    assert 0.9 <= 1 - np.mean(cuts) <= 0.9 + 1 / 31  # at most one case further
    assert cut_below(np.arange(10.0, 40), np.array([-5.0, 0]), 0.9) == 5


def test_a_threshold_needs_two_classes_and_one_aim(train):
    write(*planted(3))
    train(threshold={"sensitivity": 0.9}, status=2)
    assert "for two classes" in train.result.stderr
    train(threshold={"sensitivity": 0.9, "specificity": 0.9}, status=2)
    assert "Keep one" in train.result.stderr


@pytest.mark.parametrize(("kept", "verdict"), [(["g0"], "better"), (["g0", "g1"], "unclear")])
def test_kept_covariates_have_a_baseline_of_their_own(train, kept, verdict):
    x, y = planted(2, 400, 8, noise=1.5)
    write(x[:200], y[:200])
    write(x[200:], y[200:], "new.csv")
    run = train(data={"keep": kept, "test": "new.csv"})
    oracle = LogisticRegression(C=1e9).fit(x[:200, : len(kept)], y[:200])
    expected = metrics.log_loss(y[200:], oracle.predict_proba(x[200:, : len(kept)]))
    assert mean(run, "log_loss", "baseline:covariates") == pytest.approx(expected, abs=1e-3)
    gain = table(run, "differences").query("versus == 'baseline:covariates' and metric == 'auc'").iloc[0]
    assert (gain.low > 0) == (verdict == "better") and about(run)["verdicts"]["covariates"] == verdict


def test_features_have_their_names_and_the_class_that_they_mark(train):
    x, _ = planted(rows=150, columns=6)
    y = np.arange(150) % 3
    x[:, 0] += 3 * (y == 2)
    x[:, 1] -= 3 * (y == 1)
    frame(x, y).to_csv("table.csv", index=False)
    pd.DataFrame({"probe": ["g0", "g1"], "symbol": ["CXCL9", "FOS"]}).to_csv("names.csv", index=False)
    support = table(train(data={"names": "names.csv"}), "support").set_index("name")
    assert support.marks["CXCL9"] == "c" and support.effect["CXCL9"] > 0
    assert support.correlation["CXCL9"] == pytest.approx(np.corrcoef(x[:, 0], y == 2)[0, 1], abs=1e-5)
    assert support.marks["FOS"] == "b" and support.effect["FOS"] < 0
