"""The Cox family against statsmodels, autograd and the definitions written out pair by pair."""

import numpy as np
import pytest
import torch
from helpers import design, survival
from hypothesis import given, settings
from hypothesis import strategies as st
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.duration.survfunc import SurvfuncRight

from sparsinv.constants import FINAL_TOLERANCE
from sparsinv.families.cox import Cox, survival_outcomes
from sparsinv.families.survival_curves import cumulative_hazard, kaplan_meier
from sparsinv.models.hazards import POOLED, BaselineHazards
from sparsinv.models.linear import LinearModel
from sparsinv.penalties.penalty import Strengths
from sparsinv.solvers.linear.problem import Problem
from sparsinv.solvers.linear.solve import solve

COX = Cox()
ROWS = st.lists(
    st.tuples(st.integers(0, 5), st.booleans(), st.integers(0, 2), st.integers(-3, 3)),
    min_size=1,
    max_size=25,
)


def outcomes(rows):
    time, event, stratum, risk = map(np.array, zip(*rows, strict=True))
    return COX.within(survival_outcomes(time, event), stratum), risk.astype(float)


def efron(risk, y):
    total = risk.sum() * 0
    for time, _, stratum in np.unique(y[y["event"]]).tolist():
        at_risk = torch.tensor((y["stratum"] == stratum) & (y["time"] >= time))
        tied = at_risk & torch.tensor((y["time"] == time) & y["event"])
        for place in range(count := int(tied.sum())):
            total = total + (risk[at_risk].exp().sum() - place / count * risk[tied].exp().sum()).log()
        total = total - risk[tied].sum()
    return total


@settings(max_examples=60, derandomize=True, deadline=None)
@given(ROWS, st.sampled_from([1, 40]))
def test_loss_and_gradient_follow_efrons_definition_also_at_extreme_risks(rows, factor):
    y, risk = outcomes(rows)
    risk, targets = torch.tensor(factor * risk, requires_grad=True), torch.tensor(COX.targets(y, False)[0])
    expected, out = efron(risk, y), risk.detach()[:, None]
    torch.testing.assert_close(COX.loss(out, targets).sum(), expected.detach())
    torch.testing.assert_close(COX.gradient(out, targets)[:, 0], torch.autograd.grad(expected, risk)[0])
    hessian = torch.autograd.functional.hessian(lambda at: efron(at, y), risk.detach() / factor)
    assert torch.linalg.eigvalsh(COX.curvature(out / factor, targets)[:, 0].diag() - hessian).min() > -1e-9


@settings(max_examples=30, derandomize=True, deadline=None)
@given(ROWS)
def test_a_batch_has_its_own_risk_sets_and_padding_is_in_none(rows):
    y, risk = outcomes(rows)
    some = np.arange(len(y))[::-2].copy()
    targets = COX.targets_among(torch.tensor(COX.targets(y, False)[0]), torch.tensor([[-1, *some, -1]]))
    out = torch.tensor([9.0, *risk[some], -9.0], dtype=torch.float64)[None, :, None]
    torch.testing.assert_close(COX.loss(out, targets).sum(), efron(torch.tensor(risk[some]), y[some]))
    torch.testing.assert_close(COX.gradient(out.mT, targets.mT, 1).mT, gradient := COX.gradient(out, targets))
    assert not gradient[0, [0, -1]].any()


@settings(max_examples=60, derandomize=True, deadline=None)
@given(ROWS)
def test_harrells_and_unos_c_count_the_pairs_within_each_stratum(rows):
    y, risk = outcomes(rows)
    pairs = []
    for (time, event, stratum), own in zip(y.tolist(), risk, strict=True):
        alike = y[y["stratum"] == stratum]
        censorings = np.unique(alike["time"][~alike["event"] & (alike["time"] < time)])
        staying = np.prod(
            [
                1 - ((alike["time"] == at) & ~alike["event"]).sum() / (alike["time"] >= at).sum()
                for at in censorings
            ]
        )
        outlasting = (y["stratum"] == stratum) & ((y["time"] > time) | ((y["time"] == time) & ~y["event"]))
        pairs += [((np.sign(own - other) + 1) / 2, staying**-2) for other in risk[outlasting & event]]
    (scores,) = COX.scores([(y, risk[:, None])])
    assert bool(scores) == bool(pairs) == COX.informative(y)
    if pairs:
        right, weights = np.array(pairs).T
        assert scores["c_index"] == pytest.approx(right.mean())
        assert scores["uno_c"] == pytest.approx(np.average(right, weights=weights))


def study(rows=150, columns=4):
    random = np.random.default_rng(0)
    x, sites = random.normal(size=(rows, columns)) * 3 + 1, random.choice(["a", "b", "c"], rows)
    return x, survival(0.3 * x[:, 0] - 0.2 * x[:, 1] + (sites == "a"), decimals=1), sites


def fitted(training, strengths):
    (optimum,) = solve([Problem(training, strengths, FINAL_TOLERANCE)])
    assert optimum.stop.value == "converged"
    return LinearModel.of(training, optimum, {})


def test_the_unpenalised_fit_matches_statsmodels_with_ties_and_strata():
    x, y, sites = study()
    oracle = PHReg(y["time"], x, y["event"], strata=sites, ties="efron").fit()
    fit = fitted(design(x, y, environments=sites), Strengths())
    np.testing.assert_allclose(fit.coefficients()[0][:, 0], oracle.params, atol=1e-4)
    loss = COX.held_out_losses(x @ oracle.params[:, None], COX.within(y, sites)).sum()
    assert loss == pytest.approx(-oracle.llf)


@pytest.mark.parametrize("columns", [20, 400])
def test_a_penalised_fit_meets_its_optimality_conditions(columns):
    x, y, sites = study(80, columns)
    x, l1, l2 = (x - x.mean(0)) / x.std(0), 0.05, 0.02
    fit, weights = fitted(design(x, y, environments=sites), Strengths(l1=l1, l2=l2)), np.zeros(columns)
    weights[fit.support] = fit.coefficients()[0][:, 0]
    gradient = l2 * weights - PHReg(y["time"], x, y["event"], strata=sites, ties="efron").score(weights) / 80
    assert 2 < len(fit.support) < columns
    np.testing.assert_allclose(gradient[fit.support], -l1 * np.sign(weights[fit.support]), atol=1e-3 * l1)
    assert np.abs(gradient).max() < 1.001 * l1


def test_survival_curves_match_statsmodels():
    x, y, _ = study()
    oracle = SurvfuncRight(y["time"], y["event"])
    np.testing.assert_allclose(kaplan_meier(y["time"], y["event"]).at(oracle.surv_times), oracle.surv_prob)
    fit = PHReg(y["time"], x, y["event"], ties="breslow").fit()
    times, before_each, _ = fit.baseline_cumulative_hazard[0]
    hazard = cumulative_hazard(y["time"], y["event"], x @ fit.params)
    np.testing.assert_allclose(hazard.before(times), before_each, atol=1e-9)


def test_a_site_keeps_its_baseline_hazard_however_its_number_is_written():
    risks = np.linspace(-1, 1, 30)
    hazards = BaselineHazards.of(survival(risks), risks, np.array(["1", "2", "east"] * 10))
    names = hazards.names_for(np.array(["1.0", "02", "east", "3"]))
    assert names.tolist() == ["1", "2", "east", POOLED]
