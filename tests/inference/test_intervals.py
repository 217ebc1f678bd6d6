"""The 95% intervals of held-out scores."""

import numpy as np
import pytest
from helpers import dataset, planted
from intervals import SETTINGS, coverage
from scipy.special import expit, logit, softmax
from scipy.stats import binomtest
from sklearn import metrics

from sparsinv.evaluation.splits import Fold
from sparsinv.inference.intervals import differences, intervals
from sparsinv.inference.pooling import pooled


def held(y, score, parts=None, **keys):
    data = dataset(score[:, None], y, **keys)
    predicted = np.column_stack([expit(-score), expit(score)])
    folds = [Fold("", np.setdiff1d(data.train, rows), rows) for rows in parts or [data.train]]
    return data.family, pooled(data, folds, [predicted[fold.test] for fold in folds])


def delong(y, *scores):
    """The variance of one AUC, or of the difference of two."""
    wins = [np.sign(each[y == 1, None] - each[y == 0]) / 2 for each in scores]
    pairs = wins[0] - sum(wins[1:])
    return sum(np.var(pairs.mean(axis), ddof=1) / pairs.shape[1 - axis] for axis in (0, 1))


def test_scores_and_intervals_agree_with_delong_wilson_and_scikit_learn():
    x, y = planted(2, 300, noise=2)
    score, other = x[:, 0].round(1), x[:, 0] - x[:, 1]
    family, first = held(y, score)
    found, auc = intervals(family, first), metrics.roc_auc_score(y, score)
    margin = 1.96 * delong(y, score) ** 0.5 / (auc * (1 - auc))
    assert found["auc"].value == pytest.approx(auc)
    assert [found["auc"].low, found["auc"].high] == pytest.approx(
        expit(logit(auc) + np.array([-margin, margin])), abs=0.002
    )
    (right_no, false_yes), (false_no, right_yes) = metrics.confusion_matrix(y, score > 0)
    for name, right, wrong in [
        ("sensitivity", right_yes, false_no),
        ("specificity", right_no, false_yes),
        ("ppv", right_yes, false_yes),
        ("npv", right_no, false_no),
        ("recall:0", right_no, false_yes),
    ]:
        wilson = binomtest(right, right + wrong).proportion_ci(method="wilson")
        assert found[name].value == pytest.approx(right / (right + wrong))
        assert (found[name].low, found[name].high) == pytest.approx(wilson, abs=0.001)
    gain = differences(family, held(y, other)[1], first)["auc"]
    assert gain.value == pytest.approx(metrics.roc_auc_score(y, other) - auc)
    assert gain.high - gain.value == pytest.approx(1.96 * delong(y, other, score) ** 0.5, rel=0.03)


def test_many_classes_and_numbers_have_scikit_learns_scores():
    x, y = planted(3, 90)
    data, predicted = dataset(x, y), softmax(x[:, :1] * [-1, 0, 1] + x[:, 2:5], axis=1)
    whole = [Fold("", data.train, data.train)]
    found = intervals(data.family, pooled(data, whole, [predicted]))
    assert found["auc"].value == pytest.approx(metrics.roc_auc_score(y, predicted, multi_class="ovr"))
    recalls = metrics.recall_score(y, predicted.argmax(1), average=None)
    assert [found[f"recall:{at}"].value for at in range(3)] == pytest.approx(recalls)
    data = dataset(*planted(0, 90))
    r2 = intervals(data.family, pooled(data, whole, [data.x[:, :1]]))["r2"]
    assert (
        r2.low < r2.value == pytest.approx(metrics.r2_score(data.y, data.x[:, 0])) and r2.value < r2.high < 1
    )


def test_small_folds_do_not_lower_r2():
    y = np.random.default_rng(0).normal(size=2000)
    data = dataset(y[:, None], y)
    folds = [Fold("", data.train, rows) for rows in data.train.reshape(-1, 4)]
    r2 = intervals(data.family, pooled(data, folds, [np.zeros((4, 1))] * len(folds)))["r2"]
    assert r2.low < 0 < r2.high < 0.1


def test_neither_copies_in_a_group_nor_repeated_splits_narrow_an_interval():
    x, y = planted(2, 80, noise=2)
    once = intervals(*held(y, x[:, 0]))
    grouped = held(np.tile(y, 5), np.tile(x[:, 0], 5), groups=np.tile(np.arange(80), 5).astype(str))
    for again in (grouped, held(y, x[:, 0], [np.arange(80)] * 5)):
        for name, each in intervals(*again).items():
            assert vars(each) == pytest.approx(vars(once[name]), abs=0.005)


def test_groups_whose_rows_are_independent_hardly_widen_an_interval():
    x, y = planted(2, 600, noise=2)
    plain, grouped = (
        intervals(*held(y, x[:, 0], groups=each)) for each in (None, (np.arange(600) // 20).astype(str))
    )
    ratios = [
        (grouped[name].high - grouped[name].low) / (each.high - each.low) for name, each in plain.items()
    ]
    assert 0.85 < np.mean(ratios) < 1.2


def test_a_perfect_score_is_not_certain_and_a_lone_sample_has_no_interval():
    y = np.arange(40) % 2
    found = intervals(*held(y, y - 0.5))
    assert 0.85 < found["auc"].low < 0.95 and found["auc"].high == 1 and found["sensitivity"].low < 0.85
    assert np.isnan(intervals(*held((np.arange(40) == 0).astype(int), y - 0.5))["sensitivity"].low)


def test_an_empty_model_is_at_chance_when_one_sample_is_left_out():
    y = np.arange(20) % 2
    score = logit((y.sum() - y) / 19)
    assert intervals(*held(y, score, list(np.arange(20)[:, None])))["auc"].value == 0.5


@pytest.mark.parametrize("name", ["frozen", "frozen, 40 groups of 5"])
def test_intervals_cover_the_truth(name):
    shares = coverage(SETTINGS[name], studies=400, new_rows=1000)
    assert 0.93 <= shares["auc"] <= 0.97 and 0.93 <= np.mean(list(shares.values())) <= 0.97
