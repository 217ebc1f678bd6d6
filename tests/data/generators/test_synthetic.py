"""Each generator against its definition."""

import numpy as np
import pytest
from helpers import mean, selected, table

from sparsinv.data.generators.published import generate
from sparsinv.spec import generators as sources


@pytest.mark.parametrize("source", [each for each in sources.GENERATORS if each is not sources.StopSignal])
def test_a_seed_fixes_the_draw(source):
    first, again, other = (generate(source(rows=30, test_rows=10), seed) for seed in (0, 0, 1))
    assert np.array_equal(first.x, again.x) and not np.array_equal(first.x, other.x)
    assert len(first.test) == 10 and first.truth.support


def slopes(data, environment, outcome, inputs):
    rows = data.environments == environment
    return np.linalg.lstsq(np.column_stack([*inputs, np.ones(len(rows))])[rows], outcome[rows])[0][:-1]


def test_eills_keeps_the_causes_of_y_and_changes_its_effect():
    data = generate(sources.Eills(rows=20_000, columns=12), 0)
    x = data.x.T
    for environment in "01":
        assert slopes(data, environment, data.y, x[:3]) == pytest.approx([3, 2, -0.5], abs=0.03)
    assert slopes(data, "0", x[6], [x[2], data.y]) == pytest.approx([0.5, 1], abs=0.03)
    assert slopes(data, "1", x[6], [x[2], np.tanh(data.y)]) == pytest.approx([4, 1], abs=0.03)


def test_same_sign_shortcuts_take_each_strength_once_and_are_reversed_at_test():
    data = generate(sources.SameSign(rows=5000, columns=10, test_rows=5000), 0)
    for column in data.x.T[5:]:
        found = [slopes(data, environment, column, [data.y])[0] for environment in ("0", "1", "2", "")]
        assert sorted(found) == pytest.approx([-1, 0.3, 1, 2], abs=0.03) and found[-1] < 0


def test_shortcut_rows():
    data = generate(sources.ShortcutRows(), 0)
    assert (data.x[:, data.truth.support] == 0.3 * data.y[:, None]).all()
    others = np.sort(np.delete(data.x, data.truth.support, 1))
    rows, places = np.nonzero(np.diff(others) == 0)
    assert (np.bincount(rows) == 4).all()  # five equal values in each row
    noise = others[rows, places][::4] - 3 * data.y
    assert (noise.mean(), noise.std()) == pytest.approx((0, 1), abs=0.07)


def test_shortcut_zeros_has_no_shortcut_at_test():
    data = generate(sources.ShortcutZeros(), 0)
    np.testing.assert_allclose(data.x.sum(1), data.y * np.repeat([3.3, 0.3], 1000))


def test_spirals():
    data = generate(sources.Spirals(), 0)
    signatures = (data.x[:, 2:] * (2 * data.y[:, None] - 1))[data.train].reshape(16, 1024, 16)
    assert np.ptp(signatures, axis=1).max() == 0 and signatures[:, 0].std() == pytest.approx(1, abs=0.15)
    assert abs(np.corrcoef(data.x[data.test, 2], data.y[data.test])[0, 1]) < 0.1
    point = (data.x[:, 0] + 1j * data.x[:, 1]) / np.abs(data.x[:, 0] + 1j * data.x[:, 1]).max()
    assert np.cos(np.angle(point) - 6 * np.pi * np.abs(point) - np.pi * data.y).mean() > 0.7


def test_the_simulations_oracle_sees_the_same_draw():
    wide, narrow = (generate(sources.SpinnSimulation(columns=count), 0) for count in (50, 6))
    assert np.array_equal(wide.x[:, :6], narrow.x) and np.array_equal(wide.y, narrow.y)
    a, b, c, d, e, f = narrow.x[0]
    signal = min(a, b) * np.cos(1.5 * c + 2 * d) + b * np.exp(e + np.sin(d)) + np.sin(max(f, c)) * (e - a)
    assert narrow.truth.signal[0] == pytest.approx(signal)
    assert (narrow.y - narrow.truth.signal).std() == pytest.approx(0.865, abs=0.04)


def test_screening_has_twins_and_an_outcome_of_unit_variance():
    data = generate(sources.Screening(rho=1, rows=5000), 0)
    assert np.array_equal(data.x[:, :4], data.x[:, 4:])
    assert (data.y.std(), (data.y - data.truth.signal).std() / data.truth.signal.std()) == pytest.approx(
        (1, 0.5), abs=0.03
    )


def test_the_mask_leaves_exactly_the_invariant_columns(cli, tmp_path):
    cli("train", "shortcut_rows", "--set", "baselines=[]", "--out", "run")
    run = tmp_path / "run"
    assert [
        mean(run, name) for name in ("accuracy", "support_precision", "support_recall", "n_selected")
    ] == [1, 1, 1, 5]


def test_an_ensemble_finds_a_pure_interaction_and_varies_among_twins(train):
    model = {"kind": "easier_net", "members": 4, "layers": 2, "width": 32}
    given = {"input_penalty": 0.1, "weight_penalty": 0.005, "epochs": 200}
    run = train(data={"kind": "synthetic", "generator": "interaction"}, model=model | given)
    assert {"x1", "x2", "x3", "x4"} <= selected(run) and mean(run, "signal_mse") < 0.3
    assert mean(run, "relevant_weight") > 10 * mean(run, "irrelevant_weight")
    data = {"kind": "synthetic", "generator": "screening", "rho": 1}
    given = {"input_penalty": 0.05, "weight_penalty": 0.001, "members": 8}
    rates = table(
        train("twins", data=data, model=model | given, preprocess={"scale": "none"}), "support"
    ).member_rate
    assert len(rates) == 8 and 0.35 < rates.mean() < 0.7
