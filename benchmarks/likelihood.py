"""Likelihood and posterior sampling beside IQ-TREE, RAxML and MrBayes.

    python -m benchmarks.likelihood [search] [ultrafast] [sowh] [posterior] [sizes] [start]

All take three minutes. The first four need the reference data, and iqtree2, raxmlHPC or
mb; a job whose peer is missing is skipped.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import phylo
from benchmarks.common import print_table, reference_data
from benchmarks.parsimony import first_calls, on_one_core, seconds_for_1000, simulated, two_digits

CORES = 2
PEERS = {"sowh": "raxmlHPC", "posterior": "mb"}
GTR = phylo.Likelihood("GTR+G")
Rows = Iterator[list[object]]


def _processor_time() -> float:
    return sum(os.times()[:4])


def timed(function: Callable[[], Any], cores: int = CORES) -> tuple[Any, float]:
    """A job for one core is timed by the processor time that it and its children take."""
    clock = _processor_time if cores == 1 else time.perf_counter
    start = clock()
    return function(), clock() - start


def peer(folder: Path, command: str, cores: int = CORES) -> float:
    run = partial(subprocess.run, command.split(), cwd=folder, check=True, capture_output=True)
    return timed(run, cores)[1]


def row(job: str, ours: float, name: str, theirs: float, answers: str) -> list[object]:
    return [job, f"{ours:.3g} s", name, f"{theirs:.3g} s", f"{theirs / ours:.1f}", answers]


def search(data: Path, folder: Path) -> Rows:
    path = shutil.copy(data / "laurasiatherian.fasta", folder / "a.fasta")
    found, ours = timed(lambda: phylo.search(path, GTR, workers=CORES))
    theirs = peer(folder, f"iqtree2 -s a.fasta -m GTR+G -T {CORES} -seed 1")
    report = (folder / "a.fasta.iqtree").read_text()
    score = float(report.split("Log-likelihood of the tree:")[1].split()[0])
    answers = f"lnL {found.score:.2f} and {score:.2f}"
    yield row("search, laurasiatherian (47 x 3,179)", ours, "IQ-TREE", theirs, answers)


def ultrafast(data: Path, folder: Path) -> Rows:
    path = shutil.copy(data / "laurasiatherian.fasta", folder / "a.fasta")
    support, ours = timed(lambda: phylo.bootstrap(path, GTR, workers=CORES))
    theirs = peer(folder, f"iqtree2 -s a.fasta -m GTR+G -B 1000 -wbt -T {CORES} -seed 1")
    both = support.frequencies, phylo.Support.from_trees(folder / "a.fasta.ufboot").frequencies
    splits = [s for s in both[0] | both[1] if max(each.get(s, 0) for each in both) >= 0.05]
    r = np.corrcoef([[each.get(split, 0) for split in splits] for each in both])[0, 1]
    job, name = (
        "1,000 bootstrap replicates of it, each a search",
        "IQ-TREE's ultrafast approximation",
    )
    yield row(job, ours, name, theirs, f"support correlates at {r:.2f}")


def sowh(data: Path, folder: Path, count: int = 50) -> Rows:
    """RAxML searches `count` replicates, and its time is scaled up. It needs two threads."""
    alignment = phylo.read_alignment(data / "sowh/Sullivan12S.phy")
    null = shutil.copy(data / "sowh/Sullivan12S.H0.tre", folder / "null.tre")
    result, ours = timed(lambda: phylo.sowh_test(alignment, null, GTR, workers=CORES))
    commands = []
    for i in range(count):
        made = phylo.simulate(
            result.generating_tree, result.generating_model, like=alignment, rng=i
        )
        phylo.write_alignment(made, folder / f"{i}.fasta")
        common = f"raxmlHPC -T {CORES} -s {i}.fasta -m GTRGAMMA -p 1 -n {i}"
        commands += [common + "free", common + "null -g null.tre"]
    theirs = sum(peer(folder, command) for command in commands)
    answers = f"statistic {result.statistic:.3f}, p = {result.pvalue}"
    yield row(
        "SOWH, Sullivan12S (8 x 749), 1,000 replicates",
        ours,
        "two RAxML searches each",
        theirs * 1000 / count,
        answers,
    )


def posterior(data: Path, folder: Path) -> Rows:
    """MrBayes runs without heated chains, which on these data only cost it time."""
    alignment = phylo.read_alignment(data / "primates.nex")
    sample, ours = timed(lambda: phylo.sample_posterior(alignment, GTR, workers=1), 1)
    rows = "".join(f"{name} {text}\n" for name, text in alignment.sequences().items())
    (folder / "a.nex").write_text(
        f"#NEXUS\nbegin data; dimensions ntax={alignment.n_taxa} nchar={alignment.n_sites};\n"
        f"format datatype=dna gap=-; matrix\n{rows};\nend;\n"
        "begin mrbayes; set autoclose=yes nowarn=yes seed=1 swapseed=1; lset nst=6 rates=gamma;\n"
        "prset brlenspr=unconstrained:exp(10) shapepr=exp(1);\n"
        "mcmc ngen=200000 nruns=2 nchains=1 samplefreq=100; quit; end;\n"
    )
    theirs = peer(folder, "mb a.nex", 1)
    sizes = [min(p.ess.values()) for p in (sample, phylo.read_posterior(folder / "a.nex"))]
    answers = f"{sizes[0] / ours:.0f} and {sizes[1] / theirs:.1f} a second"
    job = "posterior, primates (12 x 898), 100 effective samples"
    yield row(job, 100 * ours / sizes[0], "MrBayes, unheated", 100 * theirs / sizes[1], answers)


def _size_rows() -> Rows:
    dna = "GTR{1,4,1,1,6}+F{0.3,0.2,0.2,0.3}+G{0.7}"
    for *shape, count in [
        (10, 1000, dna, 200),
        (500, 1000, dna, 6),
        (30, 30_000, dna, 8),
        (50, 1000, "LG+G{0.7}", 8),
    ]:
        name, data = simulated(*shape)
        searched = on_one_core(partial(phylo.search, data, phylo.Likelihood()))
        resampled = seconds_for_1000(partial(phylo.bootstrap, data, phylo.Likelihood()), count)
        yield [name, two_digits(searched), two_digits(resampled)]


def sizes() -> None:
    print_table(["Taxa x sites", "`search`", "`bootstrap`"], _size_rows())


def start() -> None:
    code = "phylo.search(dict(zip('ABCDE', 'AACCC')), phylo.Likelihood())"
    print(f"A new process that runs a small search takes {first_calls(code)}.")


def _warm_up() -> None:
    """Compile or load every kernel, so that no timing includes that."""
    data = simulated(6, 100, "JC")[1]
    phylo.search(data, GTR)
    phylo.sample_posterior(data, "JC")


def main() -> None:
    jobs = {job.__name__: job for job in (search, ultrafast, sowh, posterior)}
    wanted, data = sys.argv[1:] or [*jobs, "sizes", "start"], reference_data()
    _warm_up()

    def rows(data: Path) -> Rows:
        for name in filter(jobs.__contains__, wanted):
            if not shutil.which(program := PEERS.get(name, "iqtree2")):
                print(f"Skipped {name}, which needs {program}.", file=sys.stderr)
                continue
            with tempfile.TemporaryDirectory() as folder:
                yield from jobs[name](data / "phylo", Path(folder))

    if set(wanted) & set(jobs):
        if data is None:
            sys.exit("Set FWERBAYES_REFERENCE_DATA.")
        print_table(
            ["Job, under GTR+G", "phylo", "Peer", "Its time", "Ratio", "Answers"], rows(data)
        )
    if "sizes" in wanted:
        sizes()
    if "start" in wanted:
        start()


if __name__ == "__main__":
    main()
