import os
from pathlib import Path

import pytest
from hypothesis import settings

from sem.backends.selection import why_no_gpu

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference():
    """The folder of seismograms and meshes made by other programs."""
    folder = os.environ.get("SEM_REFERENCE_DATA")
    if not folder:
        pytest.skip("SEM_REFERENCE_DATA is not set")
    return Path(folder)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and (obstacle := why_no_gpu()):
        pytest.skip(obstacle)


STRATEGIES = ("atomics", "coloring", "segmented")


@pytest.fixture(
    params=[
        pytest.param({"device": "cpu"}, id="cpu"),
        *(pytest.param({"device": "cuda", "assembly": name}, id=name, marks=pytest.mark.gpu) for name in STRATEGIES),
    ]
)
def solver(request):
    """Each device and assembly strategy, as the `solver` section of a config."""
    return dict(request.param)
