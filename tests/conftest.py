import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis.internal.conjecture import providers

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("quick")
# Hypothesis mixes in the literals of whichever modules are loaded, so that a seeded test's examples
# would depend on the tests that ran before it. It has no setting for this.
if hasattr(providers, "_local_constants"):
    providers._get_local_constants = lambda: providers._local_constants


@pytest.fixture(autouse=True)
def close_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.fixture(scope="session")
def reference():
    """The folder of outside data, which is not part of the project."""
    folder = os.environ.get("FWERBAYES_REFERENCE_DATA")
    if not folder:
        pytest.skip("needs outside data, such as FSL's outputs: set FWERBAYES_REFERENCE_DATA")
    return Path(folder)
