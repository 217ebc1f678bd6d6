import pytest


@pytest.fixture(params=["whole", "working sets", "products"])
def linear_solver(request, monkeypatch):
    """Each way to solve a linear path. The second is for tables too large to copy, and the third for CUDA."""
    if request.param == "products":
        monkeypatch.setattr("sparsinv.solvers.loops.losses.KINDS", {})
    elif request.param == "working sets":
        monkeypatch.setattr("sparsinv.solvers.linear.solve.MOST_COPIES", 0)
    return request.param
