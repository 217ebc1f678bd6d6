"""Write run.json, which makes a folder a finished run."""

import json
import math
import platform
from importlib.metadata import version
from pathlib import Path
from typing import Any

from .. import __version__
from .folder import RUN_FILE
from .read import seal

LIBRARIES = ("torch", "numpy", "pandas", "scipy", "scikit-learn")


def versions() -> dict[str, str]:
    """The versions of sparsinv, Python and the libraries that bear on results."""
    own = {"sparsinv": __version__, "python": platform.python_version()}
    return own | {name: version(name) for name in LIBRARIES}


def write_description(draft: Path, description: dict[str, Any]) -> None:
    """Write run.json, last of a folder's files, with their names and checksums."""
    description["files"] = sorted([RUN_FILE, *(path.name for path in draft.iterdir())])
    (draft / RUN_FILE).write_text(json.dumps(_finite(description), indent=2) + "\n", encoding="utf-8")
    seal(draft)


def _finite(value: Any) -> Any:
    """JSON has no NaN."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value
