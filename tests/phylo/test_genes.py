"""From gene files to the files that other programs read."""

import shutil
import subprocess

import numpy as np
import pytest

import phylo
from validation.phylogenies import genes as simulated
from validation.phylogenies import random_tree, without_some_taxa

GENES = {
    "cox1": {"Homo sapiens": "ACGT", "Pan": "AC-T", "Pongo": "ACGA"},
    "rag2": {"pan": "MKL", "homo_sapiens": "MEL", "A-1": "MQF"},
    "teeth": {"Pongo": "02", "A-1": "1?"},
    "skull": {"Pan": "01", "Pongo": "?1"},
}


def test_genes_with_differing_taxa_and_types(tmp_path):
    data = phylo.concatenate(GENES)
    assert data.sequences() == {
        "Homo sapiens": "ACGTMEL????",
        "Pan": "AC-TMKL??01",
        "Pongo": "ACGA???02?1",
        "A-1": "????MQF1???",
    }
    assert list(data.partition) == list(data.charsets) == list(GENES)
    assert data.coverage().loc["Pan", ["cox1", "teeth"]].tolist() == [0.75, 0]
    phylo.write_alignment(data, tmp_path / "all.nex")
    assert (phylo.read_alignment(tmp_path / "all.nex").states == data.states).all()


def test_folders_patterns_and_lists_name_genes_by_their_files(tmp_path):
    for name in "g10", "g2":
        phylo.write_alignment(GENES["cox1"], tmp_path / f"{name}.fasta")
    for source in tmp_path, tmp_path / "*.fasta", [tmp_path / "g2.fasta", tmp_path / "g1*"]:
        assert list(phylo.concatenate(source).partition) == ["g2", "g10"]
    with pytest.raises(phylo.InputError, match="name 'g2'"):
        phylo.concatenate([tmp_path / "g2.fasta"] * 2)
    with pytest.raises(phylo.InputError, match="No file matches"):
        phylo.concatenate(tmp_path / "*.phy")
    with pytest.raises(phylo.InputError, match="'a' shares no taxon"):
        phylo.concatenate({"a": {"Pan AB1": "AC"}, "b": {"Pan XY2": "AC"}})


def test_coverage_shows_empty_rows_and_duplicates():
    rows = {"A": "ACGT", "B": "--??", "C": "ACGT", "D": "AC-A", "E": "NNNN"}
    table = phylo.read_alignment(rows).coverage()
    assert table["all"].tolist() == [1, 0, 1, 0.75, 0]
    assert table.index[table["empty"]].tolist() == ["B", "E"]
    assert table["duplicate_of"].tolist() == ["", "", "A", "", ""]
    with pytest.raises(phylo.InputError, match="no data at any included site: 'B', 'E'"):
        phylo.bootstrap(rows)


@pytest.mark.parametrize(("suffix", "start"), [("fasta", ">"), ("PHY", "4 11"), ("aln", "CLUSTAL")])
@pytest.mark.parametrize("partitions", ["parts.txt", "parts.nex"])
def test_the_name_sets_the_format(tmp_path, suffix, start, partitions):
    data, path = phylo.concatenate(GENES), tmp_path / f"all.{suffix}"
    phylo.write_alignment(data, path)
    phylo.write_partitions(data, tmp_path / partitions)
    copy = phylo.read_alignment(path, tmp_path / partitions)
    assert path.read_text().startswith(start)
    assert (copy.states == data.states).all()
    assert (copy.part_numbers() == data.part_numbers()).all()


def test_what_a_format_cannot_hold_is_refused(tmp_path, species):
    with pytest.raises(phylo.InputError, match="FASTA cannot hold trees"):
        phylo.write_alignment(species, tmp_path / "a.fa", trees=phylo.search(species))
    with pytest.raises(phylo.InputError, match="implies fasta"):
        phylo.write_trees("(A,B,C);", tmp_path / "a.fa")


