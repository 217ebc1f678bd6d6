import pytest
from helpers import about, mean, table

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
