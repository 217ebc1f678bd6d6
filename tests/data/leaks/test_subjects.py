"""The rows of one subject stay in one fold."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import frame, mean, planted, table, write
from hypothesis import given
from hypothesis import strategies as st

from sparsinv.data.leaks.copies import copies
from sparsinv.data.tables.read import read_tabular
from sparsinv.evaluation.splits import inner_folds, outer_folds
from sparsinv.spec.run import Evaluation
from sparsinv.spec.tables import TableData

WHO = np.repeat(np.arange(30), 3)
SHUFFLED = np.random.default_rng(0).choice(np.arange(1000, 9000), 30, replace=False)
RIDGE = {"kind": "elastic_net", "l1": 0, "l2": 1}


def repeated(likeness=0.45, paired=False, columns=300):
    """Noise in which a subject's rows are alike, but by default too little to count as copies."""
    random = np.random.default_rng(0)
    x = likeness**0.5 * random.normal(size=(30, columns))[WHO]
    x += (1 - likeness) ** 0.5 * random.normal(size=x.shape)
    return x.round(3), (np.arange(90) if paired else WHO) % 2


def read(**keys):
    return read_tabular(TableData(**{"path": "table.csv", "target": "y"} | keys), None)


def are_the_subjects(labels):
    return labels is not None and len(set(zip(labels, WHO, strict=True))) == len(set(labels)) == 30


NAMINGS = {
    "text": {"patient_id": [f"P{at}" for at in WHO]},
    "numbers": {"Donor": 100 + WHO},
    "a plain id": {"ID": WHO},
    "an unknown name": {"proband": [f"x{at}" for at in WHO]},
    "numbers under an unknown name": {"code": WHO + 1},
    "stems": {"name": [f"{300 + at}_{row % 3 + 1}" for row, at in enumerate(WHO)]},
    "longer stems": {"sample": [f"TCGA-A{at % 4}-{at:04}-0{row % 3}A" for row, at in enumerate(WHO)]},
    "letters": {"sample": [f"M{at}{'abc'[row % 3]}" for row, at in enumerate(WHO)]},
    "a study's number": {"study_id": [f"S{at}" for at in WHO]},
    "a study's number as one word": {"StudyID": 1000 + WHO},
    "a clinic's number": {"clinic_number": SHUFFLED[WHO]},
    "unordered numbers": {"RID": SHUFFLED[WHO]},
    "whole barcodes": {
        "sample": [f"TCGA-A{at % 11}-{at:04}-0{row % 3}A-11R-A{row % 7}44-07" for row, at in enumerate(WHO)]
    },
    "weeks": {"sample": [f"P{at:02}wk{4 * (row % 3)}" for row, at in enumerate(WHO)]},
    "the visit first": {"sample": [f"V{row % 3}_P{at:02}" for row, at in enumerate(WHO)]},
    "decimals": {"sample": [f"{101 + at}.{row % 3 + 1}" for row, at in enumerate(WHO)]},
    "decimals under an unknown name": {"tube": [f"{101 + at}.{row % 3 + 1}" for row, at in enumerate(WHO)]},
    "letter case": {"subject": [f"{'pP'[row % 2]}{at}" for row, at in enumerate(WHO)]},
}


@pytest.mark.parametrize("naming", NAMINGS)
def test_subjects_are_found_in_the_table(naming):
    write(*repeated(), **NAMINGS[naming])
    data = read()
    assert are_the_subjects(data.units) and len(data.features) == 300
    assert "Found 30 subjects" in " ".join(data.notes)
    for fold in outer_folds(data, Evaluation(), 0):
        for each in (fold, *inner_folds(data, fold.train, 5, 0)):
            assert not set(WHO[each.train]) & set(WHO[each.test])
    assert read(group="none").units is None


