"""Logarithms, and ranks and scales within a cohort."""

from pathlib import Path

import numpy as np
import pytest
from helpers import about, frame, mean, planted, table, write
from scipy import stats

from sparsinv.preprocess.pipeline import Pipeline

SITE = np.arange(120) % 3


def batches():
    """Each site measures on a scale of its own."""
    x, y = planted(2, rows=120, columns=8)
    return np.exp(x) * 10.0 ** SITE[:, None], y


def test_ranks_and_scales_match_scipy_and_leave_missing_values():
    x = batches()[0].round()
    x[5, 2] = np.nan
    ranks, scaled = (
        Pipeline(*how, (7,)).within_environments(x, SITE.astype(str))
        for how in (("rank", "none"), ("none", "per_environment"))
    )
    for own in (site == SITE for site in range(3)):
        count = np.isfinite(x[own]).sum(0)
        np.testing.assert_allclose(
            ranks[own, :7], ((stats.rankdata(x[own], axis=0, nan_policy="omit") - 0.5) / count)[:, :7]
        )
        np.testing.assert_allclose(scaled[own, :7], stats.zscore(x[own], nan_policy="omit")[:, :7])
    assert (ranks[:, 7] == x[:, 7]).all()


def test_log_is_the_fit_on_logarithms_and_takes_zeros(train):
    x, y = batches()
    write(np.log(x), y)
    plain = table(train(), "support").coefficient
    write(x, y)
    np.testing.assert_allclose(
        table(train(preprocess={"transform": "log"}), "support").coefficient, plain, atol=1e-4
    )
    write(np.where(x < 0.5, 0, x), y)
    assert mean(train(preprocess={"transform": "log"}), "accuracy") > 0.7
    write(x - 1, y)
    train(preprocess={"transform": "log"}, status=2)
    assert "needs values ≥ 0" in train.result.stderr
    train(preprocess={"transform": ["log", "none"]})
    assert "is not tried" in train.result.stderr


@pytest.mark.parametrize(
    "preprocess",
    [{"transform": "rank"}, {"transform": "log", "scale": "per_environment"}, {"transform": "log"}],
)
def test_predict_treats_a_new_cohort_as_a_test_file_is_treated(train, cli, preprocess):
    rows = frame(*batches(), site=SITE)
    rows[SITE < 2].to_csv("table.csv", index=False)
    rows[SITE == 2].to_csv("test.csv", index=False)
    rows[SITE == 2].drop(columns=["y", "site"]).to_csv("new.csv", index=False)
    run = train(data={"environment": "site", "test": "test.csv"}, preprocess=preprocess)
    cli("predict", run, "new.csv", "--out", "p.csv", "--allow-other-scale")
    np.testing.assert_allclose(table(Path(), "p")["p:a"], table(run, "predictions")["p:a"], atol=1e-9)
    if preprocess != {"transform": "log"}:
        assert mean(run, "accuracy") > 0.8
        rows[:3].to_csv("few.csv", index=False)
        assert "10 or more samples" in cli("predict", run, "few.csv", "--out", "q.csv", status=2).stderr


def test_a_list_of_choices_is_tuned_without_the_held_out_labels(train):
    x, y = batches()
    keys = {
        "data": {"environment": "site"},
        "preprocess": {"transform": ["none", "rank"]},
        "evaluation": {"held_out": [2]},
    }
    write(x, y, site=SITE)
    run = train("first", **keys)
    assert about(run)["folds"]["2"]["preprocess"]["transform"] == "rank" and mean(run, "accuracy") > 0.8
    assert set(table(run, "tuning")["transform"]) == {"none", "rank"}
    write(x, np.where(SITE == 2, 1 - y, y), site=SITE)
    assert table(train("second", **keys), "predictions")["p:a"].equals(table(run, "predictions")["p:a"])
