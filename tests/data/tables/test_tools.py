"""Tables as omics tools write them, and several files together."""

import gzip
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
import yaml
from helpers import table
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import cross_val_score

from sparsinv.data.load import load
from sparsinv.errors import InputError
from sparsinv.spec.load import Draft

RANDOM = np.random.default_rng(0)
SAMPLES, GENES = [f"S{at:02}" for at in range(24)], [f"G{at}" for at in range(8)]
Y = np.array(["case", "control"] * 12)
X = RANDOM.integers(200, 400, (24, 8)) + 500 * np.outer(Y == "case", np.arange(8) == 2)
WIDE = pd.DataFrame(X, pd.Index(SAMPLES, name="sample"), GENES)
TALL = WIDE.T.rename_axis("gene")
NONE = {"kind": "none"}


def read(**data):
    spec = {"data": {"path": "t.tsv", "target": "y", **data}, "model": {"kind": "elastic_net"}}
    Path("spec.yaml").write_text(yaml.safe_dump(spec))
    return load(Draft.read("spec.yaml").spec())


def labels(names=SAMPLES):
    pd.DataFrame({"sample": names, "y": Y[: len(names)]}).to_csv("labels.csv", index=False)
    return "labels.csv"


def save(frame, path="t.tsv", above=""):
    Path(path).write_text(above + frame.to_csv(sep="\t"))
    return path


def assert_clean(data, features=GENES):
    np.testing.assert_array_equal(data.x, X)
    assert data.features == features and [data.classes[at] for at in data.y] == list(Y)


def said(data):
    return " ".join(data.notes)


def feature_counts():
    about = TALL[[]].assign(Chr="chr1", Start=range(10, 18), End=range(90, 98), Strand="+", Length=81)
    return about.join(TALL.add_prefix("bams/").add_suffix(".sorted.bam"))


def maxquant():
    rows = pd.concat([TALL, TALL[:2].set_axis(["Q1", "Q2"])])
    flags = rows[[]].assign(Reverse=[""] * 8 + ["+", ""], **{"Potential contaminant": [""] * 9 + ["+"]})
    others = [(rows // 7).add_prefix("Peptides "), (rows * 3).add_prefix("Intensity ")]
    return pd.concat([rows[[]].assign(Peptides=3), *others, rows.add_prefix("LFQ intensity "), flags], axis=1)


TOOLS = {
    "featureCounts": feature_counts,
    "cBioPortal": lambda: TALL[[]].assign(Entrez_Gene_Id=range(100, 108)).join(TALL),
    "HTSeq": lambda: pd.concat([TALL, TALL[2:4].set_axis(["__no_feature", "__ambiguous"])]),
    "STAR": lambda: pd.concat([TALL[2:3].set_axis(["N_unmapped"]), TALL]),
    "MaxQuant": maxquant,
}


@pytest.mark.parametrize("tool", TOOLS)
def test_a_tools_table_trains_and_predicts_as_the_clean_one(train, cli, tool):
    save(TOOLS[tool](), above="# Program: made up, v2\n")
    assert_clean(read(labels=labels()))
    run = train(data={"path": "t.tsv", "labels": "labels.csv"}, evaluation=NONE)
    cli("predict", run, "t.tsv", "--out", "p.csv")
    assert list(table(Path(), "p").prediction) == list(Y)


def test_the_labels_choose_among_several_measures_of_each_sample(train, cli):
    save(maxquant())
    names = [f"Intensity {name}" for name in SAMPLES]
    np.testing.assert_array_equal(read(labels=labels(names)).x, 3 * X)
    run = train(data={"path": "t.tsv", "labels": "labels.csv"}, evaluation=NONE)
    cli("predict", run, "t.tsv", "--out", "p.csv")
    assert list(table(Path(), "p")["sample"]) == names


@pytest.mark.parametrize("frame", [TALL, WIDE], ids=["features in rows", "samples in rows"])
def test_samples_without_labels_are_left_out_aloud(frame):
    save(frame)
    data = read(labels=labels(SAMPLES[:10]))
    assert data.samples == SAMPLES[:10] and "14 sample(s) of t.tsv that have no labels: 'S10'" in said(data)


def test_names_that_r_changed_are_matched_aloud():
    save(TALL.set_axis([f"X{at}.A" for at in range(24)], axis=1))
    data = read(labels=labels([f"{at}-A" for at in range(24)]))
    assert_clean(data)
    assert "'X0.A' to '0-A'" in said(data)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ([f"S{at:03}" for at in range(24)], "'S000', and t.tsv has 'S00'. One file has lost leading zeros"),
        ([f"{name}-01A" for name in SAMPLES], "'S00-01A', and t.tsv has 'S00'. One file adds something"),
        ([f"GSM{at}" for at in range(24)], "'GSM0', and t.tsv has .* different kinds of name"),
    ],
)
def test_names_that_do_not_match_are_shown_side_by_side(names, message):
    save(TALL)
    with pytest.raises(InputError, match=message):
        read(labels=labels(names))


