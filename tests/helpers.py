import json
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from sparsinv.data.dataset import Dataset
from sparsinv.families.cox import survival_outcomes
from sparsinv.families.family import family_for
from sparsinv.preprocess.pipeline import Pipeline
from sparsinv.preprocess.preprocessor import Preprocessor

TASKS = {"regression": 0, "two classes": 2, "many classes": 3}
SMALL = {
    "elastic_net": {"kind": "elastic_net"},
    "hidden": {"kind": "elastic_net", "hidden": [8]},
    "spinn": {"kind": "spinn", "hidden": [5]},
    "sier_net": {"kind": "sier_net", "layers": 2, "width": 12},
    "easier_net": {"kind": "easier_net", "layers": 1, "width": 12, "members": 3},
}
GIVEN = {
    "elastic_net": SMALL["elastic_net"] | {"l1": 0.03, "l2": 0.01},
    "hidden": SMALL["hidden"] | {"l1": 0.01, "l2": 0.001},
    "spinn": SMALL["spinn"] | {"l1": 0.005, "group": 0.05, "ridge": 0.01},
    "sier_net": SMALL["sier_net"] | {"input_penalty": 0.02, "weight_penalty": 0.005},
    "easier_net": SMALL["easier_net"] | {"input_penalty": 0.02, "weight_penalty": 0.005},
}


def planted(classes=0, rows=60, columns=20, seed=0, noise=0.3):
    """The first two columns matter."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, columns))
    score = 2 * x[:, 0] - 1.5 * x[:, 1] + noise * random.normal(size=rows)
    return x, np.digitize(score, np.quantile(score, np.arange(1, classes) / classes)) if classes else score


def dataset(x, y, **keys):
    classes = [str(label) for label in range(y.max() + 1)] if y.dtype.kind == "i" else []
    if y.dtype.names:
        keys["task"] = "survival"
    return Dataset(
        x, y, [f"g{at}" for at in range(x.shape[1])], [str(at) for at in range(len(x))], classes, **keys
    )


def design(x, y, scale="standard", rows=None, device="cpu", **keys):
    return Preprocessor(dataset(x, y, **keys), torch.device(device), Pipeline(scale=scale))(
        np.arange(len(x)) if rows is None else rows
    )


def frame(x, y, **columns):
    outcome = np.array(list("abcdefghij"))[y] if y.dtype.kind == "i" else y
    if y.dtype.names:
        outcome, columns = y["time"], columns | {"dead": y["event"].astype(int)}
    features = pd.DataFrame(x, columns=[f"g{at}" for at in range(x.shape[1])])
    return pd.concat([pd.DataFrame({**columns, "y": outcome}), features], axis=1)


def write(x, y, path="table.csv", **columns):
    frame(x, y, **columns).to_csv(path, index=False)


def table(folder, name):
    text = dict.fromkeys(("fold", "sample", "a", "b"), str)
    return pd.read_csv(folder / f"{name}.csv", dtype=text)


def mean(folder, metric, model=None):
    rows = table(folder, "metrics")
    return rows[(rows.model == (model or rows.model[0])) & (rows.metric == metric)].value.mean()


def selected(folder):
    return set(table(folder, "support").query("selected == 1").feature)


def about(folder):
    return json.loads((folder / "run.json").read_text())


def ignore(share):
    pass


def files(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def family(classes):
    return family_for("", [str(label) for label in range(classes)])


def survival(risk, seed=0, censored=0.3, decimals=None):
    """Outcomes under proportional hazards. Rounding the times makes ties."""
    random = np.random.default_rng(seed)
    ends, leaves = random.exponential(np.exp(-risk)), random.exponential(1 / censored - 1, len(risk))
    time = np.minimum(ends, leaves)
    return survival_outcomes(time if decimals is None else time.round(decimals), ends <= leaves)
