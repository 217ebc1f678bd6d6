"""Cells that are not what they seem: wild ones, codes, blanks, giveaways and rounding."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import SMALL, about, frame, mean, planted, selected, table, write
from hypothesis import given
from hypothesis import strategies as st

from sparsinv.data.outliers import constant_up_to_rounding, wild_cells
from sparsinv.data.tables.read import read_tabular
from sparsinv.errors import InputError
from sparsinv.spec.tables import TableData

AUTO = {"kind": "elastic_net"}
NONE = {"kind": "none"}


def read(**keys):
    return read_tabular(TableData(**{"path": "table.csv", "target": "y"} | keys), None)


@pytest.mark.parametrize(
    "model", [AUTO, SMALL["spinn"], {"kind": "invariant_search"}], ids=lambda each: each["kind"]
)
def test_one_wild_cell_is_named_and_ruins_no_fit(train, model):
    x, y = planted(0, 100)
    x[7, 0] = 4238
    write(x, y)
    run = train(model=model, baselines=["lasso"], evaluation={"folds": 2, "inner_folds": 3})
    assert mean(run, "r2") > 0.85 and mean(run, "r2", "baseline:lasso") > 0.85
    assert "'g0' of line 9 in table.csv is 4238" in train.result.stderr


def test_a_wild_outcome_is_named_and_ruins_no_fit(train):
    x, y = planted(0, 100)
    y[7] = 4238
    write(x, y)
    support = table(train(model=AUTO, evaluation=NONE), "support").set_index("feature")
    assert support.coefficient[["g0", "g1"]].tolist() == pytest.approx([2, -1.5], abs=0.35)
    assert "the outcome of line 9 in table.csv is 4238" in train.result.stderr


@given(st.integers(0, 999), st.integers(40, 400), st.sampled_from([-1, 1]), st.integers(1, 3))
def test_slips_are_wild_and_a_shifted_site_or_a_rare_class_is_not(seed, rows, sign, count):
    x = np.random.default_rng(seed).normal(size=(rows, 5))
    x[:count, 0] = sign * 1e4 * np.arange(1, count + 1)
    x[:10, 1] += 1000
    x[10:13, [2, 4]] += 30
    x[::7, 3] = np.nan
    wild = wild_cells(x, np.zeros(5, dtype=bool))
    assert sorted(wild.rows) == list(range(count)) and not wild.columns.any()
    assert (wild.tamed == sign * (sign * x[count:, 0]).max()).all()


@pytest.mark.parametrize("count", [3, 4, 5])
@pytest.mark.parametrize("factor", [10, 100])
def test_several_lost_decimal_points_in_one_column_ruin_no_fit(train, count, factor):
    x, y = planted(0, 100)
    x += 8
    x[: 7 * count : 7, 0] *= factor
    write(x, y)
    support = table(train(model=AUTO, evaluation=NONE), "support").set_index("feature")
    assert support.coefficient["g0"] > 1 and f"{count} value(s) lie far" in train.result.stderr


def test_far_values_in_a_table_of_counts_get_one_short_line_at_most(train):
    write(np.random.default_rng(0).lognormal(2, 2, (60, 100)).round(), np.arange(60) % 2)
    train(model=AUTO, evaluation=NONE)
    assert "long tails" in train.result.stderr and "slip" not in train.result.stderr
    train(evaluation=NONE)
    assert "far " not in train.result.stderr


@pytest.mark.parametrize(("column", "code"), [("g0", -999), ("g0", 9999), ("g0", -99.0), ("y", -999)])
def test_a_code_for_missing_stops_until_the_spec_settles_it(train, cli, column, code):
    rows = frame(*planted(0, 100))
    rows.loc[::15, column] = code
    rows.to_csv("table.csv", index=False)
    train(status=2)
    assert f"column '{column}': {code:g} looks like a code" in train.result.stderr
    assert "data.missing" in train.result.stderr
    run = train(data={"missing": code})
    assert mean(run, "r2") > 0.85
    cli("predict", run, "table.csv", "--out", "p.csv")
    assert table(Path(), "p").prediction.abs().max() < 10
    assert code in np.append(read(missing=[]).x, read(missing=[]).y)


RANDOM = np.random.default_rng(0)
COLUMNS = {
    "normal": RANDOM.normal(size=90).round(3),
    "age": RANDOM.integers(20, 85, 90),
    "cholesterol": RANDOM.normal(300, 80, 90).round(1),
    "score": RANDOM.integers(1, 6, 90),
    "yes or no": RANDOM.integers(0, 2, 90),
}


@pytest.mark.parametrize(
    ("kind", "codes"),
    [
        ("normal", [-999, -998]),
        ("normal", [-999, 999]),
        ("score", [99, 98]),
        ("score", [-9, -8]),
        ("yes or no", [9, 8]),
        ("cholesterol", [-666]),
        ("normal", [-1000]),
        ("normal", [1e30]),
        ("age", [-1]),
        ("cholesterol", [-9]),
    ],
)
def test_codes_are_found_beside_each_other_unlisted_and_in_a_few_cells(kind, codes):
    values = COLUMNS[kind].astype(float)
    values[: 3 * len(codes)] = codes * 3
    write(*planted(2, 90), v=values)
    with pytest.raises(InputError, match=re.escape(f"column 'v': {codes[0]:g} looks like a code")):
        read()
    assert np.isnan(read(missing=codes).x).sum() == 3 * len(codes)


def test_a_9_in_a_yes_or_no_outcome_is_a_code():
    x, y = planted(2)
    frame(x, y).assign(y=np.where(np.arange(60) < 2, 9, y)).to_csv("table.csv", index=False)
    with pytest.raises(InputError, match="column 'y': 9 looks like a code"):
        read()
    assert read(missing=[9]).classes == ["0", "1"]


@pytest.mark.parametrize("values", [[6, 7, 9], [-1, 0, 1, 2], [0, 1, 10, 1000], [1, 2, 3, 4, 5, 7, 8, 9]])
def test_scores_and_doses_are_no_codes(values):
    write(*planted(2, 96), v=values * (96 // len(values)))
    assert "v" in read().features


def test_the_logarithm_of_a_zero_count_is_no_code():
    random = np.random.default_rng(0)
    counts = random.negative_binomial(2, 2 / (2 + random.lognormal(1.5, 1.5, 500)), (60, 500))
    write(np.log2(counts + 0.5), np.arange(60) % 2)
    assert (read().x == -1).any()


def test_a_gene_called_ids_is_a_feature():
    counts = np.random.default_rng(0).poisson(50, (3, 60))
    write(*planted(2), IDS=counts[0], Ids=counts[1], ids=counts[2])
    assert read().features[:3] == ["IDS", "Ids", "g0"]


def test_counts_that_end_at_9_or_99_are_no_codes():
    random = np.random.default_rng(0)
    counts = random.negative_binomial(1, 1 / (1 + random.lognormal(0, 2, 20_000)), (30, 20_000))
    write(counts, np.arange(30) % 2)
    assert read().x.shape == (30, 20_000)


def test_words_can_be_declared_missing():
    rows = frame(*planted(0)).astype(object)
    rows.loc[3, "g0"], rows.loc[:39, "y"] = "N.D.", "unknown"
    rows.to_csv("table.csv", index=False)
    with pytest.raises(InputError, match=r"data\.missing"):
        read()
    assert read(missing=["n.d.", "Unknown"]).x.shape == (20, 20)


@pytest.mark.parametrize("word", ["NULL", "None", "-"])
def test_numbers_among_many_nulls_are_a_regression(word):
    rows = frame(*planted(0)).astype(object)
    rows.loc[:39, "y"] = word
    rows.to_csv("table.csv", index=False)
    assert (len((data := read()).y), data.classes) == (20, [])


@pytest.mark.parametrize("word", ["NA", "n/a", "?", "NULL", ""])
def test_an_environment_that_is_missing_stops_the_run(word):
    write(*planted(), site=["a", "b", word] * 20)
    with pytest.raises(InputError, match="line 4, column 'site'"):
        read(environment="site")


@pytest.mark.parametrize("rows", [40, 4000], ids=["cell by cell", "in blocks"])
def test_blanks_that_may_be_zeros_stop_until_the_spec_settles_it(train, cli, rows):
    random, y = np.random.default_rng(0), np.arange(rows) % 2
    counts = random.poisson(20, (rows, 10)) * (random.random((rows, 10)) < 0.3)
    counts[:, 3] = y * random.poisson(40, rows)
    cells = frame(counts, y).astype(object).replace(0, "")
    cells.loc[rows - 1, "g5"] = "NA"
    cells.to_csv("table.csv", index=False)
    train(status=2)
    assert "data.blank: zero" in train.result.stderr
    expected = counts.astype(float)
    expected[-1, 5] = np.nan
    np.testing.assert_array_equal(read(blank="zero").x, expected)
    run = train(data={"blank": "zero"}, evaluation=NONE)
    cli("predict", run, "table.csv", "--out", "p.csv")
    assert "g3" in selected(run) and (table(Path(), "p").prediction == cells.y).all()


def test_a_few_blanks_among_positive_measurements_are_missing():
    x, y = planted(2)
    write(np.where(np.random.default_rng(1).random(x.shape) < 0.15, np.nan, np.exp(x)), y)
    assert np.isnan(read().x).any()


@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize("share", [1, 0.5])
def test_a_column_recorded_because_of_the_outcome_is_left_out(classes, share):
    x, y = planted(classes, 200)
    random = np.random.default_rng(1)
    recorded = (y > np.median(y) if not classes else y == 1) & (random.random(200) < share)
    x[random.random(x.shape) < 0.2] = np.nan
    write(x, y, size=np.where(recorded, random.normal(20, 3, 200), np.nan))
    data = read()
    assert data.features == [f"g{at}" for at in range(20)]
    assert "Left out column 'size': whether it was recorded" in " ".join(data.notes)
    assert "size" in read(keep="size").features


@pytest.mark.parametrize("cause", ["site", "rare class", "detection"])
def test_gaps_that_have_another_cause_leave_the_feature_in(cause):
    random, site = np.random.default_rng(0), np.arange(200) // 100
    y = (random.random(200) < 0.1 + 0.8 * site).astype(int)
    y[:3] = 2
    marker = random.normal(5 + 2 * (y == 1), 1)
    gaps = {"site": site == 1, "rare class": y == 2, "detection": marker < 5.6}[cause]
    write(planted(rows=200)[0], y, marker=np.where(gaps, np.nan, marker), site=site)
    assert "marker" in read(environment="site").features


@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize("slip", [0, np.nan, 2, 40])
def test_a_copy_of_the_outcome_is_left_out_despite_a_gap_or_an_odd_cell(classes, slip):
    x, y = planted(classes)
    write(x, y, dx=2 * y + 1 + np.where(np.arange(60) == 5, slip, 0))
    data = read()
    assert "dx" not in data.features and "'dx': it is a copy of the outcome" in " ".join(data.notes)


@pytest.mark.parametrize("preprocess", [{}, {"transform": "rank"}, {"scale": "per_environment"}])
def test_a_column_that_is_constant_up_to_rounding_is_constant(train, preprocess):
    x, y = planted(0, 80)
    write(x, y, total=1 + 2.2e-16 * np.sign(y))
    run = train(model=AUTO, preprocess=preprocess, evaluation=NONE)
    assert "total" not in selected(run) and "cannot be selected: 'total'" in train.result.stderr


def test_rounding_is_told_from_large_offsets_and_tiny_units():
    x = np.random.default_rng(0).dirichlet(np.ones(8), 100)
    rounding = [x.sum(1), x.astype(np.float32).sum(1), (x - 1 / 8).sum(1)]
    true = [1.7e9 + x[:, 0], 1e-15 * x[:, 1], 2e7 + np.arange(100) % 3]
    assert constant_up_to_rounding(np.column_stack([*rounding, *true, x])).tolist() == [0, 1, 2]


@pytest.mark.parametrize("model", [AUTO, {"kind": "elastic_net", "l1": 0.05, "l2": 0}, SMALL["spinn"]])
def test_an_unscaled_feature_far_from_zero_is_selected(train, model):
    x, y = planted(0, 100, 6)
    x[:, 0] += 1.7e9
    write(x, y)
    run = train(model=model, preprocess={"scale": "none"}, evaluation={"kind": "holdout", "repeats": 1})
    assert "g0" in selected(run) and mean(run, "r2") > 0.9


@pytest.mark.parametrize(
    "preprocess", [{"transform": "log"}, {"transform": "rank"}, {"scale": "per_environment"}]
)
def test_kept_covariates_keep_their_units(train, cli, preprocess):
    x, _ = planted(0, 90, 5)
    change = np.random.default_rng(1).normal(0, 10, 90) + 20 * (np.arange(90) % 3)
    write(np.exp(x), 0.5 * change + 0.01 * x[:, 0], change=change, site=np.arange(90) % 3)
    run = train(data={"keep": "change", "environment": "site"}, preprocess=preprocess)
    assert table(run, "support").set_index("feature").coefficient["change"] == pytest.approx(0.5, abs=0.01)
    cli("predict", run, "table.csv", "--out", "p.csv")
    np.testing.assert_allclose(table(Path(), "p").prediction, 0.5 * change, atol=0.1)


def test_a_kept_covariate_that_a_whole_cohort_lacks_is_pointed_out(train):
    site = np.array(list("abc") * 20)
    write(*planted(), age=np.where(site == "b", np.nan, np.linspace(20, 80, 60) % 37), site=site)
    run = train(data={"keep": "age", "environment": "site"})
    assert "'age' is missing in every row of 'b'" in " ".join(about(run)["notes"])


def test_stability_that_cannot_work_is_refused_before_any_fit(train, cli, monkeypatch):
    x, y = planted(2)
    write(x[:, :1], y)
    monkeypatch.setattr("sparsinv.study.study.tune", None)
    train(stability={}, status=2)
    assert "stability.false_selections" in cli("check", "spec.yaml", status=2).stderr


def test_a_lost_decimal_point_in_riboflavin_does_no_harm(train, real_data):
    rows = pd.read_csv(real_data / "riboflavin/riboflavin.csv.gz")
    rows.to_csv("table.csv", index=False)
    clean = train("clean", model=AUTO | {"l2": 0})
    rows.loc[10, table(clean, "support").feature[0]] *= 1000
    rows.to_csv("table.csv", index=False)
    assert mean(train(model=AUTO | {"l2": 0}), "mse") < 1.2 * mean(clean, "mse")


@pytest.mark.parametrize("name", ["leukemia_golub", "prostate_singh"])
def test_arrays_of_whole_numbers_hold_no_codes(real_data, name):
    assert (read(path=real_data / f"expression/{name}.csv.gz", target="type").x == -99).any()


def test_a_cell_of_stacked_files_is_placed_in_its_own_file():
    write(*planted(), path="a.csv")
    write(*planted(seed=1), path="b.csv")
    assert read(path=["a.csv", "b.csv"]).cell(61, 0) == "'g0' of b.csv, line 3"
