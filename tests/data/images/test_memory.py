"""The mapped pages of a cached matrix are not memory in use."""

import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch

from sparsinv.data.cache import cached, releasing_pages
from sparsinv.device import MIB, free_bytes

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads Linux's account of memory")


@pytest.fixture
def matrix():
    """64 MiB."""
    return cached("ones", (64, MIB // 4), lambda: [(range(64), np.ones((64, MIB // 4), np.float32))])


def resident():
    return psutil.Process().memory_info().rss


def test_a_container_has_as_much_free_after_the_cache_is_read(matrix, monkeypatch):
    monkeypatch.setattr("sparsinv.limits.CGROUPS", Path())
    monkeypatch.setattr("sparsinv.limits.OWN_CGROUPS", Path("own"))
    Path("own").write_text("0::/\n")
    memory = psutil.Process().memory_info()
    Path("memory.max").write_text(f"{memory.rss - memory.shared + 128 * MIB}\n")
    assert matrix.min() == 1
    assert free_bytes(torch.device("cpu")) == pytest.approx(128 * MIB, abs=16 * MIB)


def test_released_pages_leave_resident_memory_and_keep_their_values(matrix):
    with releasing_pages():
        assert matrix.min() == 1
    released = resident()
    assert matrix.min() == 1 and resident() > released + 48 * MIB
