"""Every kind, from the command line."""

import numpy as np
import pytest
from helpers import GIVEN, SMALL, TASKS, about, mean, planted, selected, table, write

CSVS = ("metrics", "predictions", "support", "overlap", "history")
TWO_FOLDS = {"kind": "kfold", "folds": 2, "inner_folds": 3}


@pytest.mark.parametrize("classes", TASKS.values())
@pytest.mark.parametrize("kind", SMALL)
def test_defaults_find_planted_features_and_the_saved_model_predicts_alike(train, cli, kind, classes):
    x, y = planted(classes, 200, 30)
    write(x[:120], y[:120])
    write(x[120:], y[120:], "test.csv")
    run = train(model=SMALL[kind], data={"test": "test.csv"})
    assert set(table(run, "support").feature[:2]) == {"g0", "g1"}
    assert mean(run, "accuracy") > 0.8 if classes else mean(run, "r2") > 0.93
    cli("predict", run, "test.csv", "--out", "new.csv")
    assert table(run.parent, "new").equals(table(run, "predictions").drop(columns=["fold", "truth"]))


@pytest.mark.parametrize("kind", SMALL)
def test_auto_needs_no_number_whatever_the_units(train, kind):
    x, y = planted(0, 150, 15)
    write(1e5 * x + 1e7, 1e-6 * y + 1)
    run = train(model=SMALL[kind], preprocess={"scale": "none"}, evaluation={"kind": "holdout", "repeats": 1})
    assert mean(run, "r2") > 0.9


@pytest.mark.parametrize("kind", SMALL)
def test_pure_noise_scores_at_chance(train, kind):
    random = np.random.default_rng(3)
    write(random.normal(size=(60, 5000)).round(3), np.arange(60) % 2)
    run = train(model=SMALL[kind], evaluation={"folds": 3, "inner_folds": 3})
    assert abs(mean(run, "accuracy") - 0.5) < 0.17  # 2.6 standard errors
    assert mean(run, "log_loss") > 0.6


@pytest.mark.parametrize("kind", ["elastic_net", "spinn", "easier_net"])
def test_held_out_labels_change_nothing_that_is_predicted(train, kind):
    x, y = planted(2, 60, 25)
    x[::7, 0] = np.nan
    half = np.arange(60) % 2
    keys = {"model": SMALL[kind], "evaluation": {"kind": "column", "column": "half", "inner_folds": 2}}
    write(x, y, half=half)
    first = table(train("first", **keys), "predictions").query("fold == '1'")
    # Nor do the other held-out rows' features, through scaling or imputing.
    x[1] = 1000
    write(x, np.where(half, 1 - y, y), half=half)
    second = table(train("second", **keys), "predictions").query("fold == '1'")
    np.testing.assert_allclose(first["p:a"][1:], second["p:a"][1:], atol=1e-3)


@pytest.mark.parametrize("over", ["sample", "environment"])
@pytest.mark.parametrize("kind", GIVEN)
def test_a_threshold_of_zero_is_no_ilc_and_a_higher_one_masks(train, kind, over):
    write(*planted(3), site=["a"] * 30 + ["b"] * 20 + ["c"] * 10)
    keys = {"data": {"environment": "site"}, "evaluation": {"kind": "holdout", "repeats": 1}}
    plain = train("plain", model=GIVEN[kind], **keys)
    zero = train("zero", model=GIVEN[kind] | {"ilc": {"threshold": 0, "over": over, "rescale": True}}, **keys)
    for name in ("predictions", "support"):
        assert table(plain, name).equals(table(zero, name))
    masked = train("masked", model=GIVEN[kind] | {"ilc": {"threshold": 0.4, "over": over}}, **keys)
    assert table(masked, "history").kept.min() < 0.9
    assert not table(plain, "predictions").equals(table(masked, "predictions"))


@pytest.mark.parametrize("kind", ["elastic_net", "spinn", "sier_net"])
def test_an_automatic_threshold_also_tries_zero(train, kind):
    write(*planted(2, 80, 10), site=np.arange(80) % 4)
    evaluation = {"kind": "none", "inner_folds": 2}
    run = train(model=SMALL[kind] | {"ilc": {}}, data={"environment": "site"}, evaluation=evaluation)
    assert set(table(run, "tuning").threshold) == {0, 0.5, 1}
    assert {"g0", "g1"} <= selected(run)
    assert "over: environment" in (run / "spec.yaml").read_text()


