import gzip
import hashlib
import struct
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from helpers import mean, table

from sparsinv.data import mnist
from sparsinv.errors import InputError
from sparsinv.spec.data import MnistData


@pytest.fixture
def digits(monkeypatch):
    """Four small IDX files, in which digit d lights pixel d."""
    folder, random = Path("idx"), np.random.default_rng(0)
    folder.mkdir()
    arrays = []
    for count in (120, 30):
        labels = np.arange(count) % 3
        images = random.integers(0, 60, (count, 4, 4))
        images[np.arange(count), 0, labels] = 255
        arrays += [images, labels]
    for name, array in zip(list(mnist.CHECKSUMS), arrays, strict=True):
        raw = (
            struct.pack(f">4B{array.ndim}I", 0, 0, 8, array.ndim, *array.shape)
            + array.astype(np.uint8).tobytes()
        )
        (folder / f"{name}.gz").write_bytes(gzip.compress(raw))
        monkeypatch.setitem(mnist.CHECKSUMS, name, hashlib.sha256(raw).hexdigest())
    return folder


@pytest.fixture
def mirror(digits, monkeypatch):
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=digits))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    monkeypatch.setenv("SPARSINV_MNIST_URL", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setenv("SPARSINV_CACHE", "cache")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield digits
    server.shutdown()
    server.server_close()


def test_halves_are_fitted_apart_and_scored_on_the_test_set(train, digits):
    data = mnist.read_mnist(MnistData(path=digits, environments=2), 0)
    assert (data.x.shape, data.x.max(), (data.environments == "0").sum()) == ((150, 16), 1, 60)
    run = train(
        data={"kind": "mnist", "path": "idx", "environments": 2}, evaluation={"kind": "per_environment"}
    )
    assert mean(run, "accuracy") == 1 and len(table(run, "predictions")) == 60
    assert set(table(run, "support").feature[:3]) == {"pixel_0_0", "pixel_0_1", "pixel_0_2"}


def test_it_is_downloaded_once(mirror):
    local, first = mnist.read_mnist(MnistData(path=mirror), 0), mnist.read_mnist(MnistData(), 0)
    for path in mirror.iterdir():
        path.unlink()
    np.testing.assert_array_equal(first.x, local.x)
    np.testing.assert_array_equal(mnist.read_mnist(MnistData(), 0).x, local.x)


def test_a_wrong_download_is_refused_and_not_kept(mirror):
    (mirror / "train-images-idx3-ubyte.gz").write_bytes(gzip.compress(b"other"))
    with pytest.raises(InputError, match="not the published file"):
        mnist.read_mnist(MnistData(), 0)
    assert not list(Path("cache/mnist").iterdir())
    with pytest.raises(InputError, match="not an IDX file"):
        mnist.read_mnist(MnistData(path=mirror), 0)
