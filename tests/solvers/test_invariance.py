"""The invariant search, and what is said of environments."""

import numpy as np
import pytest
from helpers import GIVEN, about, design, mean, selected, table, write
from scipy import stats
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LinearRegression

from sparsinv.solvers.invariant.evidence import Evidence
from sparsinv.solvers.invariant.search import SubsetSearch

SEARCH = {"kind": "invariant_search"}
CAUSES = {"g0", "g1", "g2"}


def world(
    classes=0,
    sizes=(200, 200, 200),
    noise=(1, 1, 1),
    offsets=(0, 0, 0),
    strengths=(0.3, 1, 2),
    seed=0,
    columns=60,
):
    """g0 to g2 cause y, and g3 is its effect."""
    random = np.random.default_rng(seed)
    site = np.repeat(np.arange(len(sizes)), sizes)
    x = random.normal(size=(len(site), columns))
    y = (
        x[:, :3] @ [1.5, -1.5, 1.2]
        + np.take(offsets, site)
        + np.take(noise, site) * random.logistic(size=len(x))
    )
    y = np.digitize(y, {2: [0], 3: [-1.2, 1.2]}[classes]) if classes else y
    x[:, 3] += np.take(strengths, site) * (y - y.mean()) * (2 if classes else 1)
    return x, y, site


def found(x, y, site, scale="standard"):
    return SubsetSearch(design(x, y, scale, environments=site.astype(str))).find()


def verdict(x, y, site):
    evidence = Evidence(y, site, x[:, :0])
    evidence.use(x)
    return evidence.judge(np.arange(x.shape[1])[None])


def test_q_is_the_wald_statistic_of_the_environments_own_fits():
    x, y, site = world(sizes=(3000, 2000), noise=(1, 2), strengths=(0.5, 0.7))
    x, coefficients, variances = x[:, :4], [], []
    for own in (site == 0, site == 1):
        fit = LinearRegression().fit(x[own], y[own])
        coefficients.append(fit.coef_)
        variances.append(np.var(y[own] - fit.predict(x[own])) * np.linalg.inv(np.cov(x[own].T) * own.sum()))
    gap, result = coefficients[0] - coefficients[1], verdict(x, y, site)
    assert result.disagreement[0] == pytest.approx(gap @ np.linalg.solve(sum(variances), gap), rel=0.01)
    assert result.degrees_of_freedom[0] == pytest.approx(4, abs=1e-3)


def test_q_for_classes_compares_the_discriminants():
    x, y, site = world(2, sizes=(3000, 2000), strengths=(0.5, 0.8))
    x, coefficients, variances = x[:, :4], [], []
    for own in (site == 0, site == 1):
        fit = LinearDiscriminantAnalysis(store_covariance=True).fit(x[own], y[own])
        theta, distance = fit.coef_[0], fit.coef_[0] @ np.diff(fit.means_, axis=0)[0]
        coefficients.append(theta)
        variances.append(
            (np.linalg.inv(fit.covariance_) * (1 / fit.priors_.prod() + distance) + np.outer(theta, theta))
            / own.sum()
        )
    gap = coefficients[0] - coefficients[1]
    assert verdict(x, y, site).disagreement[0] == pytest.approx(
        gap @ np.linalg.solve(sum(variances), gap), rel=0.02
    )


@pytest.mark.parametrize("shift", [{"noise": (0.5, 1, 3)}, {"classes": 2, "offsets": (-1.5, 0, 1)}])
def test_the_p_value_is_calibrated_for_the_true_set(shift):
    worlds = (world(sizes=(80, 150, 300), seed=seed, columns=4, **shift) for seed in range(300))
    values = np.array(
        [
            stats.chi2.sf((each := verdict(x[:, :3], y, site)).disagreement, each.degrees_of_freedom)
            for x, y, site in worlds
        ]
    )
    assert (values < 0.05).mean() < 0.09 and 0.35 < values.mean() < 0.65


@pytest.mark.parametrize(
    "shift",
    [
        {},
        {"noise": (0.3, 1, 2)},
        {"sizes": (50, 600, 150)},
        {"classes": 2},
        {"classes": 2, "offsets": (-2, 0, 1.5)},
        {"classes": 2, "noise": (0.5, 1.5, 1), "sizes": (400,) * 3},
        {"classes": 3},
        {"classes": 2, "strengths": (30, -30, 30)},
        {"classes": 2, "strengths": (10, 30, 20)},
    ],
    ids=str,
)
def test_the_causes_are_found(shift):
    assert sum(found(*world(seed=seed, **shift)).members == (0, 1, 2) for seed in range(10)) >= 8


def test_units_and_correlated_neighbours_change_nothing():
    x, y, site = world()
    x[:, 4:10] += 2 * x[:, [0, 1, 2] * 2]
    units = np.random.default_rng(1).lognormal(0, 3, x.shape[1])
    assert found(x, y, site).members == found((x + 50) * units, y, site, "none").members == (0, 1, 2)


