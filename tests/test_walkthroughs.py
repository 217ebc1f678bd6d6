"""The commands of docs/walkthroughs.md, as they are printed."""

import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest
from helpers import table

SECTIONS = (Path(__file__).parent.parent / "docs/walkthroughs.md").read_text().split("\n## ")[1:]


@pytest.mark.parametrize("section", SECTIONS, ids=lambda section: section.splitlines()[0])
def test_a_walkthrough_runs_and_writes_the_files_that_it_names(real_data, cli, monkeypatch, section):
    """sparsinv's own commands run in this process, which saves loading torch for each."""
    monkeypatch.setenv("DATA", str(real_data))
    script = "".join(re.findall(r"```sh\n(.*?)```", section, re.DOTALL)).replace("\\\n", "")
    for part in re.split(r"^(sparsinv .*)$", script, flags=re.MULTILINE):
        if part.startswith("sparsinv "):
            cli(*map(os.path.expandvars, shlex.split(part)[1:]))
        else:
            subprocess.run(["bash", "-euc", part], check=True)
    named = re.findall(r"`(outputs/[\w/.]+)`", section) + re.findall(r"--out (\S+)", script)
    assert named and all(Path(each).exists() for each in named)
    if "GEO" in section:
        check_the_arthritis_panel()


def check_the_arthritis_panel():
    scores = table(Path("outputs/validated"), "summary").set_index("metric")
    assert scores.value["auc"] > 0.8 and scores.low["auc"] > 0.5
    leading = table(Path("outputs/arthritis"), "support").iloc[0]
    opening = Path("outputs/validated/report.html").read_text().split("<img")[0]
    assert leading["name"].split(" / ")[0] in opening and "sensitivity for rheumatoid arthritis" in opening
