"""What analyses of a whole brain ask of an 8 GB card. Each check also meets a planted fault."""

import json
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(not find_spec("cupy"), reason="needs CuPy")

# These go down a map's merges, and the sweep also down its sorted elements, in order.
IN_ORDER = {"merge_basins", "pool_clusters", "sweep", "retrace", "enhance_edges"}
IN_ORDER |= {"choose_trunks", "choose_candidates", "bound_errors"}
# A team of threads takes each map's short list, so a small batch of maps has fewer.
BY_TEAMS = {"connect", "join_nodes", "add_edges"}
# This does not depend on the shuffles.
ONCE_A_TILE = {"group_squares"}


def fills_the_card(run):
    own = {name: count for name, count in run["threads"].items() if name in run["kernels"]}
    few = IN_ORDER | ONCE_A_TILE | (BY_TEAMS if "gather" in own else set())
    return "illegal" not in run["threads"] and all(own[name] >= 1e5 for name in own.keys() - few)


def launches_by_batch(run):
    """Fewer for each shuffle than the least that a loop over shuffles could make."""
    return run["launches"] < 1.5 * run["shuffles"]


def keeps_the_budget(run):
    return run["splits"] == 0 and 0 < run["most in use"] < 8e9


def returns_the_memory(run):
    return run["held"] == 0


FAULTS = {
    fills_the_card: "a thread for each map",
    launches_by_batch: "launches for each shuffle",
    keeps_the_budget: "too large a batch",
    returns_the_memory: "nothing released",
}


def test_whole_brains_on_real_cupy():
    """One test, since the runs share a process that takes seconds."""
    command, root = [sys.executable, "-m", "tests.gpu.dry_runs"], Path(__file__).parents[2]
    done = subprocess.run(command, cwd=root, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert "Exception ignored" not in done.stderr
    runs = json.loads(done.stdout)
    for check, fault in FAULTS.items():
        assert not check(runs.pop(fault)), fault
    large = runs.pop("H100")
    assert large["threads"]["sweep"] == large["shuffles"]
    assert fills_the_card(large)
    assert large["device"].startswith("cuda:0")  # Caches tell cards apart by name.
    assert len(runs) >= 10
    assert "unexplained" not in runs["bootstrap"]["kernels"]
    for check in FAULTS:
        assert not {name: run for name, run in runs.items() if not check(run)}, check.__name__
