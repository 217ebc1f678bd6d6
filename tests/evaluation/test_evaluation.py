"""Folds, scores and overlap."""

import numpy as np
import pytest
from helpers import dataset, planted, table, write
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit, StratifiedKFold

from sparsinv.errors import InputError
from sparsinv.evaluation.splits import inner_folds, outer_folds
from sparsinv.inference.overlap import agreement, nogueira
from sparsinv.models.calibration import Calibration
from sparsinv.spec.run import Evaluation


@given(
    st.sampled_from(["kfold", "holdout"]),
    st.sampled_from([0, 2, 5]),
    st.integers(6, 30),
    st.integers(0, 99),
    st.booleans(),
)
def test_no_split_divides_a_group(kind, classes, count, seed, with_sites):
    random = np.random.default_rng(seed)
    groups = np.concatenate([np.arange(count), random.integers(count, size=50 - count)]).astype(str)
    sites = random.integers(3, size=50).astype(str) if with_sites else None
    data = dataset(*planted(classes, 50, 2, seed), groups=groups, environments=sites)
    folds = outer_folds(data, Evaluation(kind=kind, repeats=2), seed)
    for fold in folds:
        inner = inner_folds(data, fold.train, 5, seed)
        assert sorted(np.concatenate([each.test for each in inner])) == list(fold.train)
        for each in [fold, *inner]:
            assert len(each.test) and not set(groups[each.train]) & set(groups[each.test])
    if kind == "kfold":
        assert sorted(np.concatenate([fold.test for fold in folds])) == list(range(50))


def test_inner_folds_hold_out_whole_environments():
    sites = np.repeat(list("abc"), 20)
    folds = inner_folds(dataset(*planted(2), environments=sites), np.arange(60), 5, 0)
    assert sorted("".join(set(sites[fold.test])) for fold in folds) == list("abc")


def test_holdout_splits_are_scikit_learns():
    folds = outer_folds(dataset(*planted(rows=71)), Evaluation(kind="holdout", repeats=30, test_size=14), 0)
    expected = ShuffleSplit(30, test_size=14, random_state=0).split(np.arange(71))
    assert [list(fold.test) for fold in folds] == [sorted(test) for _, test in expected]


@pytest.mark.parametrize(
    ("evaluation", "test", "sizes"),
    [
        ({}, False, {"2": 30, "10": 20, "x": 10}),
        ({}, True, {"test": 7}),
        ({"kind": "kfold", "folds": 3}, False, {"0": 20, "1": 20, "2": 20}),
        ({"kind": "holdout", "repeats": 2, "test_size": 0.25}, False, {"0": 15, "1": 15}),
        ({"kind": "leave_one_environment_out", "held_out": [10, "x"]}, False, {"10+x": 30}),
        ({"kind": "column", "column": "side"}, False, {"0": 30, "1": 30}),
        ({"kind": "per_environment"}, False, {"2": 30, "10": 40, "x": 50}),
        ({"kind": "per_environment"}, True, {"2": 7, "10": 7, "x": 7}),
        ({"kind": "none"}, False, {}),
    ],
)
def test_each_kind_holds_out_what_it_says(train, evaluation, test, sizes):
    x, y = planted(2, 67)
    side = {"side": np.arange(60) % 2} if "column" in evaluation else {}
    write(x[:60], y[:60], site=["2"] * 30 + ["10"] * 20 + ["x"] * 10, **side)
    write(x[60:], y[60:], "test.csv")
    run = train(data={"environment": "site"} | ({"test": "test.csv"} if test else {}), evaluation=evaluation)
    predictions, pairs = table(run, "predictions"), table(run, "overlap")
    assert list(predictions.groupby("fold", sort=False).size().items()) == list(sizes.items())
    assert all(rows["sample"].astype(int).is_monotonic_increasing for _, rows in predictions.groupby("fold"))
    assert len(pairs) == len(sizes) * (len(sizes) - 1) // 2
    assert set(pairs.across) <= {"environment" if evaluation.get("kind") == "per_environment" else "fold"}
    assert "side" not in set(table(run, "support").feature)


