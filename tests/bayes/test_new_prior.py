"""A prior is one file, and everything else follows from it."""

import nibabel as nib
import numpy as np

import fwerbayes as fb
from fwerbayes.bayes import priors
from tests.bayes.studies import volume_model

HALVING = """
from scipy.special import log_ndtr

from fwerbayes.bayes.marginals import Marginals
from fwerbayes.bayes.maximum import Independent
from fwerbayes.bayes.protocol import Posterior


def refit(batch):
    return batch.moderated_t, lambda t: -log_ndtr(-t / 2**0.5)


class Halving:
    description = "a normal prior as wide as the noise"
    references = ()

    def posterior(self, evidence, mean, run):
        error = evidence.standard_error
        marginals = Marginals.normal(evidence.effect / 2, error / 2**0.5)
        return Posterior(marginals, Independent([marginals]), error, evidence.df, 0, error.mean())

    def refitter(self, null):
        return refit


PRIOR = Halving()
"""


def test_a_new_prior_gets_p_values_a_summary_saved_maps_and_a_report(tmp_path, monkeypatch):
    (tmp_path / "halving.py").write_text(HALVING)
    monkeypatch.setattr(priors, "__path__", [*priors.__path__, str(tmp_path)])
    result = fb.posterior(volume_model(height=3)[0], prior="halving", n_resamples=100)
    assert result.values("p_family_null") == 0.01 and len(result.clusters())
    assert "Prior: halving" in repr(result)
    saved = nib.load(result.save(tmp_path / "out") / "c1_posterior_mean.nii.gz").get_fdata()
    np.testing.assert_allclose(saved.ravel(), result.values("effect") / 2, rtol=1e-6)
    fb.report([result], tmp_path / "report.html")
    assert "as wide as the noise" in (tmp_path / "report.html").read_text()
