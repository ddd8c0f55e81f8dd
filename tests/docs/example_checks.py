"""What each example must find. A function gets the example's names, and its printed `output`."""

import re
from pathlib import Path

import numpy as np
import pytest

import fwerbayes as fb


def bayes_maximum(ran):
    null, signal = map(float, re.findall(r"P\(max > h\) = (\S+)", ran.output))
    assert null < 0.05 and signal > 0.95
    assert ran.classical[-1] > ran.classical[0] > ran.bayesian[0] > ran.bayesian[-1]
    assert Path("bayes_maximum.png").stat().st_size > 10_000


def classical_corrections(ran):
    whole, small, bare = (
        float(r.values("threshold_peak")) for r in (ran.result, ran.small, ran.bare)
    )
    assert small < whole - 1 and bare == pytest.approx(whole)
    kept = ran.result.survivors()
    assert kept.any() and (ran.result.values("stat") * ran.study.effects)[kept].min() > 0


def first_level(ran):
    counts = re.findall(r": (\d+) of 80 responding voxels, (\d+) others", ran.output)
    assert len(counts) == 3
    assert all(int(inside) > 70 and int(outside) < 10 for inside, outside in counts)


def group_study(ran):
    assert len(fb.load(ran.folder).clusters()) == 4
    assert "in 4 clusters survive" in Path(ran.folder, "report.html").read_text("utf-8")


def own_statistic(ran):
    assert np.flatnonzero(ran.result.pvalue <= 0.05).tolist() == [0]


def phylo_genes(ran):
    assert ran.odd_one == "rogue"
    assert ran.tree.has_clade(["Larch", "Maple"]) and ran.support.of(["Larch", "Maple"]) > 0.9
    assert re.search(r"SOWH test\n.*\n +p-value +0\.025", ran.output)
    assert Path("genes.png").stat().st_size > 10_000


def phylo_partitions(ran):
    assert ran.homogeneity.pvalue <= 0.01
    pairs = re.findall(r"(gene\d|rogue) +10 +\d+ +\S+ +(\S+)$", ran.output, re.MULTILINE)
    assert len(pairs) == 6 and all((float(p) <= 0.05) == (name == "rogue") for name, p in pairs)


def phylo_posterior(ran):
    assert ran.posterior.of(["Elm", "Fir"]) > 0.9
    assert ran.check.table["pvalue"].min() > 0.01
    assert Path("history.png").stat().st_size > 10_000


def phylo_regions(ran):
    plain = [*map(float, re.findall(r"bootstrap proportion +(\S+)", ran.output))]
    corrected = [*map(float, re.findall(r"corrected confidence +(\S+)", ran.output))]
    assert plain[0] == pytest.approx(corrected[0], abs=0.03) and plain[1] + 0.02 < corrected[1]


def phylo_sowh(ran):
    found = re.findall(r"(\S+) behind, p = (\S+)", ran.output)
    assert [float(behind) for behind, _ in found] == pytest.approx([5.41, 16.22], abs=0.05)
    assert all(float(p) <= 0.05 for _, p in found)


def phylo_support(ran):
    assert ran.best.score == 564
    assert ran.support.of(["Ash", "Birch"]) > 0.95 > ran.support.of(["Elm", "Fir"]) > 0.6
    assert "Ash" in Path("best_with_support.nwk").read_text()
