"""Damaged files give a result or an InputError, and nothing else."""

import io
import os
import random
import re
import warnings

import pytest

import phylo

ROUNDS = int(os.environ.get("PHYLO_FUZZ_ROUNDS", 600))
NEXUS = """#NEXUS [a [nested] comment]
begin taxa; dimensions ntax=4; taxlabels A 'B b' C D; end;
begin characters; dimensions nchar=8;
format datatype=mixed(standard:1-3,dna:4-8) symbols="0~2" gap=- missing=? matchchar=. interleave
  equate="Z={01}";
charstatelabels 1 tail / short long, 2 'fur colour';
matrix
A 0{01}2AC
'B b' 1(12)Z.T
C 20?G-
D 011AC

A GTA
'B b' G.A
C RTN
D GTT
; end;
begin sets; charset one = tail-3; charset two = 4-.\\2 5 7;
charpartition * p = a: one, b: two; end;
begin assumptions; options deftype=unord; typeset * t = ord: 1-2; wtset * w = 2: 1, 0.5: 3-4;
exset * e (vector) = 00000001; end;
begin mrbayes; partition q = 2: one, two; set partition=q; exclude 7; end;
begin trees; translate 1 A, 2 'B b', 3 C, 4 D;
tree t = [&U] ((1:0.1,2:1e-3)0.9:0.2,3[&x=1],4); end;
"""
SEEDS = {
    "nexus": NEXUS,
    "transposed": "#NEXUS\nbegin data; dimensions ntax=3 nchar=2; format transpose nolabels;\n"
    "taxlabels A B C; matrix\n010\n112\n; end;",
    "newick": "((A:0.1,'O''Brien'[&p=1]:2)95:1e-2,(C,D)x,E);\n(A,('O''Brien',C),(D,E));\n",
    "phylip": "3 6\nA         ACG\nB b       AC-\nC         A.T\n\nTTT\nT?T\nTTA\n",
    "fasta": ">A x\nAC{GT}\nT\n>B\nACGT\n>C\nA-GT\n",
    "clustal": "CLUSTAL W\n\nA AC-T 3\nB ACGT 4\n  ** *\n\nA AA 5\nB AC 6\n",
}
ODD = [*"()[]{}'\";:,=*-.\\/~? \n", "0", "-1", "9" * 30, "1e999", "nan", "\u00b2", "\u00df", "end;"]


def damaged(text, rng):
    pieces = re.findall(r"\w+|\s+|.", text)
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(pieces) + 1)
        new = rng.choice([[], [rng.choice(ODD)], rng.sample(pieces, min(len(pieces), 1))])
        pieces[start : start + rng.choice([0, 1, 1, 2, 8])] = new
    return "".join(pieces)


def read_alignment_and_write(source):
    phylo.read_alignment(source).sequences()


def read_trees_and_write(source):
    for tree in phylo.read_trees(source):
        assert phylo.read_tree(tree.newick()).robinson_foulds(tree.unrooted()) == 0


@pytest.mark.parametrize("kind", SEEDS)
def test_only_input_errors(kind):
    rng, outcomes = random.Random(kind), set()
    for _ in range(ROUNDS):
        text = damaged(SEEDS[kind], rng)
        for read in read_alignment_and_write, read_trees_and_write:
            try:
                with warnings.catch_warnings(action="ignore", category=UserWarning):
                    read(io.StringIO(text))
                outcomes.add("read")
            except phylo.InputError:
                outcomes.add("refused")
            except Exception as error:
                pytest.fail(f"{error!r} for {text!r}")
    assert outcomes == {"read", "refused"}
