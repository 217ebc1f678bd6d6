"""`predict` compares new samples with the training data."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import frame, planted, table

NONE = {"kind": "none"}
X, Y = planted(2, 200, 4)
LOGS = 8 + X
SCALES = {
    "raw": 2**LOGS,
    "log10": LOGS * np.log10(2),
    "natural": LOGS * np.log(2) - 1,
    "centred": X,
    "percent": 100 * LOGS,
}


@pytest.fixture
def predict(train, cli):
    """Train on the first 100 rows of `values`, and return a function that predicts a table."""

    def trained(values, **keys):
        frame(values[:100], Y[:100]).to_csv("table.csv", index=False)
        run = train(evaluation=NONE, **keys)

        def apply(rows, *options, status=0):
            rows.to_csv("new.csv", index=False)
            Path("p.csv").unlink(missing_ok=True)
            apply.result = cli("predict", run, "new.csv", "--out", "p.csv", *options, status=status)
            return None if status else table(Path(), "p")

        return apply

    return trained


@pytest.mark.parametrize("rows", [1, 100])
@pytest.mark.parametrize("scale", ["raw", "centred", "percent"])
@pytest.mark.parametrize("model", [{"kind": "elastic_net"}, {"kind": "elastic_net", "l1": 0.02, "l2": 0}])
def test_a_file_on_another_scale_stops_unless_it_is_allowed(predict, model, scale, rows):
    apply, new = predict(LOGS, model=model), frame(SCALES[scale], Y)[100 : 100 + rows]
    apply(new, status=2)
    assert "--allow-other-scale" in apply.result.stderr and not Path("p.csv").exists()
    assert len(apply(new, "--allow-other-scale")) == rows


@pytest.mark.parametrize(
    ("trained", "new"),
    [
        (LOGS, SCALES["log10"]),
        (LOGS, SCALES["natural"]),
        (LOGS, LOGS * np.log(2)),
        (LOGS, LOGS + 2),
        (2**LOGS, LOGS),
        (X, X / 100),
        (X, 10 * X),
        (X, 0 * X),
        (LOGS, 0 * X),
        (10 ** (X - 4), 10 ** (X - 2)[:105]),
    ],
)
def test_other_logarithms_and_other_units_stop_too(predict, trained, new):
    predict(trained)(frame(new, Y[: len(new)])[100:], status=2)


@pytest.mark.parametrize(("factor", "rows"), [(12, 100), (12, 3), (1 / 12, 100)])
def test_one_feature_in_other_units_stops(predict, factor, rows):
    apply = predict(LOGS, model={"kind": "elastic_net", "l1": 0, "l2": 0.1})
    apply(frame(LOGS * [1, factor, 1, 1], Y)[100 : 100 + rows], status=2)
    assert "'g1' lay between" in apply.result.stderr


def test_ordinary_samples_one_class_alone_and_a_modest_shift_are_scored(predict):
    apply, new = predict(2**LOGS), frame(2**LOGS, Y)[100:]
    for rows in (
        new,
        new[new.y == "a"],
        frame(1.5 * 2**LOGS, Y)[100:],
        *(new[at : at + 1] for at in range(10)),
    ):
        assert apply(rows).prediction.notna().all()


def test_a_model_of_ranks_takes_any_scale(predict):
    apply = predict(LOGS, preprocess={"transform": "rank"}, model={"kind": "elastic_net"})
    assert apply(frame(2**LOGS, Y)[100:]).equals(apply(frame(LOGS, Y)[100:]))


def test_a_row_with_too_few_features_is_left_unscored(predict):
    apply, new = (
        predict(LOGS, model={"kind": "elastic_net", "l1": 0, "l2": 0.1}),
        frame(LOGS, Y)[100:104].copy(),
    )
    new.iloc[0, 1:], new.iloc[1, 2:], new.iloc[2, 1] = np.nan, np.nan, np.nan
    result = apply(new)
    assert result.prediction.isna().tolist() == result["p:a"].isna().tolist() == [True, True, False, False]
    assert result.note[1] == "Not scored: it has 1 of the model's 4 features." and pd.isna(result.note[2])


def test_a_wild_cell_is_tamed_with_a_note_and_a_code_stops(predict):
    apply, new = predict(LOGS, model={"kind": "elastic_net"}), frame(LOGS, Y)[100:].copy()
    new.iloc[3, 1] = LOGS[:, 0].max()
    expected = apply(new)
    new.iloc[3, 1] = 8123
    result = apply(new)
    assert result.note[3].startswith("Wild value: g0 is 8123") and result.note.count() == 1
    np.testing.assert_allclose(result["p:a"], expected["p:a"], atol=0.01)
    new.iloc[::9, 1] = -999
    apply(new, status=2)
    assert "--missing=-999" in apply.result.stderr
    assert "12 missing" in (apply(new.replace(8123, 8), "--missing=-999"), apply.result.stderr)[1]


def test_a_code_in_a_single_row_stops_until_an_option_settles_it(predict):
    apply = predict(LOGS, model={"kind": "elastic_net", "l1": 0, "l2": 0.1})
    new = frame(LOGS, Y)[100:101].assign(g0=-999, g1=-998)
    apply(new, status=2)
    assert "--missing=-999" in apply.result.stderr
    apply(new, "--missing=-999", status=2)
    assert apply(new, "--missing=-999,-998").prediction.notna().all()
    assert "used as it is" in apply(new, "--no-missing-codes", "--allow-other-scale").note[0]


@pytest.mark.parametrize(
    ("columns", "name"),
    [({"site": "B2", "sex": "F"}, "0"), ({"site": "B2", "tube": "T17"}, "T17"), ({"LabNo": "0417"}, "0417")],
)
def test_a_single_row_is_named_by_no_site_or_category(predict, columns, name):
    assert predict(LOGS)(frame(LOGS, Y, **{key: [value] * 200 for key, value in columns.items()})[100:101])[
        "sample"
    ].tolist() == [name]


@pytest.mark.parametrize(
    ("column", "first"), [("sample", True), ("", True), ("Patient ID", False), ("who", False)]
)
def test_the_new_files_sample_names_are_kept(predict, column, first):
    names = ["007", "010", "7"] if column != "who" else ["Ann", "Bo", "Cy"]
    new = frame(LOGS, Y)[100:103].assign(count=[5, 3, 9])
    new.insert(0 if first else 3, column, names)
    assert predict(LOGS)(new)["sample"].tolist() == names
