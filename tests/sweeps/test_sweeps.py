"""Sweeps: their points, their folder, and their workers."""

import multiprocessing
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from multiprocessing.connection import wait
from pathlib import Path

import numpy as np
import psutil
import pytest
import yaml
from helpers import GIVEN, files, mean, planted, table, write

from sparsinv.errors import InputError
from sparsinv.runs.csv_files import read_csv
from sparsinv.runs.listener import Listener
from sparsinv.runs.read import Run
from sparsinv.spec.load import Draft
from sparsinv.sweeps import pools, store, worker
from sparsinv.sweeps.store import Store
from sparsinv.sweeps.tasks import Outcome, Task, batches

BIN = Path(sys.executable).parent


@pytest.fixture(autouse=True)
def _table(_own_folder):
    write(*planted(3))


SWEEP = """
data: {path: table.csv, target: y}
model: {kind: elastic_net, l2: 0}
evaluation: {folds: 3}
baselines: []
sweep: {model.l1: [0.1, 1e-2], seed: [0, 1]}
"""


def test_a_sweep_runs_its_grid_and_keeps_what_is_done(cli):
    Path("grid.yaml").write_text(SWEEP)
    cli("sweep", "grid.yaml", "--jobs", 1)
    folder = Path("outputs/grid")
    rows = table(folder, "sweep")
    assert rows[["model.l1", "seed"]].values.tolist() == [[0.1, 0], [0.1, 1], [0.01, 0], [0.01, 1]]
    assert set(rows.status) == {"done"}
    last = folder / "runs" / read_csv(folder / "sweep.csv")[3]["run"]
    assert rows.accuracy[3] == pytest.approx(mean(last, "accuracy"))
    assert rows.overlap[3] == pytest.approx(table(last, "overlap").overlap.mean())
    cli("train", "grid.yaml", "--set", "model.l1=0.01", "--set", "seed=1", "--out", "alone")
    assert table(Path("alone"), "predictions").equals(table(last, "predictions"))

    before = files(folder)
    cli("sweep", "grid.yaml", "--jobs", 1)
    assert files(folder) == before and "flatters" in cli("report", folder).stdout
    write(*planted(3, seed=1))
    cli("sweep", "grid.yaml", "--jobs", 1)
    assert len(list((folder / "runs").iterdir())) == 8
    assert (folder / "sweep.1.csv").read_bytes() == before[Path("sweep.csv")]


def test_a_failed_run_of_a_sweep_is_recorded_and_the_rest_go_on(cli):
    Path("grid.yaml").write_text(SWEEP.replace("seed: [0, 1]", "evaluation.folds: [100, 2]"))
    assert "100 folds" in cli("sweep", "grid.yaml", "--jobs", 1, "--out", "grid", status=1).stderr
    assert list(table(Path("grid"), "sweep").status) == ["failed", "done"] * 2


def grid(sweep, model=GIVEN["spinn"], **keys):
    spec = {
        "data": {"path": "table.csv", "target": "y"},
        "model": model,
        "evaluation": {"folds": 2},
        "baselines": [],
    }
    Path("grid.yaml").write_text(
        yaml.safe_dump(spec | {"device": "cpu", "sweep": sweep} | keys, sort_keys=False)
    )
    return "grid.yaml"


def results(folder):
    return {path: content for path, content in files(folder).items() if path.suffix == ".csv"}


def finished(folder):
    return [path for path in Path(folder, "runs").glob("*") if not path.name.startswith(".")]


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def start(stack, program, *arguments):
    """Its standard error is the test's, which pytest shows on a failure."""
    process = stack.enter_context(
        subprocess.Popen([BIN / program, *map(str, arguments)], stdout=subprocess.DEVNULL)
    )
    stack.callback(process.kill)
    return process


HELD = """
import os, signal, time
from sparsinv.cli.app import app
from sparsinv.sweeps import pools

def holding(pool):
    def held(*arguments):
        outcomes = pool(*arguments)
        try:
            for count, outcome in enumerate(outcomes, 1):
                yield outcome
                while count == 3 and not os.path.exists("go on"):
                    time.sleep(0.02)
        finally:
            outcomes.close()
    return held

pools.in_processes, pools.on_cluster = holding(pools.in_processes), holding(pools.on_cluster)
signal.signal(signal.SIGINT, signal.default_int_handler)
app()
"""


def start_held(stack, *arguments):
    """A sweep that waits after its third run for the file "go on", so that it cannot outrun the test.

    It heeds Ctrl-C as in a terminal, though a shell starts the jobs in its background with SIGINT ignored.
    """
    return start(stack, Path(sys.executable).name, "-c", HELD, "sweep", *arguments)