@pytest.mark.parametrize(
    "header",
    [
        "#Sample\tStatus\n#Its name\tAt the last visit\n#STRING\tSTRING\n#1\t1\nsample\ty\n",
        "#SampleID\ty\n",
        "#SampleID\ty\n#q2:types\tcategorical\n",
    ],
)
def test_a_line_with_a_hash_is_a_comment_or_the_header(header):
    save(TALL.rename_axis("#OTU ID"), above="# Constructed from biom file\n")
    Path("l.txt").write_text(header + "".join(f"{name}\t{y}\n" for name, y in zip(SAMPLES, Y, strict=True)))
    assert_clean(read(labels="l.txt"))


@pytest.mark.parametrize("turned", [False, True])
def test_repeated_features_are_averaged_in_training_and_prediction(train, cli, turned):
    twice = pd.concat([WIDE, WIDE[["G2"]] + 6], axis=1).astype(float)
    twice.iloc[:, 2] -= 6
    twice.iloc[0, [2, 8]] = X[0, 2], np.nan
    save(twice.T if turned else twice)
    data = read(labels=labels())
    assert_clean(data)
    assert "mean of its known values: 'G2'" in said(data)
    assert read(labels="labels.csv", blank="zero").x[0, 2] == X[0, 2] / 2
    assert "G2" not in read(labels="labels.csv", drop="G2").features
    run = train(data={"path": "t.tsv", "labels": "labels.csv"}, evaluation=NONE)
    cli("predict", run, "t.tsv", "--out", "twice.csv")
    cli("predict", run, save(WIDE, "once.tsv"), "--out", "once.csv")
    assert Path("twice.csv").read_text() == Path("once.csv").read_text()


def test_a_gene_that_became_a_date_is_pointed_out():
    save(TALL.rename(index={"G1": "2-Sep"}))
    assert "'2-Sep' looks like a gene symbol that Excel changed" in said(read(labels=labels()))


def test_plink_has_spaces_sample_columns_and_a_code_for_missing():
    about = WIDE[[]].assign(FID=SAMPLES, IID=SAMPLES, PAT=0, MAT=0, SEX=1, PHENOTYPE=[-9, 0] + [1, 2] * 11)
    about.join(WIDE % 3).to_csv("t.raw", sep=" ", index=False)
    data = read(path="t.raw", target="PHENOTYPE", id="IID")
    assert (data.features, data.samples, data.classes) == (GENES, SAMPLES[2:], ["1", "2"])


