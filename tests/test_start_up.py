"""Commands do not wait for large libraries that their work does not need."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from helpers import planted, survival, table, write

OLD = Path(__file__).parent / "stored" / "format1" / "images"
PROGRAM = """
import json, sys
from sparsinv.cli.app import app

loaded = []
for arguments in json.loads(sys.argv[1]):
    assert not app(arguments, standalone_mode=False), arguments
    loaded.append(list(sys.modules))
print(json.dumps(loaded))
"""


def loaded_after(*commands):
    """The modules that one new process has loaded after each of these commands."""
    arguments = json.dumps([list(map(str, each)) for each in commands])
    done = subprocess.run([sys.executable, "-c", PROGRAM, arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return [set(each) for each in json.loads(done.stdout.splitlines()[-1])]


def test_a_linear_model_is_applied_without_torch(train):
    cases = {
        "panel": (2, {"normalize": "panel"}),
        "cpm": (3, {"normalize": "cpm"}),
        "clr": (0, {"normalize": "clr"}),
        "log": (2, {"transform": "log"}),
        "rank": (0, {"transform": "rank"}),
        "per_environment": (3, {"scale": "per_environment"}),
        "survival": (0, {}),
    }
    commands = []
    for name, (classes, preprocess) in cases.items():
        x, y = planted(classes, 90, 6)
        x, data = np.exp(x / 2), {"path": f"{name}.csv", "test": f"new_{name}.csv", "environment": "site"}
        x[::17, 1], times = np.nan, []
        if name == "survival":
            y, data["event"], times = survival(y), "dead", ["--times", "0.1,0.2"]
        write(x[:60], y[:60], data["path"], site=np.arange(60) % 2)
        write(x[60:], y[60:], data["test"], site=2)
        train(name, data=data, preprocess=preprocess)
        commands.append(["predict", name, data["test"], "--out", f"p_{name}.csv", *times])
    *_, on_tables, _, at_last = loaded_after(
        *commands,
        ["predict", OLD / "run", OLD / "new.nii.gz", "--out", "old.csv"],
        ["validate", "panel", "new_panel.csv", "--out", "validated"],
    )
    assert not on_tables & {"torch", "scipy", "pandas", "numba", "sklearn", "rich"}
    assert not at_last & {"torch", "numba", "sklearn"}
    for name in cases:
        # The run scored these rows with torch.
        now, then = pd.read_csv(f"p_{name}.csv"), table(Path(name), "predictions")
        columns = now.select_dtypes(float).columns.intersection(then.columns)
        assert len(columns) and now[columns[0]].std() > 0.01
        np.testing.assert_allclose(now[columns], then[columns], atol=1e-6)


def test_a_default_run_on_a_table_loads_only_what_it_uses():
    write(*planted(2, 40, 6))
    *_, train, report = loaded_after(
        ["init", "table.csv", "--target", "y"],
        ["check", "table.yaml"],
        ["train", "table.yaml", "--set", "evaluation.folds=2", "--out", "run"],
        ["report", "run"],
    )
    assert "matplotlib" not in train
    assert not report & {"sklearn", "scipy.stats", "scipy.ndimage", "nibabel"}
