import io
import subprocess
import sys
from itertools import permutations

import numpy as np
import pytest
from Bio import Align, AlignIO

import phylo

ROWS = {"Homo": "ACGTAC", "Pan": "ACGTA-", "Pongo": "TCGRAC"}
FASTA = "".join(f">{name}\n{row}\n" for name, row in ROWS.items())
FORMS = {
    "fasta": ">Homo\nacg\nuac\n\n>Pan \nACG TA-\n>Pongo\nTCGRAC",
    "relaxed": "3 6\nHomo ACGTAC\nPan ACGTA-\nPongo TCGRAC\n",
    "interleaved": " 3 6\nHomo      ACG\nPan       ...\nPongo     T..\n\nTAC\n..-\nR..\n",
    "sequential": "3 6\nHomo\nACG\nTAC\nPan\nACG\nTA-\nPongo\nTCG\nRAC\n",
    "clustal": "CLUSTAL W\n\nHomo  ACGTAC\nPan   ACGTA-\nPongo TCGRAC\n       ** * \n",
    "nexus": "#nexus\nbegin data; dimensions ntax=3 nchar=6;\n"
    "format datatype=nucleotide interleave matchchar=.; matrix\n"
    "Homo ACG [3]\nPan ...\nPongo T..\n\nHomo TAC\nPan ..-\nPongo {AG}..\n; end;\n",
}
SAVED = {
    "plain": lambda text: text,
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "old mac": lambda text: text.replace("\n", "\r"),
    "padded": lambda text: "\n\n" + text.replace("\n", "  \n") + "\n\n",
}


def nexus(*commands, form="datatype=standard", rows="A 0120 B 0210 C 2201 D 2001"):
    head = f"#NEXUS\nbegin data; dimensions ntax=4 nchar=4; format {form}; matrix {rows}; end;"
    return f"{head} begin assumptions; {'; '.join(commands)}; end;"


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("form", FORMS)
def test_formats_are_recognised_by_content(tmp_path, form, saved):
    (path := tmp_path / "data.txt").write_bytes(SAVED[saved](FORMS[form]).encode())
    assert phylo.read_alignment(path).sequences() == ROWS


def test_objects():
    biopython = AlignIO.read(io.StringIO(FASTA), "fasta"), Align.read(io.StringIO(FASTA), "fasta")
    for source in ROWS, io.StringIO(FASTA), *biopython:
        assert phylo.read_alignment(source).sequences() == ROWS


def test_strict_names_may_touch_the_data_and_hold_spaces():
    data = phylo.read_alignment("2 4\nHomo sapieACGT\nPan       ACGA\n")
    assert data.sequences() == {"Homo sapie": "ACGT", "Pan": "ACGA"}


def test_sets_of_states():
    assert phylo.read_alignment({"A": "00{34}(01)1"}).states.tolist() == [[1, 1, 24, 3, 2]]
    assert phylo.read_alignment({"A": "uRyB?-XN"}).states.tolist() == [[8, 5, 10, 14, *[15] * 4]]
    protein = phylo.read_alignment({"A": "LBX*"})
    assert (protein.datatype, protein.missing.tolist()) == ("protein", [[0, 0, 1, 1]])


def test_charsets_and_partition_files():
    data = phylo.read_alignment(nexus(r"charset odd = 1-.\2", "charset more = odd 4"))
    assert {k: v.tolist() for k, v in data.charsets.items()} == {"odd": [0, 2], "more": [0, 2, 3]}
    parts = phylo.read_alignment(ROWS, "DNA, a = 1-6\\3, 2\r\nGTR+G, b=3-6/3\n").partition
    assert {k: v.tolist() for k, v in parts.items()} == {"a": [0, 1, 3], "b": [2, 5]}
    assert phylo.read_alignment(ROWS, list("aabaab")).partition["b"].tolist() == [2, 5]


@pytest.mark.parametrize(
    ("command", "length"),
    [
        ("", 6),
        ("typeset * t = ord: 1-2", 8),
        ("options deftype=ord", 9),
        ("wtset * w = 2.5: 1", 7.5),
        ("exset * e = 2-3", 2),
    ],
)
def test_assumptions_are_honoured_and_written(tmp_path, command, length):
    text, tree = nexus(command, rows="A 0120 B 0210 C 2201 D 2021"), "((A,B),C,D);"
    phylo.write_alignment(text, tmp_path / "copy.nex")
    assert phylo.score(text, tree) == phylo.score(tmp_path / "copy.nex", tree) == length


def test_assumptions_are_never_ignored_silently():
    with pytest.raises(phylo.InputError, match="character type 'irrev'"):
        phylo.search(nexus("typeset * t = irrev: 1"))
    with pytest.warns(UserWarning, match="WTSET 'w' is defined but not in force"):
        phylo.read_alignment(nexus("wtset w = 2: 1"))


