"""An intercept for each environment, and tuning and calibration for a new one."""

import numpy as np
import pytest
import torch
from helpers import SMALL, about, mean, selected, table, write
from sklearn.linear_model import LinearRegression

from sparsinv import ElasticNetILCRegressor
from sparsinv.constants import ABSENT_CLASS_PROBABILITY
from sparsinv.models.calibration import Calibration, ranking_losses
from sparsinv.preprocess.alignment import alignment

SITE = np.arange(240) // 60
SITES = {"environment": "site"}
LAST = {"held_out": [3]}


def test_levels_are_those_of_an_analysis_of_covariance():
    random = np.random.default_rng(0)
    y = (random.random(240) < np.array([0.2, 0.4, 0.6, 0.8])[SITE]).astype(float)[:, None]
    x, weights = (
        random.normal(size=(240, 3)) + 2 * y + random.normal(size=(4, 3))[SITE],
        random.uniform(1, 2, 240),
    )
    found = alignment(
        lambda: torch.tensor(x).split(50), torch.tensor(y), torch.tensor(weights), SITE, has_missing=True
    )
    levels = LinearRegression(fit_intercept=False).fit(np.c_[np.eye(4)[SITE], y], x, weights).coef_[:, :4].T
    np.testing.assert_allclose(found.shifts, levels - levels.mean(0), atol=1e-10)
    assert found.variance.argmax() == levels.var(0).argmax()


@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize("kind", ["elastic_net", "spinn", "sier_net"])
def test_a_feature_that_only_tells_sites_apart_gains_nothing(train, kind, classes):
    random = np.random.default_rng(1)
    x, offset = random.normal(size=(240, 10)), np.array([-2.0, 2, 0, 0])[SITE]
    score = 1.5 * x[:, 0] + offset + 0.5 * random.normal(size=240)
    x[:, 1] = 0.3 * x[:, 1] + np.array([-2.0, 2, 0, 6])[SITE]
    write(x, np.digitize(score, {2: [0], 3: [-1, 1]}[classes]) if classes else score, site=SITE)
    run = train(data=SITES, model=SMALL[kind], evaluation=LAST)
    importance = table(run, "support").set_index("feature").importance
    assert importance.get("g1", 0) < 0.1 * importance["g0"] and "own intercept" in train.result.stderr
    assert mean(run, "auc") > 0.85 if classes else mean(run, "r2") > 0.75


def test_of_two_equal_markers_the_one_whose_level_holds_is_taken(train):
    random = np.random.default_rng(2)
    x, y = random.normal(size=(240, 10)), np.arange(240) % 2
    x[:, :2] += np.outer(y, [2, 2.4])
    x[:, 1] += np.array([-2, 2, 0, 3])[SITE]
    write(x, y, site=SITE)
    model = {"kind": "elastic_net", "max_features": 1}
    assert selected(train(data=SITES, model=model)) == {"g0"}
    assert selected(train(data=SITES, model=model | {"ilc": {}}, evaluation={"kind": "none"})) == {"g0"}


def test_shifted_sites_give_a_model_that_orders_samples_and_is_modest(train):
    random = np.random.default_rng(3)
    x, y = random.normal(size=(240, 10)), np.arange(240) % 2
    x[:, 0] += 3 * y + np.array([-9, -3, 3, 9])[SITE]
    write(x, y, site=SITE)
    run = train(data=SITES, model={"kind": "elastic_net"})
    assert "g0" in selected(run) and mean(run, "auc") > 0.9 and mean(run, "log_loss") < 0.85


@pytest.mark.filterwarnings("ignore::sparsinv.estimators.base.FitWarning")
def test_a_true_range_of_the_outcome_is_kept_as_signal():
    random = np.random.default_rng(4)
    site = np.arange(300) // 50
    y = 4.0 * site + random.normal(size=300)
    x = random.normal(size=(300, 8))
    x[:, :3] += 0.5 * y[:, None]
    model = ElasticNetILCRegressor().fit(x[site != 5], y[site != 5], environments=site[site != 5])
    assert "range is used as signal" in " ".join(model.notes_)
    assert abs(model.predict(x[site == 5]).mean() - 20) < 1


def test_the_ranking_loss_ignores_shifts_and_the_calibration_does_not():
    random = np.random.default_rng(5)
    y = np.arange(240) % 2
    score, weights = 2 * (2 * y - 1) + 2 * random.normal(size=240), np.ones(240)
    steady, shifted = (1 / (1 + np.exp(np.outer(each, [1, -1]))) for each in (score, score + 4 * SITE - 6))
    np.testing.assert_allclose(ranking_losses(steady, y, SITE), ranking_losses(shifted, y, SITE), atol=1e-6)
    sure, modest = (Calibration.for_new_environment(2 * each, y, weights, SITE) for each in (steady, shifted))
    assert 0.6 < sure.sharpness < 1.1 and modest.sharpness < 0.3 and np.ptp(modest.offsets) == 0


def test_many_environments_are_held_out_in_groups(train):
    random = np.random.default_rng(6)
    x, site = random.normal(size=(400, 5)), np.arange(400) // 4
    write(x, (x[:, 0] + random.normal(size=400) > 0).astype(int), site=site)
    run = train(data=SITES | {"group": "none"}, model={"kind": "elastic_net"})
    rows = table(run, "predictions")
    assert about(run)["evaluation"] == "environment_kfold" and rows.fold.nunique() == 5
    assert (
        rows.groupby(site[rows["sample"].astype(int)]).fold.nunique().max() == 1 and mean(run, "auc") > 0.75
    )


def test_calibration_does_not_raise_a_class_that_the_training_rows_lack():
    y, prior = np.arange(len(SITE)) % 2, np.array([0.5, 0.5, ABSENT_CLASS_PROBABILITY])
    timid = prior * np.exp(0.2 * np.eye(3)[y] - [0.1, 0.1, 0])
    timid /= timid.sum(1, keepdims=True)
    calibration = Calibration.for_new_environment(timid / prior, y, np.ones(len(y)), SITE)
    assert calibration.sharpness > 4 and calibration.apply(timid)[:, 2].max() < 1e-5
