"""Proximal Adam: batches, random streams, objectives and the mask's effect."""

import numpy as np
import pytest
import recipes
import torch
from helpers import GIVEN, dataset, design, ignore, planted
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter

from sparsinv.methods.method import Request
from sparsinv.methods.penalised import Penalised
from sparsinv.methods.registry import method_for
from sparsinv.preprocess.pipeline import Pipeline
from sparsinv.solvers.network.minibatches import PADDING, Layout, deal
from sparsinv.spec.model import Model

NETWORKS = ["hidden", "spinn", "sier_net"]


@pytest.fixture(params=["compiled", "torch"])
def _each_trainer(request, monkeypatch):
    """The second is what CUDA uses."""
    if request.param == "torch":
        monkeypatch.setattr("sparsinv.solvers.loops.losses.KINDS", {})


def method(keys):
    return method_for(TypeAdapter(Model).validate_python(keys))


def fit_one(keys, rows, seed=0):
    chosen = method(keys)
    (setting,) = chosen.grid(rows)
    return chosen.fit([Request(rows, setting, (seed,))], ignore)[0]


@pytest.mark.parametrize("extra", [{}, {"batch_size": 16, "ilc": {"threshold": 0.3, "over": "environment"}}])
@pytest.mark.parametrize("kind", NETWORKS)
@pytest.mark.usefixtures("_each_trainer")
def test_a_model_in_a_batch_matches_the_same_model_alone(kind, extra):
    x, y = planted(3, 64, 90)
    sites = np.array(list("aaabbcde") * 8)
    designs = [design(x, y, rows=np.arange(start, 64), environments=sites) for start in (0, 3, 20)]
    chosen = method(GIVEN[kind] | extra | {"epochs": 40 if not extra else 10})
    requests = [Request(each, chosen.grid(each)[0], (seed,)) for each in designs for seed in (1, 2)]
    together = chosen.fit(requests, ignore)
    for request, fit in zip(requests, together, strict=True):
        (alone,) = chosen.fit([request], ignore)
        assert fit.support.tolist() == alone.support.tolist()
        torch.testing.assert_close(fit.members[0].params, alone.members[0].params, atol=1e-4, rtol=0)
    assert not torch.equal(together[0].members[0].params["weight1"], together[1].members[0].params["weight1"])


@pytest.mark.parametrize("kind", NETWORKS)
@pytest.mark.usefixtures("_each_trainer")
def test_a_point_of_a_shared_path_matches_its_own_fit(kind):
    rows = design(*planted(0, 50, 30))
    chosen = method({key: value for key, value in GIVEN[kind].items() if not isinstance(value, float)})
    requests = [Request(rows, setting, (0,)) for setting in chosen.grid(rows)[2:6]]
    for request, fit in zip(requests, chosen.fit(requests, ignore), strict=True):
        (alone,) = chosen.fit([request], ignore)
        np.testing.assert_allclose(
            fit.on(rows.matrix, rows.rows), alone.on(rows.matrix, rows.rows), atol=0.02
        )


@given(st.lists(st.integers(1, 30), min_size=1, max_size=5), st.integers(1, 6), st.integers(0, 9))
def test_an_epoch_deals_each_row_once_and_votes_see_the_same_rows(sizes, batches, start):
    sites = np.random.default_rng(0).permutation(np.repeat(np.arange(len(sizes)), sizes))
    plain, blocks = Layout(1, 152, batches == 1), Layout(len(sizes), 32, batches == 1)
    steps = deal(sites, 5, range(start + 2 * batches), batches, plain)
    epoch = steps[:batches].flatten()
    assert sorted(epoch[epoch != PADDING].tolist()) == list(range(len(sites)))
    later = deal(sites, 5, range(start, start + batches), batches, blocks)
    for flat, grouped in zip(steps[start:], later, strict=False):
        assert sorted(flat[flat != PADDING].tolist()) == sorted(grouped[grouped != PADDING].tolist())
        for site, block in enumerate(grouped.view(len(sizes), -1)):
            assert (sites[block[block != PADDING].numpy()] == site).all()


