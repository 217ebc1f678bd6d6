import os
from pathlib import Path

import pytest
import yaml
from hypothesis import settings
from typer.testing import CliRunner

from sparsinv.cli.app import app

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("COLUMNS", raising=False)
    monkeypatch.setenv("SPARSINV_CACHE", str(tmp_path / ".cache"))


@pytest.fixture
def real_data():
    if not (folder := os.environ.get("SPARSINV_DATA")):
        pytest.skip("SPARSINV_DATA names no folder of real data")
    return Path(folder)


@pytest.fixture
def no_pictures(monkeypatch):
    """Leave a report's plots empty, since drawing them takes most of its time."""
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)


@pytest.fixture
def cli():
    """Run the command, and check its exit status."""

    def run(*arguments, status=0):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run


@pytest.fixture
def train(cli):
    """Write a spec for table.csv with these keys, train it, and return the run's folder."""

    def run(out="run", status=0, data=(), **keys):
        source = dict(data) if "kind" in data else {"path": "table.csv", "target": "y", **dict(data)}
        spec = {
            "data": source,
            "model": {"kind": "elastic_net", "l1": 0.05, "l2": 0.01},
            "baselines": [],
            **keys,
        }
        # Scoring shorter panels takes time, so only the tests that ask for it do so.
        spec["evaluation"] = {"sizes": False, **spec.get("evaluation", {})}
        Path("spec.yaml").write_text(yaml.safe_dump({"device": "cpu"} | spec))
        run.result = cli("train", "spec.yaml", "--out", out, status=status)
        return Path(out)

    return run