def test_mixed_data_survive_a_round_trip(tmp_path):
    form, rows = "datatype=mixed(standard:1-2,dna:3-4)", "'a b' 0{01}AC B 10-R C 21?T D 00GG"
    data = phylo.read_alignment(nexus(form=form, rows=rows))
    phylo.write_alignment(data, tmp_path / "copy.nex")
    copy = phylo.read_alignment(tmp_path / "copy.nex")
    assert (copy.datatype, copy.taxa, list(copy.partition)) == (
        "mixed",
        ("a b", "B", "C", "D"),
        ["standard", "dna"],
    )
    assert (copy.states == data.states).all()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (">A\nACGT\n>B\nACGT\n>C\nACG\n", r"unequal lengths.*C \(3\)"),
        (">A\nACGT\n>A\nACGT\n", "Duplicate taxon names: 'A'"),
        (">A\nACGTACGTACGT\n>B\nACGTACGTACG!\n", "'B' has '!' at site 12"),
        ("My data\n>A\nACGT\n", "Remove any title"),
        ("CLUSTAL W\n", "no sequences"),
        ("3 4\nA ACGT\nB ACGT\n", "says 3 taxa"),
        ("1000000 1000000\nA ACGT\n", "past the limit"),
        (nexus().replace("nchar=4", "nchar=1000000000000"), "past the limit"),
        (nexus("charset a = 1-9"), "Site 9 does not exist"),
        (nexus("charpartition p = a: 1-3, b: 3-4"), "'a' and 'b' overlap"),
    ],
)
def test_bad_files_are_named(tmp_path, text, message):
    (path := tmp_path / "bad.txt").write_text(text)
    with pytest.raises(phylo.InputError, match=rf"bad\.txt.*{message}"):
        phylo.read_alignment(path)


def test_other_encodings_are_named(tmp_path):
    (path := tmp_path / "wide.fasta").write_text(FASTA, encoding="utf-16")
    with pytest.raises(phylo.InputError, match="not UTF-8"):
        phylo.read_alignment(path)


def test_every_reference_format(outside):
    hosts = {"raxml8_codon": "dna150.phy", "raxml8_grasses59": "grasses59.phy"}
    for path in (outside / "formats").iterdir():
        if path.suffix == ".part":
            host = outside / hosts.get(path.stem, "primates.nex")
            assert len(phylo.read_alignment(host, path).partition) >= 4
        elif path.suffix in (".nwk", ".tre", ".t"):
            assert phylo.read_tree(path).n_taxa >= 3
        elif path.suffix != ".p":
            assert phylo.read_alignment(path).n_sites >= 13


def test_no_imaging_library_is_loaded():
    code = (
        "import sys, phylo; [getattr(phylo, name) for name in phylo.__all__];"
        "sys.exit(bool({'nibabel', 'nilearn', 'xarray'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def sequential_proteins(names, gap=""):
    """Four lines each, all as long, so that an interleaved reading has the right shape too."""
    rng = np.random.default_rng(0)
    rows = {name: "".join(rng.choice(list("ARNDCQEGHILKMFPSTWYV"), 230)) for name in names}
    lines = [f"{n}{gap}{r[:50]}\n{r[50:110]}\n{r[110:170]}\n{r[170:]}\n" for n, r in rows.items()]
    return rows, "3 230\n" + "".join(lines)


@pytest.mark.parametrize(
    ("names", "gap"),
    [
        (["Salmo_gair", "Homo_sapie", "Chimpanzee"], ""),
        (["Salamander", "Chimpanzee", "Rhinoceros"], ""),
        (["SEQUENCE01", "SEQUENCE02", "SEQUENCE03"], ""),
        (["SALAMANDER", "CHIMPANZEE", "RHINOCEROS"], " "),
    ],
)
def test_sequential_phylip_is_not_taken_for_interleaved(names, gap):
    rows, text = sequential_proteins(names, gap)
    assert phylo.read_alignment(text).sequences() == rows


def test_phylip_with_two_readings_is_refused_until_the_header_says_which():
    rows, text = sequential_proteins(["SALAMANDER", "CHIMPANZEE", "RHINOCEROS"])
    with pytest.raises(phylo.InputError, match="two readings"):
        phylo.read_alignment(text)
    assert phylo.read_alignment(text.replace("230", "230 S")).sequences() == rows


def test_dots_mean_the_same_in_any_order():
    rows = {"A": "ACGTACGT", "B": "ACGA....", "C": "TCGTACGA"}
    matched = {"A": "ACGTACGT", "B": "...A....", "C": "T......A"}
    for order in permutations(rows):
        assert phylo.read_alignment({n: rows[n] for n in order}).sequences()["B"] == "ACGA----"
        with pytest.raises(phylo.InputError, match="matchchar"):
            phylo.read_alignment({n: matched[n] for n in order})
    assert phylo.read_alignment(matched, matchchar=".").sequences()["B"] == "ACGAACGT"


@pytest.mark.parametrize("setting", ["goloboff=yes", "gol", "mstaxa=polymorph", "mstaxa=var"])
def test_paup_settings_are_refused_by_name(setting):
    text = nexus(rows="A 0(01)20 B 0210 C 2201 D 2001") + f"begin paup; pset {setting}; end;"
    with pytest.raises(phylo.InputError, match=setting[:3].upper()):
        phylo.search(text)
    assert phylo.search(text + "begin paup; pset goloboff=no gol=no mstaxa=uncertain; end;").score


def test_charsets_that_miss_a_partition_by_one_site():
    overlapping = nexus("charset a = 1-3", "charset b = 3-4")
    with pytest.raises(phylo.InputError, match="'a' and 'b' overlap, first at site 3"):
        phylo.read_alignment(overlapping)
    assert not phylo.read_alignment(overlapping, []).partition
    assert list(phylo.read_alignment(nexus("charset a = 1", "charset b = 3-4")).partition) == [
        "a",
        "b",
    ]


def test_a_partition_chosen_by_name_brings_its_models():
    sets = "charset x = 1-2", "charset y = 3-4", "charpartition one = p: 1, q: 2-4"
    text = nexus(*sets, "charpartition two = Mk+G: x, Mk: y")
    assert phylo.read_alignment(text).models == {}
    assert phylo.read_alignment(text, "two").models == {"x": "Mk+G", "y": "Mk"}
