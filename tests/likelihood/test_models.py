import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import phylo
from phylo.likelihood.model_strings import as_model
from phylo.model_names import DNA_FAMILIES, PROTEIN_MATRICES
from tests.likelihood import naive

FREQUENCIES = "+F{0.35,0.3,0.1,0.25}"
FIXED = [
    name + ("{" + "2.5,7,0.4,3,11"[: [0, 3, 5, 9, 11, 14][max(classes)]] + "}") * any(classes) + own
    for names, classes in DNA_FAMILIES.items()
    for name, own in zip(names, ["+FQ", FREQUENCIES], strict=True)
]
RATES = ["+R3{0.5,0.2,0.3,1,0.2,3}", "+R2{0.75,0.5,0.25,2.5}"]
LG_FILE = Path(phylo.__file__).parent / "likelihood/matrices/LG.dat"


@pytest.mark.skipif(not shutil.which("iqtree2"), reason="needs IQ-TREE")
@pytest.mark.parametrize(
    "model",
    [
        *FIXED,
        *(FIXED[5] + r for r in RATES),
        *(f"{m}+G{{0.6}}" for m in PROTEIN_MATRICES),
        "Poisson",
        str(LG_FILE),
    ],
)
def test_scores_are_iqtrees(tmp_path, model):
    tree = naive.random_tree(8, np.random.default_rng(0))
    data = phylo.simulate(tree, "LG+G{1}" if as_model(model).matrix else "K80{3}+G{1}", 300)
    phylo.write_alignment(data, tmp_path / "a.phy")
    phylo.write_trees(tree, tmp_path / "a.nwk")
    command = ["iqtree2", "-s", "a.phy", "-te", "a.nwk", "-blfix", "-m", model]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    theirs = (tmp_path / "a.phy.iqtree").read_text().split("Log-likelihood of the tree:")[1]
    ours = phylo.score(data, tree, phylo.Likelihood(model, lengths="given"))
    assert ours == pytest.approx(float(theirs.split()[0]), abs=0.01)


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        (
            "TN93{1/4/1/1/8/1}+FU{0.1/0.2/0.3/0.4}+IU{0.2}+G4m{0.5}+BU{1.2}",
            "TN{4,8}+F{0.1,0.2,0.3,0.4}+I{0.2}+G{0.5}",
        ),
        ("GTR+FE+R2{2.5/0.5}{0.25/0.75}", "GTR+FQ+R2{0.75,0.5,0.25,2.5}"),
        ("K3P+ASC_LEWIS", "K81+ASC"),
        ("jttf", "JTT+F"),
        ("JC+G{1e+2}", "JC+G{100}"),
    ],
)
def test_other_programs_spellings(theirs, ours):
    assert str(as_model(theirs)) == ours


def test_a_paml_file_is_a_model(tmp_path):
    path = tmp_path / "my+own Matrix.dat"
    shutil.copy(LG_FILE, path)
    tree = naive.random_tree(5, np.random.default_rng(0))
    data = phylo.simulate(tree, "LG", 50)
    scores = [phylo.score(data, tree, phylo.Likelihood(f"{m}+G")) for m in (path, "LG")]
    assert scores[0] == scores[1]
    path.write_text("1 2 3")
    with pytest.raises(phylo.InputError, match="190 exchangeabilities"):
        phylo.Likelihood(path)


def test_free_rates_are_recovered_chosen_and_sampled(small):
    truth = "TIM2{3,6,14}" + FREQUENCIES + "+R2{0.8,0.25,0.2,4}"
    data = phylo.simulate(small[1], truth, 20_000)
    found = phylo.Likelihood("TIM2+R2").fit(data, small[1])
    expected = as_model(truth).parameters("ACGT")
    assert found.model.parameters == pytest.approx(expected, rel=0.15)
    assert found.score == pytest.approx(
        naive.pruned_score(data, found.tree, str(found.model)), abs=0.01
    )
    assert phylo.select_model(data, workers=1).best == "TIM2+R2"
    with pytest.warns(UserWarning, match="not converged"):
        posterior = phylo.sample_posterior(data, "TIM2+R2", max_sweeps=30, workers=1)
    assert posterior.summary()["mean"][list(expected)].to_dict() == pytest.approx(expected, rel=0.2)
    assert phylo.posterior_predictive(data, found, n_resamples=20).pvalue.min() > 0.05


def test_a_result_says_what_asc_left_out_and_each_parts_rate(small):
    data, tree = small
    constant = np.count_nonzero((data.states == data.states[0]).all(axis=0))
    found = phylo.Likelihood("JC+ASC").fit(data, tree)
    assert found.model.n_left_out == constant
    assert f"{constant} constant sites left out" in repr(found)
    assert f"{constant} constant" in repr(
        phylo.bootstrap(data, phylo.Likelihood("JC+ASC"), n_resamples=2)
    )
    assert as_model(str(found.model)) == as_model("JC+ASC")
    parts = phylo.Likelihood("JC").fit(data.partitioned([range(100), range(100, 300)]), tree).model
    assert f"part2: JC at rate {parts.parameters['m{part2}']:.4g}" in str(parts)


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("HKY{1.000000/4.5}+FO", "HKY{4.5}+FO"),
        ("TN93{1/2/5}", "TN{2,5}"),
        ("TIM2{2/3/1/4}", "TIM2{2,3,4}"),
        ("TIM3{4/6/2/8}", "TIM3{2,3,4}"),
        ("TIM1+FC", "TIM"),
        ("GTR+F+I+I+R3", "GTR+I+R3"),
        ("LG+FU+G4", "LG+G"),
    ],
)
def test_what_other_programs_report_is_read(theirs, ours):
    assert str(phylo.Likelihood(theirs).model) == ours
