"""What the benchmarks of quality share: a spec trained from Python, and a line of a Markdown table."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from sparsinv.runs.execute import train
from sparsinv.runs.listener import Listener
from sparsinv.spec.run import Spec


def trained(**keys):
    """The run, read before its folder goes."""
    with TemporaryDirectory() as scratch:
        run = train(Spec.model_validate({"baselines": [], **keys}), Path(scratch, "run"), Listener())
        _ = run.scores, run.support, run.about
    return run


def line(*cells):
    print(
        "| " + " | ".join(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells) + " |",
        flush=True,
    )


def heading(*cells):
    print()
    line(*cells)
    line(*["---"] * len(cells))


def main(*cases):
    known = {case.__name__: case for case in cases}
    if unknown := set(sys.argv[1:]) - set(known):
        sys.exit(f"No such case: {', '.join(unknown)}. Choose from {', '.join(known)}.")
    for name in sys.argv[1:] or known:
        known[name]()
