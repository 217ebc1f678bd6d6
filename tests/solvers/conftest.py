import pytest


@pytest.fixture(params=["whole", "working sets", "products"])
def linear_solver(request, monkeypatch):
    """Each way to solve a linear path. The second is for tables too large to copy, and the third for CUDA."""
    monkeypatch.setattr("sparsinv.solvers.linear.training_set.GRAM_CELLS", 0)
    if request.param == "products":
        monkeypatch.setattr("sparsinv.solvers.loops.losses.KINDS", {})
    elif request.param == "working sets":
        monkeypatch.setattr("sparsinv.solvers.linear.solve.MOST_COPIES", 0)
    return request.param
