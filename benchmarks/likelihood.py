"""Likelihood and posterior sampling beside IQ-TREE, RAxML and MrBayes.

    python -m benchmarks.likelihood [search] [ultrafast] [sowh] [posterior] [searches] [sizes]

The first four are the default, and take about four minutes. They need the reference data, and
iqtree2, raxmlHPC and mb; a job whose peer is missing is skipped.
"""

import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np

import phylo
from benchmarks.common import print_table, reference_data
from phylo.criterion import Effort
from phylo.likelihood.fitting import fit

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


def _search(path: Path, model: str, cores: int, folder: Path) -> list[object]:
    data = phylo.read_alignment(path).partitioned([])
    phylo.write_alignment(data, folder / "a.fasta")
    found, ours = timed(lambda: phylo.search(data, phylo.Likelihood(model), workers=cores), cores)
    theirs = peer(folder, f"iqtree2 -s a.fasta -m {model} -T {cores} -seed 1 -redo", cores)
    report = (folder / "a.fasta.iqtree").read_text()
    score = float(report.split("Log-likelihood of the tree:")[1].split()[0])
    answers = f"lnL {found.score:.2f} and {score:.2f}"
    return row(f"search, {path.stem}", ours, f"IQ-TREE -T {cores}", theirs, answers)


def search(data: Path, folder: Path) -> Rows:
    yield _search(data / "laurasiatherian.fasta", "GTR+G", CORES, folder)


def searches(data: Path, folder: Path) -> Rows:
    for name in "laurasiatherian.fasta", "grasses59.phy", "dna150.phy":
        yield _search(data / name, "GTR+G", 1, folder)
    yield _search(data / "chloroplast_protein.fasta", "LG+G", 1, folder)


def _shortfall(data: phylo.Alignment, count: int) -> np.ndarray:
    """How far replicates' trees are behind climbs that refit the model and skip no move."""
    rng = np.random.default_rng(0)
    problem, gaps = GTR.prepare(data).for_replicates(Effort(rng)), []
    for seed, draw in enumerate(rng.multinomial(data.n_sites, data.weights / data.n_sites, count)):
        rapid, full = (
            problem.best(draw * 1.0, Effort(np.random.default_rng(seed), scored=scored))
            for scored in (False, True)
        )
        gaps.append(full.score() - fit(rapid, 0.1))
    return np.array(gaps)


def ultrafast(data: Path, folder: Path) -> Rows:
    path = shutil.copy(data / "laurasiatherian.fasta", folder / "a.fasta")
    support, ours = timed(lambda: phylo.bootstrap(path, GTR, workers=CORES))
    theirs = peer(folder, f"iqtree2 -s a.fasta -m GTR+G -B 1000 -wbt -T {CORES} -seed 1")
    both = support.frequencies, phylo.Support.from_trees(folder / "a.fasta.ufboot").frequencies
    splits = [s for s in both[0] | both[1] if max(each.get(s, 0) for each in both) >= 0.05]
    r = np.corrcoef([[each.get(split, 0) for split in splits] for each in both])[0, 1]
    gaps = _shortfall(phylo.read_alignment(path).sorted_by_name(), 200)
    answers = (
        f"support r = {r:.3f} over {len(splits)} splits; lnL {gaps.mean():.2f} "
        f"(SE {gaps.std() / gaps.size**0.5:.2f}) behind full climbs"
    )
    yield row("1,000 bootstrap replicates", ours, "IQ-TREE, ultrafast", theirs, answers)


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
        "SOWH, 1,000 replicates", ours, "2 RAxML searches each", theirs * 1000 / count, answers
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
    answers = f"{sizes[0] / ours:.0f} and {sizes[1] / theirs:.1f} effective samples a second"
    job = "posterior of primates, 100 effective samples on one core"
    yield row(job, 100 * ours / sizes[0], "MrBayes", 100 * theirs / sizes[1], answers)


def _simulated(n_taxa: int, n_sites: int, model: str) -> phylo.Alignment:
    rng, loose = np.random.default_rng(1), [f"t{i}" for i in range(n_taxa)]
    while len(loose) > 1:
        pair = (f"{loose.pop(rng.integers(len(loose)))}:{rng.exponential(0.05)}" for _ in "ab")
        loose.append(f"({','.join(pair)})")
    return phylo.simulate(loose[0] + ";", model, n_sites)


def _one_size(n_taxa: int, n_sites: int, protein: bool) -> list[object]:
    warnings.simplefilter("ignore")
    _warm_up()
    truth = "LG+G{0.7}" if protein else "GTR{1,4,1,1,6}+F{0.3,0.2,0.2,0.3}+G{0.7}"
    data, model = _simulated(n_taxa, n_sites, truth), phylo.Likelihood()
    found, first = timed(lambda: phylo.search(data, model, workers=1), 1)
    jobs = [
        lambda: phylo.bootstrap(data, model, n_resamples=2, workers=1),
        lambda: phylo.sample_posterior(data, max_sweeps=20, workers=1),
        lambda: phylo.posterior_predictive(data, found, n_resamples=20, workers=1),
    ]
    times = [first, *(timed(job, 1)[1] for job in jobs)]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    name = f"{n_taxa:,} x {n_sites:,} {data.datatype}"
    return [name, *(f"{seconds:.2g} s" for seconds in times), f"{peak:.2f} GiB"]


def sizes() -> None:
    """Each size in a process of its own, to measure its memory."""
    shapes = [(10, 1000, False), (1000, 1000, False), (30, 100_000, False), (50, 1000, True)]
    header = ["Data", "Search", "2 bootstraps", "2 x 30 sweeps", "20 predictions", "Peak memory"]
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        print_table(header, (pool.submit(_one_size, *shape).result() for shape in shapes))


def _warm_up() -> None:
    """Compile or load every kernel, so that no timing includes that."""
    data = _simulated(6, 100, "JC")
    phylo.posterior_predictive(data, phylo.search(data, GTR), n_resamples=2)
    phylo.sample_posterior(data, "JC")


def main() -> None:
    jobs = {job.__name__: job for job in (search, ultrafast, sowh, posterior, searches)}
    wanted, data = sys.argv[1:] or list(jobs)[:4], reference_data()

    def rows(data: Path) -> Rows:
        _warm_up()
        for name in filter(jobs.__contains__, wanted):
            if not shutil.which(program := PEERS.get(name, "iqtree2")):
                print(f"Skipped {name}, which needs {program}.", file=sys.stderr)
                continue
            with tempfile.TemporaryDirectory() as folder:
                yield from jobs[name](data / "phylo", Path(folder))

    if set(wanted) & set(jobs):
        if data is None:
            sys.exit("Set FWERBAYES_REFERENCE_DATA.")
        print_table(["Job", "phylo", "Peer", "Its time", "Ratio", "Answers"], rows(data))
    if "sizes" in wanted:
        sizes()


if __name__ == "__main__":
    main()