@pytest.mark.parametrize("classes", [0, 3])
@pytest.mark.parametrize("kind", NETWORKS)
@pytest.mark.usefixtures("_each_trainer")
def test_the_objective_is_the_stated_one(kind, classes):
    x, y = planted(classes)
    rows, keys = design(x, y), GIVEN[kind]
    (member,) = fit_one(keys, rows).members
    p = member.params
    if kind == "sier_net":
        strengths = recipes.sier_strengths(p, keys["input_penalty"], keys["weight_penalty"], classes)
        out, penalty = (
            recipes.sier(p, rows.features(member.columns)),
            sum(s * p[n].abs().sum() for n, s in strengths.items()),
        )
    elif kind == "spinn":
        out = recipes.dense(p, rows.features(member.columns))
        penalty = keys["l1"] * p["weight0"].abs().sum() + keys["group"] * p["weight0"].norm(dim=1).sum()
        penalty += keys["ridge"] * p["weight1"].square().sum()
    else:
        out = recipes.dense(p, rows.features(member.columns), "relu")
        penalty = sum(
            keys["l1"] * p[n].abs().sum() + keys["l2"] / 2 * p[n].square().sum()
            for n in ("weight0", "weight1")
        )
    loss = recipes.mean_loss(out, torch.as_tensor(y) if classes else rows.y[:, 0])
    assert member.history[-1].objective == pytest.approx(float(loss + penalty), rel=0.02)
    assert {0, 1} <= set(member.columns.tolist()) and len(member.columns) < 20


@pytest.mark.parametrize("units", [(1, 1), (1000, 0.01)])
def test_adam_finds_the_convex_optimum_in_any_units(units):
    x, y = planted()
    rows = design(x * units[0], y * units[1], scale="none")
    keys = {"kind": "elastic_net", "l1": 0.1 * units[0] * units[1], "l2": 0.05 * units[0] ** 2}
    exact, stepped = fit_one(keys, rows), fit_one(keys | {"epochs": 600}, rows)
    assert stepped.history[-1].step == 600
    assert stepped.support.tolist() == exact.support.tolist()
    torch.testing.assert_close(
        stepped.coefficients(), exact.coefficients(), rtol=0.02, atol=2e-3 * units[1] / units[0]
    )


def flipping(classes):
    """Column 0 matters everywhere. Column 1 gives the outcome away, with a sign that differs by site."""
    random = np.random.default_rng(0)
    sites = np.repeat([0, 1, 2, 3], 100)
    x = random.normal(size=(400, 6))
    y = x[:, 0] + random.normal(size=400)
    x[:, 1] = np.array([2, 2, 2, -1])[sites] * y + random.normal(size=400)
    return design(x, (y > 0).astype(int) if classes else y, environments=sites.astype(str))


@pytest.mark.parametrize("start", [0, 0.5])
@pytest.mark.parametrize("l1", [0.02, 1e-9])
@pytest.mark.parametrize("classes", [0, 2])
def test_a_weight_that_stays_masked_ends_at_exactly_zero(classes, l1, start):
    keys = {"kind": "elastic_net", "l1": l1, "l2": 0}
    assert 1 in fit_one(keys, flipping(classes)).support
    masked = fit_one(
        keys | {"ilc": {"threshold": 1, "over": "environment", "start": start}}, flipping(classes)
    )
    assert 0 in masked.support and 1 not in masked.support


def test_with_the_penalty_inside_the_vote_a_masked_weight_stays():
    keys = {"kind": "elastic_net", "l1": 1e-3, "l2": 0}
    ilc = {"threshold": 1, "over": "environment", "order": "penalty_first"}
    plain, held = fit_one(keys, flipping(0)), fit_one(keys | {"ilc": ilc}, flipping(0))
    assert float(held.coefficients()[1]) == pytest.approx(float(plain.coefficients()[1]), rel=0.02)


def test_a_linear_classifiers_screen_is_what_the_stepwise_mask_reaches():
    rows = design(*planted(2, 80, 12))
    keys = {"kind": "elastic_net", "l1": 0.01, "l2": 0.01, "ilc": {"threshold": 0.15, "over": "sample"}}
    screened, stepped = fit_one(keys, rows), fit_one(keys | {"epochs": 800}, rows)
    assert 1 < len(screened.support) < len(fit_one(keys | {"ilc": None}, rows).support)
    assert screened.support.tolist() == stepped.support.tolist()
    torch.testing.assert_close(screened.coefficients(), stepped.coefficients(), atol=0.01, rtol=0)


def test_balanced_weights_equal_repeating_the_rare_class():
    from sparsinv.preprocess.preprocessor import Preprocessor

    x, _ = planted(rows=40)
    y = (x[:, 0] > np.sort(x[:, 0])[29]).astype(int)
    balanced = Preprocessor(dataset(x, y), torch.device("cpu"), Pipeline(scale="none")).for_model(
        "balanced", None
    )(np.arange(40))
    again = np.concatenate([np.arange(40), *[np.flatnonzero(y)] * 2])
    chosen = method(GIVEN["elastic_net"])
    first, second = chosen.fit(
        [Request(each, Penalised(), (0,)) for each in (balanced, design(x[again], y[again], "none"))], ignore
    )
    torch.testing.assert_close(first.coefficients(), second.coefficients(), atol=1e-3, rtol=0)
