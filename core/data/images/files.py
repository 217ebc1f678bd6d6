"""Image files on one grid: the boundary between images and rows of voxels."""

import hashlib
import json
import re
import warnings
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.parsers.expat import ExpatError

import nibabel
import numpy as np
from nibabel.cifti2.cifti2 import Cifti2HeaderError, Cifti2Image
from nibabel.cifti2.cifti2_axes import BrainModelAxis, LabelAxis, ScalarAxis, SeriesAxis
from nibabel.filebasedimages import ImageFileError
from nibabel.spatialimages import HeaderDataError
from numpy.typing import NDArray

from ...arrays import Floats
from ...errors import InputError, optional
from ..dataset import Grid
from .smoothing import Smoother
from .space import Grayordinates, Space

Block = NDArray[np.float32]

MOST_VOXELS = 2**27
AT_ONCE = 2**23  # values read from a file
ROUNDING = 0.01  # of a voxel: how far two affines may put any voxel apart
SECONDS = {"sec": 1.0, "msec": 1e-3, "usec": 1e-6}
DAMAGE = (
    OSError,
    EOFError,
    ValueError,
    zlib.error,
    ImageFileError,
    HeaderDataError,
    ExpatError,
    Cifti2HeaderError,
)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except FileNotFoundError as error:
        raise InputError(f"{error.filename or path} does not exist.") from None
    except DAMAGE as error:
        raise InputError(f"{path} is cut off, or is not a NIfTI, Analyze or CIFTI image ({error}).") from None


def open_image(path: Path) -> "ImageFile":
    """A NIfTI, Analyze or CIFTI file, of which only the header is read for now."""
    with _reading(path):
        image: Any = nibabel.load(path)
        if isinstance(image, Cifti2Image):
            return CiftiFile(path, image)
    return VolumeFile(path, image)


