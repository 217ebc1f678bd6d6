"""Survival outcomes, the class that counts as the event, and the names that are shown for features."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from helpers import mean

from sparsinv.data.load import load
from sparsinv.errors import InputError
from sparsinv.spec.load import Draft

RANDOM = np.random.default_rng(0)
GENES = [f"G{at}" for at in range(6)]
X = pd.DataFrame(RANDOM.normal(size=(60, 6)), pd.Index([f"S{at}" for at in range(60)], name="sample"), GENES)
TIME, EVENT = RANDOM.exponential(20, 60).round(2), RANDOM.random(60) < 0.6


def read(**data):
    spec = {"data": {"path": "t.csv", "target": "time", **data}, "model": {"kind": "elastic_net"}}
    Path("spec.yaml").write_text(yaml.safe_dump(spec))
    return load(Draft.read("spec.yaml").spec())


def save(path="t.csv", rows=slice(None), **columns):
    X.assign(**columns)[rows].to_csv(path)
    return path


def assert_survival(data):
    assert (data.task, data.classes, data.features) == ("survival", [], GENES)
    np.testing.assert_array_equal(data.y["time"], TIME)
    np.testing.assert_array_equal(data.y["event"], EVENT)


@pytest.mark.parametrize(
    ("censored", "event", "positive"),
    [
        (0, 1, None),
        (0.0, 1.0, None),
        (1, 2, None),
        ("FALSE", "TRUE", None),
        ("no", "Yes", None),
        ("ALIVE", "dead", None),
        ("0:LIVING", "1:DECEASED", None),
        ("0:DiseaseFree", "1:Recurred/Progressed", None),
        ("1:Alive", "0:Dead", None),
        ("0:ALIVE OR DEAD TUMOR FREE", "1:DEAD WITH TUMOR", None),
        ("censored", "event", None),
        ("No relapse", "Relapse", None),
        ("home", "ward", "Ward"),
        (1, 0, 0),
        ("yes", "no", "no"),
    ],
)
def test_spellings_of_a_status(censored, event, positive):
    save(time=TIME, state=np.where(EVENT, event, censored))
    data = read(event="state", positive=positive)
    assert_survival(data)
    assert f"the event is '{event}', and censoring is '{censored}'" in " ".join(data.notes)
    assert sum(data.reading["outcome"]["statuses"].values()) == 1


def test_survival_in_other_formats_and_in_labels():
    whole = X.assign(time=TIME, dead=EVENT)
    whole.to_parquet("t.parquet")
    whole.astype(float).T.to_csv("turned.csv")
    np.savez("t.npz", x=X, features=GENES, time=TIME, dead=EVENT)
    for path in ("t.parquet", "turned.csv", "t.npz"):
        assert_survival(read(path=path, event="dead"))
    X.T.to_csv("t.csv")
    whole[["time", "dead"]][::-1].to_csv("labels.csv")
    assert_survival(read(labels="labels.csv", event="dead"))


def test_each_file_has_its_own_columns_and_spellings():
    save("a.csv", slice(20), time=TIME, dead=EVENT * 1)
    save("b.csv", slice(20, 40), OS_MONTHS=TIME, status=EVENT + 1)
    save("c.csv", slice(40, 60), time=TIME, vital=np.where(EVENT, "Dead", "Alive"))
    files = ["a.csv", {"path": "b.csv", "target": "OS_MONTHS", "event": "status"}]
    assert_survival(read(path=files, event="dead", test={"path": "c.csv", "event": "vital"}))


def test_one_files_codes_are_not_read_as_anothers():
    save("a.csv", slice(30), time=TIME, status=EVENT * 1, vital=np.where(EVENT, "dead", "alive"))
    save("b.csv", slice(30, 60), time=TIME, censored=1 - EVENT)
    files = ["a.csv", {"path": "b.csv", "event": "censored"}]
    with pytest.raises(InputError, match=r"b\.csv.*could be the event"):
        read(path=files, event="status")
    with pytest.raises(InputError, match=r"'status' of a\.csv it probably means censored"):
        read(path=files, event="status", positive=0)
    assert_survival(read(path=files, event="vital", positive=0, features=GENES))


def test_a_file_of_ones_is_read_as_the_others_are():
    save("a.csv", slice(10), time=TIME, status=1)
    save("b.csv", slice(10, 60), time=TIME, status=EVENT + 1)
    assert not read(path=["a.csv", "b.csv"], event="status").y["event"][:10].any()


def test_rows_without_a_time_or_a_status_are_left_out():
    save(time=["-", *TIME[1:]], status=[1, "", "[Not Available]", *EVENT[3:] * 1])
    data = read(event="status")
    np.testing.assert_array_equal(data.y["event"], EVENT[3:])
    notes = " ".join(data.notes)
    assert "1 row(s) of t.csv with no 'time'" in notes and "2 row(s) of t.csv with no 'status'" in notes


@pytest.mark.parametrize(
    ("columns", "keys", "message"),
    [
        ({"time": [-2, *TIME[1:]]}, {}, "line 2, column 'time': found -2, and a survival time cannot be"),
        ({"status": ["maybe", *EVENT[1:] * 1]}, {}, "line 2, column 'status': 'maybe' is not a known status"),
        ({"status": [2, *EVENT[1:] * 1]}, {}, "'2' is not a known status.*data.positive"),
        ({"status": ["Unknown", *EVENT[1:] * 1]}, {"positive": 1}, "'Unknown' is not a known.*data.missing"),
        ({"status": "alive"}, {}, "no row has an event"),
        ({}, {"positive": "dead"}, "data.positive: no row of t.csv has 'dead'"),
        ({"censored": ~EVENT}, {"event": "censored"}, "could be the event.*data.positive"),
        ({}, {"event": "time"}, "data.event and data.target are both 'time'"),
        ({}, {"task": "regression"}, "data.event makes it survival"),
        ({}, {"event": None, "task": "survival"}, "survival needs data.event"),
        ({}, {"keep": "status"}, "another role"),
    ],
)
def test_mistakes_in_a_survival_outcome(columns, keys, message):
    save(**{"time": TIME, "status": EVENT * 1} | columns)
    with pytest.raises(InputError, match=message):
        read(**{"event": "status"} | keys)


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize(
    "name", ["censorship", "Censor", "censoring_flag", "event_free", "overall_survival", "status (1=dead)"]
)
def test_a_name_that_casts_doubt_on_the_codes_needs_the_event_to_be_named(name, first):
    name = name.replace("1", str(first))
    save(time=TIME, **{name: first + ~EVENT})
    with pytest.raises(InputError, match=r"could be the event.*data\.positive"):
        read(event=name)
    assert_survival(read(event=name, positive=first))


@pytest.mark.parametrize("name", ["cens", "status (0=alive, 1=dead)", "Disease Free Status"])
def test_other_names_leave_the_codes_their_usual_meaning(name):
    save(time=TIME, **{name: EVENT * 1})
    assert_survival(read(event=name))


PAIRS = [
    ("time", "event"),
    ("futime", "fustat"),
    ("OS_MONTHS", "OS_STATUS"),
    ("OS.time", "OS"),
    ("OS", "status"),
    ("t.tdm", "e.tdm"),
    ("Overall Survival (Months)", "Overall Survival Status"),
    ("survivalDays", "vital_status"),
    ("rfstime", "cens"),
    ("stroke_years", "stroke_event"),
    ("survival_months", "censorship"),
    ("Overall Survival (Months)", "Patient's Vital Status"),
    ("survival time (years):ch1", "follow up status:ch1"),
    ("time", "Status (0=alive, 1=dead)"),
]


@pytest.mark.parametrize(("time", "status"), PAIRS)
def test_a_time_and_its_status_are_recognised(time, status):
    save(**{time: TIME, status: EVENT * 1})
    with pytest.raises(InputError, match=re.escape(f"set data.event: {status}")):
        read(target=time)
    assert "data.event" in " ".join(read(target=time, drop=status).notes)
    assert read(target=status).features == GENES


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("status", np.where(EVENT, 2, np.arange(60) % 2)),
        ("status", np.where(EVENT, "D", "A")),
        ("outcome", np.where(EVENT, "Dead", "Alive")),
    ],
)
def test_a_status_is_recognised_by_its_name_or_by_its_cells(name, cells):
    save(time=TIME, **{name: cells})
    with pytest.raises(InputError, match=f"set data.event: {name}"):
        read()


@pytest.mark.parametrize(
    ("y", "other"), [("smoking_years", "smoking_status"), ("time", "er_status"), ("age", "status")]
)
def test_other_pairs_of_columns_are_a_regression(y, other):
    save(**{y: TIME, other: EVENT * 1})
    assert read(target=y).features == [*GENES, other]


def test_other_endpoints_and_copies_are_no_features():
    relapsed = RANDOM.random(60) < 0.4
    earlier = np.where(relapsed, TIME / 2, TIME)
    save(
        OS_MONTHS=TIME,
        OS_STATUS=EVENT * 1,
        DFS_MONTHS=earlier * 30,
        DFS_STATUS=np.where(relapsed, "1:Recurred", "0:DiseaseFree"),
        a=earlier,
        b=relapsed * 1,
        c=TIME * 12,
        d=EVENT * 5,
        cause=np.where(EVENT, RANDOM.choice(["heart", "tumour"], 60), ""),
        therapy_line=np.where(EVENT, RANDOM.normal(size=60), np.nan),
    )
    assert_survival(read(target="OS_MONTHS", event="OS_STATUS"))
    assert "DFS_MONTHS" in read(target="OS_MONTHS", event="OS_STATUS", keep="DFS_MONTHS").features


def test_noise_beside_another_endpoint_scores_at_chance(train):
    random = np.random.default_rng(1)
    time, event = random.exponential(20, 400), random.random(400) < 0.7
    noise = pd.DataFrame(random.normal(size=(400, 6)), columns=GENES).assign(y=time, dead=event)
    noise.assign(pfs_days=time * random.uniform(20, 30, 400), pfs_event=event).to_csv("table.csv")
    run = train(data={"event": "dead"}, evaluation={"folds": 2})
    assert abs(mean(run, "c_index") - 0.5) < 0.06


def test_counts_are_not_taken_for_endpoints():
    counts = pd.DataFrame(RANDOM.poisson(RANDOM.uniform(1, 20, 500), (60, 500))).add_prefix("g")
    counts.assign(time=RANDOM.integers(1, 25, 60), status=EVENT * 1, EFS=TIME, T=TIME[::-1]).to_csv("t.csv")
    data = read(event="status", missing=[], features=None)
    assert set(counts) | {"T"} <= set(data.features) and data.subjects is None


def test_init_writes_the_status(cli):
    save("a.csv", slice(30), OS_MONTHS=TIME, OS_STATUS=np.where(EVENT, "1:DECEASED", "0:LIVING"))
    save("b.csv", slice(30, 60), time=TIME, status=EVENT + 1)
    cli("init", "a.csv", "--target", "OS_MONTHS")
    written = yaml.safe_load(Path("a.yaml").read_text())["data"]
    assert (written["event"], written["task"]) == ("OS_STATUS", "survival")
    cli("init", "a.csv", "b.csv", "--target", "OS_MONTHS", "--target", "time", "--out", "both.yaml")
    assert_survival(load(Draft.read("both.yaml").spec()))


@pytest.mark.parametrize(
    ("control", "event", "positive"),
    [
        ("control", "arthritis", None),
        ("Healthy Donor", "CRC", None),
        ("NORMAL", "cancer", None),
        ("wild-type", "mutant", None),
        ("non-diabetic", "diabetic", None),
        ("healthy", "not healthy", None),
        ("ER-", "ER+", None),
        ("survived", "died", None),
        ("luminal", "triple negative", None),
        ("benign", "normal", None),
        ("ALL", "AML", None),
        ("AML", "ALL", "all"),
        ("case", "control", "control"),
        ("1", "0", 0.0),
    ],
)
def test_the_event_is_the_second_class(control, event, positive):
    labels = np.where(EVENT, event, control)
    save(y=labels)
    data = read(target="y", positive=positive)
    assert data.classes == [control, event] and (data.y == EVENT).all()
    assert f"The event is {event!r}" in " ".join(data.notes)


def test_mistakes_in_the_positive_class():
    save(two=np.where(EVENT, "case", "control"), three=list("abc") * 20, time=TIME)
    for target, message in [
        ("two", "Did you mean 'case'"),
        ("three", "for two classes"),
        ("time", "a number"),
    ]:
        with pytest.raises(InputError, match=f"data.positive.*{message}"):
            read(target=target, positive="cases")


@pytest.mark.parametrize(
    "text",
    [
        "probe\tsymbol\nG0\tA\nG1\tB\nG1\tC\nG2\t---\nG3\t\nG9\tD\n",
        "G0,A\ng1,B /// C\nG2,NA\n",
        "#Gene Symbol = its symbol\nID\tTitle\tGene Symbol\nG0\tkinase\tA\nG1\tchannel\tB /// "
        "C\nG2\tnone\t\n",
    ],
)
def test_display_names(text):
    save(time=TIME)
    Path("names.txt").write_text(text)
    data = read(names="names.txt")
    assert data.display_names == {"G0": "A", "G1": "B / C"} and len(data.hashes) == 2
    assert "Warning" not in " ".join(data.notes)


def test_names_of_another_platform():
    save(time=TIME)
    Path("names.csv").write_text("probe,symbol\n1007_s_at,DDR1\n")
    note = next(note for note in read(names="names.csv").notes if "names.csv" in note)
    assert "Warning: only 0 of the 6" in note and "'G5'" in note and "'1007_s_at'" in note
