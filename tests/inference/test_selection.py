"""Kept features, stability selection and permutations."""

import numpy as np
import pytest
from helpers import GIVEN, SMALL, about, dataset, planted, selected, table, write
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Lasso

from sparsinv.inference.chance_rates import expected_false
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
    support = table(run, "support")
    assert set(support.feature[support.cluster_rate >= facts["threshold"] - 1e-9]) == stable
    assert facts["bound"] <= 1 + 1e-9 and "are stable" in train.result.stdout


def test_near_copies_are_counted_together_and_listed_as_substitutes(train):
    x, y = planted(rows=120, columns=300, noise=1)
    x[:, 2:12] = x[:, :1] * np.resize([1, -1], 10) + 0.1 * x[:, 2:12]
    write(x, y)
    run = train(model={"kind": "elastic_net"}, stability={"splits": 15}, evaluation=FINAL)
    support, copies = table(run, "support").set_index("feature"), {f"g{at}" for at in (0, *range(2, 12))}
    (leader,) = copies.intersection(support.index[support.stable == 1])
    assert support.cluster_rate[leader] == 1 > support.stability_rate[leader] and support.stable["g1"] == 1
    assert set(support.index[support.cluster == support.cluster[leader]]) <= copies
    substitutes = table(run, "substitutes").query("feature == @leader")
    assert {leader, *substitutes.substitute} == copies
    expected = np.corrcoef(x.T)[int(leader[1:]), [int(name[1:]) for name in substitutes.substitute]]
    np.testing.assert_allclose(substitutes.correlation, expected, atol=1e-4)


def test_the_expected_number_of_false_features_matches_a_simulation():
    random, counts = np.random.default_rng(0), []
    for _ in range(40):
        x = random.normal(size=(200, 400))
        halves = np.array([random.permutation(200) < 100 for _ in range(40)]) @ x
        votes = np.bincount(np.argsort(-np.abs(halves), axis=1)[:, :10].ravel(), minlength=400)
        counts.append([(votes >= least).sum() for least in (10, 15, 20)])
    np.testing.assert_allclose(np.mean(counts, 0), expected_false(400, 10, 40)[[9, 14, 19]], rtol=0.25)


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
