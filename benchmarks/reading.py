"""The time and memory that large files take: `python benchmarks/reading.py [CASE ...]`.

The data are made up. `methylation` and `cells` take many minutes, and SCALE=0.1 makes them a tenth the size.
"""

import os
import re
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import harness
import numpy as np

SCALE = float(os.environ.get("SCALE", "1"))
GIB = 2**30


def cpu_seconds(*works):
    """For each the least of five tries, which are taken in turn."""
    seconds = np.zeros((5, len(works)))
    for turn, at in np.ndindex(seconds.shape):
        start = time.process_time()
        works[at]()
        seconds[turn, at] = time.process_time() - start
    return seconds.min(0)


def command(*arguments):
    """A command's output, its CPU seconds, its seconds on the clock and its peak GiB."""
    start = time.perf_counter()
    process = subprocess.Popen(
        [harness.COMMAND, *map(str, arguments)], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(output)
    return output, usage.ru_utime + usage.ru_stime, time.perf_counter() - start, usage.ru_maxrss / 2**20


def check_and_train(work, spec):
    estimate = re.search(r"a\s+run\s+about\s+([\d.]+)", command("check", spec)[0])[1]
    _, cpu, clock, peak = command("train", spec, "--out", spec.with_name("run"))
    print(f"| {work} | {cpu:,.0f} CPU s | {clock:,.0f} s | peak {peak:.2f} GiB | estimate {estimate} GiB |")


def write_table(
    path, rows, columns, number="%.3f", name="s%d", gap="", end="", empty_rows=0, empty_lines=0, separator=","
):
    """A tenth of the cells hold `gap`, if it is given. Each row but the header has `end` after it."""
    random = np.random.default_rng(0)
    x = random.uniform(3, 14, (rows, columns))
    x[random.random(x.shape) < (0.1 if gap else 0)] = np.nan
    below = (separator * columns + "\n") * empty_rows + "\n" * empty_lines
    line = separator.join([name, *[number] * columns]) + f"{end}\n{below}"
    with path.open("w") as file:
        file.write(separator.join(["id", *(f"g{column}" for column in range(columns))]) + "\n")
        file.writelines((line % (row, *values)).replace("nan", gap) for row, values in enumerate(x.tolist()))


def text(scratch):
    """From a file to its names and numbers in memory, beside the same with pandas and with pyarrow."""
    import pandas as pd
    from pyarrow import csv

    from sparsinv.data.tables.formats import read_table

    tables = {
        "200 × 20,000, three decimals": (200, 20_000, {}),
        "2,000 × 2,000, three decimals": (2000, 2000, {}),
        "20,000 × 200, three decimals": (20_000, 200, {}),
        "20,000 × 200, whole numbers": (20_000, 200, {"number": "%d"}),
        "20,000 × 200, 15 decimals": (20_000, 200, {"number": "%.15f"}),
        "20,000 × 200, quoted names and 10% NA": (20_000, 200, {"name": '"s %d"', "gap": "NA"}),
        "20,000 × 200, 10% written as -": (20_000, 200, {"gap": "-"}),
        "20,000 × 200, a separator after each row": (20_000, 200, {"end": ","}),
        "20,000 × 200, spaces between cells": (20_000, 200, {"separator": " "}),
        "100,000 × 50, three decimals": (100_000, 50, {}),
        "2,000 × 50, with 100 empty rows after each": (2000, 50, {"empty_rows": 100}),
        "2,000 × 50, with a million empty lines between": (2000, 50, {"empty_lines": 500}),
        "24 × 20, with a million empty lines between": (24, 20, {"empty_lines": 42_000}),
    }
    path = scratch / "table.csv"
    for work, (rows, columns, options) in tables.items():
        write_table(path, rows, columns, **options)
        separator, gaps = options.get("separator", ","), [options.get("gap", "")]
        blocks, parsing = csv.ReadOptions(block_size=2**24), csv.ParseOptions(delimiter=separator)
        if "end" in options:  # pyarrow must be told of the extra cell
            blocks.skip_rows, blocks.autogenerate_column_names = 1, True
        converting = csv.ConvertOptions(null_values=gaps)
        ours, pandas, arrow = cpu_seconds(
            partial(read_table, path, []),
            partial(pd.read_csv, path, sep=separator, na_values=gaps, index_col=False),
            lambda: csv.read_csv(path, blocks, parsing, converting).to_pandas(),  # noqa: B023
        )
        ratio = ours / min(pandas, arrow)
        print(f"| {work} | {ours:.3f} s | pandas {pandas:.3f} s | pyarrow {arrow:.3f} s | {ratio:.2f}× |")


def workbook(scratch):
    import openpyxl

    from sparsinv.data.tables.formats import read_table
    from sparsinv.errors import InputError

    book = openpyxl.Workbook()
    for row in (["y", "a"], *([at % 2, at / 7] for at in range(24))):
        book.active.append(row)
    book.active["AX1048576"] = "x"
    book.save(scratch / "stray.xlsx")
    start = time.process_time()
    try:
        read_table(scratch / "stray.xlsx", [])
    except InputError:
        print(f"| A workbook with a stray cell is refused | {time.process_time() - start:.3f} s |")


def write_methylation(path, samples, probes, turned):
    """Beta values with four decimals. Twenty probes are higher in every other sample."""
    random = np.random.default_rng(0)
    levels = random.choice([1500, 5000, 8000], probes).astype(np.int16)
    x = levels + random.integers(-900, 900, (samples, probes), dtype=np.int16)
    x[::2, :20] += 500
    edges = [f"s{row}" for row in range(samples)], [f"cg{column:08}" for column in range(probes)]
    down, across = edges[::-1] if turned else edges
    cells = np.array([f",0.{value:04}" for value in range(10_000)], dtype="S7")
    with path.open("wb") as file:
        file.write(",".join(["id", *across]).encode() + b"\n")
        for name, values in zip(down, x.T if turned else x, strict=True):
            file.write(name.encode() + cells[values].tobytes() + b"\n")


def methylation(scratch):
    samples, probes = 200, int(850_000 * SCALE)
    (scratch / "labels.csv").write_text(
        "id,y\n" + "".join(f"s{at},{'ab'[at % 2]}\n" for at in range(samples))
    )
    spec = scratch / "spec.yaml"
    spec.write_text("data: {path: d.csv, labels: labels.csv, target: y}\nmodel: {kind: elastic_net}\n")
    for way, turned in (("samples", False), ("probes", True)):
        harness.apart(_written, write_methylation, scratch / "d.csv", samples, probes, turned)
        check_and_train(f"Methylation, {samples} × {probes:,}, {way} in rows", spec)


def write_cells(path, count, genes=30_000, types=10, markers=20):
    """Counts at 3% density. Genes differ widely in level, and each type has its own marker genes."""
    import anndata
    import pandas as pd
    from scipy import sparse

    random = np.random.default_rng(0)
    levels = np.tile(random.lognormal(0, 1.6, genes), (types, 1))
    for own in levels:
        own[random.choice(genes, markers, replace=False)] = random.uniform(30, 150, markers)
    y, pieces = random.integers(types, size=count), []
    shares = np.cumsum(levels / levels.sum(1, keepdims=True), axis=1)
    for labels in np.array_split(y, max(1, count // 1000)):
        reads = [shares[label].searchsorted(random.random(random.integers(700, 1400))) for label in labels]
        places = np.repeat(np.arange(len(labels)), list(map(len, reads))), np.concatenate(reads) % genes
        pieces.append(sparse.csr_matrix((np.ones(len(places[0]), np.float32), places), (len(labels), genes)))
    about = pd.DataFrame(
        {"y": pd.Categorical([f"type {label}" for label in y])}, [f"c{at}" for at in range(count)]
    )
    anndata.AnnData(sparse.vstack(pieces), about).write_h5ad(path)


def cells(scratch):
    count, spec = int(200_000 * SCALE), scratch / "spec.yaml"
    harness.apart(_written, write_cells, scratch / "d.h5ad", count)
    spec.write_text("data: {path: d.h5ad, target: y}\nmodel: {kind: elastic_net, max_features: 50}\n")
    check_and_train(f"{count:,} cells × 30,000 genes, a panel of 50", spec)


def _written(write, *arguments):
    write(*arguments)
    return harness.Measure()


CASES = {case.__name__: case for case in (text, workbook, methylation, cells)}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(CASES):
        sys.exit(f"No such case: {', '.join(unknown)}. Choose from {', '.join(CASES)}.")
    for name in sys.argv[1:] or CASES:
        with TemporaryDirectory() as scratch:
            CASES[name](Path(scratch))