class ImageFile(ABC):
    """A file of volumes on one grid."""

    shape: tuple[int, ...]
    affine: Floats
    volumes: int
    #: The header's distance between volumes, and its unit in seconds if the header says that it is a time.
    step: float
    time_unit: float | None
    grayordinates: Grayordinates | None = None

    def __init__(self, path: Path, image: Any) -> None:
        self.path = path
        self.parts = [
            Path(each.filename) for each in image.file_map.values() if Path(each.filename).is_file()
        ]

    @abstractmethod
    def grid(self) -> Grid:
        """The file's own grid, with all its voxels."""

    @abstractmethod
    def _blocks(self, grid: Grid, spans: list[slice], interpolation: str, fwhm: float) -> Iterator[Block]:
        """For each span of volumes, a new array of [volumes, the grid's voxels]."""

    def region_names(self) -> dict[int, str]:
        """The names that the file itself gives to its values, if it is an atlas that has any."""
        return {}

    def is_on(self, grid: Grid) -> bool:
        """Whether the file's voxels lie where the grid's do, but for rounding."""
        if self.grayordinates and grid.grayordinates:
            return self.grayordinates.digest == grid.grayordinates.digest
        if self.grayordinates or grid.grayordinates or self.shape != grid.shape:
            return False
        corners = np.indices((2, 2, 2)).reshape(3, -1).T * (np.array(grid.shape) - 1)
        apart = grid.millimetres(corners) - replace(grid, affine=self.affine).millimetres(corners)
        return bool(np.abs(apart).max() <= ROUNDING * np.linalg.norm(grid.affine[:3, :3], axis=0).min())

    def check(self, grid: Grid, whose: str, resample: bool) -> None:
        """Raise an InputError unless the file is on the grid, or may be resampled onto it."""
        if self.is_on(grid):
            return
        if self.grayordinates or grid.grayordinates:
            advice = (
                "CIFTI files cannot be resampled or mixed with volumes. "
                "Give files that all have the same vertices and voxels, in the same order."
            )
        elif resample:
            return
        else:
            advice = (
                "Register the images, or ask for resampling (data.resample: true; for predict, --resample)."
            )
        shown = [f"  {self.path.name}: {_extent(self)}", f"  {whose}: {_extent(grid)}"]
        raise InputError("\n".join([f"{self.path} is on another grid than {whose}.", *shown, advice]))

    def blocks(
        self, grid: Grid, stop: int | None = None, interpolation: str = "linear", fwhm: float = 0
    ) -> Iterator[Block]:
        """The volumes in order, a few at a time, as rows of the grid's voxels. What is not finite is NaN.

        With `fwhm`, each whole volume is smoothed by that many mm before its voxels are taken.
        """
        size, stop = max(1, AT_ONCE // int(np.prod(self.shape))), min(stop or self.volumes, self.volumes)
        spans = [slice(start, min(start + size, stop)) for start in range(0, stop, size)]
        with _reading(self.path):
            for block in self._blocks(grid, spans, interpolation, fwhm):
                block[np.isinf(block)] = np.nan
                yield block


def _extent(of: ImageFile | Grid) -> str:
    if of.grayordinates:
        return f"{of.shape[0]:,} CIFTI grayordinates"
    return f"{' × '.join(map(str, of.shape))} voxels, affine {(of.affine[:3].round(4) + 0.0).tolist()}"


class VolumeFile(ImageFile):
    """A NIfTI or Analyze image."""

    def __init__(self, path: Path, image: Any) -> None:
        if not issubclass(type(image), nibabel.AnalyzeImage) or image.get_data_dtype().kind not in "iuf":
            raise InputError(f"{path} is not a NIfTI, Analyze or CIFTI image of real numbers.")
        super().__init__(path, image)
        shape = (*image.shape, 1, 1, 1, 1)
        self.shape, self.volumes, self.affine = shape[:3], int(shape[3]), image.affine
        if max(shape[4:]) > 1 or not 0 < np.prod(self.shape, dtype=float) <= MOST_VOXELS or not self.volumes:
            raise InputError(
                f"{path} has the shape {image.shape}; expected 3 or 4 axes, and up to {MOST_VOXELS:,} voxels."
            )
        self._nifti = image.header if isinstance(image.header, nibabel.Nifti1Header) else None
        self.step = float(image.header["pixdim"][4])
        self.time_unit = None if self._nifti is None else SECONDS.get(self._nifti.get_xyzt_units()[1])

    def grid(self) -> Grid:
        named = re.search(r"(?:^|_)space-([^_.]+)", self.path.name)
        space = Space(name=named[1] if named else "")
        if self._nifti is not None:
            with _reading(self.path):
                qform, code = self._nifti.get_qform(coded=True)
            space = replace(space, sform_code=int(self._nifti["sform_code"]), qform_code=code, qform=qform)
        return Grid(self.shape, self.affine, np.arange(np.prod(self.shape)), space)

    def _blocks(self, grid: Grid, spans: list[slice], interpolation: str, fwhm: float) -> Iterator[Block]:
        places = np.ravel_multi_index(tuple(grid.indices().T), grid.shape, order="F")
        # A gzipped file that is opened anew for each block is unpacked from its start each time. That also
        # happens after the proxy's `reshape`, which forgets `keep_file_open`.
        stored = nibabel.load(self.path, keep_file_open=True).dataobj  # type: ignore[attr-defined]
        for span in spans:
            values = np.asarray(stored[:, :, :, span] if stored.ndim > 3 else stored, np.float32)
            values = values.reshape((*self.shape, -1), order="F")
            if not self.is_on(grid):
                values = self._resampled(values, grid, interpolation)
            if fwhm:
                values = np.moveaxis(Smoother(grid, fwhm).known(np.moveaxis(values, 3, 0)), 0, 3)
            yield values.reshape(-1, values.shape[3], order="F").T.take(places, axis=1)

    def _resampled(self, values: Block, grid: Grid, interpolation: str) -> Block:
        nilearn = optional("nilearn.image", "neuro", "Resampling")
        with warnings.catch_warnings(action="ignore"):  # about NaN voxels, which stay NaN
            moved = nilearn.resample_img(
                nibabel.Nifti1Image(values, self.affine),
                grid.affine,
                grid.shape,
                interpolation,
                force_resample=True,
                copy_header=True,
            )
        return np.asarray(moved.dataobj, np.float32)


class CiftiFile(ImageFile):
    """A dense CIFTI file: a time series, maps or labels. Its grid is one line of grayordinates."""

    def __init__(self, path: Path, image: Any) -> None:
        super().__init__(path, image)
        rows, *columns = (image.header.get_axis(at) for at in range(image.ndim))
        if [type(each) for each in columns] != [BrainModelAxis] or not isinstance(
            rows, SeriesAxis | ScalarAxis | LabelAxis
        ):
            raise InputError(
                f"{path.name} is not a dense CIFTI file. Give a .dtseries.nii, .dscalar.nii or .dlabel.nii; "
                "data.atlas makes parcels of it."
            )
        self.shape, self.volumes, self.affine = (len(columns[0]), 1, 1), len(rows), np.eye(4)
        self.step, self.time_unit = 0.0, None
        if isinstance(rows, SeriesAxis) and rows.unit == "SECOND":
            self.step, self.time_unit = float(rows.step), 1.0
        self._labels = rows.label[0] if isinstance(rows, LabelAxis) else {}
        # The axis itself takes megabytes, and a study may have thousands of files.
        self.grayordinates = Grayordinates(_digest(columns[0]))

    def grid(self) -> Grid:
        with _reading(self.path):
            axis = Cifti2Image.from_filename(self.path).header.get_axis(1)
        return Grid(
            self.shape, self.affine, np.arange(len(axis)), grayordinates=Grayordinates(_digest(axis), axis)
        )

    def region_names(self) -> dict[int, str]:
        return {int(number): name for number, (name, _) in self._labels.items()}

    def _blocks(self, grid: Grid, spans: list[slice], interpolation: str, fwhm: float) -> Iterator[Block]:
        # Each grayordinate's series is stored in one piece, so the whole file is mapped into memory.
        stored = np.asanyarray(Cifti2Image.from_filename(self.path).dataobj)
        for span in spans:
            yield np.array(stored[span][:, grid.voxels], np.float32, order="C")


def _digest(axis: Any) -> str:
    """Of the structures, meshes, vertices and voxels of a BrainModelAxis."""
    structures = [
        (str(name), len(part), axis.nvertices.get(name)) for name, _, part in axis.iter_structures()
    ]
    affine = None if axis.affine is None else (axis.affine.round(2) + 0.0).tolist()
    places = np.column_stack([axis.vertex, axis.voxel]).astype("<i8")
    return hashlib.sha256(json.dumps([structures, affine]).encode() + places.tobytes()).hexdigest()
