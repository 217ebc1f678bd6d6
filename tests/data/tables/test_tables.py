"""Tables as people save them."""

import csv
import gzip
from pathlib import Path

import numpy as np
import pytest
from helpers import frame, planted
from hypothesis import given
from hypothesis import strategies as st

from sparsinv.data.tables.read import read_tabular
from sparsinv.errors import InputError
from sparsinv.spec.tables import TableData

CLEAN = "id,y,a,b\n01,no,1.5,-2\n001,None,2.25,\n1,no,1000.5,7\n2,None,0.125,8\n"
X = [[1.5, -2], [2.25, np.nan], [1000.5, 7], [0.125, 8]]


def read(content, name="t.csv", **keys):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_tabular(TableData(path=name, **({"target": "y"} | keys)), None)


VARIANTS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "grouped": CLEAN.replace("1000.5", '"1,000.5"'),
    "grouped, decimal commas": CLEAN.replace(",", ";").replace(".", ",").replace("1000,5", "1.000,5"),
    "typeset": CLEAN.replace("-2", "−2").replace("1000.5", "1\u202f000.5"),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "Windows-1252": ("Étude 4, µg\n" + CLEAN).encode("cp1252"),
    "aligned with spaces": CLEAN.replace("2.25,", "2.25,NA").replace(",", "   "),
    "empty rows": "\n" + CLEAN.replace("\n", "\n,,,\n\n"),
    "trailing columns": CLEAN.replace("\n", ",,\n"),
    "trailing separator below the header": CLEAN.replace("\n", ",\n").replace("b,\n", "b\n"),
    "title": "Study 4, second export\n\n" + CLEAN,
    "padded title": "Study 4,,,\n,,,\n" + CLEAN,
    "spaces": CLEAN.replace(",", " , "),
    "letter case": CLEAN.replace("id,y", "ID,Y"),
    **{
        f"missing as {word}": CLEAN.replace("2.25,", f"2.25,{word}")
        for word in ("NA", "NaN", "n/a", "?", "#N/A")
    },
}


@pytest.mark.parametrize("name", VARIANTS)
def test_variants_give_the_clean_files_result(name):
    data = read(VARIANTS[name], id="id")
    assert (data.features, data.samples, data.classes) == (
        ["a", "b"],
        ["01", "001", "1", "2"],
        ["None", "no"],
    )
    np.testing.assert_array_equal(data.x, X)
    assert data.y.tolist() == [1, 0, 1, 0]


@pytest.mark.parametrize("header", ['"",y,a,b', "y,a,b"])
def test_rs_row_names_are_no_feature(header):
    data = read(gzip.compress(CLEAN.replace("id,y,a,b", header).encode()), "t.csv.gz")
    np.testing.assert_array_equal(data.x, X)
    assert data.samples == list("0123") and any("Left out column 1 (unnamed)" in note for note in data.notes)


@pytest.mark.parametrize(
    ("content", "keys", "message"),
    [
        (CLEAN.replace("2.25", "high"), {}, "line 3, column 'a': found 'high'"),
        (CLEAN.replace("2.25", "inf"), {}, "line 3, column 'a': found inf"),
        (CLEAN.replace(",7", ""), {}, "line 4: found 3 cells where the header has 4"),
        (CLEAN.replace(",7", ",7,9"), {}, "line 4: found 5 cells"),
        (CLEAN.replace("001", "01"), {"id": "id"}, "'01' is also at t.csv, line 2"),
        (CLEAN.replace("2,None", "2,none"), {}, "differ only in letter case"),
        (CLEAN.replace("None", "no"), {}, "one class"),
        (CLEAN, {"target": "yy"}, "Did you mean 'y'"),
        (CLEAN, {"drop": ["c"]}, "data.drop"),
        (CLEAN, {"features": ["y"]}, "another role"),
        (CLEAN, {"where": {"y": ["nop"]}}, "Did you mean 'no'"),
        (CLEAN, {"task": "regression"}, "found 'no' where a number is expected"),
        ("y,a\n1.5,1\n2.5,2\nlost,3\n4.5,4\n", {}, "found 'lost'"),
        ("y\ta\n0\t1,234\n1\t2,500\n0\t3,100\n", {}, "Set data.decimal"),
        ("y;a\n0;1,5\n1;2.5\n0;3,1\n", {}, "Use one mark"),
        ("y,a,b\n0,1.5,(2.1)\n1,2.5,<0.5\n0,3.5,12%\n", {}, "line 2, column 'b': found '(2.1)'"),
        ("y,a\n", {}, "no rows"),
        (b"y,a\0\1", {}, "not text in UTF-8"),
        (gzip.compress(CLEAN.encode())[:-12], {"name": "t.csv.gz"}, "cut off"),
    ],
    ids=lambda value: value[-25:] if isinstance(value, str) else "",
)
def test_bad_tables_name_their_cause(content, keys, message):
    with pytest.raises(InputError) as caught:
        read(content, **keys)
    assert message in str(caught.value)