def long_format():
    rows = WIDE.assign(y=Y).reset_index().melt(["sample", "y"], var_name="Assay", value_name="NPX")
    return rows.assign(LOD=rows.index // 24 / 10).set_index("sample")


def test_long_format_is_found_or_named(train, cli):
    save(long_format())
    assert_clean(read())
    save(long_format().rename(columns={"Assay": "what", "NPX": "reading"}))
    long = {"sample": "sample", "feature": "what", "value": "reading"}
    assert_clean(read(long=long))
    run = train(data={"path": "t.tsv", "long": long}, evaluation=NONE)
    for new in ("t.tsv", save(WIDE, "wide.tsv")):
        cli("predict", run, new, "--out", f"{new}.csv")
        assert list(table(Path(), new).prediction) == list(Y)


def test_repeated_visits_are_not_long_format():
    visits = WIDE.assign(y=np.repeat(Y[:4], 6), patient=np.repeat(list("abcd"), 6), visit=list("uvwxyz") * 4)
    save(visits.set_index("patient"))
    assert len(read().y) == 24


def gct(version="1.2"):
    rows = TALL[[]].assign(Description="na").join(TALL)
    if version == "1.2":
        return save(rows, "t.gct", "#1.2\n8\t24\n")
    facts = pd.DataFrame([["na", *Y], ["na", *np.arange(24) + 0.5]], ["y", "age"], rows.columns)
    return save(pd.concat([facts, rows]).rename_axis("id"), "t.gct", "#1.3\n8\t24\t1\t2\n")


def test_gct_and_cls():
    for text in (f"# case control\n{'1 0 ' * 12}", f"#control case\n{' '.join(Y)}"):
        Path("t.cls").write_text(f"24 2 1\n{text}\n")
        assert_clean(read(path=gct(), labels="t.cls", target="class"))
    assert_clean(read(path=gct("1.3")))
    Path("t.cls").write_text(f"22 2 1\n# case control\n{'1 0 ' * 11}\n")
    with pytest.raises(InputError, match=r"22 labels, and t\.gct has 24 samples"):
        read(path=gct(), labels="t.cls", target="class")
    Path("t.gct").write_text(Path("t.gct").read_text().replace("8\t24", "9\t24"))
    with pytest.raises(InputError, match="announces 9 features"):
        read(path="t.gct")


def arff(x=X):
    pytest.importorskip("arff")
    head = "".join(f"@attribute {name} numeric\n" for name in GENES)
    rows = "".join(
        f"{','.join(map(str, row))},{y},'{name}'\n" for row, y, name in zip(x, Y, SAMPLES, strict=True)
    )
    Path("t.arff").write_text(
        f"@relation r\n{head}@attribute y {{case,control}}\n@attribute id string\n@data\n{rows}"
    )
    return {"path": "t.arff"}


def matlab(x=X):
    cells = {"y": np.array(Y, dtype=object), "genes": np.array(GENES, dtype=object)}
    scipy.io.savemat("t.mat", {"study": {"expression": x.T, **cells}})
    return {"path": "t.mat"}


def ten_x(x=X):
    Path("run").mkdir(exist_ok=True)
    with gzip.open("run/matrix.mtx.gz", "wb") as file:
        scipy.io.mmwrite(file, scipy.sparse.coo_array(x.T))
    Path("run/features.tsv").write_text("".join(f"ENS{name}\t{name}\tGene Expression\n" for name in GENES))
    Path("run/barcodes.tsv").write_text("\n".join(SAMPLES))
    return {"path": "run", "labels": labels()}


def h5ad(x=X):
    anndata = pytest.importorskip("anndata")
    about = pd.DataFrame({"y": pd.Categorical(Y), "cluster": pd.Categorical(list(map(str, range(12))) * 2)})
    cells = anndata.AnnData(x / 2, about.set_axis(SAMPLES), pd.DataFrame(index=GENES))
    cells.layers["counts"] = scipy.sparse.csr_matrix(x)
    cells.raw = cells[:, :3].copy()
    cells.write_h5ad("t.h5ad")
    return {"path": "t.h5ad", "layer": "counts"}


@pytest.mark.parametrize("writer", [arff, matlab, ten_x, h5ad])
def test_other_formats_give_the_clean_dataset_and_noise_scores_at_chance(writer):
    assert_clean(read(**writer()))
    noises = [read(**writer(x)) for x in np.random.default_rng(1).integers(200, 400, (12, *X.shape))]
    assert np.mean([cross_val_score(RidgeClassifier(), each.x, each.y) for each in noises]) < 0.65


def test_arff_with_unquoted_spaces_and_missing_values():
    rows = "".join(f"{at}.5,{'high grade' if at % 2 else 'low'},{at % 3}\n" for at in range(9))
    head = "@relation r\n@attribute a real\n@attribute y {low,high grade}\n@attribute b {0,1,2}\n@data\n"
    Path("t.arff").write_text(f"% A comment\n{head}{rows}?,?,1\n")
    data = read(path="t.arff")
    assert (data.x.shape, data.classes, len(data.levels)) == ((9, 4), ["high grade", "low"], 3)


def test_h5ad_has_layers_and_categories():
    h5ad()
    np.testing.assert_array_equal(read(path="t.h5ad", layer="raw").x, X[:, :3] / 2)
    assert read(path="t.h5ad", target="cluster").classes == list(map(str, range(12)))
    assert len(read(path="t.h5ad", keep="cluster").levels) == 12
    with pytest.raises(InputError, match="Did you mean 'counts'"):
        read(path="t.h5ad", layer="count")


def test_parquet_keeps_long_ids_and_its_index():
    rows = WIDE.assign(y=Y, patient=10**17 + np.arange(24) // 2)
    rows.set_axis(pd.Index(2**60 + np.arange(24), name="sample")).to_parquet("t.parquet")
    data = read(path="t.parquet", group="patient")
    assert len(set(data.groups)) == 12 and data.samples[1] == str(2**60 + 1)
    TALL.to_parquet("t.parquet")
    assert_clean(read(path="t.parquet", labels=labels()))


def test_geo_keeps_every_line_about_the_samples():
    lines = {
        "geo_accession": SAMPLES,
        "source_name_ch2": ["pool"] * 24,
        "description": Y,
        "characteristics_ch1": [f"sex: F; y: {y}" for y in Y],
        "characteristics_ch1 ": ["y: 6 h, late", "y: 1 h"] * 12,
        "characteristics_ch1  ": ["old", "young"] * 12,
        "characteristics_ch2": ["y: a", "y: b"] * 12,
    }
    above = "".join("\t".join([f"!Sample_{key.strip()}", *cells]) + "\n" for key, cells in lines.items())
    Path("t.tsv").write_text(
        f"{above}!series_matrix_table_begin\n{TALL.to_csv(sep=chr(9))}!series_matrix_table_end\n"
    )
    assert_clean(read())
    for name, first in {
        "y_2": "1 h",
        "characteristics_ch1": "old",
        "y_ch2": "a",
        "description": "case",
    }.items():
        assert min(read(target=name).classes) == first
    with pytest.raises(InputError, match="Choose from 'geo_accession', 'source_name_ch2'") as caught:
        read(target="outcome")
    assert "G0" not in str(caught.value)


def test_workbooks_with_errors_formulas_merged_cells_hidden_sheets_and_stray_cells():
    pytest.importorskip("python_calamine")

    def with_cells(**cells):
        with pd.ExcelWriter("t.xlsx") as writer:
            WIDE[:3].to_excel(writer, sheet_name="lookup")
            WIDE.assign(y=sorted(Y)).to_excel(writer, sheet_name="study")
            writer.sheets["lookup"].sheet_state, writer.book.active = "hidden", 1
            writer.sheets["study"].merge_cells("J2:J13")
            for place, value in cells.items():
                writer.sheets["study"][place] = value
        return read(path="t.xlsx")

    np.testing.assert_array_equal(with_cells().x, X)
    for cells, message in (
        ({"B3": "#DIV/0!"}, "row 3, column 'G0': found '#DIV/0!'"),
        ({"J20": "#REF!"}, "holds the error #REF!"),
        ({"C4": "=B4*2"}, "cell C4: the formula has no stored value"),
        ({"AX1048576": "x"}, "reaches as far as 'AX1048576'"),
    ):
        with pytest.raises(InputError, match=message):
            with_cells(**cells)


def test_an_opendocument_sheet_with_a_stray_cell_is_refused_unread():
    pytest.importorskip("python_calamine")
    row = '<table:table-row><table:table-cell office:value-type="float" office:value="1"/></table:table-row>'
    with zipfile.ZipFile("t.ods", "w") as archive:
        archive.writestr("content.xml", f'{row}<table:table-row table:number-rows-repeated="1000000"/>{row}')
    with pytest.raises(InputError, match="below 1,000,000 empty rows"):
        read(path="t.ods")


def test_blocks_are_joined_by_sample_and_named_in_the_support(train, cli):
    save(WIDE[GENES[:4]].assign(y=Y), "rna.tsv")
    save(TALL[4:].rename(index={"G4": "G2"}).iloc[:, ::-1].assign(extra=1), "protein.tsv")
    files = ["rna.tsv", "protein.tsv"]
    data = read(path=files)
    assert_clean(data, ["G0", "G1", "rna:G2", "G3", "protein:G2", *GENES[5:]])
    assert data.blocks == ("rna",) * 4 + ("protein",) * 4 and data.environments is None
    assert "not in every block: 'extra'" in said(data)
    assert data.without(["G0"]).blocks == data.blocks[1:]
    run = train(data={"path": files}, evaluation=NONE)
    assert table(run, "support").set_index("feature").block["rna:G2"] == "rna"
    cli("predict", run, "protein.tsv", "rna.tsv", "--out", "p.csv")
    assert list(table(Path(), "p").set_index("sample").prediction[SAMPLES]) == list(Y)


def test_blocks_with_the_same_feature_names_can_be_asked_for():
    files = [save(TALL, "rna.tsv"), save(TALL % 7, "copies.tsv")]
    assert read(path=files, labels=labels(), combine="blocks").features[7:9] == ["rna:G7", "copies:G0"]


def test_blocks_whose_samples_do_not_match_show_a_name_of_each():
    files = [save(WIDE[GENES[:4]].assign(y=Y), "rna.tsv"), save(WIDE[GENES[4:]].rename(index="T{}".format))]
    with pytest.raises(InputError, match=r"rna\.tsv has 'S00'.*t\.tsv has 'TS00'"):
        read(path=files)


def test_test_data_have_their_own_outcome_column_and_spellings():
    save(WIDE[:16].assign(y=Y[:16]))
    save(WIDE[16:].assign(status=["Tumour", "control"] * 4), "other.tsv")
    assert_clean(read(test={"path": "other.tsv", "target": "status"}, classes={"case": ["tumour"]}))


def test_init_takes_several_files_and_writes_a_spec_that_runs(cli):
    rows = WIDE.assign(y=Y, patient=np.repeat(list("abcd"), 6))
    save(rows[:12], "north.tsv"), save(rows[12:].rename(columns={"y": "status"}), "south.tsv")
    cli("init", "north.tsv", "south.tsv", "--target", "y", "--target", "status", "--out", "specs/a.yaml")
    save(TALL[:4], "rna.tsv"), save(TALL[4:], "protein.tsv")
    cli("init", "rna.tsv", "protein.tsv", "--labels", labels(), "--target", "y", "--set", "data.blank=zero")
    assert Draft.read("rna.yaml").spec().data.blank == "zero"
    for name in ("specs/a.yaml", "rna.yaml"):
        assert Draft.read(name).spec().data.id == "sample"
        assert "24 rows, 8 features" in cli("check", name).stdout


def test_default_folds_shrink_to_the_number_of_groups(cli):
    save(WIDE.assign(y=Y, patient=np.repeat(list("abc"), 8)))
    read(group="patient")
    assert "kfold, 3 fold(s)" in cli("check", "spec.yaml").stdout
    assert "4 folds need" in cli("check", "spec.yaml", "--set", "evaluation.folds=4", status=2).stderr


def test_a_description_that_names_the_classes_in_one_study_holds_no_subjects():
    random, y = np.random.default_rng(0), np.array(list("abc") * 21)
    source = [f"tissue of {label}" if row < 30 else f"joint {row}" for row, label in enumerate(y)]
    rows = pd.DataFrame(random.normal(size=(63, 8)), columns=GENES)
    save(rows.assign(y=y, source=source, study=np.arange(63) < 30))
    assert read(environment="study").subjects is None


@pytest.mark.parametrize(
    "spelling",
    [
        lambda name: f"/star/{name}/{name}Aligned.sortedByCoord.out.bam",
        lambda name: f"{name}_profile",
        lambda name: f"{name}-01A-11R-A{int(name[1:]) * 7}-07",
        lambda name: f"D:\\S00\\run {name}.raw",
    ],
)
def test_names_match_whatever_stands_around_them(spelling):
    assert_clean(read(path=save(TALL.rename(columns=spelling)), labels=labels()))


@pytest.mark.parametrize(
    ("signal", "other"), [(".AVG_Signal", ".Detection Pval"), (" MaxLFQ Intensity", " Intensity")]
)
def test_of_several_columns_for_each_sample_the_measurements_are_used(signal, other):
    both = pd.concat([(TALL * 0).add_suffix(other), TALL.add_suffix(signal)], axis=1)
    assert_clean(read(path=save(both), labels=labels()))
    with pytest.raises(InputError, match="'S00' of the labels could be any of 'S00_a', 'S00_b'"):
        read(path=save(pd.concat([TALL.add_suffix("_a"), TALL.add_suffix("_b")], axis=1)), labels=labels())


def test_sample_names_need_not_be_the_first_column():
    WIDE.reset_index().assign(FID=0)[["FID", "sample", *GENES]].to_csv("t.tsv", sep="\t", index=False)
    assert_clean(read(labels=labels(), drop="FID"))


def test_a_series_matrix_without_values_serves_as_labels():
    about = {"title": SAMPLES, "characteristics_ch1": [f"y: {y}" for y in Y]}
    lines = ["\t".join([f"!Sample_{key}", *cells]) for key, cells in about.items()]
    marks = ["!series_matrix_table_begin", "\t".join(["ID_REF", *SAMPLES]), "!series_matrix_table_end"]
    Path("geo.txt").write_text("\n".join([*lines, *marks]))
    assert_clean(read(path=save(TALL), labels="geo.txt"))
    with pytest.raises(InputError, match=r"holds no values.*data\.labels"):
        read(path="geo.txt")


def test_endings_that_mislead():
    assert_clean(read(path=save(TALL, "counts.xls"), labels=labels()))
    with pytest.raises(InputError, match=r"write\.csv"):
        read(path=save(TALL, "counts.rds"))
    ten_x()
    for name in ("run/features.tsv", "run/barcodes.tsv"):
        Path(name).write_text("x\n" + Path(name).read_text())
    assert_clean(read(path="run", labels="labels.csv"))


def test_feature_names_need_not_be_the_first_column():
    TALL.assign(Strand="+", gene=GENES).to_csv("t.tsv", sep="\t", index=False)
    assert_clean(read(labels=labels()))


def test_values_and_labels_on_two_sheets_of_a_workbook():
    with pd.ExcelWriter("t.xlsx") as book:
        pd.DataFrame(columns=["Exported on Monday"]).to_excel(book, sheet_name="cover")
        TALL.to_excel(book, sheet_name="counts")
        pd.read_csv(labels()).to_excel(book, sheet_name="samples", index=False)
    assert_clean(read(path="t.xlsx", labels="t.xlsx", labels_sheet="samples"))
    with pytest.raises(InputError, match=r"no column 'y'.*'samples'\. data\.sheet picks"):
        read(path="t.xlsx")
