"""Every format gives the clean table's dataset, and every command reads it."""

import gzip
import json
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from helpers import frame, mean, planted, selected, table
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sparsinv.data.load import load
from sparsinv.data.tables import formats
from sparsinv.errors import InputError
from sparsinv.spec.load import Draft, shipped

X, Y = planted(2, rows=30, columns=6)
X = X.round(6)
X[3, 2] = np.nan
NAMES = ["01", "001", "1", *(f"s{row}" for row in range(27))]
CLEAN = frame(X, Y, sample=NAMES)
GENES = [f"g{at}" for at in range(6)]


def read(**data):
    Path("spec.yaml").write_text(
        yaml.safe_dump({"data": {"target": "y", **data}, "model": {"kind": "elastic_net"}})
    )
    return load(Draft.read("spec.yaml").spec())


def series_matrix(path, rows, key="y"):
    def line(*cells):
        return "\t".join(map(str, cells)) + "\n"

    quoted = [f'"{name}"' for name in rows["sample"]]
    # Every other sample lists its characteristics the other way round.
    pairs = [(f'"{key}: {label}"', '"age: 50"')[:: 1 if at % 2 else -1] for at, label in enumerate(rows.y)]
    text = '!Series_title\t"A 5" disc"\n\n' + line("!Sample_geo_accession", *quoted)
    text += "".join(line("!Sample_characteristics_ch1", *cells) for cells in zip(*pairs, strict=True))
    text += "!series_matrix_table_begin\n" + line('"ID_REF"', *quoted)
    text += "".join(line(f'"{gene}"', *rows[gene]).replace("nan", "null") for gene in rows.filter(regex="^g"))
    Path(path).write_bytes(gzip.compress((text + "!series_matrix_table_end\n").encode()))


def h5ad(path):
    anndata = pytest.importorskip("anndata")
    from scipy.sparse import csr_matrix

    about = pd.DataFrame(
        {"y": pd.Categorical(CLEAN.y), "depth": np.arange(30.0) + 0.5}, index=pd.Index(NAMES, dtype=object)
    )
    anndata.AnnData(csr_matrix(X), about, pd.DataFrame(index=pd.Index(GENES, dtype=object))).write_h5ad(path)


def workbook(path):
    pytest.importorskip("python_calamine")
    with pd.ExcelWriter(path) as writer:
        CLEAN.to_excel(writer, startrow=3, startcol=1, index=False)
        writer.sheets["Sheet1"]["B1"] = "Table S1"
        CLEAN[:3].to_excel(writer, sheet_name="notes")


WRITERS = {
    "t.xlsx": workbook,
    "t.parquet": lambda path: CLEAN.set_index("sample").to_parquet(path),
    "t.h5ad": h5ad,
    "t.npz": lambda path: np.savez(path, x=X, y=np.array(CLEAN.y, str), features=GENES, sample=NAMES),
    "t_series_matrix.txt.gz": lambda path: series_matrix(path, CLEAN),
    "turned.csv": lambda path: CLEAN.set_index("sample").T.to_csv(path),
}


@pytest.mark.parametrize("path", WRITERS)
def test_a_format_gives_the_clean_dataset_and_predictions(cli, train, path):
    WRITERS[path](path)
    data = read(path=path, id="sample")
    np.testing.assert_array_equal(data.x, X)
    assert (data.features, data.samples, data.classes, list(data.y)) == (GENES, NAMES, ["a", "b"], list(Y))
    CLEAN.to_csv("table.csv", index=False)
    run = train(data={"id": "sample"}, evaluation={"kind": "none"})
    for source, out in (("table.csv", "clean.csv"), (path, "other.csv")):
        cli("predict", run, source, "--out", out)
    assert Path("clean.csv").read_text() == Path("other.csv").read_text()
    cli("init", path, "--target", "Y", "--out", "specs/starter.yaml")
    assert "30 rows, 6 features" in cli("check", "specs/starter.yaml").stdout


@pytest.mark.parametrize("path", list(WRITERS)[:5])
def test_a_cut_off_file_is_a_clear_error(path):
    WRITERS[path](path)
    Path(path).write_bytes(Path(path).read_bytes()[:-200])
    with pytest.raises(InputError, match=r"damaged|cut off"):
        read(path=path)


def test_a_pickle_is_never_loaded_and_a_bomb_never_unpacked(monkeypatch):
    class Trap:
        def __reduce__(self):
            return Path.touch, (Path("ran"),)

    np.savez("t.npz", x=X, y=np.array([Trap()] * 30))
    with pytest.raises(InputError, match="numbers and text"):
        read(path="t.npz")
    assert not Path("ran").exists()
    monkeypatch.setattr(formats, "MOST_CHARACTERS", 1000)
    with zipfile.ZipFile("t.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sheet", b"0" * 2000)
    with pytest.raises(InputError, match="unpacks to more"):
        read(path="t.xlsx")


