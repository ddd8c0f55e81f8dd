"""Genes as they reach a user from other people and programs."""

import unicodedata

import pytest

import phylo

NAMES = ["Rana temporaria", "Müller's frog", "Hyla sp. 1", "Hyla sp. 2", "Pipa pipa"]
TREE = "((a:0.1,b:0.1):0.1,c:0.2,(d:0.1,e:0.1):0.1);"


def gene(model, n_sites, renamed=None):
    rows = phylo.simulate(TREE, model, n_sites).sequences().values()
    return {(renamed or {}).get(name, name): row for name, row in zip(NAMES, rows, strict=True)}


def joined(old, new):
    return phylo.concatenate({"a": gene("JC", 30), "b": gene("JC", 30, {old: new})})


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("old", "new"),
    [
        (NAMES[0], "_R_Rana_temporaria"),
        (NAMES[0], "Rana  temporaria"),
        (NAMES[0], "Rana\xa0temporaria"),
        (NAMES[1], unicodedata.normalize("NFD", NAMES[1])),
    ],
)
def test_one_name_in_another_spelling_is_one_taxon(old, new):
    assert joined(old, new).taxa == tuple(NAMES)


@pytest.mark.parametrize(
    ("old", "new"), [(NAMES[1], "Müller\u2019s frog"), (NAMES[2], "Hyla_sp_1")]
)
def test_names_that_differ_only_in_punctuation_are_refused(old, new):
    with pytest.raises(phylo.InputError, match="only in punctuation"):
        joined(old, new)


@pytest.mark.parametrize("new", ["Rana temporarria", "Rana temporeria", "Rana temporaria MN1234.1"])
def test_nearly_equal_names_get_a_warning(new):
    with pytest.warns(UserWarning, match=f"Rana temporaria and {new}"):
        assert joined(NAMES[0], new).n_taxa == 6


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("new", ["Hyla sp. 3", "Hyla sp. 12", "Hyla sp. B", "Rana arvalis"])
def test_other_taxa_get_no_warning(new):
    assert joined(NAMES[2], new).n_taxa == 6


@pytest.mark.parametrize("suffix", [".fasta", ".phy", ".aln"])
@pytest.mark.parametrize(
    "models",
    [{"JC": 300, "LG": 100}, {"LG": 300, "JC": 40}, {"Mk3": 200, "JC": 50}, {"Mk2": 90, "LG": 50}],
)
def test_mixed_data_are_read_only_with_their_partition_file(models, suffix, tmp_path):
    data = phylo.concatenate([gene(*each) for each in models.items()])
    phylo.write_alignment(data, path := tmp_path / f"all{suffix}")
    phylo.write_partitions(data, tmp_path / "all.part")
    with pytest.raises(phylo.InputError, match=r"or so like .*mixed"):
        phylo.read_alignment(path)
    assert (phylo.read_alignment(path, tmp_path / "all.part").states == data.states).all()


def test_a_protein_of_few_letters_is_not_taken_for_a_mixture():
    silk = {name: row + "GAGAGAGAGT" * 9 + "-" * 50 + row for name, row in gene("LG", 99).items()}
    assert phylo.read_alignment(silk).datatype == "protein"


def test_rows_of_numbers():
    rows = {"a": [0, 1.0, None], "b": [2, float("nan"), 1]}
    assert phylo.read_alignment(rows).sequences() == {"a": "01?", "b": "2?1"}
    with pytest.raises(phylo.InputError, match="state 10"):
        phylo.read_alignment({"a": [10, 1], "b": [1, 10]})


def test_paths(species, tmp_path, monkeypatch):
    for name in "HOME", "USERPROFILE":
        monkeypatch.setenv(name, str(tmp_path))
    phylo.write_alignment(species, "~/a.fasta")
    assert phylo.read_alignment("~/a.fasta").taxa == species.taxa
    with pytest.raises(phylo.InputError, match="compressed"):
        phylo.write_alignment(species, tmp_path / "a.fasta.gz")
    for several in tmp_path, f"{tmp_path}/*.fasta":
        with pytest.raises(phylo.InputError, match="use concatenate"):
            phylo.search(several)


def test_slips_are_named(species):
    best = phylo.search(species)
    for message, slip in {
        "Did you mean 'Birch'": lambda: best.tree.has_clade(["Ash", "Birchh"]),
        "read_tree": lambda: best.tree.robinson_foulds(best),
        "criterion=": lambda: phylo.ild_test(species, phylo.Parsimony()),
        "Every tree meets": lambda: phylo.sowh_test(species, ["Ash"], "JC"),
        "2 trees": lambda: phylo.simulate(TREE * 2, "JC", 10),
    }.items():
        with pytest.raises(phylo.InputError, match=message):
            slip()
    with pytest.warns(UserWarning, match="parsimony steps"):
        phylo.simulate(best, "JC", 10)
