"""Support beside PHYLIP's, on the reference data: ``python -m validation.phylip``."""

import re
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import phylo
from benchmarks.common import print_table, reference_data
from phylo.criterion import Effort
from phylo.inputs import analysable
from phylo.support.samples import tree_arrays


def _phylip(data: phylo.Alignment, count: int) -> tuple[phylo.Support, list[str]]:
    """The support from seqboot and dnapars, which shares replicates among ties; and its data."""
    rows = "".join(f"t{i:09}{row}\n" for i, row in enumerate(data.sequences().values()))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        run = partial(subprocess.run, cwd=folder, text=True, capture_output=True, check=True)
        # PHYLIP counts a gap as a state.
        (folder / "infile").write_text(f"{data.n_taxa} {data.n_sites}\n{rows.replace('-', '?')}")
        run(["phylip", "seqboot"], input=f"R\n{count}\nY\n5\n")
        (folder / "outfile").replace(folder / "infile")
        run(["phylip", "dnapars"], input=f"M\nD\n{count}\n5\n1\n2\nY\n")
        text = (folder / "outtree").read_text().replace("\n", "")
        sets = re.split(r"(?m)^(?= +\d+ +\d+$)", (folder / "infile").read_text())[1:]
    taxa = [f"t{i:09}" for i in range(data.n_taxa)]
    trees = [tree.with_taxa(taxa) for tree in phylo.read_trees(text)]
    shares = [float(t[t.index("[") + 1 : -1]) if "[" in t else 1 for t in text.split(";")[:-1]]
    sample = {"parents": np.concatenate([t.parents for t in trees]), "shares": np.array(shares)}
    return phylo.Support(data.taxa, sample), sets


def agreement(folder: Path) -> None:
    """The largest difference from PHYLIP's support, on its replicates and on our own."""
    data, count = analysable(folder / "primates.nex"), 5000
    other, sets = _phylip(data, count)
    effort, shared = Effort(np.random.default_rng(0)), []
    for replicate in map(analysable, sets):
        shared.append(phylo.Parsimony().prepare(replicate).search(replicate.weights, effort).trees)
    rows = []
    for name, ours in {
        "PHYLIP's": phylo.Support(data.taxa, tree_arrays(shared)),
        "phylo's own": phylo.bootstrap(data, n_resamples=count, ties="fractional"),
    }.items():
        clades = ours.table().clade
        gaps = np.array([abs(ours.of(c) - other.of(c)) for c in clades])
        errors = np.array([np.hypot(ours.error(c), other.error(c)) or 1 for c in clades])
        rows.append((name, len(clades), f"{gaps.max():.4f}", f"{(gaps / errors).max():.1f}"))
    print_table([f"{count:,} replicates", "Splits", "Largest gap", "In standard errors"], rows)


if __name__ == "__main__":
    agreement((reference_data() or sys.exit("Set FWERBAYES_REFERENCE_DATA.")) / "phylo")