@pytest.mark.parametrize("turned", [False, True])
def test_labels_are_joined_by_name(turned):
    values = CLEAN.drop(columns="y").set_index("sample")
    (values.T if turned else values).to_csv("t.tsv", sep="\t", index_label=False if turned else None)
    labels = CLEAN[["y", "sample"]].assign(age=np.arange(30) + 0.5).sample(frac=1, random_state=0)
    labels.to_csv("labels.csv", index=False)
    data = read(path="t.tsv", labels="labels.csv")
    assert (data.features, data.samples, list(data.y)) == (GENES, NAMES, list(Y))
    np.testing.assert_array_equal(
        read(path="t.tsv", labels="labels.csv", keep="age").x[:, -1], np.arange(30) + 0.5
    )
    pd.concat([labels, labels[:1]]).to_csv("labels.csv", index=False)
    with pytest.raises(InputError, match="more than one row"):
        read(path="t.tsv", labels="labels.csv")


def test_a_stray_word_in_a_turned_table_is_located():
    CLEAN.astype({"g4": object}).assign(g4=lambda rows: rows.g4.mask(rows.index == 5, "oops")).set_index(
        "sample"
    ).T.to_csv("t.csv")
    with pytest.raises(InputError, match=r"line 7, column 's2' \('g4'\): found 'oops'"):
        read(path="t.csv")


def test_files_are_stacked_by_feature_name_onto_common_classes():
    series_matrix("north_series_matrix.txt.gz", CLEAN[:14].replace({"a": "healthy", "b": "RA"}), "state")
    south = CLEAN[14:].replace({"a": "Normal", "b": "RA"}).assign(g9=1.5)
    series_matrix("south.txt.gz", south[south.columns[::-1]], "status")
    files = [
        {"path": "north_series_matrix.txt.gz", "target": "state"},
        {"path": "south.txt.gz", "target": "status"},
    ]
    data = read(path=files, classes={"control": ["healthy", "normal"]})
    np.testing.assert_array_equal(data.x, X)
    assert data.classes == ["control", "RA"] and list(data.y) == list(Y) and data.samples == NAMES
    assert list(data.environments) == ["north"] * 14 + ["south"] * 16 and "'g9'" in " ".join(data.notes)
    with pytest.raises(InputError, match="Did you mean 'healthy'"):
        read(path=files, classes={"control": ["helthy"]})


def test_a_category_is_one_feature(train, cli):
    random = np.random.default_rng(0)
    x, colour = random.normal(size=(120, 5)), random.choice(["None", "red", "=blue", "-"], 120)
    y = x[:, 0] + 3 * (colour == "red") - 3 * (colour == "None")
    rows = frame(x, y, colour=colour)
    rows.to_csv("table.csv", index=False)
    run = train(model={"kind": "elastic_net", "l1": 0.001, "l2": 0, "max_features": 2})
    assert selected(run) == {"colour", "g0"} and mean(run, "n_selected") == 2 and mean(run, "r2") > 0.99
    levels = pd.read_csv(run / "levels.csv", keep_default_na=False).set_index("level").coefficient
    assert levels["red"] - levels["None"] == pytest.approx(6, abs=0.05) and len(levels) == 4
    pd.DataFrame({"g0": 0.0, "colour": ["RED", "green", ""]}).to_csv("new.csv", index=False)
    assert "'green' did not occur" in cli("predict", run, "new.csv", "--out", "p.csv").stderr
    red, green, empty = table(Path(), "p").prediction
    assert red == pytest.approx(3, abs=0.05) and green == empty


def test_text_that_gives_the_outcome_away_or_hides_numbers_is_no_category():
    CLEAN.assign(arm=CLEAN.y.map({"a": "drug", "b": "placebo"})).to_csv("t.csv", index=False)
    data = read(path="t.csv")
    assert data.features == GENES and "'arm': the outcome alone decides" in " ".join(data.notes)
    CLEAN.assign(subtype=CLEAN.y + ["1", "2"] * 15).to_csv("t.csv", index=False)
    assert "'subtype': it alone decides the outcome" in " ".join(read(path="t.csv").notes)
    CLEAN.assign(level=["ND"] * 20 + list(np.arange(10) + 0.5)).to_csv("t.csv", index=False)
    with pytest.raises(InputError, match="column 'level': found 'ND'"):
        read(path="t.csv")


def test_repeated_rows_of_a_subject_are_found_and_can_be_grouped():
    CLEAN.assign(sample=[f"m{row // 3}_{row % 3}" for row in range(30)], y=["a"] * 15 + ["b"] * 15).to_csv(
        "t.csv", index=False
    )
    assert "Found 10 subjects" in " ".join(read(path="t.csv").notes)
    assert len(set(read(path="t.csv", group="sample", group_before="_").groups)) == 10


