from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import approx_fprime, minimize

from sparsinv.penalties.group import GroupPenalty
from sparsinv.penalties.penalty import Strengths

strengths = st.sampled_from([0, 0.1, 0.5, 2])
rows = st.lists(st.integers(-300, 300).map(lambda value: value / 100), min_size=2, max_size=2)


@given(rows, strengths, strengths, st.sampled_from([0.1, 1.0]))
def test_proximal_step_equals_a_brute_force_search(row, l1, group, step):
    def objective(w):
        return (
            ((w - row) ** 2).sum(-1) / (2 * step)
            + l1 * np.abs(w).sum(-1)
            + group * np.linalg.norm(w, axis=-1)
        )

    axis = np.arange(-300, 301) / 100
    grid = np.stack(np.meshgrid(axis, axis), -1).reshape(-1, 2)
    best = minimize(objective, grid[objective(grid).argmin()], method="Nelder-Mead", tol=1e-10)

    weights = torch.tensor([[row]])
    GroupPenalty.on_rows([Strengths(l1, group)], weights.device).prox_(weights, torch.tensor(step))
    got = weights[0, 0].double().numpy()
    assert objective(got) <= best.fun + 1e-6
    np.testing.assert_allclose(got, best.x, atol=0.01)
    assert all(got[np.abs(row) < 0.99 * step * l1] == 0)


@given(st.lists(rows, min_size=1, max_size=4), strengths, strengths, strengths)
def test_value_is_the_stated_formula_and_survives_a_change_of_units(matrix, l1, group, l2):
    w, cpu = torch.tensor([matrix]), torch.device("cpu")
    penalty = Strengths(l1, group, l2)
    want = (
        l1 * np.abs(matrix).sum()
        + group * np.linalg.norm(matrix, axis=1).sum()
        + l2 / 2 * np.square(matrix).sum()
    )
    np.testing.assert_allclose(GroupPenalty.on_rows([penalty], cpu).value(w), want, rtol=1e-5)
    np.testing.assert_allclose(
        GroupPenalty.on_rows([penalty.rescaled(50, 7)], cpu).value(w / 50) * 7, want, rtol=1e-5
    )


# Groups of three, two and one column, of which none is a block.
GROUPS = np.array([4, 1, 4, 3, 1, 4])


def by_groups(l1, group, l2=0.0):
    strengths = {"l1": l1, "group": group, "l2": l2}
    tensors = {name: torch.tensor(value, dtype=torch.float64) for name, value in strengths.items()}
    return GroupPenalty(**tensors, groups=torch.tensor(GROUPS))


def stated(w, l1, group, l2=0.0):
    lengths = sum(np.linalg.norm(w[:, label == GROUPS]) for label in set(GROUPS))
    return l1 * np.abs(w).sum() + group * lengths + l2 / 2 * np.square(w).sum()


def test_value_and_gradient_over_unequal_scattered_groups():
    w, penalty = np.random.default_rng(0).normal(size=(2, 6)), by_groups(0.2, 0.7, 0.4)
    assert float(penalty.value(torch.tensor(w))) == pytest.approx(stated(w, 0.2, 0.7, 0.4))
    numerical = approx_fprime(w.ravel(), lambda flat: stated(flat.reshape(w.shape), 0.2, 0.7, 0.4))
    np.testing.assert_allclose(penalty.gradient(torch.tensor(w)).ravel(), numerical, atol=1e-5)


@pytest.mark.parametrize(("l1", "group", "dead"), [(0, 0.2, 0), (0, 1.2, 2), (0.5, 0.8, 2), (0.5, 9, 6)])
def test_proximal_step_and_optimality_over_unequal_scattered_groups(l1, group, dead):
    start, step = np.array([[2.0, 0.3, -0.1, -1.5, -0.2, 1.0], [-1.0, 0.1, 0.6, 0.4, 0.2, 0.2]]), 0.5

    def objective(w):
        return ((w - start) ** 2).sum() / (2 * step) + stated(w, l1, group)

    # A weight is zero or has its starting sign. With the signs fixed, the objective is smooth unless a
    # whole group is zero, so the search tries every choice of zero groups.
    best = np.zeros_like(start)
    for live in product([False, True], repeat=3):
        free = np.tile(np.isin(GROUPS, np.unique(GROUPS)[list(live)]), (2, 1))
        signs = np.sign(start) * free
        sizes = minimize(
            lambda sizes, signs=signs: objective(signs * sizes.reshape(start.shape)),
            np.abs(start).ravel(),
            bounds=[(0, None)] * start.size,
            tol=1e-12,
        ).x
        best = min(best, signs * sizes.reshape(start.shape), key=objective)

    penalty = by_groups(l1, group)
    got = penalty.prox_(torch.tensor(start), torch.tensor(step))
    np.testing.assert_allclose(got, best, atol=1e-4)
    assert (got == 0).all(0).sum() >= dead and (got != 0).any() == (dead < 6)
    assert penalty.violation(got, (got - torch.tensor(start)) / step).max() < 1e-9
    for wrong in (got + 0.05, torch.tensor(start)):
        assert penalty.violation(wrong, (wrong - torch.tensor(start)) / step).max() > 0.01
    excess = penalty.excess(torch.tensor(-start / step)).flatten()
    zero_groups = [not best[:, label == GROUPS].round(4).any() for label in GROUPS]
    assert (excess <= 0).tolist() == zero_groups
