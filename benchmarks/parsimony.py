"""Parsimony beside phangorn and PHYLIP: ``python -m benchmarks.parsimony [peers] [hard] [sizes]``.

"peers" and "hard" need the reference data; "peers" also needs Rscript with phangorn,
and uses phylip if it is there. To time AVX2 on a newer processor, set NUMBA_CPU_NAME=haswell and
NUMBA_CPU_FEATURES=+avx2,+fma,+popcnt.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import tracemalloc
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import phylo
from benchmarks.common import print_table, reference_data, seconds
from fwerbayes.resampling import available_cores
from phylo.criterion import Effort
from phylo.inputs import analysable
from phylo.support.samples import tree_arrays
from validation.parsimony import random_tree

PEER_REPLICATES = 100
_PHANGORN = """
suppressMessages(library(phangorn)); set.seed(1)
arguments <- commandArgs(TRUE)
rows <- as.character(read.dna(arguments[1], "fasta")); counts <- as.matrix(read.table(arguments[2]))
sets <- lapply(1:nrow(counts), function(i) phyDat(rows[, rep(1:ncol(rows), counts[i, ])]))
best <- function(d) attr(optim.parsimony(random.addition(d), d, trace = 0), "pscore")
invisible(best(sets[[1]]))
one <- system.time(lengths <- sapply(sets, best))[["elapsed"]]
all <- system.time(parallel::mclapply(sets, best, mc.cores = as.integer(arguments[3])))[["elapsed"]]
cat(one, all, lengths)
"""


def _phangorn(path: Path, counts: np.ndarray) -> list[float]:
    """Seconds on one core and on all, and the lengths, for random addition and SPR."""
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(table := Path(folder, "counts"), counts, "%d")
        (script := Path(folder, "search.R")).write_text(_PHANGORN)
        command = ["Rscript", script, path, table, str(available_cores())]
        done = subprocess.run(command, capture_output=True, check=True)
    return [float(word) for word in done.stdout.split()]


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


def peers(folder: Path) -> None:
    path = folder / "laurasiatherian.fasta"
    data, rng = analysable(path), np.random.default_rng(0)
    counts = rng.multinomial(data.n_sites, data.weights / data.n_sites, PEER_REPLICATES)
    problem = phylo.Parsimony().prepare(data)
    ours = np.array([problem.search(row * 1.0, Effort(rng)).score for row in counts])
    time = seconds(lambda: phylo.bootstrap(path).consensus(), 3)
    one, every, *theirs = _phangorn(path, counts)
    scale = 1000 / PEER_REPLICATES
    rows = [
        ("phylo", time, ours.mean()),
        ("phangorn, one core", one * scale, np.mean(theirs)),
        ("phangorn, all cores", every * scale, np.mean(theirs)),
    ]
    if shutil.which("phylip"):
        rows.append(("PHYLIP, one core", seconds(lambda: _phylip(data, 2)) * 500, np.nan))
    print_table(
        ["1,000 replicates of laurasiatherian", "Seconds", "Ratio", "Mean length"],
        [
            (name, f"{t:.2f}", f"{t / time:.0f}", f"{length:.1f}".replace("nan", ""))
            for name, t, length in rows
        ],
    )
    print(f"Shorter than phangorn's: {(ours < theirs).sum()}; longer: {(ours > theirs).sum()}\n")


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


def hard(folder: Path) -> None:
    phylo.ild_test(folder / "primates.nex", ["coding", "noncoding"], n_resamples=2)
    lengths: list[float] = []

    def zilla(seed: int) -> None:
        lengths.append(phylo.search(folder / "zilla500.phy", rng=seed).score)

    slowest = max(seconds(partial(zilla, seed)) for seed in range(10))
    ild = seconds(lambda: phylo.ild_test(folder / "cynmix.nex"))
    rows = [
        (
            "zilla500, slowest of 10 seeds",
            f"{slowest:.1f}",
            f"{min(lengths):g} to {max(lengths):g}",
        ),
        ("ILD on cynmix, 1,000 permutations", f"{ild:.1f}", ""),
    ]
    print_table(["Job", "Seconds", "Length"], rows)


def _size_rows() -> Iterator[list[object]]:
    for n_taxa, n_sites, model, count in [
        (10, 1000, "JC+G{1}", 500),
        (10, 100_000, "JC+G{1}", 40),
        (100, 1000, "JC+G{1}", 100),
        (100, 1000, "LG+G{1}", 40),
        (100, 100_000, "JC+G{1}", 4),
        (1000, 1000, "JC+G{1}", 4),
    ]:
        data = phylo.simulate(random_tree(n_taxa, np.random.default_rng(0), 0.03), model, n_sites)
        halves = [slice(n_sites // 2), slice(n_sites // 2, None)]
        calls = [
            partial(phylo.bootstrap, data),
            partial(phylo.bootstrap, data, phylo.Distance()),
            partial(phylo.ild_test, data, halves),
            partial(phylo.ptp_test, data),
        ]
        if count == 500:  # Load everything first.
            [call(n_resamples=2) for call in calls]
        times = [seconds(partial(phylo.search, data))]
        times += [seconds(partial(call, n_resamples=count)) for call in calls]
        tracemalloc.start()
        calls[0](n_resamples=4)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        name = f"{n_taxa:,} x {n_sites:,} {data.datatype}"
        yield [name, count, *(f"{time:.2f}" for time in times), f"{peak / 1e6:.1f}"]


def sizes() -> None:
    header = ["Data", "Resamples", "search", "bootstrap", "with Distance", "ILD", "PTP", "MB"]
    print_table(header, _size_rows())
    code = "import phylo; phylo.bootstrap(dict(zip('ABCDE', 'AACCC')), n_resamples=10)"
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}
        run = partial(subprocess.run, [sys.executable, "-c", code], env=environment, check=True)
        print(f"A new process: {seconds(run):.1f} s at first, then {seconds(run):.1f} s")


def main() -> None:
    wanted, folder = sys.argv[1:] or ["peers", "hard", "sizes"], reference_data()
    if "peers" in wanted and folder and shutil.which("Rscript"):
        peers(folder / "phylo")
        if shutil.which("phylip"):
            agreement(folder / "phylo")
    elif "peers" in wanted:
        print("Skipped the peers, which need the reference data and Rscript.\n")
    if "hard" in wanted and folder:
        hard(folder / "phylo")
    if "sizes" in wanted:
        sizes()


if __name__ == "__main__":
    main()
