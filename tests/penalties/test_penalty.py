import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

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