@pytest.mark.parametrize(("mark", "first"), [(",", 1.234), (".", 1234)])
def test_the_decimal_mark_can_be_given(mark, first):
    assert read("y\ta\n0\t1,234\n1\t2,500\n0\t3,100\n", decimal=mark).x[0, 0] == first


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("samples", np.arange(1, 41)),
        ("X", np.random.default_rng(0).permutation(40)),
        ("nr", np.cumsum(np.random.default_rng(0).integers(1, 50, 40))),
        ("patient_id", np.arange(40) // 2 * 37),
        ("MouseID", [f"309_{row}" for row in range(40)]),
        ("tube", [f"T{row}" for row in range(40)]),
    ],
)
@pytest.mark.parametrize("with_id", [False, True])
def test_names_and_row_numbers_are_left_out_aloud(name, values, with_id):
    rows = frame(*planted(2, 40, 3), **({"who": [f"s{row}" for row in range(40)]} if with_id else {}))
    rows.insert(3, name, values)
    data = read(rows.to_csv(index=False), id="who" if with_id else None)
    assert data.features == ["g0", "g1", "g2"]
    assert any(f"Left out column {name!r}" in note for note in data.notes)


def test_counts_ranks_and_genes_called_id_are_features():
    random = np.random.default_rng(0)
    counts = frame(random.integers(0, 5000, (30, 3000)), np.arange(30) % 2).rename(
        columns={"g1": "ID1", "g2": "BID"}
    )
    assert len(read(counts.to_csv(index=False)).features) == 3000
    ranks = frame(random.random((30, 50)).argsort(0), np.arange(30) % 2)
    assert len(read(ranks.to_csv(index=False)).features) == 50


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["-1", "1"], ["-1", "1"]),
        (["10", "9", "9.0"], ["9", "10"]),
        (["0.5", "1.5"], []),
        (range(11), []),
        (["010", "02"], ["02", "010"]),
    ],
)
def test_the_task_follows_from_the_outcome(labels, classes):
    rows = "".join(f"{label},{at / 7}\n" for at, label in enumerate(list(labels) * 3))
    data = read("y,a\n" + rows)
    assert data.classes == classes
    assert ("classification" if classes else "regression") in data.notes[0]


def test_rows_and_columns_can_be_chosen():
    text = "y,site,a,b,c\n" + "".join(
        f"{row % 2 if row != 2 else 'NA'},{'pq'[row // 6]},{row}.5,1.5,{row % 2}\n" for row in range(12)
    )
    data = read(text, where={"site": ["p"]}, drop=["b"])
    assert (data.samples, data.features) == (list("01345"), ["a", "c"])
    assert any("Left out 1 row(s)" in note for note in data.notes)
    assert any("outcome alone decides 'c'" in note for note in data.notes)
    assert read(text, features=["c", "a"]).features == ["a", "c"]


numbers = st.floats(-1e9, 1e9).filter(lambda value: value == 0 or abs(value) > 1e-9)


@given(st.lists(st.tuples(numbers, numbers), min_size=4, max_size=7), st.sampled_from(",;\t"), st.booleans())
def test_a_written_table_is_read_back(rows, separator, quote_all):
    rows = [(0.5, 1.5), (1.5, 0.5), *rows]
    with Path("t.csv").open("w", newline="") as file:
        writer = csv.writer(
            file, delimiter=separator, quoting=csv.QUOTE_ALL if quote_all else csv.QUOTE_MINIMAL
        )
        writer.writerows(
            [("y", 'a "b"', "c, d"), *((("u, v", "w;x")[at % 2], *row) for at, row in enumerate(rows))]
        )
    data = read(Path("t.csv").read_bytes(), missing=[])
    assert (data.features, data.classes) == (['a "b"', "c, d"], ["u, v", "w;x"])
    np.testing.assert_allclose(data.x, rows, rtol=1e-12)


@given(st.integers(0, len(CLEAN)), st.text('",;\t\n\r .-e1xN\0', max_size=6), st.integers(0, 8))
def test_any_damage_is_read_or_is_the_projects_own_error(at, inserted, removed):
    try:
        data = read(CLEAN[:at] + inserted + CLEAN[at + removed :])
    except InputError as error:
        assert str(error)
    else:
        assert data.x.shape == (len(data.y), len(data.features))


@pytest.mark.parametrize("missing", ["", "NA", "?"])
@pytest.mark.parametrize(("separator", "mark"), [(",", "."), (";", "."), (";", ","), ("\t", ",")])
def test_a_long_table_is_read_as_its_first_rows_are(separator, mark, missing):
    x, y = planted(2, 900, 12)
    x[500::7, 3:5] = x[600, -1] = np.nan
    rows = frame(x, y, id=[f"s.{row}, x" for row in range(900)]).assign(note="fine")
    text = rows.to_csv(index=False, sep=separator, decimal=mark, na_rep=missing)
    data = read(text, id="id")
    np.testing.assert_array_equal(data.x, x)
    assert data.samples == list(rows.id)
    for wrong in ("1_0", "oops", "1,5" if mark == "." else "1.5"):
        with pytest.raises(InputError, match="line 802, column 'g1'"):
            read(text.replace(str(x[800, 1]).replace(".", mark), f'"{wrong}"'))
