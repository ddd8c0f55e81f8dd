"""Parsimony beside phangorn: ``python -m benchmarks.parsimony [peers] [sizes] [start]``.

"peers" needs the reference data, and Rscript with phangorn.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from time import process_time
from typing import Any

import numpy as np

import phylo
from benchmarks.common import print_table, reference_data, seconds
from fwerbayes.resampling import available_cores
from phylo.criterion import Effort
from phylo.inputs import analysable
from validation.phylogenies import random_tree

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
        (f"phylo, {available_cores()} cores", time, ours.mean()),
        (f"phangorn, {available_cores()} cores", every * scale, np.mean(theirs)),
        ("phangorn, one core", one * scale, np.mean(theirs)),
    ]
    print_table(
        ["1,000 replicates of laurasiatherian (47 x 3,179)", "Seconds", "Ratio", "Mean length"],
        [(name, f"{t:.2f}", f"{t / time:.0f}", f"{length:.1f}") for name, t, length in rows],
    )
    zilla, lengths = analysable(folder / "zilla500.phy"), []
    slowest = max(
        seconds(lambda seed=seed: lengths.append(phylo.search(zilla, rng=seed).score))
        for seed in range(3)
    )
    print(
        f"For zilla500 (500 x 1,398), whose best known length is 16531, three seeds find at most "
        f"{max(lengths):g}, in at most {slowest:.1f} s.\n"
    )


def simulated(n_taxa: int, n_sites: int, model: str) -> tuple[str, phylo.Alignment]:
    data = phylo.simulate(random_tree(n_taxa, np.random.default_rng(0), 0.03), model, n_sites)
    return f"{n_taxa:,} x {n_sites:,}{', protein' * (data.datatype == 'protein')}", data


def on_one_core(call: Callable[..., Any], **options: Any) -> float:
    start = process_time()
    call(workers=1, progress=False, **options)
    return process_time() - start


def seconds_for_1000(call: Callable[..., Any], count: int) -> float:
    """On one core, scaled from `count` resamples. What is done only once is counted once."""
    once, whole = (on_one_core(call, n_resamples=n) for n in (2, count))
    return whole + (whole - once) / (count - 2) * (1000 - count)


def two_digits(time: float) -> str:
    return f"{float(f'{time:.2g}'):,g}"


def first_calls(code: str) -> str:
    """The times of a new process before and after the kernels are compiled."""
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}
        command = [sys.executable, "-c", f"import phylo; {code}"]
        run = partial(subprocess.run, command, env=environment, check=True)
        return f"{seconds(run):.0f} s the first time, and {seconds(run):.1f} s after that"


def _size_rows() -> Iterator[list[object]]:
    for *shape, count in [
        (10, 1000, "JC+G{1}", 500),
        (100, 1000, "JC+G{1}", 100),
        (100, 30_000, "JC+G{1}", 12),
        (1000, 1000, "JC+G{1}", 8),
    ]:
        name, data = simulated(*shape)
        halves = np.array_split(np.arange(data.n_sites), 2)
        calls = [
            partial(phylo.bootstrap, data),
            partial(phylo.bootstrap, data, phylo.Distance()),
            partial(phylo.ild_test, data, halves),
        ]
        for call in calls if count == 500 else ():  # The smallest size loads the kernels.
            call(n_resamples=2)
        times = [
            on_one_core(partial(phylo.search, data)),
            *(seconds_for_1000(c, count) for c in calls),
        ]
        yield [name, *map(two_digits, times)]


def sizes() -> None:
    header = ["Taxa x sites", "`search`", "`bootstrap`", "with `Distance`", "`ild_test`"]
    print_table(header, _size_rows())


def start() -> None:
    code = "phylo.bootstrap(dict(zip('ABCDE', 'AACCC')), n_resamples=10)"
    print(f"A new process that runs a small bootstrap takes {first_calls(code)}.")


def main() -> None:
    wanted, folder = sys.argv[1:] or ["peers", "sizes", "start"], reference_data()
    if "peers" in wanted and folder and shutil.which("Rscript"):
        peers(folder / "phylo")
    elif "peers" in wanted:
        print("Skipped the peers, which need the reference data and Rscript.\n")
    if "sizes" in wanted:
        sizes()
    if "start" in wanted:
        start()


if __name__ == "__main__":
    main()
