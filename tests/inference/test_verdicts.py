"""What a run says of its scores."""

from pathlib import Path

import numpy as np
import pytest
from helpers import SMALL, about, dataset, frame, mean, planted, selected, table, write
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score

from sparsinv.evaluation.splits import Fold
from sparsinv.inference.verdicts import discrimination
from sparsinv.report.answer import verdicts
from sparsinv.runs.read import Run

SITES = {"environment": "site"}


def shifted(classes, sites, rows=64, shift=10):
    """A true signal at sites whose features are far apart."""
    x, y = planted(classes, rows, 10)
    site = np.arange(rows) % sites
    write(x + shift * site[:, None] * np.sign(x[0]), y, site=site)


@pytest.mark.parametrize("classes", [0, 2])
def test_within_one_fold_the_measure_is_the_auc_or_spearmans_correlation(classes):
    x, y = planted(classes, 200, noise=2)
    score = x[100:, :1]
    predicted = np.hstack([1 / (1 + np.exp(score)), 1 / (1 + np.exp(-score))]) if classes else score
    found = discrimination(dataset(x, y), [Fold("test", np.arange(100), np.arange(100, 200))], [predicted])
    expected = roc_auc_score(y[100:], score) if classes else spearmanr(y[100:], score[:, 0])[0]
    assert found.value == pytest.approx(expected) and found.low < expected < found.high < expected + 0.2


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_two_cohorts_are_enough_to_beat_chance(train, classes):
    shifted(classes, 2, shift=2)
    run = train(data=SITES, baselines=["lasso"])
    assert about(run)["verdicts"]["chance"] == "better" and set(about(run)["verdicts"]) == {"chance", "lasso"}
    assert "Better than chance" in train.result.stdout and "Between the 2 environments" in train.result.stdout


@pytest.mark.parametrize(("first", "explained"), [(12, True), (50, False)])
def test_an_auc_that_differs_from_the_mean_over_folds_is_explained(train, first, explained):
    x, y = planted(2, 100, 5, noise=2)
    write(x, y, part=(np.arange(100) >= first).astype(int))
    run = train(evaluation={"kind": "column", "column": "part"})
    sentence = f"This AUC weights the folds by size; the table's {mean(run, 'auc'):.3f} is their plain mean."
    assert (sentence in " ".join(verdicts(Run(run)))) == explained


def test_leaving_one_sample_out_can_beat_chance_and_an_empty_model_cannot(train):
    write(*planted(2, 30, 5), row=[f"r{at}" for at in range(30)])
    keys = {"evaluation": {"kind": "column", "column": "row"}}
    assert about(train(**keys))["verdicts"]["chance"] == "better"
    assert (
        about(train(model={"kind": "elastic_net", "l1": 9, "l2": 0}, **keys))["verdicts"]["chance"]
        == "unclear"
    )


def test_sites_that_decide_the_outcome_are_not_better_than_chance(train):
    x, _ = planted(rows=80)
    site = np.arange(80) % 4
    write(x + 3 * np.eye(4, 20)[site], site % 2, site=site)
    run = train(data=SITES, evaluation={"kind": "kfold"})
    assert mean(run, "accuracy") > 0.8 and about(run)["verdicts"]["chance"] == "unclear"


def test_rounding_decides_no_verdict(train):
    x, _ = planted(rows=60, columns=3)
    write(x, np.arange(60) % 15 // 8)
    run = train(model={"kind": "elastic_net", "l1": 1, "l2": 0})
    assert about(run)["verdicts"] == {"chance": "unclear"} and "Better" not in train.result.stdout
    found = about(run)["discrimination"]
    assert found["low"] < 0.4 < found["value"] == 0.5 < 0.6 < found["high"]


def test_folds_of_one_class_do_not_inflate_the_balanced_accuracy(train):
    x, _ = planted(rows=200)
    write(x, (np.arange(200) % 100 < 3).astype(int), site=np.arange(200) // 20)
    run = train(model={"kind": "elastic_net", "l1": 1, "l2": 0}, data=SITES)
    for name in ("metrics", "chance", "environment_scores"):
        assert (table(run, name).query("metric == 'balanced_accuracy'").value == 0.5).all()


@pytest.mark.parametrize("kind", ["elastic_net", "spinn"])
def test_with_held_out_the_saved_model_is_the_one_that_was_scored(train, cli, kind):
    x, y = planted(2, 90)
    site = np.arange(90) % 3
    x[site == 2, 5] += 5 * y[site == 2]
    x[2, 0] = 500
    rows = frame(x, y, site=site)
    rows.to_csv("table.csv", index=False)
    run = train(model=SMALL[kind], data=SITES, evaluation={"held_out": [2]}, stability={"splits": 5})
    support = table(run, "support")
    assert selected(run) == set(support.query("fold_rate == 1").feature) and about(run)["rows"] == 60
    assert "those of the final fit" in train.result.stdout
    rows[site == 2].to_csv("new.csv", index=False)
    cli("predict", run, "new.csv", "--out", "p.csv")
    np.testing.assert_allclose(table(Path(), "p")["p:a"], table(run, "predictions")["p:a"], atol=1e-9)
    train(data=SITES)
    assert "those of the procedure" in train.result.stdout


def test_an_effect_means_the_same_at_each_site(train):
    x, y = planted(2, 300, 4)
    site = np.repeat([0, 1, 2], 100)
    write(np.tile(x[:100], (3, 1)) * (1 + site[:, None]) + 30 * site[:, None], np.tile(y[:100], 3), site=site)
    run = train(model={"kind": "elastic_net", "l1": 0, "l2": 0.1}, data=SITES, evaluation={"kind": "none"})
    effects = table(run, "environments")
    assert effects.effect.abs().max() <= 0.5 and effects.groupby("feature").effect.std().max() < 1e-4
    alone = np.corrcoef(x[:100, 0], y[:100])[0, 1] * y[:100].std()
    assert effects.query("feature == 'g0'").alone.tolist() == pytest.approx([alone] * 3, abs=1e-4)


def test_a_search_whose_final_fit_ran_out_of_steps_says_so(train, monkeypatch):
    x, y = planted(2, 600, 6, noise=2)
    site = np.arange(600) % 2
    x[:, 5] += y * (4 * site - 1)
    write(x, y, site=site)
    keys = {
        "model": {"kind": "invariant_search", "max_features": 2},
        "data": SITES,
        "evaluation": {"kind": "none"},
    }
    assert about(train(**keys))["stopped"] == "converged"
    monkeypatch.setattr("sparsinv.solvers.invariant.common_fit.MOST_STEPS", 2)
    assert about(train(**keys))["stopped"] == "limit" and "not converged" in train.result.stderr


def test_the_prostate_cohorts_beat_chance(train, real_data):
    data = {
        "path": str(real_data / "sites/prostate_tumour.csv.gz"),
        "target": "outcome",
        "environment": "cohort",
    }
    assert about(train(data=data, model={"kind": "elastic_net"}))["verdicts"]["chance"] == "better"
