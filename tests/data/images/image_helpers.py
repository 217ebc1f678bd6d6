"""Small images and specs for the tests of this folder."""

from pathlib import Path

import nibabel
import numpy as np
import yaml

from sparsinv.data.load import load
from sparsinv.spec.load import Draft


def loaded(source):
    Path("spec.yaml").write_text(yaml.safe_dump({"data": source, "model": {"kind": "elastic_net"}}))
    return load(Draft.read("spec.yaml").spec())


def save_image(path, values, affine=None, tr=None):
    image = nibabel.Nifti1Image(np.asarray(values, np.float32), np.eye(4) if affine is None else affine)
    if tr:
        image.header.set_xyzt_units("mm", "sec")
        image.header["pixdim"][4] = tr
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    image.to_filename(path)
    return image
