"""`sparsinv validate`."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import about, files, frame, planted, table, write
from sklearn import metrics

OUT = Path("validation")


def cohorts(classes, **keys):
    """Write a training table, and return 200 further rows."""
    x, y = planted(classes, 300, 8, noise=1.5)
    rows = frame(x, y, who=[f"s{at}" for at in range(300)], **keys)
    rows[:100].to_csv("table.csv", index=False)
    return rows[100:]


def summary():
    return table(OUT, "summary").set_index("metric")


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_the_scores_are_those_of_predict_and_the_run_is_untouched(train, cli, classes):
    new = cohorts(classes)
    new.to_csv("new.csv", index=False)
    run = train(data={"id": "who"}, threshold={"probability": 0.3} if classes == 2 else None)
    before = files(run)
    assert "Better than chance" in cli("validate", run, "new.csv", "--out", OUT).stdout
    cli("predict", run, "new.csv", "--out", "p.csv")
    predicted, rows = table(Path(), "p"), table(OUT, "predictions")
    pd.testing.assert_frame_equal(rows[list(predicted)], predicted)
    metric, oracle = ("accuracy", metrics.accuracy_score) if classes else ("r2", metrics.r2_score)
    expected = oracle(new.y, predicted.prediction)
    assert summary().value[metric] == pytest.approx(expected)
    assert table(OUT, "metrics").set_index("metric").value[metric] == pytest.approx(expected)
    assert files(run) == before and not about(OUT)["warnings"]
    assert "holds no model" in cli("predict", OUT, "new.csv", "--out", "q.csv", status=2).stderr


@pytest.mark.parametrize("preprocess", [{"normalize": "cpm"}, {"transform": "rank"}], ids=["cpm", "rank"])
def test_a_validation_has_the_scores_and_the_gain_that_test_data_would_give(train, cli, preprocess):
    x, y = planted(2, 200, 8, noise=1.5)
    rows = frame(np.exp(x), y, sex=np.where(x[:, 1] > 0, "f", "m"))
    rows[:100].to_csv("table.csv", index=False)
    rows[100:].to_csv("new.csv", index=False)
    keys = {"preprocess": preprocess, "threshold": {"sensitivity": 0.8}}
    run = train(data={"keep": ["sex", "g2"], "test": "new.csv"}, **keys)
    assert "Better than the kept covariates" in cli("validate", run, "new.csv", "--out", OUT).stdout
    for name in ("summary", "differences"):
        pd.testing.assert_frame_equal(table(OUT, name), table(run, name), atol=1e-5)


def test_labels_may_be_in_another_file_under_other_names_and_spellings(train, cli):
    new = cohorts(2)
    run = train(data={"id": "who", "positive": "a"})
    new.drop(columns="y").set_index("who").T.to_csv("new.csv")
    labels = pd.DataFrame({"who": new.who, "state": new.y.map({"a": "ill", "b": "B"})})[::-1].copy()
    labels.iloc[:5, 1] = ""
    labels.to_csv("labels.csv", index=False)
    call = ["validate", run, "new.csv", "--labels", "labels.csv", "--out", OUT]
    assert "--target" in cli(*call, status=2).stderr
    call += ["--target", "state"]
    assert 'data.classes={a: [ill]}"' in cli(*call, status=2).stderr
    cli(*call, "--set", "data.classes={a: [ill]}")
    rows = table(OUT, "predictions")
    assert rows.truth.tolist() == new.y[:-5].tolist()
    assert summary().value["auc"] == pytest.approx(metrics.roc_auc_score(rows.truth == "a", rows["p:a"]))
    assert summary().value["sensitivity"] == (rows.prediction[rows.truth == "a"] == "a").mean()


def test_repeated_patients_count_once_and_noise_is_at_chance(train, cli):
    new = cohorts(2).drop(columns="who")
    run = train(data={"id": "who"})
    new = new.assign(y=np.random.default_rng(0).permutation(new.y), patient=[f"P{at}" for at in range(200)])
    new.to_csv("once.csv", index=False)
    pd.concat([new] * 3).to_csv("thrice.csv", index=False)
    cli("validate", run, "once.csv", "--out", OUT)
    once = summary()
    assert once.low["auc"] < 0.5 < once.high["auc"] and about(OUT)["verdicts"]["chance"] == "unclear"
    assert "200 subjects" in cli("validate", run, "thrice.csv", "--out", OUT).stderr
    pd.testing.assert_frame_equal(summary(), once, atol=0.002)


def test_sites_filters_and_rows_that_cannot_be_scored(train, cli, no_pictures):
    new = cohorts(3, site=np.arange(300) % 2).copy()
    run = train(data={"id": "who", "environment": "site", "where": {"y": ["a", "c"]}})
    new.loc[new.index[new.y == "a"][0], "g0":] = np.nan
    new.to_csv("new.csv", index=False)
    assert "1 row(s) could not be scored" in cli("validate", run, "new.csv", "--out", OUT).stderr
    assert len(table(OUT, "predictions")) == (new.y != "b").sum() - 1
    assert set(table(OUT, "environment_summary").environment) == {0, 1}
    new.replace({"y": {"a": "normal"}}).to_csv("new.csv", index=False)
    assert "'normal'" in cli("validate", run, "new.csv", "--out", OUT, status=2).stderr
    new[new.y == "c"].drop(columns="site").to_csv("new.csv", index=False)
    assert "same outcome" in cli("validate", run, "new.csv", "--out", OUT).stderr
    assert "sensitivity" in summary().index and "auc" not in summary().index
    cli("report", OUT)


def test_a_site_of_one_patient_and_a_cohort_of_one_are_no_error(train, cli, no_pictures):
    x, y = planted(0, 60, 4)
    rows = frame(x, np.exp(-y), event=1, site=["lone"] + ["big"] * 59)
    rows.to_csv("table.csv", index=False)
    rows[:1].to_csv("new.csv", index=False)
    run = train(data={"event": "event", "environment": "site"}, evaluation={"kind": "kfold"})
    assert set(table(run, "environment_summary").query("metric == 'c_index'").environment) == {"big"}
    assert "No clear difference from chance" in cli("validate", run, "new.csv", "--out", OUT).stdout
    cli("report", OUT)


def test_what_would_be_no_validation_is_refused_or_said(train, cli):
    cohorts(2)
    run = train(data={"id": "who"})
    assert "no independent validation" in cli("validate", run, "table.csv", "--out", OUT).stderr
    pd.read_csv("table.csv")[:50].to_csv("half.csv", index=False)
    assert "50 sample(s) are called like" in cli("validate", run, "half.csv", "--out", OUT).stderr
    assert "left alone" in cli("validate", run, "half.csv", "--out", run, status=2).stderr
    for setting in ("model.l1=0", "data.keep=[g3]", "data.positive=a", "data.event=g3", "data.where.x=[1]"):
        refusal = cli("validate", run, "half.csv", "--out", OUT, "--set", setting, status=2).stderr
        assert setting[:8] in refusal
    write(1000 + 50 * planted(2, 50, 8)[0], planted(2, 50)[1], "other.csv")
    assert "--allow-other-scale" in cli("validate", run, "other.csv", "--out", OUT, status=2).stderr


def test_the_code_of_an_event_carries_over_only_to_the_same_column(train, cli):
    random = np.random.default_rng(0)
    event = random.random(120) < 0.7
    rows = frame(random.normal(size=(120, 4)), random.exponential(size=120), censored=1 - event)
    rows[:60].to_csv("table.csv", index=False)
    rows.assign(dead=event * 1)[60:].to_csv("new.csv", index=False)
    run = train(data={"event": "censored", "positive": 0}, evaluation={"kind": "none"})
    for out, settings in (("same", []), ("other", ["--set", "data.event=dead"])):
        cli("validate", run, "new.csv", "--out", out, *settings)
        np.testing.assert_array_equal(table(Path(out), "predictions").event, event[60:])


def test_a_run_of_format_1_can_be_validated(cli, no_pictures):
    shutil.copytree(Path(__file__).parents[1] / "stored/format1/table", "old")
    then = pd.read_csv("old/predicted.csv")
    pd.read_csv("old/new.csv").assign(known=then.prediction).to_csv("new.csv", index=False)
    cli("validate", "old/run", "new.csv", "--target", "known", "--out", OUT)
    assert summary().value["accuracy"] == 1
    cli("report", OUT)
