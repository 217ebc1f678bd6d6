"""Run a piece of work in a process of its own, and report its time, its peak memory and its quality."""

import multiprocessing
import os
import resource
import signal
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

COMMAND = str(Path(sys.executable).with_name("sparsinv"))
STUDIES = [
    "colon_alon",
    "srbct_khan",
    "breast_gravier",
    "leukemia_golub",
    "prostate_singh",
    "sarcoma_nakayama",
]
ESTIMATORS = {
    "elastic_net": "ElasticNetILC",
    "spinn": "SPINN",
    "sier_net": "SIERNet",
    "easier_net": "EASIERNet",
    "invariant_search": "InvariantSearch",
}
OUTCOMES = {"number": "gaussian", "two classes": "binomial", "four classes": "multinomial", "survival": "cox"}


def data_folder():
    if "SPARSINV_DATA" not in os.environ:
        sys.exit("Set SPARSINV_DATA to the folder of real data; docs/public-data.md gives its layout.")
    return Path(os.environ["SPARSINV_DATA"]).resolve()


def study_path(name):
    return data_folder() / (
        "riboflavin/riboflavin.csv.gz" if name == "riboflavin" else f"expression/{name}.csv.gz"
    )


@dataclass
class Measure:
    seconds: float = 0.0
    quality: float | None = None  # a held-out loss
    mebibytes: float = 0.0  # the process's peak


@contextmanager
def timed(patience=0):
    """With `patience`, the process is ended after that many seconds."""
    measure, start = Measure(), time.perf_counter()
    signal.setitimer(signal.ITIMER_REAL, patience)
    yield measure
    signal.setitimer(signal.ITIMER_REAL, 0)
    measure.seconds = time.perf_counter() - start


def _with_memory(work, arguments):
    measure = work(*arguments)
    measure.mebibytes = (
        max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
        / 1024
    )
    return measure


def apart(work, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_memory, work, arguments).result()


def command(*arguments):
    """The whole command, start-up included."""
    with timed() as measure:
        result = subprocess.run([COMMAND, *map(str, arguments)], capture_output=True, text=True, check=False)
    if result.returncode not in ((2,) if "bad.yaml" in str(arguments) else (0,)):
        raise RuntimeError(result.stderr)
    return measure


def show(work, ours, peer="", theirs=None):
    def cells(measure):
        quality = "" if measure.quality is None else f"{measure.quality:.3f}"
        return f"{measure.seconds:.3g} s | {measure.mebibytes:,.0f} | {quality}"

    rest = (
        " | | | |" if theirs is None else f"{peer} | {cells(theirs)} | {theirs.seconds / ours.seconds:.3g}×"
    )
    print(f"| {work} | {cells(ours)} | {rest} |", flush=True)


HEADER = (
    "| work | sparsinv | MiB | loss | beside | its time | MiB | loss | its time ÷ ours |\n" + "|---" * 9 + "|"
)
