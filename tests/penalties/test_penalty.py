import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import approx_fprime, minimize

from sparsinv.penalties.feature_groups import FeatureGroupPenalty
from sparsinv.penalties.group import GroupPenalty
from sparsinv.penalties.penalty import Strengths
from sparsinv.preprocess.groups import Groups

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


# Groups of three, two and one row.
LABELS = np.array([1, 1, 1, 3, 4, 4])


def by_groups(l1, group, l2, within):
    plain = GroupPenalty.on_rows([Strengths(l1, group, l2)], torch.device("cpu"))
    return FeatureGroupPenalty.on_inputs(plain, [Groups(torch.arange(6), torch.tensor(LABELS), within)], 6)


def stated(w, l1, group, l2, within):
    total = l1 * within * np.abs(w).sum() + l2 / 2 * np.square(w).sum()
    for rows in (w[label == LABELS] for label in set(LABELS)):
        by_output = np.linalg.norm(rows, axis=0).sum()
        total += len(rows) ** 0.5 * (l1 * (1 - within) * by_output + group * np.linalg.norm(rows))
    return total


def test_value_and_gradient_over_groups_of_features():
    w, numbers = np.random.default_rng(0).normal(size=(6, 2)), (0.2, 0.7, 0.4, 0.3)
    penalty, weights = by_groups(*numbers), torch.tensor(w[None]).float()
    assert float(penalty.value(weights)) == pytest.approx(stated(w, *numbers))
    numerical = approx_fprime(w.ravel(), lambda flat: stated(flat.reshape(w.shape), *numbers))
    np.testing.assert_allclose(penalty.gradient(weights).ravel(), numerical, atol=1e-5)


@pytest.mark.parametrize(
    ("l1", "group", "within", "zeros"),
    [(0, 0.2, 0, 0), (0, 1.2, 0, 4), (0.7, 0, 0, 5), (0.6, 0.3, 0.5, 7), (0.5, 9, 0, 12)],
)
def test_proximal_step_and_optimality_over_groups_of_features(l1, group, within, zeros):
    start = np.array([[2.0, -0.1, -0.3, -1.5, 0.2, 0.3], [-1.0, 0.6, 0.05, 0.1, 0.1, -0.2]]).T
    step, numbers = 0.5, (l1, group, 0.0, within)

    def objective(w):
        return ((w - start) ** 2).sum() / (2 * step) + stated(w, *numbers)

    penalty, starts = by_groups(*numbers), torch.tensor(start[None]).float().contiguous()
    got = penalty.prox_(starts.clone(), torch.tensor([[[step]]]))
    w = got[0].double().numpy()
    assert (w == 0).sum() == zeros
    # The objective is convex, so no small move of one weight, of one group or of all may lower it.
    random = np.random.default_rng(0)
    for moved in (
        *np.eye(12).reshape(12, 6, 2),
        *(each[:, None] for each in np.unique(LABELS)[:, None] == LABELS),
        1,
    ):
        assert (
            min(objective(w + 1e-3 * moved * random.normal(size=w.shape)) for _ in range(20))
            > objective(w) - 1e-8
        )
    assert penalty.violation(got, (got - starts) / step).max() < 1e-5
    for wrong in (got + 0.05, starts):
        assert penalty.violation(wrong, (wrong - starts) / step).max() > 0.01
    assert (penalty.excess(-starts / step).flatten() <= 0).tolist() == [
        not w[label == LABELS].any() for label in LABELS
    ]
