"""The contract of every family, and a new one that is defined in this file alone."""

from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import dataset, ignore, mean, selected
from sklearn.linear_model import PoissonRegressor
from sklearn.metrics import mean_poisson_deviance
from torch.autograd.functional import hessian, jacobian

from sparsinv.arrays import namespace
from sparsinv.families.family import _FAMILIES, Family
from sparsinv.report.opening import opening
from sparsinv.report.tables import held_out
from sparsinv.runs.held_out import HeldOut
from sparsinv.runs.model_file import load_model
from sparsinv.runs.read import MODEL_FILE, Run
from sparsinv.runs.write import write_run
from sparsinv.spec.run import Spec
from sparsinv.study.study import Study


class Poisson(Family):
    """Counts. The one output is the logarithm of their mean."""

    task = "counts"
    headline = ("deviance", False)
    squared_error_name = "MSE"
    ordering = ("spearman", 0.0)

    def targets(self, y, standardise):
        return y[:, None], 0.0, 1.0

    def loss(self, out, targets, dim=-1):
        return (out.exp() - targets * out + targets.xlogy(targets) - targets).sum(dim)

    def gradient(self, out, targets, dim=-1):
        return out.exp() - targets

    def curvature(self, out, targets, dim=-1):
        return out.exp()

    def mean(self, out):
        return namespace(out).exp(out)

    def null_output(self, mean_target):
        return mean_target.log()

    def perfect(self, y):
        return y[:, None]

    def held_out_losses(self, predicted, y):
        rate = predicted[..., 0]
        return 2 * (y * np.log(np.maximum(y, 1) / rate) - y + rate)

    def scores(self, sets):
        return [{"deviance": float(self.held_out_losses(predicted, y).mean())} for y, predicted in sets]

    def summary(self, y):
        return {"mean": f"{y.mean():.4g}"}


@pytest.fixture(params=[kind for kind in _FAMILIES if not kind.relative], ids=lambda kind: kind.__name__)
def case(request):
    """A family with a loss for each row, some outcomes, their targets, and random outputs."""
    kind, random = request.param, np.random.default_rng(0)
    if kind.categorical:
        family = kind(next(classes for classes in ("ab", "abcd") if kind.accepts(classes)))
        y = np.arange(11) % len(family.classes)
    else:
        family, y = kind(), random.poisson(2, 11).astype(float)
    targets = torch.tensor(family.targets(y, standardise=True)[0])
    assert targets.shape == (len(y), len(family.output_names))
    return family, y, targets, torch.tensor(random.normal(size=targets.shape))


def test_gradient_curvature_and_coupling_are_the_derivatives_of_the_loss(case):
    family, _, targets, out = case

    def total(out):
        return family.loss(out, targets).sum()

    torch.testing.assert_close(family.gradient(out, targets), jacobian(total, out))
    by_row, coupling = torch.diag_embed(family.curvature(out, targets)), family.coupling(out)
    if coupling is not None:
        by_row -= coupling[:, :, None] * coupling[:, None] - torch.diag_embed(coupling**2)
    whole = hessian(total, out).reshape(out.numel(), -1)
    torch.testing.assert_close(torch.block_diag(*by_row), whole)


def test_any_axis_may_hold_the_outputs_and_the_arguments_are_left_alone(case):
    family, _, targets, out = case
    before = out.clone(), targets.clone()
    batch = torch.stack([out, -out])
    torch.testing.assert_close(family.loss(batch.mT, targets.T, -2)[0], family.loss(out, targets))
    torch.testing.assert_close(family.gradient(batch.mT, targets.T, -2)[0].T, family.gradient(out, targets))
    torch.testing.assert_close(family.curvature(batch.mT, targets.T, -2)[0].T, family.curvature(out, targets))
    family.mean(out)
    torch.testing.assert_close((out, targets), before)


