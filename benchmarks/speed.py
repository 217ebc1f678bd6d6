"""`make bench`: sparsinv and its peers in turn, as a Markdown table. Name cases to run only those."""

import csv
import json
import os
import statistics
import subprocess
import sys
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import harness
from harness import ESTIMATORS, OUTCOMES, STUDIES, Measure, command, data_folder, show, study_path

SCORED_MEMBERS = 2  # of the recipe's ten, which would take half an hour


def _case(name, *arguments):
    import cases

    return getattr(cases, name)(*arguments)


def apart(name, *arguments):
    return harness.apart(_case, name, *arguments)


def middle(measures):
    ordered = sorted(measures, key=lambda each: each.seconds)
    return ordered[len(ordered) // 2]


def easier(scratch):
    losses = []
    for study in STUDIES:
        ours, recipe = apart("easier", study, SCORED_MEMBERS), apart("easier_recipe", study, SCORED_MEMBERS)
        show(f"EASIER-net, {study}", ours, "the recipe", recipe)
        losses.append((ours.quality, recipe.quality))
    ours, recipe = map(statistics.fmean, zip(*losses, strict=True))
    print(f"| mean log loss | | | {ours:.3f} | the recipe | | | {recipe:.3f} | |")


def mask(scratch):
    for name, epochs in (("mnist", 20), ("wide", 4)):
        masked, plain = (middle(apart("epoch", name, on, epochs) for _ in range(3)) for on in (True, False))
        show(f"masked epoch, {name}", masked, "no mask", plain)
        for how, steps in (("loop", 5), ("vmap", 30)) if name == "mnist" else (("loop", 1),):
            show(f"masked epoch, {name}", masked, how, apart("epoch_recipe", name, how, steps))
    passes = apart("epoch_recipe", "spirals", "passes", 8)
    show("masked epoch, spirals", apart("epoch", "spirals", True, 15), "a pass for each environment", passes)


def _paths(name):
    """These have a table of their own, and one thread."""
    script = Path(__file__).with_name("paths.py")
    subprocess.run([sys.executable, script, name], env=os.environ | {"OMP_NUM_THREADS": "1"}, check=True)


def spinn(scratch):
    show("SPINN path", apart("spinn_path"), "LassoNet", apart("lassonet_path"))


def default(scratch):
    for kind in ("elastic_net", "spinn", "sier_net", "easier_net"):
        settings = [f"data.path={study_path('leukemia_golub')}", f"model.kind={kind}", "baselines=[lasso]"]
        arguments = [
            "train",
            "gene_expression",
            "--out",
            scratch / kind,
            *(f"--set={each}" for each in settings),
        ]
        show(f"`train`, default {kind}, leukemia_golub", harness.apart(command, *arguments))
    path, run = study_path("leukemia_golub"), scratch / "elastic_net"
    for label, arguments in {
        "`init`": ["init", path, "--target", "type", "--out", scratch / "new.yaml"],
        "`check`": ["check", scratch / "new.yaml"],
        "`report`": ["report", run],
        "`predict`, linear": ["predict", run, path, "--out", scratch / "p.csv"],
        "`predict`, easier_net": ["predict", scratch / "easier_net", path, "--out", scratch / "p.csv"],
        "`validate`, linear": ["validate", run, path, "--out", scratch / "validated"],
    }.items():
        show(label, harness.apart(command, *arguments))


def cores(scratch):
    """Whole commands on two cores: beside one core, and beside themselves while another process is busy."""
    leukemia = "gene_expression", f"--set=data.path={study_path('leukemia_golub')}", "--set=baselines=[lasso]"
    for label, arguments in {
        "the demo": ["demo"],
        "easier_net, leukemia_golub": [*leukemia, "--set=model.kind=easier_net"],
        "elastic_net, leukemia_golub": [*leukemia, "--set=model.kind=elastic_net"],
        "spinn with the AND-mask, leukemia_golub": [
            *leukemia,
            "--set=model={kind: spinn, ilc: {threshold: 0.3}}",
            "--set=evaluation={kind: none}",
        ],
    }.items():
        train = partial(harness.apart, command, "train", *arguments, "--out", scratch / "run")
        with mock.patch.dict(os.environ, OMP_NUM_THREADS="1"):
            on_one = train()
        with mock.patch.dict(os.environ, OMP_NUM_THREADS="2"):
            on_two = train()
            with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
                try:
                    disturbed = train()
                finally:
                    busy.kill()
        show(label, on_two, "one core", on_one)
        show(label, on_two, "beside a busy process", disturbed)


def kinds(scratch):
    """One tuned fit of each kind for each outcome, by an estimator and by the whole command."""
    for kind, outcome, shape in product(ESTIMATORS, OUTCOMES, [(100, 200), (300, 5000)]):
        fitted = apart("estimator_fit", kind, outcome, shape, scratch / "table.csv")
        data = {"path": str(scratch / "table.csv"), "target": "y", "environment": "site"}
        spec = {"data": data | ({"event": "event"} if outcome == "survival" else {}), "model": {"kind": kind}}
        (scratch / "spec.yaml").write_text(json.dumps(spec | {"evaluation": {"kind": "none"}}))
        whole = harness.apart(command, "train", scratch / "spec.yaml", "--out", scratch / "run")
        show(f"{kind}, {outcome}, {shape[0]} × {shape[1]:,}", fitted, "the command", whole)


def sweep(scratch):
    """One by one, only the 18 settings of the middle l2 are run, and their time is tripled."""
    path = f"--set=data.path={data_folder() / 'mnist'}"
    together = harness.apart(command, "sweep", "mnist", path, "--out", scratch / "sweep")
    alone = Measure()
    with (scratch / "sweep/sweep.csv").open() as file:
        for row in (row for row in csv.DictReader(file) if float(row["model.l2"]) == 1e-4):
            settings = [f"--set={key}={value}" for key, value in row.items() if key.startswith("model.")]
            one = harness.apart(command, "train", "mnist", path, *settings, "--out", scratch / row["run"])
            alone = Measure(alone.seconds + 3 * one.seconds, None, max(alone.mebibytes, one.mebibytes))
    show("MNIST sweep", together, "one by one", alone)


def scaling(scratch):
    for kind in ("elastic_net", "spinn", "easier_net"):
        base = apart("scaled", kind, 200, 2000, 5)
        grown = {"rows": (2000, 2000, 5), "features": (200, 20_000, 5), "members": (200, 2000, 50)}
        for what in list(grown)[: 2 + (kind == "easier_net")]:
            show(f"{kind}, 200 × 2,000", base, f"10× the {what}", apart("scaled", kind, *grown[what]))


def report(scratch):
    """A sweep of 1,000 small runs, and then its report."""
    (scratch / "many.yaml").write_text(
        "data: {kind: synthetic, generator: probit, rows: 60, columns: 20, test_rows: 0}\n"
        "model: {kind: elastic_net, l2: 0.01}\nevaluation: {folds: 2}\nbaselines: []\n"
        "sweep: {draws: 1000, model.l1: {log_uniform: [1e-3, 0.3]}, model.l2: {log_uniform: [1e-3, 1]}}\n"
    )
    arguments = "sweep", scratch / "many.yaml", "--out", scratch / "many"
    show("1,000 small runs", harness.apart(command, *arguments))
    show("the same sweep again", harness.apart(command, *arguments))
    show("its `report`", harness.apart(command, "report", scratch / "many"))


def startup(scratch):
    (scratch / "bad.yaml").write_text("data: {path: x.csv, traget: y}\nmodel: {kind: spin}\n")
    for label, arguments in (("`--help`", ["--help"]), ("a bad spec", ["train", scratch / "bad.yaml"])):
        show(label, middle(harness.apart(command, *arguments) for _ in range(5)))


CASES = {
    case.__name__: case
    for case in (startup, mask, spinn, scaling, default, cores, kinds, easier, sweep, report)
}
PATHS = ("cox", "groups", "lasso", "capped")

if __name__ == "__main__":
    names = sys.argv[1:] or [*CASES, *PATHS]
    if unknown := set(names) - {*CASES, *PATHS}:
        sys.exit(f"No such case: {', '.join(unknown)}. Choose from {', '.join([*CASES, *PATHS])}.")
    data_folder()
    if own := [name for name in names if name in CASES]:
        print(harness.HEADER, flush=True)
    for name in own:
        with TemporaryDirectory() as scratch:
            CASES[name](Path(scratch))
    for name in names:
        if name in PATHS:
            _paths(name)