def test_random_draws_stay_in_their_range_and_grow_without_changing():
    def drawn(count):
        sweep = {
            "draws": count,
            "model.l1": {"log_uniform": ["1e-4", 0.1]},
            "model.epochs": {"integer": [1, 3]},
            "seed": [0, 1],
        }
        return [
            point.values
            for point in Draft.read(grid(sweep | {"model.activation": ["tanh", "relu"]})).points()
        ]

    values = drawn(200)
    assert values[:10] == drawn(5) and [each["seed"] for each in values[:4]] == [0, 1, 0, 1]
    logs = np.log10([each["model.l1"] for each in values])
    assert logs.min() >= -4 and logs.max() <= -1 and abs(logs.mean() + 2.5) < 0.2
    assert {each["model.epochs"] for each in values} == {1, 2, 3}
    assert {each["model.activation"] for each in values} == {"tanh", "relu"}


@pytest.mark.parametrize(
    ("sweep", "message"),
    [
        ({"model.l1": {"uniform": [0, 1]}}, "draws: 20"),
        ({"draws": 2, "model.l1": {"log_uniform": [0, 1]}}, "expected a range"),
        ({"draws": "many", "model.l1": [1]}, "whole number"),
        ({"draws": 10**9, "model.l1": [1]}, "at most 10,000"),
    ],
)
def test_a_wrong_draw_is_named(sweep, message):
    with pytest.raises(InputError, match=message):
        Draft.read(grid(sweep)).points()


def test_several_kinds_share_their_folds_and_one_reading(cli, monkeypatch):
    monkeypatch.setattr(worker, "load", None)
    cli(
        "sweep",
        grid({"model": [GIVEN["elastic_net"], GIVEN["spinn"], {"kind": "invariant_search"}]}),
        "--jobs",
        1,
        "--out",
        "s",
    )
    folds = [table(run, "predictions")[["sample", "fold"]] for run in finished("s")]
    assert len(folds) == 3 and all(each.equals(folds[0]) for each in folds)


@pytest.mark.parametrize(
    ("kind", "key"), [("spinn", "group"), ("elastic_net", "l1"), ("sier_net", "input_penalty")]
)
def test_settings_in_one_batch_give_what_each_gives_alone(cli, kind, key):
    spec = grid(
        {f"model.{key}": [0.05, 0.02], "model.ilc.threshold": [0, 0.2]},
        GIVEN[kind] | ({} if kind == "elastic_net" else {"epochs": 30}),
    )
    points = {str(place): point.spec for place, point in enumerate(Draft.read(spec).points())}
    assert [list(each) for each in batches(points)] == [["0", "2"], ["1", "3"]]
    cli("sweep", spec, "--jobs", 1, "--out", "s")
    for row in read_csv(Path("s/sweep.csv"))[2:]:
        run = Path("s/runs", row["run"])
        cli("train", run / "spec.yaml", "--out", row["run"])
        np.testing.assert_allclose(
            table(run, "predictions")["p:a"], table(Path(row["run"]), "predictions")["p:a"], atol=1e-3
        )


def test_a_damaged_run_is_done_again(cli):
    command = "sweep", grid({"seed": [0, 1]}), "--jobs", 1, "--out", "s"
    cli(*command)
    before = results("s")
    (finished("s")[0] / "support.csv").unlink()
    assert "1 of the 2 runs are done" in cli(*command).stderr
    assert before.items() <= results("s").items() and len(list(Path("s/runs").glob("*.1"))) == 1


def test_a_full_disk_keeps_what_is_done(cli, monkeypatch):
    command, real = ("sweep", grid({"seed": [0, 1, 2]}), "--jobs", 1, "--out", "s"), Path.write_bytes

    def filling(path, content):
        if finished("s") and path.name == "run.json":
            raise OSError(28, "No space left on device")
        return real(path, content)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", filling)
        assert "No space" in cli(*command, status=2).stderr
    assert len(list(Path("s/runs").iterdir())) == len(table(Path("s"), "sweep")) == 1
    assert "1 of the 3 runs are done" in cli(*command).stderr


def test_killed_interrupted_and_simultaneous_sweeps_end_as_one_alone_does(cli):
    spec = grid({"seed": list(range(14))})
    cli("sweep", spec, "--jobs", 1, "--out", "alone")
    with ExitStack() as stack:
        for stop, status in ((signal.SIGKILL, -9), (signal.SIGINT, 130)):
            done = len(finished("s"))
            process = start_held(stack, spec, "--jobs", 2, "--out", "s")
            until(lambda done=done: len(finished("s")) > done)
            children = psutil.Process(process.pid).children()
            process.send_signal(stop)
            assert process.wait(60) == status
            until(lambda children=children: not any(map(_alive, children)), 20)
            for folder in finished("s"):
                Run(folder).check_whole()
        assert 2 <= len(finished("s")) < 14
        both = [start(stack, "sparsinv", "sweep", spec, "--jobs", jobs, "--out", "s") for jobs in (1, 2)]
        assert [process.wait(120) for process in both] == [0, 0]
    assert {
        path: each
        for path, each in results("s").items()
        if not any(part.startswith(".") for part in path.parts)
    } == results("alone")