@pytest.mark.parametrize(
    "text",
    [
        "HKY{2}+G4m{0.5}, a = 1-300\nJC, b = 301-900\n",
        "#nexus\nbegin sets; charset a = 1-300; charset b = 301-900;\n"
        "charpartition mine = HKY{2}+G4{0.5}: a{0.8}, JC:b{1.1}; end;",
    ],
)
def test_a_partition_files_models_are_used(tmp_path, species, text):
    def models(source, model=None):
        found = phylo.Likelihood(model).fit(source, phylo.search(species).tree)
        return [part.model.name for part in found.model.parts]

    data = phylo.read_alignment(species, text)
    assert (models(data), models(data, "K80")) == (["HKY", "JC"], ["K80", "K80"])
    assert models(data.select_sites("b").partitioned([])) == ["JC"]
    phylo.write_alignment(data, tmp_path / "copy.nex")
    assert phylo.read_alignment(tmp_path / "copy.nex").models == data.models


def test_an_unknown_model_in_a_file_is_refused_only_where_it_would_be_used(species):
    data = phylo.read_alignment(species, "DNA, a = 1-300\nUNREST, b = 301-900\n")
    assert phylo.search(data).score == phylo.search(species).score
    with pytest.raises(phylo.InputError, match=r"partition 'b'.*'UNREST' is unknown"):
        phylo.search(data, phylo.Likelihood())


@pytest.mark.parametrize("n_genes", [2, 4])
@pytest.mark.parametrize("statistic", ["length", "rf"])
def test_missing_taxa_are_no_conflict_and_hide_none(statistic, n_genes):
    def pvalue(rogue):
        tree = random_tree(12, rng)
        trees = [tree] * (n_genes - 1) + [random_tree(12, rng) if rogue else tree]
        data = without_some_taxa(simulated(trees, [300] * n_genes, rng), rng)
        return phylo.ild_test(data, statistic=statistic, n_resamples=20, workers=1).pvalue

    rng = np.random.default_rng(1)
    assert sum(pvalue(False) <= 0.05 for _ in range(5)) <= 1
    assert sum(pvalue(True) <= 0.05 for _ in range(4)) >= 2


def test_two_genes_are_tested_on_their_shared_taxa(genes):
    one, two = genes.select_sites("gene1"), genes.select_sites("rogue")
    data = phylo.concatenate([one.select_taxa(one.taxa[:-1]), two.select_taxa(two.taxa[2:])])
    whole, shared = (
        phylo.ild_test(each, n_resamples=30) for each in (data, data.select_taxa(one.taxa[2:-1]))
    )
    assert whole.comparisons[["taxa", "statistic"]].to_numpy().tolist() == [[7, shared.statistic]]
    assert whole.plot().lines[0].get_xdata()[0] == shared.statistic
    apart = phylo.concatenate([one.select_taxa(one.taxa[:6]), two.select_taxa(two.taxa[3:])])
    with pytest.raises(phylo.InputError, match="same 4 taxa"):
        phylo.ild_test(apart)


def test_conflicts_name_the_rogue_among_incomplete_genes(genes):
    lacking = dict(zip(genes.partition, ["Elm", "Oak", "Pine", "Fir"], strict=True))
    data = phylo.concatenate(
        {g: genes.select_sites(g).select_taxa(set(genes.taxa) - {t}) for g, t in lacking.items()}
    )
    result = phylo.partition_conflicts(data, n_resamples=120)
    assert (
        result.pairs.index[result.pairs.p_fwe <= 0.05].get_level_values(1).tolist() == ["rogue"] * 3
    )
    assert result.pvalue == result.against_rest.p_fwe["rogue"] < 0.05


@pytest.fixture
def written(tmp_path, genes):
    rows = {f"{name}-1": row for name, row in genes.sequences().items()}
    data = phylo.read_alignment(
        rows, {"odd codons": slice(0, 900, 3), "rest": np.setdiff1d(range(1200), range(0, 900, 3))}
    )
    tree = phylo.bootstrap(data, phylo.Distance(), n_resamples=20).consensus("extended")
    for name in "a.fasta", "a.phy", "a.nex":
        phylo.write_alignment(data, tmp_path / name)
    for name in "p.txt", "p.nex":
        phylo.write_partitions(data, tmp_path / name, models="K80{4}")
    for support in "percent", "annotation":
        phylo.write_trees(tree, tmp_path / f"{support}.nwk", support=support)
        phylo.write_trees(tree, tmp_path / f"{support}.nex", support=support)
    return data, tree


