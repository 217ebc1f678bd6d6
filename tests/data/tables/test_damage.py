"""Any bytes are read, or refused in the project's own words, within a cap on time and memory."""

import gzip
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import test_formats
import test_tools
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sparsinv.data.tables import text_rows
from sparsinv.data.tables.formats import read_table
from sparsinv.errors import InputError

TRIES = int(os.environ.get("SPARSINV_DAMAGE_TRIES", "12"))
CPU_SECONDS, MEBIBYTES = 120 + TRIES, 1500
READ_ALL = f"""
import resource, sys
from contextlib import suppress
from pathlib import Path
from sparsinv.data.images.tsv import read_tsv
from sparsinv.data.tables.read import read_tabular
from sparsinv.errors import InputError
from sparsinv.spec.tables import TableData

resource.setrlimit(resource.RLIMIT_CPU, ({CPU_SECONDS}, {CPU_SECONDS}))
for folder in sorted(Path("damaged").iterdir()):
    (path,) = folder.glob("*.mtx*") if (folder / "barcodes.tsv").exists() else folder.iterdir()
    print(path, flush=True)
    with suppress(InputError):
        if path.name == "events.tsv":
            read_tsv(path, None)
        elif path.suffix == ".cls":
            read_tabular(TableData(path="t.gct", labels=path, target="class"), None)
        else:
            labels = "labels.csv" if ".mtx" in path.name or path.suffix == ".gct" else None
            read_tabular(TableData(path=path, labels=labels, target="y"), None)
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss < {MEBIBYTES} * 1024
"""


def damaged(content, random):
    """With a few bytes changed, inserted or removed, or cut off."""
    content = bytearray(content)
    for _ in range(random.integers(1, 4)):
        at, length = random.integers(len(content) + 1), random.integers(1, 6)
        pieces = [random.bytes(length), b"", b'"', b"\n", b"\t", b",", b"9" * 12, b"\xff\xff\xff\x7f"]
        piece = pieces[random.integers(len(pieces))]
        content[at : at + random.choice([len(piece), len(piece), length, len(content)])] = piece
    return bytes(content)


@pytest.mark.skipif(sys.platform != "linux", reason="the caps are set as Linux sets them")
def test_damaged_files_of_every_format():
    for name, write in test_formats.WRITERS.items():
        write(name)
    for write in (test_tools.arff, test_tools.matlab, test_tools.ten_x, test_tools.gct):
        write()
    test_tools.save(test_tools.long_format())
    Path("t.cls").write_text(f"24 2 1\n# a b\n{'0 1 ' * 12}\n")
    Path("events.tsv").write_text("onset\tduration\ttrial_type\n0.5\t2\ta\n4\tn/a\tb\n")
    Path("geo.txt").write_bytes(gzip.decompress(Path("t_series_matrix.txt.gz").read_bytes()))
    Path("matrix.mtx").write_bytes(gzip.decompress(Path("run/matrix.mtx.gz").read_bytes()))
    random = np.random.default_rng(0)
    for number, path in enumerate(sorted(set(Path().glob("*.*")) - {Path("labels.csv")}) * TRIES):
        (folder := Path(f"damaged/{number}")).mkdir(parents=True)
        (folder / path.name).write_bytes(damaged(path.read_bytes(), random))
        for other in Path("run").glob("*.tsv") if path.suffix == ".mtx" else ():
            (folder / other.name).write_bytes(other.read_bytes())
    result = subprocess.run([sys.executable, "-c", READ_ALL], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout[-100:] + result.stderr[-2000:]


@given(st.binary(max_size=60) | st.text('ab1.,;\t \n\r"#-\x1e', max_size=60).map(str.encode))
@settings(max_examples=150)
def test_any_bytes_are_a_table_or_the_projects_own_error(content):
    Path("t.csv").write_bytes(content)
    with suppress(InputError):
        table = read_table(Path("t.csv"), ["a"])
        assert table.numbers.shape == (len(table), len(table.names))


CELLS = ["1.5", "2", "-3e2", "4.25", "5", "", "NA", "None", "-", "word", '"a,b"', '"two\nlines"', " 7 ", "y"]
ROWS = st.lists(st.sampled_from(CELLS), min_size=3, max_size=3).map(",".join) | st.sampled_from(["", ",,"])


@given(st.lists(ROWS, max_size=12))
@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_a_table_is_the_same_however_it_is_cut_into_blocks(monkeypatch, rows):
    Path("t.csv").write_text("id,a,b\n" + "s,0.5,1\n" * 25 + "\n".join(rows))
    tables = []
    for size in (10**6, 16):
        monkeypatch.setattr(text_rows, "FIRST_BLOCK", size)
        monkeypatch.setattr(text_rows, "BLOCK", size)
        tables.append(read_table(Path("t.csv"), ["y"]))
    whole, cut = tables
    assert whole.numbers.tobytes() == cut.numbers.tobytes()  # which tells the kinds of NaN apart
    for name in ("lines", "words", "written", "written_rows"):
        assert getattr(whole, name) == getattr(cut, name)
