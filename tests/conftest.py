import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def reference():
    """The folder of outside data, which is not part of the project."""
    folder = os.environ.get("FWERBAYES_REFERENCE_DATA")
    if not folder:
        pytest.skip("FWERBAYES_REFERENCE_DATA is not set")
    return Path(folder)