def test_check_says_what_it_understood_and_init_overwrites_nothing(cli):
    CLEAN.assign(site=["x", "y", "z"] * 10).to_csv("my data.csv", index=False)
    cli("init", "my data.csv", "--target", "y", "--environment", "site")
    assert Draft.read("my data.yaml").spec().data.id == "sample"
    said = cli("check", "my data.yaml").stdout
    for fact in (
        "classification",
        "1 missing",
        "leave_one_environment_out, 3 fold",
        "Memory",
        "Held out in each fold",
    ):
        assert fact in said
    assert not Path("outputs").exists()
    assert (
        "100 folds"
        in cli("check", "my data.yaml", "--set", "evaluation={kind: kfold, folds: 100}", status=2).stderr
    )
    assert "left alone" in cli("init", "my data.csv", "--target", "y", status=2).stderr


def test_the_schema_takes_every_shipped_spec_and_no_wrong_one(cli):
    from jsonschema import Draft202012Validator

    validator = Draft202012Validator(json.loads(cli("schema").stdout))
    for name in shipped():
        validator.validate(Draft.read(name).spec().model_dump(mode="json"))
    good = {
        "data": {"path": ["a.csv", {"path": "b.csv"}], "target": 1, "drop": "x"},
        "model": {"kind": "spinn"},
    }
    validator.validate(good)
    for wrong in (
        {"model": {"kind": "spin"}},
        {"model": {"kind": "spinn", "members": 2}},
        {"model": {}},
        {"sead": 1},
    ):
        assert not validator.is_valid(good | wrong)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=150)
@given(
    st.lists(
        st.lists(
            st.sampled_from(["y", "g", "", "1", "2.5", "NA", "a", "-", "s", "inf"]), min_size=4, max_size=4
        ),
        min_size=1,
        max_size=8,
    ),
    st.booleans(),
)
def test_any_table_is_read_or_refused_in_the_projects_own_words(rows, labelled):
    Path("t.csv").write_text("\n".join(map(",".join, rows)))
    Path("l.csv").write_text("name,y\ng,a\n1,b\n2.5,a\ns,b\na,b\n")
    with suppress(InputError):
        data = read(path="t.csv", **({"labels": "l.csv"} if labelled else {}))
        assert data.x.shape == (len(data.y), len(data.features)) and not np.isinf(data.x).any()


def test_feature_names_are_found_behind_row_numbers_and_sample_names_in_another_case():
    CLEAN.set_index("sample")[GENES].T.rename(columns=str.upper).reset_index(names="gene").to_csv("t.csv")
    CLEAN[["sample", "y"]].to_csv("labels.csv", index=False)
    data = read(path="t.csv", labels="labels.csv")
    assert data.features == GENES and list(data.y) == list(Y)
    np.testing.assert_array_equal(data.x, X)


def test_npz_files_are_stacked():
    for name, rows in (("a", slice(12)), ("b", slice(12, None))):
        np.savez(name, x=X[rows], y=Y[rows])
    data = read(path=["a.npz", "b.npz"], target=None)
    np.testing.assert_array_equal(data.x, X)
    assert data.samples[-1] == "29" and set(data.environments) == {"a", "b"}


def test_a_gzip_bomb_is_refused_before_a_cell_is_read(monkeypatch):
    monkeypatch.setattr("sparsinv.data.tables.formats.Delimited", None)
    Path("t.csv.gz").write_bytes(gzip.compress(b"y,g\n") + gzip.compress(b"1,2\n" * 10**6) * 11)
    with pytest.raises(InputError, match="10,000,000 lines"):
        read(path="t.csv.gz")


def test_row_numbers_are_neither_a_key_nor_a_feature():
    numbered = CLEAN.assign(sample=range(30))
    numbered[["y", "sample"]].sample(frac=1, random_state=0).reset_index(drop=True).to_csv("labels.csv")
    numbered.drop(columns="y").to_csv("t.csv", index=False)
    assert list(read(path="t.csv", labels="labels.csv").y) == list(Y)
    for name, message in (("who", "could be in column 1 .* or 'sample'"), ("", "never joined by position")):
        numbered.drop(columns="y").rename(columns={"sample": name}).to_csv("t.csv", index=False)
        with pytest.raises(InputError, match=message):
            read(path="t.csv", labels="labels.csv")
    CLEAN.drop(columns="y").to_csv("t.csv")
    CLEAN[["sample", "y"]].to_csv("labels.csv")
    assert read(path="t.csv", labels="labels.csv").features == GENES
    for name, rows in (("a.csv", CLEAN[:15]), ("b.csv", CLEAN[15:])):
        rows.assign(X=range(1, 16)).to_csv(name, index=False)
    assert read(path=["a.csv", "b.csv"]).features == GENES