def test_a_worker_that_dies_fails_its_own_run_alone():
    with ExitStack() as stack:
        sweep = start_held(stack, grid({"seed": list(range(8))}), "--jobs", 2, "--out", "s")
        until(lambda: finished("s"))
        next(
            each for each in psutil.Process(sweep.pid).children() if "spawn_main" in " ".join(each.cmdline())
        ).kill()
        Path("go on").touch()
        assert sweep.wait(120) == 1
    assert sorted(table(Path("s"), "sweep").status) == ["done"] * 7 + ["failed"]


def test_a_worker_that_dies_while_it_answers_fails_its_own_run_alone(monkeypatch):
    """The answer is larger than a pipe holds, so the worker is half way through sending it."""

    def kill_once(connections):
        ready = wait(connections)
        monkeypatch.setattr(pools, "wait", wait)
        for child in set(multiprocessing.active_children()) - others:
            child.kill()
            child.join()
        return ready

    others, spec = set(multiprocessing.active_children()), Draft.read(grid({})).spec()
    monkeypatch.setattr(pools, "wait", kill_once)
    tasks = [Task({key: spec}, {}, 1, version=version) for key, version in (("a", "9" * 2**22), ("b", "0"))]
    first, second = pools.in_processes(tasks, 1)
    assert "was killed" in first.error and "the sweep has 0" in second.error
    assert set(multiprocessing.active_children()) == others


def test_two_sweeps_that_replace_one_run_keep_each_others_results(train, monkeypatch):
    run, real = files(train("s")), store.publishing
    saved = {path.name: content for path, content in run.items()}
    first, second = (Store(Path("s"), "grid", Listener()) for _ in range(2))

    def overtaken(*arguments, **options):
        monkeypatch.setattr(store, "publishing", real)
        first.add("a", saved)
        return real(*arguments, **options)

    monkeypatch.setattr(store, "publishing", overtaken)
    second.add("b", saved)
    second.add("a", saved)
    assert {path.name for path in finished("s")} == {"a", "b"}
    assert files("s.1") == run and not Path("s.2").exists()


def test_a_slower_sweep_does_not_shorten_the_index(cli, monkeypatch):
    command, real = ("sweep", grid({"seed": [0, 1, 2]}), "--jobs", 1, "--out", "s"), pools.in_this_process

    def overtaken(tasks, data):
        monkeypatch.setattr(pools, "in_this_process", real)
        cli(*command)
        yield Outcome(next(iter(tasks[0].specs)), error="This sweep alone ran out of memory.")
        raise KeyboardInterrupt

    monkeypatch.setattr(pools, "in_this_process", overtaken)
    cli(*command, status=130)
    assert list(table(Path("s"), "sweep").status) == ["done"] * 3


@pytest.mark.parametrize("step", ["lock", "rename"])
def test_ctrl_c_while_saving_ends_the_sweep_with_its_index_whole(cli, monkeypatch, request, step):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    owner, name = (store.FileLock, "_acquire") if step == "lock" else (Path, "rename")
    real = getattr(owner, name)

    def interrupted(*arguments):
        result = real(*arguments)
        if finished("s"):
            monkeypatch.setattr(owner, name, real)
            os.kill(os.getpid(), signal.SIGINT)
            time.sleep(0.05)
        return result

    monkeypatch.setattr(owner, name, interrupted)
    cli("sweep", grid({"seed": [0, 1]}), "--jobs", 1, "--out", "s", status=130)
    assert len(finished("s")) == len(table(Path("s"), "sweep")) == 1


def _alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def test_a_cluster_that_loses_a_worker_gives_the_same_results(cli):
    distributed = pytest.importorskip("distributed")
    spec, address = grid({"seed": list(range(10))}), f"tcp://127.0.0.1:{(port := free_port())}"
    with ExitStack() as stack:
        local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        start(stack, "dask", "scheduler", "--port", port, *local)
        workers = [
            start(
                stack,
                "dask",
                "worker",
                address,
                "--nthreads",
                1,
                "--no-nanny",
                "--local-directory",
                "dask",
                *local,
            )
            for _ in range(2)
        ]
        cli("sweep", spec, "--jobs", 1, "--out", "alone")
        with distributed.Client(address, timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
        sweep = start_held(stack, spec, "--scheduler", address, "--out", "s")
        until(lambda: finished("s"))
        workers[0].kill()
        assert len(finished("s")) < 10
        Path("go on").touch()
        assert sweep.wait(120) == 0
    assert results("s") == results("alone")


def test_an_unreachable_scheduler_is_a_clear_error(cli, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr("sparsinv.sweeps.pools.CONNECT_SECONDS", 0.5)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        result = cli(
            "sweep", grid({"seed": [0]}), "--scheduler", f"127.0.0.1:{closed.getsockname()[1]}", status=2
        )
    assert "no Dask scheduler answers" in result.stderr and not Path("outputs/grid").exists()
