"""report.html and the terminal's tables."""

import re
from pathlib import Path

import numpy as np
import pytest
import yaml
from helpers import GIVEN, SMALL, frame, mean, planted, table, write

EVIL = "<script>$x^$ [b]"


def plots(folder):
    page = (folder / "report.html").read_text()
    assert "<script" not in page and not re.search(r'(src|href)="(?!data:)', page)
    names = {path.stem for path in (folder / "report_plots").iterdir()}
    assert page.count("data:image/png") == len(names)
    assert all("<svg" in (folder / f"report_plots/{name}.svg").read_text() for name in names)
    return names


@pytest.mark.parametrize(
    ("classes", "model", "expected"),
    [
        (3, SMALL["elastic_net"], {"confusion", "roc", "calibration", "path"}),
        (0, GIVEN["easier_net"] | {"ilc": {"threshold": 1}}, {"predictions", "training", "layers"}),
    ],
)
def test_a_runs_page_answers_first_and_shows_what_applies(train, cli, monkeypatch, classes, model, expected):
    x, y = planted(classes, rows=90)
    rows = frame(x, y, site=np.array([EVIL, "_b", "a very long name of a hospital"] * 30))
    rows.rename(columns={"g0": EVIL, "g1": "g" * 90}).replace({"a": EVIL}).to_csv("table.csv", index=False)
    run = train(data={"environment": "site"}, model=model, baselines=["lasso"])
    Path("table.csv").unlink()
    monkeypatch.setenv("COLUMNS", "80")
    shown = cli("report", run).stdout
    assert max(map(len, shown.splitlines())) <= 80 and "…" not in shown and EVIL in shown
    assert plots(run) >= {
        "scores",
        "selection",
        "effects",
        "sites",
        "signed_effects",
        "distributions",
    } | expected and not plots(run) & {
        "brain",
        "weights",
    }
    opening, rest = (run / "report.html").read_text().split("<img", 1)
    lead = table(run, "summary").iloc[0]
    score = f"was {lead.value:.2f} (95% CI {lead.low:.2f} to {lead.high:.2f})"
    for words in ("&lt;script&gt;", "a lasso", "It held at all 3 sites", score):
        assert words in opening
    for term in ("Nogueira", "Jaccard", "Brier score" if classes else "MSE"):
        assert term not in opening and re.search(f"{term}(:</dt>| is the mean)", rest)
    assert f"{mean(run, 'accuracy'):.1%}" in rest if classes else "squared error" in rest
    assert rest.index("Methods, for a paper") < rest.index("Tuning and training")


def test_pixels_and_voxels_are_shown_in_their_places(train, cli):
    frame(*planted(3)).rename(columns=lambda name: name.replace("g", "pixel_3_")).to_csv(
        "table.csv", index=False
    )
    cli("report", train())
    assert "weights" in plots(Path("run"))
    source = {"kind": "synthetic", "generator": "stop_signal", "shape": [9, 9, 9], "volumes": 300}
    run = train(data=source, evaluation={"kind": "none"})
    assert not (run / "report.html").exists() and Path("run.1/report.html").exists()
    cli("report", run)
    assert "brain" in plots(run) and "scores" not in plots(run)


def test_a_sweep_and_a_comparison_have_their_pages(train, cli):
    write(*planted(2))
    spec = {"data": {"path": "table.csv", "target": "y"}, "model": GIVEN["elastic_net"], "baselines": []}
    Path("grid.yaml").write_text(
        yaml.safe_dump(spec | {"sweep": {"model.l1": [0.1, 0.01], "model.ilc.threshold": [0, 0.3, 1]}})
    )
    cli("sweep", "grid.yaml", "--jobs", 1)
    train("outputs/first")
    train("outputs/empty", model={"kind": "elastic_net", "l1": 9, "l2": 0})
    cli("report")
    assert (
        "threshold" in plots(Path("outputs/grid"))
        and "flatters" in Path("outputs/grid/report.html").read_text()
    )
    assert plots(Path("outputs")) == {"accuracy"}
    Path("outputs/empty/report.html").write_text("mine")
    assert "left alone" in cli("report", "outputs/empty", status=2).stderr
    cli("report", "outputs/empty", "--out", "elsewhere")
    assert "selected none" in Path("elsewhere/report.html").read_text()