@pytest.mark.skipif(not shutil.which("iqtree2"), reason="needs IQ-TREE")
@pytest.mark.parametrize(
    "files",
    [
        "a.fasta -p p.txt -te percent.nwk",
        "a.phy -p p.nex -te percent.nwk",
        "a.nex -p p.txt -te percent.nwk",
    ],
)
def test_iqtree_reads_what_is_written(tmp_path, written, files):
    subprocess.run(
        f"iqtree2 -pre out -s {files}".split(), cwd=tmp_path, check=True, capture_output=True
    )
    theirs = (
        (tmp_path / "out.iqtree").read_text().split("Log-likelihood of the tree:")[1].split()[0]
    )
    assert phylo.score(*written, phylo.Likelihood("K80{4}")) == pytest.approx(
        float(theirs), abs=0.05
    )


@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R")
def test_ape_reads_what_is_written(tmp_path, written):
    script = """
    if (!requireNamespace("ape", quietly = TRUE)) quit(status = 77); library(ape)
    trees <- c(lapply(Sys.glob("*.nwk"), read.tree),
        lapply(c("percent.nex", "annotation.nex"), read.nexus))
    rows <- list(read.dna("a.fasta", "fasta"), read.dna("a.phy", "sequential"),
        as.matrix(as.DNAbin(read.nexus.data("a.nex"))))
    cat(sapply(trees, function(t) sum(t$edge.length)), sapply(rows, length),
        sort(trees[[1]]$tip.label)[1])
    """
    done = subprocess.run(["Rscript", "-e", script], cwd=tmp_path, capture_output=True, text=True)
    if done.returncode == 77:
        pytest.skip("needs ape")
    *numbers, name = done.stdout.split() or [done.stderr]
    assert name == "Ash-1"
    assert list(map(float, numbers)) == pytest.approx(
        [np.nansum(written[1].lengths)] * 4 + [12_000] * 3
    )


def dna_and_protein():
    tree = "((A:.1,B:.1):.1,(C:.1,D:.1):.1,(E:.1,F:.1):.1);"
    each = [("a", "JC", "BCDEF"), ("b", "JC", "ABCDE"), ("p", "WAG", "ACDEF"), ("q", "LG", "ABDEF")]
    genes = {n: phylo.simulate(tree, m, 30).select_taxa(list(taxa)) for n, m, taxa in each}
    return phylo.concatenate(genes), tree


def test_a_model_for_dna_leaves_the_files_models_to_the_proteins():
    text = "HKY, a = 1-60\nWAG, p = 61-90\nAA, q = 91-120\n"
    data = phylo.read_alignment(dna_and_protein()[0], text)
    parts = phylo.Likelihood("JC").prepare(data).parts
    assert [str(part.model) for part in parts] == ["JC", "WAG", "LG+G"]


def test_models_follow_their_sites_into_each_comparison_of_genes():
    data, tree = dna_and_protein()
    by_gene = phylo.Likelihood({"a": "JC", "dna": "JC", "protein": "Poisson"})
    for model in "JC", by_gene, by_gene.fit(data, tree):
        result = phylo.ild_test(data, criterion=phylo.Likelihood(model), n_resamples=2)
        assert len(result.comparisons) == 6
    alone = data.select_sites(["p", "q"])
    assert phylo.ild_test(data, ["p", "q"], by_gene, n_resamples=2).statistic == pytest.approx(
        phylo.ild_test(alone, None, phylo.Likelihood("Poisson"), n_resamples=2).statistic
    )


def test_polymorphism_in_binary_characters_is_not_ignored():
    text = "#NEXUS\nbegin data; dimensions ntax=3 nchar=2; matrix\n'a (x)' 0%s\nb 01\nc 10\n;end;"
    text += "begin paup; pset mstaxa=polymorph; end;"
    assert phylo.score(text % "?", "('a (x)',b,c);") == 2
    with pytest.raises(phylo.InputError, match="MSTAXA"):
        phylo.search(text % "(01)")


def test_fitted_values_need_a_nexus_partition_file(tmp_path):
    data, model = dna_and_protein()[0].select_sites(["a", "b"]), "TN{2,5}"
    with pytest.raises(phylo.InputError, match=r"ends in \.nex"):
        phylo.write_partitions(data, tmp_path / "p.txt", models=model)
    phylo.write_partitions(data, tmp_path / "p.nex", models=model)
    assert phylo.read_alignment(data, tmp_path / "p.nex").models == {"a": model, "b": model}
