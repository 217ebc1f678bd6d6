"""Large tables: sparse or in single precision, with the results of small ones. Here every table is large."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch
from helpers import SMALL, frame, mean, planted, selected, table

from sparsinv.data import precision
from sparsinv.data.sparse import SparseValues
from sparsinv.data.tables.read import read_tabular
from sparsinv.errors import InputError
from sparsinv.evaluation import splits
from sparsinv.preprocess.cleaning import cleaned
from sparsinv.preprocess.pipeline import Pipeline
from sparsinv.preprocess.preprocessor import Preprocessor
from sparsinv.spec.tables import TableData

anndata = pytest.importorskip("anndata")
GENES = [f"g{at}" for at in range(60)]


@pytest.fixture(autouse=True)
def _large(monkeypatch):
    monkeypatch.setattr(precision, "SMALL_TABLE", 500)


def read(**keys):
    return read_tabular(TableData(**{"path": "t.h5ad", "target": "y"} | keys), None)


def cells(path="t.h5ad", genes=GENES, signal=6, rows=150, layout=scipy.sparse.csr_matrix, seed=0):
    """Counts of which an eighth are not zero. Each of three types has a marker gene."""
    random, y = np.random.default_rng(seed), np.arange(rows) % 3
    x = random.integers(1, 9, (rows, 60)) * (random.random((rows, 60)) < 0.1)
    x[np.arange(rows), y] += random.poisson(signal, rows)
    about = pd.DataFrame(
        {"y": np.array(list("abc"))[y], "site": np.arange(rows) // 50, "age": random.uniform(20, 80, rows)},
        [f"{path} {at}" for at in range(rows)],
    )
    anndata.AnnData(layout(x), about, pd.DataFrame(index=genes)).write_h5ad(path)
    return x


@pytest.mark.parametrize("layout", [scipy.sparse.csr_matrix, scipy.sparse.csc_matrix, np.array])
def test_rows_and_features_are_chosen_before_the_size_limit(monkeypatch, layout):
    x = cells(layout=layout)
    monkeypatch.setattr("sparsinv.data.tables.table.MOST_CELLS", 4000)
    np.testing.assert_array_equal(read(where={"site": 1}, drop="g7").x[:], np.delete(x[50:100], 7, 1))
    np.testing.assert_array_equal(read(features=["g9", "g2"]).x, x[:, [2, 9]])
    if layout is np.array:
        with pytest.raises(InputError, match=r"data\.where or data\.features"):
            read()
    else:
        assert isinstance(read().x, SparseValues)


def test_a_parquet_file_beyond_the_limit_is_read_in_part(monkeypatch):
    x, y = planted(2)
    frame(x, y, site=np.arange(60) % 3).to_parquet("t.parquet")
    monkeypatch.setattr("sparsinv.data.tables.table.MOST_CELLS", 450)
    np.testing.assert_array_equal(read(path="t.parquet", where={"site": 2}, drop="site").x, x[2::3])
    np.testing.assert_array_equal(read(path="t.parquet", features=["g4", "g1"]).x, x[:, [1, 4]])


@pytest.mark.parametrize("layout", ["rows", "turned", "rows and labels", "turned and labels", "gct"])
def test_a_text_file_beyond_the_limit_is_read_in_part(monkeypatch, layout):
    x, y = planted(2, 200, 150)
    names = [f"s{row}" for row in range(200)]
    whole = frame(x, y).assign(site=np.arange(200) % 10).set_axis(names).rename_axis("id")
    keys = {"path": "t.txt", "missing": []}
    if layout not in ("rows", "turned"):
        whole[["y", "site"]].to_csv("l.csv")
        whole, keys["labels"] = whole.drop(columns=["y", "site"]), "l.csv"
    if layout == "gct":
        described = whole.T.assign(Description="na")[["Description", *names]].rename_axis("Name")
        Path("t.txt").write_text("#1.2\n150\t200\n" + described.to_csv(sep="\t"))
    else:
        (whole.T if "turned" in layout else whole).to_csv("t.txt")
    monkeypatch.setattr("sparsinv.data.tables.table.MOST_CELLS", 7000)
    monkeypatch.setattr(precision, "SMALL_TABLE", 10**6)
    data = read(**keys, where={"site": 3}, drop="site")
    np.testing.assert_array_equal(data.x, x[3::10])
    np.testing.assert_array_equal(data.y, y[3::10])
    np.testing.assert_array_equal(read(**keys, features=["g140", "g77"]).x, x[:, [77, 140]])
    with pytest.raises(InputError, match=r"data\.where or data\.features"):
        read(**keys)


@pytest.mark.filterwarnings("ignore:Variable names are not unique")
def test_sparse_files_are_stacked_merged_and_given_covariates():
    first, second = cells(), cells("u.h5ad", [*GENES[:58], "g0", "other"], seed=1)
    data = read(path=["t.h5ad", "u.h5ad"], keep="age", missing=[8])
    assert isinstance(data.x, SparseValues) and data.features == [*GENES[:58], "age"]
    expected = np.concatenate([first, second]).astype(float)
    expected[expected == 8] = np.nan
    expected[150:, 0] = expected[150:, [0, 58]].mean(1)
    np.testing.assert_array_equal(data.x[:, :58], expected[:, :58])


@pytest.mark.parametrize("normalize", ["none", "panel", "cpm", "clr"])
@pytest.mark.parametrize("align", [False, True])
def test_a_sparse_design_is_the_dense_one(monkeypatch, normalize, align):
    cells()
    keys = {"environment": "site", "keep": "age", "missing": [] if align else [8]}
    datasets = [read(**keys)]
    monkeypatch.setattr(precision, "SMALL_TABLE", 10**6)
    datasets.append(read(**keys))
    pipeline = Pipeline(
        spared=(60,), normalize=normalize, pools=np.repeat([0, 1, -1], [40, 20, 1]), align=align
    )
    sparse, dense = (
        Preprocessor(each, torch.device("cpu"), pipeline)(np.arange(7, 140)) for each in datasets
    )
    assert sparse.matrix.multiplies == (normalize != "clr")
    values = torch.randn(133, 2, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(sparse.features(), dense.features(), atol=1e-4, rtol=0)
    torch.testing.assert_close(sparse.covariances(values), dense.covariances(values), atol=1e-3, rtol=0)


@pytest.mark.parametrize("kind", ["elastic_net", "spinn", "easier_net", "invariant_search"])
def test_every_kind_trains_on_sparse_data_without_a_dense_copy_of_the_dataset(train, cli, monkeypatch, kind):
    cells()
    with monkeypatch.context() as patch:
        patch.setattr(SparseValues, "__array__", None)
        run = train(
            data={"path": "t.h5ad", "environment": "site"},
            model=SMALL.get(kind, {"kind": kind}),
            evaluation={"kind": "none"},
        )
    assert len({"g0", "g1", "g2"} & selected(run)) >= 2
    cli("predict", run, "t.h5ad", "--out", "p.csv")
    assert (table(Path(), "p").prediction == list("abc") * 50).mean() > 0.85


def spoiled(monkeypatch, spoil, target="y", **keys):
    """The same made-up measurements as a sparse and as a dense dataset, each in turn."""
    random = np.random.default_rng(0)
    x = random.uniform(1, 3, (150, 60)) * (random.random((150, 60)) < 0.2)
    about = pd.DataFrame(
        {"y": list("ab") * 75, "dose": random.exponential(size=150)}, list(map(str, range(150)))
    )
    spoil(x, about)
    anndata.AnnData(scipy.sparse.csr_matrix(x), about, pd.DataFrame(index=GENES)).write_h5ad("t.h5ad")
    for limit in (500, 10**6):
        monkeypatch.setattr(precision, "SMALL_TABLE", limit)
        yield read(target=target, **keys)


@pytest.mark.parametrize(("target", "found"), [("y", {"g5", "g7"}), ("dose", {"g6"})])
def test_a_sparse_matrix_is_searched_for_giveaways(monkeypatch, target, found):
    def spoil(x, about):
        x[:, 5], x[:, 6] = about.y == "b", 2 * about.dose
        x[0, 5], x[about.y == "a", 7] = 1, np.nan

    sparse, dense = spoiled(monkeypatch, spoil, target)
    assert isinstance(sparse.x, SparseValues) and sparse.notes == dense.notes
    assert set(GENES) - set(sparse.features) == found


def test_a_sparse_matrix_is_searched_for_codes(monkeypatch):
    def spoil(x, about):
        x[[4, 9, 20], 8] = -999

    with pytest.raises(InputError, match="'g8': -999 looks like a code"):
        next(spoiled(monkeypatch, spoil))
    assert np.isnan(next(spoiled(monkeypatch, spoil, missing=[-999])).x[:, 8]).sum() == 3


@pytest.mark.parametrize("rows", [150, 100])
def test_a_sparse_matrix_is_cleaned_as_a_dense_one_is(monkeypatch, rows):
    def spoil(x, about):
        x[:, 2], x[:, 3] = 100 + about.dose.rank() / 150, 0.1 + np.arange(150) % 2 * 1e-8
        x[[7, 120, 30], [0, 1, 2]] = 4000.5, 250.5, 0

    sparse, dense = (cleaned(each, np.arange(rows), Pipeline(), True) for each in spoiled(monkeypatch, spoil))
    assert isinstance(sparse.x, SparseValues) and sorted(sparse.wild.rows) == [7, 30, 120]
    np.testing.assert_allclose(sparse.x[:], dense.x, rtol=1e-6)
    np.testing.assert_allclose(sparse.bounds, dense.bounds, rtol=1e-6)
    assert np.ptp(sparse.x[:, 3]) == 0


def test_sequencing_depth_in_a_sparse_matrix_does_not_pass_for_biology(train, cli, monkeypatch):
    random, y = np.random.default_rng(0), np.arange(200) % 2
    x = random.poisson(np.outer(np.where(y, 3, 1), random.lognormal(-2.5, 1.5, 200)))
    about = pd.DataFrame({"y": np.array(list("ab"))[y]}, list(map(str, range(200))))
    anndata.AnnData(scipy.sparse.csr_matrix(x), about).write_h5ad("t.h5ad")
    assert isinstance(read(missing=[]).x, SparseValues)
    keys = {
        "model": {"kind": "elastic_net", "max_features": 10},
        "evaluation": {"folds": 2, "inner_folds": 2},
    }
    assert mean(train(data={"path": "t.h5ad", "missing": []}, **keys), "auc") < 0.62
    monkeypatch.setattr("sparsinv.preprocess.cleaning.ON_DISK_COPY", 1000)
    assert "reading depth" in " ".join(cli("check", "spec.yaml").output.split())


def test_sparse_noise_scores_at_chance_with_inner_folds_on_a_sample(train, monkeypatch):
    monkeypatch.setattr(splits, "SPARSE_TUNING_ROWS", 100)
    cells(signal=0, rows=300)
    model = {"kind": "elastic_net", "max_features": 3}
    run = train(data={"path": "t.h5ad"}, model=model, evaluation={"folds": 2, "inner_folds": 2})
    assert mean(run, "accuracy") < 0.42
    held_out = np.concatenate([fold.test for fold in splits.inner_folds(read(), np.arange(200), 2, 0)])
    assert 70 < len(held_out) < 130 and held_out.max() < 200


@pytest.mark.parametrize("turned", [False, True])
def test_single_precision_is_used_only_where_nothing_is_lost(turned):
    x, y = planted(0, 60, 30)
    names = [f"s{row}" for row in range(60)]
    pd.DataFrame({"id": names, "y": y, "patient": 10**15 + np.arange(60) // 2}).to_csv("l.csv", index=False)

    def written(x):
        values = pd.DataFrame(x, pd.Index(names, name="id")).add_prefix("g")
        (values.T if turned else values).to_csv("t.csv")
        return read(path="t.csv", labels="l.csv", group="patient")

    data = written(x)
    assert data.x.dtype == np.float32 and len(set(data.groups)) == 30
    np.testing.assert_array_equal(data.y, y)
    np.testing.assert_array_equal(data.x, x.astype(np.float32))
    x[:, 3] += 1.7e9
    np.testing.assert_array_equal(written(x).x[:, 3], x[:, 3])
