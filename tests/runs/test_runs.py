"""The run folder, and the commands that read it."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import GIVEN, about, files, frame, mean, planted, selected, table, write
from hypothesis import given
from hypothesis import strategies as st

from sparsinv.runs import write as writer
from sparsinv.runs.csv_files import read_csv, write_csv


@pytest.fixture(autouse=True)
def _table(_own_folder):
    write(*planted(3), who=[f"{row:03}" for row in range(60)])


def test_the_folder_has_the_promised_files_and_columns(train):
    run = train(data={"id": "who"}, baselines=["lasso"])
    headers = {path.stem: path.read_text().splitlines()[0] for path in run.glob("*.csv")}
    assert headers["metrics"] == "model,fold,metric,value"
    assert headers["predictions"] == "sample,fold,truth,prediction,p:a,p:b,p:c"
    assert headers["support"] == (
        "feature,selected,importance,fold_rate,coefficient:a,coefficient:b,coefficient:c,"
        "effect,correlation,marks"
    )
    assert headers["overlap"] == "model,across,a,b,overlap,jaccard"
    assert set(table(run, "metrics").model) == {"elastic_net", "baseline:lasso"}
    assert sorted(table(run, "predictions")["sample"])[:2] == ["000", "001"]
    support = table(run, "support")
    assert support.importance.is_monotonic_decreasing
    assert support.fold_rate.sum() == pytest.approx(mean(run, "n_selected"))
    description = about(run)
    assert description["status"] == "done" and description["penalties"] == {"l1": 0.05, "l2": 0.01}
    assert description["seconds"]["load"] + description["seconds"]["fit"] <= description["seconds"]["total"]
    assert set(description["files"]) == {path.name for path in run.iterdir()}
    assert "chance" in train.result.stdout and "\x1b" not in train.result.output
    assert "Read 60 rows" in train.result.stderr and "Read 60 rows" not in train.result.stdout


def test_an_earlier_run_is_moved_aside_and_the_users_files_stay(train):
    before = files(train())
    Path("run/notes.txt").write_text("mine")
    train(seed=1)
    assert files("run.1") == before and files("run") != before
    assert Path("run/notes.txt").read_text() == "mine" and "run.1" in train.result.stderr


@pytest.mark.parametrize("out", ["mine", "mine/run.json", "."])
def test_other_peoples_files_are_left_alone(train, out):
    Path("mine").mkdir()
    Path("mine/run.json").write_text('{"status": "done"}')
    train(out, status=2)
    assert files("mine") == {Path("run.json"): b'{"status": "done"}'}


@pytest.mark.parametrize(
    ("failure", "status"), [(OSError(28, "No space left on device"), 2), (KeyboardInterrupt(), 130)]
)
def test_a_run_appears_whole_or_not_at_all(train, monkeypatch, failure, status):
    before = files(train("out/run"))

    def fail(*_):
        raise failure

    monkeypatch.setattr(writer, "save_model", fail)
    train("out/run", seed=1, status=status)
    assert [path.name for path in Path("out").iterdir()] == ["run"] and files("out/run") == before


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has CUDA")
def test_cuda_without_a_card_is_a_clear_error(train):
    train(device="cuda", status=2)
    assert "no CUDA device" in train.result.stderr


def test_predict_matches_features_by_name(train, cli):
    run = train(data={"id": "who"}, model=GIVEN["easier_net"])
    cli("predict", run, "table.csv", "--out", "first.csv")
    rows = frame(*planted(3), who=[f"{row:03}" for row in range(60)]).assign(extra="text")
    rows[["extra", *sorted(selected(run), reverse=True), "who"]][::-1].to_csv(
        "new.tsv", sep="\t", index=False
    )
    cli("predict", run, "new.tsv", "--out", "second.csv")
    first, second = table(Path(), "first"), table(Path(), "second")[::-1]
    assert list(first.columns) == ["sample", "prediction", "p:a", "p:b", "p:c"]
    assert list(first["sample"]) == list(second["sample"])
    np.testing.assert_allclose(first["p:a"], second["p:a"], atol=1e-6)
    rows.drop(columns="g0").to_csv("short.csv", index=False)
    assert "'g0'" in cli("predict", run, "short.csv", "--out", "third.csv", status=2).stderr


def test_predict_writes_over_predictions_alone(train, cli):
    run = train()
    for _ in range(2):
        cli("predict", run, "table.csv", "--out", "p.csv")
    before = files(".")
    for out in ("table.csv", "spec.yaml", run / "predictions.csv"):
        cli("predict", run, "table.csv", "--out", out, status=2)
    assert files(".") == before


def test_a_damaged_or_newer_model_is_a_clear_error(train, cli, monkeypatch):
    run = train()
    path, command = run / "model.safetensors", ("predict", run, "table.csv", "--out", "p.csv")
    whole = path.read_bytes()
    for damaged in (whole[:-5], whole[:-5] + b"other", b""):
        path.write_bytes(damaged)
        assert "damaged" in cli(*command, status=2).stderr
    path.write_bytes(whole)
    monkeypatch.setattr("sparsinv.runs.model_file.FORMAT", 0)
    assert "Upgrade" in cli(*command, status=2).stderr


def test_report_reads_saved_files_alone(train, cli, no_pictures):
    assert "no finished run" in cli("report", status=2).stderr
    first = train("outputs/first")
    printed = train.result.stdout
    train("outputs/second", model=GIVEN["spinn"])
    Path("outputs/.unfinished").mkdir()
    Path("outputs/.unfinished/run.json").write_text("{")
    Path("table.csv").unlink()
    assert cli("report", first).stdout == printed
    compared = cli("report").stdout
    assert "spinn" in compared and f"{mean(first, 'accuracy'):.3f}" in compared
    (first / "metrics.csv").write_text("model\nx,y\n")
    assert "metrics.csv is missing or damaged" in cli("report", status=2).stderr


def test_users_text_stays_text(train, cli):
    x, y = planted(2)
    rows = frame(x, y).rename(columns={"g0": "=1+1", "g1": "[bold]"}).replace({"a": "-1", "b": "@sum"})
    rows.to_csv("table.csv", index=False)
    run = train()
    assert {"'=1+1", "[bold]"} <= selected(run)
    assert set(table(run, "predictions").truth) == {"-1", "'@sum"}
    shown = cli("report", run).stdout
    assert "\n=1+1 " in shown and "[bold]" in shown
    cli("predict", run, "table.csv", "--out", "p.csv")
    assert json.loads((run / "run.json").read_text())["classes"] == ["-1", "@sum"]


@given(st.lists(st.text("'=+-@1.e\", \r\n\tx", min_size=1, max_size=5), min_size=1, max_size=4))
def test_any_name_is_read_back_from_a_csv_file(names):
    write_csv(Path("names.csv"), ["name"], [{"name": name, "value": -1.5} for name in names])
    assert read_csv(Path("names.csv")) == [{"name": name, "value": "-1.5"} for name in names]


def test_a_job_that_cannot_fit_says_so_before_it_starts(train):
    train(model=GIVEN["sier_net"] | {"layers": 100, "width": 100_000}, status=2)
    assert "GiB of memory on cpu" in train.result.stderr
