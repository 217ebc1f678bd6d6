"""MNIST (LeCun, Cortes and Burges) from its four IDX files."""

import gzip
import math
import os
import struct
import zlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError
from ..spec.data import MnistData
from .cache import cache_folder
from .dataset import Dataset, file_hashes

MIRROR = "https://ossci-datasets.s3.amazonaws.com/mnist/"
#: SHA-256 of each file's unpacked bytes, which do not depend on who packed it.
CHECKSUMS = {
    "train-images-idx3-ubyte": "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
    "train-labels-idx1-ubyte": "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
    "t10k-images-idx3-ubyte": "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
    "t10k-labels-idx1-ubyte": "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
}
MOST_BYTES = 2**30


def read_mnist(spec: MnistData, seed: int) -> Dataset:
    """The training and test digits, with pixels from 0 to 1. `seed` draws the environments, if any."""
    folder = spec.path or download()
    paths = [_find(folder, name) for name in CHECKSUMS]
    images, labels, test_images, test_labels = map(_read_idx, paths, (3, 1, 3, 1))
    if (
        len(images) != len(labels)
        or len(test_images) != len(test_labels)
        or images.shape[1:] != test_images.shape[1:]
    ):
        raise InputError(f"{folder}: the images and labels do not belong together; their sizes differ.")
    x = np.concatenate([images, test_images]).reshape(len(images) + len(test_images), -1)
    digits, y = np.unique(np.concatenate([labels, test_labels]), return_inverse=True)
    environments = None
    if spec.environments is not None:
        parts = np.random.default_rng(seed).permutation(len(images)) % spec.environments
        environments = np.concatenate([parts.astype(str), np.full(len(test_images), "")])
    return Dataset(
        x=np.divide(x, 255, dtype=np.float32),
        y=y,
        features=[f"pixel_{row}_{column}" for row, column in np.ndindex(images.shape[1:])],
        samples=[str(row) for count in (len(images), len(test_images)) for row in range(count)],
        classes=[str(digit) for digit in digits],
        environments=environments,
        test_rows=len(test_images),
        hashes=file_hashes(paths),
    )


def download() -> Path:
    """Download the four files unless they are cached already, and return their folder.

    SPARSINV_MNIST_URL names another mirror, SPARSINV_CACHE another folder.
    """
    import pooch

    pooch.get_logger().disabled = True
    folder = cache_folder() / "mnist"
    mirror = os.environ.get("SPARSINV_MNIST_URL", MIRROR).rstrip("/")

    def unpacking(url: str, output: str, _: object) -> None:
        pooch.HTTPDownloader(timeout=30)(url, output, None)
        Path(output).write_bytes(_unpack(Path(output), packed=True))

    for name, checksum in CHECKSUMS.items():
        try:
            pooch.retrieve(f"{mirror}/{name}.gz", checksum, name, folder, downloader=unpacking)
        except (OSError, ValueError) as error:
            cause = "it is not the published file" if isinstance(error, ValueError) else type(error).__name__
            raise InputError(
                f"Could not download {mirror}/{name}.gz: {cause}. "
                "Put the four IDX files in a folder and add --set data.path=FOLDER."
            ) from None
    return folder


def _find(folder: Path, name: str) -> Path:
    for spelling in (name, name.replace("-idx", ".idx")):
        for path in (folder / spelling, folder / f"{spelling}.gz"):
            if path.is_file():
                return path
    raise InputError(
        f"data.path: {folder} has no {name} or {name}.gz. Without data.path, MNIST is downloaded."
    )


def _unpack(path: Path, packed: bool) -> bytes:
    try:
        with gzip.open(path) if packed else path.open("rb") as file:
            return file.read(MOST_BYTES)
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise InputError(f"{path} is cut off or is not a gzip file. Fetch it again.") from None


def _read_idx(path: Path, axes: int) -> NDArray[np.uint8]:
    raw, start = _unpack(path, path.suffix == ".gz"), 4 + 4 * axes
    if len(raw) > start and raw[:4] == bytes([0, 0, 8, axes]):
        shape = struct.unpack(f">{axes}I", raw[4:start])
        if len(raw) == start + math.prod(shape):
            return np.frombuffer(raw, np.uint8, offset=start).reshape(shape)
    raise InputError(f"{path} is cut off, or is not an IDX file of bytes with {axes} axes. Fetch it again.")