def test_subjects_are_found_in_the_labels_and_in_a_paired_design():
    x, y = repeated(paired=True)
    names = [f"L{row}" for row in range(90)]
    frame(x, y, sample=names).drop(columns="y").to_csv("table.csv", index=False)
    pd.DataFrame({"sample": names, "participant": WHO, "age": 20 + WHO // 2, "y": y}).to_csv(
        "labels.csv", index=False
    )
    assert are_the_subjects(read(labels="labels.csv").units)


def test_five_mice_are_enough():
    random, mouse = np.random.default_rng(0), np.arange(100) // 20
    x = random.normal(size=(5, 50))[mouse] + random.normal(size=(100, 50))
    write(x, mouse % 2, sample=[f"M{at}_{row % 20}" for row, at in enumerate(mouse)])
    assert read().units.tolist() == mouse.tolist()


@pytest.mark.parametrize(("column", "name"), [("sample", "P{0}_{1}"), ("proband", "x{0}")])
def test_a_few_repeats_are_enough(column, name):
    x, y = repeated()
    rows = np.flatnonzero((np.arange(90) % 3 == 0) | ((np.arange(90) % 3 == 1) & (WHO < 3)))
    write(x[rows], y[rows], **{column: [name.format(WHO[row], row % 3) for row in rows]})
    assert len(set(read().units)) == 30


@pytest.mark.parametrize("evidence", ["likeness", "outcome", "outcome, numbered by class"])
def test_numbers_under_an_unknown_name_are_found_among_counts(evidence):
    x, y = repeated(0.45, paired=True) if evidence == "likeness" else repeated(0)
    ids = (100 * y + WHO) if "class" in evidence else SHUFFLED[WHO]
    rows = np.random.default_rng(0).permutation(90)
    frame(np.exp(3 + x).round(), y).assign(RID=ids).iloc[rows].to_csv("table.csv", index=False)
    data = read()
    assert are_the_subjects(data.units[rows.argsort()]) and len(data.features) == 300


def test_a_score_that_decides_the_outcome_is_no_subject():
    score = np.random.default_rng(0).integers(0, 40, 200)
    write(planted(rows=200)[0], (score > 20).astype(int), score=score)
    assert (data := read()).units is None and "score" in data.features


@pytest.mark.parametrize("name", ["animal", "subject"])
def test_a_category_that_is_called_like_subjects_stays_a_feature(name):
    write(*planted(2, 90), **{name: ["cat", "dog", "horse"] * 30})
    assert (data := read()).units is None and name in data.features


def test_a_column_of_subjects_is_not_announced_as_a_category():
    write(*repeated(), patient=[f"P{at // 2}" for at in WHO], colour=["red", "red", "blue"] * 30)
    data = read()
    assert "patient" not in data.features
    assert "Text read as categories, each one feature: 'colour'." in data.notes


@pytest.mark.parametrize("count", [50, 5000])
def test_codes_that_repeat_at_random_are_no_subjects(count):
    codes = np.random.default_rng(3).choice(count, 90, replace=count < 90)
    write(*planted(2, 90), sample=range(90), dx=[f"E{code % 50}.{code // 50 % 100}" for code in codes])
    assert read().units is None


def test_rows_without_an_id_stand_alone_and_are_not_counted():
    write(*repeated(), patient=[["", "unknown"][at] if at < 2 else f"P{at}" for at in WHO])
    data = read()
    assert len(set(data.units)) == 34 and "Found 28 subjects in 84 rows" in " ".join(data.notes)


def test_noise_in_repeated_subjects_scores_at_chance_unless_that_is_turned_off(train):
    write(*repeated(), patient=WHO)
    assert mean(train(model=RIDGE), "auc") < 0.7
    assert mean(train(model=RIDGE, data={"group": "none", "drop": "patient"}), "auc") > 0.95


@pytest.mark.parametrize("name", ["site", "batch", "plate_id", "tissue", "place", "age", "count"])
@pytest.mark.parametrize("count", [3, 9])
def test_a_site_a_batch_or_a_category_is_no_subject(name, count):
    random, labels = np.random.default_rng(1), np.arange(90) * count // 90
    x, y = planted(2, 90, 100)
    x += (1 if name in ("place", "count") else 3) * random.normal(size=(count, 100))[labels]
    values = labels + 20 if name in ("age", "count") else [f"v{at}" for at in labels]
    write(x, y, sample=[f"v{at}_{row}" for row, at in enumerate(labels)], **{name: values})
    assert read().units is None


def test_many_small_batches_and_ordinary_ages_are_no_subjects():
    x, y = planted(2, 90, 100)
    write(x, y, batch=[f"b{at}" for at in WHO], years=np.random.default_rng(0).integers(20, 60, 90))
    data = read()
    assert data.units is None and "years" in data.features


@pytest.mark.parametrize("sorted_by_class", [False, True])
def test_sites_that_each_number_their_patients_share_none(sorted_by_class):
    (x, y), patient = planted(2, 90, 100), np.arange(90) % 30
    y = patient // 15 if sorted_by_class else y
    write(x + y[:, None], y, site=np.arange(90) // 30, patient=patient)
    data = read(environment="site")
    assert [len(fold.train) for fold in outer_folds(data, Evaluation(), 0)] == [60] * 3


def test_copies_and_near_copies_stay_in_one_fold(train):
    for likeness in (1, 0.9):
        write(*repeated(likeness))
        assert are_the_subjects(read().units)
    assert mean(train(model=RIDGE), "auc") < 0.7 and "near copies" in train.result.stderr


@pytest.mark.parametrize("keys", [{}, {"event": "dead"}, {"environment": "site"}])
def test_near_copies_that_share_a_number_or_a_time_are_found(keys):
    outcomes = np.random.default_rng(0).exponential(10, 30).round(3)
    write(repeated(0.9)[0], outcomes[WHO], site=WHO // 10, dead=WHO % 2)
    assert are_the_subjects(read(features=[f"g{at}" for at in range(300)], **keys).units)


@given(st.integers(0, 999), st.sampled_from([3, 10, 200]), st.sampled_from(["normal", "binary", "counts"]))
def test_only_the_planted_copy_is_found(seed, columns, kind):
    random = np.random.default_rng(seed)
    draws = {"normal": random.normal, "binary": lambda size: random.integers(2, size=size)}
    x = 1.0 * draws.get(kind, lambda size: random.poisson(3, size))(size=(80, columns))
    x[7] = x[50]
    labels = copies(x, [])
    assert len(set(labels)) >= 77
    if kind == "normal" or columns == 200:
        assert labels[7] == labels[50]


def test_a_patient_in_two_cohorts_is_not_trained_on_while_held_out(train):
    x, y = planted(2, 90, 50)
    x[40], y[40] = x[0], y[0]
    write(x, y, site=np.arange(90) // 30)
    folds = outer_folds(read(environment="site"), Evaluation(), 0)
    assert [len(fold.train) for fold in folds] == [59, 59, 60]
    write(*repeated(), patient=WHO, visit=np.arange(90) % 3)
    train(data={"environment": "visit"}, status=2)
    assert "same 30 subject(s)" in train.result.stderr


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda train, test: test.assign(sample=["s0", *test["sample"][1:]]),
            "names of training samples: 's0'",
        ),
        (lambda train, test: pd.concat([test, train[:1].assign(sample="other")]), "copies of training rows"),
    ],
)
def test_test_rows_that_are_training_rows_stop_the_run(train, change, message):
    rows = frame(*planted(2, 80), sample=[f"s{row}" for row in range(80)])
    rows[:60].to_csv("table.csv", index=False)
    rows[60:].to_csv("test.csv", index=False)
    train(data={"test": "test.csv"})
    change(rows[:60], rows[60:]).to_csv("test.csv", index=False)
    assert not train("other", data={"test": "test.csv"}, status=2).exists()
    assert message in train.result.stderr


def test_a_test_table_of_the_training_subjects_stops_the_run(train):
    rows = frame(*repeated(), patient=WHO)
    rows[rows.index % 3 > 0].to_csv("table.csv", index=False)
    rows[rows.index % 3 == 0].to_csv("test.csv", index=False)
    train(data={"test": "test.csv"}, status=2)
    assert "subject(s)" in train.result.stderr


def test_tables_that_only_number_their_rows_share_no_names(train):
    x, y = planted(2, 80)
    frame(x[:60], y[:60]).to_csv("table.csv")
    frame(x[60:], y[60:]).to_csv("test.csv")
    assert len(table(train(data={"test": "test.csv"}), "predictions")) == 20


def test_the_mice_are_found_and_the_real_cohorts_have_no_subjects(real_data):
    mice = read_tabular(TableData(path=real_data / "formats/Data_Cortex_Nuclear.csv", target="class"), None)
    assert np.bincount(mice.units).tolist() == [15] * 72
    species = TableData(path=real_data / "cohorts/crc_species.csv", target="condition", environment="study")
    assert np.bincount(read_tabular(species, None).units).max() == 2  # a few near copies
    assert read(path=real_data / "riboflavin/riboflavin.csv.gz").units is None
    for name in ("ibd_16s_counts", "prostate_metastasis", "gas_drift"):
        path = Path(real_data, f"sites/{name}.csv.gz")
        assert read_tabular(TableData(path=path, target="outcome", environment="cohort"), None).units is None


def test_a_column_that_describes_one_cohorts_tissues_and_names_anothers_samples_holds_no_subjects(cli):
    x, _ = planted(rows=60)
    tissues = np.repeat(["healthy joint", "worn joint", "inflamed joint"], 10)
    source = [*tissues, *(f"joint of patient {at}" for at in range(30))]
    write(x, np.tile(np.repeat([0, 0, 1], 10), 2), source=source, site=np.repeat(["a", "b"], 30))
    Path("spec.yaml").write_text(
        "{data: {path: table.csv, target: y, environment: site}, model: {kind: elastic_net}}"
    )
    assert "subjects in" not in cli("check", "spec.yaml").output
