import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference():
    """The folder of seismograms and meshes made by other programs."""
    folder = os.environ.get("SEM_REFERENCE_DATA")
    if not folder:
        pytest.skip("SEM_REFERENCE_DATA is not set")
    return Path(folder)
