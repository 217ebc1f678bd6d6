"""The linear fit with groups against skglm and its optimality conditions."""

import numba
import numpy as np
import pytest
import torch
from helpers import dataset, planted

from sparsinv.families.cox import survival_outcomes
from sparsinv.penalties.penalty import Strengths
from sparsinv.preprocess.pipeline import Pipeline
from sparsinv.preprocess.preprocessor import Preprocessor
from sparsinv.solvers.linear import working_sets
from sparsinv.solvers.linear.problem import Problem
from sparsinv.solvers.linear.solve import solve
from sparsinv.solvers.results import Stop

#: They overlap, differ in size and are not adjacent. The other columns stand alone.
GROUPS = [[0, 3, 5], [1, 2, 3, 4, 9, 12], [6, 7], [10, 11, 13, 14], [0, 1]]


def grouped_design(x, y, groups, within=0.0, **keys):
    data = dataset(x, y, feature_groups={str(at): np.array(own) for at, own in enumerate(groups)}, **keys)
    return Preprocessor(data, torch.device("cpu"), Pipeline(scale="none")).for_model("none", None, within)(
        data.train
    )


def outcome(kind, rows, columns):
    x, y = planted({"classes": 2, "many": 3}.get(kind, 0), rows, columns, noise=1.5)
    x = (x + 0.5 * x[:, -1:]) * np.resize([1, 2, 0.5], columns)
    if kind != "survival":
        return x, y, {}
    y = survival_outcomes(np.ceil(3 * np.exp(-y / 3)), np.arange(rows) % 4 > 0)
    y["stratum"] = np.arange(rows) % 3
    return x, y, {"task": "survival"}


@pytest.mark.usefixtures("linear_solver")
@pytest.mark.parametrize(
    ("kind", "l1", "within"), [("number", 0.4, 0), ("classes", 0.05, 0), ("number", 0.4, 0.4)]
)
def test_the_fit_matches_skglm_on_a_column_for_each_membership(monkeypatch, kind, l1, within):
    monkeypatch.setattr(numba.config, "DISABLE_JIT", True)  # compiling skglm takes far longer than this fit
    from skglm import datafits, penalties, solvers

    x, y, _ = outcome(kind, 50, 18)
    groups = [*GROUPS, [8], [15], [16], [17]]
    columns, sizes = np.concatenate(groups), np.array([len(own) for own in groups])
    members = np.append(0, sizes.cumsum()).astype(np.int32), np.arange(len(columns), dtype=np.int32)
    # skglm's squared error has a ½, and its classes are ±1.
    alpha, datafit, target = (
        (l1 / 2, datafits.QuadraticGroup, y)
        if kind == "number"
        else (l1, datafits.LogisticGroup, 2.0 * y - 1)
    )
    penalty = penalties.WeightedGroupL2(alpha, sizes**0.5, *members)
    if within:
        penalty = penalties.WeightedL1GroupL2(
            alpha, (1 - within) * sizes**0.5, np.full(len(columns), within), *members
        )
    # On centred features, a regression's weights do not depend on its intercept.
    solver = solvers.GroupBCD(tol=1e-6, fit_intercept=kind == "classes", ws_strategy="fixpoint")
    copied = np.asfortranarray((x - x.mean(0))[:, columns])
    copies = solver.solve(copied, target, datafit(*members), penalty)[0][: len(columns)]
    monkeypatch.setattr(numba.config, "DISABLE_JIT", False)

    (optimum,) = solve([Problem(grouped_design(x, y, GROUPS, within), Strengths(l1), 1e-4)])
    wanted = np.bincount(columns, copies)
    assert optimum.columns.tolist() == np.flatnonzero(wanted).tolist() and 2 < len(optimum.columns) < 18
    np.testing.assert_allclose(optimum.weights[:, 0], wanted[optimum.columns], atol=1e-3)


@pytest.mark.usefixtures("linear_solver")
@pytest.mark.parametrize("kind", ["number", "classes", "many", "survival"])
@pytest.mark.parametrize(("rows", "columns", "within"), [(40, 300, 0), (40, 300, 0.3), (200, 30, 0)])
def test_a_path_meets_its_optimality_conditions(monkeypatch, kind, rows, columns, within):
    monkeypatch.setattr(working_sets, "MOST_ROOM", 32)
    x, y, keys = outcome(kind, rows, columns)
    groups = [*GROUPS, *(range(at, at + 7) for at in range(20, columns - 7, 5))]
    design = grouped_design(x, y, groups, within, kept=(15,), **keys)
    inputs, features = design.usable_groups, design.features().double()
    problems = [Problem(design, Strengths(share * design.max_l1, 0, 0.01), 1e-4) for share in (0.7, 0.3, 0.1)]
    for problem, optimum in zip(problems, solve(problems), strict=True):
        assert optimum.stop is Stop.CONVERGED
        weights = features.new_zeros(len(inputs.columns), design.outputs)
        weights[optimum.by_input[0]] = optimum.by_input[1].double()
        out = features[:, optimum.columns] @ optimum.weights.double() + optimum.intercept
        residuals = design.family.gradient(out, design.y.double()) / rows
        gradient = (features.T @ residuals)[inputs.columns] + 0.01 * weights * (inputs.columns != 15)[:, None]
        # An optimum is a fixed point of the proximal gradient step.
        for label in inputs.distinct:
            own, l1 = (
                inputs.labels == label,
                problem.l1 * float(inputs.columns[inputs.labels == label][0] != 15),
            )
            moved = torch.nn.functional.softshrink(weights[own] - gradient[own], within * l1)
            moved *= (
                1 - (1 - within) * l1 * own.sum() ** 0.5 / moved.norm(dim=0).clamp_min(1e-30)
            ).clamp_min(0)
            torch.testing.assert_close(moved, weights[own], rtol=0, atol=2e-3 * problem.l1)


@pytest.mark.parametrize("within", [0, 0.3, 0.95])
def test_the_first_group_enters_at_the_critical_penalty(within):
    design = grouped_design(*outcome("many", 50, 18)[:2], [*GROUPS, [8, 15, 16, 17]], within)
    above, below = solve(
        [Problem(design, Strengths(design.max_l1 * share), 1e-4) for share in (1.001, 0.995)]
    )
    assert (len(above.groups), len(below.groups)) == (0, 1)
