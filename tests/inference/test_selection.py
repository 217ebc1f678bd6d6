"""Kept features, stability selection and permutations."""

import numpy as np
import pytest
from helpers import GIVEN, SMALL, about, dataset, planted, selected, table, write
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Lasso

from sparsinv.inference.permutations import shuffled
from sparsinv.inference.stability import _halves

FINAL = {"kind": "none"}
KINDS = GIVEN | {"invariant_search": {"kind": "invariant_search"}}


@pytest.mark.parametrize("kind", KINDS)
def test_a_kept_feature_is_in_every_fit(train, kind):
    write(*planted(2, rows=90))
    mask = {} if kind == "invariant_search" else {"ilc": {"threshold": 0.3}}
    run = train(
        data={"keep": ["G7"]},
        model=KINDS[kind] | mask | {"max_features": 2},
        evaluation={"folds": 2},
        baselines=["lasso"],
    )
    row = table(run, "support").set_index("feature").loc["g7"]
    assert row.selected == row.fold_rate == 1 and len(selected(run)) <= 2


@pytest.mark.parametrize("model", [{}, {"epochs": 600}])
def test_a_kept_feature_has_no_penalty(train, model):
    """The lasso on what least squares on the kept feature leaves."""
    x, y = planted(0)
    write(x, y)
    run = train(
        data={"keep": "g1"},
        model={"kind": "elastic_net", "l1": 0.5, "l2": 0} | model,
        preprocess={"scale": "none"},
        evaluation=FINAL,
    )
    basis = np.column_stack([np.ones(60), x[:, 1]])
    residual = np.eye(60) - basis @ np.linalg.pinv(basis)
    weights = Lasso(0.25, tol=1e-10).fit(residual @ x, residual @ y).coef_
    weights[1] = (np.linalg.pinv(basis) @ (y - x @ weights))[1]
    found = table(run, "support").set_index("feature").coefficient
    np.testing.assert_allclose(
        [found.get(f"g{at}", 0) for at in range(20)], weights, atol=0.02 if model else 1e-3
    )


def test_keep_must_name_features_within_the_cap(train):
    write(*planted())
    train(data={"keep": ["g1", "g2"]}, model={"kind": "spinn", "max_features": 1}, status=2)
    assert "fewer than the 2 in data.keep" in train.result.stderr
    train(data={"keep": "g1", "drop": "g1"}, status=2)
    assert "not among the features" in train.result.stderr


@pytest.mark.parametrize("kind", [*SMALL, "invariant_search"])
def test_stability_selection_finds_the_planted_features(train, kind):
    write(*planted(0, rows=120, columns=60))
    model = SMALL[kind] if kind in ("elastic_net", "spinn") else KINDS[kind]
    run = train(model=model, stability={"splits": 15}, evaluation=FINAL)
    stable, facts = set(table(run, "support").query("stable == 1").feature), about(run)["stability"]
    assert {"g0", "g1"} <= stable and len(stable) <= 4
    assert facts["bound"] == pytest.approx(facts["mean_size"] ** 2 / ((2 * facts["threshold"] - 1) * 60))
    assert facts["bound"] <= 1 + 1e-9 and "are stable" in train.result.stdout


def test_stability_selection_keeps_its_bound_on_noise(train):
    counts = []
    for seed in range(8):
        random = np.random.default_rng(seed)
        write(random.normal(size=(60, 200)), random.normal(size=60))
        run = train(model={"kind": "elastic_net", "l2": 0}, stability={"splits": 25}, evaluation=FINAL)
        counts.append(table(run, "support").stable.sum())
    assert np.mean(counts) <= 1


LABELS = st.lists(
    st.tuples(st.integers(0, 7), st.integers(0, 2), st.integers(0, 1)), min_size=12, max_size=40
)


def grouped_data(rows, constant=False):
    groups, sites, y = np.array(rows).T
    sites, y = (groups % 3, groups % 2) if constant else (sites, y)
    return dataset(np.zeros((len(y), 1)), y, groups=groups.astype(str), environments=sites.astype(str))


@given(LABELS.filter(lambda rows: len({row[0] for row in rows}) >= 4))
def test_halves_are_complementary_and_keep_groups_whole(rows):
    data = grouped_data(rows)
    first, second = _halves(data, data.train, 1, np.random.default_rng(0))
    assert sorted([*first, *second]) == list(range(len(rows)))
    left, right = set(data.groups[first]), set(data.groups[second])
    assert not left & right and abs(len(left) - len(right)) <= 1


@given(LABELS, st.booleans())
def test_a_shuffle_stays_within_environments_and_keeps_a_groups_one_outcome(rows, constant):
    data = grouped_data(rows, constant)
    y = shuffled(data, np.random.default_rng(0)).y
    one_each = all(np.ptp(data.y[data.groups == group]) == 0 for group in data.groups)
    assert not one_each or all(np.ptp(y[data.groups == group]) == 0 for group in data.groups)
    units = np.unique(data.groups, return_index=True)[1] if constant else data.train
    for site in set(data.environments) if constant or not one_each else ():
        own = units[data.environments[units] == site]
        assert sorted(y[own]) == sorted(data.y[own])


def test_permutations_tell_a_signal_from_a_site_effect(train):
    x, y = planted(2, rows=80)
    write(x, y)
    assert about(train(evaluation={"permutations": 19, "folds": 2}))["permutations"]["p_value"] == 0.05
    site = np.arange(80) % 2
    write(x + 3 * site[:, None], 5 * site + np.random.default_rng(1).normal(size=80), site=site)
    run = train(data={"environment": "site"}, evaluation={"kind": "kfold", "permutations": 19, "folds": 2})
    assert about(run)["permutations"]["p_value"] > 0.1 and len(table(run, "permutations")) == 19
