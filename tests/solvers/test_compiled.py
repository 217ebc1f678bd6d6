"""The compiled loops against NumPy, and against the torch trainer, whose gradients autograd checks."""

import threading

import numba
import numpy as np
import pytest
import torch
from helpers import GIVEN, design, ignore, planted
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter

from sparsinv.data.dense_loops import centred_product, deviations, standardise_transposed
from sparsinv.families.cox import survival_outcomes
from sparsinv.methods.method import Request
from sparsinv.methods.registry import method_for
from sparsinv.solvers.loops.arithmetic import falling_exp, log_one_plus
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
