from dataclasses import replace

import numpy as np
import pytest
from Bio.SeqUtils import seq3

import phylo
from phylo.bayesian.sampling import ConvergenceWarning


@pytest.fixture(scope="module")
def runs(small_posterior, tmp_path_factory):
    """The name of an analysis whose files hold the two chains of `small_posterior`."""
    prefix, count = tmp_path_factory.mktemp("runs") / "x.nex", small_posterior.n_samples // 2
    for chain in range(2):
        table = small_posterior.parameters.loc[chain].rename_axis("Gen").to_csv(sep="\t")
        prefix.with_name(f"x.nex.run{chain + 1}.p").write_text("[ID: 1]\n" + table)
        trees = small_posterior.trees[chain * count : (chain + 1) * count]
        phylo.write_trees(trees, f"{prefix}.run{chain + 1}.t", format="nexus")
    return prefix


def test_runs_are_read_as_chains(runs, small, small_posterior):
    read = phylo.read_posterior(runs, burn_in=0)
    assert read.summary().equals(small_posterior.summary())
    assert read.support.frequencies == small_posterior.support.frequencies
    ours, theirs = (
        phylo.posterior_predictive(small[0], p, n_resamples=20) for p in (small_posterior, read)
    )
    assert theirs.model == "HKY+G"
    assert theirs.statistic.equals(ours.statistic)


def test_either_file_names_a_run(runs, small_posterior):
    count = small_posterior.n_samples // 2
    for files in [f"{runs}.run2.t"], [f"{runs}.run2.p", f"{runs}.run2.t"]:
        read = phylo.read_posterior(*files)
        assert read.n_samples == count - count // 4
        assert read.traces["TL"][0, -1] == small_posterior.traces["TL"][1, -1]
        assert not read.converged


def test_a_wrong_model_or_alignment_is_noticed(runs, small, small_posterior):
    for model, message in ("HKY", "log-likelihood"), ("GTR+G", "needs"):
        with pytest.raises(phylo.InputError, match=message):
            phylo.posterior_predictive(small[0], phylo.read_posterior(runs, model=model, burn_in=0))
    with pytest.raises(phylo.InputError, match="log-likelihood"):
        phylo.map_characters(phylo.simulate(small[1], "JC", 300), small_posterior)


def test_files_that_mrbayes_wrote(reference, primates):
    read = phylo.read_posterior(reference / "phylo/formats/primates.mb.p")
    assert read.n_samples == 226
    np.testing.assert_allclose(np.nansum(read.lengths, axis=2), read.traces["TL"], rtol=1e-5)
    rows = {
        name.replace("Macaca_", "M_").replace("M_fus", "Macaca_fus"): row
        for name, row in primates.sequences().items()
    }
    with pytest.warns(ConvergenceWarning):
        result = phylo.posterior_predictive(rows, read, n_resamples=50)
    assert result.model == "GTR+G"
    assert result.pvalue["invariant_sites"] > 0.05


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("LnL\n1\n", "no header"),
        ("Gen LnL\n0 -1\n1 x\n2 -1\n", "2 numbers in each row"),
        ("Gen LnL\n0 -1\n", "does not go with"),
    ],
)
def test_damaged_files_are_named(tmp_path, table, message):
    (tmp_path / "a.p").write_text(table)
    (tmp_path / "a.t").write_text("(a:1,b:1,c:1);\n" * 3)
    with pytest.raises(phylo.InputError, match=rf"a\.p.*{message}"):
        phylo.read_posterior(tmp_path / "a")
    with pytest.raises(phylo.InputError, match="There is no"):
        phylo.read_posterior(tmp_path / "b")


def test_amino_acid_frequencies_are_read_under_mrbayes_names(small):
    data = phylo.simulate(small[1], "LG", 40)
    with pytest.warns(ConvergenceWarning):
        sample = phylo.sample_posterior(data, "LG+FO", max_sweeps=10, workers=1)
    names = {f"pi({letter})": f"pi({seq3(letter)})" for letter in "ARNDCQEGHILKMFPSTWYV"}
    theirs = replace(
        sample, model=None, traces={names.get(k, k): v for k, v in sample.traces.items()}
    )
    with pytest.warns(ConvergenceWarning):
        one, other = (phylo.posterior_predictive(data, s, n_resamples=5) for s in (sample, theirs))
    assert (one.null_distribution == other.null_distribution).all()