@pytest.mark.parametrize("generator", ["eills", "same_sign", "structural"])
def test_a_generators_support_is_found_and_holds_where_the_lasso_does_not(train, generator):
    run = train(
        data={"kind": "synthetic", "generator": generator, "columns": 100},
        model=SEARCH,
        baselines=["lasso"],
        seed=1,
    )
    assert mean(run, "support_precision") == mean(run, "support_recall") == 1
    assert mean(run, "mse") < mean(run, "mse", "baseline:lasso") / 1.5
    assert about(run)["invariance"]["p_value"] > 0.005 and "after selection" in train.result.stdout


def run_on(train, x, y, site, model=SEARCH, **keys):
    write(x, y, site=site)
    return train(
        data={"environment": "site", **keys.pop("data", {})},
        model=model,
        **{"evaluation": {"kind": "none"}} | keys,
    )


def test_without_a_shift_it_is_a_good_sparse_model(train):
    assert (
        selected(run_on(train, *world(strengths=(0, 0, 0)))) == CAUSES and "too alike" in train.result.stderr
    )
    random = np.random.default_rng(0)
    x = random.normal(size=(240, 60))
    run = run_on(
        train,
        x,
        0.25 * x[:, :25].sum(1) + random.normal(size=240),
        np.arange(240) % 3,
        evaluation={},
        baselines=["lasso"],
    )
    assert len(selected(run)) > 15 and mean(run, "mse") < 1.1 * mean(run, "mse", "baseline:lasso")


def test_it_says_when_no_invariant_set_predicts(train):
    x, y, site = world(strengths=(1, -1, 0.2))
    assert not selected(run_on(train, x[:, 3:], y, site)) and "No invariant set" in train.result.stderr
    x, y, site = world()
    assert "g0" in selected(run_on(train, x[:, 3:], y, site)) and "so this is that lasso" in " ".join(
        train.result.stderr.split()
    )
    assert not selected(run_on(train, x[:, 3:], y, site, GIVEN["spinn"] | {"select": "invariant"}))


def test_a_shortcut_whose_sign_flips_is_a_shift_too(train):
    x, y, site = world(sizes=(200, 200), strengths=(-1, 1))
    run = run_on(train, x, y, site)
    assert selected(run) == CAUSES and about(run)["invariance"]["rejected"] == ["g3"]
    assert not selected(run_on(train, x[:, 3:], y, site)) and "No invariant set" in train.result.stderr


def test_it_says_when_an_environment_is_confounded_with_the_outcome(train):
    x, y, site = world(2)
    run_on(train, x, np.where(site == 0, 1, y), site)
    assert "confounded with the outcome: '0' hold(s) only one class" in train.result.stderr
    run_on(train, x, y, y)
    assert "could not be tested" in train.result.stderr


def test_gamma_zero_max_features_and_keep(train):
    assert "g3" in selected(run_on(train, *world(), SEARCH | {"gamma": 0}))
    chosen = selected(run_on(train, *world(), SEARCH | {"max_features": 3}, data={"keep": ["g9"]}))
    assert len(chosen) == 3 and "g9" in chosen and chosen - {"g9"} < CAUSES


@pytest.mark.parametrize("kind", ["spinn", "sier_net", "easier_net"])
def test_a_network_is_fitted_on_what_the_search_picks_in_each_fold(train, kind):
    run = run_on(
        train,
        *world(sizes=(250,) * 3, strengths=(-1, 0.5, 2)),
        GIVEN[kind] | {"select": "invariant"},
        evaluation={},
    )
    assert set(table(run, "support").feature) == CAUSES and mean(run, "r2") > 0.5


def test_effects_and_the_worst_environment(train):
    x, y, site = world(strengths=(-1, 1, 2), columns=6)
    run = run_on(train, x, y, site, GIVEN["elastic_net"] | {"l1": 1e-4}, evaluation={})
    effects = table(run, "environments")
    assert effects.query("feature == 'g3'").sign.tolist() == [-1, 1, 1]
    own = effects.query("environment == 1").sort_values("feature")
    x, y = x[site == 1], y[site == 1]
    others = [np.delete(x, at, 1) for at in range(6)]
    unexplained = [
        (x[:, at] - LinearRegression().fit(each, x[:, at]).predict(each)).std()
        for at, each in enumerate(others)
    ]
    np.testing.assert_allclose(own.effect, LinearRegression().fit(x, y).coef_ * unexplained, atol=1e-4)
    scores = table(run, "environment_scores").query("metric == 'mse'")
    assert scores.value.tolist() == table(run, "metrics").query("metric == 'mse'").value.tolist()
    assert "The worst environment is 0" in train.result.stdout
