"""`make reproduce`: run the papers' experiments from the shipped specs, and print the tables of
docs/results.md.

Each is a sweep into outputs/reproduce/, so a second call goes on where the first stopped. Name experiments
to run only those.
"""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
from harness import COMMAND, STUDIES, data_folder, study_path

FOLDER = Path("outputs/reproduce")
MASK = ["accuracy", "n_selected", "support_precision", "support_recall"]
CURVE = ["signal_mse", "n_selected", "support_recall", "relevant_weight", "irrelevant_weight"]
VOTED = ["signal_mse", "n_selected", "majority_n_selected", "majority_support_recall"]
RIDGE_NETWORK = "model={kind: elastic_net, hidden: [10], activation: tanh, l1: 0}"


def experiments():
    """By name: the spec, its `--set` options and the metrics to show.

    Those on real data need SPARSINV_DATA.
    """
    found = {name: (name, [], MASK) for name in ("shortcut_rows", "shortcut_late_start", "shortcut_regimes")}
    found |= {name: (name, [], MASK) for name in ("shortcut_zeros", "probit", "spirals")}
    found |= {
        f"spinn_simulation{end}": (f"spinn_simulation{end}", [], CURVE) for end in ("", "_ridge", "_oracle")
    }
    found |= {name: (name, [], VOTED) for name in ("spinn_simulation_easier", "interaction")}
    found["spinn_simulation_1000"] = (
        "spinn_simulation",
        ["data.rows=1000", "sweep.seed=[0, 1, 2, 3, 4]"],
        CURVE,
    )
    found["screening"] = "screening", [], ["signal_mse"]
    real = "SPARSINV_DATA" in os.environ
    digits = [f"data.path={data_folder() / 'mnist'}"] if real else []
    found["mnist"] = "mnist", digits, ["accuracy", "overlap", "n_selected", "train_entropy", "entropy"]
    if not real:
        print("SPARSINV_DATA is not set, so riboflavin and gene_expression are left out.", file=sys.stderr)
        return found
    riboflavin, errors = f"data.path={study_path('riboflavin')}", ["mse", "n_selected"]
    found["riboflavin"] = "riboflavin", [riboflavin, "sweep.seed=[0, 1, 2]"], errors
    found["riboflavin_ridge"] = (
        "riboflavin",
        [riboflavin, "sweep.seed=[0]", RIDGE_NETWORK, "baselines=[]"],
        errors,
    )
    studies = json.dumps([str(study_path(name)) for name in STUDIES])
    found["gene_expression"] = (
        "gene_expression",
        [f"sweep.data.path={studies}"],
        ["accuracy", "log_loss", "n_selected"],
    )
    return found


def run(name, spec, settings):
    """One thread each: two experiments side by side finish sooner than one after the other on two."""
    command = [COMMAND, "sweep", spec, "--out", FOLDER / name, *(f"--set={each}" for each in settings)]
    result = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | {"OMP_NUM_THREADS": "1"}, check=False
    )
    print(f"{name}: {result.stderr if result.returncode else 'done'}", file=sys.stderr, flush=True)
    return result.returncode


def summary(name, metrics):
    """The mean and standard error over seeds for generated data, and over folds for real data."""
    index = pd.read_csv(FOLDER / name / "sweep.csv", dtype=str).query("status == 'done'")
    keys = [key for key in index if "." in key or (key == "seed" and name.startswith("riboflavin"))]
    parts = []
    for _, row in index.iterrows():
        folder = FOLDER / name / "runs" / row.run
        scores = pd.read_csv(folder / "metrics.csv").pivot(
            index=["model", "fold"], columns="metric", values="value"
        )
        scores = scores.reset_index().assign(overlap=float(row.overlap))
        if name == "screening":
            rates = pd.read_csv(folder / "support.csv", index_col="feature").member_rate
            scores = scores[scores.model == "easier_net"].assign(
                **{f"x{at}": rates.get(f"x{at}", 0) for at in range(1, 9)}
            )
        parts.append(
            scores.assign(**{key: Path(row[key]).name if key == "data.path" else row[key] for key in keys})
        )
    metrics = [*metrics, *(f"x{at}" for at in range(1, 9) if name == "screening")]
    groups = pd.concat(parts).groupby([*keys, "model"], sort=False)[metrics]
    means, errors = groups.mean(), groups.sem()
    lines = [[*means.index.names, *metrics], ["---"] * (len(means.index.names) + len(metrics))]
    for labels, row in means.iterrows():
        cells = [
            "" if pd.isna(row[key]) else f"{row[key]:.3f} ± {errors.loc[labels, key]:.3f}" for key in metrics
        ]
        lines.append([*(labels if keys else [labels]), *cells])
    return "\n".join("| " + " | ".join(line) + " |" for line in lines)


if __name__ == "__main__":
    known = experiments()
    if unknown := set(sys.argv[1:]) - set(known):
        sys.exit(f"No such experiment: {', '.join(unknown)}. Choose from {', '.join(known)}.")
    names = sys.argv[1:] or list(known)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        statuses = list(pool.map(lambda name: run(name, *known[name][:2]), names))
    for name, status in zip(names, statuses, strict=True):
        if not status:
            print(f"\n## {name}\n\n{summary(name, known[name][2])}")
    sys.exit(max(statuses))
