import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import about, mean, table

from sparsinv.data.load import load
from sparsinv.data.tables.read import read_tabular
from sparsinv.spec.load import Draft
from sparsinv.spec.load import shipped as specs
from sparsinv.spec.tables import TableData

ONE_SPLIT = {"kind": "holdout", "repeats": 1, "test_size": 0.3, "inner_folds": 3}


@pytest.mark.parametrize("kind", ["elastic_net", "spinn", "sier_net", "easier_net"])
def test_each_kind_tells_the_small_round_blue_cell_tumours_apart(train, real_data, kind):
    data = {"path": str(real_data / "expression/srbct_khan.csv.gz"), "target": "type"}
    assert mean(train(data=data, model={"kind": kind}, evaluation=ONE_SPLIT), "accuracy") > 0.8


def test_riboflavin_is_predicted(train, real_data):
    run = train(
        data={"path": str(real_data / "riboflavin/riboflavin.csv.gz")},
        model={"kind": "spinn"},
        evaluation={"folds": 3},
    )
    assert mean(run, "mse") < 0.6 * table(run, "chance").query("metric == 'mse'").value.mean()


def test_the_prostate_studys_row_numbers_are_no_feature(train, real_data):
    run = train(data={"path": str(real_data / "expression/prostate_singh.csv.gz"), "target": "type"})
    assert about(run)["features"] == 12_600 and "Left out column 'samples'" in train.result.stderr


def test_hospitals_with_missing_values_are_held_out_in_turn(train, real_data):
    data = {
        "path": str(real_data / "cohorts/heart_4hospitals.csv"),
        "target": "disease",
        "environment": "hospital",
    }
    run = train(data=data, model={"kind": "elastic_net"})
    assert (len(about(run)["folds"]), about(run)["features"]) == (4, 13) and mean(run, "accuracy") > 0.7


def test_mnist_has_the_published_checksums(real_data):
    import gzip
    import hashlib

    from sparsinv.data.mnist import CHECKSUMS

    for name, checksum in CHECKSUMS.items():
        assert (
            hashlib.sha256(gzip.decompress((real_data / f"mnist/{name}.gz").read_bytes())).hexdigest()
            == checksum
        )


def shipped(name, *settings):
    return load(Draft.read(name, [f"data.{each}" for each in settings]).spec())


def test_two_geo_series_make_one_study(real_data):
    for path in real_data.glob("formats/GSE*"):
        Path(path.name).symlink_to(path)
    shutil.copy(specs()["geo"], ".")
    data = shipped("geo.yaml")
    assert data.x.shape == (63, 22_283) and list(np.bincount(data.y)) == [20, 20, 23]
    assert set(data.environments) == {"GSE55235", "GSE55457"}
    oracle = pd.read_csv("GSE55457_series_matrix.txt.gz", sep="\t", comment="!", index_col=0)
    np.testing.assert_allclose(data.x[30:], oracle.loc[data.features, data.samples[30:]].T, rtol=1e-12)


def test_the_all_study_is_joined_by_names_with_leading_zeros(real_data):
    paths = [real_data / f"formats/ALL_{name}" for name in ("expression_first1500.tsv.gz", "phenotype.tsv")]
    data = read_tabular(TableData(path=paths[0], labels=paths[1], target="mol.biol"), None)
    labels = pd.read_csv(paths[1], sep="\t", dtype=str).set_index("Unnamed: 0")["mol.biol"]
    assert data.x.shape == (128, 1500) and data.samples[0] == "01005"
    assert [data.classes[at] for at in data.y] == list(labels[data.samples])


def test_the_mouse_workbook_is_its_csv_file_without_the_giveaways(real_data):
    paths = (real_data / f"formats/Data_Cortex_Nuclear.{suffix}" for suffix in ("xls", "csv"))
    book, text = (read_tabular(TableData(path=path, target="class"), None) for path in paths)
    assert book.features == text.features and len(book.features) == 77
    np.testing.assert_allclose(book.x, text.x, atol=1e-8)
    assert "Found 72 subjects" in " ".join(book.notes)


def test_single_cells_are_read_without_their_annotations(real_data):
    data = read_tabular(
        TableData(path=real_data / "formats/10x_pbmc68k_reduced.h5ad", target="bulk_labels"), None
    )
    assert data.x.shape == (700, 765) and len(data.classes) == 10


def test_haxbys_runs_as_bids_are_its_slice(real_data):
    one, runs = real_data / "fmri/haxby_slice", real_data / "fmri/haxby_runs"
    mask = f"mask={one / 'mask.nii.gz'}"
    series = shipped("haxby", f"path={one / 'bold.nii.gz'}", f"labels={one / 'attributes_literal.txt'}", mask)
    source = f"data={{kind: bids, path: '{runs}', target: trial_type, entities: {{acq: 1slice}}, lag: 0}}"
    tree = load(Draft.read("haxby", [source, f"data.{mask}"]).spec())
    assert series.x.shape == (864, 530) and list(tree.y) == list(series.y)
    np.testing.assert_allclose(tree.x, series.x, atol=1e-4)


def test_a_default_sier_net_gives_sound_risks_on_a_real_survival_study(train, real_data):
    data = {"path": str(real_data / "survival/mcl.csv.gz"), "target": "time", "event": "event"}
    run = train(data=data, model={"kind": "sier_net"}, evaluation={"kind": "none"})
    assert table(run, "tuning").inner_loss.max() < 3
