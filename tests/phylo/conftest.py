from pathlib import Path

import matplotlib as mpl
import pytest

import phylo

mpl.use("Agg")
SAMPLES = Path(__file__).parents[2] / "data" / "phylo"


@pytest.fixture(scope="session")
def genes():
    """Ten taxa and four genes, of which the last has another history."""
    return phylo.read_alignment(SAMPLES / "genes.nex")


@pytest.fixture(scope="session")
def species():
    return phylo.read_alignment(SAMPLES / "species.fasta")


@pytest.fixture(scope="session")
def outside(reference):
    return reference / "phylo"