def test_the_mask_starts_when_it_is_told_to(train):
    write(*planted(2))
    model = GIVEN["spinn"] | {"epochs": 100, "batch_size": 30, "ilc": {"threshold": 0.5, "start": 0.7}}
    history = table(train(model=model, evaluation={"kind": "none"}), "history")
    assert (history.step.max(), history.query("kept == 1").step.max()) == (200, 140)


@pytest.mark.parametrize("models", [SMALL, GIVEN], ids=["auto", "given"])
@pytest.mark.parametrize("kind", SMALL)
def test_max_features_caps_every_fit(train, kind, models):
    x, _ = planted(0, 80, 20)
    write(x, x[:, :8] @ np.array([3, 3, 3, 1, 1, 1, 1, 1]))
    run = train(
        model=models[kind] | {"max_features": 3},
        evaluation={"kind": "holdout", "repeats": 1, "inner_folds": 2},
    )
    assert selected(run) == {"g0", "g1", "g2"}
    assert mean(run, "n_selected") <= 3


@pytest.mark.parametrize("kind", ["elastic_net", "easier_net"])
def test_the_same_spec_gives_the_same_files_and_runs_again_from_its_folder(train, cli, kind):
    write(*planted(2))
    first = train("first", model=SMALL[kind], evaluation=TWO_FOLDS, baselines=["lasso"])
    cli("train", first / "spec.yaml", "--out", "second")
    cli("train", first / "spec.yaml", "--out", "third", "--set", "seed=1")
    for name in CSVS:
        assert (first / f"{name}.csv").read_bytes() == (first.parent / "second" / f"{name}.csv").read_bytes()
    assert not table(first, "predictions").equals(table(first.parent / "third", "predictions"))


def test_a_diverged_fit_fails_and_leaves_no_run(train):
    write(*planted())
    run = train(model=GIVEN["hidden"] | {"learning_rate": 1e12, "epochs": 30}, status=1)
    assert "diverged" in train.result.stderr and not run.exists()


def test_too_few_epochs_are_reported(train):
    write(*planted())
    run = train(model=GIVEN["spinn"] | {"epochs": 5})
    assert "Raise model.epochs" in train.result.stderr and about(run)["stopped"] == "limit"


def test_an_ensemble_reports_its_members_and_layers(train):
    x, _ = planted(rows=300, columns=10)
    write(x, x[:, 0] * x[:, 1])
    run = train(model=GIVEN["easier_net"] | {"layers": 2}, evaluation={"kind": "none"})
    support, layers = table(run, "support").set_index("feature"), table(run, "layers")
    assert support.member_rate[["g0", "g1"]].tolist() == [1, 1]
    assert len(layers) == 3 * 3 and (layers.depth >= 1).all()
    # A product has no linear part.
    assert (layers.query("layer == 0").share < 0.05).all() and (
        layers.query("share > 0 and layer > 0").live_units > 0
    ).all()
    assert (layers.query("layer > depth").share == 0).all()


@pytest.mark.parametrize("classes", TASKS.values())
def test_baselines_are_scored_on_the_same_folds(train, classes):
    write(*planted(classes, 120, 6))
    names = ["lasso", "ridge", "additive", "forest", "boosting"]
    run = train(baselines=names, evaluation={"kind": "holdout", "repeats": 1, "inner_folds": 2})
    for name in names:
        assert mean(run, "accuracy" if classes else "r2", f"baseline:{name}") > 0.65, name
    assert set(about(run)["differences"]) == {"chance", *names}


def test_the_additive_baseline_bends_and_the_report_says_when_a_baseline_wins(train):
    x, _ = planted(rows=300, columns=10)
    write(x, np.abs(x[:, 0]) + np.tanh(2 * x[:, 1]))
    run = train(baselines=["additive"])
    assert mean(run, "r2", "baseline:additive") > 0.9 > mean(run, "r2") + 0.2
    assert "Worse than additive" in train.result.stdout and "Better than chance" in train.result.stdout


def test_members_of_a_tuned_ensemble_keep_one_of_two_identical_features(train):
    x, y = planted(rows=100, columns=6)
    x[:, 2], x[:, 3] = x[:, 0], 5 - 3 * x[:, 1]
    write(x, y)
    model = SMALL["easier_net"] | {"members": 24}
    run = train(model=model, evaluation={"kind": "holdout", "repeats": 1, "sizes": False})
    rates = table(run, "support").set_index("feature").member_rate
    assert rates.g0 + rates.g2 == rates.g1 + rates.g3 == pytest.approx(1)
    assert rates[["g0", "g1", "g2", "g3"]].between(0.2, 0.8).all() and mean(run, "r2") > 0.9