def test_folds_that_must_split_a_group_need_permission():
    data = dataset(
        *planted(), environments=np.repeat(list("abc"), 20), groups=np.tile(np.arange(20), 3).astype(str)
    )
    with pytest.raises(InputError, match="groups_may_span"):
        outer_folds(data, Evaluation(), 0)
    assert len(outer_folds(data, Evaluation(groups_may_span=True), 0)) == 3


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_metrics_are_scikit_learns_on_the_saved_predictions(train, classes):
    write(*planted(classes, noise=2))
    run = train()
    scores = table(run, "metrics").set_index(["fold", "metric"]).value
    for fold, rows in table(run, "predictions").groupby("fold"):
        want = {"mse": metrics.mean_squared_error, "r2": metrics.r2_score}
        if classes:
            want = {"accuracy": metrics.accuracy_score, "balanced_accuracy": metrics.balanced_accuracy_score}
            p = rows.filter(like="p:").to_numpy()
            assert scores[fold, "log_loss"] == pytest.approx(metrics.log_loss(rows.truth, p))
            auc = metrics.roc_auc_score(rows.truth, p[:, 1] if classes == 2 else p, multi_class="ovr")
            assert scores[fold, "auc"] == pytest.approx(auc)
        for name, score in want.items():
            assert scores[fold, name] == pytest.approx(score(rows.truth, rows.prediction))


def test_overlap_by_hand():
    a, b = (
        [frozenset({1, 2, 3}), frozenset({7}), frozenset()],
        [frozenset({2, 3, 4, 5}), frozenset(), frozenset()],
    )
    assert agreement(a, b) == pytest.approx((2 / 4 / 2, 2 / 5 / 2))
    assert np.isnan(agreement(a[2:], b[2:])).all()


@given(st.lists(st.frozensets(st.integers(0, 11), min_size=1, max_size=8), min_size=2, max_size=6))
def test_nogueiras_index_equals_its_pairwise_form(supports):
    picks = np.array([[column in support for column in range(12)] for support in supports], dtype=float)
    disagreement = np.mean([np.abs(a - b).mean() for i, a in enumerate(picks) for b in picks[:i]])
    expected = 1 - disagreement / (2 * picks.mean() * (1 - picks.mean()))
    assert nogueira([[support] for support in supports], 12) == pytest.approx(expected, abs=1e-12)


def test_empty_supports_have_no_overlap_and_rounding_drops_small_weights(train):
    write(*planted())
    empty = train("empty", model={"kind": "elastic_net", "l1": 100, "l2": 0})
    assert table(empty, "overlap")[["overlap", "jaccard"]].isna().all(axis=None)
    assert "selected no feature" in train.result.stderr
    keys = {"model": {"kind": "elastic_net", "l1": 0.03, "l2": 0}}
    assert table(train("exact", **keys), "overlap").overlap.mean() < 0.9
    assert (table(train("rounded", evaluation={"overlap_decimals": 0}, **keys), "overlap").overlap == 1).all()


def test_calibration_undoes_overconfidence():
    random = np.random.default_rng(0)
    logit = random.normal(0, 2, 5000)
    y = (random.random(5000) < 1 / (1 + np.exp(-logit))).astype(int)
    claimed = 1 / (1 + np.exp(-3 * np.column_stack([-logit, logit])))
    assert Calibration.fitted(claimed, y, np.ones(5000)).sharpness == pytest.approx(1 / 3, rel=0.15)


@pytest.mark.filterwarnings("ignore:The least populated class")
@given(st.integers(25, 60), st.integers(2, 6), st.integers(0, 2**32 - 1))
def test_folds_are_those_of_scikit_learn(rows, count, seed):
    random = np.random.default_rng(seed)
    x, y = planted(0, rows, 2)
    classes, sites = (
        random.choice(4, rows, p=[0.05, 0.5, 0.15, 0.3]),
        random.integers(9, size=rows).astype(str),
    )
    spec, count_of_sites = Evaluation(kind="kfold", folds=count), min(count, len(set(sites)))
    for folds, expected in (
        (outer_folds(dataset(x, y), spec, seed), KFold(count, shuffle=True, random_state=seed).split(x)),
        (
            outer_folds(dataset(x, classes), spec, seed),
            StratifiedKFold(count, shuffle=True, random_state=seed).split(x, classes),
        ),
        (
            inner_folds(dataset(x, y, environments=sites), np.arange(rows), count, seed),
            GroupKFold(count_of_sites).split(x, groups=sites),
        ),
    ):
        np.testing.assert_equal([(fold.train, fold.test) for fold in folds], list(expected))
