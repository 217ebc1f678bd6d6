"""Containers, SLURM jobs, read-only installations and Windows, each as far as it can be imitated."""

import os
from pathlib import Path

import numba.core.caching
import psutil
import pytest

from sparsinv import limits
from sparsinv.compiling import compiled
from sparsinv.errors import InputError
from sparsinv.runs.folder import check_destination, publishing

MIB = 2**20


@pytest.fixture
def machine(monkeypatch):
    """A machine of 64 cores, whose control groups hold these files."""
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(64), raising=False)
    monkeypatch.setattr(psutil, "cpu_count", lambda logical: 64)
    monkeypatch.setattr(limits, "CGROUPS", Path("groups"))
    monkeypatch.setattr(limits, "OWN_CGROUPS", Path("own"))

    def build(own, files):
        Path("own").write_text(own)
        for name, text in files.items():
            Path("groups", name).parent.mkdir(parents=True, exist_ok=True)
            Path("groups", name).write_text(f"{text}\n")

    return build


def version_1(cpu, memory):
    return {
        f"cpu/{cpu}cpu.cfs_quota_us": 250_000,
        f"cpu/{cpu}cpu.cfs_period_us": 100_000,
        f"memory/{memory}memory.limit_in_bytes": 90 * MIB,
        f"memory/{memory}memory.stat": f"rss 0\ntotal_rss {10 * MIB}",
    }


def version_2(folder):
    return {
        f"{folder}cpu.max": "250000 100000",
        f"{folder}memory.max": 90 * MIB,
        f"{folder}memory.stat": f"anon {10 * MIB}\nfile {70 * MIB}",
    }


@pytest.mark.parametrize(
    ("own", "files"),
    [
        ("0::/", version_2("")),
        (
            "0::/job_7/step_0",
            version_2("job_7/") | {"job_7/step_0/cpu.max": "max 100000", "job_7/step_0/memory.max": "max"},
        ),
        ("4:memory:/docker/a1\n2:cpu,cpuacct:/docker/a1\n1:cpuset:/", version_1("", "")),
        ("4:memory:/job_7/step_0\n2:cpu:/job_7\n0::/", version_1("job_7/", "job_7/")),
    ],
)
def test_limits_of_control_groups(machine, cli, own, files):
    machine(own, files)
    assert (limits.usable_cores(), limits.free_memory()) == (3, 80 * MIB)
    cli("schema")
    assert os.environ["OMP_NUM_THREADS"] == "3"


def test_a_machine_without_limits_and_a_slurm_job(machine):
    machine("2:cpu:/", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100_000})
    limits.limit_threads()
    assert limits.usable_cores() == 64 and "OMP_NUM_THREADS" not in os.environ and limits.free_memory() > 0
    os.environ.update(SLURM_CPUS_PER_TASK="4", SLURM_MEM_PER_NODE="1", OMP_NUM_THREADS="6")
    limits.limit_threads()
    assert (limits.usable_cores(), limits.free_memory(), os.environ["OMP_NUM_THREADS"]) == (4, 0, "6")


def test_loops_are_compiled_where_nothing_can_be_written(monkeypatch):
    def refuse(locator):
        raise PermissionError

    monkeypatch.setattr(numba.core.caching._CacheLocator, "ensure_cache_path", refuse)
    assert compiled(lambda value: value + 1)(2) == 3


def test_results_go_into_an_empty_folder_as_windows_allows(monkeypatch):
    def rename(path, target):
        if target.exists():
            raise FileExistsError
        path.replace(target)

    monkeypatch.setattr(Path, "rename", rename)
    monkeypatch.setattr(Path, "is_mount", None)
    Path("run").mkdir()
    check_destination(Path("run"))
    with publishing(Path("run")) as publication:
        (publication.draft / "a.txt").touch()
    with pytest.raises(InputError, match="Cannot write"), publishing(Path("run")):
        pass
    assert Path("run/a.txt").exists()
