"""What the user made, changed or allowed is never lost, and an edited result is a clear error."""

import json
import os
import random
import shutil
import stat
from pathlib import Path

import pytest
from helpers import about, files, planted, write
from typer.testing import CliRunner

from sparsinv.cli.app import app
from sparsinv.errors import InputError
from sparsinv.report import page
from sparsinv.runs.destinations import check_predictions_destination, write_predictions
from sparsinv.runs.folder import publishing

STORED = Path(__file__).parents[1] / "stored"
GRID = """
data: {path: table.csv, target: y}
model: {kind: elastic_net, l2: 0}
evaluation: {folds: 2}
baselines: []
sweep: {model.l1: [0.1, 0.01]}
"""
SWEEP = "sweep", "grid.yaml", "--jobs", 1, "--out"
PREDICTED = "sample,prediction,p:a,p:b,note\n0,a,0.75,0.25,\n1,,,,Not scored: empty\n2,b,0,1,Wild value: g0\n"


@pytest.fixture(autouse=True)
def _inputs(_own_folder):
    write(*planted(2), site=["u", "v"] * 30)
    Path("grid.yaml").write_text(GRID.replace("target: y", "target: y, drop: site"))


def mode(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


def append(path, text):
    Path(path).write_bytes(content := Path(path).read_bytes() + text)
    return content


@pytest.mark.parametrize("text", ["", PREDICTED, "sample,prediction\r\n0,1.5\r\n"])
def test_earlier_predictions_may_be_replaced_unless_they_are_an_input(text):
    out = Path("p.csv")
    out.write_text(text)
    check_predictions_destination(out, [Path("table.csv"), Path("absent")])
    Path("soft").symlink_to(out)
    Path("hard").hardlink_to(out)
    for name in map(Path, ("p.csv", "soft", "hard")):
        for destination, source in ((out, name), (name, out)):
            with pytest.raises(InputError, match="is the input"):
                check_predictions_destination(destination, [source])


@pytest.mark.parametrize(
    "text",
    [
        "sample,prediction_by_pathologist,f0\ns0,case,0.1\n",
        "sample,prediction\ns0,case\n",
        "sample,prediction,truth\n0,1.5,2\n",
        PREDICTED.replace("0.25,", "0.25,ask again"),
        PREDICTED.replace("0.25", "0.25 (low)"),
        PREDICTED.replace("0,a,", "0,a?,"),
        PREDICTED + "checked on Monday\n",
        PREDICTED + "checked on Monday,,,,\n",
        PREDICTED + "\xe9",
    ],
)
def test_predictions_with_anything_added_are_refused(text):
    Path("p.csv").write_text(text, encoding="latin-1")
    with pytest.raises(InputError, match="left alone"):
        check_predictions_destination(Path("p.csv"), [])


def test_predictions_that_differ_are_kept_and_the_file_keeps_its_mode_and_link():
    def predict(value):
        return write_predictions(Path("link"), ["sample"], [{"sample": "s", "prediction": value}])

    Path("link").symlink_to("p.csv")
    assert predict(1) == predict(1) == []
    Path("p.csv").chmod(0o600)
    assert "p.1.csv" in predict(2)[0] and Path("link").is_symlink()
    assert Path("p.1.csv").read_text().endswith("s,1\n") and Path("p.csv").read_text().endswith("s,2\n")
    assert mode("p.csv") == mode("p.1.csv") == 0o600


@pytest.fixture
def fit(train):
    return lambda out="run", status=0, **data: train(out, status, {"environment": "site"} | data)


def test_data_in_a_replaced_folder_keep_their_path_or_the_command_is_refused(fit, train, cli):
    cli(*SWEEP, "run")
    shutil.copy("table.csv", "run/mine.csv")
    for _ in ("over a sweep", "over a run"):
        fit(path="run/mine.csv")
    assert Path("run/mine.csv").is_file() and Path("run.1/sweep.csv").is_file()

    shutil.copy("table.csv", "run/history.csv")
    Path("link.csv").symlink_to("run/history.csv")
    shutil.copy("table.csv", "run/tuning.csv")  # a name that only the next run uses
    before = files("run")
    fit(path="link.csv", status=2)
    assert "is an input" in train.result.stderr
    assert "is an input" in cli(*SWEEP, "run", "--set", "data.path=link.csv", status=2).stderr
    train(data={"path": "run/tuning.csv", "drop": "site"}, model={"kind": "elastic_net"}, status=2)
    assert "is an input" in train.result.stderr and files("run") == before
    with pytest.raises(InputError, match="belongs to the results"):
        check_predictions_destination(Path("run/predictions.csv"), [])


def test_an_edited_page_or_plot_is_moved_aside_and_no_stale_plot_stays(fit, cli):
    cli("report", fit(), "--out", "r")
    cli(*SWEEP, "s")
    untouched = cli("report", "s", "--out", "r").stderr
    assert "earlier" not in untouched and set(files("r/report_plots")) == {
        Path("key_1.png"),
        Path("key_1.svg"),
    }
    html, png = append("r/report.html", b"<p>Mine"), append("r/report_plots/key_1.png", b"mine")
    Path("r/report_plots/mine.png").write_text("mine")
    Path("r/report_plots/scores.png").symlink_to("../../table.csv")
    Path("r/report.html").chmod(0o640)
    table, said = Path("table.csv").read_bytes(), cli("report", "run", "--out", "r").stderr
    assert Path("r/report.1.html").read_bytes() == html and "report.1.html" in said
    assert Path("r/report_plots.1/key_1.png").read_bytes() == png and "report_plots.1" in said
    assert not Path("r/report_plots/key_1.png").exists() and Path("r/report_plots/mine.png").exists()
    assert Path("table.csv").read_bytes() == table and mode("r/report.html") == 0o640


def test_an_edited_index_is_an_error_until_the_sweep_moves_it_aside(cli):
    cli(*SWEEP, "s")
    index = Path("s/sweep.csv")
    whole = index.read_text()
    index.write_text(edited := whole.replace("done", "best", 1))
    assert "edited" in cli("report", "s", status=2).stderr
    assert "sweep.1.csv" in cli(*SWEEP, "s").stderr
    cli(*SWEEP, "s", "--set", "sweep={model.l1: [0.1, 0.01, 0.2]}")
    assert index.read_text().startswith(whole) and not Path("s/sweep.2.csv").exists()
    assert Path("s/sweep.1.csv").read_text() == edited
    Path("s/sweep.json").write_text("[]")
    for command in (("report", "s"), (*SWEEP, "s")):
        assert "damaged" in cli(*command, status=2).stderr


def test_a_folder_keeps_its_permissions(fit, cli):
    group = max([os.getegid(), *os.getgroups()]) if os.geteuid() else 4321
    Path("run").mkdir()
    os.chown("run", -1, group)
    Path("run").chmod(0o2750)
    with publishing(Path("run")) as publication:
        assert mode(publication.draft.parent) & 0o77 == 0
    fit()
    Path("run/predictions.csv").chmod(0o600)
    fit()
    assert mode("run") == 0o2750 and mode("run/predictions.csv") == 0o600
    cli(*SWEEP, "run")
    assert mode("run") == 0o2750
    assert {path.stat().st_gid for path in (Path("run"), *Path().glob("run*/**/*"))} == {group}
    Path("plain").mkdir()
    assert mode(fit("new")) == mode("plain")


def test_a_loop_of_links_is_a_clear_error(fit, cli):
    fit()
    Path("loop").symlink_to("loop")
    for loop in ("loop", "loop/inside"):
        for command in (
            *((name, loop) for name in ("train", "sweep", "check", "report")),
            *((name, "grid.yaml", "--set", f"data.path={loop}") for name in ("train", "sweep", "check")),
            ("train", "spec.yaml", "--out", loop),
            (*SWEEP, loop),
            ("report", "run", "--out", loop),
            ("init", loop, "--target", "y"),
            ("init", "table.csv", "--target", "y", "--labels", loop),
            ("init", "table.csv", "--target", "y", "--out", loop),
            ("predict", loop, "table.csv", "--out", "p.csv"),
            ("predict", "run", "table.csv", "--out", loop),
        ):
            assert "symbolic links" in cli(*command, status=2).stderr, command
        cli("predict", "run", loop, "--out", "p.csv", status=2)
        with pytest.raises(InputError, match="symbolic links"):
            check_predictions_destination(Path("p.csv"), [Path(loop)])


def mutate(path, draw):
    """Change one file as a person or a spreadsheet might."""
    if draw.random() < 0.1 or path.suffix not in (".json", ".csv"):
        path.unlink()
    elif path.suffix == ".json":
        holder = content = {"": json.loads(path.read_text())}
        key = ""
        while isinstance(holder[key], dict) and holder[key] and draw.random() < (0.5 if key else 0.95):
            holder = holder[key]
            key = draw.choice(sorted(holder.keys() - {"checksums"}))
        holder[key] = draw.choice([None, [], ["x"], {}, {"x": 1}, "x", -1, float("nan"), 1e308, "gone"])
        if key and holder[key] == "gone":
            del holder[key]
        path.write_text(json.dumps(content[""]))
    else:
        rows = [line.split(",") for line in path.read_text().splitlines()]
        column, text = draw.randrange(len(rows[0])), draw.choice(["", "x", "nan", "inf", "-1", "1e308"])
        kind, separator = draw.choice(["cell", "cells", "column", "rows", "excel"]), ","
        if kind == "cell":
            draw.choice(rows)[column] = text
        elif kind == "cells":
            rows[1:] = [[*row[:column], text, *row[column + 1 :]] for row in rows[1:]]
        elif kind == "column":
            rows = [row[:column] + row[column + 1 :] for row in rows]
        elif kind == "rows":
            rows = rows[: draw.randrange(len(rows))]
        else:
            rows, separator = [[cell.replace(".", ",") for cell in row] for row in rows], ";"
        path.write_text("".join(separator.join(row) + "\n" for row in rows))


@pytest.mark.parametrize("source", ["new", "sweep", "format1/table", "format1/images"])
def test_an_edited_folder_never_gives_a_traceback(fit, cli, no_pictures, source):
    if source == "new":
        fit("whole")
    elif source == "sweep":
        cli(*SWEEP, "whole")
    else:
        shutil.copytree(STORED / source / "run", "whole")
    draw, before = random.Random(0), files("whole")
    names = sorted(name for name in before if not name.name.startswith("."))
    for _ in range(int(os.environ.get("SPARSINV_MUTATIONS", 20))):
        shutil.rmtree("edited", ignore_errors=True)
        shutil.copytree("whole", "edited")
        name = draw.choice(names + [name for name in names if name.suffix == ".json"] * 3)
        mutate("edited" / name, draw)
        commands = [("report", "edited"), ("report", "edited", "whole")]
        if source == "sweep":
            commands.append((*SWEEP, "edited"))
        elif source == "new":
            commands.append(("predict", "edited", "table.csv", "--out", "p.csv"))
        for command in commands[:: 2 if draw.random() < 0.8 else 1]:
            result = CliRunner().invoke(app, list(map(str, command)), catch_exceptions=False)
            assert result.exit_code in (0, 2), (name, result.output)


@pytest.mark.parametrize("name", ["metrics.csv", "predictions.csv", "support.csv", "spec.yaml"])
def test_an_edit_that_still_parses_is_an_error_unless_the_checksums_are_deleted(fit, cli, no_pictures, name):
    run = fit()
    lines = (run / name).read_text().splitlines()
    (run / name).write_text("\n".join(lines) + "\n", newline="\r\n")
    cli("report", run)
    (run / name).write_text("\n".join(lines[:-1]) + "\n")
    assert f"{name} is missing or damaged, or was edited" in cli("report", run, status=2).stderr
    cli("predict", run, "table.csv", "--out", "p.csv")
    (run / "run.json").write_text(json.dumps(about(run) | {"rows": 1}))
    assert "run.json is missing or damaged" in cli("report", run, status=2).stderr
    (run / "run.json").write_text(json.dumps(about(run) | {"checksums": None}))
    cli("report", run)


def test_a_failure_on_a_whole_run_is_not_blamed_on_the_user(fit, cli, monkeypatch):
    monkeypatch.setattr(page, "run_sections", None)
    with pytest.raises(TypeError):
        cli("report", fit())


def test_predict_leaves_its_labels_alone(fit, cli):
    Path("labels.csv").write_text(text := "sample,prediction\n0,1\n")
    command = "predict", fit(), "table.csv", "--labels", "labels.csv", "--out", "labels.csv"
    assert "is the input" in cli(*command, status=2).stderr and Path("labels.csv").read_text() == text
