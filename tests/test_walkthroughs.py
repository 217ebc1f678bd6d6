"""The commands of docs/walkthroughs.md, as they are printed."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

SECTIONS = (Path(__file__).parent.parent / "docs/walkthroughs.md").read_text().split("\n## ")[1:]


@pytest.mark.parametrize("section", SECTIONS, ids=lambda section: section.splitlines()[0])
def test_a_walkthrough_runs_and_writes_the_files_that_it_names(real_data, section):
    script = "\n".join(re.findall(r"```sh\n(.*?)```", section, re.DOTALL))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"DATA": str(real_data), "PATH": path}
    result = subprocess.run(
        ["bash", "-euc", script], env=environment, capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stderr
    named = re.findall(r"`(outputs/[\w/.]+)`", section) + re.findall(r"--out (\S+)", script)
    assert named and all(Path(each).exists() for each in named)
