import matplotlib
import pytest

import phylo
from fwerbayes.resampling import single_threaded_blas

matplotlib.use("Agg")


@pytest.fixture(autouse=True)
def _one_blas_thread():
    """The naive versions multiply tiny matrices, which threads only slow down."""
    with single_threaded_blas():
        yield


@pytest.fixture(scope="session")
def primates(reference):
    return phylo.read_alignment(reference / "phylo/primates.nex")


@pytest.fixture(scope="session")
def small():
    """Six taxa and 300 sites, with their tree."""
    tree = phylo.read_tree("((A:0.1,B:0.2):0.2,(C:0.1,D:0.3):0.1,(E:0.2,F:0.1):0.2);")
    return phylo.simulate(tree, "HKY{4}+F{0.3,0.2,0.2,0.3}+G{0.8}", 300), tree


@pytest.fixture(scope="session")
def small_posterior(small):
    return phylo.sample_posterior(small[0], "HKY+G", n_chains=2, workers=1)
