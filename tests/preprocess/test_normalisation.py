"""Recognising what a table holds, and normalising within samples."""

from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import SMALL, about, dataset, frame, mean, planted, selected, table, write
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from sparsinv import ElasticNetILCClassifier
from sparsinv.methods.panel import Panel
from sparsinv.preprocess.depth import shares_to_keep
from sparsinv.preprocess.normalisation import CentredLogRatio, LogCpm, SampleRanks
from sparsinv.preprocess.pipeline import Pipeline
from sparsinv.preprocess.preprocessor import Preprocessor
from sparsinv.preprocess.ranks import Ranks, count_below
from sparsinv.preprocess.recognition import Measurement, recognised

KINDS = SMALL | {"search": {"kind": "invariant_search"}}
ONE_SPLIT = {"kind": "holdout", "repeats": 1, "test_size": 0.4, "inner_folds": 2}


def logged(rows=90, columns=80, effect=2.0, seed=0):
    """Genes with levels of their own. The first four rise or fall with the class."""
    random = np.random.default_rng(seed)
    y, levels = np.arange(rows) % 2, random.normal(3, 1.5, columns)
    levels[:4] = 3
    x = levels + 0.7 * random.normal(size=(rows, columns))
    x[:, :4] += effect * np.outer(y - 0.5, [1, -1, 1, -1])
    return x, y


def counts(x, depths):
    shares = np.exp(1.5 * x)
    return (
        np.random.default_rng(1)
        .poisson(shares / shares.sum(1, keepdims=True) * depths[:, None])
        .astype(float)
    )


def tables():
    random, x = np.random.default_rng(2), logged()[0]
    reads, normal = counts(x, random.uniform(2000, 9000, 90)), random.normal(size=x.shape)
    return {
        "counts": (reads, Measurement.COUNTS),
        "shares": (reads / reads.sum(1, keepdims=True), Measurement.ABUNDANCES),
        "intensities": (np.exp(x), Measurement.INTENSITIES),
        "logged": (x, Measurement.LOGGED),
        "estimated counts": (reads + (reads > 9) * random.random(x.shape), Measurement.COUNTS),
        "skewed units": (np.exp(normal / 2) * 10 ** random.uniform(-2, 4, 80), None),
        "proportions": (1 / (1 + np.exp(3 - x)), None),
        "few features": (x[:, :30], None),
        "centred": (normal, None),
        "shifted by site": (normal + 2 * random.normal(size=(3, 80))[np.arange(90) % 3], None),
        "two units": ((normal + 8) * np.tile([1, 1000], 40), None),
        "many units": ((normal + 4) * 10 ** random.uniform(-2, 3, 80), None),
        "standardised yes/no": (stats.zscore(random.random(x.shape) < random.uniform(0.1, 0.5, 80)), None),
        "genotypes": (random.binomial(2, random.uniform(0.1, 0.9, 80), x.shape).astype(float), None),
    }


@pytest.mark.parametrize("name", tables())
def test_a_table_is_recognised(name):
    x, kind = tables()[name]
    assert recognised(x, np.arange(90), np.arange(x.shape[1]), (np.arange(90) % 3).astype(str)) is kind


@given(st.lists(st.sampled_from([0, 1, 2, 3.5, 80, np.nan]), min_size=2, max_size=12).filter(np.nansum))
def test_the_steps_match_scipy_and_leave_other_columns(row):
    x, pools = np.array([*row, -7.0]), torch.tensor([0] * len(row) + [-1])
    ranks, cpm, clr = (
        step(pools=pools).apply(torch.tensor(x[None]))[0].numpy()
        for step in (SampleRanks, LogCpm, CentredLogRatio)
    )
    row = x[:-1]
    np.testing.assert_allclose(
        ranks[:-1], (stats.rankdata(row, nan_policy="omit") - 0.5) / np.isfinite(row).sum()
    )
    np.testing.assert_allclose(cpm[:-1], np.log2(1 + 1e6 * row / np.nansum(row)))
    filled = np.where(row == 0, row[row > 0].min() / 2, row)
    np.testing.assert_allclose(clr[:-1], np.log(filled / stats.gmean(filled, nan_policy="omit")), atol=1e-12)
    assert ranks[-1] == cpm[-1] == clr[-1] == -7


