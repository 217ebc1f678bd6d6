"""Columns of participants.tsv and sessions.tsv as the outcome, environment or group."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import mean, table
from image_helpers import loaded, save_image

from sparsinv.data.images.new import read_new
from sparsinv.errors import InputError
from sparsinv.evaluation.splits import outer_folds
from sparsinv.spec.run import Evaluation

pytest.importorskip("bids")
pytest.importorskip("nilearn")

SOURCE = {"kind": "bids", "path": "raw", "target": "trial_type"}
PARTICIPANTS = "participant_id\tsite\tage\nsub-03\tB\t40.5\nsub-02\tA\tn/a\nsub-01\tA\t20\nsub-04\tB\t31\n"


def write_tree(root="raw", subjects=4, sessions=("pre", "post"), patterns=0):
    """Noise. With `patterns`, each subject also responds to every event in a way of its own."""
    random, response = np.random.default_rng(0), np.isin(np.arange(40) % 10, [2, 3])
    for subject in range(1, subjects + 1):
        own = patterns * random.normal(size=(3, 3, 3, 1)) * response
        for session in sessions:
            stem = f"sub-{subject:02}_ses-{session}"
            path = f"{root}/{stem.replace('_', '/')}/func/{stem}_task-t_bold.nii"
            save_image(path, 100 + own + random.normal(size=(3, 3, 3, 40)), tr=2)
    rows = "".join(f"{20 * at}\t2\t{kind}\n" for at, kind in enumerate("abab"))
    Path("raw/task-t_events.tsv").write_text(f"onset\tduration\ttrial_type\n{rows}")


@pytest.fixture
def tree():
    write_tree()
    Path("raw/participants.tsv").write_text(PARTICIPANTS)
    for subject in range(1, 5):
        drugs = ["placebo", "drug"][:: (-1) ** subject]
        Path(f"raw/sub-0{subject}/sub-0{subject}_sessions.tsv").write_text(
            f"session_id\tdose\nses-pre\t{drugs[0]}\nses-post\t{drugs[1]}\n"
        )


def read(**keys):
    return loaded(SOURCE | keys)


def by_subject(data, values):
    return {(name[4:6], value) for name, value in zip(data.samples, values.tolist(), strict=True)}


@pytest.mark.parametrize("path", ["raw", "raw/derivatives/fmriprep"])
def test_a_site_is_an_environment_in_training_and_in_predict(tree, path):
    write_tree(path)
    data = read(path=path, environment="site")
    assert by_subject(data, data.environments) == {("01", "A"), ("02", "A"), ("03", "B"), ("04", "B")}
    assert str(Path("raw/participants.tsv").resolve()) in data.hashes
    new = read_new(Path(path), None, data.grid, data.reading)[0]
    assert new.text(new.find("site")) == list(data.environments)
    Path("raw/participants.tsv").unlink()
    assert len(read_new(Path(path), None, data.grid, data.reading)[0]) == len(data.y)


@pytest.mark.parametrize("lag", [None, 4])
def test_a_subjects_outcome_is_read_and_chosen(tree, lag):
    Path("raw/participants.tsv").write_text(PARTICIPANTS.replace("sub-03", "3"))
    data = read(target="age", lag=lag, where={"dose": "drug"}, group="site")
    assert by_subject(data, data.y) == {("01", 20), ("03", 40.5), ("04", 31)} and len(data.y) == 12
    assert set(data.groups) == {"A", "B"}


def test_a_sessions_outcome_keeps_the_session_whole(tree):
    for image in list(Path("raw").rglob("*_bold.nii")):
        image.with_name(image.name.replace("_bold", "_run-2_bold")).write_bytes(image.read_bytes())
    data = read(target="dose", group="run")
    assert data.classes[data.y[data.samples.index("sub-01_ses-pre_event-0")]] == "drug"
    for fold in outer_folds(data, Evaluation(), 0):
        train, test = ({data.samples[row][:14] for row in rows} for rows in (fold.train, fold.test))
        assert not train & test


def test_a_column_is_the_same_in_any_letter_case_and_a_missing_row_is_named(tree):
    expected = list(read(environment="dose").environments)
    sessions, events = Path("raw/sub-02/sub-02_sessions.tsv"), Path("raw/task-t_events.tsv").read_text()
    sessions.write_text(sessions.read_text().replace("dose", "Dose"))
    Path("raw/sub-03/sub-03_task-t_events.tsv").write_text(events.replace("trial_type", "Trial_Type"))
    assert list(read(environment="dose").environments) == expected
    Path("raw/participants.tsv").write_text(PARTICIPANTS.replace("sub-04", "sub-4x"))
    assert "Warning: participants.tsv has no row for 'sub-04'." in read(target="age").notes


def test_recognising_a_subject_does_not_give_its_outcome_away(train):
    write_tree(subjects=24, patterns=3)
    ids = [f"sub-{subject:02}" for subject in range(1, 25)]
    participants = pd.DataFrame({"participant_id": ids, "dx": ["case", "control"] * 12})
    participants.to_csv("raw/participants.tsv", sep="\t", index=False)
    run = train(data=SOURCE | {"target": "dx", "group": "run"})
    predictions = table(run, "predictions")
    assert predictions.groupby(predictions["sample"].str[:6]).fold.nunique().max() == 1
    assert mean(run, "accuracy") < 0.7


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        (PARTICIPANTS.replace("sub-02", "sub-05"), "participants.tsv has no row for sub-02"),
        (
            PARTICIPANTS.replace("sub-02", "sub-3"),
            "line 3, column 'participant_id': 'sub-3' is also on line 2",
        ),
        (PARTICIPANTS.replace("02\tA", "02\tn/a"), "participants.tsv, line 3, column 'site' holds 'n/a'"),
        (PARTICIPANTS.replace("participant_id", "id"), "no column 'participant_id'"),
        (PARTICIPANTS.replace("site", "sites"), "no column 'site'. Did you mean 'sites'"),
        (PARTICIPANTS.replace("age", "site"), "could be any of the columns 2, 3"),
    ],
)
def test_a_faulty_table_is_an_error_only_where_it_is_needed(tree, text, fault):
    Path("raw/participants.tsv").write_text(text)
    with pytest.raises(InputError, match=fault):
        read(environment="site")
    assert len(read().y) == 32
