"""The cores and memory that this process may use. A container or a SLURM job has less than its machine."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

import psutil

CGROUPS, OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def usable_cores() -> int:
    """The number of threads that can run at once."""
    counts = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    if allotted := _variable("SLURM_CPUS_PER_TASK"):
        counts.append(allotted)
    for group in _control_groups("cpu"):
        quota = _words(group / "cpu.max") or [
            *_words(group / "cpu.cfs_quota_us"),
            *_words(group / "cpu.cfs_period_us"),
        ]
        # Without a limit, the time that may be used in each period is `max` or −1.
        if len(quota) == 2 and quota[0].isdigit():
            counts.append(math.ceil(int(quota[0]) / int(quota[1])))
    return min(counts)


def free_memory() -> int:
    """The bytes that this process can still take.

    The pages of mapped files, such as the cache of images, count as free. They are given back on demand.
    """
    machine, memory = psutil.virtual_memory(), psutil.Process().memory_info()
    own = int(memory.rss - getattr(memory, "shared", 0))
    free = [int(machine.available)]
    per_core = _variable("SLURM_MEM_PER_CPU") * _variable("SLURM_CPUS_ON_NODE")
    if mebibytes := _variable("SLURM_MEM_PER_NODE") or per_core:
        free.append(mebibytes * 2**20 - own)
    for group in _control_groups("memory"):
        limit = _words(group / "memory.max") or _words(group / "memory.limit_in_bytes")
        if limit and limit[0].isdigit() and int(limit[0]) < machine.total:
            words = _words(group / "memory.stat")
            usage = dict(zip(words[::2], words[1::2], strict=True))
            free.append(int(limit[0]) - int(usage.get("anon") or usage.get("total_rss") or own))
    return max(0, min(free))


def limit_threads() -> None:
    """Keep torch and BLAS, which count the machine's cores, to the usable ones. Call it before they load."""
    if (cores := usable_cores()) < (psutil.cpu_count(logical=False) or 1):
        os.environ.setdefault("OMP_NUM_THREADS", str(cores))


def _control_groups(controller: str) -> Iterator[Path]:
    """The folders of this process's control group and of those above it, whose limits all apply.

    Version 1 has a tree for each controller, and version 2 has one for all, which names none.
    """
    for line in _text(OWN_CGROUPS).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            root, own = CGROUPS / controller if controllers else CGROUPS, Path(path.lstrip("/"))
            yield from (root / each for each in (own, *own.parents))


def _text(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""


def _words(path: Path) -> list[str]:
    return _text(path).split()


def _variable(name: str) -> int:
    value = os.environ.get(name, "")
    return int(value) if value.isdigit() else 0