@pytest.mark.parametrize("kind", KINDS)
def test_a_panel_scores_one_sample_from_its_own_features_in_any_unit(train, cli, kind):
    x, y = logged()
    age = np.random.default_rng(3).normal(60, 9, 90)
    write(np.exp(x[:60]), y[:60], age=age[:60], site=np.arange(60) // 20)
    write(np.exp(x[60:]), y[60:], "test.csv", age=age[60:], site=3)
    data = {"test": "test.csv", "environment": "site", "keep": "age"}
    run = train(data=data, model=KINDS[kind] | {"max_features": 9})
    assert mean(run, "accuracy") > 0.85 and len(selected(run)) <= 9 and "intensities" in train.result.stderr
    other = frame(x[60:] * np.arange(1, 31)[:, None] - 5, y[60:], age=age[60:])[sorted(selected(run))]
    for rows in (30, 1):
        other[:rows].to_csv("other.csv", index=False)
        cli("predict", run, "other.csv", "--out", f"{rows}.csv")
        np.testing.assert_allclose(
            table(Path(), rows)["p:b"], table(run, "predictions")["p:b"][:rows], atol=1e-5
        )


def test_coefficients_on_the_panels_ranks_give_the_probabilities():
    x, y = logged()
    model = ElasticNetILCClassifier(max_features=8).fit(x, y, environments=np.arange(90) // 30)
    ranks = (stats.rankdata(model.transform(x), axis=1) - 0.5) / 8
    odds = np.exp(ranks @ model.coef_[0, model.get_support()] + model.intercept_)
    np.testing.assert_allclose(odds / (1 + odds), model.predict_proba(x)[:, 1], atol=1e-5)


@pytest.mark.parametrize("normalize", ["cpm", "clr"])
def test_a_model_on_shares_of_the_whole_sample_needs_all_of_it(train, cli, normalize):
    x, y = logged()
    reads = counts(x, np.full(90, 20_000))
    write(reads[:60], y[:60])
    write(reads[60:], y[60:], "test.csv")
    run = train(data={"test": "test.csv"}, preprocess={"normalize": normalize})
    assert mean(run, "accuracy") > 0.85 and "needs all of them" in " ".join(train.result.stderr.split())
    write(reads[60:] * 3, y[60:], "deeper.csv")
    cli("predict", run, "deeper.csv", "--out", "new.csv")
    np.testing.assert_allclose(table(Path(), "new")["p:b"], table(run, "predictions")["p:b"], atol=1e-5)
    frame(reads[60:], y[60:])[sorted(selected(run))].to_csv("few.csv", index=False)
    cli("predict", run, "few.csv", "--out", "few_out.csv", status=2)


@pytest.mark.parametrize("effect", [0, 2])
def test_sequencing_depth_does_not_pass_for_biology(train, effect):
    x, y = logged(160, 300, effect)
    write(counts(x, np.where(y, 1500, 6000) * np.random.default_rng(4).uniform(0.8, 1.2, 160)), y)
    run = train(model={"kind": "elastic_net", "max_features": 20}, evaluation={"folds": 4, "inner_folds": 2})
    assert "thinned" in train.result.stderr
    assert mean(run, "auc") > 0.95 if effect else abs(mean(run, "auc") - 0.5) < 0.15


def test_reads_are_thinned_only_where_depth_goes_with_the_outcome_within_sites():
    y, site = np.arange(200) % 2, np.arange(200) // 100
    depths = np.random.default_rng(0).uniform(800, 1200, 200) * 10.0**site
    assert shares_to_keep(depths, y[:, None] * 1.0, site) is None
    shares = shares_to_keep(depths * np.where(y, 1, 4), y[:, None] * 1.0, site)
    np.testing.assert_allclose(shares, np.where(y, 1, 0.25), rtol=0.05)


@pytest.mark.parametrize(
    ("keys", "normalize"),
    [
        ({"model": {"kind": "elastic_net"}}, "panel"),
        ({}, "none"),
        ({"model": {"kind": "elastic_net"}, "preprocess": {"scale": "standard"}}, "none"),
        ({"model": {"kind": "elastic_net"}, "preprocess": {"normalize": "none"}}, "none"),
        ({"preprocess": {"normalize": "panel"}}, "panel"),
    ],
)
def test_auto_leaves_a_given_objective_alone(train, keys, normalize):
    write(*logged())
    run = train(evaluation=ONE_SPLIT, **keys)
    assert about(run)["preprocess"]["normalize"] == normalize and mean(run, "accuracy") > 0.85


@pytest.mark.parametrize("normalize", ["panel", "cpm", "clr"])
def test_noise_scores_at_chance(train, normalize):
    runs, model = [], {"kind": "elastic_net", "max_features": 10}
    for seed in range(3):
        x, y = logged(200, 100, effect=0, seed=seed)
        write(np.exp(x), y, site=np.arange(200) // 50)
        runs.append(
            train(
                f"run{seed}", data={"environment": "site"}, model=model, preprocess={"normalize": normalize}
            )
        )
    assert abs(np.mean([mean(run, "auc") for run in runs]) - 0.5) < 0.08
    assert max(mean(run, "log_loss") for run in runs) < 0.72


def test_the_lasso_baseline_has_log_cpm_and_the_cap(train):
    x, y = logged()
    write(counts(x, np.random.default_rng(5).choice([2000, 200_000], 90)), y)
    run = train(model={"kind": "elastic_net", "max_features": 3}, baselines=["lasso"], evaluation=ONE_SPLIT)
    assert mean(run, "n_selected", "baseline:lasso") <= 3 and mean(run, "accuracy", "baseline:lasso") > 0.85


@pytest.mark.parametrize("name", ["age", "visits"])
def test_a_covariate_among_genes_keeps_its_own_values(train, name):
    x, y = logged(effect=0)
    write(x, y, **{name: (55 + 25 * y + 5 * np.random.default_rng(6).normal(size=90)).round()})
    run = train(model={"kind": "elastic_net", "max_features": 10}, evaluation=ONE_SPLIT)
    assert about(run)["preprocess"]["normalize"] == "panel" and mean(run, "auc") > 0.95


@pytest.mark.parametrize("most", [1, 2, 3, 5])
def test_a_short_panel_of_markers_that_rise_together_predicts(train, most):
    x, y = logged(150, effect=0)
    x[:, :4] += 2.5 * y[:, None]
    write(x, y, site=np.arange(150) // 50)
    run = train(data={"environment": "site"}, model={"kind": "elastic_net", "max_features": most})
    assert mean(run, "auc") > 0.8 and len(selected(run)) <= most


def test_a_regression_keeps_a_range_that_ranks_cannot_follow(train):
    x, site = logged(150, effect=0)[0], np.arange(150) // 50
    y = 4.0 * site + np.random.default_rng(7).normal(size=150)
    x[:, :4] += np.outer(y, [1, -1, 1, -1])
    write(x, y, site=site)
    assert (
        mean(train(data={"environment": "site"}, model={"kind": "elastic_net", "max_features": 10}), "r2")
        > 0.5
    )


def test_codes_and_failed_assays_are_not_ranked(train, cli):
    x, y = logged()
    write(x, y)
    run = train(model={"kind": "elastic_net", "max_features": 10}, evaluation={"kind": "none"})
    new = frame(x[:2], y[:2])[sorted(selected(run))]
    new.iloc[0] = 3.0
    new.to_csv("tied.csv", index=False)
    cli("predict", run, "tied.csv", "--out", "out.csv")
    assert table(Path(), "out").prediction.isna().tolist() == [True, False]
    new.iloc[1, :3] = -999
    new[1:].to_csv("codes.csv", index=False)
    assert "-999" in cli("predict", run, "codes.csv", "--out", "never.csv", status=2).stderr


def test_depth_is_named_where_the_spec_keeps_the_counts(train):
    x, y = logged(effect=0)
    write(counts(x, np.where(y, 1500, 6000)), y)
    train(evaluation={"kind": "none"})
    assert "reading depth" in " ".join(train.result.stderr.split())


def test_some_columns_of_a_ranked_panel_keep_their_ranks_within_the_whole_panel():
    x, y = planted(2, 40, 12)
    pipeline = Pipeline(normalize="panel", pools=np.zeros(12, np.int64))
    whole = Preprocessor(dataset(x, y), torch.device("cpu"), pipeline)(np.arange(40))
    panel, some = Panel.of(whole, torch.tensor([0, 1, 5]), 8).design, torch.tensor([0, 3])
    assert len(panel.sd) == 8
    assert torch.equal(panel.features(some), panel.features()[:, some])


def test_ranks_of_many_rows_with_ties_and_gaps_match_their_definition():
    x = np.random.default_rng(0).choice([0, 1, 2, 3.5, np.nan], (3000, 30))
    np.testing.assert_array_equal(count_below(x), stats.rankdata(x, axis=1, nan_policy="omit") - 0.5)
    learned, new = x[:20], x[10:40] + np.arange(30) % 2 / 2
    below = ((learned[:, None] < new) + (learned[:, None] == new) / 2).sum(0)
    expected = np.where(np.isnan(new), np.nan, below / np.isfinite(learned).sum(0))
    np.testing.assert_allclose(Ranks().fitted(lambda: [learned]).apply(new), expected)
