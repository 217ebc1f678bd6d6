"""The compiled loops against NumPy, and against the torch trainer, whose gradients autograd checks."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pytest
import torch
from helpers import GIVEN, design, ignore, planted
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter
from threadpoolctl import threadpool_info, threadpool_limits

from sparsinv.cores import threads_for_products
from sparsinv.data.dense_loops import centred_product, deviations, standardise_transposed
from sparsinv.families.cox import survival_outcomes
from sparsinv.families.risk_sets import slotted
from sparsinv.methods.method import Request
from sparsinv.methods.registry import method_for
from sparsinv.solvers.loops.arithmetic import falling_exp, log_one_plus
from sparsinv.solvers.loops.losses import COX, empty_expansion, expand, loss_of
from sparsinv.spec.model import Model

NETWORKS = {
    "tanh": GIVEN["spinn"] | {"hidden": [5, 3]},
    "sigmoid": GIVEN["spinn"] | {"activation": "sigmoid"},
    "relu": GIVEN["hidden"] | {"activation": "relu"},
    "leaky": GIVEN["hidden"] | {"activation": "leaky_relu"},
    # On all rows at once, its intercept starts at its optimum, and Adam's first step follows the rounding.
    "linear": {"kind": "elastic_net", "l1": 0.05, "l2": 0.01, "batch_size": 23},
    "sier_net": GIVEN["sier_net"] | {"layers": 2, "width": 20},
}


def fits(keys, rows, seeds=(0,), advance=ignore):
    method = method_for(TypeAdapter(Model).validate_python(keys))
    return method.fit([Request(rows, method.grid(rows)[0], (seed,)) for seed in seeds], advance)


def training_set(outcome):
    """It has more columns than the first layer takes at once, a constant column, and one that is kept."""
    x, y = planted({"classes": 2, "many": 3}.get(outcome, 0), 45, 300)
    x[:, 7] = 1
    if outcome != "survival":
        return design(x, y, kept=[20])
    return design(
        x, survival_outcomes(np.exp(-y / y.std()).round(1), np.arange(45) % 4 > 0), task="survival", kept=[20]
    )


@pytest.mark.parametrize("outcome", ["number", "classes", "many", "survival"])
@pytest.mark.parametrize("batches", [{"epochs": 45}, {"epochs": 15, "batch_size": 16}])
@pytest.mark.parametrize("network", NETWORKS)
def test_the_compiled_trainer_takes_the_same_steps_as_torch(monkeypatch, network, batches, outcome):
    rows = training_set(outcome)
    (ours,) = fits(NETWORKS[network] | batches, rows)
    monkeypatch.setattr("sparsinv.solvers.loops.losses.KINDS", {})
    (theirs,) = fits(NETWORKS[network] | batches, rows)
    assert ours.support.tolist() == theirs.support.tolist() and 20 in ours.support and 7 not in ours.support
    differences = ours.on(rows.matrix, rows.rows) - theirs.on(rows.matrix, rows.rows)
    # The level of the risks has no bearing on the loss, so it drifts with the rounding.
    assert abs(differences - (differences.mean() if outcome == "survival" else 0)).max() < 2e-3
    (history,), (expected,) = ours.histories(), theirs.histories()
    assert [(each.step, each.support) for each in history] == [(each.step, each.support) for each in expected]
    np.testing.assert_allclose(
        [each.objective for each in history], [each.objective for each in expected], rtol=1e-3
    )


@numba.njit
def loss_and_gradient(kind, targets, weights, out):
    loss = loss_of(kind, targets, weights)
    at = empty_expansion(loss)
    return expand(loss, out, at), at.gradient


@pytest.mark.parametrize("size", [1, 100, 10**4])
def test_the_cox_loss_is_exact_however_far_apart_the_risks_are(size):
    random = np.random.default_rng(size)
    time, event, site = random.integers(12, size=40), random.random(40) < 0.7, np.arange(40) % 2
    out = (size * random.normal(size=(1, 40))).astype(np.float32)
    risks, total = torch.tensor(out[0], dtype=torch.float64, requires_grad=True), 0
    for own_time, own_site in {*zip(time[event], site[event], strict=True)}:
        at_risk = (time >= own_time) & (site == own_site)
        tied = at_risk & event & (time == own_time)
        for place in range(tied.sum()):
            shares = torch.tensor(1 - tied * place / tied.sum())[at_risk]
            total = total + (risks[at_risk] + shares.log()).logsumexp(0) - risks[tied].mean()
    (total / 40).backward()
    targets = np.ascontiguousarray(slotted(time, event, site).T, np.float32)
    value, gradient = loss_and_gradient(COX, targets, np.full(40, 1 / 40, np.float32), out)
    assert value == pytest.approx(total.item() / 40, rel=1e-5)
    np.testing.assert_allclose(gradient[0], risks.grad, atol=1e-6)


def test_fits_that_overlap_in_time_leave_the_threads_as_they_were():
    def settings():
        return torch.get_num_threads(), [each["num_threads"] for each in threadpool_info()]

    with threads_for_products(1):
        pass  # it loads the libraries
    with threadpool_limits(2, "blas"):
        before, first, second = settings(), threads_for_products(1), threads_for_products(1)
        with ThreadPoolExecutor(1) as other:
            first.__enter__()
            other.submit(second.__enter__).result()
            first.__exit__(None, None, None)
            other.submit(second.__exit__, None, None, None).result()
        assert settings() == before


@pytest.fixture
def three_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    yield
    assert torch.get_num_threads() == 3
    torch.set_num_threads(before)


def test_the_number_of_cores_changes_no_digit(request):
    rows, keys = training_set("classes"), NETWORKS["sier_net"] | {"epochs": 30}
    alone = fits(keys, rows, range(4))
    request.getfixturevalue("three_threads")
    for one, other in zip(alone, fits(keys, rows, range(4)), strict=True):
        torch.testing.assert_close(one.members[0].params, other.members[0].params, atol=0, rtol=0)


@pytest.mark.usefixtures("three_threads")
def test_an_interruption_ends_the_training_on_every_core():
    def interrupt(share):
        raise KeyboardInterrupt

    threads = threading.active_count()
    with pytest.raises(KeyboardInterrupt):
        fits(NETWORKS["tanh"] | {"epochs": 10**7}, training_set("number"), range(4), interrupt)
    assert threading.active_count() == threads


def test_the_series_are_as_exact_as_float32():
    @numba.njit
    def both(values):
        return [(falling_exp(value), log_one_plus(falling_exp(value))) for value in values]

    values = np.linspace(-60, 60, 20_001, dtype=np.float32)
    exact = np.exp(-abs(values.astype(float)))
    errors = abs(np.array(both(values)) / np.column_stack([exact, np.log1p(exact)]) - 1)
    # The last digit of a large value changes its exponential by that much.
    assert (errors.max(1) < 2e-7 * (2 + abs(values))).all()


@given(st.integers(1, 40), st.integers(1, 1100), st.integers(0, 9))
def test_passes_over_some_rows_match_numpy(count, width, seed):
    random = np.random.default_rng(seed)
    x, shifts = random.normal(1e6, 1, (50, width)), random.normal(size=(3, width))
    rows, sites = random.permutation(50)[:count], random.integers(3, size=count)
    x[rows[1:], 0] = x[rows[:-1], -1] = np.nan if width > 1 else 1e6
    own = x[rows] - shifts[sites]
    pivot = own[(~np.isnan(own)).argmax(0), np.arange(width)]
    expected = pivot, np.nansum(own - pivot, 0), np.nansum((own - pivot) ** 2, 0), (~np.isnan(own)).sum(0)
    np.testing.assert_allclose(deviations(x, rows, shifts, sites), expected, atol=1e-6)
    centred, values = np.nan_to_num(own - 1e6), random.normal(size=count).astype(np.float32)
    np.testing.assert_allclose(
        centred_product(x, rows, shifts + 1e6, sites, values), values @ centred, atol=1e-6
    )
    columns = np.flatnonzero(random.random(width) < 0.9)
    factor, into = random.random(len(columns)), np.ones((len(columns), count + -count % 16), np.float32)
    standardise_transposed(x, rows, columns, shifts.take(columns, 1) + 1e6, sites, factor, into)
    np.testing.assert_allclose(into[:, :count].T, centred[:, columns] * factor, atol=1e-6)
    assert not into[:, count:].any()