def test_the_null_output_is_optimal_and_predicts_as_chance_does(case):
    family, y, targets, out = case
    null = family.null_output(targets.mean(0))
    assert family.gradient(null.expand_as(targets), targets).mean(0).abs().max() < 1e-9
    least = family.loss(null.expand_as(targets), targets).mean()
    # The solvers compare objectives by their ratio, so a loss must not be negative.
    assert least > 0 and (family.loss(out, targets) >= 0).all()
    assert all(family.loss((null + 0.1 * step).expand_as(targets), targets).mean() > least for step in out)
    _, centre, scale = family.targets(y, standardise=True)
    np.testing.assert_allclose(family.mean(null[None])[0] * scale + centre, family.chance(y))


def test_the_headline_score_prefers_the_truth_to_chance(case):
    family, y, _, _ = case
    chance = np.tile(family.chance(y), (len(y), 1))
    good = 0.9 * family.perfect(y) + 0.1 * chance
    name, higher_is_better = family.headline
    own, other = (scores[name] for scores in family.scores([(y, good), (y, chance)]))
    assert own > other if higher_is_better else own < other
    losses = family.held_out_losses(np.stack([good, chance]), y)
    assert losses.shape == (2, len(y)) and losses[0].mean() < losses[1].mean()
    assert {len(cells) for cells in family.prediction_cells(good)} == {len(family.prediction_columns)}


def counts_run(model, rows=240, test_rows=120):
    """Counts that depend on the first two of ten features, and the folder of a run on them."""
    random = np.random.default_rng(0)
    x = random.normal(size=(rows + test_rows, 10))
    y = random.poisson(np.exp(1 + 0.6 * x[:, 0] - 0.5 * x[:, 1])).astype(float)
    data = dataset(x, y, task="counts", test_rows=test_rows, environments=np.resize(["a", "b"], len(y)))
    keys = {"data": {"path": "unread.csv", "target": "y"}, "model": model, "baselines": [], "device": "cpu"}
    spec = Spec.model_validate(keys)
    (folder := Path("run")).mkdir()
    write_run(Study(spec, data).run(spec, lambda name: ignore), folder, 0, 0)
    return x, y, data, folder


@pytest.mark.parametrize(
    "model",
    [{"kind": "elastic_net"}, {"kind": "spinn", "hidden": [5], "l1": 0.005, "group": 0.1, "ridge": 0.001}],
    ids=["linear", "network"],
)
def test_a_new_outcome_type_is_fitted_saved_loaded_scored_and_reported(model):
    x, y, data, folder = counts_run(model)
    assert {"g0", "g1"} <= selected(folder)

    loaded = load_model(folder / MODEL_FILE)
    columns = [data.features.index(name) for name in loaded.inputs.features]
    deviance = mean_poisson_deviance(y[data.test], loaded.predict(x[data.test][:, columns])[:, 0])
    assert mean(folder, "deviance") == pytest.approx(deviance, rel=1e-4)
    true_rates = np.exp(1 + 0.6 * x[data.test, 0] - 0.5 * x[data.test, 1])
    assert deviance < 1.25 * mean_poisson_deviance(y[data.test], true_rates)

    run = Run(folder)
    assert run.about.task == "counts" and run.about.verdicts["chance"] == "better"
    assert f"the deviance is {deviance:.3f}" in opening(HeldOut(run))["Result"]
    assert next(held_out(run)).headings == ["model", "deviance", "worst env."]


def test_the_linear_solver_reaches_a_new_familys_optimum():
    x, y, data, folder = counts_run({"kind": "elastic_net", "l1": 0, "l2": 0.5})
    x = x[data.train]
    oracle = PoissonRegressor(alpha=0.5, tol=1e-8).fit((x - x.mean(0)) / x.std(0), y[data.train])
    weights, _ = load_model(folder / MODEL_FILE).fit.coefficients()
    np.testing.assert_allclose(weights[:, 0] * x.std(0), oracle.coef_, atol=1e-3)
